"""Turns typed tables into cells: DataFrames, Arrow and Polars tables, and Parquet files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from harness.base.errors import InputError
from harness.base.settings import Dialect
from harness.tables.files import layout, limits
from harness.tables.files.batches import checked, joined
from harness.tables.files.cells import TEXT, Cells, Expected, File, as_text, is_text, map_values

Source = Path | pd.DataFrame
FRAME = "the DataFrame"  # What messages call one.
_ZONE_NAME = r"\w+/[\w/+-]+"  # As Europe/Berlin is.
_EMPTY, _GAP = (pa.scalar(each, pa.large_string()) for each in ("", None))
# Without these, a gap turns whole numbers into floats, and long ones lose digits.
_WHOLE_TYPES = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.int32(): pd.Int64Dtype()}


_BYTES_SHOWN = 10_000
LARGE_ROWS = 100_000  # From so many, a related table that has types is not turned into cells.


def as_frame(table: Any, what: str) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        frame: pd.DataFrame = pa.table(table).to_pandas(types_mapper=_WHOLE_TYPES.get)
        return frame
    raise InputError(f"{what} must be a DataFrame with named columns, not {type(table).__name__}.")


def large_arrow_table(frame: pd.DataFrame) -> pa.Table | None:
    """Return None if the table is small, or has a column of mixed types."""
    if len(frame) < LARGE_ROWS or not frame.columns.is_unique:
        return None
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    try:
        return pa.Table.from_pandas(frame.reset_index(levels) if levels else frame, preserve_index=False)
    except pa.ArrowException:
        return None


def frame_cells(frame: pd.DataFrame, source: str, first_row: int = 1) -> Cells:
    """Return a copy in which every column is numbers, true and false, or text, a named index included."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    is_key = len(levels) == frame.index.nlevels == 1 and frame.index.dtype.kind in "iuO"
    if levels:
        frame = frame.reset_index(levels)

    written = [str(name) for name in frame.columns]
    names, nameless = layout.name_columns(written, source)
    if repeated := layout.repeated(names):
        raise layout.repeated_name(repeated[0], names, source)
    columns, categories, zones = {}, {}, {}
    for name, (_, values) in zip(names, frame.items(), strict=True):
        columns[name] = _plain(values)
        if isinstance(values.dtype, pd.DatetimeTZDtype) and re.fullmatch(_ZONE_NAME, str(values.dtype.tz)):
            zones[name] = str(values.dtype.tz)
        if isinstance(values.dtype, pd.CategoricalDtype):
            kinds = pd.Series(_plain(pd.Series(values.dtype.categories)))
            if values.dtype.categories.dtype.kind not in "mMb" and (
                is_text(kinds) or not values.dtype.ordered
            ):
                categories[name] = as_text(kinds).dropna().tolist() if values.dtype.ordered else None
    index = pd.RangeIndex(first_row, first_row + len(frame))
    cells = Cells(
        pd.DataFrame(columns, index=index), source, "row", typed=True, nameless=nameless, zones=zones
    )
    return replace(cells, categories=categories, index=names[0] if is_key else None, written_names=written)


def read_frame(frame: pd.DataFrame, dialect: Dialect, expected: Expected) -> Cells:
    """As `read_table`, without the libraries that read files, so that an exported model needs none."""
    return joined(list(checked([frame_cells(frame, FRAME)], dialect, expected)))


def _plain(values: pd.Series) -> Any:
    """Return the column's array."""
    if values.dtype == np.float64:  # The commonest types come first, since pandas takes long to convert them.
        return values.to_numpy()
    if values.dtype == np.int64:
        return pd.arrays.IntegerArray(values.to_numpy(), np.zeros(len(values), bool))
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind == "boolean":
        return values.astype("boolean").array
    if kind == "integer" and (not values.count() or values.max() < 2**63):
        return values.astype("Int64").array
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(values).astype(float).array
    if kind == "bytes":  # Some writers store text so. A picture's bytes become a code that no other row has.
        values = map_values(values, lambda cell: cell.decode(errors="backslashreplace")[:_BYTES_SHOWN])
    if kind.startswith("timedelta"):  # `astype` would spell a value by the other rows.
        values = map_values(values, str)
    text = pc.utf8_trim_whitespace(pa.array((values if values.dtype == TEXT else values.astype(TEXT)).array))
    return TEXT.__from_arrow__(pc.if_else(pc.not_equal(text, _EMPTY), text, _GAP))


def storable(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return a table that Parquet can hold, and that gives the same cells."""
    cells = frame_cells(frame, source)
    table = cells.frame.reset_index(drop=True)
    for name, levels in cells.categories.items():
        table[name] = table[name].astype(
            pd.CategoricalDtype(levels and list(dict.fromkeys(levels)), bool(levels))
        )
    for name, zone in cells.zones.items():
        table[name] = pd.to_datetime(table[name], format="ISO8601", utc=True).dt.tz_convert(zone)
    written = dict(zip(table.columns, cells.written_names, strict=True))
    table = table.set_index(cells.index) if cells.index else table
    return table.rename(columns=lambda name: name if name in cells.nameless else written[name])


def parquet_batches(path: File) -> Iterator[Cells]:
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        limits.refuse_past(limits.ROWS, rows, "rows", path)
        limits.refuse_past(limits.COLUMNS, columns, "columns", path)
        limits.refuse_past(limits.CELLS, rows * columns, "cells", path)
        limits.refuse_past(limits.BYTES, size, "bytes when unpacked", path)
        if not rows:
            raise InputError(f"{path} has a header but no rows. Give a table with data in it.")
        first = size = 0
        for batch in file.iter_batches(max(1, layout.BATCH_CELLS // max(1, columns))):
            size += batch.nbytes  # The stated size leaves out what dictionary encoding saved.
            limits.refuse_past(2 * limits.BYTES, size, "bytes in memory", path)
            frame = batch.to_pandas(types_mapper=_WHOLE_TYPES.get)
            frame = _restored(frame, file.schema_arrow.pandas_metadata or {}, first, rows)
            yield frame_cells(frame, str(path), first + 1)
            first += batch.num_rows


def _restored(frame: pd.DataFrame, metadata: dict[str, Any], first: int, rows: int) -> pd.DataFrame:
    """Return a batch with what pandas keeps only in metadata: a RangeIndex, and categories of numbers."""
    for index in metadata.get("index_columns", ()):
        if isinstance(index, dict):
            whole = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            frame.index = whole[first : first + len(frame)] if len(whole) == rows else frame.index
    for column in metadata.get("columns", ()):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            values = frame[column["name"]]
            if not isinstance(values.dtype, pd.CategoricalDtype):
                frame[column["name"]] = pd.Categorical(values, ordered=column["metadata"]["ordered"])
    return frame


def to_bytes(table: pd.DataFrame) -> bytes:
    """Return a table of the product's own types in Arrow's file format, which keeps them exactly."""
    stream = pa.BufferOutputStream()
    feather.write_feather(table, stream)
    return bytes(stream.getvalue())


def from_bytes(content: bytes) -> pd.DataFrame:
    table: pd.DataFrame = feather.read_feather(pa.BufferReader(content))
    return table.astype(dict.fromkeys(table.select_dtypes([object, "string"]), TEXT))
