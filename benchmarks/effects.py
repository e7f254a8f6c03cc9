"""Causes, bystanders and intervals against the truth, beside k-means with a logistic regression.

python -m benchmarks.effects planted --seeds 900 901
python -m benchmarks.effects real agreement --data FOLDER
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import daskcaus as dc

from . import public_sets
from .designs import DESIGNS, SHAPES

ANNOTATED = ("birdsong", "msrcv2", "letter_frost", "letter_carroll", "hallmarks")


def _commonest(found, truth):
    """For each found kind, the true kind of most of its instances."""
    return pd.crosstab(found, truth).idxmax(axis=1)


def baseline_cells(bags, seed):
    """Each instance's k-means cell, and the cells whose log counts pass a Wald test, after Bonferroni."""
    cells = KMeans(32, n_init=1, random_state=seed).fit_predict(np.asarray(bags.instances))
    counts = pd.crosstab(np.repeat(np.arange(len(bags)), bags.sizes), cells).to_numpy()
    columns = np.column_stack([np.log(counts + 0.5), bags.metadata.to_numpy(float), np.ones(len(bags))])
    model = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky")
    variances = model.fit(columns, bags.labels["y"]).predict_proba(columns).prod(axis=1)
    errors = np.sqrt(np.diag(np.linalg.inv((columns.T * variances) @ columns + np.eye(len(columns.T)) / 100)))
    passed = np.abs(model.coef_[0] / errors)[:32] > norm.isf(0.025 / 32)
    return cells, np.flatnonzero(passed)


def score_design(make, shape, seed, with_baseline=True):
    rng = np.random.default_rng([seed, DESIGNS.index(make), SHAPES.index(shape)])
    design = make(rng)
    bags, truth = design.draw(shape, rng)
    model = dc.MIMLCausal().fit(bags, adjust_for=list(bags.metadata) or None)
    meaning, rows = _commonest(model.assign(bags)["kind"].to_numpy(), truth), model.effects_
    rows = rows.assign(kind=rows["kind"].map(meaning), companion=rows["companion"].map(meaning))
    rows = rows.sort_values("effect", key=np.abs, ascending=False)
    named = rows[rows["verdict"] == "cause"].drop_duplicates("kind")
    right, bystanders = named[named["kind"].isin(design.causes)], rows[rows["verdict"] == "bystander"]
    effects = [design.true_effect(row.kind, row.contrast) for row in right.itertuples()]
    scores = {
        "fits": 1,
        "exact": set(named["kind"]) == set(design.causes),
        "causes": len(design.causes),
        "found": len(right),
        "false": len(named) - len(right),
        "covered": ((right["effect_low"] <= effects) & (effects <= right["effect_high"])).sum(),
        "width": (right["effect_high"] - right["effect_low"]).sum(),
        "followers": len(design.followers),
        "bystanders": len(
            design.followers.items() & zip(bystanders["kind"], bystanders["companion"], strict=True)
        ),
        "causes called bystanders": len(set(bystanders["kind"]) & set(design.causes) - set(named["kind"])),
    }
    if with_baseline:
        cells, passed = baseline_cells(bags, seed)
        scores["baseline exact"] = set(_commonest(cells, truth)[passed]) == set(design.causes)
    return scores


def totals(scores):
    """Sums, but for the intervals' mean width."""
    return scores.assign(width=(scores["width"] / scores["found"]).round(3)).convert_dtypes()


def planted(options):
    runs = list(product(DESIGNS, SHAPES, options.seeds))
    names = [(make.__name__, shape.__name__) for make, shape, _ in runs]
    scores = pd.DataFrame([score_design(*run) for run in runs], pd.MultiIndex.from_tuples(names)).astype(
        float
    )
    sums = [scores.groupby(level=level, sort=False).sum() for level in (0, 1)]
    return totals(pd.concat([*sums, scores.sum().to_frame("all").T])).to_string()


def instances_in_causes(model, bags):
    """Instances by labels: whether the instance's kind raises the label."""
    raising = model.effects_.eval("verdict == 'cause' and effect > 0").to_numpy()
    by_kind = raising.reshape(len(model.label_names_), -1).T
    return pd.DataFrame(by_kind[model.assign(bags)["kind"]], columns=model.label_names_)


def score_annotated(bags, truth, seed):
    """A cause is the label's own if it raises the label, and none is commoner among its instances.

    The other figures are over the labels that ten bags or more have.
    """
    model = dc.MIMLCausal(random_state=seed).fit(bags)
    make_up = truth.groupby(model.assign(bags)["kind"].to_numpy()).mean()
    causes = model.effects_.query("verdict == 'cause'")
    own = [
        row.effect > 0 and 0 < make_up.loc[row.kind, row.label] == make_up.loc[row.kind].max()
        for row in causes.itertuples()
    ]
    common = bags.labels.columns[bags.labels.sum() >= 10]
    inside, truth = instances_in_causes(model, bags)[common], truth[common]
    return {
        "named": len(own),
        "the label's own": sum(own),
        "labels": len(common),
        "with a cause of their own": common.isin(causes["label"][own]).sum(),
        "coverage": (truth.where(inside).sum() / truth.sum()).mean(),
        "purity": truth.where(inside).mean().mean(),
    }


def real(options):
    sets = {name: public_sets.annotated(options.data, name) for name in options.sets}
    scores = {name: score_annotated(*both, options.seeds[0]) for name, both in sets.items()}
    return pd.DataFrame.from_dict(scores, orient="index").round(3).to_string()


def agreement(options):
    """Jaccard's overlap, between seeds, of the instances in each of birdsong's labels' causes."""
    bags = public_sets.read(options.data, "birdsong")
    first, *others = (
        instances_in_causes(dc.MIMLCausal(random_state=seed).fit(bags), bags) for seed in options.seeds
    )
    return [round(((first & other).sum() / (first | other).sum()).mean(), 3) for other in others]


def parser_of(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[920, 921])
    parser.add_argument("--sets", nargs="*", default=ANNOTATED, choices=ANNOTATED)
    parser.add_argument("--data", type=Path, help="the folder of public sets")
    return parser


def main():
    checks, parser = {each.__name__: each for each in (planted, real, agreement)}, parser_of(__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    for name in options.checks:
        print(f"{name}:\n{checks[name](options)}", flush=True)


if __name__ == "__main__":
    main()
