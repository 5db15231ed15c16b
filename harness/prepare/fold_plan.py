"""Plans which rows a run predicts: all folds, some of them, or one holdout."""

import math
from dataclasses import replace

import numpy as np

from harness.base.errors import InputError
from harness.base.settings import Settings, as_arguments
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import Rows
from harness.spaces.shape import Shape
from harness.tables.dataset.dataset import Dataset

ALWAYS_ALL_FOLDS = 2_500  # Rows.
_ENOUGH_ROWS = 40_000  # Without a time budget, so many are predicted.
_MIN_ROWS = 1_000  # So many informative rows are predicted, whatever the budget.
_ROWS_PER_GROUP, _ROWS_PER_RARE_ROW = 25, 10  # The most rows that a group or a rare class's row stands for.
_HOLDOUT_ROWS, _MAX_FOLDS = 30_000, 20  # A single holdout shrinks to this size, but not below a twentieth.
# A budget should pay for so many typical trials. A smaller table has more need of its folds.
_TRIALS, _SMALL_TABLE_TRIALS, _SMALL_TABLE = 40, 6, 20_000
# One period can be unlike the rest. So two are scored or, if the budget pays for so many trials, three.
_PERIODS, _PERIOD_TRIALS = (2, 3), 3
_LEFT_BY_GAP = 0.25  # The least share of its past that a fold must keep.

_TRAIN_ROWS, _TRAIN_SHARE = 5_000, 0.02  # For `train` scores: a larger table's sample, and of a time budget.


def plan_folds(
    data: Dataset, shape: Shape, settings: Settings, cores: int, affordable: int | None = None
) -> FoldPlan:
    """`affordable` is how many folds there is time for, if that is known."""
    if data.folds is not None:
        return FoldPlan(int(data.folds.max()) + 1, int(data.folds.max()) + 1)
    folds, size = settings.folds or _usual_folds(data), shape.rows
    if settings.folds or settings.repeats > 1 or (size <= ALWAYS_ALL_FOLDS and affordable is None):
        return FoldPlan(folds, folds)
    wanted = math.ceil(folds * _ENOUGH_ROWS / size)
    fits = (settings.time or math.inf) * cores / _typical_fit_seconds(shape)
    if settings.time:
        trials = _SMALL_TABLE_TRIALS if size <= _SMALL_TABLE else _TRIALS
        wanted = int(fits / trials)
    if data.metadata.times is not None:
        wanted = max(wanted, int(np.clip(fits / _PERIOD_TRIALS, *_PERIODS)))
    if affordable is not None:
        wanted = max(min(wanted, affordable), 1 if data.metadata.times is None else _PERIODS[0])
    least_share = _MIN_ROWS / _informative_rows(data)
    predicted = min(folds, max(wanted, math.ceil(folds * least_share)))
    if predicted == 1 and data.metadata.times is None:
        folds = max(folds, min(size // _HOLDOUT_ROWS, int(1 / least_share), _MAX_FOLDS))
    return FoldPlan(folds, predicted)


def _usual_folds(data: Dataset) -> int:
    """A table of a few snapshots has a fold for each but the first."""
    if data.metadata.times is None:
        return FoldPlan.folds
    return int(np.clip(len(np.unique(data.metadata.times)) - 1, 1, FoldPlan.folds))


def train_rows(shape: Shape, seconds: float | None) -> int:
    """Return how many rows the `train` scores are measured on, since predicting them all can cost a fit."""
    if seconds and shape.rows > ALWAYS_ALL_FOLDS:
        affordable = int(
            shape.rows * _TRAIN_SHARE * seconds / (shape.recipe_seconds + shape.text_seconds(False))
        )
        return int(np.clip(affordable, _MIN_ROWS, ALWAYS_ALL_FOLDS))
    return shape.rows if shape.rows <= _SMALL_TABLE else _TRAIN_ROWS


def _typical_fit_seconds(shape: Shape) -> float:
    """The time of a booster on the columns and a linear model on the n-grams, with their recipe."""
    booster = shape.fit_seconds(0.1, 0.75, True, shape.columns)
    linear = shape.fit_seconds(0.002, 1, True, shape.ngrams)
    return booster + linear + shape.recipe_seconds + shape.text_seconds(True)


def _informative_rows(data: Dataset) -> int:
    goal = data.target.goal
    sizes = [len(data.y), _ROWS_PER_RARE_ROW * goal.objective.rarest(data.y, goal.metric)]
    if data.metadata.groups is not None:
        sizes.append(_ROWS_PER_GROUP * len(np.unique(data.metadata.groups)))
    return min(sizes)


def planned_rows(data: Dataset, settings: Settings, plan: FoldPlan) -> tuple[FoldPlan, Rows]:
    """Return the plan with its rows; or all folds, if the planned ones cannot be fitted or scored."""
    if data.folds is None:
        rows = _assigned(data, settings, plan)
    else:
        rows = Rows(data.target.goal, data.y, data.folds[None], data.metadata)
    fault = _fault(rows)
    if fault and plan.predicted < plan.folds:
        return planned_rows(data, settings, FoldPlan(_usual_folds(data), _usual_folds(data)))
    if fault:
        raise InputError(fault)
    return plan, rows


def _assigned(data: Dataset, settings: Settings, plan: FoldPlan) -> Rows:
    goal, metadata = data.target.goal, data.metadata
    folds = assign_folds(
        data.y,
        goal.objective.stratifies,
        metadata.groups,
        metadata.times,
        plan,
        settings.repeats,
        settings.seed,
    )
    rows = Rows(goal, data.y, folds, metadata)
    return rows if metadata.cutoffs is None else _past_the_gap(rows, settings)


def _past_the_gap(rows: Rows, settings: Settings) -> Rows:
    """Return them without the first folds, if the gap leaves those little of their past to train on."""
    assert rows.metadata.times is not None and rows.metadata.cutoffs is not None
    assigned = rows.folds[0]
    for fold in range(assigned.max() + 1):
        kept = (rows.metadata.times < rows.metadata.cutoffs[assigned == fold].min()).sum()
        if kept >= _LEFT_BY_GAP * (assigned < fold).sum():
            return replace(rows, folds=np.maximum(rows.folds - fold, -1))
    flags = as_arguments(settings, [key for key in ("gap", "known_after") if getattr(settings, key)])
    raise InputError(
        f"{' '.join(flags)} leaves too few earlier rows to train on, since it covers most of the table's "
        "time. Give a shorter span, or a longer history."
    )


def _fault(rows: Rows) -> str | None:
    for train, _ in rows.splits():
        if not len(train) and rows.metadata.groups is not None and rows.metadata.times is not None:
            return (
                "--group and --time-column together leave no rows to train on: the same groups appear in "
                "every period, and a group is never on both sides of a split. To predict later rows of the "
                "same groups, leave out --group. To predict new groups, leave out --time-column."
            )
        if not rows.unsplit_truth.weights[train].any():
            return "A fold has no rows to train on: they all weigh 0. Leave out those rows, or --weight."
    perfect = rows.objective.perfect(rows.truth.y)
    if rows.truth.blocks < 2 or not (rows.goal.scorer or np.isfinite(rows.truth.score(perfect))):
        return (
            f"{rows.goal.metric_name} cannot be computed on these folds: the rows that they predict are too "
            "few, or never hold two classes. Lower --folds, or choose another --metric."
        )
    return None
