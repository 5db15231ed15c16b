"""Finds the rows among a table's own that add up their neighbours."""

import re

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.files.cells import as_text, even_sample, is_text
from harness.tables.files.totals import AVERAGE_WORDS, TOTAL_WORDS

_HEAD, _COLUMNS = 3_000, 8  # The first rows must show one, in the columns at either end or the target.
_LABEL = rf"(?i)(^|[^\pL])({TOTAL_WORDS}|sub total|zwischensumme|sous-total|{AVERAGE_WORDS})($|[^\pL])"
_MIN_UNLABELLED = 3


def find_subtotals(frame: pd.DataFrame, target: str) -> tuple[pd.Index, str | None]:
    """Return their lines, and the column of their labels if they have any."""
    names = list(dict.fromkeys([*frame.columns[:_COLUMNS], target, *frame.columns[-_COLUMNS:]]))
    numeric = [name for name in names if _is_numeric(frame[name].iloc[:_HEAD])]
    rows, label = _found(frame[names].iloc[:_HEAD], numeric)
    if len(rows) and len(frame) > _HEAD:
        rows, label = _found(frame[names], numeric)
    return frame.index[rows], label


def _found(frame: pd.DataFrame, numeric: list[str]) -> tuple[Array, str | None]:
    columns = [np.nan_to_num(_numbers(frame[name])) for name in numeric]
    texts = [name for name in frame.columns if is_text(frame[name])]
    for name, is_labelled in zip(texts, _are_labels(frame[texts]), strict=True):
        if 0 < is_labelled.sum() <= len(frame) / 2:
            rows = _labelled(np.flatnonzero(is_labelled), frame[name], columns)
            if len(rows):
                return rows, name
    return (_chain(np.column_stack(columns)) if columns else np.zeros(0, int)), None


def _are_labels(texts: pd.DataFrame) -> Array:
    """Return a mask, (columns, rows). All cells are searched at once, since the pattern compiles slowly."""
    if texts.empty:
        return np.zeros(texts.shape[::-1], bool)
    cells = pd.concat([values for _, values in texts.items()])
    found = cells.str.contains(_LABEL).to_numpy(bool) & (cells.str.len() < 60).to_numpy()
    return np.asarray(found.reshape(texts.shape[::-1]))


def _is_numeric(values: pd.Series) -> bool:
    if not is_text(values):
        return not pd.api.types.is_bool_dtype(values)
    return bool(even_sample(values, 50).str.fullmatch(r"\W{0,3}\d[\d., ']*\W{0,3}").mean() > 0.5)


def _numbers(values: pd.Series) -> Array:
    if not is_text(values):
        return values.to_numpy(float, na_value=np.nan)
    has_decimal_comma = even_sample(values, 50).str.contains(r",(?:\d{1,2}|\d{4,})\W*$").any()
    digits = as_text(values).str.replace(r"[^\d,-]" if has_decimal_comma else r"[^\d.-]", "", regex=True)
    return np.asarray(pd.to_numeric(digits.str.replace(",", "."), errors="coerce"), float)


def _agree(stated: Array, computed: Array) -> Array:
    """Each figure may have been rounded as it was saved."""
    return np.asarray((stated != 0) & (np.abs(stated - computed) <= 2e-3 * np.abs(stated)))


def _labelled(rows: Array, labels: pd.Series, columns: list[Array]) -> Array:
    """Return those of the labelled rows that their numbers bear out, since "Total" can be a name too."""
    texts = labels.iloc[rows].to_numpy(object)
    is_average = np.array([bool(re.search(rf"\b({AVERAGE_WORDS})\b", text, re.IGNORECASE)) for text in texts])
    proofs = np.zeros(len(rows), bool)
    for values in columns:
        is_own = np.ones(len(values), bool)
        is_own[rows] = False
        sums, sizes = np.r_[0, (values * is_own).cumsum()][rows], np.r_[0, is_own.cumsum()][rows]
        # A total stands below its rows or above them. Several in a row are for the same rows.
        marks = np.unique(np.r_[0, sizes, is_own.sum()])
        totals = np.r_[0, values[is_own].cumsum()][marks]
        place = np.searchsorted(marks, sizes)
        for other in (place - 1, place + 1):
            other = other.clip(0, len(marks) - 1)
            size, block = np.abs(sizes - marks[other]), np.sign(place - other) * (sums - totals[other])
            agrees = _agree(values[rows], np.where(is_average, block / size.clip(1), block)) & (size > 1)
            if agrees.sum() >= max(1, (size > 1).sum() / 2):
                proofs |= agrees
    if not proofs.any():
        return rows[:0]
    # A grand total, or the subtotal of one row, has no proof. An unproved label that recurs is a name.
    unproved = pd.Series(texts[~proofs]).value_counts()
    names = set(unproved.index[unproved > 1]) - set(texts[proofs])
    return rows[[text not in names for text in texts]]


def _chain(values: Array) -> Array:
    """Return the rows that each sum all rows since the last such row. `values` is (rows, columns)."""
    start, rows, sums = 0, list[int](), list[float]()
    while start + 2 < len(values):
        window = values[start : start + _HEAD]
        stands_out = np.abs(window[2:]) > np.maximum.accumulate(np.abs(window))[1:-1]
        is_sum = _agree(window[2:], window.cumsum(axis=0)[1:-1]) & stands_out
        proofs = is_sum.sum(axis=1)
        if not proofs.any():
            break
        # An early row can be the sum of a few by chance, so the last of the best is taken.
        best = int(np.flatnonzero(proofs == proofs.max())[-1])
        rows.append(start + 2 + best)
        sums.append(window[2 + best] @ is_sum[best])
        start = rows[-1] + 1
    # Equal sums are a pattern, as 1, 2, 3, 1, 2, 3 is.
    if len(set(sums)) < max(_MIN_UNLABELLED, len(rows) / 10) or start < 0.65 * len(values):
        return np.zeros(0, int)
    is_grand = start == len(values) - 1 and _agree(values[start], values[rows].sum(axis=0)).any()
    return np.array([*rows, start] if is_grand else rows)
