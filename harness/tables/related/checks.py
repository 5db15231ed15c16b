"""Refuses related tables that would give wrong columns: repeated keys, no match, or a missing period."""

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.sql_text import quoted_name
from harness.tables.related import sql
from harness.tables.related.engine import Engine
from harness.tables.related.linking import coming_first
from harness.tables.related.plan import DAY, SECOND, Coverage, History, Link

_FIRST_ROWS = 100_000  # A key that repeats usually does so among these.
_MOST_PATIENCE, _SILENCES = 14 * DAY, 1.5  # Unless the table has been silent for longer, times this.
_FEW_KEYS = 30  # A table with fewer may hold the events of just the rows to predict.
_SURE_KEYS = 10  # If so many keys should have a match, their lack of one is no chance.
_MIN_EVENTS, _NEARLY_ALL = 20, 0.9
_USUAL_MATCHES = 0.75  # Of the share in training.


def repeated_key(engine: Engine, history: History, table: str, columns: list[str]) -> str:
    """Return a key that the table has more than once, in words, or nothing."""
    key = sql.key(history, table, columns)
    for limit in (f"LIMIT {_FIRST_ROWS}", ""):
        found = engine.run(
            f"SELECT key, count(*) AS times FROM (SELECT {key} AS key FROM {quoted_name(table)} {limit}) "
            "WHERE key IS NOT NULL GROUP BY key HAVING times > 1 ORDER BY times DESC, key LIMIT 1"
        ).to_pylist()
        if found:
            return f"{_as_written(found[0]['key'])} is in {count(found[0]['times'], 'row')}"
    return ""


def _as_written(key: str | None) -> str:
    return repr("" if key is None else key.replace("00:00:00", "").strip() or "0")


def refuse_repeats(engine: Engine, history: History, link: Link) -> None:
    """A lookup table's key must not repeat, and a second step's must not on both sides."""
    is_second_step = link.parent and history.steps(link.parent)[1]
    if not (link.is_lookup or is_second_step):
        return
    repeat = repeated_key(engine, history, link.name, list(link.on.values()))
    key = listing(map(repr, link.on.values()))
    if repeat and link.is_lookup:
        raise InputError(
            f"{link.name} must have one row for each {key}, as it had in training, but {repeat}. Letter "
            "case, spaces and leading zeros do not tell keys apart. Remove the repeats."
        )
    if repeat and link.parent and (theirs := repeated_key(engine, history, link.parent, list(link.on))):
        raise InputError(
            f"The join of {link.parent} and {link.name} would multiply their rows, since {key} repeats in "
            f"both: in {link.parent}, {theirs}, and in {link.name}, {repeat}. Remove the repeats from one of "
            "them, or give a key that does not repeat as `on`, in a dataset file."
        )


def refuse_merged_keys(engine: Engine, history: History, link: Link) -> None:
    """Ids such as aB3 and Ab3 would share their events, if only their spelling tells them apart."""
    written = " || ', ' || ".join(f"CAST({quoted_name(name)} AS VARCHAR)" for name in link.on)
    time = quoted_name(history.time) if history.time else "0"
    key = sql.key(history, None, link.on)
    query = (
        f"SELECT min(written), max(written), count(*) - count(DISTINCT written) AS copies FROM "
        f"(SELECT {written} AS written, {key} AS key, {time} AS time FROM _rows) WHERE key IS NOT NULL "
        "GROUP BY key, time HAVING count(*) > 1 ORDER BY copies DESC, 1 LIMIT 1"
    )
    for first, second, copies in (each.values() for each in engine.run(query).to_pylist()):
        if not copies:
            raise InputError(
                f"The main table has the keys {first!r} and {second!r}, which would find the same rows of "
                f"{link.name}: letter case, spaces and leading zeros do not tell keys apart. If they are "
                "different keys, make them differ in another way. If not, spell them alike."
            )


def no_match(engine: Engine, history: History, table: str) -> InputError:
    """Return the error for a table of which no row found anything."""
    for link in history.path(table):
        parent = quoted_name(link.parent) if link.parent else "_rows"
        theirs = f"SELECT {sql.key(history, link.parent, link.on)} AS key FROM {parent}"
        own = f"SELECT {sql.key(history, link.name, link.on.values())} AS key FROM {quoted_name(link.name)}"
        examples = f"SELECT (SELECT min(key) FROM ({theirs})), (SELECT min(key) FROM ({own}))"
        if not engine.run(f"{theirs} INTERSECT {own} LIMIT 1").num_rows:
            one, other = engine.one_row(examples)
            return InputError(
                f"No row of {link.parent or 'the main table'} has a match in {link.name}: its "
                f"{listing(map(repr, link.on))} has keys such as {_as_written(one)}, and {link.name} has "
                f"keys such as {_as_written(other)}. Pass a table that has these keys to --related, write "
                "the keys alike, or name the right columns as `on` in a dataset file."
            )
    return InputError(
        f"No row has a match in {table} from before its {history.time!r}, though the keys match. If that "
        "column is not the time of the prediction, name the right one with --time-column. If all of "
        f"{table} was known before the outcomes, pass {coming_first(table)}."
    )


