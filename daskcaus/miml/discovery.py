"""From kinds to verdicts: count the kinds in every bag, select among them, and estimate their effects."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import false_discovery_control

from ..bags import Bags
from ..cluster import fan_out, fan_out_iter, share
from .classify.tuning import TunedModel
from .effects.analysis import Effects, estimate_effects, plan_analysis
from .effects.borrowing import NO_COMPANION
from .effects.measures import log_amounts, size_setting_kinds
from .effects.regressions import with_size
from .effects.table import CHUNK_BAGS, NOT_SAMPLED, KindTable, count_kinds
from .effects.verdicts import CAUSE, NO_EVIDENCE
from .prototypes.bag_table import Prototypes
from .prototypes.kinds import Kinds
from .recipe import Recipe
from .sample.bags import BagSample, group_codes, label_matrix
from .sample.plan import plan_sample
from .selection.kinds import Selection, select_kinds
from .selection.study import Study
from .streaming import ModelBlock, bags_of


@dataclass(frozen=True)
class Evidence:
    """The table of every bag, and the sampled bags' counts as they are and under a second draw.

    The paper's method selects by the `similarities` (bags, prototypes) of the bags at `tested` instead.
    """

    table: KindTable
    retest: tuple[NDArray, NDArray]
    similarities: NDArray
    tested: NDArray

    def take(self, bags: NDArray) -> "Evidence":
        """The evidence of the bags at these positions, which ascend."""
        stays = np.isin(self.tested, bags)
        tested = np.searchsorted(bags, self.tested[stays])
        return Evidence(self.table.take(bags), self.retest, self.similarities[stays], tested)


@dataclass(frozen=True)
class Discovery:
    """`in_size` marks the kinds that count in the bag size which was adjusted for."""

    selection: Selection
    effects: Effects
    in_size: NDArray


def _count_block(
    block: ModelBlock, folds: NDArray, models: tuple[Kinds, Prototypes, TunedModel | None], seed: int
) -> tuple[sparse.csr_array, sparse.csr_array, set[int]]:
    wild: set[int] = set()
    return *count_kinds(bags_of(block, wild=wild), folds, *models, [seed, block.positions[0]]), wild


def gather_evidence(
    bags: Bags,
    blocks: list[ModelBlock],
    given: NDArray,
    sample: BagSample,
    models: tuple[Kinds, Prototypes, TunedModel | None],
    seed: int,
) -> tuple[Evidence, list[int]]:
    """One pass over the collection. It also finds the positions of the bags that have wild values."""
    groups, at = group_codes(bags), sample.plan.positions
    folds = np.full(len(bags), NOT_SAMPLED, np.int8)
    if groups is not None:  # A classifier that saw one bag of a group has as good as seen them all.
        folds[groups[at]] = sample.targets.folds
        folds = folds[groups]
    folds[at] = sample.targets.folds
    shared = share(models)
    jobs = [(block, folds[block.positions], shared, seed) for block in blocks]
    *parts, wild = zip(*fan_out_iter(_count_block, jobs, stage="kind-table"), strict=True)
    counted, redrawn = map(sparse.vstack, parts)
    positions = np.concatenate([block.positions for block in blocks])
    retest = (counted[np.flatnonzero(folds[positions] != NOT_SAMPLED)], redrawn)
    some = np.random.default_rng(seed).permutation(redrawn.shape[0])[:CHUNK_BAGS]
    table = KindTable(counted[np.argsort(positions)], label_matrix(bags), given, groups)
    tested = sample.targets.for_testing
    pairs = (retest[0][some].toarray(), redrawn[some].toarray())
    return Evidence(table, pairs, sample.table.maxima[tested], at[tested]), sorted(set().union(*wild))


def _in_size(counts: NDArray, adjust_for_size: bool | str) -> NDArray:
    return (
        ~size_setting_kinds(counts)
        if adjust_for_size == "auto"
        else np.full(counts.shape[1], adjust_for_size)
    )


def discover(evidence: Evidence, kinds: Kinds, recipe: Recipe) -> Discovery:
    """Algorithm 1 chooses, on a sample, what each label's tests condition on. The tests see every bag."""
    table, alpha, seed, paper = evidence.table, recipe.alpha, recipe.seed, recipe.method == "paper"
    order = np.argsort(recipe.rng(4).random(len(table)) + np.isnan(table.labels).all(axis=1))
    plan = plan_sample(np.ones(len(table), int), table.labels, CHUNK_BAGS, CHUNK_BAGS, order)
    some = replace(table.take(plan.positions), labels=plan.labels)
    counts = some.counts.toarray()
    in_size = _in_size(counts, recipe.adjust_for_size)
    (design,) = fan_out(plan_analysis, [(some, evidence.retest, in_size, alpha, seed)], stage="measures")
    if paper:
        some = table.take(evidence.tested)
        variables, given = evidence.similarities, some.given
    else:
        variables, given = log_amounts(counts), with_size(some.given, counts, in_size)
    selection = select_kinds(Study(variables, some.labels, given, some.groups), paper, alpha, seed)
    effects = estimate_effects(table, kinds, selection, design, alpha, recipe.min_effect, judged=not paper)
    return Discovery(selection, _as_selected(effects, selection) if paper else effects, in_size)


def _as_selected(effects: Effects, selection: Selection) -> Effects:
    """In the paper, whatever Algorithm 1 selects is a cause, with the p-value that let it in."""
    verdict, p_value = np.full_like(effects.verdict, NO_EVIDENCE), effects.p_value.copy()
    verdict[selection.label, selection.kind], p_value[selection.label, selection.kind] = (
        CAUSE,
        selection.p_value,
    )
    q_value = false_discovery_control(p_value, axis=1)
    return replace(
        effects,
        verdict=verdict,
        companion=np.full(verdict.shape, NO_COMPANION),
        p_value=p_value,
        q_value=q_value,
    )
