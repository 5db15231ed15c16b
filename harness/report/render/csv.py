"""Writes tables as CSV. A spreadsheet would run a cell that starts like a formula, so that stays text."""

import re
from collections.abc import Container

import pandas as pd

_NUMBERS = re.compile(r"-[\d.e+-]+( to [\d.e+-]+)?")  # A negative number, or a range that starts with one.


def csv_text(
    table: pd.DataFrame, as_read: Container[object] = (), keeps_header: bool = False, has_header: bool = True
) -> str:
    """The columns `as_read` hold ids and labels, which programs match exactly, and so stay as they are."""
    table = table.copy(deep=False)
    for name, values in table.items():
        if name not in as_read and values.dtype.kind == "O":
            table[name] = values.astype(object).map(_as_text)
    table = table if keeps_header else table.rename(columns=_as_text)
    return table.to_csv(index=False, header=has_header, lineterminator="\n")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") and not _NUMBERS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
