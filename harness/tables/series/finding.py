"""Finds out whether a table is plainly a set of regular series, and which columns tell them apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.levels import is_category, row_hashes
from harness.tables.series import layout
from harness.tables.series.clock import Clock, find_clock
from harness.tables.series.seasons import seasons_of

_CANDIDATES, _MOST_COLUMNS, _TRIES = 10, 4, 4
_LEAST_FILLED, _LEAST_LENGTH = 0.8, 12  # The share of a series' steps that have a row; its typical length.


@dataclass(frozen=True)
class Regular:
    columns: tuple[str, ...]
    clock: Clock
    series: Array  # This and `steps` are (rows,).
    steps: Array

    @property
    def length(self) -> int:
        return int(np.median(np.bincount(self.series)))

    def laid_out(self, y: Array) -> Array:
        """Return the values as (series, places)."""
        places = layout.places_of(self.series, self.steps, self.clock, "The table")[0]
        values = np.full((self.series.max() + 1, places.max() + 1), np.nan)
        values[self.series, places] = y
        return values

    def season(self, values: Array) -> int:
        return seasons_of(values, self.clock, self.length, values.shape[1])[0]


def find_regular(times: pd.Series, table: pd.DataFrame, offset: int | None = None) -> Regular | None:
    """`table` has the columns that might tell the series apart."""
    if times.hasnans or times.dtype.kind not in "Mf":
        return None
    for columns in islice(_telling_columns(times, table), _TRIES):
        series = pd.factorize(row_hashes(table[list(columns)]))[0]
        clock = find_clock(times, series, offset)
        steps = clock.steps(times) if clock else np.array([np.nan])
        if clock and not np.isnan(steps).any():
            found = Regular(columns, clock, series, steps.astype(np.int64))
            if _is_plain(found):
                return found
    return None


def _telling_columns(times: pd.Series, table: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Yield the sets of columns that tell the rows of the fullest instants apart, the fewest first."""
    sizes = times.value_counts()
    if len(sizes) < _LEAST_LENGTH:
        return
    if sizes.iloc[0] <= 2:  # An hour comes twice when clocks go back.
        yield ()
    is_sampled = times.isin(sizes.index[:5]).to_numpy()
    sample, instants = table[is_sampled], times[is_sampled].to_numpy()
    names = [
        str(name)
        for name, values in sample.items()
        if (is_category(values) or (values.dtype.kind == "f" and (values % 1 == 0).all()))
        and 1 < values.nunique() <= 1.2 * sizes.iloc[0]
    ]
    names = sorted(names, key=lambda name: sample[name].dtype.kind == "f")[:_CANDIDATES]
    for size in range(1, _MOST_COLUMNS + 1):
        for columns in combinations(names, size):
            hashes = row_hashes(sample[list(columns)])
            is_lasting = len(np.unique(hashes)) <= 1.2 * sizes.iloc[0]
            if is_lasting and pd.DataFrame({"series": hashes, "time": instants}).duplicated().mean() <= 0.2:
                yield columns


def _is_plain(found: Regular) -> bool:
    by_series = pd.Series(found.steps).groupby(found.series)
    spans = by_series.max() - by_series.min() + 1
    is_large = len(spans) * (np.ptp(found.steps) + 1) > layout.MAX_CELLS
    if is_large or found.length < _LEAST_LENGTH or len(found.steps) < _LEAST_FILLED * spans.sum():
        return False
    rows = layout.repeats_of(found.series, found.steps)
    return not rows.any() or layout.are_clock_changes(found.clock, found.series[rows], found.steps[rows])
