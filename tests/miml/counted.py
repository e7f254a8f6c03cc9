"""The analysis of a table of counts, with no instances to sort into kinds first."""

from types import SimpleNamespace

import numpy as np
from scipy import sparse

from daskcaus.cluster import share
from daskcaus.miml.discovery import discover
from daskcaus.miml.effects.spread import SpreadTable
from daskcaus.miml.effects.table import BlockCounts
from daskcaus.miml.evidence import Evidence
from daskcaus.miml.prototypes.kinds import Kinds
from daskcaus.miml.question import Question

_USUAL = Question()


def held(rng, n_bags, rate=0.4):
    """One to three instances, in a share of the bags."""
    return (rng.random(n_bags) < rate) * rng.integers(1, 4, n_bags)


def following(rng, leader, loyalty=0.7):
    return np.where(rng.random(len(leader)) < loyalty, leader > 0, held(rng, len(leader)) > 0) * rng.integers(
        1, 4, len(leader)
    )


def analysed(columns, labels, given=None, groups=None, redrawn=None, question=_USUAL, **settings):
    """The `Effects` of kinds with these counts. `redrawn` are the counts under a second assignment.

    Unless told otherwise, alpha is so small that a chance finding is no worry, and the size is left free.
    """
    counts, labels = np.column_stack(columns).astype(np.float32), np.column_stack([labels]).astype(np.float32)
    given = np.zeros((len(counts), 0)) if given is None else np.column_stack([given]).astype(float)
    positions, codes = np.arange(len(counts)), np.nan_to_num(labels, nan=-1)
    blocks = [share(BlockCounts(positions, sparse.csr_array(counts)))]
    table = SpreadTable(blocks, positions, codes, given, groups)
    retest = tuple(map(sparse.csr_array, (counts, counts if redrawn is None else np.column_stack(redrawn))))
    usual = {"alpha": 0.001, "seed": 0, "method": "default", "min_effect": 0, "adjust_for_size": False}
    recipe = SimpleNamespace(rng=np.random.default_rng, **usual | settings)
    kinds = Kinds.of_cells(np.arange(counts.shape[1]), labels.shape[1])
    return discover(
        Evidence(table, retest, np.zeros(0), np.zeros(0)), kinds, recipe, question, np.ones(labels.shape[1])
    ).effects
