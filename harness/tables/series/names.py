"""The names of series: when two are the same, and how they are written out."""

import pandas as pd

from harness.base.arrays import Array
from harness.tables.files.cells import TEXT, label_key


def name_keys(names: Array) -> list[tuple[str, ...]]:
    """Return what the spellings of a series' name share. A program may have read 007 as the number 7."""
    return [
        tuple(key.lstrip("0") if key.isdigit() else key for key in map(label_key, each)) for each in names
    ]


def labels_of(names: Array, keys: tuple[str, ...], series: Array) -> pd.DataFrame:
    """Return the rows' series under the columns that name them. Plain whole numbers are numbers."""
    columns = {}
    for key, cells in zip(keys, names.T, strict=True):
        texts = pd.Series(cells, dtype=TEXT)
        is_whole = texts.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
        columns[key] = texts.astype("int64" if is_whole else TEXT).array.take(series)
    return pd.DataFrame(columns, pd.RangeIndex(len(series)))
