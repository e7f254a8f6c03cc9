"""What every reader offers: instances piece by piece, and then what the file says about each bag."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.storage import rows_per_shard
from daskcaus.tables.base import Batch, MemoryTable, TableReader
from daskcaus.tables.cells import is_text, tidy_column
from daskcaus.tables.names import option, require_column
from daskcaus.validation import quoted

from ..matrices import Matrix, first_beyond
from .column_names import INSTANCE_LABEL, named
from .settings import ReadSettings, positions_matching

PIECE_BYTES = 16 << 20
_FEWEST_SHARDS = 8
_FEWEST_PARTS = 32
_LARGEST = float(np.finfo(np.float32).max)


Columns = dict[str, NDArray]  # per-instance columns
Bag = tuple[str, NDArray, Columns]  # id, instances, columns


class Piece(NamedTuple):
    """The instances of consecutive bags."""

    ids: pa.Array
    sizes: NDArray[np.int64]
    rows: Matrix
    columns: Columns
    continues: bool = False  # whether the first bag goes on from the piece before
    notes: Any = None  # what its reader must hear of it, through `BagReader.note`

    def only(self, wanted: NDArray[np.bool_]) -> "Piece":
        if wanted.all():
            return self
        rows = np.repeat(wanted, self.sizes)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Piece(self.ids.filter(wanted), self.sizes[wanted], self.rows[rows], columns)

    def only_rows(self, wanted: NDArray[np.bool_]) -> "Piece":
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        sizes = np.bincount(owners[wanted], minlength=len(self.sizes))
        columns = {name: values[wanted] for name, values in self.columns.items()}
        return Piece(self.ids, sizes, self.rows[wanted], columns, self.continues)


class SourcePart(NamedTuple):
    """Consecutive rows of a source, which a task can read by itself."""

    read: Callable[[], Iterable[Piece]]
    n_rows: int
    n_sparse_values: int = 0


def rows_per_part(n_rows: int, row_bytes: int) -> int:
    """Those of one shard, which a task can then write whole; or fewer, if there are few shards."""
    per_shard = rows_per_shard(row_bytes)
    return per_shard if n_rows >= _FEWEST_SHARDS * per_shard else min(per_shard, -(-n_rows // _FEWEST_PARTS))


def continued(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces, each of which now knows whether it goes on with the last one's bag."""
    last = None
    for piece in pieces:
        yield piece._replace(continues=piece.ids[0].as_py() == last)
        last = piece.ids[-1].as_py()


class BagReader(ABC):
    """An open file or folder of bags."""

    name: str
    known_ids: Sequence[str] = ()  # as many as are known before reading, to find a label table's ids by
    knows_all_ids = False
    id_column: str | None = None
    feature_names: list[str] | None = None
    own_labels: Sequence[str] = ()  # the columns of `per_bag_table` that the format declares to be labels
    own_groups: str | None = None
    is_independent = False  # whether an earlier reading was told that there are no groups
    bag_columns: Sequence[str] = ()  # those of `per_bag_table` that are known before reading
    may_be_steady: Sequence[str] = ()  # per-instance columns that are metadata too, unless they vary in a bag
    weights: str | None = None  # the per-instance column that says how many instances a row stands for
    kinds: str | None = None  # the one that has their kinds, if the format says so
    declares_features = False  # whether the format itself says which columns are measurements
    rows_in_any_order = False
    unused_drops: Sequence[str] = ()  # what drop_columns names and only a label table can still hold
    set_aside: Mapping[str, str] = {}  # columns of numbers that it did not take as features, and why
    column_parts: Mapping[str, Any] = {}  # what an earlier reading was told of per-instance columns
    grades: Mapping[str, Sequence[Any]] = {}  # the levels of those of its columns that have an order
    transform: Mapping[str, Any] = {"cofactor": None}  # what was done to the values in its pieces, if known

    @abstractmethod
    def pieces(self) -> Iterator[Piece]: ...

    def parts(self) -> list[SourcePart]:
        """The rows of `pieces`, for workers to read and store. There are none if only one process can."""
        return []

    def note(self, piece: Piece) -> None:  # noqa: B027
        """Hear of each piece of the `parts`, in order, though without its rows."""

    def skip_all_but(self, ids: Collection[str]) -> None:  # noqa: B027
        """The other bags will be left out, so it may give them as empty."""

    def survey(self) -> None:
        """Make `known_ids` complete and `per_bag_table` ready, even if that takes a reading of the file."""
        if not self.knows_all_ids:
            ids = pa.chunked_array([piece.ids for piece in self.pieces()], pa.string())
            self.known_ids, self.knows_all_ids = ids.unique().to_pylist(), True

    def revise(self) -> bool:
        """Change what the pieces showed to be wrong. Returns whether they must then be read again."""
        return False

    def guesses_features(self, settings: ReadSettings) -> bool:
        """Whether its features are whichever named columns hold numbers, and so may not be measurements."""
        return bool(self.feature_names) and not (self.declares_features or settings.feature_columns)

    def per_bag_table(self) -> TableReader | None:
        """What the source says about its bags, with their ids in the first column. Follows `pieces`."""
        return None

    def choose_features(
        self, names: Sequence[str] | None, width: int, settings: ReadSettings
    ) -> NDArray[np.intp]:
        """Apply feature_columns and drop_columns, by name or position, and give the positions left."""
        spelled = list(names or map(str, range(width)))
        # Thousands of genes may be asked for by name, and each search goes through all the names.
        counts = Counter(spelled)
        exact = {name: [position] for position, name in enumerate(spelled) if counts[name] == 1}

        def positions(pattern: str) -> list[int]:
            return exact.get(pattern) or positions_matching(pattern, spelled)

        for pattern in settings.feature_columns:
            if not positions(pattern):
                raise InputError(
                    f"{self.name} has no feature {pattern!r}, which {option('feature_columns')} asks for. "
                    f"It has {quoted(spelled)}."
                )
        dropped = {position for pattern in settings.drop_columns for position in positions(pattern)}
        asked = [position for pattern in settings.feature_columns for position in positions(pattern)]
        kept = [position for position in dict.fromkeys(asked or range(width)) if position not in dropped]
        if width and not kept:
            raise InputError(f"{self.name} has no features left. Check {option('drop_columns')}.")
        self.unused_drops = [pattern for pattern in settings.drop_columns if not positions(pattern)]
        self.feature_names = None if names is None else [names[position] for position in kept]
        return np.array(kept, np.intp)


