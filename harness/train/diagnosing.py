"""Examines the recommended model: what its importance is measured on, its weak slices, and more."""

from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.fitting.results import Trial
from harness.question.truth import Truth
from harness.stats import importance
from harness.stats.fairness import proxies
from harness.stats.ranking import Standing
from harness.stats.slices import find_slices, members_of
from harness.store.conclusion import Conclusion
from harness.store.folder import Folder
from harness.store.sample import load_sample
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

    def joined(self, permuted: dict[tuple[str, int], Array]) -> dict[str, Array]:
        """Return the predictions of each member that has all its folds, by trial key."""
        whole = [
            trial.key for trial in self.members if all((trial.key, fold) in permuted for fold in self.folds)
        ]
        return {key: np.concatenate([permuted[key, fold] for fold in self.folds], axis=1) for key in whole}


def plan_importance(
    stored: StoredInputs, first: Standing, trials: dict[str, Trial], final_cost: FinalFitCost, seconds: float
) -> ImportancePlan:
    """Return the fullest plan that takes so many seconds of one core, or else the least."""
    rows, features = stored.rows, stored.manifest.features
    width, available = len(features), stored.sample.positions(rows)
    readers = {key: weight for key, weight in first.members.items() if not trials[key].is_local}
    weights = np.cumsum([0, *readers.values()])[:-1]
    heaviest = [trials[key] for key, before in zip(readers, weights, strict=True) if before < _ENOUGH_WEIGHT]
    shuffled = np.random.default_rng(0).permutation(available)
    priority = _priorities(rows.truth, trials[next(iter(first.members))].predictions)
    latest_first = shuffled[np.argsort(-priority[shuffled], kind="stable")]
    for most, wanted, predictions in EFFORTS:
        columns = int(
            np.clip(predictions * _CELLS_PER_PREDICTION // (_MIN_ROWS * width), _MIN_COLUMNS, _MAX_COLUMNS)
        )
        columns = min(width, columns)
        positions = np.sort(latest_first[: int(np.clip(predictions // columns, _MIN_ROWS, wanted))])
        if (most, wanted, predictions) == EFFORTS[-1]:
            positions = positions[priority[positions] == priority[positions].max()]
        members, folds = heaviest[:most], np.unique(rows.truth.fold[positions]).tolist()
        repeats = (
            1
            if rows.goal.scorer
            else int(np.clip(predictions // (columns * len(positions)), 1, _MAX_REPEATS))
        )
        size = len(positions) * (1 + columns * repeats)
        if sum(final_cost.importance_seconds(trial, folds, size) for trial in members) <= seconds:
            break
    table = stored.sample.table.loc[rows.predicted[positions], features]
    truth = rows.truth.take(positions)
    predicted = first.blend(
        rows.objective, {key: trials[key].predictions[positions] for key in first.members}
    )
    table = table.drop(columns=rows.objective.given_columns)  # Their effect is given, and not learned.
    table = table[importance.most_associated(table, predicted, columns)]
    places = dict(zip(folds, truth.fold_rows, strict=True))
    return ImportancePlan(
        members, places, rows.predicted[positions], importance.shuffling(table, truth, repeats)
    )


def _priorities(truth: Truth, predictions: Array) -> Array:
    """Return each row's fold, or -1 in a period that has no score by itself, as one too recent to judge."""
    folds = truth.fold.copy()
    for rows in truth.fold_rows if truth.is_in_time_order else ():
        if not np.isfinite(truth.take(rows).score(predictions[rows])):
            folds[rows] = -1
    return folds if folds.max() >= 0 else truth.fold


def diagnose(conclusion: Conclusion, stored: StoredInputs, folder: Folder, trials: dict[str, Trial]) -> None:
    """Add all but the importance to a conclusion that has a ranking."""
    assert conclusion.ranking
    manifest, rows, first = stored.manifest, stored.rows, conclusion.ranking.standings[0]
    predictions = first.blend(rows.objective, {key: trials[key].predictions for key in first.members})
    held_out = stored.sample.beside(rows, predictions, first.threshold, manifest.features)
    ranked = dict.fromkeys(
        [*(conclusion.importance.losses if conclusion.importance else ()), *manifest.features]
    )
    own = set(manifest.own_features)
    leading = [name for name in ranked if name in own and manifest.roles[name].name != "text"]
    sliced = manifest.sliced or leading[: _SLICED_UNDER_SCORER if rows.goal.scorer else _SLICED_COLUMNS]
    by_sliced = stored.sample.beside(rows, predictions, first.threshold, sliced)
    members = members_of(by_sliced.features, _NAMED_LEVELS if manifest.sliced else _LEVELS)
    conclusion.slices = find_slices(by_sliced, members)
    conclusion.findings = rows.objective.diagnosis(held_out, members, first.corrections)
    protected = load_sample(folder, manifest, only_random=False, name="protected")
    if protected:
        sample = stored.sample.random[manifest.own_features]
        conclusion.proxies = proxies(protected.table.loc[sample.index], sample)
