"""The layout of model_table.csv, which models write and reports read."""

from typing import NamedTuple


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
