"""Write the samples in this folder again: ``python data/make_samples.py``."""

import shutil
import sys
from pathlib import Path

import anndata
import flowio
import h5py
import hdf5storage
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

FEATURES = ["pitch", "length", "trill", "volume"]
LABELS = ["wren", "thrush"]
CENTRES = {"wren": [6, 1, 5, 2], "thrush": [2, 5, 1, 3], "rain": [1, 1, 1, 7], "insect": [8, 6, 7, 1]}
N_SLIDES = 6


def recordings():
    """60 made-up recordings. A recording has a label when one of its sounds is of that kind."""
    rng = np.random.default_rng(0)
    rows = []
    for number in range(60):
        kinds = [label for label in LABELS if rng.random() < 0.45]
        kinds += rng.choice(["rain", "insect"], rng.integers(1, 5)).tolist()
        for kind in rng.permutation(kinds):
            rows.append([f"rec{number:02}", kind, *rng.normal(CENTRES[kind], 0.4).round(2)])
    instances = pd.DataFrame(rows, columns=["bag", "instance_label", *FEATURES])
    labels = pd.crosstab(instances["bag"], instances["instance_label"])[LABELS].clip(upper=1)
    return instances, labels.rename_axis(columns=None)


def write_tables(folder, instances, labels):
    instances.to_csv(folder / "instances.csv", index=False)
    labels.to_csv(folder / "labels.csv")
    embedded = instances[["bag", "instance_label"]].assign(embedding=list(instances[FEATURES].to_numpy()))
    embedded.to_parquet(folder / "embeddings.parquet", index=False)
    lists = labels.apply(lambda row: "; ".join(row.index[row == 1]), axis=1)
    lists.rename("labels").to_csv(folder / "label_lists.csv")
    labels.map(["no", "yes"].__getitem__).assign(site=["north", "south"] * 30).to_excel(
        folder / "labels.xlsx"
    )


def write_arff(folder, bags, labels):
    lines = ["@relation birds", f"@attribute id {{{','.join(bags)}}}", "@attribute bag relational"]
    lines += [f"  @attribute {name} numeric" for name in FEATURES] + ["@end bag"]
    lines += [f"@attribute {name} {{0,1}}" for name in LABELS] + ["@data"]
    for name, rows in bags.items():
        bag = "\\n".join(",".join(map(str, row)) for row in rows)
        lines.append(f'{name},"{bag}",{",".join(map(str, labels.loc[name]))}')
    (folder / "birds.arff").write_text("\n".join(lines) + "\n")
    elements = "".join(f'  <label name="{name}"/>\n' for name in LABELS)
    (folder / "birds.xml").write_text(
        f'<labels xmlns="http://mulan.sourceforge.net/labels">\n{elements}</labels>\n'
    )


def write_c45(folder, bags, labels):
    sounds = {name: [f"{name}_{i}" for i in range(len(rows))] for name, rows in bags.items()}
    lines = [
        "0,1.",
        f"recording: {','.join(bags)}.",
        f"sound: {','.join(np.concatenate([*sounds.values()]))}.",
    ]
    (folder / "wren.names").write_text(
        "\n".join(lines + [f"{name}: continuous." for name in FEATURES]) + "\n"
    )
    (folder / "wren.data").write_text(
        "".join(
            f"{name},{sound},{','.join(map(str, row))},{labels.loc[name, 'wren']}.\n"
            for name, rows in bags.items()
            for sound, row in zip(sounds[name], rows, strict=True)
        )
    )


def cell(items):
    """A MATLAB cell array with one column."""
    column = np.empty((len(items), 1), object)
    for position, item in enumerate(items):
        column[position, 0] = item
    return column


def write_matlab(folder, bags, labels):
    arrays, signs = list(bags.values()), 2.0 * labels.to_numpy().T - 1
    parts = {"train_bags": cell(arrays[:40]), "test_bags": cell(arrays[40:])}
    parts |= {"train_target": signs[:, :40], "test_target": signs[:, 40:], "class_name": cell(LABELS)}
    scipy.io.savemat(folder / "birds.mat", parts, do_compression=True)
    few = {"bags": cell(arrays[:N_SLIDES]), "labels": signs[:, :N_SLIDES], "class_name": cell(LABELS)}
    hdf5storage.savemat(str(folder / "birds_v73.mat"), few, store_python_metadata=False)


def slides(bags, labels):
    """The first few recordings as slides: name, features, coordinates, and whether it is a tumour."""
    for number, (name, rows) in enumerate(list(bags.items())[:N_SLIDES]):
        coords = 256 * np.column_stack(np.divmod(np.arange(len(rows)), 2))
        yield f"{number:03}", rows, coords, labels.loc[name, "wren"]


