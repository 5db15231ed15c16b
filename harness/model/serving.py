"""An exported model, as MLflow calls it: raw columns in, the columns of `predict` out."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.question.output import OutputFormat
from harness.tables.files.cells import find_name


@dataclass(frozen=True)
class Served:
    pipeline: Pipeline

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        parser, head, matrix = self.pipeline[0].parser, self.pipeline[-1], rows
        for _, step in self.pipeline.steps[:-1]:
            matrix = step.transform(matrix)
        id_name, ids = "row", cast(Any, 1 + np.arange(len(rows)))
        if parser.id and (name := find_name(parser.id, map(str, rows.columns))):
            id_name, ids = parser.id, rows[name].array
        elif parser.id and parser.id == rows.index.name:
            id_name, ids = parser.id, rows.index.array
        columns = OutputFormat({id_name: "id", **head.objective.columns(parser.target)})
        table = columns.fill(head.objective, ids, head.values(matrix), head.threshold)
        return table if rows.index.name == id_name else table.set_axis(rows.index)
