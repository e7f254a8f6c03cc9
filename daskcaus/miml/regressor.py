"""The MIMLCausalRegressor estimator."""

from typing import Any

import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from ..bags import Bags
from . import inputs, passes
from .metrics import mean_outcome_scores
from .model import MIMLModel, provenance_of
from .outcomes import Outcomes, outcomes_of


class MIMLCausalRegressor(RegressorMixin, MIMLModel):
    """Find the kinds of instance that move a bag's numeric or graded outcome, and by how much.

    Its parameters, attributes and methods are those of `MIMLCausal`, with outcomes in the place of labels.
    Effects, `min_effect` and instance scores are in each outcome's own units. There is no ``"paper"`` method.

    In `fit`, ``y`` is the name of a metadata column, a list of such names, or a number or a row for each
    bag. A blank is unknown. An ordered ``pandas.Categorical`` of text counts its grades as 0, 1, 2 and so on.

    Examples
    --------
    >>> model = MIMLCausalRegressor().fit(reviews, y="stars")  # doctest: +SKIP
    >>> model.effects_.query("verdict == 'cause'")  # doctest: +SKIP
    """

    def predict(self, X: Any) -> Any:
        """Each bag's expected outcome.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays

        Returns
        -------
        DataFrame, Series or ndarray
            Bag ids by outcomes. If the fit had one name as ``y``, a Series; if one column, an array.
        """
        return self._shaped(self._expectations(X, passes.expectations))

    def score(self, X: Any, y: Any = None) -> float:
        """R² of the predictions, averaged over the outcomes.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
        y : optional
            As in `fit`. By default, the metadata columns that have the outcomes' names.
        """
        bags, outcomes = self._known_again(X, y)
        assert outcomes is not None
        return mean_outcome_scores(outcomes.values, self._expectations(bags, passes.expectations).to_numpy())[
            "r2"
        ]

    def _known(self, X: Any, y: Any) -> tuple[Bags, Outcomes | None, None]:
        bags = inputs.as_bags(X)
        return bags, outcomes_of(bags, y), None

    def _known_again(self, X: Any, y: Any) -> tuple[Bags, Outcomes | None]:
        bags, provenance = inputs.as_bags(X), provenance_of(self)
        given = outcomes_of(
            bags, provenance.label_names if y is None else y, provenance.grades, provenance.label_names
        )
        return bags, given

    def _shaped(self, expectations: pd.DataFrame) -> Any:
        form = self._provenance.outcome_form
        return (
            expectations
            if form == "table"
            else expectations.iloc[:, 0]
            if form == "name"
            else expectations.to_numpy()[:, 0]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
