"""Tables whose header says which columns are numbers and which is the class: C4.5 data and flat ARFF."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

from daskcaus.bags.readers.settings import ReadSettings, select
from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, TableOptions, TableReader
from daskcaus.tables.layout import Row, TableLayout

from .reader import LongTable
from .roles import find_roles

_BATCH_CELLS = 1 << 20


class TextRows(TableReader):
    row_word = "line"
    options = TableOptions(decimal=".")

    def __init__(self, name: str, columns: list[str], rows: Callable[[], Iterator[Row]]) -> None:
        self.name, self.columns, self._rows = name, columns, rows
        self.sample = self._batch(list(islice(rows(), SAMPLE_ROWS)))

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        rows = self._rows()
        while some := list(islice(rows, 1 + _BATCH_CELLS // len(self.columns))):
            yield self._batch(some)

    def _batch(self, rows: list[Row]) -> Batch:
        width = len(self.columns)
        for row in rows:
            if len(row.cells) != width:
                raise InputError(
                    f"{self.place(row.line)} has {len(row.cells)} values, but {width} are declared. "
                    "Mend the line, or copy the file again if it was cut short."
                )
        return TableLayout(dict(enumerate(self.columns)), 1).batch(rows)


def open_declared(
    table: TextRows, settings: ReadSettings, numeric: list[str], labels: list[str]
) -> LongTable:
    """The bag's id comes first, unless a setting names another column."""
    settings = replace(settings, id_column=settings.id_column or table.columns[0])
    if settings.label_columns and settings.labels is None:
        labels = select(settings.label_columns, table.columns, table.name, "label_columns")
    features = settings.feature_columns or [
        name for name in numeric if name not in (*labels, settings.instance_labels)
    ]
    declared = replace(settings, labels=None, label_columns=labels, feature_columns=features)
    return LongTable(table, settings, roles=find_roles(table, declared))
