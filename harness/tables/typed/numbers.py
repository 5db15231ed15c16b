"""Reads a column of numbers: the training table's by its own evidence, and new rows as that one was."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.tables.files.cells import TEXT, Cells, as_arrow, even_sample, is_text, without_gap_words
from harness.tables.typed.durations import in_days
from harness.tables.typed.number_cells import PLAIN, Number, holds_numbers, proved_marks, read_number
from harness.tables.typed.units import factor

_ENOUGH_PROOFS = 5  # So many cells show another way of writing numbers; fewer may be typing errors.
# A new number past both is no measurement of the same thing, and overflows single precision when squared.
HUGE, _HUGE_RATIO = 1e15, 1e6
_NO_CELLS = pd.Series(dtype=TEXT)


@dataclass(frozen=True)
class NumberStyle:
    """How a column's cells are written."""

    decimal: str | None
    marks: str  # Those that occur, between thousands or before decimals.
    separator: str | None
    units: frozenset[str] = frozenset()  # Currencies and "%" too; "" for a bare number.
    largest: float = np.inf

    @property
    def limit(self) -> float:
        """A new number of this size is a gap."""
        return max(HUGE, _HUGE_RATIO * self.largest)


@dataclass(frozen=True)
class NumberReader:
    cells: Cells
    name: str
    stated: str | None  # The user's decimal mark.
    trained: NumberStyle | None  # None for the training table itself.
    warnings: list[str]
    durations: bool = False

    def read(self) -> tuple[pd.Series, pd.Series, NumberStyle]:
        """Return the numbers, the cells that are neither a number nor a gap, and how they are written."""
        values = self.cells.frame[self.name]
        plain = self._plain(values)
        if plain is None:
            values = without_gap_words(values)
            plain = self._plain(values)
        if plain is None:
            numbers, units, style = self._formatted(values)
        else:
            mark = "." if (np.isfinite(plain) & (plain != np.floor(plain))).any() else None
            numbers, units, style = plain, np.array(""), NumberStyle(mark, mark or "", self.cells.separator)
        usable = np.isfinite(numbers)
        counted = usable & (numbers != 0)  # People write 0 without its unit.
        if units.ndim:
            numbers, units = self._in_one_unit(numbers, units, counted)
            usable = np.isfinite(numbers)
            found = set(pd.unique(units[counted & usable]))
        else:
            found = {""} if counted.any() else set()
        style = replace(style, units=frozenset(found), largest=np.abs(numbers[usable]).max(initial=0))
        if self.trained:
            numbers = self._in_trained_units(numbers, units, style, self.trained)
            usable = np.abs(numbers) < self.trained.limit

        unread = _NO_CELLS if usable.all() else values[~usable].dropna()
        parsed = pd.Series(np.where(usable, numbers, np.nan), index=values.index, copy=False)
        return (
            parsed,
            without_gap_words(unread).dropna() if len(unread) and is_text(unread) else unread,
            style,
        )

    def _in_one_unit(self, numbers: Array, units: Array, counted: Array) -> tuple[Array, Array]:
        """Convert them to training's unit. In training that is the commonest, and any other is unreadable."""
        met = pd.Series(units[counted]).value_counts().index.tolist()
        wanted = [unit for unit in (sorted(self.trained.units) if self.trained else met) if unit]
        if not wanted:
            return numbers, units
        for unit in (each for each in met if each and each not in wanted[: None if self.trained else 1]):
            ratio = factor(unit, wanted[0])
            if ratio or not self.trained:
                numbers = np.where(units == unit, numbers * (ratio or np.nan), numbers)
                units = np.where(units == unit, wanted[0], units)
        if wanted[0] == "%" and "" in met and not self.trained:
            bare, marked = (np.abs(numbers[counted & (units == unit)]) for unit in ("", "%"))
            if bare.max() <= 1 and np.median(marked) > 2:  # A spreadsheet holds 12% as 0.12.
                numbers = np.where(units == "", 100 * numbers, numbers)
                self._warn("some cells have a percent sign, and the rest are fractions. 0.5 is read as 50%.")
        return numbers, units

    def _warn(self, text: str) -> None:
        self.warnings.append(f"{self.cells.name}: in {self.name!r}, {text}")

    def _plain(self, values: pd.Series) -> Array | None:
        """Return the column as floats if Arrow can cast every cell, which is much faster; else None."""
        if not is_text(values):
            return values.to_numpy(float, na_value=np.nan)
        if "," in (self.stated, self.trained and self.trained.decimal):
            return None
        if self.cells.separator not in (",", None) and not self.stated and _may_be_grouped(values):
            return None
        try:
            return np.asarray(as_arrow(values).cast(pa.float64()).to_numpy())
        except pa.ArrowInvalid:
            return None

    def _formatted(self, values: pd.Series) -> tuple[Array, Array, NumberStyle]:
        """Return each row's number and unit, both (rows,), and the marks."""
        codes, distinct = pd.factorize(values)
        texts = pd.Series(distinct)
        plain = texts.str.fullmatch(PLAIN.pattern).to_numpy(bool)
        # The last entry is for gaps, whose code is -1.
        point, comma = np.full((2, len(texts) + 1), np.nan)
        units: Array = np.full(len(point), "", object)
        point[:-1][plain] = texts[plain].astype(float)
        durations = self.durations or (self.trained and "day" in self.trained.units)
        for position, cell in zip(np.flatnonzero(~plain), texts[~plain].tolist(), strict=True):
            days = in_days(cell) if durations else None
            number = read_number(cell) if days is None else Number(days, days, "day")
            point[position], comma[position], units[position] = number.point, number.comma, number.measure
        numbers = np.asarray(np.where(np.isnan(point), comma, point))
        decimal = self.stated or _proved(values)
        marks = {mark: texts.str.contains(mark, regex=False) & ~np.isnan(numbers[:-1]) for mark in ".,"}
        for has_mark in marks.values():
            both = np.flatnonzero(has_mark & ((point < comma) | (point > comma))[:-1])
            if not len(both):
                continue
            decimal = self.stated or self._decimal_mark(texts[both[0]], values)
            if not decimal:
                line = values.index[codes == both[0]][0]
                raise InputError(
                    f"{self.cells.place(line, self.name)}: {texts[both[0]]!r} can mean {point[both[0]]:g} or "
                    f"{comma[both[0]]:g}. Pass --decimal . or --decimal , (the key `decimal` in a dataset "
                    "file), or write it with more decimals or without the thousands mark."
                )
            numbers[both] = comma[both] if decimal == "," else point[both]
        found = "".join(mark for mark, has_mark in marks.items() if has_mark.any())
        return numbers[codes], units[codes], NumberStyle(decimal, found, self.cells.separator)

    def _decimal_mark(self, cell: str, values: pd.Series) -> str | None:
        """Return the decimal mark for a cell like 1,234, which reads two ways; None if nothing shows it."""
        trained, separator, mark = self.trained, self.cells.separator, "," if "," in cell else "."
        usual = "." if separator in (",", None) else None

        if trained is None:
            return _proved(values) or (separator and proved_by_table(self.cells)) or usual
        if mark == "." and self.cells.is_sheet:
            return "."
        known = trained.decimal if mark in trained.marks else None
        if known and separator == trained.separator:
            proofs = proved_marks(values)
            if proofs[known] or proofs.total() < _ENOUGH_PROOFS:
                if proofs.total() > proofs[known]:
                    self._warn(f"decimal marks are mixed. {cell!r} is read with {known!r}, as in training.")
                return known
        proved = _proved(values) or proved_by_table(self.cells)
        if proved or known or (mark, separator) == (".", ","):
            return proved or ("." if (mark, separator) == (".", ",") else known)
        guess = (trained.decimal or usual) if separator in (trained.separator, ",", None) else mark
        self._warn(f"no training cell has {mark!r}. {cell!r} is read with {guess!r} as the decimal mark.")
        return guess

    def _in_trained_units(
        self, numbers: Array, units: Array, found: NumberStyle, trained: NumberStyle
    ) -> Array:
        """Return the numbers, with gaps for those that are in another unit than the training cells."""
        for unit in sorted(found.units - trained.units) if trained.units else ():
            if unit and trained.units != {""}:
                numbers = np.where(units == unit, np.nan, numbers)
            elif "%" in (unit, *trained.units):
                # A spreadsheet holds 12% as 0.12, and writes it to a CSV file as 12%.
                are_fractions = self.cells.is_sheet and found.largest < min(2, trained.largest / 20)
                scale = (0.01 if trained.largest <= 1 else 1) if unit else 100 if are_fractions else 1
                numbers = np.where(units == unit, numbers * scale, numbers)
                reading = f"12% is read as {12 * scale:g}" if unit else f"0.5 is read as {0.5 * scale:g}%"
                self._warn(f"only the {'new' if unit else 'training'} cells have a percent sign. {reading}.")
            elif unit.isalpha() or "day" in trained.units:
                self._warn(
                    f"cells have {_named({unit})}, and are read as if they had {_named(trained.units)}."
                )
        return numbers


def _named(units: set[str] | frozenset[str]) -> str:
    return listing(f"the unit {unit!r}" if unit else "no unit" for unit in sorted(units))


def _may_be_grouped(values: pd.Series) -> bool:
    pointed = [cell for cell in even_sample(values, 500).tolist() if "." in cell]
    return bool(pointed) and not any(read_number(cell).mark for cell in pointed)


def _proved(values: pd.Series) -> str | None:
    return next((mark for mark, _ in proved_marks(values).most_common(1)), None)


def proved_by_table(cells: Cells) -> str | None:
    columns = (values for _, values in cells.frame.items() if is_text(values) and holds_numbers(values))
    marks = set(map(_proved, columns)) - {None}
    return marks.pop() if len(marks) == 1 else None
