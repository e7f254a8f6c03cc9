"""Excel and OpenDocument workbooks. Cells become text, so that they are read as a CSV's are."""

import re
from collections.abc import Collection, Iterator

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, Batch, MemoryTable, TableOptions
from daskcaus.tables.cells import number_text, tidy
from daskcaus.tables.extents import check_extents
from daskcaus.tables.files import open_bytes
from daskcaus.tables.layout import Row, find_layout
from daskcaus.tables.names import match_column, warn
from daskcaus.tables.totals import without_total
from daskcaus.validation import quoted


class ExcelTable(MemoryTable):
    def __init__(self, path: str, options: TableOptions) -> None:
        self.name, self.options = path, options
        try:
            with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
                chosen = self._named_sheet(workbook)
                check_extents(file, path, chosen)
                sheet = workbook.get_sheet_by_name(chosen or self._largest_sheet(workbook))
                values, merged = sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or []
        except CalamineError as error:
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


def _fill_merged(
    by_line: dict[int, list[str]], merged: list[tuple[tuple[int, int], tuple[int, int]]]
) -> None:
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
