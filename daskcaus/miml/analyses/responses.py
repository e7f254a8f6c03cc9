"""Which kinds respond to a treatment, against the typical kind, as in LinDA (Zhou and others, 2022)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

from ...cluster import fan_out, share
from ...errors import InputError
from ...stats.estimates import moderated, sandwich
from ...stats.families import Gaussian
from ...stats.imputation import N_IMPUTATIONS, freedom_with, imputations, variance_between
from ...stats.mixed import Residuals
from ...stats.prevalence import varying
from ..covariates import Adjustment
from ..designs import Comparison, StudyDesign
from ..findings import NO_EVIDENCE, RESPONDS, Contacts, Discovery, Effects, Interactions, beyond, detectable
from ..outcomes.base import Outcome
from ..recipe import Recipe
from ..space.terms import Contact
from ..table import Evidence, KindTable, summed_over_chunks
from .base import Analysis
from .specification import dense


def log_ratios(counts: NDArray, held: NDArray) -> NDArray:
    """Centred log ratios (bags, kinds), in doublings. `held` is the share of bags that hold each kind.

    A count of none doesn't rise with its bag's depth, so a kind follows the centre only as far as it is held.
    """
    logs = np.log2(counts + 0.5)
    return logs - np.outer(logs @ held / (held @ held), held)


@dataclass(frozen=True)
class _Model:
    """What the tasks share. `held` is as in `log_ratios`, and `categories` says which covariates are such."""

    design: StudyDesign
    categories: list[bool]
    held: NDArray
    seed: int

    @property
    def occurring(self) -> NDArray:
        """A mask of the responses that any bag has."""
        return self.held > 0

    def ratios(self, counts: NDArray) -> NDArray:
        return log_ratios(counts, self.held)

    def slopes(self, comparison: Comparison, ratios: NDArray, covariates: NDArray) -> NDArray:
        return _slopes(comparison, ratios, covariates)

    def centred(self, slopes: NDArray, variances: NDArray) -> tuple[NDArray, NDArray]:
        """The slopes against the typical kind's, and what that adds to their variances."""
        held = self.held
        common = held >= min(0.5, held.max())
        centre = np.median(slopes[common] / held[common])
        return slopes - held * centre, held**2 * _centring_variance(variances[common] / held[common] ** 2)

    def rows_of(
        self, table: KindTable, label: int, n_tables: int
    ) -> tuple[Comparison, NDArray, list[NDArray]]:
        """For the bags whose treatment is known: their comparison, log ratios and completed covariates."""
        table = table.take(np.flatnonzero(table.codes[:, label] >= 0))
        codes = table.codes[:, label]
        ratios = self.ratios(dense(table.counts))
        others = np.column_stack([ratios[:, : len(self.held)], codes])
        completed = imputations(table.given, self.categories, others, table.groups, self.seed, n_tables)
        return self.design.comparison(codes, table.groups, Gaussian()), ratios, completed


@dataclass(frozen=True)
class _ContactModel(_Model):
    """The responses are the contacts, each given the bag's size and the amounts of its two kinds."""

    pairs: NDArray

    @property
    def occurring(self) -> NDArray:
        return (self.held[self.pairs] > 0).all(axis=1)

    def ratios(self, counts: NDArray) -> NDArray:
        """Those of the kinds, then the size, and then the contacts."""
        counts, contacts = np.hsplit(counts, [len(self.held)])
        sizes = counts.sum(axis=1)
        doublings = Contact.amount(contacts, sizes) / np.log(2)
        return np.column_stack([super().ratios(counts), np.log2(sizes + 0.5), doublings])

    def slopes(self, comparison: Comparison, ratios: NDArray, covariates: NDArray) -> NDArray:
        size = len(self.held)
        return np.hstack(
            [
                _slopes(comparison, ratios[:, [column]], np.hstack([covariates, ratios[:, [*pair, size]]]))
                for column, pair in enumerate(self.pairs, size + 1)
            ]
        )

    def centred(self, slopes: NDArray, variances: NDArray) -> tuple[NDArray, NDArray]:
        """A ratio to chance needs no centre."""
        return slopes, np.zeros(len(slopes))


def _adjustment_for(sample: KindTable, label: int, model: _Model) -> Adjustment:
    comparison, ratios, (given,) = model.rows_of(sample, label, 1)
    adjustment = Adjustment.of(given, model.categories, len(given))
    for targets in (comparison.rows(ratios), comparison.outcome[:, None]):
        adjustment = adjustment.widened(given, targets, comparison.matrix, comparison.n_units)
    return adjustment


def _slopes(comparison: Comparison, ratios: NDArray, covariates: NDArray) -> NDArray:
    n_kinds = ratios.shape[1]
    columns = comparison.rows(np.hstack([ratios, covariates]))
    table = np.column_stack([columns, comparison.outcome])
    adjusted = Residuals.of(table).given(range(n_kinds, columns.shape[1]))
    fitted = adjusted.given([-1])
    doses = table @ adjusted.weights[:, [-1]]
    residuals = table @ fitted.weights[:, :n_kinds]
    squares = np.sum(residuals**2, axis=0)
    by_rows, clustering, freedom = sandwich(doses, residuals, comparison.units)
    robust = clustering * by_rows * len(table) / max(fitted.freedom, 1)
    weight = adjusted.products[-1, -1] * len(adjusted.estimable([-1]))
    total = adjusted.products[-1, :n_kinds]
    return np.array(np.broadcast_arrays(total, weight, fitted.freedom, squares, robust, freedom))


