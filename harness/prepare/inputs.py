"""Reads and checks every input. It writes nothing and fits nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from harness.base.arrays import Array
from harness.base.decision import Decision, with_decisions
from harness.base.errors import InputError, count, listing
from harness.base.resources import VERSION, collecting_paused
from harness.base.settings import Settings
from harness.fitting.table import Limits, TrainingTable
from harness.prepare import series
from harness.prepare.fold_plan import plan_folds, planned_rows
from harness.prepare.history import joined
from harness.prepare.identity import run_identity, table_parts
from harness.prepare.labels import Labels, read_labels
from harness.prepare.request import Request
from harness.prepare.sample_submission import asks_for_probabilities, sample_format
from harness.prepare.titanic import MADE_COLUMNS, is_titanic
from harness.question.folds import FoldPlan
from harness.question.output import OutputFormat, submission_format
from harness.question.rows import Rows
from harness.recipes.encoder import Encoder
from harness.spaces.shape import Shape
from harness.stats.fairness import check_references
from harness.store.manifest import TestRows, TextModel, own_features
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.stacking import read_training_table
from harness.tables.dataset.target import Hints
from harness.tables.decisions.deciding import decide
from harness.tables.decisions.history import KNOWN_AFTER
from harness.tables.decisions.holding_out import COPIES
from harness.tables.files.cells import TEXT, Cells, Expected, name_key
from harness.tables.files.formats import read_batches, read_table
from harness.tables.findings import tables as findings
from harness.tables.parsing.metadata import codes_of, units_of
from harness.tables.parsing.parser import ParsedRows
from harness.tables.related.plan import History
from harness.tables.series.panel import PANEL, Panel


@dataclass(frozen=True)
class TestSet:
    raw: pd.DataFrame
    features: pd.DataFrame
    rows: TestRows
    format: OutputFormat
    groups: Array | None
    panel: Panel | None


@dataclass(frozen=True)
class Inputs:
    settings: Settings  # With the decisions.
    decisions: list[Decision]
    data: Dataset
    shape: Shape
    fold_plan: FoldPlan
    rows: Rows
    test: TestSet | None
    labels: Labels | None
    warnings: list[str]
    notes: list[str]
    history: History | None = None
    encoder: Encoder | None = None
    text_model: TextModel | None = None
    rule: dict[str, Any] | None = None  # As in `TrainingTable`.

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, self.text_model.note] if self.text_model else self.notes

    @cached_property
    def identity(self) -> dict[str, Any]:
        return run_identity(self.data, self.settings, self.fold_plan)

    @cached_property
    def table(self) -> TrainingTable:
        data, test = self.data, self.test.features if self.test else None
        parts = table_parts(data, self.rows)
        if self.encoder:
            parts["the text model"] = self.encoder.checksum
        return TrainingTable(
            data.features,
            test,
            self.rows,
            data.parser.roles,
            data.own_types,
            data.constraints,
            parts,
            Limits(candidates=data.candidates, origins=data.origins),
            self.encoder,
            (data.panel, self.test.panel if self.test else None),
            self.rule,
        )


@contextmanager
def blaming_an_upgrade(request: Request) -> Iterator[None]:
    """Say so if the block refuses a table that another release made this run from."""
    try:
        yield
    except InputError as error:
        if request.earlier and request.earlier.versions["harness"] != VERSION and request.repeats:
            raise request.read_differently(f"It is refused: {error}") from None
        raise


@collecting_paused()
def read_inputs(request: Request, cores: int = 1, train: Cells | None = None) -> Inputs:
    """`train` is the training table, if it has been read already."""
    settings = _with_sample_as_test(request.settings)
    for key in ("test_labels", "sample_submission"):
        if getattr(settings, key) and not settings.test:
            raise InputError(f"--{key.replace('_', '-')} describes a test file. Pass --test too.")
    sample = None
    if settings.sample_submission:
        sample = read_table(settings.sample_submission, settings.dialect, Expected())
        sample = _without_other_targets(sample, settings)
    hints = Hints(list(sample.frame.columns), asks_for_probabilities(sample)) if sample else Hints()
    if request.earlier and request.repeats:
        hints = replace(hints, metric=request.earlier.goal.metric_name)
    with blaming_an_upgrade(request):
        train = train or read_training_table(settings, [settings.target or ""])
        with joined(request, train) as related:
            train, kept = related.cells, [*request.kept_decisions, *related.decisions]
            decided = decide(train, settings, hints, kept, request.repeats, related.joiner.add)
    history = related.joiner.history if settings.related else None
    decided.data.warnings.extend(related.joiner.warnings)
    data, decisions, cells = decided.data, decided.decisions, decided.test
    settings = with_decisions(settings, decisions)
    if not request.inheritance:  # A refit's table may lack a group.
        check_references(settings.reference, data.protected)
    repeats = list(findings.training_notes(data, train))
    data = series.as_asked(data, train, cells, settings)
    rule = series.seasonal_rule(data, train, settings)
    del decided, train, related
    shape = Shape.of(data.features, data.parser.roles, data.target.goal.objective.outputs, data.candidates)
    affordable = request.inheritance.folds if request.inheritance else None
    plan = request.fold_plan if data.folds is None else None
    plan = plan or plan_folds(data, shape, settings, cores, affordable)
    with _naming_decided_folds(decisions):
        plan, rows = planned_rows(data, settings, plan)
    warnings, notes = [*data.warnings, *findings.training_findings(data, plan.folds)], list(data.notes)
    notes += [*repeats, *_made_columns_notes(data, settings)]
    test = labels = None
    if cells:
        notes += cells.notes
        if settings.test == settings.sample_submission:  # Its target holds placeholders.
            cells = replace(cells, frame=cells.frame.drop(columns=cells.find(data.parser.target) or []))
        parsed = data.parser.for_test_rows().read(cells)
        warnings += [warning.text for warning in parsed.warnings]
        has_copies = any(each.kind == COPIES for each in decisions)
        warnings += findings.test_findings(data, parsed.raw, parsed.features, has_copies)
        test = _test_set(data, parsed, sample, settings, warnings)
        notes += findings.test_notes(data, parsed.features)
        labels = read_labels(settings, data, parsed, warnings)
        del cells, parsed
    pyarrow.default_memory_pool().release_unused()  # The cells are gone, and workers can use their memory.
    warnings, notes = list(dict.fromkeys(warnings)), list(dict.fromkeys(notes))
    return Inputs(
        settings, decisions, data, shape, plan, rows, test, labels, warnings, notes, history, rule=rule
    )


def _with_sample_as_test(settings: Settings) -> Settings:
    """A sample submission that has the rows' times is their test file too."""
    if settings.test or not (settings.sample_submission and settings.time_column):
        return settings
    header = next(read_batches(settings.sample_submission, settings.dialect, Expected()))
    if not header.find(settings.time_column):
        return settings
    return settings.model_copy(update={"test": settings.sample_submission})


