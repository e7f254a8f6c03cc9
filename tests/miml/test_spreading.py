"""However the work is cut and wherever the table lies, the answer is that of the plain computation."""

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import daskcaus as dc
from daskcaus.cluster import fan_out, share
from daskcaus.cluster.threads import single_threaded
from daskcaus.discovery import published
from daskcaus.discovery.study import LabelTests, Study
from daskcaus.miml import passes
from daskcaus.miml import table as tables
from daskcaus.miml.predict import tuning
from daskcaus.miml.table import BlockCounts, SpreadTable
from daskcaus.stats.nulls import hsic_tail


@settings(max_examples=15)
@given(st.integers(1, 120), st.integers(1, 9), st.booleans(), st.integers(0, 99))
def test_chunks_hold_every_bag_once_with_its_own_counts(n_bags, n_blocks, grouped, seed):
    rng = np.random.default_rng(seed)
    counts, groups = rng.poisson(1, (n_bags, 3)), rng.integers(20, size=n_bags) if grouped else None
    scattered = np.array_split(rng.permutation(n_bags), min(n_blocks, n_bags))
    blocks = [share(BlockCounts(at, sparse.csr_array(counts[at]))) for at in scattered]
    ids = np.arange(n_bags)
    table = SpreadTable(blocks, ids, np.zeros((n_bags, 1), np.int8), ids[:, None], groups).take(ids[::2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "CHUNK_BAGS", 10)
        patch.setattr(tables, "_BUNDLE", 2)
        chunks = fan_out(lambda chunk: chunk, [(chunk,) for chunk in table.chunks(rng)[0]], stage="test")
        backwards = table.fetch(np.arange(len(table))[::-1])
    assert sorted(np.concatenate([chunk.given[:, 0] for chunk in chunks])) == ids[::2].tolist()
    for chunk in [*chunks, backwards]:
        np.testing.assert_array_equal(chunk.counts.toarray(), counts[chunk.given[:, 0]])
    if grouped:
        assert sum(len(set(chunk.groups)) for chunk in chunks) == len(set(groups[::2]))


@pytest.mark.slow
def test_many_slots_give_the_answer_of_two(model, birds):
    with dask.config.set(num_workers=12):
        wide = dc.MIMLCausal(12).fit(birds)
    pd.testing.assert_frame_equal(wide.effects_, model.effects_, check_exact=True)
    pd.testing.assert_frame_equal(wide.predict_proba(birds), model.predict_proba(birds), check_exact=True)


def test_blocks_with_wide_results_are_cut(model, new_birds, monkeypatch):
    queries = (model.predict_proba, model.transform, model.instance_scores, model.key_instances)
    whole, sizes, on_stretch = [query(new_birds) for query in queries], [], passes._on_stretch

    def recorded(function, block, stretch, *arguments):
        sizes.append(len(block.positions[stretch]))
        return on_stretch(function, block, stretch, *arguments)

    monkeypatch.setattr(passes, "_MOST_RESULTS", 1000)
    monkeypatch.setattr(passes, "_on_stretch", recorded)
    for query, expected in zip(queries, whole, strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(query(new_birds)), pd.DataFrame(expected), atol=1e-5)
    assert max(sizes) < len(new_birds)


@pytest.mark.slow
def test_labels_that_are_trained_in_separate_tasks_keep_their_places(birds, new_birds, monkeypatch):
    monkeypatch.setattr(tuning, "_LABELS_AT_ONCE", 1)
    scores = dc.MIMLCausal(12).fit(birds).instance_scores(new_birds).to_numpy()
    blobs = np.concatenate(list(new_birds)).argmax(axis=1)
    for label in (0, 1):
        assert scores[blobs == label, label].mean() > 0.8 > 0.1 > scores[blobs != label, label].mean()


@pytest.mark.parametrize("n_slots", [1, 6])
def test_the_papers_walk_is_the_plain_loop_with_a_permutation_test_at_each_selection(n_slots, monkeypatch):
    """A stand-in refuses every third variable."""
    rng = np.random.default_rng(0)
    variables = rng.normal(size=(300, 12))
    study = Study(variables, (variables.sum(axis=1, keepdims=True) > 0).astype(float))
    expected, seen = {}, []
    with single_threaded():  # As in a task, so that sums keep their order.
        for variable in reversed(range(12)):
            p_value = hsic_tail(*LabelTests(study, 0).residual_features(variable, sorted(expected)))
            if p_value <= 0.05 and variable % 3:
                expected[variable] = p_value

    def agree(left, right, alpha, seeds):
        seen.append(seeds[-1])
        return seeds[-1] % 3

    monkeypatch.setattr(published, "hsic_bound", lambda left, right: 1.0)
    monkeypatch.setattr(published, "_permutations_agree", agree)
    with dask.config.set(num_workers=n_slots):
        assert published.select_as_published(study, np.arange(12), np.zeros((12, 12)), 0.05, 0) == [expected]
    assert len(expected) > 4 and set(expected) <= set(seen)
    assert any(variable % 3 == 0 for variable in seen)
