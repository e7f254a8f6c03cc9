"""Paired designs, rare kinds and numeric outcomes, on a public experiment and on planted truths.

python -m benchmarks.studies bcrxl spiked repeats numeric least_squares --data FOLDER [--cna PYTHON]
"""

import argparse
import subprocess
import tempfile
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, mannwhitneyu
from sklearn.cluster import MiniBatchKMeans

import daskcaus as dc

_NOT_MARKERS = ["BC*", "DNA*", "Time", "Cell_length"]


def read_bcrxl(data):
    labels = {"labels": data / "bcrxl" / "samples.csv", "label_columns": "condition", "positive": "BCRXL"}
    return dc.read_bags(data / "bcrxl", **labels, cofactor=5, drop_columns=_NOT_MARKERS)


def with_kinds(kinds, **per_bag):
    """Bags with no features, from a list of each bag's kinds."""
    arrays = [np.zeros((len(own), 0)) for own in kinds]
    return dc.Bags.from_arrays(arrays, instance_columns={"type": kinds}, **per_bag)


def bcrxl(options):
    """The paired experiment, and then the same with the conditions swapped at random within donors."""
    bags = read_bcrxl(options.data)
    model = dc.MIMLCausal(random_state=options.seed).fit(bags, paired_by="patient")
    sizes = model.describe(bags).effect_sizes
    effects = model.effects_.set_index("kind").join(sizes[["CD20", "pS6"]])
    print(f"{len(effects)} kinds, of which {(effects['marginal_q_value'] <= 0.05).sum()} differ")
    activated = effects.query("CD20 > 1 and pS6 > 1")
    print(activated[["marginal_p_value", "marginal_q_value", "verdict", "CD20", "pS6"]].round(3).to_string())
    print(model.describe(bags, activated.index, top=5))
    # The kinds are held fixed here. `spiked` shuffles the labels of whole fits.
    kinds = [own.to_numpy() for _, own in model.assign(bags)["kind"].groupby("bag", sort=False)]
    donors, rng = pd.factorize(bags.metadata["patient"])[0], np.random.default_rng(options.seed)
    swaps = pd.DataFrame(bags.labels.to_numpy() ^ rng.integers(2, size=(8, 100))[donors]).add_prefix("swap ")
    swapped = with_kinds(kinds, labels=swaps, metadata=pd.DataFrame({"patient": donors}))
    found = dc.MIMLCausal(kinds="type", sample_instances=2_000).fit(swapped, paired_by="patient").effects_
    anything = (found["verdict"] != "no evidence") | (found[["q_value", "marginal_q_value"]] <= 0.05).any(
        axis=1
    )
    print(f"{found[anything]['label'].nunique()} of 100 swapped analyses find anything")


