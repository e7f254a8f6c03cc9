"""How often a whole fit names a false cause, or misses a true one.

python -m benchmarks.causes shuffled patients site digits shift count level --data FOLDER
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import daskcaus as dc
from daskcaus.datasets.digits import DIGIT_TRUTH, digits_of_prototypes
from daskcaus.miml.model import fit_variants
from tests.miml.planted import by_amount, kinds_of, two_sites

from . import public_sets

FIRST_SEED = 71_000
SEEDS = range(FIRST_SEED, FIRST_SEED + 10)


def _given_a_cause(collections):
    counts = [
        (dc.MIMLCausal().fit(bags).causes_["label"].nunique(), bags.labels.shape[1]) for bags in collections
    ]
    return "{} of {} labels given a cause".format(*np.sum(counts, axis=0))


def _shuffled_sources(options, n_bags):
    """Real bags with 90 shuffled labels in all: birdsong's three times nine, and 21 draws of digit bags'."""
    birds = public_sets.read(options.data, "birdsong")
    for seed in range(FIRST_SEED, FIRST_SEED + 24):
        rng = np.random.default_rng(seed)
        source = birds if seed < FIRST_SEED + 3 else dc.datasets.digit_bags(n_bags, random_state=seed)
        some = source[rng.permutation(len(source))[:n_bags]]
        labels = rng.permuted(some.labels.to_numpy(int), axis=0)
        yield [some[i] for i in range(len(some))], rng.permutation(labels, axis=1)[:, :9], rng


def shuffled(options):
    sources = _shuffled_sources(options, 500)
    return _given_a_cause(dc.Bags.from_arrays(arrays, labels) for arrays, labels, _ in sources)


def patients(options):
    """Five near-copies of each of 100 bags, which share their shuffled labels."""

    def copied(arrays, labels, rng):
        owners, jitter = np.repeat(np.arange(len(arrays)), 5), 0.02 * np.vstack(arrays).std(axis=0)
        copies = [rng.normal(arrays[owner], jitter) for owner in owners]
        return dc.Bags.from_arrays(copies, labels[owners], groups=owners)

    return _given_a_cause(copied(*source) for source in _shuffled_sources(options, 100))


def site(options):
    rows = []
    for seed in SEEDS:
        bags = two_sites(600, seed)
        for adjust_for in (None, "site"):
            kinds = kinds_of(dc.MIMLCausal().fit(bags, adjust_for=adjust_for))
            rows.append((str(adjust_for), 0 in kinds, bool(kinds - {0})))
    return pd.DataFrame(rows, columns=["adjust_for", "cause found", "site named"]).groupby("adjust_for").sum()


def _digit_verdicts(model):
    digits = digits_of_prototypes(model)[model.causes_["prototype"]]
    right = digits == model.causes_["label"].map(lambda label: DIGIT_TRUTH[label][0])
    return {"named": len(right), "right": right.sum(), "found": model.causes_["label"][right].nunique()}


def digits(options):
    """Bystanders follow their cause 85% of the time."""
    models = (dc.MIMLCausal().fit(dc.datasets.digit_bags(random_state=seed)) for seed in SEEDS)
    total = pd.DataFrame(map(_digit_verdicts, models)).sum()
    recall = total["found"] / (len(SEEDS) * len(DIGIT_TRUTH))
    return f"precision {total['right'] / total['named']:.3f}, recall {recall:.3f}, {total.to_dict()}"


def _from_half_of_the_images(bags, half, seed):
    """The same digits, in images from the first or second half of the set."""
    (images, digits), rng = load_digits(return_X_y=True), np.random.default_rng(seed)
    digit_of = {
        image.tobytes(): digit for image, digit in zip(images.astype(np.float32), digits, strict=True)
    }
    rows = np.array_split(np.arange(len(images)), 2)[half]
    pools = [images[rows][digits[rows] == digit] for digit in range(10)]
    arrays = [np.array([rng.choice(pools[digit_of[image.tobytes()]]) for image in bag]) for bag in bags]
    return dc.Bags.from_arrays(arrays, bags.labels)


def shift(options):
    """Error rates when bystanders follow 95% of the time in training. Label noise alone gives 0.03."""
    rows = []
    for seed in SEEDS:
        bags = _from_half_of_the_images(dc.datasets.digit_bags(follow=0.95, random_state=seed), 0, seed)
        models, row = fit_variants(dc.MIMLCausal(), bags), {}
        for name, follow in {"same": 0.95, "independent": None}.items():
            new = dc.datasets.digit_bags(3000, follow=follow, random_state=seed + 100)
            new = _from_half_of_the_images(new, 1, seed)
            for predictors, model in models.items():
                wrong = model.predict(new) != new.labels
                row[f"{name}, {predictors}"] = wrong.to_numpy().mean()
        rows.append(row | _digit_verdicts(model))
    table = pd.DataFrame(rows)
    wins = (table["independent, causes"] < table["independent, all"]).sum()
    return f"{table.mean().round(4).to_string()}\ncauses err less in {wins} of {len(table)} draws"


def count(options):
    """Every bag has the kind, and the label depends on how many."""
    kinds = [kinds_of(dc.MIMLCausal().fit(by_amount(400, seed))) for seed in SEEDS]
    found, false = sum(0 in each for each in kinds), sum(bool(each - {0}) for each in kinds)
    return f"of {len(kinds)} draws, {found} found the cause and {false} named another kind"


def level(options):
    """The conditional test where a label and a variable both depend on a third, and on nothing else."""
    rng, p_values = np.random.default_rng(FIRST_SEED), []
    shapes = [lambda z: z, lambda z: z**2 - 1, lambda z: np.sin(2 * z), np.tanh]
    for seed in range(1000):
        z = rng.normal(size=rng.choice([200, 500, 1000]))
        f, g = (shapes[i] for i in rng.integers(len(shapes), size=2))
        x, label = (
            f(z) + rng.normal(0, 0.7, len(z)),
            1.5 * g(z) + rng.logistic(size=len(z)) > rng.uniform(0, 2),
        )
        p_values.append(dc.hsic_test(x, label, given=z, n_permutations=199, random_state=seed).pvalue)
    return f"{np.mean(np.array(p_values) <= 0.05):.1%} of 1,000 true nulls rejected at 0.05"


def main():
    checks = {each.__name__: each for each in (shuffled, patients, site, digits, shift, count, level)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--data", type=Path, help="the folder of public sets, for shuffled and patients")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    for name in options.checks:
        print(f"{name}: {checks[name](options)}", flush=True)


if __name__ == "__main__":
    main()
