import numpy as np
import pandas as pd

from daskcaus.bags import view_of
from daskcaus.datasets.documents import document_bags


def sentences_of(bags):
    bag = np.repeat(np.arange(len(bags)), bags.sizes)
    positions = np.concatenate([np.arange(size) for size in bags.sizes])
    return view_of(bags).instance_columns(bag, positions).assign(bag=bag)


def test_labels_follow_their_causes_and_bystanders_only_come_along():
    bags, causes, bystanders = document_bags(1000)
    sentences = sentences_of(bags)
    mentions = pd.crosstab(sentences["bag"], sentences["topic"]) > 0
    for label, values in bags.labels.reset_index(drop=True).items():
        # 2% of the labels are flipped, which has a standard error of 0.44%.
        assert 0.005 < (mentions[causes[label]].any(axis=1) != values).mean() < 0.035
        assert all(mentions[topic].corr(values) > 0.25 for topic in bystanders[label])


def test_a_sentence_has_the_same_features_in_every_call():
    def features(seed):
        bags = document_bags(50, random_state=seed).bags
        return dict(zip(sentences_of(bags)["text"], np.asarray(bags.instances).tolist(), strict=True))

    first, second = features(0), features(1)
    assert len(common := first.keys() & second.keys()) > 20
    assert all(first[text] == second[text] for text in common)
