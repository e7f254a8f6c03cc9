"""An estimator's parameters, checked and resolved against the collection's shape."""

from dataclasses import dataclass

import numpy as np

from .kinds.bag_table import PrototypeOptions


@dataclass(frozen=True)
class Recipe:
    options: PrototypeOptions
    method: str
    alpha: float
    min_effect: float
    adjust_for_size: bool | str
    max_bags: int
    max_instances: int
    seed: int
    kinds: str | None = None
    spatial: str | None = None

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])
