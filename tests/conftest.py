import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import daskcaus as dc

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

os.environ["MPLBACKEND"] = "agg"  # No test opens a window.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public benchmark sets, which the project does not ship."""
    if "DASKCAUS_DATA" not in os.environ:
        pytest.skip("set DASKCAUS_DATA to the folder of public data sets")
    return Path(os.environ["DASKCAUS_DATA"])


@pytest.fixture(scope="session")
def two_workers():
    """One multi-process cluster for the whole run, since starting workers is slow."""
    from distributed import LocalCluster

    # Even with no dashboard the scheduler serves HTTP, by default on every interface.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield cluster


@pytest.fixture
def client(two_workers):
    """Make the shared cluster current for one test. Tests that kill workers start their own."""
    from distributed import Client

    from daskcaus.cluster.tasks import forget_closed_clients

    with Client(two_workers) as client:
        yield client
    forget_closed_clients()  # A test that closes the client under a running job leaves Dask asking for one.


@pytest.fixture(scope="session")
def tumours():
    """Slides of patients with times to a relapse, as a table of counts."""
    cells, clinical = dc.datasets.tumour_cohort(200)
    counts = cells.groupby(["slide", "patient"])["cell_type"].value_counts().unstack(fill_value=0)
    return dc.read_bags(counts.reset_index(), counts=True, metadata=clinical)


@pytest.fixture(scope="session")
def survival(tumours):
    return dc.MIMLCausalSurvival(horizon=36).fit(tumours, time="months", event="status")
