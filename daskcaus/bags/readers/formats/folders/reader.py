"""Folders with a file per bag, as CLAM, TRIDENT and torchmil write them. Workers read the files."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from fsspec.archive import AbstractArchiveFileSystem

from daskcaus.bags.per_instance import COORDS, INSTANCE_LABEL
from daskcaus.bags.readers import base
from daskcaus.bags.readers.base import (
    BagReader,
    Piece,
    SourcePart,
    continued,
    per_bag_table_of,
)
from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.cluster import fan_out, fan_out_iter, require_visible
from daskcaus.errors import InputError
from daskcaus.storage import rows_per_shard
from daskcaus.tables.base import TableOptions, TableReader
from daskcaus.tables.cells import tidy
from daskcaus.tables.columnar import natural_order
from daskcaus.tables.files import absolute, entry_type, file_names, locate, stem_of, suffix_of
from daskcaus.tables.reading import open_table
from daskcaus.validation import quoted

from .files import BagFile, FileSlice, describe_file, read_label_file, read_slices

BAG_FILES = (".h5", ".hdf5", ".npy")
PICKLES = (".pt", ".pth", ".pkl", ".pickle")
_FILES_PER_TASK = 32
_FEATURE_FOLDER = re.compile(r"h5_files|(features?|feats|embeddings)(_.*)?", re.IGNORECASE)
_INSTANCE_LABEL_FOLDERS = ("inst_labels", "instance_labels", "patch_labels", "slice_labels")


class BagFiles(BagReader):
    knows_all_ids = True

    def __init__(self, path: str, settings: ReadSettings) -> None:
        self.name, paths = find_bag_files(path, BAG_FILES)
        self.known_ids = list(paths)
        _check_finished(self.name, paths)
        require_visible(next(iter(paths.values())))
        self._files = _without_batch_axes(map_files(describe_file, paths, "list files"))
        self._kept = self.choose_features(None, _common_width(self._files), settings)
        self._dtype = np.result_type(*(file.dtype for file in self._files if file.n_instances))

        is_torchmil = suffix_of(self._files[0].path) == ".npy" and suffix_of(path) != ".npy"
        self._root = _dataset_root(self.name) if is_torchmil else None
        self.label_folder = self._beside("labels", "bag_labels")
        folders = {
            COORDS: self._beside("coords"),
            INSTANCE_LABEL: settings.instance_labels or self._beside(*_INSTANCE_LABEL_FOLDERS),
        }
        self._column_files = {name: _npy_files(folder) for name, folder in folders.items() if folder}

    def _beside(self, *names: str) -> str | None:
        paths = [f"{self._root}/{name}" for name in names if self._root is not None]
        return next((path for path in paths if _files_by_id(path, (".npy",))), None)

    def skip_all_but(self, ids: Collection[str]) -> None:
        files = [
            file if bag in ids else file._replace(shape=(0, *file.shape[1:]))
            for bag, file in zip(self.known_ids, self._files, strict=True)
        ]
        if any(file.n_instances for file in files):  # Otherwise the error is to be about the ids.
            self._files = files

    def pieces(self) -> Iterator[Piece]:
        in_many_files = self._n_rows * 8 * _FILES_PER_TASK // len(self._files)
        return pieces_from_workers(
            self._parts(max(1, min(in_many_files, base.PIECE_BYTES // self._row_bytes)))
        )

    def parts(self) -> list[SourcePart]:
        fewest = min(self._n_rows * _FILES_PER_TASK // len(self._files), rows_per_shard(self._row_bytes))
        return self._parts(max(base.rows_per_part(self._n_rows, self._row_bytes), fewest))

    @property
    def _n_rows(self) -> int:
        return sum(file.n_instances for file in self._files)

    @property
    def _row_bytes(self) -> int:
        return len(self._kept) * self._dtype.itemsize

    def _parts(self, n_rows: int) -> list[SourcePart]:
        """Of so many rows each: several small files, or a part of a large one."""
        plan: list[list[FileSlice]] = [[]]
        room = n_rows
        for bag, file in zip(self.known_ids, self._files, strict=True):
            column_files = {name: paths[bag] for name, paths in self._column_files.items() if bag in paths}
            cuts = range(room or n_rows, file.n_instances, n_rows)
            for start, stop in pairwise([0, *cuts, file.n_instances]):
                if stop > start and not room:
                    plan.append([])
                    room = n_rows
                plan[-1].append(FileSlice(bag, file, start, stop, column_files))
                room -= stop - start
        read = partial(read_slices, kept=self._kept, dtype=self._dtype)
        return [SourcePart(partial(read, spans), sum(s.stop - s.start for s in spans)) for spans in plan]

    def per_bag_table(self) -> TableReader | None:
        """torchmil's splits.csv, which becomes metadata."""
        folders = [self._root, self._root.rpartition("/")[0]] if self._root else []
        if (splits := next(filter(entry_type, (f"{each}/splits.csv" for each in folders)), None)) is None:
            return None
        table = open_table(splits, TableOptions())
        if not {"bag_name", "split"} <= set(table.columns):
            return None
        cells = table.read().cells
        return per_bag_table_of(
            table.name, cells["bag_name"].to_pylist(), {"split": cells["split"].to_pylist()}
        )


