"""The verdict on each kind, from its tests, its interval and its companions."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from .borrowing import NO_COMPANION, Link

CAUSE, UNDECIDED, BYSTANDER, NO_EVIDENCE = VERDICTS = ("cause", "undecided", "bystander", "no evidence")
# Where the label is a treatment, a kind either responds to it or shows no evidence of that.
RESPONDS = "responds"


def rivalled(correlations: NDArray, n_units: NDArray) -> NDArray:
    """Where a kind goes with another label more than with this one, by over the difference's standard error.

    `correlations` is (labels, kinds), and `n_units` has each label's number of independent bags.
    """
    strengths, errors = np.arctanh(np.abs(correlations).clip(0, 0.999)), 1 / np.sqrt(np.maximum(n_units, 1))
    margins = np.hypot(errors[:, None], errors[strengths.argmax(axis=0)])
    return strengths.max(axis=0) - strengths > margins


def judge(
    tests: NDArray, clear: NDArray, rivals: NDArray, links: list[Link], alpha: float
) -> tuple[NDArray, NDArray]:
    """One label's verdict and companion for each kind.

    `tests` holds the conditional p-values and the marginal ones. `clear` says which intervals lie beyond the
    least effect of interest, and `rivals` is from `rivalled`.
    """
    p_values, marginal_p_values = tests
    _, unborrowed, companions, own, own_error = (np.array(column) for column in zip(*links, strict=True))
    threshold, level = alpha / len(links), norm.isf(alpha / 2)
    strengths = np.minimum(unborrowed, norm.isf(p_values / 2))
    causes = (strengths >= norm.isf(threshold / 2)) & clear & ~rivals
    goes_with = (marginal_p_values <= threshold) & (np.abs([link.alone for link in links]) > level)
    # Being weak is not enough: the companion must account for most of the link, and surely for some of it.
    accounted = (strengths < level) & (own < 0.5) & (own + level * own_error < 1)
    bystanders = (goes_with | (p_values <= threshold)) & accounted & (companions != NO_COMPANION)
    bystanders &= causes[companions]
    undecided = goes_with | (p_values <= threshold)
    verdicts = np.select([causes, bystanders, undecided], [CAUSE, BYSTANDER, UNDECIDED], NO_EVIDENCE)
    lends = bystanders | ((verdicts == UNDECIDED) & (own < 0.5))
    return verdicts, np.where(lends, companions, NO_COMPANION)
