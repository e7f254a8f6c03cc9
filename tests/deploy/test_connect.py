"""`connect("kubernetes")` against the real operator."""

import os
import time

import numpy as np
import pytest

import daskcaus as dc
from daskcaus.cluster import fan_out, share
from daskcaus.errors import ClusterError

from ..waiting import wait_until
from .control_plane import ROOT

pytestmark = pytest.mark.kubernetes


def test_creates_scales_and_removes_a_cluster(kubernetes):
    settings = {"name": "mine", "image": "daskcaus", "workers": 1, "memory_limit": "1GB"}
    with dc.connect("kubernetes", env={"COLOUR": "red"}, **settings) as client:
        (worker,) = client.scheduler_info()["workers"].values()
        assert (worker["memory_limit"], worker["nthreads"]) == (10**9, 1)
        assert fan_out(os.getenv, [("COLOUR",)], stage="ask") == ["red"]
        large = np.arange(10**6)
        np.testing.assert_array_equal(fan_out(np.negative, [(share(large),)], stage="echo")[0], -large)
        assert "mine" in client._repr_html_()

        with pytest.raises(ClusterError, match=r"already exists.*another name"):
            dc.connect("kubernetes", **settings)

        client.cluster.scale(2)
        wait_until(lambda: len(client.nthreads()) == 2)
        client.cluster.scale(1)
        wait_until(lambda: len(client.nthreads()) == 1 and len(kubernetes.items("pods")) == 2)
        for maximum in (3, 4):
            client.cluster.adapt(minimum=1, maximum=maximum)
            assert [item["spec"]["maximum"] for item in kubernetes.items("daskautoscalers")] == [maximum]


def test_an_expired_token_is_renewed_while_the_client_is_idle(kubernetes, monkeypatch):
    monkeypatch.setattr("daskcaus.cluster.kubernetes.operator._SECONDS_BETWEEN_RENEWALS", 0.2)
    with dc.connect("kubernetes", name="idle", image="daskcaus", workers=1) as client:
        api = client.cluster._api

        async def expire():
            api.auth.token = "expired"
            await api._create_session()

        client.cluster.sync(expire)
        wait_until(lambda: api.auth.token != "expired")


def test_joins_the_standing_cluster_wakes_it_from_zero_and_leaves_it(kubernetes):
    (kubernetes.node_folder / "daskcaus-data").mkdir(exist_ok=True)
    manifests = kubernetes.kubectl("kustomize", ROOT / "deploy/cluster").replace("replicas: 2", "replicas: 0")
    kubernetes.kubectl("apply", "-f", "-", stdin=manifests)
    with dc.connect("kubernetes") as client:
        assert not client.nthreads()
        assert fan_out(abs, [(-1,)], stage="wake") == [1]
    kubernetes.kubectl("delete", "daskcluster", "daskcaus")


def test_a_scheduler_that_always_crashes_gives_its_state_and_log_in_time(kubernetes):
    broken = {"DASK_DISTRIBUTED__SCHEDULER__PRELOAD": "['no_such_module']"}
    start = time.monotonic()
    with pytest.raises(ClusterError, match=r"No scheduler .* within 20 s") as raised:
        dc.connect("kubernetes", image="daskcaus", workers=1, volume="absent", env=broken, timeout=20)
    assert time.monotonic() - start < 40
    assert "last exit: Error, status 1" in str(raised.value)
    assert "No module named 'no_such_module'" in str(raised.value)


def test_workers_that_cannot_be_placed_give_the_reason(kubernetes):
    with pytest.raises(ClusterError, match=r'No worker .* Pending; Unschedulable: .*"absent" not found'):
        dc.connect("kubernetes", image="daskcaus", volume="absent", timeout=20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "absent"}, "no DaskCluster 'absent'. Give image="),
        ({"image": "daskcaus", "namespace": "default"}, "forbidden.*launcher.yaml"),
        ({"context": "absent"}, "No such context absent"),
    ],
)
def test_refusals_name_the_fix(kubernetes, settings, message):
    with pytest.raises(ClusterError, match=message):
        dc.connect("kubernetes", **settings)