def label_folder_table(folder: str) -> TableReader:
    """A folder with a .npy file of labels per bag, as a table."""
    paths = _npy_files(folder)
    labels = map_files(read_label_file, paths, "read labels")
    for path, row in zip(paths.values(), labels, strict=True):
        if len(row) != len(labels[0]) or not len(row):
            raise InputError(
                f"{path} holds {len(row)} labels, and {next(iter(paths.values()))} holds {len(labels[0])}. "
                "Give every bag the same labels."
            )
    names = ["label"] if len(labels[0]) == 1 else [f"label_{q}" for q in range(len(labels[0]))]
    table = per_bag_table_of(folder, list(paths), dict(zip(names, np.array(labels).T, strict=True)))
    table.row_word = "file"
    return table


def _without_batch_axes(files: list[BagFile]) -> list[BagFile]:
    """Encoders often save (1, n, d). Beside files of several images each, that is one image instead."""
    if any(len(file.shape) == 3 and file.shape[0] > 1 for file in files):
        return files
    return [file.without_batch_axis() for file in files]


def pieces_from_workers(parts: list[SourcePart]) -> Iterator[Piece]:
    """Each of the parts must be small, and read as a list."""
    read = fan_out_iter(operator.call, [(part.read,) for part in parts], stage="read files")
    return continued(chain.from_iterable(read))


def map_files(read: Callable[[str], Any], by_id: dict[str, str], stage: str) -> list[Any]:
    """Apply `read` to each file on the workers, several files to a task."""
    paths = list(by_id.values())
    batches = [paths[start : start + _FILES_PER_TASK] for start in range(0, len(paths), _FILES_PER_TASK)]
    results = fan_out(_read_each, [(read, batch) for batch in batches], stage=stage)
    return [result for batch in results for result in batch]


def _read_each(read: Callable[[str], Any], paths: list[str]) -> list[Any]:
    return [read(path) for path in paths]


def files_in(folder: str, suffixes: Sequence[str]) -> list[str]:
    """The folder's own files of those kinds, compressed or not, in natural order."""
    names = file_names(folder)
    # An operating system's files start with a dot, and Excel's locks with a tilde.
    names = [name for name in names if suffix_of(name) in suffixes and not name.startswith((".", "~$"))]
    root = absolute(folder)
    return [f"{root}/{name}" for name in sorted(names, key=lambda name: natural_order(stem_of(name)))]


def by_bag_id(paths: Sequence[str]) -> dict[str, str]:
    """A bag's id is its file's name, less the suffix."""
    files: dict[str, str] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        if re.search("[\ud800-\udfff]", name):
            raise InputError(f"{folder} has a file whose name is not UTF-8: {name!a}. Rename it.")
        if (bag := tidy(stem_of(name))) in files:
            raise InputError(f"{files[bag]} and {name} are both the bag {bag!r}. Move one away.")
        files[bag] = path
    return files


def _files_by_id(folder: str, suffixes: Sequence[str]) -> dict[str, str]:
    return by_bag_id(files_in(folder, suffixes))


def _npy_files(folder: str) -> dict[str, str]:
    if files := _files_by_id(folder, (".npy",)):
        return files
    raise InputError(f"{folder} is not a folder with a .npy file per bag. Check the path.")


