"""The instance model goes on from the sample to the whole collection, by Fisher's scoring.

A pass adds up the exact gradient over the chunks, and the sample lends the information (Byrd and others,
2011). docs/model.md states the step.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...cluster import fan_out
from ...stats.kernels import cauchy, pieces, row_by_row
from ...stats.prevalence import as_labels, prevalence_of
from ...stats.ridge import scoring_step
from ..ragged import Ragged, add_to_bags
from ..sample.bags import BagSample
from .instance_model import (
    LEAST_HAZARD,
    FoldBatch,
    InstanceModel,
    bag_losses,
    logit_slopes,
    odds_of,
)
from .tuning import TunedModel, embedded_sample, label_groups

# The kernel of a batch of ordinary bags is kept between its two uses. That of a huge bag is made twice.
_PIECES_KEPT = 4
_LABELS_PER_TASK = 4
# The first two give the loss's slope at the start.
_STEP_LENGTHS = np.array([0, 1 / 64, 1 / 8, 1 / 4, 1 / 2, 1], np.float32)


def noisy_or_gradients(models: list[InstanceModel], bags: Ragged, codes: NDArray) -> NDArray:
    """For each model and label: the gradient in the landmarks' weights and bias, and then the known bags.

    The models are those of the last training sets in `codes` (bags, sets, labels). They share their kernel.
    """
    model = models[-1]
    weights = np.hstack([own.weights for own in models])
    biases = np.concatenate([own.bias for own in models])
    labels = as_labels(codes[:, -len(models) :]).reshape(len(bags), len(biases))

    @lru_cache(_PIECES_KEPT)
    def kernel_and_odds(start: int, stop: int) -> tuple[NDArray, NDArray]:
        kernel = cauchy(model.scaler(bags.instances[start:stop]), model.landmarks, model.reach, row_by_row)
        logits = row_by_row(kernel, weights) + biases
        return kernel, odds_of(logits.reshape(-1, len(model.bias)), model.exclusive)

    hazards = np.zeros(labels.shape)
    for rows in pieces(len(bags.instances)):
        kernel, odds = kernel_and_odds(rows.start, rows.stop)
        add_to_bags(hazards, bags, rows, np.log(1 + odds).reshape(len(kernel), -1))
    pulls = bag_losses(hazards.astype(np.float32), labels)[1]
    sums = np.zeros((len(weights) + 2, len(biases)))
    for rows in pieces(len(bags.instances)):
        kernel, odds = kernel_and_odds(rows.start, rows.stop)
        own = pulls[bags.owners[rows]] * bags.weights[rows, None]
        slopes = logit_slopes(odds, own.reshape(odds.shape), model.exclusive).reshape(own.shape)
        sums[:-2] += kernel.T @ slopes
        sums[-2] += np.ones(len(slopes), np.float32) @ slopes
    sums[-1] = np.isfinite(labels).sum(axis=0)
    return sums.reshape(len(sums), len(models), -1).swapaxes(0, 1)


def information_of(batches: list[FoldBatch], known: NDArray, odds: list[NDArray], label: int) -> NDArray:
    """Fisher's, in one label's weights and bias. `odds` are those of each batch's instances."""
    information = np.zeros((batches[0].features.shape[1] + 1,) * 2)
    for batch, own in zip(batches, (each[:, label] for each in odds), strict=True):
        hazards = batch.summing @ np.log1p(own) + LEAST_HAZARD
        summing = batch.summing.copy()
        summing.data *= (own / (1 + own))[summing.indices]
        rows = np.column_stack([summing @ batch.features, summing.sum(axis=1)])
        # The cap keeps denormal numbers, which are very slow, out of the product.
        rows *= (known[batch.positions, label] / np.sqrt(np.expm1(np.minimum(hazards, 20))))[:, None]
        information += rows.T @ rows
    return information


