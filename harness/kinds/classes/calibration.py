"""Platt scaling of decision scores, and temperature scaling of probabilities. Both are (rows, classes)."""

from collections.abc import Sequence

import numpy as np
import scipy

from harness.base.arrays import Array

_MAX_SCORES = 100_000  # A slope and an offset a class are settled long before this many.
_MIN_SLOPE = 1e-3  # A positive slope keeps the order of the scores.
_INVERSE_TEMPERATURES = (0.5, 3.0)  # Bounds, for a blend that separates the classes or knows nothing.
_SMOOTHING = 1e-6  # Keeps the logarithm of a probability of 0 finite.


def calibrated(scores: Array, calibration: Sequence[float]) -> Array:
    """Return probabilities. `calibration` is a slope, then an offset for each class."""
    return np.asarray(scipy.special.softmax(scores * calibration[0] + np.asarray(calibration[1:]), axis=1))


def fit_calibration(scores: Array, y: Array, weights: Array, offsets: bool) -> list[float]:
    """Return the slope and the offsets of least log loss. Without `offsets`, these stay 0."""
    step = 1 + scores.size // _MAX_SCORES
    scores, y, weights = scores[::step], y[::step], weights[::step] / max(weights[::step].sum(), 1e-300)
    classes, scale = scores.shape[1], float(np.median(np.ptp(scores, axis=1))) or 1.0
    # As in Platt's method, targets short of 0 and 1 keep the slope finite on separable rows.
    scores, targets = scores / scale, (np.eye(classes)[y] * len(y) + 1) / (len(y) + classes)

    def loss_and_gradient(values: Array) -> tuple[float, Array]:
        logs = scipy.special.log_softmax(scores * values[0] + values[1:], axis=1)
        errors = (np.exp(logs) - targets) * weights[:, None]
        return -weights @ (targets * logs).sum(axis=1), np.r_[(errors * scores).sum(), errors.sum(axis=0)]

    bounds = [(_MIN_SLOPE, None), *[(None, None) if offsets else (0, 0)] * classes]
    found = scipy.optimize.minimize(loss_and_gradient, np.eye(1 + classes)[0], jac=True, bounds=bounds).x
    return [float(found[0] / scale), *found[1:].tolist()]


def temperature_scaled(probabilities: Array, inverse_temperature: float) -> Array:
    """Return probabilities that are more confident if `inverse_temperature` is above 1, and less below."""
    if inverse_temperature == 1:
        return probabilities
    return np.asarray(scipy.special.softmax(inverse_temperature * np.log(probabilities + _SMOOTHING), axis=1))


def fit_temperature(probabilities: Array, y: Array, weights: Array) -> float:
    """Return the inverse temperature of least log loss."""
    logs = np.log(probabilities + _SMOOTHING).T.copy()  # (classes, rows), which sums much faster.
    of_actual = weights @ logs[y, np.arange(len(y))]

    def loss(inverse: float) -> float:
        return float(weights @ np.log(np.exp(inverse * logs).sum(axis=0)) - inverse * of_actual)

    return float(scipy.optimize.minimize_scalar(loss, bounds=_INVERSE_TEMPERATURES).x)
