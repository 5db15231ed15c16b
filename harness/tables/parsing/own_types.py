"""The features' order and types as the user's table has them, for estimators that take the raw columns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from harness.base.settings import FEATURE_ROLES
from harness.tables.files.cells import TEXT, Cells, is_text
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import CONSTANT, EMPTY, Role

_SAMPLE = 50  # Cells that show whether whole numbers are written with decimals.


@dataclass(frozen=True)
class OwnType:
    kind: str  # "int64", "float64", "bool", "str", "datetime64[us]", or "ranks" for levels in order
    is_category: bool = False
    levels: list[Any] = field(default_factory=list)  # Of a category, or of ranks.
    constant: tuple[Any, ...] = ()  # The value of a column that is no feature because it never varies.

    def restored(self, values: pd.Series) -> pd.Series:
        """Return a feature in this type. Whole numbers and booleans with gaps are as pandas reads them."""
        if self.kind == "ranks":
            levels = pd.Categorical.from_codes(
                values.fillna(-1).astype(int), pd.Index(self.levels), ordered=True
            )
            values = pd.Series(levels, values.index)
            return values if self.is_category else _usual_text(values)
        if self.kind == "str":
            values = _usual_text(values).mask(values == "")
        elif self.kind == "bool":
            values = values.astype(float).map({0: False, 1: True})
        elif self.kind in ("int64", "float64"):
            values = values.astype(float)
            values = values.astype("int64") if self.kind == "int64" and _are_whole(values) else values
        if not self.is_category:
            return values
        return values.where(values.isin(self.levels)).astype(pd.CategoricalDtype(self.levels))


OwnTypes = dict[str, OwnType]


def _usual_text(values: pd.Series) -> pd.Series:
    """Return text in the type that pandas reads it as."""
    return values.astype(TEXT).astype(pd.Series(["text"]).dtype)


def _are_whole(values: pd.Series) -> bool:
    numbers = values.to_numpy()
    return bool(((np.rint(numbers) == numbers) & (np.abs(numbers) < 2**53)).all())


def own_types(
    cells: Cells, parser: TableParser, table: pd.DataFrame, roles: dict[str, Role], known: OwnTypes
) -> OwnTypes:
    """`table` is parsed and derived. Its empty and constant columns count, since a pipeline may name them."""
    columns, types = {column.name: column for column in [*parser.columns, *parser.converted]}, {}
    for name in (
        name
        for name in map(str, table)
        if parser.roles.get(name) in FEATURE_ROLES or roles[name] in (EMPTY, CONSTANT)
    ):
        if name in known:
            types[name] = known[name]
            continue
        values, column = table[name], columns.get(name)
        if column and column.kind == "ordered" and values.dropna().isin(range(len(column.levels))).all():
            types[name] = OwnType("ranks", name in cells.categories, list(column.levels.values()))
            continue
        kind = "str" if is_text(values) else str(values.dtype)
        if kind == "float64" and column and column.kind == "boolean" and values.dropna().isin([0, 1]).all():
            kind = "bool"
        elif kind == "float64" and _are_whole(values.iloc[:_SAMPLE]) and _are_whole(values):
            written = cells.frame[name].iloc[:_SAMPLE].tolist() if name in cells.frame else []
            kind = kind if any(str(cell).endswith((".0", ".00")) for cell in written) else "int64"
        is_category = cells.typed and name in cells.categories
        levels = sorted(OwnType(kind).restored(values).dropna().unique().tolist()) if is_category else []
        types[name] = OwnType(kind, is_category, levels, () if name in parser.roles else (values.iloc[0],))
    return types
