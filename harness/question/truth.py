"""A goal, and the true values that predictions are scored against under it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harness.base.arrays import Array
from harness.question.kind import Objective
from harness.question.metrics import Metric, Tallied
from harness.question.scorers import Scorer, StoredPredictions, scorer_metric


@dataclass(frozen=True)
class Goal:
    """What is predicted, and the metric that scores it."""

    objective: Objective
    metric_name: str
    scorer: Scorer | None = None
    weighted: bool = False

    @property
    def metric(self) -> Metric:
        if self.scorer:
            return scorer_metric(self.metric_name, self.scorer)
        return self.objective.metric(self.metric_name)

    def best_threshold(self, scores: Array) -> Array:
        """Return the best threshold's position, (...), from the score at each, (..., thresholds)."""
        return np.asarray(np.argmax(self.objective.smoothed(scores) * self.metric.sign, axis=-1))


class Crossed(NamedTuple):
    """For blocks that are some series in a stretch of time."""

    cluster: Array  # (blocks,). The bootstrap draws a cluster together: the same series' blocks, if many.
    period: Array  # (blocks,)
    origin: Array  # (rows,), as codes. It is that of the whole truth, and `take` leaves it.


@dataclass(frozen=True)
class Truth:
    """The true values that predictions are scored against. Each array has a line for each row."""

    goal: Goal
    y: Array
    weights: Array
    fold: Array
    block: Array  # The bootstrap draws the rows of a block together.
    blocks: int = 1
    is_in_time_order: bool = False  # Each fold is then a period.
    has_history: bool = False  # The rows of a later period then have more earlier events to go by.
    crossed: Crossed | None = None

    @classmethod
    def plain(cls, goal: Goal, y: Array, weights: Array | None = None) -> "Truth":
        zeros = np.zeros(len(y), dtype=int)
        return cls(goal, y, np.ones(len(y)) if weights is None else weights, zeros, zeros)

    @property
    def objective(self) -> Objective:
        return self.goal.objective

    def take(self, rows: Array) -> "Truth":
        parts = {name: getattr(self, name)[rows] for name in ("y", "weights", "fold", "block")}
        return replace(self, **parts)

    @cached_property
    def fold_rows(self) -> list[Array]:
        return [np.flatnonzero(self.fold == fold) for fold in np.unique(self.fold)]

    def score(self, predictions: Array, threshold: float | None = None) -> float:
        if self.goal.scorer:
            return self.goal.scorer.score(*self._for_scorer(predictions, threshold))
        return float(self.combine(self.tally(predictions, threshold).sum(0)))

    def scoring_error(self, predictions: Array) -> Exception | None:
        return self.goal.scorer.error(*self._for_scorer(predictions, None)) if self.goal.scorer else None

    def _for_scorer(
        self, predictions: Array, threshold: float | None
    ) -> tuple[StoredPredictions, Array, Array | None]:
        assert self.goal.scorer
        weights = self.weights if self.goal.weighted else None
        return self.objective.stand_in(self.goal.scorer, predictions, threshold), self.y, weights

    def tally(self, predictions: Array, threshold: float | None) -> Array:
        """Return the sums at one threshold, (blocks, terms)."""
        return self.objective.tally(self, predictions, threshold)

    def tallies(self, predictions: Array) -> Tallied:
        return self.objective.tallies(self, predictions)

    def best_score(self, predictions: Array, tallies: Array | None = None) -> float:
        """Return the score, at the best threshold if the metric has one."""
        scores = self.combine((self.tallies(predictions)[1] if tallies is None else tallies).sum(0))
        return float(scores[self.goal.best_threshold(scores)])

    def combine(self, sums: Array) -> Array:
        """Return scores, (...), from sums, (..., terms); NaN where the metric is undefined."""
        metric = self.goal.metric
        with np.errstate(all="ignore"):
            return np.asarray(metric.combine(sums, self.goal.objective)).clip(metric.low, metric.high)

    def sums(self, *terms: Any) -> Array:
        """Return each term's weighted sum in each block, (blocks, terms)."""
        return np.column_stack([np.bincount(self.block, self.weights * term, self.blocks) for term in terms])
