"""Bringing together the rows of each bag when they are scattered through a file, in bounded memory.

It is an external sort: each piece is ordered by bag and written to a scratch file, and then one range
of bags at a time is collected from all of them.
"""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.errors import StoreError

from . import base
from .base import Columns, Piece


def regrouped(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The same rows with each bag's together: bags in order of first appearance, rows in their own order."""
    numbers: dict[str, int] = {}
    sizes = np.zeros(0, np.int64)
    runs: list[Path] = []
    row_bytes = 1
    with tempfile.TemporaryDirectory(prefix="daskcaus-") as folder:
        for piece in pieces:
            ids = piece.ids.dictionary_encode()
            known = [numbers.setdefault(bag, len(numbers)) for bag in ids.dictionary.to_pylist()]
            bags = np.repeat(np.array(known, np.int64)[ids.indices.to_numpy()], piece.sizes)
            if len(bags):
                sizes = np.pad(sizes, (0, len(numbers) - len(sizes))) + np.bincount(
                    bags, minlength=len(numbers)
                )
                runs.append(Path(folder, str(len(runs))))
                _write_run(runs[-1], bags, piece)
                row_bytes = max(row_bytes, runs[-1].stat().st_size // len(bags))
        all_ids = pa.array(list(numbers), pa.string())
        ranges = (np.cumsum(sizes) - sizes) * row_bytes // (2 * base.PIECE_BYTES)
        for start, stop in pairwise([*np.flatnonzero(np.diff(ranges, prepend=-1)), len(sizes)]):
            yield Piece(all_ids[start:stop], sizes[start:stop], *_collect(runs, start, stop))


def _write_run(path: Path, bags: NDArray[np.int64], piece: Piece) -> None:
    order = np.argsort(bags, kind="stable")
    extras = [_to_arrow(values.take(order, axis=0)) for values in piece.columns.values()]
    table = pa.table(
        [bags[order], _to_arrow(piece.rows.take(order, axis=0)), *extras], names=["", "", *piece.columns]
    )
    try:
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table.combine_chunks())
    except OSError as error:
        raise StoreError(
            f"Scattered rows are sorted in {path.parent}, which could not be written ({error}). "
            "Set TMPDIR to a folder with room for the features, or sort the file by bag."
        ) from error


def _collect(runs: list[Path], start: int, stop: int) -> tuple[NDArray, Columns]:
    parts = []
    for run in runs:
        with pa.memory_map(str(run)) as file:
            batch = pa.ipc.open_file(file).get_batch(0)
            low, high = np.searchsorted(batch.column(0).to_numpy(), [start, stop])
            # Copies, so that the file's pages can be let go.
            parts.append([_to_numpy(column[low:high]).copy() for column in batch.columns])
    bags, *arrays = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(bags, kind="stable")
    rows, *columns = (values.take(order, axis=0) for values in arrays)
    return rows, dict(zip(batch.schema.names[2:], columns, strict=True))


def _to_arrow(values: NDArray) -> pa.Array:
    if 0 in values.shape[1:]:  # Arrow has no lists of size zero.
        return pa.repeat(pa.scalar({}, pa.struct([])), len(values))
    flat = pa.array(values.ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _to_numpy(values: pa.Array) -> NDArray:
    if pa.types.is_struct(values.type):
        return np.empty((len(values), 0), np.float32)
    if pa.types.is_fixed_size_list(values.type):
        return values.flatten().to_numpy().reshape(-1, values.type.list_size)
    return values.to_numpy(zero_copy_only=False)
