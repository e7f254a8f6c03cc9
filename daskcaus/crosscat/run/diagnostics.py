"""Whether the chains agree, on the log score and on the views, and whether their answers still change."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from ..schema.table import EncodedTable
from .chains import Chain, ChainPlan, n_rows_measured

HIGHEST_R_HAT = 1.2
LEAST_AGREEMENT, LEAST_AGREEMENT_OF_ONE = 0.9, 0.8
LEAST_SWEEPS = 20
# In nats for each held-out cell: a change of 5% in the probability that is given to it.
SCORE_TOLERANCE = 0.05
# The overlap of the earlier and the later coassignment from which the consensus counts as still.
_STILL = 0.97
_VIEWS_PER_PRODUCT = 2048


def _split_scores(traces: NDArray) -> NDArray:
    """Each half of each chain as a chain, with ranks mapped to normal scores (Vehtari and others, 2021)."""
    half = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :half], traces[:, -half:]])
    ranks = rankdata(halves).reshape(halves.shape)
    return ndtri((ranks - 0.375) / (halves.size + 0.25))


def _variances(halves: NDArray) -> tuple[float, float]:
    n = halves.shape[1]
    within = halves.var(axis=1, ddof=1).mean()
    return within, (n - 1) / n * within + halves.mean(axis=1).var(ddof=1)


def split_r_hat(traces: NDArray) -> float:
    """Near 1 if traces of shape (chains, draws) look alike; NaN with fewer than four draws.

    It is the larger of the traces' own, and that of their distances from the median, which compares spreads.
    """
    if traces.shape[1] < 4:
        return np.nan
    both = [_variances(_split_scores(each)) for each in (traces, np.abs(traces - np.median(traces)))]
    return max(float(np.sqrt(pooled / within)) if within > 1e-12 else np.inf for within, pooled in both)


def effective_sample_size(traces: NDArray) -> float:
    """How many independent draws the traces are worth, by Geyer's initial monotone sequence."""
    if traces.shape[1] < 4:
        return np.nan
    halves = _split_scores(traces)
    (within, pooled), n = _variances(halves), halves.shape[1]
    if within <= 1e-12:
        return float(len(traces))
    spectrum = np.abs(np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * n)) ** 2
    correlation = 1 - (within - np.fft.irfft(spectrum.mean(axis=0))[:n] / (n - 1)) / pooled
    pairs = correlation[: n // 2 * 2].reshape(-1, 2).sum(axis=1)
    return float(halves.size / max(2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1, 1))


def coassignment(views: NDArray) -> NDArray:
    """The share of the partitions in `views`, of shape (samples, columns), that put each pair together."""
    n_samples, n_columns = views.shape
    counts = np.zeros((n_columns, n_columns), np.float32)
    if not n_columns:
        return counts
    step = max(1, _VIEWS_PER_PRODUCT // (int(views.max()) + 1))
    for start in range(0, n_samples, step):
        some = views[start : start + step]
        members = np.concatenate([np.unique(each)[:, None] == each for each in some], dtype=np.float32)
        counts += members.T @ members
    return counts.astype(float) / n_samples


def is_dependent(gains: NDArray, n_rows: int) -> NDArray:
    """Whether the rest of a column's view predicts it better than chance would, among so many columns.

    `gains` are log likelihood ratios over `n_rows` left-out rows. A short table can't give much evidence, so
    a tenth of a nat per row is always enough.
    """
    return gains > min(np.log(len(gains)) + 2, max(0.1 * n_rows, 1.0))


def _agreements(views_by_chain: list[NDArray]) -> NDArray:
    """For each chain, the overlap (Dice's coefficient) of its coassignment with the other chains' mean."""
    n_chains, n_columns = len(views_by_chain), views_by_chain[0].shape[1]
    if n_chains == 1:
        return np.full(1, np.nan)
    total, result = sum(map(coassignment, views_by_chain)), []
    for own in map(coassignment, views_by_chain):
        others = (total - own) / (n_chains - 1)
        # One pair's worth is added, so that chains that all keep every column apart agree.
        mass = own.sum() + others.sum() - 2 * n_columns + 4
        result.append(1 - np.abs(own - others).sum() / mass)
    return np.array(result)


def _mean_and_error(values: NDArray) -> tuple[float, float]:
    """Chains are independent, so their spread gives a Monte Carlo error even if each is stuck."""
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return float(values.mean()), float(error)


def _recent_gain(chain: Chain) -> float:
    """What the chain has gained since its last check that is at least a quarter of its run ago."""
    earlier = [gain for sweep, gain in chain.past_gains.items() if sweep <= 0.75 * chain.n_sweeps]
    return chain.gains.sum() - earlier[-1] if earlier else np.nan


def _is_still(views_by_chain: list[NDArray]) -> bool:
    """Whether the earlier and the later half of the kept sweeps give the same coassignment."""
    early, late = zip(*(np.array_split(views, 2) for views in views_by_chain), strict=True)
    return min(map(len, late)) > 0 and _agreements([np.vstack(early), np.vstack(late)])[0] >= _STILL


class Diagnosis:
    """What the started chains say about each other. Pairs of columns are compared only on demand.

    The held-out score is in nats for each left-out cell, over what its column alone would predict.
    """

    def __init__(self, chains: list[Chain], plan: ChainPlan, table: EncodedTable) -> None:
        chains = [chain for chain in chains if chain.n_sweeps]
        self.n_chains = len(chains)
        self.n_sweeps = min(chain.n_sweeps for chain in chains)
        self.earlier_sweeps = plan.earlier_sweeps
        n_kept = self.n_sweeps - plan.n_burnt(self.n_sweeps)
        traces = np.array([chain.log_scores[-n_kept:] for chain in chains])
        self.r_hat = split_r_hat(traces)
        self.effective_sample_size = effective_sample_size(traces)
        n_rows = n_rows_measured(table.n_rows, table.n_columns)
        gains = np.array([chain.gains for chain in chains])
        self.dependent = is_dependent(gains.mean(axis=0), n_rows)
        self.dependent[[column for columns in plan.together for column in columns]] = True
        # Noise fits any view, so where it happens to be says nothing about the chains.
        self.views = [chain.kept_views()[:, self.dependent] for chain in chains]
        n_cells = n_rows * max(table.known_shares[self.dependent].sum(), 1)
        self.held_out_score, self.held_out_error = _mean_and_error(gains.sum(axis=1) / n_cells)
        self.held_out_rise, rise_error = _mean_and_error(np.array(list(map(_recent_gain, chains))) / n_cells)
        self.is_improving = bool(self.held_out_rise > np.fmax(SCORE_TOLERANCE, 2 * rise_error))

    @cached_property
    def agreements(self) -> NDArray:
        return _agreements(self.views)

    @property
    def converged(self) -> bool:
        mean_agrees = self.agreements.mean() >= LEAST_AGREEMENT
        each_agrees = self.agreements.min() >= LEAST_AGREEMENT_OF_ONE
        scores_agree = self.n_sweeps >= LEAST_SWEEPS and self.r_hat <= HIGHEST_R_HAT
        return bool(mean_agrees and each_agrees and scores_agree)

    @property
    def is_at_rest(self) -> bool:
        """Whether the answers have stopped changing. Chains that are stuck apart will never agree."""
        is_level = not np.isnan(self.held_out_rise) and not self.is_improving
        return self.n_sweeps >= LEAST_SWEEPS and is_level and _is_still(self.views)
