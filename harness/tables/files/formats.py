"""The one way in for tables: CSV and its dialects, gzip, Parquet, workbooks and DataFrames."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.errors import InputError, describe
from harness.settings import Dialect
from harness.tables.files import layout, limits
from harness.tables.files.cells import Cells, as_text, is_text
from harness.tables.files.delimited import text_records
from harness.tables.files.workbook import workbook_records

_OTHER_FORMATS = (
    ".xls",
    ".xlsb",
    ".ods",
    ".zip",
    ".bz2",
    ".xz",
    ".json",
    ".jsonl",
    ".pkl",
    ".feather",
    ".pdf",
)
_DAMAGE = (EOFError, KeyError, ParseError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def read_table(source: Path | pd.DataFrame, dialect: Dialect, expected: Iterable[str] = ()) -> Cells:
    """Returns the whole table. `expected` names columns that help to find the header."""
    parts = list(read_batches(source, dialect, expected))
    cells = replace(parts[0], frame=pd.concat([part.frame for part in parts]))
    if not len(cells.frame):
        raise InputError(f"{cells.source} has a header but no rows. Give a table with data in it.")
    blank = [name for name in cells.nameless if not cells.frame[name].count()]
    nameless = tuple(name for name in cells.nameless if name not in blank)
    return replace(cells, frame=cells.frame.drop(columns=blank), nameless=nameless)


def read_batches(
    source: Path | pd.DataFrame, dialect: Dialect, expected: Iterable[str] = ()
) -> Iterator[Cells]:
    """Yields the table a batch of rows at a time, so that memory stays flat."""
    rows = 0
    try:
        for cells, following in pairwise(chain(_batches(source, dialect, expected), [None])):
            assert cells is not None
            is_first, rows = not rows, rows + len(cells.frame)
            limits.refuse_past(limits.ROWS, rows, "rows", cells.source)
            limits.refuse_past(limits.CELLS, rows * cells.frame.shape[1], "cells", cells.source)
            cells = layout.data_rows(cells, is_first, following is None)
            yield _with_gaps(cells, dialect.missing)
    except OSError as error:
        raise InputError(
            f"Cannot read {source}: {error.strerror or error}. Check the path and the file."
        ) from None
    except _DAMAGE as error:
        raise InputError(
            f"{source} is damaged, or is not what its extension says ({describe(error)}). Export it again."
        ) from None


def _batches(source: Path | pd.DataFrame, dialect: Dialect, expected: Iterable[str]) -> Iterator[Cells]:
    if isinstance(source, pd.DataFrame):
        return iter([frame_cells(source, "the DataFrame")])
    suffix = source.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{source}: {suffix} files are not read. Save it as CSV, Parquet or xlsx.")
    if suffix in (".parquet", ".pq"):
        return _parquet_batches(source)
    start = Cells(pd.DataFrame(), str(source))
    if suffix in (".xlsx", ".xlsm"):
        return layout.batches(
            workbook_records(source, dialect, start.notes), replace(start, unit="row"), expected
        )
    records, separator = text_records(source, dialect, start.notes)
    return layout.batches(records, replace(start, separator=separator), expected)


def _parquet_batches(path: Path) -> Iterator[Cells]:
    with pq.ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        limits.refuse_past(limits.ROWS, rows, "rows", path)
        limits.refuse_past(limits.CELLS, rows * columns, "cells", path)
        limits.refuse_past(limits.BYTES, size, "bytes when unpacked", path)
        if not rows:
            raise InputError(f"{path} has a header but no rows. Give a table with data in it.")
        first, size = 1, 0
        for batch in file.iter_batches(max(1, layout.BATCH_CELLS // max(1, columns))):
            size += batch.nbytes  # The stated size leaves out what dictionary encoding saved.
            limits.refuse_past(2 * limits.BYTES, size, "bytes in memory", path)
            yield frame_cells(
                batch.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), str(path), first
            )
            first += batch.num_rows


def frame_cells(frame: pd.DataFrame, source: str, first_row: int = 1) -> Cells:
    """A copy in which every column is numbers, true and false, or text. A named index becomes a column."""
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    names, nameless = layout.name_columns([str(name) for name in frame.columns], source)
    columns = {name: _plain(frame.iloc[:, number]).array for number, name in enumerate(names)}
    index = pd.RangeIndex(first_row, first_row + len(frame))
    return Cells(pd.DataFrame(columns, index=index), source, "row", typed=True, nameless=nameless)


def _plain(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind == "boolean":
        return values.astype("boolean")
    if kind == "integer" and (not values.count() or values.max() < 2**63):
        return values.astype("Int64")
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(values).astype(float)
    text = values.astype("str").str.strip()
    return text.mask(text == "")


def _with_gaps(cells: Cells, missing: list[str]) -> Cells:
    if not missing:
        return cells
    numbers = pd.to_numeric(pd.Series(missing), errors="coerce").dropna().tolist()
    texts = [*missing, *as_text(pd.Series(numbers, dtype=float))]
    texts += [f"{word}{mark}{zeros}" for word in texts for mark in ".," for zeros in ("0", "00")]
    columns = {
        name: values.mask(values.isin(texts if is_text(values) else numbers))
        for name, values in cells.frame.items()
    }
    return replace(cells, frame=pd.DataFrame(columns))
