"""A bell-shaped distribution for each row, about a blend of estimates, and as wide as its doubts suggest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, nnls
from scipy.special import expit

# The precision of a normal prior about the least-squares fit, which matters only in a tiny table.
_PRECISION = 4.0
_LOG_SCALE_LIMIT = 12


class Bell(NamedTuple):
    """A logistic distribution. Its centre is linear in the estimates, and its log scale in the doubts."""

    intercept: float
    blend: NDArray
    log_scale: float
    widening: NDArray

    @classmethod
    def fit(cls, estimates: NDArray, doubts: NDArray, x: NDArray) -> "Bell":
        """By maximum likelihood, from arrays with a row for each cell of `x`."""
        centre, spread, usual, usual_doubts = (
            x.mean(),
            x.std() + 1e-9,
            estimates.mean(axis=0),
            doubts.mean(axis=0),
        )
        y, ones = (x - centre) / spread, np.ones(len(x))
        for_centre = np.column_stack([ones, (estimates - usual) / spread])
        for_scale, n = np.column_stack([ones, doubts - usual_doubts]), for_centre.shape[1]
        start = np.zeros(n + for_scale.shape[1])
        start[1:n] = nnls(for_centre[:, 1:], y, maxiter=1000)[0]
        start[n] = np.log(np.abs(y - for_centre @ start[:n]).mean() + 1e-4)

        def loss(weights: NDArray) -> tuple[float, NDArray]:
            log_scales = np.clip(for_scale @ weights[n:], -_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
            z = (y - for_centre @ weights[:n]) / np.exp(log_scales)
            slopes, moved = np.tanh(z / 2), weights - start
            value = np.sum(2 * np.logaddexp(z / 2, -z / 2) + log_scales) + _PRECISION / 2 * moved @ moved
            gradient = np.append(-slopes / np.exp(log_scales) @ for_centre, (1 - slopes * z) @ for_scale)
            return value / len(y), (gradient + _PRECISION * moved) / len(y)

        found = minimize(loss, start, jac=True, method="L-BFGS-B").x
        blend, widening = found[1:n], found[n + 1 :]
        log_scale = found[n] + np.log(spread) - usual_doubts @ widening
        return cls(centre + spread * found[0] - usual @ blend, blend, log_scale, widening)

    def probabilities_below(self, edges: NDArray, estimates: NDArray, doubts: NDArray) -> NDArray:
        centres, log_scales = self.intercept + estimates @ self.blend, self.log_scale + doubts @ self.widening
        return expit((edges - centres[:, None]) / np.exp(np.maximum(log_scales, -_LOG_SCALE_LIMIT))[:, None])
