"""Tables with a row per instance and a column that names its bag."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskcaus.bags.per_instance import COORDS, INSTANCE_LABEL
from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import BagReader, Columns, Piece, SourcePart, continued
from daskcaus.bags.readers.ids import with_joined_ids
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, MemoryTable, TableReader
from daskcaus.tables.cells import as_text, is_text
from daskcaus.tables.names import fold_name, match_column, option
from daskcaus.tables.numbers import whole_if_possible
from daskcaus.validation import quoted

from .features import FeatureReader, holds_vectors
from .roles import Roles, find_roles, holds_numbers

_LINE = " line"  # No column's name starts with a space.
# Of the bags that hold a label of instances, at least this share hold another too.
_FEWEST_MIXED = 1 / 3


class LongTable(BagReader):
    rows_in_any_order = True

    def __init__(
        self,
        table: TableReader,
        settings: ReadSettings,
        label_table_columns: Sequence[str] = (),
        roles: Roles | None = None,
    ) -> None:
        if not len(table.sample.lines):
            raise InputError(f"{table.name} has column names but no rows. Export it again with its data.")
        self._table = table = with_joined_ids(table, settings.id_column)
        self._position_columns = settings.position_columns
        self._roles = roles = roles or find_roles(table, settings, label_table_columns)
        self._features = FeatureReader(table, roles.features)
        self.name, self.id_column, self.feature_names = table.name, roles.id, self._features.names
        self.own_labels, self.unused_drops = roles.labels, roles.unused_drops
        self.known_ids = as_text(table.sample.cells[roles.id]).drop_null().unique().to_pylist()
        self.grades = table.grades
        self.set_aside = roles.set_aside
        numbers = [name for name in roles.extras if holds_numbers(table.sample.cells, name)]
        self._numeric_extras = {
            name
            for name in column_names.no_measurements(numbers, rising=numbers)
            if not (column_names.is_id(name) or column_names.named(column_names.ANNOTATION, name))
        }
        told = [match_column(name, numbers) for name in settings.position_columns]
        self._numeric_extras.update(filter(None, [*told, roles.weights]))
        self.weights = roles.weights or self.weights
        self.bag_columns = roles.per_bag
        self.may_be_steady = roles.extras  # which `revise` may add to
        self._per_bag_rows: list[pa.Table] = []

    def pieces(self) -> Iterator[Piece]:
        self._per_bag_rows = []
        numbers = [*self._features.scalars, *self._numeric_extras]
        batches = partial(self._table.batches, numbers, self._features.decimal or ".")
        for piece in continued(self._pieces_of(lambda: _read_ahead(batches()))):
            self.note(piece)
            yield piece

    def parts(self) -> list[SourcePart]:
        self._per_bag_rows = []
        blank = copy(self)  # The tasks need none of what is about to be noted.
        blank.known_ids = ()
        blank._per_bag_rows = []
        return [
            SourcePart(partial(blank._pieces_of, batches), n_rows) for batches, n_rows in self._table.parts()
        ]

    def note(self, piece: Piece) -> None:
        self._per_bag_rows += piece.notes

    def _pieces_of(self, batches: Callable[[], Iterator[Batch]]) -> Iterator[Piece]:
        for batch in batches():
            if len(batch.lines):
                starts, ids = self._runs(batch)
                sizes = np.diff(starts, append=len(batch.lines))
                notes = self._distinct_per_bag_rows(batch)
                yield Piece(ids, sizes, self._read(batch), self._extras(batch), notes=notes)

    def _read(self, batch: Batch) -> NDArray:
        return self._features.read(batch)

    def _runs(self, batch: Batch) -> tuple[NDArray[np.intp], pa.Array]:
        """Where each run of rows of one bag starts, and its id."""
        column = batch.cells[self._roles.id]
        if not (is_text(column.type) or pa.types.is_integer(column.type)):
            column = as_text(column)
        if column.null_count:
            line = batch.lines[pc.index(column.is_null(), True).as_py()]
            raise InputError(
                f"{self._table.place(line, self._roles.id)} is blank. Give every row the id of its bag, "
                f"or name another column with {option('id_column')}."
            )
        changes = pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
        starts = np.flatnonzero(np.concatenate([[True], changes]).astype(bool))
        ids = column.take(starts).cast(pa.string())
        return starts, ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids

    def _extras(self, batch: Batch) -> Columns:
        columns = {}
        if self._roles.instance_label is not None:
            columns[INSTANCE_LABEL] = _texts(batch.cells[self._roles.instance_label])
        for name in self._roles.extras:
            column = batch.cells[name]
            if name in self._numeric_extras:
                columns[name] = whole_if_possible(self._features.numbers(batch, name))
            elif fold_name(name) in column_names.COORDINATES and holds_vectors(column, name):
                columns[COORDS] = whole_if_possible(FeatureReader(self._table, [name]).read(batch))
            elif name in self._position_columns and holds_vectors(column, name):
                columns[name] = FeatureReader(self._table, [name]).read(batch)
            elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                columns[name] = column.to_numpy()
            else:
                columns[name] = _texts(column)
        return columns

    def _distinct_per_bag_rows(self, batch: Batch) -> list[pa.Table]:
        """Each distinct row of the columns that describe whole bags, and the line it first has."""
        roles = self._roles
        if names := [*roles.labels, *roles.per_bag]:
            columns = [as_text(batch.cells[name]) for name in [roles.id, *names]]
            keys = [str(place) for place in range(len(columns))]
            cells = pa.table([*columns, batch.lines], names=[*keys, "line"])
            distinct = cells.group_by(keys, use_threads=False).aggregate([("line", "min")])
            return [distinct.select([*keys, "line_min"])]
        return []

    def revise(self) -> bool:
        """A column that was taken to describe bags, and varies within them, is one of the instances."""
        roles = self._roles
        varying = self._varying(roles.per_bag)
        roles.extras += [name for name in varying if name not in roles.extras]
        labels = [name for name in self._varying(roles.labels) if name != roles.instance_label]
        for name in labels:
            self._require_instance_labels(name)
        if roles.instance_label is None and len(labels) == 1:
            roles.instance_label = labels[0]
        else:
            roles.extras += labels
        return bool(varying or labels)

    def _require_instance_labels(self, name: str) -> None:
        """Labels of instances differ within many bags. Where few bags have two, those are slips."""
        rows = self._per_bag_cells().to_pandas().dropna(subset=name)
        n_values = rows.groupby(self._roles.id, sort=False)[name].nunique()
        mixed = n_values.index[n_values > 1]
        # Of two classes, one may be rare, and lie only in bags that have the other too.
        holders = rows.groupby(name)[self._roles.id].nunique()
        n_expected = holders.min() if len(holders) == 2 else len(n_values) / 2
        if len(mixed) < _FEWEST_MIXED * n_expected:
            own = rows[rows[self._roles.id] == mixed[0]].drop_duplicates(name)
            raise InputError(
                f"{self._table.place(own[_LINE].iloc[1], name)}: the rows of bag {mixed[0]!r} have different "
                f"labels, {quoted(own[name])}, though nearly every bag has one. Mend it or, if these label "
                f"instances, name the column in {option('instance_labels')}."
            )

    def _per_bag_cells(self) -> pa.Table:
        roles = self._roles
        rows = pa.concat_tables(self._per_bag_rows).sort_by("line_min")
        return rows.rename_columns([roles.id, *roles.labels, *roles.per_bag, _LINE])

    def _varying(self, names: list[str]) -> list[str]:
        if not names or not self._per_bag_rows:
            return []
        by_bag = self._per_bag_cells().to_pandas().groupby(self._roles.id, sort=False)
        return [name for name in names if by_bag[name].nunique().max() > 1]

    def per_bag_table(self) -> TableReader | None:
        if not self._per_bag_rows:
            return None
        cells = self._per_bag_cells()
        batch = Batch(
            cells.drop_columns([*self._varying(self._roles.per_bag), _LINE]), cells[_LINE].to_numpy()
        )
        return MemoryTable(self.name, batch, self._table.row_word)


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Parse the next batch while the last is being stored."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _texts(column: pa.ChunkedArray) -> NDArray:
    """Equal texts share one string, which is much quicker for labels."""
    encoded = as_text(column).fill_null("").dictionary_encode()
    return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]