def _slope_sums(
    chunk: KindTable, labels: list[int], model: _Model, adjustments: dict[int, Adjustment]
) -> list[NDArray]:
    """For each label, the seven rows that `_responses` reads, by kind."""
    sums = []
    for label in labels:
        comparison, ratios, completed = model.rows_of(chunk, label, N_IMPUTATIONS)
        parts = np.array(
            [model.slopes(comparison, ratios, adjustments[label].columns(each)) for each in completed]
        )
        sums.append(np.vstack([parts.mean(axis=0), variance_between(parts[:, 0], parts[:, 1])]))
    return sums


def _centring_variance(variances: NDArray) -> float:
    """What a kind's variance gains when its centre is the others' median, and not the mean of all.

    The mean follows the kind itself a little, and a median is π/2 times as variable.
    """
    n_others = len(variances) - 1
    if n_others < 2:
        return 0.0
    return float(np.median(variances) * (1 + np.pi / 2 * (n_others + 1) / n_others) / n_others)


def _responses(sums: NDArray, model: _Model, unit: float, recipe: Recipe) -> dict[str, NDArray]:
    """One label's columns of `Effects`. `unit` is the dose that a step of 1 in its codes stands for."""
    total, weight, n_left, squares, robust, sandwich_freedom, between = sums
    is_known = (weight > 0) & (n_left > 0) & model.occurring
    weight = np.where(weight > 0, weight, 1)
    n_left = np.maximum(n_left, 1)
    variances, prior_freedom = moderated(squares / n_left, n_left.min())
    slopes, of_centre = model.centred(total / weight, variances)
    inflation = np.maximum(robust / weight / (squares / n_left + 1e-300), 1)
    effect = np.where(is_known, slopes, np.nan) / unit
    variances = variances * inflation + of_centre
    error = np.sqrt(variances / weight + between / weight**2) / unit
    freedom = np.minimum(n_left, sandwich_freedom) + prior_freedom
    freedom = np.maximum(freedom_with(between, variances * weight, freedom), 1)
    p_values = 2 * stdtr(freedom, -np.abs(np.nan_to_num(effect / (error + 1e-300))))
    q_values = false_discovery_control(p_values)
    reach = stdtrit(freedom, 0.975) * error
    responds = (q_values <= recipe.alpha) & beyond(effect - reach, effect + reach, recipe.min_effect)
    return {
        "effect": effect,
        "error": error,
        "low": effect - reach,
        "high": effect + reach,
        "marginal_p_value": p_values,
        "marginal_q_value": q_values,
        "verdict": np.where(responds, RESPONDS, NO_EVIDENCE),
        "detectable": detectable(error, recipe.alpha / len(effect)),
    }


def _held(sample: KindTable) -> NDArray:
    return (dense(sample.counts) > 0).mean(axis=0)


class ResponseAnalysis(Analysis):
    finding = "responds"
    findings = "responses"
    no_finding = "no kind responds"
    q_heading = "marginal q"
    template = "responses.html"
    plot = "effects"
    contact_contrast = "log2 fold change"
    adjusts_for_size = False
    holds_kinds_fixed = False

    def run(self, evidence: Evidence, outcome: Outcome, recipe: Recipe) -> Discovery:
        sample = evidence.table.sample(recipe.rng(4))
        model = _Model(evidence.design, evidence.categories, _held(sample), recipe.seed)
        return self._run(evidence, outcome, recipe, sample, model)

    def run_contacts(
        self, evidence: Evidence, outcome: Outcome, recipe: Recipe, contacts: Contacts, kinds: Discovery
    ) -> Discovery:
        sample = evidence.table.sample(recipe.rng(4))
        held = _held(sample)[: len(kinds.order)]
        model = _ContactModel(evidence.design, evidence.categories, held, recipe.seed, contacts.pairs)
        return self._run(evidence, outcome, recipe, sample, model)

    def _run(
        self, evidence: Evidence, outcome: Outcome, recipe: Recipe, sample: KindTable, model: _Model
    ) -> Discovery:
        """The model's responses are the table's last columns. Any others are left blank."""
        labels = np.flatnonzero(varying(sample.codes)).tolist()
        jobs = [(share(sample), label, model) for label in labels]
        adjustments = dict(zip(labels, fan_out(_adjustment_for, jobs, stage="terms"), strict=True))
        sums = summed_over_chunks(_slope_sums, evidence.table, recipe.seed, model, share(adjustments))

        n_columns = sample.counts.shape[1]
        effects = Effects.blank(np.zeros(n_columns, bool), len(outcome.names))
        effects.p_value[:] = effects.q_value[:] = np.nan
        for label, own in sums.items():
            if (own[1] * own[2] > 0).any():
                place = np.s_[label, n_columns - own.shape[1] :]
                effects.put(place, **_responses(own, model, outcome.units[label], recipe))
        nothing = np.zeros(effects.effect.shape, bool)
        graph = np.arange(n_columns), np.zeros((n_columns, n_columns), int)
        return Discovery(effects, *graph, nothing, np.zeros(n_columns, bool), Interactions.joined([]), None)

    def require_causes(self, wanted: str, advice: str) -> None:
        raise InputError(f"{wanted} is of causes, and a treatment has none. {advice}")

    def largest_effect(self, outcome: Outcome) -> float:
        return np.inf

    def contrasts(self, halved: NDArray) -> NDArray:
        return np.full(len(halved), "log2 fold change")

    def effect_axis(self, outcome: Outcome) -> str:
        return "Log2 fold change, against the typical kind"

    def legend(self, outcome: Outcome) -> dict[str, str]:
        return {
            "effect": "the kind's change with the treatment, against the typical kind's; +1 is a doubling",
            "marginal q": "the false discovery rate at which the kind would be said to respond",
        }
