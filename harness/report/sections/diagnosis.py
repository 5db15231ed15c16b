"""The sections on the recommended model's columns and weak slices."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from harness.base.errors import column_listing, count, listing
from harness.report.phrases import NOT_MEASURED, course, interval, score, title
from harness.report.render.content import Block, Bullets, Gallery, Heading, Table, link, quoted
from harness.report.render.plots import Axis, Bar, Bars, Plot, Series, axis, bars
from harness.report.render.text import number, plain, span
from harness.report.summary import Summary
from harness.stats.importance import Effect
from harness.stats.slices import Slices
from harness.tables.levels import number_text

_NAMED_SLICES, _SLICED_COLUMNS, _LEVELS = 15, 4, 12
_DRAWN_CLASSES = 6  # As many as there are colours.


def importance(summary: Summary, most: int = 15) -> Iterator[Block]:
    goal, found, failure = summary.goal, summary.conclusion.importance, summary.conclusion.importance_failure
    yield Heading("Importance of the columns")
    if summary.entries[0].name == "baseline":
        yield "Importance is not measured, since the baseline uses no column."
        return
    if all(trial.is_local for trial in summary.entries[0].members):
        yield "Importance is not measured, since this model reads each series' history, and no features."
        return
    if found is None:
        yield f"Not measured: {quoted(failure)}." if failure else NOT_MEASURED
        return
    caption = (
        f"Permutation importance is how much worse {title(goal)} gets when one column is shuffled, on "
        f"{found.rows:,} held-out rows. Where the interval includes 0, the model may not need the column."
    )
    if (share := sum(found.of[key] for key in found.measured_on)) < 0.999:
        caption += f" It is measured on the ensemble's main members, which have {share:.0%} of its weight."
    if len(found.losses) < len(summary.features):
        caption += f" Only the {len(found.losses)} columns that go most with the predictions were shuffled."
    yield caption
    lines, spans = [], []
    for name, loss in islice(found.losses.items(), most):
        low, high = loss - found.margins[name], loss + found.margins[name]
        lines.append([quoted(name), score(goal, loss), interval(goal, low, high)])
        spans.append(Bar(loss, low, high, low > 0))
    yield Table(["column", "importance", "95% interval"], lines, bars=bars(spans, 0))
    notes = [
        f"{quoted(column_listing(each.columns))} are correlated and stand in for each other, so each can "
        f"look less important than it is. Their importance together is {score(goal, each.loss)} "
        f"({interval(goal, each.loss - each.margin, each.loss + each.margin)})."
        for each in found.groups
    ]
    if len(found.losses) > most:
        rest = f"{link('importance.csv', 'importance.csv')} has the rest"
        notes.append(f"These are the {most} most important of {len(found.losses):,} columns. {rest}.")
    given = {*summary.manifest.identity["columns"], *summary.manifest.generated}
    own = summary.manifest.own_features
    if any(name not in own for name in islice(found.losses, most)):
        notes.append("A name with a colon is that of a column which harness makes from the history.")
    if made := [name for name in islice(found.losses, most) if name in own and name not in given]:
        notes.append(f'The features file makes {quoted(listing(made, most))}: see "How the data was read".')
    yield Bullets(notes)


def effects(summary: Summary) -> Iterator[Block]:
    measured = summary.conclusion.importance.effects if summary.conclusion.importance else []
    found = [each for each in measured if each.column in summary.manifest.own_features]
    if not found:
        return
    yield Heading("Effects of the leading columns")
    which = "most important column" if found == measured else "leading column"
    yield (
        f"For the {count(len(found), which)}, each figure shows the mean "
        f"{quoted(summary.wording.drawn_name)} as that column changes and the others stay as they "
        "are. This describes the model, and does not prove a cause."
    )
    means = [mean for effect in found for line in effect.means.values() for mean in line]
    figures = [
        _curves(summary, effect, means) if len(effect.centres) > 2 else _levels(summary, effect, means)
        for effect in found
    ]
    yield Gallery("effects", figures)


def _levels(summary: Summary, effect: Effect, means: list[float]) -> Table:
    lines, spans, sizes = [], [], [f"{size:,}" for size in effect.rows]
    rows = ["rows"] if sizes else []
    for n, level in enumerate(effect.levels):
        name, line = max(effect.means.items(), key=lambda each: each[1][n])
        label = [quoted(name)] if len(effect.means) > 1 else []
        lines.append(
            [
                _level(summary, effect.column, level),
                *label,
                number(line[n], summary.wording.has_unit),
                *sizes[n : n + 1],
            ]
        )
        spans.append(Bar(line[n], line[n], line[n]))
    drawn = Bars(axis(means, "", steps=3), spans)
    if len(effect.means) == 1:
        return Table(["value", "mean", *rows], lines, (0,), quoted(effect.column), "", drawn)
    caption = "For each value, the class with the highest mean probability."
    return Table(
        ["value", "likeliest class", "probability", *rows], lines, (0, 1), quoted(effect.column), caption
    )


def _level(summary: Summary, column: str, level: str) -> str:
    """Return a level's name, with commas in a measurement of five digits or more."""
    if summary.manifest.roles[column].name == "continuous":
        level = re.sub(r"(?<![\d.])\d{5,}", lambda digits: f"{int(digits[0]):,}", level)
    return quoted(level)


