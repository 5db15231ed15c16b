"""Decides how rows are held out: at random, with each entity in one fold, or in time order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.base.decision import SHUFFLE, Decision
from harness.base.shell import command_line
from harness.question.folds import FoldPlan
from harness.tables.decisions.case import Case
from harness.tables.decisions.drift import Drift, find_drift
from harness.tables.decisions.entities import Entities
from harness.tables.parsing import names

_TIME, _GROUP, COPIES = "time", "group", "copies"


def folds(case: Case, entities: Entities | None, left_out: set[str | None]) -> Iterator[Decision]:
    # Time order shows each entity to a model just when the future would.
    if case.settings.shuffle or case.data.metadata.times is not None:
        return
    groups = case.data.metadata.groups
    drift = None
    if not case.has_decided(_TIME):
        drift = find_drift(case, entities.codes if entities else groups, left_out)
    if drift and drift.is_among:
        yield Decision(_TIME, drift.column, _among_training_times(drift.column))
        drift = None
    if drift and (obstacle := _why_no_time_order(case, drift)):
        case.warnings.append(
            f"The target drifts with {drift.column!r}, but {obstacle}, so the rows are not held out in time "
            "order. For later rows, the score is too good."
        )
        drift = None
    if entities and not _may_group(case, entities):
        entities = None
    if entities and entities.are_known_in_test:
        yield Decision(_GROUP if entities.column else COPIES, entities.column, _known_in_test(entities))
        entities = None
    # If the same entities last through the table, their later rows and new entities are two questions.
    if drift and groups is not None and _last(groups, drift.times):
        drift = None
    if drift and entities and (not entities.is_id or _last(entities.codes, drift.times)):
        if _prefers_time(entities, drift):
            entities = None
        else:
            drift = None
    if entities:
        yield _grouping(case, entities)
    if drift:
        yield _time_order(case, drift)


def _may_group(case: Case, entities: Entities) -> bool:
    name = entities.column
    if case.has_decided(_GROUP, COPIES) or (name and case.is_kept(name)):
        return False
    if name and entities.is_id and case.is_declared(name) and not entities.are_known_in_test:
        case.warnings.append(
            f"{name!r} is a feature, as you declared, but {entities.finding}. So the score holds only for "
            f"values that are already in the table. For new ones, pass {command_line(['--group', name])}."
        )
        return False
    return True


def _last(codes: Array, times: Array) -> bool:
    """Whether most of the latest rows belong to entities that have earlier rows."""
    is_late = times >= np.nanquantile(times, 0.8)
    is_known = np.isin(codes[is_late], codes[~is_late]) & (codes[is_late] >= 0)
    return bool(is_known.mean() >= 0.5)


def _prefers_time(entities: Entities, drift: Drift) -> bool:
    if entities.known is not None and entities.is_id:
        return False  # The test file has new ones.
    if drift.is_among is False or not (entities.column and entities.is_id):
        return True
    return names.subject(entities.column) in names.PLACES or (
        drift.is_calendar and drift.share > entities.share
    )


def _why_no_time_order(case: Case, drift: Drift) -> str:
    if case.settings.repeats > 1:
        return "--repeats needs shuffled folds"
    if case.settings.folds and case.settings.folds >= _instants(drift):
        return f"it has too few values for {case.settings.folds} folds"
    return ""


def _instants(drift: Drift) -> int:
    return len(np.unique(drift.times[~np.isnan(drift.times)]))


def _time_order(case: Case, drift: Drift) -> Decision:
    changes: dict[str, Any] = {"time_column": drift.column}
    reason = (
        f"Held rows out in time order, by {drift.column!r}: the target drifts with it, so the score is for "
        "later rows."
    )
    if _instants(drift) <= FoldPlan.folds:
        changes["folds"] = _instants(drift) - 1
    if np.isnan(drift.times).any():
        changes["undated_first"] = True
        reason += " Rows with no time are only trained on."
    return Decision(_TIME, drift.column, reason, SHUFFLE, changes)


def _grouping(case: Case, entities: Entities) -> Decision:
    if entities.column is None:
        reason = f"Kept the copies of a row in one fold: {entities.finding}. So the score is for new rows."
        return Decision(COPIES, None, reason, SHUFFLE, entities.changes(case))
    reason = (
        f"Kept all rows with the same {entities.column!r} in one fold: {entities.finding}. So the score is "
        f"for values of {entities.column!r} that the model has not seen."
    )
    return Decision(_GROUP, entities.column, reason, SHUFFLE, entities.changes(case))


def _known_in_test(entities: Entities) -> str:
    if entities.column is None:
        return (
            "The table has duplicate rows, and the test file has copies of its rows too. So rows are held "
            "out at random, and the score is too good for rows that are no copies."
        )
    return (
        f"Values of {entities.column!r} repeat, and the test file has the same ones. So rows are held out at "
        "random, and the score is for known values. For new ones, pass "
        f"{command_line(['--group', entities.column])}."
    )


def _among_training_times(name: str) -> str:
    return (
        f"The target drifts with {name!r}, but the test file's rows lie among the training rows in time. So "
        f"the score is for that period. For later rows, pass {command_line(['--time-column', name])}."
    )
