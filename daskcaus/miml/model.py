"""What the estimators share."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ..bags import Bags, view_of
from ..cluster import share, single_threaded
from ..errors import InputError, RefitError
from ..storage import Checkpoint, Lineage, PathLike, digest, reserved
from ..validation import listed, whole_number
from . import frames, inputs, passes, patients, persistence, results, summary
from .analyses.base import Analysis
from .cohorts import choose_types, cohort_of, outcome_name_for
from .covariates import notes_on_blanks
from .describe.description import Description, describe_kinds
from .describe.embedding import embedding_of
from .fit import KindResults, MIMLFit
from .kinds.given import as_kinds, kind_numbers_of
from .kinds.names import kind_numbers, renamed
from .matching import matched
from .outcomes.base import Outcome
from .passes import AlignedBags
from .persistence import Provenance
from .question import Cohort
from .recipe import Recipe
from .space.arrangements import Niches
from .space.contacts import plain_ratios
from .space.fitting import FITS
from .space.tissue import Tissue, positions_digest
from .stability import refits_of, stability_of
from .wild_values import Bounds

Model = TypeVar("Model", bound="MIMLModel")
Part = TypeVar("Part")
_PLAIN_DESIGN: dict[str, Any] = {
    **dict.fromkeys(["adjust_for", "paired_by", "reference", "time", "event", "event_values"]),
    "label_is_treatment": False,
}


class MIMLModel(TransformerMixin, BaseEstimator):
    """`MIMLCausal` documents the parameters and attributes."""

    outcome_name: ClassVar[str]
    _fitted: MIMLFit
    _lineage = Lineage()

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        predictors: str = "causes",
        random_state: Any = 0,
        *,
        kinds: str | None = None,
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
        self.n_prototypes = n_prototypes
        self.predictors = predictors
        self.random_state = random_state
        self.kinds = kinds
        self.spatial = spatial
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
        paired_by: str | None = None,
        label_is_treatment: bool = False,
        reference: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Find the kinds of instance, estimate their effects, and learn to predict.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            The bags, each of instances by features.
        y : table of 0/1 labels, or one column of two classes, optional
            Replaces the bags' own labels. With a 1-D `y`, predictions are scikit-learn's binary arrays.
            For the regressor, it holds numbers, or names the metadata columns that do.
        adjust_for : str or list of str, optional
            Metadata columns with confounders, such as a site, that every test and effect conditions on.
            A number may act through a curve or as a category, and two columns may act together. Blanks are
            filled in by multiple imputation, and the intervals allow for that.
        paired_by : str, optional
            A metadata column. Bags with one value of it, such as a donor's, are compared only together.
        label_is_treatment : bool
            Whether the label was applied to the bags, and so acts on the instances. `effects_` then says
            which kinds respond, against the typical kind, and none is called a cause.
        reference : str, optional
            One of several levels, such as "placebo". Each other level is then a label, whose bags are set
            against the reference's alone. The levels are the bags' labels, or `y`, which may name a column.
        checkpoint : path, optional
            A folder that keeps finished stages, so that the same call resumes after an interruption.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> dc.MIMLCausal().fit(bags[:200], bags.labels[["alpha"]][:200]).label_names_
        ['alpha']
        """
        design = {"adjust_for": adjust_for, "paired_by": paired_by, "label_is_treatment": label_is_treatment}
        return self._fit(X, y, checkpoint, **design, reference=reference)

    def _fit(self, X: Any, y: Any, checkpoint: PathLike | None, **design: Any) -> Self:
        cohort, recipe = check_fit(self, X, y, **design)
        early = cohort.design.notes(cohort.outcome.names, cohort.outcome.codes, cohort.groups)
        early += notes_on_blanks(cohort.adjust_for, cohort.given)
        inputs.warn_of(early)
        by_predictors, provenance = _learn(self, cohort, recipe, _PLAIN_DESIGN | design, checkpoint)
        self._adopt(by_predictors[self.predictors], replace(provenance, notes=early + provenance.notes))
        self._lineage = Lineage()
        inputs.warn_of(provenance.notes)
        return self

    @property
    def kinds_(self) -> pd.DataFrame:
        """By kind: its name, its prototypes, its share of instances, and the share of bags that hold it."""
        return results.kinds_frame(kind_results(self, "kinds_"), self.label_names_)

    @property
    def effects_(self) -> pd.DataFrame:
        """For every label and kind: the effect with its interval, the tests, and the verdict."""
        return results.effects_frame(
            kind_results(self, "effects_"), self.label_names_, self._provenance.analysis
        )

    @property
    def interactions_(self) -> pd.DataFrame:
        """The pairs of kinds that act together, with the columns of `effects_`, and a `partner`."""
        pairs = _unless_lacking(kind_results(self, "interactions_").interactions, "interactions_")
        return results.interactions_frame(pairs, self.effects_, self._provenance.analysis)

    @property
    def contacts_(self) -> pd.DataFrame:
        """With ``spatial="contacts"``, the pairs of kinds that were tested, by their numbers in `effects_`.

        The `first` and `second` kind usually touch `ratio` times as often as by chance. The contrast takes
        away the share `separation` of their contacts, and `bag_share` of the bags hold both.
        """
        found = fitted_of(self).results
        if found.contacts is None:
            raise AttributeError("Only a model that was fitted with spatial='contacts' has contacts_.")
        return results.contacts_frame(found, found.contacts, self.label_names_)

    @property
    def niches_(self) -> pd.DataFrame:
        """With ``spatial="niches"``, each kind's make-up: the types' shares of its neighbourhoods."""
        niches = fitted_of(self).arrangement
        if not isinstance(niches, Niches):
            raise AttributeError("Only a model that was fitted with spatial='niches' has niches_.")
        return pd.DataFrame(niches.make_up, columns=niches.types.names.tolist()).rename_axis("kind")

    def contact_ratios(self, bags: Any) -> pd.DataFrame:
        """Say how many times as often as by chance the kinds of each contact touch, in each bag.

        Parameters
        ----------
        bags : Bags
            Any bags with positions, and with the model's kinds or features.

        Returns
        -------
        DataFrame
            Bag ids by the names in ``contacts_``, with NaN where a bag lacks either kind.

        Examples
        --------
        >>> cells, clinical = dc.datasets.tissue_images(40)
        >>> images = dc.read_bags(cells, id_column="image", labels=clinical)
        >>> touching = dc.MIMLCausal(kinds="cell_type", spatial="contacts").fit(images)
        >>> print(touching.contact_ratios(images)["Tumour near Tumour"].min() > 1)
        True
        """
        contacts = fitted_of(self).results.contacts
        if contacts is None:
            raise InputError("contact_ratios needs a model that was fitted with spatial='contacts'.")
        tissue = tissue_of(self, bags)
        return pd.DataFrame(
            plain_ratios(tissue, contacts.pairs), tissue.bags.ids, self.contacts_["name"].array
        )

    def dose_response(self, label: Any, kind: Any) -> pd.DataFrame:
        """Give the mean outcome had every bag each of some amounts of a kind, with all else as it is.

        The curve is the model's. It bends for the kinds that the model takes for strong, as a cause nearly
        always is, and is a straight line in the trend for the others.

        Parameters
        ----------
        label : str or None
            One of ``label_names_``, or None if there is only one.
        kind : int or str
            By number or name. It may be a contact.

        Returns
        -------
        DataFrame
            The kind's ``count`` or ``share``, or the contact's ``ratio``, at quantiles from 5% to 95% of the
            fitted bags; the probability, prediction or risk; and the ``low`` and ``high`` ends of its 95%
            interval.

        Examples
        --------
        >>> cause = model.causes_.query("label == 'alpha'")["kind"].iloc[0]
        >>> model.dose_response("alpha", cause).columns.tolist()
        ['count', 'probability', 'low', 'high']
        """
        provenance = provenance_of(self)
        provenance.analysis.require_causes("dose_response", "Its effects are in `effects_`.")
        doses = _unless_lacking(self._fitted.results.doses, "dose_response")
        names = self.label_names_
        label = names[0] if label is None and len(names) == 1 else str(label)
        if label not in names:
            raise InputError(f"label is {label!r}, but the model's labels are {listed(names, 10)}.")
        (number,) = kind_numbers([kind], term_names_of(self))
        return results.dose_frame(doses, names.index(label), number, provenance.outcome.words.expectation)

    def assign(self, bags: Any) -> pd.DataFrame:
        """Say of what kind each instance is.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            Any bags with the model's features.

        Returns
        -------
        DataFrame
            Indexed by bag and position: each instance's kind, and the nearest prototype of that kind.

        Examples
        --------
        >>> model.assign(bags[:2]).columns.tolist()
        ['prototype', 'kind']
        """
        kinds = kind_results(self, "assign").kinds
        return frames.assignments(align(self, bags), self._fitted.predictor, kinds)

    def describe(self, bags: Any, kind: Any = None, *, top: int = 8) -> Description:
        """Say what sets each kind apart from all other instances: features, words and typical instances.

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
        >>> cause = model.causes_.query("label == 'alpha'")["kind"].iloc[0]
        >>> model.describe(bags, cause).examples["digit"].unique().tolist()
        [0]
        """
        kind_results(self, "describe")
        return description_of(self, bags, kind, top)

    def name_kinds(self, names: Mapping[Any, str | None]) -> Self:
        """Give kinds names of your own, which every table, plot and report then shows, and `save` keeps.

        A new fit finds new kinds, and so forgets the names.

        Parameters
        ----------
        names : dict
            From a kind's number, or its present name, to its new name. None restores the default.
            No two kinds may have one name. Where names are numerals, ``"1"`` is the kind of that name,
            ``"kind 1"`` is the one of that number, and ``1`` is refused.

        Returns
        -------
        self
            The model, with the new names.

        Examples
        --------
        >>> model.name_kinds({0: "round digits"}).kinds_["name"][0]
        'round digits'
        """
        found = kind_results(self, "name_kinds")
        given = self._provenance.feature_names if self._provenance.kinds_column else None
        if isinstance(self._fitted.arrangement, Niches):
            given = self._fitted.arrangement.names
        defaults = given or results.default_names(found, self.label_names_)
        self._show(
            replace(self._fitted, results=replace(found, names=renamed(names, self.kinds_["name"], defaults)))
        )
        self._lineage = self._lineage.changed()
        return self

    def transform(self, X: Any, pooling: str = "max") -> NDArray | pd.DataFrame:
        """Turn each bag into one row of numbers, for use in any other model.

        Parameters
        ----------
        X : Bags, or a list of 2-D arrays
            Any bags with the model's features.
        pooling : {"max", "fraction"}
            For each prototype, the greatest similarity of any instance, or the share that are nearest to it.

        Returns
        -------
        ndarray or DataFrame
            Bags by prototypes. It is a DataFrame after ``set_output(transform="pandas")``.

        Examples
        --------
        >>> model.transform(bags).shape == (len(bags), len(model.prototypes_))
        True
        """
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
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        ndarray of str
            A name for each prototype.

        Examples
        --------
        >>> model.get_feature_names_out()[0]
        'prototype_0'
        """
        return np.array([f"prototype_{k}" for k in range(len(fitted_of(self).predictor.prototypes))], object)

    def key_instances(self, bags: Any, top: int = 1) -> pd.DataFrame:
        """Point at the instances that are most likely to be responsible for each label of each bag.

        The regressor ranks instances by the size of their scores, whatever the sign.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            Any bags with the model's features. An empty one gets no row.
        top : int
            How many instances to give for each bag and label.

        Returns
        -------
        DataFrame
            The bag, label, rank (from 1), position (from 0), score, the bag's probability or prediction,
            prototype, kind_name, and the collection's per-instance columns.

        Examples
        --------
        >>> keys = model.key_instances(bags).query("label == 'beta' and probability > 0.5")
        >>> keys["digit"].mode().tolist()
        [7]
        """
        source, top = align(self, bags), whole_number("top", top)
        found = self._fitted.results
        names = term_names_of(self).iloc[found.terms()]
        return frames.key_instances(
            source, self._fitted.predictor, found.kinds, names, self._provenance.outcome, top
        )

    def instance_scores(self, bags: Any) -> pd.DataFrame:
        """Give the chance that each instance sets off each label.

        For the regressor, it is what the instance adds to the outcome, beyond what the median one does.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            Any bags with the model's features.

        Returns
        -------
        DataFrame
            Indexed by bag and position, with a column for each label.

        Examples
        --------
        >>> model.instance_scores(bags).shape == (bags.n_instances, 3)
        True
        """
        return frames.instance_scores(align(self, bags), self._fitted.predictor, self.label_names_)

    def exemplars(self, bags: Any, prototype: int, n: int = 9) -> pd.DataFrame:
        """Find the instances that are nearest to a prototype.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            The bags to search.
        prototype : int
            A row of ``prototypes_``.
        n : int
            How many to find.

        Returns
        -------
        DataFrame
            Nearest first: the bag, position, distance and the per-instance columns.

        Examples
        --------
        >>> len(model.exemplars(bags, prototype=0, n=4))
        4
        """
        source, n = align(self, bags), whole_number("n", n)
        (number,) = inputs.prototype_numbers("prototype", [prototype], len(self.prototypes_))
        return frames.exemplars(source, self._fitted.predictor, number, n)

    def what_if(
        self, bags: Any, remove: Any = None, insert: Any = None
    ) -> pd.DataFrame | pd.Series | NDArray:
        """Predict again, after deleting or adding instances.

        This asks the predictor. For an estimate from the data, with an interval, see `effects_`.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            The bags to edit. They are left as they are.
        remove : int or list of int, optional
            Prototypes whose instances are deleted. To delete a kind, list all of its prototypes.
        insert : int or list of int, optional
            Prototypes that are then added, each as many times as a bag that has it usually does.

        Returns
        -------
        DataFrame, Series or ndarray
            As `predict_proba` gives or, for the regressor, `predict`.

        Examples
        --------
        >>> zeros = model.causes_.query("label == 'alpha'")["prototype"].tolist()
        >>> print(model.what_if(bags, remove=zeros)["alpha"].mean() < bags.labels["alpha"].mean() / 2)
        True
        """
        usual_counts = fitted_of(self).usual_counts
        removed = inputs.prototype_numbers("remove", remove, len(self.prototypes_))
        added = inputs.prototype_numbers("insert", insert, len(self.prototypes_))
        rows = np.repeat(self.prototypes_[added], usual_counts[added], axis=0)
        return self._provenance.outcome.as_given(
            self._expectations(
                bags, passes.edited_expectations, share(self._fitted.results.kinds), removed, rows
            )
        )

    def stability(
        self, bags: Any, y: Any = None, *, n_refits: int = 20, per_instance: bool = False
    ) -> pd.DataFrame:
        """Measure how often each cause is found again in a random half of the bags, or of their groups.

        Each refit learns its own kinds, with its own seed, unless the model is spatial. It finds a cause
        again if most of that cause's instances fall in its own causes of the same sign. Half the bags give
        less power, so a cause that was only just significant has a low stability. The model keeps the
        result, as `stability_`, for its report and for `save`.

        Parameters
        ----------
        bags : Bags, or a list of 2-D arrays
            Those of the fit.
        y : optional
            As in `fit`.
        n_refits : int
            How many halves to try.
        per_instance : bool
            Whether to return a row for each instance, in place of one for each cause.

        Returns
        -------
        DataFrame
            ``causes_``, with the share of the refits that find each one as the column ``stability``.
            Or, by bag and position, the share of the refits that have the instance in a cause of each label.

        Examples
        --------
        >>> print(model.stability(bags, n_refits=2)["stability"].max())
        1.0
        """
        provenance = provenance_of(self)
        provenance.analysis.require_causes("stability", "Its q-values say how sure each response is.")
        data, outcome = truth_of(self, bags, y)
        n_refits = whole_number("n_refits", n_refits)
        source = align(self, data)
        if not source.alignment.changes_nothing:
            raise InputError(
                "stability refits the model, so it needs the features in the order of the fit, and on its "
                "scale. Read the bags with the fit's feature_columns and cofactor."
            )
        parameters = type(self)(**provenance.parameters).get_params()
        arguments = parameters | provenance.design
        cohort = cohort_of(data, outcome, provenance.analysis, arguments, provenance.feature_names)
        recipe = replace(inputs.recipe_for(parameters, cohort), seed=self._fitted.seed)
        if self._fitted.arrangement is not None:
            kinds = tissue_of(self, data).bags if self._fitted.results.contacts else source.bags
            cohort = replace(cohort, bags=outcome.as_labels_of(kinds))
        with single_threaded():
            refits = refits_of(cohort, self._fitted, recipe, n_refits)
        self._fitted = replace(self._fitted, stability=stability_of(source, self._fitted, refits))
        self._lineage = self._lineage.changed()
        if per_instance:
            return frames.instance_stability(source, self._fitted.predictor, refits, self.label_names_)
        return self.stability_

    @property
    def stability_(self) -> pd.DataFrame:
        """`causes_`, with each one's `stability` as last measured, or NaN if it never was."""
        fitted = fitted_of(self)
        shares = np.full(len(fitted.findings.label), np.nan) if fitted.stability is None else fitted.stability
        analysis = self._provenance.analysis
        return results.causes_frame(
            results.candidates_frame(fitted, self.label_names_, analysis, stability=shares)
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model, all or nothing, so that `daskcaus.load` can open it.

        Parameters
        ----------
        path : path or s3:// address
            A new folder.
        overwrite : bool
            Whether to replace a model that is already there. A model that was loaded and then changed never
            replaces what another writer has saved in its place meanwhile.

        Examples
        --------
        >>> model.save("digits.model")
        >>> dc.load("digits.model").label_names_
        ['alpha', 'beta', 'gamma']
        """
        fitted = fitted_of(self)
        with reserved(path, overwrite, kind=persistence.KIND):
            self._lineage.check(path)
            persistence.save(path, fitted, self._provenance, overwrite)
            self._lineage = self._lineage.at(path)

    def _show(self, fitted: MIMLFit) -> None:
        """Set all that has the kinds' names in it."""
        self._fitted, self.settings_ = fitted, summary.settings(fitted, self._provenance)
        self.candidates_ = results.candidates_frame(fitted, self.label_names_, self._provenance.analysis)
        self.causes_ = results.causes_frame(self.candidates_)

    def _adopt(self, fitted: MIMLFit, provenance: Provenance) -> Self:
        self._provenance = provenance
        self.label_names_, self.notes_ = list(provenance.label_names), list(provenance.notes)
        self._show(fitted)
        self.prototypes_ = fitted.predictor.prototypes.in_users_units()
        self.exemplars_ = pd.DataFrame(vars(fitted.exemplars)).astype({"bag": str})
        self.causal_order_, self.causal_matrix_ = fitted.order, fitted.matrix
        self.predictors_ = pd.DataFrame(fitted.predictor.bag_model.used, self.label_names_)
        self.n_features_in_ = fitted.reading_prototypes.in_users_units().shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if provenance.feature_names is not None:
            self.feature_names_in_ = np.array(provenance.feature_names, object)
        return self

    def _expectations(self, data: Any, function: Any, *arguments: Any) -> pd.DataFrame:
        source = align(self, data)
        values = np.empty((len(source.bags), len(self.label_names_)))
        source.per_bag(function, self._fitted.predictor, *arguments, out=values, stage="predict")
        return pd.DataFrame(values, source.bags.ids, self.label_names_, copy=False)

    def _predictions(self, data: Any, by_group: bool) -> pd.DataFrame:
        bags = inputs.as_bags(data)
        expectations = self._expectations(bags, passes.expectations)
        return patients.by_group(expectations, bags) if by_group else expectations

    def _truth_and_expectations(self, data: Any, y: Any) -> tuple[NDArray, NDArray]:
        bags, truth = truth_of(self, data, y)
        return patients.as_scored(bags, truth.values, self._predictions(bags, False).to_numpy())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.multi_output = False, True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "_fitted"):
            return summary.unfitted_html(repr(self))
        return summary.as_html(type(self).__name__, self._fitted, self._provenance)


