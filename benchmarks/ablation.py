"""What is lost when each part of the causal method is taken out in turn.

python -m benchmarks.ablation --data FOLDER --seeds 900 --sets birdsong msrcv2
"""

import warnings
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd

from daskcaus.miml import pipeline

from . import public_sets
from .designs import DESIGNS, SHAPES, curved
from .effects import parser_of, score_annotated, score_design, totals


def _always(value):
    return lambda *_: value


# Each part, the name within daskcaus.miml that is replaced to take it out, and the replacement.
PARTS = {
    "nothing": None,
    "the learned metric": (
        "prototypes.mixture._whitening",
        lambda scatter, _: np.eye(len(scatter), dtype="f4") / np.float32(np.diag(scatter).mean() ** 0.5),
    ),
    "the trial of ranks": ("prototypes.building._RANK_MARGIN", np.inf),
    "joining components": ("prototypes.clouds.clouds_of", lambda _, fitted, __: np.arange(len(fitted.sizes))),
    "bags deciding shallow dips": ("prototypes.gaps._split_at_random", _always(False)),
    "labels' claims": ("prototypes.claims.clouds_are_too_coarse", _always(False)),
    "the test before claims": ("prototypes.claims.clouds_are_too_coarse", _always(True)),
    "the forward search": ("selection.algorithm1.search_forward", lambda *_: {}),
    "pruning": ("selection.pruning._shrink", _always(None)),
    "readmission in pruning": ("selection.pruning._readmit", _always(False)),
    "conditioning on neighbours": ("effects.measures._MOST_NEIGHBOURS", 0),
    "the bound on borrowing": ("effects.borrowing._share_left", _always(1.0)),
    "the correction for attenuation": ("effects.estimates._LEAST_ATTENUATION", 1),
    "rival labels": ("effects.analysis.rivalled", lambda correlations, _: np.zeros(correlations.shape, bool)),
    "sparing kinds that set the size": ("discovery.size_setting_kinds", lambda c: np.zeros(len(c.T), bool)),
    "permutations": ("effects.analysis._NEARLY_NORMAL", np.inf),
}  # fmt: skip
_SHAPING_PROTOTYPES = ("mixture", "building", "clouds", "gaps")


def each_without(score):
    """``score()`` under each removal. The dear stages that a part can't affect are computed once."""
    finished, scores = {}, {}

    def staged(part, _checkpoint, stage, _kind, compute):
        if stage == "selection" or (
            stage == "prototypes" and part and part[0].split(".")[1] in _SHAPING_PROTOTYPES
        ):
            return compute()
        return finished[stage] if stage in finished else finished.setdefault(stage, compute())

    for name, part in PARTS.items():
        removed = mock.patch(f"daskcaus.miml.{part[0]}", part[1]) if part else nullcontext()
        with removed, mock.patch.object(pipeline, "staged", partial(staged, part)):
            scores[name] = score()
    return pd.DataFrame.from_dict(scores, orient="index").astype(float)


def main():
    options = parser_of(__doc__).parse_args()
    warnings.simplefilter("ignore")
    runs = [
        (make, shape, seed)
        for place, make in enumerate(DESIGNS[:-1])
        for shape in (curved, SHAPES[[0, 2, 3][place % 3]])
        for seed in options.seeds
    ]
    planted = sum(each_without(partial(score_design, *run, with_baseline=False)) for run in runs)
    print(totals(planted).to_string(), flush=True)
    for name in options.sets:
        score = partial(score_annotated, *public_sets.annotated(options.data, name), options.seeds[0])
        print(f"{name}\n{each_without(score).round(2).convert_dtypes().to_string()}", flush=True)


if __name__ == "__main__":
    main()