def find_bag_files(path: str, suffixes: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The folder that has the features, at or below the path, and its files by bag id."""
    filesystem, location = locate(path)
    if (found := entry_type(path)) is None:
        raise InputError(f"{path} does not exist. Check the path.")
    if isinstance(filesystem, AbstractArchiveFileSystem):
        raise InputError(f"{path} lies in an archive, but workers read files of bags in place. Unpack it.")
    if found == "file":
        if suffix_of(path) in PICKLES:
            raise _pickle_error(path, absolute(path).rpartition("/")[0])
        return path, by_bag_id([absolute(path)])
    if files := _files_by_id(path, suffixes):
        return path, files
    below = [
        PurePosixPath(file.removeprefix(location).strip("/"))
        for file in filesystem.find(location, maxdepth=5)
    ]
    folders = sorted({str(file.parent) for file in below if suffix_of(file.name) in suffixes})
    folders = [name for name in folders if any(map(_FEATURE_FOLDER.fullmatch, name.split("/")))] or folders
    if len(folders) == 1:
        folder = f"{path.rstrip('/')}/{folders[0]}"
        return folder, _files_by_id(folder, suffixes)
    if folders:
        raise InputError(f"{path} has several folders of bags: {quoted(folders, 10)}. Name the one to read.")
    if any(suffix_of(file.name) == ".h5ad" for file in below):
        raise InputError(
            f"{path} holds .h5ad files. Name one, or join them with anndata.concat(..., label='sample')."
        )
    if any(file.suffix.lower() in PICKLES for file in below):
        raise _pickle_error(path, absolute(path))
    raise InputError(
        f"{path} has no .h5, .npy, .fcs or Parquet files, and no tables; "
        f"it has {quoted(sorted(map(str, below))) or 'nothing'}. "
        "Name a folder with a file per bag, or the file that holds the instances."
    )


def _pickle_error(path: str, folder: str) -> InputError:
    nearby = [folder, f"{folder.rpartition('/')[0]}/h5_files"]
    found = next((place for place in nearby if _files_by_id(place, (".h5",))), None)
    advice = (
        f"Read the .h5 files in {found} instead."
        if found
        else "Use the .h5 files that CLAM and TRIDENT also write, or save each bag with numpy.save."
    )
    return InputError(
        f"{path}: .pt and .pkl files are pickles, which can run code, so they are never loaded. {advice}"
    )


def _dataset_root(folder: str) -> str:
    """The folder that holds labels/ and coords/ beside features/ or features/features_<encoder>/."""
    parent = absolute(folder).rpartition("/")[0]
    above, _, name = parent.rpartition("/")
    return above if name.lower() == "features" else parent


def _check_finished(folder: str, paths: dict[str, str]) -> None:
    locks = _files_by_id(folder, (".lock",))
    if locked := [name for name in locks if name.rpartition(".")[0] in paths]:
        raise InputError(
            f"{folder} has files that a .lock marks as unfinished: {quoted(locked)}. Wait for the "
            "extraction to end, or move those files away, or delete the locks if the files are complete."
        )
    parent, _, name = absolute(folder).rpartition("/")
    tensors = _files_by_id(f"{parent}/pt_files", (".pt",)) if name == "h5_files" else {}
    if tensors and (lacking := [bag for bag in paths if bag not in tensors]):
        raise InputError(
            f"{folder}: {quoted(lacking)} may be incomplete, since the .pt that CLAM writes last is missing. "
            "Extract those slides again or, if they are complete, move pt_files away."
        )


def _common_width(files: list[BagFile]) -> int:
    filled = [file for file in files if file.n_instances]
    if not filled:
        raise InputError(f"Every file is an empty bag, such as {files[0].path}. Extract the features again.")
    width, n_usual = Counter(file.width for file in filled).most_common(1)[0]
    if odd := next((file for file in filled if file.width != width), None):
        usual = next(file for file in filled if file.width == width)
        raise InputError(
            f"{odd.path} has shape {odd.shape}, but {n_usual:,} of the {len(filled):,} files have {width} "
            f"features, such as {usual.path} with shape {usual.shape}. Keep each encoder's features apart."
        )
    return width
