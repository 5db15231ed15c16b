"""Opens a related table, and gives it to DuckDB with typed columns.

Its cells are read as any table's are. A large table that has types already is only cast, where it lies.
"""

import glob
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.base.errors import InputError
from harness.base.settings import Dialect
from harness.base.sql_text import literal, quoted_name
from harness.base.table_paths import is_in_database
from harness.tables.files.cells import TEXT, Cells, Expected, as_arrow, as_text, find_name, table_of
from harness.tables.files.databases import database_frame
from harness.tables.files.formats import PARQUET, WORKBOOKS, read_table
from harness.tables.files.frames import FRAME, LARGE_ROWS, Source, as_frame, large_arrow_table, read_frame
from harness.tables.files.workbook import sheet_names
from harness.tables.parsing.schema import require_columns
from harness.tables.related.engine import Engine
from harness.tables.typed.columns import Column

_HEAD_ROWS = 20_000
_ISO_TIME = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"


@dataclass(frozen=True)
class Opened:
    name: str
    source: Source
    dialect: Dialect
    cells: Cells  # Of a large table, only the first rows.
    rows: int
    large: pa.Table | Path | None = None
    schema: pa.Schema | None = None  # Of a large table.


def open_table(name: str, source: Source, dialect: Dialect, names: Sequence[str]) -> Opened:
    """`names` are columns that it may have, which show where its header is."""
    large, head, rows = _large(source)
    if large is None:
        cells = _whole(name, source, dialect, names)
        return Opened(name, source, dialect, cells, len(cells.frame))
    # Without pandas's metadata, a stored index is a column like the others, as it is for DuckDB.
    cells = read_frame(as_frame(head.replace_schema_metadata(), name), dialect, Expected())
    return Opened(
        name, source, dialect, replace(cells, source=_label(name, source)), rows, large, head.schema
    )


def _label(name: str, source: Source) -> str:
    return str(source) if isinstance(source, Path) else f"the table {name!r}"


def _whole(name: str, source: Source, dialect: Dialect, names: Sequence[str]) -> Cells:
    if isinstance(source, Path) and source.suffix.lower() in WORKBOOKS:
        dialect = dialect.model_copy(update={"sheet": find_name(name, sheet_names(source))})
    try:
        cells = read_table(source, dialect, Expected(names))
    except InputError as error:
        raise InputError(str(error).replace(FRAME, _label(name, source))) from None
    choosing = "To choose another, call the table after it, as in --related SHEET=FILE."
    notes = [re.sub(r"To choose another, pass --sheet.*", choosing, note) for note in cells.notes]
    return replace(cells, source=_label(name, source), notes=notes)


def _large(source: Source) -> tuple[pa.Table | Path | None, pa.Table, int]:
    """Return a large, typed table, with its first rows and its size. For any other, the first is None."""
    with suppress(OSError, pa.ArrowException):  # The reader of whole tables reports these.
        if isinstance(source, pd.DataFrame) or is_in_database(source):
            table = large_arrow_table(source if isinstance(source, pd.DataFrame) else database_frame(source))
            if table is not None:
                return table, table[:_HEAD_ROWS], len(table)
        elif source.suffix.lower() in PARQUET:
            with pq.ParquetFile(source) as file:
                if file.metadata.num_rows >= LARGE_ROWS:
                    head = pa.Table.from_batches([next(file.iter_batches(_HEAD_ROWS))])
                    return source, head, file.metadata.num_rows
    return None, None, 0


