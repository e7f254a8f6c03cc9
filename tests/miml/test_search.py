"""What Algorithm 1, RESIT and the HSIC permutations each add: a study that goes wrong without it."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from daskcaus.discovery.algorithm1 import Selected
from daskcaus.miml.analyses import causes, search

from .counted import analysed, causes_in, cells, held


def test_algorithm_1_holds_a_strong_cause_fixed_with_its_curve(rng, monkeypatch):
    """The second kind comes with either extreme of the first, and does nothing."""
    amount = np.round(40 * np.exp(0.5 * rng.normal(size=150)))
    extremity = np.log(amount / 40) ** 2
    kinds = [amount, held(rng, 150, expit(8 * extremity - 2)), held(rng, 150)]
    outcome = 4 * extremity + rng.normal(size=150) / 2
    assert causes_in(analysed(kinds, outcome)) == [0]
    monkeypatch.setattr(search, "select", lambda *_: Selected({}, []))
    assert 0 not in causes_in(analysed(kinds, outcome))


def test_resit_finds_the_many_weak_causes_for_which_one_kind_stands(rng, monkeypatch):
    """The last kind rises with each of eight causes, and does nothing. Sixty others are idle."""
    weak = [rng.random(2000) < 0.3 for _ in range(8)]
    idle = [rng.random(2000) < 0.3 for _ in range(60)]
    echo = np.round(20 * np.exp(0.3 * sum(weak) + 0.2 * rng.random(2000)))
    outcomes = 0.1 * sum(weak)[:, None] + rng.normal(size=(2000, 30))

    def n_false():
        return np.sum(analysed([*weak, *idle, echo], outcomes, adjust_for_size=False).p_value[:, -1] <= 0.05)

    most = binom.ppf(0.999, 30, 0.05)
    assert n_false() <= most
    monkeypatch.setattr(causes, "learn_graph", lambda *_, **__: (np.arange(69), np.zeros((69, 69), int)))
    assert n_false() > most


def either_alone(rng):
    kinds = [held(rng, 600, 0.5) for _ in range(6)]
    return kinds, rng.random(600) < 0.2 + 0.6 * ((kinds[0] > 0) != (kinds[1] > 0)), [0, 1]


def either_extreme(rng):
    kinds = cells(rng, 400)
    logs = np.log(kinds[0])
    return kinds, rng.random(400) < expit(8 * (logs - np.median(logs)) ** 2 - 1.5), [0]


@pytest.mark.parametrize("study", [either_alone, either_extreme])
def test_hsic_permutations_find_a_cause_that_has_no_trend(study, rng, monkeypatch):
    kinds, label, true = study(rng)
    assert causes_in(analysed(kinds, label)) == true
    monkeypatch.setattr(search, "permutation_p_value", lambda *_: 1.0)
    assert causes_in(analysed(kinds, label)) == []


def test_a_stronger_neighbours_strays_silence_a_kinds_curves_unless_the_label_claimed_it(rng):
    """Either extreme of the second kind raises the outcome. It rises with the first, which is blurred."""
    first = held(rng, 1500, 0.5)
    logs = 0.5 * rng.normal(size=1500) + 0.1 * np.where(first, 1, -1)
    kinds = [first, np.round(200 * np.exp(logs)), held(rng, 1500)]
    outcome = rng.normal(4.0 * (first > 0) + 2 * logs**2)
    settings = {
        "confusion": np.array([[0.95, 0, 0.05], [0, 1, 0], [0.05, 0, 0.95]]),
        "adjust_for_size": False,
    }
    assert 1 not in causes_in(analysed(kinds, outcome, **settings))
    assert 1 in causes_in(analysed(kinds, outcome, claimed=[1], **settings))
