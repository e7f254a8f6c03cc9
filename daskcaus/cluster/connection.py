"""`connect`: start or join a cluster, and leave nothing behind."""

from contextlib import ExitStack
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, Security

from ..errors import ClusterError, InputError
from .checks import DEFAULT_TIMEOUT, worker_timeouts
from .local import start_local
from .tasks import forget_closed_clients

_SECONDS_TO_REACH_AN_ADDRESS = 10.0


class _OwningClient(Client):
    """A client that removes, when it is closed, what was created for it."""

    _created: ExitStack | None = None

    def start(self, **kwargs: Any) -> None:
        try:
            super().start(**kwargs)
        except BaseException:
            self.close()  # Or Dask would go on treating it as the current client.
            raise

    def close(self, *args: Any, **kwargs: Any) -> Any:
        created, self._created = self._created, None
        with created or ExitStack():
            closed = super().close(*args, **kwargs)
        forget_closed_clients()
        return closed


def connect(
    target: Any = None,
    *,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    timeout: float | None = None,
    **options: Any,
) -> Client:
    """Start or join a Dask cluster, and make it the one that daskcaus computes on.

    Closing the client, as a ``with`` block does, removes a cluster that this call started and leaves any
    other running. TLS is used wherever Dask's configuration asks for it.

    Parameters
    ----------
    target : None, str or Dask cluster, optional
        Nothing starts worker processes on this machine, unless Dask's configuration names a scheduler (as
        ``DASK_SCHEDULER_ADDRESS`` does). An address or a cluster object, such as a ``SLURMCluster``, is
        joined. ``"kubernetes"`` starts a cluster through the Dask operator if given ``image=``, and
        otherwise joins the one called ``name=``.
    workers : int, optional
        How many to start: by default one per core, or two on Kubernetes.
    memory_limit : str or int, optional
        For each worker, such as ``"4GB"``: by default an equal share of the machine, or 4 GiB on Kubernetes.
    timeout : float, optional
        Seconds to wait for the scheduler (default 10, or 300 on Kubernetes), and for a worker whenever there
        is work and none to do it (default 300).
    **options
        For Kubernetes: ``image``, ``name``, ``namespace``, ``context``, ``threads_per_worker``, ``volume``
        (a claim, mounted at /data) and ``env``. For a local cluster, those of ``distributed.LocalCluster``.
        Otherwise those of ``distributed.Client``.

    Returns
    -------
    distributed.Client
        Its ``cluster`` has ``scale`` and ``adapt``, unless it was joined by address.

    Examples
    --------
    >>> import daskcaus as dc
    >>> with dc.connect(workers=2, memory_limit="2GB") as client:
    ...     len(client.nthreads())
    2
    """
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise InputError(f"workers must be a whole number of 1 or more, not {workers!r}.")
    if timeout is not None and not (isinstance(timeout, Real) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    memory = None if memory_limit is None else _as_bytes(memory_limit)
    if target is None and workers is None and memory is None:
        target = dask.config.get("scheduler-address", None)

    with ExitStack() as created:
        if target is None:
            target, options = created.enter_context(start_local(workers, memory, options)), {}
        elif target == "kubernetes":
            cluster = _on_kubernetes(workers, memory, timeout or DEFAULT_TIMEOUT, options)
            target, options = created.enter_context(cluster), {}
        elif workers is not None or memory is not None:
            raise InputError(
                "A cluster that already exists has its own workers and memory limit. "
                "Give either the cluster, or the size of one to start."
            )
        client = _join(target, timeout, options)
        client._created = created.pop_all()
    worker_timeouts[client] = timeout or DEFAULT_TIMEOUT
    return client


def _on_kubernetes(workers: int | None, memory: int | None, timeout: float, options: dict[str, Any]) -> Any:
    if find_spec("dask_kubernetes") is None:
        raise ClusterError("Kubernetes needs the 'kubernetes' extra: run pip install '.[kubernetes]'.")
    from .kubernetes.operator import open_cluster

    return open_cluster(workers, memory, timeout, **options)


def _as_bytes(size: str | int) -> int:
    try:
        n_bytes = parse_bytes(size)
    except (ValueError, OverflowError, AttributeError):
        n_bytes = 0
    if n_bytes < 100e6:
        raise InputError(f"The memory limit must be a size of 100MB or more, such as '4GB', not {size!r}.")
    return n_bytes


def _join(target: Any, timeout: float | None, options: dict[str, Any]) -> _OwningClient:
    address = target if isinstance(target, str) else getattr(target, "scheduler_address", None)
    if address is None or (isinstance(target, str) and ":" not in target):
        raise InputError(
            f"Can't connect to {target!r}. Give a scheduler's address, such as 'tcp://10.0.0.5:8786', "
            "a Dask cluster object, 'kubernetes', or nothing for a local cluster."
        )
    if isinstance(target, str) and "security" not in options and Security().require_encryption:
        if target.startswith("tcp://"):
            raise InputError(
                f"Dask is configured to require TLS, so write {target.replace('tcp', 'tls', 1)}."
            )
        target = target if "://" in target else f"tls://{target}"
    timeout = timeout or _SECONDS_TO_REACH_AN_ADDRESS
    try:
        return _OwningClient(target, timeout=timeout, **options)
    except ValueError as error:
        raise InputError(f"{address!r} is not a scheduler's address: {error}.") from error
    except OSError as error:
        raise ClusterError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. Check the address, that the "
            "scheduler is running and reachable from here, and that both sides agree on TLS."
        ) from error
