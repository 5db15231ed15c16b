"""Works out a date's parts in SQL, from its text."""

import math

from harness.base.sql_text import DOUBLE, double
from harness.recipes.steps import DateParts

_MICROSECONDS = 86_400e6  # In a day.


def date_fields(text: str) -> dict[str, str]:
    """Return the numbers in a date's text. No function for dates is common to the three databases."""

    def field(start: int, length: int, of: str = text) -> str:
        return f"CAST(NULLIF(SUBSTR({of}, {start}, {length}), '') AS {DOUBLE})"

    hour, minute, second = (f"COALESCE({field(*span)}, 0)" for span in ((12, 2), (15, 2), (18, 9)))
    seconds = f"(3600 * {hour} + 60 * {minute} + {second})"
    day = field(9, 2, f"{text} || '-01'")  # A month stands for its first day.
    return {"year": field(1, 4), "month": field(6, 2), "day": day, "seconds": seconds}


def _days_since_1970(year: str, month: str, day: str) -> str:
    """Years are counted from March, so that a leap day is the last."""
    late = f"FLOOR((14 - {month}) / 12e0)"
    years, months = f"({year} - {late})", f"({month} + 12 * {late} - 3)"
    leaps = f"FLOOR({years} / 4e0) - FLOOR({years} / 100e0) + FLOOR({years} / 400e0)"
    return f"(365 * {years} + {leaps} + FLOOR((153 * {months} + 2) / 5e0) + {day} - 719469)"


def date_parts(fields: dict[str, str]) -> dict[str, str]:
    """Return what `DateParts` makes of a date, from the names of its `date_fields`."""
    whole = _days_since_1970(fields["year"], fields["month"], fields["day"])
    microseconds = f"{whole} * {double(_MICROSECONDS)} + FLOOR({fields['seconds']} * 1e6 + 5e-1)"
    days = f"(({microseconds}) / {double(_MICROSECONDS)})"
    angle = f"{double(2 * math.pi)} * ({whole} - {_days_since_1970(fields['year'], '1', '0')}) / 365.25e0"
    weekday = f"{whole} + 3 - 7 * FLOOR(({whole} + 3) / 7e0)"
    parts = [
        days,
        fields["month"],
        fields["day"],
        weekday,
        f"({days} - {whole}) * 24",
        f"SIN({angle})",
        f"COS({angle})",
    ]
    return dict(zip(DateParts.PARTS, parts, strict=True))
