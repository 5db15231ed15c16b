"""Reads a printed model's columns in SQL as `predict` reads them: their gaps, spellings and forms."""

import math
import re
import string
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from harness.base.setting_types import NUMBER
from harness.base.settings import NUMBER_ROLES
from harness.base.sql_text import DOUBLE, case, double, literal, quoted_name
from harness.tables.files.cells import ERROR_CELLS, GAP_WORDS, value_key
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import TRUTH, Column
from harness.tables.typed.dates import FIRST_PLACEHOLDERS, LAST_PLACEHOLDER

TABLE = quoted_name("rows")
_TRUE = (*(word for word, value in TRUTH.items() if value), "1.0")
_FALSE = (*(word for word, value in TRUTH.items() if not value), "0.0")
_ANSWERS = {"true": ("true", "yes", "t", "y"), "false": ("false", "no", "f", "n")}
# Some databases read a backslash as an escape.
_GAP_WORDS = {word for word in GAP_WORDS | ERROR_CELLS if "\\" not in word}
_WORD = string.ascii_lowercase + " #/!?.<>-–—"  # Among numbers or dates, text of these alone is a gap.

Branches = list[tuple[str, str]]  # Conditions, each with the value that it gives.


def input_of(parser: TableParser, name: str) -> "Input":
    column = {each.name: each for each in [*parser.columns, *parser.converted]}.get(
        name, Column(name, "made")
    )
    role, missing = parser.roles[name], parser.dialect.missing
    levels = sorted(
        column.levels.values() if column.kind == "ordered" else (parser.levels or {}).get(name, ())
    )
    if role == "date":
        return Date(column, missing)
    # A category can be a number too, as a postcode is.
    is_code = column.kind in ("number", "boolean", "duration") and all(
        re.fullmatch(NUMBER, each) for each in levels
    )
    if column.kind != "ordered" and (role in NUMBER_ROLES or is_code):
        return (Boolean if column.kind == "boolean" else Number)(column, missing)
    return Category(column, missing, levels)


def _is_in(text: str, words: Iterable[str]) -> str:
    return f"{text} IN ({', '.join(map(literal, words))})"


def _consists_of(text: str, characters: str) -> str:
    return f"LTRIM({text}, {literal(characters)}) = ''"


class Input:
    """One of the model's features, which is a column of the table of that name."""

    def __init__(self, column: Column, missing: Iterable[str]) -> None:
        self._column = column
        # SQLite takes an unknown name for a string, unless its table is named too.
        self._cell = f"{TABLE}.{quoted_name(column.name)}"
        self._text = f"TRIM(CAST({self._cell} AS VARCHAR))"
        self._key = f"LOWER({self._text})"
        self._missing: Branches = [(_is_in(self._text, missing), "NULL")] if missing else []

    @property
    def holds(self) -> str:
        """What the column must hold, in words."""
        raise NotImplementedError

    @property
    def value(self) -> str:
        """Its number or its text, which is NULL for a gap."""
        raise NotImplementedError

    @property
    def is_unreadable(self) -> str | None:
        """The condition that a cell is in a form that the query does not read, if there are such forms."""
        return None

    @property
    def is_written_otherwise(self) -> bool:
        """Whether the training table has cells in such a form."""
        return False

    def has_level(self, value: str, level: str) -> str:
        """Return the condition, given the name of its `value`."""
        return f"{value} = {double(float(level))}"

    @property
    def _truths(self) -> Branches:
        return [(_is_in(self._key, _TRUE), "1"), (_is_in(self._key, _FALSE), "0")]


class Boolean(Input):
    holds = "true or false"

    @property
    def value(self) -> str:
        return case([*self._missing, *self._truths], "NULL")


class _Typed(Input):
    """Its cells must have a plain form. SQLite would read $12 as 0, and give no error."""

    @property
    def _is_plain(self) -> str:
        raise NotImplementedError

    @property
    def _words(self) -> Branches:
        """The texts that stand for a value, or for none."""
        strays = sorted(each for each in self._column.strays if each.lower().lstrip(_WORD))
        gaps = [_consists_of(self._key, _WORD), *([_is_in(self._text, strays)] if strays else [])]
        return [*self._missing, *((each, "NULL") for each in gaps)]

    @property
    def is_unreadable(self) -> str:
        conditions = [*(condition for condition, _ in self._words), self._is_plain]
        return "NOT (" + "\n        OR ".join(conditions) + ")"


