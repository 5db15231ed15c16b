"""Finds what is no measurement: codes such as -999, a spreadsheet's serial dates, and subtotals."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import Decision, keeping
from harness.base.errors import count
from harness.base.settings import NUMBER_ROLES, Settings
from harness.tables.decisions.case import Case
from harness.tables.files.cells import Cells, find_name, named
from harness.tables.files.subtotals import find_subtotals
from harness.tables.parsing import names
from harness.tables.parsing.roles import MAX_CATEGORIES
from harness.tables.typed.columns import codes_in
from harness.tables.typed.dates import SERIAL

_MOST_CODES = 3  # At each end of a column.
_NINES = re.compile(r"-?9+(\.9+)?|-?9{2,}[678]|-?([78])\2{2,}")
_SAMPLE = 20_000
_DATE_GAP = 15 * 365  # In days.
_EPOCHS = np.array(["1899-12-30", "1899-12-31", "1904-01-01"], "datetime64[D]").astype(float)
_SERIAL_DAYS, _SERIAL_BIRTHDAYS = (25_000, 55_000), (1_500, 55_000)  # 1968, or 1904, to 2050.


def subtotals(cells: Cells, settings: Settings) -> Iterator[Decision]:
    target = cells.find(settings.target or "")
    if settings.subtotals or not target:
        return
    lines, label = find_subtotals(cells.frame, target)
    kept = named(settings.keep, list(cells.frame.columns))
    if len(lines) and not find_name(label or target, kept):
        reason = (
            f"Left out {count(len(lines), 'subtotal')}: rows that add up other rows, and are no cases of "
            f"their own (first: {cells.line(lines[0])})."
        )
        yield Decision("subtotals", label, reason, keeping(label or target), {"subtotals": label or target})


def codes(case: Case) -> Iterator[Decision]:
    data, target = case.data, case.data.parser.target
    columns = {
        str(name): values.to_numpy()
        for name, values in data.raw.items()
        if values.dtype.kind in "fM" and _is_measured(case, str(name))
    }
    true_values = pd.DataFrame(data.target.goal.objective.decode(data.y))[0]
    if true_values.dtype.kind in "fi":
        columns[target] = true_values.to_numpy(float)
    source = data.parser.features.source if data.parser.features else ""
    for name, values in columns.items():
        found = _date_codes(values) if values.dtype.kind == "M" else number_codes(values, name == target)
        # A features file that names the value deals with it already.
        found = {code: rows for code, rows in found.items() if not re.search(rf"(?<![\d.]){code}\b", source)}
        if not found or case.is_kept(name) or codes_in(case.settings, name):
            continue
        effect = ", so those rows are left out" if name == target else ""
        reason = (
            f"Read {' and '.join(found)} in {name!r} as a code for a missing value{effect}: it lies far from "
            f"the other values ({count(sum(found.values()), 'row')})."
        )
        yield Decision("missing_code", name, reason, keeping(name), {"codes": {name: list(found)}})


def _is_measured(case: Case, name: str) -> bool:
    role = case.data.roles[name]
    feeds_derive = role.name == "drop" and bool(case.data.parser.features)
    return (feeds_derive or role.name in ("continuous", "discrete", "date")) and not names.is_id(name)


def number_codes(values: Array, is_target: bool) -> dict[str, int]:
    """Return the values that stand apart at either end, each with its number of rows."""
    ends = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not any(end and (end % 1 == 0 or _NINES.fullmatch(f"{end:g}")) for end in ends):
        return {}
    if ends[0] >= 0 and ends[1] < 90:
        return {}
    sample = np.r_[values[:: len(values) // _SAMPLE + 1], ends] if len(values) > _SAMPLE else values
    distinct, sizes = np.unique(sample[~np.isnan(sample)], return_counts=True)
    # A code at one end hides how far another lies from the rest, so all are set aside together.
    for low, high in _ends(len(distinct)):
        rest = slice(low, len(distinct) - high)
        places = [*range(low), *range(len(distinct) - high, len(distinct))]
        if all(_is_code(distinct[n], sizes[n], distinct[rest], sizes[rest], is_target) for n in places):
            return {f"{distinct[n]:.15g}": int((values == distinct[n]).sum()) for n in places}
    return {}


def _ends(distinct: int) -> list[tuple[int, int]]:
    """Return how many values to try at the low and the high end, the most first."""
    pairs = [(low, high) for low in range(_MOST_CODES + 1) for high in range(_MOST_CODES + 1)]
    return sorted((pair for pair in pairs if 0 < sum(pair) <= distinct - 2), key=sum, reverse=True)


def _is_code(value: float, rows: int, rest: Array, sizes: Array, is_target: bool) -> bool:
    """`rest` holds the other distinct values, sorted, and `sizes` their rows."""
    gap, width = max(rest[0] - value, value - rest[-1]), rest[-1] - rest[0]
    if gap < abs(value) / 10:  # As the year 99 is from 92 and 95.
        return False
    is_lone_negative = value < 0 <= rest[0] and rows > 1
    if _NINES.fullmatch(f"{value:.15g}") and (abs(value) > 90 or value <= -9):
        if is_lone_negative and (len(rest) >= 10 or gap > width):
            return True
        if value > 0 and np.mean(np.floor(rest) % 10 == 9) > 0.5:  # Among prices such as 499 and 799.
            return bool(gap > 5 * width)
        is_spike = len(rest) >= 10 and rows >= 3 * (sizes[-5:] if value > rest[0] else sizes[:5]).max()
        return bool(gap > (width / 4 if is_spike else width if rows > 1 else 3 * width))
    if rows < 3 or value % 1 or not value or len(rest) < 10:
        return False
    if value < 0:
        return bool(gap > width or (is_lone_negative and gap > 5 * np.median(np.diff(rest))))
    # A target's large value may be real, as a policy's limit is, and leaving out its rows would flatter.
    return bool(gap > 10 * width and rows >= 0.01 * sizes.sum() and not is_target)


def _date_codes(values: Array) -> dict[str, int]:
    distinct, sizes = np.unique(values[:: len(values) // _SAMPLE + 1], return_counts=True)
    distinct, sizes = distinct[~np.isnat(distinct)], sizes[~np.isnat(distinct)]
    days = distinct.astype("datetime64[D]").astype(float)
    for low, high in _ends(len(distinct)) if len(distinct) >= 12 else ():
        rest = days[low : len(days) - high]
        places = [*range(low), *range(len(days) - high, len(days))]
        least = max(_DATE_GAP, np.ptp(rest) / 2)
        if all(
            max(rest[0] - days[n], days[n] - rest[-1]) > least and (sizes[n] > 1 or days[n] in _EPOCHS)
            for n in places
        ):
            texts = np.datetime_as_string(distinct[places], "auto")
            return {
                str(text): int((values == distinct[n]).sum()) for text, n in zip(texts, places, strict=True)
            }
    return {}


def serial_dates(case: Case) -> Iterator[Decision]:
    settings, features = case.settings, case.data.parser.features
    for name in case.features:
        is_birthday = {"dob", "birthdate", "birthday"} & {*names.words(name)}
        if not (names.is_moment(name) or is_birthday or names.words(name) == ["day"]):
            continue
        if name not in case.data.raw or case.data.features[name].dtype.kind != "f" or case.is_kept(name):
            continue
        low, high = _SERIAL_BIRTHDAYS if is_birthday or names.is_beginning(name) else _SERIAL_DAYS
        days = case.data.features[name].dropna()
        is_used_as_number = (features and name in features.source) or (
            settings.gap and settings.gap[-1].isdigit() and find_name(settings.time_column or "", [name])
        )
        if is_used_as_number or case.is_declared(name) or not days.between(low, high).all():
            continue
        if days.median() > 10_000:
            reason = (
                f"Read {name!r} as dates: it is named like a date, and holds a spreadsheet's serial numbers, "
                "in which 45000 is 15 March 2023."
            )
            yield Decision("serial_dates", name, reason, keeping(name), {"columns": {name: {"date": SERIAL}}})


def postcodes(case: Case) -> Iterator[Decision]:
    """A printed model would give two postcodes' points to every code between them."""
    for name in case.features if case.settings.readable else ():
        is_number = case.data.parser.roles[name] in NUMBER_ROLES and name in case.data.raw
        if is_number and names.is_postcode(name) and not (case.is_kept(name) or case.is_declared(name)):
            values = case.data.features[name].dropna()
            if (values % 1 == 0).all():
                role = "categorical" if values.nunique() <= MAX_CATEGORIES else "high_cardinality"
                reason = (
                    f"Read {name!r} as categories: it is named like a postcode, whose numbers are no amounts."
                )
                yield Decision("postcode", name, reason, keeping(name), {"columns": {name: {"role": role}}})
