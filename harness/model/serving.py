"""An exported model, as MLflow calls it: raw columns in, the columns of `predict` out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.question.output import class_columns
from harness.tables.files.cells import find_name


@dataclass(frozen=True)
class Served:
    pipeline: Pipeline

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        parser, head, matrix = self.pipeline[0].parser, self.pipeline[-1], rows
        for _, step in self.pipeline.steps[:-1]:
            matrix = step.transform(matrix)
        values, goal = head.values(matrix), head.goal
        columns: dict[str, Any] = {"row": 1 + np.arange(len(rows))}
        if parser.id and (name := find_name(parser.id, map(str, rows.columns))):
            columns = {parser.id: rows[name].array}
        elif parser.id and parser.id == rows.index.name:
            columns = {parser.id: rows.index.array}
        index = None if rows.index.name in columns else rows.index
        if not goal.classifies:
            return pd.DataFrame(columns | {parser.target: values}, index)
        columns[parser.target] = head.classes_[goal.decide(values, head.threshold)]
        columns |= dict(zip(class_columns(goal, parser.target), values.T, strict=True))
        return pd.DataFrame(columns, index)
