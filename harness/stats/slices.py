"""Scores each level of a column out of fold, and flags those that are worse or biased beyond chance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.rows import Members, Predicted
from harness.stats.resampling import for_jackknife, leaving_out_each, standard_error, t_value
from harness.tables.levels import is_category, levels_of

_RANGES, _COMPARED_LEVELS = 5, 20
_FALSE_ALARMS = 0.025  # For each of the two tests, over all slices together.
_MIN_ROWS, _MIN_BLOCKS = 20, 5  # A smaller slice is scored, but not tested.
# On many rows any difference is beyond chance, so a flag needs one of some size too.
_MIN_OVERALL_BIAS = 0.05  # In standard deviations of the residuals. For a slice, see `least_differences`.
_CHANCE_EXCESS = 1.25  # Of the mean squared error.
_SIZEABLE, _WORST = 0.05, 3  # So many slices with this share of the rows are named, flagged or not.


@dataclass(frozen=True)
class Slice:
    column: str
    value: str
    rows: int
    score: float
    low: float
    high: float
    others: float  # The score of all other rows together.
    bias: float  # The mean of true less predicted: a number, or the positive class's probability.
    is_worse: bool = False
    is_biased: bool = False
    predicted: float = 0.0  # The mean of true values less `bias`.
    bias_margin: float = 0.0  # Chance alone gives a bias of up to this.
    extra_error: float = 0.0  # As a share of the other rows' error, if that is enough to matter.

    @property
    def flagged(self) -> bool:
        return self.is_worse or self.is_biased

    @property
    def why_flagged(self) -> str:
        return " and ".join(
            word for word, holds in (("worse", self.is_worse), ("biased", self.is_biased)) if holds
        )


@dataclass(frozen=True)
class Slices:
    rows: int
    found: list[Slice]
    bias: tuple[float, float] | None  # Over all rows, if beyond chance: the mean, and half its 95% interval.

    @property
    def worst(self) -> list[Slice]:
        """The sizeable ones with the most error that are not flagged, since chance could explain them."""
        sizeable = (each for each in self.found if each.rows >= _SIZEABLE * self.rows and each.extra_error)
        worst = sorted(sizeable, key=lambda each: -each.extra_error)[:_WORST]
        return [each for each in worst if not each.flagged]

    @property
    def flagged(self) -> list[Slice]:
        """Those that cost the most come first."""
        flagged = (each for each in self.found if each.flagged)
        return sorted(flagged, key=lambda s: -s.rows * (self.rows - s.rows) * abs(s.score - s.others))


@dataclass(frozen=True)
class Worsened:
    """A slice of new rows that is predicted worse than the same slice of the training rows was."""

    column: str
    value: str
    rows: int
    score: float
    before: float
    bias: float | None  # As in `Slice`, if that is what changed.


@dataclass(frozen=True)
class _Figures:
    """Of some rows. Each array is (2,): for the score, and for the mean residual."""

    values: Array
    errors: Array  # Standard errors.
    size: float  # The number of rows, less for uneven weights.
    blocks: int
    is_testable: bool
    rows: Array


class _Judge:
    """Of the predictions whose features are known."""

    def __init__(self, found: Predicted) -> None:
        positions = found.features.index.to_numpy()
        truth, predictions = found.rows.truth.take(positions), found.values[positions]
        objective = truth.objective
        # A slice has too few rows to rank within each fold.
        self.truth = replace(truth, fold=np.zeros(len(truth.y), int))
        self._predictions, self._threshold = predictions, found.threshold
        self._residuals = objective.residuals(predictions, truth.y)
        errors = objective.blend_errors(predictions, truth.y)
        self._squares = (errors**2).reshape(len(errors), -1).sum(axis=1)
        self.spread = float(self._residuals.std())
        self.perfect = truth.score(objective.perfect(truth.y))
        self.whole = self.figures(np.arange(len(truth.y)))

    def figures(self, rows: Array) -> _Figures:
        own = self.truth.take(rows)
        truth, blocks = for_jackknife(own), len(np.unique(own.block))
        score, scores = leaving_out_each(truth, truth.tally(self._predictions[rows], self._threshold))
        sums, weights = truth.sums(self._residuals[rows], 1).T
        with np.errstate(all="ignore"):
            bias, biases = sums.sum() / weights.sum(), (sums.sum() - sums) / (weights.sum() - weights)
        size = truth.weights.sum() ** 2 / (truth.weights**2).sum()
        errors = np.array([standard_error(scores), standard_error(biases)])
        is_testable = size >= _MIN_ROWS and blocks >= _MIN_BLOCKS and truth.objective.is_testable(truth)
        return _Figures(np.array([score, bias]), errors, size, truth.blocks, bool(is_testable), rows)

    def score_without(self, part: _Figures) -> float:
        others = np.setdiff1d(self.whole.rows, part.rows, assume_unique=True)
        return self.truth.take(others).score(self._predictions[others], self._threshold)

    def errs_less(self, part: _Figures) -> bool:
        """Whether its predictions are about as near to the true values as those of all rows, or nearer."""
        own = np.average(self._squares[part.rows], weights=self.truth.weights[part.rows])
        return bool(own <= _CHANCE_EXCESS * self._mean_square)

    @cached_property
    def _mean_square(self) -> float:
        return float(np.average(self._squares, weights=self.truth.weights))

    def mean_prediction(self, part: _Figures) -> float:
        if not np.isfinite(part.values[1]):
            return 0.0
        predicted = self.truth.objective.leading(self._predictions[part.rows])[:, 0]
        return float(np.average(predicted, weights=self.truth.weights[part.rows]))

    def at_least_pooled(self, part: _Figures) -> Array:
        """A few rows can agree by chance, so their error is at least what all rows imply for so many."""
        return np.asarray(np.fmax(part.errors, self.whole.errors * np.sqrt(self.whole.size / part.size)))


def members_of(features: pd.DataFrame, most_levels: int) -> Members:
    found = {}
    for name, values in features.items():
        levels = levels_of(values, most_levels, _RANGES)
        found[str(name)] = {
            value: np.flatnonzero(levels.codes == code) for code, value in enumerate(levels.names)
        }
    return found


def find_slices(predicted: Predicted, members: Members) -> Slices:
    """`members` are places in `predicted.features`."""
    judge = _Judge(predicted)
    weights = judge.truth.weights
    columns = {
        name: {value: judge.figures(rows) for value, rows in levels.items() if weights[rows].any()}
        for name, levels in members.items()
    }
    tests = sum(part.is_testable for parts in columns.values() for part in parts.values())
    tail = _FALSE_ALARMS / max(1, tests)
    found = []
    for name, parts in columns.items():
        for value, part in parts.items():
            rest = [each for each in parts.values() if each is not part]
            found.append(_slice(name, value, part, rest, judge, tail))
    whole = judge.whole
    bias, error = float(whole.values[1]), float(whole.errors[1])
    is_biased = abs(bias) > max(t_value(whole.blocks, 0.005) * error, _MIN_OVERALL_BIAS * judge.spread)
    return Slices(len(weights), found, (bias, t_value(whole.blocks) * error) if is_biased else None)


def _slice(
    column: str, value: str, part: _Figures, rest: list[_Figures], judge: _Judge, tail: float
) -> Slice:
    """Compare a level with the column's other levels, since any slice lowers a score such as ROC AUC."""
    truth = judge.truth
    metric = truth.goal.metric
    rows = len(part.rows)
    score, bias = part.values.tolist()
    errors = judge.at_least_pooled(part)
    half = t_value(part.blocks) * (errors[0] if truth.objective.labels else part.errors[0])
    low, high = np.clip([score - half, score + half], metric.low, metric.high).tolist()
    rest = [each for each in rest if np.isfinite(each.values[0])]
    if not rest:
        return Slice(column, value, rows, score, low, high, np.nan, bias)
    shares = np.array([each.size for each in rest]) / sum(each.size for each in rest)
    others = shares @ np.array([each.values for each in rest])
    gap_errors = np.sqrt(
        errors**2 + shares**2 @ np.array([judge.at_least_pooled(each) for each in rest]) ** 2
    )
    shortfall, error = metric.sign * (others[0] - score), np.nan_to_num(abs(judge.perfect - others[0]))
    predicted, elsewhere = judge.mean_prediction(part), judge.score_without(part)
    least_error, least_bias = truth.objective.least_differences(judge.spread, predicted)
    # Both must show it: the other levels one by one, and their rows together, which the page gives.
    shortfall = min(shortfall, metric.sign * (elsewhere - score))
    extra_error = shortfall / max(error, 1e-12) if shortfall > least_error * max(error, 1e-12) else 0.0
    if extra_error and metric.is_relative and judge.errs_less(part):
        extra_error = 0.0
    is_worse = extra_error and shortfall > t_value(part.blocks, tail) * gap_errors[0]
    t = t_value(part.blocks, tail / 2)
    is_biased = abs(bias) > max(t * errors[1], least_bias)
    is_biased &= np.sign(bias) * (bias - others[1]) > t * gap_errors[1]  # An overall bias is named once.
    is_worse, is_biased = (bool(part.is_testable and each) for each in (is_worse, is_biased))
    margin = float(np.nan_to_num(t_value(part.blocks) * errors[1]))
    return Slice(
        column,
        value,
        rows,
        score,
        low,
        high,
        elsewhere,
        bias,
        is_worse,
        is_biased,
        predicted,
        margin,
        float(extra_error),
    )


