"""The text of single cells: tidying it on the way in, and keeping it from running as a formula."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@\t\r]"
# Joiners shape Persian words and emoji, so they go only from the ends.
_PADDING = " \t\r\n\0\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
# Soft hyphens, marks of writing direction, and spaces of no width.
_INVISIBLE = re.compile(r"[\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]")
_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f\u3000]")


def escape_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")


def visible(text: str) -> str:
    """The text without padding, or the marks that come along unseen when it is pasted."""
    if not text.isascii():
        text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))
    return text.strip(_PADDING)


def tidy(text: str) -> str:
    """Keep what is `visible`, settle how accents are encoded, and undo `escape_formulas`."""
    text = unicodedata.normalize("NFC", visible(text))
    return text[1:] if text.startswith("'") and re.match(f"'{_FORMULA}", text) else text


def tidy_column(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`tidy` for a whole column. Empty cells become nulls."""
    column = pc.utf8_trim(column, _PADDING)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    unusual = pc.or_(pc.invert(pc.string_is_ascii(column)), pc.starts_with(column, "'")).fill_null(False)
    if pc.any(unusual).as_py():
        tidied = pa.array([tidy(text) for text in column.filter(unusual).to_pylist()], column.type)
        column = pc.replace_with_mask(column, unusual, tidied)
    return pc.if_else(pc.equal(column, ""), None, column)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A table's column as text. Whole numbers lose their point, as ids that passed through floats need."""
    if is_text(column.type):  # It is tidy already, and a second pass would take another apostrophe.
        column = column.cast(pa.string())
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_floating(column.type):
        distinct, places = np.unique(column.to_numpy(zero_copy_only=False), return_inverse=True)
        return pa.array([None if x != x else number_text(x) for x in distinct], pa.string()).take(places)
    extension = getattr(column.type, "extension_name", "")  # A cast would give the storage of one.
    if not extension:
        with suppress(pa.ArrowException):  # for lists, and bytes that are no text
            return tidy_column(column.cast(pa.string()))
    values = column.to_pandas() if extension.startswith("pandas.") else column.to_pylist()
    pairs = zip(values, column.is_valid().to_pylist(), strict=True)
    return pa.array([str(value) if is_valid else None for value, is_valid in pairs], pa.string())


def number_text(number: float) -> str:
    return str(int(number)) if float(number).is_integer() and abs(number) < 1e16 else repr(float(number))
