"""The history of every series, as arrays with a line for each."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from harness.base.arrays import Array

KEPT_STEPS = 2_048  # Of each series, the most that a model keeps, unless its seasons need more.
PANEL = "panel"  # The key of `DataFrame.attrs` under which a forecast's features bring their history.


@dataclass(frozen=True, eq=False)
class Panel:
    """A *place* is a column of the arrays. Every series' history ends at the same place."""

    values: Array  # The target, (series, places); NaN where it is not known.
    starts: Array  # The clock's step at place 0, (series,). They differ if the series end at different times.
    names: Array  # The cells that tell the series apart, (series, columns).
    horizon: int
    season: int = 1  # In steps: that of the baseline, and of MASE.
    columns: dict[str, Array] = field(default_factory=dict)  # Others that change with time, as `values`.
    known: tuple[str, ...] = ()  # Those of the columns whose future is known.
    # The sum and the number of the absolute seasonal differences that were cut off, (2, series).
    earlier: Array | None = None

    def __deepcopy__(self, memo: Any) -> "Panel":
        return self  # pandas copies `attrs` in every operation.

    @cached_property
    def firsts(self) -> Array:
        """The place of each series' first value; past the last place if it has none."""
        has_value = ~np.isnan(self.values)
        return np.asarray(np.where(has_value.any(axis=1), has_value.argmax(axis=1), has_value.shape[1]))

    @cached_property
    def lasts(self) -> Array:
        """The place of each series' last value; -1 if it has none."""
        has_value = ~np.isnan(self.values)
        lasts = has_value.shape[1] - 1 - has_value[:, ::-1].argmax(axis=1)
        return np.asarray(np.where(has_value.any(axis=1), lasts, -1))

    def differences(self) -> Array:
        """Return the running sum and number of the absolute seasonal differences, (2, series, places)."""
        season, sums = self.season, np.zeros((2, *self.values.shape))
        np.subtract(self.values[:, season:], self.values[:, :-season], out=sums[0, :, season:])
        sums[1, :, season:] = ~np.isnan(sums[0, :, season:])
        np.abs(np.nan_to_num(sums, copy=False), out=sums)
        if self.earlier is not None:
            sums[:, :, 0] = self.earlier
        return np.cumsum(sums, axis=2, out=sums)

    def take(self, series: Array) -> "Panel":
        return replace(
            self,
            values=self.values[series],
            starts=self.starts[series],
            names=self.names[series],
            columns={name: each[series] for name, each in self.columns.items()},
            earlier=None if self.earlier is None else self.earlier[:, series],
        )

    def latest(self, places: int) -> "Panel":
        """Return only so many last places."""
        cut = self.values.shape[1] - places
        if cut <= 0:
            return self
        return replace(
            self,
            values=self.values[:, cut:].copy(),
            starts=self.starts + cut,
            columns={name: each[:, cut:].copy() for name, each in self.columns.items()},
            earlier=self.differences()[:, :, cut + self.season - 1].copy(),
        )

    def grown(self, places: int, starts: Array, names: Array) -> "Panel":
        """Return a copy that has so many places, and a new series for each of these starts and names."""

        def padded(array: Array) -> Array:
            result = np.full((len(array) + len(starts), places), np.nan, array.dtype)
            result[: len(array), : array.shape[1]] = array[:, :places]
            return result

        return replace(
            self,
            values=padded(self.values),
            starts=np.r_[self.starts, starts],
            names=np.vstack([self.names, names]),
            columns={name: padded(each) for name, each in self.columns.items()},
            earlier=None if self.earlier is None else np.pad(self.earlier, [(0, 0), (0, len(starts))]),
        )


def at(array: Array, series: Array, places: Array) -> Array:
    """Return the array's values, and NaN for a place before its first. The indices broadcast."""
    return np.where(places >= 0, array[series, places.clip(0)], np.nan)


def filled_forward(array: Array) -> Array:
    """Return it, (lines, places), with each gap given the last value before it."""
    latest = np.where(np.isnan(array), 0, np.arange(array.shape[1], dtype=np.int32))
    return np.take_along_axis(array, np.maximum.accumulate(latest, axis=1), axis=1)


def mean_of(array: Array, axis: int = -1, weights: Array | float = 1.0) -> Array:
    """Return the weighted mean of the values that are there; NaN if there is none."""
    is_there = ~np.isnan(array)
    with np.errstate(all="ignore"):
        return np.asarray((np.where(is_there, array, 0) * weights).sum(axis) / (is_there * weights).sum(axis))
