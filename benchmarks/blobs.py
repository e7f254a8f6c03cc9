"""Large collections with planted causes, written straight to Zarr."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from functools import cached_property
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.special import expit

from daskcaus.bags import Bags, BagWriter

_BATCH_NUMBERS = 2**22


@dataclass(frozen=True)
class Blobs:
    """Instances come from Gaussian blobs, and label j means that blob j is present, but for some `noise`.

    With `causal_share`, a causal blob is in half of the bags and fills that share of them. With `n_factors`,
    the features are noisy mixtures of that many factors, as an encoder's are. The first `n_merged` bags
    become one.
    """

    bag_size: int = 10
    n_features: int = 32
    n_labels: int = 8
    causal_share: float | None = None
    n_factors: int | None = None
    dtype: str = "float32"
    n_blobs: int = 40
    n_merged: int = 1
    noise: float = 0.02

    @property
    def causes(self):
        """Each label's blob. Beyond the number of blobs, labels share them."""
        return np.arange(self.n_labels) % self.n_blobs

    @cached_property
    def _geometry(self):
        rng, n_factors = np.random.default_rng(0), self.n_factors or self.n_features
        mixing = rng.standard_normal((n_factors, self.n_features), np.float32) / np.float32(n_factors**0.5)
        return 1.5 * rng.standard_normal((self.n_blobs, n_factors), np.float32), mixing

    def _instances(self, kinds, rng):
        centres, mixing = self._geometry
        rows = centres[kinds]
        rows += rng.standard_normal(rows.shape, np.float32)
        if self.n_factors:
            rows = rows @ mixing
            rows += rng.random(rows.shape, np.float32) - np.float32(0.5)
        return rows.astype(self.dtype, copy=False)

    def _kinds(self, n_bags, rng):
        if self.causal_share is None:
            return rng.integers(self.n_blobs, size=(n_bags, self.bag_size))
        kinds = rng.integers(self.n_labels, self.n_blobs, size=(n_bags, self.bag_size))
        for label in range(self.n_labels):
            kinds[(rng.random((n_bags, 1)) < 0.5) & (rng.random(kinds.shape) < self.causal_share)] = label
        return kinds

    @property
    def _frequencies(self):
        if self.causal_share is None:
            return np.ones(self.n_blobs)
        others = (1 - self.n_labels * self.causal_share / 2) / (self.n_blobs - self.n_labels)
        return np.where(np.arange(self.n_blobs) < self.n_labels, self.causal_share / 2, others)

    def write(self, path, n_bags, seed):
        rng, present = np.random.default_rng([1, seed]), []
        batch = max(1, _BATCH_NUMBERS // (self.bag_size * self.n_features))
        with BagWriter(path) as writer:
            for start in range(0, n_bags, batch):
                kinds = self._kinds(min(batch, n_bags - start), rng)
                present.append((kinds[:, :, None] == self.causes).any(axis=1))
                writer.append(self._instances(kinds.ravel(), rng))
            starts = np.r_[0, self.n_merged : n_bags]
            labels = np.logical_or.reduceat(np.concatenate(present), starts)
            labels ^= rng.random(labels.shape) < self.noise
            sizes = self.bag_size * np.diff(starts, append=n_bags)
            return Bags(writer.finish(sizes, labels=pd.DataFrame(labels.astype(np.int8))))

    def named(self, model):
        """How many labels have their own blob among their causes, and how many causes are another blob.

        A kind counts as the blob that gives it most of its instances, among new ones.
        """
        rng, counts = np.random.default_rng(2), np.zeros((len(model.kinds_), self.n_blobs))
        for blob, frequency in enumerate(self._frequencies):
            kinds = model.assign([self._instances(np.full(300, blob), rng)])["kind"]
            counts[:, blob] = frequency * np.bincount(kinds, minlength=len(counts))
        causes = model.effects_.query("verdict == 'cause'")
        labels = pd.Index(model.label_names_).get_indexer(causes["label"])
        right = counts.argmax(axis=1)[causes["kind"]] == self.causes[labels]
        return len(set(labels[right])), int(np.sum(~right))


@dataclass(frozen=True)
class FaintDirection:
    """Standard normal instances. A bag's log-odds follow its mean along one direction, with this `spread`."""

    bag_size: int = 4
    n_features: int = 128
    spread: float = 0.25

    def chances(self, means):
        direction = np.random.default_rng(0).standard_normal(self.n_features)
        return expit(means @ direction * self.spread * np.sqrt(self.bag_size) / np.linalg.norm(direction))

    def means(self, bags):
        instances = bags.instances.rechunk((self.bag_size * 10_000, -1))
        return instances.reshape(-1, self.bag_size, self.n_features).mean(axis=1, dtype=np.float32).compute()

    def write(self, path, n_bags, seed):
        rng = np.random.default_rng([1, seed])
        labels = []
        with BagWriter(path) as writer:
            for start in range(0, n_bags, 10_000):
                shape = (min(10_000, n_bags - start), self.bag_size, self.n_features)
                instances = rng.standard_normal(shape, np.float32)
                labels.append(rng.random(len(instances)) < self.chances(instances.mean(axis=1)))
                writer.append(instances.reshape(-1, self.n_features).astype(np.float16))
            table = pd.DataFrame({"y": np.concatenate(labels).astype(np.int8)})
            return Bags(writer.finish(np.full(n_bags, self.bag_size), labels=table))


SLIDES = Blobs(1_000, 1024, 1, causal_share=0.01, n_factors=48, dtype="float16")


def collection(scratch, blobs, n_bags, seed=0):
    """Written once, by another process, so that this one's memory is that of the fit."""
    path = scratch / ("-".join(map(str, [n_bags, *astuple(blobs), seed])) + ".zarr")
    if not path.exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_write, blobs, path, n_bags, seed).result()
    return path


def _write(blobs, path, n_bags, seed):
    blobs.write(path, n_bags, seed)
