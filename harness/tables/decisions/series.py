"""Decides to forecast, where a test file is plainly the next steps of regular series."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError, listing
from harness.base.settings import FEATURE_ROLES
from harness.base.shell import command_line
from harness.tables.dataset.choosing import can_forecast, is_forecast
from harness.tables.dataset.reading_series import obstacle, offset_of, possible_keys, training_cells, varying
from harness.tables.decisions.case import Case
from harness.tables.files.cells import Cells, named
from harness.tables.series import layout
from harness.tables.series.clock import find_clock
from harness.tables.series.finding import Regular, find_regular
from harness.tables.series.names import numbers_among
from harness.tables.series.panel import mean_of

FORECAST, _KNOWN = "forecast", "known"
_NO_FORECAST = "--horizon 0"
_HORIZONS = 4  # Unasked, the history must be so many horizons long.
_USUAL_SPAN = {"seconds": 14 * 86_400, "days": 92, "months": 24, "number": 0}  # The longest, by unit.
_USUAL_STEPS = (8, 400)
_RULE_ERROR = 0.7  # For one series: the most error of a simple rule, as a share of that of the mean.


def forecast(case: Case) -> Iterator[Decision]:
    settings = case.settings
    if not case.test or settings.horizon == 0 or case.has_decided(FORECAST, _KNOWN):
        return
    if not is_forecast(settings):
        yield from _unasked(case, case.test)
        return
    time = case.cells.find(settings.time_column or "")
    keys = tuple(map(case.cells.find, named(settings.series, list(case.cells.frame.columns))))
    if not (time and all(keys)):  # Reading the series reports it.
        return
    columns = tuple(map(str, keys))
    series = layout.series_of(training_cells(case.data, case.cells), columns)[0]
    known = [] if settings.known else _known(case, case.test, time, series)
    if settings.horizon:
        yield from _of_known(known)
        return
    times = case.column(time)
    clock = find_clock(times, series, offset_of(times, case.written(time)))
    if clock and not np.isnan(steps := clock.steps(times)).any():
        found = Regular(columns, clock, series, steps.astype(np.int64))
        if (ahead := _steps_ahead(case, case.test, time, found)) is not None and ahead.max() > 0:
            yield _decision(case, time, found, int(ahead.max()), known, "--horizon N")


def _unasked(case: Case, test: Cells) -> Iterator[Decision]:
    settings, data = case.settings, case.data
    is_ruled_out = (
        settings.shuffle or settings.together or settings.repeats > 1 or obstacle(settings, case.cells)
    )
    if is_ruled_out or not can_forecast(data.target.goal):
        return
    stated = case.cells.find(settings.time_column or "")
    dates = [name for name in data.header if data.parser.roles.get(name) == "date"]
    for time in [stated] if stated else dates[:3]:
        times, later = case.column(time), case.test_column(time)
        if later is None or later.dtype.kind != times.dtype.kind or not later.median() > times.median():
            continue
        candidates = data.features[[name for name in possible_keys(data, time) if test.find(name)]]
        found = find_regular(times, candidates, offset_of(times, case.written(time)))
        ahead = _steps_ahead(case, test, time, found) if found else None
        if not found or ahead is None or ahead.min() != 1 or ahead.max() > _usual_horizon(found):
            continue
        if found.columns or (stated and _repeats_itself(found, data.y, int(ahead.max()))):
            known = _known(case, test, time, found.series)
            yield _decision(case, time, found, int(ahead.max()), known, _NO_FORECAST)
            return


def _usual_horizon(found: Regular) -> float:
    """A longer test file is more likely a sample to score than the future."""
    clock = found.clock
    steps = _USUAL_SPAN[clock.unit] / clock.size if clock.size != 7 else 52
    return min(float(np.clip(steps, *_USUAL_STEPS)), found.length / _HORIZONS)


def _repeats_itself(found: Regular, y: Array, horizon: int) -> bool:
    values = found.laid_out(y)[0]
    season = found.season(values[None])
    lag = season * -(-horizon // season)
    return bool(mean_of(np.abs(values[lag:] - values[:-lag])) < _RULE_ERROR * np.abs(y - np.median(y)).mean())


def _steps_ahead(case: Case, test: Cells, time: str, found: Regular) -> Array | None:
    """Return how far each test row is past the end of its series, or None if it has no step of its own."""
    later = case.test_column(time)
    if (
        later is None
        or not all(map(test.find, found.columns))
        or np.isnan(steps := found.clock.steps(later)).any()
    ):
        return None
    with suppress(InputError):
        own, names = layout.series_of(training_cells(case.data, case.cells), found.columns)
        series, test_names = layout.series_of(test, found.columns)
        layout.refuse_repeats(test, found.columns, found.clock, series, steps.astype(np.int64))
        lasts, is_aligned = layout.ends_of(own, found.steps, found.clock)
        ends = np.r_[lasts, lasts.max()][numbers_among(test_names, names)][series]
        return np.asarray(steps - np.where(is_aligned & (steps > lasts.max()), lasts.max(), ends))
    return None


def _known(case: Case, test: Cells, time: str, series: Array) -> list[str]:
    """Return the columns that change with time, and whose future values the test file has.

    A test file with the target was cut from the same records, and so shows nothing of what is known.
    """
    data = case.data
    read = [
        each.name for each in data.parser.columns if each.name != time and data.roles[each.name].name != "id"
    ]
    given = [name for name in read if (found := test.find(name)) and test.frame[found].count()]
    used = [name for name in given if data.parser.features or data.roles[name].name in FEATURE_ROLES]
    changing = varying(data.raw[used], series)
    if not (changing and case.test_has_target):
        return changing
    case.warnings.append(
        f"The test file's values of {listing(map(repr, changing))} are not used, since they change with time "
        "and --known does not name them. If such a column is known in advance, as a planned price is, pass "
        "it to --known."
    )
    return []


def _of_known(known: list[str]) -> Iterator[Decision]:
    if known:
        reason = f"Took {listing(map(repr, known))} as known in advance: the test file has the future values."
        yield Decision(_KNOWN, None, reason, command_line(["--drop", ",".join(known)]), {"known": known})


def _decision(case: Case, time: str, found: Regular, horizon: int, known: list[str], undo: str) -> Decision:
    settings, span = case.settings, found.clock.span(horizon)
    changes: dict[str, Any] = {"horizon": horizon, "time_column": time}
    of_whom = f"each {' and '.join(map(repr, found.columns))}" if found.columns else "the series"
    reason = f"Made this a forecast of {span}: the test file holds the next steps of {of_whom}, by {time!r}."
    if not is_forecast(settings):
        changes |= {"series": list(found.columns), "metric": case.data.target.goal.metric_name}
    if known:
        changes["known"] = known
        reason += f" It has values of {listing(map(repr, known))}, so those are taken as known in advance."
    return Decision(FORECAST, time, reason, undo, changes)
