"""The options that say how to read files, for every command that takes bags or a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from .options import option_group

if TYPE_CHECKING:
    from ..bags import Bags

_ORIENTATION = click.Choice(["rows", "columns"])

_LAYOUT: dict[str, dict[str, Any]] = {
    "separator": {"metavar": "CHAR", "help": "Between cells; 'tab' for a tab."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "encoding": {"metavar": "NAME", "help": "Of text that is not UTF-8, such as cp1252."},
    "header_row": {"type": click.IntRange(min=0), "metavar": "N", "help": "The line of names; 0 for none."},
    "sheet": {"metavar": "NAME", "help": "Of a workbook.  [default: the largest]"},
}
_CELLS: dict[str, dict[str, Any]] = {
    "day_first/--month-first": {"default": None, "help": "How to read 01/02/2024."},
    "text_columns": {"multiple": True, "metavar": "NAME", "help": "Keep as typed. May be repeated."},
}
_BAGS: dict[str, dict[str, Any]] = {
    "labels": {"metavar": "FILE", "help": "A table with a row per bag, Mulan XML, or a folder of .npy."},
    "metadata": {"metavar": "FILE", "help": "A table with a row per bag, such as each slide's patient."},
    "id_column": {
        "multiple": True,
        "metavar": "NAMES",
        "help": "What names a row's bag: slide or plate,well.",
    },
    "label_columns": {"multiple": True, "metavar": "NAMES", "help": "The labels: a,b or a pattern, 'has_*'."},
    "positive": {"multiple": True, "metavar": "CLASS", "help": "The class that counts as 1."},
    "groups": {"metavar": "NAME", "help": "What ties bags together, or none.  [default: a patient's id]"},
    "features": {"metavar": "KEY", "help": "An AnnData's layer or obsm key, raw, or none.  [default: X]"},
    "cofactor": {"type": float, "metavar": "C", "help": "Read features as asinh(x / C); 5 for CyTOF."},
    "compensate/--no-compensate": {"default": None, "help": "Apply FCS spillover.  [default: compensate]"},
    "feature_columns": {"multiple": True, "metavar": "NAMES", "help": "Take only these as features."},
    "drop_columns": {"multiple": True, "metavar": "NAMES", "help": "Leave these out; -1 is the last."},
    "counts": {"is_flag": True, "default": None, "help": "A row is a bag, and each column counts a kind."},
    "weights": {"metavar": "NAME", "help": "The column that says how many instances a row stands for."},
    "position_columns": {"multiple": True, "metavar": "NAMES", "help": "Each instance's x,y or x,y,z."},
    "positions_within": {"multiple": True, "metavar": "NAMES", "help": "What parts a bag's images, or none."},
    "image_column": {"metavar": "NAME", "help": "Each instance's picture, as a path, for the report."},
    "instance_labels": {"metavar": "NAME", "help": "The column or folder with each instance's label."},
    "unmatched": {
        "type": click.Choice(["error", "drop", "keep"]),
        "help": "For ids that only the instances or only the labels have.  [default: error]",
    },
    **_LAYOUT,
    "label_id_column": {"metavar": "NAME", "help": "The label table's column of ids."},
    "label_separator": {"metavar": "CHAR", "help": "--separator for the label table."},
    "label_header_row": {"type": click.IntRange(min=0), "metavar": "N", "help": "Its --header-row."},
    "label_sheet": {"metavar": "NAME", "help": "Its --sheet."},
    "missing_values": {"multiple": True, "metavar": "CODE", "help": "Means unknown. May be repeated."},
    "missing_codes": {
        "type": click.Choice(["error", "drop", "keep"]),
        "help": "For instances with a code such as -999 among their features.  [default: error]",
    },
    "variable": {"metavar": "NAME", "help": "Which of a MATLAB file's variables has the bags."},
    "instances_in": {"type": _ORIENTATION, "help": "How a MATLAB file's bags lie."},
    "labels_in": {"type": _ORIENTATION, "help": "How a MATLAB file's labels lie."},
}


@dataclass(frozen=True)
class DataOpener:
    """Opens a store, or any readable file with the options that the user gave."""

    settings: dict[str, Any]

    @property
    def table_paths(self) -> list[str | None]:
        return [self.settings.get("labels"), self.settings.get("metadata")]

    @property
    def layout(self) -> dict[str, Any]:
        """The settings that `read_table` takes too."""
        return {name: value for name, value in self.settings.items() if name in _LAYOUT}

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


reading_options = option_group(_BAGS, "open_data", DataOpener)
table_options = option_group(_CELLS | _LAYOUT, "table_settings")
cell_options = option_group(_CELLS, "cell_settings")  # those of a table that `reading_options` lacks
