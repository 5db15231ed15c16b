"""Makes up a row from a printed model's own lines, so that a worked example shows none of the user's."""

import math
from collections.abc import Collection

from harness.base.model_table import RANGE, Line

_EXPOSURE = 2.0  # With 1, its step would show nothing.


def made_up_row(lines: list[Line], continuous: Collection[str]) -> dict[str, float | str]:
    """Return a middle value for each column that the lines use."""
    columns: dict[str, list[Line]] = {}
    for line in lines:
        columns.setdefault(line.column, []).append(line)
        if line.second_column:
            turned = line._replace(value=line.second_value)
            columns.setdefault(line.second_column, []).append(turned)
    return {name: _middle_value(own, name in continuous) for name, own in columns.items() if name}


def _middle_value(lines: list[Line], is_continuous: bool) -> float | str:
    values: dict[str, list[str]] = {}
    for term, value in dict.fromkeys((line.term, line.value) for line in lines):
        values.setdefault(term, []).append(value)
    middle = {term: own[len(own) // 2] for term, own in values.items()}
    if "category" in middle:
        return middle["category"]
    if "curve" in middle:
        return float(middle["curve"])
    if "band" in middle:
        return _inside(middle["band"])
    if "exact" in middle:
        return float(middle["exact"])
    if "slope" in middle:
        mean = _near_the_mean(lines)
        return float(f"{mean:.2g}") if is_continuous and abs(mean) < 10 else float(round(mean))
    if "pair" in middle:
        return _inside(middle["pair"])
    return _EXPOSURE if "then" in middle else math.nan


def _near_the_mean(lines: list[Line]) -> float:
    """A slope lists no values. But a gap gets the mean's points, plus whatever was learned from gaps."""
    slopes = (line for line in lines if line.term == "slope")
    steepest = max(slopes, key=lambda line: abs(line.points or 0))
    gap = next(line for line in lines if (line.term, line.output) == ("missing", steepest.output))
    if not (steepest.points and gap.points):
        return 1.0
    return gap.points / steepest.points


def _inside(level: str) -> float | str:
    """Return a value that has this level of a pair."""
    ends = RANGE.fullmatch(level)
    if not ends:
        return level
    low, high = map(float, ends.groups())
    return low if math.isfinite(low) else min(high - 1, 0.0)
