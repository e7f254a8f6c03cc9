"""The result of `MIMLCausal.describe`."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskcaus.bags import view_of
from daskcaus.bags.per_instance import OBS_NAME
from daskcaus.miml.frames import with_instance_columns
from daskcaus.miml.passes import AlignedBags
from daskcaus.validation import shorten

from ..kinds.kinds import Kinds
from ..predict.predictor import Predictor
from .census import take_census
from .words import WORD_COLUMNS, is_prose, telling_words

# Words are counted on the client, in a sample of at most so many instances in all, and of each kind.
_MOST_DRAWN, _MOST_DRAWN_OF_A_KIND = 50_000, 5_000
# Typical sentences are often repeats, so more are fetched than shown.
_SPARE_EXAMPLES = 5
# Cohen's bound for a small effect.
_LEAST_EFFECT_SIZE = 0.2
_MOST_QUOTED = 3


@dataclass(frozen=True, repr=False)
class Description:
    """What sets kinds apart. Print it for a few lines on each.

    Attributes
    ----------
    kinds : DataFrame
        By kind: its name, and its n_instances and instance_share in the described bags.
    features : DataFrame
        Each kind's most distinctive features, strongest first: kind, name, feature, effect_size, mean and
        mean_elsewhere. The effect size is the difference of those means in standard deviations.
    effect_sizes : DataFrame
        The same for every kind and feature.
    words : DataFrame
        Each kind's telling words in the columns of text, and its telling values in columns of annotations:
        kind, name, column, word, and the share of instances that have it, with share_elsewhere.
    examples : DataFrame
        Each kind's instances that are nearest to its leading prototype: kind, name, bag, position,
        distance, and the per-instance columns.
    text_column : str or None
        The column of `examples` that holds sentences, if one does.
    has_feature_names : bool
        Without names, the features are an embedding, and are not printed for a kind that has words.
    """

    kinds: pd.DataFrame
    features: pd.DataFrame
    effect_sizes: pd.DataFrame
    words: pd.DataFrame
    examples: pd.DataFrame
    text_column: str | None
    has_feature_names: bool

    def __len__(self) -> int:
        return len(self.kinds)

    def __repr__(self) -> str:
        lines = [] if len(self) else ["There are no kinds to describe."]
        for kind in self.kinds.index:
            lines += [
                _heading(self, kind),
                *(f"  {what}: {text}" for what, text in phrases(self, kind).items()),
            ]
        # A text from a file must not be able to send control codes to a terminal.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def _repr_html_(self) -> str:
        parts = []
        for kind in self.kinds.index:
            items = (f"<li>{escape(what)}: {escape(text)}</li>" for what, text in phrases(self, kind).items())
            parts.append(f"<p><b>{escape(_heading(self, kind))}</b></p><ul>{''.join(items)}</ul>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _heading(description: Description, kind: int) -> str:
    name, count, share = description.kinds.loc[kind]
    title = name if name == f"kind {kind}" else f"{name} (kind {kind})"
    return f"{title}: {count:,} instance{'' if count == 1 else 's'}, {100 * share:.3g}% of all"


def phrases(description: Description, kind: int) -> dict[str, str]:
    """One kind in words, under headings such as "high", "low", "words" and "typical"."""
    features, words, examples = (
        frame[frame["kind"] == kind]
        for frame in (description.features, description.words, description.examples)
    )
    found = {}
    if description.has_feature_names or not (words["column"] == description.text_column).any():
        for heading, sign in [("high", 1), ("low", -1)]:
            rows = features[sign * features["effect_size"] >= _LEAST_EFFECT_SIZE].itertuples()
            found[heading] = ", ".join(f"{row.feature} ({row.effect_size:+.1f} SD)" for row in rows)
    for column, own in words.groupby("column", sort=False):
        shares = (f"{shorten(row.word)} ({row.share:.0%})" for row in own.itertuples())
        found["words" if column == description.text_column else f"by {column}"] = ", ".join(shares)
    if description.text_column is not None:
        texts = examples[description.text_column].dropna().head(_MOST_QUOTED)
        found["typical"] = " ".join(f"“{shorten(text, 200)}”" for text in texts)
    return {heading: text for heading, text in found.items() if text}


def describe_kinds(
    source: AlignedBags,
    predictor: Predictor,
    kinds: Kinds,
    names: pd.Series,
    feature_names: list[str] | None,
    top: int,
    kinds_column: str | None,
) -> Description:
    """`names` is indexed by the kinds to describe. With a `kinds_column`, the source has the kinds."""
    view = view_of(source.bags)
    no_rows = view.instance_columns([], [])
    untelling = (OBS_NAME, kinds_column, view.source.image_column)
    texts = [
        name for name in no_rows if name not in untelling and not pd.api.types.is_numeric_dtype(no_rows[name])
    ]
    n_drawn = min(_MOST_DRAWN_OF_A_KIND, _MOST_DRAWN // len(kinds)) if texts else 0
    census = take_census(source, predictor, kinds, _SPARE_EXAMPLES * top, n_drawn)

    def named(frame: pd.DataFrame) -> pd.DataFrame:
        places = names.index.get_indexer(frame["kind"])
        frame = frame[places >= 0].iloc[np.argsort(places[places >= 0], kind="stable")].reset_index(drop=True)
        frame.insert(1, "name", names.loc[frame["kind"]].array)
        return frame

    drawn = view.instance_columns(census.drawn["bag"], census.drawn["position"])[texts].astype("string")
    words = [
        telling_words(drawn[name], census.drawn["kind"].to_numpy(), census.counts, top) for name in texts
    ]
    prose = [name for name in texts if is_prose(drawn[name])]
    text_column = max(prose, key=lambda name: drawn[name].str.len().mean(), default=None)

    examples = named(census.nearest.drop(columns="lot"))
    at, own_columns = examples["bag"].to_numpy(), examples.columns
    examples = with_instance_columns(examples.assign(bag=source.bags.ids[at]), source, at)
    words_frame = named(pd.concat(words) if words else pd.DataFrame(columns=WORD_COLUMNS))
    if text_column is not None:
        if text_column in own_columns:
            words_frame["column"] = words_frame["column"].replace(text_column, f"{text_column}_of_instance")
            text_column = f"{text_column}_of_instance"
        examples = examples.drop_duplicates(["kind", text_column])

    features = pd.Index(feature_names or [f"feature {place}" for place in range(len(census.origin))])
    means, elsewhere, sizes = census.contrasts()
    counts = census.counts[names.index]
    return Description(
        names.to_frame("name").assign(n_instances=counts, instance_share=counts / census.counts.sum()),
        named(_strongest(features, sizes, means, elsewhere, top)),
        pd.DataFrame(sizes[names.index], names.index, features),
        words_frame,
        examples.groupby("kind").head(top).reset_index(drop=True),
        text_column,
        feature_names is not None,
    )


def _strongest(
    features: pd.Index, sizes: NDArray, means: NDArray, elsewhere: NDArray, top: int
) -> pd.DataFrame:
    best = np.argsort(-np.abs(sizes), axis=1, kind="stable")[:, :top]
    at = np.repeat(np.arange(len(sizes)), best.shape[1]), best.ravel()
    columns = {"effect_size": sizes[at], "mean": means[at], "mean_elsewhere": elsewhere[at]}
    frame = pd.DataFrame({"kind": at[0], "feature": features[at[1]], **columns})
    return frame[frame["effect_size"].abs() > 0]
