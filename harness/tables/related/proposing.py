"""Proposes the columns to make from linked tables, from a sample of their rows. It reads no label."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.settings import NUMBER_ROLES, Settings
from harness.base.sql_text import quoted_name
from harness.tables.files.cells import Cells, find_name, name_key, named
from harness.tables.files.frames import as_frame
from harness.tables.parsing import names
from harness.tables.parsing.roles import infer_role
from harness.tables.related import checks, sql
from harness.tables.related.joining import Joiner
from harness.tables.related.plan import ROWS, Generated, History, Link
from harness.tables.related.summaries import Sample, propose, windows_for

_CELLS, _FEWEST_SUMMARIES, _MOST_SUMMARIES = 20_000_000, 60, 400  # For all tables together.
_SAMPLED_EVENTS, _MOST_EVENTS, _FEWEST_KEYS = 200_000, 1_000_000, 30
_YEARS = (1600, 2100)
_ROLE_ROWS = 20_000  # So many rows show what a column holds.


def sample_of(joiner: Joiner, history: History, table: str, settings: Settings) -> Sample:
    """Return some keys' events, with the columns that are worth summarising."""
    engine, columns = joiner.engine, list(_summarised_columns(joiner, history, table, settings))
    rows = engine.run(f"{sql.cutoffs(history, table)} ORDER BY _row").to_pandas()
    size = max(joiner.sizes[link.name] for link in history.steps(table)[1])
    keys = rows["key"].drop_duplicates().sort_values()
    keys = keys.sample(min(len(keys), max(_FEWEST_KEYS, len(keys) * _SAMPLED_EVENTS // size)), random_state=0)
    engine.register("_sampled", keys.to_frame())
    events = engine.run(
        f"SELECT known, * EXCLUDE (known) FROM ({sql.events(history, table, columns)}) "
        f"SEMI JOIN _sampled USING (key) ORDER BY ALL DESC LIMIT {_MOST_EVENTS}"
    ).to_pandas()
    sample = Sample(
        rows[rows["key"].isin(keys)], events.iloc[:, :3], events.iloc[:, 3:].set_axis(columns, axis=1)
    )
    if not len(sample.past().events):
        raise checks.no_match(engine, history, table)
    return sample


def _head(joiner: Joiner, link: Link) -> pd.DataFrame:
    return as_frame(joiner.engine.run(f"FROM {quoted_name(link.name)} LIMIT {_ROLE_ROWS}"), link.name)


def _roles(table: pd.DataFrame, link: Link) -> dict[str, str]:
    """Return the role that each column but its key would have in a main table."""
    return {
        each.name: infer_role(each.name, table[each.name], each.kind == "boolean").name
        for each in link.columns
        if each.name not in link.on.values()
    }


def _summarised_columns(joiner: Joiner, history: History, table: str, settings: Settings) -> Iterator[str]:
    link = history.links[table]
    protected = named(settings.protected, [each.name for each in link.columns])
    for name, role in _roles(_head(joiner, link), link).items():
        kind = link.column(name).kind
        if name == link.time or find_name(name, protected) or kind in ("date", "verbatim"):
            continue
        if find_name(name, settings.related[table].columns):
            yield name
        elif kind == "text":
            yield from [name] if role in ("categorical", "high_cardinality", "drop") else []
        elif role in (*NUMBER_ROLES, "drop", "categorical") and not _is_calendar(name):
            yield name


def _is_calendar(name: str) -> bool:
    """Such a number only restates the event's time."""
    return names.is_period(name) and "time" not in names.words(name)


def with_generated(
    joiner: Joiner, history: History, main: Cells, samples: dict[str, Sample], settings: Settings
) -> History:
    """Return the links with the columns that are proposed. `samples` has one for each table of events."""
    most = int(np.clip(_CELLS // len(main.frame), _FEWEST_SUMMARIES, _MOST_SUMMARIES)) // max(1, len(samples))
    generated: dict[str, Generated] = {}  # By what tells names apart.
    for table, link in history.links.items():
        if table not in samples:
            taken = {*map(name_key, main.frame.columns), *generated}
            proposed = list(_looked_up(joiner, history, link, taken, settings))
        else:
            past = samples[table].past()
            windows = windows_for(past, history.is_dated(table)) if history.dating(table) else []
            proposed = propose(history, table, past, windows, most)
        generated = generated | {name_key(each.name): each for each in proposed}
    return replace(history, generated=tuple(generated.values()))


def _looked_up(
    joiner: Joiner, history: History, link: Link, taken: set[str], settings: Settings
) -> Iterator[Generated]:
    """A column keeps its name, so that flags and a features file can use it, unless that name is taken."""
    head = _head(joiner, link)
    for name, role in _roles(head, link).items():
        is_target = find_name(name, [settings.target or "", *settings.other_targets])
        is_declared = find_name(name, settings.related[link.name].columns)
        if is_target or (
            role == "drop" and not is_declared and _stays_useless(head[name], joiner.sizes[link.name])
        ):
            continue
        if link.column(name).kind == "date" and history.has_dates:
            yield Generated(f"{link.name}: days since {name}", link.name, "age", name)
        elif _holds_years(name, head[name]) and _counts_years(joiner, history):
            yield Generated(f"{link.name}: years since {name}", link.name, "age", name)
        else:
            yield Generated(
                f"{link.name}: {name}" if name_key(name) in taken else name, link.name, "value", name
            )


def _stays_useless(first_values: pd.Series, rows: int) -> bool:
    """A code of each row's own does. An empty or constant column may differ further down."""
    return len(first_values) == rows or first_values.nunique() > 1


def _holds_years(name: str, values: pd.Series) -> bool:
    is_named = "year" in names.words(name) or names.is_beginning(name)
    return is_named and values.dtype.kind == "f" and bool(values.dropna().between(*_YEARS).all())


def _counts_years(joiner: Joiner, history: History) -> bool:
    """Whether the rows' times have a year."""
    if not history.time or history.has_dates:
        return history.has_dates
    is_year = f"{quoted_name(history.time)} BETWEEN {_YEARS[0]} AND {_YEARS[1]}"
    return bool(joiner.engine.one_row(f"SELECT bool_and({is_year}) FROM {ROWS}")[0])
