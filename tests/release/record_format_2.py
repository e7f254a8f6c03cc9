"""Write the fixture of mimlcausal format 2, and what it shows. Once the format is released, never again::

cd tests && python -m release.record_format_2
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import daskcaus as dc

from .observations import observe
from .record import FEATURES, draw_bags, write_bags, write_json

FIXTURES = Path(__file__).parents[1] / "fixtures"


def training_bags():
    """Bags that call for both contrasts, a bystander, and a kind that only its label can outline."""
    arrays, labels, blobs = draw_bags(300, seed=0)
    # One end of a filler's cloud, which no gap parts from the rest.
    labels["lark"] = [int((bag[kinds == 3, 4] > 0.8).any()) for bag, kinds in zip(arrays, blobs, strict=True)]
    rng = np.random.default_rng(0)
    arrays = [
        np.vstack([bag, rng.normal(-4, 1, (rng.integers(1, 4), 5))], dtype=np.float32) for bag in arrays
    ]
    sites = pd.DataFrame({"site": ["north", "south"] * 150})
    return dc.Bags.from_arrays(arrays, labels, metadata=sites, feature_names=FEATURES)


def record():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_bags(folder / "bags")
        model = dc.MIMLCausal(9, "all", min_effect=0.05).fit(training_bags(), adjust_for="site")
        model.save(folder / "mimlcausal")
        write_json(FIXTURES / "mimlcausal-v2.json", observe("mimlcausal", folder))
        shutil.make_archive(str(FIXTURES / "mimlcausal-v2"), "zip", folder)


if __name__ == "__main__":
    record()
