"""Learns how the training table's columns are written, and runs the features file."""

from dataclasses import dataclass, replace

import pandas as pd

from harness.base.errors import InputError
from harness.base.settings import DataSettings
from harness.base.usercode import Code
from harness.tables.dataset.assigning import declared_columns
from harness.tables.dataset.dataset import Settled
from harness.tables.files.cells import TEXT, Cells, as_text, is_text, named, spellings
from harness.tables.parsing.derive import check_row_by_row, first_derive
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import Role
from harness.tables.typed.columns import Column, converted_column, infer_column, with_codes
from harness.tables.typed.dates import PERIODS, holds_periods
from harness.tables.typed.number_cells import plain_number_columns


@dataclass(frozen=True)
class Parsed:
    cells: Cells  # With the notes of this parsing alone.
    parser: TableParser
    fixed: dict[str, Role]
    raw: pd.DataFrame
    derived: pd.DataFrame
    warnings: list[str]
    opened_files: list[str]  # By the features file.


def parse(
    cells: Cells,
    settings: DataSettings,
    target: str,
    fixed: dict[str, Role],
    checks: Code | None,
    settled: Settled,
) -> Parsed:
    cells = replace(cells, notes=[])
    warnings: list[str] = []
    id_name = next((name for name, role in fixed.items() if role.name == "id"), None)
    features = Code.read(settings.features) if settings.features else None
    columns = _columns(cells, settings, fixed, settled)
    ids = as_text(cells.frame[id_name]) if id_name and features else None
    id_is_number = ids is not None and bool(ids.str.fullmatch(r"(0|[1-9]\d{0,14})").all())
    parser = TableParser(target, id_name, columns, settings.dialect, features, checks, id_is_number)
    parser = replace(parser, generated=tuple(cells.generated))
    parser, raw = parser.fit(cells, warnings, settled.raw)
    derived, opened = raw, list[str]()
    if features:
        features, derived, opened = first_derive(features, raw, cells.notes)
        check_row_by_row(features, raw, derived)
        if target in derived:
            raise InputError(f"{features.path}: derive makes a column named as the target. Rename it.")
        parser = replace(parser, features=features, example_rows=raw.loc[raw.count(axis=1).nlargest(5).index])
    return Parsed(cells, parser, fixed, raw, derived, warnings, opened)


def _columns(cells: Cells, settings: DataSettings, fixed: dict[str, Role], settled: Settled) -> list[Column]:
    """What is parsed: not the target, and no dropped column unless something else needs it."""
    declared = declared_columns(cells, settings, list(cells.frame.columns), None)
    needed = [cells.find(name) for name in (settings.time_column, settings.weight, settings.exposure) if name]
    sliced = [cells.find(name) for name in named(settings.slices, list(cells.frame.columns))]
    columns, plain = [], plain_number_columns(cells.frame.drop(columns=list(settled.columns)))
    for name in cells.frame.columns.difference(list(cells.nameless), sort=False):
        role = fixed[name].name if name in fixed else declared[name].role if name in declared else ""
        if name in settled.columns:
            columns.append(settled.columns[name])
        elif role == "id" and name not in needed:
            columns.append(Column(name, "verbatim"))
        elif name == cells.find(settings.time_column or "") and _holds_periods(cells.frame[name]):
            columns.append(Column(name, "date", PERIODS))
        elif role != "target" and (role != "drop" or settings.features or name in needed + sliced):
            is_summary = name in cells.summaries and name not in declared
            if is_summary and is_text(cells.frame[name]):
                columns.append(Column(name, "text", levels=spellings(cells.frame[name])[0]))
            elif is_summary or (name in plain and name not in declared):
                columns.append(Column(name, "number"))
            else:
                columns.append(infer_column(cells, name, declared.get(name), cells.notes))
    return [each if each.name in cells.summaries else with_codes(each, settings) for each in columns]


def _holds_periods(values: pd.Series) -> bool:
    return is_text(values) and holds_periods(values)


def converted(
    parsed: Parsed, settings: DataSettings, warnings: list[str]
) -> tuple[TableParser, pd.DataFrame]:
    """Return the parser and the derived table, with times and ordered categories as numbers."""
    cells, table = parsed.cells, parsed.derived.copy(deep=False)
    declared = declared_columns(cells, settings, list(table.columns), None)
    columns = []
    for name in sorted(set(map(str, table.select_dtypes(TEXT))) - parsed.fixed.keys()):
        role = declared[name].implied_role if name in declared else None
        if column := converted_column(cells, name, table[name], role):
            column, table[name] = column.fit(replace(cells, frame=table[[name]]), settings.decimal, warnings)
            columns.append(column)
    return replace(parsed.parser, converted=tuple(columns)), table
