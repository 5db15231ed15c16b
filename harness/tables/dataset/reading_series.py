"""Lays the training table out as series, and sorts its columns by what a forecast may know of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import keeping
from harness.base.errors import InputError, listing
from harness.base.settings import NUMBER_ROLES, Settings, flag_name
from harness.base.shell import command_line
from harness.tables.dataset.dataset import Dataset
from harness.tables.files.cells import Cells, is_text, named, require_name
from harness.tables.series import layout
from harness.tables.series.clock import Clock, find_clock
from harness.tables.series.finding import find_regular
from harness.tables.series.history import as_measure
from harness.tables.series.panel import Panel
from harness.tables.typed.columns import Column, infer_column
from harness.tables.typed.dates import offset_in

_MOST_COLUMNS = 20  # Of those that change with time, so many are summarised.
_SOME_MISSING, _MANY_MISSING, _TOO_MANY_MISSING = 0.02, 0.1, 0.97  # Shares of the steps.
_MANY_ONES, _ENOUGH_SERIES = 0.05, 10
_UNSUITED = {
    "group": "To tell the series apart, use --series.",
    "exposure": "If its future values are known, pass it to --known.",
    "gap": "Add the gap to --horizon.",
    "known_after": "Add that span to --horizon.",
    "readable": "A forecast's model cannot be printed.",
    "max_columns": "A forecast makes its columns itself.",
    "max_size": "Most of a forecast's size is the history that it keeps.",
    "max_latency": "A forecast reads whole series, and no single rows.",
}


@dataclass(frozen=True)
class Read:
    panel: Panel
    rows: Array  # The table's row at each series and place; -1 if it has none.
    is_aligned: bool
    clock: Clock
    time: Column
    keys: tuple[str, ...]
    known: tuple[str, ...]
    constants: tuple[str, ...]  # The columns that never change within a series.
    others: tuple[Column, ...]  # As in `SeriesHistory`.
    usual_levels: dict[str, str]


def obstacle(settings: Settings, cells: Cells) -> str:
    """Return why these settings allow no forecast, or nothing."""
    for key, advice in _UNSUITED.items():
        if getattr(settings, key):
            return f"{flag_name(key)} does not go with --horizon. {advice}"
    if settings.monotone and settings.features:
        return "With --horizon, --monotone does not go with --features. Leave out one of them."
    if cells.summaries:
        return (
            f"--horizon takes no related table of events ({listing(set(cells.summaries.values()))}). Add the "
            "events up by series and step, and make that a column of the table."
        )
    return ""


def offset_of(times: pd.Series, written: pd.Series) -> int | None:
    """Return the offset from UTC that the latest time is written with."""
    return offset_in(str(written.iloc[times.argmax()])) if times.dtype.kind == "M" and times.count() else None


def varying(table: pd.DataFrame, series: Array) -> list[str]:
    """Return the columns that change within a series."""
    example = np.zeros(series.max() + 1, np.int64)
    example[series] = np.arange(len(series))
    codes = ((str(name), pd.factorize(values)[0]) for name, values in table.items())
    return [name for name, each in codes if (each != each[example][series]).any()]


def training_cells(data: Dataset, cells: Cells) -> Cells:
    """Return the cells without the rows that `data` left out."""
    lines = data.raw.index
    return cells if len(lines) == len(cells.frame) else replace(cells, frame=cells.frame.loc[lines])


def possible_keys(data: Dataset, time: str) -> list[str]:
    """Return the table's own features that might tell its series apart."""
    return [name for name in data.header if name in data.features and name != time]


