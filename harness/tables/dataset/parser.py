"""Turns new rows into model features, exactly as the training table was."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import pandas as pd

from harness.errors import InputError, listing
from harness.resources import usable_cores
from harness.settings import Dialect
from harness.tables.dataset import schema
from harness.tables.dataset.derive import derive
from harness.tables.dataset.roles import cast
from harness.tables.files.cells import Cells, as_text
from harness.tables.typed.columns import Column
from harness.usercode import Code


@dataclass(frozen=True, repr=False)
class TableParser:
    target: str
    id: str | None
    columns: list[Column]  # What is parsed; never the target.
    dialect: Dialect
    features: Code | None = None
    checks: Code | None = None
    roles: dict[str, str] = field(default_factory=dict)  # The model's columns, in its order.
    id_is_number: bool = False
    # Training rows that are appended for `derive`, because common pandas code fails on a lone blank row.
    example_rows: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"TableParser({len(self.roles)} features)"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def ids(self, cells: Cells) -> pd.Series | None:
        name = self.id and cells.find(self.id)
        return as_text(cells.frame[name]).fillna("") if name else None

    def parse(self, cells: Cells, warnings: list[str], training: bool = False) -> pd.DataFrame:
        """Returns the typed columns, indexed by their line in the source."""
        present = [column for column in self.columns if cells.find(column.name)]

        def read(column: Column) -> tuple[pd.Series, list[str]]:
            messages: list[str] = []
            return column.read(
                cells, self.dialect.decimal, messages, training and column.kind == "ordered"
            ), messages

        # Arrow converts without the interpreter's lock, so long columns gain from threads.
        with ThreadPoolExecutor(usable_cores() if len(cells.frame) > 100_000 else 1) as threads:
            results = list(threads.map(read, present))
        warnings += [warning for _, messages in results for warning in messages]
        values = {column.name: parsed for column, (parsed, _) in zip(present, results, strict=True)}
        table = pd.DataFrame(values, index=cells.frame.index, copy=False)
        schema.validate(table, schema.inferred_schema(present), cells, {})
        if self.id_is_number and self.id in table:
            table[self.id] = pd.to_numeric(table[self.id], errors="coerce")
        return table

    def read(self, cells: Cells, warnings: list[str]) -> pd.DataFrame:
        """Returns the features of new rows: checked, parsed, derived and in the model's order."""
        return self.features_of(self.validated(cells, warnings), cells)

    def validated(self, cells: Cells, warnings: list[str]) -> pd.DataFrame:
        if self.checks:
            unlabelled = replace(cells, frame=cells.frame.drop(columns=cells.find(self.target) or []))
            optional = [self.target, self.id or ""]
            schema.check_written(
                unlabelled, schema.written_schema(self.checks), self.dialect.decimal, optional
            )
        schema.require_columns(cells, [name for name in self.names if name in self.roles])
        return self.parse(cells, warnings)

    def features_of(self, table: pd.DataFrame, cells: Cells) -> pd.DataFrame:
        return self.select(self._derived(table, cells) if self.features else table)

    def _derived(self, table: pd.DataFrame, cells: Cells) -> pd.DataFrame:
        assert self.features and self.example_rows is not None
        try:
            result = derive(self.features, pd.concat([table, self.example_rows[table.columns]])).iloc[
                : len(table)
            ]
        except InputError:
            schema.require_columns(cells, self.names)
            raise
        absent = [repr(name) for name in self.roles if name not in result]
        if absent:
            raise InputError(
                f"{self.features.path}: derive made no column {listing(absent)} for {cells.source}."
            )
        return result

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        columns = {name: cast(table[name], role, name) for name, role in self.roles.items()}
        return pd.DataFrame(columns, copy=False).reset_index(drop=True)
