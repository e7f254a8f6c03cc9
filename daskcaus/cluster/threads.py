"""Holding BLAS and OpenMP to one thread, so that sums keep their order and tasks don't fight for cores."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from dask.system import CPU_COUNT
from threadpoolctl import LibController, ThreadpoolController

_VARIABLES = {
    "openmp": "OMP_NUM_THREADS",
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "accelerate": "VECLIB_MAXIMUM_THREADS",
}


@lru_cache(maxsize=1)
def _scan(n_modules: int) -> list[LibController]:
    return ThreadpoolController().lib_controllers


def _libraries() -> list[LibController]:
    # A scan takes milliseconds, and only an import can have brought a new library.
    return _scan(len(sys.modules))


class _ProcessLimit:
    """The limit on the whole process: the first thread to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads_before: dict[str, int] = {}
        self._environment_before: dict[str, str | None] = {}

    def hold(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._threads_before = {library.filepath: library.num_threads for library in _libraries()}
                self._environment_before = {name: os.environ.get(name) for name in _VARIABLES.values()}
                # A library that is loaded while the limit is held takes its size from these.
                os.environ.update(dict.fromkeys(_VARIABLES.values(), "1"))
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
            for name, value in self._environment_before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value
            for library in _libraries():
                before = self._threads_before.get(library.filepath) or _usual_threads(library)
                if library.num_threads != before:
                    library.set_num_threads(before)


def _usual_threads(library: LibController) -> int:
    """The size that a library would have taken had it been loaded outside the limit."""
    asked = os.environ.get(_VARIABLES.get(library.internal_api, "")) or os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else CPU_COUNT


_process_limit = _ProcessLimit()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. May be nested, and entered from several threads at once."""
    _process_limit.hold()
    # OpenMP's limit belongs to the calling thread, so each thread sets and restores its own.
    own: list[tuple[LibController, int]] = []
    try:
        for library in _libraries():
            if (threads := library.num_threads) != 1:
                library.set_num_threads(1)
                if library.user_api == "openmp":
                    own.append((library, threads))
        yield
    finally:
        _process_limit.release()
        for library, threads in own:
            library.set_num_threads(threads)
