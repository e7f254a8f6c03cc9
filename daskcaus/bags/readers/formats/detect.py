"""Choosing the reader for a file, a folder or a DataFrame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from daskcaus.bags.readers.base import BagReader
from daskcaus.bags.readers.labels.table import open_label_table
from daskcaus.bags.readers.settings import NO_FEATURES, ReadSettings
from daskcaus.errors import InputError
from daskcaus.storage import stored_kind
from daskcaus.tables.base import TableReader
from daskcaus.tables.files import absolute, entry_type, files_below, is_compressed, suffix_of, unpacked
from daskcaus.tables.names import option
from daskcaus.tables.parquet import parquet_parts
from daskcaus.tables.reading import open_table

from .annotated.opening import ANNOTATED_FILES, CompressedPath, is_anndata, is_zarr_group
from .annotated.reader import AnnotatedCells
from .arff.reader import open_arff
from .c45 import is_c45, open_c45
from .count_table import CountTable
from .fcs.files import FCS_FILES
from .fcs.reader import FcsFolder
from .folders.reader import BAG_FILES, PICKLES, BagFiles, files_in, label_folder_table
from .folders.tables import TABLE_FILES, find_tables, open_tables, parquet_bags
from .long_table.reader import LongTable
from .matlab.reader import MatlabBags
from .stored import StoredBags

_DATA_FILES = (*BAG_FILES, *FCS_FILES, *PICKLES, *ANNOTATED_FILES, ".parquet", ".pq")


def is_store(source: Any) -> bool:
    return _is_folder(source) and stored_kind(source) is not None


def is_read_in_parallel(source: Any) -> bool:
    """Whether workers would share the reading, as they do for a folder with a binary file per bag."""
    if not _is_folder(source):
        return False
    path = os.fspath(source)
    return not (is_zarr_group(path) or _is_parquet(path) or _bag_tables(path, ReadSettings()))


def open_reader(source: Any, settings: ReadSettings) -> tuple[BagReader, TableReader | None]:
    """The reader of the instances, and the table of labels that goes with it, if one was named."""
    reader, label_table = _open_reader(source, settings)
    takes_features = isinstance(reader, AnnotatedCells) or (
        isinstance(reader, LongTable) and settings.features == NO_FEATURES
    )
    if settings.features is not None and not takes_features:
        raise InputError(
            f"{option('features')} names a matrix of an AnnData or, for a table too, is 'none'. To choose "
            f"among the features of {reader.name}, use {option('feature_columns')}."
        )
    return reader, label_table


def in_source_folder(table: Any, source: Any) -> Any:
    """A table that is not where its relative path says may lie in the folder of bags."""
    if not (_is_path(table) and _is_folder(source)) or "://" in (name := os.fspath(table)):
        return table
    inside = f"{os.fspath(source).rstrip('/')}/{name}"
    return inside if entry_type(name) is None and entry_type(inside) is not None else table


def folders_of(source: Any) -> list[str]:
    """Where the relative paths in a source may start. A folder may hold tables, or be one in parts."""
    if not _is_path(source):
        return [absolute(".")]
    path = absolute(os.fspath(source))
    return [path] * _is_folder(source) + [path.rpartition("/")[0]]


def _open_reader(source: Any, settings: ReadSettings) -> tuple[BagReader, TableReader | None]:
    path = unpacked(os.fspath(source)) if _is_path(source) else ""
    suffix = suffix_of(path)
    if _is_path(settings.labels) and suffix_of(os.fspath(settings.labels)) == ".xml":
        if suffix != ".arff":
            raise InputError(f"{settings.labels} can only name the labels of an ARFF file. Give a table.")
        return open_arff(path, replace(settings, labels=None), os.fspath(settings.labels)), None
    label_table = None
    if _is_folder(settings.labels) and not _is_parquet(settings.labels):
        label_table = label_folder_table(os.fspath(settings.labels))
    elif settings.labels is not None:
        label_table = open_label_table(settings)
    label_columns = label_table.columns if label_table else ()
    reader: BagReader
    if is_store(source):
        reader = StoredBags(path, settings)
    elif settings.counts:
        reader = CountTable(open_table(source, settings.table), settings, label_columns)
    elif suffix in ANNOTATED_FILES or is_anndata(source) or (_is_folder(source) and is_zarr_group(path)):
        cells = CompressedPath(path) if is_compressed(path) else path or source
        reader = AnnotatedCells(cells, settings, label_columns)
    elif _is_folder(source) and (tables := _bag_tables(path, settings, label_columns)):
        reader = open_tables(path, tables, settings, label_columns)
    elif suffix in FCS_FILES or (_is_folder(source) and _is_fcs(path)):
        reader = FcsFolder(path, settings)
    elif suffix in (*BAG_FILES, *PICKLES) or is_read_in_parallel(source):
        reader = BagFiles(path, settings)
        if label_table is None and reader.label_folder is not None:
            label_table = label_folder_table(reader.label_folder)
    elif suffix == ".arff":
        reader = open_arff(path, settings)
    elif suffix == ".mat":
        reader = MatlabBags(path, settings)
    elif is_c45(path):
        reader = open_c45(path, settings)
    elif isinstance(source, list | tuple | dict):
        raise InputError(
            "read_bags takes a path, a DataFrame or an AnnData. For arrays, use Bags.from_arrays."
        )
    else:
        reader = LongTable(open_table(source, settings.table), settings, label_columns)
    return reader, label_table


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_folder(value: Any) -> bool:
    return _is_path(value) and entry_type(os.fspath(value)) == "directory"


def _bag_tables(folder: str, settings: ReadSettings, label_columns: Sequence[str] = ()) -> list[str]:
    """The folder's tables, if they are its bags, and not a few that lie beside other data."""
    named = {absolute(os.fspath(table)) for table in (settings.labels, settings.metadata) if _is_path(table)}
    n_others = sum(suffix_of(file) in _DATA_FILES for file in files_below(folder))
    n_others -= sum(suffix_of(path) in _DATA_FILES for path in named if path.startswith(absolute(folder)))
    # Beside other data, only tables at the top can be the bags: those below are the data's own records.
    n_tables = len(set(files_in(folder, TABLE_FILES)) - named)
    if not n_others or n_tables > 3 * n_others:
        return find_tables(folder, named)
    return parquet_bags(folder, named, settings.id_column, label_columns) if _is_parquet(folder) else []


def _is_fcs(folder: str) -> bool:
    suffixes = [suffix_of(file) for file in files_below(folder)]
    return sum(suffix in FCS_FILES for suffix in suffixes) > sum(suffix in BAG_FILES for suffix in suffixes)


def _is_parquet(folder: Any) -> bool:
    """A folder of Parquet parts, rather than one of bags that has a Parquet table of labels in it."""
    path = os.fspath(folder)
    has_bags = any(suffix_of(file) in (*BAG_FILES, *FCS_FILES) for file in files_below(path))
    return not has_bags and bool(parquet_parts(path))
