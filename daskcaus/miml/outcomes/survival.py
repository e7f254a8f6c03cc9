"""A time to an event, which is censored for the bags that were not followed until it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bags import Bags, view_of
from ...errors import InputError
from ...stats.cox import Cox, follow_up_codes, martingale_residuals
from ...stats.survival import concordance
from ...validation import as_names
from ..kinds.bag_table import Prototypes
from ..predict.survival import SurvivalPredictor, SurvivalTrainer
from ..predict.training import Trainer
from ..predict.tuning import TunedModel
from ..sample.bags import BagSample
from .base import ProbabilityOutcome, Wording
from .follow_up import follow_up_of, horizon_for, signed_times
from .numeric import with_high_and_low

_FEWEST_EVENTS = 10
_WORDS = Wording(
    noun="outcome",
    quantity="the risk of the event by time {:g}",
    expectation="risk",
    count_setting="events",
    count_heading="with event",
    count_remark=" with the event",
    bag_value="risk {:.2f}",
    effect="the fall in the risk of the event by time {:g}",
    effect_units="A point is one percentage point. A change is",
    suppressor="a cause that makes the event less likely",
    top_bags="with the highest risks",
    high_score="the more it adds to the hazard",
    negative_remark=": the kind protects",
    formats={"score": "{:.2g}", "risk": "{:.2f}"},
)


class SurvivalOutcome(ProbabilityOutcome):
    """`observed` has one column: the time, which is negative where it is censored, and NaN for unknown.

    `coding` has the "horizon", the "longest" follow-up, the metadata's "time" and "event" columns if those
    were named, and the "event_values" if any were.
    """

    name = "survival"
    family = Cox()
    predictor = SurvivalPredictor

    @property
    def words(self) -> Wording:  # type: ignore[override]
        horizon = self.coding["horizon"]
        return replace(_WORDS, quantity=_WORDS.quantity.format(horizon), effect=_WORDS.effect.format(horizon))

    @classmethod
    def read(cls, bags: Bags, y: Any, arguments: Mapping[str, Any]) -> tuple[Bags, Self]:
        columns = {part: arguments[part] for part in ("time", "event")}
        event_values = list(as_names(arguments["event_values"])) or None
        time, event = follow_up_of(bags, y, **columns)
        observed = signed_times(time, event, event_values)
        if not (observed > 0).any():
            raise InputError(
                f"No bag has the event: {event.name!r} says that all were censored. A survival model needs "
                "events, so check that column, or name its values that are events with event_values."
            )
        coding = {
            **{part: name if isinstance(name, str) else None for part, name in columns.items()},
            "event_values": event_values,
            "horizon": horizon_for(arguments["horizon"], observed),
            "longest": float(np.nanmax(np.abs(observed))),
        }
        return bags, cls([str(event.name)], coding, observed[:, None])

    def read_again(self, bags: Bags, y: Any) -> tuple[Bags, Self]:
        coding = self.coding
        if y is None:
            observed = signed_times(
                *follow_up_of(bags, y, coding["time"], coding["event"]), coding["event_values"]
            )
        else:
            time, event = follow_up_of(bags, y, None, None)
            observed = signed_times(time, event, None if event.dtype == bool else coding["event_values"])
        return bags, replace(self, observed=observed[:, None])

    def is_in(self, bags: Bags) -> bool:
        return {self.coding["time"], self.coding["event"]} <= {*bags.metadata, *view_of(bags).label_names}

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: self.coding[name] for name in ("time", "event", "event_values")}

    def as_given(self, expectations: pd.DataFrame) -> pd.Series:
        return expectations.iloc[:, 0].rename("risk")

    @property
    def values(self) -> NDArray:
        return self.observed

    @cached_property
    def codes(self) -> NDArray:
        return _codes(self.observed[:, 0])[:, None]

    @property
    def horizon_code(self) -> float:
        """That of an event at the last time which is not after the horizon."""
        reached = self.codes[np.abs(self.observed) <= self.coding["horizon"]]
        return float(reached.max(initial=0) // 2 * 2)

    @property
    def counts(self) -> list[int]:
        return [int(np.sum(self.observed > 0))]

    @staticmethod
    def responses(values: NDArray) -> NDArray:
        return _residuals(_codes(values[:, 0])[:, None])

    def as_labels_of(self, bags: Bags) -> Bags:
        return with_high_and_low(bags, self.names, _residuals(self.codes))

    def trainer(
        self, sample: BagSample, prototypes: Prototypes, tuned: TunedModel | None, seed: int
    ) -> Trainer:
        assert tuned is not None  # Only the paper's method has none, and it refuses times.
        own = self.take(sample.plan.positions)
        follow_up = own.codes[:, 0], np.abs(own.observed[:, 0]), self.coding["horizon"]
        return SurvivalTrainer(sample, _residuals(self.codes), *follow_up, prototypes, tuned, seed)

    def poor_columns(self) -> dict[str, pd.Index]:
        n_early = np.sum((self.observed > 0) & (self.observed <= self.coding["horizon"]))
        n_followed = np.sum(np.abs(self.observed) >= self.coding["horizon"])
        names = pd.Index(self.names)
        return {
            f"This has under {_FEWEST_EVENTS} events by the horizon, too few to trust": names[
                [n_early < _FEWEST_EVENTS]
            ],
            f"Under {_FEWEST_EVENTS} bags were followed to the horizon, so an earlier one would give surer "
            "effects on": names[[n_followed < _FEWEST_EVENTS]],
        }

    @staticmethod
    def scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        known = np.isfinite(truth)
        return {"concordance": concordance(_codes(truth[known]), expectations[known])}

    @staticmethod
    def column_scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        return {"events": int(np.sum(truth > 0)), **SurvivalOutcome.scores(truth, expectations, decisions)}

    @staticmethod
    def halves(values: NDArray) -> tuple[NDArray, str, str]:
        return values > 0, "had the event", "censored"


def _residuals(codes: NDArray) -> NDArray:
    residuals = np.full(codes.shape, np.nan)
    residuals[codes >= 0] = martingale_residuals(codes[codes >= 0])
    return residuals


def _codes(observed: NDArray) -> NDArray:
    known = np.isfinite(observed)
    codes = np.full(len(observed), -1.0)
    codes[known] = follow_up_codes(np.abs(observed[known]), observed[known] > 0)
    return codes
