import pytest

from ..waiting import wait_until
from .control_plane import PROGRAMS, ControlPlane

EVERYTHING = "daskjobs,daskclusters,daskworkergroups,daskautoscalers,deployments,services,pods"


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    assert (PROGRAMS / "kube-apiserver").exists(), "run these tests with `make test-kubernetes`"
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start()
        yield plane


@pytest.fixture
def kubernetes(control_plane, monkeypatch):
    """Let `connect` act with the launcher's rights alone, and require that nothing is left afterwards."""
    token = control_plane.kubectl("create", "token", "daskcaus-launcher").strip()
    monkeypatch.setenv("KUBECONFIG", str(control_plane.write_kubeconfig("launcher", token)))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield control_plane
    wait_until(lambda: not control_plane.items(EVERYTHING), seconds=60)
