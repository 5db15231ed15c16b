"""Every metric, as sums over blocks of rows, so that a resample costs one matrix product."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.question.losses import Deviance, Quantiles, RelativeMedian
from harness.question.objective import Classes, LogMean, Mean, Median, Objective, TwoClasses
from harness.question.ordered import OrderedClasses
from harness.question.rank_shares import auc_shares, precision_shares
from harness.question.scorers import Needs, Scorer

Tallied = tuple[list[float | None], Array]
# Candidate thresholds flag rows at these multiples of the positive class's odds: from 0.14 to 55.
_THRESHOLD_ODDS = np.exp(np.linspace(-2, 4, 31))
# For costs, the odds of the threshold are these multiples of those that true probabilities would call for.
_COST_ODDS = np.exp(np.linspace(-5, 5, 51))
_COST_SMOOTHING = 2.0  # In steps of those. In simulation, it saves about 1% of the cost.
_STRETCHES = np.geomspace(1, 8, 16).round(3)  # Of ordered classes' expected ranks.
NOBODY = 1.001  # The threshold that flags no row.
# These bound the calls of a scorer: one a block or, with thresholds, five for every other one.
_SCORER_BLOCKS = 64


@dataclass(frozen=True)
class Metric:
    """All that the engine knows about a metric. No other module tests for a metric's name."""

    title: str
    needs: Needs
    tally: Callable[["Truth", Array], Array]  # From predictions to weighted sums, (blocks, terms).
    combine: Callable[[Array, Any], Array]  # From sums, (..., terms), and the objective to scores, (...).
    sign: int = 1  # -1 where lower is better.
    low: float = 0.0
    high: float = 1.0
    tunes_threshold: bool = False  # Its tally must then be the confusion counts.
    binary_only: bool = False
    uses_positive: bool = False  # The score depends on which class is the positive one.
    favours_majority: bool = False  # Always predicting a dominant class scores well.
    by_class: bool = False  # A rare class counts as much as a common one, so its rows bound what is known.
    is_likelihood: bool = False  # Blends get a temperature, and a class unseen in training has no score.
    squares_errors: bool = False  # A few large errors can decide the score.
    has_unit: bool = False  # The score is in the target's unit or in money, and so of any size.
    numbers: type[Mean] = Mean  # The objective of a regression under this metric.
    power: float | None = None  # Of a deviance that has a fixed one.
    first_format: int = 1  # A run of an earlier format computes an equal scorer as a scorer.
    max_blocks: int = 400  # Bounds the cost of a resample, whatever the number of rows.
    meaning: str = "is the scorer that you chose"  # For a newcomer. It follows the title in a sentence.


@dataclass(frozen=True)
class Goal:
    """What is predicted, and the metric that scores it."""

    objective: Objective
    metric_name: str
    scorer: Scorer | None = None
    weighted: bool = False

    def under(self, metric_name: str, scorer: Scorer | None = None) -> "Goal":
        """Return the goal under another metric, which also decides the objective of a regression."""
        goal = replace(self, metric_name=metric_name, scorer=scorer)
        if isinstance(self.objective, Mean):
            fields: dict[str, Any] = vars(self.objective) | (
                {"power": goal.metric.power} if goal.metric.power else {}
            )
            return replace(goal, objective=goal.metric.numbers(**fields))
        return goal

    @property
    def metric(self) -> Metric:
        if self.scorer:
            return _scorer_metric(self.metric_name, self.scorer)
        return _cost_metric(self.objective.costs) if self.objective.costs else METRICS[self.metric_name]

    @property
    def scores_unseen_classes(self) -> bool:
        needs_known = self.metric.is_likelihood or self.metric.tally in (_brier, _rank_moments)
        return not (needs_known or self.objective.costs or self.scorer)

    @property
    def tunes_threshold(self) -> bool:
        return (
            self.metric.tunes_threshold and isinstance(self.objective, TwoClasses)
        ) or self.tunes_cut_points

    @property
    def tunes_cut_points(self) -> bool:
        """The run's threshold is then the stretch that `OrderedClasses` explains."""
        return isinstance(self.objective, OrderedClasses) and self.metric.combine is _kappa

    def best_threshold(self, scores: Array) -> Array:
        """Return the best threshold's position, (...), from the score at each, (..., thresholds)."""
        # The best point of a jagged curve is largely chance.
        if (self.objective.costs and self.tunes_threshold) or self.tunes_cut_points:
            scores = scipy.ndimage.gaussian_filter1d(scores, _COST_SMOOTHING, mode="nearest")
        return np.asarray(np.argmax(scores * self.metric.sign, axis=-1))


