"""Excel and OpenDocument workbooks. Cells become text, so that they are read as a CSV's are."""

import re
import zipfile
from collections.abc import Collection, Iterator
from typing import IO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, MemoryTable, TableOptions
from daskcaus.tables.cells import number_text, tidy
from daskcaus.tables.files import open_bytes, suffix_of
from daskcaus.tables.layout import Row, find_layout, without_total
from daskcaus.tables.names import match_column, warn
from daskcaus.validation import quoted

# A sheet is loaded as a rectangle, empty cells and all, and each costs some 60 bytes while it is read.
MAX_SHEET_CELLS = 20_000_000
_DECLARED = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d+)"')
_FILLED = re.compile(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*><(?!/)')
_BLOCK_BYTES = 1 << 20
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Range = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell's row and column, from 0


class ExcelTable(MemoryTable):
    def __init__(self, path: str, options: TableOptions) -> None:
        self.name, self.options = path, options
        try:
            with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
                chosen = self._named_sheet(workbook)
                check_extents(file, path, chosen)
                sheet = workbook.get_sheet_by_name(chosen or self._largest_sheet(workbook))
                values = sheet.to_python(skip_empty_area=False)
                is_ods = suffix_of(path) == ".ods" and sheet.merged_cell_ranges is None
                merged = list(_merged_ranges(file, sheet.name)) if is_ods else sheet.merged_cell_ranges or []
        except (CalamineError, ElementTree.ParseError) as error:
            raise InputError(
                f"{path} is empty, damaged, protected by a password or no workbook ({error}). Save it again."
            ) from error
        rows = [Row(line, [_text(value) for value in row]) for line, row in enumerate(values, 1)]
        rows = [row for row in rows if any(row.cells)]
        head = [Row(row.line, [tidy(cell) for cell in row.cells]) for row in rows[:SAMPLE_ROWS]]
        layout = find_layout(head, self)
        body = [row for row in rows if row.line >= layout.first_line]
        _fill_merged({row.line: row.cells for row in body}, merged)
        for row in body[SAMPLE_ROWS // 2 :]:
            if row.filled - layout.columns.keys():
                raise InputError(
                    f"{self.place(row.line)} has a value in a column with no name. Name or clear it."
                )
        super().__init__(path, layout.batch(body))

    def batches(self, numbers: Collection[str] = (), decimal: str = ".") -> Iterator[Batch]:
        return without_total(super().batches(), self)

    def _named_sheet(self, workbook: CalamineWorkbook) -> str | None:
        if self.options.sheet is None:
            return None
        if name := match_column(self.options.sheet, _sheet_names(workbook)):
            return name
        raise InputError(
            f"{self.name} has no sheet {self.options.sheet!r}. "
            f"Set {self.options.option_name('sheet')} to one of {quoted(_sheet_names(workbook), 20)}."
        )

    def _largest_sheet(self, workbook: CalamineWorkbook) -> str:
        sheets = map(workbook.get_sheet_by_name, _sheet_names(workbook))
        sizes = {sheet.name: sheet.height * sheet.width for sheet in sheets if sheet.height}
        if not sizes:
            raise InputError(f"{self.name} is empty. Export it again.")
        largest = max(sizes, key=sizes.__getitem__)
        if others := [name for name in sizes if name != largest]:
            warn(
                f"{self.name}: read the largest sheet, {largest!r}, and not {quoted(others)}. "
                f"{self.options.option_name('sheet')} picks another."
            )
        return largest


def _sheet_names(workbook: CalamineWorkbook) -> list[str]:
    return [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _merged_ranges(file: IO[bytes], sheet: str) -> Iterator[Range]:
    """Those of an OpenDocument sheet. calamine reports them only for Excel's formats."""
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        row = 0
        is_wanted = False
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if element.tag == f"{_TABLE}table":
                is_wanted = element.get(f"{_TABLE}name") == sheet
            elif element.tag == f"{_TABLE}table-row" and event == "end":
                if is_wanted:
                    yield from _starting_in(element, row)
                    row += _count(element, "rows-repeated")
                element.clear()


def _starting_in(cells: ElementTree.Element, row: int) -> Iterator[Range]:
    column = 0
    for cell in cells:
        if (height := _count(cell, "rows-spanned")) > 1:
            yield (row, column), (row + height - 1, column + _count(cell, "columns-spanned") - 1)
        column += _count(cell, "columns-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _fill_merged(by_line: dict[int, list[str]], merged: list[Range]) -> None:
    """A cell that is merged over several rows holds for each of them. The ranges count from 0."""
    last = max(by_line, default=0)
    for (top, left), (bottom, _) in merged:
        if left < len(first := by_line.get(top + 1, [])):
            for line in by_line.keys() & range(top + 2, min(bottom + 1, last) + 1):
                by_line[line][left] = first[left]


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value) if str(value).strip() else ""
    text = number_text(value)
    # A further zero keeps a true 1.234 from being read as a thousand and more.
    return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text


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
