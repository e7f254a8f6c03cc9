"""Turning one column of a label table into 0/1 labels: flags, classes, or lists of names."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.column_names import named
from daskcaus.errors import InputError
from daskcaus.tables.bands import bounds_among_numbers
from daskcaus.tables.cells import as_text, is_list, number_text, tidy
from daskcaus.tables.columnar import natural_order
from daskcaus.tables.names import fold_name, option, warn
from daskcaus.tables.numbers import read_number
from daskcaus.tables.placeholders import UNKNOWN_LABELS, among_words, likely_codes
from daskcaus.validation import quoted, shorten

from .words import NO, YES, positive_class, with_hyphens

logger = logging.getLogger("daskcaus")

MAX_CLASSES = 1000
Labels = dict[str, NDArray[np.float32]]  # by name, a value per row: 0, 1, or NaN for unknown


def _key(text: str) -> str:
    """One spelling for one value: ``Yes`` and ``YES``, or ``1``, ``+1`` and ``1.0``."""
    number = read_number(text)
    if number is None or number.unit or number.is_ambiguous:
        return text if len(text) == 1 else fold_name(text).removesuffix(".")
    return number_text(number.size)


def as_binary(text: str) -> int | None:
    spellings = {_key(re.sub(r"(?<=\d)\.0+$", "", text)).lower(), with_hyphens(text).lower()}
    return 1 if spellings & YES else 0 if spellings & NO else None


class LabelColumn:
    """A column as its distinct values, and which of them each row has (-1 for a blank)."""

    def __init__(
        self, name: str, cells: pa.ChunkedArray, place: Callable[[int], str], positive: Sequence[str]
    ) -> None:
        """A class that `positive` names is never taken for a placeholder."""
        self.name, self._place = name, place
        encoded = as_text(cells).dictionary_encode()
        self._texts: list[str] = encoded.dictionary.to_pylist()
        self._codes = encoded.indices.fill_null(-1).to_numpy()
        self._is_typed_list = is_list(cells.type)
        counts = np.bincount(self._codes[self._codes >= 0], minlength=len(self._texts)).tolist()
        self.placeholders = [
            t
            for t in among_words(self._texts, phrases=True)
            if t.lower() not in UNKNOWN_LABELS and _key(t) not in map(_key, positive)
        ]
        unknown = UNKNOWN_LABELS | {text.lower() for text in self.placeholders}
        self.counts = {t: n for t, n in zip(self._texts, counts, strict=True) if t.lower() not in unknown}

    @cached_property
    def _flags(self) -> dict[str, int | None]:
        if len(self.counts) > MAX_CLASSES:
            return dict.fromkeys(self.counts)
        return {text: as_binary(text) for text in self.counts if text != "."}

    @property
    def is_binary(self) -> bool:
        return bool(self._flags) and None not in self._flags.values()

    @property
    def is_nearly_binary(self) -> bool:
        """Whether it seems meant as 0/1, but has other values too."""
        n_known = sum(self.counts.values())
        n_strays = sum(self.counts[text] for text, flag in self._flags.items() if flag is None)
        has_both = {0, 1} <= set(self._flags.values())
        # Words are another matter: "negative", "positive" and "neutral" are three classes.
        most = max(1, n_known * (0.5 if self.is_numeric else 0.1)) if has_both else 0.1 * n_known
        return 0 < n_strays <= most

    @cached_property
    def bounds(self) -> dict[str, str]:
        return bounds_among_numbers(self.counts)

    @property
    def is_numeric(self) -> bool:
        are_numbers = all(read_number(text) or text in self.bounds for text in self.counts)
        return are_numbers and not named(column_names.LIST_OF_LABELS, self.name)

    @property
    def has_repeats(self) -> bool:
        return len(self.counts) < sum(self.counts.values())

    @cached_property
    def lists(self) -> dict[str, list[str]] | None:
        """Each value as a list of names, if the column holds lists."""
        texts, is_plural = list(self.counts), named(column_names.LIST_OF_LABELS, self.name)
        if self._is_typed_list or (texts and all(text[0] + text[-1] in ("[]", "()", "{}") for text in texts)):
            item = re.compile(r"""'([^']*)'|"([^"]*)"|([^,;'"\s][^,;]*)""")
            return {t: [tidy("".join(found)) for found in item.findall(t[1:-1])] for t in texts}
        for mark in ";|, ":
            split = {text: [tidy(part) for part in text.split(mark) if part.strip()] for text in texts}
            several = [name for names in split.values() if len(names) > 1 for name in names]
            # A class can have a comma or a space in its name, but its parts won't then stand alone.
            stand_alone = not self.counts.keys().isdisjoint(several)
            if several and {",": is_plural or stand_alone, " ": is_plural and stand_alone}.get(mark, True):
                return split
        return None

    def labels(self, positive: Sequence[str], prefix: str = "") -> Labels:
        """`prefix` starts the names of classes, where those of several columns could clash."""
        if said := [text for text in self.placeholders if text != "-" or not self.is_binary]:
            n_bags = np.isin(self._codes, [self._texts.index(text) for text in said]).sum()
            warn(f"{self._where(said[0])}: {quoted(said)} read as unknown, in {n_bags:,} rows.")
        if self.is_binary or not self.counts:
            return self._from_flags(positive)
        found = self._from_lists(self.lists) if self.lists is not None else self._from_classes(positive)
        is_numbers = self.lists is None and self.is_numeric
        prefix = f"{self.name}=" if is_numbers else prefix
        return {prefix + name: values for name, values in found.items()}

    def has_value(self, text: str) -> bool:
        return _key(text) in map(_key, self.counts) or (self.is_binary and as_binary(text) is not None)

    def invalid_value_error(self) -> InputError:
        text = next(text for text, flag in self._flags.items() if flag is None)
        return InputError(
            f"{self._where(text)} has {shorten(text)!r}, but a label must be 0 or 1, -1 or +1, yes or no, or "
            f"blank for unknown. Mend it, or name the labels with {option('label_columns')}; "
            "a column of classes gives a label per class."
        )

    def _where(self, text: str) -> str:
        return self._place(int((self._codes == self._texts.index(text)).argmax()))

    def _per_row(self, values: dict[str, int | None], blank: float = np.nan) -> NDArray[np.float32]:
        return np.array([*(values.get(text) for text in self._texts), blank], np.float32)[self._codes]

    def _from_flags(self, positive: Sequence[str]) -> Labels:
        spelled = {_key(text): text for text in self._flags}
        if {"-1", "0"} <= spelled.keys():
            raise InputError(
                f"{self._where(spelled['-1'])} has -1 in a column that also has 0. If it means unknown, "
                f"name it in {option('missing_values')}; if 'no', write 0. If the column is no label, "
                f"name those that are with {option('label_columns')}."
            )
        values = self._per_row(self._flags)
        if 0 not in self._flags.values() and (self._codes < 0).any() and self.counts:
            blank = self._place(int((self._codes < 0).argmax()))
            warn(f"{blank} is blank, which means unknown, and the column never says no. Write 0 for no.")
        if any(as_binary(text) == 0 for text in positive):
            return {f"not {self.name}": 1 - values}
        return {self.name: values}

    def _from_lists(self, lists: dict[str, list[str]]) -> Labels:
        usual = self._usual_spellings(
            [(name, self.counts[t]) for t, names in lists.items() for name in names]
        )
        keys = {text: {_key(name) for name in names} for text, names in lists.items()}
        # Without brackets, a blank is the only way to write a list of no names.
        blank = np.nan if self._is_typed_list or next(iter(lists))[0] in "[({" else 0
        if blank == 0 and (self._codes < 0).any():
            first = self._place(int((self._codes < 0).argmax()))
            warn(f"{first}: a blank list was read as a bag with no labels. Write NA where they are unknown.")
        return {
            name: self._per_row({text: int(key in keys[text]) for text in keys}, blank)
            for key, name in usual.items()
        }

    def _from_classes(self, positive: Sequence[str]) -> Labels:
        usual = self._usual_spellings(list(self.counts.items()))
        asked = [key for key in usual if key in map(_key, positive)]
        if not asked:
            self._check_classes(usual)
        if asked:
            chosen = {" or ".join(usual[key] for key in asked): asked}
            self._name_negatives([key for key in usual if key not in asked], usual)
        elif len(usual) == 2:
            key = self._positive_of_two(usual)
            chosen = {usual[key]: [key]}
        else:
            chosen = {name: [key] for key, name in usual.items()}
        keys = {text: _key(text) for text in self.counts}
        return {name: self._per_row({t: int(keys[t] in ones) for t in keys}) for name, ones in chosen.items()}

    def _name_negatives(self, keys: list[str], usual: dict[str, str]) -> None:
        counts: Counter[str] = Counter()
        for text, count in self.counts.items():
            counts[_key(text)] += count
        shown = ", ".join(f"{shorten(usual[key])!r} ({counts[key]:,})" for key in keys[:10])
        message = f"In {self.name!r}, these count as negative: {shown}{', ...' * (len(keys) > 10)}."
        if len(keys) > 1:
            warn(f"{message} Name any that mean unknown in {option('missing_values')}.")
        elif keys:
            logger.info("%s", message)

    def _check_classes(self, usual: dict[str, str]) -> None:
        strays = [text for text, flag in self._flags.items() if flag is None]
        n_strays = sum(self.counts[text] for text in strays)
        if self.is_numeric:
            is_slip = len(strays) < len(self.counts) and n_strays <= max(1, 0.01 * len(self._codes))
            if is_slip or not all(key.removeprefix("-").isdecimal() for key in usual):
                raise self.invalid_value_error()
            for code in likely_codes(
                np.repeat([float(_key(t)) for t in self.counts], [*self.counts.values()])
            ):
                text = next(text for text in self.counts if float(_key(text)) == code)
                raise InputError(
                    f"{self._where(text)} has {text}, which looks like a code for unknown and not a class. "
                    f"Name it in {option('missing_values')} or, if it is a class, in {option('positive')}."
                )
            if len(usual) > 2:
                warn(f"{self._where(strays[0])}: {quoted(usual, 10)} were read as classes, each a label.")
        elif self.is_nearly_binary and {0, 1} <= set(self._flags.values()):
            raise self.invalid_value_error()
        elif len(usual) == 3 and len(self._codes) >= 20 and min(self.counts.values()) == 1:
            rare = min(self.counts, key=self.counts.__getitem__)
            warn(f"{self._where(rare)}: only this bag has {shorten(rare)!r}. Mend it if it is a slip.")

    def _positive_of_two(self, usual: dict[str, str]) -> str:
        other, last = usual
        if (positive := positive_class(usual[other], usual[last])) is not None:
            return last if positive == usual[last] else other
        warn(
            f"{self._where(usual[last])}: {usual[last]!r} was taken as the label, and {usual[other]!r} as "
            f"its absence. {option('positive')} chooses the other."
        )
        return last

    def _usual_spellings(self, counted: list[tuple[str, int]]) -> dict[str, str]:
        """The commonest spelling of each name by its key, in natural order."""
        counts: Counter[str] = Counter()
        for name, count in counted:
            counts[name] += count
        usual = {_key(name): name for name, _ in reversed(counts.most_common())}
        if len(usual) > MAX_CLASSES:
            raise InputError(
                f"{self._place(0)} has {len(usual):,} different values, too many for classes "
                f"(at most {MAX_CLASSES:,}). Name the labels with {option('label_columns')}."
            )
        return {key: usual[key] for key in sorted(usual, key=natural_order)}


def label_frame(columns: Sequence[LabelColumn], positive: Sequence[str], ids: pd.Index) -> pd.DataFrame:
    """The labels of all the chosen columns, a row for each row of the table."""
    for text in positive:
        if columns and not any(column.has_value(text) for column in columns):
            seen = quoted(dict.fromkeys(value for column in columns for value in column.counts), 10)
            raise InputError(f"{option('positive')} is {text!r}, but the labels' values are {seen}.")
    labels: Labels = {}
    for column in columns:
        labels |= column.labels(positive, f"{column.name}=" if len(columns) > 1 else "")
    return pd.DataFrame(labels, index=ids)
