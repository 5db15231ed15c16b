"""Reads numbers as people write them: decimal commas, thousands marks, currencies, percent and units."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.errors import InputError
from harness.tables.files.cells import ERROR_CELLS, GAP_WORDS, Cells, even_sample, is_text, without_gap_words

_SIGN = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_FORMATTED = re.compile(
    rf"(?P<before>[-+]?) ?{_SIGN}? ?(?P<inner>[-+]?)(?P<digits>[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)"
    rf"(?P<after>-?) ?(?:%|{_SIGN}|(?P<unit>(?<= )[^\W\d][\w/]{{0,7}}|°[CF]?))?"
)
_GROUPED = (
    r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d*)?(?:[eE][-+]?\d+)?"
)
_VALID = {".": re.compile(_GROUPED.format(",", r"\.")), ",": re.compile(_GROUPED.format(r"\.", ","))}
_CODE = re.compile(r"0\d{2,}|\d{16,}")
# Cells that a program wrote, and that can be read one way only.
_PLAIN = re.compile(r"-?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?")
_NO_NUMBER = GAP_WORDS | ERROR_CELLS | {"inf", "-inf", "+inf", "infinity", "-infinity", "∞"}


@dataclass(frozen=True)
class _Parsed:
    """What a cell says with a decimal point, and with a decimal comma. NaN where it cannot be so read."""

    point: float = np.nan
    comma: float = np.nan
    unit: str = ""

    @property
    def is_number(self) -> bool:
        return not (np.isnan(self.point) and np.isnan(self.comma))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the cell can be read with only one."""
        return None if np.isnan(self.point) == np.isnan(self.comma) else "," if np.isnan(self.point) else "."


def _read(cell: str) -> _Parsed:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").replace("’", "'")
    bracketed = text[:1] == "(" and text[-1:] == ")"
    parts = _FORMATTED.fullmatch(text[1:-1] if bracketed else text)
    if not parts:
        return _Parsed()
    sign = -1 if bracketed or "-" in parts["before"] + parts["inner"] + parts["after"] else 1
    digits = parts["digits"].strip()
    point, comma = (
        sign * float(re.sub(rf"[^\deE+\-{mark}]", "", digits).replace(",", "."))
        if _VALID[mark].fullmatch(digits)
        else np.nan
        for mark in ".,"
    )
    return _Parsed(point, comma, parts["unit"] or "")


def holds_numbers(values: pd.Series) -> bool:
    """Whether text is numbers with at most a few stray cells, rather than codes or categories."""
    found = Counter(even_sample(values).tolist())
    counts = {cell: times for cell, times in found.items() if cell.lower() not in _NO_NUMBER}
    total = sum(counts.values())
    if not total or any(map(_CODE.fullmatch, counts)):
        return False
    counts = {cell: times for cell, times in counts.items() if not _PLAIN.fullmatch(cell)}
    readings = {cell: _read(cell) for cell in counts}
    strays = {cell: times for cell, times in counts.items() if not readings[cell].is_number}
    # "3+" beside 0, 1 and 2 is a category of its own, not a typing error.
    if len(found) <= 20 and any(times > 2 and re.search(r"\d", cell) for cell, times in strays.items()):
        return False
    units = {reading.unit for reading in readings.values()} - {""}
    return len(units) <= 1 and sum(strays.values()) <= max(0.05 * total, total >= 5)


def decimal_mark(values: pd.Series) -> str | None:
    """Returns the mark that most of the column's unambiguous cells use."""
    if not is_text(values):
        return None
    sample = even_sample(values, 500).tolist()
    proofs = Counter(
        "." if _PLAIN.fullmatch(cell) else _read(cell).mark for cell in sample if "," in cell or "." in cell
    )
    proofs.pop(None, None)
    return proofs.most_common(1)[0][0] if proofs else None


def file_decimal_mark(cells: Cells) -> str | None:
    """What the file's other columns say of a cell like 1,234 that could be read both ways."""
    if cells.separator is None:
        return "."
    marks = {decimal_mark(values) for _, values in cells.frame.items() if holds_numbers(values)} - {None}
    if len(marks) == 1:
        return marks.pop()
    return "." if cells.separator == "," else None


def to_numbers(
    cells: Cells, name: str, stated: str | None, usual: str | None = None
) -> tuple[pd.Series, pd.Series]:
    """The column as numbers, and the cells that are neither a number nor a gap.

    `stated` is the user's decimal mark; `usual` is the one that this column had in training.
    """
    values = cells.frame[name]
    numbers = _plain_numbers(values, stated, cells.separator) if is_text(values) else values.astype(float)
    if numbers is None:
        values = without_gap_words(values)
        numbers = _plain_numbers(values, stated, cells.separator)
    if numbers is None:
        numbers = _formatted_numbers(cells, name, values, stated, usual)
    finite = np.isfinite(numbers)
    unusable = values[~finite & values.notna()]
    return numbers.where(finite), (without_gap_words(unusable) if is_text(unusable) else unusable).dropna()


def _plain_numbers(values: pd.Series, stated: str | None, separator: str | None) -> pd.Series | None:
    """Returns the column as floats if Arrow can cast every cell, which is much faster; else None."""
    text = pa.array(values)
    if stated == "," or (separator not in (",", None) and not stated and _may_be_grouped(values)):
        return None
    try:
        return pd.Series(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False), index=values.index)
    except pa.ArrowInvalid:
        return None


def _may_be_grouped(values: pd.Series) -> bool:
    pointed = [cell for cell in even_sample(values, 500).tolist() if "." in cell]
    return bool(pointed) and not any(_read(cell).mark for cell in pointed)


def _formatted_numbers(
    cells: Cells, name: str, values: pd.Series, stated: str | None, usual: str | None
) -> pd.Series:
    codes, distinct = pd.factorize(values)
    texts = pd.Series(distinct)
    plain = texts.str.fullmatch(_PLAIN.pattern).to_numpy(bool)
    point, comma = np.full((2, len(texts) + 1), np.nan)
    point[:-1][plain] = texts[plain].astype(float)
    for position, cell in zip(np.flatnonzero(~plain), texts[~plain].tolist(), strict=True):
        reading = _read(cell)
        point[position], comma[position] = reading.point, reading.comma
    both = np.flatnonzero(~np.isnan(point) & ~np.isnan(comma) & (point != comma))
    mark = stated
    if len(both) and not mark:
        mark = decimal_mark(values) or (cells.separator != "," and usual) or file_decimal_mark(cells)
        if not mark:
            line = values.index[codes == both[0]][0]
            raise InputError(
                f"{cells.place(line, name)}: {texts[both[0]]!r} can mean {point[both[0]]:g} or "
                f"{comma[both[0]]:g}. Pass --decimal . or --decimal , (the key `decimal` in a dataset file)."
            )
    first, second = (comma, point) if mark == "," else (point, comma)
    return pd.Series(np.where(np.isnan(first), second, first)[codes], index=values.index)