class Number(_Typed):
    @property
    def _units(self) -> frozenset[str]:
        return self._column.written.units - {""} if self._column.written else frozenset()

    @property
    def holds(self) -> str:
        if self._column.kind == "duration":
            return "a number of days"
        if self._column.kind == "made":  # Its type is not known, and PostgreSQL casts no boolean to a double.
            return "a number, with true as 1 and false as 0"
        if "%" in self._units:
            return "a number, without its unit, and with 50% as 50"
        return "a number, without its unit" if self._units else "a number"

    @property
    def is_written_otherwise(self) -> bool:
        written = self._column.written
        has_marks = written and (written.marks.strip(".") or (written.marks and written.decimal == ","))
        return bool(has_marks or self._units or self._column.kind == "duration")

    @property
    def _is_plain(self) -> str:
        return _consists_of(self._key, "0123456789.+-e")

    @property
    def _words(self) -> Branches:
        written = self._column.written
        may_be_flag = self._column.kind == "made" or (written and written.largest == 1)
        return [*(self._truths if may_be_flag else ()), *super()._words]

    @property
    def value(self) -> str:
        number, written = f"CAST({self._cell} AS {DOUBLE})", self._column.written
        gaps = [f"NOT ({self._is_plain})"]
        gaps += [f"{number} = {double(float(code))}" for code in self._column.codes]
        if written and math.isfinite(written.limit):
            gaps.append(f"ABS({number}) >= {double(written.limit)}")
        return case([*self._words, *((each, "NULL") for each in gaps)], number)


class Date(_Typed):
    holds = "a date or a timestamp, or its text as in 2024-01-31 12:00:00"

    @property
    def is_written_otherwise(self) -> bool:
        return self._column.style is not None

    @property
    def _moment(self) -> str:
        """Its text, without the ways of saying that it is in UTC."""
        return f"REPLACE(REPLACE(RTRIM({self._key}, 'z'), '+00:00', ''), '+00', '')"

    @property
    def _is_plain(self) -> str:
        moment, time = self._moment, f"SUBSTR({self._moment}, 11)"
        conditions = [
            f"{moment} || '-01' LIKE '____-__-__%'",
            f"SUBSTR({moment}, 6, 2) BETWEEN '01' AND '12'",
            _consists_of(f"SUBSTR({moment}, 1, 10)", "0123456789-"),
            f"({time} = '' OR {time} LIKE '___:__%' AND {_consists_of(time, '0123456789:. t')})",
        ]
        return "\n        AND ".join(conditions)

    @property
    def _words(self) -> Branches:
        year = f"SUBSTR({self._text}, 1, 4)"
        is_placeholder = f"{_is_in(year, FIRST_PLACEHOLDERS)} OR {year} >= {literal(LAST_PLACEHOLDER)}"
        gaps = [f"{self._text} LIKE '____-__-__%' AND ({is_placeholder})"]
        if days := [str(np.datetime64(code, "D")) for code in self._column.codes]:
            gaps.append(_is_in(f"SUBSTR({self._text}, 1, 10)", days))
        return [*super()._words, *((each, "NULL") for each in gaps)]

    @property
    def value(self) -> str:
        return case([*self._words, (f"NOT ({self._is_plain})", "NULL")], self._moment)


class Category(Input):
    holds = "a category"

    def __init__(self, column: Column, missing: Iterable[str], levels: list[str]) -> None:
        super().__init__(column, missing)
        self._levels = levels
        keys = {_tidied(level).casefold() for level in levels}
        self._merges_spellings = bool(column.levels) and len(keys) == len(levels)

    @property
    def value(self) -> str:
        words = _GAP_WORDS - {*map(value_key, self._levels)} if self._merges_spellings else set()
        gaps = [*self._missing, (_is_in(self._key, sorted({"", *words})), "NULL")]
        if not self._merges_spellings:
            return case(gaps, self._text)
        spaced = f"TRIM(REPLACE({self._key}, '\xa0', ' '))"
        return case(gaps, f"RTRIM(REPLACE(REPLACE({spaced}, '  ', ' '), '  ', ' '), '.')")

    def has_level(self, value: str, level: str) -> str:
        # Lowering both sides keeps the level's own spelling right where a database lowers only ASCII.
        texts = [
            f"LOWER({literal(_tidied(each))})" if self._merges_spellings else literal(each)
            for each in dict.fromkeys(self._spellings(level))
        ]
        return f"{value} IN ({', '.join(texts)})" if len(texts) > 1 else f"{value} = {texts[0]}"

    def _spellings(self, level: str) -> Iterator[str]:
        """A database may hold a code as a number, and yes or no as true or false."""
        yield level
        if self._merges_spellings and not level.isascii():
            cased = (level.lower(), level.upper(), level.title())
            yield from (each for each in cased if value_key(each) == value_key(level))
        if self._are_truths:
            yield from _TRUE if value_key(level) in _TRUE else _FALSE
        if len(self._levels_by_meaning.get(_meaning(level), ())) == 1:
            yield from _meaning(level)

    @cached_property
    def _are_truths(self) -> bool:
        keys = list(map(value_key, self._levels))
        return {*keys} <= {*_TRUE, *_FALSE} and len(keys) == len({key in _TRUE for key in keys})

    @cached_property
    def _levels_by_meaning(self) -> dict[tuple[str, ...], list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for level in self._levels:
            found.setdefault(_meaning(level), []).append(level)
        return found


def _tidied(level: str) -> str:
    return " ".join(level.split()).rstrip(".")


def _meaning(level: str) -> tuple[str, ...]:
    """Return the texts of the number or the answer that it spells, if any."""
    key = value_key(level)
    if re.fullmatch(r"[-+]?[0-9]{1,15}(\.[0-9]{1,6})?", key):
        number = repr(float(key))
        return number.removesuffix(".0"), number
    return tuple(answer for answer, words in _ANSWERS.items() if key in words)
