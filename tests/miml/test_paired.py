"""Paired and small studies, and labels that are treatments."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binom, ttest_rel

import daskcaus as dc
from daskcaus.errors import InputError
from daskcaus.miml import pipeline
from daskcaus.miml.effects.exact import exact_tests, least_p_value
from daskcaus.miml.effects.measures import log_shares
from daskcaus.miml.effects.table import KindTable
from daskcaus.miml.question import Question

from .counted import analysed, held
from .planted import as_bags, donors, typed

PAIRED = Question(paired=True)


def exactly(counts, label, pairs):
    table = KindTable(sparse.csr_array(counts), label[:, None], np.zeros((len(label), 0)), pairs)
    return exact_tests(table, 0, np.zeros(counts.shape[1], bool), Question(paired=pairs is not None), 0.05, 0)


def test_the_marginal_tests_are_those_of_paired_t_statistics_under_every_swap():
    counts, label, pairs = donors(6, 0, n_kinds=5)
    shares, found = log_shares(counts), exactly(counts, label, pairs)
    signs = np.array(list(product([1, -1], repeat=6)))
    gaps = signs[:, :, None] * (shares[1::2] - shares[::2])
    t = np.abs(ttest_rel(gaps, np.zeros(gaps.shape), axis=1).statistic)
    reached = t[:, :, None] >= t[0] - 1e-9
    np.testing.assert_allclose(found.p[1], [reached[:, kind, kind].mean() for kind in range(5)])
    np.testing.assert_allclose(found.of_any[1], reached.any(axis=1).mean(axis=0))
    rates = reached.sum(axis=1).mean(axis=0) / reached[0].sum(axis=0)
    q_values = np.array([rates[t[0] <= own].min() for own in t[0]])
    np.testing.assert_allclose(found.q[1], q_values.clip(found.p[1], 1))


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False])
def test_small_studies_keep_their_level(paired):
    draws = [donors(6, seed, fold=1) for seed in range(150)]
    # Without pairs, each bag has a donor of its own.
    tests = [
        exactly(*draw) if paired else exactly(donors(12, 500 + n, 1)[0][::2], draw[1], None)
        for n, draw in enumerate(draws)
    ]
    for found in ([t.q[1].min() for t in tests], [t.of_any[0].min() for t in tests]):
        assert np.sum(np.array(found) <= 0.05) <= binom.ppf(0.999, 150, 0.05)


def test_eight_pairs_find_a_cause_that_the_same_bags_unpaired_miss():
    counts, label, pairs = donors(8, 0)
    effects = analysed(counts.T, label, groups=pairs, question=PAIRED, alpha=0.05)
    assert np.flatnonzero(effects.verdict[0] == "cause").tolist() == [0]
    assert effects.marginal_p_value[0, 0] == 2 / 256
    assert analysed(counts.T, label, alpha=0.05).verdict[0, 0] == "no evidence"


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1.5])
def test_a_kind_is_cut_into_states_only_if_it_shifts_within_pairs(shift):
    rng, treated = np.random.default_rng(0), np.arange(16) % 2
    types = [rng.integers(2, size=400) for _ in treated]
    arrays = [
        rng.normal(size=(400, 4)) + np.outer(own, [9, shift * dose, 0, 0])
        for own, dose in zip(types, treated, strict=True)
    ]
    for place, cells in enumerate(arrays):
        cells[:, 2] += place // 2 % 2  # Donors differ too, which is no reason to cut.
    bags = dc.Bags.from_arrays(arrays, {"y": treated}, metadata=pd.DataFrame({"donor": np.arange(16) // 2}))
    model = dc.MIMLCausal().fit(bags, paired_by="donor", label_is_treatment=True)
    responding = model.effects_.query("verdict == 'responds'").set_index("kind")["effect"]
    assert (len(model.kinds_), len(responding)) == ((3, 2) if shift else (2, 0))
    assert (model.describe(bags).effect_sizes.iloc[responding.index, 1] * responding > 0).all()


def test_many_pairs_hold_fixed_whatever_a_pair_shares():
    """The second kind goes with the pairs' levels and does nothing."""
    rng, pairs = np.random.default_rng(0), np.arange(800) // 2
    level = rng.random(400)[pairs]
    cause, echo = held(rng, 800), held(rng, 800, level)
    outcome = 3 + 2 * level + 0.4 * (cause > 0) + rng.normal(0, 0.3, 800)
    kinds = [cause, echo, held(rng, 800)]
    within = analysed(kinds, outcome, groups=pairs, question=Question(numeric=True, paired=True))
    assert within.verdict[0].tolist() == ["cause", "no evidence", "no evidence"]
    assert within.effect[0, 0] == pytest.approx(0.4, abs=3 * within.error[0, 0])
    # The error of a difference within the 48% of pairs that differ.
    assert within.error[0, 0] == pytest.approx(0.3 * np.sqrt(2 / 192), rel=0.25)
    assert analysed(kinds, outcome, groups=pairs, question=Question(numeric=True)).verdict[0, 1] == "cause"


