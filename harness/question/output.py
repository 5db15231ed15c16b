"""The columns of a table of predictions, and filling them."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import pandas as pd

from harness.base.arrays import Array
from harness.question.kind import Objective
from harness.question.truth import Goal


@dataclass(frozen=True)
class OutputFormat:
    columns: dict[str, str]  # By header: "id", "label", "number", or the position of a class's probability.
    labels: tuple[str, ...] = ()  # How the classes are written. By default they are the target's own values.

    def fill(
        self, objective: Objective, ids: Any, predictions: Array, threshold: float | None
    ) -> pd.DataFrame:
        """`ids` are (rows,) or, if several columns hold one, (rows, columns)."""
        id_columns = iter(ids.T) if getattr(ids, "ndim", 1) > 1 else repeat(ids)

        def content(holds: str) -> Any:
            if holds == "id":
                return next(id_columns)
            if holds.isdigit():
                return predictions[:, int(holds)]
            return objective.decode(objective.decide(predictions, threshold), self.labels)

        return pd.DataFrame({header: content(holds) for header, holds in self.columns.items()})


def free_name(name: str, taken: Container[str], note: str) -> str:
    """Return a header of ours, with the note added if one of the user's columns has that name."""
    return free_name(f"{name} ({note})", taken, note) if name in taken else name


def row_header(target: str) -> str:
    """Return the header of the row numbers that stand in for ids."""
    return free_name("row", [target], "number")


def with_id(id_name: str, columns: dict[str, str]) -> dict[str, str]:
    return {id_name: "id"} | {
        free_name(header, [id_name], "predicted"): holds for header, holds in columns.items()
    }


def submission_format(goal: Goal, id_name: str | None, target: str) -> OutputFormat:
    """Return the format of a submission that has no sample: what the metric scores, and nothing else."""
    columns = goal.objective.submitted_columns(target, goal.metric)
    return OutputFormat(with_id(id_name or row_header(target), columns), goal.objective.labels)


def side_by_side(tables: list[pd.DataFrame], targets: list[str]) -> pd.DataFrame:
    """Join several targets' predictions for the same rows. Their id is kept once.

    A target's name always heads its own predictions, even if another's class would give that header.
    """
    joined: dict[str, pd.Series] = {}
    for table, target in zip(tables, targets, strict=True):
        others = {*targets} - {target}
        for name, values in table.items():
            is_id = (
                name in joined and all(name in each for each in tables) and values.equals(joined[str(name)])
            )
            if not is_id:
                joined[free_name(str(name), {*joined, *others}, f"of {target}")] = values
    return pd.DataFrame(joined)
