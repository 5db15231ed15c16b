"""Hands proposals to the executor, and stores the trials that come back."""

import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from tqdm import tqdm

from harness.console import stderr
from harness.executors.calls import Call, Executor, Outcome
from harness.fitting.results import Proposal, Trial
from harness.fitting.trial import run_trial
from harness.search.policy import ByCount, Policy
from harness.search.progress import FamilyProgress


def run_trials(
    families: list[FamilyProgress],
    policy: Policy,
    executor: Executor,
    limit: float,
    save: Callable[[Trial, Outcome], None],
) -> None:
    """Runs trials until the policy picks no more. `limit` is the seconds for one trial."""
    running: dict[Future[Outcome], tuple[FamilyProgress, Proposal]] = {}
    total = sum(each.remaining for each in families) if isinstance(policy, ByCount) else None
    # In a log file or a notebook, a line now and then is enough.
    shown: dict[str, Any] = {"mininterval": 0.1 if sys.stderr and sys.stderr.isatty() else 10, "file": stderr}
    with tqdm(
        total=total, desc="Searching", unit=" trials", disable=total == 0, dynamic_ncols=True, **shown
    ) as bar:
        while True:
            slots = executor.slots
            while len(running) < slots * policy.queued and (picked := policy.pick(families, slots)):
                progress, proposal, allowance = picked
                progress.running.add(proposal.number)
                running[executor.submit(Call(run_trial, (proposal,), limit, allowance))] = progress, proposal
            if not running:
                bar.total = total and bar.n
                return
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                progress, proposal = running.pop(future)
                trial = _trial(proposal, future.result(), limit)
                if trial.status != "over budget":
                    save(trial, future.result())
                    bar.set_postfix_str(trial.family, refresh=False)
                    bar.update()
                progress.record(trial)


def _trial(proposal: Proposal, outcome: Outcome, limit: float) -> Trial:
    if isinstance(outcome.value, Trial):
        return outcome.value
    passed = limit if outcome.status == "timeout" else None
    return Trial(
        proposal.family,
        proposal.number,
        proposal.config,
        outcome.status,
        outcome.reason,
        outcome.seconds,
        passed,
    )
