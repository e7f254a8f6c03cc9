"""Causal discovery on Dask. The names listed in ``__init__.pyi`` are the whole public API."""

import lazy_loader

# A subpackage takes its name on first import only, so importing it here leaves the name to the function.
from .report import report as report

# Names load on first use, so that importing the package and `daskcaus --help` stay instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
