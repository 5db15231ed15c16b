"""Renders what is known of the recommended model: its columns, its weak slices and its intervals."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.errors import count, listing
from harness.metrics import Goal
from harness.report.phrases import interval, score, title
from harness.report.summary import Summary
from harness.report.text import bullets, escape, link, number, spreadsheet_safe, table
from harness.stats.slices import Slice

_NOT_MEASURED = "Not measured yet. `harness search --out` with this folder adds it."
_NAMED_SLICES = 10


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


def importance_section(summary: Summary, most: int, folder: str) -> Iterator[str]:
    """`folder` leads from the page to the run's folder."""
    goal, found = summary.goal, summary.conclusion.importance
    if not summary.ranked or summary.entries[0].name == "baseline":
        return
    yield "## Permutation importance"
    if found is None:
        failure = summary.conclusion.importance_failure
        yield f"Not measured: {escape(failure)}." if failure else _NOT_MEASURED
        return
    share = sum(found.of[key] for key in found.measured_on)
    notes = f" Measured on the heaviest members, with {share:.0%} of the weight." * (share < 0.999)
    if len(found.losses) < len(summary.features):
        notes += f" Only the {len(found.losses)} columns that go most with the predictions were shuffled."
    rows = f"{found.rows:,} held-out rows"
    yield f"How much worse {title(goal)} gets when one column is shuffled, on {rows}.{notes}"
    top = max(*found.losses.values(), 1e-300)
    lines = (
        [
            escape(name),
            score(goal, loss),
            _around(goal, loss, found.margins.get(name, np.nan)),
            "█" * round(20 * max(loss, 0) / top),
        ]
        for name, loss in list(found.losses.items())[:most]
    )
    yield table(["column", "loss", "95% interval", "size"], lines, (0, 3))
    yield bullets(
        [
            *(
                f"{escape(listing(each.columns))} are correlated and stand in for each other, so each "
                f"can look less important than it is. Shuffled together, they lose {score(goal, each.loss)} "
                f"({_around(goal, each.loss, each.margin)})."
                for each in found.groups
            ),
            f"{link('importance.csv', folder + 'importance.csv')} has every column measured. Where the "
            "interval includes 0, the model may not need the column.",
        ]
    )


def _around(goal: Goal, value: float, margin: float) -> str:
    return interval(goal, value - margin, value + margin) if np.isfinite(margin) else ""


def slices_section(summary: Summary) -> Iterator[str]:
    goal, slices = summary.goal, summary.conclusion.slices
    yield "## Where it fails"
    if slices is None:
        yield _NOT_MEASURED
        return
    flagged = sorted(
        (each for each in slices.found if each.flagged),
        key=lambda s: -s.rows * (slices.rows - s.rows) * abs(s.score - s.others),
    )
    yield (
        f"Of {count(len(slices.found), 'slice')} of {slices.rows:,} held-out rows, {len(flagged) or 'none'} "
        f"{'are' if len(flagged) > 1 else 'is'} flagged: clearly worse than the column's other levels, "
        f"or biased, allowing for how many were looked at. {link('slices.csv', 'slices.csv')} has them all."
    )
    lines = [_weakness(goal, each) for each in flagged[:_NAMED_SLICES]]
    if slices.bias:
        mean, margin = slices.bias
        span = " to ".join(number(end, True) for end in (abs(mean) - margin, abs(mean) + margin))
        lines.append(f"Overall bias: {_bias(goal, mean)} (95% interval {span}).")
    elif goal.task != "multiclass":
        lines.append("The residuals show no overall bias.")
    yield bullets(lines)


def _weakness(goal: Goal, found: Slice) -> str:
    faults = [f"{title(goal)} is {score(goal, found.score)}, against {score(goal, found.others)} elsewhere"]
    name = f"{escape(found.column)}: {escape(found.value)}"
    faults = faults * found.is_worse + [_bias(goal, found.bias)] * found.is_biased
    return f"**{name}** ({count(found.rows, 'row')}): {'; '.join(faults)}."


def _bias(goal: Goal, mean: float) -> str:
    subject = (
        f"the probability of {escape(goal.labels[goal.positive])} is"
        if goal.classifies
        else "predictions are"
    )
    scale = " on the log scale" * goal.metric.log_scale
    return f"{subject} too {'low' if mean > 0 else 'high'} by {number(abs(mean), True)} on average{scale}"


def intervals_section(summary: Summary) -> Iterator[str]:
    if summary.goal.classifies:
        return
    yield "## Prediction intervals"
    if not (coverage := summary.conclusion.coverage):
        yield (
            _NOT_MEASURED if coverage is None else "There are too few held-out rows or groups to check them."
        )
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