def worsened_slices(old: Predicted, new: Predicted) -> list[Worsened]:
    """Return them, the largest first. A level that is new is compared with all the old rows."""
    if not (len(old.features) and len(new.features)):
        return []
    before, now = _Judge(old), _Judge(new)
    pairs = []
    for name, values in new.features.items():
        both = pd.concat([old.features[name], values], ignore_index=True)
        levels = levels_of(
            both.astype("category") if is_category(values) else both, _COMPARED_LEVELS, _RANGES
        )
        old_codes, new_codes = np.split(levels.codes, [len(old.features)])
        for code, value in enumerate(levels.names):
            old_rows, new_rows = np.flatnonzero(old_codes == code), np.flatnonzero(new_codes == code)
            if len(new_rows) >= _MIN_ROWS and (part := now.figures(new_rows)).is_testable:
                earlier = before.figures(old_rows) if len(old_rows) else before.whole
                pairs += [(str(name), value, len(new_rows), earlier, part)] if earlier.is_testable else []
    found, sign = [], old.rows.goal.metric.sign
    for column, value, size, earlier, part in pairs:
        errors = np.hypot(before.at_least_pooled(earlier), now.at_least_pooled(part))
        limits = t_value(min(earlier.blocks, part.blocks), _FALSE_ALARMS / 2 / len(pairs)) * errors
        (old_score, old_bias), (score, bias) = earlier.values.tolist(), part.values.tolist()
        # A loss or a bias that all rows share is named once, and not for each slice.
        loss, shared = sign * (old_score - score), sign * (before.whole.values[0] - now.whole.values[0])
        least_error, least_bias = old.rows.objective.least_differences(
            before.spread, now.mean_prediction(part)
        )
        is_worse = loss - np.fmax(shared, 0) > limits[0] and loss > least_error * max(
            abs(before.perfect - old_score), 1e-12
        )
        own_bias = min(np.sign(bias) * (bias - usual) for usual in (0, old_bias + now.whole.values[1]))
        is_biased = own_bias > max(limits[1], least_bias)
        if is_worse or is_biased:
            found.append(Worsened(column, value, size, score, old_score, bias if is_biased else None))
    return sorted(found, key=lambda each: -each.rows * abs(each.score - each.before))
