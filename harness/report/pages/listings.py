"""What the terminal shows before any fit: how a table was read, and which families there are."""

from dataclasses import replace

import numpy as np

from harness.base.decision import Decision
from harness.base.errors import count
from harness.question.rows import Rows
from harness.report.phrases import better, decision_lines, roles_table
from harness.report.render.content import Bullets, Table, quoted
from harness.report.render.markdown import terminal
from harness.report.wording import wording_of
from harness.spaces.space import Availability
from harness.tables.dataset.dataset import Dataset


def opening(data: Dataset, rows: Rows, gap: str | None, decisions: list[Decision]) -> list[str]:
    wording = wording_of(goal := data.target.goal)
    line = f"{data.table_rows:,} rows. Task: {wording.task(data.parser.target)}. Metric: {goal.metric_name}."
    return terminal([f"{line} {wording.folds(rows, gap)}", Bullets(decision_lines(decisions))]).splitlines()


def reading(
    data: Dataset,
    rows: Rows,
    gap: str | None,
    test_rows: int,
    has_labels: bool,
    decisions: list[Decision],
    notes: list[str],
    warnings: list[str],
) -> str:
    goal, roles = data.target.goal, dict(data.roles)
    inputs = sum(role != "given" for role in data.parser.roles.values())
    features = count(inputs - len(data.candidates), "feature")
    lines = [f"Training table: {count(data.table_rows, 'row')}, {features}"]
    if data.candidates:
        lines.append(f"Summaries of events, to choose from in each fold: {len(data.candidates):,}")
    if test_rows:
        lines.append(f"Test table: {count(test_rows, 'row')}{', with labels' if has_labels else ''}")
    lines.append(f"Task: {wording_of(goal).task(data.parser.target)} ({data.target.reason})")
    lines.append(f"Metric: {goal.metric_name} ({better(goal)})")
    lines.append(f"Evaluation: {wording_of(goal).folds(rows, gap)}")
    for column, values in data.features.items():
        if gaps := np.count_nonzero(values.array.isna()):
            name = str(column)
            roles[name] = replace(roles[name], reason=f"{roles[name].reason}; {gaps:,} missing")
    messages = [*(f"Note: {note}" for note in notes), *(f"Warning: {warning}" for warning in warnings)]
    return terminal(
        [
            "\n".join(lines),
            Bullets(decision_lines(decisions)),
            roles_table({name: role for name, role in roles.items() if name not in data.candidates}),
            Bullets(list(map(quoted, messages))),
        ]
    )


def families(found: list[Availability]) -> str:
    lines = [
        [quoted(each.path.stem), ", ".join(each.tasks), each.status, quoted(each.path)] for each in found
    ]
    problems = [quoted(f"{each.path.stem} is {each.status}: {each.reason}") for each in found if each.reason]
    return terminal([Table(["family", "tasks", "status", "file"], lines, range(4)), Bullets(problems)])
