"""Hands trials to the executor, whole or fold by fold, and stores those that come back."""

import math
import time
import zlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from harness.base.console import progress_bar
from harness.executors.calls import Call, Executor, Outcome, timed_out
from harness.fitting.results import FoldModel, Trial
from harness.fitting.trial import assemble, run_fold, run_trial
from harness.question.rows import Rows
from harness.train.search.policy import ByCount, Pick, Policy
from harness.train.search.progress import FamilyProgress

_QUICK_FOLD_SECONDS = 0.1  # A trial whose folds are known to be quicker is one call, which costs less.
_BOOSTER_GRACE = 0.5  # Of its allowance, for a model that stops on time.
_WITHIN_LIMIT = 0.8  # Of a trial's time limit, what a booster under a time budget aims at.


class _RunningTrial:
    def __init__(self, pick: Pick, folds: int, limit: float) -> None:
        self.pick, self._limit, self._began = pick, limit, time.monotonic()
        self._ends = self._began + pick.allowance
        progress, proposal = pick.progress, pick.proposal
        recipes = [trial.timings.shared_recipe for trial in progress.trials.values()]
        is_quick = (
            recipes
            # A booster can stop in time only if it is given its folds one by one.
            and not (progress.family.stops_on_time and pick.allowance < math.inf)
            and progress.expected_seconds(proposal.config) / folds + max(recipes) < _QUICK_FOLD_SECONDS
        )
        # Trials that need the same recipe begin at different folds, and so share the work.
        first = zlib.crc32(proposal.key.encode())
        self.waiting: list[int | None] = [None] if is_quick else [(first + n) % folds for n in range(folds)]
        self.futures: list[Future[Outcome]] = []
        self.running, self._folds = 0, folds
        self._failure: Outcome | None = None

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._ends

    def submit(self, executor: Executor) -> Future[Outcome]:
        proposal, left = self.pick.proposal, self._ends - time.monotonic()
        seconds = left / math.ceil(len(self.waiting) / (executor.slots if self.pick.urgent else 1))
        if seconds < math.inf:
            seconds = min(seconds, _WITHIN_LIMIT * self._limit / self._folds)
        fold = self.waiting.pop(0)
        if fold is None:
            call = Call(run_trial, (proposal,), self._limit, left)
        else:
            # A booster that has stopped may be late with its predictions, which are worth waiting for.
            grace = _BOOSTER_GRACE * self.pick.allowance if self.pick.progress.family.stops_on_time else 0
            call = Call(run_fold, (proposal, fold, seconds), self._limit, left + grace)
        self.futures.append(executor.submit(call))
        self.running += 1
        return self.futures[-1]

    def finish_call(self) -> bool:
        """Note that a call has come back, and return whether the trial has ended."""
        self.running -= 1
        self._failure = self._find_failure() or self._failure
        if self._failure:
            self.waiting.clear()
        return not (self.running or self.waiting)

    def _find_failure(self) -> Outcome | None:
        """Return why the trial cannot finish: the first failed fold, or the time that the folds take."""
        outcomes = [future.result() for future in self.futures if future.done()]
        if failed := [each for each in outcomes if each.status != "ok"]:
            return replace(failed[0], seconds=time.monotonic() - self._began)
        seconds = sum(each.value.seconds for each in outcomes)
        if seconds > self._limit:
            return replace(timed_out(self._limit), seconds=seconds)
        rest = seconds / len(outcomes) * len(self.waiting) / (self.running + 1)
        if rest > max(0.0, self._ends - time.monotonic()) and not self.pick.progress.family.stops_on_time:
            return Outcome("over budget", seconds=seconds + rest)
        return None

    def result(self, rows: Rows) -> tuple[Trial, Outcome, FoldModel | None]:
        proposal, outcomes = self.pick.proposal, [future.result() for future in self.futures]
        if failure := self._failure:
            ending: dict[str, Any] = {
                "status": failure.status,
                "reason": failure.reason,
                "seconds": failure.seconds,
            }
            limit = self._limit if failure.status == "timeout" else None
            return Trial(**(vars(proposal) | ending), limit=limit), failure, None
        if isinstance(outcomes[0].value, Trial):
            return outcomes[0].value, outcomes[0], None
        results = [each.value for each in outcomes]
        logged = Outcome("ok", stderr="".join(each.stderr for each in outcomes))
        model = next((each.model for each in results if each.model), None)
        return assemble(proposal, results, rows.truth), logged, model


def run_trials(
    families: list[FamilyProgress],
    rows: Rows,
    policy: Policy,
    executor: Executor,
    limit: float,
    save: Callable[[Trial, Outcome, FoldModel | None], None],
    title: str = "Searching",
) -> None:
    """Run trials until the policy picks no more. `limit` is the seconds for one trial."""
    trials: list[_RunningTrial] = []
    calls: dict[Future[Outcome], _RunningTrial] = {}

    def next_trial(slots: int) -> _RunningTrial | None:
        """Return a trial that goes on, else a new one, else one whose folds can use an idle core."""
        unfinished = [each for each in trials if each.waiting]
        if due := [each for each in unfinished if each.pick.urgent or not each.running]:
            return due[0]
        if pick := policy.pick(families, slots):
            pick.progress.running.add(pick.proposal.number)
            trials.append(_RunningTrial(pick, rows.fits_per_trial, limit))
            return trials[-1]
        on_time = [each for each in unfinished if not each.is_late] if len(calls) < slots else []
        return max(on_time, key=lambda each: len(each.waiting), default=None)

    total = sum(each.remaining for each in families) if isinstance(policy, ByCount) else None
    # With one thread, sums here are the same as in a worker.
    with progress_bar(title, " trials", total) as bar, threadpool_limits(1):
        while True:
            slots = executor.slots
            while len(calls) < slots * policy.queued and (running := next_trial(slots)):
                calls[running.submit(executor)] = running
            if not calls:
                bar.total = total and bar.n
                return
            for future in wait(calls, timeout=0.5, return_when=FIRST_COMPLETED).done:
                running = calls.pop(future)
                if not running.finish_call():
                    continue
                trials.remove(running)
                trial, outcome, model = running.result(rows)
                save(trial, outcome, model)
                if trial.status != "over budget":
                    bar.set_postfix_str(trial.family, refresh=False)
                    bar.update()
                running.pick.progress.record(trial)
                policy.record(running.pick.progress, trial)
