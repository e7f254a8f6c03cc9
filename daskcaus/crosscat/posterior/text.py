"""A model's groups in words, for the terminal and for notebooks."""

from html import escape

from .groups import Grouping

_MOST_RULES = 12


def title(grouping: Grouping) -> str:
    fitted = grouping.posterior
    return f"CrossCat on {len(fitted.frame):,} rows and {len(fitted.schema.given_names):,} columns"


def headed_lines(grouping: Grouping) -> list[tuple[str, str]]:
    """A heading and the columns' names for each group, and then for each status of the other columns."""
    lines = [
        (
            f"Group {number} (strength {strength:.2f}; {n} categor{'y' if n == 1 else 'ies'} of rows)",
            ", ".join(map(str, names)),
        )
        for number, names, _, n, strength in grouping.group_table.itertuples()
    ] or [("Groups", "none; no columns reliably share a view")]
    for status in ("alone", "unstructured", "set aside"):
        reasons = grouping.column_table.reason[grouping.column_table.status == status]
        names = [f"{name} ({why})" if status == "set aside" else str(name) for name, why in reasons.items()]
        if names:
            lines.append((status.capitalize(), ", ".join(names)))
    return lines


def rule_lines(grouping: Grouping) -> list[str]:
    """The rules that hold in every row. Only the first few of a long list are shown."""
    rules = grouping.posterior.queries(grouping.refine).rule_table()["rule"].tolist()
    n_hidden = len(rules) - _MOST_RULES
    return rules[:_MOST_RULES] + [f"and {n_hidden:,} more"] * (n_hidden > 0)


def as_html(grouping: Grouping) -> str:
    cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
    rows = "".join(
        f"<tr>{cell('th', escape(name))}{cell('td', escape(text))}</tr>"
        for name, text in headed_lines(grouping)
    )
    verdict = escape(grouping.posterior.verdict)
    return f"<div><p><b>{title(grouping)}</b></p><table>{rows}</table><p>{verdict}</p></div>"