@dataclass(frozen=True)
class Truth:
    """The true values that predictions are scored against. Each array is (rows,)."""

    goal: Goal
    y: Array
    weights: Array
    fold: Array
    block: Array  # The bootstrap draws the rows of a block together.
    blocks: int = 1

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
        if (goal := self.goal).scorer:
            decided = goal.objective.decide(predictions, threshold)
            return goal.scorer.score(self.y, predictions, decided, self.weights if goal.weighted else None)
        return float(self.combine(self.tally(predictions, threshold).sum(0)))

    def scoring_error(self, predictions: Array) -> Exception | None:
        goal, decided = self.goal, self.objective.decide(predictions)
        weights = self.weights if goal.weighted else None
        return goal.scorer.error(self.y, predictions, decided, weights) if goal.scorer else None

    def tally(self, predictions: Array, threshold: float | None) -> Array:
        """Return the sums at one threshold, (blocks, terms)."""
        if threshold is None:
            return self.goal.metric.tally(self, predictions)
        if self.goal.tunes_cut_points:
            return _rank_moments(self, predictions, threshold)
        return (_pseudo_values if self.goal.scorer else _confusion)(self, predictions, threshold)

    def best_score(self, predictions: Array, tallies: Array | None = None) -> float:
        """Return the score, at the best threshold if the metric has one."""
        scores = self.combine((self.tallies(predictions)[1] if tallies is None else tallies).sum(0))
        return float(scores[self.goal.best_threshold(scores)])

    def precision_and_recall(self, predictions: Array, threshold: float | None) -> tuple[float, float]:
        """Return the positive class's precision and recall or, with more classes, their means."""
        hits, *totals = np.split(_confusion(self, predictions, threshold).sum(0), 3)
        classes = self.goal.objective.scored_classes
        precision, recall = (float((hits / np.maximum(total, 1e-300))[classes].mean()) for total in totals)
        return precision, recall

    def tallies(self, predictions: Array) -> Tallied:
        """Return the candidate thresholds, or [None], and the sums at each: (blocks, thresholds, terms)."""
        if self.goal.tunes_cut_points:
            return _STRETCHES.tolist(), np.stack([self.tally(predictions, each) for each in _STRETCHES], 1)
        if self.goal.tunes_threshold:
            return _threshold_tallies(self, cast(TwoClasses, self.goal.objective), predictions)
        return [None], self.goal.metric.tally(self, predictions)[:, None]

    def combine(self, sums: Array) -> Array:
        """Return scores, (...), from sums, (..., terms); NaN where the metric is undefined."""
        metric = self.goal.metric
        with np.errstate(all="ignore"):
            return np.asarray(metric.combine(sums, self.goal.objective)).clip(metric.low, metric.high)

    def sums(self, *terms: Any) -> Array:
        """Return each term's weighted sum in each block, (blocks, terms)."""
        return np.column_stack([np.bincount(self.block, self.weights * term, self.blocks) for term in terms])


def _candidate_thresholds(truth: Truth, classes: TwoClasses, probability: Array) -> Array:
    if classes.costs:
        odds = classes.regrets[1 - classes.positive] / classes.regrets[classes.positive] * _COST_ODDS
        return np.array([0.0, *(odds / (1 + odds)), NOBODY])
    actual = truth.y == classes.positive
    odds = (actual.sum() + 1) / ((~actual).sum() + 1) * _THRESHOLD_ODDS[:: 2 if truth.goal.scorer else 1]
    # The offset keeps a threshold off the values themselves, where rounding would decide.
    return np.unique([0.0, 0.5, *(np.quantile(probability, 1 / (1 + odds)) + 1e-9)])


