"""The command `forecast`: the next steps of every series."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.model.predictor import Predictor
from harness.question.output import row_header
from harness.report.render.csv import csv_text
from harness.report.render.text import say
from harness.results.new_rows import with_generated
from harness.results.predicting import refuse_overwriting
from harness.results.stored import StoredRun, predictors_of
from harness.store.writing import output
from harness.tables.files.cells import Cells, Expected
from harness.tables.files.formats import read_table
from harness.tables.files.frames import Source, frame_cells, from_bytes
from harness.tables.parsing.schema import require_columns
from harness.tables.series.history import SeriesHistory
from harness.tables.series.parser import SeriesParser


def forecast_table(
    runs: list[StoredRun],
    model: str | None,
    future: Source | None,
    history: Source | None,
    level: float | None,
    warnings: list[str],
) -> pd.DataFrame:
    """Return the series' columns, the time, and each target's forecast."""
    if not isinstance(runs[0].parser, SeriesParser):
        raise InputError(
            "This run is no forecast. To score rows with it, use `predict`. To make a forecast, run "
            "`harness all` with --time-column and --horizon."
        )
    tables = []
    for run, predictor in zip(runs, predictors_of(runs, model, level), strict=True):
        warnings += run.cautions(model)
        tables.append(_of_target(run, predictor, future, history, warnings))
    table, *others = tables
    for other in others:
        table = table.merge(other, "outer", runs[0].parser.key_columns)
    return table


def _of_target(
    run: StoredRun, predictor: Predictor, future: Source | None, history: Source | None, warnings: list[str]
) -> pd.DataFrame:
    parser = predictor.parser
    assert isinstance(parser, SeriesParser)
    expected = replace(parser.expected, names=parser.key_columns[-1:])
    if history is not None:
        cells = _read(history, "The history", parser, replace(expected, new_rows=False))
        warnings += cells.warnings
        parser = parser.continued(cells, warnings)
    cells = _rows_to_forecast(parser, future, expected, warnings)
    (cells,) = with_generated(run, [cells], warnings)
    rows = parser.for_test_rows().read(cells)
    warnings += [each.text for each in [*rows.warnings, *parser.unseen_warnings(rows)]]
    if shifts := run.reference.shifts(rows.features):
        warnings.append(f"The future differs from the training table: {listing(shifts, 20, '; ')}.")
    numbers = pd.Series(np.arange(len(rows.features)), name=row_header(parser.target))
    return predictor.table(numbers, rows.features, predictor.values(rows.features))


def _read(source: Source, title: str, parser: SeriesParser, expected: Expected) -> Cells:
    cells = read_table(source, parser.dialect, expected)
    return cells if isinstance(source, Path) else replace(cells, source=title)


def _warn_of_ended(history: SeriesHistory, ended: Array, warnings: list[str]) -> None:
    if len(ended):
        warnings.append(
            f"There is no forecast for {history.described(ended)}, with no value in the last "
            f"{history.plan.clock.span(history.panel.horizon)} or more of the history."
        )


def _rows_to_forecast(
    parser: SeriesParser, future: Source | None, expected: Expected, warnings: list[str]
) -> Cells:
    history = parser.history
    if future is not None:
        return _next_among(history, _read(future, "The future", parser, expected), warnings)
    if history.ahead:
        return _next_among(history, frame_cells(from_bytes(history.ahead), "The run's future rows"), warnings)
    if history.known:
        raise InputError(
            f"The model needs the future values of {listing(map(repr, history.known))}. Give a table of "
            f"them, with the columns {listing(map(repr, parser.key_columns))}, as --future FILE or, in "
            "Python, future=."
        )
    live = history.live()
    _warn_of_ended(history, np.setdiff1d(np.arange(len(history.ends)), live), warnings)
    return frame_cells(history.next_rows(live), "The next steps")


def _next_among(history: SeriesHistory, cells: Cells, warnings: list[str]) -> Cells:
    """Return the rows that are within the horizon, by series and time. Their target is never read."""
    require_columns(cells, [history.time.name, *history.known])
    if history.keys and not any(map(cells.find, history.keys)):  # The same future holds for every series.
        names = history.next_rows(history.live()).drop(columns=history.time.name).drop_duplicates()
        frame = frame_cells(names, "").frame.merge(cells.frame, "cross")
        cells = replace(cells, frame=frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), unit="forecast")
    placed = history.placed(cells, False, [])
    panel, span = placed.history.panel, history.plan.clock.span
    ends, lasts = placed.history.ends[placed.series], panel.lasts[placed.series]
    live = history.live()
    is_next = (placed.places > ends) & (placed.places <= ends + panel.horizon)
    has_ended = is_next & (lasts >= 0) & ~np.isin(placed.series, live)
    _warn_of_ended(history, np.unique(placed.series[has_ended]), warnings)
    is_next &= ~has_ended
    # A series that ended early can be forecast from its own end.
    is_other = ~np.isin(placed.series, placed.series[is_next])
    is_next |= is_other & (placed.places > lasts) & (placed.places <= lasts + panel.horizon)
    if not is_next.any():
        raise InputError(
            f"{cells.source} has no row in the {span(panel.horizon)} after "
            f"{history.text(0, history.ends[0])}, where the history ends. To forecast from a later time, "
            "give the rows up to then as --history FILE or, in Python, history=."
        )
    if later := int((placed.places > ends + panel.horizon).sum()):
        warnings.append(
            f"{cells.name}: left out {count(later, 'row')} past the horizon of {span(panel.horizon)}."
        )
    sizes = np.bincount(placed.series[is_next], minlength=len(history.ends))[live]
    if (sizes < panel.horizon).any():
        warnings.append(
            f"{cells.name} lacks some of the next {span(panel.horizon)} of "
            f"{history.described(live[sizes < panel.horizon])}. Only its own rows are forecast."
        )
    rows = np.flatnonzero(is_next)
    return replace(
        cells, frame=cells.frame.iloc[rows[np.lexsort((placed.places[rows], placed.series[rows]))]]
    )


def forecast_file(
    runs: list[StoredRun],
    model: str | None,
    future: Path | None,
    history: Path | None,
    level: float | None,
    to: Path,
) -> str:
    for run in runs:
        refuse_overwriting(run, list(filter(None, [future, history])), to)
    warnings: list[str] = []
    table = forecast_table(runs, model, future, history, level, warnings)
    with output(to) as stream:
        stream.write(csv_text(table, as_read=table.columns))
    for warning in dict.fromkeys(warnings):
        say(f"Warning: {warning}")
    *keys, time = runs[0].parser.key_columns
    series = len(table[keys].drop_duplicates()) if keys else 1
    first, last = table[time].drop_duplicates().sort_values().astype(str).iloc[[0, -1]]
    models = listing(dict.fromkeys(run.standing(model).name for run in runs))
    line = f"Wrote {count(len(table), 'forecast')} by {models} to {to}"
    return f"{line}: {series:,} series, from {first} to {last}."
