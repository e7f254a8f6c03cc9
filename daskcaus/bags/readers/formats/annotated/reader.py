"""The cells of an AnnData as bags. A column of ``obs`` describes the bags if it never varies within one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from fsspec.archive import AbstractArchiveFileSystem
from numpy.typing import NDArray

from daskcaus.bags.blocks import offsets_of
from daskcaus.bags.matrices import Matrix
from daskcaus.bags.per_instance import COFACTOR, COORDS, INSTANCE_LABEL, OBS_NAME, as_strings
from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import (
    BagReader,
    Columns,
    Piece,
    SourcePart,
    continued,
    instance_label_column,
    per_bag_table_of,
    require_finite,
    take_columns,
)
from daskcaus.bags.readers.column_names import named
from daskcaus.bags.readers.formats.long_table.roles import bag_id_column
from daskcaus.bags.readers.ids import IdJoiner, id_parts
from daskcaus.bags.readers.settings import NO_FEATURES, ReadSettings, matching, select
from daskcaus.errors import InputError
from daskcaus.tables.base import TableReader
from daskcaus.tables.cells import tidy, tidy_column
from daskcaus.tables.columnar import grades_of
from daskcaus.tables.files import absolute, locate
from daskcaus.tables.names import match_column, option
from daskcaus.validation import quoted

from .matrix import checked_width, path_in_file, rows_between, rows_in_order, stretches_of
from .opening import CompressedPath, is_anndata, obsm_entry, opened_contents, opened_root


@dataclass(frozen=True)
class _Cells:
    """All that is known of some cells but their features."""

    source: str
    ids: Sequence[str]
    bag_of: NDArray  # each cell's place among the ids
    columns: Columns
    kept: NDArray[np.intp]
    feature_names: list[str]

    def read(self, path: str, key: str, start: int) -> Iterator[Piece]:
        """With the rows of a stored matrix from `start` on."""
        with opened_root(path, self.source) as root:
            n_cells = len(self.bag_of)
            yield from self.pieces(rows_between(root[key], start, start + n_cells), np.arange(n_cells))

    def pieces(self, matrices: Iterator[Matrix], order: NDArray) -> Iterator[Piece]:
        """The matrices have the cells' rows in that order, bag after bag."""
        for rows in matrices:
            cells, order = np.split(order, [rows.shape[0]])
            bags = self.bag_of[cells]
            yield Piece(
                pa.array(self.ids[bags[0] : bags[-1] + 1], pa.string()),
                np.bincount(bags - bags[0]),
                self._checked(rows, cells),
                {name: values[cells] for name, values in self.columns.items()},
            )

    def _checked(self, rows: Matrix, cells: NDArray) -> Matrix:
        rows = take_columns(rows, self.kept)
        names = self.columns[OBS_NAME]
        require_finite(
            rows, lambda i, j: f"{self.source}, cell {names[cells[i]]!r}, feature {self.feature_names[j]!r}"
        )
        # Single precision holds any count that a cell has, and distances are computed in it.
        return rows if rows.dtype.kind == "f" else rows.astype(np.float32)


