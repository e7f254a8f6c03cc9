"""What the report shows of a tissue."""

from typing import Any

import pandas as pd

from daskcaus.bags import Bags
from daskcaus.miml.model import MIMLModel, provenance_of

from . import space_plots
from .parts import picture

_MOST_LABELS = 3
_MOST_CONTACTS = 4
# The very ends are often bags that hold few of either kind.
_LITTLE_AND_MUCH = [0.1, 0.9]


def tissue_contents(
    model: MIMLModel, bags: Bags | None, judged: pd.DataFrame, keys: pd.DataFrame | None
) -> dict[str, Any]:
    """`keys` are the key instances of the `bags`."""
    spatial = provenance_of(model).spatial
    found = judged[judged["verdict"] != "no evidence"]
    labels = list(dict.fromkeys([*found["label"], *model.label_names_]))[:_MOST_LABELS]
    contents: dict[str, Any] = {"maps": [], "contact_maps": [], "evidence": [], "n_contacts": 0}
    if spatial == "niches":
        contents |= {"make_up": picture(space_plots.niches(model)), "n_types": model.niches_.shape[1]}
    if spatial == "contacts":
        contents["n_contacts"] = len(model.contacts_)
        is_measured = judged[judged["is_contact"]].groupby("label")["effect"].count() > 0
        contents["untested"] = is_measured.index[~is_measured].tolist()
        contents["evidence"] = [
            picture(space_plots.contacts(model, each)) for each in labels if is_measured[each]
        ]
    if spatial is None or bags is None or keys is None:
        return contents
    expectation = provenance_of(model).outcome.words.expectation
    for label in labels:
        ends = _ends(keys[keys["label"] == label].set_index("bag")[expectation])
        contents["maps"].append(
            (label, [picture(space_plots.kind_map(model, bags, bag, label)) for bag in ends])
        )
    contacts = found[found["is_contact"]]
    matter = contacts[contacts["verdict"] == provenance_of(model).analysis.finding]
    matter = (matter if len(matter) else contacts[contacts["verdict"] == "undecided"]).drop_duplicates("kind")
    if len(matter):
        ratios = model.contact_ratios(bags)
        for row in matter.head(_MOST_CONTACTS).itertuples():
            maps = [space_plots.contact_map(model, bags, bag, row.kind) for bag in _ends(ratios[row.name])]
            contents["contact_maps"].append((row.name, row.verdict, [picture(ax) for ax in maps]))
    return contents


def _ends(values: pd.Series) -> list[str]:
    """The ids of a bag with a low value, and of one with a high one."""
    ranked = values.dropna().sort_values(kind="stable").index
    return list(
        dict.fromkeys(ranked[round(share * (len(ranked) - 1))] for share in _LITTLE_AND_MUCH if len(ranked))
    )
