"""Reads the true values of a forecast's new rows."""

from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.kinds.forecasts import Forecast
from harness.kinds.numbers.reading import NumberTarget
from harness.question.forecast_rows import GIVEN
from harness.question.kind import kinds_by_metric
from harness.question.truth import Goal
from harness.tables.dataset.target import Asked, Target, TargetReader
from harness.tables.files.cells import Cells
from harness.tables.parsing.parser import TableParser


class ForecastTarget(TargetReader):
    objective: Forecast

    @classmethod
    def read(cls, asked: Asked) -> Target:
        """The training table is read as a regression's, and `as_forecast` then makes the rows."""
        return NumberTarget.read(asked)

    def true_values(self, cells: Cells, parser: TableParser, warnings: list[str]) -> Any:
        name = "mae" if self.goal.metric_name in self.objective.metrics else self.goal.metric_name
        return NumberTarget(Goal(kinds_by_metric()[name](), name)).true_values(cells, parser, warnings)

    def with_given(self, y: Array, given: pd.DataFrame) -> Array:
        return np.column_stack([y, given[list(GIVEN)]])

    def as_numbers(self, y: Array) -> Array:
        return super().as_numbers(y[:, 0])
