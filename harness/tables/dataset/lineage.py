"""Finds which of the table's columns each feature is made from, by changing them and deriving again."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.usercode import Code
from harness.tables.parsing.derive import derive, same_values

_SHUFFLED_ROWS, _SWEPT_ROWS, _STEPS = 2_000, 200, 25


def dependents(code: Code | None, raw: pd.DataFrame, names: Iterable[str]) -> dict[str, set[str]]:
    """Return, for each of these typed columns, the derived columns that change with it."""
    if code is None:
        return {name: {name} for name in names}
    random = np.random.default_rng(0)
    rows = raw.iloc[random.permutation(len(raw))[:_SHUFFLED_ROWS]]
    before, found = derive(code, rows), {}
    for name in names:
        shuffled = rows.assign(**{name: rows[name].array.take(random.permutation(len(rows)))})
        found[name] = _changed(code, shuffled, before, raw) | ({name} & set(before.columns))
    return found


def _changed(code: Code, rows: pd.DataFrame, before: pd.DataFrame, raw: pd.DataFrame) -> set[str]:
    try:
        after = derive(code, rows)
    except InputError:  # It refuses rows that make no sense, so any column that it makes may depend on them.
        return set(before.columns.difference(raw.columns))
    return {str(name) for name in before if name not in after or not same_values(before[name], after[name])}


def steps_of(values: pd.Series) -> Array:
    """Return rising values over the column's whole range: some by its quantiles, and some evenly spaced."""
    shares, known = np.linspace(0, 1, _STEPS), values.dropna().to_numpy()
    return np.unique(
        np.r_[np.quantile(known, shares, method="nearest"), known.min() + shares[1:-1:3] * np.ptp(known)]
    )


def swept(rows: pd.DataFrame, name: str, steps: Array) -> pd.DataFrame:
    """Return each row once for each step of the column."""
    repeated = rows.iloc[np.arange(len(rows)).repeat(len(steps))].reset_index(drop=True)
    return repeated.assign(**{name: np.tile(steps, len(rows))})


def directions(code: Code, raw: pd.DataFrame, name: str) -> dict[str, int] | None:
    """Return, for each derived column that moves with this one, 1 or -1 if it only rises or falls, else 0."""
    extremes = [
        raw[each].agg(end)
        for each in raw.select_dtypes(float).dropna(axis=1, how="all")
        for end in ("idxmin", "idxmax")
    ]
    rows = pd.concat(
        [raw.sample(min(len(raw), _SWEPT_ROWS), random_state=0), raw.loc[extremes[:_SWEPT_ROWS]]]
    )
    try:
        table = derive(code, swept(rows, name, steps_of(raw[name])))
    except InputError:
        return None
    found = {}
    for made, values in table.items():
        codes = pd.factorize(values, sort=True)[0].reshape(len(rows), -1)  # A gap is -1.
        changes = np.diff(codes)
        if changes.any():
            is_ordered = values.dtype.kind == "f" and not np.diff(codes < 0).any()
            found[str(made)] = is_ordered * (int((changes > 0).any()) - int((changes < 0).any()))
    return found
