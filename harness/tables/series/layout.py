"""Gives each row of a table its series and its step, and refuses rows that have no place of their own."""

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.tables.files.cells import Cells, as_text
from harness.tables.series.clock import Clock
from harness.tables.series.names import name_keys

MAX_CELLS = 30_000_000  # Series times steps.
_SUNDAY, _CHANGING_MONTHS, _LAST_CHANGING_HOUR = 6, (3, 4, 9, 10, 11), 3
_SHOWN = 3
_STRAYS, _STRAY_GAP = 2, 60  # So few last times, so many steps after the rest, are a mistake.


def series_of(cells: Cells, columns: tuple[str, ...]) -> tuple[Array, Array]:
    """Return each row's series, (rows,), and their names as first written, (series, columns)."""
    codes, parts = np.zeros(len(cells.frame), np.int64), []
    for name in columns:
        values = cells.frame[cells.find(name)]
        own, distinct = pd.factorize(values)
        if (own < 0).any():
            place = cells.place(values.index[int(own.argmin())], name)
            raise InputError(
                f"{place}: every row needs the name of its series. Fill it in, or remove the row."
            )
        texts = as_text(pd.Series(distinct)).to_numpy(object)
        same = pd.factorize(np.array([key for (key,) in name_keys(texts[:, None])], object))[0]
        codes = pd.factorize(codes * len(texts) + same[own])[0]
        parts.append((texts, own))
    firsts = np.zeros(codes.max() + 1, np.int64)
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    names = np.array([texts[own[firsts]] for texts, own in parts], object).reshape(len(parts), len(firsts))
    return codes, names.T


def steps_of(clock: Clock, times: pd.Series, cells: Cells, name: str) -> Array:
    steps = clock.steps(times)
    if (is_off := np.isnan(steps)).any():
        line = times.index[int(is_off.argmax())]
        if pd.isna(times[line]):
            raise InputError(
                f"{cells.place(line, name)}: every row needs a time. Fill it in, or remove the row."
            )
        raise InputError(
            f"{cells.place(line, name)}: {str(cells.frame[cells.find(name)][line])!r} lies between two "
            f"steps of the series, whose usual step is {clock.span(1).removeprefix('1 step of ')} "
            f"({count(int(is_off.sum()), 'such row')}). A forecast needs regular steps. Correct the times, "
            "or add the rows up by day or by month."
        )
    return steps.astype(np.int64)


def refuse_stray_time(cells: Cells, name: str, steps: Array, horizon: int, has_start: bool = False) -> None:
    """A mistyped year would move the end of the history. With `has_start`, step 0 ends an earlier one."""
    distinct = np.unique(np.r_[0, steps] if has_start else pd.unique(steps))
    gaps = np.diff(distinct)[-_STRAYS:]
    if (has_start or len(distinct) > 5 * _STRAYS) and gaps.max(initial=0) > max(_STRAY_GAP, 3 * horizon):
        line = cells.frame.index[int(steps.argmax())]
        raise InputError(
            f"{cells.place(line, name)}: {str(cells.frame[cells.find(name)][line])!r} is {gaps.max():,} "
            "steps after the rest of the history. If it is mistyped, correct it. If not, add the rows in "
            "between."
        )


def ends_of(series: Array, steps: Array, clock: Clock) -> tuple[Array, bool]:
    """Return each series' last step, and whether most series end together, give or take a season."""
    lasts = np.full(series.max() + 1, steps.min())
    np.maximum.at(lasts, series, steps)
    return lasts, bool(np.median(lasts.max() - lasts) < max([3, *clock.seasons[:1]]))


def places_of(series: Array, steps: Array, clock: Clock, source: str) -> tuple[Array, Array, bool]:
    """Return each row's place in a panel, each series' step at place 0, and whether they end together."""
    lasts, is_aligned = ends_of(series, steps, clock)
    ends = np.full(len(lasts), lasts.max()) if is_aligned else lasts
    starts = ends - (ends[series] - steps).max()
    refuse_past_limit(len(starts), int(ends[0] - starts[0] + 1), clock, source)
    return steps - starts[series], starts, is_aligned


def refuse_past_limit(series: int, places: int, clock: Clock, source: str) -> None:
    if series * places > MAX_CELLS:
        raise InputError(
            f"{source} makes {series:,} series of up to {clock.span(places)}, past the limit of "
            f"{MAX_CELLS:,} steps in all. Look for a mistyped date, or leave out the oldest rows."
        )


def repeats_of(series: Array, steps: Array) -> Array:
    """Return which rows share their series and step with another."""
    return np.asarray(pd.Index(series * (np.ptp(steps) + 1) + steps - steps.min()).duplicated(keep=False))


def are_clock_changes(clock: Clock, series: Array, steps: Array) -> bool:
    """Whether these repeated steps are all pairs in the small hours of a Sunday when clocks can go back."""
    if clock.unit != "seconds" or clock.offset is not None:
        return False
    moments, sizes = clock.moments(steps), np.unique([series, steps], axis=1, return_counts=True)[1]
    is_then = (moments.day_of_week == _SUNDAY) & moments.month.isin(_CHANGING_MONTHS)
    return bool((is_then & (moments.hour <= _LAST_CHANGING_HOUR)).all() and sizes.max() == 2)


def refuse_repeats(
    cells: Cells, columns: tuple[str, ...], clock: Clock, series: Array, steps: Array, remedy: str = ""
) -> Array:
    """Return which rows are in the hour that repeats when clocks go back. Any other repeat is an error."""
    rows = np.flatnonzero(is_repeated := repeats_of(series, steps))
    if not len(rows) or are_clock_changes(clock, series[rows], steps[rows]):
        return is_repeated
    examples = []
    for first in (
        pd.DataFrame({"series": series[rows], "step": steps[rows]}, rows).drop_duplicates().index[:_SHOWN]
    ):
        alike = rows[(series[rows] == series[first]) & (steps[rows] == steps[first])]
        names = [f"{name} {str(cells.frame[cells.find(name)].iloc[first])!r}" for name in columns]
        lines = listing(map(cells.line, cells.frame.index[alike]), _SHOWN)
        examples.append(f"{', '.join([*names, clock.text(steps[first])])} ({lines})")
    raise InputError(
        f"{cells.source} has more than one row for a step of a series, in {count(len(rows), 'row')}: "
        f"{'; '.join(examples)}. {remedy or 'Keep one row for each step, or add them up.'}"
    )
