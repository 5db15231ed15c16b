"""Holds a features file that reads a dated table to the rule for related tables: nothing from the future.

The file is run again on a copy of that table without its later rows. Earlier rows' features must not change.
"""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError, listing
from harness.base.settings import Dialect
from harness.base.table_paths import is_in_database, table_stem
from harness.base.usercode import Code
from harness.tables.decisions.case import Case
from harness.tables.decisions.history import time_order
from harness.tables.files.cells import Cells, Expected, find_name
from harness.tables.files.databases import table_names
from harness.tables.files.formats import PARQUET, read_table
from harness.tables.parsing import names
from harness.tables.parsing.derive import derive, same_values
from harness.tables.parsing.metadata import span_in
from harness.tables.related import linking
from harness.tables.related.planning import came_first
from harness.tables.typed.columns import infer_column

_CUTS = (0.2, 0.5, 0.8, 1.0)  # Quantiles of the rows' times.
_ROWS = 2_000
_TEXT = (".csv", ".tsv", ".txt")


def dated_lookups(case: Case) -> Iterator[Decision]:
    is_ordered = False
    for file, cells in _tables(case):
        dates = linking.possible_times(cells, {})
        called = (cells.name, table_stem(Path(cells.name)))
        if not dates or any(came_first(name, case.settings) for name in called):
            continue
        shared = [name for name in cells.frame.columns if name not in dates and case.cells.find(name)]
        keys = shared or [name for name in cells.frame.columns[:2] if name not in dates][:1]
        ids = [
            name for name in cells.frame.columns if names.is_id(name) or names.subject(name) in names.PEOPLE
        ]
        # A calendar, or a table of rates, is looked up by the row's own day.
        is_calendar = not ids and not cells.frame.duplicated([dates[0], *shared]).any()
        repeats = bool(cells.frame.duplicated(shared or ids[-1:] or keys or dates).any())
        are_events = repeats and not is_calendar
        time = _row_time(case, cells, are_events)
        has_dates = linking.date_columns(case.cells, case.settings.columns)
        if time is None and (are_events or (repeats and not has_dates)):
            raise linking.needs_time(f"{cells.name}, which the features file reads,", cells.name)
        if time is not None:
            _refuse_looking_ahead(case, file, cells, _known(cells, dates, is_calendar), time)
        code = case.data.parser.features
        if time is not None and are_events and code and code.data and cells.name in code.data.names:
            case.warnings.append(
                f"The model keeps its own copy of the events in {cells.name}, so later rows are predicted "
                "without their newer events. Pass that table to --related, or open it by its full path."
            )
        if time is not None and are_events and not is_ordered:
            is_ordered = True
            yield from time_order(time, case.settings, cells.name)


def _tables(case: Case) -> Iterator[tuple[str, Cells]]:
    for file in case.data.opened_files:
        with suppress(InputError):  # It may be a model, or a list of words.
            tables = (
                [f"{file}:{name}" for name in table_names(Path(file))]
                if is_in_database(Path(file))
                else [file]
            )
            yield from ((file, read_table(Path(table), Dialect(), Expected())) for table in tables)


def _row_time(case: Case, cells: Cells, is_needed: bool) -> pd.Series | None:
    name = find_name(case.settings.time_column or "", case.data.roles)
    if not name and (is_needed or len(linking.possible_times(case.cells, case.settings.columns)) == 1):
        name = linking.one_time(case.cells, case.settings, cells.name)
    times = (
        case.column(name).rename(name)
        if name and (name in case.data.features or case.cells.find(name))
        else None
    )
    return times if times is not None and times.dtype.kind == "M" and times.count() else None


def _known(cells: Cells, dates: list[str], is_calendar: bool) -> pd.Series:
    """Return from when each of its rows may be used, by its earliest date."""
    read = [infer_column(cells, name, None, []).fit(cells, None, [])[1] for name in dates]
    times = pd.concat(read, axis=1).min(axis=1)
    tick = pd.Timedelta(1, "us")
    if is_calendar:
        return times - tick
    is_by_day = (times.dropna() == times.dropna().dt.normalize()).all()
    return times + pd.Timedelta(days=1) - tick if is_by_day else times


def _refuse_looking_ahead(case: Case, file: str, cells: Cells, known: pd.Series, times: pd.Series) -> None:
    code, raw = case.data.parser.features, case.data.raw
    assert code
    remedy = (
        "Pass the table to --related, which summarises only earlier events, or make the features file use "
        f"only those. If all its rows are known in advance, pass {linking.coming_first(cells.name)}."
    )
    gap = span_in(case.settings.gap or "0", "--gap", times)
    for time in times.quantile(list(_CUTS), interpolation="lower").unique():
        is_kept = ~(known >= time - gap).to_numpy()
        if is_kept.all():
            continue
        earlier = np.flatnonzero(times <= time)
        latest_first = earlier[np.argsort(times.to_numpy()[earlier], kind="stable")[::-1]]
        rows = raw.iloc[np.sort(latest_first[:_ROWS])]
        with tempfile.TemporaryDirectory() as scratch:
            shortened = _reading_less(code, file, _without_rows(Path(file), cells, is_kept), Path(scratch))
            if shortened is None:
                raise InputError(
                    f"The features file reads {cells.name}, which has dates later than some rows' "
                    f"{times.name!r}. That it does not use those can be checked only for a CSV or Parquet "
                    f"file that it names by its path. {remedy}"
                )
            before, after = derive(code, rows), pd.DataFrame()
            with suppress(InputError):  # It fails without the later rows, and so needs them.
                after = derive(shortened, rows)
        changed = [
            repr(name) for name in before if name not in after or not same_values(before[name], after[name])
        ]
        if changed:
            raise InputError(
                f"The features file sees the future: its column {listing(changed)} changes with the rows of "
                f"{cells.name} from at or after a row's {times.name!r}, less any --gap. "
                f"The score would be too good. {remedy}"
            )


def _without_rows(file: Path, cells: Cells, is_kept: Array) -> bytes | None:
    """Return the file's content with only these rows, or None for a format that cannot be cut."""
    if file.suffix.lower() in PARQUET:
        pq.write_table(pq.read_table(file).filter(is_kept), stream := io.BytesIO())
        return stream.getvalue()
    if file.suffix.lower() not in _TEXT:
        return None
    lines = file.read_bytes().splitlines(keepends=True)
    # A row can have several lines. Those above the first row are the header.
    row = np.searchsorted(cells.frame.index, np.arange(1, len(lines) + 1), "right") - 1
    return b"".join(line for line, place in zip(lines, row, strict=True) if place < 0 or is_kept[place])


def _reading_less(code: Code, file: str, content: bytes | None, scratch: Path) -> Code | None:
    """Return the code so that it finds this content in that file, or None if it cannot be made to."""
    if content is None:
        return None
    if code.data and (data := code.data.with_content(file, content)):
        return replace(code, data=data)
    if file not in code.source:
        return None
    copy = scratch / Path(file).name
    copy.write_bytes(content)
    return replace(code, source=code.source.replace(file, copy.as_posix()))
