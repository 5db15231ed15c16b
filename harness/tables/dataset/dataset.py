"""The validated training table."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Dataset:
    parser: TableParser
    target: Target
    header: list[str]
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
    numbers: Array | None = None  # Each row's place among those with a target, if some of those weigh 0.

    @property
    def y(self) -> Array:
        return np.asarray(self.target.values)
