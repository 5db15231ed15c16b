"""Turns a table of series into a forecast's training table, whose rows are series, origins and steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from harness.base.errors import InputError
from harness.base.settings import FEATURE_ROLES, Settings
from harness.question.forecast_rows import ANCHOR, GIVEN, SPREAD
from harness.question.rows import RowMetadata
from harness.tables.dataset.choosing import forecast_goal
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.reading_series import Read, read_series
from harness.tables.dataset.restricting import narrowed, sources_of
from harness.tables.dataset.target import Target
from harness.tables.files.cells import Cells, as_text, name_key
from harness.tables.files.frames import to_bytes
from harness.tables.parsing.own_types import OwnType
from harness.tables.parsing.roles import FROM_HISTORY, MAX_CATEGORIES, PLACING, Role, cast
from harness.tables.series import origins
from harness.tables.series.history import SeriesHistory
from harness.tables.series.panel import KEPT_STEPS
from harness.tables.series.parser import SeriesParser
from harness.tables.series.seasons import seasons_of
from harness.tables.series.summaries import Summarising

_TIME, _SERIES = Role("time", "the time of each step"), Role("series", "tells the series apart")
_PAST = Role("past", "changes with time, and is used only up to a forecast's origin")
_UNUSED = Role("past", "changes with time, is not --known, and is not used")


@dataclass(frozen=True)
class _Features:
    """The table's own columns that a forecast's row has."""

    roles: dict[str, Role]  # Of every column.
    values: dict[str, pd.Series]  # On the table's rows.
    sources: dict[str, frozenset[str]]


def as_forecast(data: Dataset, cells: Cells, test: Cells | None, settings: Settings) -> Dataset:
    """`data` is the table as any regression reads it, from the `cells`."""
    read = read_series(data, cells, settings)
    panel, horizon = read.panel, read.panel.horizon
    _refuse_short_history(read)
    scored = origins.scored_origins(panel, horizon, settings.folds)
    seasons = seasons_of(panel.values, read.clock, origins.usual_length(panel), int(scored[0]) + 1)
    panel = replace(panel, season=seasons[0])
    chosen = origins.choose_rows(panel, horizon, panel.season, scored, settings.folds)
    _refuse_unscorable(read, chosen)
    # What is made from a monotone column could move against it.
    plan = Summarising(data.parser.target, read.time.name, read.clock, seasons, (*data.constraints.monotone,))
    made = plan.columns(panel, chosen.series, chosen.origins, chosen.steps)
    made = made.loc[:, (made.min() < made.max()) | made.columns.isin(GIVEN)]
    plan = replace(plan, usual=(float(made[ANCHOR].median()), float(made[SPREAD].median())))

    rows, own = read.rows[chosen.series, chosen.origins + chosen.steps], _own_features(data, read)
    roles = own.roles | {str(name): PLACING if name in GIVEN else FROM_HISTORY for name in made}
    used = {name: roles[name].name for name in sorted([*own.values, *map(str, made)], key=name_key)}
    features = made.assign(**{name: values.array.take(rows) for name, values in own.values.items()})[
        list(used)
    ]
    parser = _parser(data, own, used, _history(data, replace(read, panel=panel), plan, own, cells, test))
    actual = panel.values[chosen.series, chosen.origins + chosen.steps]
    goal = forecast_goal(
        data.target.goal,
        settings,
        clock=read.clock,
        season=panel.season,
        series=read.keys,
        time=read.time.name,
        table_rows=len(data.y),
        known=parser.history.known,
    )
    weights = data.metadata.weights
    types = {
        name: data.own_types.get(name, OwnType("float64"))
        for name in roles
        if used.get(name) in FEATURE_ROLES
    }
    return replace(
        data,
        parser=parser,
        target=Target(
            goal, np.column_stack([actual, made[list(GIVEN)]]), "there is a horizon", data.target.column
        ),
        raw=data.raw.iloc[rows],
        features=features,
        roles=roles,
        metadata=RowMetadata(
            None if weights is None else weights[rows],
            times=chosen.origins + chosen.steps,
            cutoffs=chosen.origins + 1,
        ),
        own_types=types,
        slices=data.slices.iloc[rows].reset_index(drop=True) if len(data.slices.columns) else data.slices,
        protected=data.protected.iloc[rows].reset_index(drop=True),
        numbers=rows if data.numbers is None else data.numbers[rows],
        panel=panel,
        folds=chosen.folds,
    )


def _refuse_short_history(read: Read) -> None:
    longest, span = origins.longest_horizon(read.panel), read.clock.span
    if read.panel.horizon > longest:
        remedy = f"Pass --horizon {longest} or less, or give" if longest > 0 else "Give"
        raise InputError(
            f"The series are too short to test a forecast of {span(read.panel.horizon)}: the typical one has "
            f"{span(origins.usual_length(read.panel))}. {remedy} a longer history."
        )


def _refuse_unscorable(read: Read, chosen: origins.Chosen) -> None:
    scored = np.unique(chosen.origins[chosen.folds >= 0])
    if len(scored) < 2 or (chosen.origins + chosen.steps <= scored[0]).sum() < 2:
        raise InputError(
            f"The series have too few values to train and to test a forecast of "
            f"{read.clock.span(read.panel.horizon)}. Pass a shorter --horizon, or give a longer history."
        )


def _own_features(data: Dataset, read: Read) -> _Features:
    """A feature may be made only from columns that are known when it is needed."""
    sources, roles, values = sources_of(data.parser, data.raw), dict(data.roles), {}
    lasting = {*read.keys, *read.constants}
    for name, column in ((str(name), each) for name, each in data.features.items()):
        if name == read.time.name:
            continue
        if not sources[name] <= {*lasting, *read.known, read.time.name}:
            roles[name] = _PAST if name in read.panel.columns else _UNUSED
            continue
        if name in read.known:
            roles[name] = replace(roles[name], reason="known ahead")
        if name in read.keys or (sources[name] <= lasting and roles[name].name == "high_cardinality"):
            levels = column.nunique()
            # A model would learn each series' level by heart, from rows that overlap in time.
            if levels > max(MAX_CATEGORIES, len(read.panel.names) // 2):
                roles[name] = _SERIES
                continue
            role = "categorical" if levels <= MAX_CATEGORIES else "high_cardinality"
            if role != roles[name].name:
                column = cast(column, role, name)
            roles[name] = Role(role, _SERIES.reason if name in read.keys else roles[name].reason)
        values[name] = column
    roles |= {name: _SERIES for name in read.keys if roles[name].name in ("drop", "id")}
    return _Features(roles | {read.time.name: _TIME}, values, sources)


def _history(
    data: Dataset, read: Read, plan: Summarising, own: _Features, cells: Cells, test: Cells | None
) -> SeriesHistory:
    needed = set[str]().union(*(own.sources[name] for name in own.values))
    known = tuple(name for name in read.known if name in needed)
    panel = read.panel.latest(max(KEPT_STEPS, plan.reach) + read.panel.horizon)
    lines = data.raw.index[read.rows.max(axis=1)]  # One of each series.
    assert data.target.column
    return SeriesHistory(
        plan,
        panel,
        np.full(len(panel.names), panel.values.shape[1] - 1),
        read.is_aligned,
        read.keys,
        read.time,
        data.target.column,
        read.others,
        read.usual_levels,
        {
            name: as_text(cells.frame[name].loc[lines]).to_numpy(object)
            for name in read.constants
            if name in needed
        },
        data.parser.dialect.decimal,
        known,
        _rows_ahead(data, cells, test, [*read.keys, read.time.name, *known]) if known else None,
    )


def _rows_ahead(data: Dataset, cells: Cells, test: Cells | None, names: list[str]) -> bytes | None:
    """Return these columns of the test file or, without one, of the table's rows that have no target."""
    rows = test or replace(cells, frame=cells.frame[cells.frame[data.parser.target].isna()])
    if not (len(rows.frame) and all(map(rows.find, names))):
        return None
    return to_bytes(pd.DataFrame({name: as_text(rows.frame[rows.find(name)]).array for name in names}))


def _parser(data: Dataset, own: _Features, roles: dict[str, str], history: SeriesHistory) -> SeriesParser:
    plain = narrowed(data.parser, list(own.values), own.sources)
    placing = [history.time, *(each for each in data.parser.columns if each.name in history.keys)]
    names = [each.name for each in placing]
    levels = {
        name: frozenset(values.cat.categories)
        for name, values in own.values.items()
        if values.dtype == "category"
    }
    changes: dict[str, Any] = {
        "roles": roles,
        "columns": [*placing, *(each for each in plain.columns if each.name not in names)],
        "optional": tuple(name for name in plain.optional if name not in names),
        "levels": levels,
    }
    return SeriesParser(**vars(plain) | changes, history=history)
