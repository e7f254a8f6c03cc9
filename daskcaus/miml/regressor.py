"""The MIMLCausalRegressor estimator."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from ..bags import Bags
from . import inputs, passes
from .metrics import mean_outcome_scores
from .model import MIMLModel, provenance_of
from .outcomes import Outcomes, outcomes_of


class MIMLCausalRegressor(RegressorMixin, MIMLModel):
    """Find the kinds of instance that move a bag's numeric or graded outcome, and by how much.

    Its attributes and methods are those of `MIMLCausal`, with outcomes in the place of labels. Effects and
    instance scores are in each outcome's own units.

    In `fit`, ``y`` is the name of a metadata column, a list of such names, or a number or a row for each
    bag. A blank is unknown. An ordered ``pandas.Categorical`` of text counts its grades as 0, 1, 2 and so on.

    Parameters
    ----------
    n_prototypes, predictors, random_state, kinds, scaling, similarity, width : optional
        As in `MIMLCausal`.
    method : {"default"}
        The paper has no method for numbers.
    alpha : float
        The chance that an outcome is given any false cause.
    min_effect : float
        A cause's 95% interval must lie beyond this change in the outcome, on either side of zero.
    adjust_for_size, sample_instances, sample_bytes : optional
        As in `MIMLCausal`.

    Examples
    --------
    The methods' examples go on from this one, in which a review that mentions food gains two stars.

    >>> import numpy as np
    >>> import daskcaus as dc
    >>> rng = np.random.default_rng(0)
    >>> topics = [rng.choice(["food", "price", "decor", "staff"], n) for n in rng.integers(1, 5, 300)]
    >>> stars = [rng.normal(2 + 2 * ("food" in own), 0.5) for own in topics]
    >>> no_features = [np.zeros((len(own), 0)) for own in topics]
    >>> reviews = dc.Bags.from_arrays(no_features, instance_columns={"topic": topics})
    >>> regressor = dc.MIMLCausalRegressor(kinds="topic").fit(reviews, stars)
    >>> regressor.causes_["name"].tolist(), round(regressor.causes_["effect"][0])
    (['food'], 2)
    """

    def predict(self, X: Any) -> pd.DataFrame | pd.Series | NDArray:
        """Give each bag's expected outcome.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.

        Returns
        -------
        DataFrame, Series or ndarray
            Bag ids by outcomes. If the fit had one name as ``y``, a Series; if one column, an array.

        Examples
        --------
        >>> regressor.predict(reviews[:5]).shape
        (5,)
        """
        return self._shaped(self._expectations(X, passes.expectations))

    def score(self, X: Any, y: Any = None) -> float:
        """Score the predictions for bags whose outcomes are known.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Bags that the model was not fitted on, or the score will be too good.
        y : str, list of str or array, optional
            As in `fit`. By default, the metadata columns that have the outcomes' names.

        Returns
        -------
        float
            R², averaged over the outcomes.

        Examples
        --------
        >>> regressor.score(reviews, stars) > 0.5
        True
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
