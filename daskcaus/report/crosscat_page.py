"""What the report says about a CrossCat model."""

from typing import Any

import pandas as pd

from daskcaus.crosscat.estimator import CrossCat, grouping_of

from . import crosscat_plots
from .parts import Table, call_text, picture

_MOST_GROUPS_DETAILED = 20
_MOST_CATEGORIES = 8
_UPDATED = "\n# This model was updated after its fit, so a new fit will differ a little."


def crosscat_contents(model: CrossCat) -> dict[str, Any]:
    posterior, columns = grouping_of(model).posterior, model.columns_
    groups = model.groups_.rename(columns={"columns": "names"}).reset_index().to_dict("records")
    for group in groups[:_MOST_GROUPS_DETAILED]:
        group["picture"] = picture(crosscat_plots.row_clusters(model, group["group"]))
        described = model.describe(group["group"])
        group["categories"], group["summaries"] = (
            _categories(described),
            described.iloc[:_MOST_CATEGORIES, -1].tolist(),
        )
    # The sweeps that were made, so that a run that was cut short or resumed can be repeated too.
    sweeps = model.n_iter_ if len(set(model.n_iter_)) > 1 else model.n_iter_[0]
    settings = model.get_params() | {"random_state": posterior.plan.seed, "max_time": None, "n_iter": sweeps}
    if posterior.earlier is not None:
        settings["n_iter"] = "auto"
    return {
        "n_rows": len(posterior.frame),
        "n_columns": len(columns),
        "groups": groups,
        "centre": "mean" if model.refine else "median",
        "most_categories": _MOST_CATEGORIES,
        "by_status": {status: rows["reason"].to_dict() for status, rows in columns.groupby("status")},
        "columns": Table.of(columns.reset_index(), {"missing": "{:.0%}"}),
        "coassignment": picture(crosscat_plots.coassignment(model)),
        "traces": picture(crosscat_plots.traces(model)),
        "settled": model.settled_,
        "diagnosis": posterior.verdict,
        "diagnostics": model.diagnostics_.dropna().to_dict(),
        "call": call_text("model = dc.CrossCat", settings)
        + "\nmodel.fit(table)"
        + _UPDATED * bool(posterior.earlier),
    }


def _categories(described: pd.DataFrame) -> Table:
    """The largest categories side by side, since a group often has more columns than fit across a page."""
    largest = described.head(_MOST_CATEGORIES)
    sizes = [f"{n:,} ({share:.0%})" for n, share in largest.iloc[:, :2].itertuples(index=False)]
    n_columns = (largest.shape[1] - 3) // 2  # Each has a typical value, and then a number of known cells.
    typical = Table.of(largest.iloc[:, 2 : 2 + n_columns])
    rows = [("rows", *sizes), *zip(typical.headings, *typical.rows, strict=True)]
    return Table(["category", *map(str, largest.index)], [False] + [True] * len(largest), rows)
