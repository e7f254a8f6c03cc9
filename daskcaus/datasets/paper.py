"""The synthetic system of the MIMLcaus paper (Wang, Huang and Zhou, section 4.1), whose causes are known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..validation import as_seed, whole_number

_PARENTS = {
    "z1": ["z2", "z4", "z7"],
    "z2": ["z3"],
    "z3": [],
    "z4": ["z2", "z3"],
    "z5": ["z2", "z6", "z7"],
    "z6": ["z2", "z4"],
    "z7": ["z3", "z6"],
}
_CAUSES = {"y1": ["z1", "z3"], "y2": ["z4", "z7"], "y3": ["z2", "z6", "z7"]}


class PaperSystem(NamedTuple):
    """One draw of the system, with its truth.

    Attributes
    ----------
    variables : DataFrame with columns z1 to z7
    labels : 0/1 DataFrame with columns y1 to y3
    causes : dict
        Each label's direct causes: the paper's Table 1.
    causal_matrix : ndarray of shape (7, 7)
        1 at [i, j] where variable i directly causes variable j.
    """

    variables: pd.DataFrame
    labels: pd.DataFrame
    causes: dict[str, list[str]]
    causal_matrix: np.ndarray


def paper_system(n_rows: int = 2000, random_state: Any = 0) -> PaperSystem:
    """Draw seven variables that cause each other, and three labels that some of them cause.

    Parameters
    ----------
    n_rows : int
        How many draws.
    random_state : int, Generator or None
        One seed gives one table.

    Returns
    -------
    PaperSystem
        The ``variables`` and ``labels``, with the true ``causes`` and ``causal_matrix``.

    References
    ----------
    Wang, Huang and Zhou (2019). Towards Identifying Causal Relation Between Instances and Labels. SDM.

    Examples
    --------
    >>> import daskcaus as dc
    >>> dc.datasets.paper_system(100).causes["y1"]
    ['z1', 'z3']
    """
    whole_number("n_rows", n_rows, 1)
    rng = np.random.default_rng(as_seed(random_state))
    z3 = rng.uniform(-1, 1, n_rows)
    z2 = z3**2 + rng.uniform(-0.5, 0.5, n_rows)
    z4 = np.sin(z2) + np.sin(2 * z3) + rng.uniform(-0.5, 0.5, n_rows)
    z6 = np.sin(z2) + np.cos(2 * z4) + rng.uniform(-0.5, 0.5, n_rows)
    z7 = np.cos(z6 + z3) + rng.uniform(-0.3, 0.3, n_rows)
    z5 = np.tanh(z6 + z7 + z2) + rng.uniform(-0.3, 0.2, n_rows)
    z1 = np.sin(z4**2) + z2**2 + np.cos(z7) + rng.uniform(-0.1, 0.1, n_rows)
    margins = np.column_stack([z3 + z1**2 - 1.5, 3 * z4 + z7**2 - 0.7, z2**2 + 2 * z6 + 4 * z7 - 6.2])
    return PaperSystem(
        variables=pd.DataFrame(np.column_stack([z1, z2, z3, z4, z5, z6, z7]), columns=list(_PARENTS)),
        labels=pd.DataFrame(margins + rng.normal(size=margins.shape) > 0, columns=list(_CAUSES)).astype(int),
        causes={label: list(causes) for label, causes in _CAUSES.items()},
        causal_matrix=np.array([[cause in of for of in _PARENTS.values()] for cause in _PARENTS], dtype=int),
    )
