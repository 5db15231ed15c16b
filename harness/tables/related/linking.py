"""Finds each related table's parent, key and time, and refuses a link that is unclear or unsafe."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.settings import ColumnSetting, Related, Settings
from harness.base.shell import command_line
from harness.tables.files.cells import Cells, as_text, even_sample, find_name, is_text, name_key, require_name
from harness.tables.parsing import names
from harness.tables.related.plan import related_lines
from harness.tables.typed.dates import holds_dates

_OWN_IDS = ("id", "key", "index", "no", "nr", "code")  # Any table may have such a column for its own rows.


@dataclass(frozen=True)
class Draft:
    """A link as the headers and the first cells show it."""

    name: str
    cells: Cells
    stated: Related
    parent: str | None = None
    on: Mapping[str, str] | None = None
    times: tuple[str, ...] = ()  # The columns that could be its time.

    def lines(self, on: object = None, time: str | None = None) -> str:
        """Return the end of an error: the lines of a dataset file that settle the link."""
        keys = {
            "file": self.stated.file.as_posix(),
            "on": on or self.on,
            "time": time or next(iter(self.times), None),
        }
        text = related_lines(self.name, keys)
        return f"Write lines such as these in a dataset file, and pass that to --dataset:\n\n{text}".rstrip()


def date_columns(cells: Cells, declared: Mapping[str, ColumnSetting]) -> list[str]:
    settings = {cells.find(name): setting for name, setting in declared.items()}
    return [
        name
        for name in cells.frame.columns
        if (name in settings and (settings[name].date or settings[name].role == "date"))
        or (is_text(cells.frame[name]) and holds_dates(cells.frame[name]))
    ]


def possible_times(cells: Cells, declared: Mapping[str, ColumnSetting]) -> list[str]:
    """Return the date columns that may say when a row happened, as a date of birth does not."""
    return [name for name in date_columns(cells, declared) if not names.is_beginning(name)]


def one_time(main: Cells, settings: Settings, dated: str) -> str | None:
    """Return the main table's one date column, if it has any. `dated` is the table that needs it."""
    times = possible_times(main, settings.columns)
    if len(times) > 1:
        raise InputError(
            f"{dated} has dates, so each row needs a time, and {main.source} has several: "
            f"{listing(map(repr, times))}. Name the one at which a row is predicted with --time-column."
        )
    return next(iter(times), None)


def needs_time(source: str, name: str) -> InputError:
    return InputError(
        f"{source} has dated events, but the main table has no time, so events from after the outcome could "
        "get into the model. Add a column with the date at which each row is predicted, or name such a "
        f"column with --time-column. If all the events came before that date, pass {coming_first(name)}."
    )


def drafts(main: Cells, tables: Mapping[str, Cells], settings: Settings) -> list[Draft]:
    """Return one for each related table, parents first."""
    waiting = [Draft(name, cells, settings.related[name]) for name, cells in tables.items()]
    waiting = [replace(each, times=_times(each, main, settings)) for each in waiting]
    waiting.sort(key=lambda each: not each.times)  # An undated table may take its time from its parent.
    linked: list[Draft] = []
    while waiting:
        options = {each.name: _parents(each, main, linked, settings) for each in waiting}
        # A table that shares no id yet may still find one in a table that is linked later.
        draft = min(waiting, key=lambda each: min((rank for rank, _, _ in options[each.name]), default=9))
        if not options[draft.name]:
            raise _no_key(draft, main)
        _, parent, on = min(options[draft.name], key=lambda option: option[0])
        parent_cells = tables[parent] if parent else main
        if not draft.stated.on:
            _refuse_unclear_key(draft, parent_cells, on)
        waiting.remove(draft)
        times = tuple(name for name in draft.times if name not in on.values())
        linked.append(replace(draft, parent=parent, on=on, times=times))
    return linked


def is_own_history(cells: Cells, main: Cells) -> bool:
    return all(cells.find(name) for name in main.frame.columns if name not in main.nameless)


def _times(draft: Draft, main: Cells, settings: Settings) -> tuple[str, ...]:
    cells = draft.cells
    if draft.stated.time:
        return (require_name(draft.stated.time, cells.frame.columns, "its time", cells.source),)
    dates = possible_times(cells, draft.stated.columns)
    same = cells.find(settings.time_column or "")
    if same and (not dates or is_own_history(cells, main)):
        return (same,)
    return tuple(dates)


