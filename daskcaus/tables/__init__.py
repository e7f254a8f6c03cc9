"""Reading and writing CSV, TSV, Parquet and Excel tables, for bags and CrossCat alike."""

from daskcaus.tables.names import fold_name
from daskcaus.tables.reading import open_table, read_table
from daskcaus.tables.typed import infer_types
from daskcaus.tables.writing import check_table_output, write_table

__all__ = ["check_table_output", "fold_name", "infer_types", "open_table", "read_table", "write_table"]
