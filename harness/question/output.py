"""The columns of a table of predictions, and filling them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from harness.base.arrays import Array
from harness.question.metrics import Goal
from harness.question.objective import Objective


@dataclass(frozen=True)
class OutputFormat:
    columns: dict[str, str]  # By header: "id", "label", "number", or the position of a class's probability.
    labels: tuple[str, ...] = ()  # How the classes are written. By default they are the target's own values.

    def fill(
        self, objective: Objective, ids: Any, predictions: Array, threshold: float | None
    ) -> pd.DataFrame:
        def content(holds: str) -> Any:
            if holds == "id":
                return ids
            if holds.isdigit():
                return predictions[:, int(holds)]
            return objective.decode(objective.decide(predictions, threshold), self.labels)

        return pd.DataFrame({header: content(holds) for header, holds in self.columns.items()})


def submission_format(goal: Goal, id_name: str, target: str) -> OutputFormat:
    """Return the format of a submission that has no sample: what the metric scores, and nothing else."""
    columns = goal.objective.submitted_columns(target, goal.metric.needs == "probabilities")
    return OutputFormat({id_name: "id", **columns}, goal.objective.labels)
