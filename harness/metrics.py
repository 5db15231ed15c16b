"""Every metric, as sums over blocks of rows, so that a resample costs one matrix product."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError, nearest

Array = NDArray[Any]
SMALLEST_PROBABILITY = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Metric:
    title: str
    needs: str  # "labels", "probabilities" or "numbers"
    sign: int = 1  # -1 where lower is better
    low: float = 0.0
    high: float = 1.0
    tunes_threshold: bool = False


METRICS = {
    "accuracy": Metric("accuracy", "labels"),
    "balanced_accuracy": Metric("balanced accuracy", "labels", tunes_threshold=True),
    "f1": Metric("F1", "labels", tunes_threshold=True),
    "f1_macro": Metric("macro F1", "labels"),
    "mcc": Metric("MCC", "labels", low=-1.0, tunes_threshold=True),
    "roc_auc": Metric("ROC AUC", "probabilities"),
    "average_precision": Metric("average precision", "probabilities"),
    "log_loss": Metric("log loss", "probabilities", sign=-1, high=np.inf),
    "rmse": Metric("RMSE", "numbers", sign=-1, high=np.inf),
    "rmsle": Metric("RMSLE", "numbers", sign=-1, high=np.inf),
    "mae": Metric("MAE", "numbers", sign=-1, high=np.inf),
    "r2": Metric("R2", "numbers", low=-np.inf),
}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"Unknown metric {name!r}. {nearest(name, METRICS)}")
    return METRICS[name]


@dataclass(frozen=True)
class Goal:
    """What is predicted, and how it is judged. A class is known by its position in `labels`."""

    task: str
    metric_name: str
    labels: tuple[str, ...] = ()
    positive: int = 1

    @property
    def metric(self) -> Metric:
        return METRICS[self.metric_name]

    @property
    def classifies(self) -> bool:
        return self.task != "regression"

    @property
    def tunes_threshold(self) -> bool:
        return self.task == "binary" and self.metric.tunes_threshold

    def decide(self, probabilities: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class Truth:
    """The true values that predictions are scored against, with each one's fold and block."""

    goal: Goal
    y: Array
    weights: Array
    fold: Array
    block: Array
    blocks: int = 1

    @classmethod
    def plain(cls, goal: Goal, y: Array, weights: Array | None = None) -> "Truth":
        zeros = np.zeros(len(y), dtype=int)
        return cls(goal, y, np.ones(len(y)) if weights is None else weights, zeros, zeros)

    def take(self, rows: Array) -> "Truth":
        parts = {name: getattr(self, name)[rows] for name in ("y", "weights", "fold", "block")}
        return replace(self, **parts)

    def score(self, predictions: Array, threshold: float | None = None) -> float:
        if threshold is not None:
            return float(self.combine(self._confusion(self.goal.decide(predictions, threshold)).sum(0)))
        return float(self.combine(self.tally(predictions).sum(0)))

    def precision_and_recall(self, predictions: Array, threshold: float | None) -> tuple[float, float]:
        """Of the positive class or, with more than two, the mean over classes."""
        hits, *totals = np.split(self._confusion(self.goal.decide(predictions, threshold)).sum(0), 3)
        classes = [self.goal.positive] if self.goal.task == "binary" else slice(None)
        precision, recall = (float((hits / np.maximum(total, 1e-300))[classes].mean()) for total in totals)
        return precision, recall

    def tuned(self, predictions: Array) -> tuple[float, float | None]:
        """The score, at the best threshold where the metric has one, and that threshold."""
        thresholds, tallies = self.options(predictions)
        scores = self.combine(tallies.sum(0))
        best = int(np.argmax(scores * self.goal.metric.sign))
        return float(scores[best]), thresholds[best]

    def options(self, predictions: Array) -> tuple[list[float | None], Array]:
        """The thresholds to choose among (None: no choice), and tallies by block and threshold."""
        if not self.goal.tunes_threshold:
            return [None], self.tally(predictions)[:, None]
        chance, actual = predictions[:, self.goal.positive], self.y == self.goal.positive
        # Candidates call a share of the rows positive, spread around the share that is.
        odds = (actual.sum() + 1) / ((~actual).sum() + 1) * np.exp(np.linspace(-2, 4, 31))
        # The offset keeps a threshold off the values themselves, where rounding would decide.
        cuts = np.unique([0.0, 0.5, *(np.quantile(chance, 1 / (1 + odds)) + 1e-9)])
        passed = np.searchsorted(cuts, chance, side="right") - 1
        cell = (self.block * len(cuts) + passed) * 2 + self.y
        counts = np.bincount(cell, self.weights, self.blocks * len(cuts) * 2).reshape(self.blocks, -1, 2)
        called = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        totals = np.broadcast_to(called[:, :1], called.shape)
        is_positive = np.arange(2) == self.goal.positive
        hits = np.where(is_positive, called, totals - called)
        predicted = np.where(is_positive, called.sum(2)[..., None], (totals - called).sum(2)[..., None])
        return cuts.tolist(), np.concatenate([hits, predicted, totals], axis=2)

    def tally(self, predictions: Array) -> Array:
        """Per block, the sums from which `combine` makes the score."""
        name, y = self.goal.metric_name, self.y
        if name == "accuracy":
            return self._sums(self.goal.decide(predictions) == y, 1)
        if self.goal.metric.needs == "labels":
            return self._confusion(self.goal.decide(predictions))
        if name == "log_loss":
            return self._sums(-np.log(predictions[np.arange(len(y)), y].clip(SMALLEST_PROBABILITY)), 1)
        if self.goal.classifies:
            return self._ranking(predictions)
        if name == "rmsle":
            return self._sums((np.log1p(predictions.clip(0)) - np.log1p(y)) ** 2, 1)
        if name == "r2":
            return self._sums((predictions - y) ** 2, 1, y - y.mean(), (y - y.mean()) ** 2)
        return self._sums(np.abs(predictions - y) ** (1 if name == "mae" else 2), 1)

    def combine(self, sums: Array) -> Array:
        """Scores from tallies, along the last axis; NaN where the metric is undefined."""
        name, metric = self.goal.metric_name, self.goal.metric
        with np.errstate(all="ignore"):
            if name == "r2":
                spread = sums[..., 3] - sums[..., 2] ** 2 / sums[..., 1]
                return np.where(spread > 1e-12 * sums[..., 3], 1 - sums[..., 0] / spread, np.nan)
            if metric.needs == "labels" and name != "accuracy":
                return _from_confusion(name, self.goal.positive, *np.split(sums, 3, axis=-1))
            mean = _mean_of_defined(sums[..., 0::2] / sums[..., 1::2])
            return np.sqrt(mean) if name in ("rmse", "rmsle") else mean.clip(metric.low, metric.high)

    def _sums(self, *terms: Any) -> Array:
        return np.column_stack([np.bincount(self.block, self.weights * term, self.blocks) for term in terms])

    def _confusion(self, predicted: Array) -> Array:
        classes = len(self.goal.labels)
        parts = ((self.y, predicted == self.y), (predicted, 1), (self.y, 1))
        counts = [
            np.bincount(self.block * classes + label, self.weights * counted, self.blocks * classes)
            for label, counted in parts
        ]
        return np.hstack([part.reshape(self.blocks, classes) for part in counts])

    @cached_property
    def _folds(self) -> list[Array]:
        return [np.flatnonzero(self.fold == fold) for fold in np.unique(self.fold)]

    def _ranking(self, probabilities: Array) -> Array:
        """Ranking metrics are not sums over rows, so each row gets its first-order share of one."""
        is_auc = self.goal.metric_name == "roc_auc"
        # AUC compares rows within a fold, since each fold's model has its own scale. Average precision
        # is pooled, since on a fold with few positives it is biased upwards.
        parts = self._folds if is_auc else [np.arange(len(self.y))]
        terms = []
        for label in [self.goal.positive] if self.goal.task == "binary" else range(len(self.goal.labels)):
            shares, defined = np.zeros(len(self.y)), np.zeros(len(self.y))
            for rows in parts:
                actual, weights = self.y[rows] == label, self.weights[rows]
                level = np.unique(probabilities[rows, label], return_inverse=True)[1]
                good, bad = np.bincount(level, weights * actual), np.bincount(level, weights * ~actual)
                if good.sum() and bad.sum():
                    if_good, if_bad = (_auc_shares if is_auc else _precision_shares)(good, bad)
                    shares[rows], defined[rows] = np.where(actual, if_good[level], if_bad[level]), 1
            terms += [shares, defined]
        return self._sums(*terms)


