"""The errors that users see, and the phrases that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


class NoModelError(RuntimeError):
    """No family could be fitted. The message gives each one's reason."""


def listing(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    texts = [str(item) for item in items]
    return separator.join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def column_listing(names: Iterable[object], most: int = 8) -> str:
    """Names with commas in them, as those of generated columns have, are parted by semicolons."""
    texts = [str(name) for name in names]
    return listing(texts, most, "; " if any("," in text for text in texts) else ", ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest valid spelling or, when none is close, all of them."""
    spellings = {name.casefold(): name for name in valid}
    close = get_close_matches(word.casefold(), spellings, n=1, cutoff=0.6)
    if close:
        return f"Did you mean {spellings[close[0]]!r}?"
    return f"Choose from: {listing(spellings.values(), 30)}."


def describe(error: BaseException) -> str:
    """Someone else's exception, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
