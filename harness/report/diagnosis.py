"""The sections on the recommended model's columns and weak slices."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from harness.base.errors import count, listing
from harness.question.metrics import Goal
from harness.report.content import Block, Bullets, Gallery, Heading, Table, link, quoted
from harness.report.phrases import NOT_MEASURED, interval, score, title
from harness.report.plots import Axis, Bar, Bars, Plot, Series, axis, bars
from harness.report.summary import Summary
from harness.report.text import number, plain, shortened
from harness.stats.importance import Effect
from harness.stats.slices import Slices

_NAMED_SLICES, _SLICED_COLUMNS, _LEVELS = 10, 4, 8


def importance(summary: Summary, most: int = 15) -> Iterator[Block]:
    goal, found, failure = summary.goal, summary.conclusion.importance, summary.conclusion.importance_failure
    yield Heading("Importance of the columns")
    if summary.entries[0].name == "baseline":
        yield "Importance is not measured, since the baseline uses no column."
        return
    if found is None:
        yield f"Not measured: {quoted(failure)}." if failure else NOT_MEASURED
        return
    caption = (
        f"Permutation importance: how much worse {title(goal)} gets when one column is shuffled, on "
        f"{found.rows:,} held-out rows. Where the interval includes 0, the model may not need the column."
    )
    if (share := sum(found.of[key] for key in found.measured_on)) < 0.999:
        caption += f" Measured on the heaviest members, with {share:.0%} of the weight."
    if len(found.losses) < len(summary.features):
        caption += f" Only the {len(found.losses)} columns that go most with the predictions were shuffled."
    yield caption
    lines, spans = [], []
    for name, loss in islice(found.losses.items(), most):
        low, high = (loss + side * found.margins.get(name, 0) for side in (-1, 1))
        lines.append(
            [quoted(name), score(goal, loss), interval(goal, low, high) if name in found.margins else ""]
        )
        spans.append(Bar(loss, low, high, low > 0))
    yield Table(["column", "loss", "95% interval"], lines, bars=bars(spans, 0))
    notes = [
        f"{quoted(listing(each.columns))} are correlated and stand in for each other, so each can look less "
        f"important than it is. Shuffled together, they lose {score(goal, each.loss)} "
        f"({interval(goal, each.loss - each.margin, each.loss + each.margin)})."
        for each in found.groups
    ]
    if len(found.losses) > most:
        notes.append(f"These are the first {most}. {link('importance.csv', 'importance.csv')} has the rest.")
    yield Bullets(notes)


def effects(summary: Summary) -> Iterator[Block]:
    if not (summary.conclusion.importance and (found := summary.conclusion.importance.effects)):
        return
    objective = summary.goal.objective
    yield Heading("Effects of the leading columns")
    yield (
        f"The mean {quoted(objective.drawn_name)} as one column changes, and the others stay. This describes "
        "the model, and does not prove a cause."
    )
    means = [mean for effect in found for line in effect.means.values() for mean in line]
    figures = [
        _curves(summary, effect, means) if len(effect.centres) > 2 else _levels(summary, effect, means)
        for effect in found
    ]
    yield Gallery("effects", figures)


def _levels(summary: Summary, effect: Effect, means: list[float]) -> Table:
    lines, spans, has_many = [], [], len(effect.means) > 1
    for n, level in enumerate(effect.levels):
        name, line = max(effect.means.items(), key=lambda each: each[1][n] - np.mean(each[1]))
        label = f"{quoted(level)} ({quoted(name)})" if has_many else quoted(level)
        lines.append([label, number(line[n], not summary.goal.objective.labels)])
        spans.append(Bar(line[n], line[n], line[n]))
    caption = f"Of the {len(effect.means)} largest classes, the one that each level favours most."
    drawn = Bars(axis(means, "", steps=3), spans)
    return Table(["level", "mean"], lines, (0,), quoted(effect.column), caption if has_many else "", drawn)


def _curves(summary: Summary, effect: Effect, means: list[float]) -> Plot:
    x, name, role = effect.centres, shortened(effect.column, 30), summary.manifest.roles[effect.column].name
    across = axis(x, f"length of {name}" if role == "text" else name)
    if role == "date":
        ends = [(day, str(np.datetime64(round(day), "D"))) for day in (x[0], x[-1])]
        across = Axis(x[0] - np.ptp(x) / 8, x[-1] + np.ptp(x) / 8, name, ends)
    series = [Series(plain(label), x, line[: len(x)], "line points") for label, line in effect.means.items()]
    low, high = (number(end(series[0].y), not summary.goal.objective.labels) for end in (min, max))
    caption = f"The mean runs between {low} and {high}."
    if len(series) > 1:
        caption = f"A line for each of the {len(series)} largest classes."
    return Plot(plain(effect.column), caption, across, axis(means, "mean"), series)


def weak_slices(summary: Summary) -> Iterator[Block]:
    yield Heading("Where it fails")
    if (slices := summary.conclusion.slices) is None:
        yield NOT_MEASURED
        return
    flagged = len(slices.flagged)
    yield (
        f"Of {count(len(slices.found), 'slice')} of {slices.rows:,} held-out rows, {flagged or 'none'} "
        f"{'are' if flagged > 1 else 'is'} flagged: clearly worse than the column's other levels, or biased, "
        f"allowing for how many were looked at. {link('slices.csv', 'slices.csv')} has them all."
    )
    yield Bullets(list(weaknesses(summary.goal, slices)))
    # Without a flagged column, the leading one shows what sound slices look like.
    columns = list(dict.fromkeys(each.column for each in slices.flagged or slices.found[:1]))
    tables = [_slices_of(summary.goal, slices, column) for column in columns[:_SLICED_COLUMNS]]
    yield Gallery("slices", [table for table in tables if table.rows])


def _slices_of(goal: Goal, slices: Slices, column: str) -> Table:
    levels = [each for each in slices.found if each.column == column and np.isfinite(each.score)]
    kept = sorted(levels, key=lambda each: (not each.flagged, -each.rows))[:_LEVELS]
    shown = [each for each in levels if each in kept]
    lines = [
        [
            quoted(s.value) + (f" **{s.why_flagged}**" if s.flagged else ""),
            score(goal, s.score),
            f"{s.rows:,}",
        ]
        for s in shown
    ]
    drawn = bars([Bar(each.score, each.low, each.high, each.flagged) for each in shown])
    return Table(["level", title(goal), "rows"], lines, title=quoted(column), bars=drawn)


def weaknesses(goal: Goal, slices: Slices) -> Iterator[str]:
    for each in slices.flagged[:_NAMED_SLICES]:
        faults = [_bias(goal, each.bias)] if each.is_biased else []
        if each.is_worse:
            here, elsewhere = score(goal, each.score), score(goal, each.others)
            faults.insert(0, f"{title(goal)} is {here}, against {elsewhere} elsewhere")
        name = f"{quoted(each.column)}: {quoted(each.value)}"
        yield f"**{name}** ({count(each.rows, 'row')}): {'; '.join(faults)}."
    if slices.bias:
        mean, margin = slices.bias
        span = " to ".join(number(end, True) for end in (abs(mean) - margin, abs(mean) + margin))
        yield f"Overall bias: {_bias(goal, mean)} (95% interval {span})."
    elif goal.objective.outputs == 1:
        yield "The residuals show no overall bias."


def _bias(goal: Goal, mean: float) -> str:
    scale = " on the log scale" if goal.objective.log_scale else ""
    size = f"too {'low' if mean > 0 else 'high'} by {number(abs(mean), True)}"
    return f"the {quoted(goal.objective.drawn_name)} is {size} on average{scale}"
