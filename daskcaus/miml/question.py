"""What a fit is asked, and of which bags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..bags import Bags, view_of
from .outcomes import Outcomes


@dataclass(frozen=True)
class Question:
    """Whether the outcomes are numbers, bags are compared only within pairs, and the label is a treatment."""

    numeric: bool = False
    paired: bool = False
    treatment: bool = False


@dataclass(frozen=True)
class Cohort:
    """The bags of a fit, as the model reads them, and all that is known of each.

    Attributes
    ----------
    bags : Bags
        With numeric `outcomes`, its labels say whether each of them is high, and whether it is low.
    given : ndarray of shape (bags, columns)
        The confounders, from the metadata columns in `adjust_for`.
    groups : ndarray of shape (bags,), or None
        The bags' own groups, or their pairs.
    """

    bags: Bags
    adjust_for: list[str]
    given: NDArray
    groups: NDArray | None
    paired_by: str | None = None
    treatment: bool = False
    outcomes: Outcomes | None = None

    @property
    def question(self) -> Question:
        return Question(self.outcomes is not None, self.paired_by is not None, self.treatment)

    @property
    def names(self) -> list[str]:
        return view_of(self.bags).label_names if self.outcomes is None else self.outcomes.names

    @property
    def codes(self) -> NDArray:
        """What the tests see, as in `KindTable`."""
        return view_of(self.bags).label_codes if self.outcomes is None else self.outcomes.codes()

    @property
    def units(self) -> NDArray:
        """How many of each outcome's own units a step of 1 in `codes` is."""
        return np.ones(len(self.names)) if self.outcomes is None else self.outcomes.units()
