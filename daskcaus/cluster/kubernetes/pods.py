"""Reading the state of a Kubernetes cluster's pods, to wait for them and to say why they did not start."""

from contextlib import suppress
from typing import Any

import kr8s
from kr8s.asyncio.objects import Pod

_LOG_LINES = 20


async def find_pods(api: kr8s.asyncio.Api, namespace: str, cluster: str, component: str) -> list[Pod]:
    """The pods of a cluster's "scheduler" or "worker" component, but for those being deleted."""
    labels = {"dask.org/cluster-name": cluster, "dask.org/component": component}
    pods = [pod async for pod in api.get(Pod, namespace=namespace, label_selector=labels)]
    return [pod for pod in pods if isinstance(pod, Pod) and "deletionTimestamp" not in pod.metadata]


def is_ready(pod: Pod) -> bool:
    conditions = pod.status.get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


async def describe(pod: Pod) -> str:
    """A pod's state and the end of its log."""
    text = f"Pod {pod.name} is {summarise_status(pod.status)}."
    # A container that never started has no log.
    with suppress(kr8s.ServerError):
        if lines := [line async for line in pod.logs(tail_lines=_LOG_LINES)]:
            return "\n".join([f"{text} Its log ends:", *lines])
    return text


def summarise_status(status: dict[str, Any]) -> str:
    """Such as "Running; CrashLoopBackOff; last exit: Error, status 1; restarts: 4"."""
    facts = [status.get("phase", "Pending")]
    for condition in status.get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            facts.append(_reason(condition))
    for container in status.get("containerStatuses", []):
        if waiting := container["state"].get("waiting"):
            facts.append(_reason(waiting))
        if ended := container["state"].get("terminated") or container.get("lastState", {}).get("terminated"):
            facts.append(f"last exit: {_reason(ended)}, status {ended['exitCode']}")
        if container["restartCount"]:
            facts.append(f"restarts: {container['restartCount']}")
    return "; ".join(facts)


def _reason(state: dict[str, Any]) -> str:
    return ": ".join(state[key] for key in ("reason", "message") if state.get(key))
