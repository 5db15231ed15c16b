"""The columns of a file of predictions, and filling them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.metrics import Goal


@dataclass(frozen=True)
class SubmissionFormat:
    columns: dict[str, str]  # By header: "id", "label", "number", or a class's position for its probability.
    labels: tuple[str, ...]

    def fill(self, goal: Goal, ids: Array, predictions: Array, threshold: float | None) -> pd.DataFrame:
        """Returns the table to write. `predictions` is (rows,) or (rows, classes)."""

        def content(holds: str) -> Array:
            if holds == "label":
                return np.array(self.labels, dtype=object)[goal.decide(predictions, threshold)]
            return ids if holds == "id" else predictions if holds == "number" else predictions[:, int(holds)]

        return pd.DataFrame({header: content(holds) for header, holds in self.columns.items()})


def class_columns(goal: Goal, target: str) -> dict[str, str]:
    return {f"{target}_{label}": str(position) for position, label in enumerate(goal.labels)}


def default_format(goal: Goal, id_name: str, target: str) -> SubmissionFormat:
    values = {target: "label" if goal.classifies else "number"}
    if goal.metric.needs == "probabilities":
        values = {target: str(goal.positive)} if goal.task == "binary" else class_columns(goal, target)
    return SubmissionFormat({id_name: "id", **values}, goal.labels)
