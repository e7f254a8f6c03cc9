"""A folder with a table per bag, read as one long table with a column of the files' names."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import Piece
from daskcaus.bags.readers.column_names import named
from daskcaus.bags.readers.formats.long_table.reader import LongTable
from daskcaus.bags.readers.formats.long_table.roles import holds_numbers
from daskcaus.bags.readers.ids import count_matches, id_parts
from daskcaus.bags.readers.settings import ReadSettings, matching
from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, TableOptions, TableReader
from daskcaus.tables.files import absolute, files_below, locate, stem_of, suffix_of
from daskcaus.tables.names import fold_name, match_column, option
from daskcaus.tables.reading import open_table
from daskcaus.validation import quoted

from .reader import by_bag_id, files_in

TABLE_FILES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# As Dask, Spark, Arrow, DuckDB and Hugging Face name the parts of one table.
_PART = re.compile(r"(^|[\W_])(part|chunk|shard)([\W_\d]|$)|^data_\d+$|\d-of-\d|[0-9a-f]{32}")
_LINES_PER_FILE = 10**12  # A line's number holds its file's too, so that an error can name both.


class ChainedTables(TableReader):
    """Tables with the same columns, in any order. Only one is open at a time."""

    def __init__(self, folder: str, paths: Sequence[str], options: TableOptions) -> None:
        self.name = folder
        self.options = options
        headers = {path: open_table(path, options).columns for path in paths}
        shapes = Counter(map(_folded, headers.values()))
        example = max(paths, key=lambda path: shapes[_folded(headers[path])])
        self._own_columns = headers[example]
        odd = [path for path in paths if _folded(headers[path]) != _folded(self._own_columns)]
        self.paths = by_bag_id([path for path in paths if path not in odd])
        for path in odd:
            self._require_about_bags(open_table(path, options), example)
        self.file_column = "file"
        while match_column(self.file_column, self._own_columns):
            self.file_column += "_name"
        self.columns = [*self._own_columns, self.file_column]
        self.sample = self._first_rows()

    def _require_about_bags(self, table: TableReader, example: str) -> None:
        """A table with other columns is no bag, but it may be one that lists them, as the labels' does."""
        usual = _folded(self._own_columns)
        is_unlike = 2 * len(usual & _folded(table.columns)) < len(usual)
        n_listed = max(count_matches(column, list(self.paths)) for column in table.sample.cells.columns)
        if is_unlike and n_listed and 2 * n_listed >= min(len(self.paths), len(table.sample.lines)):
            return
        lacking = [name for name in self._own_columns if not match_column(name, table.columns)]
        added = [name for name in table.columns if fold_name(name) not in usual]
        raise InputError(
            f"{table.name} lacks {quoted(lacking) or 'no column'} and adds {quoted(added) or 'none'}, beside "
            f"{example}. Give every bag's file the same columns. If it is no bag, move it away, or name it "
            f"as {option('labels')} or {option('metadata')}."
        )

    def _first_rows(self) -> Batch:
        samples: list[Batch] = []
        for number, (bag, path) in enumerate(self.paths.items()):
            samples.append(self._chained(open_table(path, self.options).sample, number, bag))
            if sum(len(sample.lines) for sample in samples) >= SAMPLE_ROWS:
                break
        cells = pa.concat_tables([sample.cells for sample in samples], promote_options="permissive")
        return Batch(cells, np.concatenate([sample.lines for sample in samples]))

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        for number, (bag, path) in enumerate(self.paths.items()):
            for batch in open_table(path, self.options).batches(numbers, decimal):
                yield self._chained(batch, number, bag)

    def _chained(self, batch: Batch, number: int, bag: str) -> Batch:
        names = batch.cells.column_names
        columns = [batch.cells[match_column(name, names)] for name in self._own_columns]
        cells = pa.table([*columns, pa.repeat(bag, len(batch.lines))], names=self.columns)
        return Batch(cells, batch.lines + number * _LINES_PER_FILE)

    def place(self, line: int, column: str | None = None) -> str:
        number, line = divmod(line, _LINES_PER_FILE)
        return open_table(list(self.paths.values())[number], self.options).place(line, column)


def _folded(columns: Sequence[str]) -> frozenset[str]:
    return frozenset(map(fold_name, columns))


