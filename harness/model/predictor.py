"""The one way from rows to predictions, for the command, Python and an exported model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.errors import InputError, describe
from harness.model.ranges import Ranges
from harness.question.kind import Objective
from harness.question.output import OutputFormat, free_name, row_header, side_by_side, with_id
from harness.tables.files.cells import find_name, name_key
from harness.tables.parsing.parser import TableParser


@dataclass(frozen=True)
class Predictor:
    pipeline: Pipeline  # From `ReadRows` to the blend of the members.
    ranges: Ranges | None = None  # With these, a table of predictions has `TARGET_low` and `TARGET_high`.

    @property
    def name(self) -> str:
        return str(self.pipeline[-1].name)

    @property
    def parser(self) -> TableParser:
        parser: TableParser = self.pipeline[0].parser
        return parser

    @property
    def objective(self) -> Objective:
        objective: Objective = self.pipeline[-1].objective
        return objective

    def reading_with(self, parser: TableParser) -> "Predictor":
        (name, first), *rest = self.pipeline.steps
        return replace(self, pipeline=Pipeline([(name, type(first)(parser, first.code)), *rest]))

    def values(self, features: pd.DataFrame) -> Array:
        """Return the predictions for parsed features, shaped as the objective has them."""
        try:
            matrix = features
            for _, step in self.pipeline.steps[1:-1]:
                matrix = step.transform(matrix)
            return np.asarray(self.pipeline[-1].values(matrix))
        except Exception as error:
            raise InputError(
                f"{self.name} failed on these rows: {describe(error)}. Try another --model."
            ) from error

    def answers(self, values: Array, threshold: float | None = None) -> Array:
        """Return the target's own labels, or numbers. `threshold` replaces the run's."""
        return self.objective.decode(self.objective.decide(values, self.threshold(threshold)))

    def threshold(self, given: float | None) -> float | None:
        return self.pipeline[-1].threshold if given is None else given

    def table(
        self,
        ids: pd.Series,
        features: pd.DataFrame,
        values: Array,
        threshold: float | None = None,
        as_written: bool = False,
    ) -> pd.DataFrame:
        """Return the columns of `predict`. With `as_written`, classes are text as the table spelt them."""
        columns = with_id(str(ids.name), self.objective.columns(self.parser.target))
        output = OutputFormat(columns, self.objective.labels if as_written else ())
        table = output.fill(self.objective, ids.array, values, self.threshold(threshold))
        if self.ranges:
            headers = [
                free_name(f"{self.parser.target}_{end}", table, "predicted") for end in ("low", "high")
            ]
            table[headers] = self.ranges.around(features, values)
        return self.parser.labelled(table, features)

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Answer a request to the exported model. Its ids come back with the type that they had."""
        self._refuse_garbled(rows)
        features = self.pipeline[0].transform(rows)
        values, id_name = self.values(features), self.parser.id
        if id_name and (found := find_name(id_name, map(str, rows.columns))):
            ids = rows.rename(columns=str)[found].rename(id_name)
        elif id_name and id_name == rows.index.name:
            return self.table(rows.index.to_series(), features, values)
        else:
            ids = pd.Series(1 + np.arange(len(rows)), name=row_header(self.parser.target))
        table = self.table(ids, features, values).set_axis(rows.index)
        if ids.hasnans:  # A server would write NaN, which is no JSON.
            table[ids.name] = ids.astype(object).where(ids.notna(), None).to_numpy()
        return table

    def _refuse_garbled(self, rows: pd.DataFrame) -> None:
        """Refuse what a server's own parsing has made unreadable, since a request sees no warning."""
        codes = {name_key(each.name) for each in self.parser.columns if each.kind in ("text", "verbatim")}
        codes.add(name_key(self.parser.id or ""))
        for name, values in rows.items():
            if values.dtype == object and any(isinstance(cell, list | dict | np.ndarray) for cell in values):
                raise InputError(
                    f"A cell of {name!r} holds a list or an object. Send the rows as dataframe_split or "
                    "dataframe_records, with one value in each cell."
                )
            if values.dtype.kind == "f" and name_key(str(name)) in codes and values.abs().max() >= 2**53:
                raise InputError(f"{name!r} holds long codes that lost digits as numbers. Send them as text.")


@dataclass(frozen=True)
class Predictors:
    """The exported model of several targets."""

    each: tuple[Predictor, ...]

    @property
    def parser(self) -> TableParser:
        """One that reads every column which any of them needs."""
        parsers = [predictor.parser for predictor in reversed(self.each)]
        columns = {column.name: column for parser in parsers for column in parser.columns}
        roles = {name: role for parser in parsers for name, role in parser.roles.items()}
        return replace(parsers[-1], columns=list(columns.values()), roles=roles)

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        tables = [predictor.predict(rows) for predictor in self.each]
        return side_by_side(tables, [predictor.parser.target for predictor in self.each])
