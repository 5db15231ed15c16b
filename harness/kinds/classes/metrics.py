"""The metrics of classes."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from harness.base.arrays import Array
from harness.kinds.classes.rank_shares import auc_shares, precision_shares
from harness.question.kind import Objective
from harness.question.metrics import Metric, loss_metric, mean_of_defined, mean_of_sums
from harness.question.truth import Truth

if TYPE_CHECKING:
    from harness.kinds.classes import Classes, TwoClasses

COST, KAPPA = "cost", "quadratic_kappa"  # The first is the metric that costs imply.


def _correct(truth: Truth, probabilities: Array) -> Array:
    return truth.sums(truth.objective.decide(probabilities) == truth.y, 1)


def confusion_counts(truth: Truth, probabilities: Array, threshold: float | None = None) -> Array:
    """Return each class's hits, then its predicted rows, then its actual rows: (blocks, 3 * classes)."""
    predicted = truth.objective.decide(probabilities, threshold)
    classes = len(truth.objective.labels)
    counts = [
        np.bincount(truth.block * classes + label, truth.weights * counted, truth.blocks * classes)
        for label, counted in ((truth.y, predicted == truth.y), (predicted, 1), (truth.y, 1))
    ]
    return np.hstack([part.reshape(truth.blocks, classes) for part in counts])


def _log_losses(truth: Truth, probabilities: Array) -> Array:
    of_actual = probabilities[np.arange(len(truth.y)), truth.y]
    return truth.sums(-np.log(of_actual.clip(np.finfo(float).eps)), 1)


def _auc(truth: Truth, probabilities: Array) -> Array:
    # Rows are compared within a fold, since each fold's model has its own scale.
    return _ranked(truth, probabilities, truth.fold_rows, auc_shares)


def _precision(truth: Truth, probabilities: Array) -> Array:
    # The folds are pooled, since on a fold with few positives average precision is biased upwards.
    return _ranked(truth, probabilities, [np.arange(len(truth.y))], precision_shares)


def _ranked(truth: Truth, probabilities: Array, parts: list[Array], shares_of: Callable[..., Any]) -> Array:
    """Return, for each scored class, the sums of the rows' shares and of their weights."""
    terms = []
    for label in cast("Classes", truth.objective).scored_classes:
        shares, defined = np.zeros((2, len(truth.y)))
        for rows in parts:
            actual, weights = truth.y[rows] == label, truth.weights[rows]
            level = np.unique(probabilities[rows, label], return_inverse=True)[1]
            positive, negative = np.bincount(level, weights * actual), np.bincount(level, weights * ~actual)
            if positive.sum() and negative.sum():
                if_positive, if_negative = shares_of(positive, negative)
                shares[rows], defined[rows] = np.where(actual, if_positive[level], if_negative[level]), 1
        terms += [shares, defined]
    return truth.sums(*terms)


def _brier(truth: Truth, probabilities: Array) -> Array:
    squares = ((probabilities - truth.objective.perfect(truth.y)) ** 2).sum(axis=1)
    return truth.sums(squares / 2 if len(truth.objective.labels) == 2 else squares, 1)


def rank_moments(truth: Truth, probabilities: Array, stretch: float | None = None) -> Array:
    if len(truth.objective.labels) == 2:  # Tuning a threshold needs the confusion counts.
        return confusion_counts(truth, probabilities)
    label, y = truth.objective.decide(probabilities, stretch), truth.y
    return truth.sums(1, label, y, label * y, label**2 + y**2)


def _costs(truth: Truth, probabilities: Array) -> Array:
    objective = cast("Classes", truth.objective)
    if len(objective.labels) == 2:  # Tuning a threshold needs the confusion counts.
        return confusion_counts(truth, probabilities)
    return truth.sums(np.array(objective.costs)[truth.y, objective.decide(probabilities)], 1)


def _mean_recall(sums: Array, objective: Objective) -> Array:
    hits, _, actual = np.split(sums, 3, axis=-1)
    return mean_of_defined(hits / actual)


def _f1(sums: Array, classes: "TwoClasses") -> Array:
    hits, predicted, actual = np.split(sums, 3, axis=-1)
    return np.asarray(np.nan_to_num(2 * hits / (predicted + actual))[..., classes.positive])


def _mean_f1(sums: Array, objective: Objective) -> Array:
    hits, predicted, actual = np.split(sums, 3, axis=-1)
    return mean_of_defined(2 * hits / (predicted + actual))


