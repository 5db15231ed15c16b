"""A model that can be read: its whole table, or a linear model's coefficients."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.model_table import Line, after, exactly, outputs_of, sums
from harness.report.phrases import course
from harness.report.render.content import Block, Bullets, Gallery, Heading, Table, link, quoted
from harness.report.render.plots import Plot, Series, axis
from harness.report.render.text import plain
from harness.report.sections.made_up_row import made_up_row
from harness.report.summary import Entry, Summary

_DRAWN_CURVES = 8
_POINTS_ACROSS = 3  # So many columns of points fit on a phone, and on half the width of a sheet of paper.
_STEPS = {
    "add": "Add {number}.",
    "multiply by": "Multiply by {number}.",
    "multiply by the column": "Multiply by the row's {column}.",
    "at least": "If the result is below {number}, take {number}.",
    "at most": "If the result is above {number}, take {number}.",
    "exp": "Take the exponential, exp(result).",
    "logistic": "Turn the sum into a probability: 1 / (1 + exp(-sum)).",
    "softmax": "Take exp(sum) for each class, and divide by their total. That gives the probabilities.",
    "sort": "Put the quantiles in rising order.",
}
_HOW_TO_READ = {
    "curve": "Between two values, interpolate. Past the ends, take the end's points.",
    "band": "A range includes its low end only.",
    "exact": "Add these points too if the number is exactly one of these values. Do not interpolate.",
}


def lines_of(entry: Entry) -> list[Line]:
    return (
        [Line(*line) for line in entry.final_fit.lines]
        if entry.final_fit and entry.name != "ensemble"
        else []
    )


def printed_entry(summary: Summary) -> Entry | None:
    """Return the model of model_table.csv: the recommended one or, if that is the baseline, the next."""
    return next((entry for entry, _ in summary.ranked if entry.final_fit and entry.final_fit.is_whole), None)


def points_text(value: float | None) -> str:
    return f"{value or 0:,.0f}" if 1e4 <= abs(value or 0) < 1e15 else f"{value or 0:.5g}"


def whole_model(summary: Summary, entry: Entry, is_drawn: bool) -> Iterator[Block]:
    lines = lines_of(entry)
    outputs = list(dict.fromkeys(line.output for line in lines if line.term == "intercept"))
    exact = (
        f" {link('model_table.csv', 'model_table.csv')} has every digit."
        if entry is printed_entry(summary)
        else ""
    )
    yield Heading(f"The whole model: {quoted(entry.name)}")
    start = (
        f"Start from {points_text(lines[0].points)} points."
        if len(outputs) == 1
        else "Work out a sum for each class, starting from its points under `start`."
    )
    steps = [_step(line) for line in lines if line.term == "then"]
    prediction = summary.wording.prediction_name(summary.manifest.target)
    yield f"These steps give the {prediction} for one row.{exact}"
    yield Bullets(
        [
            start,
            "From each table below, add the points for the row's value. A column that has no table adds "
            "nothing.",
            *_date_parts(summary, lines),
            *steps,
        ]
    )
    yield from [Gallery("curves", list(_curves(lines, outputs[0])))] if is_drawn and len(outputs) == 1 else []
    tables = _tables([line for line in lines if line.term != "then"], outputs)
    yield Gallery("terms", [part for table in tables for part in _split(table)])
    yield Heading("A worked example", 3)
    yield (
        f"This row is made up from the model's own tables. The last line is the {prediction}. The working "
        "keeps every digit, so yours may differ in the last one shown."
    )
    continuous = [name for name, role in summary.manifest.roles.items() if role.name == "continuous"]
    yield from _split(_worked_example(lines, made_up_row(lines, continuous)))


def _date_parts(summary: Summary, lines: list[Line]) -> Iterator[str]:
    dates = [name for name, role in summary.manifest.roles.items() if role.name == "date"]
    if any(line.column.startswith(f"{name}_") for name in dates for line in lines):
        yield (
            "A date is used through its parts. Its days are counted from 1 January 1970, and its weekday "
            "from 0 for Monday. Its year's sine and cosine are those of 2π times the day of the year ÷ "
            "365.25."
        )


def _step(line: Line) -> str:
    sentence = _STEPS[line.value].format(number=points_text(line.points), column=quoted(line.column))
    return f"For {quoted(line.output)}: {sentence}" if line.output else sentence


def _headers(outputs: list[str]) -> list[str]:
    return [quoted(name) or "points" for name in outputs]


def _split(table: Table) -> Iterator[Table]:
    """Yield the table in parts of a few columns, each with the rows' names. Paper cannot scroll."""
    names = len(table.left)
    starts = range(names, len(table.header), _POINTS_ACROSS)
    if len(starts) == 1:
        yield table
        return
    for number, start in enumerate(starts, 1):
        own = slice(start, start + _POINTS_ACROSS)
        yield replace(
            table,
            header=[*table.header[:names], *table.header[own]],
            rows=[[*row[:names], *row[own]] for row in table.rows],
            title=f"{table.title} (part {number} of {len(starts)})",
        )