def load(engine: Engine, opened: Opened, columns: Sequence[Column], warnings: list[str]) -> list[Column]:
    """Give DuckDB these columns, under the table's name. Return them as they read today's table too."""
    require_columns(opened.cells, [column.name for column in columns])
    casts = [_cast(opened, column) for column in columns] if opened.large is not None else [None]
    if opened.large is not None and not all(casts):
        cells = _whole(opened.name, opened.source, opened.dialect, ())
    else:
        cells = opened.cells
    warnings += cells.warnings
    fitted, table = typed(cells, columns, opened.dialect, [] if all(casts) else warnings)
    if not all(casts):
        engine.register(opened.name, table)
        return fitted
    if isinstance(opened.large, Path):
        path = literal(glob.escape(str(opened.large.resolve())))
        origin = f"read_parquet({path}, hive_partitioning = false)"
    else:
        engine.register(f"_given_{opened.name}", opened.large)
        origin = quoted_name(f"_given_{opened.name}")
    places = ", ".join(f"c{place}" for place in range(cells.frame.shape[1]))
    selected = ", ".join(f"{cast} AS {quoted_name(c.name)}" for cast, c in zip(casts, columns, strict=True))
    view = quoted_name(opened.name)
    engine.run(f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {selected} FROM {origin} AS _given({places})")
    return fitted


def typed(
    cells: Cells, columns: Sequence[Column], dialect: Dialect, warnings: list[str]
) -> tuple[list[Column], pd.DataFrame]:
    """Return the columns, fitted to these cells unless they are already, and their values."""
    fitted, values = [], {}
    for column in columns:
        if column.written or column.date_style:
            values[column.name] = column.read(cells, dialect.decimal, warnings)
        else:
            column, values[column.name] = column.fit(cells, dialect.decimal, warnings)
        if column.kind in ("text", "verbatim"):  # SQL cannot turn full-width letters into plain ones.
            plain = pc.utf8_normalize(as_arrow(values[column.name]), "NFKC")
            values[column.name] = pd.Series(TEXT.__from_arrow__(plain), cells.frame.index)
        fitted.append(replace(column, strays=frozenset()))
    return fitted, table_of(values, cells.frame.index)


def _cast(opened: Opened, column: Column) -> str | None:
    """Return the SQL that reads a large table's column, or None if only the reader of cells can."""
    assert opened.schema is not None
    name = opened.cells.find(column.name) or ""
    place = list(opened.cells.frame.columns).index(name)
    cell, kind = f"c{place}", opened.schema.types[place]
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if column.kind in ("text", "verbatim"):
        if pa.types.is_integer(kind) and not opened.dialect.missing:
            return f"CAST({cell} AS VARCHAR)"
        text = f"trim(CAST({cell} AS VARCHAR))"
        if pa.types.is_floating(kind):
            text = rf"regexp_replace({text}, '\.0$|^nan$', '')"
        return _unless(text, map(literal, ["", "?", *opened.dialect.missing]))
    if column.kind in ("number", "boolean") and (is_number or pa.types.is_boolean(kind)):
        codes = map(literal, ["nan", "inf", "-inf", *column.codes])
        return _unless(f"CAST({cell} AS DOUBLE)", codes)
    if column.kind != "date":
        return None
    if pa.types.is_timestamp(kind) and kind.tz and column.date_style and column.date_style.zone == "":
        # Its clock time is read as it stands, since the times that it is compared with have no zone.
        return f"timezone({literal(kind.tz)}, {cell})" if kind.tz[0] not in "+-" else None
    is_iso = as_text(opened.cells.frame[name]).dropna().str.fullmatch(_ISO_TIME).all()
    is_local = is_iso and column.date_style and column.date_style.zone not in (None, "", "Z", "UTC", "+00:00")
    if is_local:
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return f"CAST({cell} AS TIMESTAMP)"
    return f"CAST(nullif(trim({cell}), '') AS TIMESTAMP)" if is_iso else None


def _unless(value: str, gaps: Iterable[str]) -> str:
    return f"CASE WHEN {value} NOT IN ({', '.join(gaps)}) THEN {value} END"


def refuse_alike_names(cells: Cells) -> None:
    """SQL does not tell names apart by their letter case."""
    seen: dict[str, str] = {}
    for name in cells.frame.columns:
        if seen.setdefault(name.lower(), name) != name:
            raise InputError(
                f"{cells.source} has the columns {seen[name.lower()]!r} and {name!r}, which differ only in "
                "letter case. Rename one."
            )