# The rest of the package reaches a model's private state through the functions below, and no other way.


def fitted_of(model: MIMLModel) -> MIMLFit:
    """All that the model has learned. Raises NotFittedError before a fit."""
    if not hasattr(model, "_fitted"):
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted yet. Call fit, or open a saved one with load."
        )
    return model._fitted


def kind_results(model: MIMLModel, wanted: str) -> KindResults:
    """For the attribute or method that is `wanted`, unless the model lacks it."""
    return _unless_lacking(None if wanted in provenance_of(model).lacks else model._fitted.results, wanted)


def _unless_lacking(part: Part | None, wanted: str) -> Part:
    if part is None:
        raise RefitError(f"This model was saved by a release that had no `{wanted}`: refit to get this.")
    return part


def _kind_names(model: MIMLModel) -> pd.Series:
    return results.kinds_frame(fitted_of(model).results, model.label_names_)["name"]


def term_names_of(model: MIMLModel) -> pd.Series:
    """Those of the kinds, and then of any contacts."""
    return results.term_names(fitted_of(model).results, model.label_names_)


def description_of(model: MIMLModel, bags: Any, kind: Any, top: int) -> Description:
    names = _kind_names(model)
    names = names.loc[kind_numbers(kind, names, may_be_empty=True)]
    top = whole_number("top", top)
    source = _described(model, bags)
    provenance = model._provenance
    own_names = source.bags.feature_names
    feature_names = own_names if provenance.reads_kinds else provenance.feature_names or own_names
    fitted = model._fitted
    # The types are what a niche is described by.
    column = None if isinstance(fitted.arrangement, Niches) else provenance.kinds_column
    return describe_kinds(source, fitted.predictor, fitted.results.kinds, names, feature_names, top, column)


