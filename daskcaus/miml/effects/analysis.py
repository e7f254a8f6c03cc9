"""From the table of kinds to an effect and a verdict for every label and kind. The steps run one way."""

from dataclasses import dataclass, replace
from functools import reduce
from math import ceil
from operator import add

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ...cluster import Shared, fan_out, share
from ...independence.nulls import extrapolated_p_value, normal_tail, recombined
from ..prevalence import varying
from ..prototypes.kinds import NO_KIND, Kinds
from ..selection.kinds import Selection
from .borrowing import ERROR_ALLOWANCE, NO_COMPANION, NO_LINK, link_of
from .estimates import Estimates
from .measures import Measures, agreement, confounder_features, neighbours_of, residuals
from .regressions import CONDITIONAL, MARGINAL, Design, LabelRegressions, LabelSums, with_size
from .table import KindTable
from .verdicts import NO_EVIDENCE, judge, rivalled

# The chunks share these out, since their blocks recombine into ever more draws.
_N_PERMUTATIONS, _FEWEST_PER_CHUNK = 250, 50
# A statistic right at the threshold is exceeded by this many draws, which fixes its p-value to about 20%.
_EXCEEDANCES, _MOST_DRAWS = 24, 200_000
# Lyapunov's ratio. Under this, a score is so near to normal that permutations would only repeat its p-value.
_NEARLY_NORMAL = 0.02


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


@dataclass(frozen=True)
class Precision:
    """For each kind, the share of its variance that is real, and the factor by which its effects shrink."""

    reliability: NDArray
    attenuation: NDArray


def plan_analysis(
    sample: KindTable, retest: tuple[NDArray, NDArray], in_size: NDArray, alpha: float, seed: int
) -> tuple[Design, Precision]:
    """All that needs no label. `retest` holds some bags' counts, and their counts under a second draw."""
    counts = sample.counts.toarray()
    measures = Measures.of(counts)
    confounders = confounder_features(with_size(sample.given, counts, in_size))
    values = residuals(measures.features(counts)[:, :, 0], confounders).round(9)
    one_of_each = slice(None) if sample.groups is None else np.unique(sample.groups, return_index=True)[1]
    neighbours, explained = neighbours_of(values[one_of_each], alpha / counts.shape[1])
    reliability, slope = agreement(*(measures.features(each)[:, :, 0] for each in retest))
    # Neighbours take up some of a kind's real variance and none of its error.
    beside_neighbours = 1 - (1 - reliability) / np.maximum(1 - explained, 1e-9)
    attenuation = slope * beside_neighbours / np.maximum(reliability, 1e-9)
    return Design(measures, [], neighbours, in_size, seed), Precision(reliability, attenuation)


def _label_sums(chunk: KindTable, label: int, design: Design) -> LabelSums:
    return LabelRegressions(chunk, label, design).sums()


def _permuted_sums(
    chunk: KindTable, place: int, label: int, design: Design, tests: NDArray, n_permutations: int
) -> list[tuple[NDArray, NDArray]]:
    """For each test, the chunk's score, and its blocks' scores under permutations."""
    regressions, sums = LabelRegressions(chunk, label, design), []
    for way, kind in tests.tolist():
        rng = np.random.default_rng([design.seed, place, label, way, kind])
        model, features = regressions.test(way, kind)
        score = model.score(features, rng)
        sums.append((score.total, score.block_sums(n_permutations, rng).astype(np.float32)))
    return sums


def _permutation_p_values(
    chunks: list[list[tuple[NDArray, NDArray]]], guesses: NDArray, seed: list[int]
) -> list[float]:
    """Each test gets only as many draws as a p-value near its guess needs."""
    rng, p_values = np.random.default_rng(seed), []
    for parts, guess in zip(zip(*chunks, strict=True), guesses, strict=True):
        total, blocks = sum(part[0] for part in parts), np.concatenate([part[1] for part in parts])
        draws = recombined(blocks, min(ceil(_EXCEEDANCES / guess), _MOST_DRAWS), rng)
        p_values.append(extrapolated_p_value(float(np.sum(total**2)), draws))
    return p_values


