"""Writes the sample of a model in format 3. It was run once, and running it again would defeat its purpose.

python -m tests.release.record_format_3
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import daskcaus as dc

from ..miml.planted import typed

FIXTURES = Path(__file__).parents[1] / "fixtures"


def observe_format_3(model):
    return {
        "predictions": model.predict(typed(np.array([[1, 0, 0], [0, 2, 1], [2, 0, 3]]))).tolist(),
        "effects": model.effects_[["name", "verdict", "effect", "q_value"]].round(6).to_dict("list"),
        "settings": {name: model.settings_[name] for name in ("kinds", "paired_by", "grades", "known")},
    }


def record():
    """A regressor with all that the format added: given kinds, pairs and grades."""
    rng = np.random.default_rng(0)
    counts = rng.integers(3, size=(40, 3))
    codes = (counts[:, 0] > 0) * 2 + rng.integers(2, size=40)
    grades = pd.Categorical.from_codes(codes, ["none", "mild", "moderate", "severe"], ordered=True)
    bags = typed(counts, metadata=pd.DataFrame({"twins": np.arange(40) // 2}))
    model = dc.MIMLCausalRegressor(kinds="type").fit(bags, grades, paired_by="twins")
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, "model"))
        shutil.make_archive(str(FIXTURES / "mimlcausal-v3"), "zip", Path(scratch, "model"))
    (FIXTURES / "mimlcausal-v3.json").write_text(json.dumps(observe_format_3(model)) + "\n", "utf-8")


if __name__ == "__main__":
    record()
