"""Turns a regressor's predictions into what is asked, by a few numbers fitted to out-of-fold predictions.

A scale makes a mean add up to the true total. A line for each quantile makes its level hold, and gives
quantiles to a family that has no such loss. An ordered logit turns a predicted rank into probabilities.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.model.calibration import held_out_parts
from harness.question.losses import Deviance, Quantiles
from harness.question.metrics import Truth
from harness.question.objective import Objective

_MAX_ROWS = 10_000  # A slope is settled long before this many.


def adjusted(objective: Objective, values: Array, numbers: Sequence[float]) -> Array:
    """`values` are (rows,) or, for quantiles, (rows, quantiles)."""
    if objective.adjustment == "scale":
        return values * numbers[0]
    if objective.adjustment == "quantiles":
        intercepts, slopes = np.reshape(numbers, (-1, 2)).T
        return objective.within_range(intercepts + slopes * values)
    below = scipy.special.expit(np.sort(numbers[1:]) - numbers[0] * values[:, None])
    return np.asarray(np.diff(below, prepend=0, append=1))


def cross_adjusted(values: Array, truth: Truth) -> tuple[Array, list[float]]:
    """Return the predictions with each fold adjusted on the others, and the numbers for a refit."""
    parts, overall = held_out_parts(truth), _fitted(values, truth)
    result = adjusted(truth.objective, values, overall)
    for part in np.unique(parts) if parts.any() else ():
        rest = np.flatnonzero(parts != part)
        result[parts == part] = adjusted(
            truth.objective, values[parts == part], _fitted(values[rest], truth.take(rest))
        )
    return result, overall


def _fitted(values: Array, truth: Truth) -> list[float]:
    objective, y = truth.objective, truth.y
    if isinstance(objective, Deviance):
        return [max(float(truth.weights @ y / (truth.weights @ values)), 1e-6)]
    weights = cast(Array, objective.fit_weights(y, truth.weights))
    if objective.adjustment == "ranks":
        return _ordered_logit(values, y, weights, len(objective.labels))
    levels, columns = (
        objective.quantiles if isinstance(objective, Quantiles) else [0.5],
        values.reshape(len(y), -1).T,
    )
    return [
        each
        for x, level in zip(columns, levels, strict=True)
        for each in _quantile_line(x, y, weights, level)
    ]


def _quantile_line(x: Array, y: Array, weights: Array, level: float) -> tuple[float, float]:
    """Return the intercept and the slope of least pinball loss."""

    def intercept(slope: float, rows: slice) -> float:
        return float(
            np.quantile(y[rows] - slope * x[rows], level, weights=weights[rows], method="inverted_cdf")
        )

    def loss(slope: float) -> float:
        excess = intercept(slope, sample) + slope * x[sample] - y[sample]
        return float(weights[sample] @ (excess * ((excess > 0) - level)))

    sample = slice(None, None, 1 + len(y) // _MAX_ROWS)
    slope = float(scipy.optimize.minimize_scalar(loss, bounds=(0, 3), options={"xatol": 0.01}).x)
    # On few rows, a slope that gains little is mostly chance.
    slope = slope if loss(slope) < loss(1) * (1 - 2 / (min(level, 1 - level) * len(y) + 2)) else 1.0
    return intercept(slope, slice(None)), slope


def _ordered_logit(x: Array, y: Array, weights: Array, classes: int) -> list[float]:
    """Return the slope, then the cuts: one logistic regression for all the questions "is it at most k?"."""
    x, y, weights = (each[:: 1 + len(y) // _MAX_ROWS] for each in (x, y, weights))
    centre, weights = x.mean(), weights / weights.sum()
    # Targets short of 0 and 1 keep the slope finite on separable rows.
    targets = ((y[:, None] <= np.arange(classes - 1)) * len(y) + 1) / (len(y) + 2)

    def loss_and_gradient(numbers: Array) -> tuple[float, Array]:
        logits = numbers[1:] - numbers[0] * (x - centre)[:, None]
        errors = (scipy.special.expit(logits) - targets) * weights[:, None]
        loss = weights @ (np.logaddexp(0, logits) - targets * logits).sum(axis=1)
        return loss, np.r_[-(x - centre) @ errors.sum(axis=1), errors.sum(axis=0)]

    start, bounds = (
        np.r_[1, scipy.special.logit(weights @ targets)],
        [(1e-3, None), *[(None, None)] * (classes - 1)],
    )
    slope, *cuts = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x.tolist()
    return [slope, *(cut + slope * centre for cut in cuts)]
