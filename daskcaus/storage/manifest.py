"""The root ``zarr.json``: the one file whose arrival turns loose chunks into a store."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from daskcaus.errors import StoreError

from .digest import digest
from .layout import ArrayLayout
from .location import Location

MANIFEST = "zarr.json"
# The version of what all kinds of store share. Each kind has a format_version for its own contents.
STORAGE_VERSION = 1

_KIND_NAMES = {
    "bags": "a collection of bags",
    "mimlcausal": "a MIMLCausal model",
    "crosscat": "a CrossCat model",
}


@dataclass(frozen=True)
class Manifest:
    """All that a store holds besides its chunks. ``checksums`` has the CRC-32C of every chunk."""

    kind: str
    format_version: int
    separator: str
    attributes: dict[str, Any]
    layouts: dict[str, ArrayLayout]
    checksums: dict[str, list[int]]

    def to_bytes(self) -> bytes:
        # Through JSON first, so that the digest is of exactly what a reader will see.
        content = json.loads(json.dumps(asdict(self), default=lambda value: value.tolist()))
        content["storage_version"] = STORAGE_VERSION
        arrays = {name: layout.metadata() for name, layout in self.layouts.items()}
        group = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": {
                "kind": self.kind,  # these two again, where other tools will look
                "format_version": self.format_version,
                "daskcaus": content | {"digest": digest(content)},
            },
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
        }
        return json.dumps(group).encode()


def read_manifest(location: Location) -> Manifest | None:
    """The manifest at a location, or None if no finished store of ours is there."""
    data = location.read(MANIFEST)
    if data is None:
        return None
    damaged = StoreError(
        f"{location} is damaged: its {MANIFEST} is garbled. Restore it, or delete the store."
    )
    try:
        content = json.loads(data).get("attributes", {}).get("daskcaus")
        if content is None:
            return None
        check_version(location, content["storage_version"], STORAGE_VERSION)
        if content.pop("digest") != digest(content):
            raise damaged
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged from None
    del content["storage_version"]
    layouts = {
        name: ArrayLayout(**f | {"shape": tuple(f["shape"])}) for name, f in content["layouts"].items()
    }
    return Manifest(**content | {"layouts": layouts})


def check_version(location: Location, found: int, newest: int) -> None:
    if found > newest:
        raise StoreError(
            f"{location} was written by a newer daskcaus: it has format version {found}, and this release "
            f"reads up to {newest}. Upgrade daskcaus."
        )


def describe_kind(kind: str) -> str:
    return _KIND_NAMES.get(kind, f"a {kind}")
