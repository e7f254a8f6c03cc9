"""The two ways in which a source's rows reach the writer, which give the same store.

A task that knows how many rows come before its own writes them where they belong. The client gets only
each bag's id and size, and the rows of any file that two tasks share.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from daskcaus.cluster import fan_out_iter, require_visible, share
from daskcaus.errors import ClusterError, DaskcausError
from daskcaus.storage import MisplacedPart, StoreFiles
from daskcaus.tables.files import absolute

from ..blocks import offsets_of
from ..writer import BagWriter, PartWriter, WrittenRows
from .base import BagReader, Piece, SourcePart, continued
from .sieve import Sieve

# Its last argument is told the outline of each piece.
Fill = Callable[[BagWriter, Sieve, Callable[[Piece], None]], None]


class _Receipt(NamedTuple):
    outlines: list[Piece]
    sieve: Sieve
    rows: WrittenRows


def fill_here(
    pieces: Iterable[Piece], writer: BagWriter, sieve: Sieve, count: Callable[[Piece], None]
) -> None:
    for piece in pieces:
        count(sieve.pass_on(piece, writer))


def fill_on_workers(
    reader: BagReader,
    parts: list[SourcePart],
    writer: BagWriter,
    sieve: Sieve,
    count: Callable[[Piece], None],
) -> None:
    """Raises `MisplacedPart` if the parts turn out not to fit together, as when rows are left out."""
    first_rows = offsets_of(np.array([part.n_rows for part in parts])).tolist()
    first_values = offsets_of(np.array([part.n_sparse_values for part in parts])).tolist()
    fresh = share(deepcopy(sieve))
    failure: Exception | None = None
    last_id = None
    with writer.delegated() as files:
        try:
            require_visible(absolute(reader.name))
            require_visible(f"{files.location.url}/{files.lock_key}")
        except ClusterError:
            failure = MisplacedPart()
        starts = zip(first_rows, first_values, strict=True)
        jobs = ((part, start, fresh, files) for part, start in zip(parts, starts, strict=False))
        # After a failure the tasks that have started are waited for, so that none writes after the tidying.
        jobs_until_failure = takewhile(lambda _: failure is None, jobs)
        for receipt in fan_out_iter(_write_part, jobs_until_failure, stage="store", total=len(parts)):
            if failure or isinstance(receipt, Exception):
                failure = failure or receipt  # type: ignore[assignment]
                continue
            try:
                outlines = receipt.outlines
                if outlines:
                    outlines[0] = outlines[0]._replace(continues=outlines[0].ids[0].as_py() == last_id)
                    last_id = outlines[-1].ids[-1].as_py()
                    sieve.absorb(receipt.sieve, outlines[0].continues)
                for outline in outlines:
                    reader.note(outline)
                    count(outline)
                writer.adopt(receipt.rows)
            except Exception as error:
                failure = error
    if failure:
        raise failure


def _write_part(
    part: SourcePart, start: tuple[int, int], fresh: Sieve, files: StoreFiles
) -> _Receipt | Exception:
    sieve = replace(deepcopy(replace(fresh, wanted=None)), wanted=fresh.wanted)
    writer = PartWriter(files, start)
    try:
        outlines = [sieve.pass_on(piece, writer) for piece in continued(part.read())]
    except (DaskcausError, MisplacedPart) as error:
        return error
    return _Receipt(outlines, replace(sieve, wanted=None), writer.written())
