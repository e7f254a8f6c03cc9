"""Finding the bags, labels and names among the variables of a MATLAB file."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from daskcaus.errors import DaskcausError, InputError
from daskcaus.tables.cells import number_text, tidy
from daskcaus.tables.files import open_bytes
from daskcaus.validation import quoted

_SPLIT = re.compile(
    r"train(?:ing)?|test(?:ing)?|valid(?:ation)?|(?<![a-z])(?:val|trn|tst)|(?<=[xy_])(?:tr|te)$"
)
_SPLIT_ORDER = {"tr": "train", "va": "validation", "te": "test", "ts": "test"}
_BAGS = re.compile(r"(.*_)?(bags?|x|data|instances?|inst|features?|feats?|)")
_LABELS = re.compile(r"(bag_?)?(targets?|labels?|y|class(es)?|gt)")
_INSTANCE_LABELS = re.compile(r"y|inst(ance)?_?(labels?|targets?)")
_IDS = re.compile(r"(bag_?)?(names?|ids?)")
_LABEL_NAMES = re.compile(r"(class|label|target)_?names?|classes")


@dataclass
class Part:
    """The bags of one variable, such as those for training."""

    split: str
    bags: list[NDArray]
    labels: NDArray | None = None  # 2-D, lying either way
    instance_labels: list[NDArray] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)


def load_variables(path: str) -> dict[str, NDArray]:
    """Every variable, with those inside structs under dotted names."""
    import scipy.io

    with open_bytes(path) as file:
        try:
            contents = scipy.io.loadmat(file)
        except NotImplementedError:
            contents = _load_hdf5(file, path)
        except DaskcausError:
            raise
        except Exception as error:  # A damaged file fails in many ways inside SciPy.
            raise InputError(
                f"{path} is damaged, cut short or not a MATLAB file ({error}). Copy it again."
            ) from error
    return dict(_flattened({name: value for name, value in contents.items() if not name.startswith("__")}))


def _load_hdf5(file: IO[bytes], path: str) -> dict[str, Any]:
    import hdf5storage

    try:
        with tempfile.TemporaryDirectory(prefix="daskcaus-") as folder:
            local = Path(path)
            if not local.is_file():  # hdf5storage opens only local files, by name.
                file.seek(0)
                (local := Path(folder, "copy.mat")).write_bytes(file.read())
            return hdf5storage.loadmat(str(local), appendmat=False)
    except Exception as error:  # It passes on h5py's errors, which are of many kinds.
        raise InputError(
            f"{path} is a MATLAB 7.3 file that can't be read ({error}). It may hold only cells, structs "
            "and full matrices. In MATLAB, load it and save it again with save(name, '-v7')."
        ) from error


def _flattened(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray]]:
    for name, value in variables.items():
        value = _array(value)
        while value.dtype == object and value.size == 1 and _array(value.flat[0]).dtype.kind in "OV":
            value = _array(value.flat[0])
        if value.dtype.names and value.size == 1:
            yield from _flattened({key: value.flat[0][key] for key in value.dtype.names}, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _array(value: Any) -> NDArray:
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def _split_and_role(name: str) -> tuple[str, str]:
    """``data.train_bags`` gives "train" and "bags"."""
    found = _SPLIT.search(name.lower())
    last = _SPLIT.sub("", name.lower().rpartition(".")[2]).strip("_")
    return _SPLIT_ORDER[found[0][:2]] if found else "", last


def _matrices(cell: NDArray) -> list[NDArray] | None:
    """The contents of a row or column of cells, if all are matrices of numbers."""
    if cell.dtype != object or not cell.size or cell.size != max(cell.shape, default=0):
        return None
    items = [_array(item) for item in cell.flat]
    are_matrices = all(item.ndim == 2 and (item.dtype.kind in "biuf" or not item.size) for item in items)
    return items if are_matrices else None


def _texts(value: NDArray) -> list[str]:
    def text(item: Any) -> str:
        item = _array(item)
        if item.dtype.kind in "biuf":
            return number_text(item.flat[0]) if item.size == 1 else ""
        return tidy("".join(map(str, item.flat)))

    return [text(item) for item in value.flat]


def _stacked(cell: NDArray) -> NDArray | None:
    """Labels that are held in a cell per bag, as a matrix with a row per bag."""
    items = _matrices(cell)
    if items is None:
        is_text = cell.size == max(cell.shape) and all(_array(item).dtype.kind == "U" for item in cell.flat)
        return np.array(_texts(cell), object)[:, None] if is_text else None
    sizes = {item.size for item in items}
    return np.array([item.ravel() for item in items]) if len(sizes) == 1 and sizes != {0} else None


def find_parts(variables: dict[str, NDArray], path: str) -> list[Part]:
    """All the bags: one part, or the training, validation and test parts in that order."""
    by_split: dict[str, dict[str, NDArray]] = {split: {} for split in ("", "train", "validation", "test")}
    for name, value in variables.items():
        by_split[_split_and_role(name)[0]][name] = value
    if whole := _part("", by_split.pop(""), path, by_name_only=any(by_split.values())):
        return [whole]
    parts = [part for split, own in by_split.items() if (part := _part(split, own, path, by_name_only=True))]
    if parts:
        return parts
    if whole := _part("", {n: v for n, v in variables.items() if not _split_and_role(n)[0]}, path, False):
        return [whole]
    found = quoted((f"{name} ({'x'.join(map(str, value.shape))})" for name, value in variables.items()), 12)
    raise InputError(
        f"{path} has no cell array of bags, each a matrix of numbers. It has {found or 'no variables'}. "
        "Save the bags as a cell array named 'bags', beside a matrix named 'labels'."
    )


def _part(split: str, variables: dict[str, NDArray], path: str, by_name_only: bool) -> Part | None:
    roles = {name: _split_and_role(name)[1] for name in variables}
    others = (_LABELS, _INSTANCE_LABELS, _IDS)
    candidates = {
        name: part
        for name, value in variables.items()
        if not any(pattern.fullmatch(roles[name]) for pattern in others) and (part := _bags_in(value, split))
    }
    names = [name for name in candidates if _BAGS.fullmatch(roles[name])]
    names = names or ([] if by_name_only else list(candidates))
    if len(names) > 1:
        raise InputError(f"{path} has several sets of bags: {quoted(names)}. Save one to a file of its own.")
    if not names:
        return None
    part = candidates[names[0]]
    _attach_labels_and_ids(
        part, [(roles[name], value) for name, value in variables.items() if name != names[0]]
    )
    return part


def _bags_in(value: NDArray, split: str) -> Part | None:
    if value.dtype == object and value.size and all(_array(item).dtype.names for item in value.flat):
        items = [_array(item).ravel() for item in value.flat]
        if len({item.dtype for item in items}) == 1:
            value = np.concatenate(items)
    if value.dtype.names:  # a struct per bag
        fields = [(name.lower(), _field(value, name)) for name in value.dtype.names]
        bags = next(
            (found for name, cell in fields if _BAGS.fullmatch(name) and (found := _matrices(cell))), None
        )
        return _attach_labels_and_ids(Part(split, bags), fields) if bags else None
    if bags := _matrices(value):
        return Part(split, bags)
    # A row per bag: the bag, its label, perhaps instance labels.
    if value.dtype == object and value.ndim == 2:
        for cells in (value, value.T):
            if cells.shape[1] in (2, 3) and (bags := _matrices(cells[:, 0])) and _is_labels(cells[:, 1]):
                truths = _matrices(cells[:, 2]) if cells.shape[1] == 3 else None
                return Part(split, bags, _stacked(cells[:, 1]), truths or [])
    return None


def _field(structs: NDArray, name: str) -> NDArray:
    """A cell per struct. In version 7.3, a field of one size throughout comes as a single array."""
    return np.fromiter(structs.ravel()[name], object)


def _is_labels(cell: NDArray) -> bool:
    return all(1 in _array(item).shape for item in cell) and _stacked(cell) is not None


def _attach_labels_and_ids(part: Part, variables: list[tuple[str, NDArray]]) -> Part:
    """Give the bags the labels, instance labels and ids that stand beside them."""
    # A matrix comes first, so that a cell named y beside a matrix named Y is taken for instance labels.
    for role, value in sorted(variables, key=lambda variable: variable[1].dtype == object):
        is_per_bag = value.size == len(part.bags)
        if _LABELS.fullmatch(role) and part.labels is None:
            if value.dtype.kind in "biuf" and value.ndim == 2 and value.size:
                part.labels = value
            elif value.dtype == object and is_per_bag:
                part.labels = _stacked(value)
            if part.labels is not None:
                continue
        if _INSTANCE_LABELS.fullmatch(role) and is_per_bag:
            part.instance_labels = _matrices(value) or []
        elif _IDS.fullmatch(role) and is_per_bag:
            part.ids = _texts(value)
    return part


def label_names(variables: dict[str, NDArray], n_labels: int) -> list[str] | None:
    for name, value in variables.items():
        is_names = _LABEL_NAMES.fullmatch(_split_and_role(name)[1]) and value.dtype.kind in "OU"
        if is_names and len(names := _texts(value)) == n_labels == len(set(names) - {""}):
            return names
    return None
