"""What is done to each piece between its reader and the writer, here or on a worker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.tables.names import option
from daskcaus.tables.numbers import whole_if_possible
from daskcaus.tables.placeholders import as_numbers
from daskcaus.validation import quoted

from ..cofactor import with_cofactor
from ..counts import whole_counts
from ..matrices import Matrix, as_dense, held_values, with_values
from ..per_instance import unnamed_feature
from ..writer import BagWriter
from .base import Piece, take_columns
from .watch import Code, CodeWatch, SteadyWatch, StepWatch

# Why a column of numbers is no feature.
NO_MEASUREMENT = "positions, times or serial numbers"
BESIDE_VECTORS = "beside a column of vectors"
NUMBERED = "numbers of clusters or types"
CONSTANT = "constant within each bag"
REPEATS_LABEL = "a label repeated"


class SetAside:
    """The features that turn out to be no measurements. `reasons` has one for each of their positions."""

    def __init__(self, reasons: dict[int, str], names: Sequence[str] | None) -> None:
        self._names = {at: names[at] if names else unnamed_feature(at) for at in sorted(reasons)}
        self.by_name = {name: reasons[at] for at, name in self._names.items()}
        self.constants = [name for name, reason in self.by_name.items() if reason == CONSTANT]
        self.feature_names = names and [name for at, name in enumerate(names) if at not in reasons]

    def as_columns(self, piece: Piece) -> Piece:
        """With those features among its per-instance columns instead."""
        if not self._names or not piece.rows.shape[1]:
            return piece
        columns = {
            name: whole_if_possible(as_dense(piece.rows[:, [at]])[:, 0].astype(float))
            for at, name in self._names.items()
        }
        kept = np.delete(np.arange(piece.rows.shape[1]), list(self._names))
        return piece._replace(rows=take_columns(piece.rows, kept), columns=piece.columns | columns)


@dataclass(frozen=True)
class DroppedCodes:
    """The values for which an instance is left out, unless they are in a feature that is `ignored`."""

    missing_values: Sequence[str]
    codes: list[Code]
    ignored: list[int]

    def are_in(self, rows: Matrix) -> NDArray[np.bool_]:
        rows = as_dense(rows)
        is_code = np.isin(rows, as_numbers(self.missing_values).astype(rows.dtype))
        for code in self.codes:
            is_code[:, code.feature] |= rows[:, code.feature] == code.value
        return np.delete(is_code, self.ignored, axis=1).sum(axis=1) > 0


@dataclass
class Sieve:
    """Watches the pieces of one reading, and takes out of them what is not to be stored as features."""

    source: str
    aside: SetAside
    steady: SteadyWatch
    weights: str | None
    cofactors: tuple[float | None, float | None]  # the pieces' own, and the one that is wanted
    wanted: pa.Array | None  # the ids of the bags to keep, unless all are
    steps: StepWatch | None = None
    codes: CodeWatch | None = None
    dropped: DroppedCodes | None = None
    has_words: bool = False
    n_dropped: int = 0

    def pass_on(self, whole: Piece, writer: BagWriter) -> Piece:
        """Write a piece, and give its outline: the ids and sizes of its bags, wanted or not, but no rows."""
        self.has_words |= any(values.dtype == object for values in whole.columns.values())
        if self.steps:
            self.steps.add(whole)
        if self.codes:
            self.codes.add(self._of_wanted(whole))
        piece = self.aside.as_columns(whole)
        self.steady.add(piece)
        for name in self.aside.constants:  # They are stored once for each bag.
            piece.columns.pop(name, None)
        if self.dropped:
            piece = piece.only_rows(~self.dropped.are_in(whole.rows))
            self.n_dropped += int((whole.sizes - piece.sizes).sum())
        piece = self._weighted(piece)
        kept = self._of_wanted(piece)
        writer.append(
            with_values(kept.rows, with_cofactor(held_values(kept.rows), *self.cofactors)), kept.columns
        )
        return whole._replace(sizes=piece.sizes, rows=np.empty((0, 0)), columns={})

    def absorb(self, later: "Sieve", continues: bool) -> None:
        """Take in what a fresh copy saw of the next pieces."""
        self.has_words |= later.has_words
        self.n_dropped += later.n_dropped
        self.steady.absorb(later.steady)
        if self.steps and later.steps:
            self.steps.absorb(later.steps, continues)
        if self.codes and later.codes:
            self.codes.absorb(later.codes)

    def _of_wanted(self, piece: Piece) -> Piece:
        if self.wanted is None:
            return piece
        return piece.only(pc.is_in(piece.ids, self.wanted).to_numpy(zero_copy_only=False))

    def _weighted(self, piece: Piece) -> Piece:
        """With its weights checked, and without the rows that stand for no instance."""
        name = self.weights
        if name is None or not piece.sizes.any():
            return piece
        if name not in piece.columns or piece.columns[name].ndim > 1:
            raise InputError(
                f"{option('weights')} is {name!r}, but the per-instance columns of {self.source} are "
                f"{quoted(piece.columns, 12) or 'none'}. Name one that has a number for each row."
            )

        def place(row: int) -> str:
            bag = piece.ids[int(np.searchsorted(np.cumsum(piece.sizes), row, "right"))]
            return f"{self.source}, bag {bag.as_py()!r}: a weight in {name!r}"

        weights = whole_counts(pd.to_numeric(piece.columns[name], errors="coerce"), place)
        piece = piece._replace(columns=piece.columns | {name: weights})
        return piece if weights.all() else piece.only_rows(weights > 0)
