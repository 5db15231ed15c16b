"""The best blend of the trials so far, of those whose final models a time budget can afford."""

import math
from collections.abc import Callable

from harness.fitting.results import Trial
from harness.stats import ensemble
from harness.stats.resampling import Resamples
from harness.train.search.final_fit_cost import FinalFitCost

_RESAMPLES = 24  # Enough to share out time. The ranking takes many more.
_TIME_SHARE = 1 / 40  # The most that selecting may take.
_UNEXPECTED_WEIGHT = 0.03  # What the ranking's blend may give to a trial that this one lacks.


class RunningBlend:
    def __init__(self, final_cost: FinalFitCost, budget: float, clock: Callable[[], float]) -> None:
        self._final_cost, self._budget, self._clock = final_cost, budget, clock
        self._resamples = Resamples(final_cost.rows.truth, _RESAMPLES)
        self._due = -math.inf
        self._too_slow: set[str] = set()
        self.pool: list[Trial] = []
        self.members: list[tuple[Trial, float]] = []  # With their weights, heaviest first.

    def update(self, pool: list[Trial], now: bool = False) -> None:
        start = self._clock()
        if len(pool) == len(self.pool) or (start < self._due and not now):
            return
        self.pool, self._too_slow = pool, set()
        while True:
            usable = [trial for trial in pool if trial.key not in self._too_slow]
            self.members = ensemble.select(usable, self._resamples).members
            slow = {trial.key for trial, weight in self.members[1:] if self._is_too_slow(trial, weight)}
            if not slow:
                break
            self._too_slow |= slow
        self._due = start + (self._clock() - start) / _TIME_SHARE

    def weight(self, family: str) -> float:
        return sum(weight for trial, weight in self.members if trial.family == family)

    def too_slow(self) -> set[str]:
        """Return the keys of the trials whose final model needs more of the budget than their weight."""
        slow = {trial.key for trial in self.pool if self._is_too_slow(trial, _UNEXPECTED_WEIGHT)}
        return self._too_slow | (slow - {trial.key for trial, _ in self.members})

    def _is_too_slow(self, trial: Trial, weight: float) -> bool:
        return self._final_cost.least_seconds(trial) > weight * self._budget
