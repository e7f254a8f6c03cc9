"""Training the predictors of a fit: one that uses each label's causes, and one that uses everything."""

import numpy as np
from numpy.typing import NDArray

from daskcaus.cluster import fan_out
from daskcaus.miml.effects.verdicts import BYSTANDER, CAUSE, UNDECIDED
from daskcaus.miml.fit import KindResults
from daskcaus.miml.prototypes.bag_table import Prototypes
from daskcaus.miml.sample.bags import BagSample

from .predictor import Predictor, Trained, fit_predictor
from .sufficiency import falls_short
from .tuning import TunedModel


def train_predictors(
    sample: BagSample, prototypes: Prototypes, tuned: TunedModel | None, results: KindResults, seed: int
) -> tuple[Predictor, Predictor, NDArray]:
    """Classifiers that use the causes, classifiers that use everything, and the labels whose causes are too
    few to predict from. Those labels shun only their bystanders."""

    def train(*masks: NDArray) -> list[Trained]:
        jobs = [(sample.bags, sample.table, sample.targets, prototypes, tuned, used, seed) for used in masks]
        return fan_out(fit_predictor, jobs, stage="calibration")

    verdicts = results.effects.verdict[:, results.kinds.of_prototype]
    used = np.isin(verdicts, [CAUSE, UNDECIDED]) | ~(verdicts == CAUSE).any(axis=1, keepdims=True)
    with_causes, with_all = train(used, np.ones_like(used))
    short = falls_short(with_causes.held_out, with_all.held_out, sample.targets.labels)
    short &= ~used.all(axis=1) & (tuned is not None)
    if short.any():
        (with_causes,) = train(np.where(short[:, None], verdicts != BYSTANDER, used))
    return with_causes.predictor, with_all.predictor, short
