"""Turns decision scores into probabilities, and blends predictions."""

from collections.abc import Sequence

import numpy as np

from harness.metrics import Array, Goal, Truth

_MOST_VALUES = 100_000
_FLOOR = 1e-6


def softmax(scores: Array) -> Array:
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def calibrated(scores: Array, calibration: Sequence[float]) -> Array:
    """`calibration` is a slope, then an offset for each class."""
    return softmax(scores * calibration[0] + np.asarray(calibration[1:]))


def fit_calibration(scores: Array, y: Array, weights: Array, offsets: bool) -> list[float]:
    """Platt scaling for any number of classes, by Newton's method. The slope stays positive."""
    step = 1 + scores.size // _MOST_VALUES
    scores, y, weights = scores[::step], y[::step], weights[::step] / max(weights[::step].mean(), 1e-300)
    classes = scores.shape[1]
    scale = float(np.median(np.ptp(scores, axis=1))) or 1.0
    scores = scores / scale
    # As in Platt's method, targets short of 0 and 1 keep the slope finite on separable rows.
    targets = (np.eye(classes)[y] * len(y) + 1) / (len(y) + classes)
    free = 1 + classes * offsets

    def loss(values: Array) -> float:
        return float(-weights @ (targets * np.log(calibrated(scores, list(values)) + 1e-300)).sum(axis=1))

    values = np.r_[1.0, np.zeros(classes)]
    current = loss(values)
    for _ in range(30):
        chances = calibrated(scores, list(values))
        centred = scores - (chances * scores).sum(axis=1, keepdims=True)
        weighted, errors = chances * weights[:, None], (chances - targets) * weights[:, None]
        gradient = np.r_[(errors * scores).sum(), errors.sum(axis=0)]
        hessian = np.diag(np.r_[(weighted * centred**2).sum(), weighted.sum(axis=0)] + 1e-6)
        hessian[1:, 1:] -= weighted.T @ chances
        hessian[0, 1:] = hessian[1:, 0] = (weighted * centred).sum(axis=0)
        if values[0] <= 1e-3 and gradient[0] > 0:  # At its bound the slope rests, and the offsets go on.
            gradient[0] = hessian[0, 1:] = hessian[1:, 0] = 0
        move = np.zeros(1 + classes)
        move[:free] = np.linalg.solve(hessian[:free, :free], gradient[:free])
        for length in 0.5 ** np.arange(12):
            tried = values - length * move
            tried[0] = max(tried[0], 1e-3)
            if (reached := loss(tried)) <= current:
                break
        if not reached < current - 1e-7 * len(y):
            break
        values, current = tried, reached
    return [float(values[0] / scale), *values[1:].tolist()]


def cross_calibrated(scores: Array, truth: Truth) -> tuple[Array, list[float]]:
    """Out-of-fold probabilities, each fold calibrated on the others; and a final model's calibration."""
    # Where labels are scored as they are, there are no offsets, so the model's own label stays the likeliest.
    offsets = truth.goal.metric.needs == "probabilities" or truth.goal.tunes_threshold
    overall = fit_calibration(scores, truth.y, truth.weights, offsets)
    if not offsets:
        return calibrated(scores, overall), overall
    chances = np.empty_like(scores)
    for fold in np.unique(truth.fold):
        rest = truth.fold != fold
        chances[~rest] = calibrated(
            scores[~rest], fit_calibration(scores[rest], truth.y[rest], truth.weights[rest], True)
        )
    return chances, overall


def to_blend_scale(goal: Goal, predictions: Array) -> Array:
    return np.log1p(predictions) if goal.metric_name == "rmsle" else predictions


def from_blend_scale(goal: Goal, mixed: Array, sharpness: float) -> Array:
    if goal.metric_name == "rmsle":
        return np.asarray(np.expm1(mixed))
    return mixed if sharpness == 1 else softmax(sharpness * np.log(mixed + _FLOOR))


def blend(
    goal: Goal, predictions: Sequence[Array], weights: Sequence[float], sharpness: float = 1.0
) -> Array:
    """The weighted mean. Averaged probabilities are too timid, which a sharpness above 1 corrects."""
    if len(predictions) == 1 and sharpness == 1:
        return predictions[0]
    mixed = sum(
        weight * to_blend_scale(goal, part) for part, weight in zip(predictions, weights, strict=True)
    )
    return from_blend_scale(goal, np.asarray(mixed) / sum(weights), sharpness)


def fit_sharpness(chances: Array, y: Array, weights: Array) -> float:
    logs, sharpness = np.log(chances + _FLOOR), 1.0
    for _ in range(3):
        sharpened = softmax(sharpness * logs)
        expected = (sharpened * logs).sum(axis=1)
        slope = weights @ (expected - logs[np.arange(len(y)), y])
        curve = weights @ ((sharpened * logs**2).sum(axis=1) - expected**2)
        sharpness = float(np.clip(sharpness - slope / (curve + 1e-9), 0.5, 3.0))
    return sharpness
