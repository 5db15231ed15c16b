"""Predictions that were made elsewhere, as columns of a table."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.settings import DataSettings
from harness.tables.files.cells import Cells, even_sample, is_text
from harness.tables.typed.columns import Column, with_codes


@dataclass(frozen=True)
class Given:
    """One model's predictions, shaped as the objective has them."""

    columns: list[str]
    values: Array
    form: str  # What they are, in words: "probabilities", "labels", "scores", "numbers" and so on.
    threshold: float | None = None
    is_on_scale: bool = True  # Or else only their order, or the answer that they give, means anything.
    left_out: tuple[str, ...] = ()  # The figures by group that they do not have.
    sign: int = 1  # Under --reverse, the values and the threshold are the column's times -1.

    @property
    def name(self) -> str:
        return ",".join(self.columns)


@dataclass(frozen=True)
class GivenColumns:
    """The cells are those of the rows that are scored, and none of these columns is blank there."""

    cells: Cells
    names: list[str]
    settings: DataSettings
    thresholds: dict[str, float]  # By column.
    reverse: list[str]
    warnings: list[str] = field(default_factory=list)

    def sign(self, name: str) -> int:
        return -1 if name in self.reverse else 1

    def numbers(self, name: str, as_shares: bool = False) -> pd.Series:
        """An unreadable cell is NaN. `as_shares` reads 12% as 0.12."""
        column = with_codes(Column(name, "number"), self.settings)
        column, values = column.fit(self.cells, self.settings.decimal, self.warnings)
        is_percent = as_shares and column.written and "%" in column.written.units
        return (values / 100).round(14) if is_percent else values  # 19.9 / 100 is just under 0.199.

    def is_in_percent(self, name: str) -> bool:
        cells = self.cells.frame[name]
        return is_text(cells) and bool(even_sample(cells).str.contains("%").any())

    def matrix(self, names: list[str], as_shares: bool = False) -> Array:
        """Return (rows, names)."""
        columns = [self.numbers(name, as_shares) for name in names]
        for name, values in zip(names, columns, strict=True):
            self.refuse(
                name, values.isna().to_numpy(), "is not a number", "Correct it, or leave the cell blank."
            )
        return np.column_stack(columns)

    def refuse(self, name: str, is_faulty: Array, fault: str, remedy: str) -> None:
        if is_faulty.any():
            line = self.cells.frame.index[int(is_faulty.argmax())]
            cell = str(self.cells.frame[name][line])
            raise InputError(f"{self.cells.place(line, name)}: the prediction {cell!r} {fault}. {remedy}")

    def in_sets(self, size: int, each: str) -> list[list[str]]:
        """Return the columns of each model, if one has so many, in the order in which they were named."""
        if len(self.names) % size:
            raise InputError(
                f"--predictions names {count(len(self.names), 'column')} ({listing(self.names)}), and each "
                f"model needs {size}: one for each {each}, from the lowest."
            )
        return [self.names[start : start + size] for start in range(0, len(self.names), size)]
