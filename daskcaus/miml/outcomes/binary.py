"""Labels: outcomes that are yes or no."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics

from ...bags import Bags, view_of, with_labels
from ...errors import InputError
from ...stats.families import Bernoulli
from ...validation import listed
from ..kinds.bag_table import Prototypes
from ..predict.predictor import Predictor
from ..predict.scoring import learned_from_all
from ..predict.training import Trainer
from ..predict.tuning import TunedModel
from ..sample.bags import BagSample
from .base import ProbabilityOutcome, Wording, mean_scores

_FEWEST_POSITIVES = 5
_RANKING = ("coverage", "one_error", "ranking_loss", "average_precision")
# scikit-learn ranks bag by bag in Python, so beyond this a seeded sample of bags is ranked.
_MOST_RANKED = 50_000


class BinaryOutcome(ProbabilityOutcome):
    """`observed` is 1, 0, or -1 for unknown. `coding` has the two "classes" of a 1-D ``y``, or else None."""

    name = "binary"
    family = Bernoulli()
    predictor = Predictor
    labels_instances = True
    words = Wording(
        noun="label",
        quantity="the label's probability",
        expectation="probability",
        count_setting="positives",
        count_heading="positives",
        bag_value="probability {:.2f}",
        effect="the fall in the label's probability",
        effect_units="A point is one percentage point. A change is",
        suppressor="a cause that makes the label less likely",
        top_bags="in which the model is surest of this label",
        high_score="the likelier it is to set off the label",
        negative_remark=": the kind suppresses the label",
        advice="For a label that you applied yourself, such as a drug, fit with "
        "<code>label_is_treatment=True</code>.",
        formats={"score": "{:.2f}", "probability": "{:.2f}"},
    )

    @classmethod
    def read(cls, bags: Bags, y: Any, arguments: Mapping[str, Any]) -> tuple[Bags, Self]:
        bags, classes = _labelled(bags, y, None)
        view = view_of(bags)
        return bags, cls(view.label_names, {"classes": classes}, view.label_codes)

    def read_again(self, bags: Bags, y: Any) -> tuple[Bags, Self]:
        bags, _ = _labelled(bags, y, self.coding["classes"])
        bags = _with_labels_named(bags, self.names)
        return bags, type(self)(self.names, self.coding, view_of(bags).label_codes)

    def is_in(self, bags: Bags) -> bool:
        return set(view_of(bags).label_names) >= set(self.names)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"y": None}

    def as_given(self, expectations: pd.DataFrame) -> pd.DataFrame | NDArray:
        if self.coding["classes"] is None:
            return expectations
        return np.hstack([1 - expectations.to_numpy(), expectations.to_numpy()])

    @property
    def values(self) -> NDArray:
        return np.where(self.observed < 0, np.nan, self.observed)

    @property
    def codes(self) -> NDArray:
        return self.observed

    @property
    def counts(self) -> list[int]:
        return (self.observed == 1).sum(axis=0).tolist()

    def as_labels_of(self, bags: Bags) -> Bags:
        return bags

    def trainer(
        self, sample: BagSample, prototypes: Prototypes, tuned: TunedModel | None, seed: int
    ) -> Trainer:
        tuned = tuned and learned_from_all(sample, self.codes, tuned)
        return Trainer(sample, sample.targets.labels, prototypes, tuned, seed)

    def poor_columns(self) -> dict[str, pd.Index]:
        labels = pd.Index(self.names)
        positives = (self.observed == 1).sum(axis=0)
        negatives = (self.observed == 0).sum(axis=0)
        scarcer = np.minimum(positives, negatives)
        always = labels[(negatives == 0) & (positives > 0)]
        rare = labels[(scarcer > 0) & (scarcer < _FEWEST_POSITIVES)]
        return {
            "These labels never occur, so they have no cause and are never predicted": labels[positives == 0],
            "These labels always occur, so they have no cause and are always predicted": always,
            f"These labels have under {_FEWEST_POSITIVES} positive or negative bags, too few to trust": rare,
        }

    @staticmethod
    def scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        """The paper's six metrics, then the means over labels of four more."""
        means = mean_scores(map(_label_scores, truth.T, expectations.T, decisions.T))
        return {
            "hamming_loss": _error_rate(truth, decisions),
            **_ranking_scores(truth, expectations),
            "macro_f1": means.pop("f1"),
            **means,
        }

    @staticmethod
    def column_scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        return {"positives": int(np.nansum(truth)), **_label_scores(truth, expectations, decisions)}

    @staticmethod
    def halves(values: NDArray) -> tuple[NDArray, str, str]:
        return values == 1, "with it", "without it"

    def prediction_columns(self, expectations: NDArray, threshold: float) -> dict[str, NDArray]:
        return {"probability": expectations.round(6), "decision": (expectations > threshold).astype(np.int8)}

    def foremost(self, expectations: pd.Series) -> str:
        return str(expectations.idxmax())

    def score_range(self, scores: NDArray) -> tuple[float, float]:
        return 0, 1