def embedding_for(model: MIMLModel, bags: Any, n_instances: int) -> pd.DataFrame:
    kinds, source = kind_results(model, "describe").kinds, _described(model, bags)
    if not source.bags.n_features:
        raise InputError("The bags have no features, so there is no map to draw. Read them with some.")
    return embedding_of(source, model._fitted.predictor, kinds, n_instances)


def _described(model: MIMLModel, bags: Any) -> AlignedBags:
    """With given kinds, the model knows nothing of the features, so the bags keep their own."""
    source = align(model, bags)
    if not source.bags.n_instances:
        raise InputError("The bags are all empty, so there is nothing to describe. Give others.")
    if not model._provenance.reads_kinds:
        return source
    plain = inputs.as_bags(bags)
    kinds = model._fitted.results.kinds.of_prototype.astype(np.int16)[kind_numbers_of(source.bags)]
    return AlignedBags(plain, Bounds.of_bags(plain), per_instance=kinds)


def expectations_of(model: MIMLModel, bags: Bags, by_group: bool) -> pd.DataFrame:
    return model._predictions(bags, by_group)


def provenance_of(model: MIMLModel) -> Provenance:
    fitted_of(model)
    return model._provenance


def align(model: MIMLModel, data: Any) -> AlignedBags:
    """The bags, as the model's predictor reads them."""
    fitted = fitted_of(model)
    if fitted.arrangement is None:
        return _lined_up(model, data)
    bags = fitted.arrangement.read(tissue_of(model, data))
    return AlignedBags(bags, Bounds.of_prototypes(fitted.predictor.prototypes))


