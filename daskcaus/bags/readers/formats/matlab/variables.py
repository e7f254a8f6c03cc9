"""Finding the bags, labels and names among the variables of a MATLAB file."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.bags.readers.labels.values import as_binary
from daskcaus.errors import InputError
from daskcaus.tables.names import option
from daskcaus.validation import quoted

from .loading import OPAQUE, TOO_LARGE, as_array, matrices_in, texts_in

_SPLIT = re.compile(
    r"train(?:ing)?|test(?:ing)?|valid(?:ation)?|(?<![a-z])(?:val|trn|tst)|(?<=[xy_])(?:tr|te)$"
)
_SPLIT_ORDER = {"tr": "train", "va": "validation", "te": "test", "ts": "test"}
_BAGS = re.compile(r"(.*_)?(bags?|x|data|instances?|inst|features?|feats?|)")
_LABELS = re.compile(r"(bag_?)?(targets?|labels?|y|class(es)?|gt)")
_INSTANCE_LABELS = re.compile(r"y|inst(ance)?_?(labels?|targets?)")
_IDS = re.compile(r"(bag_?)?(names?|ids?)")
_OWNERS = re.compile(r"(mil_?)?bags?_?(ids?|idx|index|nr|number|names?)?")
_LABEL_NAMES = re.compile(r"(class|label|target)_?names?|classes")


@dataclass
class Part:
    """The bags of one variable, such as those for training."""

    split: str
    bags: list[NDArray]
    labels: NDArray | None = None  # 2-D, lying either way
    instance_labels: list[NDArray] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    instances_in: str | None = None  # where the form of the file settles it


def _split_and_role(name: str) -> tuple[str, str]:
    """``data.train_bags`` gives "train" and "bags"."""
    *outer, _ = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().split(".")
    # The innermost part decides. Above the variable only whole words count: "latest" is no test set.
    words = [word for each in reversed(outer) for word in re.split(r"[^a-z]+|set|data", each)]
    found = _SPLIT.search(name.lower().rpartition(".")[2]) or next(
        filter(None, map(_SPLIT.fullmatch, words)), None
    )
    role = _SPLIT.sub("", name.lower().rpartition(".")[2]).strip("_")
    return _SPLIT_ORDER[found[0][:2]] if found else "", role


def _stacked(cell: NDArray) -> NDArray | None:
    """Labels that are held in a cell per bag, as a matrix with a row per bag."""
    items = matrices_in(cell)
    if items is None:
        is_text = cell.size == max(cell.shape) and all(as_array(item).dtype.kind == "U" for item in cell.flat)
        return np.array(texts_in(cell), object)[:, None] if is_text else None
    sizes = {item.size for item in items}
    return np.array([item.ravel() for item in items]) if len(sizes) == 1 and sizes != {0} else None


def chosen_variables(variables: dict[str, NDArray], chosen: str | None, path: str) -> dict[str, NDArray]:
    """The fields of the chosen struct, or the chosen variable and those beside it that are not bags."""
    if chosen is None:
        return variables
    if inside := {name: value for name, value in variables.items() if name.startswith(f"{chosen}.")}:
        return inside
    if chosen not in variables:
        raise InputError(
            f"{path} has no variable {chosen!r}, which {option('variable')} asks for. "
            f"It has {quoted(variables, 12) or 'none'}."
        )
    prefix, split = chosen.rpartition(".")[0], _split_and_role(chosen)[0]
    beside = {
        name: value
        for name, value in variables.items()
        if name.rpartition(".")[0] == prefix
        and _split_and_role(name)[0] in ("", split)
        and _describes_bags(name, value)
    }
    return beside | {chosen: variables[chosen]}


def _describes_bags(name: str, value: NDArray) -> bool:
    role = _split_and_role(name)[1]
    is_owners = _OWNERS.fullmatch(role) and value.dtype.kind not in "OV"
    return bool(is_owners) or any(
        each.fullmatch(role) for each in (_LABELS, _INSTANCE_LABELS, _IDS, _LABEL_NAMES)
    )


def find_parts(variables: dict[str, NDArray], path: str) -> list[Part]:
    """All the bags: one part, or the training, validation and test parts in that order."""
    by_split: dict[str, dict[str, NDArray]] = {split: {} for split in ("", "train", "validation", "test")}
    for name, value in variables.items():
        by_split[_split_and_role(name)[0]][name] = value
    unsplit = by_split.pop("")
    for by_name_only in (True, False):
        if whole := _part("", unsplit, path, by_name_only):
            return [whole]
        if parts := [
            part for split, own in by_split.items() if (part := _part(split, own, path, by_name_only))
        ]:
            return parts
    for name, value in variables.items():
        if value.dtype.kind == "U" and value.shape == () and value.item() in (OPAQUE, TOO_LARGE):
            raise InputError(
                f"{path} has no bags that can be read: {'a variable' if name == 'None' else repr(name)} is "
                f"{value.item()}. In MATLAB, save them as a cell array of matrices, or export a table as CSV."
            )
    found = quoted((f"{name} ({'x'.join(map(str, value.shape))})" for name, value in variables.items()), 12)
    raise InputError(
        f"{path} has no cell array of bags, each a matrix of numbers. It has {found or 'no variables'}. "
        "Save the bags as a cell array named 'bags', beside a matrix named 'labels'."
    )


def _part(split: str, variables: dict[str, NDArray], path: str, by_name_only: bool) -> Part | None:
    roles = {name: _split_and_role(name)[1] for name in variables}
    candidates = {
        name: part
        for name, value in variables.items()
        if not _describes_bags(name, value)
        and (_BAGS.fullmatch(roles[name]) or not by_name_only)
        and (part := _bags_in(value, split) or _bags_by_owner(value, variables, split))
        and (by_name_only or any(bag.size for bag in part.bags))
    }
    if len(candidates) > 1:
        raise InputError(
            f"{path} has several sets of bags: {quoted(candidates)}. Choose with {option('variable')}."
        )
    for name, part in candidates.items():
        return _attach_labels_and_ids(
            part, [(roles[other], variables[other]) for other in variables if other != name]
        )
    return None


def _bags_by_owner(instances: NDArray, variables: dict[str, NDArray], split: str) -> Part | None:
    """One matrix of all the instances, beside a vector that names each one's bag, as PRTools has it."""
    if instances.dtype.kind not in "biuf" or instances.ndim != 2 or min(instances.shape) < 2:
        return None
    by_role = {_split_and_role(name)[1]: value for name, value in variables.items()}
    vectors = {role: value for role, value in by_role.items() if value.size == max(value.shape, default=0)}
    owners = next(
        (v for role, v in vectors.items() if _OWNERS.fullmatch(role) and v.size in instances.shape), None
    )
    if owners is None:
        return None
    codes, ids = pd.factorize(np.array(texts_in(owners), object))
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    instances = instances if len(instances) == len(codes) else instances.T
    part = Part(split, [instances[each] for each in rows], ids=list(ids), instances_in="rows")
    for role, value in vectors.items():
        if (
            (role == "nlab" or _LABELS.fullmatch(role))
            and value.dtype.kind in "biuf"
            and value.size == len(codes)
        ):
            labels = _as_flags(value.ravel(), by_role.get("lablist")) if role == "nlab" else value.ravel()
            part.labels = np.array([[labels[each].max()] for each in rows])
    return part


