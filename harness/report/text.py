"""Numbers and users' text, made fit for a page, a terminal and a spreadsheet."""

import math
import re

from harness.base.console import stderr


def plain(text: object) -> str:
    """On one line, with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", str(text))


def shortened(name: object, most: int) -> str:
    """A long name loses its middle, since similar names often differ only at the end."""
    name, half = plain(name), most // 2
    return name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}"


def say(message: str) -> None:
    stderr.write(plain(message) + "\n")


def spreadsheet_safe(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + cell if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell


def number(value: float | None, unbounded: bool = False) -> str:
    """Three decimals; or, for a score in the target's own unit, four significant digits."""
    if value is None or not math.isfinite(value):
        return ""
    if abs(value) >= 1e9 or (unbounded and 0 < abs(value) < 1e-4):
        return f"{value:.3e}"
    digits = max(0, 3 - math.floor(math.log10(abs(value)))) if unbounded and value else 3
    return f"{round(value, digits) + 0.0:.{digits}f}"