def tissue_of(model: MIMLModel, data: Any) -> Tissue:
    """For a spatial model, the bags with their instances' types."""
    arrangement = fitted_of(model).arrangement
    assert arrangement is not None
    return arrangement.types.tissue(_lined_up(model, data))


def _lined_up(model: MIMLModel, data: Any) -> AlignedBags:
    """The bags, with their features lined up with the model's."""
    provenance = provenance_of(model)
    bags = inputs.as_bags(data)
    if provenance.kinds_column is not None:
        bags = as_kinds(bags, provenance.kinds_column, provenance.feature_names)
    bounds = Bounds.of_prototypes(model._fitted.reading_prototypes)
    alignment = matched(bags, len(bounds.usual), provenance.feature_names, provenance.transform)
    return AlignedBags(bags, bounds, alignment).without_shifts(model._fitted.batches)


def truth_of(model: MIMLModel, data: Any, y: Any = None) -> tuple[Bags, Outcome]:
    """The bags, and their labels or outcomes (or `y`), named and ordered as the model's are."""
    return provenance_of(model).outcome.read_again(inputs.as_bags(data), y)


def restored(estimator: type[Model], fitted: MIMLFit, provenance: Provenance, lineage: Lineage) -> Model:
    model = estimator(**provenance.parameters)._adopt(fitted, provenance)
    model._lineage = lineage
    return model


