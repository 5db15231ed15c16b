"""Reads a time and its status."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError, count
from harness.base.model_table import exactly
from harness.base.settings import flag_name
from harness.kinds.survival import Survival
from harness.kinds.survival.curves import Curves
from harness.kinds.survival.leaks import leaks
from harness.kinds.survival.metrics import BRIER, CONCORDANCE
from harness.kinds.survival.statuses import known_statuses, read_statuses
from harness.kinds.survival.times import stated_times, usual_times
from harness.question.output import OutputFormat
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.dataset.target import Asked, Target, TargetReader
from harness.tables.decisions.case import Case
from harness.tables.decisions.censoring import EITHER_WAY
from harness.tables.files.cells import Cells, is_text, named, require_name
from harness.tables.parsing.names import words
from harness.tables.parsing.parser import TableParser
from harness.tables.typed.columns import Column
from harness.tables.typed.dates import holds_dates
from harness.tables.typed.durations import holds_durations
from harness.tables.typed.number_cells import holds_numbers

_LEAST_EVENTS, _FEW_EVENTS = 5, 50


class SurvivalTarget(TargetReader):
    objective: Survival

    @classmethod
    def read(cls, asked: Asked) -> Target:
        cells, name, settings = asked.cells, asked.name, asked.settings
        status = _status_column(asked)
        column, times = _time_column(asked).fit(cells, settings.decimal, asked.warnings)
        times = _checked(times.dropna(), cells, name)
        if times.nunique() < 2:
            raise InputError(
                f"{cells.source}: the target {name!r} has one time only. Make {status!r} the target instead."
            )
        events, event, censored = read_statuses(cells, status, times.index, settings.positive)
        if events.sum() < _LEAST_EVENTS:
            raise InputError(
                f"{cells.source} has only {count(int(events.sum()), 'event')} ({status!r} is {event!r}), "
                f"and a model needs at least {_LEAST_EVENTS}. Add rows, or wait for longer follow-up."
            )
        if settings.positive is None and {*words(status)} & EITHER_WAY:
            asked.warnings.append(
                f"{event!r} in {status!r} is taken for the event. If it means censored, pass --positive "
                f"{censored}."
            )
        values = pd.concat([times, events.astype(float)], axis=1)
        y, unit = values.to_numpy(), "day" if column.kind == "duration" else ""
        at = stated_times(settings.at, y, name, asked.warnings) if settings.at else usual_times(y, name, unit)
        goal = Goal(Survival(at, (status,), event, censored), asked.metric or BRIER)
        return Target(
            goal, values, f"{status!r} is {event!r} for the {count(int(events.sum()), 'event')}", column
        )

    def true_values(self, cells: Cells, parser: TableParser, warnings: list[str]) -> pd.DataFrame:
        objective, column = self.objective, parser.target_column or Column(parser.target, "number")
        times = column.read(cells, parser.dialect.decimal, warnings).dropna()
        if times.empty:
            return times.to_frame()
        times = _checked(times, cells, cells.find(parser.target) or "")
        if not (status := cells.find(objective.outcome_columns[0])):
            warnings.append(
                f"{cells.source} has the time {parser.target!r}, but not the status "
                f"{objective.outcome_columns[0]!r}, so its rows are not scored. To score them, add that "
                "column."
            )
            return times.iloc[:0].to_frame()
        events = known_statuses(cells, status, times.index, objective.event, objective.censored)
        values = pd.concat([times, events.astype(float)], axis=1)
        if self.goal.metric_name == BRIER and not Curves(values.to_numpy()).followed(objective.times[-1]):
            warnings.append(
                f"No row of {cells.source} was followed up to the time {exactly(objective.times[-1])}, so "
                f"their {self.goal.metric.title} is undefined. Their risks are compared at the times that "
                "they did reach."
            )
        return values

    def settings(self) -> dict[str, Any]:
        objective = self.objective
        at = [int(time) if time.is_integer() else time for time in map(float, objective.times)]
        return {"event": objective.outcome_columns[0], "positive": objective.event, "at": at}

    def as_numbers(self, y: Array) -> Array:
        """The time itself would seem to drift, since later rows have had less of it."""
        residuals = Curves(y).martingale()
        return np.asarray(residuals[:, None] / (residuals.std() or 1))

    def outcomes(self, y: Array) -> Array:
        return y[:, 1].astype(int)

    def decisions(self, case: Case) -> Iterable[Decision]:
        return leaks(case)

    def findings(self, y: Array, folds: int) -> Iterator[str]:
        if (events := self.objective.rarest(y, self.goal.metric)) < _FEW_EVENTS:
            yield (
                f"Only {count(events, 'event')} came by the time {exactly(self.objective.times[-1])}. With "
                f"under {_FEW_EVENTS}, the score is less certain, and a model can learn little. Add rows, "
                "or longer follow-up."
            )

    def given(self, table: GivenColumns, y: Array, has_metric: bool) -> tuple[Goal, list[Given]]:
        times = len(self.objective.times)
        if not table.settings.at:  # Without their times, even risks say only which rows come first.
            if self.goal.metric_name == BRIER and has_metric:
                raise InputError(
                    "The Brier score needs risks by some times. Name those with --at, and a column for each."
                )
            left_out = ("mean_predicted", "error")
            found = [
                Given(
                    [name],
                    sign * table.matrix([name]).repeat(times, 1),
                    "scores",
                    None,
                    False,
                    left_out,
                    sign,
                )
                for name, sign in zip(table.names, map(table.sign, table.names), strict=True)
            ]
            return replace(self.goal, metric_name=CONCORDANCE), found
        found = [
            Given(names, table.matrix(names, True), "risks") for names in table.in_sets(times, "time of --at")
        ]
        for each in found:
            for name, risks in zip(each.columns, each.values.T, strict=True):
                table.refuse(
                    name,
                    np.abs(risks - 0.5) > 0.5,
                    "is no risk from 0 to 1",
                    "To judge a score's order, leave out --at.",
                )
            if (np.diff(each.values.mean(axis=0)) < 0).any():
                raise InputError(
                    f"The risks in {each.name} fall with time. Give the chance of the event, from the "
                    "earliest time on."
                )
        return self.goal, found

    def constants(self, rows: Rows) -> list[Array]:
        return [np.tile(Curves(rows.y, rows.truth.weights).risk(self.objective.times), (len(rows.y), 1))]

    def sample_columns(self, sample: Cells, headers: list[str], warnings: list[str]) -> OutputFormat:
        if len(headers) != len(self.objective.times):
            raise InputError(
                f"{sample.source} has {count(len(headers), 'prediction column')}, and this run predicts "
                f"{self.objective.predicts}. Give --at one time for each column."
            )
        return super().sample_columns(sample, headers, warnings)


def _status_column(asked: Asked) -> str:
    cells, settings, header = asked.cells, asked.settings, list(asked.cells.frame.columns)
    status = require_name(settings.event or "", header, "the event column", cells.source)
    if status == asked.name:
        raise InputError(
            f"--target and --event both name {status!r}. The target is the time, and --event its status."
        )
    uses = {key: [getattr(settings, key) or ""] for key in ("id", "weight", "group", "time_column")}
    uses |= {key: named(list(getattr(settings, key)), header) for key in ("protected", "monotone", "slices")}
    for key in (key for key, names in uses.items() if status in map(cells.find, names)):
        raise InputError(
            f"--event and {flag_name(key)} both name {status!r}, which is a part of the target. Name another."
        )
    return status


def _time_column(asked: Asked) -> Column:
    values = asked.cells.frame[asked.name]
    if values.dtype.kind == "M" or (is_text(values) and holds_dates(values)):
        raise InputError(
            f"{asked.cells.source}: the target {asked.name!r} holds dates. With --event it must be the "
            "length of follow-up, so add a column with the days from each row's start to that date."
        )
    if values.nunique() == 2 and is_text(values) and not holds_numbers(values):
        raise InputError(
            f"The target {asked.name!r} is no time. Make the time the target, and pass its status to --event."
        )
    if holds_durations(values):
        asked.warnings.append(
            f"The target {asked.name!r} holds times. They are read as days, and so is --at."
        )
        return Column(asked.name, "duration")
    return asked.column


def _checked(times: pd.Series, cells: Cells, name: str) -> pd.Series:
    for line, time in times[times < 0].items():
        raise InputError(
            f"{cells.place(line, name)}: the time {time:g} is negative. Correct it, or remove the row."
        )
    return times