def _bends(
    batches: list[FoldBatch], labels: NDArray, fit: NDArray, step: NDArray, exclusive: bool
) -> NDArray:
    """How far each label's loss in the sample lies above its tangent, at each of the step's lengths."""
    losses = np.zeros((len(_STEP_LENGTHS), labels.shape[1]))
    for batch in batches:
        start = batch.logits(fit)
        change = batch.logits(step)
        for total, length in zip(losses, _STEP_LENGTHS, strict=True):
            hazards = batch.summing @ np.log(1 + odds_of(start + length * change, exclusive))
            total += bag_losses(hazards, labels[batch.positions])[0].sum(axis=0, dtype=float)
    losses -= losses[0]
    return losses - np.outer(_STEP_LENGTHS / _STEP_LENGTHS[1], losses[1])


def _stepped(
    parts: list[list[FoldBatch]], labels: NDArray, tuned: TunedModel, sums: NDArray
) -> list[InstanceModel]:
    """Each training set's next model. The last few take a step, by their `sums` of `noisy_or_gradients`."""
    batches = [batch for part in parts for batch in part]
    embedding = tuned.embedding
    exclusive = tuned.settings.exclusive
    known = np.isfinite(labels)
    fits = np.stack([embedding.parameters(model) for model in tuned.models[-len(sums) :]])
    gradients = np.stack([embedding.gradient(own[:-1]) for own in sums])
    shares = known.sum(axis=0) / np.maximum(sums[:, -1], 1)
    penalty = np.append(np.full(fits.shape[1] - 1, tuned.settings.penalty), LEAST_HAZARD)
    odds = [odds_of(batch.logits(fits[-1]), exclusive) for batch in batches]
    steps = np.empty(fits.shape)
    for label in range(labels.shape[1]):
        information = information_of(batches, known, odds, label)
        steps[..., label] = scoring_step(
            fits[..., label], gradients[..., label], shares[:, label], information, penalty
        )
    # The loss is not quadratic, so the step is cut short where it bends up too soon.
    slopes = np.sum(shares[-1] * (gradients[-1] + penalty[:, None] * fits[-1]) * steps[-1], axis=0)
    changes = np.outer(_STEP_LENGTHS, slopes) + np.outer(_STEP_LENGTHS**2 / 2, penalty @ steps[-1] ** 2)
    changes += _bends(batches, labels, fits[-1], steps[-1], exclusive)
    fits = (fits + _STEP_LENGTHS[changes.argmin(axis=0)] * steps).astype(np.float32)
    return tuned.models[: -len(sums)] + [embedding.model(fit[:-1], fit[-1], exclusive) for fit in fits]


def learned_from_all(sample: BagSample, codes: NDArray, tuned: TunedModel) -> TunedModel:
    """`codes` are the labels of every bag. Each fold's model goes on without that fold."""
    if not sample.collection.rounds:
        return tuned
    targets = sample.targets
    parts = embedded_sample(sample.bags, targets.folds, tuned.embedding)
    # The sample is richer in rare labels than the collection is.
    shifts = np.log(
        np.log1p(-targets.prevalence) / np.log1p(-prevalence_of(targets.labels)), dtype=np.float32
    )
    tuned = replace(tuned, biases=tuned.biases + shifts)
    groups = label_groups(codes.shape[1], tuned.settings, _LABELS_PER_TASK)
    rounds = sample.collection.rounds
    for read in rounds:
        # The folds' models serve only the calibration, so they are spared the last of several rounds.
        models = tuned.models[-1:] if read == rounds[-1] > rounds[0] else tuned.models
        sums = sample.collection.sums(noisy_or_gradients, read, codes, models)
        jobs = [(parts, targets.labels[:, group], tuned.take(group), sums[..., group]) for group in groups]
        by_group = fan_out(_stepped, jobs, stage="scoring")
        tuned = TunedModel.of(tuned.settings, tuned.embedding, list(zip(*by_group, strict=True)))
    return tuned
