"""The DaskCluster that `connect` creates. A test holds it equal to the one in deploy/base."""

from collections.abc import Mapping
from typing import Any

SCHEDULER_PORT = 8786
_DEFAULT_MEMORY = "4Gi"


def cluster_manifest(
    name: str,
    image: str,
    *,
    workers: int | None = None,
    memory: int | None = None,
    threads: int = 1,
    volume: str | None = None,
    env: Mapping[str, object] | None = None,
) -> dict[str, Any]:
    """Describe a cluster whose workers have `memory` bytes each, and mount the claim `volume` at /data."""
    variables = [{"name": key, "value": str(value)} for key, value in (env or {}).items()]
    worker = _worker_pod(image, threads, str(memory or _DEFAULT_MEMORY))
    scheduler = _scheduler_pod(image)
    if variables:
        for pod in (worker, scheduler):
            pod["containers"][0].setdefault("env", []).extend(variables)
    if volume is not None:
        worker["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": volume}})
        worker["containers"][0]["volumeMounts"].append({"name": "data", "mountPath": "/data"})
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [
            {"name": port["name"], "port": port["containerPort"], "targetPort": port["name"]}
            for port in scheduler["containers"][0]["ports"]
        ],
    }
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {"name": name},
        "spec": {
            "scheduler": {"spec": scheduler, "service": service},
            "worker": {"replicas": int(workers or 2), "spec": worker},
        },
    }


def _scheduler_pod(image: str) -> dict[str, Any]:
    return _pod(
        name="scheduler",
        image=image,
        args=["dask", "scheduler", "--host", "0.0.0.0"],
        ports=[
            {"name": "tcp-comm", "containerPort": SCHEDULER_PORT},
            {"name": "http-dashboard", "containerPort": 8787},
        ],
        resources=_exactly(1, _DEFAULT_MEMORY),
    )


def _worker_pod(image: str, threads: int, memory: str) -> dict[str, Any]:
    return _pod(
        name="worker",
        image=image,
        args=[
            "dask",
            "worker",
            "--name=$(DASK_WORKER_NAME)",
            "--host=$(POD_IP)",
            "--nthreads=$(CPU_LIMIT)",
            "--memory-limit=$(MEMORY_LIMIT)",
            "--dashboard-address=:8788",
        ],
        env=[
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "CPU_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
            {"name": "MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}},
        ],
        envFrom=[{"secretRef": {"name": "daskcaus-s3", "optional": True}}],
        ports=[{"name": "http-dashboard", "containerPort": 8788}],
        resources=_exactly(threads, memory),
    )


def _exactly(cpus: int, memory: str) -> dict[str, Any]:
    return {bound: {"cpu": str(cpus), "memory": memory} for bound in ("requests", "limits")}


def _pod(**container: Any) -> dict[str, Any]:
    """A pod of one container, which passes Kubernetes' "restricted" security standard."""
    health = {"httpGet": {"port": "http-dashboard", "path": "/health"}, "timeoutSeconds": 30}
    container |= {
        "readinessProbe": {**health, "periodSeconds": 2},
        "livenessProbe": {**health, "periodSeconds": 30, "failureThreshold": 10},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    }
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 1000,
            "runAsGroup": 1000,
            "fsGroup": 1000,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
