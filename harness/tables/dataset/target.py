"""What a kind of question does with tables: reading its target, its scorer and its sample submission."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError, count, listing
from harness.base.settings import DataSettings
from harness.question.kind import Objective
from harness.question.output import OutputFormat
from harness.question.scorers import Scorer
from harness.question.truth import Goal, Truth
from harness.tables.dataset.given import Given, GivenColumns
from harness.tables.files.cells import Cells
from harness.tables.levels import normal_scores
from harness.tables.typed.columns import Column, with_codes

if TYPE_CHECKING:
    import pandas as pd

    from harness.question.rows import Rows
    from harness.tables.decisions.case import Case
    from harness.tables.parsing.parser import TableParser

# The true values of the rows that have them, indexed by their line. A target of several parts is a table.
TrueValues = Any
_CLEARLY = 2.0  # In standard errors.


@dataclass(frozen=True)
class Hints:
    """What is known beside the settings, and decides only where those are silent."""

    ids: Sequence[str] = ()  # A sample submission's columns.
    wants_probabilities: bool = False  # It holds probabilities.
    metric: str = ""  # That of the run which goes on.


@dataclass(frozen=True)
class Asked:
    cells: Cells
    name: str  # Of the target's column.
    settings: DataSettings
    metric: str | None  # If the settings name a built-in one.
    hints: Hints
    reason: str  # For the choice of the kind.
    warnings: list[str]

    @property
    def column(self) -> Column:
        """Reads the target as numbers."""
        return with_codes(Column(self.name, "number"), self.settings)


@dataclass(frozen=True)
class Target:
    goal: Goal
    values: TrueValues
    reason: str
    column: Column | None = None  # Reads new rows' true values as the training ones were.


class TargetReader(ABC):
    """A kind of question names its subclass as `Objective.reader`."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.objective: Any = goal.objective

    @classmethod
    @abstractmethod
    def read(cls, asked: Asked) -> Target:
        """Return the training table's target, less its blank rows, under a built-in metric."""

    @abstractmethod
    def true_values(self, cells: Cells, parser: "TableParser", warnings: list[str]) -> TrueValues:
        """Return those of new rows, which have the target's column. It may be blank."""

    def with_given(self, y: Array, given: "pd.DataFrame") -> Array:
        """Return new rows' true values with any parts that come from their cells, `given`."""
        return y

    def under_scorer(self, scorer: Scorer, truth: Truth, asked: Asked) -> Goal:
        """Return the goal under this scorer or, if it gives a built-in metric's values, under that metric."""
        raise InputError(f"A scorer cannot score this target. Use --metric {self.goal.metric_name}.")

    def completed(self, asked: Asked, values: TrueValues, inputs: Iterable[str]) -> Goal:
        """Return the goal once the model's `inputs` are known, and refuse what does not suit it."""
        return self.goal

    def settings(self) -> dict[str, Any]:
        """Return the keys of a dataset file that settle what was inferred about the target."""
        return {"task": self.objective.task}

    def refit_settings(self) -> dict[str, Any]:
        """Return those that ask the same question of another table."""
        return self.settings()

    def settings_like(self, earlier: Objective) -> dict[str, Any]:
        """Return the settings that a refit must add, now that its table is read, to ask what was asked."""
        return {}

    def as_numbers(self, y: Array) -> Array:
        """Return what a leak or a drift would explain, (rows, columns)."""
        return normal_scores(y)

    def outcomes(self, y: Array) -> Array | None:
        """Return a code for each row's outcome, (rows,), if there are only a few."""
        return None

    def decisions(self, case: "Case") -> Iterable[Decision]:
        """Return what the target itself calls for, where the settings are silent."""
        return ()

    def findings(self, y: Array, folds: int) -> Iterable[str]:
        """Return warnings about the training table's true values."""
        return ()

    def given(self, table: GivenColumns, y: Array, has_metric: bool) -> tuple[Goal, list[Given]]:
        """Read predictions that were made elsewhere. Unless it `has_metric`, the goal gets one to suit."""
        raise InputError(f"`score` cannot judge {self.goal.metric_name}. Choose another --metric.")

    def constants(self, rows: "Rows") -> list[Array]:
        """Return predictions that ignore every column. The best of them is the baseline of `score`."""
        raise NotImplementedError

    def points_the_wrong_way(self, given: Given, truth: Truth) -> bool:
        """Whether higher predictions go with lower true values, by more than chance."""
        leading = self.objective.leading(given.values)
        outcomes = self.as_numbers(truth.y)
        if outcomes.shape[1] > 1:  # Several classes have no direction.
            return False
        scores = normal_scores(leading.mean(axis=1))[:, 0]
        centred = [each - np.average(each, weights=truth.weights) for each in (scores, outcomes[:, 0])]
        products = truth.sums(centred[0] * centred[1])[:, 0]
        return bool(products.sum() < -_CLEARLY * np.sqrt(len(products) * products.var()))

    def in_sql(self, printed: list[str], threshold: float | None) -> tuple[list[str], str]:
        """Return each column of a prediction, and the row's answer, from those that a printed model gives."""
        return printed, printed[0]

    def from_rival(self, other: Objective, values: Array, threshold: float | None) -> Array:
        """Return another run's predictions as this one's."""
        return values

    def names_outputs(self, headers: list[str]) -> bool:
        """Whether all these headers of a sample submission are plainly predictions, and none an id."""
        return False

    def sample_columns(self, sample: Cells, headers: list[str], warnings: list[str]) -> OutputFormat:
        """Return what a sample submission's columns of predictions are to hold."""
        ours = self.objective.columns("").values()
        if len(headers) != len(ours):
            raise InputError(
                f"{sample.source} has the prediction columns {listing(headers)}, but this task needs "
                f"{count(len(ours), 'column')}. Several quantiles have one each, in rising order."
            )
        return OutputFormat(dict(zip(headers, ours, strict=True)))


def reader_of(goal: Goal) -> TargetReader:
    return cast(TargetReader, resolve_name(goal.objective.reader)(goal))