def write_h5(folder, bags, labels, dtype):
    folder.mkdir(parents=True)
    for name, rows, coords, _ in slides(bags, labels):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"], file["coords"] = rows.astype(dtype), coords


def write_clam(folder, bags, labels):
    write_h5(folder / "h5_files", bags, labels, np.float32)
    rows = [
        (f"patient_{int(name) // 2}", name, "tumor_tissue" if tumour else "normal_tissue")
        for name, _, _, tumour in slides(bags, labels)
    ]
    pd.DataFrame(rows, columns=["case_id", "slide_id", "label"]).to_csv(folder / "labels.csv", index=False)


def write_trident(folder, bags, labels):
    write_h5(folder / "20x_256px_0px_overlap" / "features_sample", bags, labels, np.float16)
    rows = [
        (name, tumour, "train" if name < "004" else "test") for name, _, _, tumour in slides(bags, labels)
    ]
    table = pd.DataFrame(rows, columns=["slide_id", "tumor", "fold_0"])
    table.to_csv(folder / "labels.tsv", sep="\t", index=False)


def write_torchmil(folder, bags, labels):
    for name, rows, coords, tumour in slides(bags, labels):
        is_wren = np.linalg.norm(rows - CENTRES["wren"], axis=1) < 2.5
        arrays = {"features": rows.astype(np.float32), "labels": np.array(tumour), "coords": coords}
        for kind, array in (arrays | {"inst_labels": is_wren.astype(np.int64)}).items():
            (folder / kind).mkdir(exist_ok=True)
            np.save(folder / kind / f"{name}.npy", array)


def write_fcs(folder, bags, labels):
    rows = []
    for name, events, _, treated in slides(bags, labels):
        with (folder / f"{name}.fcs").open("wb") as file:
            flowio.create_fcs(file, events.ravel().tolist(), [f"FL{n}-A" for n in range(1, 5)], FEATURES)
        rows.append((f"{name}.fcs", "treated" if treated else "control"))
    pd.DataFrame(rows, columns=["file_name", "condition"]).to_csv(folder / "samples.csv", index=False)


def write_anndata(folder, instances, labels):
    def names(values):  # As objects, since anndata 0.12 can't write the strings of pandas 3.
        return pd.Index(list(values), dtype=object)

    obs = labels.loc[instances["bag"]].set_axis(names(f"sound{n}" for n in instances.index))
    for name, column in [("recording", "bag"), ("source", "instance_label")]:
        obs[name] = pd.Categorical(instances[column], names(instances[column].unique()))
    matrix = scipy.sparse.csr_matrix(instances[FEATURES].to_numpy())
    anndata.AnnData(matrix, obs, pd.DataFrame(index=names(FEATURES))).write_h5ad(folder / "birds.h5ad")


def write_survey(path):
    """120 made-up customers. Wealth drives three columns, habit three others, and nothing the shoe size."""
    rng = np.random.default_rng(1)
    n = 120
    wealthy, keen = rng.random((2, n)) < 0.5
    days = rng.integers(0, 1500, n).astype("timedelta64[D]")
    survey = pd.DataFrame(
        {
            "customer_id": [f"{number:03}" for number in range(1, n + 1)],
            "income": [f"${x:,.0f}" for x in rng.normal(np.where(wealthy, 90_000, 35_000), 6_000)],
            "savings_rate": [f"{x:.0f}%" for x in rng.normal(np.where(wealthy, 24, 8), 2)],
            "home": np.where(wealthy ^ (rng.random(n) < 0.05), "owned", "rented"),
            "visits": rng.poisson(np.where(keen, 20, 3)),
            "minutes": rng.normal(np.where(keen, 55, 15), 5).round(1),
            "newsletter": np.where(keen ^ (rng.random(n) < 0.05), "yes", "no"),
            "shoe_size": rng.normal(41, 2.5, n).round(1),
            "joined": np.datetime64("2020-01-01") + days,
        }
    )
    for name in ["income", "home", "minutes"]:
        survey[name] = survey[name].mask(rng.random(n) < 0.05)
    survey.to_csv(path, index=False)


def main(root):
    instances, labels = recordings()
    bags = {name: rows[FEATURES].to_numpy() for name, rows in instances.groupby("bag")}
    writers = {
        "table": write_tables,
        "arff": write_arff,
        "c45": write_c45,
        "matlab": write_matlab,
        "clam": write_clam,
        "trident": write_trident,
        "torchmil": write_torchmil,
        "fcs": write_fcs,
        "anndata": write_anndata,
    }
    for name, write in writers.items():
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).mkdir(parents=True)
        write(root / name, instances if name in ("table", "anndata") else bags, labels)
    write_survey(root / "survey.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
