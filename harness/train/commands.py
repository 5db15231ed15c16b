"""The commands `search`, `all` and `refit`, as their steps in order."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow

from harness.base.errors import InputError, NoModelError, count
from harness.executors.calls import Executor
from harness.prepare.embedding import with_encoder
from harness.prepare.families import Plan, plan_families
from harness.prepare.identity import changes
from harness.prepare.inputs import Inputs, read_inputs
from harness.prepare.location import Flags, run_folder
from harness.prepare.request import ReadDifferently, Request, is_unset, resolve_request
from harness.prepare.targets import Several, read_each, resolve_several, sample_header, with_targets
from harness.report.pages import listings, overview
from harness.report.pages.run_files import pages
from harness.report.render.content import as_plain
from harness.report.render.text import plain, say
from harness.report.sections.constraints import unmet
from harness.report.summary import Summary
from harness.results.collecting import collect
from harness.results.stored import StoredRun, runs_in
from harness.store.folder import Folder
from harness.store.manifest import load_manifest
from harness.store.table import load_table
from harness.store.targets import Targets, load_targets
from harness.train.inheriting import prepare_refit, take_over_trials
from harness.train.searching import train
from harness.train.storing import StoredInputs, share, store

_FROM_THE_STORED_TABLE = (
    "The run's table is read differently now than when it was made, or a related table is gone, so the "
    "search cannot go on. Its final models are trained from the table as it was read then. To use the table "
    "as it is read now, run `harness refit`, or pass --fresh."
)


@dataclass(frozen=True)
class Job:
    """What a command has, besides its flags."""

    executor: Executor
    started: float  # On the monotonic clock.
    fresh: bool
    then_report: bool
    prints_verdict: bool = False  # The warnings are shown there, and so not before the search too.


@dataclass(frozen=True)
class Fitted:
    runs: list[tuple[StoredRun, Summary]]  # One for each target.
    targets: Targets | None = None  # If there are several.


def search(flags: Flags, job: Job) -> Fitted:
    """Do the command `search`; with `job.then_report`, the command `all`."""
    flags, resume = with_targets(flags), not (job.fresh or job.then_report)
    try:
        if not isinstance(flags["target"], list):
            return Fitted([_search(resolve_request(flags, resume, continues=not job.fresh), None, job)])
        if any(flags.get(key) for key in ("train", "dataset")):
            job = _restarting_too(job, run_folder(flags))
        several = resolve_several(flags, resume, continues=not job.fresh)
        return _search_each(several, read_each(several, job.executor.slots), job)
    except ReadDifferently:
        runs = runs_in(run_folder(flags))
        asks_for_more = any(not is_unset(flags[key]) for key in flags.keys() - {"out", "target"})
        if asks_for_more or not all(run.conclusion and "table" in run.manifest.copies for run in runs):
            raise
    say(_FROM_THE_STORED_TABLE)
    return Fitted([_train_again(run, job) for run in runs], load_targets(run_folder(flags)))


def _restarting_too(job: Job, folder: Folder) -> Job:
    """An interrupted restart of several targets is carried through, with --fresh or without."""
    targets = load_targets(folder)
    return replace(job, fresh=True) if targets and targets.state == "restarting" else job


def _train_again(run: StoredRun, job: Job) -> tuple[StoredRun, Summary]:
    """Make the final models that are missing or out of date, from the table as the run read it."""
    request = resolve_request({"out": run.folder.path}, resume=True)
    settings = request.settings.model_copy(update={"models": None})
    request = replace(request, settings=settings, adds_no_trials=True, origin=run.folder)
    with run.folder.locked():
        run.require_unchanged()
        table = load_table(run.folder, run.manifest, run.rows)
        plan = replace(plan_families(request, table, run.manifest), records=run.manifest.families)
        share(request, table, plan, job.executor, run.manifest)
        stored = StoredInputs.of(table, run.manifest, run.sample, run.conclusion)
        train(request, stored, plan, job.executor, job.started)
    run = StoredRun(run.folder)
    return run, collect(run)


def refit(
    earlier: list[StoredRun], model: str | None, flags: Flags, to: Path, command: str, job: Job
) -> Fitted:
    """Train the models that the `earlier` runs recommend on the table that the flags name."""
    folder, names = Folder(to), [run.manifest.target for run in earlier]
    if any(
        run.home.path.resolve() == to.resolve() or run.owns(to) or folder.owns(run.folder.path)
        for run in earlier
    ):
        raise InputError(f"{to} holds the earlier run, or is a part of it. Name a new folder for the refit.")
    there = load_targets(folder)
    if (there and set(there.names) != set(names)) or (folder.manifest.exists() and len(names) > 1):
        raise InputError(f"{to} holds a run of other targets. Name a new folder for the refit.")
    targets = Targets(names=names, command=command)
    folders = targets.folders(folder).values() if len(names) > 1 else [folder]
    prepared = [
        prepare_refit(run, model or _refitted_model(run, len(names)), flags, own, command, job.executor.slots)
        for run, own in zip(earlier, folders, strict=True)
    ]
    if len(names) == 1:
        return Fitted([_search(*prepared.pop(), job)])
    requests = [request for request, _ in prepared]
    targets.sample_header = sample_header(requests[0].settings)
    several = Several(folder, targets, requests, None)
    return _search_each(several, [inputs for _, inputs in prepared], _restarting_too(job, folder))


def _refitted_model(run: StoredRun, targets: int) -> str | None:
    """A target for which nothing beat the baseline must not stop the others. Its best model tries again."""
    names = [each.name for each in run.standings if each.name != "baseline"]
    return names[0] if targets > 1 and names else None


def _search_each(several: Several, inputs: list[Inputs], job: Job) -> Fitted:
    """Each target gets an equal part of the time that is left. Its inputs are taken out of the list."""
    for number, request in enumerate(several.requests):
        inputs[number] = with_encoder(request, inputs[number], job.executor.slots)
        _planned(request, inputs[number], job.fresh)
    siblings = tuple(request.folder for request in several.requests)
    results = []
    with several.folder.locked():
        _start_as_one(several, inputs, job.fresh)
        job = replace(job, fresh=False)
        for request in several.requests:
            began = time.monotonic()
            if several.seconds:  # A search ends at its start plus its own share.
                share = (job.started + several.seconds - began) / len(inputs)
                began += share - several.seconds / len(several.requests)
            request = replace(request, siblings=siblings)
            results.append(_search(request, inputs.pop(0), replace(job, started=began), is_last=not inputs))
        summaries = [summary for _, summary in results]
        several.folder.publish(
            overview.pages(several.targets, several.folder, summaries) if job.then_report else {}
        )
        several.targets.save(several.folder, "finished")
    return Fitted(results, several.targets)


def _start_as_one(several: Several, inputs: list[Inputs], fresh: bool) -> None:
    """Store every target's inputs before any is searched, so that the run can go on from its folder alone."""
    folder, targets = several.folder, several.targets
    targets.save(folder, "restarting" if fresh else "searching")
    if fresh:
        folder.publish({})
        targets.discard_others(folder)
    for request, own in reversed(list(zip(several.requests, inputs, strict=True))):
        if fresh or not request.folder.manifest.exists():
            with request.folder.locked():
                store(request, own, _planned(request, own, fresh), fresh)
    targets.save(folder, "searching")