def read_series(data: Dataset, cells: Cells, settings: Settings) -> Read:
    """Notes and warnings go to `data`."""
    if reason := obstacle(settings, cells):
        raise InputError(reason)
    time = _time_column(data, cells, settings)
    keys = _named(settings.series, "a column for --series", data, cells)
    if time.name in keys:
        raise InputError(
            f"{time.name!r} is the time, and cannot also tell the series apart. Take it out of --series."
        )
    cells = training_cells(data, cells)
    series, names = layout.series_of(cells, keys)
    times = data.raw[time.name]
    offset = offset_of(times, cells.frame[time.name])
    clock = find_clock(times, series, offset)
    if clock is None:
        raise InputError(
            f"{cells.source}: no regular step is found in {time.name!r}. A series needs several times that "
            "are a second or more apart, best written as 2024-01-31. Check --time-column and --series."
        )
    assert settings.horizon
    clock = replace(clock, zone=cells.zones.get(time.name, ""))
    steps = layout.steps_of(clock, times, cells, time.name)
    layout.refuse_stray_time(cells, time.name, steps, settings.horizon)
    is_repeated = layout.repeats_of(series, steps)
    if is_repeated.any():
        layout.refuse_repeats(cells, keys, clock, series, steps, _remedy_for_repeats(data, time.name, offset))
        data.notes.append("An hour comes twice when clocks go back. Its two values are averaged.")
    places, starts, is_aligned = layout.places_of(series, steps, clock, cells.source)
    rows = np.full((len(names), places.max() + 1), -1, np.int32)
    rows[series, places] = np.arange(len(series))

    def laid_out(values: Array) -> Array:
        return np.where(rows >= 0, values[rows], np.nan)

    values = laid_out(data.y)
    twice = (
        pd.Series(data.y[is_repeated]).groupby([series[is_repeated], places[is_repeated]]).transform("mean")
    )
    values[series[is_repeated], places[is_repeated]] = twice

    columns = {each.name: each for each in data.parser.columns if each.name not in (*keys, time.name)}
    changing = varying(data.raw[list(columns)], series)
    known = tuple(
        name for name in _named(settings.known, "a column for --known", data, cells) if name in changing
    )
    measured = [
        name
        for name in [*known, *(name for name in changing if name not in known)]
        if data.parser.roles.get(name) in (*NUMBER_ROLES, "categorical")
    ][:_MOST_COLUMNS]
    levels = {name: str(data.raw[name].fillna("").mode()[0]) for name in measured if is_text(data.raw[name])}
    # Of a past category with many levels, that it was not the usual one says too little.
    measured = [
        name for name in measured if name in known or name not in levels or data.raw[name].nunique() <= 2
    ]
    arrays = {name: laid_out(as_measure(data.raw[name], levels.get(name))) for name in measured}
    panel = Panel(values, starts, names, settings.horizon, columns=arrays, known=known)
    is_kept = data.parser.target in map(cells.find, named(settings.keep, list(cells.frame.columns)))
    _report_missing_steps(data, panel, clock, cells.source, is_kept)
    if not is_aligned:
        data.notes.append("The series end at different times, so each is forecast from its own end.")
    constants = tuple(name for name in columns if name not in changing)
    others = tuple(columns[name] for name in measured)
    return Read(panel, rows, is_aligned, clock, time, keys, known, constants, others, levels)


def _time_column(data: Dataset, cells: Cells, settings: Settings) -> Column:
    name = cells.find(settings.time_column or "")
    if name is None:
        dates = [each for each, role in data.parser.roles.items() if role == "date" and cells.find(each)]
        example = f", as in {command_line(['--time-column', dates[0]])}" if dates else ""
        raise InputError(
            "A forecast needs the time of each row, in one of the table's own columns. Name "
            f"it{example or ' with --time-column'}."
        )
    found = next((each for each in data.parser.columns if each.name == name), None)
    return found or infer_column(cells, name, None, []).fit(cells, settings.decimal, [])[0]


def _named(stated: list[str], purpose: str, data: Dataset, cells: Cells) -> tuple[str, ...]:
    header = list(cells.frame.columns)
    names = tuple(
        dict.fromkeys(require_name(each, header, purpose, cells.source) for each in named(stated, header))
    )
    for name in {data.parser.target, *data.parser.other_targets} & {*names}:
        raise InputError(f"The target {name!r} cannot be {purpose}. Name another.")
    return names


def _remedy_for_repeats(data: Dataset, time: str, offset: int | None) -> str:
    others = data.features[possible_keys(data, time)]
    found = find_regular(data.raw[time].reset_index(drop=True), others, offset)
    if found and found.columns:
        return f"If they are different series, pass {command_line(['--series', ','.join(found.columns)])}."
    return "Name every column that tells the series apart with --series, or keep one row for each step."


def _report_missing_steps(data: Dataset, panel: Panel, clock: Clock, source: str, is_kept: bool) -> None:
    steps = int((panel.lasts - panel.firsts + 1).sum())
    missing = steps - int((~np.isnan(panel.values)).sum())
    finding = f"{missing:,} of the series' {clock.span(steps)} have no value"
    if missing > _TOO_MANY_MISSING * steps:
        raise InputError(
            f"{source} is no table of regular series: {finding}. Look for a mistyped date, or add the rows "
            "up by day, week or month."
        )
    may_be_zeros = missing > _SOME_MISSING * steps and data.y.min() > 0 and not is_kept
    if may_be_zeros and _lacks_its_zeros(panel, data.y):
        raise InputError(
            f"{source}: {finding}, and no value is 0, though many are small. It looks like a list of sales, "
            "in which a missing row means 0. Forecasts from it would be too high, so add those rows with a "
            f"0. If the missing values are unknown, pass {keeping(data.parser.target)}."
        )
    if may_be_zeros and missing > _MANY_MISSING * steps:
        data.warnings.append(
            f"{finding}, and no value is 0. Such steps are taken as unknown. If a missing row means 0, as "
            "in a list of sales, add those rows with a 0, or the forecasts are too high."
        )
    elif missing:
        data.notes.append(f"{finding}. They are taken as unknown, and not as 0.")


def _lacks_its_zeros(panel: Panel, y: Array) -> bool:
    """Counts that are often 1 are sometimes 0. Of amounts, it is the small series that would miss steps."""
    if (y % 1 == 0).all() and (y == 1).mean() >= _MANY_ONES:
        return True
    values = pd.DataFrame(panel.values.T)
    filled = values.count() / (panel.lasts - panel.firsts + 1)
    if filled.nunique() < _ENOUGH_SERIES:
        return False
    return bool(filled.rank().corr(values.mean().rank()) > max(0.5, 3 / np.sqrt(len(filled))))
