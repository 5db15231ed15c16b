"""Reads dates, and refuses to guess between day-first and month-first."""

import re

import pandas as pd

from harness.base.errors import InputError
from harness.tables.files.cells import GAP_WORDS, Cells, as_text, even_sample, without_gap_words

_TIME = r"(?P<time>[T ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = re.compile(r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|(?:19|20)\d\d-(?:0\d|1[012]))" + _TIME, re.I)
_YEAR_LAST = re.compile(
    r"(?P<first>\d{1,2})(?P<mark>[-/.])(?P<second>\d{1,2})(?P=mark)(?P<year>\d{4}|\d\d)" + _TIME, re.I
)
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[- ]{_MONTH}[-, ]+(?:\d\d){{1,2}}|{_MONTH} (?:{_DAY},? )?\d{{4}})"
    + _TIME,
    re.I,
)


def holds_dates(values: pd.Series) -> bool:
    sample = [cell for cell in even_sample(values, 200).tolist() if cell.lower() not in GAP_WORDS]
    return any(map(_is_date, sample[:25])) and sum(map(_is_date, sample)) >= 0.9 * len(sample)


def _is_date(cell: str) -> bool:
    parts = _YEAR_LAST.fullmatch(cell)
    if parts:
        small, large = sorted([int(parts["first"]), int(parts["second"])])
        return 1 <= small <= 12 and large <= 31
    return bool(_YEAR_FIRST.fullmatch(cell) or _NAMED.fullmatch(cell))


def date_order(cells: Cells, name: str, usual: str | None) -> str | None:
    """'day-first' or 'month-first', as the column proves or else as `usual`; None if it has no such dates."""
    values = as_text(cells.frame[name]).dropna().drop_duplicates()
    values = values[values.str.match(r"\d{1,2}[-/.]\d")]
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
            f"{cells.unit} {month} has the month first. Write the dates one way, best as YYYY-MM-DD."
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


def to_dates(cells: Cells, name: str, usual: str | None, warnings: list[str]) -> tuple[pd.Series, pd.Series]:
    """The column as moments in UTC, and the cells that are neither a date nor a gap."""
    values = without_gap_words(as_text(cells.frame[name]))
    codes, distinct = pd.factorize(values)
    texts = pd.Series(distinct)
    moments = _parse(texts.where(texts.str.match(r"\d{4}\D")), "ISO8601")
    others = texts[moments.isna()]
    if len(others):
        order = date_order(cells, name, usual)
        if usual and order != usual:
            warnings.append(f"{cells.name}: in {name!r}, dates are {order}, not {usual}, and are read so.")
        rewritten = others.map(lambda cell: _year_first(cell, order == "day-first"))
        parsed = _parse(rewritten, "ISO8601")
        moments = moments.fillna(parsed.fillna(_parse(rewritten[parsed.isna()], "mixed")))
    dates = pd.Series(moments.array.take(codes, allow_fill=True), index=values.index)
    return dates, values[dates.isna()].dropna()


def _year_first(cell: str, day_first: bool) -> str | None:
    parts = _YEAR_LAST.fullmatch(cell)
    if not _is_date(cell):
        return None
    if not parts:
        return cell
    day, month = (parts["first"], parts["second"]) if day_first else (parts["second"], parts["first"])
    century = "" if len(parts["year"]) == 4 else "20" if int(parts["year"]) < 69 else "19"
    return f"{century}{parts['year']}-{month:0>2}-{day:0>2}{parts['time'] or ''}"


def _parse(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, utc=True, errors="coerce").dt.tz_localize(None).dt.as_unit("us")
