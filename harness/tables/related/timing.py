"""Refuses a link by which rows from after the outcome could reach the model, unless the user allows it."""

from collections.abc import Iterator

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.sql_text import literal, quoted_name
from harness.tables.parsing import names
from harness.tables.related import linking, sql
from harness.tables.related.engine import Engine
from harness.tables.related.linking import Draft, coming_first
from harness.tables.related.plan import History, Link

_NEARLY_ALL = 0.9
_STARTS = names.vocabulary(
    "signup signed sign joined join opened open created registered since start started"
)


def refuse_unclear_time(history: History, draft: Draft, link: Link, repeat: str) -> None:
    """`repeat` shows that the table has several rows for a key, and no parent that dates them."""
    source = draft.cells.source
    otherwise = f"If all its rows were known before every outcome, pass {coming_first(link.name)}."
    if draft.times and not history.time:
        raise linking.needs_time(source, link.name)
    if len(draft.times) > 1:
        raise InputError(
            f"The time of {source} is unclear: it has the dates {listing(map(repr, draft.times))}. Name the "
            f"one from which a row was known as `time`. {otherwise} {draft.lines()}"
        )
    if repeat and not link.time:
        raise InputError(
            f"{listing(map(repr, link.on.values()))} repeats in {source} ({repeat}), and it has no dates, so "
            "its rows may be from after the outcome. If it should have one row for each key, remove the "
            f"repeats. {otherwise} If a column of numbers holds its time, name that as `time`. "
            f"{draft.lines(time='COLUMN')}"
        )
    if link.time and history.time and link.column(link.time).kind != history.column(None, history.time).kind:
        raise InputError(
            f"{link.time!r} in {source} cannot be compared with the rows' time, {history.time!r}: both must "
            "hold dates, or both numbers. Write dates as YYYY-MM-DD, or name other columns."
        )


def refuse_later_additions(engine: Engine, history: History, draft: Draft, link: Link) -> None:
    """A table that only some of its parent's rows have, such as returns, says that something happened.

    One that nearly all have, such as an order's lines, only describes them.
    """
    takes_parents_time = (
        not link.time and not link.is_lookup and link.parent and history.is_timed(link.parent)
    )
    ends = [name for name in draft.times if not _STARTS & {*names.words(name)}]
    has_unused_dates = link.is_lookup and ends and not history.time
    if link.came_first or not (takes_parents_time or has_unused_dates):
        return
    parent = quoted_name(link.parent) if link.parent else "_rows"
    own = f"SELECT {sql.key(history, link.name, link.on.values())} FROM {quoted_name(link.name)}"
    theirs = f"SELECT {sql.key(history, link.parent, link.on)} AS key FROM {parent}"
    query = f"SELECT avg(CAST(coalesce(key IN ({own}), false) AS INTEGER)) FROM ({theirs})"
    share = engine.one_row(query)[0] or 0
    if not 0 < share < _NEARLY_ALL:
        return
    if has_unused_dates:
        raise linking.needs_time(draft.cells.source, link.name)
    raise InputError(
        f"{draft.cells.source} has no dates, and only {share:.0%} of the rows of {link.parent} have a match "
        "in it. So its rows may have come later than those, as a return comes after its order. Add a "
        f"column with their dates. If each was known together with its row of {link.parent}, pass "
        f"{coming_first(link.name)}."
    )


def doubts(engine: Engine, link: Link, time: str | None, times: pd.Series | None) -> Iterator[str]:
    """Yield a warning where the user's own word lets a row see what is not earlier than its `time`."""
    if not link.came_first and not link.parent and time in link.on:
        yield (
            f"{link.name} is matched by the rows' own time, as `on` says, so a row sees that table's values "
            "for that very time. If those are not known in advance, the score is too good: name that "
            f"column as `time` instead. If they are, pass {coming_first(link.name)}."
        )
    if link.came_first and link.time and times is not None and link.column(link.time).kind == "date":
        last = literal(str(times.max()))
        query = (
            f"SELECT avg(CAST({quoted_name(link.time)} > {last} AS INTEGER)) FROM {quoted_name(link.name)}"
        )
        if share := engine.one_row(query)[0]:
            yield (
                f"All of {link.name} is used, as --came-first says, but {share:.1%} of its rows are dated "
                "after the main table's last date. Unless they were known in advance, the score is too "
                "good: leave out that flag."
            )
