"""One pass over the collection, which counts the kinds in every bag."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..cluster import fan_out, keep, share, together
from ..stats.kernels import pieces
from .blocks import ModelBlock, instances_of
from .kinds.bag_table import Prototypes
from .kinds.confusion import Confusion, confusion_of
from .kinds.kinds import Kinds
from .predict.tuning import TunedModel
from .question import Cohort
from .ragged import Ragged
from .sample.bags import BagSample
from .sample.collection import NO_FOLD
from .table import BlockCounts, Evidence, SpreadTable


def count_kinds(
    bags: Ragged, folds: NDArray, kinds: Kinds, prototypes: Prototypes, tuned: TunedModel | None
) -> sparse.csr_array:
    """Each bag's count of each kind.

    Labels claim a bag's instances by the classifier that left the bag's fold out, so its own labels have no
    part in its counts.
    """
    found = np.empty(len(bags.instances), np.int32)
    for rows in pieces(len(found)):
        instances, own_folds = bags.instances[rows], folds[bags.owners[rows]]
        hazards = tuned.held_out_hazards(instances, own_folds) if tuned and kinds.guided else None
        found[rows] = kinds.of(instances, prototypes, hazards)
    return sparse.csr_array(
        (bags.weights, (bags.owners.astype(np.int32), found)), shape=(len(bags), len(kinds))
    )


@dataclass(frozen=True)
class KindTotals:
    """Each kind's instances and holders in the collection, and the positions of the bags with wild values."""

    n_instances: NDArray
    n_holders: NDArray
    wild: list[int]


@dataclass(frozen=True)
class _CountedBlock(BlockCounts):
    wild: set[int]


def _count_block(
    block: ModelBlock, folds: NDArray, models: tuple[Kinds, Prototypes, TunedModel | None]
) -> _CountedBlock:
    wild: set[int] = set()
    # A bag that no classifier has seen may take any of them.
    counts = count_kinds(instances_of(block, wild=wild), np.where(folds == NO_FOLD, 0, folds), *models)
    return _CountedBlock(block.positions, counts, wild)


def _summary(block: _CountedBlock) -> tuple[NDArray, NDArray, set[int]]:
    holders = np.bincount(block.counts.indices, minlength=block.counts.shape[1])
    return block.counts.sum(axis=0, dtype=float), holders, block.wild


def gather_evidence(
    cohort: Cohort,
    blocks: list[ModelBlock],
    sample: BagSample,
    models: tuple[Kinds, Prototypes, TunedModel | None],
    seed: int,
) -> tuple[Evidence, KindTotals]:
    bags, groups, at = cohort.bags, cohort.groups, sample.plan.positions
    shared = share(models)

    def count() -> tuple[list, list]:
        jobs = [(block, sample.collection.folds[block.positions], shared) for block in blocks]
        counted = keep(_count_block, jobs, stage="kind-table")
        return counted, fan_out(_summary, [(block,) for block in counted], stage="kind-table")

    def confuse() -> Confusion:
        if models[0].clouds is None:
            return Confusion()
        return fan_out(confusion_of, [(sample.bags, sample.targets.folds, models, seed)], stage="kinds")[0]

    both, confusion = together(count, confuse)
    counted, summaries = both
    totals, holders, wild = zip(*summaries, strict=True)
    table = SpreadTable(counted, np.arange(len(bags)), cohort.outcome.codes, cohort.given, groups)
    tested = sample.targets.for_testing
    overall = KindTotals(np.sum(totals, axis=0), np.sum(holders, axis=0), sorted(set().union(*wild)))
    claimed = models[0].of_label.reshape(len(cohort.outcome.names), -1)
    known = (cohort.design, list(cohort.covariates.values()), claimed)
    return Evidence(table, *known, confusion, sample.table.maxima[tested], at[tested]), overall
