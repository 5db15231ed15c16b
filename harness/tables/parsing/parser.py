"""Turns new rows into model features, exactly as the training table was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.resources import usable_cores
from harness.base.settings import FEATURE_ROLES, Dialect
from harness.base.usercode import Code
from harness.tables.files.cells import Cells, Expected, as_text, table_of
from harness.tables.files.frames import from_bytes, to_bytes
from harness.tables.files.subtotals import find_subtotals
from harness.tables.parsing import schema
from harness.tables.parsing.derive import derive
from harness.tables.parsing.roles import cast
from harness.tables.typed.columns import Column

Result = TypeVar("Result")


@dataclass(frozen=True)
class ColumnWarning:
    column: str | None  # None if it is about the whole table.
    text: str


@dataclass(frozen=True)
class ParsedRows:
    """New rows at each step of their reading. All but `features` are indexed by their line in the source."""

    cells: Cells
    raw: pd.DataFrame  # The typed columns.
    derived: pd.DataFrame  # The same, after the features file.
    features: pd.DataFrame  # What the model takes.
    warnings: list[ColumnWarning]


@dataclass(frozen=True, repr=False)
class TableParser:
    target: str
    id: str | None
    columns: list[Column]  # What is parsed; never the target.
    dialect: Dialect

    features: Code | None = None
    checks: Code | None = None
    id_is_number: bool = False
    roles: dict[str, str] = field(default_factory=dict)  # The model's columns, in its order.
    # A made-up row that is appended for `derive`, because common pandas code fails on a lone blank row.
    example_rows: pd.DataFrame | None = None

    encoding: str | None = None
    separator: str | None = None
    converted: tuple[Column, ...] = ()  # Text that becomes numbers after `derive`.
    levels: dict[str, frozenset[str]] | None = None  # Of each feature that holds categories.
    target_column: Column | None = None  # Reads a regression's true values, where new rows have them.
    weight_column: Column | None = None  # The same for weights.
    other_targets: tuple[str, ...] = ()
    protected: tuple[Column, ...] = ()  # Read only to report by their groups.
    optional: tuple[str, ...] = ()  # No feature depends on them, though `derive` or the schema may name them.
    # `derive` gets these columns within their training range, where what it makes of them is monotone.
    bounds: tuple[tuple[str, float, float], ...] = ()
    has_subtotals: bool = False  # The training table had some. Among new rows, they are not scored.
    generated: tuple[str, ...] = ()  # The columns that come from related tables.

    reads_rows_together: ClassVar[bool] = False  # Or else a table may be read a batch at a time.

    def __repr__(self) -> str:
        return f"TableParser({len(self.roles)} features)"

    # Arrow's format outlasts an upgrade of pandas, so a run's parser does too.
    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {
            "example_rows": None if self.example_rows is None else to_bytes(self.example_rows)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, example_rows=state["example_rows"] and from_bytes(state["example_rows"]))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def needed(self) -> list[str]:
        """The columns that new rows may need."""
        return [name for name in self.names if name not in self.optional]

    @property
    def expected(self) -> Expected:
        """What is known of a table of new rows."""
        numeric = [column.name for column in self.columns if column.kind in ("number", "date", "boolean")]
        names = [name for name in self.names if name not in self.generated]
        return Expected(names, True, self.encoding, self.separator, self.id, numeric)

    def ids(self, cells: Cells) -> pd.Series | None:
        name = self.id and cells.find(self.id)
        return as_text(cells.frame[name]).fillna("") if name else None

    # A forecast's parser overrides the next seven, since its rows are steps of series.

    def for_test_rows(self) -> "TableParser":
        """Return the parser that makes no use of the rows' target."""
        return self

    def with_made_columns(self, cells: Cells) -> Cells:
        return cells

    def row_keys(self, cells: Cells) -> pd.Series | None:
        """Return what the rows of two files are matched by."""
        return self.ids(cells)

    @property
    def key_columns(self) -> list[str]:
        """Those that tell the rows apart, if there is no id."""
        return []

    def labelled(self, table: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
        """Return a table of predictions, which starts with ids, with what else says whose they are."""
        return table

    @property
    def history_columns(self) -> list[str]:
        """Those that are read if new rows have them, and are not needed."""
        return []

    def example_request(self, cells: dict[str, Any]) -> dict[str, Any]:
        """Return a made-up row that the model can answer."""
        return cells

    def fit(
        self, cells: Cells, warnings: list[str], known: Mapping[str, Any]
    ) -> tuple["TableParser", pd.DataFrame]:
        """Return the parser that has learned how these training cells are written, and the typed columns.

        The columns whose arrays are `known` are fitted already.
        """
        fitted, found = self._each(
            Column.fit, [each for each in self.columns if each.name not in known], cells
        )
        warnings += [warning.text for warning in found]
        learned = {column.name: column for column, _ in fitted}
        arrays = {**known, **{column.name: values.array for column, values in fitted}}
        columns = [learned.get(column.name, column) for column in self.columns]
        # A column of whole numbers shows no decimal mark, but the rest of its file may.
        marks = {each.written.decimal for each in columns if each.written} - {None}
        for number, each in enumerate(columns if len(marks) == 1 else ()):
            if each.written and each.written.decimal not in marks:
                columns[number] = replace(each, written=replace(each.written, decimal=next(iter(marks))))
        parser = replace(self, columns=columns, encoding=cells.encoding, separator=cells.separator)
        table = pd.DataFrame({name: arrays[name] for name in self.names}, cells.frame.index, copy=False)
        schema.check_types(table, list(learned.values()), cells)
        return parser, self._with_id(table)

    def read(self, cells: Cells) -> ParsedRows:
        """Check, parse and derive new rows."""
        self._check(cells)
        if self.has_subtotals and (target := cells.find(self.target)):
            is_subtotal = cells.frame.index.isin(find_subtotals(cells.frame, target)[0])
            cells = replace(
                cells, frame=cells.frame.assign(**{target: cells.frame[target].mask(is_subtotal)})
            )
        present = [column for column in self.columns if cells.find(column.name)]
        values, warnings = self._each(Column.read, present, cells)
        by_name = {column.name: each for column, each in zip(present, values, strict=True)}
        raw = self._with_id(table_of(by_name, cells.frame.index))
        table, more = self.derived(raw, cells)
        self.check_exposure(table, cells)
        whole = [ColumnWarning(None, text) for text in cells.warnings]
        return ParsedRows(cells, raw, table, self.select(table), [*whole, *warnings, *more])

    def derived(self, raw: pd.DataFrame, cells: Cells) -> tuple[pd.DataFrame, list[ColumnWarning]]:
        """Return the typed columns after the features file, with times and ordered categories as numbers."""
        table = self._derived(raw, cells) if self.features else raw.copy(deep=False)
        values, warnings = self._each(Column.read, self.converted, replace(cells, frame=table))
        for column, each in zip(self.converted, values, strict=True):
            table[column.name] = each
        return table, warnings

    def check_exposure(self, table: pd.DataFrame, cells: Cells) -> None:
        for name in (name for name, role in self.roles.items() if role == "exposure"):
            if (faulty := ~(pd.to_numeric(table[name], errors="coerce") > 0)).any():
                place = cells.place(faulty.idxmax(), name)
                raise InputError(
                    f"{place}: every row needs an exposure above 0. Correct it, or remove the row."
                )

    def unseen_warnings(self, rows: ParsedRows) -> Iterator[ColumnWarning]:
        for name, values in self.unseen(rows.features):
            found = f"{count(len(values), 'row')}: {listing(map(repr, values.unique()), 3)}"
            yield ColumnWarning(
                name, f"{rows.cells.name}: in {name!r}, unseen categories are predicted as unknown ({found})."
            )

    def unseen(self, features: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
        """Yield each column that has categories which training lacks, with those cells."""
        for name, known in (self.levels or {}).items():
            if new := set(features[name].cat.categories.tolist()) - known:
                yield name, features[name][features[name].isin(new)]

    def _check(self, cells: Cells) -> None:
        if self.checks:
            unchecked = filter(None, map(cells.find, [self.target, *self.generated]))
            unlabelled = replace(cells, frame=cells.frame.drop(columns=list(unchecked)))
            written = schema.written_schema(self.checks)
            optional = [self.target, self.id or "", *self.other_targets, *self.optional]
            schema.check_written(unlabelled, written, self.dialect.decimal, optional, self.columns)
        schema.require_columns(cells, [name for name in self.names if name in self.roles])

    def _each(
        self,
        read: Callable[[Column, Cells, str | None, list[str]], Result],
        columns: Sequence[Column],
        cells: Cells,
    ) -> tuple[list[Result], list[ColumnWarning]]:
        def call(column: Column, messages: list[str]) -> Result:
            return read(column, cells, self.dialect.decimal, messages)

        messages: list[list[str]] = [[] for _ in columns]
        # Arrow converts without the interpreter's lock, so long columns gain from threads.
        is_long = len(cells.frame) > 100_000
        with ThreadPoolExecutor(usable_cores() if is_long else 1) as threads:
            results = list((threads.map if is_long else map)(call, columns, messages))
        by_column = zip(columns, messages, strict=True)
        return results, [ColumnWarning(column.name, text) for column, texts in by_column for text in texts]

    def _with_id(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.id_is_number and self.id in table:
            table[self.id] = pd.to_numeric(table[self.id], errors="coerce")
        return table

    def _derived(self, table: pd.DataFrame, cells: Cells) -> pd.DataFrame:
        assert self.features and self.example_rows is not None
        filled = {
            name: self.example_rows[name].reset_index(drop=True).reindex([0] * len(table)).array
            for name in self.optional
            if name in self.example_rows and name not in table
        }
        clipped = {name: table[name].clip(low, high) for name, low, high in self.bounds if name in table}
        given = table.assign(**filled, **clipped) if filled or clipped else table
        try:
            result = derive(self.features, pd.concat([given, self.example_rows[given.columns]]))
        except InputError:
            schema.require_columns(cells, self.needed)
            raise
        result = result.iloc[: len(table)]
        if filled or clipped:  # What `derive` only handed on is as it was given again.
            kept = {
                name: result[name].mask(result[name] == clipped[name], table[name])
                for name in clipped
                if name in result
            }
            result = result.assign(**kept).drop(columns=list(filled), errors="ignore")
        given_as_made = [name for name, role in self.roles.items() if role not in FEATURE_ROLES]
        if clipped and given_as_made:  # A prediction stays in proportion to its exposure, however large.
            unclipped = replace(self, bounds=())._derived(table, cells)
            result = result.assign(**{name: unclipped[name] for name in given_as_made})
        absent = [repr(name) for name in self.roles if name not in result]
        if absent:
            raise InputError(
                f"{self.features.path}: derive made no column {listing(absent)} for {cells.source}."
            )
        return result

    def select(self, table: pd.DataFrame, known: Mapping[str, Any] = {}) -> pd.DataFrame:
        columns = {
            name: known[name] if name in known else cast(table[name], role, name).array
            for name, role in self.roles.items()
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)
