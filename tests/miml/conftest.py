import pytest

import daskcaus as dc

from .planted import with_bystander


@pytest.fixture(scope="session")
def birds():
    return with_bystander(400, 0)


@pytest.fixture(scope="session")
def new_birds():
    return with_bystander(200, 1)


@pytest.fixture(scope="session")
def model(birds):
    """Fitted on threads. Tests must not change it."""
    return dc.MIMLCausal(12).fit(birds)
