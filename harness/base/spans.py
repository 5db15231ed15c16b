"""Reads a span of time, such as 14d."""

import re

_SECONDS = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hrs?|hours?": 3_600,
    "d|days?": 86_400,
    "w|weeks?": 604_800,
}
_MAX_SECONDS = 1e11  # About 3,000 years.


def read_span(text: str) -> tuple[float, int]:
    """Return the number, and its unit in seconds, or 0 if it has none."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z]*)\s*", text.lower())
    units = [seconds for words, seconds in _SECONDS.items() if found and re.fullmatch(words, found[2])]
    if not found or (found[2] and not units):
        raise ValueError(
            f"cannot read {text!r}. Give a number of 0 or more, with one of the units s, min, h, d or w for "
            "dates, as in 14d. Months and years vary in length, so give those in days"
        )
    if units and float(found[1]) * units[0] > _MAX_SECONDS:
        raise ValueError(f"{text!r} is longer than any table's dates can span. Give a shorter one")
    return float(found[1]), units[0] if units else 0
