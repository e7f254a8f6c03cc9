"""From a source's pieces and the facts about its bags to a collection, in memory or in a store."""

import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.errors import InputError
from daskcaus.storage import MisplacedPart, PathLike
from daskcaus.tables.names import match_column, option, require_column, warn
from daskcaus.tables.placeholders import describe_code
from daskcaus.validation import quoted

from ..collection import Bags, view_of
from ..matrices import bytes_of
from ..per_instance import COLUMN_PARTS
from ..writer import BagWriter
from . import column_names
from .base import BagReader, Piece
from .checks import instance_label_features
from .filling import Fill, fill_here, fill_on_workers
from .labels.joining import LabelJoin
from .regroup import regrouped
from .settings import NO_GROUPS, NO_IMAGES, ReadSettings, matching
from .sieve import CONSTANT, NO_MEASUREMENT, REPEATS_LABEL, DroppedCodes, SetAside, Sieve
from .watch import Code, CodeWatch, SteadyWatch, StepWatch

# Beyond this, bags that have no store of their own go to a temporary one.
IN_MEMORY_BYTES = 256 << 20


class _ScatteredRows(Exception):
    """A bag's rows came again after those of another."""


class _Revised(Exception):
    """The whole file showed that some of its columns or rows are not what they were taken for."""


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
    labels: LabelJoin
    settings: ReadSettings
    _reasons: dict[int, str] = field(default_factory=dict)  # for the features that are set aside, by position
    _codes: list[Code] = field(default_factory=list)
    _is_settled = False

    def build(self, store: PathLike | None, overwrite: bool) -> Bags:
        """Most files are read once. What only the whole file can show sends us back to its start."""
        if self.reader.guesses_features(self.settings):
            self._reasons = self._no_measurements(StepWatch(len(self._names)), has_words=False)
        self._reasons |= self._kept_features()
        is_scattered = False
        is_spread = store is not None
        while True:
            try:
                if is_spread and len(parts := self.reader.parts()) > 1:
                    bags = self._write(partial(fill_on_workers, self.reader, parts), store, overwrite)
                else:
                    pieces = regrouped(self.reader.pieces()) if is_scattered else self.reader.pieces()
                    bags = self._place(pieces, store, overwrite)
            except MisplacedPart:
                is_spread = False
            except _ScatteredRows:
                is_scattered = True
                is_spread = False
            except _Revised:
                pass
            else:
                if not self._set_aside_repeated_labels(bags):
                    return bags
                overwrite = True  # what was just written

    @property
    def _names(self) -> list[str]:
        return self.reader.feature_names or []

    def _place(self, pieces: Iterator[Piece], store: PathLike | None, overwrite: bool) -> Bags:
        if store is not None:
            return self._write(partial(fill_here, pieces), store, overwrite)
        held: deque[Piece] = deque()
        n_bytes = 0
        while n_bytes <= IN_MEMORY_BYTES and (piece := next(pieces, None)) is not None:
            held.append(piece)
            n_bytes += sum(map(bytes_of, [piece.rows, *piece.columns.values()]))
        pieces = chain((held.popleft() for _ in range(len(held))), pieces)
        if n_bytes <= IN_MEMORY_BYTES:
            return self._write(partial(fill_here, pieces), None, False)
        folder = tempfile.mkdtemp(prefix="daskcaus-")
        try:
            bags = self._write(partial(fill_here, pieces), f"{folder}/bags.zarr", False)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        # Subsets, blocks and Dask arrays of the collection all hold on to its instances.
        weakref.finalize(view_of(bags).source.instances, shutil.rmtree, folder, ignore_errors=True)
        return bags

    def _sieve(self) -> Sieve:
        settings = self.settings
        aside = SetAside(self._reasons, self.reader.feature_names)
        sieve = Sieve(
            self.reader.name,
            aside,
            SteadyWatch([*self.reader.may_be_steady, *aside.constants]),
            self._weights,
            (self.reader.transform.get("cofactor"), self._transform.get("cofactor")),
            self.labels.wanted,
        )
        if not self._is_settled:
            sieve.steps = StepWatch(len(self._names)) if self.reader.guesses_features(settings) else None
            sieve.codes = CodeWatch(settings.missing_values) if settings.missing_codes != "keep" else None
        elif settings.missing_codes == "drop":
            sieve.dropped = DroppedCodes(settings.missing_values, self._codes, list(self._reasons))
        return sieve

    def _write(self, fill: Fill, store: PathLike | None, overwrite: bool) -> Bags:
        reader = self.reader
        tally = _Tally(reader)
        sieve = self._sieve()
        aside = sieve.aside
        with BagWriter(store, overwrite=overwrite) as writer:
            fill(writer, sieve, tally.add)
            sizes = tally.result()
            if not sizes.any():
                raise InputError(f"{reader.name} has no instances. Export it again with its data.")
            if not self._is_settled:
                self._settle(sieve)
            written = writer.finish(
                **self.labels.joined(sizes, sieve.steady.per_bag_table(reader.name)),
                feature_names=aside.feature_names,
                reading={
                    "id_column": reader.id_column,
                    "set_aside": {**reader.set_aside, **aside.by_name},
                    "n_dropped": sieve.n_dropped,
                    "is_independent": self.settings.groups == NO_GROUPS,
                    "transform": self._transform,
                    **self._column_parts(writer.column_names, aside.feature_names or []),
                },
                weights=self._weights,
                kinds=reader.kinds,
            )
        return Bags(written)

    def _kept_features(self) -> dict[int, str]:
        """Those that a setting gives another part, unless `feature_columns` names them too."""
        asked = {name for pattern in self.settings.feature_columns for name in matching(pattern, self._names)}
        kept = {match_column(name, self._names) for name in self.settings.kept_columns} - asked
        return {at: NO_MEASUREMENT for at, name in enumerate(self._names) if name in kept}

    def _column_parts(self, own: list[str], features: Sequence[str]) -> dict[str, Any]:
        """What the settings say of per-instance columns, under the names that those really have."""
        parts = dict(self.reader.column_parts)
        for part in COLUMN_PARTS:
            if names := getattr(self.settings, part):
                # A column that never varies within a bag parts no images.
                needless = (NO_IMAGES, *self.reader.bag_columns) if part == "positions_within" else ()
                parts[part] = [
                    require_column(name, [*own, *features], self.reader.name, part)
                    for name in names
                    if name in own or name not in needless
                ]
        return parts

    @property
    def _weights(self) -> str | None:
        return self.reader.weights or self.settings.weights

    def _no_measurements(self, steps: StepWatch, has_words: bool) -> dict[int, str]:
        """By their names, and by as much of their values as `steps` has seen."""
        names = self._names
        constants = dict.fromkeys(steps.constants(may_be_all=has_words), CONSTANT)
        varying = [name for at, name in enumerate(names) if at not in constants]
        found = set(column_names.no_measurements(varying, [names[at] for at in steps.rising()]))
        found.update(names[at] for at in steps.counters())
        found.update(filter(column_names.may_be_clock, (names[at] for at in steps.unix_times())))
        if found.issuperset(varying):
            found.difference_update(column_names.spatial(varying) or varying)
        return {at: NO_MEASUREMENT for at, name in enumerate(names) if name in found} | constants

    def _settle(self, sieve: Sieve) -> None:
        """Act on what the first whole reading showed."""
        reasons = self._no_measurements(sieve.steps, sieve.has_words) if sieve.steps else {}
        reasons |= self._kept_features()
        codes = sieve.codes.codes() if sieve.codes else []
        self._codes = [code for code in codes if code.feature not in reasons]
        if self._codes and self.settings.missing_codes == "error":
            raise self._code_error()
        drops = self.settings.missing_codes == "drop" and (self._codes or self.settings.missing_values)
        is_revised = self.reader.revise() or drops or reasons != self._reasons
        self._reasons = reasons
        self._is_settled = True
        if is_revised:
            raise _Revised

    def _code_error(self) -> InputError:
        code = self._codes[0]
        features = dict.fromkeys(each.feature for each in self._codes)
        names = [self._names[at] if self._names else at for at in features]
        also = f" There are such codes in {quoted(names[1:])} too." if names[1:] else ""
        return InputError(
            f"{self.reader.name}, column {names[0]!r}, first in the bag {code.first_bag!r}: "
            f"{describe_code(code.value, code.n_cells)}, but a feature can't be missing.{also} Set "
            f"{option('missing_codes')} to 'drop' to leave those instances out, or to 'keep' if it is a "
            f"measurement; or leave the column out with {option('drop_columns')}."
        )

    def _set_aside_repeated_labels(self, bags: Bags) -> bool:
        if self.settings.feature_columns or self.reader.declares_features:
            return False
        positions = np.delete(np.arange(bags.n_features + len(self._reasons)), list(self._reasons))
        found = instance_label_features(bags)
        for feature, label in found.items():
            at = int(positions[feature])
            self._reasons[at] = REPEATS_LABEL
            name = self._names[at] if self._names else at
            warn(
                f"{self.reader.name}: column {name!r} merely repeats the label "
                f"{label!r}, so it is kept with each instance and is no feature. If it is a real "
                f"measurement, take it with {option('feature_columns')}."
            )
        return bool(found)

    @property
    def _transform(self) -> dict[str, Any]:
        """A store that is read again keeps its cofactor, unless another is asked for."""
        cofactor = self.settings.cofactor
        return {**self.reader.transform, **({} if cofactor is None else {"cofactor": float(cofactor)})}
