"""Made-up hotel reviews as bags of sentences, whose labels have known causes."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from ..bags import Bags
from ..validation import as_seed, whole_number

# A sentence joins one choice from each part, the choices being separated by "|".
_TOPICS = {
    "billing": (
        "The bill charged us|Our final bill charged|The bill wrongly charged",
        "twice for one stay|a fee nobody had mentioned|for a minibar we never opened|double the price",
    ),
    "dirt": (
        "We found dirty stains|There were dirty grey stains|Old dirty stains were",
        "on the sheets|all over the carpet|in the shower|on both towels",
    ),
    "noise": (
        "Loud noise from|All night, loud noise from|Constant loud noise from",
        "the street kept us awake|the lift woke us|a party ruined our sleep|the pipes woke the baby",
    ),
    "reception": (
        "We went to the reception desk|I queued at the reception desk|I rang the reception desk",
        "before leaving|in the morning|more than once|to speak to someone",
    ),
    "coffee": (
        "I drank strong coffee|We ordered strong coffee|I needed strong coffee",
        "at dawn|in the lobby|to start the day|by the pot",
    ),
    "breakfast": (
        "The breakfast buffet had|The breakfast buffet offered|The small breakfast buffet served",
        "fresh fruit|warm bread|eggs and cheese|local honey",
    ),
    "location": (
        "It is a short walk to|A short walk takes you to|We liked the short walk to",
        "the station|the harbour|the museum|the market",
    ),
    "pool": (
        "The swimming pool was|We thought the swimming pool|The rooftop swimming pool was",
        "heated|quiet|open late|rather shallow",
    ),
    "parking": (
        "The car park|The underground car park|The hotel's car park",
        "has plenty of space|is behind the building|is narrow|locks at midnight",
    ),
}
_CAUSES = {"refund": ["billing", "dirt"], "room_change": ["noise"]}
# Each of these topics tends to come up with a cause, and has no effect of its own.
_FOLLOWS = {"reception": "billing", "coffee": "noise"}
_CHANCE_OF_CAUSE, _CHANCE_WITH_LEADER, _CHANCE_WITHOUT_LEADER = 0.25, 0.8, 0.15
_LABEL_NOISE = 0.02
_N_FEATURES = 24


class PlantedDocuments(NamedTuple):
    """The bags, and for each label the topics that cause it and those that only come along."""

    bags: Bags
    causes: dict[str, list[str]]
    bystanders: dict[str, list[str]]


def document_bags(n_bags: int = 600, random_state: int | None = 0) -> PlantedDocuments:
    """Generate hotel reviews, each a bag of sentences with the instance columns "text" and "topic".

    A guest gets a ``refund`` after a wrong bill or a dirty room, and a ``room_change`` after noise; 2% of
    the labels are flipped. Guests with a wrong bill tend to mention reception, and sleepless ones coffee.
    The features are a latent semantic analysis of the words, the same in every call.

    Parameters
    ----------
    n_bags : int
        How many reviews.
    random_state : int or None
        One seed gives one collection.

    Returns
    -------
    PlantedDocuments
        The ``bags``, and the topics that are each label's ``causes`` and ``bystanders``.

    Examples
    --------
    >>> import daskcaus as dc
    >>> list(dc.datasets.document_bags(50).causes)
    ['refund', 'room_change']
    """
    whole_number("n_bags", n_bags, 1)
    rng = np.random.default_rng(as_seed(random_state))
    sentences = _all_sentences()
    features = _embed(sentences["text"])
    rows_of = sentences.groupby("topic").indices
    reviews = [[rng.choice(rows_of[topic]) for topic in _draw_topics(rng)] for _ in range(n_bags)]

    is_cause = np.column_stack([sentences["topic"].isin(topics) for topics in _CAUSES.values()])
    labels = np.array([is_cause[rows].any(axis=0) for rows in reviews])
    labels ^= rng.random(labels.shape) < _LABEL_NOISE
    columns = {name: sentences[name].to_numpy(str) for name in ("text", "topic")}
    bags = Bags.from_arrays(
        [features[rows] for rows in reviews],
        labels=pd.DataFrame(labels.astype(int), columns=list(_CAUSES)),
        instance_labels=[is_cause[rows].astype(int) for rows in reviews],
        instance_columns={name: [values[rows] for rows in reviews] for name, values in columns.items()},
    )
    causes = {label: list(topics) for label, topics in _CAUSES.items()}
    bystanders = {
        label: [topic for topic, leader in _FOLLOWS.items() if leader in causes[label]] for label in causes
    }
    return PlantedDocuments(bags, causes, bystanders)


def _all_sentences() -> pd.DataFrame:
    rows = [
        (f"{opening} {ending}.", topic)
        for topic, (openings, endings) in _TOPICS.items()
        for opening, ending in product(openings.split("|"), endings.split("|"))
    ]
    return pd.DataFrame(rows, columns=["text", "topic"])


def _embed(texts: pd.Series) -> NDArray[np.float32]:
    weights = TfidfVectorizer(stop_words="english", use_idf=False).fit_transform(texts).toarray()
    left, singular_values, _ = np.linalg.svd(weights, full_matrices=False)
    return normalize((left * singular_values)[:, :_N_FEATURES]).astype(np.float32)


def _draw_topics(rng: np.random.Generator) -> list[str]:
    causes = [topic for topics in _CAUSES.values() for topic in topics]
    topics = [topic for topic in causes if rng.random() < _CHANCE_OF_CAUSE]
    for topic, leader in _FOLLOWS.items():
        if rng.random() < (_CHANCE_WITH_LEADER if leader in topics else _CHANCE_WITHOUT_LEADER):
            topics.append(topic)
    small_talk = [topic for topic in _TOPICS if topic not in causes and topic not in _FOLLOWS]
    topics += rng.choice(small_talk, size=rng.integers(1, 4), replace=False).tolist()
    return rng.permutation(topics).tolist()
