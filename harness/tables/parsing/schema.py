"""Checks raw cells against a pandera schema: a written one, or one inferred from the training table."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaErrors

from harness.base.errors import InputError, count, listing
from harness.base.settings import ColumnSetting
from harness.base.usercode import Code
from harness.tables.files.cells import Cells, as_text, value_key
from harness.tables.typed.columns import Column, infer_column

Faults = dict[tuple[int, str], str]  # By line and column; 0 and "" stand for all of them.
_MAX_FAULTS = 50
_RULES = {
    "not_nullable": "is blank, but must be filled",
    "field_uniqueness": "appears twice, but must be unique",
    "multiple_fields_uniqueness": "repeats another row's values in the schema's `unique` columns",
}
_TYPES: dict[str, Any] = {"text": str, "verbatim": str, "date": "datetime64[us]"}
_KINDS = {"u?int|float|decimal": "number", "date": "date", "bool": "boolean", "timedelta": "duration"}


def written_schema(code: Code) -> pa.DataFrameSchema:
    schema = code.attribute("SCHEMA")
    if isinstance(schema, type) and issubclass(schema, pa.DataFrameModel):
        schema = schema.to_schema()
    if not isinstance(schema, pa.DataFrameSchema):
        raise InputError(f"{code.path}: SCHEMA must be a pandera DataFrameSchema or DataFrameModel.")
    return schema


def check_types(table: pd.DataFrame, columns: list[Column], cells: Cells) -> None:
    """Validate the parsed training table against the schema that its columns imply."""
    # A column that is floats, as it should be, cannot fail, and pandera takes long over thousands.
    floats = set(table.columns[table.dtypes == np.float64])
    types = {
        column.name: pa.Column(_TYPES.get(column.kind, float), nullable=True)
        for column in columns
        if column.kind in _TYPES or column.name not in floats
    }
    _refuse(_faults(table, pa.DataFrameSchema(types), False), cells)


def require_columns(cells: Cells, names: list[str]) -> None:
    absent = [repr(name) for name in names if cells.find(name) is None]
    if absent:
        raise InputError(
            f"{cells.source} lacks the column {listing(absent, 20)}. Its header has "
            f"{listing(cells.frame.columns, 20)}. Add what is missing, or correct the header."
        )


def declared_columns(cells: Cells, schema: pa.DataFrameSchema) -> dict[str, pa.Column]:
    """Return the schema's columns by name, with a pattern replaced by the names that it matches."""
    found: dict[str, pa.Column] = {}
    for key, declared in schema.columns.items():
        names = [name for name in cells.frame.columns if re.match(key, name)] if declared.regex else []
        found |= dict.fromkeys(names or [key], declared)
    return found


def alters_table(schema: pa.DataFrameSchema) -> bool:
    fills = (column.parsers or column.default is not None for column in schema.columns.values())
    return bool(schema.parsers or schema.drop_invalid_rows or schema.add_missing_columns or any(fills))


def check_written(
    cells: Cells,
    schema: pa.DataFrameSchema,
    decimal: str | None,
    optional: Sequence[str] = (),
    trained: Sequence[Column] = (),
) -> None:
    """Raise one error that lists every fault, each a single time. `trained` marks new rows."""
    declared, faults, table, rules = declared_columns(cells, schema), Faults(), {}, {}
    readings = {column.name: column for column in trained}
    for name, column in declared.items():
        if cells.find(name) is None:
            if name not in optional and column.required:
                faults[0, name] = "is missing from the header"
            continue
        dtype = str(schema.dtype or column.dtype).lower()
        table[name], unread = _typed(cells, name, dtype, column, decimal, readings.get(name))
        faults |= {(line, name): f"is not a valid {dtype.rstrip('0123456789')}" for line in unread.index}
        rules[name] = _uncoerced(column, dtype, table[name])
    known = {*map(cells.find, declared), *cells.nameless}
    for name in (name for name in cells.frame.columns if name not in known):
        if schema.strict is True:
            faults[0, name] = "is not in the schema, which is strict"
        elif schema.checks or schema.unique or schema.parsers:
            table[name] = _typed(cells, name, "none", pa.Column(), decimal, readings.get(name))[0]
    order = [list(cells.frame).index(cells.find(name)) for name in rules]
    if schema.ordered and order != sorted(order):
        faults[0, ""] = f"must have its columns in the order {listing(rules, 20)}"
    unique = schema.unique if set(np.ravel(schema.unique or [])) <= table.keys() else None
    uncoerced = pa.DataFrameSchema(
        rules, schema.checks, schema.parsers, unique=unique, report_duplicates="exclude_first"
    )
    _refuse(_faults(pd.DataFrame(table), uncoerced, bool(trained)) | faults, cells)


