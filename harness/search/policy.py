"""Which trial goes next: by count, or by what pays for its time."""

import time
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from harness.fitting.results import Trial
from harness.folds import Rows
from harness.search.lane import Lane
from harness.search.proposer import SMALL_SPACE
from harness.spaces.family import Family, config_key
from harness.spaces.syntax import every_config
from harness.stats import ensemble
from harness.stats.resampling import Resamples

_NO_DEADLINE = float("inf")


def default_trials(family: Family, rows: int) -> int:
    """From the table's size and the family's declared cost, so the same on every machine."""
    seconds = 5 * max(1.0, rows / 1_000) ** 0.4
    affordable = seconds / family.first_trial_seconds
    grid = every_config(family.dimensions)
    if grid and len(grid) <= min(SMALL_SPACE, 2 * affordable):
        return len({config_key(config) for config in [*grid, *family.starts]})
    return int(np.clip(affordable, 1, 30 if rows <= 20_000 else 8))


class Policy(Protocol):
    queued: int  # Trials per worker that are handed out at once.

    def pick(self, lanes: list[Lane], slots: int) -> tuple[Lane, Trial, float] | None:
        """The next trial and the seconds it may take; None if none should start now."""


class ByCount:
    """Takes the families in turn, the costly ones first, so that none is left to run alone at the end."""

    queued = 2

    def pick(self, lanes: list[Lane], slots: int) -> tuple[Lane, Trial, float] | None:
        numbers = [(number, lane) for lane in lanes if (number := lane.next_number()) is not None]
        for _, lane in sorted(numbers, key=_turn):
            if trial := lane.next_trial():
                return lane, trial, _NO_DEADLINE
        return None


def _turn(entry: tuple[int, Lane]) -> tuple[float, float]:
    number, lane = entry
    seconds = lane.family.first_trial_seconds
    return number / lane.most, seconds if not number else -seconds


def refit_seconds(trial: Trial, rows: Rows) -> float:
    """The likely cost of a final fit: more rows than a fold has, and all of them predicted."""
    fits = len(rows.folds) * (int(rows.folds.max()) + 1)
    return trial.seconds / fits * (1.5 if rows.times is None else 2.6) + 0.12 + len(rows.y) * 1e-5


def report_seconds(rows: Rows) -> float:
    return 1.5 + len(rows.predicted) * 1e-5


class ByPayoff:
    """Shares the time among families by their weight in the best blend so far, and their declared promise."""

    queued = 1

    def __init__(self, deadline: float, rows: Rows) -> None:
        self._deadline, self._rows = deadline, rows
        self._total = deadline - time.monotonic()
        self._resamples = Resamples(rows.truth, 24)
        self._members: list[tuple[Trial, float]] = []
        self._review_at = 0.0
        self._spared: set[Lane] = set()

    def pick(self, lanes: list[Lane], slots: int) -> tuple[Lane, Trial, float] | None:
        models = [lane for lane in lanes if lane.family.name != "baseline"]
        for lane in lanes:
            if lane not in models and (trial := lane.next_trial()):
                return lane, trial, _NO_DEADLINE
        pool = [trial for lane in models for trial in lane.successes]
        self._review(pool)
        left = self._deadline - time.monotonic() - self._reserve(models, len(pool), slots)
        ready = [lane for lane in models if lane.next_number() is not None]
        shares = self._shares(models)
        for lane in sorted(ready, key=lambda lane: self._priority(lane, shares[lane], slots)):
            if (trial := lane.next_trial()) is None:
                continue
            cost = self._cost(lane, trial)
            room = left - 0.3 * cost / slots  # It may need a final fit as well.
            if cost * 1.1 + 0.05 < room:
                # One trial that never ends must not take the whole budget with it.
                return lane, trial, min(room, max(room / 2, 3 * cost, 3.0))
        if pool or any(lane.running for lane in models):
            return None
        # However small the budget, one model is fitted: each family in turn gets one generous chance.
        for lane in sorted(ready, key=lambda lane: (bool(lane.late), lane.family.first_trial_seconds)):
            if (trial := lane.next_trial()) and not (lane.late and lane in self._spared):
                self._spared.add(lane)
                return lane, trial, 20 * max(1.0, lane.family.first_trial_seconds)
        return None

    def _review(self, pool: list[Trial]) -> None:
        start = time.monotonic()
        if pool and start >= self._review_at:
            with threadpool_limits(1):
                self._members = ensemble.select(pool, self._resamples).members
            self._review_at = start + max(0.5, 40 * (time.monotonic() - start))

    def _reserve(self, lanes: list[Lane], trials: int, slots: int) -> float:
        """Seconds to keep for the ranking, the final fits, importance and the report."""
        rows, sign = self._rows, self._rows.goal.metric.sign
        needed = {trial.key: refit_seconds(trial, rows) for trial, _ in self._members}
        winners = [max(lane.successes, key=lambda trial: sign * trial.cv) for lane in lanes if lane.successes]
        others = sum(refit_seconds(trial, rows) for trial in winners if trial.key not in needed)
        fits = max(sum(needed.values()) / slots, *needed.values(), 0.0) + min(
            others / slots, 0.02 * self._total
        )
        values = len(rows.predicted) * max(2, len(rows.goal.labels))
        ranking = 0.5 + min(values, 12_000) * 4e-5 + trials * (0.002 + values * 1.2e-7)
        return fits + ranking + 0.015 * self._total + report_seconds(rows)

    def _shares(self, lanes: list[Lane]) -> dict[Lane, float]:
        promised = sum(lane.family.space.declared.cost.promise for lane in lanes)
        # The blend's word counts for more as the promising families get their chance.
        heard = (
            sum(lane.family.space.declared.cost.promise for lane in lanes if len(lane.trials) > 1) / promised
        )
        shares = {}
        for lane in lanes:
            weight = sum(weight for trial, weight in self._members if trial.family == lane.family.name)
            useful = max(
                (trial.number for trial, _ in self._members if trial.family == lane.family.name), default=0
            )
            fruitless = max(0, len(lane.trials) - max(useful, len(lane.family.starts)))
            prior = lane.family.space.declared.cost.promise / promised
            shares[lane] = (prior * (1 - 0.6 * heard) + weight * 0.6 * heard) / (1 + fruitless / 6)
        return shares

    def _priority(self, lane: Lane, share: float, slots: int) -> tuple[int, float]:
        typical = self._cost(lane, None)
        budget = self._total * slots
        is_first = not lane.trials and not lane.running and not lane.late
        if is_first and typical < 0.015 * budget:
            return 0, typical
        spent = sum(trial.seconds + 0.05 for trial in lane.trials.values()) + sum(lane.late.values()) / 3
        spent += typical * (len(lane.running) + 0.3)
        return (2 if typical > 3 * share * budget else 1), spent / share

    def _cost(self, lane: Lane, trial: Trial | None) -> float:
        """Likely seconds: declared at first, then scaled from the family's own trials."""
        family = lane.family
        rates = [
            done.seconds / family.work(done.config)
            for done in lane.trials.values()
            if done.status != "failed"
        ]
        rate = float(np.percentile(rates, 70)) if rates else family.first_trial_seconds
        if trial is None:
            return rate
        return max(rate * family.work(trial.config), 1.5 * lane.late.get(trial.number, 0.0))
