"""The table of kinds for a whole collection. Its counts stay on the workers that made them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...cluster import Shared, fan_out, keep, share
from ..sample.plan import shuffled_units
from .table import CHUNK_BAGS, BlockCounts, KindTable

# Rows go from blocks to chunks in bundles of this many of each. No task then holds much of the table, and
# there are far fewer tasks than pairs of a block and a chunk.
_BUNDLE = 16

# Where some bags stand in a selection, and their counts.
_Rows = tuple[NDArray, sparse.csr_array]


def _rows_for(blocks: list[BlockCounts], selections: list[NDArray]) -> list[_Rows]:
    """What these blocks hold of each selection of bags."""
    positions = np.concatenate([block.positions for block in blocks])
    counts, order = sparse.vstack([block.counts for block in blocks], "csr"), np.argsort(positions)
    ascending, found = positions[order], []
    for wanted in selections:
        rows = order[np.searchsorted(ascending, wanted).clip(max=len(order) - 1)]
        places = np.flatnonzero(positions[rows] == wanted)
        found.append((places, counts[rows[places]]))
    return found


def _joined(
    bundles: list[list[_Rows]], selection: int, codes: NDArray, given: NDArray, groups: NDArray | None
) -> KindTable:
    places, counts = zip(*(bundle[selection] for bundle in bundles), strict=True)
    return KindTable(sparse.vstack(counts, "csr")[np.argsort(np.concatenate(places))], codes, given, groups)


def _bundles(items: Sequence) -> list[list]:
    return [list(items[start : start + _BUNDLE]) for start in range(0, len(items), _BUNDLE)]


@dataclass(frozen=True)
class SpreadTable:
    """A row for each of the bags at `positions` in the collection. `KindTable` explains the last three."""

    blocks: list[Shared[BlockCounts]]
    positions: NDArray
    codes: NDArray
    given: NDArray
    groups: NDArray | None

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: NDArray) -> "SpreadTable":
        return SpreadTable(self.blocks, self.positions[rows], *self._known_of(rows))

    def with_blocks(self, blocks: list[BlockCounts]) -> "SpreadTable":
        """The table within a task, to which its blocks came as arguments."""
        return replace(self, blocks=[share(block) for block in blocks])

    def fetch(self, rows: NDArray) -> KindTable:
        """Bring a few rows here."""
        return fan_out(_joined, self._joining_jobs([rows]), stage="chunks")[0]

    def chunks(self, rng: np.random.Generator) -> tuple[list[Shared[KindTable]], list[NDArray]]:
        """Random parts of whole groups, which are therefore independent studies of the same question.

        They are made on the workers, and stay there. Each one's rows come with them.
        """
        numbers = shuffled_units(len(self), self.groups, rng) % -(-len(self) // CHUNK_BAGS)
        order = np.argsort(numbers, kind="stable")
        selections = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        return keep(_joined, self._joining_jobs(selections), stage="chunks"), selections

    def _known_of(self, rows: NDArray) -> tuple[NDArray, NDArray, NDArray | None]:
        return self.codes[rows], self.given[rows], None if self.groups is None else self.groups[rows]

    def _joining_jobs(self, selections: list[NDArray]) -> list[tuple]:
        sources, targets = _bundles(self.blocks), _bundles(selections)
        wanted = [share([self.positions[rows] for rows in target]) for target in targets]
        picked = keep(_rows_for, [(source, each) for each in wanted for source in sources], stage="chunks")
        return [
            (picked[number * len(sources) : (number + 1) * len(sources)], place, *self._known_of(rows))
            for number, target in enumerate(targets)
            for place, rows in enumerate(target)
        ]
