"""Undoing a default of Dask's workers that slows NumPy down."""

import ctypes
import os
import sys
from functools import cache

_DASK_DEFAULT = "65536"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory() -> None:
    """Let glibc reuse freed arrays, as it does outside Dask.

    Dask starts workers with MALLOC_TRIM_THRESHOLD_=65536, under which every array past 128 kB is mapped
    afresh and faulted in page by page. Doing this from a task reaches workers that we did not start.
    """
    if sys.platform == "linux" and os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_DEFAULT:
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            # The values at which glibc's own adaptive thresholds stop growing.
            mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
            mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
