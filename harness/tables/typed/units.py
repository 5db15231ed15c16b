"""The units, multiples and English words that people write in a column of numbers."""

import re

# By dimension, each unit's size. Only these may follow their number without a space, as in 8GB.
_DIMENSIONS = (
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
    {"mg": 1, "g": 1e3, "kg": 1e6},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6},
    {"ml": 1, "cl": 10, "l": 1e3},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"w": 1, "kw": 1e3},
)
_OTHER_UNITS = "lbs?|oz|ft|in|mi|cc|b?hp|mph|mpg|kmpl|km/h|kwh|mah|rpm|px|mp|ms|sec|min|hrs?|yrs?|sqft|m2"
# A capital alone is more often part of a code, as in the seat 12L or the network 4G.
_SIZED = "|".join(unit if len(unit) > 1 else f"(?-i:{unit})" for each in _DIMENSIONS for unit in each)
ATTACHED_UNIT = f"(?i:{_SIZED}|{_OTHER_UNITS})"
MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}  # As in €1.2M.

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_WORDS |= {
    f"{word} {unit}": _WORDS[word] + _WORDS[unit] for word in _TENS.split() for unit in _SMALL.split()[1:10]
}
_WORDS |= {"one hundred": 100}


def spelt_number(cell: str) -> int | None:
    """Return the number from 0 to 100 that English words give, as "forty-two" does."""
    return _WORDS.get(re.sub(r"[-\s]+", " ", cell.lower()))


def factor(unit: str, wanted: str) -> float | None:
    """Return what turns a number of one unit into one of the other, if they measure the same."""
    if unit == wanted:
        return 1.0
    return next((each[unit] / each[wanted] for each in _DIMENSIONS if {unit, wanted} <= each.keys()), None)
