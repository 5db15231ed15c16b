"""The policy for a time budget.

The most promising family goes first, on all cores. A tenth of the time then goes to first trials, of the
families with the most promise for their cost. After that, a free core goes to the family that has used the
least of its share. A share is the family's declared promise until it has a result; then it mostly follows its
weight in the best blend, and fades while its trials add nothing. No family runs far ahead of the leading one
in trials, and one that has long added nothing stops. A trial starts only if it fits before the time that is
kept for the final models and the report.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from harness.fitting.results import Proposal, Trial
from harness.spaces.shape import Shape
from harness.train.search.blend import RunningBlend
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.search.policy import Pick
from harness.train.search.progress import FamilyProgress
from harness.train.search.trial_costs import TrialCosts

Proposals = dict[FamilyProgress, Proposal]

# Shares of the budget.
_FIRST_TRIALS = 0.1
_FINAL_FITS = (
    0.35  # The most to keep for final fits that folds' models could stand in for; less for a small holdout.
)
_UNSEEN = 0.3  # For one trial, while other families wait for their first.
_PRETRAINED = 0.85  # Of the time that is left.
_LOADING = 15.0  # Seconds for its libraries and weights, and for the first model before it.
_EXTRAS = 0.035  # For the importance, and the final models of the other rows.
_SPARE = 0.25  # With so much left, the report says that the search stopped early.
KEEP_FROM = 0.01  # A fold that takes longer keeps its model. A quicker one is cheap to fit again.

_BLEND_PART = 0.6  # Of a share, what follows the blend. The rest keeps a family going after a poor start.
_PATIENCE = 6  # So many trials that add nothing to the blend halve a share.
# The families share an allowance of trials that add nothing: so many, and one more for so many rows.
# A family that has used its part stops, since further trials would only fit the folds' noise.
_FRUITLESS, _ROWS_PER_FRUITLESS = 60, 2
_LEAD = 3  # A family may have so many times the leading family's trials, counting its next.
_TRIAL_OVERHEAD = 0.05  # Seconds to propose, store and rank one.
_MARGIN = 0.5  # Seconds to spare for a trial to start: killing a late one costs a new worker.
_MIN_ALLOWANCE = 3.0  # Seconds, since a worker's first call also loads libraries.
_USEFUL_PART = 0.4  # Of its rounds, what a booster that can stop on time must have room for.
# A booster's time to predict a row, at worst, over its time to fit one: with one output, and with several.
_PREDICTING, _PREDICTING_CLASSES = 0.9, 1.5
_MIN_SAMPLE = 5_000  # Rows, where even the first model does not fit in the budget.
_FIRST_GRACE = 3.0  # Seconds that the first model may be late: a new worker and a last resort take as long.
_ABOUT_AS_QUICK = 1.0  # Seconds by which a last resort may be slower than the quickest.
_LAST_RESORT = 20  # Its time limit, as a multiple of its expected time or of a second.
_MIN_OWN_SECONDS = 10.0  # What the user's own model may take, however small the budget.


class ByTime:
    queued = 1

    def __init__(
        self,
        deadline: float,
        final_cost: FinalFitCost,
        shape: Shape,
        clock: Callable[[], float] = time.monotonic,
        start_up: float = 0.0,
    ) -> None:
        """`start_up` is the seconds of the budget that have gone already."""
        self._deadline, self._final_cost, self._clock = deadline, final_cost, clock
        self._total = deadline - clock()
        self._budget, self._others_wait = self._total + start_up, False
        self._costs = TrialCosts(shape, final_cost.rows.fits_per_trial, final_cost.rows.fold_rows)
        self._blend = RunningBlend(final_cost, self._total, clock)
        self._spent: dict[FamilyProgress, float] = defaultdict(float)
        self._pilots: list[FamilyProgress] | None = None
        self._last_resorts: set[FamilyProgress] = set()

    def pick(self, families: list[FamilyProgress], slots: int) -> Pick | None:
        models = _models(families)
        for each in families:
            if each not in models and (proposal := each.propose()):
                return Pick(each, proposal)
        self._blend.update(_pool(families))
        room = self._deadline - self._clock() - self._reserve(slots)
        proposals = {each: proposal for each in self._going_on(models) if (proposal := each.propose())}
        untried = [each for each in proposals if not (each.trials or each.running or each.over_budget)]
        self._others_wait = sum(self._pilots is None or each in self._pilots for each in untried) > 1
        for each, proposal in proposals.items():
            # The user's own model is what the others are judged against, so it goes first.
            if each.family.is_own and not (each.trials or each.running or each.over_budget):
                return Pick(each, proposal, max(room, _MIN_OWN_SECONDS))
        searched = [
            each for each in models if not (each.family.is_own or each.family.why_not_allowed)
        ] or models
        if not any(each.running or each.successes for each in searched):
            proposals = {each: proposals[each] for each in searched if each in proposals}
            return self._first_model(proposals, room, slots) or self._last_resort(proposals)
        # A pretrained model has one trial, which is worth a core for most of the time.
        for each in (each for each in untried if each.family.is_pretrained):
            if picked := self._if_it_fits(each, proposals[each], _PRETRAINED * room):
                return replace(picked, allowance=_PRETRAINED * room)
        picks = (self._if_it_fits(e, proposals[e], room) for e in self._in_order(models, proposals, slots))
        return next(filter(None, picks), None)

    def record(self, progress: FamilyProgress, trial: Trial) -> None:
        made_recipe = self._costs.recipe_seconds(progress, trial) > 0
        recipe = trial.timings.recipe * self._final_cost.rows.fits_per_trial if made_recipe else 0
        self._spent[progress] += trial.seconds + recipe + _TRIAL_OVERHEAD
        self._costs.record(progress, trial)

    def time_needed(self, families: list[FamilyProgress], slots: int) -> dict[str, float]:
        """Return, for each family with no trial, the seconds in which a resumed search gives it one."""
        self._costs.forget_recipes()
        return {
            each.family.name: _LOADING + self._first_seconds(each) / _PRETRAINED**2
            if each.family.is_pretrained
            else seconds / slots / _FIRST_TRIALS
            for each, seconds in self._first_trials(families).items()
        }

    def stopped_early(self, families: list[FamilyProgress]) -> bool:
        """Return whether the search ended since its trials added nothing, with time to spare."""
        has_time = self._deadline - self._clock() > _SPARE * self._budget
        return has_time and any(each.remaining for each in families) and not self._going_on(_models(families))

    def too_slow_to_blend(self, families: list[FamilyProgress]) -> set[str]:
        self._blend.update(_pool(families), now=True)
        return self._blend.too_slow()

    def _first_model(self, proposals: Proposals, room: float, slots: int) -> Pick | None:
        """If all rows would take too long, half as many are tried, and so on."""
        cores, rows = min(slots, self._final_cost.rows.fits_per_trial), self._final_cost.rows.fold_rows
        for each in sorted(proposals, key=lambda each: -each.family.promise):
            sample = each.family.sample
            while not (
                picked := self._if_it_fits(each, replace(proposals[each], sample=sample), room, cores)
            ):
                if (sample := int(sample or rows) // 2) < _MIN_SAMPLE:
                    break
            if picked:
                grace = 0 if each.family.stops_on_time else _FIRST_GRACE
                return replace(picked, allowance=picked.allowance + grace, urgent=True)
        return None

    def _last_resort(self, proposals: Proposals) -> Pick | None:
        """However small the budget, one model is fitted, and if that hangs another.

        It is the most promising of the quickest: the very quickest, naive Bayes, often loses to the baseline.
        """
        fresh = [each for each in proposals if not each.over_budget]
        small = {}
        for each in fresh or [each for each in proposals if each not in self._last_resorts]:
            is_large = (each.family.sample or self._final_cost.rows.fold_rows) > 2 * _MIN_SAMPLE
            small[each] = replace(proposals[each], sample=_MIN_SAMPLE) if is_large else proposals[each]
        seconds = {each: sum(self._seconds(each, proposal)) for each, proposal in small.items()}
        quickest = [each for each in small if seconds[each] <= min(seconds.values()) + _ABOUT_AS_QUICK]
        if not quickest:
            return None
        chosen = max(quickest, key=lambda each: each.family.promise)
        self._last_resorts.add(chosen)
        return Pick(chosen, small[chosen], _LAST_RESORT * max(1.0, seconds[chosen]), True)

    def _if_it_fits(
        self, progress: FamilyProgress, proposal: Proposal, room: float, cores: int = 1
    ) -> Pick | None:
        final_cost, (recipe, fits) = self._final_cost, self._seconds(progress, proposal)
        # It may join the blend, and then needs time for its own final model.
        rows = min(1.0, final_cost.final_rows / (proposal.sample or final_cost.rows.fold_rows))
        predicting = _PREDICTING_CLASSES if final_cost.rows.objective.outputs > 1 else _PREDICTING
        room /= 1 + cores * predicting * rows / final_cost.rows.fits_per_trial
        least = (recipe + fits * (_USEFUL_PART if progress.family.stops_on_time else 1)) / cores
        if least + _MARGIN > room:
            return None
        # One trial that never ends must not use the whole budget.
        expected = (recipe + fits) / cores
        allowance = min(room, max(room / 2, 3 * expected, _MIN_ALLOWANCE))
        if self._others_wait:
            # A model that stops on time keeps its rounds. Another would lose all its work.
            fair = max(_UNSEEN * self._budget, 0 if progress.family.stops_on_time else 2 * expected)
            allowance = min(allowance, max(fair, least, _MIN_ALLOWANCE))
        return Pick(progress, proposal, allowance)

    def _seconds(self, progress: FamilyProgress, proposal: Proposal) -> tuple[float, float]:
        return self._costs.recipe_seconds(progress, proposal), self._costs.fit_seconds(progress, proposal)

    def _first_seconds(self, progress: FamilyProgress) -> float:
        family = progress.family
        return sum(self._seconds(progress, Proposal(family.name, 0, family.starts[0], sample=family.sample)))

    def _first_trials(self, families: list[FamilyProgress]) -> dict[FamilyProgress, float]:
        """Return the untried families, best value first, each with the time for it and those before it."""
        total, found = 0.0, {}
        untried = [each for each in families if each.remaining and not (each.trials or each.running)]
        for each in sorted(untried, key=lambda each: self._first_seconds(each) / each.family.promise):
            total = found[each] = total + self._first_seconds(each)
        return found

    def _in_order(
        self, families: list[FamilyProgress], proposals: Proposals, slots: int
    ) -> list[FamilyProgress]:
        if self._pilots is None:
            budget = _FIRST_TRIALS * self._total * slots
            self._pilots = [each for each, total in self._first_trials(families).items() if total <= budget]
        pilots, shares = self._pilots, self._shares(families)
        leader = max(families, key=lambda each: (self._blend.weight(each.family.name), each.family.promise))
        # Until its first result, a more promising family is taken to lead.
        awaited = [each for each in families if each.running and not each.trials]
        leader = max([leader, *awaited], key=lambda each: each.family.promise)
        most = _LEAD * (len(leader.trials) + 1) if leader in self._going_on(families) else math.inf

        def used(each: FamilyProgress) -> tuple[int, float]:
            """Count running trials, and half of the next."""
            if each in pilots and not (each.trials or each.running or each.over_budget):
                return 0, pilots.index(each)
            coming = sum(self._seconds(each, proposals[each])) * (len(each.running) + 0.5)
            return 1, (self._spent[each] + coming) / shares[each]

        return sorted((each for each in proposals if len(each.trials) + len(each.running) < most), key=used)

    def _shares(self, families: list[FamilyProgress]) -> dict[FamilyProgress, float]:
        shares = {each: each.family.promise for each in families}
        tried = [each for each in families if each.trials]
        pooled = sum(shares[each] for each in tried)
        for each in tried:
            weight = self._blend.weight(each.family.name)
            share = shares[each] * (1 - _BLEND_PART) + pooled * weight * _BLEND_PART
            shares[each] = share / (1 + self._without_gain(each) / _PATIENCE)
        return shares

    def _without_gain(self, progress: FamilyProgress) -> int:
        """Return how many trials have followed the family's starts, and its last member of the blend."""
        gains = [trial.number for trial, _ in self._blend.members if trial.family == progress.family.name]
        return max(0, len(progress.trials) - max([len(progress.family.starts), *gains]))

    def _going_on(self, models: list[FamilyProgress]) -> list[FamilyProgress]:
        """Return the families that have trials left, and have not stopped for lack of gain."""
        shared = _FRUITLESS + len(self._final_cost.rows.y) / _ROWS_PER_FRUITLESS
        return [
            each
            for each in models
            if each.remaining and (each.is_counted or self._without_gain(each) < shared / len(models))
        ]

    def _reserve(self, slots: int) -> float:
        final_cost, members = self._final_cost, [trial for trial, _ in self._blend.members]
        rows_gained = 1 - final_cost.rows.fold_rows / len(final_cost.rows.y)
        final = final_cost.final_models(members, _FINAL_FITS * min(1, 5 * rows_gained) * self._total, slots)[
            1
        ]
        # The baseline and the blend have rows too.
        report = final_cost.report_seconds(2 + len({trial.family for trial in members}))
        return final_cost.ranking_seconds(len(self._blend.pool)) + final + _EXTRAS * self._total + report


def _models(families: list[FamilyProgress]) -> list[FamilyProgress]:
    return [each for each in families if each.family.name != "baseline"]


def _pool(families: list[FamilyProgress]) -> list[Trial]:
    return [trial for each in _models(families) for trial in each.successes if trial.is_allowed]
