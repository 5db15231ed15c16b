"""The results for each group of a protected column. They are reported, and nothing is certified."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.errors import listing
from harness.report.render.content import Block, Bullets, Heading, Table, quoted
from harness.report.render.text import number, percentage, span
from harness.report.wording import Measure, Wording
from harness.stats.fairness import Proxy

_LISTED_GROUPS, _MEASURES_ACROSS = 20, 3
_BEYOND_INTERVAL = 0.1  # Of its width. One of several groups' intervals often misses 0 by chance.


def _text(measure: Measure, value: float) -> str:
    if np.isnan(value):
        return ""
    if not measure.is_share:
        return number(value, True)
    if measure.is_difference and value < 0:
        return f"-{percentage(-value)}"
    return percentage(max(value, 0))


def _measures(groups: pd.DataFrame, wording: Wording) -> dict[str, Measure]:
    """Each has three columns: itself, and the ends of its interval."""
    return {name: wording.measure(name) for name in groups.columns[3::3]}


def facts(groups: pd.DataFrame, wording: Wording) -> Iterator[str]:
    """Yield, for each protected column, the figures in which two groups' intervals do not overlap."""
    for column, own in groups.groupby("column", sort=False):
        name = quoted(column)
        compared = {
            key: each for key, each in _measures(groups, wording).items() if own[f"{key}_low"].count() > 1
        }
        if not compared:
            why = "they all belong to one group" if len(own) < 2 else "that needs the target column"
            yield f"These rows were not compared by {name}: {why}."
            continue
        gaps = [gap for key, measure in compared.items() for gap in _gaps(own, key, measure, name)]
        if gaps:
            yield f"**The results differ by {name}:** {'; '.join(gaps)}."
        else:
            titles = listing(each.title for each in compared.values())
            yield (
                f"No difference by {name} is clear on these rows, in {titles}. That does not prove that "
                "there is none."
            )


def _gaps(groups: pd.DataFrame, key: str, measure: Measure, column: str) -> Iterator[str]:
    def figure(place: int) -> str:
        line = groups.iloc[place]
        return f"{_text(measure, line[key])} where {column} is “{quoted(line['value'])}”"

    lows, highs = groups[f"{key}_low"], groups[f"{key}_high"]
    if lows.max() > highs.min():
        meaning = " (the share predicted as positive)" if key == "selection_rate" else ""
        yield (
            f"the {measure.title}{meaning} is {figure(int(lows.argmax()))}, and {figure(int(highs.argmin()))}"
        )
    elif measure.is_difference:
        beyond_zero = np.fmax(lows, -highs) - (highs - lows) * _BEYOND_INTERVAL
        if beyond_zero.max() > 0:
            yield f"the {measure.title} (predicted less true) is {figure(int(beyond_zero.argmax()))}"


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
    groups: pd.DataFrame, wording: Wording, rows: str, proxies: list[Proxy] | None
) -> Iterator[Block]:
    measures = _measures(groups, wording)
    yield Heading("Results by protected group")
    yield (
        f"These figures are for {rows}, with 95% intervals in brackets. They describe the model, and do not "
        "certify that it is fair or lawful. groups.csv has them all."
    )
    for column, own in groups.groupby("column", sort=False):
        shown = own.nlargest(_LISTED_GROUPS, "rows").sort_index()
        caption = f"These are the largest {len(shown)} of {len(own)} groups." if len(shown) < len(own) else ""
        for start in range(0, len(measures), _MEASURES_ACROSS):
            names = list(measures)[start : start + _MEASURES_ACROSS]
            lines = [
                [
                    quoted(line["value"]),
                    f"{line['rows']:,}",
                    *(_cell(name, measures[name], line) for name in names),
                ]
                for _, line in shown.iterrows()
            ]
            yield Table(
                [quoted(column), "rows", *(measures[name].title for name in names)],
                lines,
                (0,),
                caption=caption,
            )
    notes = [f"The {each.title} is {each.meaning}." for each in measures.values() if each.meaning]
    if proxies == []:
        notes.append(
            "No single feature clearly stands in for a protected column. Several together still may."
        )
    yield Bullets(notes)


def _cell(name: str, measure: Measure, line: pd.Series) -> str:
    value, low, high = (_text(measure, line[name + end]) for end in ("", "_low", "_high"))
    return f"{value} ({span(low, high)})" if low else value
