"""Which columns may place an instance, or name its image, as far as their names tell."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from daskcaus.errors import InputError
from daskcaus.tables.names import name_words, option, require_column
from daskcaus.validation import quoted

from .readers.column_names import spatial

# How x, y and z may be spelled within a name.
_SPELLINGS = [("x", "y", "z"), ("col", "row", "plane"), ("column", "row", "plane"), ("left", "top", "front")]
_SPELLINGS += [("longitude", "latitude", "-"), ("long", "lat", "-"), ("lon", "lat", "-"), ("lng", "lat", "-")]
_NUMBERED = re.compile(r"(coord(inate)?s?|(x_)?spatial|pos(itions?)?|(.+_)?centroid)_?(?P<first>[01])")
_GLOBAL = r"(^|_)(global|fullres|slide)(_|$)"
# The first that a name matches gives its rank. The least wins.
_RANKS = [
    (r"intensity|weighted|feret|^metadata|stage", 6),
    (r"local|within|array|grid|^(col|column|left)$", 5),
    (r"min|max|box|^bx$", 4),
    (_GLOBAL, 0),
    (r"^coords_0$", 1),
    (r"cent(er|re|roid)|^x(_x)?$", 2),
    (r"", 3),
]
_ID = r"(_?(id|name|no|nr|num|number|idx|index))?"
_IMAGE = (
    r"image|img|slide|wsi|scan|section|library|sample|specimen|biopsy|core|tma|file|acquisition|well|plate"
)
_TILE = r"fov|field|field_of_view|tile|site"
_IMAGE_NAME = re.compile(rf"(metadata_|tma_|tissue_)?({_IMAGE}){_ID}")
_TILE_NAME = re.compile(rf"(metadata_)?({_TILE}){_ID}")
_PART_NAME = re.compile(rf"(metadata_|tissue_)?(roi|region|spot|slice|batch|frame|time_?point){_ID}")


@dataclass(frozen=True)
class Axes:
    """The columns whose mean is each coordinate: one, or the two edges of a box."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    z: tuple[str, ...] = ()

    @property
    def each(self) -> list[tuple[str, ...]]:
        return [axis for axis in (self.x, self.y, self.z) if axis]

    @property
    def columns(self) -> list[str]:
        return [name for axis in self.each for name in axis]

    @property
    def rank(self) -> int:
        return next(rank for pattern, rank in _RANKS if re.search(pattern, name_words(self.x[0])))

    @property
    def is_geographic(self) -> bool:
        return re.fullmatch(r"(.+_)?lat(itude)?(_deg(rees)?)?", name_words(self.y[0])) is not None


def named_axes(names: Sequence[str], columns: Sequence[str]) -> Axes:
    """Those that `position_columns` asks for. One name may stand for a column of vectors."""
    chosen = []
    for name in names:
        spread = [column for column in columns if column.startswith(f"{name}[")]
        chosen += spread or [require_column(name, columns, "The collection", "position_columns")]
    if len(set(chosen)) not in (2, 3):
        raise InputError(
            f"{option('position_columns')} must give x, y and any z, but gives {quoted(chosen)}."
        )
    axes = Axes(*((name,) for name in dict.fromkeys(chosen)))
    swapped = Axes(axes.y, axes.x, axes.z)
    return swapped if swapped.is_geographic else axes


def likely_axes(columns: Sequence[str]) -> list[Axes]:
    numbered = {name_words(name): name for name in columns}
    by_words = {name_words(name): name for name in spatial(columns)}
    found = list(_numbered_axes(numbered))

    def with_far_edge(words: str) -> tuple[str, ...]:
        edges = dict.fromkeys([words, words.replace("min", "max")])
        return tuple(by_words[edge] for edge in edges if edge in by_words)

    for words in by_words:
        names = next((names for names in _respellings(words) if names[1] in by_words), None)
        if names and not (words.replace("max", "min") != words and words.replace("max", "min") in by_words):
            found.append(Axes(*map(with_far_edge, names)))
    return found


def _respellings(words: str) -> Iterator[list[str]]:
    """A name, as that of an x, and what its y and z would be called."""
    for axes in _SPELLINGS:
        for match in re.finditer(axes[0], words):
            yield [words[: match.start()] + axis + words[match.end() :] for axis in axes]
        if axes[0] in words:
            yield [words.replace(axes[0], axis) for axis in axes]


def _numbered_axes(by_words: dict[str, str]) -> Iterator[Axes]:
    for words in by_words:
        if not (match := _NUMBERED.fullmatch(words)):
            continue
        family = [f"{words[:-1]}{number}" for number in range(10) if f"{words[:-1]}{number}" in by_words]
        if family[0] == words and len(family) in (2, 3):
            # scikit-image's centroid-0 is the plane or the row.
            order = family[::-1] if "centroid" in match[1] else family
            yield Axes(*((by_words[each],) for each in order))


def likely_images(columns: Sequence[str]) -> list[str]:
    """The surest first."""
    patterns = (_IMAGE_NAME, _PART_NAME, _TILE_NAME)
    return [name for pattern in patterns for name in columns if pattern.fullmatch(name_words(name))]


def surely_names_images(name: str) -> bool:
    return _IMAGE_NAME.fullmatch(name_words(name)) is not None


def is_spanned_by(name: str, axes: Axes) -> bool:
    """Whether a column numbers fields of view, and the coordinates say that they run across those."""
    return bool(_TILE_NAME.fullmatch(name_words(name)) and re.search(_GLOBAL, name_words(axes.x[0])))


def are_ids(values: Iterable[object]) -> bool:
    """As ``reg001`` and ``B`` are, and ``stroma`` is not."""
    return all(re.search(r"\d|^.?$", str(value)) for value in values)
