"""Which column names the bags, which ties them together, and what the columns about bags become."""

import uuid

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc

from .helpers import columns_of, refused, warned

RNG = np.random.default_rng(0)
IDS = [f"s{number}" for number in range(24)]
CELLS = pd.DataFrame({"bag": np.repeat(IDS, 3), "area": RNG.normal(size=72), "glow": RNG.normal(size=72)})
LABELS = pd.DataFrame({"bag": IDS, "ill": np.arange(24) % 2})
PEOPLE = [f"p{number // 4}" for number in range(24)]
GRADES = pd.Categorical(["mild", "severe", "critical"] * 8, ["mild", "severe", "critical"], ordered=True)


def per_cell(values):
    return np.repeat(values, 3)


def as_anndata(rows):
    anndata = pytest.importorskip("anndata")
    obs = rows.drop(columns=["area", "glow"]).set_axis(rows.index.astype(str))
    return anndata.AnnData(rows[["area", "glow"]].to_numpy(), obs=obs)


@pytest.mark.parametrize("name", ["donor", "PatientID", "bcr_patient_barcode", "USUBJID", "Mouse #"])
def test_patients_make_the_groups_wherever_they_are_named(name):
    in_table = LABELS.assign(**{name: PEOPLE})
    assert dc.read_bags(CELLS, in_table).groups.tolist() == PEOPLE
    assert dc.read_bags(CELLS.assign(**{name: per_cell(PEOPLE)}), LABELS).groups.tolist() == PEOPLE
    assert dc.read_bags(CELLS, in_table, groups="none").groups is None


@pytest.mark.parametrize(
    "columns",
    [{"patient": IDS}, {"patient_age": np.arange(24) // 4 + 50}, {"case": ["case", "control"] * 12}],
)
def test_other_columns_make_no_groups(columns):
    assert dc.read_bags(CELLS, LABELS.assign(**columns)).groups is None


def test_a_bag_with_no_patient_stands_alone():
    groups = dc.read_bags(CELLS, LABELS.assign(patient=[None, None, *PEOPLE[2:]])).groups
    assert pd.factorize(groups)[0][:5].tolist() == [0, 1, 2, 2, 3]


def test_the_donors_of_a_pooled_bag_are_kept_with_each_instance():
    bags = dc.read_bags(CELLS.assign(donor=["a", "b", "c"] * 24), LABELS)
    assert bags.groups is None and columns_of(bags, 0) == {"donor": ["a", "b", "c"]}


def test_a_study_is_a_bag_only_if_nothing_is_finer():
    rows = CELLS.drop(columns="bag")
    atlas = rows.assign(study_id=per_cell(PEOPLE), donor_id=per_cell(IDS))
    scans = rows.assign(study_id=per_cell(IDS), patient_id=per_cell(PEOPLE))
    assert dc.read_bags(atlas).ids.tolist() == dc.read_bags(scans).ids.tolist() == IDS
    with refused("id_column="):
        dc.read_bags(rows.assign(study=per_cell(PEOPLE)))


@pytest.mark.parametrize("form", [pd.DataFrame, as_anndata])
def test_an_id_may_lie_in_two_columns(form):
    wells = pd.DataFrame({"plate": np.repeat([1, 2], 12), "well": list("ABCDEFGHIJKL") * 2})
    rows = CELLS.drop(columns="bag").assign(**{name: per_cell(own.array) for name, own in wells.items()})
    labels = wells.assign(hit=LABELS["ill"])[::-1]
    bags = dc.read_bags(form(rows), labels, id_column=["plate", "well"])
    assert (bags.ids[13], bags.n_features, list(bags.metadata)) == ("2_B", 2, ["plate", "well"])
    assert bags.labels.to_dict("list") == {"hit": LABELS["ill"].tolist()}


def test_two_ids_are_never_joined_into_one():
    with refused("both make the id 'a_b_c'"):
        dc.read_bags(CELLS[:2].assign(bag=["a_b", "a"], part=["c", "b_c"]), id_column="bag,part")


def test_grades_keep_their_order(tmp_path):
    table = LABELS.assign(severity=GRADES)
    table.to_parquet(tmp_path / "labels.parquet")
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts" / "part.0.parquet")
    stored = dc.read_bags(CELLS, table, store=tmp_path / "a.zarr")
    for bags in [
        stored,
        dc.read_bags(tmp_path / "a.zarr", drop_columns="glow"),
        dc.read_bags(CELLS, tmp_path / "labels.parquet"),
        dc.read_bags(CELLS, tmp_path / "parts"),
        dc.read_bags(CELLS, metadata=tmp_path / "labels.parquet"),
        dc.read_bags(CELLS, table.drop(columns="ill")),
        dc.read_bags(CELLS.assign(severity=per_cell(GRADES))),
        dc.read_bags(stored.to_anndata()),
    ]:
        pd.testing.assert_extension_array_equal(bags.metadata["severity"].array, GRADES)


def test_bands_from_pandas_cut_are_grades():
    bands = pd.cut([5, 15, 150] * 8, [0, 10, 100, 1000])
    for bags in (
        dc.read_bags(CELLS, LABELS.assign(age=bands)),
        dc.read_bags(CELLS.assign(age=per_cell(bands))),
    ):
        pd.testing.assert_extension_array_equal(bags.metadata["age"].array, bands.rename_categories(str))


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=24, freq="M"),
        pd.interval_range(0, 24),
        [uuid.UUID(int=number) for number in range(24)],
    ],
    ids=["periods", "intervals", "UUIDs"],
)
def test_ids_and_metadata_of_extension_types_read_as_they_print(values):
    texts = list(map(str, values))
    assert dc.read_bags(CELLS.assign(bag=pd.Index(values).repeat(3))).ids.tolist() == texts
    assert dc.read_bags(CELLS, LABELS.assign(visit=values)).metadata["visit"].tolist() == texts


