"""Calibrates risks on held-out rows: their log-odds get one slope, and an offset for each time."""

from collections.abc import Sequence

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.kinds.survival.curves import Curves
from harness.question.truth import Truth

_LEAST_RISK, _LEAST_SLOPE = 1e-6, 0.05
_SLOPE_PRIOR, _OFFSET_PRIOR = 8.0, 0.5  # Precisions, which keep a few events from moving the risks far.
_MOST_ROWS, _STEPS = 20_000, 6


def _log_odds(risks: Array) -> Array:
    return np.asarray(scipy.special.logit(risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)))


def calibrated(risks: Array, numbers: Sequence[float]) -> Array:
    return np.asarray(scipy.special.expit(numbers[0] * _log_odds(risks) + numbers[1:]))


def fit_calibration(risks: Array, truth: Truth, times: Sequence[float]) -> list[float]:
    """A logistic regression under the weights for censoring. It starts from the risks as they are."""
    rows = slice(None, None, 1 + len(risks) // _MOST_ROWS)
    curves, scores = Curves(truth.y[rows], truth.weights[rows]), _log_odds(risks[rows])
    # A row's outcomes at several times say little more than one does.
    weights = curves.weights(times) * (truth.weights[rows] / truth.weights.mean())[:, None] / len(times)
    weights *= curves.followed(times) > 0
    cases, centres = curves.cases(times), scores.mean(axis=0)
    centred = scores - centres
    prior = np.r_[_SLOPE_PRIOR, np.full(len(times), _OFFSET_PRIOR / len(times))]
    changes = np.zeros(len(prior))  # Of the slope, and then of each time's level.

    def loss(changes: Array) -> float:
        moved = scores + changes[0] * centred + changes[1:]
        return float(
            (weights * np.logaddexp(0, np.where(cases, -moved, moved))).sum() + prior @ changes**2 / 2
        )

    lowest = loss(changes)
    for _ in range(_STEPS):
        fitted = scipy.special.expit(scores + changes[0] * centred + changes[1:])
        errors, curvature = weights * (cases - fitted), weights * fitted * (1 - fitted)
        hessian = np.diag(prior + np.r_[(curvature * centred**2).sum(), curvature.sum(axis=0)])
        hessian[0, 1:] = hessian[1:, 0] = (curvature * centred).sum(axis=0)
        step = np.linalg.solve(hessian, np.r_[(errors * centred).sum(), errors.sum(axis=0)] - prior * changes)
        if np.abs(step).max() < 1e-2:
            break
        # Newton's step overshoots where a model is far too sure.
        while (reached := loss(changes + step)) > lowest + 1e-9:
            step /= 2
        changes, lowest = changes + step, reached
    slope = max(1 + changes[0], _LEAST_SLOPE)
    return [float(slope), *(changes[1:] + (1 - slope) * centres).tolist()]
