"""Shifts or scales predictions where a user's scorer clearly prefers that."""

import numpy as np

from harness.base.arrays import Array
from harness.question.truth import Truth

UNCHANGED = [0.0, 1.0]
_MAX_ROWS = 5_000
_STEPS = np.array([0.12, 0.25, 0.45, 0.7, 1.0, 1.4, 2.0])  # In standard deviations of the residuals.
_MIN_GAIN = 0.03  # As a share of the distance from a perfect score.


def best_offset(truth: Truth, predictions: Array, may_shift: bool = True) -> list[float]:
    """Return an intercept and a slope. Each way of changing them is followed for as long as it gains."""
    rows = np.arange(len(truth.y))[:: 1 + len(truth.y) // _MAX_ROWS]
    truth, predictions = truth.take(rows), predictions[rows]

    def score(intercept: float, slope: float) -> float:
        changed = truth.objective.within_range(intercept + slope * predictions)
        return truth.goal.metric.sign * truth.score(changed)

    before = score(*UNCHANGED)
    found = [(before, UNCHANGED)]
    for sign in (1, -1):
        shifts = sign * _STEPS * np.std(truth.y - predictions)
        scales = np.exp((shifts / (np.abs(predictions).mean() or 1)).clip(-1.5, 1.5))
        shifted = [[shift, 1.0] for shift in shifts.tolist() if may_shift]
        scaled = [[0.0, scale] for scale in scales.tolist()]
        for changes in (shifted, scaled):
            last = before
            for change in changes:
                value = score(*change)
                if not value > last:
                    break
                found.append((value, change))
                last = value
    after, best = max(found, key=lambda each: each[0])
    perfect = truth.goal.metric.sign * np.nan_to_num(truth.score(truth.y))
    return best if after - before > (_MIN_GAIN + 2 / len(rows)) * abs(perfect - before) else UNCHANGED
