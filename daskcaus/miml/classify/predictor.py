"""The classifiers, joined and calibrated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from daskcaus.kernels import pieces
from daskcaus.miml.prevalence import prevalence_of, varying
from daskcaus.miml.prototypes.bag_table import BagTable, Prototypes
from daskcaus.miml.ragged import Ragged
from daskcaus.miml.sample.plan import Targets

from .bag_model import BagModel, fit_bag_model
from .calibration import calibrate, probabilities_of, thresholds_for
from .instance_model import InstanceModel
from .pooled_model import PooledModel, fit_pooled_model
from .tuning import TunedModel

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

    def hazards(self, instances: NDArray) -> NDArray:
        """Shape (instances, labels)."""
        if self.instance_model is None:
            return np.zeros((len(instances), len(self.thresholds)), np.float32)
        return _gated(self.instance_model.hazards(instances), instances, self.prototypes, self.bag_model.used)

    def combine(self, bags: Ragged, table: BagTable, bag_hazards: NDArray) -> NDArray:
        """Probabilities (bags, labels) from the bags, their table and the sums of their hazards."""
        scores = _stacked(bag_hazards, self.bag_model.scores(table), table.sizes, self.usual_log_size)
        if self.pooled_model is not None:
            scores = _with_pooled(scores, self.pooled_model.scores(bags))
        return probabilities_of(scores, self.coefficients)

    def probabilities(self, bags: Ragged, hazards: NDArray | None = None) -> NDArray:
        hazards = self.hazards(bags.instances) if hazards is None else hazards
        return self.combine(bags, self.prototypes.table(bags)[0], bags.summing @ hazards)

    def instance_scores(self, instances: NDArray, hazards: NDArray | None = None) -> NDArray:
        """The chance that each instance sets off each label. The paper's method asks a bag of it alone."""
        if self.instance_model is not None:
            return -np.expm1(-(self.hazards(instances) if hazards is None else hazards))
        scores = np.empty((len(instances), len(self.thresholds)), np.float32)
        for rows in pieces(len(instances)):
            scores[rows] = self.probabilities(Ragged.whole(instances[rows], np.arange(len(scores[rows]) + 1)))
        return scores


def _gated(hazards: NDArray, instances: NDArray, prototypes: Prototypes, used: NDArray) -> NDArray:
    """Silence an instance for a label as far as it clearly belongs to prototypes that the label ignores."""
    if not used.all():
        gates = used.T.astype(np.float32)
        for rows in pieces(len(instances)):
            shares = prototypes.memberships(prototypes.distances(instances[rows])) @ gates
            hazards[rows] *= _BENEFIT_OF_DOUBT * shares / ((_BENEFIT_OF_DOUBT - 1) * shares + 1)
    return hazards


def _stacked(bag_hazards: NDArray, bag_scores: NDArray, sizes: NDArray, usual_log_size: float) -> NDArray:
    # With the bag's size beside the sum of hazards, the calibration can turn that sum into a mean.
    log_sizes = np.broadcast_to((np.log1p(sizes) - usual_log_size)[:, None], bag_scores.shape)
    return np.stack([np.log(bag_hazards + _LEAK), _BAG_SCORE_SCALE * bag_scores, log_sizes], axis=2)


def _with_pooled(scores: NDArray, pooled_scores: NDArray) -> NDArray:
    return np.dstack([_BAG_SCORE_SCALE * pooled_scores, scores])


@dataclass(frozen=True)
class Trained:
    """A predictor, and the probabilities (bags, labels) of the sample's bags when they are held out."""

    predictor: Predictor
    held_out: NDArray


def fit_predictor(
    bags: Ragged,
    table: BagTable,
    targets: Targets,
    prototypes: Prototypes,
    tuned: TunedModel | None,
    used: NDArray,
    seed: int,
) -> Trained:
    """Fit the bag model on the `used` (labels, prototypes), and calibrate all models on held-out scores.

    The pooled model sees every instance, so it counts only for labels that may use every prototype.
    """
    labels = targets.labels
    bag_model, bag_scores = fit_bag_model(
        table, labels, targets.folds, used, with_fractions=tuned is not None, seed=seed
    )
    bag_hazards = np.zeros(labels.shape)
    if tuned is not None:
        hazards = tuned.held_out_hazards(bags, targets.folds)
        bag_hazards = bags.summing @ _gated(hazards, bags.instances, prototypes, used)
    usual_log_size = float(np.log1p(table.sizes).mean())
    scores = _stacked(bag_hazards, bag_scores, table.sizes, usual_log_size)
    coefficients = calibrate(scores, labels, n_rising=2)
    pooled_model, unrestricted = None, used.all(axis=1)
    if tuned is not None and unrestricted.any():
        pooled_model, pooled_scores = fit_pooled_model(bags, labels, targets.folds, seed)
        scores = _with_pooled(scores, pooled_scores)
        coefficients = np.insert(coefficients, 0, 0, axis=1)
        coefficients[unrestricted] = calibrate(scores, labels, n_rising=3)[unrestricted]
    held_out = probabilities_of(scores, coefficients)
    # The sample is richer in rare labels than the collection is.
    coefficients[:, -1] += varying(labels) * (logit(targets.prevalence) - logit(prevalence_of(labels)))
    thresholds = thresholds_for(probabilities_of(scores, coefficients), labels, targets.prevalence)
    instance_model = tuned.model if tuned else None
    predictor = Predictor(
        prototypes, instance_model, bag_model, usual_log_size, coefficients, thresholds, pooled_model
    )
    return Trained(predictor, held_out)