def _worked_example(lines: list[Line], row: dict[str, float | str]) -> Table:
    table = pd.DataFrame([row])
    outputs = outputs_of(lines)
    terms: dict[tuple[str, str], list[Line]] = {}
    for line in (line for line in lines if line.term != "then"):
        terms.setdefault((line.column, line.second_column), []).append(line)

    rows = []
    values = np.zeros((1, len(outputs)))
    for columns, own in terms.items():
        points = sums(own, outputs, table)
        values += points
        name = " with ".join(_stated(column, row[column]) for column in columns if column)
        rows.append([name or "start", *map(points_text, points[0])])
    rows.append(["**sum**", *map(points_text, values[0])])
    for step in (line for line in lines if line.term == "then"):
        values = after(step, values, outputs, table)
        given = f" Here, {_stated(step.column, row[step.column])}." if step.column else ""
        rows.append([_step(step) + given, *map(points_text, values[0])])
    rows.append(["**prediction**", *(f"**{points_text(value)}**" for value in values[0])])
    return Table(["step", *_headers(outputs)], rows, (0,), "The made-up row")


def _stated(column: str, value: float | str) -> str:
    if isinstance(value, str):
        return f"{quoted(column)} = {quoted(value)}"
    return f"{quoted(column)} = {'(missing)' if np.isnan(value) else exactly(value)}"


def _curves(lines: list[Line], output: str) -> Iterator[Plot]:
    curves: dict[str, list[tuple[float, float]]] = {}
    for line in (line for line in lines if line.term == "curve" and line.output == output):
        curves.setdefault(line.column, []).append((float(line.value), line.points or 0))
    every = [points for knots in curves.values() for _, points in knots]
    for name in sorted(curves, key=lambda name: -np.array(curves[name])[:, 1].std())[:_DRAWN_CURVES]:
        x, y = np.array(curves[name]).T
        caption = course("The curve of points", y.tolist(), [f"{each:,.15g}" for each in x], points_text)
        yield Plot(
            plain(name),
            caption,
            axis(x, plain(name)),
            axis(every, "points"),
            [Series("points", x, y, "line points")],
        )


def _tables(lines: list[Line], outputs: list[str]) -> Iterator[Table]:
    terms: dict[tuple[str, str, bool], dict[tuple[str, str, str], dict[str, str]]] = {}
    for line in lines:
        rows = terms.setdefault((line.column, line.second_column, line.term == "exact"), {})
        rows.setdefault((line.term, line.value, line.second_value), {})[line.output] = points_text(
            line.points
        )
    headers = _headers(outputs)
    for (column, second, is_exact), rows in terms.items():
        cells = [[points.get(name, "0") for name in outputs] for points in rows.values()]
        if second:
            yield from _grids(column, second, rows, outputs)
        elif column:
            names = {"slope": "for each unit", "missing": "(missing)", "other": "(any other)"}
            table = [
                [names.get(term) or quoted(value), *own]
                for (term, value, _), own in zip(rows, cells, strict=True)
            ]
            title = quoted(column) + (", exact values" if is_exact else "")
            yield Table(["value", *headers], table, (0,), title, _HOW_TO_READ.get(next(iter(rows))[0], ""))
        elif len(outputs) > 1:
            yield Table(headers, cells, (), "start")


def _grids(
    column: str, second: str, rows: dict[tuple[str, str, str], dict[str, str]], outputs: list[str]
) -> Iterator[Table]:
    down, across = (list(dict.fromkeys(key[n] for key in rows)) for n in (1, 2))
    for name in outputs:
        table = [
            [quoted(one), *(rows["pair", one, other].get(name, "0") for other in across)] for one in down
        ]
        caption = (
            f"{quoted(column)} is down, and {quoted(second)} across. A range includes its low end only. Any "
            "other row adds nothing."
        )
        title = f"{quoted(column)} with {quoted(second)}" + (f", for {quoted(name)}" if name else "")
        yield Table([quoted(column), *map(quoted, across)], table, (0,), title, caption)


def coefficients(summary: Summary, entry: Entry) -> Iterator[Block]:
    if not (entry.final_fit and (lines := lines_of(entry))):
        return
    if entry.final_fit.is_whole:
        yield from whole_model(summary, entry, is_drawn=False)
        return
    others = (entry.final_fit.weights or 0) - (entry.final_fit.zero_weights or 0) - len(lines)

    yield Heading("Coefficients")
    yield (
        "These are for the columns as the recipe above makes them, which is usually in standard deviations. "
        + summary.wording.coefficients_note
        + (f"The largest come first, and {others:,} smaller ones are left out. " if others > 0 else "")
        + "For a model in your own units, run with `--readable`."
    )
    has_classes = any(line.output for line in lines)
    rows = [
        [quoted(line.column), *([quoted(line.output)] if has_classes else []), points_text(line.points)]
        for line in lines
    ]
    yield Table(
        ["column", *(["class"] if has_classes else []), "coefficient"], rows, (0, 1) if has_classes else (0,)
    )
