"""Settles, on the training table, how its related tables are read and linked."""

from dataclasses import replace

import pandas as pd

from harness.base.errors import InputError, nearest
from harness.base.settings import Settings
from harness.base.sql_text import quoted_name
from harness.tables.files.cells import Cells, find_name, is_text, named, require_name
from harness.tables.parsing import names
from harness.tables.parsing.metadata import span_in
from harness.tables.related import checks, linking, timing
from harness.tables.related.joining import Joiner
from harness.tables.related.linking import Draft
from harness.tables.related.plan import DAY, History, Link, in_ticks
from harness.tables.related.sources import Opened, load, open_table, refuse_alike_names, typed
from harness.tables.typed.columns import Column, infer_column, with_codes
from harness.tables.typed.dates import holds_dates

_MIDNIGHT = 0.2  # If so many of a table's times are midnight, they stand for whole days.


def link_tables(joiner: Joiner, main: Cells, settings: Settings) -> History:
    """Give DuckDB the tables and the rows. Return the links, with no columns to generate yet."""
    dialect = joiner.history.dialect
    opened = {
        name: open_table(name, source, dialect, [*main.frame]) for name, source in joiner.sources.items()
    }
    drafts = linking.drafts(main, {name: each.cells for name, each in opened.items()}, settings)
    time = _row_time(main, drafts, settings)
    keys = [name for draft in drafts if not draft.parent for name in draft.on or ()]
    columns = {name: _key_column(main, name) for name in keys}
    if time:
        setting = settings.columns.get(find_name(time, settings.columns) or "")
        columns[time] = with_codes(infer_column(main, time, setting, []), settings)
        if columns[time].kind not in ("date", "number"):
            raise InputError(f"{time!r} in {main.source} holds neither dates nor numbers. Name another time.")
    history = History(tuple(typed(main, list(columns.values()), dialect, [])[0]), time, 0, {}, dialect)
    for draft in drafts:
        history = history.with_link(_link(joiner, history, draft, drafts, opened[draft.name], settings))
    rows = joiner.take_rows(history, main)
    for link in (link for link in history.links.values() if not link.parent):
        checks.refuse_merged_keys(joiner.engine, history, link)
    for draft in drafts:
        timing.refuse_later_additions(joiner.engine, history, draft, history.links[draft.name])
    dates = _row_dates(main, settings) if settings.came_first else None
    for link in history.links.values():
        joiner.warnings += timing.doubts(joiner.engine, link, time, dates)
    return replace(history, gap=span_ticks(settings.gap, "--gap", rows[time]) if time else 0)


def _row_dates(main: Cells, settings: Settings) -> pd.Series | None:
    """Return the rows' dates, if it is clear which column has them."""
    found = linking.possible_times(main, settings.columns)
    found = [name for name in found if name == main.find(settings.time_column or name)]
    if len(found) != 1:
        return None
    setting = settings.columns.get(find_name(found[0], settings.columns) or "")
    return infer_column(main, found[0], setting, []).fit(main, None, [])[1]


def span_ticks(span: str | None, flag: str, times: pd.Series) -> int:
    first = times.dropna().iloc[:1]
    return int((in_ticks(first + span_in(span or "0", flag, times)) - in_ticks(first)).iloc[0])


def came_first(name: str, settings: Settings) -> bool:
    return bool(find_name(name, named(settings.came_first, [name])))


def _row_time(main: Cells, drafts: list[Draft], settings: Settings) -> str | None:
    dated = [each for each in drafts if each.times and not came_first(each.name, settings)]
    if settings.time_column and (found := main.find(settings.time_column)):
        return found
    if not dated:
        return None
    if settings.time_column:
        raise InputError(
            f"{main.source} has no column {settings.time_column!r}. With related tables, the time must be in "
            f"the table itself. {nearest(settings.time_column, main.frame.columns)}"
        )
    return linking.one_time(main, settings, dated[0].cells.source)


def _key_column(cells: Cells, name: str) -> Column:
    if is_text(cells.frame[name]) and holds_dates(cells.frame[name]):
        return infer_column(cells, name, None, [])
    return Column(name, "verbatim")


def _link(
    joiner: Joiner, history: History, draft: Draft, drafts: list[Draft], opened: Opened, settings: Settings
) -> Link:
    engine, is_first = joiner.engine, came_first(draft.name, settings)
    refuse_alike_names(draft.cells)
    time = draft.times[0] if len(draft.times) == 1 else None
    try:
        columns = load(engine, opened, _columns(history, draft, drafts, settings), joiner.warnings)
    except InputError as error:  # A message on a column's cells names the main table's part of the file.
        raise InputError(str(error).replace("[columns]", f"[related.{draft.name}.columns]")) from None
    joiner.sizes[draft.name] = opened.rows
    joiner.notes += opened.cells.notes
    link = Link(draft.name, draft.parent, dict(draft.on or {}), time, False, tuple(columns), is_first)
    history = history.with_link(link)

    repeat = checks.repeated_key(engine, history, link.name, list(link.on.values()))
    has_events_above = bool(link.parent and history.steps(link.parent)[1])
    # One row for each of the parent's events is more of those events, and grows as they do.
    is_lookup = not repeat and (
        not has_events_above or bool(checks.repeated_key(engine, history, link.parent or "", list(link.on)))
    )
    if repeat:
        checks.refuse_repeats(engine, history, link)
    if is_lookup and not history.time:
        return replace(link, is_lookup=True, time=None)
    if not is_first:
        timing.refuse_unclear_time(history, draft, link, repeat if not has_events_above else "")
    link = replace(link, is_lookup=is_lookup)
    joiner.note_undated(link)
    if not (time and link.column(time).kind == "date"):
        return link
    midnight = f"epoch_us({quoted_name(time)}) % {DAY} = 0"
    (share,) = engine.one_row(f"SELECT avg(CAST({midnight} AS INTEGER)) FROM {quoted_name(link.name)}")
    return replace(link, by_day=(share or 0) >= _MIDNIGHT)


def _columns(history: History, draft: Draft, drafts: list[Draft], settings: Settings) -> list[Column]:
    """Return how the table's keys, time and values are read."""
    cells = draft.cells
    declared = {
        require_name(name, cells.frame.columns, f"a column of {draft.name}", cells.source): setting
        for name, setting in draft.stated.columns.items()
    }
    keys = [*(draft.on or {}).values()]
    keys += [name for child in drafts if child.parent == draft.name for name in child.on or ()]
    columns = {name: _key_column(cells, name) for name in keys}
    for name in cells.frame.columns.difference([*columns, *cells.nameless], sort=False):
        setting = declared.get(name)
        if name in draft.times or not (setting and setting.role == "drop"):
            column = infer_column(cells, name, setting, [])
            is_code = column.kind == "number" and names.is_id(name) and not (setting or name in draft.times)
            if is_code or column.kind == "text":  # Without its spellings, which would carry cells along.
                column = Column(name, "text")
            columns[name] = with_codes(column, settings.model_copy(update={"codes": {}}))
    if history.time and history.has_dates:  # Times with a zone and without are then read alike.
        style = history.column(None, history.time).date_style
        columns |= {
            name: replace(columns[name], date_style=style)
            for name in draft.times
            if columns[name].kind == "date"
        }
    return list(columns.values())
