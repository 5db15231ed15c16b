"""Stores a run's inputs in its folder, and its problem where workers will find it."""

import pickle
import platform
import shutil
from dataclasses import dataclass, fields, replace
from importlib import metadata

from harness.base.hashing import digest
from harness.base.resources import VERSION, usable_cores
from harness.base.settings import files_of
from harness.executors.calls import Executor
from harness.fitting.table import TrainingTable
from harness.fitting.workspace import Problem
from harness.prepare.families import Plan
from harness.prepare.fold_plan import train_rows
from harness.prepare.inputs import Inputs
from harness.prepare.request import Request
from harness.prepare.titanic import labels_origin
from harness.question.constraints import Footprint
from harness.question.rows import Rows
from harness.recipes.encoder import Embedded
from harness.report.render.text import say
from harness.spaces.shape import Shape
from harness.store import trials
from harness.store.conclusion import Conclusion, load_conclusion
from harness.store.embeddings import keep_embedded, keep_encoder, load_embedded
from harness.store.folder import Folder
from harness.store.manifest import Manifest, RowNames, advancing, keep_arrays, load_manifest, row_arrays
from harness.store.sample import Sample
from harness.store.table import keep_table
from harness.store.writing import writing
from harness.tables.files.cells import as_text
from harness.tables.parsing.example import Example
from harness.train.limiting import Reading, final_reading, overhead_of
from harness.train.search.time_policy import KEEP_FROM


@dataclass(frozen=True)
class StoredInputs:
    """What the coordinator needs from here on. Only workers need the tables."""

    manifest: Manifest
    rows: Rows
    shape: Shape
    sample: Sample
    test_rows: int
    earlier: Conclusion | None  # Of the same trials, if the run had finished before.

    @classmethod
    def of(
        cls, table: TrainingTable, manifest: Manifest, sample: Sample, earlier: Conclusion | None
    ) -> "StoredInputs":
        test_rows = 0 if table.test is None else len(table.test)
        return cls(manifest, table.rows, table.shape, sample, test_rows, earlier)


def store(request: Request, inputs: Inputs, plan: Plan, fresh: bool) -> tuple[TrainingTable, StoredInputs]:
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
    table = replace(inputs.table, limits=reading.limits)
    features = table.features.drop(
        columns=[name for name in inputs.data.candidates if name not in reading.roles]
    )
    slices = inputs.data.slices
    sample = Sample.of(features.join(slices[slices.columns.difference(features.columns)]), inputs.rows)
    manifest = _manifest(request, inputs, plan, sample, reading, overhead)
    manifest.copies.update(_copies(folder, inputs, table, sample, reading))
    for name, family in plan.families.items():
        trials.keep_space(folder, plan.records[name], family.space.files)
    manifest.save(folder)
    trials.drop_families_except(folder, list(plan.records.values()))
    return table, StoredInputs.of(table, manifest, sample, earlier)


def share(request: Request, table: TrainingTable, plan: Plan, executor: Executor, manifest: Manifest) -> None:
    """Hand a stored run's table to the workers."""
    share_problem(request, replace(table, limits=replace(table.limits, room=manifest.room)), plan, executor)


def share_problem(
    request: Request, table: TrainingTable, plan: Plan, executor: Executor, samples_are_tables: bool = False
) -> Problem:
    """Return the problem, once it is saved where workers will find it."""
    pace, scratch = request.pace, request.folder.scratch
    problem = Problem(
        *(getattr(table, each.name) for each in fields(table)),
        seed=request.settings.seed,
        families=plan.families,
        # A fold's model reads that fold's choice of columns, and so cannot stand in for a final one.
        keep_from=KEEP_FROM * pace if pace and not table.limits.final_columns else float("inf"),
        train_rows=train_rows(table.shape, pace),
        samples_are_tables=samples_are_tables,
        embedded=_embedded(request, table, executor.slots),
    )
    with writing(scratch):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        problem.save(scratch)
    executor.share(scratch, sorted({name for each in plan.families.values() for name in each.imports}))
    return problem


