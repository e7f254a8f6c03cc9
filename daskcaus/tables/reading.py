"""`read_table`, and the choice of reader behind it."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from daskcaus.errors import InputError
from daskcaus.tables.base import TableOptions, TableReader
from daskcaus.tables.cells import as_text
from daskcaus.tables.columnar import FrameTable
from daskcaus.tables.delimited import DelimitedTable
from daskcaus.tables.excel import ExcelTable
from daskcaus.tables.files import entry_type, suffix_of, unpacked
from daskcaus.tables.names import require_column
from daskcaus.tables.parquet import ParquetTable, parquet_parts
from daskcaus.tables.placeholders import blank_codes, without_codes
from daskcaus.tables.statistical import READERS, StatisticalTable
from daskcaus.tables.typed import ColumnTyper
from daskcaus.validation import as_names

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = {".json", ".jsonl", ".xml", ".html", ".pdf", ".docx", ".rds"}
_OTHER_FORMATS |= {".rdata", ".feather", ".arrow", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".mat", ".arff"}
_OTHER_FORMATS |= {".h5ad", ".loom", ".fcs"}


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    text_columns: str | Sequence[str] = (),
    missing_values: Any = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS table as people really save it.

    Titles, units and totals around the table are skipped with a warning. Numbers such as ``$1,200``,
    ``1.2M``, ``12%`` (read as 12) and ``1.234,5`` become numbers, dates become dates, and codes such as
    ``007`` stay text. So does a column of numbers with strays such as ``<5``, which `CrossCat` names.
    The options are needed only when an error or a warning asks for one.

    Parameters
    ----------
    path : str or path
        A local file or an ``s3://`` URL. Text files may be compressed (``.gz``, ``.bz2``, ``.xz``).
        In a zip or tar archive of several files, name one as ``archive.zip/table.csv``.
    sheet : str, optional
        The name of a workbook's sheet. The default is the largest.
    header_row : int, optional
        The line that holds the column names, counted from 1, or 0 if there is none.
    separator : str, optional
        The character between cells.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether ``01/02/2024`` is the first of February.
    encoding : str, optional
        The encoding of a text file that is not UTF-8, such as ``"cp1252"``.
    text_columns : str or list of str, optional
        Columns to keep as text, as they were typed.
    missing_values : value or list of values, optional
        Further codes for a missing cell. A code such as -999 that can hardly be a measurement is found
        without this. ``"not -999"`` keeps it as a number, and ``"not inferred"`` keeps them all.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers, dates, text or (from value labels) categories, with missing cells as NaN or NaT.

    Examples
    --------
    >>> import daskcaus as dc
    >>> with open("prices.csv", "w") as file:
    ...     print("code;price", "007;1.234,5", "008;99,9", sep="\n", file=file)
    >>> dc.read_table("prices.csv").to_dict("list")
    {'code': ['007', '008'], 'price': [1234.5, 99.9]}
    """
    table = open_table(path, TableOptions(separator, decimal, encoding, header_row, sheet))
    as_typed = {
        require_column(name, table.columns, table.name, "text_columns") for name in as_names(text_columns)
    }
    batch = without_codes(table.read(), as_names(missing_values), as_typed)
    typer = ColumnTyper(table, batch, day_first)
    frame = pd.DataFrame({name: typer.column(name) for name in table.columns if name not in as_typed})
    blank_codes(frame, table.name, as_names(missing_values))
    texts = {name: as_text(batch.cells[name]).to_pandas() for name in as_typed}
    return frame.assign(**texts)[table.columns] if texts else frame


def open_table(source: Any, options: TableOptions, frame_name: str = "the DataFrame") -> TableReader:
    """Open a file, a folder of Parquet parts, or a pandas or Dask DataFrame."""
    if isinstance(source, pd.DataFrame) or hasattr(source, "to_delayed"):
        return FrameTable(source, frame_name, options)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path or a DataFrame, not a {type(source).__name__}.")
    path = unpacked(os.fspath(source))
    suffix = suffix_of(path)
    is_folder = entry_type(path) == "directory"
    if is_folder and not parquet_parts(path):
        raise InputError(f"{path} is a folder with no Parquet files. Name the table itself.")
    if is_folder or suffix in (".parquet", ".pq"):
        return ParquetTable(path, options)
    if suffix in _WORKBOOKS:
        return ExcelTable(path, options)
    if suffix in READERS:
        return StatisticalTable(path, options)
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} is not a kind of table that daskcaus reads. Save it as CSV, Parquet or Excel."
        )
    return DelimitedTable(path, options)
