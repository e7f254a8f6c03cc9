"""Weka's ARFF, with a relational attribute that holds each bag, and Mulan's XML list of labels."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from daskcaus.bags.per_instance import INSTANCE_LABEL
from daskcaus.bags.readers import column_names
from daskcaus.bags.readers.base import (
    Bag,
    BagReader,
    Columns,
    Piece,
    instance_label_column,
    join_into_pieces,
    per_bag_table_of,
    require_finite,
    take_columns,
)
from daskcaus.bags.readers.column_names import named
from daskcaus.bags.readers.formats.long_table.declared import TextRows, open_declared
from daskcaus.bags.readers.settings import ReadSettings, matching
from daskcaus.errors import InputError
from daskcaus.tables.base import SAMPLE_ROWS, TableReader
from daskcaus.tables.cells import tidy
from daskcaus.tables.files import entry_type, open_bytes
from daskcaus.tables.layout import Row, unique_names
from daskcaus.tables.names import match_column, option, require_column, warn
from daskcaus.validation import quoted, shorten

from .syntax import MISSING, Attribute, content_lines, read_header, split_row, weight_of


def open_arff(path: str, settings: ReadSettings, xml: str | None = None) -> BagReader:
    attributes, data_line = read_header(path, settings.table.encoding)
    names = unique_names([attribute.name for attribute in attributes], path)

    def rows() -> Iterator[Row]:
        weights = set()
        for number, text in content_lines(path, settings.table.encoding, data_line):
            try:
                row = Row(number, _checked(split_row(text, attributes), attributes))
                weights.add(weight_of(text))
            except ValueError as error:
                raise _syntax_error(f"{path}, line {number} {error}") from None
            if len(weights) > 1:
                raise InputError(
                    f"{path}, line {number} has another weight than the rows above, but every row counts "
                    "once here. Remove the weights, which are the numbers in braces at the ends of lines."
                )
            yield row

    beside = path[: path.lower().rindex(".arff")] + ".xml"
    labels = _mulan_labels(xml or beside, names, path) if xml or entry_type(beside) else []
    if not any(attribute.kind == "relational" for attribute in attributes):
        return _flat(TextRows(path, names, rows), attributes, labels, settings)
    source = RelationalArff(path, attributes, names, settings, rows)
    source.own_labels = labels or source.own_labels
    return source


def _flat(
    table: TextRows, attributes: list[Attribute], labels: list[str], settings: ReadSettings
) -> BagReader:
    """Weka's propositional form: a row per instance, with the bag's id first and the class last."""
    if not attributes or (
        settings.id_column is None
        and attributes[0].kind == "numeric"
        and not any(named(pattern, attributes[0].name) for pattern in column_names.BAG_IDS)
    ):
        raise InputError(
            f"{table.name} has neither a relational attribute nor a bag's id as its first attribute, so it "
            "holds no bags. If another attribute is the id, name it with id_column= (--id-column)."
        )
    numeric = [name for name, a in zip(table.columns, attributes, strict=True) if a.holds_numbers]
    ends_in_class = attributes[-1].kind == "nominal" or named(column_names.LABEL, table.columns[-1])
    last = table.columns[-1:] if ends_in_class else []
    return open_declared(table, settings, numeric, labels or last)


class RelationalArff(BagReader):
    def __init__(
        self,
        path: str,
        attributes: list[Attribute],
        names: list[str],
        settings: ReadSettings,
        rows: Callable[[], Iterator[Row]],
    ) -> None:
        self.name, self._rows = path, rows
        bags = [position for position, attribute in enumerate(attributes) if attribute.kind == "relational"]
        if len(bags) > 1:
            found = quoted(names[position] for position in bags)
            raise InputError(
                f"{path} has several relational attributes ({found}). Keep the one with the bags."
            )
        self._bag = bags[0]
        self._id = 0 if self._bag else None
        if settings.id_column is not None and (
            settings.labels is None or match_column(settings.id_column, names)
        ):
            self._id = names.index(require_column(settings.id_column, names, path, "id_column"))
        self.id_column = None if self._id is None else names[self._id]
        self._outer = {
            position: name for position, name in enumerate(names) if position not in (self._bag, self._id)
        }
        # Without Mulan's list, a lone attribute after the bag is the class, as it is in Weka.
        self.own_labels = list(self._outer.values()) if len(self._outer) == 1 else []
        self._choose_inner(attributes[self._bag].inner, settings)
        self.known_ids = [self._id_of(row, number) for number, row in enumerate(islice(rows(), SAMPLE_ROWS))]
        self._seen: list[Row] = []

    def _choose_inner(self, inner: list[Attribute], settings: ReadSettings) -> None:
        self._inner = inner
        names = unique_names([attribute.name for attribute in inner], self.name)
        plain_labels = (name for name in names if named(column_names.LABEL, name))
        label = instance_label_column(names, settings, self.name) or next(plain_labels, None)
        numeric = [p for p, attribute in enumerate(inner) if attribute.holds_numbers and names[p] != label]
        kept = self.choose_features([names[position] for position in numeric], len(numeric), settings)
        self._features = np.array(numeric, np.intp)[kept]
        dropped = {name for pattern in settings.drop_columns for name in matching(pattern, names)}
        self.unused_drops = [pattern for pattern in self.unused_drops if not matching(pattern, names)]
        self._extras = {
            INSTANCE_LABEL if name == label else name: position
            for position, name in enumerate(names)
            if position not in numeric and name not in dropped
        }
        nominal = [name for name, position in self._extras.items() if inner[position].kind == "nominal"]
        if nominal := [name for name in nominal if name != INSTANCE_LABEL]:
            warn(
                f"{self.name}: {quoted(nominal)} will be kept with each instance, but not as features, which "
                f"are numbers. Recode them as 0/1, or leave them out with {option('drop_columns')}."
            )

    def _id_of(self, row: Row, number: int) -> str:
        bag = str(number) if self._id is None else tidy(row.cells[self._id])
        if bag in ("", MISSING):
            raise InputError(f"{self.name}, line {row.line} has no id. Give every bag one.")
        return bag

    def pieces(self) -> Iterator[Piece]:
        self._seen = []
        return join_into_pieces(self._read_bag(row, number) for number, row in enumerate(self._rows()))

    def _read_bag(self, row: Row, number: int) -> Bag:
        bag = self._id_of(row, number)
        self._seen.append(Row(row.line, [bag, *(row.cells[position] for position in self._outer)]))
        text = row.cells[self._bag].strip()
        lines = [] if text == MISSING else [line.strip() for line in text.split("\n") if line.strip()]
        rows, columns = self._instances(lines, f"{self.name}, line {row.line}")
        names = self.feature_names or []
        require_finite(
            rows, lambda i, j: f"{self.name}, line {row.line}, instance {i + 1}, column {names[j]!r}"
        )
        return bag, rows, columns

    def _instances(self, lines: list[str], place: str) -> tuple[NDArray, Columns]:
        if lines and not self._extras:
            with suppress(ValueError):  # Whatever NumPy refuses is read value by value below.
                rows = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
                if rows.shape[1] == len(self._inner):
                    return take_columns(rows, self._features), {}
        cells = np.empty((len(lines), len(self._inner)), object)
        rows = np.empty((len(lines), len(self._features)))
        for number, line in enumerate(lines):
            try:
                cells[number] = split_row(line, self._inner)
                rows[number] = [_number(value) for value in cells[number, self._features]]
            except ValueError as error:
                raise _syntax_error(f"{place}, instance {number + 1} {error}") from None
        cells[cells == MISSING] = ""
        return rows, {name: cells[:, position] for name, position in self._extras.items()}

    def per_bag_table(self) -> TableReader:
        ids, *columns = zip(*(row.cells for row in self._seen), strict=True)
        known = ([None if cell == MISSING else cell for cell in column] for column in columns)
        values = dict(zip(self._outer.values(), known, strict=True))
        return per_bag_table_of(self.name, ids, values, [row.line for row in self._seen])


def _number(text: str) -> float:
    try:
        return np.nan if text in (MISSING, "") else float(text)
    except ValueError:
        raise ValueError(f"has {shorten(text)!r}, which is not a number") from None


def _checked(values: list[str], attributes: list[Attribute]) -> list[str]:
    for value, attribute in zip(values, attributes, strict=True):
        # Lists of ids are long, and often copied unchanged between files, so they aren't held to.
        is_checked = 0 < len(attribute.levels) <= 50 and attribute is not attributes[0]
        if is_checked and value != MISSING and value not in attribute.levels:
            declared = quoted(attribute.levels)
            raise ValueError(
                f"has {shorten(value)!r} for {attribute.name!r}, which is declared as {declared}"
            )
    return values


def _syntax_error(problem: str) -> InputError:
    return InputError(f"{problem}. Mend the line, or copy the file again if it was cut short.")


def _mulan_labels(xml: str, names: list[str], arff: str) -> list[str]:
    """The attributes that the XML lists, in the ARFF's order."""
    try:
        with open_bytes(xml) as file:
            elements = ElementTree.parse(file).iter()
    except ElementTree.ParseError as error:
        raise InputError(f"{xml} is not well-formed XML ({error}). Mend it, or copy it again.") from None
    labels = [element.get("name", "") for element in elements if element.tag.rpartition("}")[2] == "label"]
    matched = [match_column(label, names) for label in labels]
    if missing := [label for label, name in zip(labels, matched, strict=True) if name is None]:
        raise InputError(
            f"{xml} lists labels that {arff} lacks: {quoted(missing)}. Check that the two belong together."
        )
    if not labels:
        raise InputError(f'{xml} lists no labels. Mulan\'s form has a <label name="..."/> for each.')
    return [name for name in names if name in matched]
