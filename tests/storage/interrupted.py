"""Writes each store named on the command line, and copies it as a kill would leave it at each step."""

import itertools
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

import daskcaus as dc
from daskcaus.storage import writer
from daskcaus.storage.location import Location


def write(path, value):
    """Two shards of instances that all equal ``value``. Only the old collection has groups."""
    with patch.multiple(writer, CHUNK_BYTES=64, CHUNKS_PER_SHARD=2):
        bags = [(f"v{value}", np.full((6, 4), float(value)), 1)]
        return dc.Bags.from_iterable(bags, path, groups=["g"] if value == 1 else None, overwrite=True)


def read(path):
    """The value that `write` was given. Every part of the store must agree on it."""
    bags = dc.open_bags(path)
    (value,) = np.unique(bags[0])
    assert bags.labels["label"].to_dict() == {f"v{value:.0f}": 1}
    assert (bags.groups is not None) == (value == 1)
    return value


def copy_at_each_step(store, copies):
    steps = itertools.count()
    whole_write, whole_delete = Location._write_local, Location.delete

    def copy():
        shutil.copytree(store, copies / f"{next(steps):03}")

    def write_in_halves(location, path, parts, durable):
        data = b"".join(parts)
        for part in data[: len(data) // 2], data:
            whole_write(location, path, [part], durable)
            copy()

    def delete(location, key):
        whole_delete(location, key)
        copy()

    with patch.multiple(Location, _write_local=write_in_halves, delete=delete):
        write(store, 2)


if __name__ == "__main__":
    for store in map(Path, sys.argv[1:]):
        copy_at_each_step(store, store.with_suffix(".copies"))
