"""Survival, blank covariates, pairs of kinds, curves of dose, and tables of counts, beside plain baselines.

python -m benchmarks.cohorts planted pairs blanks doses --draws 200 --seed 1000
python -m benchmarks.cohorts ratios concordance --data $DASKCAUS_DATA    # needs lifelines
python -m benchmarks.cohorts counts    # and likewise million_labels and million_times, each by itself
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm
from sklearn.model_selection import GroupKFold, KFold

import daskcaus as dc
from daskcaus.stats.cox import RiskSets, follow_up_codes
from tests.miml.counted import analysed, discovered, following, held
from tests.miml.lifetimes import HORIZON, follow_up, lifetimes

ALPHA = 0.05
# Bags, their sort, the hazards, the share censored, the companion's pull on censoring, and the effect.
STUDIES = [
    (400, "wholes", "proportional", 0.3, 0.0, 0.6),
    (400, "wholes", "proportional", 0.7, 0.0, 0.9),
    (400, "wholes", "proportional", 0.5, 1.1, 0.7),
    (400, "wholes", "waning", 0.5, 1.1, 0.5),
    (2000, "wholes", "crossing", 0.5, 1.5, 0.3),
    (400, "samples", "proportional", 0.5, 1.1, 0.7),
    (400, "samples", "waning", 0.7, 0.0, 0.5),
]


def generators(arguments):
    return map(np.random.default_rng, range(arguments.seed, arguments.seed + arguments.draws))


def cox_names(study, idle=()):
    """Wald tests in one Cox model of the true amounts, less those of the kinds that it is told are `idle`."""
    amounts = np.delete(study.amounts.T, list(idle), axis=1)
    risk_sets = RiskSets.of(follow_up_codes(study.y["time"].to_numpy(), study.y["event"].to_numpy()))
    slopes = risk_sets.fit(amounts, 1e-9)
    errors = np.sqrt(np.linalg.inv(risk_sets.derivatives(risk_sets.ordered(amounts), slopes)[1]).diagonal())
    return 2 * norm.sf(np.abs(slopes) / errors) <= ALPHA / len(study.amounts)


def planted(arguments):
    print("study: false causes (Cox), cause found (Cox; told of an idle kind), cover (the cause's)")
    for design in STUDIES:
        rows = []
        for rng in generators(arguments):
            study = lifetimes(rng, *design)
            effects = analysed(list(study.counts), study.y, horizon=HORIZON)
            named = effects.verdict[0] == "cause"
            plain = cox_names(study)
            # Shares add up, so to know that the largest does nothing is to know much of the others.
            told = cox_names(study, [2])
            covers = (effects.low[0] <= study.effects) & (study.effects <= effects.high[0])
            rows.append(
                [named[1:].any(), plain[1:].any(), named[0], plain[0], told[0], covers.mean(), covers[0]]
            )
        figures = "{:.1%} ({:.1%}), {:.1%} ({:.1%}; {:.1%}), {:.1%} ({:.1%})".format(*np.mean(rows, axis=0))
        print(f"{design}: {figures}", flush=True)


def pairs(arguments):
    """600 bags of eight kinds. The third follows the first."""
    truths = {
        "label, only together": lambda rng, a, b: rng.random(600) < 0.15 + 0.6 * a * b,
        "number, only together": lambda rng, a, b: rng.normal(1.0 * a * b),
        "time, only together": lambda rng, a, b: follow_up(rng, 1.6 * a * b),
        "label, log odds add": lambda rng, a, b: rng.random(600) < expit(2 * (a + b) - 3),
        "label, risks add": lambda rng, a, b: rng.random(600) < 0.03 + 0.45 * (a + b),
        "time, log hazards add": lambda rng, a, b: follow_up(rng, 0.9 * (a + b)),
        "label, no cause": lambda rng, a, b: rng.random(600) < 0.3,
    }
    for name, truth in truths.items():
        n_found = n_false = 0
        for rng in generators(arguments):
            first = held(rng, 600)
            kinds = [first, held(rng, 600), following(rng, first), *(held(rng, 600) for _ in range(5))]
            y = truth(rng, *(1.0 * (kind > 0) for kind in kinds[:2]))
            found = {tuple(pair) for pair in discovered(kinds, y).interactions.kinds.tolist()}
            true = {(0, 1)} if "together" in name else set()
            n_found += bool(found & true)
            n_false += bool(found - true)
        print(f"{name}: found in {n_found}, and a false pair in {n_false}, of {arguments.draws}", flush=True)


def blanks(arguments):
    """Age brings on the first kind and the outcome. It is blank for a third, more where that is high."""
    rows = []
    for rng in generators(arguments):
        age = rng.normal(size=500)
        kinds = [held(rng, 500, expit(1.5 * age)), held(rng, 500), held(rng, 500)]
        y = rng.normal(age + 0.4 * (kinds[1] > 0))
        known = rng.random(500) > expit(y - 1.2)
        seen = np.where(known, age, np.nan)
        fits = {
            "imputed": analysed(kinds, y, {"age": seen}),
            "the mean filled in": analysed(kinds, y, {"age": np.where(known, age, np.nanmean(seen))}),
            "those bags left out": analysed([kind[known] for kind in kinds], y[known], {"age": age[known]}),
        }
        for name, effects in fits.items():
            named = effects.verdict[0] == "cause"
            covers = (effects.low[0] <= [0, 0.4, 0]) & (effects.high[0] >= [0, 0.4, 0])
            rows.append({"": name, "false": named[[0, 2]].any(), "found": named[1], "cover": covers.mean()})
    print(pd.DataFrame(rows).groupby("", sort=False).mean().round(3))


def doses(arguments):
    """A label whose log odds rise with the root of a count."""
    covered = []
    for rng in generators(arguments):
        counts = rng.poisson(rng.gamma(4, 5, 600))
        label = rng.random(600) < expit(np.sqrt(counts) - 4.5)
        found = discovered([counts, held(rng, 600), held(rng, 600)], label, adjust_for_size=False).doses
        truth = expit(np.sqrt(found.amounts[0]) - 4.5)
        covered.append((found.curves[0, 0, :, 1] <= truth) & (truth <= found.curves[0, 0, :, 2]))
    print(f"the band covers the true curve at {np.mean(covered):.1%} of the doses")


def cohorts(folder):
    """Each one's counts, and a table of its bags with months, event and patient."""
    cells = pd.read_parquet(folder / "ki67/instances.parquet")
    patients = pd.read_csv(folder / "ki67/bags.csv").set_index("patient", drop=False)
    fifths = pd.qcut(cells["ki67"].rank(method="first"), 5, labels=[f"fifth {n}" for n in range(1, 6)])
    counts = pd.crosstab(cells["patient"], fifths.astype(str))
    yield "ki67", counts, patients.loc[counts.index].rename(columns={"recurrence": "event"})
    counts = pd.read_csv(folder / "metabric/counts.csv", index_col="image")
    images = pd.read_csv(folder / "metabric/bags.csv", index_col="image").loc[counts.index]
    images = images.dropna(subset=["months", "status"])
    yield "metabric", counts.loc[images.index], images.assign(event=images["status"].str[0].astype(int))


