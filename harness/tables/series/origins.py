"""Chooses the rows of a forecast's training table. A row is a series, an origin and a step after it."""

from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.tables.series.panel import Panel

_ORIGINS = (4, 60)  # The least and the most that are scored.
_USUAL_ORIGINS = 8
_ENOUGH_FORECASTS = 400  # Each of one series from one origin.
# Of more series, a sample is scored, since a model of each by itself takes time for every one.
_SCORED_ROWS, _USUAL_FORECASTS, _LEAST_SERIES = 40_000, 1_500, 100
_TRAINING_ROWS, _ROWS_PER_VALUE, _STEPS_PER_ORIGIN = 40_000, 6, 3
_FOLDS = {20_000: 2, 5_000: 3, 0: 5}  # By the rows from which there are so many.
_LEAST_HISTORY = 3


@dataclass(frozen=True)
class Chosen:
    """Each array is (rows,). The scored rows come last, by origin, series and step."""

    series: Array
    origins: Array  # Places in the panel.
    steps: Array
    folds: Array  # -1 for a row that is only trained on.


def usual_length(panel: Panel) -> int:
    """Return how many steps of history the typical series has."""
    return int(np.median(panel.values.shape[1] - panel.firsts))


def longest_horizon(panel: Panel) -> int:
    """Return the longest that leaves three origins to score, and something to train on before them."""
    return int(2 / 3 * np.quantile(panel.values.shape[1] - panel.firsts, 0.75)) - 2


def scored_origins(panel: Panel, horizon: int, folds: int | None) -> Array:
    """Return them in time order: a horizon apart, unless the later half of the history is too short."""
    series, places = panel.values.shape
    room = max(usual_length(panel) // 2 - horizon, min(longest_horizon(panel) + 2 - horizon, 3))
    # Many series can all be hard at one origin, so they too get more origins while those are mostly apart.
    wanted = max(_ENOUGH_FORECASTS // series, min(_USUAL_ORIGINS, 2 * room // horizon + 1))
    wanted = max(int(np.clip(wanted, *_ORIGINS)), folds or 0)
    stride = int(np.clip(room // (wanted - 1), 1, horizon))
    return np.asarray(places - 1 - horizon - stride * np.arange(min(wanted, room // stride + 1))[::-1])


def choose_rows(panel: Panel, horizon: int, season: int, origins: Array, folds: int | None) -> Chosen:
    """The choice depends only on which steps have a value. The seed plays no part, so runs can be paired."""
    random, has_value = np.random.default_rng(0), ~np.isnan(panel.values)
    # With less history than this, a series' scale is mostly chance.
    earliest = panel.firsts + min(max(_LEAST_HISTORY, season + 1), usual_length(panel) // 4)
    ready = np.flatnonzero((earliest <= origins[-1]) & has_value[:, origins[0] + 1 :].any(axis=1))
    forecasts = min(max(_USUAL_FORECASTS, len(ready)), _SCORED_ROWS // horizon)
    most = max(_LEAST_SERIES, forecasts // len(origins))
    series = np.sort(random.permutation(ready)[:most])
    origin, own, step = np.indices((len(origins), len(series), horizon)).reshape(3, -1)
    scored = np.stack([series[own], origins[origin], step + 1])
    scored = scored[:, scored[1] >= earliest[scored[0]]]

    trained = _training_rows(has_value, earliest, horizon, random)
    trained = trained[:, ~(np.isin(trained[0], series) & np.isin(trained[1], origins))]
    trained, scored = (each[:, has_value[each[0], each[1] + each[2]]] for each in (trained, scored))
    folds = folds or next(number for rows, number in _FOLDS.items() if trained.shape[1] >= rows)
    used, number = np.unique(scored[1], return_inverse=True)
    assigned = number * min(folds, len(used)) // max(len(used), 1)
    rows = np.hstack([trained, scored])
    return Chosen(rows[0], rows[1], rows[2], np.r_[np.full(trained.shape[1], -1), assigned].astype(np.int8))


def _training_rows(has_value: Array, earliest: Array, horizon: int, random: np.random.Generator) -> Array:
    """Return the series, origins and steps, (3, rows). A long series gets no more than a short one."""
    places = has_value.shape[1]
    wanted = min(_TRAINING_ROWS, _ROWS_PER_VALUE * int(has_value.sum()))
    series, origins = np.nonzero(has_value[:, :-1] & (np.arange(places - 1) >= earliest[:, None]))
    age = (places - origins) / (places - earliest[series])
    # Later origins are likelier, and those that are drawn first are kept.
    drawn = random.exponential(size=len(series)) * (places - earliest[series]) * (0.5 + age)
    most = wanted // min(horizon, _STEPS_PER_ORIGIN)
    if len(series) > most:
        kept = np.sort(np.argpartition(drawn, most)[:most])
        series, origins = series[kept], origins[kept]
    each = int(np.clip(wanted // max(len(series), 1), 1, horizon))
    # An origin's steps are spread evenly over the horizon.
    steps = (
        random.integers(horizon, size=(len(series), 1)) + np.arange(each) * horizon // each
    ) % horizon + 1
    rows = np.stack([series.repeat(each), origins.repeat(each), steps.ravel()])
    return rows[:, rows[1] + rows[2] < places]
