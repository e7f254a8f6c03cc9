"""What is lost when each part of the causal method is taken out in turn.

python -m benchmarks.ablation planted real hard --data FOLDER --seeds 900 --sets birdsong msrcv2
"""

import warnings
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.metrics import adjusted_rand_score

import daskcaus as dc
from daskcaus.discovery.algorithm1 import Selected
from daskcaus.miml import pipeline
from daskcaus.miml.kinds import sources
from tests.miml.counted import SHARES, analysed, cells, following, held

from . import public_sets
from .designs import DESIGNS, SHAPES, Design, curved, gated, normal, scattered
from .effects import parser_of, score_annotated, score_design, totals
from .label_causes import against_truth, table_1


def _always(value):
    return lambda *_: value


def _no_graph(variables, **_):
    n_kinds = variables.shape[1]
    return np.arange(n_kinds), np.zeros((n_kinds, n_kinds), int)


# Each part, the name within daskcaus that is replaced to take it out, and the replacement.
PARTS = {
    "the learned metric": (
        "miml.kinds.mixture._whitening",
        lambda scatter, _: np.eye(len(scatter), dtype="f4") / np.float32(np.diag(scatter).mean() ** 0.5),
    ),
    "the trial of ranks": ("miml.kinds.sources._RANK_MARGIN", np.inf),
    "joining components": ("miml.kinds.clouds.clouds_of", lambda _, found, *__: np.arange(len(found.sizes))),
    "bags deciding shallow dips": ("miml.kinds.gaps._sharing", _always((0, 0))),
    "joining clouds": ("miml.kinds.joins._THINNEST_BORDER", np.inf),
    "the tree's branches": ("miml.kinds.scan.Scan._p_values", _always(np.ones(1))),
    "labels' claims": ("miml.kinds.claims.clouds_are_too_coarse", _always(False)),
    "the test before claims": ("miml.kinds.claims.clouds_are_too_coarse", _always(True)),
    "the random effect": ("stats.mixed.Residuals.reml_penalty", _always(1e12)),
    "RESIT": ("miml.analyses.causes.learn_graph", _no_graph),
    "Algorithm 1": ("miml.analyses.search.select", _always(Selected({}, []))),
    "the forward search": ("discovery.algorithm1._search_forward", lambda *_: []),
    "the HSIC permutations": ("miml.analyses.causes.kernel_p_value", _always(1.0)),
    "the calibration for error": ("miml.analyses.estimation._calibrated", lambda _, __, plain: plain),
    "the claimant's measure": ("miml.analyses.specification.Predictors.claimants", {}),
    "the correction for attenuation": ("miml.analyses.verdicts._LEAST_ATTENUATION", 1),
}  # fmt: skip
_SHAPING_PROTOTYPES = (
    "the learned metric", "the trial of ranks", "joining components", "bags deciding shallow dips",
    "joining clouds", "the tree's branches",
)  # fmt: skip


def each_without(score, names):
    """``score()`` whole, and under each removal. Stages that a part can't affect are computed once."""
    finished, scores = {}, {}

    def staged(name, _checkpoint, stage, _kind, compute):
        if stage == "selection" or (stage == "prototypes" and name in _SHAPING_PROTOTYPES):
            return compute()
        return finished[stage] if stage in finished else finished.setdefault(stage, compute())

    for name in ("nothing", *names):
        part = PARTS.get(name)
        removed = mock.patch(f"daskcaus.{part[0]}", part[1]) if part else nullcontext()
        reusing = partial(staged, name)
        with (
            removed,
            mock.patch.object(pipeline, "staged", reusing),
            mock.patch.object(sources, "staged", reusing),
        ):
            scores[name] = score()
    return pd.DataFrame.from_dict(scores, orient="index").astype(float)


def _named(effects, kind):
    return np.sum(effects.verdict[:, kind] == "cause")


def score_displaced(seed):
    """Seven kinds are weak causes. The commonest does nothing, but its share falls as theirs rise."""
    rng = np.random.default_rng(seed)
    kinds = cells(rng, 300, spread=0.5)
    drive = 0.6 * np.log(np.delete(kinds, 1, axis=0) + 0.5).sum(axis=0)
    effects = analysed(kinds, rng.random((300, 60)) < expit(drive - drive.mean())[:, None])
    return {"a displaced kind is named, of 60 labels": _named(effects, 1)}


def score_echo(seed):
    """The last kind rises with each of eight weak causes, and does nothing. Sixty others are idle."""
    rng = np.random.default_rng(seed)
    weak, idle = (list(rng.random((n, 2000)) < 0.3) for n in (8, 60))
    echo = np.round(20 * np.exp(0.3 * sum(weak) + 0.2 * rng.random(2000)))
    outcomes = 0.1 * sum(weak)[:, None] + rng.normal(size=(2000, 60))
    p_values = analysed([*weak, *idle, echo], outcomes, adjust_for_size=False).p_value[:, -1]
    return {"an echo of weak causes has p under 0.05, of 60 outcomes": np.sum(p_values <= 0.05)}


def score_extremes(seed):
    """Either extreme of the first kind raises the label, so it has no trend."""
    rng = np.random.default_rng(seed)
    kinds = cells(rng, 400)
    logs = np.log(kinds[0])
    labels = rng.random((400, 20)) < expit(8 * (logs - np.median(logs)) ** 2 - 1.5)[:, None]
    return {"a cause with no trend is named, of 20 labels": _named(analysed(kinds, labels), 0)}


def score_counting_noise(seed):
    """A sample of 100 cells shows about four of the cause, and many of its companion."""
    rng = np.random.default_rng(seed)
    logs = np.log(SHARES) + 0.3 * rng.normal(size=(2000, 8))
    logs[:, [1, 7]] += 0.5 * rng.normal(size=(2000, 1))
    shares = softmax(logs, axis=1)
    labels = rng.random((2000, 60)) < expit(3 * np.log(shares[:, [7]] / SHARES[7]))
    effects = analysed(rng.multinomial(100, shares).T, labels)
    return {"a rare cause's companion is named, of 60 labels": _named(effects, 1)}


def score_strays(seed):
    """The kind that the first label has claimed also holds strays of the other labels' cause."""
    rng = np.random.default_rng(seed)
    own, other = held(rng, 2000) > 0, held(rng, 2000) > 0
    kinds = [own | other & (rng.random(2000) < 0.3), following(rng, own)]
    labels = np.column_stack([own, rng.random((2000, 20)) < 0.1 + 0.7 * other[:, None]])
    effects = analysed(kinds, labels, claimed=[0, *[-1] * 20])
    return {"another label's kind is named, of 20 labels": np.sum(effects.verdict[1:, 0] == "cause")}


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
        partial(score_displaced, options.seeds[0]): ["the random effect"],
        partial(score_echo, options.seeds[0]): ["RESIT"],
        partial(score_extremes, options.seeds[0]): ["Algorithm 1", "the HSIC permutations"],
        partial(score_counting_noise, options.seeds[0]): ["the calibration for error"],
        partial(score_strays, options.seeds[0]): ["the claimant's measure"],
        partial(score_exponentials, options.seeds[0]): ["the trial of ranks"],
        partial(score_arcs, options.seeds[0]): ["bags deciding shallow dips"],
        score_table_1: ["the forward search"],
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
