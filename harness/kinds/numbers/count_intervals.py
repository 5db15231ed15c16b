"""Prediction intervals for counts: those of a negative binomial distribution around each row's mean."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.kinds.numbers.dispersion import Dispersion
from harness.kinds.numbers.intervals import Intervals
from harness.question.rows import Predicted

_PARTS = 5  # By prediction. The level must hold in each.
_MIN_SCATTER = 0.7  # Of Poisson's variance. Counts that scatter less are no counts of random events.


@dataclass(frozen=True)
class CountRanges:
    dispersion: Dispersion
    level: float

    def around(self, table: pd.DataFrame, predictions: Array) -> Array:
        """Return each new row's low and high end, (rows, 2)."""
        from scipy.stats import nbinom

        means = predictions.ravel().clip(1e-9)
        share = (means / self.dispersion.variances(means)).clip(max=1 - 1e-6)
        counts = nbinom(means * share / (1 - share), share)
        low = counts.ppf((1 - self.level) / 2)
        # What the low end does not use of the share outside is left to the high end.
        high = counts.ppf((self.level + counts.cdf(low - 1)).clip(max=1 - 1e-12))
        return np.column_stack([np.minimum(low, np.floor(means)), np.maximum(high, np.ceil(means))])


class CountIntervals(Intervals):
    def __init__(self, held_out: Predicted) -> None:
        super().__init__(held_out, is_whole=True)
        self._y = (self._predictions + self._residuals).round()

    @staticmethod
    def suit(held_out: Predicted) -> bool:
        squares = (held_out.rows.truth.y - held_out.values) ** 2
        return bool(squares.sum() > _MIN_SCATTER * held_out.values.sum())

    def _fitted(self, level: float, among: Array | slice) -> CountRanges:
        """The level is raised until it holds for low and for high predictions, but for chance."""
        y, means = self._y[among], self._predictions[among]
        found = Dispersion.of(y, means, is_count=True)
        # At a longer exposure, the excess counts for most of the variance, and too little of it would show.
        found = replace(found, excess=found.excess + found.excess_error)
        parts = np.array_split(np.argsort(means, kind="stable"), min(_PARTS, len(y)))
        by_chance = 1.5 * np.sqrt(level * (1 - level) / len(parts[-1]))
        for outside in (1 - level) * 0.8 ** np.arange(12):
            ranges = CountRanges(found, 1 - outside)
            low, high = ranges.around(pd.DataFrame(), means).T
            if min(((low <= y) & (y <= high))[rows].mean() for rows in parts) >= level - by_chance:
                break
        return ranges

    def _final_ranges(self, level: float) -> CountRanges:
        return self._fitted(level, slice(None))

    def _held_out_ends(self, level: float, others: Array, own: Array) -> Array:
        return self._fitted(level, others).around(pd.DataFrame(), self._predictions[own])
