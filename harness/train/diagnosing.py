"""Examines the recommended model: what its importance is measured on, its weak slices and its intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.fitting.results import Trial
from harness.stats import importance
from harness.stats.intervals import Coverage, Intervals
from harness.stats.ranking import Standing
from harness.stats.slices import Slices, find_slices
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.storing import StoredInputs

# The most members, the rows wanted, and the predictions for a member. The first that fits the budget is used.
EFFORTS = ((5, 4_000, 30_000), (3, 2_000, 10_000), (2, 1_000, 5_000), (1, 1_000, 4_000), (1, 300, 2_000))
_ENOUGH_WEIGHT = 0.7  # Of the ensemble, after which no more members are added.
_MIN_ROWS, _MAX_REPEATS = 300, 5
_MIN_COLUMNS, _MAX_COLUMNS, _CELLS_PER_PREDICTION = 20, 300, 1_000  # A wide table has only some shuffled.
_SLICED_COLUMNS, _SLICED_UNDER_SCORER = 50, 10  # By default, of the most important.
_LEVELS, _NAMED_LEVELS = 40, 200


@dataclass(frozen=True)
class ImportancePlan:
    members: list[Trial]
    folds: dict[int, Array]  # By fold, its places in `rows`.
    rows: Array
    shuffling: importance.Shuffling

    def arguments(self, fold: int) -> tuple[int, Array, list[list[str]], Array]:
        """Return the positional arguments for `permuted_predictions`."""
        places = self.folds[fold]
        return fold, self.rows[places], self.shuffling.sets, self.shuffling.orders[:, places] - places[0]


def plan_importance(
    stored: StoredInputs, first: Standing, trials: dict[str, Trial], final_cost: FinalFitCost, seconds: float
) -> ImportancePlan:
    """Return the fullest plan that takes so many seconds of one core, or else the least."""
    rows, width, available = stored.rows, len(stored.columns), stored.sample.positions(stored.rows)
    weights = np.cumsum([0, *first.members.values()])[:-1]
    heaviest = [
        trials[key] for key, before in zip(first.members, weights, strict=True) if before < _ENOUGH_WEIGHT
    ]
    shuffled = np.random.default_rng(0).permutation(available)
    latest_first = shuffled[np.argsort(-rows.truth.fold[shuffled], kind="stable")]
    for most, wanted, predictions in EFFORTS:
        columns = int(
            np.clip(predictions * _CELLS_PER_PREDICTION // (_MIN_ROWS * width), _MIN_COLUMNS, _MAX_COLUMNS)
        )
        columns = min(width, columns)
        positions = np.sort(latest_first[: int(np.clip(predictions // columns, _MIN_ROWS, wanted))])
        if (most, wanted, predictions) == EFFORTS[-1]:
            positions = positions[rows.truth.fold[positions] == rows.truth.fold[positions].max()]
        members, folds = heaviest[:most], np.unique(rows.truth.fold[positions]).tolist()
        repeats = (
            1
            if rows.goal.scorer
            else int(np.clip(predictions // (columns * len(positions)), 1, _MAX_REPEATS))
        )
        size = len(positions) * (1 + columns * repeats)
        if sum(final_cost.importance_seconds(trial, folds, size) for trial in members) <= seconds:
            break
    table, truth = _features(stored, positions)[stored.columns], rows.truth.take(positions)
    predicted = first.blend(
        rows.objective, {key: trials[key].predictions[positions] for key in first.members}
    )
    table = table.drop(columns=rows.objective.exposure or [])  # Its effect is given, and not learned.
    table = table[importance.most_associated(table, predicted, columns)]
    places = dict(zip(folds, truth.fold_rows, strict=True))
    return ImportancePlan(
        members, places, rows.predicted[positions], importance.shuffling(table, truth, repeats)
    )


def _features(stored: StoredInputs, positions: Array) -> pd.DataFrame:
    return stored.sample.table.loc[stored.rows.predicted[positions]]


def weak_slices(stored: StoredInputs, first: Standing, predictions: Array, ranked: list[str]) -> Slices:
    """`ranked` are the columns by importance, where that is known."""
    positions, roles = stored.sample.positions(stored.rows), stored.manifest.roles
    names = [name for name in dict.fromkeys([*ranked, *stored.columns]) if roles[name].name != "text"]
    names = stored.sliced or names[: _SLICED_UNDER_SCORER if stored.rows.goal.scorer else _SLICED_COLUMNS]
    table, truth = _features(stored, positions)[names], stored.rows.truth.take(positions)
    levels = _NAMED_LEVELS if stored.sliced else _LEVELS
    return find_slices(table, truth, predictions[positions], first.threshold, levels)


def interval_coverage(stored: StoredInputs, predictions: Array) -> list[Coverage]:
    positions = stored.sample.positions(stored.rows)
    return Intervals(
        stored.rows, positions, _features(stored, positions)[stored.columns], predictions
    ).coverage()
