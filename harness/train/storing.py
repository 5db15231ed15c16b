"""Stores a run's inputs in its folder, and its problem where workers will find it."""

import pickle
import platform
import shutil
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import pandas as pd

from harness.base.resources import VERSION
from harness.base.settings import FILE_KEYS
from harness.executors.calls import Executor
from harness.fitting.workspace import Limits, Problem
from harness.prepare.families import Plan
from harness.prepare.fold_plan import train_rows
from harness.prepare.identity import digest
from harness.prepare.inputs import Inputs
from harness.prepare.request import Request
from harness.prepare.titanic import labels_origin
from harness.question.constraints import Footprint
from harness.question.rows import Rows
from harness.spaces.shape import Shape
from harness.store import models, trials
from harness.store.conclusion import Conclusion, load_conclusion
from harness.store.folder import writing
from harness.store.manifest import Manifest, RowNames, keep_arrays, load_manifest, row_arrays
from harness.store.sample import Sample
from harness.tables.files.cells import as_text
from harness.train.limiting import Reading, final_reading, overhead_of
from harness.train.search.time_policy import KEEP_FROM


@dataclass(frozen=True)
class StoredInputs:
    """What the coordinator needs from here on. Only workers need the tables."""

    manifest: Manifest
    rows: Rows
    shape: Shape
    columns: list[str]
    sample: Sample
    sliced: list[str]  # The columns that --slices names.
    test_rows: int
    earlier: Conclusion | None  # Of the same trials, if the run had finished before.
    protected: pd.DataFrame


def store(request: Request, inputs: Inputs, plan: Plan, executor: Executor, fresh: bool) -> StoredInputs:
    """The caller holds the folder's lock."""
    folder = request.folder
    earlier = None if fresh or plan.restarts else load_conclusion(folder)
    overhead = load_manifest(folder).overhead if earlier else None  # So that a finished run stays the same.
    folder.conclusion.unlink(missing_ok=True)
    if fresh:
        folder.start_over()
    elif plan.restarts:
        folder.publish({})
    reading = final_reading(inputs)
    manifest = _store_inputs(request, inputs, plan, sample := sample_of(inputs), reading, overhead)
    share_problem(
        inputs, plan, executor, folder.scratch, request.pace, replace(reading.limits, room=manifest.room)
    )
    test_rows = len(inputs.test.features) if inputs.test else 0
    return StoredInputs(
        manifest,
        inputs.rows,
        inputs.shape,
        list(reading.parser.roles),
        sample,
        list(inputs.data.slices.columns),
        test_rows,
        earlier,
        inputs.data.protected,
    )


def sample_of(inputs: Inputs) -> Sample:
    features, slices = inputs.data.features, inputs.data.slices
    return Sample.of(features.join(slices[slices.columns.difference(features.columns)]), inputs.rows)


def share_problem(
    inputs: Inputs,
    plan: Plan,
    executor: Executor,
    scratch: Path,
    pace: float | None = None,
    limits: Limits | None = None,
    samples_are_tables: bool = False,
) -> Problem:
    """Return the problem, once it is saved where workers will find it. `pace` is as in `Request`."""
    data, test = inputs.data, inputs.test.features if inputs.test else None
    problem = Problem(
        data.features,
        data.parser.roles,
        inputs.rows,
        inputs.settings.seed,
        plan.families,
        test,
        # A fold's model reads that fold's choice of columns, and so cannot stand in for a final one.
        KEEP_FROM * pace if pace and not data.constraints.max_columns else float("inf"),
        train_rows(inputs.shape, pace),
        data.own_types,
        limits or Limits(),
        samples_are_tables,
    )
    with writing(scratch):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        problem.save(scratch)
    executor.share(scratch, sorted({name for each in plan.families.values() for name in each.imports}))
    return problem


def _store_inputs(
    request: Request, inputs: Inputs, plan: Plan, sample: Sample, reading: Reading, overhead: Footprint | None
) -> Manifest:
    folder, data, test = request.folder, inputs.data, inputs.test
    files = {key: path for key in FILE_KEYS if (path := getattr(request.settings, key))}
    copies = {key: folder.keep(path, path.name) for key, path in files.items()}
    ids = (
        as_text(data.raw[data.parser.id]).fillna("").to_numpy(object) if data.parser.id in data.raw else None
    )
    copies["rows"] = keep_arrays(folder, "rows", row_arrays(inputs.rows, RowNames(ids, data.numbers)))
    copies["sample"], shifts = sample.keep(folder), None
    used = list(reading.parser.roles)
    reference = sample.reference(used, request.settings.time_column, data.metadata.groups)
    if len(data.protected.columns):
        copies["protected"] = Sample(data.protected, len(data.protected)).keep(folder)
    if test:
        shifts = reference.shifts(test.features[used], groups=test.groups)
        copies["test_rows"] = keep_arrays(
            folder, "test_rows", vars(test.rows) | {"hash": digest(test.features)}
        )
    if test and inputs.labels:
        copies["test_sample"] = Sample.of_test_rows(test.features).keep(folder)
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
        roles=reading.roles,
        form=test.format if test else None,
        warnings=[*inputs.warnings, *plan.warnings],
        labels_origin=labels_origin(request.settings.test_labels) if inputs.labels else "",
        notes=inputs.notes,
        versions=versions,
        families=plan.records,
        fold_plan=inputs.fold_plan,
        test_shifts=shifts,
        rules=request.rules,
        inheritance=request.inheritance,
        constraints=data.constraints,
        columns=reading.columns,
        overhead=overhead or overhead_of(data, reading.parser, reference),
    )
    for name, family in plan.families.items():
        trials.keep_space(folder, plan.records[name], family.space.files)
    manifest.save(folder)
    trials.drop_families_except(folder, list(plan.records.values()))
    models.save_model(folder, manifest, models.PARSER, pickle.dumps(reading.parser))
    return manifest
