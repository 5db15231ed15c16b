"""Tells a number that only follows the order of the rows from one that measures something."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import Decision, keeping
from harness.base.shell import command_line
from harness.tables.decisions.case import Case
from harness.tables.decisions.measures import rank_correlation, resemblance, unexplained
from harness.tables.levels import normal_scores
from harness.tables.parsing import names
from harness.tables.parsing.roles import COUNTS_ROWS

_PARTS, _CLEAR, _TREND = 10, 4.0, 0.3
_NEIGHBOURS = 100_000  # So many rows show whether the file is sorted.


def counter_that_measures(case: Case) -> Iterator[Decision]:
    """A first column that counts up is taken for the id, but may be a week or a dose."""
    name = case.data.parser.id
    if not name or case.data.roles[name] != COUNTS_ROWS or names.is_serial(name):
        return
    values = pd.to_numeric(case.written(name)).to_numpy(float)
    if names.is_measure(name):
        is_feature = _goes_with_target(case, values[case.rows])
    else:
        scores = normal_scores(values[case.rows])
        left = unexplained(np.hstack([scores, scores**2]), case.outcome_per_exposure)
        has_trend = (left**2).sum() < (1 - _TREND) * (case.outcome_per_exposure**2).sum()
        is_feature = has_trend and len(name) > 3 and not _is_sorted_by_target(case, values)
    if is_feature:
        reason = (
            f"Used {name!r} as a feature, and not as the id: it counts up as row numbers do, but the target "
            "follows it."
        )
        yield Decision("counter", name, reason, command_line(["--id", name]), {"keep": [name]})


def row_numbers(case: Case) -> Iterator[Decision]:
    """Leave out a rising number that says something about the target only since the file is sorted."""
    numbers = case.numbers
    are_whole = ((numbers.to_numpy() % 1 == 0).all(axis=0)) & (
        np.ptp(numbers.to_numpy(), axis=0) > len(numbers) / 4
    )
    for name in numbers.columns[are_whole] if len(case.features) > 1 else ():
        if case.data.parser.roles[name] != "continuous" or names.is_measure(name) or case.is_kept(name):
            continue
        values, distinct = case.data.features[name].to_numpy(), numbers[name].nunique() / len(numbers)
        steps = np.sign(np.diff(values[:_NEIGHBOURS]))
        is_rising = min((steps > 0).mean(), (steps < 0).mean()) < 0.02 and distinct > 0.3
        is_serial = names.is_serial(name) and distinct > 0.9
        if not (is_serial or (is_rising and _is_sorted_by_target(case, values))):
            continue
        if not _goes_with_target(case, numbers[name].to_numpy()) or name == case.settings.time_column:
            continue
        why = "it is a serial number, and predicts the target only since the rows were sorted by that"
        if case.is_declared(name):
            case.warnings.append(f"{name!r} is used, as you declared, but {why}. The score is then too good.")
        else:
            yield Decision("row_order", name, f"Left out {name!r}: {why}.", keeping(name), {"drop": [name]})


def _goes_with_target(case: Case, values: Array) -> bool:
    parts = values.argsort().argsort() * max(1, min(_PARTS, len(values) // 5)) // len(values)
    unrelated = [
        name for name in case.strongest if rank_correlation(case.numbers[name].to_numpy(), values) < 0.5
    ]
    return any(
        resemblance(parts, outcome).z > _CLEAR
        for outcome in (case.outcome_per_exposure, case.left_by(unrelated))
    )


def _is_sorted_by_target(case: Case, values: Array) -> bool:
    """Whether the target comes in runs, or rises by uneven steps. With even ones, `values` cause it."""
    y = pd.DataFrame(case.data.y[:_NEIGHBOURS])[0]
    steps = np.diff(y.to_numpy(float))
    changes_by_chance = 1 - (y.value_counts(normalize=True) ** 2).sum()
    if (steps != 0).mean() <= 0.15 * changes_by_chance:
        return True
    if min((steps > 0).mean(), (steps < 0).mean()) > 0.03:
        return False
    with np.errstate(all="ignore"):
        slopes = np.abs(steps / np.diff(values[:_NEIGHBOURS]))
        changes = np.abs(np.diff(slopes)) / (slopes[1:] + slopes[:-1])
    return bool(np.median(np.nan_to_num(changes, nan=1)) > 0.25)
