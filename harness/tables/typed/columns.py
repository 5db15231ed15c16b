"""What kind of value a column holds: decided once on the training table, applied to every table."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.settings import NUMBER_ROLES, ColumnSetting, DataSettings
from harness.tables.files.cells import (
    ERROR_CELLS,
    GAP_WORDS,
    Cells,
    as_text,
    even_sample,
    find_name,
    is_text,
    map_to_text,
    map_values,
    spellings,
    value_key,
)
from harness.tables.typed.dates import SERIAL, DateReader, DateStyle, date_order, holds_dates
from harness.tables.typed.durations import holds_durations
from harness.tables.typed.number_cells import holds_numbers
from harness.tables.typed.numbers import HUGE, NumberReader, NumberStyle

TRUTH = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0, "yes": 1.0, "no": 0.0}
_MAX_MERGED_LEVELS, _MAX_STRAYS = 100_000, 1_000
_PROSE_CHARACTERS, _MAX_MERGED_PROSE = 80, 100  # Merging the spellings of long texts takes long, for nothing.
_UNREAD_SHARE = 0.25
_NOUNS = {
    "number": "a number",
    "duration": "a time",
    "date": "a date",
    "boolean": "true or false",
    "ordered": "a declared level",
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # "number", "duration", "boolean", "date", "ordered", "text", or "verbatim" for ids
    style: str | None = None  # The order of day and month.
    levels: dict[str, str] = field(default_factory=dict, repr=False)
    codes: tuple[str, ...] = ()  # Numbers or dates that mean no value.
    # `fit` learns these from the training cells.
    written: NumberStyle | None = None
    date_style: DateStyle | None = None
    strays: frozenset[str] = frozenset()  # Words that stood for a gap.

    def parse(
        self, cells: Cells, decimal: str | None, warnings: list[str]
    ) -> tuple[pd.Series, pd.Series, NumberStyle | DateStyle | None]:
        """Return the values, the unreadable cells, which became gaps, and how the cells are written."""
        name = cells.find(self.name)
        assert name is not None
        if self.kind in ("number", "duration"):
            values, unread, style = NumberReader(
                cells, name, decimal, self.written, warnings, self.kind == "duration"
            ).read()
            if len(unread) and self.written and self.written.largest == 1 and not self.written.marks:
                truths = map_values(as_text(unread), lambda cell: TRUTH.get(value_key(cell))).astype(float)
                values, unread = values.fillna(truths), unread[truths.isna()]
            return self._without_codes(values, cells), unread, style
        if self.kind == "date":
            dates, unread, seen = DateReader(cells, name, self.style, self.date_style, warnings).read()
            return self._without_codes(dates, cells), unread, seen
        text = as_text(cells.frame[name])
        if self.kind in ("verbatim", "text"):
            if self.levels and not is_text(cells.frame[name]):
                text = map_to_text(text, self._code_of_number)
            values = map_to_text(text, self._respell) if self.kind == "text" else text
            return values, text.iloc[:0], None
        codes = TRUTH if self.kind == "boolean" else {key: rank for rank, key in enumerate(self.levels)}
        values = map_values(text, lambda cell: codes.get(value_key(cell))).astype(float)
        unread = text[values.isna()].dropna()
        return values, unread[~unread.str.lower().isin(GAP_WORDS)], None

    def _without_codes(self, values: pd.Series, cells: Cells) -> pd.Series:
        if not self.codes:
            return values
        try:
            return values.mask(values.isin(np.array(self.codes).astype(values.to_numpy().dtype)))
        except ValueError:
            raise InputError(
                f"The `codes` of {self.name!r} must each be {_NOUNS[self.kind]}, as that column of "
                f"{cells.source} is. Write them as -999 or 1900-01-01."
            ) from None

    def _code_of_number(self, number: str) -> str:
        """A program that took a code such as 01234 for a number has lost its spelling, but not its value."""
        codes = self._codes_by_value.get(pd.to_numeric(number, errors="coerce"), [])
        return codes[0] if len(codes) == 1 else number

    @cached_property
    def _codes_by_value(self) -> dict[float, list[str]]:
        found: dict[float, list[str]] = {}
        for level in self.levels.values():
            if re.fullmatch(r"[-+]?\d{1,15}(\.\d{1,6})?", level):
                found.setdefault(float(level), []).append(level)
        return found

    def _respell(self, cell: str) -> str | None:
        if cell == "?" or (cell[0] == "#" and cell.lower() in ERROR_CELLS):
            return None
        if self.levels:  # "NA" is a category only where training has it.
            key = value_key(cell)
            # A file that harness writes has a quote before text that a spreadsheet would run.
            known = self.levels.get(key) or self.levels.get(key.removeprefix("'"))
            if known is None and key in TRUTH and self.levels.keys() <= TRUTH.keys():
                known = next(
                    (level for word, level in self.levels.items() if TRUTH[word] == TRUTH[key]), None
                )
            if known is None and cell.lower() in GAP_WORDS:
                return None
            cell = known or cell
        return unicodedata.normalize("NFC", cell)

    def fit(self, cells: Cells, decimal: str | None, warnings: list[str]) -> tuple["Column", pd.Series]:
        """Return the column that reads new rows as these training cells were read, and their values."""
        values, unread, style = self.parse(cells, decimal, warnings)
        self._report(cells, values, unread, warnings, 0 if self.kind == "ordered" else _UNREAD_SHARE)
        strays = frozenset(as_text(unread).unique()[:_MAX_STRAYS]) if len(unread) else self.strays
        if isinstance(style, DateStyle):
            return replace(self, date_style=style, strays=strays), values
        return replace(self, written=style, strays=strays), values

    def read(self, cells: Cells, decimal: str | None, warnings: list[str]) -> pd.Series:
        if self.kind == "number" and self.written and self.written.units <= {""} and not self.codes:
            values = cells.frame[cells.find(self.name)]
            if values.dtype == np.float64 and not (np.abs(values.to_numpy()) >= HUGE).any():
                return values  # Nothing is left to read, which matters for a single row.
        values, unread, _ = self.parse(cells, decimal, warnings)
        # A new level of an ordered category is an unseen category like any other.
        self._report(cells, values, unread, warnings, 1 if self.kind == "ordered" else _UNREAD_SHARE)
        return values

    def _report(
        self, cells: Cells, values: pd.Series, unread: pd.Series, warnings: list[str], most: float
    ) -> None:
        """Unreadable cells become gaps, with a warning. More than the share `most` are an error."""
        if not len(unread):
            return
        unread, noun = as_text(unread), _NOUNS[self.kind]
        if self.written and self.kind == "number":
            units = sorted(self.written.units - {""})
            noun += f" in {listing(units)}" if units else " like the training ones"
        is_huge = (pd.to_numeric(unread, errors="coerce").abs() > 1e6) & (self.kind != "date")
        words = unread[~(is_huge | unread.str.lower().isin(ERROR_CELLS) | unread.isin(self.strays))]
        if len(words) > most * (values.count() + len(unread)):
            allowed = f" ({listing(self.levels.values(), 20)})" if self.kind == "ordered" else ""
            allowed += " such as 2024-01-31" if self.kind == "date" else ""
            raise InputError(
                f"{cells.place(words.index[0], self.name)}: {words.iloc[0]!r} is not {noun}{allowed}, and "
                f"the column has {count(len(words), 'such cell')}. Correct them, list them under `missing` "
                "in a dataset file, or give the column another role there."
            )
        warnings.append(
            f"{cells.name}: in {self.name!r}, {count(len(unread), 'cell')} could not be read as {noun} and "
            f"became missing (first: {unread.iloc[0]!r}, {cells.line(unread.index[0])})."
        )


def codes_in(settings: DataSettings, name: str) -> tuple[str, ...]:
    return tuple(settings.codes.get(find_name(name, settings.codes) or "", ()))


def with_codes(column: Column, settings: DataSettings) -> Column:
    """Return the column with its own codes and, if it holds numbers, those that `missing` names.

    They are compared once parsed, so (999) and -9.99E+02 are both the code -999.
    """
    codes = codes_in(settings, column.name)
    if column.kind == "number":
        codes += tuple(map(repr, settings.missing_numbers))
    return replace(column, codes=codes) if codes else column


def converted_column(cells: Cells, name: str, values: pd.Series, role: str | None) -> Column | None:
    """Return how text with an order becomes numbers. That comes after `derive`, which gets the text."""
    if role not in (None, *NUMBER_ROLES) or not is_text(values):
        return None
    order = {value_key(level): level for level in cells.categories.get(name) or ()}
    if order and set(map(value_key, values.dropna().unique())) <= order.keys():
        column = Column(name, "ordered", levels=order)
    elif holds_durations(values):
        column = Column(name, "duration")
    else:
        return None
    return None if holds_numbers(values) else column


def infer_column(cells: Cells, name: str, setting: ColumnSetting | None, notes: list[str]) -> Column:
    """Return how to parse the column, from its declared role or else from its training cells."""
    values = cells.frame[name]
    role = setting.implied_role if setting else None
    if setting and setting.ordered:
        return Column(name, "ordered", levels={value_key(level): level for level in setting.ordered})
    if converted_column(cells, name, values, role):
        return Column(name, "text")
    if setting and setting.date == SERIAL:
        return Column(name, "date", SERIAL)
    if role == "date" or (role is None and is_text(values) and holds_dates(values)):
        return Column(name, "date", date_order(cells, name, setting.date if setting else None))
    if role == "drop" and is_text(values) and holds_dates(values):
        try:
            return Column(name, "date", date_order(cells, name, setting.date if setting else None))
        except InputError:  # Dropping a column must be a way around its faults.
            return Column(name, "text")
    words = {str(cell).lower() for cell in even_sample(values).unique().tolist()} - GAP_WORDS
    if words and words <= {"true", "false"}:
        return Column(name, "boolean")
    is_category = role in ("categorical", "high_cardinality")
    if is_category and pd.api.types.is_integer_dtype(values) and values.astype(float).abs().max() >= 2**53:
        return Column(name, "text")  # As floats, long codes would merge.
    if not is_text(values) or role in NUMBER_ROLES:
        return Column(name, "number")
    if holds_numbers(values) and (
        role in (None, "drop") or values.dropna().str.fullmatch(r"-?[\d.,]+").all()
    ):
        return Column(name, "number")
    is_prose = role is None and values.str.len().mean() > _PROSE_CHARACTERS
    if role == "text" or values.nunique() > (_MAX_MERGED_PROSE if is_prose else _MAX_MERGED_LEVELS):
        return Column(name, "text")
    levels, others = spellings(values)
    if others:
        pairs = (f"{other!r} as {levels[value_key(other)]!r}" for other in others)
        notes.append(f"In {name!r}, spellings of one value were merged: {listing(pairs, 3)}.")
    return Column(name, "text", levels=levels)
