import numpy as np

from daskcaus.miml.classify.sufficiency import falls_short


def guesses(labels, sureness):
    return np.where(labels == 1, sureness, 1 - sureness)


def test_causes_fall_short_only_when_they_earn_clearly_less():
    labels = np.tile([[0.0], [1.0]], (100, 3))
    from_causes = guesses(labels, np.array([0.6, 0.9, 0.99]))
    assert falls_short(from_causes, guesses(labels, 0.95), labels).tolist() == [True, False, False]


def test_a_gap_that_rests_on_one_bag_is_no_evidence():
    labels = np.tile([[0.0], [1.0]], (10, 1))
    sureness = np.array([[0.001], *[[0.9]] * 19])
    assert not falls_short(guesses(labels, sureness), guesses(labels, 0.9), labels).any()


def test_unknown_labels_are_skipped():
    labels = np.array([[0.0, np.nan], [1.0, np.nan], [np.nan, np.nan]] * 50)
    assert falls_short(guesses(labels, 0.6), guesses(labels, 0.95), labels).tolist() == [True, False]
