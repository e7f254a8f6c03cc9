"""The words of the user's study, such as cell type and patient, in the place of kind and bag.

Only the templates' own text is reworded, and only with the words that are listed here.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from daskcaus.tables.names import name_words

if TYPE_CHECKING:
    from daskcaus.miml.persistence import Provenance

_UNITS = re.compile(
    r"(?<![a-z])(patient|donor|participant|subject|sample|slide|image|well|review)s?(?![a-z])"
)
_CELLS = re.compile(r"(?<![a-z])cells?(?![a-z])|celltype|cyte|phage|cd\d|phenotype")
# Code, titles and the names of classes come first, so that they are passed over.
_WORDS = re.compile(
    r"""<code>.*?</code>|<i>.*?</i>|class="[^"]*"|\b(?P<article>an? )?"""
    r"(?P<noun>kind of instance|groups? of bags|bag size|kinds?|instances?|bags?)\b",
    re.IGNORECASE,
)


def nouns_of(provenance: "Provenance") -> dict[str, str]:
    """By our own singular. Kinds that were learned keep our words, since the page must tell how."""
    of_niches = {"kind of instance": "niche", "kind": "niche"} if provenance.spatial == "niches" else {}
    if provenance.kinds_column is None:
        return of_niches
    nouns = {}
    if any(
        _CELLS.search(name_words(name))
        for name in [provenance.kinds_column, *(provenance.feature_names or [])]
    ):
        nouns = {"kind of instance": "cell type", "kind": "cell type", "instance": "cell", "bag": "sample"}
        nouns["bag size"] = "number of cells"
    for ours, column in [("bag", "id"), ("group of bags", "groups")]:
        if found := _UNITS.search(name_words(provenance.columns.get(column) or "")):
            nouns[ours] = found[1]
    return nouns | of_niches


def reworded(text: str, nouns: Mapping[str, str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        noun = (found["noun"] or "").lower()
        singular = re.sub(r"^(\w+)s\b", r"\1", noun)
        if singular not in nouns:
            return found[0]
        words = nouns[singular] + "s" * (singular != noun)
        if found["article"]:
            words = ("an " if words[0] in "aeiou" else "a ") + words
        return words.capitalize() if found[0][0].isupper() else words

    return _WORDS.sub(replacement, text)


class Rewording(Extension):
    """For an environment that has the `nouns` among its globals."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        nouns = self.environment.globals["nouns"]
        assert isinstance(nouns, Mapping)
        for token in stream:
            is_text = token.type in ("data", "string") and stream.name != "style.css"
            yield token._replace(value=reworded(token.value, nouns)) if is_text else token
