"""Reads durations and times of day as numbers of days, which is how spreadsheets hold them too."""

import re

import pandas as pd

from harness.tables.files.cells import GAP_WORDS, even_sample, is_text

_DURATION = re.compile(
    r"(?=.)(?:(?P<days>-?\d+) days?,? ?)?"
    r"(?:(?P<sign>[-+])?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?)?",
    re.IGNORECASE,
)


def holds_durations(values: pd.Series) -> bool:
    if not is_text(values):
        return False
    sample = [cell for cell in even_sample(values, 200).tolist() if cell.lower() not in GAP_WORDS]
    found = [parts for cell in sample if (parts := _DURATION.fullmatch(cell))]
    # Beside 1:02:10, 59:30 is minutes and seconds; beside 08:30:15, 08:30 is hours and minutes.
    is_ambiguous = any(parts["seconds"] for parts in found) and any(
        not parts["seconds"] and int(parts["hours"] or 0) > 24 for parts in found
    )
    return bool(found) and len(found) >= 0.95 * len(sample) and not is_ambiguous


def in_days(cell: str) -> float | None:
    parts = _DURATION.fullmatch(cell)
    if not parts:
        return None
    hours = int(parts["hours"] or 0)
    if parts["half"]:
        hours = hours % 12 + 12 * (parts["half"].lower() == "p")
    seconds = (
        3600 * hours + 60 * int(parts["minutes"] or 0) + float((parts["seconds"] or "0").replace(",", "."))
    )
    return int(parts["days"] or 0) + (-seconds if parts["sign"] == "-" else seconds) / 86_400
