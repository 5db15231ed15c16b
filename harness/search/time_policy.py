"""The policy for a time budget.

The most promising family goes first, on all cores. A tenth of the time then goes to first trials, of the
families with the most promise for their cost. After that, a free core goes to the family that has used the
least of its share. A share is the family's declared promise until it has a result; then it mostly follows its
weight in the best blend, and fades while its trials add nothing. No family runs far ahead of the leading one
in trials. A trial starts only if it fits before the time that is kept for the final models and the report.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from harness.fitting.results import Proposal, Trial
from harness.fitting.trial import PREDICTING_COST
from harness.search.finishing import Finishing
from harness.search.policy import Pick
from harness.search.progress import FamilyProgress
from harness.stats import ensemble
from harness.stats.resampling import Resamples

# Shares of the budget.
_FIRST_TRIALS = 0.1
# The most that is kept to refit members whose fold's model could stand in: twice the share of rows gained.
_REFITS, _MAX_REFITS = 2, 0.35
_EXTRAS = 0.035  # For the importance, and the final models of the other rows.
KEEP_FROM = 0.01  # A fold that takes longer keeps its model. A quicker one is cheap to refit.

_BLEND_PART = 0.6  # Of a share, what follows the blend. The rest keeps a family going after a poor start.
_PATIENCE = 6  # So many trials that add nothing to the blend halve a share.
_LEAD = 3  # A family may have so many times the leading family's trials, counting its next.
_TRIAL_OVERHEAD = 0.05  # Seconds to propose, store and rank one.
_USEFUL_PART = 0.4  # Of its rounds, what a booster that can stop on time must have room for.
_MIN_SAMPLE = 5_000  # Rows, where even the first model does not fit in the budget.
_LAST_RESORT = 20  # Its time limit, as a multiple of its expected time or of a second.
_RESAMPLES, _SELECTING = 24, 1 / 40  # For the blend so far, and the share of the time to spend on it.


class ByTime:
    queued = 1

    def __init__(
        self,
        deadline: float,
        finishing: Finishing,
        recipe_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`recipe_seconds` is the guess for one fold, until a recipe has been timed."""
        self._deadline, self._finishing, self._clock = deadline, finishing, clock
        self._total, self._recipe_seconds = deadline - clock(), recipe_seconds
        self._resamples = Resamples(finishing.rows.truth, _RESAMPLES)
        self._members: list[tuple[Trial, float]] = []
        self._pool: list[Trial] = []  # What the blend was selected from.
        self._too_slow: set[str] = set()
        self._select_at = -math.inf
        self._prepared: set[tuple[str, int | None]] = set()
        self._charged: dict[FamilyProgress, float] = defaultdict(float)  # For the recipes that it made first.
        self._pilots: list[FamilyProgress] | None = None
        self._last_resorts: set[FamilyProgress] = set()

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        models = [each for each in families if each.family.name != "baseline"]
        for each in families:
            if each not in models and (proposal := each.propose()):
                return Pick(each, proposal)
        self._select([trial for each in models for trial in each.successes])
        room = self._deadline - self._clock() - self._reserve(slots)
        ready = [each for each in models if each.next_number() is not None]
        if not self._pool and not any(each.running for each in models):
            picked = self._first_model(ready, room, slots)
        else:
            in_order = self._in_order(models, ready, slots)
            picked = next(
                filter(None, (self._if_it_fits(each, each.propose(), room) for each in in_order)), None
            )
        if picked:
            self._charged[picked.progress] += self._seconds(picked.progress, picked.proposal)[0]
            self._prepared.add((picked.proposal.config["preprocess"], picked.proposal.sample))
        return picked

    def time_needed(self, families: list[FamilyProgress], slots: int) -> dict[str, float]:
        """Returns, for each family with no trial, the seconds in which a resumed search gives it one."""
        self._prepared.clear()
        needed = self._first_trials(families)
        return {each.family.name: seconds / slots / _FIRST_TRIALS for each, seconds in needed.items()}

    def _first_model(self, ready: list[FamilyProgress], room: float, slots: int) -> Pick | None:
        proposals = {each: proposal for each in ready if (proposal := each.propose())}
        cores, rows = min(slots, self._finishing.rows.fits_per_trial), self._finishing.fold_rows
        for each in sorted(proposals, key=lambda each: -each.family.promise):
            # If all rows would take too long, half as many are tried, and so on.
            samples = [int(rows / 2**n) for n in range(1, 12) if rows / 2**n >= _MIN_SAMPLE]
            for sample in [each.family.sample, *(n for n in samples if n < (each.family.sample or rows))]:
                if picked := self._if_it_fits(each, replace(proposals[each], sample=sample), room, cores):
                    return replace(picked, urgent=True)
        # However small the budget, one model is fitted: the cheapest, and if that hangs the next.
        for each in sorted(proposals, key=lambda e: (bool(e.over_budget), e.family.first_trial_seconds)):
            if not (each.over_budget and each in self._last_resorts):
                self._last_resorts.add(each)
                sample = (
                    min(_MIN_SAMPLE, each.family.sample or _MIN_SAMPLE) if rows > 2 * _MIN_SAMPLE else None
                )
                proposal = replace(proposals[each], sample=sample or each.family.sample)
                return Pick(each, proposal, _LAST_RESORT * max(1.0, sum(self._seconds(each, proposal))), True)
        return None

    def _if_it_fits(
        self, progress: FamilyProgress, proposal: Proposal | None, room: float, cores: int = 1
    ) -> Pick | None:
        if proposal is None:
            return None
        finishing, (recipe, fits) = self._finishing, self._seconds(progress, proposal)
        # It may join the blend, and then needs time for its own final model.
        predicting = PREDICTING_COST * finishing.final_rows / (proposal.sample or finishing.fold_rows)
        room /= 1 + cores * min(1.0, predicting) / finishing.rows.fits_per_trial
        least = (recipe + fits * (_USEFUL_PART if progress.family.stops_on_time else 1)) / cores
        if max(least + _TRIAL_OVERHEAD, 2 * progress.over_budget.get(proposal.number, 0)) > room:
            return None
        # One trial that never ends must not use the whole budget.
        return Pick(progress, proposal, min(room, max(room / 2, 3 * (recipe + fits) / cores, 3.0)))

    def _seconds(self, progress: FamilyProgress, proposal: Proposal) -> tuple[float, float]:
        """Returns the expected time of a trial's recipe, unless an earlier trial made it, and of its fits."""
        rows, fits = self._finishing.fold_rows, progress.expected_seconds(proposal.config)
        if proposal.sample:
            fits *= proposal.sample / (progress.family.sample or rows)
        if (proposal.config["preprocess"], proposal.sample) in self._prepared:
            return 0.0, fits
        recipe = self._recipe_seconds * min(1, (proposal.sample or rows) / rows)
        return recipe * self._finishing.rows.fits_per_trial, fits

    def _first_seconds(self, progress: FamilyProgress) -> float:
        family = progress.family
        return sum(self._seconds(progress, Proposal(family.name, 0, family.starts[0], sample=family.sample)))

    def _first_trials(self, families: list[FamilyProgress]) -> dict[FamilyProgress, float]:
        """Returns the untried families, best value first, each with the time for it and those before it."""
        total, found = 0.0, {}
        untried = [each for each in families if each.remaining and not (each.trials or each.running)]
        for each in sorted(untried, key=lambda each: self._first_seconds(each) / each.family.promise):
            total = found[each] = total + max(self._first_seconds(each), each.over_budget.get(0, 0))
        return found

    def _in_order(
        self, families: list[FamilyProgress], ready: list[FamilyProgress], slots: int
    ) -> list[FamilyProgress]:
        if self._pilots is None:
            budget = _FIRST_TRIALS * self._total * slots
            self._pilots = [each for each, total in self._first_trials(families).items() if total <= budget]
        pilots, weights, shares = self._pilots, self._weights(), self._shares(families)
        leader = max(families, key=lambda each: (weights[each.family.name], each.family.promise))
        most = _LEAD * (len(leader.trials) + 1) if leader.remaining else math.inf

        def used(each: FamilyProgress) -> float:
            if each in pilots and not (each.trials or each.running or each.over_budget):
                return 0.0
            spent = sum(t.seconds + _TRIAL_OVERHEAD for t in each.trials.values()) + sum(
                each.over_budget.values()
            )
            spent += self._charged[each] + self._first_seconds(each) * len(each.running)
            return (
                spent + (sum(self._seconds(each, proposal)) if (proposal := each.propose()) else 0) / 2
            ) / shares[each]

        return sorted((each for each in ready if len(each.trials) + len(each.running) < most), key=used)

    def _weights(self) -> dict[str, float]:
        """Returns each family's weight in the blend."""
        weights: dict[str, float] = defaultdict(float)
        for trial, weight in self._members:
            weights[trial.family] += weight
        return weights

    def _shares(self, families: list[FamilyProgress]) -> dict[FamilyProgress, float]:
        shares, weights = {each: each.family.promise for each in families}, self._weights()
        tried = [each for each in families if each.trials]
        pooled = sum(shares[each] for each in tried)
        for each in tried:
            name = each.family.name
            last_gain = max(
                [len(each.family.starts), *(t.number for t, _ in self._members if t.family == name)]
            )
            shares[each] = shares[each] * (1 - _BLEND_PART) + pooled * weights[name] * _BLEND_PART
            shares[each] /= 1 + max(0, len(each.trials) - last_gain) / _PATIENCE
        return shares

    def too_slow_to_blend(self, families: list[FamilyProgress]) -> set[str]:
        """Returns the keys of the trials whose final model needs more of the budget than their weight."""
        self._select_at = -math.inf
        self._select(
            [trial for each in families if each.family.name != "baseline" for trial in each.successes]
        )
        # The final blend comes from more resamples, and can have members that this one lacks.
        members, least = {trial.key for trial, _ in self._members}, self._finishing.least_seconds
        slow = {trial.key for trial in self._pool if least(trial) > _EXTRAS * self._total}
        return self._too_slow | (slow - members)

    def _select(self, pool: list[Trial]) -> None:
        start = self._clock()
        if len(pool) == len(self._pool) or start < self._select_at:
            return
        self._pool, self._too_slow = pool, set()
        while True:
            usable = [trial for trial in pool if trial.key not in self._too_slow]
            self._members = ensemble.select(usable, self._resamples).members
            least = self._finishing.least_seconds
            slow = {trial.key for trial, weight in self._members[1:] if least(trial) > weight * self._total}
            if not slow:
                break
            self._too_slow |= slow
        if timed := [trial.costs.recipe for trial in pool if trial.costs.recipe and not trial.sample]:
            self._recipe_seconds = sum(timed) / len(timed)
        self._select_at = start + (self._clock() - start) / _SELECTING

    def _reserve(self, slots: int) -> float:
        finishing, members = self._finishing, [trial for trial, _ in self._members]
        share = min(_MAX_REFITS, _REFITS * (1 - finishing.fold_rows / len(finishing.rows.y)))
        final = finishing.final_models(members, share * self._total, slots)[1]
        report = finishing.report_seconds(2 + len(self._weights()))  # With the baseline and the blend.
        return finishing.ranking_seconds(len(self._pool)) + final + _EXTRAS * self._total + report