def _search(
    request: Request, inputs: Inputs | None, job: Job, is_last: bool = True
) -> tuple[StoredRun, Summary]:
    """With `is_last`, no search follows, so the workers can end."""
    folder, executor = request.folder, job.executor
    with ExitStack() as lock:
        inputs = with_encoder(request, inputs or read_inputs(request, executor.slots), executor.slots)
        stored, plan = _begin(request, inputs, job, lock)
        del inputs
        pyarrow.default_memory_pool().release_unused()  # Workers can use the memory of the tables.
        train(request, stored, plan, executor, job.started)
        if is_last:
            executor.close()
        summary = collect(run := StoredRun(folder))
        if job.then_report:
            folder.publish(pages(summary))
    if not summary.has_model and (lines := unmet(summary)):
        raise NoModelError(as_plain(" ".join(lines)))
    if not summary.has_model:
        causes = [plain(f"  {e.name} ({e.status}): {e.reason}") for e in summary.entries if e.reason]
        raise NoModelError("\n".join(["No model could be fitted.", *(causes or ["  None suits this task."])]))
    return run, summary


def _planned(request: Request, inputs: Inputs, fresh: bool) -> Plan:
    earlier = load_manifest(request.folder) if request.folder.manifest.exists() and not fresh else None
    if earlier and earlier.inheritance != request.inheritance:
        holds = "a search"
        if earlier.inheritance:
            holds = "another refit" if request.inheritance else "a refit"
        raise InputError(
            f"{request.folder.path} holds {holds}, which this command would replace. Pass --fresh to start "
            "over there, or name another folder to keep both."
        )
    differences = "; ".join(changes(earlier.identity, inputs.identity)) if earlier else ""
    if differences and request.repeats and not request.settings.related:  # Those tables may have changed.
        raise request.read_differently(f"It differs in {differences}.")
    if differences:
        raise InputError(
            f"{request.folder.path} holds a run that differs in {differences}. Pass --fresh to start over "
            "there, or another --out to keep both."
        )
    return plan_families(request, inputs.table, earlier)


def _begin(request: Request, inputs: Inputs, job: Job, lock: ExitStack) -> tuple[StoredInputs, Plan]:
    """Take the folder's lock for the life of `lock`, and store the inputs."""
    folder, fresh = request.folder, job.fresh
    # Bad input leaves no folder behind; and a folder that exists is read only under its lock.
    plan = None if folder.manifest.exists() else _planned(request, inputs, fresh)
    lock.enter_context(folder.locked())
    plan = _planned(request, inputs, fresh) if plan is None or folder.manifest.exists() else plan
    for line in filter(
        None, listings.opening(inputs.data, inputs.rows, request.settings.gap, inputs.decisions)
    ):
        say(line)
    warnings = [f"Warning: {text}" for text in [*inputs.warnings, *plan.warnings]]
    if warnings and job.prints_verdict:
        warnings = [
            f"The result will have {count(len(warnings), 'warning')} about the inputs. `harness validate` "
            "shows them at once."
        ]
    for message in [*inputs.all_notes, *warnings, *plan.notes, *plan.restarts]:
        say(message)
    table, stored = store(request, inputs, plan, fresh)
    share(request, table, plan, job.executor, stored.manifest)
    take_over_trials(request, plan)
    return stored, plan