def _typed(
    cells: Cells, name: str, dtype: str, declared: pa.Column, decimal: str | None, trained: Column | None
) -> tuple[pd.Series, pd.Series]:
    """Return the values in the declared type, and the cells that are not of it."""
    kind = next((kind for pattern, kind in _KINDS.items() if re.match(pattern, dtype)), "text")
    allowed = [value for check in declared.checks for value in check.statistics.get("allowed_values", ())]
    column = Column(name, kind, levels={value_key(str(value)): str(value) for value in allowed})
    if dtype in ("none", "category"):
        setting = ColumnSetting(role="drop")  # With this role, ambiguous dates stay text.
        inferred = trained or infer_column(cells, str(cells.find(name)), setting, [])
        column = replace(inferred, name=name, levels=column.levels) if inferred.kind != "ordered" else column
    elif trained and trained.kind == kind != "text":
        column = trained
    values, unread, _ = column.parse(cells, decimal, [])
    if column.kind == "duration":
        values = pd.to_timedelta(values, unit="D").dt.round("us")
    elif column.kind == "boolean":
        values = values.astype("boolean")
    elif "int" in dtype and ((values % 1 == 0) & (values.abs() < 2**63)).all():
        values = values.astype("int64")
    return values, unread.iloc[:0] if dtype == "none" else unread


def _uncoerced(declared: pa.Column, dtype: str, values: pd.Series) -> pa.Column:
    """Cells are parsed here, never coerced by pandera, which would turn 1.7 into 1."""
    column = copy.copy(declared)
    column.dtype, column.coerce, column.regex, column.report_duplicates = None, False, False, "exclude_first"
    whole = re.match(r"u?int\d+", dtype)
    if whole and str(values.dtype) != whole[0]:
        ends = np.iinfo(whole[0])
        column.checks = [
            pa.Check(lambda values: values % 1 == 0, error="a whole number"),
            pa.Check.in_range(ends.min, ends.max, error=f"within the range of {whole[0]}"),
            *declared.checks,
        ]
    column.name = None
    return column


def _faults(table: pd.DataFrame, schema: pa.DataFrameSchema, new_rows: bool) -> Faults:
    faults = Faults()
    try:
        schema.validate(table, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for case in errors.failure_cases.to_dict("records"):
            line, check = 0 if pd.isna(case["index"]) else int(case["index"]), case["check"]
            if case["schema_context"] == "Column":
                faults.setdefault((line, case["column"]), _RULES.get(check, f"must be {check}"))
            elif line or not new_rows:  # New rows lack the target, and may come one at a time.
                faults.setdefault((line, ""), _RULES.get(check, f"fails the table-wide check {check}"))
    return faults


def _refuse(faults: Faults, cells: Cells) -> None:
    if not faults:
        return
    lines = []
    for (line, name), rule in sorted(faults.items())[:_MAX_FAULTS]:
        place = [
            text for text, known in ((f"{cells.unit} {line}", line), (f"column {name!r}", name)) if known
        ]
        value = line and name and as_text(cells.frame[cells.find(name)].loc[[line]]).fillna("").iloc[0]
        lines.append(f"  {', '.join(place) or 'the table'}: {repr(value) + ' ' if value else ''}{rule}")
    more = f"\n  and {len(faults) - _MAX_FAULTS:,} more" if len(faults) > _MAX_FAULTS else ""
    heading = f"{cells.source} has {count(len(faults), 'fault')}. Correct the file and run again.\n"
    raise InputError(heading + "\n".join(lines) + more)
