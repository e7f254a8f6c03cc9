"""Columns that must share a view, or must not. The prior is cut down to the partitions that comply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .moves import Sampler
from .state import State

ColumnLists = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Constraints:
    """`blocks` holds every constrained column, in the sets that move as one. `apart` is pairs of columns."""

    blocks: list[NDArray] = field(default_factory=list)
    apart: NDArray = field(default_factory=lambda: np.zeros((0, 2), int))

    @classmethod
    def of(cls, together: ColumnLists, apart: ColumnLists) -> "Constraints":
        """Lists of `together` that overlap become one block. Every two columns of a list of `apart` part."""
        blocks = [{column} for column in sorted({column for each in apart for column in each})]
        for columns in map(set, together):
            joined = columns.union(*(block for block in blocks if block & columns))
            blocks = [block for block in blocks if not block & columns] + [joined]
        pairs = [pair for each in apart for pair in combinations(each, 2)]
        return cls([np.array(sorted(block)) for block in blocks], np.array(pairs, int).reshape(-1, 2))

    def free_columns(self, n_columns: int) -> NDArray:
        is_free = np.ones(n_columns, bool)
        for block in self.blocks:
            is_free[block] = False
        return np.flatnonzero(is_free)

    def rivals(self, block: NDArray) -> NDArray:
        """The columns that a block must stay apart from."""
        return self.apart[:, ::-1][np.isin(self.apart, block)]

    def allow_split(self, side: NDArray) -> bool:
        return all(np.isin(block, side).sum() in (0, len(block)) for block in self.blocks)

    def allow_merge(self, columns: NDArray) -> bool:
        return not (len(self.apart) and np.isin(self.apart, columns).all(axis=1).any())

    def imposed_on(self, views: NDArray) -> NDArray:
        """First views that comply: a block joins one member's view or, if a rival is there, a new one."""
        views = views.copy()
        for block in self.blocks:
            views[block] = views[block[0]]
        for block in self.blocks:
            if views[block[0]] in views[self.rivals(block)]:
                views[block] = views.max() + 1
        return np.unique(views, return_inverse=True)[1].astype(np.int64)


def move_blocks(sampler: Sampler, state: State, constraints: Constraints, rng: Generator) -> None:
    """A Gibbs step for each block among the views that others hold. Only splits and merges change those."""
    for block in constraints.blocks:
        sizes = np.bincount(state.views)
        sizes[state.views[block[0]]] -= len(block)
        if not sizes.all():
            continue
        allowed = np.setdiff1d(np.arange(len(sizes)), state.views[constraints.rivals(block)])
        log_weights = [
            math.lgamma(sizes[view] + len(block))
            - math.lgamma(sizes[view])
            + sampler.log_likelihood(state, block, view, rng)
            for view in allowed.tolist()
        ]
        state.views[block] = allowed[np.argmax(log_weights + rng.gumbel(size=len(allowed)))]
