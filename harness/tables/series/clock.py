"""The steps of a regular series: finding them in a column of times, and counting in them."""

from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from typing import Literal

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count

_HOUR, _DAY, _WEEK = 3_600, 86_400, 604_800
_MONDAY = 4 * _DAY  # The first after 1970 began.
_CLOCK_CHANGE = 2 * _HOUR  # It cannot shorten a day by more.
_LAST_DAY = 31
_TOLERANCE = 0.3  # In steps. A weekly figure may be dated a day late.
_MAX_SLOTS, _MAX_SEASON = 2_016, 1_440  # A week of five minutes; a day of minutes.
_BY_CHANCE = 0.01  # How likely it may be that a part of the week has no rows by chance.
# Dates that are written as numbers, by their format.
_ISO_WEEKS = "%G%V"
_DIGITS = {"%Y%m%d": (19000101, 21001231), "%Y%m": (190001, 210012), _ISO_WEEKS: (190001, 210053)}
_NAMES = {
    "months": {12: "year", 3: "quarter", 1: "month"},
    "days": {7: "week", 1: "day"},
    "seconds": {_HOUR: "hour", 60: "minute", 1: "second"},
}


@dataclass(frozen=True)
class Clock:
    """Step n lies `zero + n * size` units from the start of 1970, if no part of the week is skipped."""

    unit: Literal["months", "days", "seconds", "number"]
    size: float
    zero: float
    slots: tuple[int, ...] = ()  # If some are skipped, the steps of a week that exist, from Monday's first.
    day: int = 1  # Of the month.
    time_of_day: int = 0  # In seconds, for steps of a day or more.
    offset: int | None = None  # From UTC, in seconds, if the times were written with one.
    zone: str = ""  # The name of their time zone, if the table had one.
    on_weekdays: bool = False  # A month's date moves off a weekend.
    digits: str = ""  # The format of dates that were written as numbers.

    @property
    def name(self) -> str:
        """What one step is, such as "day" or "15 minutes"."""
        if self.unit == "number":
            return "step"
        size, noun = next((size, noun) for size, noun in _NAMES[self.unit].items() if self.size % size == 0)
        if self.unit == "days" and self.slots:
            return "working day"
        return noun if self.size == size else count(int(self.size // size), noun)

    def span(self, steps: int) -> str:
        return count(steps, self.name) if self.name[0].isalpha() else f"{count(steps, 'step')} of {self.name}"

    @property
    def seasons(self) -> list[int]:
        """The calendar's cycles in steps, the shortest first."""
        if self.unit == "number":  # Years with decimals.
            cycles = [each for each in (4, 12, 52) if abs(each * self.size - 1) < 0.01]
            return cycles if 1000 < self.zero < 2200 else []
        if self.unit == "months":
            lengths = [12 / self.size]
        elif self.unit == "days":
            week = len(self.slots) or 7 / self.size
            lengths = [week, 52 * week]
        else:
            week = len(self.slots) or _WEEK / self.size
            days = len({slot * self.size // _DAY for slot in self.slots}) or 7
            lengths = (
                [week / days, week] if week / days <= _MAX_SEASON else [60 / self.size, _HOUR / self.size]
            )
        return [round(each) for each in lengths if each > 1.5 and abs(each - round(each)) < 1e-6]

    @property
    def _per_week(self) -> int:
        return round((7 if self.unit == "days" else _WEEK) / self.size)

    def _units(self, times: pd.Series) -> Array:
        if self.unit == "number":
            return times.to_numpy(float)
        seconds = _seconds(_from_digits(times, self.digits) if self.digits else times) + (self.offset or 0)
        if self.unit == "seconds":
            return seconds
        days = (
            np.floor(seconds / _DAY) if self.offset is None else np.round((seconds - self.time_of_day) / _DAY)
        )
        if self.unit == "days":
            return np.asarray(days)
        months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(float)
        return np.where(np.isnan(days), np.nan, months)

    def steps(self, times: pd.Series) -> Array:
        """Return each time's step, (rows,); NaN if it lies between two steps."""
        exact = (self._units(times) - self.zero) / self.size
        steps = np.where(np.abs(exact - exact.round()) <= _TOLERANCE, exact.round(), np.nan)
        if not self.slots:
            return steps
        weeks, slots = np.divmod(steps, self._per_week)
        places = pd.Index(self.slots, float).get_indexer(pd.Index(slots))
        return np.where(places >= 0, weeks * len(self.slots) + places, np.nan)

    def moments(self, steps: Array) -> pd.DatetimeIndex:
        """Return the steps' local times."""
        if self.slots:
            weeks, places = np.divmod(steps.astype(int), len(self.slots))
            steps = weeks * self._per_week + np.array(self.slots)[places]
        units = (self.zero + steps * self.size).round().astype(np.int64)
        if self.unit == "seconds":
            return pd.DatetimeIndex(units.astype("datetime64[s]")).as_unit("us")
        days = units.astype("datetime64[D]")
        if self.unit == "months":
            first, after = (
                each.astype("datetime64[M]").astype("datetime64[D]") for each in (units, units + 1)
            )
            days = np.minimum(first + np.timedelta64(self.day - 1, "D"), after - np.timedelta64(1, "D"))
        if self.on_weekdays:
            days = np.busday_offset(days, 0, "preceding" if self.day > _LAST_DAY / 2 else "following")
        return pd.DatetimeIndex(days + np.timedelta64(self.time_of_day, "s")).as_unit("us")

    def times(self, steps: Array) -> pd.Index:
        """Return the steps in the type that the table has its times in."""
        if self.unit == "number":
            numbers = (self.zero + steps * self.size).round(6)
            is_whole = self.zero % 1 == self.size % 1 == 0
            return pd.Index(numbers.astype(np.int64) if is_whole else numbers)
        moments = self.moments(steps)
        if self.digits:
            return moments.strftime(self.digits).astype(np.int64)
        if self.zone and self.unit != "seconds":
            return moments.tz_localize(self.zone, np.ones(len(steps), bool), "shift_forward")
        if self.offset is None:
            return moments
        moments = moments.tz_localize(timezone(timedelta(seconds=self.offset)))
        return moments.tz_convert(self.zone) if self.zone else moments

    def with_offset(self, offset: int | None) -> "Clock":
        """Return the clock that writes the same steps with this offset, if it has one and no named zone."""
        if offset is None or self.offset is None or self.zone or abs(offset - self.offset) > _CLOCK_CHANGE:
            return self
        moved = offset - self.offset if self.unit == "seconds" else 0
        return replace(self, offset=offset, zero=self.zero + moved)

    def text(self, step: float) -> str:
        time = self.times(np.array([step]))[0]
        if not isinstance(time, pd.Timestamp):
            return f"{time:.10g}"
        return str(time if self.unit == "seconds" else time.date())


def _seconds(times: pd.Series) -> Array:
    return np.asarray((times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _from_digits(numbers: pd.Series, form: str) -> pd.Series:
    codes, distinct = pd.factorize(numbers)
    texts = pd.Index([f"{each:.0f}" for each in distinct])
    if form == _ISO_WEEKS:  # A week stands for its Monday.
        texts, form = texts + "1", form + "%u"
    dates = pd.to_datetime(texts, format=form, errors="coerce")
    return pd.Series(dates.array.take(codes, allow_fill=True))


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def find_clock(times: pd.Series, series: Array, offset: int | None = None) -> Clock | None:
    """Return the usual step between a series' rows, or None if no series has two times.

    `times` are dates in UTC or numbers, and `series` each row's code.
    """
    some = pd.DataFrame({"series": series, "time": times.to_numpy()})[series < 200].dropna().drop_duplicates()
    some = some.sort_values(["series", "time"])
    follows = np.diff(some["series"]) == 0
    if not follows.any():
        return None
    times = some["time"]

    def fitted(clock: Clock) -> Clock:
        units = clock._units(times)
        size = _commonest(np.diff(units)[follows].round(6)) or 1
        return replace(clock, size=size, zero=_commonest(units % size))

    digits = _digits_of(times)
    if times.dtype.kind != "M" and not digits:
        return None if _are_weeks(times) else _of_numbers(times.to_numpy(float), follows)
    clock = fitted(Clock("seconds", 1, 0, offset=offset, digits=digits))
    if clock.size < _DAY - _CLOCK_CHANGE:
        return _with_slots(clock, times) if clock.size % 1 == 0 else None
    time_of_day = int(clock._units(times).max() % _DAY)  # The offset is that of the latest time.
    clock = fitted(replace(clock, unit="days", time_of_day=time_of_day))
    days = clock._units(times)
    is_by_weeks = (np.diff(days)[follows] % 7 == 0).mean() > 0.9
    if clock.size < 28 or is_by_weeks:
        return _with_slots(clock, times)
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    day = _LAST_DAY if dates.is_month_end.mean() > 0.5 else int(_commonest(dates.day.to_numpy()))
    on_weekdays = dates.nunique() >= 12 and dates.day_of_week.max() < 5
    return fitted(replace(clock, unit="months", day=day, on_weekdays=bool(on_weekdays)))


def _of_numbers(numbers: Array, follows: Array) -> Clock:
    gaps = np.diff(numbers)[follows]
    size, zero = _commonest(gaps.round(6)) or float(np.median(gaps)), float(numbers.min())
    if size % 1:  # Twelfths are written with few decimals.
        size = float(gaps.sum() / (gaps / size).round().sum())
    if size < 1 and abs(size * (parts := round(1 / size)) - 1) < 0.005:
        size, snapped = 1 / parts, round(zero * parts) / parts
        zero = snapped if abs(snapped - zero) < 0.1 * size else zero
    return Clock("number", size, zero)


def _are_weeks(numbers: pd.Series) -> bool:
    """Whether they are years with a week's number, as 202451 is."""
    is_in_range = numbers.between(*_DIGITS[_ISO_WEEKS]).all() and (numbers % 100 <= 53).all()
    return bool(is_in_range and (numbers // 100).nunique() > 1)


def _digits_of(times: pd.Series) -> str:
    if times.dtype.kind == "M" or (times % 1 != 0).any():
        return ""
    for form, (low, high) in _DIGITS.items():
        is_possible = _are_weeks(times) if form == _ISO_WEEKS else times.between(low, high).all()
        if is_possible and _from_digits(times, form).notna().all():
            return form
    return ""


def _with_slots(clock: Clock, times: pd.Series) -> Clock:
    """Return it without the parts of the week that never have a row, such as weekends or nights."""
    week, monday = (7, _MONDAY / _DAY) if clock.unit == "days" else (_WEEK, _MONDAY)
    if week % clock.size or not 1 < clock._per_week <= _MAX_SLOTS:
        return clock
    weekly = replace(clock, zero=monday + (clock.zero - monday) % clock.size)
    steps = np.unique(weekly.steps(times))
    steps = steps[~np.isnan(steps)]
    slots, weeks = np.unique(steps % clock._per_week), (np.ptp(steps) + 1) / clock._per_week
    missing = max(0.05, 1 - len(steps) / (weeks * len(slots)))
    if len(slots) == clock._per_week or clock._per_week * missing ** np.floor(weeks) > _BY_CHANCE:
        return clock
    return replace(weekly, slots=tuple(slots.astype(int).tolist()))
