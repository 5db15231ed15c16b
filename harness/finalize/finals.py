"""Ranks the trials and refits the chosen ones. A family whose refit fails drops out, and the rest move up."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from harness.errors import InputError
from harness.executors.calls import Call, Executor, Outcome
from harness.finalize import importance
from harness.fitting.final import fit_final, shuffled_predictions
from harness.fitting.results import Trial
from harness.fitting.workspace import Problem
from harness.metrics import Array
from harness.search.policy import refit_seconds
from harness.stats.ranking import Ranking, rank
from harness.store import models
from harness.store.finish import Finish, Importance
from harness.store.folder import Folder
from harness.store.manifest import Manifest


@dataclass(frozen=True)
class _Job:
    trial: Trial
    required: bool = False
    shuffles: bool = False


@dataclass(frozen=True)
class Finalizer:
    folder: Folder
    manifest: Manifest
    problem: Problem
    executor: Executor
    limit: float
    deadline: float  # On the monotonic clock; infinite without a time budget.

    def finish(self, successes: dict[str, list[Trial]], earlier: Importance | None) -> Finish:
        trials = {trial.key: trial for family in successes.values() for trial in family}
        finish = Finish()
        while True:
            usable = {name: family for name, family in successes.items() if name not in finish.failures}
            finish.ranking = rank(usable, self.problem.rows)
            failed = len(finish.failures)
            if finish.ranking:
                self._fit(finish, finish.ranking, trials, earlier)
            if len(finish.failures) == failed:
                break
        kept = {
            key
            for standing in (finish.ranking.standings if finish.ranking else ())
            for key in standing.members
        }
        models.drop_models_except(self.folder, self.manifest, kept)
        return finish

    def _fit(
        self, finish: Finish, ranking: Ranking, trials: dict[str, Trial], earlier: Importance | None
    ) -> None:
        first, rows, columns = ranking.standings[0], self.problem.rows, list(self.problem.roles)
        wanted = dict.fromkeys(key for standing in ranking.standings for key in standing.members)
        missing = [trials[key] for key in wanted if not self._is_saved(key)]
        required = sorted(
            (t for t in missing if t.key in first.members or t.family == "baseline"),
            key=lambda trial: -trial.seconds,
        )
        finish.importance = earlier if earlier and earlier.of == first.members else None
        measure = (
            not finish.importance and first.name != "baseline" and len(columns) <= importance.MOST_COLUMNS
        )
        jobs = [_Job(trial, required=True) for trial in required]
        jobs += [
            _Job(trials[key], shuffles=True)
            for key in list(first.members)[: importance.MOST_MEMBERS * measure]
        ]
        jobs += [_Job(trial) for trial in missing if trial.key not in {each.key for each in required}]

        sample, repeats = importance.held_out_sample(
            rows, len(columns), 20_000 if self.deadline == float("inf") else 6_000
        )
        shuffled: dict[str, Array] = {}
        for job, outcome in self._run(jobs, (rows.predicted[sample], repeats)):
            key = job.trial.key
            if outcome.status == "ok" and job.shuffles:
                shuffled[key] = outcome.value
            elif outcome.status == "ok":
                models.save_model(self.folder, self.manifest, key, outcome.value[1])
                models.save_final(self.folder, self.manifest, key, outcome.value[0])
            elif outcome.status != "late" and not job.shuffles:
                finish.failures[job.trial.family] = (outcome.status, f"in the final fit, {outcome.reason}")
        if shuffled:
            in_order = {key: shuffled[key] for key in first.members if key in shuffled}
            finish.importance = importance.importance(first, in_order, rows, sample, columns)

    def _is_saved(self, key: str) -> bool:
        try:
            models.checked_model(self.folder, self.manifest, key)
        except InputError:
            return False
        return models.load_final(self.folder, self.manifest, key) is not None

    def _run(self, jobs: Iterable[_Job], shuffling: tuple[Array, int]) -> Iterator[tuple[_Job, Outcome]]:
        running: dict[Future[Outcome], _Job] = {}

        def collect(until: int) -> Iterator[tuple[_Job, Outcome]]:
            while len(running) > until:
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        for job in jobs:
            yield from collect(self.executor.slots - 1)
            left, expected = self.deadline - time.monotonic(), refit_seconds(job.trial, self.problem.rows)
            if job.required:  # It may overrun the budget, but not hang.
                call = Call(fit_final, (job.trial,), min(self.limit, max(left, 5 * expected + 2)))
            elif expected > left:
                continue
            elif job.shuffles:
                call = Call(shuffled_predictions, (job.trial, *shuffling), self.limit, left)
            else:
                call = Call(fit_final, (job.trial,), self.limit, left)
            running[self.executor.submit(call)] = job
        yield from collect(0)
