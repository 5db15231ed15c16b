"""The search stage: store the inputs, run the trials, then finalize."""

import pickle
import platform
import shutil
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from harness.executors.calls import Executor
from harness.finalize.finals import Finalizer
from harness.fitting.results import Trial
from harness.fitting.workspace import Problem
from harness.resources import VERSION
from harness.search.lane import Lane
from harness.search.policy import ByCount, ByPayoff, Policy, default_trials, report_seconds
from harness.search.scheduler import run_search
from harness.settings import FILE_KEYS, Settings
from harness.stages.families import Plan
from harness.stages.identity import digest, refuse_change, run_identity
from harness.stages.inputs import Inputs
from harness.stages.request import Request
from harness.store import finish, models, trials
from harness.store.manifest import Manifest, keep_arrays, load_manifest, row_arrays
from harness.studies.titanic import labels_origin
from harness.tables.cells import as_text

Say = Callable[[str], None]


def trial_limit(settings: Settings, rows: int) -> float:
    return settings.trial_timeout or 600 * max(1.0, rows / 100_000)


def make_problem(inputs: Inputs, plan: Plan, seed: int) -> Problem:
    data = inputs.data
    return Problem(
        data.features,
        data.reader.roles,
        inputs.rows,
        seed,
        plan.families,
        inputs.test.features if inputs.test else None,
    )


def earlier_run(request: Request, inputs: Inputs, fresh: bool) -> Manifest | None:
    """The stored run that this one continues. A run that it cannot continue is an error."""
    if fresh or not request.folder.manifest.exists():
        return None
    earlier = load_manifest(request.folder)
    refuse_change(earlier.identity, run_identity(inputs, request.settings), request.folder)
    return earlier


def search(
    request: Request, inputs: Inputs, plan: Plan, executor: Executor, started: float, fresh: bool, say: Say
) -> None:
    """The caller holds the folder's lock. `started` is when the command began, on the monotonic clock."""
    folder, settings, rows = request.folder, request.settings, inputs.rows
    before = None if fresh else finish.load_finish(folder)
    finish.reopen(folder)
    if fresh:
        folder.start_over()
    elif plan.restarts:
        folder.publish({})
    manifest = _store_inputs(request, inputs, plan)
    problem = make_problem(inputs, plan, settings.seed)
    shutil.rmtree(folder.scratch, ignore_errors=True)
    folder.scratch.mkdir()
    problem.save(folder.scratch)
    executor.share(folder.scratch)

    limit, deadline = trial_limit(settings, len(rows.y)), started + (settings.time or float("inf"))
    lanes = []
    for name, family in plan.families.items():
        stored = trials.load_trials(folder, plan.records[name], say)
        stored = {
            number: trial for number, trial in stored.items() if trial.limit is None or trial.limit >= limit
        }
        most = plan.resting.get(
            name, settings.trials or (None if settings.time else default_trials(family, len(rows.y)))
        )
        # A gap below a stored trial is filled, whatever the count asked for.
        most = None if most is None else max(most, max(stored, default=-1) + 1)
        lanes.append(
            Lane(family, stored, 1 if name == "baseline" else most, settings.seed, rows.goal.metric.sign)
        )
    policy: Policy = ByPayoff(deadline, rows) if settings.time else ByCount()

    def save(trial: Trial) -> None:
        trials.save_trial(folder, plan.records[trial.family], trial)

    run_search(
        lanes, policy, executor, limit, save, None if settings.time else sum(lane.remaining for lane in lanes)
    )
    say("Ranking, and fitting the final models.")
    finalizer = Finalizer(folder, manifest, problem, executor, limit, deadline - report_seconds(rows))
    importance = before.importance if before and not plan.restarts else None
    finalizer.finish({lane.family.name: lane.successes for lane in lanes}, importance).save(folder)


def _store_inputs(request: Request, inputs: Inputs, plan: Plan) -> Manifest:
    folder, settings, data = request.folder, request.settings, inputs.data
    stated = settings.stated()
    copies = {
        key: folder.keep(Path(stated[key]), Path(stated[key]).name) for key in FILE_KEYS if key in stated
    }
    for key in stated.keys() & {*FILE_KEYS, "spaces"}:
        is_copy = Path(stated[key]).is_relative_to(folder.store)
        stated[key] = (
            request.stored.settings[key] if request.stored and is_copy else str(Path(stated[key]).resolve())
        )
    if request.refit_only and request.stored:
        stated["time"] = request.stored.settings["time"]
    ids = (
        as_text(data.raw[data.reader.id]).fillna("").to_numpy(object) if data.reader.id in data.raw else None
    )
    copies["rows"] = keep_arrays(folder, "rows", row_arrays(inputs.rows, ids))
    if inputs.test:
        copies["test_rows"] = keep_arrays(
            folder, "test_rows", {**vars(inputs.test.rows), "hash": digest(inputs.test.features)}
        )
    if inputs.labels:
        copies["labels"] = keep_arrays(folder, "labels", vars(inputs.labels))
    identity = run_identity(inputs, settings)
    libraries = {
        name: version for record in plan.records.values() for name, version in record.libraries.items()
    }
    manifest = Manifest(
        command=request.command,
        settings=stated,
        copies=copies,
        identity=identity,
        data_hash=digest([identity["values"], identity["target values"]]),
        goal=inputs.rows.goal,
        target=data.reader.target,
        label_type=data.target.label_type,
        roles=data.roles,
        form=inputs.test.form if inputs.test else None,
        warnings=[*inputs.warnings, *plan.warnings],
        labels_origin=labels_origin(settings.test_labels) if inputs.labels else "",
        notes=inputs.notes,
        versions={"harness": VERSION, "Python": platform.python_version()}
        | {name: metadata.version(name) for name in ("scikit-learn", "pandas", "numpy", "optuna")}
        | {
            name: version for name, version in libraries.items() if name not in ("sklearn", "pandas", "numpy")
        },
        families=plan.records,
    )
    for name, family in plan.families.items():
        trials.keep_space(folder, plan.records[name], family.space.files)
    manifest.save(folder)
    trials.drop_families_except(folder, list(plan.records.values()))
    models.save_model(folder, manifest, models.READER, pickle.dumps(data.reader))
    return manifest
