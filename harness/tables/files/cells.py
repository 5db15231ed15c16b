"""A table's cells before their meaning is known, and when two spellings are the same."""

import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.base.errors import InputError, nearest

File = Path | zipfile.Path
# Arrow strings with NaN for a gap: the default from pandas 3 on, which pandas 2.2 has under another name.
TEXT: Any = (
    pd.api.types.pandas_dtype("string[pyarrow_numpy]")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", np.nan)
)
# In a column of numbers or dates, these mean "no value". In a column of text only "?" and error cells do.
GAP_WORDS = frozenset(
    ["na", "n/a", "n.a", "n.a.", "nan", "nat", "null", "none", "nil", "<na>", "missing", "unknown", "\\n"]
) | {"?", "-", "--", ".", "–", "—"}
ERROR_CELLS = frozenset(["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"])
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese are written without spaces between words.
UNSPACED_LETTER = "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0{4,}")


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read."""

    names: Sequence[str] = ()  # Columns that show the separator and the header.
    new_rows: bool = False  # Each row must get a prediction. The rest comes from the training table.
    encoding: str | None = None
    separator: str | None = None
    id: str | None = None
    numeric: Sequence[str] = ()  # Columns in which a word cannot be a value.


class Origin(NamedTuple):
    """Where a generated column comes from."""

    tables: tuple[str, ...]  # Those that lead to its own, which is the last.
    is_summary: bool  # Of that table's events; or else it is a value that was looked up.
    grows: bool  # It rises as time passes.


@dataclass(frozen=True)
class Cells:
    """Columns of trimmed text (or, from typed sources, numbers), indexed by their line in the source."""

    frame: pd.DataFrame
    source: str
    unit: str = "line"
    separator: str | None = None
    typed: bool = False
    nameless: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    encoding: str | None = None  # Only if it is not Unicode.
    categories: dict[str, list[str] | None] = field(default_factory=dict)  # Declared; levels if ordered.
    index: str | None = None  # The column that a DataFrame's named index became.
    written_names: list[str] = field(default_factory=list)  # The headers before they were tidied.
    parts: tuple[tuple[int, "Cells"], ...] = ()  # Of stacked files: what is added to its lines, and the file.
    generated: dict[str, Origin] = field(default_factory=dict)  # The columns from related tables.
    event_keys: tuple[str, ...] = ()  # The columns by which rows find their events.
    row_time: str | None = None  # The column that says which events a row sees.

    zones: dict[str, str] = field(default_factory=dict)  # The named time zones of a typed table's columns.

    @cached_property
    def summaries(self) -> dict[str, str]:
        """By generated column that summarises events, their table."""
        return {name: origin.tables[-1] for name, origin in self.generated.items() if origin.is_summary}

    @property
    def name(self) -> str:
        """What notes and warnings call the source. Reports get shared, so it has no folder."""
        return Path(self.source).name

    @property
    def is_sheet(self) -> bool:
        return self.separator is None and not self.typed

    def place(self, line: Any, column: str) -> str:
        for start, part in reversed(self.parts):
            if line >= start:
                return part.place(line - start, column)
        return f"{self.source}, {self.unit} {line}, column {column!r}"

    def line(self, line: Any) -> str:
        """Return where a row is, for a message that names the table."""
        for start, part in reversed(self.parts):
            if line >= start:
                return f"{part.line(line - start)} of {part.name}"
        return f"{self.unit} {line}"

    def find(self, name: str) -> str | None:
        """Return the column's own spelling of the name, ignoring case, spaces and underscores."""
        return name if name in self.frame.columns else self._by_key.get(name_key(name))

    @cached_property
    def _by_key(self) -> dict[str, str | None]:
        return _by_key(self.frame.columns)


def name_key(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_]", "", words)


def _by_key(names: Iterable[str]) -> dict[str, str | None]:
    """A key that two names share leads to neither."""
    found: dict[str, str | None] = {}
    for name in names:
        found[name_key(name)] = None if name_key(name) in found else name
    return found


def find_name(name: str, names: Iterable[str]) -> str | None:
    known = list(names)
    return name if name in known else _by_key(known).get(name_key(name))


