"""The results for each group of a protected column. They are reported, and nothing is certified."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.errors import listing
from harness.report.content import Block, Bullets, Heading, Table, quoted
from harness.report.text import number, percentage, span, spreadsheet_safe, spreadsheet_safe_level
from harness.stats.fairness import Proxy

_LISTED_GROUPS, _MEASURES_ACROSS = 20, 3
# By column of groups.csv: its name on a page, and what it means.
_MEASURES = {
    "selection_rate": ("selection rate", "the share of rows that are predicted as the positive class"),
    "false_positive_rate": (
        "false positive rate",
        "the share of negative rows that are predicted as positive",
    ),
    "false_negative_rate": (
        "false negative rate",
        "the share of positive rows that are predicted as negative",
    ),
    "error_rate": ("error rate", "the share of rows that get a wrong class"),
    "mean_predicted": ("mean predicted", "the mean of the predictions"),
    "mean_observed": ("mean observed", "the mean of the true values"),
    "bias": ("bias", "the mean of predicted less true"),
    "error": ("error", "the mean size of an error, or for quantiles the pinball loss"),
}
_OF_TWO_CLASSES = {
    "mean_predicted": ("mean predicted", "the mean probability of the positive class"),
    "mean_observed": ("mean observed", "the share of rows that really are positive"),
}
_COMPARED = ("selection_rate", "false_positive_rate", "false_negative_rate", "error_rate", "bias", "error")


def csv_text(groups: pd.DataFrame) -> str:
    safe = groups.assign(
        column=groups["column"].map(spreadsheet_safe), value=groups["value"].map(spreadsheet_safe_level)
    )
    return safe.to_csv(index=False, lineterminator="\n")


def _text(groups: pd.DataFrame, measure: str, value: float) -> str:
    is_share = measure.endswith("_rate") or measure.startswith("under") or "selection_rate" in groups
    return "" if np.isnan(value) else percentage(max(value, 0)) if is_share else number(value, True)


def facts(groups: pd.DataFrame) -> Iterator[str]:
    """Yield, for each protected column, the figures in which two groups' intervals do not overlap."""
    for column, own in groups.groupby("column", sort=False):
        gaps = []
        for measure in (each for each in _COMPARED if each in own and own[f"{each}_low"].notna().any()):
            top, bottom = (
                own.iloc[int(own[f"{measure}_low"].argmax())],
                own.iloc[int(own[f"{measure}_high"].argmin())],
            )
            if top[f"{measure}_low"] > bottom[f"{measure}_high"]:
                high, low = (
                    f"{_text(groups, measure, each[measure])} where {quoted(column)} is "
                    f"“{quoted(each['value'])}”"
                    for each in (top, bottom)
                )
                meaning = " (the share predicted as positive)" if measure == "selection_rate" else ""
                gaps.append(f"the {_MEASURES[measure][0]}{meaning} is {high}, and {low}")
        if gaps:
            yield f"**The results differ by {quoted(column)}:** {'; '.join(gaps)}."
        else:
            yield (
                f"No difference by {quoted(column)} is clear on these rows. That does not prove that there "
                "is none."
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


def sections(groups: pd.DataFrame, rows: str, proxies: list[Proxy] | None) -> Iterator[Block]:
    measures = [str(name) for name in groups.columns[3::3]]
    titles = [
        _MEASURES.get(name, (name.replace("under_q", "at or under the quantile "),))[0] for name in measures
    ]
    yield Heading("Results by protected group")
    yield (
        f"These figures are for {rows}, with 95% intervals in brackets. They describe the model, and do not "
        "certify that it is fair or lawful. groups.csv has them all."
    )
    for column, own in groups.groupby("column", sort=False):
        shown = own.nlargest(_LISTED_GROUPS, "rows").sort_index()
        caption = f"These are the largest {len(shown)} of {len(own)} groups." if len(shown) < len(own) else ""
        for start in range(0, len(measures), _MEASURES_ACROSS):
            part = slice(start, start + _MEASURES_ACROSS)
            lines = [
                [
                    quoted(line["value"]),
                    f"{line['rows']:,}",
                    *(_cell(groups, name, line) for name in measures[part]),
                ]
                for _, line in shown.iterrows()
            ]
            yield Table([quoted(column), "rows", *titles[part]], lines, (0,), caption=caption)
    meanings = _MEASURES | (_OF_TWO_CLASSES if "selection_rate" in groups else {})
    notes = [f"The {meanings[name][0]} is {meanings[name][1]}." for name in measures if name in meanings]
    if proxies == []:
        notes.append(
            "No single feature clearly stands in for a protected column. Several together still may."
        )
    yield Bullets(notes)


def _cell(groups: pd.DataFrame, measure: str, line: pd.Series) -> str:
    value, low, high = (_text(groups, measure, line[measure + end]) for end in ("", "_low", "_high"))
    return f"{value} ({span(low, high)})" if low else value
