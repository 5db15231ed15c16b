"""The one step that decides, before the folds are drawn."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from harness.base.decision import Decision, with_decisions
from harness.base.errors import InputError
from harness.base.settings import Settings
from harness.tables.dataset.build import load_dataset
from harness.tables.dataset.dataset import Dataset, Settled
from harness.tables.dataset.target import Hints, reader_of
from harness.tables.decisions import cell_values, censoring, holding_out, leaks, row_order, series
from harness.tables.decisions.case import Case, sample_rows
from harness.tables.decisions.entities import find_entities
from harness.tables.decisions.lookups import dated_lookups
from harness.tables.files.cells import Cells
from harness.tables.files.formats import read_table
from harness.tables.parsing.roles import DECIDED, Role

_MIN_ROWS = 30  # Fewer show no trap beyond doubt.


@dataclass(frozen=True)
class Decided:
    data: Dataset  # As the decisions have it.
    decisions: list[Decision]
    test: Cells | None


def _of_cells(case: Case) -> Iterator[Decision]:
    yield from cell_values.codes(case)
    yield from cell_values.serial_dates(case)
    yield from cell_values.postcodes(case)
    yield from row_order.counter_that_measures(case)


def _of_question(case: Case) -> Iterable[Decision]:
    return reader_of(case.data.target.goal).decisions(case)


def _of_columns_and_folds(case: Case) -> Iterator[Decision]:
    if len(case.data.y) < _MIN_ROWS or (not case.features and case.settings.horizon):
        return
    left_out = list(row_order.row_numbers(case))
    entities = find_entities(case)
    left_out += leaks.leaks(case, entities, {each.column for each in left_out})
    yield from left_out
    left_out += [each for each in case.earlier if each.kind == "leak"]
    yield from holding_out.folds(case, entities, {each.column for each in left_out if each.changes})


# Each stage sees the table as the stages before it have decided to read it.
_STAGES: tuple[Callable[[Case], Iterable[Decision]], ...] = (
    _of_cells,
    censoring.time_to_event,
    _of_question,
    dated_lookups,
    series.forecast,
    _of_columns_and_folds,
)


def decide(
    cells: Cells,
    settings: Settings,
    hints: Hints,
    kept: list[Decision],
    is_final: bool,
    with_generated: Callable[[Cells], Cells] = lambda rows: rows,
) -> Decided:
    """Return the decisions on a training table, which begin with those `kept` from an earlier run.

    With `is_final` that run goes on, so nothing is added. What a new run would decide becomes a warning.
    `with_generated` gives the test rows the columns that the training rows have from related tables.
    """
    decisions, warnings = list(kept), list[str]()

    def take(found: Iterable[Decision]) -> list[Decision]:
        """Return those that change the settings."""
        new = list(found)
        acting = [each for each in new if each.changes]
        if is_final:
            warnings.extend(_not_decided(each.reason) for each in acting)
            return []
        decisions.extend(new)
        return acting

    take(cell_values.subtotals(cells, with_decisions(settings, decisions)))
    data = load_dataset(cells, with_decisions(settings, decisions), hints)
    test = None
    if settings.test:
        test = with_generated(read_table(settings.test, settings.dialect, data.parser.expected))
    is_sample = settings.test == settings.sample_submission
    has_target = bool(test and not is_sample and test.find(data.parser.target))
    pending: list[Decision] = []
    for stage in _STAGES:
        acted_on = with_decisions(settings, decisions)
        rows, unlabelled = sample_rows(data), test and _without_target(test, data)
        case = Case(data, acted_on, cells, unlabelled, has_target, hints, list(decisions), warnings, rows)
        try:
            pending += take(stage(case))
        except InputError as error:
            if not is_final:
                raise
            warnings.append(f"A new run would stop here. {error}")
        if pending and (stage is _STAGES[-1] or any(_changes_evidence(each, data) for each in pending)):
            data = _built_again(data, cells, with_decisions(settings, decisions), hints, pending)
            pending = []
    data.warnings.extend(warnings)
    data.notes.extend(each.reason for each in decisions if not each.changes)
    return Decided(_with_reasons(data, decisions), decisions, test)


def _changes_evidence(decision: Decision, data: Dataset) -> bool:
    """The rules go by ranks, so that a code in a feature can wait for the last building, as a metric can."""
    if "codes" in decision.changes:
        return decision.column == data.parser.target or data.parser.roles.get(decision.column or "") == "date"
    return "horizon" in decision.changes or "metric" not in decision.changes


def _built_again(
    data: Dataset, cells: Cells, settings: Settings, hints: Hints, new: list[Decision]
) -> Dataset:
    touched = {each.column for each in new}
    settled = Settled.of(data, touched)
    again = load_dataset(cells, settings, hints, settled)
    if settled.for_rows(again.raw.index).columns:
        for found, earlier in ((again.notes, data.notes), (again.warnings, data.warnings)):
            holding = [text for text in earlier if not any(repr(name) in text for name in touched if name)]
            found[:] = dict.fromkeys([*holding, *found])
    return again


def _not_decided(reason: str) -> str:
    return (
        "This run keeps its earlier settings, so its score may be wrong. A new run would differ, and say: "
        f"{reason} To delete this run's results and start a new one, pass --fresh."
    )


def _without_target(test: Cells, data: Dataset) -> Cells:
    hidden = [data.parser.target, *data.parser.other_targets, *data.target.goal.objective.outcome_columns]
    return replace(test, frame=test.frame.drop(columns=[*filter(None, map(test.find, hidden))]))


def _with_reasons(data: Dataset, decisions: list[Decision]) -> Dataset:
    """Return it without the claim that the user named what was decided."""
    roles, target = dict(data.roles), data.target
    for each in decisions:
        if each.column in roles and each.changes.keys() & {"drop", "group", "columns"}:
            roles[each.column] = Role(roles[each.column].name, DECIDED)
        if "task" in each.changes:
            target = replace(target, reason=DECIDED)
    return replace(data, roles=roles, target=target)
