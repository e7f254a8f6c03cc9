"""The options that say how to read files, for every command that takes bags or a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import Option, option_group, repeatable

if TYPE_CHECKING:
    from ..bags import Bags

_ORIENTATION = click.Choice(["rows", "columns"])
_POLICY = click.Choice(["error", "drop", "keep"])

_LAYOUT = [
    Option("--separator CHAR", "Between cells; 'tab' for a tab."),
    Option("--decimal", "The decimal mark.", type=click.Choice([".", ","])),
    Option("--encoding NAME", "Of text that is not UTF-8, such as cp1252."),
    Option("--header-row N", "The line of names; 0 for none.", type=click.IntRange(min=0)),
    Option("--sheet NAME", "Of a workbook.  [default: the largest]"),
]
_CELLS = [
    Option("--day-first/--month-first", "How to read 01/02/2024.", default=None),
    repeatable("--text-columns NAME", "Keep as typed."),
]
_BAGS = [
    Option("--labels FILE", "A table with a row per bag, Mulan XML, or a folder of .npy."),
    Option("--metadata FILE", "A table with a row per bag, such as each slide's patient."),
    Option("--id-column NAMES", "What names a row's bag: slide or plate,well.", multiple=True),
    Option("--label-columns NAMES", "The labels: a,b or a pattern, 'has_*'.", multiple=True),
    Option("--positive CLASS", "The class that counts as 1.", multiple=True),
    Option("--groups NAME", "What ties bags together, or none.  [default: a patient's id]"),
    Option("--features KEY", "An AnnData's layer or obsm key, raw, or none.  [default: X]"),
    Option("--cofactor C", "Read features as asinh(x / C); 5 for CyTOF.", type=float),
    Option("--compensate/--no-compensate", "Apply FCS spillover.  [default: compensate]", default=None),
    Option("--feature-columns NAMES", "Take only these as features.", multiple=True),
    Option("--drop-columns NAMES", "Leave these out; -1 is the last.", multiple=True),
    Option("--counts", "A row is a bag, and each column counts a kind.", default=None),
    Option("--weights NAME", "The column that says how many instances a row stands for."),
    Option("--position-columns NAMES", "Each instance's x,y or x,y,z.", multiple=True),
    Option("--positions-within NAMES", "What parts a bag's images, or none.", multiple=True),
    Option("--image-column NAME", "Each instance's picture, as a path, for the report."),
    Option("--instance-labels NAME", "The column or folder with each instance's label."),
    Option(
        "--unmatched",
        "For ids that only the instances or only the labels have.  [default: error]",
        type=_POLICY,
    ),
    *_LAYOUT,
    Option("--label-id-column NAME", "The label table's column of ids."),
    Option("--label-separator CHAR", "--separator for the label table."),
    Option("--label-header-row N", "Its --header-row.", type=click.IntRange(min=0)),
    Option("--label-sheet NAME", "Its --sheet."),
    repeatable("--missing-values CODE", "Means unknown."),
    Option(
        "--missing-codes",
        "For instances with a code such as -999 among their features.  [default: error]",
        type=_POLICY,
    ),
    Option("--variable NAME", "Which of a MATLAB file's variables has the bags."),
    Option("--instances-in", "How a MATLAB file's bags lie.", type=_ORIENTATION),
    Option("--labels-in", "How a MATLAB file's labels lie.", type=_ORIENTATION),
]


class DataOpener:
    """Opens a store, or any readable file with the options that the user gave."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    @property
    def table_paths(self) -> list[str | None]:
        return [self.settings.get("labels"), self.settings.get("metadata")]

    @property
    def layout(self) -> dict[str, Any]:
        """The settings that `read_table` takes too."""
        return {each.name: self.settings[each.name] for each in _LAYOUT if each.name in self.settings}

    def __call__(self, path: str, labels_needed: bool = True, **more: Any) -> Bags:
        from ..bags import view_of
        from ..bags.readers.reading import read_bags

        bags = read_bags(path, **self.settings, **more)
        if labels_needed and not view_of(bags).label_names:
            raise InputError(
                f"{path} has no labels. Name a table of them with --labels, or its own columns with "
                "--label-columns. For a number, name its column with --outcome; for survival, use --time "
                "and --event."
            )
        return bags


reading_options = option_group("open_data", _BAGS, DataOpener)
table_options = option_group("table_settings", [*_CELLS, *_LAYOUT])
cell_options = option_group("cell_settings", _CELLS)  # those of a table that `reading_options` lacks
