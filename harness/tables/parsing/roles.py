"""Infers what each column is for. No rule here looks at the target."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.settings import FEATURE_ROLES
from harness.tables.files.cells import TEXT, UNSPACED_LETTER, Cells, as_category, as_text, even_sample

MAX_CATEGORIES = 40
MAX_DISCRETE = 20
_FEW_LEVELS = 10  # So few lose little by being categories.
_CODE_NAME = re.compile(r"(?i)ticket|code|zip|phone|serial|invoice|address|seat|cabin|version|sku|isbn")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|key)|id[\W_].*|index|idx|row[\W_]?(names?|num|number|no|id)?|no\.?|nr\.?|#)"
    r"|.*[a-z](Id|ID)|(?i:(passenger|customer|user|patient|client|order|record|sample|employee)id)"
)


@dataclass(frozen=True)
class Role:
    name: str  # A feature role, or another such as "drop", "target", "id", "weight", "group" or "past".
    reason: str

    @property
    def is_declared(self) -> bool:
        return self.reason in (DECLARED, DECIDED)


DECLARED, DECIDED = "declared", "see the decisions"
COUNTS_ROWS = Role("id", "the first column, and it counts the rows")
NAMELESS, SAVED_INDEX = Role("drop", "no header"), Role("drop", "no header: a saved row index")
EMPTY, CONSTANT = Role("drop", "empty in the training table"), Role("drop", "the same on every row")
OWN_CODES = Role("drop", "a code that (nearly) every row has its own of")
EVENT_KEY = Role("drop", "the key to related events, which say more than it does")
FEW_DATES = Role("drop", "the time of the prediction, with too few dates to learn from")
AGAINST_SIGN = Role("drop", "it could break --monotone")
NOT_CHOSEN = Role("drop", "not chosen under --max-columns")
FROM_HISTORY, PLACING = Role("continuous", "made from the history"), Role("given", "places a forecast")


def named_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def infer_ids(cells: Cells, candidates: list[str]) -> dict[str, str]:
    """The columns that identify rows, the likeliest first, each with the reason."""
    found = {}
    if cells.index in candidates and cells.frame[cells.index].is_unique:
        found[cells.index] = "the table's named index"
    for name in candidates:
        is_first = name == next(column for column in cells.frame.columns if column not in cells.nameless)
        if name in found or not (named_like_id(name) or is_first):
            continue
        values = cells.frame[name]
        if as_text(even_sample(values)).str.fullmatch(
            r"-?\d+[.,]\d*[1-9]\d*"
        ).any() or values.nunique() < 0.9 * len(values):
            continue
        if named_like_id(name):
            found[name] = "named like an id, and (nearly) every row has its own"
        elif len(values) >= 20 and _counts_rows(values):
            found[name] = COUNTS_ROWS.reason
    return found


def _counts_rows(values: pd.Series) -> bool:
    if not as_text(values.iloc[:20]).str.fullmatch(r"\d+(\.0)?").all():
        return False
    numbers = pd.to_numeric(values, errors="coerce")
    return bool(numbers.is_unique and numbers.max() - numbers.min() + 1 == numbers.count() == len(values))


def infer_role(name: str, values: pd.Series, is_boolean: bool) -> Role:
    filled = values.count()
    if not filled:
        return EMPTY
    is_number = pd.api.types.is_float_dtype(values)
    # Counting every distinct number of a long column is slow, and its first cells usually settle it.
    many = is_number and not named_like_id(name) and _has_many(values.to_numpy(float)[:2_000])
    distinct = MAX_DISCRETE + 1 if many else values.nunique()
    if distinct == 1 and filled == len(values):
        return CONSTANT
    if pd.api.types.is_datetime64_any_dtype(values):
        return Role("date", "dates")
    if is_boolean:
        return Role("categorical", "true or false")
    if is_number and not (named_like_id(name) and (values.dropna() % 1 == 0).all()):
        if distinct <= MAX_DISCRETE and (values.dropna() % 1 == 0).all():
            return Role("discrete", count(distinct, "whole number"))
        return Role("continuous", "numbers")
    # A list of tags is text too, and a word without spaces around it has about two letters.
    between_words = rf"[\s;|]+|{UNSPACED_LETTER}{{2}}"
    sample = as_text(even_sample(values, 500))
    words = sample.str.count(between_words).mean() + 1
    if distinct <= MAX_CATEGORIES and (distinct < filled or filled < 10):
        return Role("categorical", count(distinct, "level"))
    if words >= 4 or (words >= 1.8 and distinct > filled / 2):
        return Role("text", f"free text, about {words:.0f} words a cell")
    if distinct > filled / 2 and not named_like_id(name) and _are_names(sample):
        return Role("text", "names or short labels, most of them different")
    if distinct > 0.95 * filled and distinct > len(values) / 2:
        return OWN_CODES
    return Role("high_cardinality", count(distinct, "level"))


def _has_many(numbers: Array) -> bool:
    return bool(np.count_nonzero(np.diff(np.sort(numbers)) > 0) >= MAX_DISCRETE)


def _are_names(sample: pd.Series) -> bool:
    """Whether the cells are mostly letters, unlike a code's."""
    letters, digits = (sum(map(test, "".join(sample))) for test in (str.isalpha, str.isdigit))
    return letters > 4 * digits


def unread_numbers(table: pd.DataFrame, roles: dict[str, Role], source: str) -> Iterator[str]:
    """Yield a warning for each column that is mostly digits, but was not read as numbers or dates."""
    for name in map(str, table.select_dtypes(TEXT)):
        role, sample = roles[name], even_sample(table[name], 500)
        if role.name not in (*FEATURE_ROLES, "drop") or role.is_declared or named_like_id(name):
            continue
        digits, letters = sample.str.count(r"\d"), sample.str.count(r"[^\W\d_]")
        is_code = sample.str.fullmatch(r"([A-Za-z]+[-_#]?\d+ ?)+")  # As C85 is.
        is_numeric = ((digits > letters) | (sample.str.match(r"\W{0,3}\d") & (letters <= 12))) & ~is_code
        if sample.nunique() > _FEW_LEVELS and is_numeric.mean() > 0.6 and not _CODE_NAME.search(name):
            forms = sample.str.replace(r"\d[\d.,]*", "0", regex=True)
            examples = [sample[forms == form].iloc[0] for form in forms.value_counts().index[:2]]
            yield (
                f"{source}: {name!r} is mostly digits, but is not read as numbers or dates, and has the role "
                f"{role.name} (cells: {listing(repr(cell[:40]) for cell in examples)}). If it measures "
                "something, write it in one unit or as YYYY-MM-DD. If it is just a code, do nothing."
            )


def cast(values: pd.Series, role: str, name: str) -> pd.Series:
    """The one type that recipes see for this role, whatever table the rows come from."""
    if role in ("categorical", "high_cardinality"):
        return as_category(as_text(values))
    if role == "text":
        return as_text(values).fillna("")
    wanted = np.dtype("datetime64[us]" if role == "date" else "float64")
    if values.dtype == wanted:
        return values
    if not values.count():
        return pd.Series(None, index=values.index, dtype=wanted)
    try:
        return values.astype(wanted)
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} cannot be read as {role}. Give it another role.") from None
