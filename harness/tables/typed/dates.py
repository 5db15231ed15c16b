"""Reads dates, and refuses to guess between day-first and month-first."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.tables.files.cells import GAP_WORDS, Cells, as_text, even_sample, without_gap_words

_TIME = r"(?P<time>[T ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = re.compile(r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|(?:19|20)\d\d-(?:0\d|1[012]))" + _TIME, re.I)
_YEAR_LAST = re.compile(
    r"(?P<first>\d{1,2})(?P<mark>[-/.])(?P<second>\d{1,2})(?P=mark)(?P<year>\d{4}|\d\d)" + _TIME, re.I
)
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[- ]{_MONTH}[-, ]+(?P<year>(?:\d\d){{1,2}})"
    rf"|{_MONTH} (?:{_DAY},? )?\d{{4}})" + _TIME,
    re.I,
)
_QUARTER = r"(?i)^(?:(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4}))$"
_YEAR_AND_MONTH = rf"(?i)^(\d{{4}})[- ]({_MONTH})$"
_CLOCK = r"\d:\d\d"
_ZONE = r"(\d:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
# Databases write the first or last date that they can hold for "not yet" and "never".
FIRST_PLACEHOLDERS, LAST_PLACEHOLDER = ("0000", "0001", "1753"), "2999"  # Any later year is one too.
_NO_YEAR = rf"(?:{'|'.join(FIRST_PLACEHOLDERS)}|{LAST_PLACEHOLDER}|[3-9]\d{{3}})"
_NO_DATE = rf"{_NO_YEAR}[-/.]\d|\d\d?[-/.]\d\d?[-/.]{_NO_YEAR}\b"
# From 1973 on, and before 1967, a count of milliseconds is no other kind of number for a date.
_MILLISECONDS = r"-?\d{12,13}"
SERIAL = "serial"  # In place of an order of day and month: numbers count days, as a spreadsheet's do.
PERIODS = "periods"  # In its place too: quarters or months, with the year first.
_SERIAL_NUMBER, _SERIAL_ZERO = r"\d{1,5}([.,]\d+)?", pd.Timestamp("1899-12-30")
_POSIX_MIDDLE_YEAR = 2019  # Two-digit years then run from 1969 to 2068.


@dataclass(frozen=True)
class DateStyle:
    """What the training cells showed of a column's dates."""

    middle_year: int  # A two-digit year is the one nearest to this.
    zone: str | None  # The commonest offset from UTC; "" if none is written, and None if that is not known.


def holds_dates(values: pd.Series) -> bool:
    sample = [cell for cell in even_sample(values, 200).tolist() if cell.lower() not in GAP_WORDS]
    return any(map(_is_date, sample[:25])) and sum(map(_is_date, sample)) >= 0.9 * len(sample)


def holds_periods(values: pd.Series) -> bool:
    """Whether the cells are written as 2024 Q1 or 2024 Jan. Only a time column is read as dates for that."""
    sample = even_sample(values, 200)
    return bool((sample.str.match(_QUARTER) | sample.str.match(_YEAR_AND_MONTH)).mean() >= 0.9)


def _periods_as_dates(texts: pd.Series) -> pd.Series:
    def first_day(found: re.Match[str]) -> str:
        return f"{found[1] or found[4]}-{3 * int(found[2] or found[3]) - 2:02}-01"

    texts = texts.map(lambda cell: re.sub(_QUARTER, first_day, cell)).astype(texts.dtype)
    return texts.str.replace(_YEAR_AND_MONTH, r"\2 \1", regex=True)


def offset_in(cell: str) -> int | None:
    """Return the seconds by which a written time is ahead of UTC, if it says."""
    found = re.search(_ZONE, cell, re.I)
    if not found:
        return None
    digits = re.sub(r"\D", "", found[2]).ljust(4, "0")
    return (-1 if found[2][0] == "-" else 1) * (3_600 * int(digits[:2]) + 60 * int(digits[2:]))


def _is_date(cell: str) -> bool:
    parts = _YEAR_LAST.fullmatch(cell)
    if parts:
        small, large = sorted([int(parts["first"]), int(parts["second"])])
        return 1 <= small <= 12 and large <= 31
    return bool(_YEAR_FIRST.fullmatch(cell) or _NAMED.fullmatch(cell))


