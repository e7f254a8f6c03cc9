"""How often two kinds touch in each bag, against how often they would if kinds were dealt out at random."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma

from ...cluster import fan_out, fan_out_iter, keep, share
from ...errors import InputError
from ..findings import Contacts
from ..table import BlockCounts, Evidence
from .neighbours import TOUCHING, neighbourhoods
from .tissue import Tissue, TissueBlock

# All the pairs of 31 kinds. The analysis takes a time that grows as the cube of this.
MOST_PAIRS = 500
_FEWEST_BAGS = 5
# Half a contact, as a count has half an instance.
_LEAST_SHAPE = 0.5
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Touching:
    """What is seen of the bags at `positions`.

    Attributes
    ----------
    observed : sparse array of shape (bags, kinds * kinds)
        For a and b, the sum over the instances of a of b's share of their neighbours.
    images : sparse array of shape (bags, images)
    counts, linked : ndarray of shape (images, kinds)
        The instances, and those that have any neighbour.
    totals : ndarray of shape (bags, 4)
        Over the latter: their number, log bandwidths, lopsidedness and squared shares.
    """

    positions: NDArray
    observed: sparse.csr_array
    images: sparse.csr_array
    counts: NDArray
    linked: NDArray
    totals: NDArray

    def __sizeof__(self) -> int:
        return 2 * self.observed.data.nbytes + 2 * self.counts.nbytes

    def of(self, pairs: NDArray) -> tuple[NDArray, NDArray]:
        """The contacts (bags, pairs) as they are, and their mean over all dealings of each image's kinds."""
        n_kinds = self.counts.shape[1]
        n_others = np.maximum(self.counts.sum(axis=1, keepdims=True) - 1, 1)
        observed = np.zeros((len(self.positions), len(pairs)))
        expected = np.zeros_like(observed)
        for first, second in (pairs.T, pairs.T[::-1]):
            observed += self.observed[:, first * n_kinds + second].toarray()
            chances = (self.counts[:, second] - (first == second)) / n_others
            expected += self.images @ (self.linked[:, first] * chances)
        times_counted = 1 + (pairs[:, 0] == pairs[:, 1])
        return observed / times_counted, expected / times_counted


def touching(block: TissueBlock) -> Touching:
    n_kinds = block.n_kinds
    totals = np.zeros((len(block.positions), 4))
    owners = []
    by_kind = [np.zeros((0, 2, n_kinds))]
    by_pair = [sparse.csr_array((0, n_kinds**2))]
    for image in block.images():
        observed = np.zeros(n_kinds**2)
        for near in neighbourhoods(image.places, TOUCHING):
            shares = near.shares
            pairs = image.kinds[near.rows, None] * n_kinds + image.kinds[near.others]
            observed += np.bincount(pairs.ravel(), shares.ravel(), len(observed))
            is_linked = shares.any(axis=1)
            logs = np.log(near.bandwidths[is_linked]).sum()
            totals[image.bag] += (
                is_linked.sum(),
                logs,
                near.lopsidedness(image.places).sum(),
                np.sum(shares**2),
            )
        linked = observed.reshape(n_kinds, n_kinds).sum(axis=1).round()
        owners.append(image.bag)
        by_kind.append(np.array([[np.bincount(image.kinds, minlength=n_kinds), linked]]))
        by_pair.append(sparse.csr_array(observed.round(9)[None]))
    images = sparse.eye_array(len(totals), format="csc")[:, owners].tocsr()
    counts, linked = np.concatenate(by_kind).swapaxes(0, 1)
    return Touching(block.positions, images @ sparse.vstack(by_pair, "csr"), images, counts, linked, totals)


def _overview(block: Touching) -> tuple[NDArray, NDArray, NDArray]:
    """In how many bags each kind touches each, each kind's instances, and the bags' totals."""
    n_kinds = block.counts.shape[1]
    n_bags = np.bincount(block.observed.indices, minlength=n_kinds**2).reshape(n_kinds, n_kinds)
    return n_bags, block.counts.sum(axis=0), block.totals


def _measurable_pairs(n_touching: NDArray, n_instances: NDArray, n_bags: int) -> NDArray:
    """Those that touch in most bags, each with its rarer kind first. No label has a part in the choice."""
    pairs = np.column_stack(np.triu_indices(len(n_instances)))
    if np.count_nonzero(n_instances) == 2:  # Then the contacts between them fix those within each.
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    seen = np.maximum(n_touching, n_touching.T)[*pairs.T]
    kept = np.lexsort((-n_instances[pairs].prod(axis=1), -seen))[:MOST_PAIRS]
    pairs = pairs[np.sort(kept[seen[kept] >= min(_FEWEST_BAGS, n_bags / 2)])]
    if not len(pairs) or np.count_nonzero(n_instances) < 2:
        raise InputError(
            "There are no contacts to measure: they need two kinds or more, which are neighbours in several "
            "bags. Check the kinds and the positions, or leave out spatial."
        )
    return np.where(np.diff(n_instances[pairs]) < 0, pairs[:, ::-1], pairs)


