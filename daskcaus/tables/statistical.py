"""The files of Stata, SPSS and SAS, with their value labels and their declared codes for "missing"."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from daskcaus.errors import InputError
from daskcaus.tables.base import TableOptions
from daskcaus.tables.cells import number_text, tidy
from daskcaus.tables.columnar import TypedTable, grades_of, to_array
from daskcaus.tables.files import entry_type, open_bytes, suffix_of
from daskcaus.tables.names import option, warn
from daskcaus.tables.numbers import are_whole
from daskcaus.tables.placeholders import is_no_number
from daskcaus.validation import quoted

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class StatisticalTable(TypedTable):
    def __init__(self, path: str, options: TableOptions) -> None:
        self.name = path
        frame, about = _read(path, READERS[suffix_of(path)], options.encoding)
        label_sets = about.value_labels or _catalog(path, options.encoding)
        columns = {}
        self.categories: dict[str, pd.CategoricalDtype] = {}
        for name, cells in frame.items():
            labels = label_sets.get(about.variable_to_label.get(name), {})
            columns[name] = to_array(self._labelled(cells, labels, about.variable_measure.get(name)))
        self._cells = pa.table(columns)
        super().__init__(path, options)
        self.grades = grades_of(self.categories)

    def _parts(self, n_rows: int) -> Iterator[pa.Table]:
        return (self._cells.slice(start, n_rows) for start in range(0, len(self._cells), n_rows))

    def _labelled(self, cells: pd.Series, labels: dict[Any, str], measure: str | None) -> pd.Series:
        cells = cells.mask(cells == "").infer_objects()
        codes = sorted(cells.dropna().unique()) if labels else []
        named = {code: tidy(labels[code]) for code in codes if labels.get(code)}
        # A scale from 0 to 10 may name its ends, and label each step between with its own number.
        n_words = sum(isinstance(code, str) or text != number_text(code) for code, text in named.items())
        if len(named) == len(codes) and 2 * n_words > len(codes):
            levels = list(dict.fromkeys(named.values()))
            self.categories[tidy(str(cells.name))] = pd.CategoricalDtype(levels, measure == "ordinal")
            return cells.map(named)
        blanks = {code: text for code, text in named.items() if is_no_number(text)}
        blanks = {code: text for code, text in blanks.items() if text.lower() != "none"}  # a real zero
        if blanks:
            place = f"{self.name}, column {cells.name!r}"
            warn(f"{place}: the codes labelled {quoted(blanks.values())} were read as missing.")
            cells = cells.mask(cells.isin(list(blanks)))
        # SPSS and SAS hold every number as a float.
        return cells.astype("int64") if cells.dtype.kind == "f" and are_whole(cells.to_numpy()) else cells


def _read(path: str, reader: str, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    settings = {"encoding": encoding} if encoding and reader != "read_por" else {}
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder) / "table"  # The file may be remote, compressed or in an archive.
        with open_bytes(path) as source, local.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        try:
            return getattr(pyreadstat, reader)(str(local), **settings)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(
                f"{path} can't be read as a {suffix_of(path)} file ({error}). Save it again or, if its text "
                f"is in another encoding, name that with {option('encoding')}."
            ) from error


def _catalog(path: str, encoding: str | None) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a file beside the table."""
    if suffix_of(path) not in (".sas7bdat", ".xpt"):
        return {}
    stem = path[: path.lower().rindex(suffix_of(path))]
    for catalog in (f"{stem}.sas7bcat", f"{stem.removesuffix(Path(stem).name)}formats.sas7bcat"):
        if entry_type(catalog) == "file":
            return _read(catalog, "read_sas7bcat", encoding)[1].value_labels
    return {}
