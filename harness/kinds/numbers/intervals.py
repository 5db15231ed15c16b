"""Conformal prediction intervals for a regression, from one model's out-of-fold residuals.

A second, small model learns the size of the residual from the features. Residuals divided by that size, each
by a model that did not see the row, give a quantile for each side.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.kinds.numbers.dispersion import Dispersion
from harness.model.ranges import Ranges, SizeModel, usual_sizes
from harness.question.rows import Predicted

_PARTS = 4
_POWERS = np.linspace(0, 1.3, 14)  # Of the predicted sizes. At 0 every row gets the same width.
_REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Coverage:
    """How intervals did on held-out rows that played no part in setting their ends."""

    level: float
    covered: float
    widest_quarter: float  # Covered, among the rows with the widest intervals.
    widths: tuple[float, float, float]  # The 10th, 50th and 90th percentiles.


class Intervals:
    def __init__(self, held_out: Predicted, is_whole: bool, follows_mean: bool = False) -> None:
        """With `follows_mean`, a width grows with the prediction past any that the rows have."""
        rows, positions = held_out.rows, held_out.features.index.to_numpy()
        truth = rows.truth.take(positions)
        self._table = held_out.features
        self._predictions = held_out.values[positions].ravel()  # A single quantile is (rows, 1).
        self._in_time = rows.metadata.times is not None
        self._floor = 0 if truth.y.min() >= 0 else -np.inf
        self._is_whole = is_whole
        self._residuals = truth.y - self._predictions
        self._variance = None
        if follows_mean:
            found = Dispersion.of(truth.y, self._predictions, is_count=False)
            self._variance = (found.scale, found.excess)
        sizes = np.abs(self._residuals) / usual_sizes(self._predictions, self._variance)
        self._sizes = sizes / (sizes.mean() or 1) + 0.01
        self._groups = (
            None if rows.metadata.groups is None else rows.metadata.groups[rows.predicted[positions]]
        )
        self._part = truth.block % _PARTS  # A block holds whole groups.
        if rows.metadata.times is not None:
            times = rows.metadata.times[rows.predicted[positions]]
            self._part = np.searchsorted(np.sort(times), times) * _PARTS // len(times)

    def __call__(self, level: float) -> Any:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"The interval's level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if (units := self._units(slice(None))) < _units_needed(level):
            noun = "rows" if self._groups is None else "groups"
            highest = math.floor(1e4 * (units - 1) / (units + 1)) / 1e4
            raise InputError(
                f"A level of {level:g} needs at least {_units_needed(level):,} held-out {noun}, and this run "
                f"has {units:,}. Choose a level of up to {highest:g}."
            )
        return self._final_ranges(level)

    def _held_out_ends(self, level: float, others: Array, own: Array) -> Array:
        return self._ends(self._predictions[own], self._scales[own], self._quantiles(level, others))

    def _final_ranges(self, level: float) -> Any:
        with threadpool_limits(1):
            power = self._cross_fitted[1]
            sizes = self._final if power else None
        return Ranges(
            self._quantiles(level, slice(None)), self._floor, self._is_whole, sizes, power, self._variance
        )

    def coverage(self) -> list[Coverage]:
        """Return it for each usual level that the rows support."""
        found, actual = [], self._predictions + self._residuals
        splits = [(self._others(part), self._part == part) for part in np.unique(self._part)]
        splits = [(others, own) for others, own in splits if others.any()]
        for level in _REPORTED_LEVELS:
            if not splits or min(self._units(others) for others, _ in splits) < _units_needed(level):
                break
            low, high = np.concatenate([self._held_out_ends(level, others, own) for others, own in splits]).T
            y, widths = np.concatenate([actual[own] for _, own in splits]), high - low
            y = y.round() if self._is_whole else y
            hits = (low - 1e-12 * abs(y) <= y) & (y <= high + 1e-12 * abs(y))
            widest = hits[widths >= np.quantile(widths, 0.75) * (1 - 1e-9)].mean()
            least, median, most = np.percentile(widths, [10, 50, 90]).tolist()
            found.append(Coverage(level, float(hits.mean()), float(widest), (least, median, most)))
        return found

    def _others(self, part: int) -> Array:
        return np.asarray(self._part < part if self._in_time else self._part != part)

    def _units(self, among: Array | slice) -> int:
        return len(self._part[among] if self._groups is None else np.unique(self._groups[among]))

    @cached_property
    def _cross_fitted(self) -> tuple[Array, float]:
        """Each row's size by a model of the other parts, or 1; and the power at which those fit best."""
        table, predictions, fitted = self._table, self._predictions, np.ones(len(self._sizes))
        with threadpool_limits(1):
            for part in np.unique(self._part):
                others, own = self._others(part), self._part == part
                if others.sum() >= 30:
                    model = SizeModel(table[others], predictions[others], self._sizes[others])
                    fitted[own] = model.predict(table[own], predictions[own])
        deviances = [np.log(np.mean(self._sizes / fitted**p)) + p * np.log(fitted).mean() for p in _POWERS]
        return fitted, float(_POWERS[np.argmin(deviances)])

    @cached_property
    def _scales(self) -> Array:
        return np.asarray(np.power(*self._cross_fitted) * usual_sizes(self._predictions, self._variance))

    @cached_property
    def _final(self) -> SizeModel:
        return SizeModel(self._table, self._predictions, self._sizes)

    def _quantiles(self, level: float, among: Array | slice) -> Array:
        """Return the scaled residuals at the two ends, (2,). They are never both on one side of 0."""
        if self._in_time and isinstance(among, slice):  # The earliest rows had the least to train on.
            later = self._part > self._part.min()
            among = later if self._units(later) >= 2 * _units_needed(level) else among
        scores = np.sort((self._residuals / self._scales)[among])
        if self._groups is not None:  # A new group may be unlike all of these.
            level *= 1 + 1 / self._units(among)

        def at(share: float) -> Array:
            beyond = max(1, math.floor((len(scores) + 1) * (1 - share) / 2 + 1e-9))
            return np.array([min(scores[beyond - 1], 0), max(scores[-beyond], 0)])

        if self._is_whole:  # Whole ends take in more rows, so a lower level may be enough.
            predictions, y = self._predictions[among], (self._predictions + self._residuals)[among].round()
            for share in min(level, 1) * np.linspace(0.5, 1, 50, endpoint=False):
                low, high = self._ends(predictions, self._scales[among], at(share)).T
                if ((low <= y) & (y <= high)).sum() >= level * (len(y) + 1):
                    return at(share)
        return at(level)

    def _ends(self, predictions: Array, scales: Array, quantiles: Array) -> Array:
        return Ranges(quantiles, self._floor, self._is_whole).ends(predictions, scales)


def _units_needed(level: float) -> int:
    """The least and the greatest of n values hold a new one with probability (n - 1) / (n + 1)."""
    return math.ceil(2 / (1 - level) - 1 - 1e-9)
