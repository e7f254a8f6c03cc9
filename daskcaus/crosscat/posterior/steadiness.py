"""Whether other chains would give the same answers, judged by setting half of them against the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import squareform

from ...validation import counted, listed
from ..run.diagnostics import LEAST_SWEEPS, SCORE_TOLERANCE, Diagnosis, coassignment
from .consensus import DEFAULT_THRESHOLD, group_labels

LEAST_GROUP_AGREEMENT = 0.9
# Groups are unsteady, and a column is named, if they differ in at least this share of the comparisons.
_OFTEN = 0.25
# Each comparison clusters all pairs of columns twice, so a wide table gets fewer.
_MOST_SPLITS, _LEAST_SPLITS, _PAIRS_COMPARED = 40, 3, 5_000_000
_MOST_NAMED = 30


def compare_groups(one: NDArray, two: NDArray) -> tuple[float, NDArray]:
    """The adjusted Rand index of two labellings, and which columns are not in matching groups.

    Two groups match if each holds most of the other. A column that is alone in both matches itself.
    """
    _, pairing, counts = np.unique(one * len(one) + two, return_inverse=True, return_counts=True)
    shared, left, right = counts[pairing], np.bincount(one)[one], np.bincount(two)[two]
    both, first, second = ((sizes - 1).sum() / 2 for sizes in (shared, left, right))
    chance = first * second / max(len(one) * (len(one) - 1) / 2, 1)
    room = (first + second) / 2 - chance
    return (both - chance) / room if room > 0 else 1.0, 2 * shared <= np.maximum(left, right)


@dataclass
class Steadiness:
    """The chains are compared on first use, which a run that is too short to judge can do without."""

    diagnosis: Diagnosis

    @cached_property
    def _comparison(self) -> tuple[float, float, NDArray]:
        found = self.diagnosis
        columns, n = np.flatnonzero(found.dependent), found.n_chains
        if n == 1:
            return np.nan, np.nan, columns[:0]
        if len(columns) < 2:
            return 1.0, 0.0, columns[:0]
        # Half precision keeps a wide table's pairs small, and is ample beside their Monte Carlo error.
        own = [squareform(coassignment(each), checks=False).astype(np.float16) for each in found.views]

        def mean_of(some: Any) -> NDArray:
            return np.divide(sum(own[place].astype(np.float32) for place in some), len(some))

        mean = mean_of(range(n))
        error = np.sqrt(np.max(sum(np.square(each - mean) for each in own)) / (n - 1) / n)
        rng, comparisons = np.random.default_rng(0), []
        for _ in range(np.clip(_PAIRS_COMPARED // len(columns) ** 2, _LEAST_SPLITS, _MOST_SPLITS)):
            halves = np.array_split(rng.permutation(n), 2)
            labellings = [group_labels(mean_of(half), DEFAULT_THRESHOLD) for half in halves]
            comparisons.append(compare_groups(*labellings))
        indices, moved = (np.array(each) for each in zip(*comparisons, strict=True))
        agreement, moved = np.quantile(indices, _OFTEN, method="lower"), moved.mean(axis=0)
        is_named = (moved >= min(_OFTEN, moved.max())) & (agreement < LEAST_GROUP_AGREEMENT)
        order = np.argsort(-moved, kind="stable")
        return float(agreement), float(error), columns[order[is_named[order]]]

    @property
    def unsteady(self) -> NDArray:
        """The places of the columns whose group depends on which chains are asked."""
        return self._comparison[2]

    @property
    def figures(self) -> dict[str, float]:
        found = self.diagnosis
        group_agreement, coassignment_error, _ = self._comparison
        return {
            "r_hat": found.r_hat,
            "effective_sample_size": found.effective_sample_size,
            "agreement": found.agreements.mean(),
            "least_agreement": found.agreements.min(),
            "n_chains": found.n_chains,
            "n_sweeps": found.n_sweeps,
            "group_agreement": group_agreement,
            "coassignment_error": coassignment_error,
            "held_out_score": found.held_out_score,
            "held_out_error": found.held_out_error,
            "held_out_rise": found.held_out_rise,
        }

    @property
    def is_judged(self) -> bool:
        found = self.diagnosis
        return found.n_chains > 1 and found.earlier_sweeps + found.n_sweeps >= LEAST_SWEEPS

    @property
    def settled(self) -> bool:
        found = self.diagnosis
        is_score_steady = not found.is_improving and found.held_out_error <= SCORE_TOLERANCE
        return self.is_judged and not len(self.unsteady) and is_score_steady

    def in_words(self, names: Any) -> str:
        """What is unsteady, if anything, and what would help. `names` are the modelled columns'."""
        found, n_chains = self.diagnosis, self.diagnosis.n_chains
        after = f"after {counted(found.n_sweeps, 'sweep')}"
        after += " since the update" * bool(found.earlier_sweeps)
        more_sweeps = "For more sweeps call resume(), or give the saved model to 'daskcaus crosscat'."
        more_chains = f"n_chains={4 * n_chains} (--chains) would halve the Monte Carlo error."
        if n_chains == 1:
            return (
                f"Only one chain ran, so there is no telling whether it is stuck {after}. "
                "Use n_chains (--chains) of 8 or more."
            )
        if not self.is_judged:
            return (
                f"It is too early to tell whether the chains agree {after}; that takes {LEAST_SWEEPS}. "
                + more_sweeps
            )
        if self.settled:
            return f"The answers have settled {after}: disjoint halves of the {n_chains} chains agree."
        doubts = []
        if len(self.unsteady):
            shown = listed(names[self.unsteady], _MOST_NAMED)
            rest = " (see columns_)" if len(self.unsteady) > _MOST_NAMED else ""
            doubts.append(
                f"The chains disagree on the group of {shown}{rest}, so another seed may place these "
                "differently. Such columns are often related to several groups: see dependence_, or decide "
                "with together and apart."
            )
        if found.held_out_error > SCORE_TOLERANCE:
            doubts.append(
                f"The chains differ in how well they predict, by ±{found.held_out_error:.3f} nats a cell."
            )
        if doubts:
            doubts.append(more_chains)
        if found.is_improving:
            doubts.append(
                f"The chains are still improving {after}, lately by {found.held_out_rise:.3f} nats a cell. "
                + more_sweeps
            )
        return " ".join(doubts)
