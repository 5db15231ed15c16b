"""Writes names and values as SQL that SQLite, DuckDB and PostgreSQL all read alike."""

from collections.abc import Iterable, Sequence

DOUBLE = "DOUBLE PRECISION"


def quoted_name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def double(number: float | None) -> str:
    """Without an exponent, DuckDB would read a decimal of fixed precision."""
    text = repr(float(number or 0))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def constant(value: object) -> str:
    if isinstance(value, bool | int):
        return str(value).upper()
    return double(value) if isinstance(value, float) else literal(str(value))


def case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Return the result of the first condition that holds."""
    lines = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    between = "\n      " if len(lines) > 2 else " "
    return between.join(["CASE", *lines, f"ELSE {otherwise} END"]) if lines else otherwise


def at_largest(values: Sequence[str], results: Sequence[str]) -> str:
    """Return the result that goes with the largest value or, of equal ones, with the first."""
    conditions = [
        " AND ".join(f"{own} >= {later}" for later in values[place + 1 :])
        for place, own in enumerate(values[:-1])
    ]
    return case(zip(conditions, results, strict=False), results[-1])


def weighted_sum(weights: Iterable[float], values: Iterable[str]) -> str:
    terms = [f"{double(weight)} * {value}" for weight, value in zip(weights, values, strict=True) if weight]
    return f"({' + '.join(terms) or '0'})"
