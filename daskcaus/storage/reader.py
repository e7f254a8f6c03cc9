"""Opening a finished store. Every chunk read is checked against the manifest."""

from typing import Any

from numpy.typing import NDArray

from daskcaus.errors import StoreError

from .location import Location, PathLike
from .lock import LOCK_PREFIX
from .manifest import MANIFEST, Manifest, check_version, describe_kind, read_manifest
from .shards import ChunkedRows, ShardedRows, stored_rows


class StoreReader:
    """The arrays of a store of a given kind, whose format is no newer than ``format_version``."""

    def __init__(self, path: PathLike, *, kind: str, format_version: int) -> None:
        self.location = Location(path)
        self.manifest = _require_manifest(self.location)
        if self.manifest.kind != kind:
            raise StoreError(f"{path} holds {describe_kind(self.manifest.kind)}, not {describe_kind(kind)}.")
        check_version(self.location, self.manifest.format_version, format_version)

    def read(self, name: str) -> NDArray:
        """A whole unsharded array. Text comes as an object array of str."""
        checksums = dict(enumerate(self.manifest.checksums[name]))
        return ChunkedRows(self.location, self.manifest.layouts[name], checksums).whole()

    def rows(self, name: str) -> ShardedRows:
        """An array, to be read a few rows at a time."""
        return stored_rows(self.location, self.manifest.layouts[name], self.manifest.checksums[name])


def load_arrays(
    path: PathLike, *, kind: str, format_version: int = 1
) -> tuple[dict[str, NDArray], dict[str, Any], int]:
    """Read what `save_arrays` wrote: the arrays, the attributes and the stored format version.

    ``format_version`` is the newest that the caller understands.
    """
    last_failure = None
    while True:
        store = StoreReader(path, kind=kind, format_version=format_version)
        try:
            arrays = {name: store.read(name) for name in store.manifest.layouts}
            return arrays, store.manifest.attributes, store.manifest.format_version
        except StoreError:
            # A save deletes the chunks that it replaces. Only a store that fails twice unchanged is damaged.
            failure = (store.manifest, store.location.modified(MANIFEST))
            if failure == last_failure:
                raise
            last_failure = failure


def stored_kind(path: PathLike) -> str | None:
    """What a path holds: "bags", "mimlcausal", "crosscat", or None if it is no store of ours.

    A store that is unfinished or damaged is an error, so that it is never taken for a folder of data.
    """
    location = Location(path)
    manifest = read_manifest(location)
    if manifest is None:
        _refuse_unfinished(location)
        return None
    return manifest.kind


def _require_manifest(location: Location) -> Manifest:
    manifest = read_manifest(location)
    if manifest is not None:
        return manifest
    _refuse_unfinished(location)
    if location.exists():
        raise StoreError(f"{location} is not a daskcaus store: it has no zarr.json written by daskcaus.")
    raise StoreError(f"{location} does not exist. Check the path.")


def _refuse_unfinished(location: Location) -> None:
    if any(name.startswith(LOCK_PREFIX) for name in location.names()):
        raise StoreError(
            f"{location} is unfinished: it is still being written, or its writer was interrupted. "
            "Wait, or write it again."
        )