def _p_values(
    chunks: list[Shared[KindTable]], usable: NDArray, sums: dict[int, LabelSums], design: Design, alpha: float
) -> NDArray:
    """Of shape (labels, 2, kinds). A rare label or kind makes an asymptotic p-value far too small, and an
    explained label can fool permutations, so a small p-value is the larger of the two."""
    n_kinds = len(design.neighbours)
    p_values, doubted = np.ones((usable.shape[1], 2, n_kinds)), {}
    for label, own in sums.items():
        for test in np.ndindex(2, n_kinds):
            p_values[label][test] = normal_tail(own.scores[test], own.covariances[test])
        skewed = own.cubes > _NEARLY_NORMAL * np.trace(own.covariances, axis1=2, axis2=3) ** 1.5
        if len(tests := np.argwhere(skewed & (p_values[label] <= alpha))):
            doubted[label] = tests
    runs = [(place, label) for label in doubted for place in np.flatnonzero(usable[:, label]).tolist()]
    each = max(_N_PERMUTATIONS // len(chunks), _FEWEST_PER_CHUNK)
    jobs = [(chunks[place], place, label, design, doubted[label], each) for place, label in runs]
    permuted = fan_out(_permuted_sums, jobs, stage="permutations")
    draws = [
        (
            [part for part, run in zip(permuted, runs, strict=True) if run[1] == label],
            np.maximum(p_values[label][tuple(tests.T)], alpha / n_kinds),
            [design.seed, label],
        )
        for label, tests in doubted.items()
    ]
    for label, found in zip(
        doubted, fan_out(_permutation_p_values, draws, stage="permutations"), strict=True
    ):
        np.maximum.at(p_values[label], tuple(doubted[label].T), found)
    return p_values


def estimate_effects(
    table: KindTable,
    kinds: Kinds,
    selection: Selection,
    plan: tuple[Design, Precision],
    alpha: float,
    min_effect: float,
    *,
    judged: bool = True,
) -> Effects:
    """Test and estimate on every bag: a task for each chunk and label. Unless `judged`, give no verdicts."""
    n_labels, (design, precision) = table.labels.shape[1], plan
    design = replace(design, selected=[selection.kept_for(label) for label in range(n_labels)])
    parts = list(table.chunks(np.random.default_rng(design.seed)))
    chunks, usable = [share(part) for part in parts], np.array([varying(part.labels) for part in parts])
    runs, sums = np.argwhere(usable).tolist(), {}
    found = fan_out(_label_sums, [(chunks[place], label, design) for place, label in runs], stage="effects")
    for label in np.flatnonzero(usable.any(axis=0)).tolist():
        sums[label] = reduce(add, (part for part, run in zip(found, runs, strict=True) if run[1] == label))
    p_values = _p_values(chunks, usable, sums, design, alpha)

    shape = (n_labels, len(kinds))
    effect_sums, correlations, n_units = np.zeros((*shape, 8)), np.zeros(shape), np.zeros(n_labels)
    for label, own in sums.items():
        effect_sums[label], n_units[label] = own.effects, own.n_units
        correlations[label] = own.products[-1, :-1] / np.sqrt(own.squares[:-1] * own.squares[-1] + 1e-9)
    unreliability = 1 - precision.reliability
    # A label's own kind is taken as it is defined, and all that it misses of its label may be error.
    claiming = np.flatnonzero(kinds.of_label != NO_KIND)
    unreliability[kinds.of_label[claiming]] = (
        1 - correlations[claiming, kinds.of_label[claiming]] ** 2
    ) / ERROR_ALLOWANCE
    attenuation = np.where(np.isin(np.arange(len(kinds)), kinds.of_label), 1, precision.attenuation)
    estimates = Estimates.of(effect_sums, attenuation)

    clear = (estimates.low > min_effect) | (estimates.high < -min_effect)
    rivals = rivalled(correlations, n_units)
    verdicts, companions = np.full(shape, NO_EVIDENCE), np.full(shape, NO_COMPANION)
    for label, own in sums.items() if judged else ():
        linked = p_values[label].min(axis=0) <= alpha / len(kinds)
        links = [
            link_of(kind, design.selected[label], own, unreliability) if linked[kind] else NO_LINK
            for kind in range(len(kinds))
        ]
        verdicts[label], companions[label] = judge(p_values[label], clear[label], rivals[label], links, alpha)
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
        estimates.e_values(),
    )
