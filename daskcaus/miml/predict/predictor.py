"""The classifiers, joined and calibrated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...stats.kernels import pieces
from ..kinds.bag_table import BagTable, Prototypes
from ..ragged import Ragged, bag_totals, batches_of
from .bag_model import BagModel
from .calibration import probabilities_of
from .instance_model import InstanceModel
from .pooled_model import PooledModel

# Brings the ridge regressions' scores, which span about 1, to the scale of logits.
_BAG_SCORE_SCALE = 4.0
# Below this, a bag's hazard is noise: its logarithm would turn a bystander's trace into evidence.
_LEAK = 0.02
# Cells cut through the kinds of instance, so one on a border gets these odds of belonging to a cause.
_BENEFIT_OF_DOUBT = 100


@dataclass(frozen=True)
class Predictor:
    """Everything that prediction needs. The paper's method has no instance or pooled model."""

    prototypes: Prototypes
    instance_model: InstanceModel | None
    bag_model: BagModel
    usual_log_size: float
    coefficients: NDArray
    thresholds: NDArray
    pooled_model: PooledModel | None = None

    def terms(self, instances: NDArray) -> NDArray:
        """What each instance adds to its bag, of shape (instances, labels). For a label, it is a hazard."""
        terms, used = self._ungated_terms(instances), self.bag_model.used
        if self.instance_model is not None and not used.all():
            for rows in pieces(len(instances)):
                terms[rows] *= gates(instances[rows], self.prototypes, used)
        return terms

    def _ungated_terms(self, instances: NDArray) -> NDArray:
        if self.instance_model is None:
            return np.zeros((len(instances), len(self.thresholds)), np.float32)
        return self.instance_model.hazards(instances)

    def combine(self, bags: Ragged, table: BagTable, bag_terms: NDArray) -> NDArray:
        """Expectations (bags, labels) from the bags, their table and the sums of their terms."""
        pooled = None if self.pooled_model is None else self.pooled_model.scores(bags)
        return self.calibrated(table, bag_terms, pooled)

    def calibrated(self, table: BagTable, bag_terms: NDArray, pooled_scores: NDArray | None) -> NDArray:
        """As `combine`, where the pooled model's scores are at hand."""
        log_sizes = np.log1p(table.sizes) - self.usual_log_size
        scores = stacked_scores(bag_terms, self.bag_model.scores(table), pooled_scores, log_sizes)
        return probabilities_of(scores, self.coefficients)

    def expectations(self, bags: Ragged) -> NDArray:
        """Of shape (bags, labels). A label's expectation is its probability."""
        expectations = np.empty((len(bags), len(self.thresholds)))
        # The models of whole bags cost much for each call, so the batches are large.
        for batch in batches_of(bags, np.arange(len(bags)), scale=4):
            some = bags.take(batch)
            totals = bag_totals(some, self.terms, len(self.thresholds))
            expectations[batch] = self.combine(some, self.prototypes.table(some)[0], totals)
        return expectations

    def instance_scores(self, instances: NDArray, terms: NDArray | None = None) -> NDArray:
        """The chance that each instance sets off each label. The paper's method asks a bag of it alone."""
        if self.instance_model is not None:
            scores = -(self.terms(instances) if terms is None else terms)
            return np.negative(np.expm1(scores, out=scores), out=scores)
        scores = np.empty((len(instances), len(self.thresholds)), np.float32)
        for rows in pieces(len(instances)):
            scores[rows] = self.expectations(Ragged.whole(instances[rows], np.arange(len(scores[rows]) + 1)))
        return scores


def gates(instances: NDArray, prototypes: Prototypes, used: NDArray) -> NDArray:
    """What is left of each instance's hazard for each row of `used`.

    An instance is silenced as far as it clearly belongs to prototypes that the row ignores.
    """
    shares = prototypes.memberships(instances, used)
    return _BENEFIT_OF_DOUBT * shares / ((_BENEFIT_OF_DOUBT - 1) * shares + 1)


def stacked_scores(
    bag_hazards: NDArray, bag_scores: NDArray, pooled_scores: NDArray | None, log_sizes: NDArray
) -> NDArray:
    """What the calibration reads, of shape (bags, labels, 3 or 4). All but the last raise the probability."""
    scores = np.empty((*bag_scores.shape, 3 if pooled_scores is None else 4), bag_scores.dtype)
    if pooled_scores is not None:
        scores[:, :, 0] = _BAG_SCORE_SCALE * pooled_scores
    scores[:, :, -3] = np.log(bag_hazards + _LEAK)
    scores[:, :, -2] = _BAG_SCORE_SCALE * bag_scores
    # With the bag's size beside the sum of hazards, the calibration can turn that sum into a mean.
    scores[:, :, -1] = log_sizes[:, None]
    return scores
