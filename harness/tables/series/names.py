"""The names of series: when two are the same, and how they are written out."""

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.files.cells import TEXT, label_key, value_key


def name_keys(names: Array) -> list[tuple[str, ...]]:
    """Return what the spellings of a series' name share."""
    return [tuple(map(value_key, each)) for each in names]


def numbers_among(names: Array, known: Array) -> Array:
    """Return each name's place among the known ones, or -1. A program may have read 007 as the number 7."""

    def as_numbers(keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(key.lstrip("0") if key.isdigit() else key for key in map(label_key, keys))

    exact, keys = {key: place for place, key in enumerate(name_keys(known))}, name_keys(names)
    loose: dict[tuple[str, ...], int] = {}
    for key in exact.keys() - keys if set(keys) - exact.keys() else ():
        loose[as_numbers(key)] = -1 if as_numbers(key) in loose else exact[key]
    return np.array([exact[key] if key in exact else loose.get(as_numbers(key), -1) for key in keys])


def labels_of(names: Array, keys: tuple[str, ...], series: Array) -> pd.DataFrame:
    """Return the rows' series under the columns that name them. Plain whole numbers are numbers."""
    columns = {}
    for key, cells in zip(keys, names.T, strict=True):
        texts = pd.Series(cells, dtype=TEXT)
        is_whole = texts.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
        columns[key] = texts.astype("int64" if is_whole else TEXT).array.take(series)
    return pd.DataFrame(columns, pd.RangeIndex(len(series)))
