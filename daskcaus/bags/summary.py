"""How a collection shows itself in a terminal and in a notebook."""

from html import escape

import numpy as np
import pandas as pd

from daskcaus.validation import counted, listed, quoted

from .per_bag import UNKNOWN
from .view import BagView


def one_line(bags: BagView) -> str:
    counts = {
        "bag": len(bags),
        "instance": bags.n_weighted,
        "feature": bags.source.attributes["n_features"],
        "label": len(bags.label_names),
    }
    sizes = ", ".join(counted(n, noun) for noun, n in counts.items())
    location = bags.source.location
    where = "in memory" if location is None else f"stored at {location}"
    return f"{sizes}; {'sparse, ' * bags.source.is_sparse}{where}"


def column_roles(bags: BagView, on_command_line: bool = False) -> dict[str, str]:
    """What each column became and, in brackets, the settings of `read_bags` that change that."""
    source = bags.source
    attributes = source.attributes
    features = f"{attributes['n_features']:,}{', sparse' * source.is_sparse}"
    if cofactor := source.transform.get("cofactor"):
        features += f", as asinh(x / {cofactor:g})"
    if names := attributes["feature_names"]:
        features += f": {quoted(names, 6)}"
    reasons = pd.Series(source.reading.get("set_aside", {}), dtype=object)
    set_aside = [f"{quoted(own.index, 8)}: {reason}" for reason, own in reasons.groupby(reasons, sort=False)]
    n_dropped = source.reading.get("n_dropped")
    groups = source.groups
    roles = {
        "bag id": (quoted(filter(None, [source.reading.get("id_column")])), ["id_column"]),
        "features": (features, ["drop_columns"]),
        "not features": ("; ".join(set_aside), ["feature_columns"]),
        "left out": (
            n_dropped and f"{counted(n_dropped, 'instance')} with a missing value",
            ["missing_codes"],
        ),
        "per instance": (quoted(attributes["instance_columns"], 12), []),
        "pictures": (quoted(source.reading.get("image_column", ())), []),
        "weights": (quoted(filter(None, [source.weights_column])), []),
        "metadata": (quoted([entry["name"] for entry in attributes["metadata"]], 12), []),
        "groups": (
            groups is not None and f"{groups.iloc[bags.at].nunique():,}, by {groups.name!r}",
            ["groups"],
        ),
        "labels": (quoted(bags.label_names, 6) or "none", ["label_columns", "positive"]),
    }

    def hint(settings: list[str]) -> str:
        spelled = [f"--{name.replace('_', '-')}" if on_command_line else f"{name}=" for name in settings]
        return (
            f"  [{', '.join(spelled)}{', or none' * (settings == ['groups'])}]"
            if settings and source.reading
            else ""
        )

    return {role: text + hint(settings) for role, (text, settings) in roles.items() if text}


def label_counts(bags: BagView) -> pd.DataFrame:
    """For each label, the numbers of bags in which it is yes, no and unknown."""
    codes = {"yes": 1, "no": 0, "unknown": UNKNOWN}
    counts = {word: (bags.label_codes == code).sum(axis=0) for word, code in codes.items()}
    return pd.DataFrame(counts, index=bags.label_names)


def as_block(title: str, rows: dict[str, str]) -> str:
    return "\n".join([title, *(f"  {name:<14}{text}" for name, text in rows.items())])


def as_html(bags: BagView) -> str:
    sizes = bags.totals
    facts = []
    if len(sizes):
        facts.append(f"Bag sizes: {sizes.min():,} to {sizes.max():,}, median {np.median(sizes):,.0f}")
    if not sizes.all():
        facts.append(f"Empty bags: {listed(bags.ids[sizes == 0])}")
    roles = column_roles(bags)
    facts += [f"{role.capitalize()}: {text}" for role, text in roles.items() if role != "labels"]
    counts = label_counts(bags).rename_axis(columns="label")
    # The classes keep MathJax from typesetting a name that holds dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>Bags</strong>: {escape(one_line(bags))}</p>'
        f"<ul>{''.join(f'<li>{escape(fact)}</li>' for fact in facts)}</ul>"
        f"{counts.to_html(max_rows=30, border=0) if len(counts) else ''}</div>"
    )