def _as_flags(numbers: NDArray, names: NDArray | None) -> NDArray:
    """PRTools numbers its classes from 1, and keeps their names, such as "positive", in a list."""
    while names is not None and names.dtype == object and names.size:
        names = as_array(names.flat[0])
    flags = [as_binary(name) for name in texts_in(names)] if names is not None else []
    if not flags or None in flags or not np.isin(numbers, range(len(flags) + 1)).all():
        return numbers
    return np.array([np.nan, *flags])[numbers.astype(int)]


def _bags_in(value: NDArray, split: str) -> Part | None:
    if value.dtype == object and value.size and all(as_array(item).dtype.names for item in value.flat):
        items = [as_array(item).ravel() for item in value.flat]
        if len({item.dtype for item in items}) == 1:
            value = np.concatenate(items)
    if value.dtype.names:  # a struct per bag
        fields = [(name.lower(), _field(value, name)) for name in value.dtype.names]
        bags = next(
            (found for name, cell in fields if _BAGS.fullmatch(name) and (found := matrices_in(cell))), None
        )
        return _attach_labels_and_ids(Part(split, bags), fields) if bags else None
    if bags := matrices_in(value):
        return Part(split, bags)
    # A row per bag: the bag, its label, perhaps instance labels.
    if value.dtype == object and value.ndim == 2:
        for cells in (value, value.T):
            if cells.shape[1] in (2, 3) and (bags := matrices_in(cells[:, 0])) and _is_labels(cells[:, 1]):
                truths = matrices_in(cells[:, 2]) if cells.shape[1] == 3 else None
                return Part(split, bags, _stacked(cells[:, 1]), truths or [])
    return None


def _field(structs: NDArray, name: str) -> NDArray:
    """A cell per struct. In version 7.3, a field of one size throughout comes as a single array."""
    return np.fromiter(structs.ravel()[name], object)


def _is_labels(cell: NDArray) -> bool:
    return all(1 in as_array(item).shape for item in cell) and _stacked(cell) is not None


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
            part.instance_labels = matrices_in(value) or []
        elif _IDS.fullmatch(role) and is_per_bag and not part.ids:
            part.ids = texts_in(value)
    return part


def label_names(variables: dict[str, NDArray], n_labels: int) -> list[str] | None:
    for name, value in variables.items():
        is_names = _LABEL_NAMES.fullmatch(_split_and_role(name)[1]) and value.dtype.kind in "OU"
        if is_names and len(names := texts_in(value)) == n_labels == len(set(names) - {""}):
            return names
    return None
