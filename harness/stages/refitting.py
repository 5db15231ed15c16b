"""Ranks the trials and refits the chosen ones. A family whose refit fails drops out, and the rest move up."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from harness.errors import InputError
from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.refit import permuted_predictions, refit_on_all_rows
from harness.fitting.results import Trial
from harness.fitting.workspace import Problem
from harness.metrics import Array
from harness.search.policy import refit_seconds
from harness.stats import importance
from harness.stats.ranking import Standing, rank
from harness.store import models
from harness.store.conclusion import Conclusion
from harness.store.folder import Folder
from harness.store.log import Log
from harness.store.manifest import Manifest

_PERMUTED_ROWS, _PERMUTED_ROWS_IF_TIMED = 20_000, 6_000  # What importance may predict for one member.


@dataclass(frozen=True)
class _Job:
    trial: Trial
    kind: str  # "refit" or "importance"
    required: bool = False  # It runs even if the time budget is spent.


@dataclass(frozen=True)
class Refitter:
    folder: Folder
    manifest: Manifest
    problem: Problem
    executor: Executor
    log: Log
    limit: float
    deadline: float  # On the monotonic clock; infinite without a time budget.

    def conclude(
        self, successes: dict[str, list[Trial]], earlier: importance.Importance | None
    ) -> Conclusion:
        """Returns the final ranking. An `earlier` importance is kept if it describes the same first row."""
        trials = {trial.key: trial for family in successes.values() for trial in family}
        conclusion = Conclusion()
        while True:
            usable = {name: family for name, family in successes.items() if name not in conclusion.failures}
            conclusion.ranking, failed = rank(usable, self.problem.rows), len(conclusion.failures)
            standings = conclusion.ranking.standings if conclusion.ranking else []
            wanted = {key: trials[key] for standing in standings for key in standing.members}
            if standings:
                conclusion.importance = earlier if earlier and earlier.of == standings[0].members else None
                self._fit(conclusion, standings[0], wanted)
            if len(conclusion.failures) == failed:
                models.drop_models_except(self.folder, self.manifest, set(wanted))
                return conclusion

    def _fit(self, conclusion: Conclusion, first: Standing, wanted: dict[str, Trial]) -> None:
        rows, columns = self.problem.rows, list(self.problem.roles)
        missing = [trial for key, trial in wanted.items() if not self._is_saved(key)]
        required = {t.key: t for t in missing if t.key in first.members or t.family == "baseline"}
        jobs = [_Job(trial, "refit", True) for trial in sorted(required.values(), key=lambda t: -t.seconds)]
        if not conclusion.importance and first.name != "baseline" and len(columns) <= importance.MAX_COLUMNS:
            jobs += [_Job(wanted[key], "importance") for key in list(first.members)[: importance.MAX_MEMBERS]]
        jobs += [_Job(trial, "refit") for trial in missing if trial.key not in required]

        size = _PERMUTED_ROWS if self.deadline == float("inf") else _PERMUTED_ROWS_IF_TIMED
        sample, repeats = importance.held_out_sample(rows.truth, len(columns), size)
        permuted: dict[str, Array] = {}
        for job, outcome in self._run(jobs, (rows.predicted[sample], repeats)):
            key, family = job.trial.key, job.trial.family
            self.log.outcome(family, f"{job.kind} of trial {job.trial.number}", outcome)
            if outcome.status == "ok" and job.kind == "importance":
                permuted[key] = outcome.value
            elif outcome.status == "ok":
                models.save_model(self.folder, self.manifest, key, outcome.value[1])
                models.save_refit(self.folder, self.manifest, key, outcome.value[0])
            elif outcome.reason and job.kind == "importance":
                conclusion.importance_failure = f"{family}: {outcome.reason}"
            elif outcome.reason:
                conclusion.failures[family] = (outcome.status, f"in the refit, {outcome.reason}")
        if in_order := {key: permuted[key] for key in first.members if key in permuted}:
            conclusion.importance = importance.measure(first, in_order, rows.truth.take(sample), columns)

    def _is_saved(self, key: str) -> bool:
        try:
            models.checked_model(self.folder, self.manifest, key)
        except InputError:
            return False
        return models.load_refit(self.folder, self.manifest, key) is not None

    def _run(self, jobs: Iterable[_Job], permuting: tuple[Array, int]) -> Iterator[tuple[_Job, Outcome]]:
        running: dict[Future[Outcome], _Job] = {}

        def collect(until: int) -> Iterator[tuple[_Job, Outcome]]:
            while len(running) > until:
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        for job in jobs:
            yield from collect(self.executor.slots - 1)
            left, expected = self.deadline - time.monotonic(), refit_seconds(job.trial, self.problem.rows)
            if job.required:  # It may overrun the budget, but not hang.
                call = Call(refit_on_all_rows, (job.trial,), min(self.limit, max(left, 5 * expected + 2)))
            elif expected > left:
                continue
            elif job.kind == "importance":
                call = Call(permuted_predictions, (job.trial, *permuting), self.limit, left)
            else:
                call = Call(refit_on_all_rows, (job.trial,), self.limit, left)
            running[self.executor.submit(call)] = job
        yield from collect(0)
