"""A folder with an FCS file per sample. Channels are matched between files by their markers' names."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskcaus.bags.readers import base
from daskcaus.bags.readers.base import BagReader, Piece, SourcePart
from daskcaus.bags.readers.formats.folders.reader import find_bag_files, map_files, pieces_from_workers
from daskcaus.bags.readers.settings import ReadSettings, positions_matching
from daskcaus.bags.readers.sieve import NO_MEASUREMENT
from daskcaus.cluster import require_visible
from daskcaus.errors import InputError
from daskcaus.tables.names import fold_name, option, warn
from daskcaus.validation import quoted

from .files import FCS_FILES, FcsFile, FcsJob, describe_fcs_file, read_fcs_files
from .spillover import COMPENSATED


class FcsFolder(BagReader):
    knows_all_ids = True

    def __init__(self, path: str, settings: ReadSettings) -> None:
        self.name, paths = find_bag_files(path, FCS_FILES)
        self.known_ids = list(paths)
        require_visible(next(iter(paths.values())))
        self.transform = {"cofactor": None, "compensate": bool(settings.compensate)}
        how: dict[str, Any] = {
            "encoding": settings.table.encoding or "utf-8",
            "compensate": settings.compensate,
        }
        self._read = partial(read_fcs_files, **how)
        self._files = map_files(partial(describe_fcs_file, **how), paths, "list files")
        self._choose_channels(settings)
        self._kept = self._channels_of(self.feature_names or [])
        self._warn_of_moved_markers()

    def _choose_channels(self, settings: ReadSettings) -> None:
        """Clocks are kept with each event, unless they are asked for as features or dropped."""
        spellings: dict[str, str] = {}
        for file in self._files:
            for marker in file.markers:
                spellings.setdefault(fold_name(marker), marker)
        names = list(spellings.values())
        clocks = {spellings[fold_name(clock)] for file in self._files for clock in file.clocks}
        features = [names[position] for position in self.choose_features(names, len(names), settings)]
        if not settings.feature_columns:
            features = [name for name in features if name not in clocks]
        if not features:
            raise InputError(f"{self.name} has no markers. Name channels with {option('feature_columns')}.")
        dropped = [
            names[at] for pattern in settings.drop_columns for at in positions_matching(pattern, names)
        ]
        self.feature_names = features
        clocks.difference_update(features, dropped)
        self.set_aside = {name: NO_MEASUREMENT for name in names if name in clocks}
        self._clocks = {fold_name(name): name for name in clocks}

    def _channels_of(self, markers: list[str]) -> NDArray[np.intp]:
        """Files by markers: the position of each marker's channel."""
        found = []
        for file in self._files:
            positions = {fold_name(marker): position for position, marker in enumerate(file.markers)}
            if len(positions) < len(file.markers):
                raise InputError(f"{file.path} has several channels of one name. Rename them.")
            found.append([positions.get(fold_name(marker), -1) for marker in markers])
        kept = np.array(found, np.intp)
        if (kept < 0).any():
            raise self._panel_error(np.array(markers, object), kept >= 0)
        return kept

    def _panel_error(self, markers: NDArray, has: NDArray[np.bool_]) -> InputError:
        panels, firsts, counts = np.unique(has, axis=0, return_index=True, return_counts=True)
        usual, example = panels[counts.argmax()], self.known_ids[firsts[counts.argmax()]]
        odd = int((has != usual).any(axis=1).argmax())
        differences = [
            f"{verb} {quoted(markers[found], 8)}"
            for verb, found in [("lacks", usual & ~has[odd]), ("has in addition", has[odd] & ~usual)]
            if found.any()
        ]
        return InputError(
            f"The files' panels differ: {self._files[odd].path} {' and '.join(differences)}, beside "
            f"{counts.max():,} of the {len(has):,} files, such as {example!r}. "
            f"Keep the {has.all(axis=0).sum()} markers that all share by naming "
            f"{quoted(markers[~has.all(axis=0)], 12)} in {option('drop_columns')}, or read each panel apart."
        )

    def _warn_of_moved_markers(self) -> None:
        """Another dye or metal gives another scale, which can pass for a difference between samples."""
        moved = [
            marker
            for marker, positions in zip(self.feature_names or [], self._kept.T, strict=True)
            if len(set(map(_detector, self._files, positions))) > 1
        ]
        if moved:
            warn(
                f"{self.name}: {quoted(moved, 8)} were measured on different channels in different files, so "
                f"their values may not be comparable. {option('drop_columns')} leaves them out."
            )

    def pieces(self) -> Iterator[Piece]:
        return pieces_from_workers(self.parts(base.PIECE_BYTES))

    def parts(self, n_bytes: int | None = None) -> list[SourcePart]:
        plan = self._plan(n_bytes or 8 * base.PIECE_BYTES)
        return [
            SourcePart(partial(self._read, jobs), sum(job.file.n_events for job in jobs)) for jobs in plan
        ]

    def _plan(self, most_bytes: int) -> Iterator[list[FcsJob]]:
        """Work for tasks: whole files, about so many bytes at a time."""
        held: list[FcsJob] = []
        n_bytes = 0
        for bag, file, kept in zip(self.known_ids, self._files, self._kept, strict=True):
            folded = map(fold_name, file.markers)
            clocks = {self._clocks[name]: at for at, name in enumerate(folded) if name in self._clocks}
            held.append(FcsJob(bag, file, kept, clocks))
            n_bytes += 4 * file.n_events * len(file.channels)
            if n_bytes >= most_bytes:
                yield held
                held = []
                n_bytes = 0
        if held:
            yield held


def _detector(file: FcsFile, position: int) -> str:
    return fold_name(COMPENSATED.sub("", file.channels[position]))
