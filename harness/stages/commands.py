"""The commands that read a table or a search space, each as its stages in order."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow

from harness.errors import InputError, NoModelError
from harness.executors.calls import Executor
from harness.report import listings
from harness.report.pages import pages
from harness.report.summary import Summary
from harness.report.text import plain, say
from harness.resources import usable_cores
from harness.spaces.space import availability, space_files, space_folders
from harness.stages import evaluation, training
from harness.stages.collecting import collect
from harness.stages.families import Plan, plan_families
from harness.stages.identity import refuse_change
from harness.stages.inputs import Inputs, read_inputs
from harness.stages.location import Flags, table_name
from harness.stages.request import Request, resolve_request
from harness.stages.storing import StoredInputs, share_problem, store
from harness.store.folder import is_stream, output
from harness.store.manifest import load_manifest
from harness.studies import is_titanic
from harness.studies.audit import audit_page
from harness.studies.reproduce import reproduce_page
from harness.studies.titanic import titanic_keys
from harness.tables.dataset.template import dataset_file


def _read(request: Request, cores: int) -> Inputs:
    return read_inputs(request.settings, request.legacy, request.fold_plan, cores)


def validate(flags: Flags, jobs: int | None) -> str:
    request = resolve_request(flags)
    inputs = _read(request, min(jobs or usable_cores(), usable_cores()))
    if request.settings.models or request.settings.spaces:
        inputs.warnings.extend(plan_families(request, inputs, None).warnings)
    test_rows = len(inputs.test.features) if inputs.test else 0
    return listings.reading(
        inputs.data, inputs.rows, test_rows, bool(inputs.labels), inputs.notes, inputs.warnings
    )


def models(spaces: Path | None) -> str:
    folders = space_folders(spaces)
    return listings.families([availability(path, folders) for path in space_files(folders).values()])


def fit_run(flags: Flags, executor: Executor, started: float, fresh: bool, then_report: bool) -> Summary:
    """Does the command `search`; with `then_report`, the command `all`."""
    request = resolve_request(flags, resume=not (fresh or then_report), continues=not fresh)
    folder = request.folder
    with ExitStack() as lock:
        stored, plan = _begin(request, executor, fresh, lock)
        pyarrow.default_memory_pool().release_unused()  # Workers can use the memory of the tables.
        training.train(request, stored, plan, executor, started)
        executor.close()
        summary = collect(folder)
        if then_report:
            folder.publish(pages(summary))
    if not summary.has_model:
        causes = [plain(f"  {e.name} ({e.status}): {e.reason}") for e in summary.entries if e.reason]
        raise NoModelError("\n".join(["No model could be fitted.", *(causes or ["  None suits this task."])]))
    return summary


def _begin(request: Request, executor: Executor, fresh: bool, lock: ExitStack) -> tuple[StoredInputs, Plan]:
    """Reads the inputs, takes the folder's lock for the life of `lock`, and stores them."""
    inputs, folder = _read(request, executor.slots), request.folder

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
    for message in [*inputs.notes, *warnings, *plan.notes, *plan.restarts]:
        say(message)
    return store(request, inputs, plan, executor, fresh), plan


def init(flags: Flags, to: Path | None) -> str:
    request = resolve_request(flags, continues=False)
    settings, path = request.settings, to or Path(flags.get("out") or "", f"{table_name(flags)}.toml")
    if request.folder.owns(path):
        raise InputError(f"--to {path} is the name of a run's own file. Name another.")
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_stream(path)):
        raise InputError(f"{path} exists, and may hold your edits. Delete it, or name another with --to.")
    inputs = read_inputs(settings)
    if inputs.shape.rows <= evaluation.ALWAYS_ALL_FOLDS:  # On more rows, the key would rule out a holdout.
        settings = settings.model_copy(update={"folds": inputs.fold_plan.folds})
    text = dataset_file(inputs.data, settings, path)
    with output(path) as stream:
        stream.write(text)
    say(f"Wrote {path}. Edit it, then run: harness all --dataset {path}")
    return "" if is_stream(path) else text


def reproduce(flags: Flags) -> str:
    if not flags.get("test"):  # Another training file is scored on the bundled test rows.
        bundled = titanic_keys(with_files=True)
        flags = {**flags, **{key: flags.get(key) or bundled[key] for key in ("test", "test_labels")}}
    inputs = read_inputs(resolve_request(flags).settings)
    return reproduce_page(
        inputs.data.raw, inputs.data.y, inputs.test.raw if inputs.test else None, inputs.labels
    )


def audit(flags: Flags, executor: Executor) -> str:
    request = resolve_request(flags)
    settings, inputs = request.settings, _read(request, executor.slots)
    plan = plan_families(request, inputs, None)
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    del plan.families["baseline"]
    say(f"Fitting {len(plan.families)} families both ways.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        problem = share_problem(inputs, plan, executor, Path(scratch, "problem"))
        trials, limit = settings.trials or 3, training.trial_limit(settings, len(inputs.rows.y))
        return audit_page(problem, executor, trials, limit, inputs.data.raw, is_titanic(settings.checks))
