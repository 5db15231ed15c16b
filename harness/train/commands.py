"""The commands `search` and `all`, as their steps in order."""

from contextlib import ExitStack

import pyarrow

from harness.base.errors import NoModelError, count
from harness.executors.calls import Executor
from harness.prepare.families import Plan, plan_families
from harness.prepare.identity import refuse_change
from harness.prepare.inputs import read_inputs
from harness.prepare.location import Flags
from harness.prepare.request import Request, resolve_request
from harness.report import listings
from harness.report.pages import pages
from harness.report.summary import Summary
from harness.report.text import plain, say
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.store.manifest import load_manifest
from harness.train.searching import train
from harness.train.storing import StoredInputs, store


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
    folder = request.folder
    with ExitStack() as lock:
        stored, plan = _begin(request, executor, fresh, lock, prints_verdict)
        pyarrow.default_memory_pool().release_unused()  # Workers can use the memory of the tables.
        train(request, stored, plan, executor, started)
        executor.close()
        summary = collect(run := StoredRun(folder))
        if then_report:
            folder.publish(pages(summary))
    if not summary.has_model:
        causes = [plain(f"  {e.name} ({e.status}): {e.reason}") for e in summary.entries if e.reason]
        raise NoModelError("\n".join(["No model could be fitted.", *(causes or ["  None suits this task."])]))
    return run, summary


def _begin(
    request: Request, executor: Executor, fresh: bool, lock: ExitStack, prints_verdict: bool
) -> tuple[StoredInputs, Plan]:
    """Read the inputs, take the folder's lock for the life of `lock`, and store them."""
    inputs, folder = read_inputs(request, executor.slots), request.folder

    def planned() -> Plan:
        earlier = load_manifest(folder) if folder.manifest.exists() and not fresh else None
        if earlier:
            refuse_change(earlier.identity, inputs.identity, folder)
        return plan_families(request, inputs, earlier)

    # Bad input leaves no folder behind; and a folder that exists is read only under its lock.
    plan = None if folder.manifest.exists() else planned()
    lock.enter_context(folder.locked())
    plan = planned() if plan is None or folder.manifest.exists() else plan
    say(listings.opening(inputs.data, inputs.rows))
    warnings = [f"Warning: {text}" for text in [*inputs.warnings, *plan.warnings]]
    if warnings and prints_verdict:
        warnings = [
            f"The result will have {count(len(warnings), 'warning')} about the inputs. `harness validate` "
            "shows them at once."
        ]
    for message in [*inputs.notes, *warnings, *plan.notes, *plan.restarts]:
        say(message)
    return store(request, inputs, plan, executor, fresh), plan
