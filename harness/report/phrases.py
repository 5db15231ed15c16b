"""The phrases that several pages share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from harness.base.decision import Decision
from harness.base.errors import count
from harness.question.rows import Rows
from harness.question.simple_rules import NAIVE, SEASONAL_NAIVE
from harness.question.truth import Goal
from harness.report.render.content import Table, quoted
from harness.report.render.text import number, span
from harness.spaces.syntax import BUILT_IN_ROWS
from harness.store.manifest import Manifest
from harness.tables.parsing.roles import FROM_HISTORY, PLACING, Role

NOT_MEASURED = "This is not measured yet. To add it, run `harness search --out` with this run's folder."


def score(goal: Goal, value: float | None) -> str:
    return number(value, unbounded=goal.metric.has_unit)


def interval(goal: Goal, low: float, high: float) -> str:
    return span(score(goal, low), score(goal, high))


def called(name: str) -> str:
    """Return a model's name as it stands in a sentence."""
    return f"the {name}" if name in BUILT_IN_ROWS else quoted(name)


def capitalised(sentence: str) -> str:
    """A name that the sentence starts with is quoted, and so keeps its case."""
    return sentence[0].upper() + sentence[1:]


def title(goal: Goal) -> str:
    """Return the metric's name, which is safe on any page."""
    return f"{goal.metric.title} (weighted)" if goal.weighted else goal.metric.title


def weighting(goal: Goal) -> str:
    return ", weighted" if goal.weighted else ""


def better(goal: Goal) -> str:
    return f"{'higher' if goal.metric.sign > 0 else 'lower'} is better"


def direction(goal: Goal) -> str:
    return f"{title(goal)}, {better(goal)}"


def baseline_phrase(config: Mapping[str, Any], manifest: Manifest) -> str:
    """Return what one of the baseline's trials does."""
    if config.get("rule") == SEASONAL_NAIVE:
        season = count(manifest.families["baseline"].fixed["season"], "step")
        return f"the seasonal naive rule, which repeats each series' last season of {season}"
    if config.get("rule") == NAIVE:
        return "the naive rule, which repeats each series' last value"
    return "a guess that ignores every column"


def expectation(goal: Goal, estimate: float, low: float, high: float, where: str) -> str:
    notes = [f"95% interval {interval(goal, low, high)}"] if high - low > 1e-12 * abs(high) else []
    notes += [better(goal)] if goal.metric.sign < 0 else []
    return f"Expect {title(goal)} **{score(goal, estimate)}** {where}" + (
        f" ({'; '.join(notes)})." if notes else "."
    )


def parameters(config: Mapping[str, Any], but: str = "") -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items() if name != but)


def decision_lines(decisions: Iterable[Decision], label: str = "Decision: ") -> list[str]:
    return [f"{label}{quoted(each.line)}" for each in decisions if each.changes]


def listed_roles(roles: Mapping[str, Role]) -> dict[str, Role]:
    """Return them without the columns that a forecast makes."""
    return {name: role for name, role in roles.items() if role not in (FROM_HISTORY, PLACING)}


def roles_table(roles: Mapping[str, Role]) -> Table:
    lines = [[quoted(name), role.name, role.reason] for name, role in listed_roles(roles).items()]
    return Table(["column", "role", "why"], lines, (0, 1, 2))


def folds_line(rows: Rows, gap: str | None) -> str:
    """Return how the rows are split, and which of them the scores come from."""
    folds, predicted = int(rows.folds.max()) + 1, int((rows.folds[0] >= 0).sum())
    how, which = "stratified" if rows.objective.stratifies else "shuffled", f"{predicted:,} random"
    if rows.metadata.times is not None:
        how = f"in time order, {'each trained' if folds > 1 else 'trained'} on the past"
        how += f" up to a gap of {quoted(gap)}" if gap else ""
        which = f"the latest {predicted:,}"
    if rows.metadata.groups is not None:
        how += f", keeping each of {len(np.unique(rows.metadata.groups)):,} groups whole"
    if len(rows.folds) > 1:
        how += f", repeated {len(rows.folds)} times"
    line = f"{folds} folds, {how}." if folds > 1 else f"One holdout, {how}."
    return (
        f"{line} Scores come from {which} rows of the {len(rows.y):,}." if predicted < len(rows.y) else line
    )


def course(
    subject: str, values: Sequence[float], places: Sequence[str], shown: Callable[[float], str]
) -> str:
    """Describe a curve by its ends, and by a peak or a dip between them."""

    def point(n: int) -> str:
        return f"{shown(values[n])} (at {places[n]})"

    top, bottom, ends = max(values), min(values), (values[0], values[-1])
    margin = (top - bottom) / 5
    turns = {values.index(top): "rises"} if top > max(ends) + margin else {}
    turns |= {values.index(bottom): "falls"} if bottom < min(ends) - margin else {}
    steps = "".join(f", {turns[n]} to {point(n)}" for n in sorted(turns))
    return f"{subject} starts from {point(0)}{steps}, and ends at {point(-1)}."
