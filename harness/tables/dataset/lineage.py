"""Finds which of the table's columns each feature is made from, by changing them and deriving again."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.usercode import Code
from harness.tables.parsing.derive import derive, same_values

_SWEPT_CELLS, _STEPS = 5_000_000, 25  # The first bounds the memory of one call.


def dependents(code: Code | None, raw: pd.DataFrame, names: Iterable[str]) -> dict[str, set[str]]:
    """Return, for each of these typed columns, the derived columns that change with it on any row."""
    if code is None:
        return {name: {name} for name in names}
    random, before, found = np.random.default_rng(0), None, {}
    for name in names:
        before = derive(code, raw) if before is None else before
        # A shuffle can leave a row as it was, so each row also gets the next of the distinct values.
        codes, distinct = pd.factorize(raw[name], use_na_sentinel=False)
        found[name] = {name} & set(before.columns)
        for others in (random.permutation(codes), (codes + 1) % len(distinct)):
            found[name] |= _changed(code, raw.assign(**{name: distinct.array.take(others)}), before, raw)
    return found


def _changed(code: Code, rows: pd.DataFrame, before: pd.DataFrame, raw: pd.DataFrame) -> set[str]:
    try:
        after = derive(code, rows)
    except InputError:  # It refuses rows that make no sense, so any column that it makes may depend on them.
        return set(before.columns.difference(raw.columns))
    return {str(name) for name in before if name not in after or not same_values(before[name], after[name])}


def needed_by(code: Code | None, raw: pd.DataFrame, names: set[str], made: list[str]) -> set[str]:
    """Return those of `names` without which the features file does not give the columns `made` as it did."""
    if code is None:
        return set()
    before = derive(code, raw)
    for needed in (set(), {name for name in names if name in code.source}):
        with suppress(InputError):
            after = derive(code, raw.drop(columns=list(names - needed)))
            if all(name in after and same_values(before[name], after[name]) for name in made):
                return needed
    return names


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
    steps = steps_of(raw[name])
    size = max(1, _SWEPT_CELLS // (len(steps) * raw.shape[1]))
    moves: dict[str, set[int]] = {}
    for rows in (raw.iloc[start : start + size] for start in range(0, len(raw), size)):
        try:
            table = derive(code, swept(rows, name, steps))
        except InputError:
            return None
        for made, values in table.items():
            moves.setdefault(str(made), set()).update(_moves(values, len(rows)))
    return {made: next(iter(found)) if len(found) == 1 else 0 for made, found in moves.items() if found}


def _moves(values: pd.Series, rows: int) -> set[int]:
    """Return 1 if a row's value rises along its steps, -1 if one falls, and 0 for any other change."""
    if values.dtype.kind != "f":
        return {0} if np.diff(pd.factorize(values)[0].reshape(rows, -1)).any() else set()
    numbers = values.to_numpy().reshape(rows, -1)
    changes = np.diff(numbers)
    found = {1: (changes > 0).any(), -1: (changes < 0).any(), 0: np.diff(np.isnan(numbers)).any()}
    return {move for move, occurs in found.items() if occurs}
