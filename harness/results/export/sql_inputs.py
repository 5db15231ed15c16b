"""Reads a printed model's columns in SQL as `predict` reads them: their gaps, spellings and dates."""

import math
import re
from collections.abc import Iterator

import numpy as np

from harness.base.setting_types import NUMBER
from harness.base.settings import NUMBER_ROLES
from harness.base.sql_text import DOUBLE, case, double, literal, quoted_name
from harness.recipes.steps import DateParts
from harness.tables.files.cells import GAP_WORDS, value_key
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import Column

TABLE = quoted_name("rows")
_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_NUMBER_KINDS = ("number", "boolean", "duration")
# Some databases read a backslash as an escape, and lower only ASCII.
_GAP_WORDS = {word for word in GAP_WORDS if word.isascii() and word.isprintable() and "\\" not in word}
_MICROSECONDS = 86_400e6  # In a day.


def _listed(words: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(literal, words))


class Input:
    """One of the model's features, which is a column of the table of that name."""

    def __init__(self, parser: TableParser, name: str) -> None:
        self.name, self.role = name, parser.roles[name]
        read = {each.name: each for each in [*parser.columns, *parser.converted]}
        self._column = read.get(name, Column(name, "made"))
        self._missing = parser.dialect.missing
        self._levels = sorted(
            self._column.levels.values()
            if self._column.kind == "ordered"
            else (parser.levels or {}).get(name, ())
        )
        # SQLite takes an unknown name for a string, unless its table is named too.
        self._cell = f"{TABLE}.{quoted_name(name)}"
        self._text = f"TRIM(CAST({self._cell} AS VARCHAR))"

    @property
    def is_number(self) -> bool:
        """Whether `value` is one. A category can be a number too, as a postcode is."""
        if self._column.kind == "ordered" or self.role == "date":
            return False
        are_numbers = all(re.fullmatch(NUMBER, level) for level in self._levels)
        return self.role in NUMBER_ROLES or (self._column.kind in _NUMBER_KINDS and are_numbers)

    @property
    def holds(self) -> str:
        """What the column must hold, in words."""
        if self.role == "date":
            return "a date or a timestamp, or its text as in 2024-01-31 12:00:00"
        if self._column.kind in ("boolean", "duration"):
            return "true or false" if self._column.kind == "boolean" else "a number of days"
        if not self.is_number:
            return "a category"
        if self._column.kind == "made":  # Its type is not known, and PostgreSQL casts no boolean to a double.
            return "a number, with true as 1 and false as 0"
        units = self._column.written.units - {""} if self._column.written else set()
        if "%" in units:
            return "a number, without its unit, and with 50% as 50"
        return "a number, without its unit" if units else "a number"

    @property
    def _ignores_case(self) -> bool:
        return bool(self._column.levels) and len({*map(value_key, self._levels)}) == len(self._levels)

    @property
    def value(self) -> str:
        """Its number or its text, which is NULL for a gap."""
        key, known = f"LOWER({self._text})", {*map(value_key, self._levels)}
        words = _GAP_WORDS - known if self._ignores_case or self.is_number or self.role == "date" else set()
        gaps = [(f"{key} IN ({_listed(sorted({'', *words}))})", "NULL")]
        gaps += [(f"{self._text} IN ({_listed(self._missing)})", "NULL")] if self._missing else []
        if self.role == "date":
            days = [str(np.datetime64(code, "D")) for code in self._column.codes]
            gaps += [(f"SUBSTR({self._text}, 1, 10) = {literal(day)}", "NULL") for day in days]
            return case(gaps, self._text)
        if not self.is_number:
            return case(gaps, key if self._ignores_case else self._text)
        if self._column.kind == "boolean":
            return case(
                [(f"{key} IN ({_listed(_TRUE)})", "1"), (f"{key} IN ({_listed(_FALSE)})", "0")], "NULL"
            )
        number = f"CAST({self._cell} AS {DOUBLE})"
        gaps += [(f"{number} = {double(float(code))}", "NULL") for code in self._column.codes]
        return case(gaps, number)

    def has_level(self, value: str, level: str) -> str:
        """Return the condition, given the name of its `value`."""
        if self.is_number:
            return f"{value} = {double(float(level))}"
        # Lowering both sides keeps the level's own spelling right where a database lowers only ASCII.
        texts = [
            f"LOWER({literal(each)})" if self._ignores_case else literal(each)
            for each in dict.fromkeys(self._spellings(level))
        ]
        return f"{value} IN ({', '.join(texts)})" if len(texts) > 1 else f"{value} = {texts[0]}"

    def _spellings(self, level: str) -> Iterator[str]:
        """A database may hold a code as a number, and yes or no as true or false."""
        yield level
        keys = [value_key(each) for each in self._levels]
        if {*keys} <= {*_TRUE, *_FALSE} and len(keys) == len({key in _TRUE for key in keys}):
            yield from _TRUE if value_key(level) in _TRUE else _FALSE
        elif (
            level.isascii()
            and level.isdigit()
            and sum(key.lstrip("0") == level.lstrip("0") for key in keys) == 1
        ):
            yield from (str(int(level)), f"{int(level)}.0")


def date_fields(text: str) -> dict[str, str]:
    """Return the numbers in a date's text. No function for dates is common to the three databases."""

    def field(start: int, length: int) -> str:
        return f"CAST(NULLIF(SUBSTR({text}, {start}, {length}), '') AS {DOUBLE})"

    # Seconds may have a fraction, and then a time zone.
    fraction = f"CAST('0' || SUBSTR(REPLACE(SUBSTR({text}, 20), '+00', '0000000'), 1, 7) AS {DOUBLE})"
    fraction = case([(f"SUBSTR({text}, 20, 1) = '.'", fraction)], "0")
    hour, minute, second = (f"COALESCE({field(start, 2)}, 0)" for start in (12, 15, 18))
    seconds = f"(3600 * {hour} + 60 * {minute} + {second} + {fraction})"
    return {"year": field(1, 4), "month": field(6, 2), "day": field(9, 2), "seconds": seconds}


def _days_since_1970(year: str, month: str, day: str) -> str:
    """Years are counted from March, so that a leap day is the last."""
    late = f"FLOOR((14 - {month}) / 12e0)"
    years, months = f"({year} - {late})", f"({month} + 12 * {late} - 3)"
    leaps = f"FLOOR({years} / 4e0) - FLOOR({years} / 100e0) + FLOOR({years} / 400e0)"
    return f"(365 * {years} + {leaps} + FLOOR((153 * {months} + 2) / 5e0) + {day} - 719469)"


def date_parts(fields: dict[str, str]) -> dict[str, str]:
    """Return what `DateParts` makes of a date, from the names of its `date_fields`."""
    whole = _days_since_1970(fields["year"], fields["month"], fields["day"])
    microseconds = f"{whole} * {double(_MICROSECONDS)} + FLOOR({fields['seconds']} * 1e6 + 5e-1)"
    days = f"(({microseconds}) / {double(_MICROSECONDS)})"
    angle = f"{double(2 * math.pi)} * ({whole} - {_days_since_1970(fields['year'], '1', '0')}) / 365.25e0"
    weekday = f"{whole} + 3 - 7 * FLOOR(({whole} + 3) / 7e0)"
    parts = [
        days,
        fields["month"],
        fields["day"],
        weekday,
        f"({days} - {whole}) * 24",
        f"SIN({angle})",
        f"COS({angle})",
    ]
    return dict(zip(DateParts.PARTS, parts, strict=True))
