"""The validated training table."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.constraints import Constraints
from harness.question.rows import RowMetadata
from harness.tables.dataset.target import Target
from harness.tables.files.cells import Cells
from harness.tables.parsing.own_types import OwnTypes
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import Role
from harness.tables.series.panel import Panel
from harness.tables.typed.columns import Column


@dataclass(frozen=True)
class Dataset:
    parser: TableParser
    target: Target
    header: list[str]  # With the columns that were looked up in related tables, and without summaries.
    raw: pd.DataFrame  # The parsed columns, before the features file.
    features: pd.DataFrame
    roles: dict[str, Role]  # Every column, used or not.
    metadata: RowMetadata
    warnings: list[str]
    notes: list[str]
    own_types: OwnTypes
    slices: pd.DataFrame  # The columns that --slices names, features or not.
    protected: pd.DataFrame
    constraints: Constraints
    first_cells: Cells  # The first rows, as they were written.
    candidates: list[str]  # The summaries of events that each fold chooses among.
    opened_files: list[str]  # By the features file.
    numbers: Array | None = None  # Each row's place among those with a target, if they are not all rows.
    # A forecast has its whole history, and its folds, (rows,), which were chosen with its rows.
    panel: Panel | None = None
    folds: Array | None = None

    @property
    def origins(self) -> dict[str, tuple[str, ...]]:
        """By generated column, the related tables that it needs."""
        return {name: origin.tables for name, origin in self.first_cells.generated.items()}

    @property
    def table_rows(self) -> int:
        """How many rows of the user's table have a target."""
        return int(np.isfinite(self.panel.values).sum()) if self.panel else len(self.y)

    @property
    def y(self) -> Array:
        return np.asarray(self.target.values)


@dataclass(frozen=True)
class Settled:
    """The features that a table's second building takes from its first, since no decision touches them."""

    lines: pd.Index | None = None  # They hold for these rows only.
    columns: dict[str, Column] = field(default_factory=dict)
    raw: dict[str, Any] = field(default_factory=dict)  # Each column's array.
    features: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    own_types: OwnTypes = field(default_factory=dict)

    def for_rows(self, lines: pd.Index) -> "Settled":
        return self if self.lines is not None and self.lines.equals(lines) else Settled()

    @classmethod
    def of(cls, data: Dataset, touched: Container[str | None]) -> "Settled":
        parser = data.parser
        if parser.features:
            return cls()
        converted = {column.name for column in parser.converted}
        columns = {
            column.name: column
            for column in parser.columns
            if column.name in data.own_types
            and column.name in parser.roles
            and column.name not in converted
            and column.name not in touched
        }
        raw = {str(name): values.array for name, values in data.raw.items() if name in columns}
        features = {str(name): values.array for name, values in data.features.items() if name in columns}
        roles = {name: data.roles[name] for name in columns}
        types = {name: data.own_types[name] for name in columns}
        return cls(data.raw.index, columns, raw, features, roles, types)
