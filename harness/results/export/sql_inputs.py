"""Reads a printed model's columns in SQL as `predict` reads them: their gaps, spellings and dates."""

import math
import re
import string
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from harness.base.setting_types import NUMBER
from harness.base.settings import NUMBER_ROLES
from harness.base.sql_text import DOUBLE, case, double, literal, quoted_name
from harness.recipes.steps import DateParts
from harness.tables.files.cells import ERROR_CELLS, GAP_WORDS, value_key
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import Column
from harness.tables.typed.dates import FIRST_PLACEHOLDERS, LAST_PLACEHOLDER, PERIODS, SERIAL

TABLE = quoted_name("rows")
_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_ANSWERS = dict.fromkeys(("true", "yes", "t", "y"), "true") | dict.fromkeys(
    ("false", "no", "f", "n"), "false"
)
_NUMBER_KINDS = ("number", "boolean", "duration")
# Some databases read a backslash as an escape.
_GAP_WORDS = {word for word in GAP_WORDS | ERROR_CELLS if "\\" not in word}
_WORD = string.ascii_lowercase + " #/!?.<>-–—"  # Among numbers or dates, text of these alone is a gap.
_MICROSECONDS = 86_400e6  # In a day.


def _listed(words: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(literal, words))


def _consists_of(text: str, characters: str) -> str:
    return f"LTRIM({text}, {literal(characters)}) = ''"


