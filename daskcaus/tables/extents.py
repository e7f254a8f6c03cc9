"""How far the sheets of an .xlsx file reach. A sheet is loaded as a rectangle, empty cells and all."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from daskcaus.errors import InputError

# Each cell of the rectangle costs some 60 bytes while it is read.
MAX_SHEET_CELLS = 20_000_000
_DECLARED = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"')
_FILLED = re.compile(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*><(?!/)')
_BLOCK_BYTES = 1 << 20


def check_extents(file: IO[bytes], path: str, only: str | None) -> None:
    """Refuse a sheet, or any if none is named, that reaches too far. Other kinds of workbook pass."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        for name, member in _sheets(archive):
            if only in (None, name) and (corner := _far_corner(archive, member)):
                raise InputError(
                    f"{path}, sheet {name!r} has values as far as {corner}, which makes over "
                    f"{MAX_SHEET_CELLS:,} cells. If a stray cell lies there (Ctrl+End finds it), delete it; "
                    "otherwise save the table as CSV."
                )


def _sheets(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and the member that holds its cells."""
    index, links, members = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", archive.namelist()
    if index not in members or links not in members:
        return
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(links))}
    for sheet in ElementTree.fromstring(archive.read(index)).iterfind(".//{*}sheet"):
        target = next((targets.get(value, "") for key, value in sheet.items() if key.endswith("}id")), "")
        if (member := target[1:] if target.startswith("/") else f"xl/{target}") in members:
            yield sheet.get("name", ""), member


def _far_corner(archive: zipfile.ZipFile, member: str) -> str | None:
    with archive.open(member) as sheet:
        block = sheet.read(_BLOCK_BYTES)
        declared = _DECLARED.search(block)
        if declared and _number(declared[1]) * int(declared[2]) <= MAX_SHEET_CELLS:
            return None
        # The declared size counts cells that are only formatted, so the values must tell.
        column, row = b"A", 1
        while True:
            if cells := _FILLED.findall(block):
                column = max({column, *(letters for letters, _ in cells)}, key=_number)
                row = max(row, int(cells[-1][1]))
            if _number(column) * row > MAX_SHEET_CELLS:
                return f"{column.decode()}{row}"
            if not (more := sheet.read(_BLOCK_BYTES)):
                return None
            block = block[-200:] + more


def _number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
