"""Bags as images of typed instances, a block for each task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...bags import Bags, view_of
from ...bags.blocks import MAX_BLOCK_ROWS, Runs, offsets_of
from ...bags.positions import PositionRows, Positions, positions_of
from ...cluster import fan_out_iter
from ...errors import InputError
from ...storage import digest
from ..kinds.given import plain_bags, with_kinds


@dataclass(frozen=True)
class Image:
    """Instances that may be neighbours. `bag` and `rows` count from the start of their block."""

    bag: int
    rows: NDArray
    places: NDArray
    kinds: NDArray


@dataclass(frozen=True)
class TissueBlock:
    """The bags at `positions` in the collection, and the kinds and places of their instances."""

    positions: NDArray
    ids: NDArray
    runs: Runs
    kinds: NDArray
    n_kinds: int
    places: PositionRows

    def images(self) -> Iterator[Image]:
        places, images = self.places.read()
        offsets = offsets_of(self.runs.sizes)
        for bag, (start, stop) in enumerate(pairwise(offsets)):
            missing = np.flatnonzero(~np.isfinite(places[start:stop]).all(axis=1))
            if len(missing):
                raise InputError(
                    f"The bag {str(self.ids[bag])!r} has no position for {len(missing):,} of its "
                    f"{stop - start:,} instances, first for number {missing[0]:,} (counting from 0). "
                    "Fill those in, or leave out those instances or that bag."
                )
            order = np.argsort(images[start:stop], kind="stable") + start
            for rows in np.split(order, np.flatnonzero(np.diff(images[order])) + 1):
                if len(rows):
                    yield Image(bag, rows, places[rows], self.kinds[rows].astype(np.intp))


def check_positions(bags: Bags) -> Positions:
    """Refuse bags whose instances have no places."""
    plain = plain_bags(bags)
    if view_of(plain).source.weights_column is not None:
        raise InputError(
            "spatial needs a row for each instance, with its position, but these rows are counts or have "
            "weights. Read a table of single instances, or leave out spatial."
        )
    return positions_of(plain)


def positions_digest(bags: Bags) -> str:
    """For a checkpoint's key, since the bags' fingerprint leaves out their per-instance values."""
    places = check_positions(bags)
    jobs = [(places.rows(runs),) for runs in view_of(bags).row_runs(MAX_BLOCK_ROWS)]
    return digest(*fan_out_iter(_digest_of, jobs, stage="neighbours"))


def _digest_of(places: PositionRows) -> str:
    return digest(*places.read())


@dataclass(frozen=True)
class Tissue:
    """`bags` are from `as_kinds` or `with_kinds`."""

    bags: Bags

    @cached_property
    def blocks(self) -> list[TissueBlock]:
        view = view_of(self.bags)
        places = check_positions(self.bags)
        starts = view.starts
        sizes = view.sizes
        blocks = []
        for block in view.blocks():
            at = block.positions
            runs = Runs(starts[at], sizes[at])
            ids = view.ids[at].to_numpy()
            blocks.append(
                TissueBlock(at, ids, runs, block.numbers(), self.bags.n_features, places.rows(runs))
            )
        return blocks

    def sorted_into(self, names: list[str], sort: Callable[..., NDArray], *arguments: Any) -> Bags:
        """The bags with other kinds, whose numbers in an image are ``sort(image, *arguments)``."""
        jobs = [(block, sort, *arguments) for block in self.blocks]
        parts = fan_out_iter(_sorted_block, jobs, stage="neighbours")
        return with_kinds(
            self.bags, names, zip((block.positions for block in self.blocks), parts, strict=True)
        )


def _sorted_block(block: TissueBlock, sort: Callable[..., NDArray], *arguments: Any) -> NDArray:
    numbers = np.empty(len(block.kinds), np.int16)
    for image in block.images():
        numbers[image.rows] = sort(image, *arguments)
    return numbers
