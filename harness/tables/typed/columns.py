"""What kind of value a column holds: decided once on the training table, applied to every table."""

import unicodedata
from dataclasses import dataclass, field

import pandas as pd

from harness.errors import InputError, count, listing
from harness.settings import ColumnSetting
from harness.tables.files.cells import (
    ERROR_CELLS,
    GAP_WORDS,
    Cells,
    as_text,
    even_sample,
    is_text,
    map_values,
    spellings,
    value_key,
)
from harness.tables.typed.dates import date_order, holds_dates, to_dates
from harness.tables.typed.numbers import decimal_mark, holds_numbers, to_numbers

_TRUTH = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0, "yes": 1.0, "no": 0.0}
_MAX_MERGED_LEVELS = 100_000
_NOUNS = {"number": "a number", "date": "a date", "boolean": "true or false", "ordered": "a declared level"}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # "number", "boolean", "date", "ordered", "text", or "verbatim" for ids
    style: str | None = None  # The decimal mark, or the order of day and month.
    levels: dict[str, str] = field(default_factory=dict, repr=False)

    def parse(self, cells: Cells, decimal: str | None) -> tuple[pd.Series, pd.Series]:
        """The values, and the cells that could not be read as this kind and became gaps."""
        name = cells.find(self.name)
        assert name is not None
        if self.kind == "number":
            return to_numbers(cells, name, decimal, self.style)
        if self.kind == "date":
            return to_dates(cells, name, self.style)
        text = as_text(cells.frame[name])
        if self.kind == "verbatim":
            return text, text.iloc[:0]
        if self.kind == "text":
            return map_values(text, self._respell).astype("str"), text.iloc[:0]
        codes = _TRUTH if self.kind == "boolean" else {key: rank for rank, key in enumerate(self.levels)}
        values = map_values(text, lambda cell: codes.get(value_key(cell))).astype(float)
        unread = text[values.isna()].dropna()
        return values, unread[~unread.str.lower().isin(GAP_WORDS)]

    def _respell(self, cell: str) -> str | None:
        if cell == "?" or (cell[0] == "#" and cell.lower() in ERROR_CELLS):
            return None
        if self.levels:  # "NA" is a category only where training has it.
            known = self.levels.get(value_key(cell))
            if known is None and cell.lower() in GAP_WORDS:
                return None
            cell = known or cell
        return unicodedata.normalize("NFC", cell)

    def read(self, cells: Cells, decimal: str | None, warnings: list[str], strict: bool = False) -> pd.Series:
        """The values. A few unreadable cells become gaps, with a warning; many are an error."""
        values, unread = self.parse(cells, decimal)
        if not len(unread):
            return values
        unread = as_text(unread)
        words = unread[~unread.str.lower().str.lstrip("+-").isin(ERROR_CELLS | {"inf", "infinity"})]
        if len(words) > (0 if strict else 0.25 * (values.count() + len(unread))):
            allowed = f" ({listing(self.levels.values(), 20)})" if self.kind == "ordered" else ""
            raise InputError(
                f"{cells.place(words.index[0], self.name)}: {words.iloc[0]!r} is not "
                f"{_NOUNS[self.kind]}{allowed}, and the column has {count(len(words), 'such cell')}. "
                "Correct them, list them under `missing` in a dataset file, or give the column another "
                "role there."
            )
        warnings.append(
            f"{cells.source}: in {self.name!r}, {count(len(unread), 'cell')} could not be read as "
            f"{_NOUNS[self.kind]} and became missing (first: {unread.iloc[0]!r}, {cells.unit} "
            f"{unread.index[0]})."
        )
        return values


def infer_column(cells: Cells, name: str, setting: ColumnSetting | None, notes: list[str]) -> Column:
    """Returns how to parse the column, from its declared role or else from its training cells."""
    values = cells.frame[name]
    role = setting.implied_role if setting else None
    if setting and setting.ordered:
        return Column(name, "ordered", levels={value_key(level): level for level in setting.ordered})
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
    if not is_text(values) or role in ("continuous", "discrete"):
        return Column(name, "number", decimal_mark(values))
    if holds_numbers(values) and (
        role in (None, "drop") or values.dropna().str.fullmatch(r"-?[\d.,]+").all()
    ):
        return Column(name, "number", decimal_mark(values))
    if role == "text" or values.nunique() > _MAX_MERGED_LEVELS:
        return Column(name, "text")
    levels, others = spellings(values)
    if others:
        pairs = (f"{other!r} as {levels[value_key(other)]!r}" for other in others)
        notes.append(f"In {name!r}, spellings of one value were merged: {listing(pairs, 3)}.")
    return Column(name, "text", levels=levels)
