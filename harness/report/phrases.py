"""The phrases that several pages share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from harness.base.errors import listing
from harness.question.metrics import Goal
from harness.question.rows import Rows
from harness.report.text import number, table
from harness.tables.dataset.roles import Role

Text = Callable[[object], str]  # Makes users' text safe where it is shown: `escape` or `plain`.


def score(goal: Goal, value: float | None) -> str:
    return number(value, unbounded=goal.metric.has_unit)


def interval(goal: Goal, low: float, high: float) -> str:
    return f"{score(goal, low)} to {score(goal, high)}"


def title(goal: Goal) -> str:
    """Returns the metric's name, which is safe on any page."""
    return goal.metric.title + " (weighted)" * goal.weighted


def direction(goal: Goal) -> str:
    return f"{title(goal)}, {'higher' if goal.metric.sign > 0 else 'lower'} is better"


def parameters(config: Mapping[str, Any], but: str = "") -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items() if name != but)


def task_line(goal: Goal, target: str, text: Text) -> str:
    line = f"{goal.objective.task}, predicting {text(target)}"
    line += f" ({text(listing(goal.objective.labels, 12))})" if bool(goal.objective.labels) else ""
    return (
        f"{line}; the positive class is {text(goal.objective.positive_label)}"
        if goal.objective.task == "binary"
        else line
    )


def roles_table(roles: Mapping[str, Role], text: Text) -> str:
    lines = ([text(name), role.name, role.reason] for name, role in roles.items())
    return table(["column", "role", "why"], lines, (0, 1, 2))


def folds_line(rows: Rows) -> str:
    """Returns how the rows are split, and which of them the scores come from."""
    folds, predicted = int(rows.folds.max()) + 1, int((rows.folds[0] >= 0).sum())
    how = "stratified" if bool(rows.objective.labels) else "shuffled"
    how = how if rows.metadata.times is None else f"in time order, {'each ' * (folds > 1)}trained on the past"
    how += (
        ""
        if rows.metadata.groups is None
        else f", keeping each of {len(np.unique(rows.metadata.groups)):,} groups whole"
    )
    how += "" if len(rows.folds) == 1 else f", repeated {len(rows.folds)} times"
    line = f"{folds} folds, {how}." if folds > 1 else f"One holdout, {how}."
    which = f"{predicted:,} random" if rows.metadata.times is None else f"the latest {predicted:,}"
    return line + (f" Scores come from {which} rows of the {len(rows.y):,}." * (predicted < len(rows.y)))


def confusion_caption(goal: Goal, classes: int) -> str:
    which = f" The {classes} largest classes." * (classes < len(goal.objective.labels))
    unweighted = " These are counts of rows, not weighted." * goal.weighted
    return f"A row is a true class, a column a predicted one.{which}{unweighted}"
