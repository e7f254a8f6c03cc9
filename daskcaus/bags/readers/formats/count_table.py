"""Tables with a row per bag, and a column of counts for each kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.bags import counts
from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import Piece, SourcePart
from daskcaus.bags.readers.ids import with_joined_ids
from daskcaus.bags.readers.settings import NO_FEATURES, ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.base import Batch, TableReader
from daskcaus.tables.layout import is_unnamed
from daskcaus.tables.names import option
from daskcaus.validation import quoted

from .long_table.reader import LongTable
from .long_table.roles import find_roles, holds_numbers


class CountTable(LongTable):
    """It is parsed as a table of features is. The columns that are not counts describe the bags."""

    weights = counts.COUNT
    kinds = counts.KIND

    def __init__(self, table: TableReader, settings: ReadSettings, label_columns: Sequence[str]) -> None:
        table = with_joined_ids(table, settings.id_column)
        if settings.id_column is None and not any(map(column_names.may_name_bags, table.columns)):
            first = next(filter(is_unnamed, table.columns), table.columns[0])
            if is_unnamed(first) or not holds_numbers(table.sample.cells, first):
                settings = replace(settings, id_column=first)
        if not settings.feature_columns:
            settings = replace(settings, counts=False, features=NO_FEATURES)
        roles = find_roles(table, settings, label_columns)
        self._kinds = roles.features or [
            name
            for name in roles.extras
            if holds_numbers(table.sample.cells, name) and not column_names.is_id(name)
        ]
        if not self._kinds:
            raise InputError(
                f"{table.name} has no columns of counts; it has {quoted(table.columns, 12)}. "
                f"Name them with {option('feature_columns')}."
            )
        per_bag = [*roles.per_bag, *(name for name in roles.extras if name not in self._kinds)]
        roles = replace(roles, features=self._kinds, per_bag=per_bag, extras=[], instance_label=None)
        super().__init__(table, settings, roles=roles)
        self.feature_names = None

    def parts(self) -> list[SourcePart]:
        return []  # A table's rows don't tell how many of its counts are not zero.

    def pieces(self) -> Iterator[Piece]:
        """Rows of one bag add up."""
        table = pd.concat(
            pd.DataFrame(piece.rows, piece.ids.to_pandas().repeat(piece.sizes)) for piece in super().pieces()
        )
        if not table.index.is_unique:
            table = table.astype(np.int64).groupby(level=0, sort=False).sum()
        values = table.to_numpy()
        counts.check_margins(values, table.index.tolist(), self._kinds, self.name)
        ids = pa.array(table.index.tolist(), pa.string())
        for bags, rows, columns in counts.counted_rows(values, self._kinds):
            yield Piece(ids[bags], np.count_nonzero(values[bags], axis=1), rows, columns)

    def _read(self, batch: Batch) -> NDArray:
        values = np.column_stack([self._features.numbers(batch, name) for name in self._kinds])
        try:
            return counts.whole_counts(
                values, lambda row, column: self._table.place(int(batch.lines[row]), self._kinds[column])
            )
        except InputError as error:
            advice = f"If that column is no kind, name those that are with {option('feature_columns')}."
            raise InputError(f"{error} {advice}") from None

    def revise(self) -> bool:
        return False