def _threshold_tallies(truth: Truth, classes: TwoClasses, predictions: Array) -> Tallied:
    probability = predictions[:, classes.positive]
    cuts = _candidate_thresholds(truth, classes, probability)
    if truth.goal.scorer:
        sums = np.stack([_pseudo_values(truth, predictions, cut) for cut in cuts], axis=1)
        kept = np.isfinite(sums).all(axis=(0, 2)) | ~np.isfinite(sums[..., 0]).any()
        return cuts[kept].tolist(), sums[:, kept]
    passed = np.searchsorted(cuts, probability, side="right") - 1
    cell = (truth.block * len(cuts) + passed) * 2 + truth.y
    counts = np.bincount(cell, truth.weights, truth.blocks * len(cuts) * 2).reshape(truth.blocks, -1, 2)
    flagged = counts[:, ::-1].cumsum(axis=1)[:, ::-1]  # (blocks, thresholds, actual class)
    totals = np.broadcast_to(flagged[:, :1], flagged.shape)
    is_positive = np.arange(2) == classes.positive
    hits = np.where(is_positive, flagged, totals - flagged)
    predicted = np.where(is_positive, flagged.sum(2)[..., None], (totals - flagged).sum(2)[..., None])
    return cuts.tolist(), np.concatenate([hits, predicted, totals], axis=2)


def _correct(truth: Truth, probabilities: Array) -> Array:
    return truth.sums(truth.objective.decide(probabilities) == truth.y, 1)


def _confusion(truth: Truth, probabilities: Array, threshold: float | None = None) -> Array:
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
    for label in truth.objective.scored_classes:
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


def _row_losses(truth: Truth, predictions: Array) -> Array:
    return truth.sums(cast(Mean, truth.objective).row_losses(predictions, truth.y), 1)


def _absolute_errors(truth: Truth, predictions: Array) -> Array:
    return truth.sums(np.abs(predictions - truth.y), 1)


def _squared_errors(truth: Truth, predictions: Array) -> Array:
    return truth.sums((predictions - truth.y) ** 2, 1)


def _brier(truth: Truth, probabilities: Array) -> Array:
    squares = ((probabilities - truth.objective.perfect(truth.y)) ** 2).sum(axis=1)
    return truth.sums(squares / 2 if len(truth.objective.labels) == 2 else squares, 1)


def _rank_moments(truth: Truth, probabilities: Array, stretch: float | None = None) -> Array:
    if isinstance(truth.objective, TwoClasses):  # Tuning a threshold needs the confusion counts.
        return _confusion(truth, probabilities)
    label, y = truth.objective.decide(probabilities, stretch), truth.y
    return truth.sums(1, label, y, label * y, label**2 + y**2)


def _squared_log_errors(truth: Truth, predictions: Array) -> Array:
    return truth.sums((np.log1p(predictions.clip(0)) - np.log1p(truth.y)) ** 2, 1)


def _errors_and_moments(truth: Truth, predictions: Array) -> Array:
    centred = truth.y - truth.y.mean()
    return truth.sums((predictions - truth.y) ** 2, 1, centred, centred**2)


def _costs(truth: Truth, probabilities: Array) -> Array:
    objective = truth.objective
    if isinstance(objective, TwoClasses):  # Tuning a threshold needs the confusion counts.
        return _confusion(truth, probabilities)
    return truth.sums(np.array(objective.costs)[truth.y, objective.decide(probabilities)], 1)


