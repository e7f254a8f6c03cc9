"""How much of a kind's link with a label it could have borrowed from a companion.

A cause that is measured with error leaks into the kinds that come with it, and with enough bags any leak is
significant. The bound is the errors-in-variables correction of a linear regression (Fuller, 1987).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from ...independence.nulls import normal_tail
from .regressions import CONDITIONAL, LabelSums

NO_COMPANION = -1
# A companion's error is only estimated. One that follows the label more closely than the kind does is the
# likelier cause, so the bound allows for this many times its error.
ERROR_ALLOWANCE = 2


class Link(NamedTuple):
    """A kind's link with a label, in a linear regression that holds the confounders fixed.

    Attributes
    ----------
    alone : float
        Its t statistic with no other kind in the regression.
    unborrowed : float
        The part of its conditional test's normal score that no selected kind could have lent it.
    companion : int
        The selected kind that accounts for most of the link, or `NO_COMPANION`.
    own, own_error : float
        The share of its slope that stays beside the selected kinds, and that share's standard error.
    """

    alone: float
    unborrowed: float
    companion: int
    own: float
    own_error: float


NO_LINK = Link(0.0, 0.0, NO_COMPANION, 1.0, 0.0)


def _given(products: NDArray, kept: list[int]) -> NDArray:
    """The sums of products of some columns, once the others are regressed out."""
    rest = [place for place in range(len(products)) if place not in kept]
    cross = products[np.ix_(rest, kept)]
    return products[np.ix_(kept, kept)] - cross.T @ np.linalg.pinv(products[np.ix_(rest, rest)]) @ cross


def _t_given(products: NDArray, true_scatter: float) -> float:
    """The kind's t statistic, up to a factor, from the products of (companion, kind, label).

    `true_scatter` is the part of the companion's sum of squares that is not error.
    """
    slopes = products[0, 1:] / true_scatter
    scatters = np.diag(products)[1:] - 2 * slopes * products[0, 1:] + slopes**2 * products[0, 0]
    return float((products[1, 2] - slopes[1] * products[0, 1]) / np.sqrt(max(scatters.prod(), 1e-18)))


def _share_left(products: NDArray, error: float) -> float:
    if products[0, 2] ** 2 * products[1, 1] > products[1, 2] ** 2 * products[0, 0]:
        error *= ERROR_ALLOWANCE
    # A companion can't follow the label more closely than it follows the truth.
    least = max(products[0, 0] - error, products[0, 2] ** 2 / max(products[2, 2], 1e-9))
    if error <= 0 or least <= 1e-9 or (plain := _t_given(products, products[0, 0])) == 0:
        return 1.0
    return float(np.clip(_t_given(products, least) / plain, 0, 1))


def link_of(kind: int, selected: list[int], sums: LabelSums, unreliability: NDArray) -> Link:
    """`unreliability` is, for each kind, the share of its variance that is error."""
    others = [other for other in selected if other != kind]
    rows = sums.products[[*map(selected.index, others), -1]][:, [*others, kind, -1]]
    products = np.insert(rows, -1, np.insert(rows[:, -2], -1, sums.squares[kind]), axis=0)
    scatter, with_label, label_scatter = products[-2, -2], products[-2, -1], products[-1, -1]
    if min(scatter, label_scatter) < 1e-9:
        return NO_LINK
    with_label = with_label or 1e-9
    alone = with_label * np.sqrt(sums.n_units / max(scatter * label_scatter - with_label**2, 1e-9))
    p_value = normal_tail(sums.scores[CONDITIONAL, kind], sums.covariances[CONDITIONAL, kind])
    score = norm.isf(max(p_value, 1e-300) / 2)
    if not others:
        return Link(alone, score, NO_COMPANION, 1.0, 0.0)
    ends = [len(others), len(others) + 1]
    left = min(
        _share_left(_given(products, [place, *ends]), unreliability[other] * sums.squares[other])
        for place, other in enumerate(others)
    )
    lent = np.linalg.pinv(products[:-1, :-1])[:-1] @ products[:-1, -1] * products[:-2, -2] / with_label
    (apart, together), (_, unexplained) = _given(products, ends)
    slope, apart = with_label / scatter, max(apart, 1e-9)
    error = np.sqrt(max(unexplained, 0) / apart / sums.n_units) / abs(slope)
    return Link(alone, left * score, others[lent.argmax()], left * together / apart / slope, error)
