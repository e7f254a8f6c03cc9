"""From the table of kinds to an effect and a verdict for every label and kind. The steps run one way."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import false_discovery_control

from ...cluster import Shared, batches_for_tasks, fan_out, fan_out_iter, share
from ..prevalence import varying
from ..prototypes.kinds import NO_KIND, Kinds
from ..question import Question
from ..selection.kinds import Selection
from .borrowing import ERROR_ALLOWANCE, NO_COMPANION, NO_LINK, link_of
from .estimates import Estimates
from .measures import Measures, agreement, confounder_features, neighbours_of, residuals
from .p_values import p_values_of
from .regressions import CONDITIONAL, MARGINAL, Design, LabelSums, regressions_of, with_size
from .spread import SpreadTable
from .table import KindTable
from .verdicts import NO_EVIDENCE, judge, rivalled

# The labels of one task share the work that needs no label, and eight leave little more to gain.
_MOST_LABELS_PER_TASK = 8


@dataclass(frozen=True)
class Effects:
    """The columns of ``effects_``, each of shape (labels, kinds), but `halved`, which is by kind alone."""

    halved: NDArray
    effect: NDArray
    error: NDArray
    low: NDArray
    high: NDArray
    p_value: NDArray
    q_value: NDArray
    marginal_p_value: NDArray
    marginal_q_value: NDArray
    verdict: NDArray
    companion: NDArray
    detectable: NDArray
    e_value: NDArray

    def beyond(self, least: float) -> NDArray:
        """Where the interval lies beyond this effect, on either side of zero."""
        return (self.low > least) | (self.high < -least)


@dataclass(frozen=True)
class Precision:
    """For each kind, the share of its variance that is real, and the factor by which its effects shrink."""

    reliability: NDArray
    attenuation: NDArray


def plan_analysis(
    sample: KindTable,
    retest: tuple[sparse.csr_array, sparse.csr_array],
    in_size: NDArray,
    alpha: float,
    seed: int,
    question: Question,
) -> tuple[Design, Precision]:
    """All that needs no label. `retest` holds some bags' counts, and their counts under a second draw."""
    counts = sample.counts.toarray()
    measures = Measures.of(counts)
    confounders = confounder_features(with_size(sample.given, counts, in_size))
    values = residuals(measures.features(counts)[:, :, 0], confounders).round(9)
    one_of_each = slice(None) if sample.groups is None else np.unique(sample.groups, return_index=True)[1]
    neighbours, explained = neighbours_of(values[one_of_each], alpha / counts.shape[1])
    reliability, slope = agreement(*(measures.features(each.toarray())[:, :, 0] for each in retest))
    # Neighbours take up some of a kind's real variance and none of its error.
    beside_neighbours = 1 - (1 - reliability) / np.maximum(1 - explained, 1e-9)
    attenuation = slope * beside_neighbours / np.maximum(reliability, 1e-9)
    return Design(measures, [], neighbours, in_size, seed, question), Precision(reliability, attenuation)


def _label_sums(chunk: KindTable, labels: list[int], design: Design) -> list[LabelSums]:
    return [regressions.sums() for regressions in regressions_of(chunk, labels, design)]


def _summed(chunks: list[Shared[KindTable]], usable: NDArray, design: Design) -> dict[int, LabelSums]:
    """Each label's sums over the chunks in which it varies, added in the chunks' order."""
    shared = share(design)
    sums: dict[int, LabelSums] = {}
    jobs = [
        (chunk, labels, shared)
        for chunk, varies in zip(chunks, usable, strict=True)
        for labels in batches_for_tasks(np.flatnonzero(varies).tolist(), _MOST_LABELS_PER_TASK, len(chunks))
    ]
    for (_, labels, _), parts in zip(jobs, fan_out_iter(_label_sums, jobs, stage="effects"), strict=True):
        for label, part in zip(labels, parts, strict=True):
            sums[label] = sums[label] + part if label in sums else part
    return dict(sorted(sums.items()))


def _judge_label(
    sums: LabelSums,
    selected: list[int],
    p_values: NDArray,
    clear: NDArray,
    rivals: NDArray,
    unreliability: NDArray,
    alpha: float,
) -> tuple[NDArray, NDArray]:
    linked = p_values.min(axis=0) <= alpha / len(clear)
    links = [
        link_of(kind, selected, sums, unreliability) if linked[kind] else NO_LINK
        for kind in range(len(clear))
    ]
    return judge(p_values, clear, rivals, links, alpha)


def estimate_effects(
    table: SpreadTable,
    kinds: Kinds,
    selection: Selection,
    plan: tuple[Design, Precision],
    alpha: float,
    min_effect: float,
    units: NDArray,
    *,
    judged: bool = True,
) -> Effects:
    """Test and estimate on every bag: a chunk at a time. Unless `judged`, give no verdicts.

    `units` (labels,) turns an effect on a scaled outcome into one in the user's units.
    """
    n_labels, (design, precision) = table.codes.shape[1], plan
    design = replace(design, selected=[selection.kept_for(label) for label in range(n_labels)])
    chunks, their_rows = table.chunks(np.random.default_rng(design.seed))
    usable = np.array([varying(table.codes[rows]) for rows in their_rows])
    sums = _summed(chunks, usable, design)
    p_values = p_values_of(chunks, usable, sums, design, alpha)

    shape = (n_labels, len(kinds))
    effect_sums, correlations, n_units = np.zeros((*shape, 8)), np.zeros(shape), np.zeros(n_labels)
    for label, own in sums.items():
        effect_sums[label], n_units[label] = own.effects, own.n_units
        correlations[label] = own.products[-1, :-1] / np.sqrt(own.squares[:-1] * own.squares[-1] + 1e-9)
    unreliability = 1 - precision.reliability
    # A label's own kind is taken as it is defined, and all that it misses of its label may be error.
    claimed = kinds.of_label.reshape(n_labels, -1)  # A numeric outcome claims high and low instances.
    claiming, own_kinds = np.nonzero(claimed != NO_KIND)[0], claimed[claimed != NO_KIND]
    unreliability[own_kinds] = (1 - correlations[claiming, own_kinds] ** 2) / ERROR_ALLOWANCE
    question, attenuation = design.question, precision.attenuation.copy()
    attenuation[slice(None) if question.treatment else own_kinds] = 1
    scaled = Estimates.of(effect_sums, attenuation, np.inf if question.numeric or question.treatment else 1)
    estimates = scaled.scaled(1 / units[:, None] if question.treatment else units[:, None])

    clear = (estimates.low > min_effect) | (estimates.high < -min_effect)
    rivals = rivalled(correlations, n_units)
    verdicts, companions = np.full(shape, NO_EVIDENCE), np.full(shape, NO_COMPANION)
    labels = list(sums) if judged else []
    jobs = [
        (
            sums[label],
            design.selected[label],
            p_values[label],
            clear[label],
            rivals[label],
            unreliability,
            alpha,
        )
        for label in labels
    ]
    for label, found in zip(labels, fan_out(_judge_label, jobs, stage="verdicts"), strict=True):
        verdicts[label], companions[label] = found
    q_values = false_discovery_control(p_values, axis=2)
    return Effects(
        design.measures.halved,
        estimates.effect,
        estimates.error,
        estimates.low,
        estimates.high,
        p_values[:, CONDITIONAL],
        q_values[:, CONDITIONAL],
        p_values[:, MARGINAL],
        q_values[:, MARGINAL],
        verdicts,
        companions,
        estimates.detectable(alpha / len(kinds)),
        scaled.e_values(question.numeric),
    )
