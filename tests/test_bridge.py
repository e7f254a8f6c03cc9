from pathlib import Path

import numpy as np
import pytest

import daskcaus as dc

from .miml.planted import with_bystander


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
def test_a_cause_shares_its_labels_view_until_the_labels_are_shuffled():
    bags = with_bystander(300, 0)
    model, settings = dc.MIMLCausal(8).fit(bags), {"n_chains": 4, "n_iter": 40}
    opinion = dc.second_opinion(model, bags, **settings)
    assert opinion["prototype"].tolist() == model.causes_["prototype"].tolist()
    assert opinion["name"].tolist() == model.kinds_["name"][model.causes_["kind"]].tolist()
    assert opinion["same_view"].min() > 0.9
    shuffled = np.random.default_rng(0).permutation(bags.labels.to_numpy(int))
    assert dc.second_opinion(model, bags, shuffled, **settings)["same_view"].max() < 0.5


@pytest.mark.filterwarnings("ignore::daskcaus.DaskcausWarning")
def test_a_model_in_format_1_gets_an_opinion_on_its_prototypes():
    model = dc.load(Path(__file__).parent / "fixtures/mimlcausal-v1.model")
    opinion = dc.second_opinion(model, with_bystander(200, 0), n_chains=4, n_iter=30)
    assert opinion["prototype"].tolist() == [4, 3] and opinion["same_view"].min() > 0.7
