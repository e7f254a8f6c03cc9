"""C4.5 as multi-instance sets use it: a row is a bag's id, an instance's id, features, and the class."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from daskcaus.bags.readers.settings import ReadSettings
from daskcaus.errors import InputError
from daskcaus.tables.files import entry_type, open_text
from daskcaus.tables.layout import Row, unique_names
from daskcaus.validation import shorten

from .long_table.declared import TextRows, open_declared
from .long_table.reader import LongTable

_COMMENT = re.compile(r"(//|\|).*")
_CLASS = "class"


def is_c45(path: str) -> bool:
    """Other kinds of table are called .data too, but have no .names file."""
    suffix = PurePath(path).suffix
    if suffix != ".data":
        return suffix == ".names"
    return entry_type(path.removesuffix(".data") + ".names") == "file"


def open_c45(path: str, settings: ReadSettings) -> LongTable:
    stem, encoding = path.rpartition(".")[0], settings.table.encoding
    kinds = _attributes(f"{stem}.names", encoding)
    columns = unique_names([*(name for name, _ in kinds), _CLASS], f"{stem}.names")
    table = TextRows(f"{stem}.data", columns, lambda: _rows(f"{stem}.data", encoding))
    # The second attribute is the instance's id, unless it is declared as a measurement.
    numeric = [
        name
        for position, (name, (_, kind)) in enumerate(zip(columns, kinds, strict=False))
        if kind.startswith("continuous") or (position > 1 and re.fullmatch(r"[-+\d.,\s]+", kind))
    ]
    return open_declared(table, settings, numeric, [columns[-1]])


def _lines(path: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if text := _COMMENT.sub("", line).strip():
                yield number, text


def _attributes(path: str, encoding: str | None) -> list[tuple[str, str]]:
    """Each attribute's name and declaration. A long list of values may go on over several lines."""
    attributes: list[tuple[str, str]] = []
    is_open, n_lines = False, 0
    for number, text in _lines(path, encoding):
        name, colon, kind = text.partition(":")
        if colon and n_lines:
            attributes.append((name.strip(), kind.strip().lower()))
        elif colon or (n_lines and not is_open):
            expected = "'name: values.'" if n_lines else "the classes, such as '0,1.'"
            raise InputError(f"{path}, line {number} has {shorten(text)!r}, where C4.5 has {expected}")
        is_open, n_lines = not text.endswith("."), n_lines + 1
    if len(attributes) < 2:
        raise InputError(
            f"{path} must declare the classes, a bag's id and the features. It may be cut short."
        )
    return attributes


def _rows(path: str, encoding: str | None) -> Iterator[Row]:
    for number, text in _lines(path, encoding):
        cells = text.removesuffix(".").split(",")
        if not cells[-1].strip():
            raise InputError(f"{path}, line {number} has no class at its end. The file may be cut short.")
        yield Row(number, cells)
