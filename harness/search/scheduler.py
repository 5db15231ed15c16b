"""Hands trials to the executor and stores what comes back."""

import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from tqdm import tqdm

from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.results import Trial
from harness.fitting.trial import run_trial
from harness.search.lane import Lane
from harness.search.policy import Policy


def run_search(
    lanes: list[Lane],
    policy: Policy,
    executor: Executor,
    limit: float,
    save: Callable[[Trial], None],
    total: int | None,
) -> None:
    """`limit` is the seconds for one trial; `total` the trials to come, if the progress bar can know."""
    running: dict[Future[Outcome], tuple[Lane, Trial]] = {}
    # In a log file or a notebook, a line now and then is enough.
    interval = 0.1 if sys.stderr.isatty() else 10
    with tqdm(
        total=total, desc="Searching", unit=" trials", mininterval=interval, disable=total == 0
    ) as progress:
        while True:
            slots = executor.slots
            while len(running) < slots * policy.queued and (picked := policy.pick(lanes, slots)):
                lane, trial, allowance = picked
                lane.running.add(trial.number)
                running[executor.submit(Call(run_trial, (trial,), limit, allowance))] = lane, trial
            if not running:
                progress.total = total and progress.n
                return
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                lane, trial = running.pop(future)
                trial = _finished(trial, future.result(), limit)
                if trial.status != "late":
                    save(trial)
                    progress.set_postfix_str(trial.family, refresh=False)
                    progress.update()
                lane.finish(trial)


def _finished(trial: Trial, outcome: Outcome, limit: float) -> Trial:
    if outcome.status == "ok":
        done: Trial = outcome.value
        return done
    timed_out = outcome.status == "timeout"
    return replace(
        trial,
        status=outcome.status,
        reason=outcome.reason,
        seconds=outcome.seconds,
        limit=limit if timed_out else None,
    )
