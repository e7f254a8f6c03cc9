import numpy as np
import pandas as pd
import pytest

import daskcaus as dc
from daskcaus.errors import InputError

EDGES = {("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")}
PINNED = {("b", "c", "a"): 0.888, ("a", "e", "d"): 0.22, ("b", "d", "c"): 0.001}


def five_variables(n_rows=1000):
    noise = np.random.default_rng(0).uniform(-1, 1, (5, n_rows))
    a = 1.5 * noise[0]
    b, c = a**2 + noise[1], np.sin(2 * a) + 0.7 * noise[2]
    d = np.tanh(b - 1) + c**2 / 2 + 0.4 * noise[3]
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": np.cos(2 * d) + 0.5 * noise[4]})


def edges(table):
    return set(dc.RESIT().fit(table).edges_.itertuples(index=False, name=None))


def test_a_nonlinear_graph_is_recovered_in_any_order_of_columns_and_rows():
    table = five_variables()
    assert edges(table) == edges(table[list("ecadb")].sort_values("e")) == EDGES


def test_the_matrix_and_the_order_run_from_cause_to_effect():
    model = dc.RESIT().fit(five_variables()[["b", "a"]].to_numpy())
    assert model.causal_order_.tolist() == [1, 0]
    assert model.causal_matrix_.tolist() == [[0, 0], [1, 0]]


def test_p_values_on_that_graph_do_not_drift():
    table = five_variables()
    found = [dc.hsic_test(table[x], table[y], table[list(given)]).pvalue for x, y, given in PINNED]
    assert found == pytest.approx(list(PINNED.values()), abs=0.003)


def test_independent_variables_get_no_edge():
    assert not edges(np.random.default_rng(0).uniform(size=(1000, 2)))


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_an_exact_copy_is_named(names):
    x = np.random.default_rng(0).normal(size=200)
    with pytest.warns(dc.DaskcausWarning, match="exact linear functions.*'x'"):
        assert len(edges(pd.DataFrame({"x": x, "y": 10 * x})[list(names)])) <= 1


def test_fewer_rows_than_variables_give_a_result_and_a_warning():
    with pytest.warns(dc.DaskcausWarning, match="20 rows are too few to order 50"):
        model = dc.RESIT().fit(np.random.default_rng(0).normal(size=(20, 50)))
    assert sorted(model.causal_order_) == list(range(50))


def test_a_constant_column_has_no_edge():
    with pytest.warns(dc.DaskcausWarning, match="Constant.*'k'"):
        assert edges(five_variables().assign(k=3.0)) == EDGES


def test_a_long_table_is_sampled_from_all_its_rows():
    table = five_variables(36_000)
    shuffled, ascending = (dc.RESIT(max_rows=1000).fit(each) for each in (table, table.sort_values("a")))
    assert ascending.n_rows_used_ == 1000 and len(ascending.edges_)
    pd.testing.assert_frame_equal(ascending.edges_, shuffled.edges_)


def test_too_many_variables_are_refused():
    with pytest.raises(InputError, match="at most 1,024"):
        dc.RESIT().fit(np.zeros((10, 1025)))
