"""Classes that have an order, such as grades."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.kinds.classes import Classes, smoothed
from harness.kinds.classes.metrics import KAPPA, rank_moments
from harness.question.metrics import Metric, Tallied
from harness.question.truth import Truth

_STRETCHES = np.geomspace(1, 8, 16).round(3)  # Of the expected ranks.
_MAX_ROWS = 10_000  # A slope is settled long before this many.


@dataclass(frozen=True)
class OrderedClasses(Classes):
    """The labels are in their order, so a class's position is its rank.

    Under quadratic kappa, the best label is the expected rank, moved away from the mean rank by a factor of
    1 / kappa and rounded. That stretch is tuned as a threshold is, and it places every cut-point.
    """

    reader = "harness.kinds.ordered.reading.OrderedTarget"
    wording = "harness.kinds.ordered.report.OrderedWording"

    mean_rank: float = 0.0

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"order": list(self.labels)}

    def cut_points(self, stretch: float) -> Array:
        """Return the expected ranks at which one label gives way to the next, (classes - 1,)."""
        return np.asarray(self.mean_rank + (np.arange(len(self.labels) - 1) + 0.5 - self.mean_rank) / stretch)

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            return super().decide(predictions)
        expected_ranks = predictions @ np.arange(len(self.labels))
        return np.asarray(np.searchsorted(self.cut_points(threshold), expected_ranks))

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        return ["ranks", "classes"] if "ranks" in declared else []

    def first_trials(self, starts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if "target" not in starts[0]:
            return starts
        return [*starts[:2], starts[0] | {"target": "classes"}, *starts[2:]]

    def learner_of(self, config: dict[str, Any]) -> str:
        return (
            "harness.kinds.ordered.learner.RankLearner" if config.get("target") == "ranks" else self.learner
        )

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        """An ordered logit turns predicted ranks, (rows,), into probabilities."""
        if values.ndim > 1:
            return super().fit_adjustment(values, truth)
        return _ordered_logit(values, truth.y, truth.weights, len(self.labels))

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        if values.ndim > 1:
            return super().adjusted(values, numbers)
        below = scipy.special.expit(np.sort(numbers[1:]) - numbers[0] * values[:, None])
        return np.asarray(np.diff(below, prepend=0, append=1))

    def tunes_threshold(self, metric: Metric) -> bool:
        return metric is self.metrics[KAPPA]

    def tally(self, truth: Truth, predictions: Array, threshold: float | None) -> Array:
        if threshold is None:
            return super().tally(truth, predictions, None)
        return rank_moments(truth, predictions, threshold)

    def tallies(self, truth: Truth, predictions: Array) -> Tallied:
        if not self.tunes_threshold(truth.goal.metric):
            return super().tallies(truth, predictions)
        return _STRETCHES.tolist(), np.stack([truth.tally(predictions, each) for each in _STRETCHES], 1)

    def smoothed(self, scores: Array) -> Array:
        return smoothed(scores)

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        """The errors of the cumulative probabilities count a far miss for more than a near one."""
        errors = np.cumsum(super().blend_errors(predictions, y), axis=1)[:, :-1]
        return np.column_stack([errors, errors.sum(axis=1)])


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
