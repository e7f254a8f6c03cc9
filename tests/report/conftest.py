import matplotlib.pyplot as plt
import pytest

import daskcaus as dc

from .samples import SETTINGS, awkward_bags, awkward_table


@pytest.fixture(scope="package")
def bags():
    return awkward_bags()


@pytest.fixture(scope="package")
def model(bags):
    return dc.MIMLCausal(**SETTINGS).fit(bags)


@pytest.fixture(scope="package")
def crosscat():
    return dc.CrossCat(n_chains=4).fit(awkward_table())


@pytest.fixture(scope="package")
def wide_crosscat():
    """100 columns, and one chain, so that it can't have converged."""
    table = dc.datasets.planted_table(60, 100, 5).table.add_prefix("a fairly long name of ")
    with pytest.warns(dc.DaskcausWarning):
        return dc.CrossCat(n_chains=1, n_iter=10).fit(table)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