def _curves(summary: Summary, effect: Effect, means: list[float]) -> Plot:
    x, name, role = effect.centres, plain(effect.column), summary.manifest.roles[effect.column].name
    across, places = (
        axis(x, f"length of {name}" if role == "text" else name),
        [number_text(each) for each in x],
    )
    if role == "date":
        places = [str(np.datetime64(round(day), "D")) for day in x]
        ends = [(x[0], places[0]), (x[-1], places[-1])]
        across = Axis(x[0] - np.ptp(x) / 6, x[-1] + np.ptp(x) / 6, name, ends)
    lines = {label: line[: len(x)] for label, line in effect.means.items()}
    moving = sorted(lines, key=lambda label: -np.ptp(lines[label]))[:_DRAWN_CLASSES]
    series = [Series(plain(label), x, lines[label], "line points") for label in lines if label in moving]
    places = [_level(summary, effect.column, place) for place in places]
    shown = partial(number, unbounded=summary.wording.has_unit)
    caption = course("The mean", lines[moving[0]], places, shown)
    if sizes := effect.rows[: len(x)]:
        caption += (
            f" The points rest on {span(f'{min(sizes):,}', count(max(sizes), 'row'))} each."
            if min(sizes) < max(sizes)
            else f" Each point rests on {count(sizes[0], 'row')}."
        )
    if len(lines) > 1:
        means = [0, *np.ravel([each.y for each in series])]
        which = (
            "each class" if len(series) == len(lines) else f"only {len(series)} of the {len(lines)} classes"
        )
        caption = f"There is a line for {which}. The line of “{quoted(moving[0])}” moves most. {caption}"
    return Plot(name, caption, across, axis(means, "mean"), series)


def weak_slices(summary: Summary) -> Iterator[Block]:
    if not (summary.manifest.own_features or summary.manifest.sliced):
        return
    yield Heading("Where it fails")
    if (slices := summary.conclusion.slices) is None:
        yield NOT_MEASURED
        return
    flagged, columns = len(slices.flagged), len({each.column for each in slices.found})
    yield (
        f"A slice is the rows that share a value, or a range of values, in one column. Of "
        f"{count(len(slices.found), 'slice')} in {count(columns, 'column')}, {flagged or 'none'} "
        f"{'are' if flagged > 1 else 'is'} flagged, on {slices.rows:,} held-out rows. A flagged slice is "
        "predicted clearly worse than the rest of its column, or too high or too low. "
        f"{link('slices.csv', 'slices.csv')} has every slice."
    )
    if summary.goal.metric.is_relative:
        yield (
            f"In a slice whose true values hardly vary, {summary.goal.metric.title} is near 0 however small "
            "the errors are. So a slice is called worse only if it also has larger errors than other rows."
        )
    yield Bullets(list(weaknesses(summary, slices)))
    # Without a flagged column, the leading one shows what sound slices look like.
    names = list(dict.fromkeys(each.column for each in [*slices.flagged, *slices.worst] or slices.found[:1]))
    if len(names) > _SLICED_COLUMNS:
        yield f"The tables show the worst {_SLICED_COLUMNS} of the {len(names)} columns with a weak slice."
    tables = [_slices_of(summary, slices, column) for column in names[:_SLICED_COLUMNS]]
    yield Gallery("slices", [table for table in tables if table.rows])


def _slices_of(summary: Summary, slices: Slices, column: str) -> Table:
    goal = summary.goal
    levels = [each for each in slices.found if each.column == column and np.isfinite(each.score)]
    kept = sorted(levels, key=lambda each: (not each.flagged, goal.metric.sign * each.score))[:_LEVELS]
    shown = [each for each in levels if each in kept]
    figures = [summary.wording.slice_figure(each) for each in shown]
    lines = [
        [
            _level(summary, column, s.value) + (f" **{s.why_flagged}**" if s.flagged else ""),
            score(goal, figure.value),
            f"{s.rows:,}",
        ]
        for s, figure in zip(shown, figures, strict=True)
    ]
    caption = f"These are the worst {len(shown)} of {len(levels)} slices." if len(shown) < len(levels) else ""
    header = ["value", summary.wording.slice_title(), "rows"]
    return Table(header, lines, (0,), quoted(column), caption, bars(figures))


def weaknesses(summary: Summary, slices: Slices) -> Iterator[str]:
    for each in [*slices.flagged[:_NAMED_SLICES], *slices.worst]:
        name = f"{quoted(each.column)}: {_level(summary, each.column, each.value)}"
        doubt = "" if each.flagged else " It is not flagged, since that could be chance."
        yield (
            f"**{name}** ({count(each.rows, 'row')}): {'; '.join(summary.wording.slice_faults(each))}.{doubt}"
        )
    if len(slices.flagged) > _NAMED_SLICES:
        yield f"Those are the {_NAMED_SLICES} of {len(slices.flagged)} flagged slices that cost the most."
    if slices.bias:
        mean, margin = slices.bias
        ends = span(*(number(end, True) for end in (abs(mean) - margin, abs(mean) + margin)))
        yield f"Overall bias: {summary.wording.bias(mean)} (95% interval {ends})."
    yield from summary.wording.overall(summary)
