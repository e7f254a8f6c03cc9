"""Collections with planted causes: each design of labels, drawn with each shape of instance."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

import daskcaus as dc


def normal(rng, kinds, n_features):
    return rng.standard_normal((len(kinds), n_features))


def curved(rng, kinds, n_features):
    """Each kind is an arc, in a plane of its own."""
    planes = np.linalg.qr(rng.normal(size=(kinds.max() + 1, n_features, 2)))[0]
    angles = rng.uniform(-1.4, 1.4, len(kinds))
    arcs = 4 * np.column_stack([np.sin(angles), np.cos(angles) - 0.7])
    return np.einsum("ifp,ip->if", planes[kinds], arcs) + 0.7 * normal(rng, kinds, n_features)


def skewed(rng, kinds, n_features):
    """Gamma noise, whose long tails point a different way in each kind."""
    signs = rng.choice([-1, 1], (kinds.max() + 1, n_features))
    return signs[kinds] * (rng.gamma(2, size=(len(kinds), n_features)) - 2) / np.sqrt(2)


def heavy_tailed(rng, kinds, n_features):
    """Student's t with three degrees of freedom."""
    return normal(rng, kinds, n_features) / np.sqrt(rng.chisquare(3, (len(kinds), 1)) / 2)


SHAPES = (normal, curved, skewed, heavy_tailed)


@dataclass
class Design:
    """`counts` is bags by kinds, `risk` gives the label's probability from them, and `followers` maps each
    bystander to the cause that it comes with. `spacing` scales the distances between the kinds."""

    counts: np.ndarray
    risk: Callable
    causes: tuple
    followers: dict = field(default_factory=dict)
    metadata: pd.DataFrame | None = None
    spacing: float = 2.0
    n_style_features: int = 0

    def true_effect(self, kind, contrast):
        edited = self.counts * np.where(
            np.arange(self.counts.shape[1]) == kind, 0.5 * (contrast == "halving"), 1
        )
        return (self.risk(self.counts) - self.risk(edited))[self.counts[:, kind] > 0].mean()

    def draw(self, shape, rng, n_features=18):
        """The bags, and each instance's true kind."""
        kinds = np.nonzero(self.counts)[1].repeat(self.counts[self.counts > 0])
        centres = self.spacing * rng.normal(size=(self.counts.shape[1], n_features))
        style = rng.normal(size=(len(kinds), self.n_style_features)) * np.linspace(
            2, 10, self.n_style_features
        )
        instances = np.hstack([centres[kinds] + shape(rng, kinds, n_features), style])
        instances = instances @ np.linalg.qr(rng.normal(size=[instances.shape[1]] * 2))[0]
        arrays = np.split(instances.astype(np.float32), self.counts.sum(axis=1).cumsum()[:-1])
        labels = pd.DataFrame({"y": rng.binomial(1, self.risk(self.counts))})
        return dc.Bags.from_arrays(arrays, labels, metadata=self.metadata), kinds


def scattered(rng, n_bags, n_kinds, followers=None, loyalty=0.75, rates=0.25):
    """One to three instances of each kind that a bag holds. The last kind is in every bag."""
    held = rng.random((n_bags, n_kinds)) < rates
    for follower, leader in (followers or {}).items():
        held[:, follower] = np.where(rng.random(n_bags) < loyalty, held[:, leader], held[:, follower])
    held[:, -1] = True
    return held * rng.integers(1, 4, held.shape)


def graded(rng):
    """A strong, a middling and a weak cause. The first two each have a follower."""
    followers = {3: 0, 4: 1}
    counts = scattered(rng, 3000, 14, followers, 0.65)
    return Design(
        counts, lambda c: 1 - 0.95 * np.prod(1 - (c[:, :3] > 0) * [0.85, 0.45, 0.17], 1), (0, 1, 2), followers
    )


def gated(rng):
    """One kind sets the label off, unless another is there."""
    counts = scattered(rng, 1500, 12, {2: 0}, rates=0.4)
    return Design(counts, lambda c: 0.1 + 0.75 * (c[:, 0] > 0) * (c[:, 1] == 0), (0, 1), {2: 0})


def blurred(rng):
    """The kinds are so near that some instances are mistaken, and the cause leaks into its follower."""
    counts = scattered(rng, 2500, 14, {1: 0})
    return Design(counts, lambda c: 0.1 + 0.65 * (c[:, 0] > 0), (0,), {1: 0}, spacing=1.0)


def styled(rng):
    """Thirty features of style have far more variance than the kinds."""
    counts = scattered(rng, 1500, 10, {1: 0})
    return Design(counts, lambda c: 0.1 + 0.7 * (c[:, 0] > 0), (0,), {1: 0}, spacing=1.5, n_style_features=30)


def aged(rng):
    """Age raises the label, its cause and an idle kind."""
    age = rng.uniform(0, 1, 1500)
    counts = scattered(rng, len(age), 10, rates=np.where(np.arange(10) < 2, 0.1 + 0.7 * age[:, None], 0.3))
    metadata = pd.DataFrame({"age": 20 + 60 * age})
    return Design(counts, lambda c: 0.05 + 0.55 * age + 0.3 * (c[:, 0] > 0), (0,), metadata=metadata)


def amounts(rng):
    """Every bag holds every kind, and the label rises with the amount of one."""
    levels = 0.6 * rng.normal(size=(400, 10))
    levels[:, 1] = 0.7 * (levels[:, 0] + levels[:, 1])
    counts = 1 + rng.poisson(8 * np.exp(levels))
    return Design(counts, lambda c: expit(2.5 * np.log((c[:, 0] + 1) / 10)), (0,), {1: 0})


def lengthened(rng):
    """The cause's instances are added to bags of one size, so the size gives the cause away."""
    counts = np.column_stack([2 * rng.binomial(1, 0.4, 400), rng.multinomial(8, [1 / 6] * 6, 400)])
    return Design(counts, lambda c: 0.15 + 0.5 * (c[:, 0] > 0), (0,))


def idle(rng):
    """Nothing causes the label."""
    return Design(scattered(rng, 1000, 14, {1: 0}), lambda c: np.full(len(c), 0.4), ())


DESIGNS = (graded, gated, blurred, styled, aged, amounts, lengthened, idle)
