"""Reads each row's weight, group and time. They come after the features file, for old and new rows alike."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.base.settings import DataSettings
from harness.base.spans import read_span
from harness.question.rows import RowMetadata
from harness.tables.files.cells import Cells, as_text, find_name, is_text, require_name, table_of, value_key
from harness.tables.levels import row_hashes
from harness.tables.typed.columns import Column

if TYPE_CHECKING:
    from harness.tables.parsing.parser import ParsedRows, TableParser


_MAX_TOGETHER = 0.2  # Of the rows. So many that agree are no copies, and would fill a fold.


def read_metadata(
    cells: Cells, table: pd.DataFrame, features: pd.DataFrame, settings: DataSettings
) -> RowMetadata:
    """`table` is the training cells, parsed and derived."""

    def column(stated: str, purpose: str) -> pd.Series:
        return table[require_name(stated, table.columns, purpose, cells.source)]

    weights = groups = times = cutoffs = entities = None
    if settings.weight:
        weights = checked_weights(column(settings.weight, "the weight"), cells)
    if settings.group:
        values = column(settings.group, "the group")
        _refuse(values.isna(), cells, "a group")
        if not settings.features:  # Long numeric ids lose digits as floats, so the cells themselves decide.
            values = cells.frame[values.name]
        codes, distinct = pd.factorize(as_text(values))
        groups = pd.factorize(np.array([value_key(group) for group in distinct.tolist()], object))[0][codes]
    elif settings.together is True:
        groups = _together(features, np.zeros(len(features), bool))
    elif settings.together:
        named = {
            name: cells.frame[found] if (found := cells.find(name)) else column(name, "`together`")
            for name in settings.together
        }
        groups = _together(pd.DataFrame(named), pd.DataFrame(named).isna().any(axis=1).to_numpy())
    if settings.time_column:
        values = column(settings.time_column, "the time column")
        _refuse((values.isna() & (not settings.undated_first)) | is_text(values), cells, "a date or a number")
        times, instants = pd.factorize(values, sort=True)
        if settings.gap is not None or settings.known_after is not None:
            cutoffs = _cutoffs(instants, values, settings)[times]
        if cells.event_keys:
            entities = pd.factorize(cells.frame[cells.find(cells.event_keys[0])], use_na_sentinel=False)[0]
        elif len(instants) == 2:  # Only one date is scored.
            entities = np.arange(len(times))
        if settings.related and len(instants) == 1:  # The time only says which events the rows see.
            times = cutoffs = None
    elif not settings.related and (settings.gap is not None or settings.known_after is not None):
        flag = "--known-after" if settings.gap is None else "--gap"
        raise InputError(f"{flag} is a span of time. Name the column that holds the time with --time-column.")
    exposures = column(settings.exposure, "the exposure").to_numpy(float) if settings.exposure else None
    return RowMetadata(weights, groups, times, exposures, cutoffs, entities)


def _together(table: pd.DataFrame, is_alone: Array) -> Array:
    """Return a code that equal rows share, (rows,)."""
    codes = pd.factorize(row_hashes(table))[0]
    is_alone = is_alone | (np.bincount(codes)[codes] > _MAX_TOGETHER * len(codes))
    return np.asarray(pd.factorize(np.where(is_alone, -1 - np.arange(len(codes)), codes))[0])


def _cutoffs(instants: pd.Index, times: pd.Series, settings: DataSettings) -> Array:
    """Return, for each instant, how many instants' outcomes are known when it is predicted."""
    predicted_at = instants - span_in(settings.gap or "0", "--gap", times)
    known_from = predicted_at - span_in(settings.known_after or "0", "--known-after", times)
    return np.asarray(
        np.minimum(instants.searchsorted(predicted_at), instants.searchsorted(known_from, "right"))
    )


def span_in(span: str, flag: str, times: pd.Series) -> Any:
    """Return the span in the terms of the time column."""
    size, unit = read_span(span)
    if times.dtype.kind == "M" and size and not unit:
        raise InputError(f"{times.name!r} holds dates, so {flag} needs a unit, as in {size:g}d for days.")
    if times.dtype.kind != "M" and unit:
        raise InputError(
            f"{times.name!r} holds numbers, so give {flag} as a plain number, in that column's unit."
        )
    return np.timedelta64(round(size * unit * 1e6), "us") if times.dtype.kind == "M" else size


def units_of(group: str | None, time_column: str | None, rows: "ParsedRows") -> pd.DataFrame:
    """Return the columns "group" and "time" of new rows, as far as they have them."""
    columns = {}
    if group and (found := find_name(group, rows.derived.columns)):
        columns["group"] = as_text(rows.derived[found])
    elif group and (found := rows.cells.find(group)):
        columns["group"] = as_text(rows.cells.frame[found])
    if time_column and (found := find_name(time_column, rows.derived.columns)):
        columns["time"] = rows.derived[found]
    return table_of(columns, rows.cells.frame.index)


def codes_of(units: pd.DataFrame, name: str) -> Array | None:
    """Return such a column as `RowMetadata` has it. Its gaps share one code."""
    return np.asarray(pd.factorize(units[name], sort=True)[0] + 1) if name in units else None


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
