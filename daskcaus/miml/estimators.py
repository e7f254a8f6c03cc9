"""The estimators: one for each type of outcome."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from ..errors import InputError
from ..storage import Lineage, PathLike
from . import persistence
from .cohorts import OUTCOMES
from .fit import MIMLFit
from .model import MIMLModel, fitted_of, provenance_of, restored
from .outcomes.base import Outcome
from .outcomes.binary import headline_score
from .outcomes.numeric import mean_r2
from .persistence import Provenance
from .predict.survival import SurvivalPredictor


class MIMLCausal(ClassifierMixin, MIMLModel):
    """Find the kinds of instance that cause each label of a bag, predict labels, and point at key instances.

    It computes on the current ``distributed.Client``, or else on Dask's threads.

    Parameters
    ----------
    n_prototypes : int or "auto"
        How many k-means centres; at most 512. A kind has one or more, and "auto" gives every cloud one.
    predictors : {"causes", "all"}
        Predict a label from its causes, which holds up better when bystanders change, or from
        everything, which is more accurate while they don't. A label with no cause uses everything, and
        one whose causes leave much of it unexplained uses all but its bystanders.
    random_state : int, Generator or None
        One seed gives one answer, on any number of workers.
    kinds : str, optional
        A per-instance column, such as a cell type, whose values are the kinds and their names. The model then
        reads nothing else of an instance, so features are optional, and each kind is one prototype.
    spatial : {"niches", "contacts"}, optional
        Use where the instances lie. With "niches", the kinds are recurring neighbourhoods, of which
        `n_prototypes` is the number. With "contacts", ``effects_`` gains a row "a near b" for each pair of
        kinds, given their amounts. Either way, predictions read an instance as its kind, not its features.
    method : {"default", "paper"}
        "paper" has the published similarity, residual test and unpruned Algorithm 1. It names false causes.
    scaling : {"auto", "none", "standard", "rank"}
        How features are scaled before the prototypes are found.
    similarity : {"auto", "relative", "paper"}
        Whether nearness to a prototype is set against nearness to the others.
    width : float or "auto"
        How far a prototype's similarity reaches, in radii of its cluster.
    alpha : float
        The chance that a label is given any false cause.
    min_effect : float
        A cause's 95% interval must lie beyond this change in probability, on either side of zero.
    adjust_for_size : "auto" or bool
        True takes the bags for samples, such as biopsies: shares matter, and the size is held fixed. False
        takes them for wholes, such as reviews: counts matter. "auto" chooses from the counts, and
        ``settings_["bags_taken_for"]`` says which it chose.
    sample_instances, sample_bytes : int, and int or str
        Caps on the seeded sample in which kinds are found, and from which prototypes and predictors start.

    Attributes
    ----------
    kinds_ : DataFrame
        Indexed by kind: name, prototypes, instance_share, and bag_share (of the bags that hold it).
    effects_ : DataFrame
        A row for every label and kind. `effect` is the mean fall in the label's probability, in the bags that
        hold the kind, under its `contrast` (removal or halving), with `effect_error` and the 95% interval
        from `effect_low` to `effect_high`. Then come the tests (p_value, q_value, marginal_p_value,
        marginal_q_value), the verdict (cause, bystander, undecided, no evidence, or responds), the companion,
        detectable_effect and e_value. A treatment's `effect` is a log2 fold change against the typical
        kind, and its test is the marginal one.
    interactions_ : DataFrame
        A row for each pair of kinds that act together, with the same columns, and the second as `partner`.
        `effect` is how much of the one's effect is lost under the other's contrast. The chance that a label
        gets any false pair is at most `alpha`.
    causes_ : DataFrame
        A row for each prototype of each cause: label, prototype, kind, the kind's name, its leading
        prototype (group) and all of them (members), and its figures from `effects_`. `insertion_effect` is
        read from the classifier: the rise in its probability when bags are given the prototype's instances.
    stability_ : DataFrame
        `causes_`, with what `stability` last measured.
    candidates_ : DataFrame
        Likewise for the causes and all that Algorithm 1 selected, with a verdict (cause, undecided, bystander
        or pruned) and the companion's leading prototype.
    prototypes_ : ndarray of shape (prototypes, features)
        In the features' own units.
    exemplars_ : DataFrame
        The three sampled instances nearest to each prototype: prototype, bag, position, distance.
    causal_order_, causal_matrix_ : ndarray
        Among the prototypes; ``causal_matrix_[i, j]`` is 1 where the kind of i causes that of j.
    predictors_ : DataFrame
        Labels by prototypes, true where the label's prediction uses the prototype.
    thresholds_ : Series
        The probability above which each label is predicted.
    label_names_ : list of str
    settings_ : dict
        What was chosen automatically, the size of the sample, and what the model was fitted on.
    notes_ : list of str
        The warnings of the fit.

    References
    ----------
    Wang, Huang and Zhou (2019). Towards Identifying Causal Relation Between Instances and Labels. SDM.

    Examples
    --------
    The methods' examples go on from this one, in which a 0, a 7 and a 6 each cause a label.

    >>> import daskcaus as dc
    >>> bags = dc.datasets.digit_bags(400)
    >>> model = dc.MIMLCausal().fit(bags)
    >>> model.effects_.query("verdict == 'cause'")["label"].unique().tolist()
    ['alpha', 'beta', 'gamma']
    """

    outcome_name = "binary"

    def predict_proba(self, X: Any, *, by_group: bool = False) -> pd.DataFrame | NDArray:
        """Give each bag's calibrated probability of each label.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        by_group : bool
            Whether to give a row for each group of bags, such as a patient's slides, from its bags' mean.

        Returns
        -------
        DataFrame or ndarray
            Bag ids by labels. After a fit with a 1-D ``y``, an array with a column for each of ``classes_``.

        Examples
        --------
        >>> model.predict_proba(bags[:5]).shape
        (5, 3)
        """
        return provenance_of(self).outcome.as_given(self._predictions(X, by_group))

    def predict(self, X: Any, *, by_group: bool = False) -> pd.DataFrame | NDArray:
        """Decide which labels each bag has, by setting its probabilities against ``thresholds_``.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        by_group : bool
            Whether to give a row for each group of bags, such as a patient's slides, from its bags' mean.

        Returns
        -------
        DataFrame or ndarray
            Bag ids by labels, of 0 and 1. After a fit with a 1-D ``y``, an array of its classes.

        Examples
        --------
        >>> model.predict(bags[:5]).columns.tolist()
        ['alpha', 'beta', 'gamma']
        """
        decisions = self._decide(self._predictions(X, by_group))
        if self._provenance.outcome_coding["classes"] is None:
            return decisions
        return self.classes_[decisions.to_numpy()[:, 0]]

    def score(self, X: Any, y: Any = None) -> float:
        """Score the predictions for bags whose labels are known.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Bags that the model was not fitted on, or the score will be too good. Where the outcome never
            differs within their groups, each group is scored once.
        y : table of 0/1 labels, or one column of two classes, optional
            By default, the bags' own labels.

        Returns
        -------
        float
            The average precision of each bag's ranking of labels or, with nothing to rank, accuracy.

        Examples
        --------
        >>> model.score(dc.datasets.digit_bags(100, random_state=1)) > 0.9
        True
        """
        truth, probabilities = self._truth_and_expectations(X, y)
        return headline_score(truth, probabilities, (probabilities > self.thresholds_.to_numpy()).astype(int))

    def _adopt(self, fitted: MIMLFit, provenance: Provenance) -> Self:
        super()._adopt(fitted, provenance)
        self.thresholds_ = pd.Series(fitted.predictor.thresholds, self.label_names_)
        # scikit-learn's scorers take a row of classes per label to mean many labels.
        self.classes_: Any = np.tile([0, 1], (len(self.label_names_), 1))
        if provenance.outcome_coding["classes"] is not None:
            self.classes_ = np.array(provenance.outcome_coding["classes"])
        return self

    def _decide(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        return (probabilities > self.thresholds_).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags


class MIMLCausalRegressor(RegressorMixin, MIMLModel):
    """Find the kinds of instance that move a bag's numeric or graded outcome, and by how much.

    Its attributes and methods are those of `MIMLCausal`, with outcomes in the place of labels. Effects and
    instance scores are in each outcome's own units.

    In `fit`, ``y`` is the name of a metadata column, a list of such names, or a number or a row for each
    bag. A blank is unknown. An ordered ``pandas.Categorical`` of text counts its grades as 0, 1, 2 and so on.

    Parameters
    ----------
    n_prototypes, predictors, random_state, kinds, spatial, scaling, similarity, width : optional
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

    outcome_name = "numeric"

    def predict(self, X: Any, *, by_group: bool = False) -> pd.DataFrame | pd.Series | NDArray:
        """Give each bag's expected outcome.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        by_group : bool
            Whether to give a row for each group of bags, such as a patient's slides, from its bags' mean.

        Returns
        -------
        DataFrame, Series or ndarray
            Bag ids by outcomes. If the fit had one name as ``y``, a Series; if one column, an array.

        Examples
        --------
        >>> regressor.predict(reviews[:5]).shape
        (5,)
        """
        return provenance_of(self).outcome.as_given(self._predictions(X, by_group))

    def score(self, X: Any, y: Any = None) -> float:
        """Score the predictions for bags whose outcomes are known.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Bags that the model was not fitted on, or the score will be too good. Where the outcome never
            differs within their groups, each group is scored once.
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
        return mean_r2(*self._truth_and_expectations(X, y))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class MIMLCausalSurvival(MIMLModel):
    """Find the kinds of instance that change the risk of an event, such as death, from censored times.

    Its attributes and methods are those of `MIMLCausal`. An effect is the fall in the risk of the event by
    the horizon, and ``effects_`` also has a ``hazard_ratio`` with its interval: for a doubling of the kind
    or, where the contrast is removal, for its presence. The tests and the ratios use all of the follow-up.
    Censoring may depend on the kinds and on ``adjust_for``.

    Parameters
    ----------
    n_prototypes, random_state, kinds, spatial, scaling, similarity, width : optional
        As in `MIMLCausal`.
    predictors : {"all", "causes"}
        As there, but all by default: a cohort seldom has the events to find every cause.
    horizon : float, optional
        In the units of the times. By default, about when a quarter of the bags are still followed.
    method : {"default"}
        The paper has no method for times.
    alpha : float
        The chance of any false cause.
    min_effect : float
        A cause's 95% interval must lie beyond this change in the risk, on either side of zero.
    adjust_for_size, sample_instances, sample_bytes : optional
        As in `MIMLCausal`.

    Attributes
    ----------
    horizon_ : float
        The horizon that was used.

    Examples
    --------
    The methods' examples go on from this one, in which regulatory T cells hasten a relapse.

    >>> import daskcaus as dc
    >>> cells, clinical = dc.datasets.tumour_cohort(200)
    >>> tumours = dc.read_bags(cells, id_column="slide", metadata=clinical)
    >>> survival = dc.MIMLCausalSurvival(kinds="cell_type", horizon=36)
    >>> survival = survival.fit(tumours, time="months", event="status")
    >>> print(survival.effects_.set_index("name")["hazard_ratio"]["Treg"] > 1)
    True
    """

    outcome_name = "survival"

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        predictors: str = "all",
        random_state: Any = 0,
        *,
        kinds: str | None = None,
        horizon: float | None = None,
        spatial: str | None = None,
        method: str = "default",
        scaling: str = "auto",
        similarity: str = "auto",
        width: float | str = "auto",
        alpha: float = 0.05,
        min_effect: float = 0.0,
        adjust_for_size: bool | str = "auto",
        sample_instances: int = 200_000,
        sample_bytes: int | str = "256MB",
    ) -> None:
        super().__init__(
            n_prototypes,
            predictors,
            random_state,
            kinds=kinds,
            spatial=spatial,
            method=method,
            scaling=scaling,
            similarity=similarity,
            width=width,
            alpha=alpha,
            min_effect=min_effect,
            adjust_for_size=adjust_for_size,
            sample_instances=sample_instances,
            sample_bytes=sample_bytes,
        )
        self.horizon = horizon

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        time: Any = None,
        event: Any = None,
        event_values: Any = None,
        adjust_for: str | Sequence[str] | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Find the kinds of instance, estimate their effects on the risk, and learn to predict it.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            The bags, each of instances by features.
        y : structured array or DataFrame, optional
            An event and a time for each bag, as scikit-survival has them, in place of `time` and `event`.
        time : str, or a number for each bag
            The metadata column with the length of each bag's follow-up. A blank is unknown.
        event : str, or a value for each bag
            The column that says whether the follow-up ended in the event: 0/1, true/false, or words such as
            ``Dead`` and ``1:DECEASED``.
        event_values : value or list of values, optional
            The values of `event` that are events, where they don't say so plainly. The rest are censored.
        adjust_for, checkpoint : optional
            As in `MIMLCausal.fit`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> survival.fit(tumours, time="months", event="status", adjust_for="age").horizon_
        36.0
        """
        follow_up = {"time": time, "event": event, "event_values": event_values}
        return self._fit(X, y, checkpoint, **follow_up, adjust_for=adjust_for)

    def predict(self, X: Any, *, by_group: bool = False) -> pd.Series:
        """Give each bag's risk of the event by the horizon, from its instances alone.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        by_group : bool
            Whether to give a row for each group of bags, such as a patient's slides, from its bags' mean.

        Returns
        -------
        Series
            By bag id.

        Examples
        --------
        >>> len(survival.predict(tumours, by_group=True))
        200
        """
        return self._predictions(X, by_group).iloc[:, 0].rename("risk")

    def predict_survival(self, X: Any, times: Any, *, by_group: bool = False) -> pd.DataFrame:
        """Give each bag's chance of being free of the event at some times, under proportional hazards.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        times : float or list of floats
            Within the follow-up of the fit.
        by_group : bool
            Whether to give a row for each group of bags, such as a patient's slides, from its bags' mean.

        Returns
        -------
        DataFrame
            Bag ids by times.

        Examples
        --------
        >>> survival.predict_survival(tumours[:5], [12, 24, 36]).shape
        (5, 3)
        """
        longest = provenance_of(self).outcome_coding["longest"]
        wanted = pd.to_numeric(pd.Index(np.ravel(times)), errors="coerce").rename("time")
        if not ((wanted >= 0) & (wanted <= longest)).all():
            raise InputError(f"times must be numbers within the fit's follow-up, from 0 to {longest:g}.")
        predictor = fitted_of(self).predictor
        assert isinstance(predictor, SurvivalPredictor)
        risks = self.predict(X, by_group=by_group)
        return pd.DataFrame(predictor.survival(risks.to_numpy(), wanted.to_numpy()), risks.index, wanted)

    def score(self, X: Any, y: Any = None) -> float:
        """Score the risks of bags whose follow-up is known.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Bags that the model was not fitted on, or the score will be too good. Where the outcome never
            differs within their groups, each group is scored once.
        y : structured array or DataFrame, optional
            As in `fit`. By default, the columns that the fit named.

        Returns
        -------
        float
            Harrell's concordance: how often the first of two to have the event had the higher risk.

        Examples
        --------
        >>> survival.score(tumours) > 0.6
        True
        """
        truth, risks = self._truth_and_expectations(X, y)
        return provenance_of(self).outcome.scores(truth, risks, risks)["concordance"]

    def _adopt(self, fitted: MIMLFit, provenance: Provenance) -> Self:
        self.horizon_ = provenance.outcome_coding["horizon"]
        return super()._adopt(fitted, provenance)


Estimator = MIMLCausal | MIMLCausalRegressor | MIMLCausalSurvival


def estimator_for(outcome: Outcome) -> type[Estimator]:
    estimators = (MIMLCausal, MIMLCausalRegressor, MIMLCausalSurvival)
    return next(each for each in estimators if isinstance(outcome, OUTCOMES[each.outcome_name]))


def load_model(path: PathLike) -> Estimator:
    lineage = Lineage().at(path)  # First, so that a save in between can't go unnoticed.
    fitted, provenance = persistence.load(path)
    return restored(estimator_for(provenance.outcome), fitted, provenance, lineage)
