"""Names the values that are probably codes for "no value", such as -999, and rows that are totals."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count, listing
from harness.tables.dataset.dataset import Dataset
from harness.tables.files.totals import TOTAL_WORDS

_SAMPLE, _MOST_CODES = 20_000, 3
_NINES = re.compile(r"-?9+(\.9+)?|-?9{2,}[78]")
_DATE_GAP = 15 * 365  # In days.


def code_findings(data: Dataset) -> Iterator[str]:
    columns = {str(name): values for name, values in data.features.items()}
    columns[data.parser.target] = pd.DataFrame(data.target.goal.objective.decode(data.y))[0]
    by_codes: dict[tuple[str, ...], list[str]] = {}
    for name, values in columns.items():
        if values.dtype.kind in "fiM" and (codes := _codes(values.to_numpy())):
            where = "the target " if name == data.parser.target else ""
            by_codes.setdefault(tuple(codes), []).append(
                f"{where}{name!r} ({count(sum(codes.values()), 'row')})"
            )
    for found, places in by_codes.items():
        flags = " ".join(f"--missing {code}" for code in found)
        yield (
            f"{' and '.join(found)} in {listing(places)}: this lies far from the other values, and may be a "
            f'code for "no value". It is used as it stands. If it is such a code, pass {flags}'
            + (", written as in the file." if "-" in found[0][1:] else ".")
        )
    for name, levels in (data.parser.levels or {}).items():
        if len(levels) > 2 and (total := next(filter(_is_total, sorted(levels)), None)):
            rows = count(int((data.features[name] == total).sum()), "row")
            yield f"{name!r} is {total!r} in {rows}. If such a row adds up other rows, remove it."


def _is_total(level: str) -> bool:
    return bool(re.fullmatch(rf"({TOTAL_WORDS}):?", level, re.IGNORECASE))


def _codes(values: Array) -> dict[str, int]:
    """Return up to three values at one end that stand apart like codes, each with its number of rows."""
    sample = values[:: len(values) // _SAMPLE + 1]
    sample, is_date = sample[~pd.isna(sample)], values.dtype.kind == "M"
    ends = (float(sample.min()), float(sample.max())) if len(sample) and not is_date else ()
    if not is_date and not any(end % 1 == 0 or _NINES.fullmatch(f"{end:g}") for end in ends):
        return {}
    distinct, counts = np.unique(sample, return_counts=True)
    numbers = distinct.astype("datetime64[D]").astype(float) if is_date else distinct.astype(float)
    for size in range(1, min(_MOST_CODES, len(distinct) - 2) + 1):
        for end, rest in ((slice(size), slice(size, None)), (slice(-size, None), slice(-size))):
            stands_apart = _is_date_code if is_date else _is_code
            if all(
                stands_apart(*each, numbers[rest]) for each in zip(numbers[end], counts[end], strict=True)
            ):
                texts = (
                    np.datetime_as_string(distinct[end], "D")
                    if is_date
                    else [f"{x:.15g}" for x in numbers[end]]
                )
                return {
                    str(text): int((values == x).sum()) for text, x in zip(texts, distinct[end], strict=True)
                }
    return {}


def _gap(value: float, rest: Array) -> float:
    return float(max(rest[0] - value, value - rest[-1]))


def _is_code(value: float, rows: int, rest: Array) -> bool:
    """`rest` holds the other distinct values, sorted."""
    gap, width = _gap(value, rest), rest[-1] - rest[0]
    is_nines = _NINES.fullmatch(f"{value:.15g}") and (abs(value) > 90 or (value < 0 and rows > 1))
    if is_nines and gap > (width if rows == 1 or len(rest) < 10 else width / 4):
        return True
    if rows < 2 or value % 1 or not value or len(rest) < 10:
        return False
    is_lone_negative = value < 0 <= rest[0] and gap > 5 * np.median(np.diff(rest))
    return bool(is_lone_negative or gap > width)


def _is_date_code(day: float, rows: int, rest: Array) -> bool:
    return rows > 1 and len(rest) >= 10 and _gap(day, rest) > max(_DATE_GAP, (rest[-1] - rest[0]) / 2)
