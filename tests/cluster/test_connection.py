import os
import time

import dask
import psutil
import pytest
from distributed import Client

import daskcaus as dc
from daskcaus.cluster import fan_out, n_slots, tracked
from daskcaus.errors import ClusterError, InputError

from ..certificates import write_certificate
from ..waiting import free_port, wait_until


def test_a_local_cluster_is_sized_as_asked_stays_on_loopback_and_is_removed():
    with dc.connect(workers=1, memory_limit="1GB") as client:
        (worker,) = client.scheduler_info()["workers"].values()
        assert (worker["memory_limit"], n_slots()) == (10**9, 1)
        (pid,) = fan_out(os.getpid, [()], stage="ask")
        sockets = psutil.Process().net_connections() + psutil.Process(pid).net_connections()
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    wait_until(lambda: not psutil.pid_exists(pid))
    assert fan_out(os.getpid, [()], stage="ask") == [os.getpid()]


@pytest.mark.parametrize("by", ["object", "address", "configuration"])
def test_a_cluster_that_is_joined_is_left_running(two_workers, by):
    target = {"object": two_workers, "address": two_workers.scheduler_address}.get(by)
    settings = {} if target else {"scheduler-address": two_workers.scheduler_address}
    with dask.config.set(settings), dc.connect(target) as client:
        assert client.scheduler.address == two_workers.scheduler_address
        assert fan_out(os.getpid, [()], stage="ask") != [os.getpid()]
    assert len(two_workers.scheduler.workers) == 2


def test_threads_take_over_in_whichever_order_connections_close(two_workers):
    first, second = dc.connect(two_workers), dc.connect(two_workers)
    first.close()
    assert dask.delayed(os.getpid)().compute() != os.getpid()
    second.close()
    assert dask.delayed(os.getpid)().compute() == os.getpid()


def test_a_library_computes_on_threads_once_the_users_own_clients_have_closed(two_workers):
    for client in [Client(two_workers), Client(two_workers)]:
        client.close()
    with tracked("library"):
        assert dask.delayed(os.getpid)().compute() == os.getpid()


def test_an_unreachable_scheduler_is_named_and_not_waited_for():
    address, start = f"tcp://127.0.0.1:{free_port()}", time.monotonic()
    with pytest.raises(ClusterError, match=f"No Dask scheduler answered at {address} within 0.3 s"):
        dc.connect(address, timeout=0.3)
    assert time.monotonic() - start < 20  # Dask's own wait is 30 s.
    assert fan_out(abs, [(-1,)], stage="afterwards") == [1]


def test_tls_is_used_where_dask_is_configured_for_it(tmp_path):
    certificate, key = map(str, write_certificate(tmp_path))
    roles = dict.fromkeys(["scheduler", "worker", "client"], {"cert": certificate, "key": key})  # noqa: RUF024
    settings = {"require-encryption": True, "tls": {"ca-file": certificate, **roles}}
    comm = dask.config.merge(dask.config.get("distributed.comm"), settings)
    with dask.config.set({"distributed.comm": comm}), dc.connect(workers=1, processes=False) as local:
        address = local.scheduler.address
        assert address.startswith("tls://127.0.0.1")
        for spelling in (address, address.removeprefix("tls://")):
            with dc.connect(spelling):
                assert fan_out(abs, [(-1,)], stage="secret") == [1]
        with pytest.raises(InputError, match="TLS"):
            dc.connect(address.replace("tls", "tcp"))
        with pytest.raises(InputError, match="no certificates"):
            dc.connect("kubernetes", image="daskcaus")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": 0}, "1 or more, not 0"),
        ({"workers": 1.5}, "whole number"),
        ({"memory_limit": "lots"}, "such as '4GB', not 'lots'"),
        ({"memory_limit": 4}, "100MB or more"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"timeout": "1m"}, "positive number of seconds"),
        ({"target": 4}, "Can't connect to 4"),
        ({"target": "kubernets"}, "Can't connect to 'kubernets'"),
        ({"target": "http://127.0.0.1:1"}, "not a scheduler's address"),
        ({"target": "tcp://127.0.0.1:1", "workers": 2}, "already exists"),
        ({"target": "kubernetes", "workers": 2}, "give image="),
        ({"target": "kubernetes", "name": "My_Cluster"}, "lower-case letters"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        dc.connect(**settings)


def test_kubernetes_that_is_absent_or_down_is_explained(tmp_path, monkeypatch):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(f"""
        current-context: down
        contexts: [{{name: down, context: {{cluster: down, user: nobody}}}}]
        clusters: [{{name: down, cluster: {{server: "https://127.0.0.1:{free_port()}"}}}}]
        users: [{{name: nobody, user: {{token: none}}}}]
    """)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with pytest.raises(ClusterError, match=r"Kubernetes did not answer.*kubectl get pods"):
        dc.connect("kubernetes", image="daskcaus")
    with pytest.raises(ClusterError, match="No such context other"):
        dc.connect("kubernetes", context="other")