def _spiked_bags(bags, share, n_cells, rng):
    """40 bags of a donor's reference cells. In half, this share is gated B cells from stimulated samples."""
    cd20, cd3, ps6 = map(bags.feature_names.index, ["CD20", "CD3", "pS6"])
    stimulated = bags.labels.to_numpy()[:, 0] == 1
    cells = np.vstack(list(bags[stimulated]))
    activated = cells[(cells[:, cd20] > 2) & (cells[:, cd3] < 1) & (cells[:, ps6] > 4)]
    references, arrays, is_spike = list(bags[~stimulated]), [], []
    for place in range(40):
        own = references[place // 2 % len(references)]
        n_spiked = rng.binomial(n_cells, share) * (place % 2)
        arrays.append(np.vstack([rng.choice(activated, n_spiked), rng.choice(own, n_cells - n_spiked)]))
        is_spike.append(np.arange(n_cells) < n_spiked)
    return dc.Bags.from_arrays(arrays, pd.DataFrame({"y": np.arange(40) % 2})), np.concatenate(is_spike)


def _holds_the_spike(kinds, significant, is_spike):
    """Whether some significant kind is a fifth spiked cells, and has a fifth of them."""
    hits = (
        np.sum(is_spike & (kinds == kind)) / max(np.sum(kinds == kind), is_spike.sum())
        for kind in significant
    )
    return any(share >= 0.2 for share in hits)


def _by_daskcaus(bags, y, seed):
    model = dc.MIMLCausal(random_state=seed).fit(bags, y)
    kinds, effects = model.assign(bags)["kind"].to_numpy(), model.effects_
    return {
        "a cause": (kinds, effects.query("verdict == 'cause'")["kind"]),
        "marginal q under 0.05": (kinds, effects.query("marginal_q_value < 0.05")["kind"]),
    }


def _by_kmeans(cells, y):
    counts = np.array([np.bincount(own, minlength=cells.max() + 1) for own in cells.reshape(len(y), -1)])
    q_values = false_discovery_control(
        np.nan_to_num(mannwhitneyu(counts[y == 0], counts[y == 1]).pvalue, nan=1)
    )
    return cells, np.flatnonzero(q_values < 0.05)


def _by_cna(python, draws):
    """For each draw and labelling, what the test of neighbourhoods finds, alone and after the global test.

    All draws go to one process, since cna's imports are slow.
    """
    with tempfile.TemporaryDirectory() as folder:
        folders = [Path(folder, str(place)) for place in range(len(draws))]
        for own, (bags, _, labellings) in zip(folders, draws.values(), strict=True):
            own.mkdir()
            owners = np.repeat(np.arange(len(bags)), bags.sizes)
            cells = np.vstack(list(bags))
            np.savez(own / "question.npz", instances=cells, owners=owners, labellings=labellings)
        subprocess.run([python, Path(__file__).with_name("cna_peer.py"), folder], check=True)
        answers = [dict(np.load(own / "answer.npz")) for own in folders]
    found = {}
    for draw, answer in zip(draws, answers, strict=True):
        for shuffled, kinds in enumerate(answer["populations"]):
            significant = range(kinds.max() + 1)
            found[draw, shuffled] = {
                "cna": (kinds, significant),
                "cna, and its global test": (
                    kinds,
                    significant if answer["p_values"][shuffled] <= 0.05 else [],
                ),
            }
    return found


def spiked(options):
    """In how many draws activated B cells are found. With shuffled labels, any finding counts."""
    source = read_bcrxl(options.data)
    draws = {}
    for share, seed in product(options.shares, range(options.seed, options.seed + options.draws)):
        rng = np.random.default_rng(seed)
        bags, is_spike = _spiked_bags(source, share, 5_000, rng)
        y = bags.labels["y"].to_numpy(int)
        draws[share, seed] = bags, is_spike, [y, rng.permutation(y)] if share == options.shares[0] else [y]
    by_cna = _by_cna(options.cna, draws) if options.cna else {}
    rows = []
    for (share, seed), (bags, is_spike, labellings) in draws.items():
        cells = np.vstack(list(bags))
        clusters = {
            count: MiniBatchKMeans(count, random_state=seed).fit_predict(cells) for count in (100, 400)
        }
        for shuffled, y in enumerate(labellings):
            found = _by_daskcaus(bags, y, seed) | by_cna.get(((share, seed), shuffled), {})
            found |= {f"k-means, {count}": _by_kmeans(own, y) for count, own in clusters.items()}
            row = {
                name: len(significant) > 0 if shuffled else _holds_the_spike(kinds, significant, is_spike)
                for name, (kinds, significant) in found.items()
            }
            rows.append({"share": f"{share:.2%}" + ", shuffled" * shuffled, "draws": 1, **row})
            print(rows[-1], flush=True)
    print(pd.DataFrame(rows).groupby("share", sort=False).sum().to_string())


def repeats(options):
    """The overlap of melanoma cells in kinds that differ: between seeds, and with a twentieth left out."""
    cells = pd.read_parquet(options.data / "melanoma" / "instances.parquet")
    reading = {
        "labels": options.data / "melanoma" / "bags.csv",
        "label_columns": "responded",
        "groups": "patient",
    }
    whole = dc.read_bags(cells, id_column="sample", **reading)
    for kept in (1, 0.95):
        marked = []
        for seed in range(options.seed, options.seed + options.draws):
            some = cells[np.random.default_rng(seed).random(len(cells)) < kept]
            model = dc.MIMLCausal(random_state=seed).fit(dc.read_bags(some, id_column="sample", **reading))
            differing = model.effects_.query("marginal_q_value <= 0.05")["kind"]
            marked.append(model.assign(whole)["kind"].isin(differing).to_numpy())
        overlap = np.mean([np.sum(a & b) / max(np.sum(a | b), 1) for a, b in combinations(marked, 2)])
        print(f"{kept:.0%} of the cells: overlap {overlap:.2f}; marked {np.mean(marked, axis=1).round(2)}")


def _held(rng, n_bags, n_kinds):
    return (rng.random((n_bags, n_kinds)) < 0.35) * rng.integers(1, 4, (n_bags, n_kinds))


def _noise(rng, counts, shape):
    return {
        "normal": lambda: rng.normal(size=len(counts)),
        "heavy": lambda: rng.standard_t(3, len(counts)) / 1.5,
        "uneven": lambda: rng.normal(size=len(counts)) * (0.5 + (counts[:, 0] > 0)),
    }[shape]()


# The outcome's mean from the counts, its noise, and its causes. Kind 2 follows kind 0 in every design.
_TRUTHS = {
    "presence": (lambda c: 1.0 * (c[:, 0] > 0) - 0.5 * (c[:, 1] > 0), "normal", {0, 1}),
    "counts": (lambda c: 0.5 * c[:, 0] + 0.25 * c[:, 1], "heavy", {0, 1}),
    "both needed": (lambda c: 2.0 * (c[:, 0] > 0) * (c[:, 1] > 0), "uneven", {0, 1}),
    "nothing": (lambda c: np.zeros(len(c)), "uneven", set()),
}


def _without(counts, kind):
    return counts * (np.arange(counts.shape[1]) != kind)


def _true_effect(mean, counts, kind):
    holders = counts[counts[:, kind] > 0]
    return np.mean(mean(holders) - mean(_without(holders, kind)))


def _counts(rng, n_bags):
    counts = _held(rng, n_bags, 12)
    counts[:, 2] = np.where(rng.random(n_bags) < 0.7, counts[:, 0] > 0, counts[:, 2] > 0) * rng.integers(
        1, 4, n_bags
    )
    counts[:, -1] += 1
    return counts


def numeric(options):
    """Kinds that must be learned, from instances in clouds of 16 features, with a follower of one cause."""
    rows = []
    for seed in range(options.seed, options.seed + options.draws):
        for place, (name, (mean, shape, causes)) in enumerate(_TRUTHS.items()):
            rng = np.random.default_rng([seed, place])
            counts, centres = _counts(rng, 800), 1.5 * rng.normal(size=(12, 16))
            true_kinds = [np.repeat(np.arange(12), row) for row in counts]
            bags = dc.Bags.from_arrays([rng.normal(centres[own]) for own in true_kinds])
            model = dc.MIMLCausalRegressor(random_state=seed).fit(
                bags, mean(counts) + _noise(rng, counts, shape)
            )
            is_really = pd.crosstab(model.assign(bags)["kind"].to_numpy(), np.concatenate(true_kinds)).idxmax(
                axis=1
            )
            named = model.effects_.assign(truly=is_really).query("verdict == 'cause'")
            right, population = named[named["truly"].isin(causes)], _counts(rng, 200_000)
            truth = np.array([_true_effect(mean, population, kind) for kind in right["truly"].astype(int)])
            covered = (right["effect_low"] <= truth) & (truth <= right["effect_high"])
            found = {
                "causes": len(causes),
                "found": right["truly"].nunique(),
                "false": len(named) - len(right),
            }
            exact = set(named["truly"]) == causes
            rows.append(
                {
                    "truth": name,
                    "fits": 1,
                    "exact": exact,
                    **found,
                    "intervals": len(right),
                    "cover": covered.sum(),
                }
            )
    table = pd.DataFrame(rows).groupby("truth", sort=False).sum()
    print(pd.concat([table, table.sum().to_frame("all").T]).to_string())


def least_squares(options):
    """Given kinds and a linear truth. Each outcome is another draw of the noise."""
    rng, rows = np.random.default_rng(options.seed), {}
    slopes = np.array([1.0, -0.5, 0, 0.3, *[0] * 8])
    counts = _counts(rng, 2_000)
    bags = with_kinds([np.repeat(np.arange(12), row) for row in counts])
    for name, design in {"presence": 1.0 * (counts > 0), "counts": 1.0 * counts}.items():
        outcomes = (design @ slopes)[:, None] + rng.normal(size=(len(counts), 30))
        model = dc.MIMLCausalRegressor(kinds="type", sample_instances=2_000).fit(bags, outcomes)
        ours = model.effects_[model.effects_["kind"].isin(np.flatnonzero(slopes))]
        basis = np.column_stack([design[:, :-1], np.ones(len(counts))])
        held = design[:, :-1].sum(axis=0) / (design[:, :-1] > 0).sum(axis=0)
        fits, squares = np.linalg.lstsq(basis, outcomes)[:2]
        errors = np.sqrt(np.outer(squares / (len(basis) - 12), np.diag(np.linalg.inv(basis.T @ basis))))
        at = np.flatnonzero(slopes)
        theirs, their_errors = (fits.T[:, at] * held[at]).ravel(), (errors[:, at] * held[at]).ravel()
        truth = np.tile(slopes[at] * held[at], 30)
        # Over new draws of the bags, the holders' mean count varies too.
        scatter = np.array([own[own > 0].var() / np.count_nonzero(own) for own in design.T[at]])
        full_errors = np.hypot(their_errors, (fits.T[:, at] * np.sqrt(scatter)).ravel())
        rows[name] = {
            "mean gap, in their errors": np.mean(np.abs(ours["effect"] - theirs) / their_errors),
            "width over theirs": np.mean(ours["effect_error"] / their_errors),
            "the same, with the counts' own error": np.mean(ours["effect_error"] / full_errors),
            "cover": np.mean((ours["effect_low"] <= truth) & (truth <= ours["effect_high"])),
        }
    print(pd.DataFrame(rows).T.round(2).to_string())


def main():
    checks = {each.__name__: each for each in (bcrxl, spiked, repeats, numeric, least_squares)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--data", type=Path, help="the folder of public sets, for bcrxl, spiked and repeats")
    parser.add_argument("--seed", type=int, default=1520)
    parser.add_argument("--draws", type=int, default=10, help="of each spike, repeat and numeric truth")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.002, 0.001, 0.0005])
    parser.add_argument("--cna", metavar="PYTHON", help="a Python that has cna, to set it beside spiked")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    for name in options.checks:
        print(f"\n{name}", flush=True)
        checks[name](options)


if __name__ == "__main__":
    main()
