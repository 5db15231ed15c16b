"""The pictures of a forecast: some series against what happened, and the error by step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from harness.base.arrays import Array
from harness.kinds.forecasts import Forecast
from harness.question.forecast_rows import Parts
from harness.question.truth import Truth
from harness.report.phrases import direction, score, title
from harness.report.render.plots import Axis, Plot, Series, axis
from harness.report.render.text import plain, shortened
from harness.report.summary import Summary

_DRAWN_STEPS, _LEAST_FORECASTS = 100, 2
_MARKED_STEPS = 30


def _scores_by(truth: Truth, predictions: Array, codes: Array) -> tuple[Array, Array]:
    distinct, block = np.unique(codes, return_inverse=True)
    truth = replace(truth, block=block, blocks=len(distinct))
    return distinct, truth.combine(truth.tally(predictions, None))


def scores_by_step(truth: Truth, predictions: Array) -> tuple[Array, Array]:
    return _scores_by(truth, predictions, Parts(*truth.y.T).step)


def error_by_step(truth: Truth, by_model: dict[str, Array]) -> Plot:
    goal = truth.goal
    lines = [Series(plain(name), *scores_by_step(truth, each)) for name, each in by_model.items()]
    if len(lines[0].x) <= _MARKED_STEPS:
        lines = [replace(each, style="line points") for each in lines]
    steps, scores = lines[0].x, lines[0].y
    caption = f"{title(goal)} is {score(goal, scores[0])} at step {steps[0]:.0f}"
    if len(steps) > 1:
        caption += f", and {score(goal, scores[-1])} at step {steps[-1]:.0f}"
    return Plot(
        "Error by step",
        f"A step is how far ahead a forecast looks. {caption}.",
        axis([0, *steps], "steps ahead"),
        axis([0, *(value for each in lines for value in each.y)], direction(goal)),
        lines,
    )


def examples(summary: Summary, predictions: Array) -> Iterator[Plot]:
    """Yield the largest series, a typical one and the worst, each once."""
    truth = summary.rows.truth
    parts = Parts(*truth.y.T)
    series, scores = _scores_by(truth, predictions, parts.series)
    own = np.searchsorted(series, parts.series)
    sizes = np.bincount(own, np.abs(parts.actual)) / np.bincount(own)
    best_first = np.argsort(-truth.goal.metric.sign * np.nan_to_num(scores), kind="stable")
    roles: dict[int, list[str]] = {}
    chosen = {
        "the largest": sizes.argmax(),
        "a typical": best_first[(len(series) - 1) // 2],
        "the worst": best_first[-1],
    }
    for role, place in chosen.items():
        roles.setdefault(int(place), []).append(role)
    assert summary.names.series is not None
    for place, its_roles in roles.items():
        name = shortened(" / ".join(summary.names.series[int(series[place])]), 60)
        heading = (
            f"{' and '.join(its_roles).capitalize()} series: {name}" if len(series) > 1 else "Past forecasts"
        )
        caption = f"Over all its past forecasts, {title(truth.goal)} is {score(truth.goal, scores[place])}."
        yield _drawn(
            truth.take(np.flatnonzero(own == place)),
            predictions[own == place],
            heading,
            caption,
            summary.manifest.target,
        )


def _drawn(truth: Truth, predictions: Array, heading: str, caption: str, target: str) -> Plot:
    """Draw the latest forecasts that do not overlap."""
    objective, parts = cast(Forecast, truth.objective), Parts(*truth.y.T)
    origins = [parts.origin.max()]
    for origin in np.unique(parts.origin)[::-1]:
        has_room = len(origins) < max(_LEAST_FORECASTS, _DRAWN_STEPS // objective.horizon)
        if has_room and origin <= origins[-1] - objective.horizon:
            origins.append(origin)
    is_drawn = np.isin(parts.origin, origins)
    times, firsts = np.unique(parts.time, return_index=True)
    is_shown = times >= parts.time[is_drawn].min() - objective.horizon
    times, actual = times[is_shown], parts.actual[firsts][is_shown]
    lines = [Series("actual", times, actual)]
    columns = predictions.reshape(len(predictions), -1)[is_drawn]
    names = {0: "forecast"}
    if objective.quantiles:
        places = sorted({0, *objective.drawn_outputs(), len(objective.quantiles) - 1})
        names = {place: f"quantile {objective.quantiles[place]:g}" for place in places}
    for place, name in names.items():
        x, y = parts.time[is_drawn], columns[:, place]
        # Each forecast is a line of its own.
        joined = np.flatnonzero(np.diff(parts.origin[is_drawn]) == 0)
        ends = np.column_stack([joined, joined + 1]).ravel()
        lines.append(Series(name, x[ends], y[ends], "spans") if len(ends) else Series(name, x, y, "points"))
    width = max(np.ptp(times), 1)
    ticks = [
        (tick, objective.clock.text(tick)[:16])
        for tick in times[0] + np.round(width * np.array([0.15, 0.85]))
    ]
    across = Axis(times[0] - width / 40, times[-1] + width / 40, plain(objective.time), ticks)
    values = np.concatenate([each.y for each in lines])
    shown = "The picture has the latest" + (
        f" {len(origins)}, each a line of its own." if len(origins) > 1 else "."
    )
    return Plot(plain(heading), f"{caption} {shown}", across, axis(values, shortened(target, 80)), lines)
