"""The seconds that a run needs after its last trial: for the ranking, the final models and the report."""

import math
import timeit
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.fitting.final import MORE_ROUNDS
from harness.fitting.results import Trial
from harness.question.rows import Rows

# Rough seconds, from profiles on two cores. A value is one row's prediction for one class.
_RANKING, _RANKING_PER_TRIAL, _RANKING_PER_VALUE = 0.8, 0.002, 1.2e-7
_PAGES, _PAGES_PER_VALUE = 1.3, 2e-7
_SUBMISSION_PER_VALUE = 2e-6
_RANKING_SCORES, _PAGE_SCORES = 800, 9  # A scorer's calls: for the ensemble and the diagnosis; for a model.
_DIAGNOSIS, _COVERAGE = 0.2, 0.3  # The slices and the picture of effects; prediction intervals.
_CALL = 0.1  # To send a final model back and store it.
_SEEDS_SHARE = 0.04  # Of the budget, the most for one final model's further seeds.


@dataclass(frozen=True)
class FinalFitCost:
    rows: Rows
    test_rows: int
    train_rows: int  # Of the `train` scores.
    kept: Container[Trial]  # The trials whose last fold's model can stand in for a final fit.
    rankings: int = 1  # Under constraints, the trials are ranked without them too.
    seeds: Mapping[str, int] = field(default_factory=dict)  # By family, the most for a final model.
    budget: float = math.inf

    @property
    def final_rows(self) -> int:
        """How many rows a final model predicts."""
        return self.test_rows + self.train_rows

    @property
    def _outputs(self) -> int:
        return self.rows.objective.outputs

    @cached_property
    def _scorer_seconds(self) -> float:
        goal, truth = self.rows.goal, self.rows.truth
        if not goal.scorer:
            return 0.0
        right = goal.objective.perfect(truth.y)
        return min(timeit.repeat(lambda: truth.score(right), number=1, repeat=2))

    def ranking_seconds(self, trials: int) -> float:
        values = len(self.rows.predicted) * max(2, self._outputs)
        return self.rankings * (
            _RANKING
            + _RANKING_SCORES * self._scorer_seconds
            + trials * (_RANKING_PER_TRIAL + values * _RANKING_PER_VALUE)
        )

    def report_seconds(self, models: int) -> float:
        """Return the time for the pages and submissions of so many rows of the leaderboard."""
        per_model = len(self.rows.predicted) * _PAGES_PER_VALUE + self.test_rows * _SUBMISSION_PER_VALUE
        return (
            _PAGES
            + _DIAGNOSIS * (2 if self.test_rows else 1)
            + _COVERAGE * self.rows.objective.has_intervals
            + models * (per_model * self._outputs + _PAGE_SCORES * self._scorer_seconds)
        )

    def predict_seconds(self, trial: Trial) -> float:
        return _CALL + trial.timings.row * (self.test_rows if trial.is_local else self.final_rows)

    def seeds_of(self, trial: Trial) -> int:
        """Return how many fits its final model averages."""
        affordable = _SEEDS_SHARE * self.budget / (self._seed_seconds(trial) + _CALL)
        return int(min(self.seeds.get(trial.family, 1), 1 + affordable))

    def _seed_seconds(self, trial: Trial) -> float:
        """Return the time for one seed of its final model to be fitted, and to predict."""
        if trial.is_local:
            return trial.timings.row * self.test_rows
        fitting = trial.seconds / self.rows.fits_per_trial * self._more_rows(trial)
        return (fitting + trial.timings.row * self.final_rows) * (MORE_ROUNDS if trial.rounds else 1)

    def final_fit_seconds(self, trial: Trial) -> float:
        """Return the time to fit the trial on all rows, and to predict."""
        recipe = trial.timings.recipe * self._more_rows(trial)
        return recipe + self.seeds_of(trial) * self._seed_seconds(trial) + _CALL

    def importance_seconds(self, trial: Trial, folds: list[int], predictions: int) -> float:
        """Return the time to fit these folds again, but for one that is kept, and to predict."""
        fits = len(folds) - (trial in self.kept and self.rows.fits_per_trial - 1 in folds)
        fit = trial.timings.recipe + trial.seconds / self.rows.fits_per_trial
        return fits * fit + len(folds) * _CALL + predictions * (trial.timings.row + trial.timings.shared_row)

    def least_seconds(self, trial: Trial) -> float:
        return self.predict_seconds(trial) if trial in self.kept else self.final_fit_seconds(trial)

    def shared_seconds(self, trial: Trial, is_retrained: bool) -> float:
        """Return the time for the work on text, which all final fits share, and so do all folds' models."""
        fitting = trial.timings.shared_recipe * self._more_rows(trial) if is_retrained else 0
        return fitting + trial.timings.shared_row * self.final_rows

    def _more_rows(self, trial: Trial) -> float:
        return 1 if trial.sample else len(self.rows.y) / self.rows.fold_rows

    def final_models(self, members: Sequence[Trial], seconds: float, slots: int) -> tuple[set[str], float]:
        """Return the keys of the members to train again, and the time that all their final models take.

        Members with a kept model are retrained in the given order, for as long as all fit in `seconds`.
        """

        def total(retrained: set[str]) -> float:
            costs = [
                (self.final_fit_seconds if t.key in retrained else self.predict_seconds)(t) for t in members
            ]
            busy = [0.0] * slots
            for cost in sorted(costs, reverse=True):
                busy[busy.index(min(busy))] += cost
            shared = {False: 0.0, True: 0.0}
            for trial in members:
                is_retrained = trial.key in retrained
                shared[is_retrained] = max(shared[is_retrained], self.shared_seconds(trial, is_retrained))
            return max(busy) + sum(shared.values())

        retrained = {trial.key for trial in members if trial not in self.kept}
        if total(everything := {trial.key for trial in members}) <= seconds:
            return everything, total(everything)
        for trial in members:
            if total(retrained | {trial.key}) > max(seconds, total(retrained)):
                break
            retrained.add(trial.key)
        return retrained, total(retrained)
