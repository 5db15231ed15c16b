"""Names the columns in which new rows differ from the training rows, beyond chance and enough to matter."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.base.errors import count
from harness.stats.clusters import Clusters, DesignEffects
from harness.tables.levels import as_numbers, is_category, number_text

_GROSS = 5  # So many times larger or smaller, a column is more likely misrecorded than changed.
_FALSE_ALARMS = 0.03  # For all columns and tests together.
_TESTS = 3  # At most, for a column.
# The shares of rows that must have moved. A normal column moves 15% by 0.38 standard deviations.
_MIN_MOVED, _MIN_GAPS, _MIN_OUTSIDE = 0.15, 0.1, 0.05
_LEVELS = 10  # A category's commonest, which are compared one by one.
_FAR = 5  # In widths of the training range. So far outside it, one row is enough.
_FAR_DAYS = 30 * 365  # The same for a date, which is expected to move on.


@dataclass
class Wild:
    """A column's few values that lie far outside its training range."""

    rows: int
    first_row: int  # Counted from 1.
    first_value: str
    low: str
    high: str

    def __str__(self) -> str:
        return (
            f"is far outside the training range, {self.low} to {self.high}, in {count(self.rows, 'row')} "
            f"(first: {self.first_value}, row {self.first_row:,})"
        )


