"""The one way in which a function becomes a compiled kernel."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's ``njit`` for a function that Python calls. It releases the GIL, and is kept on disk."""

    def compile_on_first_call(function: Callable[..., Any]) -> Any:
        # Numba's cache notices edits to the kernel's own file alone, but is named after the kernel.
        function.__qualname__ += "_" + _digest_of_kernels(Path(function.__code__.co_filename).parent)
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder is writable, as in a hardened container.
            return numba.njit(nogil=True, **options)(function)

    return compile_on_first_call


@cache
def _digest_of_kernels(folder: Path) -> str:
    """Kernels call only those of their own folder."""
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    marks = (b"@compiled", b"@kernel", b"@helper", b"@intrinsic")
    return hashlib.sha256(
        b"".join(text for text in sources if any(mark in text for mark in marks))
    ).hexdigest()[:8]
