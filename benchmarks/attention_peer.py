"""torchmil's side of `benchmarks.attention`. It runs under a Python that has torchmil, and no daskcaus."""

import sys
import time
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torchmil.models import ABMIL

WIDTH, BATCH, MOST_EPOCHS, PATIENCE, STOPPING_SHARE = 128, 32, 100, 10, 0.15


def padded(bags, rows):
    some = [bags[row] for row in rows]
    return pad_sequence(some, batch_first=True), pad_sequence(
        [torch.ones(len(x)) for x in some], batch_first=True
    )


def trained(bags, label, train, rng):
    """Gated attention on one hidden layer, stopped early on some of the training bags."""
    n_features, held, rest = (
        bags[0].shape[1],
        *np.split(rng.permutation(train), [int(STOPPING_SHARE * len(train))]),
    )
    encoder = torch.nn.Sequential(torch.nn.Linear(n_features, WIDTH), torch.nn.ReLU())
    model = ABMIL((n_features,), att_dim=WIDTH // 2, gated=True, feat_ext=encoder)
    optimiser, best = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-4), (np.inf, 0, None)
    for epoch in range(MOST_EPOCHS):
        for rows in np.array_split(rng.permutation(rest), -(-len(rest) // BATCH)):
            optimiser.zero_grad()
            model.criterion(model(*padded(bags, rows)), label[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = model.criterion(model(*padded(bags, held)), label[held]).item()
        if loss < best[0]:
            best = loss, epoch, deepcopy(model)
        elif epoch - best[1] >= PATIENCE:
            break
    return best[2]


def main(folder):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    asked, rng, began = dict(np.load(folder / "question.npz")), np.random.default_rng(0), time.process_time()
    instances = asked["instances"].astype(float)  # Spreads vanish in half precision.
    sizes, labels = asked["sizes"], torch.tensor(asked["labels"]).float()
    logits, keys = np.empty(labels.shape), np.empty(labels.shape, int)
    for fold in np.unique(asked["folds"]):
        train, test = np.flatnonzero(asked["folds"] != fold), np.flatnonzero(asked["folds"] == fold)
        seen = instances[np.repeat(asked["folds"] != fold, sizes)]
        bags = torch.tensor((instances - seen.mean(0)) / (seen.std(0) + 1e-9)).float().split(sizes.tolist())
        x, mask = padded(bags, test)
        for place, label in enumerate(labels.T):
            model = trained(bags, label, train, rng)
            with torch.no_grad():
                logits[test, place], attention = (each.numpy() for each in model(x, mask, return_att=True))
            keys[test, place] = np.where(mask, attention, -np.inf).argmax(axis=1)
    np.savez(folder / "answer.npz", logits=logits, keys=keys, seconds=time.process_time() - began)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