def _moments(block: Touching, pairs: NDArray) -> NDArray:
    observed, expected = block.of(pairs)
    return np.sum([observed, expected, observed**2, observed * expected, expected**2, expected > 0], axis=1)


def gamma_priors(moments: NDArray, unit: float) -> tuple[NDArray, NDArray, NDArray]:
    """Each pair's usual ratio to chance, the shape of the bags' ratios, and noise's share of their variance.

    In `unit`s, a bag's contacts are a Poisson count. Its ratio is drawn from a gamma distribution, which is
    fitted by moments (Clayton and Kaldor, 1987).
    """
    observed, expected, observed_squares, products, expected_squares, _ = moments
    usual = observed / np.maximum(expected, 1e-300)
    squares = usual**2 * expected_squares + 1e-300
    variation = observed_squares - 2 * usual * products + squares
    excess = variation - unit * observed
    error = unit * np.sqrt(2 * squares)
    shapes = np.maximum(squares / np.maximum(excess, error), _LEAST_SHAPE)
    # Bags that differ only by noise have no ratio of their own to be mistaken about.
    noise = np.where(excess > _STANDARD_ERRORS * error, unit * observed / np.maximum(variation, 1e-300), 0)
    return usual, shapes, noise


def log_ratios(observed: NDArray, expected: NDArray, shapes: NDArray) -> NDArray:
    """The posterior mean of each log ratio, less the prior's. It averages zero, whatever is `expected`."""
    return digamma(observed + shapes) - digamma(shapes) - np.log1p(expected / shapes)


def _table(block: Touching, pairs: NDArray, usual: NDArray, shapes: NDArray, unit: float) -> BlockCounts:
    observed, expected = block.of(pairs)
    ratios = np.exp(log_ratios(observed / unit, usual * expected / unit, shapes)) * (expected > 0)
    return BlockCounts(block.positions, sparse.csr_array(np.hstack([block.images @ block.counts, ratios])))


def _log_squares(table: BlockCounts, n_kinds: int) -> NDArray:
    ratios = table.counts[:, n_kinds:]
    return np.bincount(ratios.indices, np.log(ratios.data) ** 2, ratios.shape[1])


def _ratios(block: TissueBlock, pairs: NDArray) -> NDArray:
    observed, expected = touching(block).of(pairs)
    return observed / np.where(expected > 0, expected, np.nan)


def plain_ratios(tissue: Tissue, pairs: NDArray) -> NDArray:
    """Of shape (bags, pairs), with no shrinkage, and with NaN where a bag lacks either kind."""
    ratios = np.empty((len(tissue.bags), len(pairs)))
    parts = fan_out_iter(_ratios, [(block, pairs) for block in tissue.blocks], stage="neighbours")
    for block, part in zip(tissue.blocks, parts, strict=True):
        ratios[block.positions] = part
    return ratios


def _geometry(totals: NDArray) -> NDArray:
    """Each bag's spacing and its share of edges, about their means."""
    n_linked = totals[:, :1]
    centred = totals[:, 1:3] - n_linked * totals[:, 1:3].sum(axis=0) / max(n_linked.sum(), 1)
    return (centred / np.maximum(n_linked, 1)).round(4)


def with_contacts(
    evidence: Evidence, tissue: Tissue, pairs: NDArray | None = None
) -> tuple[Evidence, Contacts]:
    """The evidence with a column for each pair after the kinds', and with the geometry as covariates.

    The column is a bag's ratio over the usual one, or zero if the bag lacks either kind.
    """
    n_bags = len(tissue.bags)
    blocks: list = keep(touching, [(block,) for block in tissue.blocks], stage="neighbours")
    n_touching, n_instances, by_block = zip(
        *fan_out(_overview, [(block,) for block in blocks], stage="contacts"), strict=True
    )
    totals = np.vstack(by_block)[np.argsort(np.concatenate([block.positions for block in tissue.blocks]))]
    if pairs is None:
        pairs = _measurable_pairs(np.sum(n_touching, axis=0), np.sum(n_instances, axis=0), n_bags)
    # Two neighbours count each other, so one contact is the sum of two shares.
    unit = 2 * totals[:, 3].sum() / max(totals[:, 0].sum(), 1)
    moments = sum(fan_out_iter(_moments, [(block, pairs) for block in blocks], stage="contacts"))
    usual, shapes, noise = gamma_priors(np.asarray(moments), unit)
    priors = [share(each) for each in (pairs, usual, shapes)]
    tables = keep(_table, [(block, *priors, unit) for block in blocks], stage="contacts")
    squares = fan_out(_log_squares, [(table, tissue.bags.n_features) for table in tables], stage="contacts")
    n_holders = np.asarray(moments)[-1]
    spreads = np.sqrt(sum(squares) / np.maximum(n_holders, 1))
    given = np.hstack([evidence.table.given, _geometry(totals)])
    table = replace(evidence.table, blocks=tables, given=given)
    contacts = Contacts(pairs, usual, spreads, noise, n_holders / n_bags, np.zeros(0, np.intp))
    return replace(evidence, table=table), contacts
