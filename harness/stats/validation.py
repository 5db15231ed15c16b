"""Judges a model on new, labelled rows: against what was expected of it, and against another model."""

from dataclasses import dataclass, replace

import numpy as np

from harness.base.arrays import Array
from harness.question.rows import Predicted, RowMetadata, Rows
from harness.question.truth import Truth
from harness.stats.resampling import (
    Expectation,
    at_least_wilson,
    expected_range,
    for_jackknife,
    leaving_out_each,
    standard_error,
    t_value,
    tail_widening,
)
from harness.stats.slices import Worsened, worsened_slices

# On many rows any change is beyond chance, so an alarm needs one of this size too.
MIN_EXTRA_ERROR = 0.05  # As a share of the expected error.
_MIN_BIAS = 0.32  # In standard deviations of the residuals. It adds as much to their root mean square.
_MIN_RELATIVE_BIAS = 0.15  # Of a rate or an amount, if that is less.
_BIAS_FALSE_ALARMS = 0.015  # The expected range adds at most 0.025.
_ENOUGH_WRONG, _SKEW = 15, 2.2
MIN_BLOCKS = 10  # With fewer groups or periods, the rows are taken as independent.


@dataclass(frozen=True)
class Agreement:
    """A mean prediction beside what happened. Its name is as in `Objective.predicted_and_observed`."""

    name: str
    predicted: float
    observed: float
    is_off: bool


@dataclass(frozen=True)
class Validation:
    rows: int
    score: float  # This and its 95% interval are NaN where the metric is undefined.
    low: float
    high: float
    estimate: float
    expected: tuple[float, ...]  # Where the score on so many rows should fall.
    is_worse: bool  # Than that, and by enough to matter.
    agreements: list[Agreement]
    slices: list[Worsened] | None  # None if the rows' features are not at hand.
    known: Predicted  # The rows but for those of a class that the model lacks.
    extra_error: float  # Over that of the estimate, as a share of it.

    @property
    def is_inside(self) -> bool:
        return self.expected[0] - 1e-9 <= self.score <= self.expected[1] + 1e-9

    @property
    def biased(self) -> list[Agreement]:
        return [each for each in self.agreements if each.is_off]


def validate(old: Predicted, estimate: Expectation, new: Predicted) -> Validation:
    """`old` are the out-of-fold predictions, and `estimate` is the run's, with its interval."""
    metric, (score, low, high) = old.rows.goal.metric, Jackknife(new).with_interval()
    trained = len(np.unique(old.rows.predicted))
    relative_size = _relative_size(old.rows, new.rows)
    expected = expected_range(estimate, metric, old.rows.interval_rows, trained * relative_size)
    if own := old.rows.objective.expected_on(old, new):
        estimate, expected = _with_allowances(Expectation(*own), estimate, old)
    shortfall, limit = (
        metric.sign * (estimate[0] - score),
        max(metric.sign * (estimate[0] - end) for end in expected),
    )
    error = abs(old.rows.truth.score(old.rows.objective.perfect(old.rows.truth.y)) - estimate[0])
    is_worse = bool(shortfall > max(limit + 1e-9, MIN_EXTRA_ERROR * np.nan_to_num(error)))

    known = _of_known_classes(new, old.rows)
    slices = worsened_slices(old, known) if len(new.features.columns) else None
    agreements = _agreements(old, known, relative_size)
    return Validation(
        len(new.values),
        score,
        low,
        high,
        estimate[0],
        expected,
        is_worse,
        agreements,
        slices,
        known,
        shortfall / error if error > 0 else np.inf,
    )


def _with_allowances(
    own: Expectation, run: Expectation, old: Predicted
) -> tuple[Expectation, tuple[float, ...]]:
    """Return what the objective expects, with the run's allowances for the search's luck and for periods."""
    perfect = old.rows.truth.score(old.rows.objective.perfect(old.rows.truth.y))
    errors = np.abs(np.array([own.estimate, run.estimate, old.rows.truth.score(old.values)]) - perfect).clip(
        1e-300
    )
    sides = np.array([own.low, own.high]) - own.estimate
    sides = np.sign(sides) * np.hypot(sides, np.array(run.margins) * errors[0] / errors[1])
    middle = perfect + (own.estimate - perfect) * errors[1] / errors[2]
    ends = (middle + sides).clip(old.rows.goal.metric.low, old.rows.goal.metric.high)
    return Expectation(middle, *ends), tuple(ends.tolist())


class Jackknife:
    """A score, and the score without each block of rows."""

    def __init__(self, found: Predicted) -> None:
        self._found, truth = found, for_jackknife(_blocked(found.rows))
        self.score, self._without_each = leaving_out_each(truth, truth.tally(found.values, found.threshold))

    def with_interval(self) -> tuple[float, float, float]:
        rows, score = self._found.rows, self.score
        metric, half = rows.goal.metric, _half_width(self._without_each)
        bad = half * _skewing(self._found)
        low, high = (score - half, score + bad) if metric.sign < 0 else (score - bad, score + half)
        ends = at_least_wilson(metric, score, low, high, _units(rows, score, half))
        low, high = np.clip(ends, metric.low, metric.high).tolist()
        return score, low, high

    def less(self, other: "Jackknife") -> tuple[float, float, float]:
        """Return this score less another on the same rows, and its 95% interval."""
        gap, gaps = self.score - other.score, self._without_each - other._without_each
        rows = _as_blocked(self._found.rows)
        # A few rows of a rare class show little of their own spread, and one shows none.
        units, metric = min(len(gaps), round(rows.effective_size)), rows.goal.metric
        half = t_value(units) * standard_error(gaps) if units > 1 else np.inf
        widest = metric.high - metric.low
        return gap, max(gap - half, -widest), min(gap + half, widest)


