import importlib
import sys

import pytest

from daskcaus import compiling

KERNEL = """
from daskcaus.compiling import compiled
from called import number

@compiled()
def kernel():
    return number()
"""
CALLED = "from numba import njit as helper\n@helper\ndef number():\n    return {}\n"


@pytest.fixture
def kernel_calling(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "calling.py").write_text(KERNEL)

    def load(number):
        (tmp_path / "called.py").write_text(CALLED.format(number))
        for name in "called", "calling":
            monkeypatch.delitem(sys.modules, name, raising=False)
        compiling._digest_of_kernels.cache_clear()
        return importlib.import_module("calling").kernel

    return load


def test_the_cache_is_used_until_a_called_kernel_changes(kernel_calling):
    assert kernel_calling(1)() == 1
    again = kernel_calling(1)
    assert again() == 1 and again.stats.cache_hits
    assert kernel_calling(2)() == 2


def test_kernels_work_where_no_folder_is_writable(kernel_calling, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # Numba's way of trying a folder.
    kernel = kernel_calling(3)
    assert kernel() == 3 and kernel.stats.cache_path is None
