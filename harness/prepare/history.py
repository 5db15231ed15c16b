"""The step that turns the training table's related tables into columns, before anything else reads it."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import Decision, with_decisions
from harness.base.errors import InputError, count, listing, nearest
from harness.base.hashing import digest
from harness.base.settings import Settings
from harness.base.sql_text import quoted_name
from harness.prepare.request import GONE, ReadDifferently, Request
from harness.store.folder import reading
from harness.store.manifest import load_manifest
from harness.tables.decisions import history as decisions
from harness.tables.decisions.measures import rank_correlation
from harness.tables.files.cells import Cells, as_text, find_name, label_key, map_values, named, require_name
from harness.tables.files.frames import as_frame, to_bytes
from harness.tables.levels import as_numbers
from harness.tables.related import checks, planning, proposing
from harness.tables.related.joining import Joiner, with_columns
from harness.tables.related.plan import History, Link
from harness.tables.typed.columns import Column
from harness.tables.typed.number_cells import holds_numbers

_CLOCK = 0.6  # From this rank correlation with the time, a growing summary says little else.
_CLASSES = 5  # So many of the commonest stand for a target of classes.


@dataclass(frozen=True)
class Joined:
    cells: Cells  # The training table, with the generated columns.
    decisions: list[Decision]
    joiner: Joiner  # It adds the same columns to the test rows.


@contextmanager
def joined(request: Request, cells: Cells) -> Iterator[Joined]:
    """A run that goes on, and a refit, make the same columns as the earlier run."""
    settings = with_decisions(request.settings, request.kept_decisions)
    dialect = settings.dialect.model_copy(update={"sheet": None})  # That names the main table's.
    earlier = _earlier_history(request) if settings.related else None
    sources = {name: each.file for name, each in settings.related.items()}
    if earlier:
        sources = {name: file for name, file in sources.items() if _is_read(earlier.links.get(name), file)}
    elif gone := [name for name, file in sources.items() if file == GONE]:
        raise InputError(f"The file of the related table {gone[0]} is gone. Pass --related {gone[0]}=FILE.")
    with Joiner(earlier or History((), None, 0, {}, dialect), sources) as joiner:
        _refuse_unknown_names(settings)
        if not settings.related:
            yield Joined(cells, [], joiner)
            return
        counts = _counts(cells, settings)
        counted = cells if counts.all() else replace(cells, frame=cells.frame[counts])
        if earlier:
            history, found = earlier, list[Decision]()
            joiner.load(history)
        else:
            history, found = _planned(joiner, counted, settings)
        rows = joiner.take_rows(history, counted)
        history = _with_coverage(joiner, history)
        if not counts.all():  # A features file may yet give the others a weight.
            joiner.take_rows(history, cells, need_times=False)
        columns, matches = joiner.generate(history, cells.frame.index)
        history = _with_matches(joiner, history, {table: each[counts] for table, each in matches.items()})
        if not earlier:
            times = as_numbers(rows[history.time]) if history.time else None
            history = _worth_keeping(joiner, history, columns, counts, times)
        for link in (link for link in history.links.values() if link.is_lookup):
            history = history.with_link(replace(link, stored=_copy_of(joiner, link)))
        joiner.history = history
        cells = with_columns(cells, history, columns[[each.name for each in history.generated]])
        notes = [_note(history, link, joiner.sizes[link.name]) for link in history.links.values()]
        yield Joined(replace(cells, notes=[*cells.notes, *joiner.notes, *notes]), found, joiner)


def _with_coverage(joiner: Joiner, history: History) -> History:
    for table, link in history.links.items():
        link = replace(link, coverage=checks.coverage_of(joiner.engine, history, table))
        history = history.with_link(link)
        checks.require_period(joiner.engine, history, link, joiner.warnings)
    return history


def _with_matches(joiner: Joiner, history: History, matches: dict[str, Array]) -> History:
    for table, has_match in matches.items():
        if not has_match.any():
            raise checks.no_match(joiner.engine, history, table)
        history = history.with_link(replace(history.links[table], matched=float(has_match.mean())))
    return history


def _counts(cells: Cells, settings: Settings) -> Array:
    """Return which rows shape the plan: those with a target, unless they weigh 0."""
    target = require_name(settings.target or "", cells.frame.columns, "the target", cells.source)
    counts = cells.frame[target].notna().to_numpy()
    if weight := cells.find(settings.weight or ""):
        counts = counts & (Column(weight, "number").parse(cells, settings.decimal, [])[0] != 0).to_numpy()
    return counts if counts.any() else ~counts


def _earlier_history(request: Request) -> History | None:
    folder = request.origin or (request.folder if request.repeats else None)
    copy = load_manifest(folder).copies.get("history") if folder else None
    if not (folder and copy):
        return None
    with reading(folder, copy) as path:
        history: History = pickle.loads(path.read_bytes())
    return history


def _is_read(link: Link | None, file: Path) -> bool:
    """Whether the table is read from its file. For a lookup table that is gone, the run has a copy."""
    if not link or (link.is_lookup and file == GONE):
        return False
    if file == GONE:
        raise ReadDifferently(
            f"This needs the table of {link.name}, and a run does not store events. Pass --related "
            f"{link.name}=FILE or, in Python, related={{{link.name!r}: table}}."
        )
    return True


def _refuse_unknown_names(settings: Settings) -> None:
    if settings.features:  # It may name a file that the features file reads.
        return
    for name in named(settings.came_first, list(settings.related)):
        if not find_name(name, settings.related):
            choice = nearest(name, settings.related) if settings.related else "Pass it to --related too."
            raise InputError(f"--came-first names {name!r}, which is no related table. {choice}")


def _planned(joiner: Joiner, cells: Cells, settings: Settings) -> tuple[History, list[Decision]]:
    history = planning.link_tables(joiner, cells, settings)
    of_events = [table for table in history.links if history.steps(table)[1]]
    samples = {table: proposing.sample_of(joiner, history, table, settings) for table in of_events}
    timed = [table for table in of_events if history.is_timed(table)]
    found: list[Decision] = []
    if history.time and timed:
        times = joiner.take_rows(history, cells)[history.time]
        found += decisions.time_order(times, settings, timed[0])
        outcome = _outcome(cells, settings)
        with_outcomes = [table for table in timed if decisions.holds_the_outcome(samples[table], outcome)]
        is_stated = settings.shuffle or settings.gap is not None or settings.known_after is not None
        if not is_stated:
            others = {table: samples[table] for table in timed if table not in with_outcomes}
            found += decisions.outcome_span(others, outcome, history.has_dates)
        # An earlier row's outcome is an event only once it is known.
        delay = planning.span_ticks(with_decisions(settings, found).known_after, "--known-after", times)
        for table in with_outcomes:
            history = history.with_link(replace(history.links[table], delay=delay))
    return proposing.with_generated(joiner, history, cells, samples, settings), found


def _outcome(cells: Cells, settings: Settings) -> Array:
    """Return the target as numbers, (rows, outputs), before its kind is known."""
    target = cells.find(settings.target or "") or ""
    text = as_text(cells.frame[target])
    if holds_numbers(text):
        return Column(target, "number").parse(cells, settings.decimal, [])[0].to_numpy()[:, None]
    labels = map_values(text.fillna(""), label_key)
    commonest = labels.value_counts().index[:_CLASSES].to_numpy()
    return np.asarray(labels.to_numpy()[:, None] == commonest, float)


def _worth_keeping(
    joiner: Joiner, history: History, columns: pd.DataFrame, rows: Array, times: Array | None
) -> History:
    """Return it without the summaries that never vary, equal an earlier one, or mostly restate the time.

    A model would carry the last kind far past its training range.
    """
    seen, kept = set[str](), []
    for each in history.generated:
        values = columns[each.name][rows].rename("")
        content = digest(values)
        is_new = content not in seen and values.nunique(dropna=False) > 1
        is_clock = each.grows and times is not None and rank_correlation(values.to_numpy(), times) > _CLOCK
        if not each.is_summary or (is_new and not is_clock):
            kept.append(each.name)
        seen.add(content)
    narrowed = history.only(kept)
    if unused := [name for name in history.links if name not in narrowed.links]:
        joiner.warnings.append(
            f"No column could be made from {listing(unused)}: it has nothing but keys, the target, and "
            "columns that never vary."
        )
    return narrowed


def _copy_of(joiner: Joiner, link: Link) -> bytes:
    columns = ", ".join(quoted_name(each.name) for each in link.columns)
    return to_bytes(as_frame(joiner.engine.run(f"SELECT {columns} FROM {quoted_name(link.name)}"), link.name))


def _note(history: History, link: Link, rows: int) -> str:
    made, key = history.made_from(link.name), listing(map(repr, link.on.values()))
    size = f" ({count(rows, 'row')})" if rows else ""
    note = f"The related table {link.name}{size} is matched to {link.parent or 'the main table'} by {key}"
    note += f", and dated by its column {link.time}." if link.is_timed else "."
    if not made:
        return note
    is_timed = link.is_timed or history.is_timed(link.name)
    note += f" {link.matched:.0%} of the rows have {'an earlier' if is_timed else 'a'} match in it."
    if not made[0].is_summary:
        return f"{note} It adds {listing(repr(each.name) for each in made)}."
    return f"{note} It gives {count(len(made), 'column')} to choose from."
