"""Reads one number as people write it: decimal commas, thousands marks, currencies, percent and units."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.tables.files.cells import ERROR_CELLS, GAP_WORDS, as_arrow, as_text, even_sample, is_text
from harness.tables.typed.units import ATTACHED_UNIT, MULTIPLES, factor, spelt_number

_SIGN = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_FORMATTED = re.compile(
    rf"(?P<before>[-+]?) ?(?P<currency>{_SIGN})? ?(?P<inner>[-+]?)(?P<digits>[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)"
    # Without a currency, 5m is metres and 5B a code.
    r"(?P<multiple>(?(currency) ?(?i:k|mn?|bn?)|(?:[kKM]|bn)))?(?P<after>-?) ?"
    rf"(?:(?P<symbol>%|{_SIGN})|(?P<unit>(?<= )[^\W\d][\w/]{{0,7}}|°[CF]?|{ATTACHED_UNIT}))?"
    r"(?(multiple)(?(unit)(?!)))"
)
_GROUPED = (
    r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d*)?(?:[eE][-+]?\d+)?"
)
_VALID = {".": re.compile(_GROUPED.format(",", r"\.")), ",": re.compile(_GROUPED.format(r"\.", ","))}
_CODE = re.compile(r"0\d{2,}|\d{16,}")
# Cells that a program wrote, and that can be read one way only.
PLAIN = re.compile(r"-?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?")
_NO_CODE_OR_DATE = r"^-?([0-9]|[1-9][0-9]{1,14}|[0-9]+\.[0-9]+)([eE][-+]?[0-9]+)?$"
_CURRENCIES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}
_NO_NUMBER = GAP_WORDS | ERROR_CELLS | {"inf", "-inf", "+inf", "infinity", "-infinity", "∞"}


@dataclass(frozen=True)
class Number:
    """What a cell says with a decimal point, and with a decimal comma. NaN where it cannot be so read."""

    point: float = np.nan
    comma: float = np.nan
    unit: str = ""
    symbol: str = ""  # A currency, or the percent sign.

    @property
    def measure(self) -> str:
        """The unit or symbol, in one spelling."""
        unit = self.unit.casefold()
        return _CURRENCIES.get(self.symbol, self.symbol) or (
            unit.removesuffix("s") if len(unit) > 3 else unit
        )

    @property
    def is_number(self) -> bool:
        return not (np.isnan(self.point) and np.isnan(self.comma))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the cell can be read with only one."""
        return None if np.isnan(self.point) == np.isnan(self.comma) else "," if np.isnan(self.point) else "."


def read_number(cell: str) -> Number:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").replace("’", "'")
    bracketed = text[:1] == "(" and text[-1:] == ")"
    parts = _FORMATTED.fullmatch(text[1:-1] if bracketed else text)
    if not parts:
        spelt = spelt_number(text)
        return Number() if spelt is None else Number(spelt, spelt)
    sign = -1 if bracketed or "-" in parts["before"] + parts["inner"] + parts["after"] else 1
    digits, multiple = parts["digits"].strip(), MULTIPLES.get((parts["multiple"] or "").strip().lower(), 1)
    point, comma = (
        sign * multiple * float(re.sub(rf"[^\deE+\-{mark}]", "", digits).replace(",", "."))
        if _VALID[mark].fullmatch(digits)
        else np.nan
        for mark in ".,"
    )
    return Number(point, comma, parts["unit"] or "", parts["symbol"] or parts["currency"] or "")


def plain_number_columns(frame: pd.DataFrame) -> set[str]:
    """Return the columns of text that are plainly numbers. One search serves thousands of columns."""
    samples = {str(name): as_arrow(even_sample(values)) for name, values in frame.items() if is_text(values)}
    chunks = [chunk for sample in samples.values() for chunk in sample.chunks]
    cells = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
    is_plain = pc.match_substring_regex(cells, _NO_CODE_OR_DATE).to_numpy(zero_copy_only=False)
    parts = np.split(is_plain, np.cumsum([len(sample) for sample in samples.values()], dtype=int))
    return {name for name, part in zip(samples, parts, strict=False) if len(part) and part.all()}


def holds_numbers(values: pd.Series) -> bool:
    """Whether text is numbers with at most a few stray cells, rather than codes or categories."""
    found = Counter(even_sample(values).tolist())
    counts = {cell: times for cell, times in found.items() if cell.lower() not in _NO_NUMBER}
    total = sum(counts.values())
    if not any(re.search(r"\d", cell) for cell in counts) or any(map(_CODE.fullmatch, counts)):
        return False
    counts = {cell: times for cell, times in counts.items() if not PLAIN.fullmatch(cell)}
    readings = {cell: read_number(cell) for cell in counts}
    strays = {cell: times for cell, times in counts.items() if not readings[cell].is_number}
    # "3+" beside 0, 1 and 2 is a category of its own, not a typing error.
    if len(found) <= 20 and any(times > 2 and re.search(r"\d", cell) for cell, times in strays.items()):
        return False
    units = [reading.measure for reading in readings.values() if reading.unit]
    return all(factor(unit, units[0]) for unit in units) and sum(strays.values()) <= max(
        0.05 * total, total >= 5
    )


def proved_marks(values: pd.Series) -> Counter[str]:
    """Return, for each decimal mark, how many cells of a sample can be read with it alone."""
    sample = even_sample(values, 500).tolist() if is_text(values) else []
    marks = ("." if PLAIN.fullmatch(cell) else read_number(cell).mark for cell in sample if {*",."} & {*cell})
    return Counter(filter(None, marks))


def holds_fractions(values: pd.Series) -> bool:
    """Whether the cells are plainly probabilities."""
    numbers = pd.to_numeric(as_text(values).str.replace(",", "."), errors="coerce")
    return bool(numbers.between(0, 1).all() and (numbers % 1 != 0).any())
