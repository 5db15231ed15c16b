"""Trains the chosen trials on all rows, and measures the importance, within the time that is left."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.final import adopt_fold_model, fit_on_all_rows, permuted_predictions
from harness.fitting.results import Trial
from harness.stats import importance
from harness.stats.ranking import Standing
from harness.store import models
from harness.store.conclusion import Conclusion
from harness.store.fold_models import FoldModels
from harness.store.folder import Folder
from harness.store.log import Log
from harness.train.diagnosing import ImportancePlan, plan_importance
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.storing import StoredInputs

_IMPORTANCE_SHARE = 0.6  # Of the time that the required final models leave.
_REFIT_IMPORTANCE_SHARE = 0.04  # In a refit, of the time that the search had.


@dataclass(frozen=True)
class _Job:
    trial: Trial
    kind: str  # "final fit", "importance", or "adoption" of the last fold's model
    required: bool = False  # It runs even if the time budget is spent.
    fold: int = 0  # For importance.


@dataclass(frozen=True)
class FinalFitter:
    folder: Folder
    stored: StoredInputs
    executor: Executor
    log: Log
    limit: float
    deadline: float  # On the monotonic clock; infinite without a time budget.
    final_cost: FinalFitCost
    kept: FoldModels

    @property
    def is_timed(self) -> bool:
        return self.deadline < float("inf")

    def fit(self, conclusion: Conclusion, first: Standing, wanted: dict[str, Trial]) -> None:
        """Store the `wanted` models. The conclusion gets their failures, and the importance if missing."""
        jobs, reported, plan = self._jobs(first, wanted, measures=not conclusion.importance)
        permuted: dict[tuple[str, int], Array] = {}
        for job, outcome in self._run(jobs, reported, plan):
            key, family = job.trial.key, job.trial.family
            self.log.outcome(family, f"{job.kind} of trial {job.trial.number}", outcome)
            if outcome.status == "ok" and job.kind == "importance":
                permuted[key, job.fold] = outcome.value
            elif outcome.status == "ok":
                models.save_model(self.folder, self.stored.manifest, key, *outcome.value)
            elif outcome.reason and job.kind == "importance":
                conclusion.importance_failure = f"{family}: {outcome.reason}"
            elif outcome.reason:
                conclusion.failures[family] = (outcome.status, f"in the final fit, {outcome.reason}")
        joined = plan and plan.joined(permuted)
        if plan and joined:
            conclusion.importance = importance.measure(first, joined, plan.shuffling, self.is_timed)

    def _jobs(
        self, first: Standing, wanted: dict[str, Trial], measures: bool
    ) -> tuple[list[_Job], int, ImportancePlan | None]:
        """Return them by priority, how many rows of the leaderboard are sure to get a model, and the plan."""
        manifest, slots = self.stored.manifest, self.executor.slots
        missing = [trial for key, trial in wanted.items() if not self._is_saved(key)]
        always = {"baseline", *(name for name, each in manifest.families.items() if each.is_own)}
        required = {t.key: t for t in missing if t.key in first.members or t.family in always}
        reported = 2 + len({trial.family for trial in required.values()})
        retrained = self.final_cost.final_models(
            list(required.values()), self._seconds_left(reported), slots
        )[0]
        jobs = [
            _Job(trial, "final fit" if key in retrained else "adoption", True)
            for key, trial in required.items()
        ]
        jobs.sort(key=self._own_seconds, reverse=True)
        plan = None
        if measures and first.name != "baseline":
            seconds = _IMPORTANCE_SHARE * (
                self._seconds_left(reported) * slots - sum(map(self._own_seconds, jobs))
            )
            if manifest.inheritance and manifest.inheritance.search_seconds:
                seconds = min(seconds, _REFIT_IMPORTANCE_SHARE * manifest.inheritance.search_seconds)
            plan = plan_importance(self.stored, first, wanted, self.final_cost, seconds)
            jobs += [_Job(trial, "importance", True, fold) for trial in plan.members for fold in plan.folds]
        jobs += [_Job(trial, "final fit") for trial in missing if trial.key not in required]
        return jobs, reported, plan

    def _is_saved(self, key: str) -> bool:
        try:
            models.checked_model(self.folder, self.stored.manifest, key)
        except InputError:
            return False
        final_fit = models.load_final_fit(self.folder, self.stored.manifest, key)
        return final_fit is not None and not (final_fit.shortcut and not self.is_timed)

    def _seconds_left(self, reported: int) -> float:
        """Return the time for final models, if so many rows of the leaderboard get one."""
        return self.deadline - time.monotonic() - self.final_cost.report_seconds(reported)

    def _own_seconds(self, job: _Job) -> float:
        if job.kind == "adoption":
            return self.final_cost.predict_seconds(job.trial)
        return self.final_cost.final_fit_seconds(job.trial)

    def _run(
        self, jobs: Iterable[_Job], reported: int, plan: ImportancePlan | None
    ) -> Iterator[tuple[_Job, Outcome]]:
        running: dict[Future[Outcome], _Job] = {}

        def collect(until: int) -> Iterator[tuple[_Job, Outcome]]:
            while len(running) > until:
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        shared_for: set[tuple[str, int | None]] = set()

        def expected_seconds(job: _Job) -> float:
            is_first = (job.kind, job.trial.sample) not in shared_for
            shared = self.final_cost.shared_seconds(job.trial, job.kind == "final fit") if is_first else 0
            return self._own_seconds(job) + shared

        for job in jobs:
            yield from collect(self.executor.slots - 1)
            adds_a_row = job.kind == "final fit" and not job.required
            left = self._seconds_left(reported + adds_a_row)
            if adds_a_row and job.trial in self.kept and expected_seconds(job) > left:
                job = replace(job, kind="adoption")
            if job.required or expected_seconds(job) <= left:
                running[self.executor.submit(self._call(job, left, plan))] = job
                shared_for.add((job.kind, job.trial.sample))
                reported += adds_a_row
        yield from collect(0)

    def _call(self, job: _Job, left: float, plan: ImportancePlan | None) -> Call:
        trial, kept, expected = job.trial, self.kept.load(job.trial), self._own_seconds(job)
        expected += self.final_cost.shared_seconds(trial, job.kind == "final fit")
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
        return Call(fit_on_all_rows, (trial, fitting, kept, self.final_cost.seeds_of(trial)), *limits)