def _mean_cost(sums: Array, classes: "Classes") -> Array:
    if len(classes.labels) > 2:
        return mean_of_sums(sums, classes)
    hits, _, actual = np.split(sums, 3, axis=-1)
    total = actual @ np.diagonal(classes.costs) + (actual - hits) @ classes.regrets
    return np.asarray(total / actual.sum(-1))


def _kappa(sums: Array, objective: Objective) -> Array:
    if len(objective.labels) == 2:
        hits, predicted, actual = np.split(sums, 3, axis=-1)
        total, label, y, both = actual.sum(-1), predicted[..., 1], actual[..., 1], hits[..., 1]
        squares = label + y
    else:
        total, label, y, both, squares = np.moveaxis(sums, -1, 0)
    return np.asarray(1 - (squares - 2 * both) / (squares - 2 * label * y / total))


def _mcc(sums: Array, objective: Objective) -> Array:
    hits, predicted, actual = np.split(sums, 3, axis=-1)
    total = actual.sum(-1)
    spread = (total**2 - (predicted**2).sum(-1)) * (total**2 - (actual**2).sum(-1))
    agreement = hits.sum(-1) * total - (predicted * actual).sum(-1)
    return np.where(spread > 1e-12 * total**4, agreement / np.sqrt(spread), 0.0)


_by_class = partial(Metric, by_class=True)
METRICS = {
    "accuracy": Metric(
        "accuracy",
        "labels",
        _correct,
        mean_of_sums,
        favours_majority=True,
        meaning="is the share of rows that are predicted correctly",
    ),
    "balanced_accuracy": _by_class(
        "balanced accuracy",
        "labels",
        confusion_counts,
        _mean_recall,
        tunes_threshold=True,
        meaning="is the share of each class that is predicted correctly, averaged over the classes",
    ),
    "f1": _by_class(
        "F1",
        "labels",
        confusion_counts,
        _f1,
        tunes_threshold=True,
        binary_only=True,
        uses_positive=True,
        meaning="runs from 0 to 1, and is high when there are few misses and few false alarms",
    ),
    "f1_macro": _by_class(
        "macro F1",
        "labels",
        confusion_counts,
        _mean_f1,
        meaning="runs from 0 to 1, and is high when every class has few misses and few false alarms",
    ),
    "mcc": _by_class(
        "MCC",
        "labels",
        confusion_counts,
        _mcc,
        low=-1.0,
        is_relative=True,
        tunes_threshold=True,
        meaning="is the correlation of predicted and true classes: 0 for guessing, 1 for perfect",
    ),
    "roc_auc": _by_class(
        "ROC AUC",
        "probabilities",
        _auc,
        mean_of_sums,
        meaning="says how well the rows are ranked by their predictions: 0.5 for guessing, 1 for perfect",
    ),
    "average_precision": _by_class(
        "average precision",
        "probabilities",
        _precision,
        mean_of_sums,
        uses_positive=True,
        meaning="says how well a class's rows are ranked above the others: 1 is perfect",
    ),
    "log_loss": loss_metric(
        "log loss",
        "probabilities",
        _log_losses,
        mean_of_sums,
        scores_new_classes=False,
        is_likelihood=True,
        has_unit=False,
        meaning="is the error of the predicted probabilities: 0 is perfect",
    ),
    "brier": loss_metric(
        "Brier score",
        "probabilities",
        _brier,
        mean_of_sums,
        has_unit=False,
        scores_new_classes=False,
        meaning="is the squared error of the predicted probabilities: 0 is perfect",
    ),
    KAPPA: Metric(
        "quadratic kappa",
        "labels",
        rank_moments,
        _kappa,
        low=-1.0,
        is_relative=True,
        tunes_threshold=True,
        scores_new_classes=False,
        meaning="says how near the predicted classes are to the true ones: 0 for guessing, 1 for perfect",
    ),
}


@cache
def cost_metric(costs: tuple[tuple[float, ...], ...]) -> Metric:
    meaning = "is what a prediction costs on average, at the costs that you gave"
    least = min(map(min, costs))
    return loss_metric(
        "cost per row",
        "labels",
        _costs,
        _mean_cost,
        low=least,
        tunes_threshold=True,
        scores_new_classes=False,
        meaning=meaning,
    )
