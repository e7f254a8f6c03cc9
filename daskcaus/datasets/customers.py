"""A messy table of made-up customers, whose groups of columns are known."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def customer_table(n_rows: int = 400, *, random_state: int | None = 0) -> pd.DataFrame:
    """A small, messy table of made-up customers, for tutorials.

    Stage of life drives ``age``, ``income``, ``children``, ``housing`` and ``joined``. Shopping habit drives
    ``visits``, ``basket``, ``channel`` and ``coupons``. ``lucky_number`` is noise, ``customer`` is an id and
    ``country`` is constant. One cell in twelve is blank.

    Parameters
    ----------
    n_rows : int
        How many customers.
    random_state : int or None
        One seed gives one table.

    Returns
    -------
    DataFrame
        A row for each customer.

    Examples
    --------
    >>> import daskcaus as dc
    >>> dc.datasets.customer_table(50).shape
    (50, 12)
    """
    rng = np.random.default_rng(random_state)
    stage, habit = rng.integers(3, size=(2, n_rows))

    def by(cause: NDArray, *values: object) -> NDArray:
        return np.array(values)[cause]

    def mostly(cause: NDArray, *levels: str) -> NDArray:
        return by(np.where(rng.random(n_rows) < 0.85, cause, rng.integers(3, size=n_rows)), *levels)

    days_ago = rng.normal(by(stage, 500, 2200, 4500), by(stage, 150, 500, 700)).round()
    table = pd.DataFrame(
        {
            "age": rng.normal(by(stage, 24, 41, 69), by(stage, 2.5, 5, 6)).round(),
            "income": rng.lognormal(np.log(by(stage, 16_000, 68_000, 31_000)), 0.3).round(-2),
            "children": rng.poisson(by(stage, 0.1, 2.2, 0.2)),
            "housing": mostly(stage, "rents", "mortgage", "owns"),
            "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta(days_ago, unit="D"),
            "visits": rng.poisson(by(habit, 1.5, 5, 16)),
            "basket": rng.lognormal(np.log(by(habit, 140, 55, 14)), 0.3).round(2),
            "channel": mostly(habit, "delivery", "collect", "shop"),
            "coupons": np.where(rng.random(n_rows) < by(habit, 0.1, 0.9, 0.2), "yes", "no"),
            "lucky_number": rng.normal(50, 10, n_rows).round(1),
            "country": "Ireland",
        }
    )
    table = table.mask(rng.random(table.shape) < 1 / 12)
    table.insert(0, "customer", [f"C{number:05}" for number in range(n_rows)])
    return table
