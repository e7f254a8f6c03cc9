"""Tables for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def printable(value: Any) -> str:
    if isinstance(value, float):
        return "-" if value != value else f"{value:.3f}"
    # A name from a file must not be able to send control codes to the terminal.
    return text if (text := str(value)).isprintable() else repr(text)


def aligned(frame: pd.DataFrame) -> str:
    """Columns of text to the left and of numbers to the right, without the index."""
    columns = []
    for name, column in frame.items():
        cells = [printable(value) for value in [name, *column.tolist()]]
        width, pad = max(map(len, cells)), str.rjust if column.dtype.kind in "iuf" else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
