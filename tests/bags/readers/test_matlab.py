import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import daskcaus as dc
from data.make_samples import cell

from .helpers import SAMPLES, assert_bags, columns_of, refused, warned

RNG = np.random.default_rng(0)
BAGS = [RNG.normal(size=(size, 3)) for size in (1, 4, 2, 3, 5)]
LABELS = np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]])
SIGNS = 2.0 * LABELS - 1


def structs(**fields):
    records = np.empty((1, len(BAGS)), [(name, object) for name in fields])
    for name, values in fields.items():
        records[name] = cell(values).T
    return records


LAYOUTS = {
    "a column of bags": {"bags": cell(BAGS), "labels": LABELS},
    "a row of bags, instances in columns": {"X": cell([bag.T for bag in BAGS]).T, "Y": SIGNS.T},
    "training and test parts": {
        "test_bags": cell(BAGS[3:]),
        "test_target": SIGNS[3:].T,
        "train_bags": cell(BAGS[:3]),
        "train_target": SIGNS[:3].T,
    },
    "parts in nested structs": {
        "data": {
            "train": {"bags": cell(BAGS[:4]), "targets": LABELS[:4]},
            "test": {"bags": cell(BAGS[4:]), "targets": LABELS[4:]},
        }
    },
    "parts below a field with 'test' in its name": {
        "latest": {
            "train": {"molecules": cell(BAGS[:4]), "targets": LABELS[:4]},
            "test": {"molecules": cell(BAGS[4:]), "targets": LABELS[4:]},
        }
    },
    "a cell of bag and label": {"data": np.hstack([cell(BAGS), cell(LABELS[:, None])])},
    "a struct per bag": {"set": structs(instance=BAGS, label=LABELS[:, None])},
    "any name, and split indices": {"regions": cell(BAGS), "Y": SIGNS, "trnidx": cell([np.array([[1, 2]])])},
}


@pytest.fixture
def saved(tmp_path):
    def saved(variables):
        scipy.io.savemat(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return saved


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, saved):
    assert_bags(dc.read_bags(saved(LAYOUTS[layout])), BAGS, LABELS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_in_version_73(layout, tmp_path):
    hdf5storage.savemat(str(tmp_path / "a.mat"), LAYOUTS[layout], store_python_metadata=False)
    assert_bags(dc.read_bags(tmp_path / "a.mat"), BAGS, LABELS)


def test_sparse_and_empty_bags(saved):
    bags = [scipy.sparse.csc_matrix(BAGS[1]), np.empty((0, 0)), BAGS[2]]
    with warned("Empty bags", "'1'"):
        read = dc.read_bags(saved({"bags": cell(bags), "labels": scipy.sparse.csc_matrix(LABELS[:3])}))
    assert_bags(read, [BAGS[1], np.empty((0, 3)), BAGS[2]], LABELS[:3])


def test_names_and_instance_labels(saved):
    truths = [np.eye(2)[np.arange(len(bag)) % 2] * 2 - 1 for bag in BAGS]
    bags = dc.read_bags(
        saved({"Bags": cell(BAGS), "Y": SIGNS, "y": cell(truths), "class_name": cell(["sea", "sky"])})
    )
    assert list(bags.labels) == ["sea", "sky"] and columns_of(bags, 3) == {
        "instance_label": ["sea", "sky", "sea"]
    }
    truths = [np.arange(len(bag))[None] % 2 for bag in BAGS]
    bags = dc.read_bags(
        saved({"bag": structs(instance=BAGS, label=SIGNS[:, 0], inst_label=truths, name=list("vwxyz"))})
    )
    assert bags.labels["class"].to_dict() == dict(zip("vwxyz", LABELS[:, 0], strict=True))
    assert columns_of(bags, 3) == {"instance_label": [0, 1, 0]}


def test_bags_of_one_size_are_asked_about(saved):
    same = list(RNG.normal(size=(5, 4, 3)))
    path = saved({"bags": cell(same), "labels": LABELS})
    with refused("every bag is 4 x 3", "instances_in="):
        dc.read_bags(path)
    assert_bags(dc.read_bags(path, instances_in="columns"), [bag.T for bag in same])
    with warned("read as rows"):
        assert (
            dc.read_bags(saved({"bags": cell([bag + np.array([0, 50, 100]) for bag in same])})).n_features
            == 3
        )


def test_as_many_labels_as_bags_are_asked_about(saved):
    square = np.triu(np.ones((5, 5)))
    path = saved({"bags": cell(BAGS), "labels": square})
    with refused("5 x 5", "labels_in="):
        dc.read_bags(path)
    assert_bags(dc.read_bags(path, labels_in="rows"), BAGS, square.T)


def test_a_last_column_that_is_the_label(saved):
    echoing = [
        np.column_stack([bag, np.full(len(bag), y)]) for bag, y in zip(BAGS, LABELS[:, 0], strict=True)
    ]
    path = saved({"data": np.hstack([cell(echoing), cell(LABELS[:, 0])])})
    with warned("last column merely repeats the label", "drop_columns=[-1]"):
        dc.read_bags(path)
    assert_bags(dc.read_bags(path, drop_columns=[-1]), BAGS, LABELS[:, :1])


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"M": np.ones((3, 3))}, "no cell array of bags"),
        ({"bags": cell(BAGS), "labels": LABELS[:4]}, "5 bags, but labels of size 4 x 2"),
        ({"bags": cell([*BAGS, np.ones((2, 7))])}, "bag 6 is 2 x 7"),
        ({"bags": cell([*BAGS, np.array([[1, np.nan, 1]])])}, "bag 6, instance 1, feature 2 is missing"),
        ({"bags": cell(BAGS), "X": cell(BAGS)}, "several sets of bags"),
    ],
)
def test_refusals(variables, message, saved):
    with refused("a.mat", message):
        dc.read_bags(saved(variables))


