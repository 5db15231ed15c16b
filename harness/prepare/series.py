"""The step that takes a table of series as a forecast's or, for a regression, finds its seasonal rule."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.settings import Settings
from harness.base.shell import command_line
from harness.prepare.sample_submission import match_ids
from harness.question.output import OutputFormat
from harness.question.truth import Goal
from harness.store.manifest import TestRows
from harness.tables.dataset.choosing import is_forecast, is_of_numbers
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.forecasting import as_forecast
from harness.tables.dataset.reading_series import offset_of, possible_keys
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import Cells, as_text, find_name
from harness.tables.parsing.parser import TableParser
from harness.tables.series.finding import find_regular


def as_asked(data: Dataset, cells: Cells, test: Cells | None, settings: Settings) -> Dataset:
    if not is_forecast(settings):
        return data
    if not settings.horizon:
        raise InputError(
            "--series, --known and the metric mase are for a forecast. Say how many steps it has with "
            "--horizon, or give a --test file with the series' next rows."
        )
    return as_forecast(data, cells, test, settings)


def seasonal_rule(data: Dataset, cells: Cells, settings: Settings) -> dict[str, Any] | None:
    """Return `TrainingTable.rule`, and tell the user of forecasts."""
    time = find_name(settings.time_column or "", data.features.columns)
    if data.panel or not time or not is_of_numbers(data.target.goal):
        return None
    if data.metadata.groups is not None or settings.max_columns:  # Such a run lacks the series' past.
        return None
    times = data.features[time]
    offset = offset_of(times, cells.frame[time].loc[data.raw.index]) if time in cells.frame else None
    found = find_regular(times, data.features[possible_keys(data, time)], offset)
    if not found:
        return None
    flags = ["--time-column", time, *(["--series", ",".join(found.columns)] if found.columns else [])]
    data.notes.append(
        f"The table is {found.series.max() + 1:,} regular series, with a row for each {found.clock.name}. "
        "These models see each row alone. To forecast from the series' history, which is usually better, "
        f"pass {command_line(flags)} --horizon N, for the next N steps."
    )
    clock = {key: value for key, value in asdict(found.clock).items() if value is not None}
    places = {"series": list(found.columns), "time": time, "clock": clock}
    return {"season": found.season(found.laid_out(data.y)), "places": places}


def keyed_submission(
    parser: TableParser, goal: Goal, test: Cells, sample: Cells | None, warnings: list[str]
) -> tuple[OutputFormat, TestRows] | None:
    """Return the submission of a forecast whose rows are known by their series and time, if they are."""
    shape = sample or test
    keys = [shape.find(name) or "" for name in parser.key_columns]
    if not (keys and all(keys)) or (not sample and parser.ids(test) is not None):
        return None
    own, wanted = parser.row_keys(test), parser.row_keys(shape)
    assert own is not None and wanted is not None
    order = match_ids(wanted, own.reset_index(drop=True))
    if (order < 0).any() or len(order) < len(own):
        absent = [*wanted[order < 0], *own[~own.isin(wanted)]]
        raise InputError(
            f"{shape.source} and the test file differ in {count(len(absent), 'row')} "
            f"({listing(absent, 3)}). Give the sample that belongs to this test file."
        )
    columns = dict.fromkeys(keys, "id") | goal.objective.columns(parser.target)
    if sample:
        headers = [name for name in sample.frame.columns if name not in sample.nameless]
        given = {*keys, *filter(None, map(sample.find, [parser.id or "", *parser.names]))}
        predicted = reader_of(goal).sample_columns(
            sample, [name for name in headers if name not in given], warnings
        )
        columns = {name: predicted.columns.get(name, "id") for name in headers}
    copied = [as_text(shape.frame[name]).fillna("") for name, holds in columns.items() if holds == "id"]
    return OutputFormat(columns), TestRows(
        own.to_numpy(object), pd.concat(copied, axis=1).to_numpy(object), order
    )
