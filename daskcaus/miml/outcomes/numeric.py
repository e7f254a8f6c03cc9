"""Outcomes that are numbers or ordered grades."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn import metrics

from ...bags import Bags, view_of, with_labels
from ...bags.per_bag import ids_in_index, per_bag_frame
from ...errors import InputError
from ...stats.families import Gaussian
from ...stats.prevalence import varying
from ...tables.names import fold_name
from ...validation import listed, number_text
from ..kinds.bag_table import Prototypes
from ..predict.numeric import NumericPredictor, NumericTrainer
from ..predict.training import Trainer
from ..predict.tuning import TunedModel
from ..sample.bags import BagSample
from .base import Outcome, Wording, mean_scores

# A third of the bags count as high and a third as low, when instances are searched for what sets that off.
_TAIL = 1 / 3
# Codes have the standard deviation of a fair coin, as a balanced label does.
_SPREAD = 0.5
# Predictors hold their weights in single precision, in the outcome's units.
_LARGEST = 1e30
_TIME = re.compile(r"time|duration|tenure|surviv|follow|day|week|month|year|^t$")
_EVENT = re.compile(
    r"event|status|censor|cens$|dea[dt]|died|observed|relapse|recur|progress|churn|arrest|^e$"
)


class NumericOutcome(Outcome):
    """`observed` has NaN for unknown.

    `coding` has the levels of each column of "grades", and the "form" of ``y``: "table", "name" or "column".
    """

    name = "numeric"
    family = Gaussian()
    predictor = NumericPredictor
    words = Wording(
        noun="outcome",
        quantity="the outcome",
        expectation="prediction",
        count_setting="known",
        count_heading="bags",
        bag_value="predicted {:.3g}",
        effect="the fall in the outcome, in its units,",
        effect_units="A change is in the outcome's own units,",
        suppressor="a cause that lowers the outcome",
        top_bags="with the highest predictions",
        high_score="the more it adds to the outcome",
        dose=", for each unit of it",
    )

    @classmethod
    def read(cls, bags: Bags, y: Any, arguments: Mapping[str, Any]) -> tuple[Bags, Self]:
        frame, form = _frame_of(bags, y)
        graded = [name for name in frame if _is_graded(frame[name])]
        grades = {name: list(map(str, frame[name].cat.categories)) for name in graded}
        values = np.column_stack([_numbers(frame[name], grades.get(name)) for name in frame])
        return bags, cls(list(frame.columns), {"form": form, "grades": grades}, values)

    def read_again(self, bags: Bags, y: Any) -> tuple[Bags, Self]:
        frame, _ = _frame_of(bags, self.names if y is None else y)
        if not set(self.names) <= set(frame):
            if frame.shape[1] != len(self.names):
                raise InputError(
                    f"y has {listed(frame.columns)}, but the model's outcomes are {listed(self.names)}. "
                    "Give the same."
                )
            frame = frame.set_axis(self.names, axis=1)
        values = [_numbers(frame[name], self.coding["grades"].get(name)) for name in self.names]
        return bags, type(self)(self.names, self.coding, np.column_stack(values))

    def is_in(self, bags: Bags) -> bool:
        return set(bags.metadata.columns) >= set(self.names)

    def as_given(self, expectations: pd.DataFrame) -> pd.DataFrame | pd.Series | NDArray:
        first = expectations.iloc[:, 0]
        return {"table": expectations, "name": first, "column": first.to_numpy()}[self.coding["form"]]

    @property
    def values(self) -> NDArray:
        return self.observed

    @property
    def codes(self) -> NDArray:
        return np.nan_to_num((self.values - np.fmin.reduce(self.values)) / self.units, nan=-1)

    @property
    def units(self) -> NDArray:
        spreads = pd.DataFrame(self.values).std(ddof=0).to_numpy()
        return np.where(spreads > 0, spreads / _SPREAD, 1)

    def decoded(self, means: NDArray) -> NDArray:
        return (np.fmin.reduce(self.values) + self.units * means.T).T

    @property
    def counts(self) -> list[int]:
        return np.isfinite(self.values).sum(axis=0).tolist()

    def as_labels_of(self, bags: Bags) -> Bags:
        if np.isnan(self.values).all():
            raise InputError("Every outcome of every bag is blank. Fill in the numbers that are known.")
        return with_high_and_low(bags, self.names, self.values)

    def trainer(
        self, sample: BagSample, prototypes: Prototypes, tuned: TunedModel | None, seed: int
    ) -> Trainer:
        assert tuned is not None  # Only the paper's method has none, and it refuses numbers.
        return NumericTrainer(sample, self.values, prototypes, tuned, seed)

    def poor_columns(self) -> dict[str, pd.Index]:
        constant = pd.Index(self.names)[~varying(self.codes)]
        return {"These outcomes never vary, so they have no cause": constant}

    @staticmethod
    def risk_ratios(means: NDArray, effects: NDArray, errors: NDArray) -> NDArray:
        """VanderWeele and Ding's conversion of a standardised difference."""
        return np.exp(np.minimum(0.91 * np.abs(effects) / _SPREAD, 100))

    @staticmethod
    def scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        return mean_scores(map(_outcome_scores, truth.T, expectations.T))

    @staticmethod
    def column_scores(truth: NDArray, expectations: NDArray, decisions: NDArray) -> dict[str, float]:
        return {"bags": int(np.isfinite(truth).sum()), **_outcome_scores(truth, expectations)}

    @staticmethod
    def halves(values: NDArray) -> tuple[NDArray, str, str]:
        cut = np.median(values)
        if cut == values.max():
            cut = values[values < cut].max(initial=values.min())
        return values > cut, f"over {cut:.3g}", f"up to {cut:.3g}"

    @staticmethod
    def effect_text(effect: float, scale: float) -> str:
        return number_text(effect, scale)