def _auc_shares(good: Array, bad: Array) -> tuple[Array, Array]:
    """From DeLong's placements. The inputs weigh the positives and negatives at each rising score."""
    rate = good.sum() / (good.sum() + bad.sum())
    beats = (bad.cumsum() - bad / 2) / bad.sum()
    beaten = 1 - (good.cumsum() - good / 2) / good.sum()
    auc = good @ beats / good.sum()
    return auc + (beats - auc) / rate, auc + (beaten - auc) / (1 - rate)


def _precision_shares(good: Array, bad: Array) -> tuple[Array, Array]:
    """From the derivative of average precision with respect to one row's weight."""
    called = (good + bad)[::-1].cumsum()[::-1].clip(1e-300)
    precision = good[::-1].cumsum()[::-1] / called
    average, rate = good @ precision / good.sum(), good.sum() / called[0]
    gain = precision - average + (good * (1 - precision) / called).cumsum()
    return average + gain / rate, average - (good * precision / called).cumsum() / rate


def _mean_of_defined(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1))


def _from_confusion(name: str, positive: int, hits: Array, predicted: Array, actual: Array) -> Array:
    if name == "balanced_accuracy":
        return _mean_of_defined(hits / actual)
    if name == "mcc":
        total = actual.sum(-1)
        spread = (total**2 - (predicted**2).sum(-1)) * (total**2 - (actual**2).sum(-1))
        agreement = hits.sum(-1) * total - (predicted * actual).sum(-1)
        return np.where(spread > 1e-12 * total**4, agreement / np.sqrt(spread), 0.0)
    f1 = 2 * hits / (predicted + actual)
    return np.asarray(np.nan_to_num(f1[..., positive])) if name == "f1" else _mean_of_defined(f1)
