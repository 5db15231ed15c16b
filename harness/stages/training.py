"""All the fitting of a run: stores the inputs, runs the trials, then ranks and refits."""

import math
import pickle
import platform
import shutil
import time
from importlib import metadata
from pathlib import Path

from harness.executors.calls import Executor, Outcome
from harness.fitting.results import FoldModel, Trial
from harness.fitting.workspace import Problem
from harness.report.text import say
from harness.resources import VERSION
from harness.search.finishing import Finishing
from harness.search.policy import ByCount, default_trials
from harness.search.progress import FamilyProgress
from harness.search.scheduler import run_trials
from harness.search.time_policy import KEEP_FROM, ByTime
from harness.settings import FILE_KEYS, Settings
from harness.stages.evaluation import train_rows
from harness.stages.families import Plan
from harness.stages.identity import digest
from harness.stages.inputs import Inputs
from harness.stages.refitting import Refitter
from harness.stages.request import Request
from harness.store import models, trials
from harness.store.conclusion import load_conclusion
from harness.store.fold_models import FoldModels
from harness.store.folder import writing
from harness.store.log import Log
from harness.store.manifest import Manifest, keep_arrays, row_arrays
from harness.studies.titanic import labels_origin
from harness.tables.files.cells import as_text


def trial_limit(settings: Settings, rows: int) -> float:
    return settings.trial_timeout or 600 * max(1.0, rows / 100_000)


def share_problem(inputs: Inputs, plan: Plan, executor: Executor, scratch: Path) -> Problem:
    """Returns the problem, once it is saved where workers will find it."""
    data, test = inputs.data, inputs.test.features if inputs.test else None
    problem = Problem(
        data.features,
        data.parser.roles,
        inputs.rows,
        inputs.settings.seed,
        plan.families,
        test,
        KEEP_FROM * (inputs.settings.time or float("inf")),
        train_rows(inputs.shape, inputs.settings),
    )
    with writing(scratch):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        problem.save(scratch)
    executor.share(scratch)
    return problem


def train(
    request: Request, inputs: Inputs, plan: Plan, executor: Executor, started: float, fresh: bool
) -> None:
    """The caller holds the folder's lock. `started` is when the command began, on the monotonic clock."""
    folder, settings, rows, log = request.folder, request.settings, inputs.rows, Log(request.folder.path)
    earlier = None if fresh or plan.restarts else load_conclusion(folder)
    folder.conclusion.unlink(missing_ok=True)
    if fresh:
        folder.start_over()
    elif plan.restarts:
        folder.publish({})
    manifest = _store_inputs(request, inputs, plan)
    problem = share_problem(inputs, plan, executor, folder.scratch)
    log.write(request.command)
    for name, error in plan.broken.items():
        log.error(f"{name} could not be loaded", error)

    kept = FoldModels(folder)

    def save(trial: Trial, outcome: Outcome, model: FoldModel | None) -> None:
        log.outcome(trial.family, f"trial {trial.number}, {trial.config}", outcome)
        trials.save_trial(folder, plan.records[trial.family], trial)
        if model:
            kept.save(trial, model)

    limit, deadline = trial_limit(settings, len(rows.y)), started + (settings.time or float("inf"))
    families = [_progress(request, inputs, plan, name, limit) for name in plan.families]
    finishing = Finishing(rows, len(inputs.test.features) if inputs.test else 0, problem.train_rows, kept)
    timed = ByTime(deadline, finishing, inputs.shape) if settings.time else None
    fixed_seconds = time.monotonic() - started + finishing.report_seconds(len(families))
    run_trials(families, rows, timed or ByCount(), executor, limit, save)
    say("Ranking, and refitting the chosen models.")
    refitter = Refitter(folder, manifest, problem, executor, log, limit, deadline, finishing, kept)
    successes = {each.family.name: each.successes for each in families}
    unblended = timed.too_slow_to_blend(families) if timed else set()
    conclusion = refitter.conclude(successes, unblended, earlier.importance if earlier else None)
    needed = earlier.time_needed if earlier else {}
    if timed:
        searching = timed.time_needed(families, executor.slots)
        needed = {name: _rounded_up(fixed_seconds + seconds) for name, seconds in searching.items()}
    untried = [each.family.name for each in families if not each.trials]
    conclusion.time_needed = {name: needed[name] for name in untried if name in needed}
    conclusion.save(folder)


def _rounded_up(seconds: float) -> int:
    step = 10 ** max(1, int(math.log10(seconds)) - 1)
    return int(math.ceil(seconds / step) * step)


def _progress(request: Request, inputs: Inputs, plan: Plan, name: str, limit: float) -> FamilyProgress:
    """Returns the family's stored trials, less those that lost their worker or had a shorter time limit."""
    settings, family = request.settings, plan.families[name]
    stored = trials.load_trials(request.folder, plan.records[name], say)
    stored = {
        number: trial
        for number, trial in stored.items()
        if trial.status != "crashed" and (trial.limit is None or trial.limit >= limit)
    }
    asked = settings.trials or (None if settings.time else default_trials(family, len(inputs.rows.y)))
    quota = 1 if name == "baseline" else plan.not_extended.get(name, asked)
    # A gap below a stored trial is filled, whatever the count asked for.
    quota = None if quota is None else max(quota, max(stored, default=-1) + 1)
    return FamilyProgress(family, stored, quota, settings.seed, inputs.rows.goal.metric.sign)


def _store_inputs(request: Request, inputs: Inputs, plan: Plan) -> Manifest:
    folder, data, test = request.folder, inputs.data, inputs.test
    files = {key: path for key in FILE_KEYS if (path := getattr(request.settings, key))}
    copies = {key: folder.keep(path, path.name) for key, path in files.items()}
    ids = (
        as_text(data.raw[data.parser.id]).fillna("").to_numpy(object) if data.parser.id in data.raw else None
    )
    copies["rows"] = keep_arrays(folder, "rows", row_arrays(inputs.rows, ids))
    if test:
        copies["test_rows"] = keep_arrays(
            folder, "test_rows", vars(test.rows) | {"hash": digest(test.features)}
        )
    if inputs.labels:
        copies["labels"] = keep_arrays(folder, "labels", vars(inputs.labels))
    versions = {"harness": VERSION, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("scikit-learn", "pandas", "numpy", "optuna")}
    for record in plan.records.values():
        versions |= {name: version for name, version in record.libraries.items() if name != "sklearn"}
    manifest = Manifest(
        command=request.command,
        settings=request.settings_to_store(),
        copies=copies,
        identity=inputs.identity,
        data_hash=digest([inputs.identity["values"], inputs.identity["target values"]]),
        goal=inputs.rows.goal,
        target=data.parser.target,
        label_type=data.target.label_type,
        roles=data.roles,
        form=test.format if test else None,
        warnings=[*inputs.warnings, *plan.warnings],
        labels_origin=labels_origin(request.settings.test_labels) if inputs.labels else "",
        notes=inputs.notes,
        versions=versions,
        families=plan.records,
        fold_plan=inputs.fold_plan,
        legacy_reading=request.legacy,
    )
    for name, family in plan.families.items():
        trials.keep_space(folder, plan.records[name], family.space.files)
    manifest.save(folder)
    trials.drop_families_except(folder, list(plan.records.values()))
    models.save_model(folder, manifest, models.PARSER, pickle.dumps(data.parser))
    return manifest
