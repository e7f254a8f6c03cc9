"""Write the fixture of crosscat format 2, and what it shows. Once the format is released, never again::

cd tests && python -m release.record_crosscat_2
"""

import shutil
import tempfile
from pathlib import Path

import daskcaus as dc

from .observations import attributes, plain
from .record import write_json

FIXTURES = Path(__file__).parents[1] / "fixtures"


def observe_format_2(model):
    seen = attributes(model, "columns_ coassignment_ diagnostics_ settled_ changes_ row_clusters_")
    return plain(seen | {"predict_interval": model.predict_interval("code", {"age": [25, 70]})})


def record():
    """A model that uses all that the format added."""
    table = dc.datasets.customer_table(120)[["age", "housing", "channel", "basket"]]
    table["code"] = table["age"] // 6 * 10
    model = dc.CrossCat(
        n_chains=2,
        n_iter=20,
        n_samples=2,
        column_types={"housing": {"ordinal": sorted(table["housing"].dropna().unique())}},
        together=[["age", "code"]],
        apart=[["age", "basket"]],
        informative_blanks=["age"],
        blank_means_none=["channel"],
        bounds={"age": (0, 120)},
    ).fit(table[:110])
    model.append_rows(table[110:])
    with tempfile.TemporaryDirectory() as scratch:
        model.save(folder := Path(scratch, "model"))
        write_json(FIXTURES / "crosscat-v2.json", observe_format_2(dc.load(folder)))
        shutil.make_archive(str(FIXTURES / "crosscat-v2"), "zip", folder)


if __name__ == "__main__":
    record()
