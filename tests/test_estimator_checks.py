"""scikit-learn's own checks of an estimator. Those that can't apply are listed with their reasons."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskcaus as dc


def as_bags(X):
    return list(np.asarray(X)[:, None]) if np.ndim(np.asarray(X)) == 2 else X


class OneInstanceBags:
    """The checks give tables, so each row is taken for a bag of one instance."""

    def fit(self, X, y):
        return super().fit(as_bags(X), y)

    def predict(self, X):
        return super().predict(as_bags(X))

    def transform(self, X):
        return super().transform(as_bags(X))

    def score(self, X, y):
        return super().score(as_bags(X), y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


class Classifier(OneInstanceBags, dc.MIMLCausal):
    def predict_proba(self, X):
        return super().predict_proba(as_bags(X))


class Regressor(OneInstanceBags, dc.MIMLCausalRegressor):
    pass


EXPECTED = {}


def expected_failures(estimator):
    reasons = EXPECTED.get(type(estimator), {})
    return {f"check_{name}": reason for reason, names in reasons.items() for name in names.split()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
@parametrize_with_checks(
    [Classifier(), Regressor(), dc.RESIT(), dc.CrossCat(2, 2)],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)