@pytest.mark.parametrize("name, values", [("budding", [0, 1, 1, 2] * 6), ("stage", [0, 1] * 11 + [1, 2])])
def test_a_table_of_grades_is_metadata(name, values):
    bags = dc.read_bags(CELLS, pd.DataFrame({"bag": IDS, name: values}))
    assert bags.labels.empty and bags.metadata[name].tolist() == values


@pytest.mark.parametrize("others", [["ill"], []])
def test_a_stray_word_among_numbers_is_named_and_missing(others, write):
    table = LABELS[["bag", *others]].assign(weight=[*range(50, 60), "heavy", *range(61, 74)])
    with warned("labels.csv, line 12, column 'weight'", "'heavy'"):
        bags = dc.read_bags(CELLS, write("labels.csv", table.to_csv(index=False)))
    np.testing.assert_array_equal(bags.metadata["weight"][9:12], [59, np.nan, 61])
    assert list(bags.labels) == others


@pytest.mark.parametrize("name", ["label", "finding"])
def test_a_word_for_each_bag_is_no_class(name):
    with refused(f"column {name!r} has 24 different values", "label_columns="):
        dc.read_bags(CELLS, pd.DataFrame({"bag": IDS, name: [f"seen in {bag}" for bag in IDS]}))


def test_one_row_with_another_label_is_refused_unless_it_labels_an_instance():
    rows = CELLS.assign(label=per_cell(LABELS["ill"].array))
    rows.loc[13, "label"] = 1
    with refused("row 14, column 'label'", "bag 's4' have different labels", "instance_labels="):
        dc.read_bags(rows)
    with warned("every label that any of its rows has"):
        bags = dc.read_bags(rows, instance_labels="label")
    assert bags.labels["label"]["s4"] == 1 and columns_of(bags, 4) == {"instance_label": ["0", "1", "0"]}


def test_the_number_of_an_object_in_a_mask_is_no_label():
    bags = dc.read_bags(CELLS.assign(bag=np.repeat(["a", "b"], 36), label=np.tile(np.arange(36), 2)))
    assert bags.labels.empty and bags.n_features == 2