@pytest.mark.parametrize("sample, message", [("birds.mat", "cut short"), ("birds_v73.mat", "'-v7'")])
def test_a_file_cut_short(sample, message, write):
    with refused("a.mat", message):
        dc.read_bags(write("a.mat", (SAMPLES / "matlab" / sample).read_bytes()[:2000]))


def test_one_matrix_beside_each_instances_bag(tmp_path):
    owners, classes = np.repeat(range(5), list(map(len, BAGS))), np.array(["positive", "negative"])
    struct = {
        "data": np.vstack(BAGS),
        "nlab": 2 - LABELS[owners, :1],
        "lablist": classes,
        "ident": {"milbag": owners[:, None] + 10},
        "version": cell([np.zeros((0, 0))]),
    }
    scipy.io.savemat(tmp_path / "a.mat", {"x": struct})
    assert_bags(bags := dc.read_bags(tmp_path / "a.mat"), BAGS, LABELS[:, :1])
    assert list(bags.ids) == ["10", "11", "12", "13", "14"]


def test_a_setting_chooses_among_several_sets(tmp_path):
    sets = {"old": {"bags": cell(BAGS[:3]), "y": LABELS[:3]}, "new": {"bags": cell(BAGS), "y": LABELS}}
    scipy.io.savemat(tmp_path / "a.mat", sets)
    with refused("'old.bags', 'new.bags'", "variable="):
        dc.read_bags(tmp_path / "a.mat")
    assert_bags(dc.read_bags(tmp_path / "a.mat", variable="new"), BAGS, LABELS)
    assert_bags(dc.read_bags(tmp_path / "a.mat", variable="old.bags"), BAGS[:3], LABELS[:3])


def test_a_huge_sparse_variable_is_never_made_dense(tmp_path):
    huge = scipy.sparse.csc_array((10**7, 10**4))
    scipy.io.savemat(tmp_path / "a.mat", {"bags": cell(BAGS), "labels": LABELS, "graph": huge})
    assert_bags(dc.read_bags(tmp_path / "a.mat"), BAGS, LABELS)
    scipy.io.savemat(tmp_path / "b.mat", {"data": huge})
    with refused("'data' is a sparse matrix of over"):
        dc.read_bags(tmp_path / "b.mat")


def test_an_object_that_only_matlab_can_open_is_called_that(write):
    def element(kind, data):
        return np.array([kind, len(data)], "<u4").tobytes() + data + bytes(-len(data) % 8)

    def flags(array_class):
        return element(6, np.array([array_class, 0], "<u4").tobytes())

    reference = flags(13) + element(5, np.ones(2, "<i4").tobytes()) + element(1, b"") + element(6, bytes(4))
    table = (
        flags(17) + b"".join(element(1, text) for text in (b"T", b"MCOS", b"table")) + element(14, reference)
    )
    with refused("only MATLAB can open"):
        dc.read_bags(write("a.mat", b"MATLAB 5.0".ljust(124) + b"\0\1IM" + element(14, table)))
