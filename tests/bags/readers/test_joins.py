"""Ids that name files, and labels that are given per patient."""

import numpy as np
import pandas as pd
import pytest

import daskcaus as dc

from .helpers import refused, warned

SLIDES = pd.DataFrame(
    {"slide": ["1", "2", "3", "4"], "patient": ["3", "3", "1", "2"], "scanner": list("xyxy")}
)
PATIENTS = pd.DataFrame({"patient": ["1", "2", "3"], "relapse": [0, 1, 1], "age": [50, 60, 70]})


def instances(ids, **columns):
    rows = pd.DataFrame({"slide": ids, **columns}).loc[np.repeat(range(len(ids)), 150)]
    return rows.assign(f0=np.random.default_rng(0).normal(size=len(rows))).reset_index(drop=True)


@pytest.fixture
def folder(tmp_path):
    for name in SLIDES["slide"]:
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(int(name)).normal(size=(3, 2)))
    return tmp_path


@pytest.mark.parametrize(
    "own, in_table",
    [
        ("a b c", "c.svs b.svs a.svs"),
        ("a b c", "c b.svs a"),
        ("a b c", r"c.ome.tiff scans/b.nii.gz D:\scans\a.SVS"),
        ("a.svs b.svs c.svs", "c b a"),
        ("a.h5 b.h5 c.h5", "c.svs b.svs a.svs"),
        ("case.A1 case.A2 case.A3", "case.A3.svs case.A2.svs case.A1.svs"),
    ],
)
@pytest.mark.parametrize("unmatched", ["error", "drop"])
def test_either_side_may_name_files(own, in_table, unmatched):
    labels = pd.DataFrame({"image": in_table.split(), "label": [1, 1, 0]})
    bags = dc.read_bags(instances(own.split()), labels, unmatched=unmatched)
    assert bags.labels["label"].to_dict() == dict(zip(own.split(), [0, 1, 1], strict=True))


def test_ids_that_differ_only_in_their_suffixes_are_not_confused():
    with refused("Unmatched"):
        dc.read_bags(instances(["a.svs", "a.tif"]), pd.DataFrame({"slide": ["a"], "label": [1]}))


def assert_labelled_by_patient(bags):
    assert bags.labels["relapse"].to_dict() == {"1": 1, "2": 1, "3": 0, "4": 1}
    assert bags.groups.astype(str).tolist() == ["3", "3", "1", "2"]
    assert bags.metadata["age"].tolist() == [70, 70, 50, 60]


def test_a_table_from_slides_to_patients(folder):
    """The patients' numbers are slides' numbers too, and must not be taken for them."""
    SLIDES.assign(slide=SLIDES["slide"] + ".svs")[::-1].to_csv(folder / "slides.csv", index=False)
    bags = dc.read_bags(folder, PATIENTS, metadata="slides.csv")
    assert_labelled_by_patient(bags)
    assert bags.metadata["scanner"].tolist() == list("xyxy")


def test_the_instances_or_a_store_may_name_the_patient(tmp_path):
    rows = instances(SLIDES["slide"], patient=SLIDES["patient"])
    assert_labelled_by_patient(dc.read_bags(rows, PATIENTS))
    dc.read_bags(rows, store=tmp_path / "bags.zarr")
    assert_labelled_by_patient(dc.read_bags(tmp_path / "bags.zarr", PATIENTS))


def test_a_shared_column_of_any_name(folder):
    slides, patients = (table.rename(columns={"patient": "mouse"}) for table in (SLIDES, PATIENTS))
    assert_labelled_by_patient(dc.read_bags(folder, patients, metadata=slides))


def test_labels_per_slide_are_joined_by_slide_though_they_name_the_patient(folder):
    bags = dc.read_bags(
        folder, SLIDES[["slide", "patient"]].assign(y=[0, 1, 0, 1]), metadata=SLIDES, groups="patient"
    )
    assert bags.labels["y"].tolist() == [0, 1, 0, 1]


def test_patients_on_one_side_only(folder):
    patients = PATIENTS.assign(patient=["1", "9", "3"])
    with refused("through 'patient'", "no row in the label table: 1 ('2')", "no bag", "('9')", "unmatched="):
        dc.read_bags(folder, patients, metadata=SLIDES)
    with warned("through 'patient'"), warned("left out"):
        assert dc.read_bags(folder, patients, metadata=SLIDES, unmatched="drop").ids.tolist() == list("123")
    with warned("through 'patient'"), warned("kept"):
        kept = dc.read_bags(folder, patients, metadata=SLIDES, unmatched="keep")
    np.testing.assert_array_equal(kept.labels["relapse"], [1, 1, 0, np.nan])


def test_a_bad_table_of_slides(folder):
    with refused("no row in the metadata table: 1 ('4')"):
        dc.read_bags(folder, PATIENTS, metadata=SLIDES[:3])
    with refused("rows that disagree about '1'"):
        dc.read_bags(folder, PATIENTS, metadata=pd.concat([SLIDES, SLIDES[:1].assign(patient="2")]))
    with refused("no column with the ids"):
        dc.read_bags(folder, metadata=pd.DataFrame({"slide": ["x"], "patient": ["y"]}))