def _half_width(without_each: Array) -> float:
    return t_value(len(without_each)) * standard_error(without_each)


def _skewing(found: Predicted) -> float:
    """Return how much longer an interval's bad side is. A few rows or groups seldom show the worst losses.

    This is Johnson's correction of a t interval, for losses as skewed as the squares of normal errors.
    """
    metric = found.rows.goal.metric
    if metric.sign > 0 and not metric.squares_errors:
        return 1.0
    for_tail = tail_widening(found.rows.truth, found.values) if metric.squares_errors else 1.0
    return for_tail + _SKEW / float(np.sqrt(found.rows.effective_size))


def _units(rows: Rows, score: float, half: float) -> float:
    """Return as many independent rows as the interval implies, if enough are wrong to show the spread."""
    wrong = _ungrouped(rows).effective_size * min(score, 1 - score)
    implied = score * (1 - score) * (1.96 / half) ** 2 if wrong >= _ENOUGH_WRONG and half > 0 else 0
    return max(rows.effective_size, implied)


def _blocked(rows: Rows) -> Truth:
    return _as_blocked(rows).truth


def _as_blocked(rows: Rows) -> Rows:
    return rows if rows.truth.blocks >= MIN_BLOCKS else _ungrouped(rows)


def _ungrouped(rows: Rows) -> Rows:
    return replace(rows, metadata=RowMetadata(rows.metadata.weights))


def _relative_size(old: Rows, new: Rows) -> float:
    """Return how much the new rows can tell, as a multiple of what the old ones did."""
    rows = np.unique(old.predicted)
    ratio = len(new.y) / len(rows)
    if old.metadata.groups is None or new.metadata.groups is None:
        return ratio
    return min(ratio, len(np.unique(new.metadata.groups)) / len(np.unique(old.metadata.groups[rows])))


def _of_known_classes(new: Predicted, old: Rows) -> Predicted:
    kept = np.flatnonzero(old.objective.is_known(new.rows.y))
    if len(kept) == len(new.values):
        return new
    goal = replace(new.rows.goal, objective=old.objective)
    rows = Rows(goal, new.rows.y[kept], new.rows.folds[:, kept], new.rows.metadata.take(kept))
    features = new.features[new.features.index.isin(kept)]
    return Predicted(
        rows,
        new.values[kept],
        new.threshold,
        features.set_axis(np.searchsorted(kept, features.index).tolist()),
    )


def _agreements(old: Predicted, new: Predicted, relative_size: float) -> list[Agreement]:
    objective, before, now = old.rows.objective, _blocked(old.rows), _blocked(new.rows)
    old_pairs, found = objective.predicted_and_observed(old.values, before.y), []
    t = t_value(min(before.blocks, now.blocks), _BIAS_FALSE_ALARMS / 2 / len(old_pairs))
    for name, (predicted, observed) in objective.predicted_and_observed(new.values, now.y).items():
        old_predicted, old_observed = old_pairs[name]
        scale = objective.scale_between(
            np.average(old_predicted, weights=before.weights), np.average(predicted, weights=now.weights)
        )
        if scale != 1:
            old_predicted, old_observed = scale * old_predicted, scale * old_observed
        usual, old_error = _mean_and_error(before, old_observed - old_predicted)
        bias, error = _mean_and_error(now, observed - predicted)
        # A few rows can agree by chance, so their error is at least what the old rows imply for so many.
        # At a tenth of the exposure, they tell only a tenth as much.
        error = np.hypot(old_error, np.fmax(error, old_error / np.sqrt(relative_size * min(scale, 1))))
        # A median, for one, lies below the mean on any rows. Only more than the usual bias counts.
        excess = min(np.sign(bias) * (bias - each) for each in (0, usual))
        is_off = excess > max(t * error, _least_bias(old_predicted, old_observed, before.weights))
        means = (float(np.average(each, weights=now.weights)) for each in (predicted, observed))
        found.append(Agreement(name, next(means), next(means), bool(is_off)))
    return found


def _least_bias(predicted: Array, observed: Array, weights: Array) -> float:
    mean = np.average(observed, weights=weights)
    level = min(mean, 1 - mean) if observed.dtype == bool else mean if observed.min() >= 0 else np.inf
    return float(min(_MIN_BIAS * np.std(observed - predicted), _MIN_RELATIVE_BIAS * level))


def _mean_and_error(truth: Truth, values: Array) -> tuple[float, float]:
    sums, weights = truth.sums(values, 1).T
    with np.errstate(all="ignore"):
        without_each = (sums.sum() - sums) / (weights.sum() - weights)
    error = standard_error(without_each[weights > 0])
    if truth.crossed and np.ptp(truth.crossed.period):  # All series can be off together.
        by_period = np.bincount(truth.crossed.period, sums) / np.bincount(truth.crossed.period, weights).clip(
            1e-300
        )
        error = max(error, float(by_period.std(ddof=1) / np.sqrt(len(by_period))))
    return float(sums.sum() / weights.sum()), error
