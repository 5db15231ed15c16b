"""Renders what is known of the recommended model: its columns, its weak slices and its intervals."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from harness.base.errors import count, listing
from harness.question.metrics import Goal
from harness.report.phrases import Text, interval, score, title
from harness.report.summary import Summary
from harness.report.text import bullets, escape, link, number, spreadsheet_safe, table
from harness.stats.importance import Importance
from harness.stats.slices import Slices

NOT_MEASURED = "Not measured yet. `harness search --out` with this folder adds it."
_NAMED_SLICES, _LISTED_COLUMNS = 10, 40


def importance_table(summary: Summary) -> pd.DataFrame:
    """Returns the content of importance.csv."""
    found = summary.conclusion.importance
    margins, losses = (found.margins, found.losses) if found else ({}, {})
    lines = [
        (spreadsheet_safe(name), loss, loss - margins.get(name, np.nan), loss + margins.get(name, np.nan))
        for name, loss in losses.items()
    ]
    return pd.DataFrame(lines, columns=["column", "importance", "low", "high"])


def slices_table(summary: Summary) -> pd.DataFrame:
    """Returns the content of slices.csv."""
    lines = [
        (
            spreadsheet_safe(s.column),
            s.value if re.fullmatch(r"-[\d.e+-]+( to [\d.e+-]+)?", s.value) else spreadsheet_safe(s.value),
            *(s.rows, s.score, s.low, s.high, s.flagged, s.others, s.bias),
            " and ".join(["worse"] * s.is_worse + ["biased"] * s.is_biased),
        )
        for s in (summary.conclusion.slices.found if summary.conclusion.slices else [])
    ]
    header = ["column", "value", "rows", "score", "low", "high", "flagged", "others", "bias", "why"]
    return pd.DataFrame(lines, columns=header)


def why_no_importance(summary: Summary, text: Text) -> str:
    if summary.entries[0].name == "baseline":
        return "Importance is not measured, since the baseline uses no column."
    failure = summary.conclusion.importance_failure
    return f"Not measured: {text(failure)}." if failure else NOT_MEASURED


def importance_caption(summary: Summary, found: Importance) -> str:
    share = sum(found.of[key] for key in found.measured_on)
    notes = f" Measured on the heaviest members, with {share:.0%} of the weight." * (share < 0.999)
    if len(found.losses) < len(summary.features):
        notes += f" Only the {len(found.losses)} columns that go most with the predictions were shuffled."
    rows = f"{found.rows:,} held-out rows"
    return f"How much worse {title(summary.goal)} gets when one column is shuffled, on {rows}.{notes}"


def stand_ins(goal: Goal, found: Importance, text: Text) -> list[str]:
    return [
        f"{text(listing(each.columns))} are correlated and stand in for each other, so each "
        f"can look less important than it is. Shuffled together, they lose {score(goal, each.loss)} "
        f"({_around(goal, each.loss, each.margin)})."
        for each in found.groups
    ]


def leading_columns(summary: Summary) -> Iterator[str]:
    goal, found, first = summary.goal, summary.conclusion.importance, summary.entries[0].name
    yield "## The columns that matter"
    if found is None:
        yield why_no_importance(summary, escape)
        return
    leading = (f"{escape(name)} ({score(goal, loss)})" for name, loss in found.losses.items())
    yield (
        f"By how much worse {title(goal)} gets when one is shuffled: {', '.join(islice(leading, 5))}.\n"
        f"{link('The full table', f'models/{first}.md')} gives the intervals."
    )
    yield bullets(stand_ins(goal, found, escape))


def importance_section(summary: Summary) -> Iterator[str]:
    goal, found = summary.goal, summary.conclusion.importance
    yield "## Permutation importance"
    if found is None:
        yield why_no_importance(summary, escape)
        return
    yield importance_caption(summary, found)
    top = max(*found.losses.values(), 1e-300)
    lines = (
        [
            escape(name),
            score(goal, loss),
            _around(goal, loss, found.margins.get(name, np.nan)),
            "█" * round(20 * max(loss, 0) / top),
        ]
        for name, loss in islice(found.losses.items(), _LISTED_COLUMNS)
    )
    yield table(["column", "loss", "95% interval", "size"], lines, (0, 3))
    everything = (
        f"{link('importance.csv', '../importance.csv')} has every column measured. Where the interval "
        "includes 0, the model may not need the column."
    )
    yield bullets([*stand_ins(goal, found, escape), everything])


def _around(goal: Goal, value: float, margin: float) -> str:
    return interval(goal, value - margin, value + margin) if np.isfinite(margin) else ""


def slices_caption(slices: Slices) -> str:
    flagged = len(slices.flagged)
    return (
        f"Of {count(len(slices.found), 'slice')} of {slices.rows:,} held-out rows, {flagged or 'none'} "
        f"{'are' if flagged > 1 else 'is'} flagged: clearly worse than the column's other levels, "
        "or biased, allowing for how many were looked at."
    )


def weaknesses(goal: Goal, slices: Slices, text: Text, bold: str) -> Iterator[str]:
    for each in slices.flagged[:_NAMED_SLICES]:
        faults = [f"{title(goal)} is {score(goal, each.score)}, against {score(goal, each.others)} elsewhere"]
        faults = faults * each.is_worse + [_bias(goal, each.bias, text)] * each.is_biased
        name = f"{bold}{text(each.column)}: {text(each.value)}{bold}"
        yield f"{name} ({count(each.rows, 'row')}): {'; '.join(faults)}."
    if slices.bias:
        mean, margin = slices.bias
        span = " to ".join(number(end, True) for end in (abs(mean) - margin, abs(mean) + margin))
        yield f"Overall bias: {_bias(goal, mean, text)} (95% interval {span})."
    elif goal.objective.task != "multiclass":
        yield "The residuals show no overall bias."


def _bias(goal: Goal, mean: float, text: Text) -> str:
    subject = (
        f"the probability of {text(goal.objective.positive_label)} is"
        if bool(goal.objective.labels)
        else "predictions are"
    )
    scale = " on the log scale" * goal.objective.log_scale
    return f"{subject} too {'low' if mean > 0 else 'high'} by {number(abs(mean), True)} on average{scale}"


def slices_section(summary: Summary) -> Iterator[str]:
    yield "## Where it fails"
    if (slices := summary.conclusion.slices) is None:
        yield NOT_MEASURED
        return
    yield f"{slices_caption(slices)} {link('slices.csv', 'slices.csv')} has them all."
    yield bullets(weaknesses(summary.goal, slices, escape, "**"))


def why_no_coverage(summary: Summary) -> str:
    if summary.conclusion.coverage is None:
        return NOT_MEASURED
    return "There are too few held-out rows or groups to check prediction intervals. Add more."


def intervals_section(summary: Summary) -> Iterator[str]:
    if bool(summary.goal.objective.labels):
        return
    yield "## Prediction intervals"
    if not (coverage := summary.conclusion.coverage):
        yield why_no_coverage(summary)
        return
    yield (
        "`predict --interval 0.9` gives each row a range for its true value. This is their coverage out of "
        f"fold{', not weighted' * summary.goal.weighted},\nover all rows and the widest quarter of ranges."
    )
    lines = (
        [
            f"{each.level:.0%}",
            *(f"{share:.1%}" for share in (each.covered, each.widest_quarter)),
            number(each.widths[1], True),
            " to ".join(number(width, True) for width in each.widths[::2]),
        ]
        for each in coverage
    )
    yield table(["level", "covered", "widest quarter", "median width", "most widths"], lines, ())
