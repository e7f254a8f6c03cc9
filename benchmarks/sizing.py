"""Fit the sizing page's model to the fits that `benchmarks.scale` has timed in a scratch folder.

python -m benchmarks.sizing --scratch FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

SHAPE = ["bags", "bag size", "features", "labels", "prototypes"]


def terms(fits):
    instances = fits["bags"] * fits["bag size"]
    return pd.DataFrame(
        {
            "any fit": 1.0,
            "each label": fits["labels"],
            "each 100 prototypes": fits["prototypes"] / 100,
            "each 1,000 features": fits["features"] / 1_000,
            "each billion values": instances * fits["features"] / 1e9,
            "each million bags and label": fits["bags"] * fits["labels"] / 1e6,
        }
    )


def costs(inputs, seconds):
    """Costs that are not negative, with the least squared relative error."""
    return pd.Series(nnls(inputs.div(seconds, axis=0), np.ones(len(inputs)))[0], inputs.columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True)
    fits = pd.read_json(parser.parse_args().scratch / "fits.jsonl", lines=True)
    fits = fits.groupby(SHAPE, as_index=False)["fit CPU s"].median()
    inputs, seconds = terms(fits), fits["fit CPU s"]
    print(f"CPU seconds for\n{costs(inputs, seconds).round(1).to_string()}\n")
    fits["fitted"] = inputs @ costs(inputs, seconds)
    fits["from the others"] = [inputs.loc[at] @ costs(inputs.drop(at), seconds.drop(at)) for at in fits.index]
    print(fits.round().to_string(index=False))


if __name__ == "__main__":
    main()
