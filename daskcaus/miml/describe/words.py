"""The words of a text, or the values of an annotation, that are commoner in one kind than in the others."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer

WORD_COLUMNS = ["kind", "column", "word", "share", "share_elsewhere"]
# Chosen among thousands, a word needs stronger evidence than one that was named in advance.
_MOST_P_VALUE = 1e-3
_FEWEST_USES = 3
_FEWEST_WORDS_IN_PROSE = 3
# An annotation has few values, however wordy they are.
_MOST_ANNOTATIONS = 100


def is_prose(texts: pd.Series) -> bool:
    distinct = texts.dropna().drop_duplicates()
    is_varied = len(distinct) > min(_MOST_ANNOTATIONS, texts.count() / 5)
    return is_varied and distinct.str.count(r"\S+").mean() >= _FEWEST_WORDS_IN_PROSE


def telling_words(texts: pd.Series, kinds: NDArray, kind_sizes: NDArray, top: int) -> pd.DataFrame:
    """Each kind's `top` words, from a sample of instances that may hold a larger part of the rarer kinds.

    A word's `share` is that of the kind's instances that have it. Words are ranked by
    ``share * log(share / share_elsewhere)``, their term in the Kullback-Leibler divergence, which
    favours neither the commonest words nor the rarest.
    """
    has, words = _occurrences(texts)
    members = sparse.csr_array(
        (np.ones(len(kinds)), (kinds, np.arange(len(kinds)))), (len(kind_sizes), len(kinds))
    )
    uses, n_drawn = (members @ has).tocoo(), np.bincount(kinds, minlength=len(kind_sizes))
    kind, word, count = uses.row, uses.col, uses.data
    share = count / n_drawn[kind]
    in_kind, n_others = share * kind_sizes[kind], np.maximum(kind_sizes.sum() - kind_sizes[kind], 1)
    elsewhere = np.maximum(np.bincount(word, in_kind)[word] - in_kind, 0) / n_others
    # A word that the sample of the others lacks is taken to have been missed by one instance.
    expected = np.minimum(elsewhere + 1 / (len(kinds) - n_drawn[kind] + 1), 1)
    is_telling = (count >= _FEWEST_USES) & (
        stats.binom.sf(count - 1, n_drawn[kind], expected) < _MOST_P_VALUE
    )
    found = pd.DataFrame(
        {
            "kind": kind,
            "column": texts.name,
            "word": words[word],
            "share": share,
            "share_elsewhere": elsewhere,
        }
    )
    ranked = found.assign(weight=-share * np.log(share / expected))[is_telling]
    return ranked.sort_values(["kind", "weight", "word"]).groupby("kind").head(top)[WORD_COLUMNS]


def _occurrences(texts: pd.Series) -> tuple[sparse.csr_array, NDArray]:
    """Instances by words, 1 where one has the other. An annotation's whole value is one word."""
    if is_prose(texts):
        vectorizer = CountVectorizer(binary=True, stop_words="english")
    else:
        vectorizer = CountVectorizer(analyzer=lambda value: [value] if value else [])
    try:
        return sparse.csr_array(
            vectorizer.fit_transform(texts.fillna(""))
        ), vectorizer.get_feature_names_out()
    except ValueError:  # There is no word in them.
        return sparse.csr_array((len(texts), 0)), np.zeros(0, object)
