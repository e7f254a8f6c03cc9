"""What every analysis knows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import NDArray

from ..findings import Contacts, Discovery
from ..outcomes.base import Outcome
from ..recipe import Recipe
from ..table import Evidence


class Analysis(ABC):
    """A question about kinds and an outcome, and the terms in which it is answered."""

    # The verdict that answers the question, the plural for such findings, and the words for having none.
    finding: ClassVar[str]
    findings: ClassVar[str]
    no_finding: ClassVar[str]
    # The heading of the q-value that decides a finding.
    q_heading: ClassVar[str]
    # The report's template, and the function of `daskcaus.plot` that draws its findings.
    template: ClassVar[str]
    plot: ClassVar[str]
    # The comparison that a contact's effect stands for.
    contact_contrast: ClassVar[str]
    # What `effects_` has beside the columns of every analysis.
    further_columns: ClassVar[tuple[str, ...]] = ()
    adjusts_for_size: ClassVar[bool] = True
    # Whether a kind's link with the label counts only given the other kinds.
    holds_kinds_fixed: ClassVar[bool] = True
    # What the estimator's parameters mean by "auto", where the analysis fixes that.
    defaults: ClassVar[Mapping[str, Any]] = {}

    def check(self, outcome: Outcome, arguments: Mapping[str, Any]) -> None:  # noqa: B027
        """Refuse an outcome, or an argument of the estimator or its fit, that the analysis can't serve."""

    def require_causes(self, wanted: str, advice: str) -> None:  # noqa: B027
        """Refuse what is `wanted`, such as stability, unless the findings are causes."""

    def n_tested(self, evidence: Evidence) -> int:
        """How many bags the verdicts rest on."""
        return len(evidence.table)

    @abstractmethod
    def run(self, evidence: Evidence, outcome: Outcome, recipe: Recipe) -> Discovery:
        """Every kind's effect and verdict, for each of the outcome's columns."""

    @abstractmethod
    def run_contacts(
        self, evidence: Evidence, outcome: Outcome, recipe: Recipe, contacts: Contacts, kinds: Discovery
    ) -> Discovery:
        """The same, where the contacts follow the kinds as columns. `kinds` is what `run` found."""

    @abstractmethod
    def largest_effect(self, outcome: Outcome) -> float:
        """The bound on an effect's size, which may be infinite."""

    @abstractmethod
    def contrasts(self, halved: NDArray) -> NDArray:
        """For each kind, the name of the comparison that its effect stands for."""

    @abstractmethod
    def effect_axis(self, outcome: Outcome) -> str:
        """What an effect is, for the axis of a plot."""

    @abstractmethod
    def legend(self, outcome: Outcome) -> dict[str, str]:
        """What the headings and verdicts of a printed table mean."""
