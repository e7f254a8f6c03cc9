"""Checking the estimator's arguments."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..errors import InputError
from ..validation import whole_number
from .sampler.constraints import Constraints
from .schema.encoding import Schema

# A drawn cell is held as a number and as a cell, and copied as batches are joined.
_BYTES_PER_DRAWN_CELL = 32


def constraint_places(schema: Schema, together: Any, apart: Any) -> tuple[list[list[int]], list[list[int]]]:
    """Both settings as places among the modelled columns."""
    joined, parted = _lists_of_places(schema, together, "together"), _lists_of_places(schema, apart, "apart")
    constraints = Constraints.of(joined, parted)
    for block in constraints.blocks:
        if len(clash := constraints.apart[np.isin(constraints.apart, block).all(axis=1)]):
            one, two = schema.names[clash[0]].tolist()
            raise InputError(
                f"together joins {one!r} and {two!r}, but apart parts them. Drop one of the two."
            )
    return joined, parted


def _lists_of_places(schema: Schema, lists: Any, role: str) -> list[list[int]]:
    if lists is None:
        return []
    if not is_list_like(lists) or not all(map(is_list_like, lists)):
        raise InputError(f"{role} is {lists!r}, but must be a list of lists of names: [['age', 'income']].")
    places = [sorted({schema.position(name, role) for name in each}) for each in lists]
    if any(len(each) < 2 for each in places):
        raise InputError(f"{role} is {lists!r}, but each of its lists needs two different columns or more.")
    return places


def sweeps_per_chain(n_iter: Any, n_chains: int) -> list[int] | None:
    if isinstance(n_iter, str) and n_iter == "auto":
        return None
    if not is_list_like(n_iter):
        return [whole_number("n_iter, unless 'auto',", n_iter, 1)] * n_chains
    sweeps = [whole_number("An entry of n_iter", each, 0) for each in n_iter]
    if len(sweeps) != n_chains or not any(sweeps):
        raise InputError(
            f"n_iter is {sweeps}, but a list needs one entry for each of the {n_chains} chains, not all 0."
        )
    return sweeps


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**53)
    if random_state is None:
        return int(np.random.default_rng().integers(2**53))
    return whole_number("random_state", random_state, 0)


def real_number(name: str, value: Any, is_allowed: Callable[[float], bool], wanted: str) -> float:
    if not isinstance(value, numbers.Real) or not is_allowed(float(value)):
        raise InputError(f"{name} is {value!r}, but must be {wanted}.")
    return float(value)


def probability(name: str, value: Any) -> float:
    return real_number(name, value, lambda x: 0 <= x <= 1, "a probability from 0 to 1")


def check_time(max_time: Any) -> None:
    if max_time is not None:
        real_number("max_time", max_time, lambda x: x > 0, "a positive number of seconds, or None")


def affordable(n: int, cells_each: int, what: str) -> int:
    from distributed.system import MEMORY_LIMIT

    most = max(1, MEMORY_LIMIT // (_BYTES_PER_DRAWN_CELL * cells_each))
    if n > most:
        raise InputError(
            f"n is {n:,}, but this machine's memory holds about {most:,} such {what}. Draw them in several "
            "calls, each with its own random_state."
        )
    return n
