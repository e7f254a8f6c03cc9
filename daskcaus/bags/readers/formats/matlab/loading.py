"""Loading the variables of a MATLAB file as arrays."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from daskcaus.errors import DaskcausError, InputError
from daskcaus.tables.cells import number_text, tidy
from daskcaus.tables.files import open_bytes

_MOST_VALUES_MADE_DENSE = 100_000_000
# What stands for a variable that isn't loaded. It may have nothing to do with the bags.
OPAQUE = "an object, such as a table or a string array, that only MATLAB can open"
TOO_LARGE = f"a sparse matrix of over {_MOST_VALUES_MADE_DENSE:,} values, too many to hold in full"


def load_variables(path: str) -> dict[str, NDArray]:
    """Every variable, with those inside structs under dotted names."""
    import scipy.io

    with open_bytes(path) as file:
        try:
            contents = scipy.io.loadmat(file)
        except NotImplementedError:
            contents = _load_hdf5(file, path)
        except DaskcausError:
            raise
        except Exception as error:  # A damaged file fails in many ways inside SciPy.
            raise InputError(
                f"{path} is damaged, cut short or not a MATLAB file ({error}). Copy it again."
            ) from error
    return dict(_flattened({name: value for name, value in contents.items() if not name.startswith("__")}))


def _load_hdf5(file: IO[bytes], path: str) -> dict[str, Any]:
    import hdf5storage

    try:
        with tempfile.TemporaryDirectory(prefix="daskcaus-") as folder:
            local = Path(path)
            if not local.is_file():  # hdf5storage opens only local files, by name.
                file.seek(0)
                (local := Path(folder, "copy.mat")).write_bytes(file.read())
            return hdf5storage.loadmat(str(local), appendmat=False)
    except Exception as error:  # It passes on h5py's errors, which are of many kinds.
        raise InputError(
            f"{path} is a MATLAB 7.3 file that can't be read ({error}). It may hold only cells, structs "
            "and full matrices. In MATLAB, load it and save it again with save(name, '-v7')."
        ) from error


def _flattened(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray]]:
    for name, value in variables.items():
        value = as_array(value)
        while value.dtype == object and value.size == 1 and as_array(value.flat[0]).dtype.kind in "OV":
            value = as_array(value.flat[0])
        if value.dtype.names and value.size == 1:
            yield from _flattened({key: value.flat[0][key] for key in value.dtype.names}, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def as_array(value: Any) -> NDArray:
    if type(value).__name__ == "MatlabOpaque":
        return np.array(OPAQUE)
    if not hasattr(value, "toarray"):
        return np.asarray(value)
    return value.toarray() if math.prod(value.shape) <= _MOST_VALUES_MADE_DENSE else np.array(TOO_LARGE)


def matrices_in(cell: NDArray) -> list[NDArray] | None:
    """The contents of a row or column of cells, if all are matrices of numbers."""
    if cell.dtype != object or not cell.size or cell.size != max(cell.shape, default=0):
        return None
    items = [as_array(item) for item in cell.flat]
    are_matrices = all(item.ndim == 2 and (item.dtype.kind in "biuf" or not item.size) for item in items)
    return items if are_matrices else None


def texts_in(value: NDArray) -> list[str]:
    def text(item: Any) -> str:
        item = as_array(item)
        if item.dtype.kind in "biuf":
            return number_text(item.flat[0]) if item.size == 1 else ""
        return tidy("".join(map(str, item.flat)))

    return [text(item) for item in value.flat]