def test_a_store_stays_without_groups(tmp_path):
    dc.read_bags(CELLS, LABELS.assign(patient=PEOPLE), groups="none", store=tmp_path / "a")
    dc.read_bags(tmp_path / "a", drop_columns="glow").to_zarr(tmp_path / "b")
    assert dc.read_bags(tmp_path / "b", LABELS).groups is None
    assert dc.read_bags(tmp_path / "b", groups="patient").groups.tolist() == PEOPLE


def test_a_bound_among_numbers_is_its_number():
    ages = ["90+", "<5", "90+", "89 or older", *map(str, range(30, 70, 4)), *["30"] * 10]
    table = pd.DataFrame({"bag": IDS, "kind": ["normal", "tumour"] * 12, "years": ages})
    with warned("'years'", "'90+', '<5'"):
        bags = dc.read_bags(CELLS, table)
    assert bags.metadata["years"][:5].tolist() == [90, 5, 90, 89, 30]


@pytest.mark.parametrize("levels", [["0", "1+", "2+", "3+"], ["0", "1", "2", "3+"]])
def test_bands_are_no_bounds(levels):
    assert dc.read_bags(CELLS, LABELS.assign(her2=levels * 6)).metadata["her2"].tolist() == levels * 6


def test_the_spellings_of_a_level_are_one():
    with warned("'site'", "'North' as 'north'"):
        bags = dc.read_bags(CELLS, LABELS.assign(site=["North", *["north", "south"] * 11, "south."]))
    assert bags.metadata["site"].value_counts().to_dict() == {"north": 12, "south": 12}


def test_amounts_are_features_and_codes_are_not():
    rows = CELLS.assign(sales=["1.2M", "640K", "3M"] * 24, seat=["12B", "3K", "4B"] * 24)
    bags = dc.read_bags(rows.assign(wait=["5m", "30s", "2h"] * 24, visit=["3M", "6M", "12M"] * 24))
    assert bags.feature_names == ["area", "glow", "sales"]
    assert bags[0][:, 2].tolist() == [1.2e6, 640e3, 3e6]


def test_a_column_of_three_signs_may_be_no_label():
    table = LABELS.assign(nodes=[-1, 0, 1] * 8)
    with refused("'nodes'", "missing_values=", "label_columns="):
        dc.read_bags(CELLS, table)
    assert dc.read_bags(CELLS, table, label_columns="ill").metadata["nodes"].tolist() == [-1, 0, 1] * 8


def test_measurements_that_resemble_positions_or_times_stay_features():
    names = ["m/z", "m_x", "H_y", "Bx", "By", "Bz", "parent_cell_area"]
    others = ["z_level", "x_mm", "Group_Index", "TrackObjects_Label_50", "Parent_Nuclei"]
    rows = CELLS.assign(**{name: RNG.normal(size=72) for name in names + others})
    rows = rows.assign(hertz=RNG.normal(1.42e9, 1e6, 72), created=RNG.normal(1.42e9, 1e6, 72))
    assert dc.read_bags(rows).feature_names == ["area", "glow", *names, "hertz"]


@pytest.mark.parametrize(("at", "code"), [(0, -999.25), (1500, -200.5), (2999, 9999)])
def test_a_code_is_found_wherever_it_lies_among_many_rows(at, code):
    rows = pd.DataFrame(RNG.uniform(1, 9, (3000, 3)), columns=["a", "b", "c"])
    rows.loc[max(at - 2, 0) : max(at, 2), "b"] = code
    with refused("column 'b'", f"{code} (3 cells)"):
        dc.read_bags(rows.assign(bag=np.arange(3000) // 100))


@pytest.mark.parametrize("classes", [["R", "NR"], ["IDHmut", "IDHwt"]])
def test_abbreviated_classes(classes):
    assert list(dc.read_bags(CELLS, LABELS.assign(ill=classes * 12)).labels) == classes[:1]
