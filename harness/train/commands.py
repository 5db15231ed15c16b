"""The commands `search` and `all`, as their steps in order."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow

from harness.base.errors import NoModelError, count
from harness.executors.calls import Executor
from harness.prepare.families import Plan, plan_families
from harness.prepare.identity import refuse_change
from harness.prepare.inputs import Inputs, read_inputs
from harness.prepare.location import Flags
from harness.prepare.request import Request, resolve_request
from harness.prepare.targets import read_each, resolve_several
from harness.report import listings, overview
from harness.report.pages import pages
from harness.report.summary import Summary
from harness.report.text import plain, say
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.store.manifest import load_manifest
from harness.store.targets import Targets
from harness.train.searching import train
from harness.train.storing import StoredInputs, store


@dataclass(frozen=True)
class _Steps:
    fresh: bool
    then_report: bool
    prints_verdict: bool
    is_last: bool  # No search follows, so the workers can end.


def fit_run(
    flags: Flags,
    executor: Executor,
    started: float,
    fresh: bool,
    then_report: bool,
    prints_verdict: bool = False,
) -> tuple[StoredRun, Summary]:
    """Do the command `search`; with `then_report`, the command `all`.

    A caller that `prints_verdict` shows the warnings there, so they are not printed before the search too.
    """
    request = resolve_request(flags, resume=not (fresh or then_report), continues=not fresh)
    return _search(request, None, executor, started, _Steps(fresh, then_report, prints_verdict, True))


def fit_several(
    flags: Flags,
    executor: Executor,
    started: float,
    fresh: bool,
    then_report: bool,
    prints_verdict: bool = False,
) -> tuple[Targets, list[tuple[StoredRun, Summary]]]:
    """Do the same for each target in turn. Each gets an equal part of the time that is left."""
    several = resolve_several(flags, resume=not (fresh or then_report), continues=not fresh)
    waiting = list(zip(several.requests, read_each(several, executor.slots), strict=True))
    for request, inputs in waiting:
        _planned(request, inputs, fresh)
    results = []
    with several.folder.locked():
        several.targets.save(several.folder)
        while waiting:
            began = time.monotonic()
            if several.seconds:  # A search ends at its start plus its own share.
                began += (started + several.seconds - began) / len(waiting) - several.seconds / len(
                    several.requests
                )
            steps = _Steps(fresh, then_report, prints_verdict, is_last=len(waiting) == 1)
            results.append(_search(*waiting.pop(0), executor, began, steps))
        summaries = [summary for _, summary in results]
        several.folder.publish(
            overview.pages(several.targets, several.folder, summaries) if then_report else {}
        )
    return several.targets, results


def _search(
    request: Request, inputs: Inputs | None, executor: Executor, started: float, steps: _Steps
) -> tuple[StoredRun, Summary]:
    folder = request.folder
    with ExitStack() as lock:
        stored, plan = _begin(request, inputs or read_inputs(request, executor.slots), executor, steps, lock)
        del inputs
        pyarrow.default_memory_pool().release_unused()  # Workers can use the memory of the tables.
        train(request, stored, plan, executor, started)
        if steps.is_last:
            executor.close()
        summary = collect(run := StoredRun(folder))
        if steps.then_report:
            folder.publish(pages(summary))
    if not summary.has_model:
        causes = [plain(f"  {e.name} ({e.status}): {e.reason}") for e in summary.entries if e.reason]
        raise NoModelError("\n".join(["No model could be fitted.", *(causes or ["  None suits this task."])]))
    return run, summary


def _planned(request: Request, inputs: Inputs, fresh: bool) -> Plan:
    earlier = load_manifest(request.folder) if request.folder.manifest.exists() and not fresh else None
    if earlier:
        refuse_change(earlier.identity, inputs.identity, request.folder)
    return plan_families(request, inputs, earlier)


def _begin(
    request: Request, inputs: Inputs, executor: Executor, steps: _Steps, lock: ExitStack
) -> tuple[StoredInputs, Plan]:
    """Take the folder's lock for the life of `lock`, and store the inputs."""
    folder, fresh = request.folder, steps.fresh
    # Bad input leaves no folder behind; and a folder that exists is read only under its lock.
    plan = None if folder.manifest.exists() else _planned(request, inputs, fresh)
    lock.enter_context(folder.locked())
    plan = _planned(request, inputs, fresh) if plan is None or folder.manifest.exists() else plan
    say(listings.opening(inputs.data, inputs.rows))
    warnings = [f"Warning: {text}" for text in [*inputs.warnings, *plan.warnings]]
    if warnings and steps.prints_verdict:
        warnings = [
            f"The result will have {count(len(warnings), 'warning')} about the inputs. `harness validate` "
            "shows them at once."
        ]
    for message in [*inputs.notes, *warnings, *plan.notes, *plan.restarts]:
        say(message)
    return store(request, inputs, plan, executor, fresh), plan