def check_matches(
    engine: Engine, history: History, table: str, found: Array, is_copy: bool, warnings: list[str]
) -> None:
    """`found` says for each new row whether it has a match. A few new customers may well have none."""
    link = history.links[table]
    if is_copy and link.is_timed and link.matched < _NEARLY_ALL:
        warnings.append(
            f"The run's copy of {table} lacks any row that was added after training, and the model takes "
            f"account of whether there is one. Pass today's table, as in --related {table}=FILE."
        )
    if found.mean() >= _USUAL_MATCHES * link.matched:
        return
    key = sql.key(history, None, history.path(table)[0].on)
    (keys,) = engine.one_row(f"SELECT count(DISTINCT {key}) FROM _rows")
    is_sure = keys * link.matched >= _SURE_KEYS
    if is_sure and not found.any() and is_copy:
        raise InputError(
            f"No row has a match in the run's copy of {table}, which is from training. Pass today's table, "
            f"as in --related {table}=FILE."
        )
    if is_sure and not found.any():
        raise no_match(engine, history, table)
    if keys * link.matched >= _FEW_KEYS or (link.is_lookup and link.matched >= _NEARLY_ALL):
        warnings.append(
            f"{found.mean():.0%} of the rows have a match in {link.name}, against {link.matched:.0%} in "
            "training. The others are predicted as if nothing were known of them there. Check that the "
            "table is whole and up to date."
        )


def coverage_of(engine: Engine, history: History, table: str) -> Coverage | None:
    """Return None for a table that need not be up to date."""
    windows = [
        each.window
        for each in history.generated
        if each.window and history.links[table] in history.path(each.table)
    ]
    if not history.is_timed(table) or history.links[table].is_lookup:
        return None
    shortest = min(windows, default=_MOST_PATIENCE if history.has_dates else SECOND)
    last, keys = engine.one_row(
        f"SELECT max(cutoff), count(DISTINCT key) FROM ({sql.cutoffs(history, table)})"
    )
    # A main table that is its own history has events at the last cutoff too, and they show its rhythm.
    until = last + (DAY if history.has_dates else 1)
    periods = engine.run(
        f"SELECT min(known) AS first, max(known) AS last FROM ({sql.events(history, table)}) "
        f"WHERE known < {until} GROUP BY known // {max(1, shortest // 8)} ORDER BY first"
    ).to_pandas()
    if periods.empty:
        raise no_match(engine, history, table)
    # A table's first events are often few and far apart.
    recent = periods.iloc[len(periods) // 10 :]
    silence = (recent["first"].to_numpy()[1:] - recent["last"].to_numpy()[:-1]).max(initial=0)
    patience = max(int(_SILENCES * silence), min(shortest, _MOST_PATIENCE))
    start = int(periods["first"].iloc[0])
    return Coverage(start, until - int(recent["first"].iloc[0]), patience, keys)


def require_period(engine: Engine, history: History, link: Link, warnings: list[str]) -> None:
    """The table must reach up to the rows, and back as far as their windows do."""
    if not (trained := link.coverage):
        return
    earliest, latest = engine.one_row(
        f"SELECT min(cutoff), max(cutoff) FROM ({sql.cutoffs(history, link.name)})"
    )
    events = sql.events(history, link.name)
    # A mistyped year must not make an old table look new.
    start, end, total, by_day = engine.one_row(
        f"SELECT min(known), max(known) FILTER (known < {latest + trained.span}), count(*), "
        f"bool_and(time % {DAY} = 0) FROM ({events})"
    )
    if history.has_dates and link.time and by_day and not link.by_day and total >= _MIN_EVENTS:
        raise InputError(
            f"In {link.name}, {link.time!r} has days alone, but had times of day in training. A row could "
            "then see later events of its own day. Save the table with its times."
        )
    if end is None:
        return
    made = [each for each in history.generated if link in history.path(each.table)]
    # A summary over all time needs about as much history as the training rows had.
    longest = max(max(each.window, each.against) or trained.span // 2 for each in made)
    lacks_start = start > trained.start + trained.patience
    if latest - end > trained.patience:
        fault = (
            f"{link.name} is stale: its events end at {_shown(history, end - link.delay)}, and the rows need "
            f"them up to {_shown(history, latest)}. Pass an up-to-date table to --related. To predict "
            "further ahead than the events reach, train with --gap."
        )
    elif lacks_start and start > earliest - longest + trained.patience:
        fault = (
            f"{link.name} starts too late: at {_shown(history, start)}, and the model looks back to "
            f"{_shown(history, max(trained.start, earliest - longest))}. Pass the whole table to --related."
        )
    else:
        if lacks_start and any(not each.window for each in made):
            warnings.append(
                f"{link.name} starts at {_shown(history, start)}, but started at "
                f"{_shown(history, trained.start)} in training. So its summaries over all time have changed "
                "their meaning. Pass the whole table, or refit on this one."
            )
        return
    (keys,) = engine.one_row(f"SELECT count(DISTINCT key) FROM ({events})")
    if keys >= min(_FEW_KEYS, trained.keys / 2):
        raise InputError(fault)
    if latest - end > max(trained.patience, longest):
        warnings.append(
            f"The events of {link.name} end at {_shown(history, end - link.delay)}, long before the rows. "
            "That is right only if these few keys have had none since."
        )


def _shown(history: History, ticks: int) -> str:
    if not history.has_dates:
        return f"{ticks / SECOND:.15g}"
    moment = str(np.datetime64(ticks, "us").astype("datetime64[m]")).replace("T", " ")
    return moment.removesuffix(" 00:00").removesuffix(" 23:59")
