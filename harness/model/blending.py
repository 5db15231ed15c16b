"""Combines the predictions of an ensemble's members."""

from collections.abc import Collection, Sequence

import numpy as np

from harness.base.arrays import Array
from harness.model.calibration import temperature_scaled
from harness.question.objective import Objective


def blend(
    objective: Objective,
    predictions: Sequence[Array],
    weights: Collection[float],
    inverse_temperature: float = 1.0,
    max_deviation: float | None = None,
    shifts: Sequence[float] | None = None,
) -> Array:
    """Return the weighted mean, shaped as each member's predictions are, at the given temperature.

    In a regression, a member counts as at most `max_deviation` from the members' weighted median.
    `shifts` are added to the mean, one for each quantile.
    """
    if len(predictions) == 1:
        return temperature_scaled(predictions[0], inverse_temperature)
    parts = [objective.to_blend_scale(part) for part in predictions]
    if max_deviation is not None:
        parts = list(_near_median(np.stack(parts), np.array(list(weights)), max_deviation))
    total = sum(w * part for part, w in zip(parts, weights, strict=True))
    mean = objective.from_blend_scale(np.asarray(total) / sum(weights))
    mean = mean + np.array(shifts) if shifts else mean
    return temperature_scaled(objective.within_range(mean), inverse_temperature)


def _near_median(parts: Array, weights: Array, max_deviation: float) -> Array:
    """Clip `parts`, (members, rows), in place. Only the few rows on which members disagree are sorted."""
    rows = np.flatnonzero(np.ptp(parts, axis=0) > max_deviation)
    order = np.argsort(parts[:, rows], axis=0, kind="stable")
    middle = np.argmax(np.cumsum(weights[order], axis=0) >= weights.sum() / 2, axis=0)
    median = parts[order[middle, np.arange(len(rows))], rows]
    parts[:, rows] = parts[:, rows].clip(median - max_deviation, median + max_deviation)
    return parts
