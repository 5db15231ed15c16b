"""Numbers and users' text, made fit for a page, a terminal and a spreadsheet."""

import math
import re
import textwrap
import unicodedata

from harness.base.console import stderr

_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(f"([{_RTL}](?:[^A-Za-z',;]*[{_RTL}])?[0-9]*)")  # A word, or several in a row.


def plain(text: object) -> str:
    """On one line, with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+", " ", str(text))


def isolated(text: str) -> str:
    """Keep right-to-left text from changing places with the numbers beside it."""
    return RIGHT_TO_LEFT.sub(lambda found: f"\u2068{found[0]}\u2069", text)


def text_width(text: str) -> float:
    """Return about how many average letters wide the text is."""
    wide = (unicodedata.east_asian_width(letter) in "WF" or letter in "MW@%" for letter in text)
    return sum(
        2 if is_wide else 1.35 if letter.isupper() else 1 for letter, is_wide in zip(text, wide, strict=True)
    )


def wrapped(text: str, width: float, most: int = 4) -> list[str]:
    """Return up to `most` lines. Only text too long for those loses its middle."""
    letters = max(4, int(width * len(text) / max(text_width(text), 1)))
    lines = textwrap.wrap(text, letters)
    return lines if len(lines) <= most else [*lines[: most - 2], "…", lines[-1]]


def shortened(name: object, most: int) -> str:
    """A long name loses its middle, since similar names often differ only at the end."""
    name, half = plain(name), most // 2
    return name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}"


def say(message: str) -> None:
    stderr.write(isolated(plain(message)) + "\n")


def number(value: float | None, unbounded: bool = False) -> str:
    """Three decimals; or, for a score in the target's own unit, four significant digits."""
    if value is None or not math.isfinite(value):
        return ""
    if abs(value) >= 1e9 or (unbounded and 0 < abs(value) < 1e-4):
        return f"{value:.3e}"
    digits = max(0, 3 - math.floor(math.log10(abs(value)))) if unbounded and value else 3
    return f"{round(value, digits) + 0.0:,.{digits}f}"


def percentage(share: float) -> str:
    """One decimal or, for a rare event, two significant digits."""
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:.2g}%"


def span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
