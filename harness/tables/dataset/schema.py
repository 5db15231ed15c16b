"""Checks raw cells against a pandera schema: a written one, or one inferred from the training table."""

from typing import Any

import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaErrors

from harness.errors import InputError, count, listing
from harness.tables.files.cells import Cells, as_text, value_key
from harness.tables.typed.columns import Column
from harness.usercode import Code

_MAX_FAULTS = 50
_RULES = {
    "not_nullable": "is blank, but must be filled",
    "field_uniqueness": "appears twice, but must be unique",
}
_TYPES: dict[str, Any] = {"text": str, "verbatim": str, "date": "datetime64[us]"}


def written_schema(code: Code) -> pa.DataFrameSchema:
    schema = code.attribute("SCHEMA")
    if not isinstance(schema, pa.DataFrameSchema):
        raise InputError(f"{code.path}: SCHEMA must be a pandera DataFrameSchema.")
    return schema


def inferred_schema(columns: list[Column]) -> pa.DataFrameSchema:
    """Types only: new rows may have gaps, values and levels that training never saw."""
    return pa.DataFrameSchema({c.name: pa.Column(_TYPES.get(c.kind, float), nullable=True) for c in columns})


def require_columns(cells: Cells, names: list[str]) -> None:
    absent = [repr(name) for name in names if cells.find(name) is None]
    if absent:
        raise InputError(
            f"{cells.source} lacks the column {listing(absent, 20)}. Its header has "
            f"{listing(cells.frame.columns, 20)}. Add what is missing, or correct the header."
        )


def check_written(cells: Cells, schema: pa.DataFrameSchema, decimal: str | None, optional: list[str]) -> None:
    """Raises one error that lists every fault, each a single time."""
    faults: dict[tuple[int, str], str] = {}
    table = {}
    for name, declared in schema.columns.items():
        if cells.find(name) is None:
            if name not in optional and declared.required:
                faults[0, name] = "is missing from the header"
            continue
        table[name], unread = _reading(name, declared).parse(cells, decimal)
        faults |= {
            (line, name): f"is not a valid {str(declared.dtype).rstrip('0123456789')}"
            for line in unread.index
        }
    # Cells are parsed above, never coerced by pandera, which would turn 1.7 into 1.
    present = pa.DataFrameSchema({name: _uncoerced(schema.columns[name]) for name in table})
    validate(pd.DataFrame(table), present, cells, faults)


def _reading(name: str, declared: pa.Column) -> Column:
    kind = str(declared.dtype)
    if kind.lower().startswith(("int", "float")):
        return Column(name, "number")
    if kind.startswith(("date", "bool")):
        return Column(name, "date" if kind.startswith("date") else "boolean")
    allowed = [value for check in declared.checks for value in check.statistics.get("allowed_values", ())]
    return Column(name, "text", levels={value_key(str(value)): str(value) for value in allowed})


def _uncoerced(declared: pa.Column) -> pa.Column:
    whole = [pa.Check(lambda values: values % 1 == 0, error="a whole number")]
    checks = [*(whole if str(declared.dtype).lower().startswith("int") else []), *declared.checks]
    return pa.Column(
        None, checks, nullable=declared.nullable, unique=declared.unique, report_duplicates="exclude_first"
    )


def validate(
    table: pd.DataFrame, schema: pa.DataFrameSchema, cells: Cells, faults: dict[tuple[int, str], str]
) -> None:
    try:
        schema.validate(table, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for case in errors.failure_cases.to_dict("records"):
            line = 0 if pd.isna(case["index"]) else int(case["index"])
            faults.setdefault((line, case["column"]), _RULES.get(case["check"], f"must be {case['check']}"))
    if not faults:
        return
    lines = []
    for (line, name), rule in sorted(faults.items())[:_MAX_FAULTS]:
        value = as_text(cells.frame[cells.find(name)].loc[[line]]).fillna("").iloc[0] if line else ""
        place = f"{cells.unit} {line}, " if line else ""
        lines.append(f"  {place}column {name!r}: {repr(value) + ' ' if value else ''}{rule}")
    more = f"\n  and {len(faults) - _MAX_FAULTS:,} more" if len(faults) > _MAX_FAULTS else ""
    heading = f"{cells.source} has {count(len(faults), 'fault')}. Correct the file and run again.\n"
    raise InputError(heading + "\n".join(lines) + more)