class Reference:
    """A random sample of the training rows."""

    def __init__(
        self,
        table: pd.DataFrame,
        advancing: Container[object] = (),
        clusters: Clusters | None = None,
        is_of_series: bool = False,
    ) -> None:
        """Dates, and the `advancing` columns, are expected to move on, so only their gaps count.

        The next steps of series are no sample of their past, so there only empty columns and wild values do.
        """
        self._is_of_series = is_of_series
        self._rows, self._advancing, self._clusters = len(table), advancing, clusters
        self._counts = {name: _counts(values) for name, values in table.items() if is_category(values)}
        numbers = {name: as_numbers(values) for name, values in table.items() if name not in self._counts}
        self._sorted = {name: np.sort(values[~np.isnan(values)]) for name, values in numbers.items()}
        self._alpha = _FALSE_ALARMS / (_TESTS * max(table.shape[1], 1))
        self._limits = {
            name: _plausible_range(self._sorted[name], values.dtype.kind == "M")
            for name, values in table.items()
            if values.dtype.kind == "M" or (values.dtype.kind == "f" and name not in advancing)
        }

    def shifts(
        self, table: pd.DataFrame, wild: dict[str, Wild] | None = None, groups: Array | None = None
    ) -> list[str]:
        """Return a phrase for each column that moved, or has wild values."""
        return [f"{name!r} {change}" for name, change in self.changes(table, wild, groups).items()]

    def changes(
        self, table: pd.DataFrame, wild: dict[str, Wild] | None, groups: Array | None
    ) -> dict[str, str]:
        """Return those by column. If `table` is a sample, `wild` covers all its rows."""
        effects = self._clusters.design_effects(len(table), groups) if self._clusters else {}
        found = (
            (name, next(self._changes(name, values, wild, effects.get(name, (1, 1))), None))
            for name, values in table.items()
            if name in self._counts or name in self._sorted
        )
        return {str(name): change for name, change in found if change}

    def is_misrecorded(self, values: pd.Series) -> bool:
        """Whether a column that has moved is now empty, or of quite another size."""
        if not values.count():
            return True
        old = self._sorted.get(values.name)
        if old is None or not len(old) or values.dtype.kind != "f":
            return False
        now, before = np.abs(values.dropna()).mean(), np.abs(old).mean()
        return bool(max(now, before) > _GROSS * min(now, before))

    def wild(self, table: pd.DataFrame, first_row: int) -> dict[str, Wild]:
        """Return, by column, the values that lie far outside the training range."""
        found = ((name, self._wild(name, values, first_row)) for name, values in table.items())
        return {str(name): each for name, each in found if each}

    def _wild(self, name: object, values: pd.Series, first_row: int) -> Wild | None:
        if name not in self._limits:
            return None
        (low, high), numbers, old = self._limits[name], as_numbers(values), self._sorted[name]
        if not len(rows := np.flatnonzero((numbers < low) | (numbers > high))):
            return None
        if (
            values.dtype.kind == "M"
            and high < np.nanmin(numbers) <= np.nanmax(numbers) < high + 10 * _FAR_DAYS
        ):
            return None  # All the dates have moved on.
        texts = [
            str(np.datetime64(round(x), "D")) if values.dtype.kind == "M" else _text(x)
            for x in (numbers[rows[0]], old[0], old[-1])
        ]
        return Wild(len(rows), first_row + int(rows[0]), *texts)

    def _changes(
        self, name: object, values: pd.Series, wild: dict[str, Wild] | None, effects: DesignEffects
    ) -> Iterator[str]:
        if self._is_of_series:
            yield from self._gross_changes(name, values, wild)
            return
        if name in self._counts:
            old_counts, new_counts = self._counts[name], _counts(values)
            yield from self._gaps(sum(old_counts.values()), sum(new_counts.values()), len(values), effects)
            yield from self._categories(old_counts, new_counts, effects)
            return
        old, new = self._sorted[name], as_numbers(values)
        new = np.sort(new[~np.isnan(new)])
        yield from self._gaps(len(old), len(new), len(values), effects)
        if len(old) and len(new) and values.dtype.kind != "M" and name not in self._advancing:
            for change in self._numbers(old, new, effects):
                yield change if values.dtype.kind == "f" else f"{change}, in characters"
        low, high = self._limits.get(name, (-np.inf, np.inf))
        if wild is None and len(new) and not low <= new[0] <= new[-1] <= high:
            wild = self.wild(values.to_frame(), 1)
        if wild and str(name) in wild:
            yield str(wild[str(name)])

    def _gross_changes(self, name: object, values: pd.Series, wild: dict[str, Wild] | None) -> Iterator[str]:
        filled = sum(self._counts[name].values()) if name in self._counts else len(self._sorted[name])
        if not values.count() and filled > (1 - _MIN_GAPS) * self._rows:
            yield "is empty in every row"
        found = self._wild(name, values, 1)
        if found and (wild is None or found.rows > len(values) / 2):
            yield str(found)
        elif wild and str(name) in wild:
            yield str(wild[str(name)])

    def _differ(
        self, old: int, old_rows: int, new: int, new_rows: int, effects: DesignEffects, tests: int = 1
    ) -> bool:
        """Fisher's exact test of two shares."""
        old, old_rows = (round(each / effects[0]) for each in (old, old_rows))
        new, new_rows = (round(each / effects[1]) for each in (new, new_rows))
        # SciPy's hypergeometric distribution takes a millisecond a call, and long to load.
        found = np.arange(max(0, old + new - old_rows), min(old + new, new_rows) + 1)
        cells = np.array([found, new_rows - found, old + new - found, old_rows - old - new + found])
        logs = -scipy.special.gammaln(cells + 1).sum(axis=0)
        odds = np.exp(logs - logs.max())
        tail = min(odds[found <= new].sum(), odds[found >= new].sum()) / odds.sum()
        return bool(2 * tail * tests < self._alpha)

    def _gaps(self, old_filled: int, new_filled: int, rows: int, effects: DesignEffects) -> Iterator[str]:
        old, new = 1 - old_filled / self._rows, 1 - new_filled / max(rows, 1)
        is_large = abs(new - old) >= _MIN_GAPS or not new_filled
        if rows and is_large and self._differ(old_filled, self._rows, new_filled, rows, effects):
            where = f"{new:.0%} of the rows" if new_filled else "every row"
            yield f"is empty in {where} (in training, {old:.0%})"

    def _categories(self, old: dict[str, int], new: dict[str, int], effects: DesignEffects) -> Iterator[str]:
        sizes = sum(old.values()), sum(new.values())
        if not min(sizes) or (sizes[1] == 1 and old.get(next(iter(new)), 0) > self._alpha * sizes[0]):
            return  # One row of a usual level shows nothing.
        # Chosen on both tables together, so that the choice favours neither.
        names = sorted(old | new, key=lambda name: -old.get(name, 0) - new.get(name, 0))[:_LEVELS]
        counts = np.array([[each.get(name, 0) for name in names] for each in (old, new)])
        counts = np.column_stack([counts, sizes - counts.sum(axis=1)])
        before, now = counts / np.array(sizes)[:, None]
        if np.abs(now - before).sum() / 2 < _MIN_MOVED:
            return
        for n in np.argsort(-np.abs(now - before), kind="stable")[:3]:
            if self._differ(counts[0, n], sizes[0], counts[1, n], sizes[1], effects, len(before)):
                level = repr(names[n]) if n < len(names) else "a rarer level"
                yield f"is {level} in {now[n]:.0%} of the rows (in training, {before[n]:.0%})"

    def _numbers(self, old: Array, new: Array, effects: DesignEffects) -> Iterator[str]:
        """Both are sorted."""
        outside = len(new) - int(np.searchsorted(new, old[-1], "right") - np.searchsorted(new, old[0]))
        if not outside and 2 * np.exp(-2 * len(new)) >= self._alpha:  # Too few rows for any test to pass.
            return
        steps = min(old, new, key=len)  # The greatest distance lies at a step of either.
        points = [
            (np.searchsorted(old, steps, side), np.searchsorted(new, steps, side))
            for side in ("left", "right")
        ]
        distance = max(np.abs(a / len(old) - b / len(new)).max() for a, b in points)
        # The Kolmogorov-Smirnov test, by a bound that holds for any number of rows and with ties.
        chance = 2 * np.exp(-2 * distance**2 / (effects[0] / len(old) + effects[1] / len(new)))
        middle, width = new[len(new) // 2], old[-1] - old[0]
        is_far = width > 0 and max(middle - old[-1], old[0] - middle) > _FAR * width
        if is_far or (distance >= _MIN_MOVED and chance < self._alpha):
            yield _moved(old, new)
        if outside >= _MIN_OUTSIDE * len(new) and self._differ(
            round(2 * effects[0]), len(old), outside, len(new), effects
        ):
            ends = f"{_text(old[0])} to {_text(old[-1])}"
            yield f"is outside the training range, {ends}, in {outside / len(new):.0%} of the rows"


def _plausible_range(old: Array, is_date: bool) -> tuple[float, float]:
    """Return the values past which one row alone is suspect. `old` is sorted."""
    if len(distinct := np.unique(old)) < 2:
        return -np.inf, np.inf
    low, tenth, middle, ninetieth, high = np.interp(
        np.array([0, 0.1, 0.5, 0.9, 1]) * (len(distinct) - 1), np.arange(len(distinct)), distinct
    )
    far = max(_FAR * (high - low), _FAR_DAYS if is_date else 0)
    # A long tail will go on past its largest value so far. A normal column's ratio is about 3.
    below, above = (
        max(1, (end - middle) / (near - middle) / 3) for end, near in ((low, tenth), (high, ninetieth))
    )
    if is_date:
        return low - min(far, 2 * _FAR_DAYS), high + min(far, 2 * _FAR_DAYS)
    lowest = low - far * below
    # Where nothing was negative, a code such as -200 need not lie as far out.
    return max(lowest, min(0, low - (ninetieth - low) / 2)) if low >= 0 and len(
        old
    ) >= 50 else lowest, high + far * above


def _counts(values: pd.Series) -> dict[str, int]:
    column = cast(pd.Categorical, values.array)
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories)).tolist()
    return {level: rows for level, rows in zip(column.categories.tolist(), counts, strict=True) if rows}


