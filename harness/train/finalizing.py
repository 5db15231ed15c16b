"""Ranks the trials and refits the chosen ones. A family whose refit fails drops out, and the rest move up."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.refit import adopt_fold_model, permuted_predictions, refit_on_all_rows
from harness.fitting.results import Trial
from harness.question.constraints import Footprint
from harness.stats import importance
from harness.stats.fairness import proxies
from harness.stats.offsets import better_offset
from harness.stats.ranking import Ranking, Standing
from harness.store import models
from harness.store.conclusion import Conclusion
from harness.store.fold_models import FoldModels
from harness.store.folder import Folder
from harness.store.log import Log
from harness.store.verdicts import allowed_trials, rank_allowed, rank_unconstrained
from harness.train import diagnosing
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.storing import StoredInputs

_IMPORTANCE_SHARE = 0.6  # Of the time that the required final models leave.
_REFIT_IMPORTANCE_SHARE = 0.04  # In a refit, of the time that the search had.


@dataclass(frozen=True)
class _Job:
    trial: Trial
    kind: str  # "refit", "importance", or "adoption" of the last fold's model
    required: bool = False  # It runs even if the time budget is spent.
    fold: int = 0  # For importance.


@dataclass(frozen=True)
class Refitter:
    folder: Folder
    stored: StoredInputs
    executor: Executor
    log: Log
    limit: float
    deadline: float  # On the monotonic clock; infinite without a time budget.
    final_cost: FinalFitCost
    kept: FoldModels

    def conclude(self, successes: dict[str, list[Trial]], unblended: set[str], searched: bool) -> Conclusion:
        """Return the final ranking. An earlier importance is kept if it describes the same first row.

        `searched` says whether this command added a trial.
        """
        trials = {trial.key: trial for family in successes.values() for trial in family}
        stored, conclusion = self.stored, Conclusion()
        earlier = stored.earlier or Conclusion()
        while True:
            usable = {
                name: [trials[each.key] for each in family]
                for name, family in successes.items()
                if name not in conclusion.failures
            }
            unchanged = None if searched else self._earlier_ranking(usable)
            conclusion.ranking = unchanged or rank_allowed(usable, stored.rows, stored.manifest, unblended)
            failed = len(conclusion.failures)
            standings = conclusion.ranking.standings if conclusion.ranking else []
            wanted = {key: trials[key] for standing in standings for key in standing.members}
            if standings:
                holds = earlier.importance and self._still_holds(earlier.importance, standings[0])
                conclusion.importance = earlier.importance if holds else None
                self._fit(conclusion, standings[0], wanted)
            if measured := self._past_a_limit(standings, wanted):
                trials, searched = trials | measured, True
            elif len(conclusion.failures) == failed:
                break
        models.drop_models_except(self.folder, stored.manifest, set(wanted))
        conclusion.curve = earlier.curve if unchanged else None
        conclusion.unconstrained = (
            earlier.unconstrained
            if unchanged
            else rank_unconstrained(usable, stored.rows, stored.manifest, conclusion.ranking)
        )
        return self._diagnosed(conclusion, standings[0], wanted) if standings else conclusion

    def _past_a_limit(self, standings: list[Standing], trials: dict[str, Trial]) -> dict[str, Trial]:
        """Return the members of the rows whose final models are too large or slow, as they were measured."""
        room, found = self.stored.manifest.room, dict[str, Trial]()
        for standing in (each for each in standings if room and each.name != "baseline"):
            refits = {
                key: models.load_refit(self.folder, self.stored.manifest, key) for key in standing.members
            }
            sizes = {
                key: Footprint(*each.footprint) for key, each in refits.items() if each and each.footprint
            }
            if not Footprint(0, 0).plus(*sizes.values()).fits_in(room):
                found |= {
                    key: replace(trials[key], footprint=size, is_allowed=size.fits_in(room))
                    for key, size in sizes.items()
                    if size != trials[key].footprint
                }
        return found

    def _still_holds(self, earlier: importance.Importance, first: Standing) -> bool:
        """One that a time budget may have cut short is measured again when there is none."""
        may_be_short = earlier.is_timed and self.deadline == float("inf")
        return earlier.of == first.members and bool(earlier.margins) and not may_be_short

    def _diagnosed(self, conclusion: Conclusion, first: Standing, trials: dict[str, Trial]) -> Conclusion:
        objective = self.stored.rows.objective
        ranked = list(conclusion.importance.losses) if conclusion.importance else []
        predictions = first.blend(objective, {key: trials[key].predictions for key in first.members})
        conclusion.slices = diagnosing.weak_slices(self.stored, first, predictions, ranked)
        if self.stored.rows.goal.scorer and not objective.labels:
            conclusion.offset = better_offset(self.stored.rows.truth, predictions)
        if len(self.stored.protected.columns):
            sample = self.stored.sample.random[self.stored.columns]
            conclusion.proxies = proxies(self.stored.protected.loc[sample.index], sample)
        if objective.has_intervals:
            conclusion.coverage = diagnosing.interval_coverage(self.stored, predictions)
        return conclusion

    def _earlier_ranking(self, usable: dict[str, list[Trial]]) -> Ranking | None:
        """Return it if it is of these trials. An upgrade then changes no submission or recorded score."""
        ranking = self.stored.earlier and self.stored.earlier.ranking
        if not ranking:
            return None
        names = {name for name, allowed in allowed_trials(usable).items() if allowed}
        keys = {trial.key for name in names for trial in usable[name]}
        is_same = {each.name for each in ranking.standings} - {"ensemble"} == names
        return ranking if is_same and all(each.members.keys() <= keys for each in ranking.standings) else None

    def _fit(self, conclusion: Conclusion, first: Standing, wanted: dict[str, Trial]) -> None:
        missing = [trial for key, trial in wanted.items() if not self._is_saved(key)]
        always = {"baseline", *(name for name, each in self.stored.manifest.families.items() if each.is_own)}
        required = {t.key: t for t in missing if t.key in first.members or t.family in always}
        reported = 2 + len({trial.family for trial in required.values()})
        jobs = self._required_jobs(list(required.values()), self._seconds_left(reported))
        plan = None
        if not conclusion.importance and first.name != "baseline":
            left = self._seconds_left(reported) * self.executor.slots - sum(map(self._own_seconds, jobs))
            plan = diagnosing.plan_importance(
                self.stored,
                first,
                wanted,
                self.final_cost,
                min(_IMPORTANCE_SHARE * left, self._refit_importance_seconds),
            )
            jobs += [_Job(trial, "importance", True, fold) for trial in plan.members for fold in plan.folds]
        jobs += [_Job(trial, "refit") for trial in missing if trial.key not in required]

        permuted: dict[tuple[str, int], Array] = {}
        for job, outcome in self._run(jobs, reported, plan):
            key, family = job.trial.key, job.trial.family
            self.log.outcome(family, f"{job.kind} of trial {job.trial.number}", outcome)
            if outcome.status == "ok" and job.kind == "importance":
                permuted[key, job.fold] = outcome.value
            elif outcome.status == "ok":
                models.save_model(self.folder, self.stored.manifest, key, outcome.value[1])
                models.save_refit(self.folder, self.stored.manifest, key, outcome.value[0])
            elif outcome.reason and job.kind == "importance":
                conclusion.importance_failure = f"{family}: {outcome.reason}"
            elif outcome.reason:
                conclusion.failures[family] = (outcome.status, f"in the refit, {outcome.reason}")
        if plan and (
            whole := [t.key for t in plan.members if all((t.key, n) in permuted for n in plan.folds)]
        ):
            joined = {
                key: np.concatenate([permuted[key, fold] for fold in plan.folds], axis=1) for key in whole
            }
            found = importance.measure(first, joined, plan.shuffling)
            conclusion.importance = found and replace(found, is_timed=self.deadline < float("inf"))

    @property
    def _refit_importance_seconds(self) -> float:
        inheritance = self.stored.manifest.inheritance
        return _REFIT_IMPORTANCE_SHARE * ((inheritance and inheritance.search_seconds) or float("inf"))

    def _is_saved(self, key: str) -> bool:
        try:
            models.checked_model(self.folder, self.stored.manifest, key)
        except InputError:
            return False
        refit = models.load_refit(self.folder, self.stored.manifest, key)
        return refit is not None and not (refit.shortcut and self.deadline == float("inf"))

    def _seconds_left(self, reported: int) -> float:
        """Return the time for final models, if so many rows of the leaderboard get one."""
        return self.deadline - time.monotonic() - self.final_cost.report_seconds(reported)

    def _required_jobs(self, members: list[Trial], seconds: float) -> list[_Job]:
        refitted = self.final_cost.final_models(members, seconds, self.executor.slots)[0]
        jobs = [_Job(trial, "refit" if trial.key in refitted else "adoption", True) for trial in members]
        return sorted(jobs, key=self._own_seconds, reverse=True)

    def _own_seconds(self, job: _Job) -> float:
        if job.kind == "adoption":
            return self.final_cost.predict_seconds(job.trial)
        return self.final_cost.refit_seconds(job.trial)

    def _run(
        self, jobs: Iterable[_Job], reported: int, plan: diagnosing.ImportancePlan | None
    ) -> Iterator[tuple[_Job, Outcome]]:
        running: dict[Future[Outcome], _Job] = {}

        def collect(until: int) -> Iterator[tuple[_Job, Outcome]]:
            while len(running) > until:
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        shared_for: set[tuple[str, int | None]] = set()

        def expected_seconds(job: _Job) -> float:
            is_first = (job.kind, job.trial.sample) not in shared_for
            shared = self.final_cost.shared_seconds(job.trial, job.kind == "refit") if is_first else 0
            return self._own_seconds(job) + shared

        for job in jobs:
            yield from collect(self.executor.slots - 1)
            adds_a_row = job.kind == "refit" and not job.required
            left = self._seconds_left(reported + adds_a_row)
            if adds_a_row and job.trial in self.kept and expected_seconds(job) > left:
                job = replace(job, kind="adoption")
            if job.required or expected_seconds(job) <= left:
                running[self.executor.submit(self._call(job, left, plan))] = job
                shared_for.add((job.kind, job.trial.sample))
                reported += adds_a_row
        yield from collect(0)

    def _call(self, job: _Job, left: float, plan: diagnosing.ImportancePlan | None) -> Call:
        trial, kept, expected = job.trial, self.kept.load(job.trial), self._own_seconds(job)
        expected += self.final_cost.shared_seconds(trial, job.kind == "refit")
        # A required job may overrun the budget, but not hang.
        limits = (min(self.limit, max(left, 5 * expected + 2)),) if job.required else (self.limit, left)
        if job.kind == "importance" and plan:
            is_last = job.fold == self.stored.rows.fits_per_trial - 1
            return Call(
                permuted_predictions, (trial, *plan.arguments(job.fold), kept if is_last else None), *limits
            )
        if job.kind == "adoption":
            return Call(adopt_fold_model, (trial, kept), *limits)
        fitting = max(left, expected) - self.final_cost.predict_seconds(trial)
        return Call(refit_on_all_rows, (trial, fitting, kept), *limits)
