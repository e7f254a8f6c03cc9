import pytest

import daskcaus as dc


def pytest_collection_modifyitems(items):
    """A warning that a test of the readers doesn't expect is a failure: clean files must read quietly."""
    for item in items:
        if "readers" in item.path.parts:
            item.add_marker(pytest.mark.filterwarnings("error::daskcaus.DaskcausWarning"), append=False)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def small_pieces(monkeypatch):
    """Make tiny files go through many batches and pieces, as large ones do."""
    monkeypatch.setattr("daskcaus.tables.delimited.BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("daskcaus.tables.columnar.BATCH_BYTES", 1)
    monkeypatch.setattr("daskcaus.bags.readers.base.PIECE_BYTES", 400)


@pytest.fixture
def labelled(write):
    """Read a label table's text for the bags a, b, c and d."""
    instances = write("instances.csv", "bag,f0,f1\na,0.1,2\nb,0.2,3\nc,0.3,4\nd,0.4,5\n")
    return lambda text, **settings: dc.read_bags(instances, write("labels.csv", text), **settings)
