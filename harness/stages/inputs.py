"""Reads and checks every input. It writes nothing and fits nothing."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow

from harness.errors import InputError, count
from harness.folds import Rows, assign_folds
from harness.metrics import Array
from harness.report.leaderboard import direction, roles_table, task_line
from harness.report.text import bullets, page, plain
from harness.scoring import Labels, read_labels
from harness.settings import FILE_KEYS, Settings
from harness.store.manifest import TestRows
from harness.tables import findings
from harness.tables.cells import Cells
from harness.tables.dataset import Dataset, load_dataset
from harness.tables.read import read_table
from harness.tables.submission import Form, asks_for_chances, default_form, sample_form


@dataclass(frozen=True)
class TestSet:
    raw: pd.DataFrame
    features: pd.DataFrame
    rows: TestRows
    form: Form


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    rows: Rows
    test: TestSet | None
    labels: Labels | None
    warnings: list[str]
    notes: list[str]

    def describe(self) -> str:
        data, goal = self.data, self.rows.goal
        lines = [
            f"Training table: {count(len(data.y), 'row')}, {count(len(data.reader.roles), 'feature')}",
            *(
                [
                    "Test table: "
                    f"{count(len(self.test.features), 'row')}{', with labels' if self.labels else ''}"
                ]
                if self.test
                else []
            ),
            f"Task: {task_line(goal, data.reader.target, plain)} ({data.target.reason})",
            f"Metric: {goal.metric_name} ({direction(goal).partition(', ')[2]})",
        ]
        roles = {
            name: replace(role, reason=role.reason + self._gaps(name)) for name, role in data.roles.items()
        }
        said = [
            *(f"Note: {note}" for note in self.notes),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        return page(["\n".join(lines), roles_table(roles, plain), bullets(map(plain, said))])

    def _gaps(self, name: str) -> str:
        gaps = int(self.data.features[name].isna().sum()) if name in self.data.features else 0
        return f"; {gaps:,} missing" if gaps else ""


def read_inputs(settings: Settings) -> Inputs:
    for key in ("test_labels", "sample_submission"):
        if getattr(settings, key) and not settings.test:
            raise InputError(
                f"--{key.replace('_', '-')} describes a test file, but there is none. Pass --test too."
            )
    sample = read_table(settings.sample_submission, settings.dialect) if settings.sample_submission else None
    data = load_dataset(
        settings, list(sample.frame.columns) if sample else [], bool(sample and asks_for_chances(sample))
    )
    pyarrow.default_memory_pool().release_unused()  # The cells are gone, and workers can use their room.
    goal = data.target.goal
    folds = assign_folds(
        data.y, goal.classifies, data.groups, data.times, settings.folds, settings.repeats, settings.seed
    )
    rows = Rows(goal, data.y, folds, data.weights, data.groups, data.times)
    _check_folds(rows)
    warnings, notes = [*data.warnings, *findings.training_findings(data, settings.folds)], list(data.notes)
    test = labels = None
    if settings.test:
        cells = read_table(settings.test, settings.dialect, data.reader.names)
        notes += cells.notes
        test = _test_set(data, cells, sample, settings, warnings)
        labels = read_labels(settings, data, cells, test.features, warnings)
    return Inputs(
        data, rows, test, labels, _without_folders(warnings, settings), _without_folders(notes, settings)
    )


def _check_folds(rows: Rows) -> None:
    for train, _ in rows.splits():
        if not len(train) or (rows.weights is not None and not rows.weights[train].any()):
            raise InputError(
                "A fold has no rows to train on: they all weigh 0, or belong to groups that it predicts. "
                "Lower --folds, or leave out --weight or --group."
            )
    blank: Array = (
        np.ones((len(rows.predicted), len(rows.goal.labels))) if rows.goal.classifies else rows.truth.y
    )
    if rows.truth.blocks < 2 or not np.isfinite(rows.truth.score(blank)):
        raise InputError(
            f"{rows.goal.metric_name} cannot be computed on these folds: the rows that they predict are too "
            "few, or never hold two classes. Lower --folds, or choose another --metric."
        )


def _test_set(
    data: Dataset, cells: Cells, sample: Cells | None, settings: Settings, warnings: list[str]
) -> TestSet:
    reader, goal = data.reader, data.target.goal
    raw, ids = reader.validated(cells, warnings), reader.ids(cells)
    features = reader.features_of(raw, cells)
    warnings += findings.test_findings(data, raw, features)
    id_name = None if ids is None else reader.id
    if ids is None:
        if settings.id:
            raise InputError(f"{cells.source} lacks the id column {reader.id!r}. Add it, or leave out --id.")
        ids = pd.Series(np.arange(1, len(features) + 1)).astype("str")
    elif repeats := int(ids.duplicated().sum()):
        warnings.append(
            f"The test file repeats {count(repeats, 'id')}. The submission has a line for each row."
        )
    in_file = ids.to_numpy(object)
    if sample:
        form, submitted, order = sample_form(sample, goal, reader.target, id_name, ids, warnings)
        return TestSet(raw, features, TestRows(in_file, submitted, order), form)
    return TestSet(
        raw,
        features,
        TestRows(in_file, in_file, np.arange(len(ids))),
        default_form(goal, id_name or "row", reader.target),
    )


def _without_folders(messages: list[str], settings: Settings) -> list[str]:
    """Reports get shared, so they name files but not where those were."""
    for path in filter(None, (getattr(settings, key) for key in FILE_KEYS)):
        messages = [message.replace(str(path), path.name) for message in messages]
    return list(dict.fromkeys(messages))