def _parents(
    draft: Draft, main: Cells, linked: list[Draft], settings: Settings
) -> list[tuple[int, str | None, dict[str, str]]]:
    """Return the tables that it could hang on, each with a rank, lowest first, and the key."""
    cells, found = draft.cells, list[tuple[int, str | None, dict[str, str]]]()
    for parent in (None, *linked):
        other, name = (parent.cells, parent.name) if parent else (main, None)
        if draft.stated.on:
            header = cells.frame.columns
            on = {
                other.find(theirs) or "": require_name(own, header, "its key", cells.source)
                for theirs, own in draft.stated.on.items()
            }
            found += [] if "" in on else [(1, name, on)]
            continue
        shared = {
            theirs: own
            for own in _possible_keys(draft, main, settings)
            if (theirs := other.find(own)) and not (parent and main.find(own))
        }
        if not shared:
            continue
        is_id = any(map(names.is_id, shared))
        # An order's lines can name the customer too, but only the order says when they happened.
        gives_time = (
            parent and parent.times and not draft.times and not other.frame.duplicated(list(shared)).any()
        )
        found.append((2 if not is_id else 0 if gives_time else 1, name, shared))
    if any(
        stated in (settings.target, *settings.other_targets)
        for _, name, on in found
        if not name
        for stated in on
    ):
        raise InputError(
            f"The key of {cells.source} is the target, which new rows lack. Give it another `on`."
        )
    return found


def _possible_keys(draft: Draft, main: Cells, settings: Settings) -> list[str]:
    cells = draft.cells
    others = [settings.target or "", *settings.other_targets, settings.time_column or "", *draft.times]
    others += [*cells.nameless, *date_columns(cells, draft.stated.columns)]
    shared = [name for name in cells.frame.columns if not find_name(name, others)]
    shared = [name for name in shared if not _has_fractions(cells.frame[name])]
    if not is_own_history(cells, main):
        return shared
    repeating = [name for name in shared if not cells.frame[name].is_unique]
    ids = [
        name for name in repeating if names.is_id(name) or names.subject(name) in names.PEOPLE | names.PLACES
    ]
    return ids or shared


def _has_fractions(values: pd.Series) -> bool:
    return bool(as_text(even_sample(values, 200)).str.fullmatch(r"-?\d+[.,]\d*[1-9]\d*").mean() > 0.2)


def _refuse_unclear_key(draft: Draft, parent: Cells, on: dict[str, str]) -> None:
    if len(on) > 1:
        likeliest = next(filter(names.is_id, on), next(iter(on)))
        raise InputError(
            f"The key of {draft.cells.source} is unclear: it shares the columns {listing(map(repr, on))} "
            f"with {parent.source}. Name the key as `on`, with a list if it has several columns. "
            f"{draft.lines(likeliest)}"
        )
    ((theirs, own),) = on.items()
    if name_key(own) not in _OWN_IDS:
        return
    options = [{theirs: name} for name in _other_ids(draft.cells, own)]
    options += [{name: own} for name in _other_ids(parent, theirs)]
    if options and draft.cells.frame[own].is_unique:
        raise InputError(
            f"The key of {draft.cells.source} is unclear: it shares {own!r} with {parent.source}, but that "
            f"may be each table's own id. Name the key as `on`. {draft.lines(options[0])}"
        )


def _other_ids(cells: Cells, shared: str) -> list[str]:
    return [name for name in cells.frame.columns if name != shared and names.is_id(name)]


def _no_key(draft: Draft, main: Cells) -> InputError:
    if draft.stated.on:
        return InputError(
            f"No other table has the column {listing(map(repr, draft.stated.on))}, which `on` names for "
            f"{draft.name}. {main.source} has {listing(main.frame.columns, 20)}. Correct `on`."
        )
    theirs, own = (next(iter(_other_ids(each, "")), each.frame.columns[0]) for each in (main, draft.cells))
    if dates := [name for name in draft.times if main.find(name) and not _other_ids(draft.cells, "")]:
        return InputError(
            f"{draft.cells.source} shares only a date with {main.source}. If a row may see that table's "
            "values for its own date, as with holidays, name the date as `on`, and pass "
            f"{coming_first(draft.name)}. {replace(draft, times=()).lines(dates[0])}"
        )
    return InputError(
        f"{draft.cells.source} has no key: dates aside, it shares no column with {main.source} or another "
        f"related table. Name the main table's column and its own as `on`. {draft.lines({theirs: own})}"
    )


def coming_first(name: str) -> str:
    return command_line(["--came-first", name])
