"""The data of one search for causes, and the tests that the search asks of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..stats.kernels import gaussian_features, is_constant, leading_components, standardise
from ..stats.prevalence import varying
from ..stats.smoothing import Smoother
from .binary import Groups, LabelModel, Variable, describe

# The selected variables of one label, each with the p-value that let it in.
Candidates = dict[int, float]


class Study:
    """Variables, labels and what every test must respect. It travels to each worker once.

    Parameters
    ----------
    variables : ndarray of shape (n, K)
    labels : ndarray of shape (n, L)
        0, 1, or NaN for unknown.
    given : ndarray of shape (n, G), optional
        Columns that every test conditions on.
    groups : ndarray of shape (n,), optional
        Rows with one code are not independent.
    """

    def __init__(
        self,
        variables: NDArray,
        labels: NDArray,
        given: NDArray | None = None,
        groups: NDArray | None = None,
    ) -> None:
        self.variables = np.asarray(variables)
        self.labels = np.asarray(labels, dtype=float)
        self.n_rows, self.n_variables = self.variables.shape
        self.n_labels = self.labels.shape[1]
        given = np.zeros((self.n_rows, 0)) if given is None else np.asarray(given, dtype=float)
        self.given = [describe(column[:, None]) for column in given.T if not is_constant(column)]
        self.groups = None if groups is None or len(np.unique(groups)) == self.n_rows else np.asarray(groups)
        self._described: dict[int, Variable] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Features are several times larger than the variables, and quicker to make again than to send.
        return vars(self) | {"_described": {}}

    def described(self, variable: int) -> Variable:
        if variable not in self._described:
            self._described[variable] = describe(self.variables[:, [variable]].astype(float))
        return self._described[variable]

    def varies(self, label: int) -> bool:
        """Whether the label has two different known values."""
        return bool(varying(self.labels[:, [label]])[0])


class LabelTests:
    """Tests of one label, on the rows where it is known."""

    def __init__(self, study: Study, label: int) -> None:
        self.study = study
        known = ~np.isnan(study.labels[:, label])
        self._rows = slice(None) if known.all() else np.flatnonzero(known)
        self._label = study.labels[self._rows, label]
        self._groups = None if study.groups is None else Groups(study.groups[self._rows])
        self._latest: tuple[list[int], LabelModel] | None = None
        self._residual: tuple[list[int], Smoother | None, NDArray] | None = None

    def features(self, variable: int) -> NDArray:
        return self.study.described(variable).features[self._rows]

    def model(self, given: list[int]) -> LabelModel:
        """The label regressed on these variables and on the study's own conditions."""
        if self._latest is None or self._latest[0] != given:
            self._latest = list(given), LabelModel(self._label, self._conditions(given), self._groups)
        return self._latest[1]

    def p_value(self, variable: int, given: list[int], parents: Sequence[int] = ()) -> float:
        """The asymptotic p-value. The parents are taken out of the variable, which spares a new fit."""
        model, features = self.model(given), self.features(variable)
        return model.p_value(model.without(features, [self.features(parent) for parent in parents]))

    def residual_features(self, variable: int, given: list[int]) -> tuple[NDArray, NDArray]:
        """For the paper's test: HSIC's features of the variable's and the label's residuals, by group."""
        if self._residual is None or self._residual[0] != given:
            smoother = None
            if conditions := self._conditions(given):
                points = np.hstack([condition.points for condition in conditions])
                smoother = Smoother(np.hstack([points, gaussian_features(points, 40).values]))
            self._residual = list(given), smoother, self._features_left(self._label, smoother)
        _, smoother, of_label = self._residual
        return self._features_left(self._values(variable), smoother), of_label

    def _features_left(self, values: NDArray, smoother: Smoother | None) -> NDArray:
        side = standardise(values[:, None])
        if smoother is not None:
            side = smoother.residuals(side)
        features = leading_components(gaussian_features(side, 24).values, 10)
        if self._groups is not None:
            features = self._groups.mean(features)
        return features - features.mean(axis=0)

    def separates(self, variable: int) -> bool:
        """Whether a threshold on the variable gives the label without a single error."""
        positive, negative = (self._values(variable)[self._label == value] for value in (1, 0))
        return bool(positive.min() > negative.max() or positive.max() < negative.min())

    def _values(self, variable: int) -> NDArray:
        return self.study.variables[self._rows, variable].astype(float)

    def _conditions(self, given: list[int]) -> list[Variable]:
        conditions = self.study.given + [self.study.described(variable) for variable in given]
        return [condition.take(self._rows) for condition in conditions if condition.features.size]