def _tidied(level: str) -> str:
    return " ".join(level.split()).rstrip(".")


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
        self._key = f"LOWER({self._text})"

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
    def is_written_otherwise(self) -> bool:
        """Whether the training table's cells are not in the form that the query reads."""
        style, written = self._column.style, self._column.written
        if self.role == "date":
            return style in ("day-first", "month-first", SERIAL, PERIODS)
        has_marks = written and (written.units - {""} or written.marks.strip(".") or written.decimal == ",")
        return self.is_number and bool(has_marks or self._column.kind == "duration")

    @cached_property
    def _ignores_case(self) -> bool:
        keys = {_tidied(level).casefold() for level in self._levels}
        return bool(self._column.levels) and len(keys) == len(self._levels)

    @property
    def _is_typed(self) -> bool:
        """Whether a cell must have a form, as a number or a date must."""
        return self.role == "date" or (self.is_number and self._column.kind != "boolean")

    @property
    def _moment(self) -> str:
        """A date's text, without the ways of saying that it is in UTC."""
        return f"REPLACE(REPLACE(RTRIM({self._key}, 'z'), '+00:00', ''), '+00', '')"

    def _read_words(self) -> list[tuple[str, str]]:
        """Return conditions on a cell's text that settle its value, with that value."""
        key, column, found = self._key, self._column, []
        if self._missing:
            found.append((f"{self._text} IN ({_listed(self._missing)})", "NULL"))
        if not (self.is_number or self.role == "date"):
            words = _GAP_WORDS - {*map(value_key, self._levels)} if self._ignores_case else set()
            return [*found, (f"{key} IN ({_listed(sorted({'', *words}))})", "NULL")]
        if column.kind in ("boolean", "made") or (column.written and column.written.largest == 1):
            found += [(f"{key} IN ({_listed(_TRUE)})", "1"), (f"{key} IN ({_listed(_FALSE)})", "0")]
        if strays := sorted(each for each in column.strays if each.lower().lstrip(_WORD)):
            found.append((f"{self._text} IN ({_listed(strays)})", "NULL"))
        if self.role == "date":
            start = f"SUBSTR({key}, 1, 4)"
            is_none = f"{start} IN ({_listed(FIRST_PLACEHOLDERS)}) OR {start} >= {literal(LAST_PLACEHOLDER)}"
            found.append((f"{key} LIKE '____-__-__%' AND ({is_none})", "NULL"))
            days = [str(np.datetime64(code, "D")) for code in column.codes]
            found += [(f"SUBSTR({key}, 1, 10) = {literal(day)}", "NULL") for day in days]
        return [*found, (_consists_of(key, _WORD), "NULL")]

    @property
    def _is_plain(self) -> str:
        if self.role != "date":
            return _consists_of(self._key, "0123456789.+-e")
        moment, time = self._moment, f"SUBSTR({self._moment}, 11)"
        conditions = [
            f"{moment} || '-01' LIKE '____-__-__%'",
            f"SUBSTR({moment}, 6, 2) BETWEEN '01' AND '12'",
            _consists_of(f"SUBSTR({moment}, 1, 10)", "0123456789-"),
            f"({time} = '' OR {time} LIKE '___:__%' AND {_consists_of(time, '0123456789:. t')})",
        ]
        return "\n        AND ".join(conditions)

    @property
    def is_unreadable(self) -> str | None:
        """The condition that a cell holds something else, such as $12. SQLite would read that as 0."""
        if not self._is_typed:
            return None
        conditions = [*(condition for condition, _ in self._read_words()), self._is_plain]
        return "NOT (" + "\n        OR ".join(conditions) + ")"

    @property
    def value(self) -> str:
        """Its number or its text, which is NULL for a gap."""
        branches, written = self._read_words(), self._column.written
        if self._column.kind == "boolean" and self.is_number:
            return case(branches, "NULL")
        if not self._is_typed:
            spaced = f"REPLACE(REPLACE(TRIM(REPLACE({self._key}, '\xa0', ' ')), '  ', ' '), '  ', ' ')"
            return case(branches, f"RTRIM({spaced}, '.')" if self._ignores_case else self._text)
        branches.append((f"NOT ({self._is_plain})", "NULL"))
        if self.role == "date":
            return case(branches, self._moment)
        number = f"CAST({self._cell} AS {DOUBLE})"
        branches += [(f"{number} = {double(float(code))}", "NULL") for code in self._column.codes]
        if written and math.isfinite(written.limit):
            branches.append((f"ABS({number}) >= {double(written.limit)}", "NULL"))
        return case(branches, number)

    def has_level(self, value: str, level: str) -> str:
        """Return the condition, given the name of its `value`."""
        if self.is_number:
            return f"{value} = {double(float(level))}"
        # Lowering both sides keeps the level's own spelling right where a database lowers only ASCII.
        texts = [
            f"LOWER({literal(_tidied(each))})" if self._ignores_case else literal(each)
            for each in dict.fromkeys(self._spellings(level))
        ]
        return f"{value} IN ({', '.join(texts)})" if len(texts) > 1 else f"{value} = {texts[0]}"

    def _spellings(self, level: str) -> Iterator[str]:
        """A database may hold a code as a number, and yes or no as true or false."""
        yield level
        if self._ignores_case and not level.isascii():
            yield from (level.lower(), level.upper(), level.title())
        if len(self._levels) <= 2:
            keys = [value_key(each) for each in self._levels]
            if {*keys} <= {*_TRUE, *_FALSE} and len(keys) == len({key in _TRUE for key in keys}):
                yield from _TRUE if value_key(level) in _TRUE else _FALSE
        if len(self._levels_by_meaning.get(_meaning(level), ())) == 1:
            yield from _meaning(level)

    @cached_property
    def _levels_by_meaning(self) -> dict[tuple[str, ...], list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for level in self._levels:
            found.setdefault(_meaning(level), []).append(level)
        return found


def _meaning(level: str) -> tuple[str, ...]:
    """Return the texts of the number or the answer that it spells, if any."""
    key = value_key(level)
    if re.fullmatch(r"[-+]?[0-9]{1,15}(\.[0-9]{1,6})?", key):
        number = repr(float(key))
        return number.removesuffix(".0"), number
    return (_ANSWERS[key],) if key in _ANSWERS else ()


def date_fields(text: str) -> dict[str, str]:
    """Return the numbers in a date's text. No function for dates is common to the three databases."""

    def field(start: int, length: int, of: str = text) -> str:
        return f"CAST(NULLIF(SUBSTR({of}, {start}, {length}), '') AS {DOUBLE})"

    hour, minute, second = (f"COALESCE({field(*span)}, 0)" for span in ((12, 2), (15, 2), (18, 9)))
    seconds = f"(3600 * {hour} + 60 * {minute} + {second})"
    day = field(9, 2, f"{text} || '-01'")  # A month stands for its first day.
    return {"year": field(1, 4), "month": field(6, 2), "day": day, "seconds": seconds}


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