class AnnotatedCells(BagReader):
    knows_all_ids = rows_in_any_order = True
    declares_features = True

    def __init__(self, source: Any, settings: ReadSettings, label_table_columns: Sequence[str] = ()) -> None:
        self._source = source
        self.name = "the AnnData" if is_anndata(source) else source
        with opened_contents(source, self.name, settings.features) as contents:
            obs, names, key = contents.obs.rename(columns=str), contents.feature_names, contents.key
            width = checked_width(contents.matrix, len(obs), f"{key} of {self.name}")
            self._key = path_in_file(contents.matrix)
            self._columns = {} if contents.coords is None else {COORDS: contents.coords}
        for entry in settings.position_columns:
            if entry not in obs and (places := obsm_entry(source, self.name, entry)) is not None:
                self._columns[entry] = places
        self._features = key or NO_FEATURES
        if not len(obs):
            raise InputError(f"{self.name} has no cells. Save it again with its data.")
        if obs.columns.has_duplicates:
            repeated = quoted(obs.columns[obs.columns.duplicated()])
            raise InputError(f"The obs of {self.name} has several columns named {repeated}. Rename them.")
        self._kept = self.choose_features(names, width, settings)
        self._columns[OBS_NAME] = as_strings(obs.index.to_numpy(object))
        if key == "X" and COFACTOR in obs and obs[COFACTOR].nunique(dropna=False) == 1:
            self.transform = {"cofactor": float(obs.pop(COFACTOR).iloc[0])}
        self.grades = grades_of(obs.dtypes)
        if parts := id_parts(settings.id_column, list(obs)):
            texts = [tidy_column(pa.array(as_strings(obs[part].to_numpy(object)))) for part in parts]
            obs[settings.id_column] = IdJoiner(self.name)(texts).to_numpy(zero_copy_only=False)
        self.id_column = bag_id_column(
            f"The obs of {self.name}",
            list(obs),
            settings,
            label_table_columns,
            lambda name: obs[name].nunique(),
        )
        self._group_cells(obs[self.id_column])
        dropped = {pattern: matching(pattern, list(obs)) for pattern in self.unused_drops}
        self.unused_drops = [pattern for pattern, found in dropped.items() if not found]
        gone = {column for found in dropped.values() for column in found} - {self.id_column}
        self._share_out(obs.drop(columns=list(gone)), settings)

    def _group_cells(self, column: pd.Series) -> None:
        codes, levels = pd.factorize(column)
        ids = np.array([*map(tidy, as_strings(np.asarray(levels, object))), ""], object)
        if (blank := (ids == "")[codes]).any():
            raise InputError(
                f"{self.name}: {column.name!r} is blank for {blank.sum():,} cells, such as "
                f"{quoted(column.index[blank], 3)}. Leave them out, or name another {option('id_column')}."
            )
        tidied, distinct = pd.factorize(ids[:-1])
        self._bag_of, self.known_ids = tidied[codes], distinct.tolist()
        self._order = np.argsort(self._bag_of, kind="stable")
        self._offsets = offsets_of(np.bincount(self._bag_of))

    def _share_out(self, obs: pd.DataFrame, settings: ReadSettings) -> None:
        """Make each column one of the bags or one of the instances."""
        columns, firsts = [name for name in obs if name != self.id_column], self._order[self._offsets[:-1]]
        asked = settings.label_columns if settings.labels is None else ()
        needs = dict.fromkeys(select(asked, list(obs), self.name, "label_columns"), "outcome")
        if groups := settings.groups and match_column(settings.groups, obs):
            needs[groups] = "group"
        truth = instance_label_column(columns, settings, self.name)
        self._per_bag = {}
        for name in dict.fromkeys([*columns, *needs]):
            codes = pd.factorize(obs[name])[0]
            differs = codes != codes[firsts][self._bag_of]
            if name in needs and differs.any():
                raise self._varying_error(obs[name], needs[name], self._bag_of[differs])
            if name == truth or differs.any() or name in settings.image_column:
                self._columns[INSTANCE_LABEL if name == truth else name] = _per_cell(obs[name])
            else:
                self._per_bag[name] = _per_cell(obs[name].iloc[firsts])
        self.bag_columns = list(self._per_bag)
        self.own_labels = [name for name in self._per_bag if named(column_names.LABEL, name)]
        if settings.positive and settings.labels is None and not (settings.label_columns or self.own_labels):
            raise InputError(
                f"{option('positive')} needs the column that holds the classes. Name it with "
                f"{option('label_columns')}; those of {self.name} that describe whole bags are "
                f"{quoted(self._per_bag, 12) or 'none'}."
            )

    def _varying_error(self, column: pd.Series, role: str, bags: NDArray) -> InputError:
        values = column[self._bag_of == bags[0]].astype(object).fillna("").unique()
        return InputError(
            f"{self.name}: {column.name!r} varies within {len(np.unique(bags)):,} of the bags, but a bag has "
            f"one {role}. The cells of {self.known_ids[bags[0]]!r} have {quoted(values)}. Name a finer "
            f"{option('id_column')} than {self.id_column!r}, such as both: "
            f"{[self.id_column, column.name]}."
        )

    def pieces(self) -> Iterator[Piece]:
        with opened_contents(self._source, self.name, self._features) as contents:
            cells = self._cells(slice(None))
            yield from continued(cells.pieces(rows_in_order(contents.matrix, self._order), self._order))

    def parts(self) -> list[SourcePart]:
        if is_anndata(self._source) or isinstance(self._source, CompressedPath):
            return []
        if isinstance(locate(self._source)[0], AbstractArchiveFileSystem) or self._key is None:
            return []
        with opened_root(self._source, self.name) as root:
            stretches = stretches_of(root[self._key], self._order, len(self._kept))
        path = absolute(self._source)
        return [
            SourcePart(
                partial(self._cells(slice(start, stop)).read, path, self._key, start), stop - start, n_values
            )
            for start, stop, n_values in stretches
        ]

    def _cells(self, rows: slice) -> _Cells:
        bags = self._bag_of[rows]
        ids = self.known_ids[bags.min() : bags.max() + 1]
        columns = {name: values[rows] for name, values in self._columns.items()}
        return _Cells(self.name, ids, bags - bags.min(), columns, self._kept, self.feature_names or [])

    def per_bag_table(self) -> TableReader:
        return per_bag_table_of(self.name, self.known_ids, self._per_bag)


def _per_cell(column: pd.Series) -> NDArray:
    """Numbers, or text with "" for unknown. Categories are text, since clusters are often numbered."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    codes, levels = pd.factorize(column)
    return np.append(as_strings(np.asarray(levels, object)), "")[codes]