def date_order(cells: Cells, name: str, usual: str | None) -> str | None:
    """'day-first' or 'month-first', as the column proves or else as `usual`; None if it has no such dates."""
    values = as_text(cells.frame[name]).dropna()
    values = values[values.str.match(r"\d{1,2}[-/.]\d")].drop_duplicates()
    found = {
        line: parts
        for line, cell in zip(values.index, values, strict=True)
        if (parts := _YEAR_LAST.fullmatch(cell))
    }
    proofs = {
        "day-first" if int(parts["first"]) > 12 else "month-first": line
        for line, parts in found.items()
        if _is_date(parts[0]) and max(int(parts["first"]), int(parts["second"])) > 12
    }
    if len(proofs) > 1:
        day, month = proofs["day-first"], proofs["month-first"]
        raise InputError(
            f"{cells.place(day, name)}: {values[day]!r} has the day first, but {values[month]!r} on "
            f"{cells.line(month)} has the month first. Write the dates one way, best as YYYY-MM-DD."
        )
    if proofs or usual:
        return next(iter(proofs), usual)
    for line, parts in found.items():
        if parts["mark"] != "." and int(parts["first"]) != int(parts["second"]):
            raise InputError(
                f"{cells.place(line, name)}: {parts[0]!r} could have the day or the month first. "
                "Write dates as "
                f'YYYY-MM-DD, or put "{name}" = {{ date = "day-first" }} (or "month-first") under [columns] '
                "in a dataset file."
            )
    return "day-first" if any(parts["mark"] == "." for parts in found.values()) else None


