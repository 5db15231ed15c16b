"""The learning curve: its picture, its table, and whether more rows would help."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.report.phrases import called, direction, interval, score
from harness.report.render.content import Block, Gallery, Heading, Table, quoted
from harness.report.render.markdown import terminal
from harness.report.render.plots import Plot, Series, axis
from harness.report.summary import Summary
from harness.stats.learning import LearningCurve

_WORTH_HAVING = 0.02  # Of the error, the least gain from doubling the rows.


def csv_table(curve: LearningCurve) -> pd.DataFrame:
    return pd.DataFrame(curve.points, columns=["rows", "score", "low", "high"])


def _answer(summary: Summary, curve: LearningCurve) -> str:
    goal, (gain, low, high) = summary.goal, curve.gain
    before, last = (rows for rows, *_ in curve.points[-2:])
    answer = "It is not clear whether more rows would help"
    if low > 0 and gain >= _WORTH_HAVING * curve.error:
        answer = "More rows would probably help"
    elif low > 0 or high < 2 * _WORTH_HAVING * curve.error:
        answer = "More rows would help little"
    change, ends = ("better", (low, high)) if gain >= 0 else ("worse", (-high, -low))
    return (
        f"**{answer}:** going from {before:,} to {last:,} training rows made the {goal.metric.title} of "
        f"{called(curve.model)} {change} by {score(goal, abs(gain))} (95% interval {interval(goal, *ends)}). "
        "The next doubling usually gains less."
    )


def _table(summary: Summary, curve: LearningCurve) -> Table:
    goal = summary.goal
    lines = [
        [f"{rows:,}", score(goal, value), interval(goal, low, high)]
        for rows, value, low, high in curve.points
    ]
    return Table(["training rows", goal.metric.title, "95% interval"], lines, ())


def sections(summary: Summary) -> Iterator[Block]:
    if not (curve := summary.conclusion.curve):
        return
    rows, scores, low, high = np.array(curve.points).T
    series = [
        Series("score", rows, scores, "line points"),
        Series("95% band", rows, low, "guide"),
        Series("", rows, high, "guide"),
    ]
    caption = (
        f"The score of {called(curve.model)} on the same held-out rows, when it is trained on fewer rows. "
        "Its settings stay the same, so a search on so few rows might do a little better."
    )
    plot = Plot(
        "Learning curve",
        caption,
        axis([0, *rows], "training rows"),
        axis([*low, *high], direction(summary.goal)),
        series,
    )
    yield Heading("Would more rows help?")
    yield _answer(summary, curve)
    yield Gallery("learning", [plot, _table(summary, curve)])


def for_terminal(summary: Summary, curve: LearningCurve, names_target: bool) -> str:
    place = quoted(summary.folder.path / "learning_curve.csv")
    prefix = f"{quoted(summary.manifest.target)}: " if names_target else ""
    return terminal(
        [
            prefix + _answer(summary, curve),
            _table(summary, curve),
            f"The curve is in {place}, and in the report.",
        ]
    )