def by_patient(columns, table):
    return columns.join(table[["months", "event"]]).groupby(table["patient"].to_numpy()).mean()


def ratios(arguments):
    """Each kind against the rest of its bag, so that both models have its amount and the bag's size."""
    from lifelines import CoxPHFitter

    for name, counts, table in cohorts(arguments.data):
        gaps = []
        for kind in counts:
            two = pd.DataFrame({kind: counts[kind], "rest": counts.sum(axis=1) - counts[kind]})
            bags = dc.Bags.from_counts(two, metadata=table, groups="patient")
            model = dc.MIMLCausalSurvival(adjust_for_size=True).fit(bags, time="months", event="event")
            ours = model.effects_.set_index("name").loc[kind]
            amount = np.log2((two[kind] + 0.5) / (two["rest"] + 0.5))
            amount = amount if ours["contrast"] == "halving" else 1.0 * (two[kind] > 0)
            columns = pd.DataFrame({"amount": amount, "size": np.log(two.sum(axis=1) + 0.5)})
            peer = CoxPHFitter().fit(by_patient(columns, table), "months", "event")
            theirs = peer.hazard_ratios_["amount"]
            gaps.append(abs(ours["hazard_ratio"] / theirs - 1))
            if kind in ("fifth 5", "HER2+"):
                print(f"{name}, {kind}: {ours['hazard_ratio']:.3f}; lifelines {theirs:.3f}")
        print(f"{name}: {len(gaps)} ratios differ by {np.median(gaps):.2%} (median), {max(gaps):.2%} at most")