def with_high_and_low(bags: Bags, names: list[str], values: NDArray) -> Bags:
    """With two labels for each column of the values: whether it is high, and whether it is low."""
    columns = {}
    for name, own in zip(names, values.T, strict=True):
        for side, sign in {"high": 1, "low": -1}.items():
            signed = pd.Series(sign * own)
            # With few distinct values, the cut may be the least of them, which would take every bag.
            beyond = (signed >= signed.quantile(1 - _TAIL)) & (signed > signed.min())
            columns[f"{side} {name}"] = beyond.astype(float).mask(signed.isna())
    return with_labels(bags, pd.DataFrame(columns))


def _frame_of(bags: Bags, y: Any) -> tuple[pd.DataFrame, str]:
    """From the names of columns of the bags, or from a value or a row for each bag. Also the form of `y`."""
    names = [y] if isinstance(y, str) else y
    if y is None:
        raise InputError(
            "Say which outcome to explain: y='stars' names a column of the bags' metadata, which has "
            f"{listed(bags.metadata.columns, 20) or 'none'}. An array with a number for each bag will do too."
        )
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        frame = pd.DataFrame({name: column_named(bags, name) for name in names})
        form = "name" if isinstance(y, str) else "table"
    else:
        y = pd.Series(y) if isinstance(y, pd.Categorical) else y
        if getattr(getattr(y, "dtype", None), "names", None):
            y = pd.DataFrame(y)
        form = "column" if np.ndim(y) == 1 else "table"
        frame = per_bag_frame(y, bags.ids, "outcomes", join=ids_in_index(y) is not None)
    if not frame.shape[1]:
        raise InputError("y has no column. Give a number for each bag, or the name of a metadata column.")
    _refuse_survival(frame)
    return frame, form


def _refuse_survival(frame: pd.DataFrame) -> None:
    """A time beside a flag that says whether it ended in the event, as scikit-survival and lifelines have."""
    flags = [name for name in frame if frame[name].dropna().isin([0, 1]).all()]
    if frame.shape[1] != 2 or len(flags) != 1:
        return
    (time,) = frame.columns.drop(flags)
    is_named_so = _TIME.search(fold_name(time)) and _EVENT.search(fold_name(flags[0]))
    if is_named_so or (
        frame[flags[0]].dtype == bool and (pd.to_numeric(frame[time], errors="coerce") >= 0).all()
    ):
        raise InputError(
            f"y has an event, {flags[0]!r}, and a time, {time!r}. A censored time is no number to regress "
            "on: use MIMLCausalSurvival (--time and --event). If they are two plain outcomes, fit each by "
            "itself."
        )


def column_named(bags: Bags, name: str) -> pd.Series:
    view = view_of(bags)
    if name in (metadata := bags.metadata):
        return metadata[name]
    if name in view.label_names:
        return bags.labels[name]
    if name in view.source.attributes["instance_columns"] or name in (bags.feature_names or ()):
        raise InputError(
            f"The outcome {name!r} has a value for each instance, and it varies within a bag. "
            "An outcome needs "
            "one value for each bag: correct it, or give each bag's mean as y."
        )
    raise InputError(
        f"There is no outcome {name!r}: the bags' metadata has "
        f"{listed(metadata.columns, 20) or 'no column'}. "
        "Name one of its columns, or give a value for each bag. A column of words in labels= may have become "
        "classes: read that table as metadata= (--metadata) to keep it."
    )


def _is_graded(column: pd.Series) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype) or not column.cat.ordered:
        return False
    return not pd.api.types.is_numeric_dtype(column.cat.categories)


def _numbers(column: pd.Series, grades: list[str] | None) -> NDArray:
    """Grades count from 0, in their order."""
    if grades is not None:
        numbers = column.astype(object).map(str, "ignore").map({grade: n for n, grade in enumerate(grades)})
    else:
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    if (bad := column.notna().to_numpy() & ~np.isfinite(values)).any():
        fix = "For grades, give y as pandas.Categorical(values, [lowest, ..., highest], ordered=True)."
        raise InputError(
            f"The outcome {column.name!r} must be "
            f"{'a finite number' if grades is None else listed(grades, 10)}, "
            f"but it has {listed(column[bad].unique().tolist())}, "
            f"first in the bag {column.index[bad.argmax()]!r}. "
            + (fix if grades is None else "Recode those bags, or leave them out.")
        )
    sizes = np.nan_to_num(np.abs(values))
    if sizes.any() and not 1 / _LARGEST < sizes.max() < _LARGEST:
        raise InputError(
            f"The outcome {column.name!r} reaches {values[sizes.argmax()]:.3g}, in the bag "
            f"{column.index[sizes.argmax()]!r}, but its size must lie between {1 / _LARGEST:g} and "
            f"{_LARGEST:g}. Give it in other units or as a logarithm, or blank it if it means missing."
        )
    return values


def mean_r2(truth: NDArray, predictions: NDArray) -> float:
    return mean_scores(map(_outcome_scores, truth.T, predictions.T))["r2"]


def _outcome_scores(truth: NDArray, predictions: NDArray) -> dict[str, float]:
    """The scores of one outcome. Those that its known bags don't define are NaN."""
    truth, predictions = truth[np.isfinite(truth)], predictions[np.isfinite(truth)]
    varies = len(np.unique(truth)) > 1
    return {
        "r2": metrics.r2_score(truth, predictions) if varies else np.nan,
        "rmse": metrics.root_mean_squared_error(truth, predictions) if len(truth) else np.nan,
        "mae": metrics.mean_absolute_error(truth, predictions) if len(truth) else np.nan,
        "spearman": spearmanr(truth, predictions).statistic if varies and np.ptp(predictions) else np.nan,
    }
