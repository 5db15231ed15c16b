"""Draws predicted risks against what happened."""

from collections.abc import Sequence

import numpy as np

from harness.base.arrays import Array
from harness.base.model_table import exactly
from harness.kinds.survival.curves import Curves
from harness.question.rows import Rows
from harness.question.truth import Truth
from harness.report.render.content import Table
from harness.report.render.plots import Plot, Series, axis, diagonal, percent
from harness.report.render.text import percentage, plain

_GROUPS = {2: ("higher risk", "lower risk"), 3: ("high risk", "middle risk", "low risk")}
_EVENTS_PER_DOT, _DOTS = 15, (2, 10)
_STEPS, _COUNTED_TIMES = 80, 5  # Of a drawn curve; and the most times at which the rows at risk are given.


def _parts(risks: Array, number: int) -> list[Array]:
    """Return the rows of up to so many groups, from the lowest risks. Equal risks stay together."""
    places = np.searchsorted(np.sort(risks), risks) * number // len(risks)
    return [np.flatnonzero(places == each) for each in np.unique(places)]


def calibration_plot(truth: Truth, risks: Array, time: float) -> Plot | None:
    """Return None if no group was followed up to that time."""
    events = int(Curves(truth.y).cases([time]).sum())
    predicted, observed = [], []
    for rows in _parts(risks, int(np.clip(events // _EVENTS_PER_DOT, *_DOTS))):
        curves = Curves(truth.y[rows], truth.weights[rows])
        if curves.followed(time) > 0:
            predicted.append(float(np.average(risks[rows], weights=truth.weights[rows])))
            observed.append(float(curves.risk(time)))
    if not predicted:
        return None
    ends = [0, max(*predicted, *observed)]
    return Plot(
        f"Risk by time {exactly(time)}",
        "Each dot is a group of rows with similar predictions. On the diagonal, the predicted risk came "
        "true.",
        axis(ends, "predicted risk", percent),
        axis(ends, "observed risk", percent),
        [Series("groups of rows", predicted, observed, "line points"), diagonal("as predicted", ends)],
    )


def by_risk_group(target: str, rows: Rows, predictions: Array, times: Sequence[float]) -> list[Plot | Table]:
    """Return the groups' Kaplan-Meier curves, and their numbers at risk. Each row counts once."""
    first = np.unique(rows.predicted, return_index=True)[1]
    truth, parts = rows.truth.take(first), _parts(predictions[first].mean(axis=1), max(_GROUPS))
    counted = [0, *times[::-1][:: -(-len(times) // _COUNTED_TIMES)][::-1]]
    series, lines, ends = [], [], []
    for name, own in zip(_GROUPS.get(len(parts), ["all rows"]), reversed(parts), strict=True):
        curves = Curves(truth.y[own], truth.weights[own])
        grid = np.linspace(0, min(times[-1], curves.times[-1]), _STEPS + 1)
        series.append(Series(name, grid.repeat(2), np.r_[1, (1 - curves.risk(grid)).repeat(2)[:-1]]))
        lines.append([name, *(f"{(truth.y[own, 0] >= time).sum():,}" for time in counted)])
        if curves.followed(times[-1]) > 0:
            ends.append(f"{name} {percentage(1 - float(curves.risk(times[-1])))}")
    lowest = min(np.min(each.y) for each in series)
    plot = Plot(
        "Kaplan-Meier curves",
        f"The share with no event by time {exactly(times[-1])}: {', '.join(ends) or 'unknown'}.",
        axis([0, times[-1]], plain(target)),
        axis([lowest, 1], "share with no event yet", percent),
        series,
    )
    return [plot, Table(["time", *map(exactly, counted)], lines, (0,), "Rows at risk")]
