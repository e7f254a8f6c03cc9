"""What a plain model of each bag's pooled features scores, for setting beside a cross-validation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..bags import Bags
from ..cluster import fan_out, share
from .classify.pooled_model import pooled_features
from .metrics import all_scores, mean_outcome_scores
from .streaming import ModelBlock, bags_of, blocks_of
from .wild_values import Bounds

# The pooled table, with the labels, is held whole. A larger collection gets no baseline.
_MOST_VALUES = 20_000_000
_MOST_TRAINING_BAGS, _LANDMARKS = 20_000, 500
_PENALTIES = np.geomspace(1e-3, 100, 11)


def pooled_baseline(
    bags: Bags, truth: NDArray, splits: Sequence[tuple[NDArray, NDArray]], is_numeric: bool
) -> pd.Series | None:
    """Mean scores over the folds of a kernel ridge regression on each feature's mean and extremes."""
    if len(bags) * (3 * bags.n_features + truth.shape[1]) > _MOST_VALUES:
        return None
    blocks, table = blocks_of(bags, Bounds.of_bags(bags)), np.empty((len(bags), 3 * bags.n_features))
    for block, rows in zip(
        blocks, fan_out(_pool, [(each,) for each in blocks], stage="pooling"), strict=True
    ):
        table[block.positions] = rows
    shared = share(table), share(truth)
    jobs = [(*shared, *split, is_numeric) for split in splits]
    return pd.DataFrame(fan_out(_score_fold, jobs, stage="baseline")).mean().rename_axis("metric")


def _pool(block: ModelBlock) -> NDArray:
    bags = bags_of(block)
    return pooled_features(bags, lambda instances: instances.astype(np.float32)).reshape(len(bags), -1)


def _score_fold(
    table: NDArray, truth: NDArray, train: NDArray, test: NDArray, is_numeric: bool
) -> dict[str, float]:
    train = np.random.default_rng(0).permutation(train)[:_MOST_TRAINING_BAGS]
    kernel = Nystroem(n_components=min(_LANDMARKS, len(train)), random_state=0)
    known = pd.DataFrame(truth[train])
    model = make_pipeline(StandardScaler(), kernel, RidgeCV(_PENALTIES, alpha_per_target=True))
    model.fit(table[train], known.fillna(known.mean()).fillna(0))
    values = model.predict(table[test]).reshape(len(test), -1)
    if is_numeric:
        return mean_outcome_scores(truth[test], values)
    return all_scores(truth[test], values, (values > 0.5).astype(int))