def _moved(old: Array, new: Array) -> str:
    before, now = (np.quantile(each, [0.1, 0.5, 0.9]) for each in (old, new))
    with np.errstate(all="ignore"):
        ratio, spread = np.abs(new).mean() / np.abs(old).mean(), new.std() / old.std()
        shift = (new.mean() - old.mean()) / old.std()
    how = "has another distribution"
    if abs(shift) >= 0.25:
        how = "is higher" if shift > 0 else "is lower"
    elif not 0.8 < spread < 1.25:
        how = "varies more" if spread > 1 else "varies less"
    if 0 < ratio < np.inf and abs(np.log(ratio)) > 0.4 and (len(new) < 20 or 0.7 < spread / ratio < 1.4):
        how = f"is about {number_text(ratio, 2)} times its usual size, perhaps in other units"
    digits = next((n for n in range(3, 17) if _text(new.mean(), n) != _text(old.mean(), n)), 3)
    ends = [f"{_text(each[0], digits)} to {_text(each[2], digits)}" for each in (now, before)]
    here, then = (
        _text(each.mean(), digits) + ("" if ends[0] == ends[1] or len(new) == 1 else f", mostly {span}")
        for each, span in zip((new, old), ends, strict=True)
    )
    return f"{how} (mean {here}; in training {then})"


def _text(value: float, digits: int = 3) -> str:
    """A number of four digits may be a year, and gets no comma."""
    return (
        f"{value:,.0f}" if max(1e4, 10 ** (digits - 1)) <= abs(value) < 1e15 else number_text(value, digits)
    )