def instance_label_column(columns: Sequence[str], settings: ReadSettings, source: str) -> str | None:
    if settings.instance_labels is not None:
        return require_column(settings.instance_labels, columns, source, "instance_labels")
    return next((name for name in columns if named(INSTANCE_LABEL, name)), None)


def per_bag_table_of(
    name: str, ids: Sequence[str], columns: Mapping[Any, Any], lines: Sequence[int] | None = None
) -> TableReader:
    """Values per bag as a table, in which errors point at the given lines or else count bags from 1."""
    arrays = [pa.array(values, from_pandas=True) for values in columns.values()]
    arrays = [pa.array(ids, pa.string()), *(tidy_column(a) if is_text(a.type) else a for a in arrays)]
    id_name = next(name for name in ("bag", "bag_id", "bag_id_") if name not in columns)
    cells = pa.table(arrays, names=[id_name, *map(str, columns)])
    places = np.arange(1, len(ids) + 1) if lines is None else np.array(lines)
    return MemoryTable(name, Batch(cells, places), "bag" if lines is None else "line")


def take_columns(rows: Matrix, kept: NDArray[np.intp]) -> Matrix:
    return rows if np.array_equal(kept, np.arange(rows.shape[1])) else rows[:, kept]


def require_finite(rows: Matrix, place: Callable[[int, int], str]) -> None:
    """Refuse NaN, infinity and what single precision can't hold. `place` names a row and a column."""
    if (found := first_beyond(rows, _LARGEST)) is None:
        return
    value = rows[found]
    problem = (
        "missing or NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"too large ({value})"
    )
    raise InputError(
        f"{place(*found)} is {problem}, but features must be finite numbers. Fill in or remove such "
        f"values, or leave the column out with {option('drop_columns')}."
    )


def join_into_pieces(bags: Iterable[Bag]) -> Iterator[Piece]:
    held: list[Bag] = []
    n_bytes = 0
    for bag in bags:
        if held and _column_shapes(bag) != _column_shapes(held[0]):
            yield _joined(held)
            held, n_bytes = [], 0
        held.append(bag)
        n_bytes += bag[1].nbytes + 1000
        if n_bytes >= PIECE_BYTES:
            yield _joined(held)
            held, n_bytes = [], 0
    if held:
        yield _joined(held)


def _column_shapes(bag: Bag) -> dict[str, tuple[int, ...]]:
    return {name: values.shape[1:] for name, values in bag[2].items()}


def _joined(bags: list[Bag]) -> Piece:
    ids, arrays, columns = zip(*bags, strict=True)
    return Piece(
        pa.array(ids, pa.string()),
        np.array([len(rows) for rows in arrays], np.int64),
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays),
        {name: np.concatenate([of_bag[name] for of_bag in columns]) for name in columns[0]},
    )
