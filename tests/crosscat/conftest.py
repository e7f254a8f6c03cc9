import warnings

import pytest

import daskcaus as dc
from daskcaus.crosscat.sampler import view_moves


@pytest.fixture(autouse=True)
def short_runs_may_disagree():
    """Silence only the warning about short runs. Any other, such as NumPy's of a NaN, is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", dc.DaskcausWarning)
        warnings.filterwarnings("ignore", "It is too early|Only one chain|The chains", dc.DaskcausWarning)
        yield


@pytest.fixture
def wrong_ratio(monkeypatch):
    """Make the view moves think a split e times likelier than it is."""
    right = view_moves._log_column_odds
    monkeypatch.setattr(view_moves, "_log_column_odds", lambda *arguments: right(*arguments) + 1)


@pytest.fixture(scope="session")
def customers():
    """A fitted model that tests must not change."""
    with warnings.catch_warnings(action="ignore", category=dc.DaskcausWarning):
        return dc.CrossCat(4, 40).fit(dc.datasets.customer_table())
