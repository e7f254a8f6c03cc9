"""Slow, obvious versions of the fast kernels."""

import math

import numpy as np
from scipy.spatial.distance import cdist


def hsic(x, y, x_bandwidth, y_bandwidth):
    """The biased estimate, from full kernel matrices."""
    n = len(x)
    centring = np.eye(n) - 1 / n
    kernels = [
        np.exp(-cdist(v, v, "sqeuclidean") / (2 * b**2)) for v, b in ((x, x_bandwidth), (y, y_bandwidth))
    ]
    return np.trace(kernels[0] @ centring @ kernels[1] @ centring) / n**2


def bag_table(bags, centres, radii, similarity, width):
    """Each bag's greatest similarity to each centre, and the fraction of its instances nearest to it."""
    maxima, fractions = np.zeros((2, len(bags), len(centres)))
    for b, bag in enumerate(bags):
        for instance in bag:
            squares = [math.dist(instance, centre) ** 2 for centre in centres]
            fractions[b, np.argmin(squares)] += 1 / len(bag)
            for k, square in enumerate(squares):
                if similarity == "paper":
                    value = math.exp(-square / (width * radii[k]) ** 2)
                else:
                    value = math.exp(-(square - min(squares)) / (width**2 * np.mean(radii**2)))
                maxima[b, k] = max(maxima[b, k], value)
    return maxima, fractions


def noisy_or_loss(logits_by_bag, labels, exclusive):
    loss = 0.0
    for logits, own in zip(logits_by_bag, labels, strict=True):
        odds = np.exp(logits)
        chances = odds / (1 + (odds.sum(axis=1, keepdims=True) if exclusive else odds))
        for none, label in zip((1 - chances).prod(axis=0), own, strict=True):
            if not np.isnan(label):
                loss -= math.log(1 - none if label else none)
    return loss


def ranking_scores(truth, scores):
    """Coverage, one-error, ranking loss and average precision, as Zhou and Zhang define them."""
    rows = []
    for own, values in zip(truth, scores, strict=True):
        ranks = np.argsort(np.argsort(-values)) + 1
        present, absent = ranks[own == 1], ranks[own == 0]
        if len(present) and len(absent):
            misordered = np.mean([p > a for p in present for a in absent])
            precision = np.mean([np.sum(present <= p) / p for p in present])
            rows.append((present.max() - 1, 1 not in present, misordered, precision))
    return np.mean(rows, axis=0)