@pytest.mark.slow
def test_a_treatment_has_responses_and_no_causes_anywhere(tmp_path):
    counts, label, pairs = donors(8, 0)
    bags = as_bags(counts, label, pairs)
    model = dc.MIMLCausal(kinds="type", sample_instances=2_000)
    model.fit(bags, paired_by="donor", label_is_treatment=True).save(tmp_path / "model")
    effects = dc.load(tmp_path / "model").effects_.set_index("name")
    assert effects.index[effects["verdict"] == "responds"].tolist() == ["B"] and model.causes_.empty
    shares = log_shares(counts)[:, 0]
    interval = ttest_rel(shares[1::2], shares[::2]).confidence_interval()
    assert effects.loc["B", "effect"] == pytest.approx(np.mean(interval))
    assert effects.loc["B", "effect_high"] - effects.loc["B", "effect_low"] == pytest.approx(
        np.ptp(interval), rel=0.3
    )
    dc.report(model, tmp_path / "report.html", bags)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "1 kind responds" in page
    for text in (page, model._repr_html_()):
        assert not re.search(r"\b[Cc]aus(e|es|ed)\b(?!&#39;)", text)
    with pytest.raises(InputError, match="is a treatment"):
        dc.plot.causes(model)


def test_a_hopeless_design_is_named_before_the_fit(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "fit", interrupt)
    with (
        pytest.warns(dc.DaskcausWarning, match="can't reach.*0.062.*6 pairs"),
        pytest.raises(KeyboardInterrupt),
    ):
        dc.MIMLCausal(kinds="type").fit(as_bags(*donors(5, 0)), paired_by="donor")
    assert least_p_value(np.array([0, 0, 0, 1, 1, 1]), None) == 2 / 20
    assert least_p_value(np.array([0, 0, 0, 0, 1, 1]), None) == 1 / 15


def test_bad_pairs_are_named():
    counts, label, pairs = donors(8, 0)
    bags, model = as_bags(counts, label, pairs), dc.MIMLCausal(kinds="type")
    by_site = typed(counts, label, metadata=pd.DataFrame({"donor": pairs}), groups=pairs // 4)
    cases = {
        "incomplete: donor 7.*'14'": (bags[:15], "donor"),
        "metadata has 'donor'": (bags, "patient"),
        "blank for '0', '1'": (as_bags(counts, label, np.where(pairs, pairs, np.nan)), "donor"),
        "groups hold several": (by_site, "donor"),
    }
    for message, (given, column) in cases.items():
        with pytest.raises(InputError, match=message):
            model.fit(given, paired_by=column)


@pytest.mark.slow
def test_b_cells_high_in_ps6_differ_in_the_public_experiment(public_data):
    folder, dropped = public_data / "bcrxl", ["BC*", "DNA*", "Time", "Cell_length"]
    labels = {"labels": "samples.csv", "label_columns": "condition", "positive": "BCRXL"}
    bags = dc.read_bags(folder, **labels, cofactor=5, drop_columns=dropped)
    model = dc.MIMLCausal(sample_instances=40_000).fit(bags, paired_by="patient")
    features = model.describe(bags, model.effects_.query("marginal_q_value < 0.05")["kind"]).features
    assert features.query("effect_size > 1.5").groupby("kind")["feature"].agg(set).ge({"CD20", "pS6"}).any()
