"""Infers what each column is for. No rule here looks at the target."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.errors import InputError, count
from harness.tables.files.cells import Cells, as_text, even_sample, is_text

MAX_CATEGORIES = 40
MAX_DISCRETE = 20
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|key)|id[\W_].*|index|idx|row[\W_]?(names?|num|number|no|id)?|no\.?|nr\.?|#)"
    r"|.*[a-z](Id|ID)|(?i:(passenger|customer|user|patient|client|order|record|sample|employee)id)"
)


@dataclass(frozen=True)
class Role:
    name: str  # A feature role, or "drop", "target", "id", "weight" or "group".
    reason: str


def named_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def infer_ids(cells: Cells, candidates: list[str]) -> dict[str, str]:
    """The columns that identify rows, the likeliest first, each with the reason."""
    found = {}
    for name in candidates:
        is_first = name == next(column for column in cells.frame.columns if column not in cells.nameless)
        if not (named_like_id(name) or is_first):
            continue
        values = cells.frame[name]
        if (
            values.nunique() < 0.9 * len(values)
            or as_text(even_sample(values)).str.fullmatch(r"-?\d+[.,]\d*[1-9]\d*").any()
        ):
            continue
        if named_like_id(name):
            found[name] = "named like an id, and (nearly) every row has its own"
        elif len(values) >= 20 and _counts_rows(values):
            found[name] = "the first column, and it counts the rows"
    return found


def _counts_rows(values: pd.Series) -> bool:
    if not as_text(values.iloc[:20]).str.fullmatch(r"\d+(\.0)?").all():
        return False
    numbers = pd.to_numeric(values, errors="coerce")
    return bool(numbers.is_unique and numbers.max() - numbers.min() + 1 == numbers.count() == len(values))


def infer_role(name: str, values: pd.Series, is_boolean: bool) -> Role:
    filled = values.count()
    if not filled:
        return Role("drop", "empty in the training table")
    is_number = pd.api.types.is_float_dtype(values)
    # Counting every distinct number of a long column is slow, and its first cells usually resolve_request it.
    many = is_number and not named_like_id(name) and values.iloc[:2_000].nunique() > MAX_DISCRETE
    distinct = MAX_DISCRETE + 1 if many else values.nunique()
    if distinct == 1 and filled == len(values):
        return Role("drop", "the same on every row")
    if pd.api.types.is_datetime64_any_dtype(values):
        return Role("date", "dates")
    if is_boolean:
        return Role("categorical", "true or false")
    if is_number and not (named_like_id(name) and (values.dropna() % 1 == 0).all()):
        if distinct <= MAX_DISCRETE and (values.dropna() % 1 == 0).all():
            return Role("discrete", count(distinct, "whole number"))
        return Role("continuous", "numbers")
    words = even_sample(values, 500).str.count(r"\s+").mean() + 1 if is_text(values) else 1
    if distinct <= MAX_CATEGORIES and (distinct < filled or filled < 10):
        return Role("categorical", count(distinct, "level"))
    if words >= 4 or (words >= 1.8 and distinct > filled / 2):
        return Role("text", f"free text, about {words:.0f} words a cell")
    if distinct > 0.95 * filled and distinct > len(values) / 2:
        return Role("drop", "a code that (nearly) every row has its own of")
    return Role("high_cardinality", count(distinct, "level"))


def cast(values: pd.Series, role: str, name: str) -> pd.Series:
    """The one type that recipes see for this role, whatever table the rows come from."""
    if role in ("categorical", "high_cardinality"):
        return as_text(values).astype("category")
    if role == "text":
        return as_text(values).fillna("")
    wanted = np.dtype("datetime64[us]" if role == "date" else "float64")
    if not values.count():
        return pd.Series(None, index=values.index, dtype=wanted)
    try:
        return values.astype(wanted)
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} cannot be read as {role}. Give it another role.") from None