@dataclass(frozen=True)
class DateReader:
    cells: Cells
    name: str
    order: str | None  # Of day and month, as stated or as in training.
    trained: DateStyle | None  # None for the training table itself.
    warnings: list[str]

    def read(self) -> tuple[pd.Series, pd.Series, DateStyle | None]:
        """Return the moments in UTC, the cells that are neither a date nor a gap, and their style."""
        values = without_gap_words(as_text(self.cells.frame[self.name]))
        codes, distinct = pd.factorize(values)
        texts = _serials_as_dates(pd.Series(distinct)) if self.order == SERIAL else pd.Series(distinct)
        if self.order == PERIODS:
            texts = _periods_as_dates(texts)
        texts, zone = self._in_one_zone(texts)
        moments = _parse(texts.where(texts.str.match(r"\d{4}\D")), "ISO8601")
        if not _are_usual(moments.to_numpy()):
            is_placeholder = texts.str.match(f"(?:{_NO_DATE})").to_numpy(bool)
            values = self._without_placeholders(values, np.append(is_placeholder, False)[codes])
            texts, moments = texts.mask(is_placeholder), moments.mask(is_placeholder)
        if moments.hasnans and len(others := texts[moments.isna()].dropna()):
            iso_years = moments.dt.year.dropna().unique().tolist()
            moments = moments.fillna(self._other_forms(others, iso_years))
        dates = pd.Series(moments.array.take(codes, allow_fill=True), index=values.index)
        style = self.trained
        if not style and moments.count():
            style = DateStyle((moments.min().year + moments.max().year + 1) // 2, zone)
        return dates, values[dates.isna()].dropna() if dates.hasnans else values.iloc[:0], style

    def _warn(self, text: str) -> None:
        self.warnings.append(f"{self.cells.name}: in {self.name!r}, {text}")

    def _without_placeholders(self, values: pd.Series, is_placeholder: Array) -> pd.Series:
        if not len(found := values[is_placeholder]):
            return values
        self._warn(
            f"{count(len(found), 'cell')} with a date that stands for none became missing "
            f"(first: {found.iloc[0]!r}, {self.cells.line(found.index[0])})."
        )
        return values.mask(is_placeholder)

    def _in_one_zone(self, texts: pd.Series) -> tuple[pd.Series, str | None]:
        """Return the cells, with all times given an offset or none as in training; and that offset."""
        has_zone = pc.match_substring_regex(pa.array(texts.array), _ZONE, ignore_case=True).to_numpy(False)
        zones = texts[has_zone].iloc[:1000].str.extract(_ZONE, re.I)[1] if has_zone.any() else None
        own = "" if zones is None else str(zones.mode()[0])
        zone = self.trained.zone if self.trained else own
        remedy = "Write all times with their offset, or all without."
        if zone and (is_bare := texts.str.contains(_CLOCK) & ~has_zone).any():
            self._warn(f"{texts[is_bare].iloc[0]!r} has no time zone, and is read as {zone}. {remedy}")
            return texts.mask(is_bare, texts + (zone if zone[0] in "+-" else "Z")), zone
        if own and zone == "":
            self._warn(
                f"{texts[has_zone].iloc[0]!r} has a time zone, and the training times had none. Its "
                f"clock time is read as it stands. {remedy}"
            )
            return texts.str.replace(f"(?i){_ZONE}", r"\1", regex=True), zone
        return texts, zone

    def _other_forms(self, texts: pd.Series, iso_years: list[int]) -> pd.Series:
        usual = None if self.order in (SERIAL, PERIODS) else self.order
        order = date_order(self.cells, self.name, usual)
        if usual and order != usual:
            self._warn(f"dates are {order}, not {usual}, and are read so.")
        middle_year = self.trained.middle_year if self.trained else self._middle_year(texts, iso_years)
        rewritten = texts.map(lambda cell: _year_first(cell, order == "day-first", middle_year))
        parsed = _parse(rewritten, "ISO8601")
        parsed = parsed.fillna(_parse(rewritten[parsed.isna()], "mixed"))
        # pandas and JavaScript write dates to JSON so.
        counts = texts[texts.str.fullmatch(_MILLISECONDS)].astype("int64")
        return parsed.fillna(
            pd.Series(counts.to_numpy().astype("datetime64[ms]"), counts.index).dt.as_unit("us")
        )

    def _middle_year(self, texts: pd.Series, iso_years: list[int]) -> int:
        """Return the year around which the column's two-digit years lie closest together."""
        found = (_YEAR_LAST.fullmatch(cell) or _NAMED.fullmatch(cell) for cell in texts.tolist())
        years = {parts["year"] for parts in found if parts and parts["year"]}
        short = np.array(sorted(int(year) for year in years if len(year) == 2))
        if whole := [*iso_years, *(int(year) for year in years if len(year) == 4)]:
            return int(min(whole) + max(whole) + 1) // 2
        if not len(short):
            return _POSIX_MIDDLE_YEAR
        gaps = np.diff(short, append=short[0] + 100)
        first = short[(gaps.argmax() + 1) % len(short)]
        # A table's dates centre on the last ninety years, or the next ten.
        middle = _nearest_year(int(first + (101 - gaps.max()) // 2), 1990)
        read = [_nearest_year(year, middle) for year in short.tolist()]
        if gaps.max() < 20 or read != [_nearest_year(year, _POSIX_MIDDLE_YEAR) for year in short.tolist()]:
            self._warn(
                f"years have two digits, and are read as {min(read)} to {max(read)}. If that is wrong, "
                "write them with four."
            )
        return middle


def _serials_as_dates(texts: pd.Series) -> pd.Series:
    days = texts[texts.str.fullmatch(_SERIAL_NUMBER)].str.replace(",", ".").astype(float)
    dates = _SERIAL_ZERO + pd.to_timedelta(days, "D").dt.round("s")
    return texts.mask(
        texts.index.isin(days.index), dates.dt.strftime("%Y-%m-%d %H:%M:%S").astype(texts.dtype)
    )


def _are_usual(moments: Array) -> bool:
    return bool(((moments > np.datetime64("1754")) & (moments < np.datetime64("2999"))).all())


def _nearest_year(two_digits: int, middle_year: int) -> int:
    return middle_year - 50 + (two_digits - middle_year + 50) % 100


def _year_first(cell: str, day_first: bool, middle_year: int) -> str | None:
    if not _is_date(cell):
        return None
    parts = _YEAR_LAST.fullmatch(cell) or _NAMED.fullmatch(cell)
    if not parts or not (year := parts["year"]):
        return cell
    year = year if len(year) == 4 else str(_nearest_year(int(year), middle_year))
    if parts.re is _NAMED:
        return cell[: parts.start("year")] + year + cell[parts.end("year") :]
    day, month = (parts["first"], parts["second"]) if day_first else (parts["second"], parts["first"])
    return f"{year}-{month:0>2}-{day:0>2}{parts['time'] or ''}"


def _parse(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, utc=True, errors="coerce").dt.tz_localize(None).dt.as_unit("us")