def types_for(model: MIMLModel, design: Mapping[str, Any]) -> tuple[type[Outcome], Analysis]:
    design = _PLAIN_DESIGN | dict(design)
    name = outcome_name_for(model.outcome_name, design)
    return choose_types(name, model.method, design["label_is_treatment"])


def check_fit(model: MIMLModel, X: Any, y: Any = None, **design: Any) -> tuple[Cohort, Recipe]:
    """Refuse whatever can be refused before a task runs. `design` has the other arguments of `fit`.

    `y` may be an `Outcome` that has been read already.
    """
    arguments = model.get_params() | _PLAIN_DESIGN | design
    bags = inputs.as_bags(X)
    if arguments["kinds"] is None:
        arguments["kinds"] = view_of(bags).source.kinds_column
    outcome_type, analysis = types_for(model, arguments)
    bags, outcome = (bags, y) if isinstance(y, Outcome) else outcome_type.read(bags, y, arguments)
    cohort = cohort_of(bags, outcome, analysis, arguments)
    return cohort, inputs.recipe_for(arguments, cohort)


def fit_variants(model: Model, bags: Bags, y: Any = None, **design: Any) -> dict[str, Model]:
    """A fitted clone for each value of `predictors`, at the cost of one fit. Notes are not warned of."""
    fits, provenance = _learn(model, *check_fit(model, bags, y, **design), _PLAIN_DESIGN | design, None)
    return {
        name: clone(model).set_params(predictors=name)._adopt(fit, provenance) for name, fit in fits.items()
    }


def _learn(
    model: MIMLModel, cohort: Cohort, recipe: Recipe, design: dict[str, Any], checkpoint: PathLike | None
) -> tuple[dict[str, MIMLFit], Provenance]:
    """The result under either value of `predictors`, since one fit gives both."""
    outcome = cohort.outcome
    asked = (
        cohort.adjust_for,
        cohort.paired_by,
        cohort.analysis.findings,
        outcome.observed,
        outcome.coding,
        cohort.given,
        bool(checkpoint) and recipe.spatial and positions_digest(cohort.bags),
    )
    key = checkpoint and [view_of(cohort.bags).fingerprint, asdict(recipe), digest(*asked)]
    with single_threaded():
        fitted, with_all, notes = FITS[recipe.spatial](cohort, recipe, Checkpoint(checkpoint, key))
    parameters = model.get_params() | {"random_state": recipe.seed, "kinds": recipe.kinds}
    provenance = Provenance.of(cohort, design, parameters, notes)
    return {"causes": fitted, "all": replace(fitted, predictor=with_all)}, provenance
