"""From a source's pieces and the facts about its bags to a collection, in memory or in a store."""

import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.storage import PathLike
from daskcaus.tables.names import option, warn
from daskcaus.tables.reading import warn_of_codes
from daskcaus.validation import quoted

from ..collection import Bags, view_of
from ..matrices import Matrix, bytes_of, held_values, with_values
from ..writer import BagWriter
from .base import BagReader, Piece
from .constants import ConstantColumns, ConstantWatch
from .labels.joining import join_labels
from .labels.table import BagAnnotations
from .regroup import regrouped
from .settings import ReadSettings

# Beyond this, bags that have no store of their own go to a temporary one.
IN_MEMORY_BYTES = 256 << 20


class _ScatteredRows(Exception):
    """A bag's rows came again after those of another."""


class _ConstantFeatures(Exception):
    """Some features turned out to describe whole bags."""


class _Tally:
    """The ids and sizes of the bags seen so far."""

    def __init__(self, reader: BagReader) -> None:
        self._reader = reader
        self._ids: list[pa.Array] = []
        self._sizes: list[NDArray[np.int64]] = []
        self._n_bags = self._n_checked = 0

    def add(self, piece: Piece) -> None:
        ids, sizes = piece.ids, piece.sizes.copy()
        if piece.continues:
            self._sizes[-1][-1] += sizes[0]
            ids, sizes = ids[1:], sizes[1:]
        if len(ids):
            self._ids.append(ids)
            self._sizes.append(sizes)
            self._n_bags += len(ids)
        if self._n_bags > 8 * self._n_checked:  # rarely enough to cost little, soon enough to waste little
            self._require_distinct()

    def result(self) -> pd.Series:
        """The sizes by id."""
        ids = pd.Index(self._require_distinct().to_pandas())
        return pd.Series(np.concatenate([np.zeros(0, np.int64), *self._sizes]), index=ids)

    def _require_distinct(self) -> pa.ChunkedArray:
        ids, self._n_checked = pa.chunked_array(self._ids, pa.string()), self._n_bags
        if len(ids.unique()) == len(ids):
            return ids
        if self._reader.rows_in_any_order:
            raise _ScatteredRows
        every = ids.to_pandas()
        repeated = quoted(every[every.duplicated()].unique())
        raise InputError(f"{self._reader.name} has several bags with the id {repeated}. Give each its own.")


@dataclass
class Assembly:
    reader: BagReader
    given: BagAnnotations | None
    described: BagAnnotations | None
    settings: ReadSettings
    _constants: ConstantColumns | None = None

    def build(self, store: PathLike | None, overwrite: bool) -> Bags:
        """Most files are read once. What only the whole file can show sends us back to its start."""
        is_scattered = False
        while True:
            pieces = regrouped(self.reader.pieces()) if is_scattered else self.reader.pieces()
            try:
                return self._place(
                    self._constants.taken_from(pieces) if self._constants else pieces, store, overwrite
                )
            except _ScatteredRows:
                is_scattered = True
            except _ConstantFeatures:
                pass

    def _place(self, pieces: Iterator[Piece], store: PathLike | None, overwrite: bool) -> Bags:
        if store is not None:
            return self._write(pieces, store, overwrite)
        held: deque[Piece] = deque()
        n_bytes = 0
        while n_bytes <= IN_MEMORY_BYTES and (piece := next(pieces, None)) is not None:
            held.append(piece)
            n_bytes += sum(map(bytes_of, [piece.rows, *piece.columns.values()]))
        pieces = chain((held.popleft() for _ in range(len(held))), pieces)
        if n_bytes <= IN_MEMORY_BYTES:
            return self._write(pieces, None, False)
        folder = tempfile.mkdtemp(prefix="daskcaus-")
        try:
            bags = self._write(pieces, f"{folder}/bags.zarr", False)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        # Subsets, blocks and Dask arrays of the collection all hold on to its instances.
        weakref.finalize(view_of(bags).source.instances, shutil.rmtree, folder, ignore_errors=True)
        return bags

    def _write(self, pieces: Iterator[Piece], store: PathLike | None, overwrite: bool) -> Bags:
        tally, watch, names = _Tally(self.reader), ConstantWatch(), self.reader.feature_names
        is_watched = self._constants is None and self.reader.guesses_features(self.settings)
        wanted = None
        if self.given is not None and self.settings.unmatched == "drop":
            wanted = pa.array(self.given.labels.index, pa.string())
        with BagWriter(store, overwrite=overwrite) as writer:
            for piece in pieces:
                tally.add(piece)
                if is_watched:
                    watch.add(piece)
                if wanted is not None:
                    piece = piece.only(pc.is_in(piece.ids, wanted).to_numpy(zero_copy_only=False))
                writer.append(self._transformed(piece.rows), piece.columns)
            sizes = tally.result()
            if not sizes.any():
                raise InputError(f"{self.reader.name} has no instances. Export it again with its data.")
            if names and len(positions := watch.found()):
                self._constants = ConstantColumns(positions, names)
                raise _ConstantFeatures
            joined = join_labels(sizes, self.reader, self.given, self.described, self.settings)
            written = writer.finish(
                joined.sizes,
                ids=joined.sizes.index,
                labels=joined.labels,
                groups=joined.groups,
                metadata=self._with_constants(joined.metadata),
                feature_names=self._constants.feature_names if self._constants else names,
            )
        return Bags(written)

    def _transformed(self, rows: Matrix) -> Matrix:
        if self.settings.cofactor is None:
            return rows
        values = held_values(rows)
        squeezed = np.arcsinh(values / np.float64(self.settings.cofactor))
        return with_values(rows, squeezed.astype(np.promote_types(values.dtype, np.float32)))

    def _with_constants(self, metadata: pd.DataFrame) -> pd.DataFrame:
        if self._constants is None:
            return metadata
        warn(
            f"{self.reader.name}: {quoted(self._constants.names, 10)} went to the bags' metadata, ready for "
            f"{option('adjust_for')}, since the instances of a bag never differ there. The features are "
            f"{quoted(self._constants.feature_names) or 'none'}; {option('feature_columns')} chooses others."
        )
        values = self._constants.per_bag().drop(columns=metadata.columns, errors="ignore")
        warn_of_codes(values, self.reader.name)
        return metadata.join(values)