def _embedded(request: Request, table: TrainingTable, cores: int) -> Embedded | None:
    """Embed the texts that neither this run has yet, nor the one that it takes them over from."""
    if not table.encoder:
        return None
    known = load_embedded([request.folder, *request.relatives], table.encoder)
    if known.keys.empty:
        say("Embedding the text.")
    embedded = known.only(table.texts, min(cores, usable_cores()))
    keep_embedded(request.folder, embedded)
    return embedded


def _copies(
    folder: Folder, inputs: Inputs, table: TrainingTable, sample: Sample, reading: Reading
) -> dict[str, str]:
    """Store the user's files, and what was read from them. Return `Manifest.copies`."""
    data, test = inputs.data, inputs.test
    copies = {key: folder.keep(path, path.name) for key, path in files_of(dict(inputs.settings)).items()}
    ids = (
        as_text(data.raw[data.parser.id]).fillna("").to_numpy(object) if data.parser.id in data.raw else None
    )
    test_hash = digest(test.features) if test else None
    example = Example.of(data.first_cells, data.raw, reading.roles, reading.parser)

    copies |= {
        "rows": keep_arrays(
            folder,
            "rows",
            row_arrays(inputs.rows, RowNames(ids, data.numbers, data.panel.names if data.panel else None)),
        ),
        "table": keep_table(folder, table, test_hash),
        "sample": sample.keep(folder),
        "parser": folder.keep(pickle.dumps(reading.parser), "parser.pkl"),
        "example": folder.keep(example.model_dump_json().encode(), "example.json"),
    }
    if inputs.history:
        copies["history"] = folder.keep(pickle.dumps(inputs.history), "history.pkl")
    if table.encoder:
        copies["encoder"] = keep_encoder(folder, table.encoder)
    if len(data.protected.columns):
        copies["protected"] = Sample(data.protected, len(data.protected)).keep(folder)
    if test:
        copies["test_rows"] = keep_arrays(folder, "test_rows", vars(test.rows) | {"hash": test_hash})
    if test and inputs.labels:
        copies["test_sample"] = Sample.of_test_rows(
            test.features[test.features.columns.intersection(list(reading.roles))]
        ).keep(folder)
        copies["labels"] = keep_arrays(folder, "labels", vars(inputs.labels))
    return copies


def _manifest(
    request: Request, inputs: Inputs, plan: Plan, sample: Sample, reading: Reading, overhead: Footprint | None
) -> Manifest:
    data, test, used = inputs.data, inputs.test, list(reading.parser.roles)
    generated = data.first_cells.generated
    reference = sample.reference(
        reading.roles, advancing(inputs.settings.time_column, generated), data.metadata.groups
    )
    versions = {"harness": VERSION, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("scikit-learn", "pandas", "numpy", "optuna")}
    for record in plan.records.values():
        versions |= {name: version for name, version in record.libraries.items() if name != "sklearn"}
    return Manifest(
        command=request.command,
        settings=request.settings_to_store(),
        copies={},
        identity=inputs.identity,
        data_hash=digest([inputs.identity["values"], inputs.identity["target values"]]),
        goal=inputs.rows.goal,
        target=data.parser.target,
        roles=reading.roles,
        form=test.format if test else None,
        warnings=[*inputs.warnings, *plan.warnings],
        labels_origin=labels_origin(request.settings.test_labels) if inputs.labels else "",
        notes=inputs.all_notes,
        text_model=inputs.text_model,
        versions=versions,
        families=plan.records,
        fold_plan=inputs.fold_plan,
        test_shifts=reference.shifts(test.features[used], groups=test.groups) if test else None,
        newer_families=request.earlier.newer_families if request.earlier else [],
        keeps_bundled_code=bool(request.earlier and request.earlier.keeps_bundled_code),
        inheritance=request.inheritance,
        constraints=data.constraints,
        decisions=inputs.decisions,
        columns=reading.columns,
        related={name: link.matched for name, link in inputs.history.links.items()} if inputs.history else {},
        generated=generated,
        overhead=overhead or overhead_of(data, reading.parser, reference),
    )
