"""The MIMLCausal estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ..bags import Bags, view_of
from ..cluster import share, single_threaded
from ..errors import InputError, RefitError
from ..storage import Checkpoint, PathLike
from ..validation import whole_number
from . import frames, inputs, passes, persistence, pipeline, results, summary
from .describe.description import Description, describe_kinds
from .fit import KindResults, MIMLFit
from .kind_names import kind_numbers, renamed
from .metrics import headline_score
from .passes import AlignedBags
from .persistence import Provenance
from .prototypes.kinds import Kinds
from .recipe import Recipe
from .stability import stability_of
from .wild_values import Bounds


class MIMLCausal(ClassifierMixin, TransformerMixin, BaseEstimator):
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
        Whether tests and effects hold the bag's size fixed. "auto" does, but doesn't count the instances of a
        kind that by itself sets the size. ``settings_["adjust_for_size"]`` says what was done.
    sample_instances : int
    sample_bytes : int or str
        Caps on the seeded sample from which the prototypes and classifiers learn. The tests see every bag.

    Attributes
    ----------
    kinds_ : DataFrame
        Indexed by kind: name, prototypes, instance_share, and bag_share (of the bags that hold it).
    effects_ : DataFrame
        A row for every label and kind. `effect` is the mean fall in the label's probability, in the bags that
        hold the kind, under its `contrast` (removal or halving), with `effect_error` and the 95% interval
        from `effect_low` to `effect_high`. Then come the tests (p_value, q_value, marginal_p_value,
        marginal_q_value), the verdict (cause, bystander, undecided or no evidence), the companion,
        detectable_effect and e_value.
    causes_ : DataFrame
        A row for each prototype of each cause: label, prototype, kind, the kind's name, its leading
        prototype (group) and all of them (members), and its figures from `effects_`. `insertion_effect` is
        read from the classifier: the rise in its probability when bags are given the prototype's instances.
    candidates_ : DataFrame
        Likewise for all that Algorithm 1 selected, with a verdict (cause, undecided, bystander or pruned) and
        the companion's leading prototype.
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
    """

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        predictors: str = "causes",
        random_state: Any = 0,
        *,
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
        self.n_prototypes = n_prototypes
        self.predictors = predictors
        self.random_state = random_state
        self.method = method
        self.scaling = scaling
        self.similarity = similarity
        self.width = width
        self.alpha = alpha
        self.min_effect = min_effect
        self.adjust_for_size = adjust_for_size
        self.sample_instances = sample_instances
        self.sample_bytes = sample_bytes

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        adjust_for: str | Sequence[str] | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn from `Bags`, or from a list of 2-D arrays.

        Parameters
        ----------
        y : table of 0/1 labels, or one column of two classes, optional
            Replaces the bags' own labels. With a 1-D `y`, predictions are scikit-learn's binary arrays.
        adjust_for : names of metadata columns, optional
            Confounders, such as a site, that every test and effect conditions on.
        checkpoint : path, optional
            A folder that keeps finished stages, so that the same call resumes after an interruption.
        """
        by_predictors, provenance = _learn(self, X, y, adjust_for, checkpoint)
        self._adopt(by_predictors[self.predictors], provenance)
        inputs.warn_of(self.notes_)
        return self

    @property
    def kinds_(self) -> pd.DataFrame:
        return results.kinds_frame(kind_results(self, "kinds_"), self.label_names_)

    @property
    def effects_(self) -> pd.DataFrame:
        return results.effects_frame(kind_results(self, "effects_"), self.label_names_)

    def assign(self, bags: Any) -> pd.DataFrame:
        """Each instance's kind, and the nearest of that kind's prototypes, indexed by bag and position."""
        kinds = kind_results(self, "assign").kinds
        return frames.assignments(align(self, bags), self._fitted.predictor, kinds)

    def describe(self, bags: Any, kind: Any = None, *, top: int = 8) -> Description:
        """What sets each kind apart from all other instances: features, words and typical instances.

        It takes one pass over the bags. Words are counted in a seeded sample of up to 5,000 instances of
        each kind, in every per-instance column of text.

        Parameters
        ----------
        bags : Bags
            Any bags with the model's features. They need no labels.
        kind : int, str or a list of them, optional
            The kinds to describe, by number or name. By default, all.
        top : int
            How many features, words of each column, and examples to give for a kind.

        Returns
        -------
        Description
            It prints as a few lines on each kind, and has the tables ``kinds``, ``features``,
            ``effect_sizes``, ``words`` and ``examples``.

        Examples
        --------
        >>> print(model.describe(bags, model.causes_["kind"]))  # doctest: +SKIP
        """
        kinds, names = kind_results(self, "describe").kinds, self.kinds_["name"]
        chosen, top, source = kind_numbers(kind, names), whole_number("top", top), align(self, bags)
        if not source.bags.n_instances:
            raise InputError("The bags are all empty, so there is nothing to describe. Give others.")
        feature_names = self._provenance.feature_names or source.bags.feature_names
        return describe_kinds(source, self._fitted.predictor, kinds, names[chosen], feature_names, top)

    def name_kinds(self, names: Mapping[Any, str | None]) -> Self:
        """Give kinds names of your own, which every table, plot and report then shows, and `save` keeps.

        A new fit finds new kinds, and so forgets the names.

        Parameters
        ----------
        names : dict
            From a kind's number, or its present name, to its new name. None restores the default.
            No two kinds may have one name.

        Returns
        -------
        self

        Examples
        --------
        >>> model.name_kinds({3: "activated B cells"}).save("study.model")  # doctest: +SKIP
        """
        found = kind_results(self, "name_kinds")
        defaults = results.default_names(found, self.label_names_)
        named = replace(found, names=renamed(names, self.kinds_["name"], defaults))
        thresholds = self.thresholds_  # which a user may have set
        self._adopt(replace(self._fitted, results=named), self._provenance).thresholds_ = thresholds
        return self

    def transform(self, X: Any, pooling: str = "max") -> Any:
        """Bags by prototypes: the greatest similarity or, with ``pooling="fraction"``, the share."""
        source, prototypes = align(self, X), self._fitted.predictor.prototypes
        pooling = inputs.choice("pooling", pooling, ["max", "fraction"])
        table = np.empty((len(source.bags), len(prototypes)), np.float32)
        source.per_bag(passes.pooled, prototypes, pooling, out=table, stage="bag-table")
        output = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        return (
            pd.DataFrame(table, source.bags.ids, self.get_feature_names_out())
            if output == "pandas"
            else table
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The names of the columns of `transform`."""
        return np.array([f"prototype_{k}" for k in range(len(fitted_of(self).predictor.prototypes))], object)

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, as a DataFrame of bag ids by labels."""
        return self._shaped(self._probabilities(X, passes.probabilities))

    def predict(self, X: Any) -> Any:
        """0/1 decisions, as a DataFrame of bag ids by labels. See `thresholds_`."""
        decisions = self._decide(self._probabilities(X, passes.probabilities))
        return decisions if self._provenance.classes is None else self.classes_[decisions.to_numpy()[:, 0]]

    def score(self, X: Any, y: Any = None) -> float:
        """Average precision of the ranking of labels or, where bags have nothing to rank, accuracy."""
        bags = with_model_labels(self, X, y)
        probabilities, truth = self._probabilities(bags, passes.probabilities), bags.labels
        return headline_score(
            truth.to_numpy(float), probabilities.to_numpy(), self._decide(probabilities).to_numpy()
        )

    def key_instances(self, bags: Any, top: int = 1) -> pd.DataFrame:
        """For each bag and label, the `top` instances most likely to be responsible.

        The columns are bag, label, rank (from 1), position (from 0), score, probability (the bag's),
        prototype, kind_name, and the collection's per-instance columns. An empty bag has no row.
        """
        source, top = align(self, bags), whole_number("top", top)
        kinds, names = _kinds_of(self), None if self._fitted.results is None else self.kinds_["name"]
        return frames.key_instances(source, self._fitted.predictor, kinds, names, self.label_names_, top)

    def instance_scores(self, bags: Any) -> pd.DataFrame:
        """The chance that each instance sets off each label, indexed by bag and position."""
        return frames.instance_scores(align(self, bags), self._fitted.predictor, self.label_names_)

    def exemplars(self, bags: Any, prototype: int, n: int = 9) -> pd.DataFrame:
        """The `n` instances nearest to a prototype: bag, position, distance and the per-instance columns."""
        source, n = align(self, bags), whole_number("n", n)
        (number,) = inputs.prototype_numbers("prototype", [prototype], len(self.prototypes_))
        return frames.exemplars(source, self._fitted.predictor, number, n)

    def what_if(self, bags: Any, remove: Any = None, insert: Any = None) -> Any:
        """`predict_proba` of the bags after an edit. Each argument is a prototype's number or a list of them.

        `remove` deletes the instances that `assign` gives to those prototypes; list all of a kind's to delete
        it. `insert` then adds each prototype itself, as many times as a bag that has it usually does.
        """
        usual_counts = fitted_of(self).usual_counts
        removed = inputs.prototype_numbers("remove", remove, len(self.prototypes_))
        added = inputs.prototype_numbers("insert", insert, len(self.prototypes_))
        rows = np.repeat(self.prototypes_[added], usual_counts[added], axis=0)
        return self._shaped(
            self._probabilities(bags, passes.edited_probabilities, share(_kinds_of(self)), removed, rows)
        )

    def stability(self, bags: Any, y: Any = None, *, n_refits: int = 20) -> pd.DataFrame:
        """`causes_`, with the share of refits on half of the bags (or groups) that find each one again.

        The kinds and automatic settings stay as they are. Half the bags give less power, so a cause that
        was only just significant has a low stability.
        """
        data, n_refits = with_model_labels(self, bags, y), whole_number("n_refits", n_refits)
        if align(self, data).columns is not None:
            raise InputError("stability refits the model, so it needs the features in the order of the fit.")
        recipe = replace(
            inputs.recipe_for(MIMLCausal(**self._provenance.parameters).get_params(), data),
            seed=self._fitted.seed,
        )
        _, given = inputs.confounders(data, self._provenance.adjust_for)
        with single_threaded():
            shares = stability_of(data, given, self._fitted, recipe, n_refits)
        return results.causes_frame(
            results.candidates_frame(self._fitted, self.label_names_, stability=shares)
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model to a folder or an s3:// address, all or nothing. `daskcaus.load` opens it."""
        persistence.save(path, fitted_of(self), self._provenance, overwrite)

    def _adopt(self, fitted: MIMLFit, provenance: Provenance) -> Self:
        self._fitted, self._provenance = fitted, provenance
        self.label_names_, self.notes_ = list(provenance.label_names), list(provenance.notes)
        self.candidates_ = results.candidates_frame(fitted, self.label_names_)
        self.causes_ = results.causes_frame(self.candidates_)
        self.prototypes_ = fitted.predictor.prototypes.in_users_units()
        self.exemplars_ = pd.DataFrame(vars(fitted.exemplars)).astype({"bag": str})
        self.causal_order_, self.causal_matrix_ = fitted.order, fitted.matrix
        self.predictors_ = pd.DataFrame(fitted.predictor.bag_model.used, self.label_names_)
        self.thresholds_ = pd.Series(fitted.predictor.thresholds, self.label_names_)
        self.settings_ = summary.settings(fitted, provenance)
        self.n_features_in_ = self.prototypes_.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if provenance.feature_names is not None:
            self.feature_names_in_ = np.array(provenance.feature_names, object)
        # scikit-learn's scorers take a row of classes per label to mean many labels.
        self.classes_: Any = np.tile([0, 1], (len(self.label_names_), 1))
        if provenance.classes is not None:
            self.classes_ = np.array(provenance.classes)
        return self

    def _probabilities(self, data: Any, function: Any, *arguments: Any) -> pd.DataFrame:
        source = align(self, data)
        values = np.empty((len(source.bags), len(self.label_names_)))
        source.per_bag(function, self._fitted.predictor, *arguments, out=values, stage="predict")
        return pd.DataFrame(values, source.bags.ids, self.label_names_, copy=False)

    def _decide(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        return (probabilities > self.thresholds_).astype(np.int64)

    def _shaped(self, probabilities: pd.DataFrame) -> Any:
        if self._provenance.classes is None:
            return probabilities
        return np.hstack([1 - probabilities.to_numpy(), probabilities.to_numpy()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.target_tags.required = tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "_fitted"):
            return summary.unfitted_html(repr(self))
        overview = summary.overview(self._fitted, self._provenance, None)
        return summary.as_html(overview, self.settings_, self.notes_)


# The rest of the package reaches a model's private state through the functions below, and no other way.


def fitted_of(model: MIMLCausal) -> MIMLFit:
    """All that the model has learned. Raises NotFittedError before a fit."""
    if not hasattr(model, "_fitted"):
        raise NotFittedError("This MIMLCausal is not fitted yet. Call fit, or open a saved one with load.")
    return model._fitted


def kind_results(model: MIMLCausal, wanted: str) -> KindResults:
    if (found := fitted_of(model).results) is None:
        raise RefitError(f"This model was saved by a release that had no `{wanted}`: refit to get this.")
    return found


def _kinds_of(model: MIMLCausal) -> Kinds | None:
    return None if (found := fitted_of(model).results) is None else found.kinds


def provenance_of(model: MIMLCausal) -> Provenance:
    fitted_of(model)
    return model._provenance


def align(model: MIMLCausal, data: Any) -> AlignedBags:
    """The bags, with their features lined up with the model's."""
    names = provenance_of(model).feature_names
    bounds = Bounds.of_prototypes(fitted_of(model).predictor.prototypes)
    return inputs.matched(inputs.as_bags(data), bounds, names)


def with_model_labels(model: MIMLCausal, data: Any, y: Any) -> Bags:
    """The bags, with their labels (or `y`) named and ordered as the model's are."""
    bags, _ = inputs.labelled(data, y, None if provenance_of(model).classes is None else model.classes_)
    return inputs.with_labels_named(bags, model.label_names_)


def load_model(path: PathLike) -> MIMLCausal:
    fitted, provenance = persistence.load(path)
    return MIMLCausal(**provenance.parameters)._adopt(fitted, provenance)


def check_fit(
    model: MIMLCausal, bags: Bags, adjust_for: str | Sequence[str] | None
) -> tuple[Recipe, list[str], NDArray]:
    """Refuse whatever can be refused before a task runs. Gives the recipe and the confounders."""
    if bags.n_instances and not bags.n_features:
        raise InputError(
            "The bags have no features, from which a fit learns its kinds. Read them with columns of "
            "numbers, or with a matrix of the AnnData."
        )
    return inputs.recipe_for(model.get_params(), bags), *inputs.confounders(bags, adjust_for)


def fit_variants(
    model: MIMLCausal, bags: Bags, adjust_for: str | Sequence[str] | None = None
) -> dict[str, MIMLCausal]:
    """A fitted clone for each value of `predictors`, at the cost of one fit. Notes are not warned of."""
    fits, provenance = _learn(clone(model), bags, None, adjust_for, None)
    return {
        name: clone(model).set_params(predictors=name)._adopt(fit, provenance) for name, fit in fits.items()
    }


def _learn(
    model: MIMLCausal, X: Any, y: Any, adjust_for: str | Sequence[str] | None, checkpoint: PathLike | None
) -> tuple[dict[str, MIMLFit], Provenance]:
    """The result under either value of `predictors`, since one fit gives both."""
    bags, classes = inputs.labelled(X, y)
    recipe, adjusted, given = check_fit(model, bags, adjust_for)
    stages = Checkpoint(
        checkpoint,
        checkpoint and [view_of(bags).fingerprint, asdict(recipe), adjusted, persistence.FORMAT_VERSION],
    )
    with single_threaded():
        fitted, with_all, notes = pipeline.fit(bags, given, recipe, stages)
    parameters = model.get_params() | {"random_state": recipe.seed}
    provenance = Provenance.of(bags, parameters, adjusted, classes, notes)
    return {"causes": fitted, "all": replace(fitted, predictor=with_all)}, provenance