def _pseudo_values(truth: Truth, predictions: Array, threshold: float | None = None) -> Array:
    """Split a scorer's score into a share for each row, to first order, by the jackknife.

    Each block is left out in turn. At a threshold, the rows in one cell of the confusion matrix are alike,
    so leaving out a few of each cell is enough.
    """
    part = truth.block if threshold is None else 2 * truth.y + truth.objective.decide(predictions, threshold)
    whole, total, influence = truth.score(predictions, threshold), truth.weights.sum(), np.zeros(len(part))
    for number in np.unique(part[truth.weights > 0]) if np.isfinite(whole) else ():
        rows = np.flatnonzero((part == number) & (truth.weights > 0))
        left_out = rows if threshold is None else rows[::_SCORER_BLOCKS]
        rest, weight = np.delete(np.arange(len(part)), left_out), truth.weights[left_out].sum()
        change = whole - truth.take(rest).score(predictions[rest], threshold)
        influence[rows] = np.nan_to_num(change) * (total - weight) / weight
    return truth.sums(whole + influence - np.average(influence, weights=truth.weights), 1)


def _mean_of_defined(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1))


def _mean(sums: Array, objective: Objective) -> Array:
    """The terms alternate: a sum, and its weight."""
    return _mean_of_defined(sums[..., 0::2] / sums[..., 1::2])


def _root_mean(sums: Array, objective: Objective) -> Array:
    return np.asarray(np.sqrt(_mean(sums, objective)))


def _r2(sums: Array, objective: Objective) -> Array:
    spread = sums[..., 3] - sums[..., 2] ** 2 / sums[..., 1]
    return np.where(spread > 1e-12 * sums[..., 3], 1 - sums[..., 0] / spread, np.nan)


def _mean_recall(sums: Array, objective: Objective) -> Array:
    hits, _, actual = np.split(sums, 3, axis=-1)
    return _mean_of_defined(hits / actual)


def _f1(sums: Array, classes: TwoClasses) -> Array:
    hits, predicted, actual = np.split(sums, 3, axis=-1)
    return np.asarray(np.nan_to_num(2 * hits / (predicted + actual))[..., classes.positive])


def _mean_f1(sums: Array, objective: Objective) -> Array:
    hits, predicted, actual = np.split(sums, 3, axis=-1)
    return _mean_of_defined(2 * hits / (predicted + actual))


def _mean_cost(sums: Array, classes: Classes) -> Array:
    if not isinstance(classes, TwoClasses):
        return _mean(sums, classes)
    hits, _, actual = np.split(sums, 3, axis=-1)
    total = actual @ np.diagonal(classes.costs) + (actual - hits) @ classes.regrets
    return np.asarray(total / actual.sum(-1))


def _kappa(sums: Array, objective: Objective) -> Array:
    if isinstance(objective, TwoClasses):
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