class TablePerBag(LongTable):
    """Each file is a bag, and one without rows an empty bag."""

    knows_all_ids = True

    def __init__(self, table: ChainedTables, settings: ReadSettings, label_columns: Sequence[str]) -> None:
        super().__init__(table, replace(settings, id_column=table.file_column), label_columns)
        self._place = table.place
        self.known_ids = list(table.paths)
        if settings.id_column != table.file_column:
            self.id_column = None  # As for any folder, the setting is the label table's.

    def survey(self) -> None:
        """The ids are known, but a column such as each bag's patient takes a reading."""
        if self.bag_columns and self.per_bag_table() is None:
            deque(self.pieces(), maxlen=0)

    def pieces(self) -> Iterator[Piece]:
        seen = set()
        for piece in super().pieces():
            seen.update(piece.ids.to_pylist())
            yield piece
        if empty := [bag for bag in self.known_ids if bag not in seen]:
            columns = {name: values[:0] for name, values in piece.columns.items()}
            yield Piece(pa.array(empty, pa.string()), np.zeros(len(empty), np.int64), piece.rows[:0], columns)

    def per_bag_table(self) -> TableReader | None:
        if (table := super().per_bag_table()) is not None:
            table.place = self._place  # type: ignore[method-assign]
        return table


def find_tables(folder: str, named: Collection[str]) -> list[str]:
    """The folder's tables but the `named` ones or, if it has one at most, those of its subfolder."""
    own = _tables_in(folder, named)
    if len(own) > 1:
        return own
    root = locate(folder)[1]
    inner = {file.removeprefix(root).strip("/").rpartition("/")[0] for file in files_below(folder)}
    visible = sorted(name for name in inner if name and "/." not in f"/{name}")
    below = {name: _tables_in(f"{absolute(folder)}/{name}", named) for name in visible}
    below = {name: tables for name, tables in below.items() if tables}
    if len(below) > 1:
        raise InputError(
            f"{folder} has several folders of tables: {quoted(below, 10)}. Name the one to read."
        )
    return max([own, *below.values()], key=len)


def parquet_bags(
    folder: str, named_tables: Collection[str], id_column: str | None, label_columns: Sequence[str]
) -> list[str]:
    """The folder's Parquet files, unless their names or a column of ids make them parts of one table."""
    paths = [path for path in files_in(folder, (".parquet", ".pq")) if path not in named_tables]
    if len(paths) < 2 or any(_PART.search(stem_of(path.rpartition("/")[2])) for path in paths):
        return []
    columns = open_table(paths[0], TableOptions()).columns
    if id_column is not None:
        return [] if match_column(id_column, columns) or id_parts(id_column, columns) else paths
    has_id = any(column_names.may_name_bags(name) or match_column(name, label_columns) for name in columns)
    return [] if has_id else paths


def _tables_in(folder: str, named: Collection[str]) -> list[str]:
    tables = [path for path in files_in(folder, TABLE_FILES) if path not in named]
    others = [path for path in tables if suffix_of(path) != ".txt"]
    # QuPath and ImageJ export .txt, but among other tables it is a note.
    return others if 2 * len(others) >= len(tables) else tables


def open_tables(
    folder: str, paths: Sequence[str], settings: ReadSettings, label_columns: Sequence[str]
) -> LongTable:
    """A file is a bag, unless a column of the files says otherwise, as in the parts of one long table."""
    table = ChainedTables(folder, paths, settings.table)
    id_column = settings.id_column or _own_id_column(table, label_columns)
    if id_column is None or id_column == table.file_column:
        return TablePerBag(table, settings, label_columns)
    if label_columns and not matching(id_column, table.columns):  # It is the label table's.
        return TablePerBag(table, settings, label_columns)
    return LongTable(table, replace(settings, id_column=id_column), label_columns)


def _own_id_column(table: ChainedTables, label_columns: Sequence[str]) -> str | None:
    cells = table.sample.cells
    ranks = [[name for name in table.columns[:-1] if named(rank, name)] for rank in column_names.BAG_IDS[:-1]]
    for name in chain(*ranks):
        is_shared = match_column(name, label_columns) and not column_names.is_patient(name)
        if name in ranks[0] or is_shared:
            return name
    n_files = len(cells[table.file_column].unique())
    for name in chain(*ranks):
        n_pairs = len(cells.group_by([table.file_column, name]).aggregate([]))
        # Numbers, such as those of a sample's images, start again in each file.
        if n_files < n_pairs <= len(cells) / 2 and not holds_numbers(cells, name):
            raise InputError(
                f"{table.name}: a bag could be a file, or a value of {name!r}, of which a file has several. "
                f"Set {option('id_column')} to {table.file_column!r} or {name!r}."
            )
    return None