def ridge_cox(train, test):
    """lifelines' concordance, with the penalty chosen by cross-validation in the training patients."""
    from lifelines import CoxPHFitter

    def score(penalty, fitted, scored):
        return (
            CoxPHFitter(penalizer=penalty).fit(fitted, "months", "event").score(scored, "concordance_index")
        )

    inner = list(KFold(3, shuffle=True, random_state=0).split(train))
    best = max(
        [0.01, 0.1, 1], key=lambda each: sum(score(each, train.iloc[a], train.iloc[b]) for a, b in inner)
    )
    return score(best, train, test)


def concordance(arguments):
    for name, counts, table in cohorts(arguments.data):
        bags = dc.Bags.from_counts(counts, metadata=table, groups="patient")
        log_shares = np.log((counts + 0.5).div(counts.sum(axis=1) + 1, axis=0))
        splits = [
            split
            for seed in range(arguments.seed, arguments.seed + 3)
            for split in GroupKFold(5, shuffle=True, random_state=seed).split(counts, groups=bags.groups)
        ]
        scores = {
            predictors: dc.evaluate(
                dc.MIMLCausalSurvival(predictors=predictors), bags, splits, time="months", event="event"
            ).folds["concordance"]
            for predictors in ("causes", "all")
        }
        scores["ridge Cox"] = [
            ridge_cox(*(by_patient(log_shares.iloc[rows], table.iloc[rows]) for rows in split))
            for split in splits
        ]
        print(name, pd.DataFrame(scores).mean().round(3).to_dict(), flush=True)


def report(name, start, model):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{name}: {time.process_time() - start:.1f} CPU s, {peak:,.0f} MB; {model.causes_['name'].tolist()}"
    )


def counts(arguments):
    rng = np.random.default_rng(arguments.seed)
    table = pd.DataFrame(rng.poisson(rng.gamma(4, 50, (100_000, 50)))).add_prefix("type ")
    label = rng.random(len(table)) < expit(np.log(table["type 0"] / table.mean(axis=1)))
    start = time.process_time()
    bags = dc.Bags.from_counts(table, label.to_numpy())
    report(f"{bags.n_instances:,} cells", start, dc.MIMLCausal().fit(bags))


def million(seed):
    """Twelve kinds, of which three act."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"kind {n}": held(rng, 1_000_000) for n in range(12)})
    y = follow_up(rng, (table.to_numpy()[:, :3] > 0) @ [0.6, 0.3, -0.4])
    return dc.Bags.from_counts(table), y


def million_labels(arguments):
    bags, y = million(arguments.seed)
    start = time.process_time()
    report("labels", start, dc.MIMLCausal().fit(bags, y["event"].to_numpy()))


def million_times(arguments):
    bags, y = million(arguments.seed)
    start = time.process_time()
    report("times", start, dc.MIMLCausalSurvival().fit(bags, y))


def main():
    parts = [planted, pairs, blanks, doses, ratios, concordance, counts, million_labels, million_times]
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=by_name)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    with dask.config.set(scheduler="synchronous"):
        for name in arguments.parts:
            by_name[name](arguments)


if __name__ == "__main__":
    main()