def require_name(name: str, names: Iterable[str], purpose: str, source: str) -> str:
    known = list(names)
    found = find_name(name, known)
    if found is None:
        raise InputError(f"{source} has no column {name!r}, named as {purpose}. {nearest(name, known)}")
    return found


def value_key(value: str) -> str:
    """Equal for values that differ only in case, spacing, character width, a full stop or a '.0'."""
    key = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    whole = _WHOLE_WITH_POINT.fullmatch(key)
    if whole:
        return whole[1] or whole[2]
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def label_key(label: str) -> str:
    """As `value_key`, and equal for two spellings of one number too."""
    key = value_key(label)
    if re.fullmatch(r"-?\d+(\.\d+)?e[-+]?\d+|-?\d+\.\d+", key):
        return repr(float(key)).removesuffix(".0")
    return key


def is_text(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.StringDtype)


def as_text(values: pd.Series) -> pd.Series:
    if is_text(values):
        return values
    if pd.api.types.is_float_dtype(values):
        return map_to_text(values, lambda number: repr(float(number)).removesuffix(".0"))
    return values.astype(TEXT)


def as_arrow(text: pd.Series) -> pa.ChunkedArray:
    """Return the cells of a column of text, without a copy."""
    return cast(Any, text.array).__arrow_array__()


def as_category(text: pd.Series) -> pd.Series:
    """Do what `astype("category")` does, in a third of its time on one row."""
    cells = pa.array(text.array)
    levels = cells.unique().drop_null().sort()
    codes = pc.index_in(cells, value_set=levels).fill_null(-1).to_numpy()
    dtype = pd.CategoricalDtype(pd.Index(TEXT.__from_arrow__(levels), copy=False))
    return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype, validate=False), text.index, copy=False)


def map_to_text(values: pd.Series, function: Callable[[Any], str | None]) -> pd.Series:
    """As `map_values`, for a function that returns text."""
    codes, distinct = values.array.factorize()
    mapped = pa.array([*map(function, distinct.tolist()), None], pa.large_string())
    return pd.Series(TEXT.__from_arrow__(mapped.take(codes % len(mapped))), values.index, copy=False)


def table_of(columns: Mapping[Any, pd.Series], index: pd.Index) -> pd.DataFrame:
    """The columns share their rows, so none is aligned or copied."""
    return pd.DataFrame({name: values.array for name, values in columns.items()}, index, copy=False)


def map_values(values: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Call the function once for each distinct value. Gaps stay gaps."""
    codes, distinct = pd.factorize(values)
    mapped = np.array([*map(function, distinct.tolist()), None], dtype=object)
    return pd.Series(mapped[codes], index=values.index, dtype=object)


def without_gap_words(values: pd.Series) -> pd.Series:
    return values.mask(values.str.lower().isin(GAP_WORDS))


def even_sample(values: pd.Series, size: int = 2_000) -> pd.Series:
    """Filled cells from all over the column, enough to tell what it holds."""
    if len(values) > 50 * size and values.count() > len(values) / 10:
        values = pd.concat(
            [values.iloc[start : start + size] for start in range(0, len(values), len(values) // 10)]
        )
    filled = values.dropna() if values.array.isna().any() else values
    return filled.iloc[:: len(filled) // size] if len(filled) >= 2 * size else filled


def spellings(values: pd.Series) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling of each value, by key, and the other spellings met."""
    chosen: dict[str, str] = {}
    others = []
    for spelling in values.value_counts().index.tolist():
        if chosen.setdefault(value_key(spelling), spelling) != spelling:
            others.append(spelling)
    return chosen, others


def named(items: list[str], names: list[str]) -> list[str]:
    """A comma separates names, unless it is a part of a column's name."""
    found, with_commas = [], {name_key(name) for name in names if "," in name}
    for parts in (item.split(",") for item in items):
        while parts:
            sizes = range(len(parts), 1, -1) if with_commas else ()
            size = next((size for size in sizes if name_key(",".join(parts[:size])) in with_commas), 1)
            found.append(",".join(parts[:size]))
            del parts[:size]
    return [name for name in found if name.strip()]
