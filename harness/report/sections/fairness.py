"""The results for each group of a protected column. They are reported, and nothing is certified."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from harness.base.errors import listing
from harness.report.render.content import Block, Bullets, Heading, Table, quoted
from harness.report.render.text import number, percentage, span
from harness.report.wording import Measure, Wording
from harness.stats.fairness import Proxy
from harness.stats.gaps import CROSSED, LEAST_ROWS, measures_in

_LISTED_GROUPS = 20


def _text(measure: Measure, value: float) -> str:
    if np.isnan(value):
        return ""
    if not measure.is_share:
        return number(value, True)
    if measure.is_difference and value < 0:
        return f"-{percentage(-value)}"
    return percentage(max(value, 0))


def _measures(groups: pd.DataFrame, wording: Wording) -> dict[str, Measure]:
    return {name: wording.measure(name) for name in measures_in(groups)}


def facts(groups: pd.DataFrame, wording: Wording) -> Iterator[str]:
    """Yield, for each protected column, the figures in which a group clearly differs from the reference."""
    for column, own in groups.groupby("column", sort=False):
        name, is_crossed = quoted(column), CROSSED in str(column)
        is_large, is_reference = own["rows"] >= LEAST_ROWS, own["value"] == own["reference"]
        compared = {
            key: each
            for key, each in _measures(groups, wording).items()
            if own[f"{key}_difference_low"][is_large & ~is_reference].count()
        }
        why = ""
        if is_large.sum() < 2:
            why = f"that needs two groups of at least {LEAST_ROWS} rows"
        elif not is_large[is_reference].all():
            why = f"the reference group has under {LEAST_ROWS} rows. Name another with --reference"
        elif not compared:
            why = "that needs the target column"
        if why:
            if not is_crossed:
                yield f"These rows were not compared by {name}: {why}."
            continue
        gaps = [gap for key, measure in compared.items() for gap in _clearest_gap(own, key, measure)]
        if gaps:
            yield f"**The results differ by {name}:** {'; '.join(gaps)}."
        elif not is_crossed:
            titles = listing((each.title for each in compared.values()), 10)
            yield (
                f"No difference by {name} is clear on these rows, in {titles}. That does not prove that "
                "there is none."
            ) + ("" if is_large.all() else f" Groups of under {LEAST_ROWS} rows were not compared.")


def _clearest_gap(groups: pd.DataFrame, key: str, measure: Measure) -> Iterator[str]:
    differing = groups[[key in each.split("; ") for each in groups["differs"]]]
    if len(differing):
        least = np.fmax(differing[f"{key}_difference_low"], -differing[f"{key}_difference_high"])
        line, base = (
            differing.iloc[int(np.argmax(least))],
            groups[groups["value"] == groups["reference"]].iloc[0],
        )
        meaning = " (the share predicted as positive)" if key == "selection_rate" else ""
        yield (
            f"the {measure.title}{meaning} is {_text(measure, line[key])} for “{quoted(line['value'])}”, "
            f"against {_text(measure, base[key])} for “{quoted(base['value'])}”"
        )


def proxy_facts(proxies: list[Proxy]) -> Iterator[str]:
    for column in dict.fromkeys(each.protected for each in proxies):
        names = listing(
            f"{each.feature} ({each.association:.2f})" for each in proxies if each.protected == column
        )
        yield (
            f"The model does not read {quoted(column)}, but these features can stand in for it: "
            f"{quoted(names)}. In brackets is the association, from 0 for none to 1."
        )


def sections(
    groups: pd.DataFrame, wording: Wording, rows: str, proxies: list[Proxy] | None, level: int = 2
) -> Iterator[Block]:
    measures = _measures(groups, wording)
    yield Heading("Results by protected group", level)
    yield (
        f"These figures are for {rows}, with 95% intervals in brackets. They describe the model, and do not "
        "certify that it is fair or lawful. groups.csv has them all.\nEach group is compared with the "
        "reference group: a difference is its figure less the reference's (for a share, in percentage "
        "points), and a ratio its figure over the reference's. A difference in **bold** is more than "
        "chance, even allowing for how many are shown."
    )
    for column, own in groups.groupby("column", sort=False):
        size = own["rows"].mask(own["value"] == own["reference"], own["rows"].max() + 1)
        shown = own.loc[size.nlargest(_LISTED_GROUPS).index].sort_index()
        caption = f"These are the largest {len(shown)} of {len(own)} groups." if len(shown) < len(own) else ""
        # A pair of columns has many groups, so the page keeps to the figures in which they differ.
        differing = {name for each in own["differs"] for name in each.split("; ")} & measures.keys()
        is_crossed = CROSSED in str(column)
        for name in [name for name in measures if name in differing or not is_crossed] or list(measures)[:1]:
            yield _table(str(column), shown, name, measures[name], caption)
    notes = [f"The {each.title} is {each.meaning}." for each in measures.values() if each.meaning]
    if proxies == []:
        notes.append(
            "No single feature clearly stands in for a protected column. Several together still may."
        )
    yield Bullets(notes)


def _table(column: str, groups: pd.DataFrame, name: str, measure: Measure, caption: str) -> Table:
    has_ratio = f"{name}_ratio" in groups and bool(groups[f"{name}_ratio"].count())
    lines = []
    for _, line in groups.iterrows():
        gap = _cell(line, f"{name}_difference", partial(_text, measure._replace(is_difference=True)))
        compared = [f"**{gap}**" if name in line["differs"].split("; ") else gap]
        compared += [_cell(line, f"{name}_ratio", _ratio_text)] if has_ratio else []
        if line["value"] == line["reference"]:
            compared = ["reference", ""][: len(compared)]
        lines.append(
            [
                quoted(line["value"]),
                f"{line['rows']:,}",
                _cell(line, name, partial(_text, measure)),
                *compared,
            ]
        )
    header = [quoted(column), "rows", measure.title, "difference", "ratio"]
    return Table(header[: 4 + has_ratio], lines, (0,), caption=caption)


def _ratio_text(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.2f}"


def _cell(line: pd.Series, name: str, text: Callable[[float], str]) -> str:
    value, low, high = (text(line[name + end]) for end in ("", "_low", "_high"))
    return f"{value} ({span(low, high or 'any size')})" if low else value
