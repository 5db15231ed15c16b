"""How one model's predictions compare with what happened."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.metrics import Truth
from harness.question.rows import Rows


@dataclass(frozen=True)
class Predicted:
    """One model's predictions for rows that it was not fitted on, and whose true values are known."""

    rows: Rows
    values: Array
    threshold: float | None
    features: pd.DataFrame  # Of some or none of the rows, indexed by their position in `values`.


def confusion(truth: Truth, labels: Array, weights: Array | None = None) -> Array:
    """Return (true classes, predicted classes)."""
    classes = len(truth.objective.labels)
    return np.bincount(truth.y * classes + labels, weights, classes**2).reshape(classes, -1)


def total_bias(truth: Truth, predictions: Array) -> tuple[float, float]:
    """Return by what share the predictions' total exceeds the true values', and its standard error."""
    excess, actual = truth.sums(predictions - truth.y, truth.y).T
    share = excess.sum() / actual.sum()
    return float(share), float(np.sqrt(((excess - share * actual) ** 2).sum()) / actual.sum())


def calibration(truth: Truth, predictions: Array) -> pd.DataFrame:
    """Return a line for each tenth of the probability of the positive class, or of the likeliest one."""
    scored = truth.objective.scored_classes
    label = np.array(scored)[predictions[:, scored].argmax(axis=1)]
    probability, happened = predictions[np.arange(len(label)), label], truth.y == label
    tenth, lines = np.minimum(probability * 10, 9).astype(int), []
    for low in np.unique(tenth[truth.weights > 0]):
        weights = truth.weights * (tenth == low)
        means = [np.average(values, weights=weights) for values in (probability, happened)]
        lines.append([low / 10, (tenth == low).sum(), *means])
    return pd.DataFrame(lines, columns=["low", "rows", "given", "happened"])


def residual_ranges(truth: Truth, predictions: Array) -> Array:
    """Return, for each tenth of the rows: the mean prediction, and the residuals' mean, 5% and 95% points."""
    residuals = truth.y - predictions
    lines = [
        (predictions[rows].mean(), residuals[rows].mean(), *np.percentile(residuals[rows], [5, 95]))
        for rows in np.array_split(np.argsort(predictions), min(10, len(predictions)))
    ]
    return np.array(lines)


def by_confidence(truth: Truth, predictions: Array) -> Array:
    """Return lines of a threshold on the label's probability, the share of rows kept, and of those right."""
    labels = truth.objective.decide(predictions)
    confidence, lines = predictions[np.arange(len(labels)), labels], []
    for threshold in np.unique(np.quantile(confidence[truth.weights > 0], np.arange(20) / 20)):
        weights = truth.weights * (confidence >= threshold)
        right = np.average(labels == truth.y, weights=weights)
        lines.append((threshold, weights.sum() / truth.weights.sum(), right))
    return np.array(lines)