_loss = partial(Metric, sign=-1, high=np.inf, has_unit=True)
_by_class = partial(Metric, by_class=True)
_deviance = partial(
    _loss, needs="numbers", tally=_row_losses, combine=_mean, numbers=Deviance, first_format=3
)
METRICS = {
    "accuracy": Metric(
        "accuracy",
        "labels",
        _correct,
        _mean,
        favours_majority=True,
        meaning="is the share of rows that are predicted correctly",
    ),
    "balanced_accuracy": _by_class(
        "balanced accuracy",
        "labels",
        _confusion,
        _mean_recall,
        tunes_threshold=True,
        meaning="is the share of each class that is predicted correctly, averaged over the classes",
    ),
    "f1": _by_class(
        "F1",
        "labels",
        _confusion,
        _f1,
        tunes_threshold=True,
        binary_only=True,
        uses_positive=True,
        meaning="runs from 0 to 1, and is high when there are few misses and few false alarms",
    ),
    "f1_macro": _by_class(
        "macro F1",
        "labels",
        _confusion,
        _mean_f1,
        meaning="runs from 0 to 1, and is high when every class has few misses and few false alarms",
    ),
    "mcc": _by_class(
        "MCC",
        "labels",
        _confusion,
        _mcc,
        low=-1.0,
        tunes_threshold=True,
        meaning="is the correlation of predicted and true classes: 0 for guessing, 1 for perfect",
    ),
    "roc_auc": _by_class(
        "ROC AUC",
        "probabilities",
        _auc,
        _mean,
        meaning="says how well the rows are ranked by their probability: 0.5 for guessing, 1 for perfect",
    ),
    "average_precision": _by_class(
        "average precision",
        "probabilities",
        _precision,
        _mean,
        uses_positive=True,
        meaning="says how well a class's rows are ranked above the others: 1 is perfect",
    ),
    "log_loss": _loss(
        "log loss",
        "probabilities",
        _log_losses,
        _mean,
        is_likelihood=True,
        has_unit=False,
        meaning="is the error of the predicted probabilities: 0 is perfect",
    ),
    "rmse": _loss(
        "RMSE",
        "numbers",
        _squared_errors,
        _root_mean,
        squares_errors=True,
        meaning="is the typical error in the target's own unit, where large errors count for more",
    ),
    "rmsle": _loss(
        "RMSLE",
        "numbers",
        _squared_log_errors,
        _root_mean,
        numbers=LogMean,
        meaning="is the typical relative error: 0.1 means about 10%",
    ),
    "mae": _loss(
        "MAE",
        "numbers",
        _absolute_errors,
        _mean,
        numbers=Median,
        meaning="is the average size of an error, in the target's own unit",
    ),
    "r2": Metric(
        "R2",
        "numbers",
        _errors_and_moments,
        _r2,
        low=-np.inf,
        squares_errors=True,
        meaning="is the share of the target's variation that is explained: 0 for none, 1 for all",
    ),
    "mape": _loss(
        "MAPE",
        "numbers",
        _row_losses,
        _mean,
        numbers=RelativeMedian,
        first_format=3,
        meaning="is the average error as a share of the true value: 0.1 means 10%",
    ),
    "pinball": _loss(
        "pinball loss",
        "numbers",
        _row_losses,
        _mean,
        numbers=Quantiles,
        first_format=3,
        meaning="is the error of a predicted quantile, such as a level that 90% of rows stay under",
    ),
    "poisson_deviance": _deviance("Poisson deviance", power=1.0, meaning="is the error of predicted counts"),
    "gamma_deviance": _deviance(
        "gamma deviance", power=2.0, meaning="is the relative error of predicted amounts"
    ),
    "tweedie_deviance": _deviance(
        "Tweedie deviance", meaning="is the error of predicted amounts that are often 0"
    ),
    "brier": _loss(
        "Brier score",
        "probabilities",
        _brier,
        _mean,
        has_unit=False,
        first_format=3,
        meaning="is the squared error of the predicted probabilities: 0 is perfect",
    ),
    "quadratic_kappa": Metric(
        "quadratic kappa",
        "labels",
        _rank_moments,
        _kappa,
        low=-1.0,
        tunes_threshold=True,
        first_format=3,
        meaning="says how near the predicted classes are to the true ones: 0 for guessing, 1 for perfect",
    ),
}
COST = "cost"  # The name of the metric that `Objective.costs` imply.


@cache
def _cost_metric(costs: tuple[tuple[float, ...], ...]) -> Metric:
    meaning = "is what a prediction costs on average, at the costs that you gave"
    least = min(map(min, costs))
    return _loss(
        "cost per row", "labels", _costs, _mean_cost, low=least, tunes_threshold=True, meaning=meaning
    )


@cache
def _scorer_metric(title: str, scorer: Scorer) -> Metric:
    return Metric(
        title,
        scorer.needs,
        _pseudo_values,
        _mean,
        scorer.sign,
        0.0 if scorer.non_negative else -np.inf,
        np.inf,
        scorer.tunes_threshold,
        by_class=scorer.needs != "numbers",
        has_unit=True,
        numbers=Median if scorer.absolute_errors else Mean,
        max_blocks=Metric.max_blocks if scorer.tunes_threshold else _SCORER_BLOCKS,
    )
