"""How many instances of each kind every bag holds. The counts stay on the workers that made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..cluster import Shared, batches_for_tasks, fan_out, fan_out_iter, keep, share
from ..stats.prevalence import varying
from .designs import StudyDesign
from .kinds.confusion import Confusion
from .sample.plan import plan_sample, shuffled_units

# A chunk is analysed in one task, where a few dozen columns of it must stay near the processor's cache.
CHUNK_BAGS = 20_000
# The labels of one task share the work that needs no label, and eight leave little more to gain.
MOST_LABELS_PER_TASK = 8


def _bytes_of(counts: sparse.csr_array) -> int:
    return counts.data.nbytes + counts.indices.nbytes + counts.indptr.nbytes


@dataclass(frozen=True)
class BlockCounts:
    """The counts (bags, kinds) of the bags at some positions in the collection."""

    positions: NDArray
    counts: sparse.csr_array

    def __sizeof__(self) -> int:
        return self.positions.nbytes + _bytes_of(self.counts)


@dataclass(frozen=True)
class KindTable:
    """A row for each bag.

    Attributes
    ----------
    counts : sparse array of shape (bags, kinds)
    codes : ndarray of shape (bags, labels)
        The labels as 0 or 1, or numeric outcomes scaled to be at least 0. Unknown is -1.
    given : ndarray of shape (bags, columns)
        The covariates, with categories as codes.
    groups : ndarray of shape (bags,), or None
    """

    counts: sparse.csr_array
    codes: NDArray
    given: NDArray
    groups: NDArray | None

    def __len__(self) -> int:
        return len(self.codes)

    def __sizeof__(self) -> int:
        return _bytes_of(self.counts) + self.codes.nbytes + self.given.nbytes

    def take(self, bags: NDArray) -> "KindTable":
        groups = None if self.groups is None else self.groups[bags]
        return KindTable(self.counts[bags], self.codes[bags], self.given[bags], groups)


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

    def sample(self, rng: np.random.Generator) -> KindTable:
        """About a chunk of bags, with every rare label's positives. Groups stay together."""
        keys = shuffled_units(len(self), self.groups, rng) + len(self) * (self.codes < 0).all(axis=1)
        order = np.argsort(keys, kind="stable")
        plan = plan_sample(np.ones(len(self), int), self.codes, CHUNK_BAGS, CHUNK_BAGS, order)
        some = self.fetch(plan.positions)
        return replace(some, codes=np.where(np.isnan(plan.labels), -1, some.codes))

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


def summed_over_chunks(
    function: Callable[..., list[Any]], table: SpreadTable, seed: int, *arguments: Any
) -> dict[int, Any]:
    """Each label's sum of ``function(chunk, labels, *arguments)``, over the chunks in which it varies.

    The chunks are added in order, so the workers have no part in the rounding.
    """
    chunks, their_rows = table.chunks(np.random.default_rng(seed))
    jobs: list[tuple] = []
    for chunk, rows in zip(chunks, their_rows, strict=True):
        labels = np.flatnonzero(varying(table.codes[rows])).tolist()
        jobs += [
            (chunk, batch, *arguments)
            for batch in batches_for_tasks(labels, MOST_LABELS_PER_TASK, len(chunks))
        ]
    sums: dict[int, Any] = {}
    for job, parts in zip(jobs, fan_out_iter(function, jobs, stage="effects"), strict=True):
        for label, part in zip(job[1], parts, strict=True):
            sums[label] = sums[label] + part if label in sums else part
    return sums


@dataclass(frozen=True)
class Evidence:
    """All that an analysis sees.

    Attributes
    ----------
    table : SpreadTable
    design : StudyDesign
    categories : list of bool
        Which of the table's covariates are categories.
    claimed : ndarray of shape (labels, sides)
        The kinds that each label has claimed, or -1.
    confusion : Confusion
    similarities, tested : ndarray
        The paper's table (bags, prototypes), and the positions of its bags.
    """

    table: SpreadTable
    design: StudyDesign
    categories: list[bool]
    claimed: NDArray
    confusion: Confusion
    similarities: NDArray
    tested: NDArray

    def without_table(self) -> "Evidence":
        """All that is small enough to send to a task."""
        table = replace(self.table.take(np.zeros(0, int)), blocks=[])
        return replace(self, table=table, similarities=self.similarities[:0], tested=self.tested[:0])