def _labelled(bags: Bags, y: Any, classes: list[Any] | None) -> tuple[Bags, list[Any] | None]:
    """The bags with their labels and, if `y` is one column of two classes, those classes."""
    if y is not None and not isinstance(y, Mapping) and np.ndim(y) == 1:
        column = y if isinstance(y, pd.Series) else pd.Series(y)
        classes = classes or _two_classes(column).tolist()
        unseen = column[column.notna() & ~column.isin(classes)].unique()
        if len(unseen):
            raise InputError(
                f"y has {listed(unseen.tolist())}, but the model's classes are {listed(classes)}. "
                "Recode those bags, or leave them out."
            )
        y = (column == classes[1]).astype(float).mask(column.isna())
    bags = bags if y is None else with_labels(bags, y)
    if not view_of(bags).label_names:
        raise InputError(
            "The bags have no labels. Pass them as y, or as labels= when you read the bags. "
            "For an outcome that is a number, use MIMLCausalRegressor."
        )
    return bags, classes


def _with_labels_named(bags: Bags, names: list[str]) -> Bags:
    """The bags with a model's labels, in its order. Labels that have no names of their own go by position."""
    own = view_of(bags).label_names
    if own == names:
        return bags
    if set(own) >= set(names):
        return with_labels(bags, bags.labels[names].reset_index(drop=True))
    unnamed = [f"label_{place}" for place in range(len(own))]
    if len(own) == len(names) and (len(own) == 1 or unnamed in (own, names)):
        return with_labels(bags, bags.labels.set_axis(names, axis=1).reset_index(drop=True))
    raise InputError(
        f"The bags' labels are {listed(own)}, but the model's are {listed(names)}. Give the same."
    )


def _two_classes(column: pd.Series) -> NDArray:
    classes = np.array(
        sorted(column.dropna().unique().tolist(), key=lambda value: (isinstance(value, str), value))
    )
    if classes.dtype.kind != "U" and set(classes.tolist()) <= {0, 1}:
        return np.array([0, 1], bool if classes.dtype == bool else int)
    if len(classes) != 2 or (classes.dtype.kind == "f" and (classes != classes.round()).any()):
        raise InputError(
            f"y must be 0 or 1, or hold two classes, but it has {listed(classes.tolist())}. "
            "Turn more classes into a 0/1 column each with pandas.get_dummies, or name one as the reference."
        )
    return classes


def _ranking(truth: NDArray, scores: NDArray) -> list[float]:
    # Labels tied for the top share the error, so that a constant score earns nothing by column order.
    top = scores == scores.max(axis=1, keepdims=True)
    return [
        metrics.coverage_error(truth, scores) - 1,  # The paper counts from 0.
        1 - np.mean((top * truth).sum(axis=1) / top.sum(axis=1)),
        metrics.label_ranking_loss(truth, scores),
        metrics.label_ranking_average_precision_score(truth, scores),
    ]


def _ranking_scores(truth: NDArray, scores: NDArray) -> dict[str, float]:
    """How well each bag's known labels are ranked. A bag with none or all of them has nothing to rank."""
    ranked = np.flatnonzero((truth == 1).any(axis=1) & (truth == 0).any(axis=1))
    if len(ranked) == 0:
        return dict.fromkeys(_RANKING, np.nan)
    if len(ranked) > _MOST_RANKED:
        ranked = np.random.default_rng(0).choice(ranked, _MOST_RANKED, replace=False)
    truth, scores = truth[ranked], scores[ranked]
    patterns, which, counts = np.unique(np.isfinite(truth), axis=0, return_inverse=True, return_counts=True)
    parts = [
        _ranking(truth[which == i][:, known], scores[which == i][:, known])
        for i, known in enumerate(patterns)
    ]
    return dict(zip(_RANKING, np.average(parts, axis=0, weights=counts).tolist(), strict=True))


def _label_scores(truth: NDArray, probabilities: NDArray, decisions: NDArray) -> dict[str, float]:
    """The scores of one label. Those that its known bags don't define are NaN."""
    known = np.isfinite(truth)
    truth, probabilities, decisions = truth[known].astype(int), probabilities[known], decisions[known]
    both = 0 < truth.sum() < len(truth)
    return {
        "f1": metrics.f1_score(truth, decisions, zero_division=np.nan) if len(truth) else np.nan,
        "roc_auc": metrics.roc_auc_score(truth, probabilities) if both else np.nan,
        "pr_auc": metrics.average_precision_score(truth, probabilities) if both else np.nan,
        "accuracy": metrics.accuracy_score(truth, decisions) if len(truth) else np.nan,
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, decisions) if both else np.nan,
    }


def _error_rate(truth: NDArray, decisions: NDArray) -> float:
    known = np.isfinite(truth)
    return float(metrics.hamming_loss(truth[known], decisions[known])) if known.any() else np.nan


def headline_score(truth: NDArray, probabilities: NDArray, decisions: NDArray) -> float:
    precision = _ranking_scores(truth, probabilities)["average_precision"]
    return 1 - _error_rate(truth, decisions) if np.isnan(precision) else precision