@contextmanager
def _naming_decided_folds(decisions: list[Decision]) -> Iterator[None]:
    """The block's errors speak of flags that the user may never have passed."""
    try:
        yield
    except InputError as error:
        lines = [
            f"This was decided: {each.line}"
            for each in decisions
            if each.is_of_folds or each.kind == KNOWN_AFTER
        ]
        raise InputError(" ".join([str(error), *lines])) from None


def _without_other_targets(sample: Cells, settings: Settings) -> Cells:
    """A column belongs to the target with the longest name that it starts with, as y_yes does to y."""
    keys = sorted(map(name_key, [settings.target or "", *settings.other_targets]), key=len, reverse=True)
    owners = {name: next(filter(name_key(name).startswith, keys), None) for name in sample.frame.columns[1:]}
    owners |= {name: name_key(name) for name in sample.frame.columns[:1] if name_key(name) in keys}
    others = [name for name, owner in owners.items() if owner not in (None, name_key(settings.target or ""))]
    return replace(sample, frame=sample.frame.drop(columns=others))


def _made_columns_notes(data: Dataset, settings: Settings) -> list[str]:
    code, own = data.parser.features, set(own_features(data.roles))
    made = [name for name in data.roles if name in own and name not in data.first_cells.frame]
    if not (code and made):
        return []
    meanings = MADE_COLUMNS if is_titanic(settings.features) else {}
    explained = [f"{name} {meanings[name]}." for name in made if name in meanings]
    return [" ".join([f"{Path(code.path).name} makes the columns {listing(made, 30)}.", *explained])]


def _test_set(
    data: Dataset, rows: ParsedRows, sample: Cells | None, settings: Settings, warnings: list[str]
) -> TestSet:
    parser, goal = data.parser, data.target.goal
    cells, raw, features, ids = rows.cells, rows.raw, rows.features, parser.ids(rows.cells)

    panel = features.attrs.pop(PANEL, None)
    if keyed := series.keyed_submission(parser, goal, cells, sample, warnings):
        return TestSet(raw, features, keyed[1], keyed[0], None, panel)
    id_name = None if ids is None else parser.id
    if ids is None:
        if settings.id:
            raise InputError(f"{cells.source} lacks the id column {parser.id!r}. Add it, or leave out --id.")
        ids = pd.Series(np.arange(1, len(features) + 1)).astype(TEXT)
    elif parser.id not in cells.event_keys and (repeats := int(ids.duplicated().sum())):
        warnings.append(f"The test file repeats {count(repeats, 'id')}. Each row is still submitted.")
    in_file = ids.to_numpy(object)
    if sample:
        columns, submitted, order = sample_format(sample, goal, parser.target, id_name, ids, warnings)
    else:
        columns = submission_format(goal, id_name, parser.target)
        submitted = in_file
        order = np.arange(len(ids))
    groups = codes_of(units_of(settings.group, None, rows), "group")
    return TestSet(raw, features, TestRows(in_file, submitted, order), columns, groups, panel)
