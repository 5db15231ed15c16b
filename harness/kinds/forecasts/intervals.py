"""Conformal intervals for each step of a forecast, from one model's held-out residuals.

A residual is divided by its series' spread, and by the usual size at its step. That leaves one quantile for
each side.
"""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.kinds.forecasts.errors import independent_rows, sizes_by_step
from harness.model.ranges import Ranges
from harness.question.forecast_rows import SPREAD, STEP, Parts

_REPORTED_LEVELS = (0.5, 0.8, 0.9, 0.95)
_PARTS = 5  # In checking the coverage, so many stretches of origins are each left out.
_NEW_ORIGIN = 0.6  # The share of the misses that is given up for that, over the number of past ones.
_FORECASTS_FOR_A_BEND = 30  # With fewer, the size is a plain power of the step.


@dataclass(frozen=True)
class Coverage:
    """The shares of true values inside intervals whose ends were set on other origins."""

    level: float
    covered: float
    first_step: float
    last_step: float


@dataclass(frozen=True)
class StepRanges(Ranges):
    by_step: Array = field(kw_only=True)  # The usual size of a residual in spreads, (horizon,).

    def around(self, table: pd.DataFrame, predictions: Array) -> Array:
        return self.for_rows(predictions, table[SPREAD].to_numpy(), table[STEP].to_numpy())

    def for_rows(self, predictions: Array, spreads: Array, steps: Array) -> Array:
        sizes = self.by_step[np.minimum(steps.astype(int), len(self.by_step)) - 1]
        return self.ends(predictions, spreads * sizes)


class StepIntervals:
    def __init__(
        self, parts: Parts, predictions: Array, windows: Array, non_negative: bool, is_count: bool
    ) -> None:
        self._parts, self._predictions, self._windows = parts, predictions, windows
        self._floor, self._is_count = 0 if non_negative else -np.inf, is_count

    def __call__(self, level: float) -> StepRanges:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"The interval's level must lie between 0 and 1, such as 0.9, not {level!r}.")
        rows = len(self._predictions)
        if (1 - level) * (rows + 1) < 2 - 1e-9:
            raise InputError(
                f"A level of {level:g} needs more held-out steps than this run's {rows:,}. Choose a level "
                f"of up to {np.floor(1e3 * (rows - 1) / (rows + 1)) / 1e3:g}."
            )
        return self._ranges(level, np.ones(rows, bool))

    def _ranges(self, level: float, among: Array) -> StepRanges:
        parts, predictions = Parts(*(each[among] for each in self._parts)), self._predictions[among]
        residuals = (parts.actual - predictions) / parts.spread
        steps, logs = sizes_by_step(residuals, parts.step)
        degree = min(len(steps) - 1, 1 if len(residuals) < _FORECASTS_FOR_A_BEND * len(steps) else 3)
        curve = np.polynomial.Polynomial.fit(np.log(steps), logs, degree, domain=[0, np.log(steps[-1]) + 1])
        by_step = np.exp(curve(np.log(np.arange(1, steps[-1] + 1))))
        scores = residuals / by_step[parts.step.astype(int) - 1]
        windows = self._windows[among]
        # The next origin may be harder than any of a few past ones.
        wanted = level + level / independent_rows(parts, windows)
        wanted = min(1.0, wanted + (1 - level) * _NEW_ORIGIN / len(np.unique(windows)))
        # Zeros and whole numbers that lie on an end are inside, so a lower level may be enough.
        for share in np.linspace(wanted / 2, wanted, 40):
            low, high = np.quantile(scores, [(1 - share) / 2, (1 + share) / 2])
            ranges = StepRanges(
                np.array([min(low, 0), max(high, 0)]), self._floor, self._is_count, by_step=by_step
            )
            if _are_inside(ranges, parts, predictions).mean() >= wanted:
                break
        return ranges

    def coverage(self) -> list[Coverage]:
        part = self._windows * min(_PARTS, self._windows.max() + 1) // (self._windows.max() + 1)
        found, steps = [], self._parts.step
        for level in (each for each in _REPORTED_LEVELS if (1 - each) * len(steps) >= 4):
            hits = np.zeros(len(steps), bool)
            for own in (part == each for each in np.unique(part)):
                parts = Parts(*(each[own] for each in self._parts))
                hits[own] = _are_inside(self._ranges(level, ~own), parts, self._predictions[own])
            shares = (hits[rows].mean() for rows in (steps > 0, steps == steps.min(), steps == steps.max()))
            found.append(Coverage(level, *map(float, shares)))
        return found


def _are_inside(ranges: StepRanges, parts: Parts, predictions: Array) -> Array:
    low, high = ranges.for_rows(predictions, parts.spread, parts.step).T
    return np.asarray((low <= parts.actual) & (parts.actual <= high))
