"""Which trial goes next: by count, or by what pays for its time."""

import time
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from harness.fitting.results import Proposal, Trial
from harness.folds import Rows
from harness.search.progress import FamilyProgress
from harness.search.proposer import SMALL_SPACE
from harness.spaces.family import Family, config_key
from harness.spaces.syntax import every_config
from harness.stats import ensemble
from harness.stats.resampling import Resamples

Pick = tuple[FamilyProgress, Proposal, float]  # With the seconds that the trial may take.
# Set by hand, from timed runs on two cores.
_PILOT_SHARE = 0.015  # A family's first trial is a pilot run, and goes first, if it costs less of the budget.
_ENSEMBLE_SHARE = 0.6  # Of the time, what follows the ensemble's weights once every family has two trials.
_PATIENCE = 6  # So many trials with no new ensemble member halve a family's share.
_REFIT_RESERVE, _IMPORTANCE_RESERVE = 0.02, 0.015  # Of the budget, for other rows' refits and for importance.


def default_trials(family: Family, rows: int) -> int:
    """Returns a count from the table's size and the family's declared cost, so the same on every machine."""
    seconds = 5 * max(1.0, rows / 1_000) ** 0.4  # Keeps the Titanic's default run to about a minute.
    affordable = seconds / family.first_trial_seconds
    grid = every_config(family.dimensions)
    if grid and len(grid) <= min(SMALL_SPACE, 2 * affordable):
        return len({config_key(config) for config in [*grid, *family.starts]})
    return int(np.clip(affordable, 1, 30 if rows <= 20_000 else 8))


class Policy(Protocol):
    queued: int  # Trials per worker that are handed out at once.

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        """Returns None if no trial should start now."""


class ByCount:
    """Takes the families in turn, the costly ones first, so that none is left to run alone at the end."""

    queued = 2

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        def turn(each: FamilyProgress) -> tuple[float, float]:
            number, seconds = each.next_number() or 0, each.family.first_trial_seconds
            return number / each.quota, -seconds if number else seconds

        for each in sorted((each for each in families if each.next_number() is not None), key=turn):
            if proposal := each.propose():
                return each, proposal, np.inf
        return None


def refit_seconds(trial: Trial, rows: Rows) -> float:
    """Returns the likely cost of a refit, which has more rows than a fold and predicts them all."""
    return (
        trial.seconds / rows.fits_per_trial * (1.5 if rows.times is None else 2.6) + 0.12 + len(rows.y) * 1e-5
    )


def report_seconds(rows: Rows) -> float:
    return 1.5 + len(rows.predicted) * 1e-5


class ByPayoff:
    """Shares the time among families by their weight in the ensemble so far, and their declared promise."""

    queued = 1

    def __init__(self, deadline: float, rows: Rows) -> None:
        self._deadline, self._rows, self._total = deadline, rows, deadline - time.monotonic()
        self._resamples = Resamples(rows.truth, 24)
        self._members: list[tuple[Trial, float]] = []
        self._select_at = 0.0
        self._last_resorts: set[FamilyProgress] = set()

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        models = [each for each in families if each.family.name != "baseline"]
        for each in families:
            if each not in models and (proposal := each.propose()):
                return each, proposal, np.inf
        pool = [trial for each in models for trial in each.successes]
        self._select_ensemble(pool)
        left = self._deadline - time.monotonic() - self._reserve(models, len(pool), slots)
        ready = [each for each in models if each.next_number() is not None]
        for each in sorted(ready, key=lambda each: self._priority(each, self._share(each, models), slots)):
            if proposal := each.propose():
                expected = _typical_seconds(each) * each.family.relative_cost(proposal.config)
                cost = max(expected, 1.5 * each.over_budget.get(proposal.number, 0.0))
                room = left - 0.3 * cost / slots  # It may need a refit as well.
                if cost * 1.1 + 0.05 < room:
                    # One trial that never ends must not use the whole budget.
                    return each, proposal, min(room, max(room / 2, 3 * cost, 3.0))
        if pool or any(each.running for each in models):
            return None
        # However small the budget, one model is fitted: each family in turn gets one long time limit.
        for each in sorted(ready, key=lambda each: (bool(each.over_budget), each.family.first_trial_seconds)):
            if (proposal := each.propose()) and not (each.over_budget and each in self._last_resorts):
                self._last_resorts.add(each)
                return each, proposal, 20 * max(1.0, each.family.first_trial_seconds)
        return None

    def _select_ensemble(self, pool: list[Trial]) -> None:
        start = time.monotonic()
        if pool and start >= self._select_at:
            with threadpool_limits(1):
                self._members = ensemble.select(pool, self._resamples).members
            self._select_at = start + max(0.5, 40 * (time.monotonic() - start))  # A fortieth of the time.

    def _reserve(self, families: list[FamilyProgress], trials: int, slots: int) -> float:
        """Returns the seconds to keep for the ranking, the refits, importance and the report."""
        rows, sign = self._rows, self._rows.goal.metric.sign
        needed = {trial.key: refit_seconds(trial, rows) for trial, _ in self._members}
        winners = [max(each.successes, key=lambda t: sign * t.cv) for each in families if each.successes]
        others = sum(refit_seconds(trial, rows) for trial in winners if trial.key not in needed)
        refits = max(sum(needed.values()) / slots, *needed.values(), 0.0)
        refits += min(others / slots, _REFIT_RESERVE * self._total)
        values = len(rows.predicted) * max(2, len(rows.goal.labels))
        ranking = 0.5 + min(values, 12_000) * 4e-5 + trials * (0.002 + values * 1.2e-7)
        return refits + ranking + _IMPORTANCE_RESERVE * self._total + report_seconds(rows)

    def _share(self, progress: FamilyProgress, families: list[FamilyProgress]) -> float:
        """Returns a mix of the family's prior share and its ensemble weight, which gains as results come."""
        priors = {each: each.family.space.declared.cost.promise for each in families}
        total = sum(priors.values())
        mix = _ENSEMBLE_SHARE * sum(priors[each] for each in families if len(each.trials) > 1) / total
        own = {
            trial.number: weight for trial, weight in self._members if trial.family == progress.family.name
        }
        without_gain = max(0, len(progress.trials) - max([*own, len(progress.family.starts)]))
        return (priors[progress] / total * (1 - mix) + sum(own.values()) * mix) / (
            1 + without_gain / _PATIENCE
        )

    def _priority(self, progress: FamilyProgress, share: float, slots: int) -> tuple[int, float]:
        """Returns a sort key: pilot runs first, then by time spent over share; too costly families last."""
        typical, budget = _typical_seconds(progress), self._total * slots
        if (
            not (progress.trials or progress.running or progress.over_budget)
            and typical < _PILOT_SHARE * budget
        ):
            return 0, typical
        spent = sum(trial.seconds + 0.05 for trial in progress.trials.values())
        spent += sum(progress.over_budget.values()) / 3 + typical * (len(progress.running) + 0.3)
        return (2 if typical > 3 * share * budget else 1), spent / share


def _typical_seconds(progress: FamilyProgress) -> float:
    """Returns the likely time of the family's first configuration: declared, then scaled from its trials."""
    family, timed = progress.family, [trial for trial in progress.trials.values() if trial.status != "failed"]
    rates = [trial.seconds / family.relative_cost(trial.config) for trial in timed]
    return float(np.percentile(rates, 70)) if rates else family.first_trial_seconds
