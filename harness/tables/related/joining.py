"""Adds the generated columns to rows: in the same way for training rows, test rows and today's."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.shell import command_line
from harness.base.sql_text import quoted_name
from harness.tables.files.cells import Cells, Origin, table_of
from harness.tables.files.frames import Source, as_frame, frame_cells, from_bytes
from harness.tables.parsing.schema import require_columns
from harness.tables.related import checks, sql
from harness.tables.related.engine import Engine
from harness.tables.related.plan import ROWS, Generated, History, Link
from harness.tables.related.sources import load, open_table, typed

_FOUND = "_found"
_SLOW_ROWS = 2_000_000  # From so many events, progress is shown.


class Joiner:
    """It starts DuckDB, and reads a table, only once a column needs that."""

    def __init__(self, history: History, sources: Mapping[str, Source]) -> None:
        self.history, self.sources = history, sources
        self.sizes: dict[str, int] = {}  # The rows of each table that DuckDB has.
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @cached_property
    def engine(self) -> Engine:
        return self._open.enter_context(Engine())

    def add(self, cells: Cells) -> Cells:
        """Return new rows with the generated columns. They may bring those themselves, as an export's do."""
        history = self.history
        wanted = [
            each.name
            for table in history.links
            for each in history.made_from(table)
            if self._is_given(table) or not all(cells.find(made.name) for made in history.made_from(table))
        ]
        if not (wanted and len(cells.frame)):
            return with_columns(cells, history, pd.DataFrame(np.nan, cells.frame.index, wanted))
        history = history.only(wanted)
        self.load(history)
        self.take_rows(history, cells)
        for link in history.links.values():
            checks.require_period(self.engine, history, link, self.warnings)
        columns, found = self.generate(history, cells.frame.index)
        for table, has_match in found.items():
            is_copy = not self._is_given(table)
            checks.check_matches(self.engine, history, table, has_match, is_copy, self.warnings)
        return with_columns(cells, self.history, columns)

    def _is_given(self, table: str) -> bool:
        return any(link.name in self.sources for link in self.history.path(table))

    def load(self, history: History) -> None:
        """Give DuckDB today's tables or, for a lookup table that is not given, the run's copy."""
        waiting = [link for link in history.links.values() if link.name not in self.sizes]
        if absent := [link.name for link in waiting if link.name not in self.sources and not _has_copy(link)]:
            flags = command_line([word for name in absent for word in ("--related", f"{name}=FILE")])
            raise InputError(
                f"The model needs today's table of {listing(absent)}, which the run does not store. Pass "
                f"{flags} or, in Python, related={{{absent[0]!r}: table}}."
            )
        for link in waiting:
            if link.name not in self.sources:
                self.engine.register(link.name, from_bytes(link.stored))
                self.sizes[link.name] = 0
                continue
            names = [column.name for column in link.columns]
            opened = open_table(link.name, self.sources[link.name], history.dialect, names)
            load(self.engine, opened, link.columns, self.warnings)
            self.sizes[link.name] = opened.rows
            checks.refuse_repeats(self.engine, history, link)
            self.note_undated(link)

    def note_undated(self, link: Link) -> None:
        if not (link.time and link.is_timed):
            return
        query = f"SELECT count(*) - count({quoted_name(link.time)}) FROM {quoted_name(link.name)}"
        if undated := self.engine.one_row(query)[0]:
            self.warnings.append(
                f"Left out {count(undated, 'row')} of {link.name} with no {link.time!r}, since they may be "
                "from the future."
            )

    def take_rows(self, history: History, cells: Cells, need_times: bool = True) -> pd.DataFrame:
        """Give DuckDB the rows' keys and times, and return those."""
        require_columns(cells, [column.name for column in history.columns])
        # The rows' own parser warns of the same cells.
        rows = typed(cells, history.columns, history.dialect, [])[1]
        is_timed = need_times and any(link.is_timed for link in history.links.values())
        if history.time and is_timed and rows[history.time].hasnans:
            raise InputError(
                f"{cells.place(rows[history.time].isna().idxmax(), history.time)}: every row needs a time, "
                "which decides what it may see of the related tables. Correct it, or remove the row."
            )
        self.engine.register(ROWS, rows)
        self.engine.keep("_rows", sql.NUMBERED_ROWS)
        return rows

    def generate(self, history: History, index: pd.Index) -> tuple[pd.DataFrame, dict[str, Array]]:
        """Return the columns for the rows that DuckDB has; and by table, which rows have a match in it."""
        columns, found = dict[str, pd.Series](), {}
        for table in history.links:
            steps = sql.columns_of(
                history, table, [*history.made_from(table), Generated(_FOUND, table, "count")]
            )
            is_slow = sum(self.sizes[link.name] for link in history.path(table)) >= _SLOW_ROWS
            result = self.engine.run_steps(steps, f"Summarising {table}" if is_slow else None)
            order = np.argsort(result["_row"].to_numpy())
            found[table] = result[_FOUND].to_numpy()[order] > 0
            for place, each in enumerate(history.made_from(table), 1):
                columns[each.name] = _as_cells(result.column(place).take(order))
        return table_of(columns, index), found


def _has_copy(link: Link) -> bool:
    """Whether the run's copy has the columns. That of a pickled run lacks the withheld ones."""
    return bool(link.stored) and {each.name for each in link.columns} <= {*from_bytes(link.stored).columns}


def _as_cells(values: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_float64(values.type):
        return pd.Series(values.to_numpy(), copy=False)
    return frame_cells(as_frame(pa.table({"cells": values}), ""), "").frame["cells"]


def with_columns(cells: Cells, history: History, columns: pd.DataFrame) -> Cells:
    """Return the cells with these columns, which replace any of the same names."""
    own = cells.frame.drop(columns=[*filter(None, map(cells.find, map(str, columns)))])
    origins = {
        each.name: Origin(tuple(link.name for link in history.path(each.table)), each.is_summary, each.grows)
        for each in history.generated
    }
    frame = table_of(dict(own.items()) | dict(columns.items()), cells.frame.index)
    keys = (
        name for link in history.links.values() if not (link.parent or link.is_lookup) for name in link.on
    )
    return replace(cells, frame=frame, generated=origins, event_keys=tuple(keys), row_time=history.time)
