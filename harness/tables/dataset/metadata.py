"""Reads each row's weight, group and time. They come after the features file, for old and new rows alike."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.settings import DataSettings
from harness.question.rows import RowMetadata
from harness.tables.files.cells import Cells, as_text, find_name, is_text, require_name, value_key
from harness.tables.typed.columns import Column

if TYPE_CHECKING:
    from harness.tables.dataset.table_parser import TableParser


def read_metadata(cells: Cells, table: pd.DataFrame, settings: DataSettings) -> RowMetadata:
    """`table` is the training cells, parsed and derived."""

    def column(stated: str, purpose: str) -> pd.Series:
        return table[require_name(stated, table.columns, purpose, cells.source)]

    weights = groups = times = None
    if settings.weight:
        weights = checked_weights(column(settings.weight, "the weight"), cells)
    if settings.group:
        values = column(settings.group, "the group")
        _refuse(values.isna(), cells, "a group")
        if not settings.features:  # Long numeric ids lose digits as floats, so the cells themselves decide.
            values = cells.frame[values.name]
        codes, distinct = pd.factorize(as_text(values))
        groups = pd.factorize(np.array([value_key(group) for group in distinct.tolist()], object))[0][codes]
    if settings.time_column:
        values = column(settings.time_column, "the time column")
        _refuse(values.isna() | is_text(values), cells, "a date or a number")
        times = pd.factorize(values, sort=True)[0]
    exposures = column(settings.exposure, "the exposure").to_numpy(float) if settings.exposure else None
    return RowMetadata(weights, groups, times, exposures)


def weights_of(
    name: str | None, parser: "TableParser", cells: Cells, derived: pd.DataFrame
) -> pd.Series | None:
    """Return the unchecked weights of these cells, or None if they have no column of that name."""
    if name and (found := find_name(name, derived.columns)):
        return derived[found]
    if name and cells.find(name):
        return (
            (parser.weight_column or Column(name, "number"))
            .parse(cells, parser.dialect.decimal, [])[0]
            .rename(name)
        )
    return None


def checked_weights(values: pd.Series, cells: Cells) -> Array:
    faulty = values.isna() | (is_text(values) or (values < 0) | (values.sum() == 0))
    _refuse(faulty, cells, "a weight of 0 or more, not all 0")
    return values.to_numpy(float)


def _refuse(faulty: pd.Series, cells: Cells, needed: str) -> None:
    if faulty.any():
        place = cells.place(faulty.idxmax(), str(faulty.name))
        raise InputError(f"{place}: every row needs {needed}. Correct it, or remove the row.")
