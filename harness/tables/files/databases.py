"""Reads a table of a SQLite or DuckDB file, which is named as in shop.sqlite:orders. Neither is changed."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from harness.base.errors import InputError, describe, listing, nearest
from harness.base.sql_text import quoted_name
from harness.base.table_paths import split_table
from harness.tables.files import limits
from harness.tables.files.cells import find_name
from harness.tables.files.frames import as_frame, storable

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}  # DuckDB's settings.
_SQLITE = b"SQLite format"
_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"


def table_names(file: Path) -> list[str]:
    return _read(file, _TABLES)["name"].tolist()


def database_frame(source: Path) -> pd.DataFrame:
    file, stated = split_table(source)
    names = table_names(file)
    if not names:
        raise InputError(f"{file} holds no table. Name another file.")
    if not stated:
        raise InputError(
            f"{file} is a database, with the tables {listing(names, 20)}. Name one, as in {file}:{names[0]}"
        )
    if not (table := find_name(stated, names)):
        raise InputError(f"{file} has no table {stated!r}. {nearest(stated, names)}")
    quoted = quoted_name(table)
    rows = int(_read(file, f"SELECT count(*) AS n FROM {quoted}")["n"][0])
    columns = _read(file, f"SELECT * FROM {quoted} LIMIT 0").shape[1]
    limits.refuse_past(limits.ROWS, rows, "rows", source)
    limits.refuse_past(limits.CELLS, rows * columns, "cells", source)
    return _read(file, f"SELECT * FROM {quoted}")


def as_parquet(source: Path) -> bytes:
    """Return the one table as a file that gives the same cells. A run copies that, and not the database."""
    return storable(database_frame(source), str(source)).to_parquet()


def _read(file: Path, query: str) -> pd.DataFrame:
    with file.open("rb") as stream:
        is_sqlite = stream.read(len(_SQLITE)) == _SQLITE
    return _from_sqlite(file, query) if is_sqlite else _from_duckdb(file, query)


def _from_sqlite(file: Path, query: str) -> pd.DataFrame:
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            cursor = connection.execute(query)
            # As objects, whole numbers beside a gap keep all their digits.
            return pd.DataFrame(
                cursor.fetchall(), columns=[each[0] for each in cursor.description], dtype=object
            )
    except sqlite3.Error as error:
        raise _unreadable(file, error) from None


def _from_duckdb(file: Path, query: str) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect(config=OFFLINE) as connection:
            path = str(file.resolve()).replace("'", "''")
            connection.execute(f"ATTACH '{path}' AS given (READ_ONLY, TYPE DUCKDB); USE given")
            # A view in the file could otherwise read any other file, or the network.
            connection.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
            return as_frame(connection.sql(query).to_arrow_table(), str(file))
    except duckdb.Error as error:
        raise _unreadable(file, error) from None


def _unreadable(file: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read the database {file}: {describe(error)}. Close any program that is writing to it, or "
        "save the table as CSV or Parquet."
    )
