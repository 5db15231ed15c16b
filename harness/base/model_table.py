"""The lines of model_table.csv, and how a prediction is worked out from them alone."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array

NUMBER = r"[-+]?(?:inf|\d*\.?\d+(?:e[-+]?\d+)?)"
RANGE = re.compile(rf"\[({NUMBER}), ({NUMBER})\)")  # A number's level in a pair.


class Line(NamedTuple):
    """A line of model_table.csv."""

    term: str
    column: str = ""
    value: str = ""
    second_column: str = ""
    second_value: str = ""
    points: float | None = None
    output: str = ""  # The class or the quantile, if the line is for one only.


def then(operation: str, number: float | None = None, output: str = "") -> Line:
    """Return a step that follows the adding up of the points."""
    return Line("then", value=operation, points=None if number is None else float(number), output=output)


def exactly(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "fiu"


def worked_out(lines: list[Line], table: pd.DataFrame) -> Array:
    """Return the predictions, (rows, outputs), as a person with the table would find them."""
    outputs = outputs_of(lines)
    values = sums([line for line in lines if line.term != "then"], outputs, table)
    for step in (line for line in lines if line.term == "then"):
        values = after(step, values, outputs, table)
    return values


def outputs_of(lines: list[Line]) -> list[str]:
    """Return the classes or quantiles that the lines name, or else one empty name."""
    return list(dict.fromkeys(line.output for line in lines if line.output)) or [""]


def sums(lines: list[Line], outputs: list[str], table: pd.DataFrame) -> Array:
    """Return the points that these lines give, (rows, outputs)."""
    totals = [points_of([line for line in lines if line.output in ("", name)], table) for name in outputs]
    return np.column_stack(totals)


def after(step: Line, values: Array, outputs: list[str], table: pd.DataFrame) -> Array:
    """Return what one of the steps that follow the sum makes of the values, (rows, outputs)."""
    own = [outputs.index(step.output)] if step.output else list(range(len(outputs)))
    number = table[step.column].to_numpy()[:, None] if step.column else step.points
    values = values.copy()
    values[:, own] = _OPERATIONS[step.value](values[:, own], number)
    return values


_OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "multiply by": np.multiply,
    "multiply by the column": np.multiply,
    "at least": np.maximum,
    "at most": np.minimum,
    "exp": lambda values, _: np.exp(values),
    "logistic": lambda values, _: scipy.special.expit(values),
    "softmax": lambda values, _: scipy.special.softmax(values, axis=1),
    "sort": lambda values, _: np.sort(values),
}


def points_of(lines: list[Line], table: pd.DataFrame) -> Array:
    total = np.zeros(len(table))
    for name in {line.column for line in lines if line.term == "curve"}:
        knots = [
            (float(line.value), line.points) for line in lines if (line.term, line.column) == ("curve", name)
        ]
        total += np.nan_to_num(np.interp(table[name], *np.array(knots).T))
    for line in (line for line in lines if line.term != "curve"):
        total += (line.points or 0) * np.asarray(_amount(line, lines, table), float)
    return total


def _amount(line: Line, lines: list[Line], table: pd.DataFrame) -> Any:
    """Return how often each row gets the line's points."""
    if line.term == "intercept":
        return 1
    values = table[line.column]
    if line.term == "other":
        listed = [each.value for each in lines if (each.term, each.column) == ("category", line.column)]
        return values.notna() & ~values.isin(listed)
    if line.term == "exact":
        return values == float(line.value)
    if line.term in ("slope", "missing"):
        return values.fillna(0) if line.term == "slope" else values.isna()
    return is_in(values, line.value) & (
        line.term != "pair" or is_in(table[line.second_column], line.second_value)
    )


def is_in(values: pd.Series, level: str) -> Array:
    if not is_number(values):
        return values.isin([level]).to_numpy()
    low, high = map(float, level[1:-1].split(","))
    numbers = values.to_numpy()
    return np.asarray((low <= numbers) & (numbers < high))
