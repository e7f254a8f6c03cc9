"""What is lost when each part of the causal method is taken out in turn.

python -m benchmarks.ablation planted real hard --data FOLDER --seeds 900 --sets birdsong msrcv2
"""

import warnings
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import daskcaus as dc
from daskcaus.miml import pipeline

from . import public_sets
from .designs import DESIGNS, SHAPES, Design, curved, gated, normal, scattered
from .effects import parser_of, score_annotated, score_design, totals
from .label_causes import against_truth, table_1


def _always(value):
    return lambda *_: value


# Each part, the name within daskcaus.miml that is replaced to take it out, and the replacement.
PARTS = {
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
    "pruning": ("selection.pruning._eliminate", lambda _, __, state, ___: state),
    "conditioning on neighbours": ("effects.measures._MOST_NEIGHBOURS", 0),
    "the bound on borrowing": ("effects.borrowing._share_left", _always(1.0)),
    "the correction for attenuation": ("effects.estimates._LEAST_ATTENUATION", 1),
    "rival labels": ("effects.analysis.rivalled", lambda correlations, _: np.zeros(correlations.shape, bool)),
    "sparing kinds that set the size": ("discovery.size_setting_kinds", lambda c: np.zeros(len(c.T), bool)),
    "permutations": ("effects.p_values._NEARLY_NORMAL", np.inf),
}  # fmt: skip
_SHAPING_PROTOTYPES = ("mixture", "building", "clouds", "gaps")


def each_without(score, names):
    """``score()`` whole, and under each removal. Stages that a part can't affect are computed once."""
    finished, scores = {}, {}

    def staged(part, _checkpoint, stage, _kind, compute):
        if stage == "selection" or (
            stage == "prototypes" and part and part[0].split(".")[1] in _SHAPING_PROTOTYPES
        ):
            return compute()
        return finished[stage] if stage in finished else finished.setdefault(stage, compute())

    for name in ("nothing", *names):
        part = PARTS.get(name)
        removed = mock.patch(f"daskcaus.miml.{part[0]}", part[1]) if part else nullcontext()
        with removed, mock.patch.object(pipeline, "staged", partial(staged, part)):
            scores[name] = score()
    return pd.DataFrame.from_dict(scores, orient="index").astype(float)


def score_twins(seed):
    """A cause and its twin, which never part. Neither should be named."""
    rng = np.random.default_rng(seed)
    counts = scattered(rng, 1000, 8, {1: 0}, loyalty=1)
    bags, _ = Design(counts, lambda c: 0.1 + 0.7 * (c[:, 0] > 0), (0,)).draw(normal, rng)
    return {"twins named": len(dc.MIMLCausal().fit(bags).causes_.drop_duplicates("kind"))}


def score_rare_labels(seed):
    """A hundred labels that a few bags have at random, and kinds that a few bags hold."""
    rng = np.random.default_rng(seed)
    bags, _ = Design(scattered(rng, 300, 8, rates=0.06), lambda c: np.zeros(len(c)), ()).draw(normal, rng)
    model = dc.MIMLCausal(8).fit(bags, rng.random((300, 100)) < 0.03)
    passed = model.effects_.groupby("label")["p_value"].min() <= 0.05 / len(model.kinds_)
    return {"rare labels that pass a test": passed.sum(), "given a cause": model.causes_["label"].nunique()}


def score_exponentials(seed):
    """Features that span many orders of magnitude, as a cytometer's do."""
    rng = np.random.default_rng(seed)
    bags, truth = gated(rng).draw(normal, rng)
    raw = [np.exp(bags[place]) for place in range(len(bags))]
    found = dc.MIMLCausal().fit(raw, bags.labels).assign(raw)["kind"]
    return {"kinds of exponentials, Rand index": adjusted_rand_score(truth, found)}


def score_arcs(seed):
    """Few, large bags of curved kinds, most of which a bag lacks."""
    rng = np.random.default_rng(seed)
    counts = scattered(rng, 200, 12) * 10
    bags, truth = Design(counts, lambda c: 0.1 + 0.7 * (c[:, 0] > 0), (0,)).draw(curved, rng)
    return {"arcs cut in two": len(dc.MIMLCausal().fit(bags).kinds_) - len(set(truth))}


def score_table_1():
    return {"Table 1, exact of 60": against_truth(table_1(60))["exact"].sum()}


def planted(options):
    runs = [
        (make, shape, seed)
        for place, make in enumerate(DESIGNS[:-1])
        for shape in (curved, SHAPES[[0, 2, 3][place % 3]])
        for seed in options.seeds
    ]
    scores = (each_without(partial(score_design, *run, with_baseline=False), options.parts) for run in runs)
    return totals(sum(scores)).to_string()


def real(options):
    scores = {
        name: each_without(
            partial(score_annotated, *public_sets.annotated(options.data, name), options.seeds[0]),
            options.parts,
        )
        for name in options.sets
    }
    return pd.concat(scores).round(2).convert_dtypes().to_string()


def hard(options):
    """The cases that some parts exist for, each under those parts' removal."""
    cases = {
        partial(score_twins, options.seeds[0]): ["conditioning on neighbours"],
        partial(score_rare_labels, options.seeds[0]): ["permutations"],
        partial(score_exponentials, options.seeds[0]): ["the trial of ranks"],
        partial(score_arcs, options.seeds[0]): ["bags deciding shallow dips"],
        score_table_1: ["the forward search", "pruning"],
    }
    return "\n".join(each_without(score, parts).round(2).to_string() for score, parts in cases.items())


def main():
    checks, parser = {each.__name__: each for each in (planted, real, hard)}, parser_of(__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="for planted and real")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.checks:
        print(f"{name}:\n{checks[name](options)}", flush=True)


if __name__ == "__main__":
    main()
