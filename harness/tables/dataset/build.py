"""Builds the validated training table from a user's files and settings."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.settings import FEATURE_ROLES, ColumnSetting, DataSettings
from harness.base.usercode import Code
from harness.question.metrics import COST
from harness.tables.dataset import schema
from harness.tables.dataset.costs import cost_matrix
from harness.tables.dataset.derive import check_row_by_row, derive
from harness.tables.dataset.own_types import OwnTypes, own_types
from harness.tables.dataset.parser import TableParser
from harness.tables.dataset.roles import (
    MAX_CATEGORIES,
    Role,
    cast,
    infer_ids,
    infer_role,
    named_like_id,
    unread_numbers,
)
from harness.tables.dataset.scoring import implied_needs, stated_scorer, with_scorer
from harness.tables.dataset.target import Target, read_target
from harness.tables.files.cells import (
    TEXT,
    Cells,
    Expected,
    as_text,
    find_name,
    is_text,
    name_key,
    require_name,
    value_key,
)
from harness.tables.files.formats import read_table
from harness.tables.typed.columns import Column, converted_column, infer_column
from harness.tables.typed.number_cells import holds_numbers


@dataclass(frozen=True)
class Dataset:
    parser: TableParser
    target: Target
    header: list[str]
    raw: pd.DataFrame  # The parsed columns, before the features file.
    features: pd.DataFrame
    roles: dict[str, Role]  # Every column, used or not.
    weights: Array | None
    groups: Array | None
    times: Array | None
    warnings: list[str]
    notes: list[str]
    own_types: OwnTypes
    slices: pd.DataFrame  # The columns that --slices names, features or not.

    @property
    def y(self) -> Array:
        return np.asarray(self.target.values)


def load_dataset(
    settings: DataSettings, id_hints: list[str], wants_probabilities: bool, legacy: bool
) -> Dataset:
    """`id_hints` and `wants_probabilities` are what a sample submission tells about the id and the metric."""
    assert settings.train and settings.target
    scorer = stated_scorer(settings)
    cells = read_table(settings.train, settings.dialect, Expected([settings.target], legacy))
    warnings = list(cells.warnings)
    checks = Code.read(settings.checks) if settings.checks else None
    if checks:
        cells = _checked(cells, checks, settings, warnings)
    target_name = require_name(settings.target, cells.frame.columns, "the target", cells.source)
    target = read_target(
        cells, target_name, settings, warnings, wants_probabilities, implied_needs(scorer) if scorer else None
    )
    if blank := len(cells.frame) - len(target.values):
        line = cells.frame.index.difference(target.values.index)[0]
        cell = cells.frame[target_name][line]
        first = f"{cells.unit} {line}" + ("" if pd.isna(cell) else f", {cell!r}")
        warnings.append(f"Left out {count(blank, 'row')} with a blank target (first: {first}).")
        cells = replace(cells, frame=cells.frame.loc[target.values.index])

    fixed = _fixed_roles(cells, settings, target_name, id_hints)
    id_name = next((name for name, role in fixed.items() if role.name == "id"), None)
    features = Code.read(settings.features) if settings.features else None
    columns = _columns(cells, settings, fixed)
    ids = as_text(cells.frame[id_name]) if id_name and features else None
    id_is_number = ids is not None and bool(ids.str.fullmatch(r"(0|[1-9]\d{0,14})").all())
    parser, raw = TableParser(
        target_name, id_name, columns, settings.dialect, features, checks, {}, id_is_number, legacy=legacy
    ).fit(cells, warnings)
    table = raw
    if features:
        derived = derive(features, raw)
        check_row_by_row(features, raw, derived)
        if target_name in derived:
            raise InputError(f"{features.path}: derive makes a column named as the target. Rename it.")
        table = derived
        parser = replace(parser, example_rows=raw.loc[raw.count(axis=1).nlargest(5).index])

    parser, table = _converted(parser, table, cells, settings, fixed, warnings)
    roles = _all_roles(cells, table, parser, settings, fixed)
    used = {
        name: roles[name].name for name in sorted(roles, key=name_key) if roles[name].name in FEATURE_ROLES
    }
    if not used:
        reasons = listing(f"{name} ({role.reason})" for name, role in roles.items() if name != target_name)
        raise InputError(
            f"{cells.source} has no column to predict from. Left out: {reasons or 'none'}. Add one."
        )
    own = own_types(cells, replace(parser, roles=used), table, roles)
    if not features:
        parser = replace(parser, columns=[column for column in parser.columns if column.name in used])
    converted = tuple(column for column in parser.converted if column.name in used)
    selected = replace(parser, roles=used).select(table)
    levels = {
        str(name): frozenset(values.cat.categories)
        for name, values in selected.select_dtypes("category").items()
    }
    parser = replace(parser, roles=used, converted=converted, levels=levels, target_column=target.column)
    warnings += unread_numbers(table, roles, cells.source)
    table = raw.assign(**table) if features else table
    special, slices = (
        _weights_groups_times(cells, table, settings),
        _slices(cells, table, selected, settings, target_name),
    )
    header = [name for name in cells.frame.columns if name not in cells.nameless]
    goal = replace(target.goal, weighted=special[0] is not None)
    if settings.cost is not None:
        goal = replace(goal, metric_name=COST, costs=cost_matrix(settings.cost, goal))
    elif scorer:
        goal = with_scorer(goal, scorer, np.asarray(target.values), special[0], warnings)
        if not goal.scorer:
            cells.notes.append(
                f"The scorer gives the same values as {goal.metric_name}, and is computed as that."
            )
    return Dataset(
        parser,
        replace(target, goal=goal),
        header,
        raw,
        selected,
        roles,
        *special,
        warnings,
        cells.notes,
        own,
        slices,
    )


def _columns(cells: Cells, settings: DataSettings, fixed: dict[str, Role]) -> list[Column]:
    """What is parsed: not the target, and no dropped column unless something else needs it."""
    declared = _declared(cells, settings, list(cells.frame.columns), None)
    needed = [cells.find(name) for name in (settings.time_column, settings.weight) if name]
    sliced = [cells.find(name) for name in _named(settings.slices, list(cells.frame.columns))]
    columns = []
    for name in cells.frame.columns.difference(list(cells.nameless), sort=False):
        role = fixed[name].name if name in fixed else declared[name].role if name in declared else ""
        if role == "id" and name not in needed:
            columns.append(Column(name, "verbatim"))
        elif role != "target" and (role != "drop" or settings.features or name in needed + sliced):
            columns.append(infer_column(cells, name, declared.get(name), cells.notes))
    return columns


def _converted(
    parser: TableParser,
    table: pd.DataFrame,
    cells: Cells,
    settings: DataSettings,
    fixed: dict[str, Role],
    warnings: list[str],
) -> tuple[TableParser, pd.DataFrame]:
    """Returns the parser and the table, with times and ordered categories as numbers."""
    declared, columns, table = (
        _declared(cells, settings, list(table.columns), None),
        list[Column](),
        table.copy(deep=False),
    )
    for name in sorted(set(map(str, table.select_dtypes(TEXT))) - fixed.keys()):
        role = declared[name].implied_role if name in declared else None
        if column := converted_column(cells, name, table[name], role):
            column, table[name] = column.fit(replace(cells, frame=table[[name]]), settings.decimal, warnings)
            columns.append(column)
    return replace(parser, converted=tuple(columns)), table


def _checked(cells: Cells, checks: Code, settings: DataSettings, warnings: list[str]) -> Cells:
    """Returns the cells under the schema's spelling, once they have passed it."""
    written = schema.written_schema(checks)
    declared = schema.declared_columns(cells, written)
    found = {cells.find(name): name for name in declared if cells.find(name)}
    if len(found) < sum(column.required for column in declared.values()) / 2:
        raise InputError(
            f"{cells.source} does not have the columns of "
            f"{Path(checks.path).name} ({listing(written.columns, 4)}). For a "
            "table of your own, pass --target with the column to predict; this one has "
            f"{listing(cells.frame.columns, 20)}."
        )
    schema.check_written(cells, written, settings.decimal)
    if schema.alters_table(written):
        warnings.append(
            f"{Path(checks.path).name} only checks the table: its parsers and defaults change no cell, and "
            "no row is dropped. Make such changes in a features file."
        )
    named = [
        settings.target,
        settings.id,
        settings.group,
        settings.weight,
        settings.time_column,
        *settings.drop,
        *_named(settings.slices, list(cells.frame.columns)),
    ]
    kept = {cells.find(name) for name in [*named, *settings.columns] if name}
    extra = [name for name in cells.frame.columns if name not in found and name not in kept]
    extra = extra if written.strict == "filter" or cells.legacy else []
    if extra:
        cells.notes.append(
            f"Ignored {count(len(extra), 'extra column')}, not in the schema: {listing(extra)}."
        )
    frame = cells.frame.drop(columns=extra).rename(columns=found)
    categories = {found.get(name, name): levels for name, levels in cells.categories.items()}
    for name in found.values() if not cells.legacy else ():
        dtype = str(declared[name].dtype)
        if dtype == "category" or (dtype.startswith("str") and holds_numbers(as_text(frame[name]))):
            categories.setdefault(name, None)
    nameless = tuple(name for name in cells.nameless if name in frame)
    return replace(cells, frame=frame, nameless=nameless, categories=categories)


def _fixed_roles(cells: Cells, settings: DataSettings, target: str, id_hints: list[str]) -> dict[str, Role]:
    """The roles that are settled before any feature column is parsed."""
    names = list(cells.frame.columns)
    fixed = {target: Role("target", "named as the target")}
    for number, name in enumerate(cells.nameless):
        is_index = name == names[number]
        fixed[name] = Role("drop", "no header: a saved row index" if is_index else "no header")
    if group := settings.group and cells.find(settings.group):
        fixed.setdefault(group, Role("group", "named by --group"))
    taken = {cells.find(name) for name in (settings.weight, settings.time_column, *settings.columns) if name}
    ids = infer_ids(cells, [name for name in names if name not in fixed and name not in taken])
    hinted = [name for name in map(cells.find, id_hints) if name and name != target]
    if settings.id or hinted:
        first = require_name(settings.id or hinted[0], names, "the id", cells.source)
        ids.pop(first, None)
        ids = {first: "named as the id" if settings.id else "the sample submission's id"} | ids
    if target in ids:
        raise InputError(f"{target!r} is named as both the target and the id. Name another --id.")
    for number, (name, reason) in enumerate(ids.items()):
        fixed[name] = Role("drop" if number else "id", reason)
    return fixed


def _named(items: list[str], names: list[str]) -> list[str]:
    """A comma separates names, unless the whole is a column's name."""
    parts = (part for item in items for part in ([item] if find_name(item, names) else item.split(",")))
    return [part for part in parts if part.strip()]


def _slices(
    cells: Cells, table: pd.DataFrame, features: pd.DataFrame, settings: DataSettings, target: str
) -> pd.DataFrame:
    columns, names = {}, [*map(str, table), target]
    for stated in _named(settings.slices, names):
        if (name := require_name(stated, names, "a column for --slices", cells.source)) == target:
            raise InputError(
                f"--slices names the target {name!r}, whose levels always look biased. Name another."
            )
        values = table[name].reset_index(drop=True)
        is_code = name in cells.categories or named_like_id(name) or name == cells.find(settings.group or "")
        columns[name] = features.get(
            name, cast(values, "categorical", name) if is_text(values) or is_code else values
        )
    return pd.DataFrame(columns)


def _declared(
    cells: Cells, settings: DataSettings, names: list[str], source: str | None
) -> dict[str, ColumnSetting]:
    """Declared columns by their real name. If `source` is given, an unknown name is an error."""
    declared = {
        name: ColumnSetting(
            role="high_cardinality" if cells.frame[name].nunique() > MAX_CATEGORIES else "categorical"
        )
        for name, levels in cells.categories.items()
        if levels is None and name in names
    }
    for name, setting in [
        *settings.columns.items(),
        *((name, None) for name in _named(settings.drop, names)),
    ]:
        purpose = "a column in the dataset file" if setting else "a column to drop"
        found = require_name(name, names, purpose, source) if source else find_name(name, names)
        if found:
            earlier = declared.get(found, ColumnSetting(role="drop"))
            declared[found] = setting or earlier.model_copy(update={"role": "drop"})
    return declared


def _all_roles(
    cells: Cells, table: pd.DataFrame, parser: TableParser, settings: DataSettings, fixed: dict[str, Role]
) -> dict[str, Role]:
    names = list(dict.fromkeys([*cells.frame.columns, *table.columns]))
    declared = _declared(cells, settings, names, cells.source)
    fixed = dict(fixed)
    for flag in ("group", "weight", "time_column"):
        if stated := getattr(settings, flag):
            name = require_name(stated, names, f"the {flag.replace('_', ' ')}", cells.source)
            if name == parser.target:
                raise InputError(
                    f"The target {name!r} cannot also be the {flag.replace('_', ' ')}. Name another."
                )
            if flag != "time_column":
                fixed.setdefault(name, Role(flag, f"named by --{flag}"))
    booleans = {column.name for column in parser.columns if column.kind == "boolean"}
    converted = {column.name: column.kind for column in parser.converted}
    roles = {}
    for name in names:
        if name in fixed:
            roles[name] = fixed[name]
        elif name in declared and (name in table or declared[name].role == "drop"):
            role = declared[name].implied_role
            roles[name] = Role(role, "declared in order" if declared[name].ordered else "declared")
        elif converted.get(name) == "ordered":
            roles[name] = Role("discrete", "declared in order")
        elif converted.get(name) == "duration" and table[name].nunique() > 1:
            roles[name] = Role("continuous", "times, in days")
        elif name not in table:
            roles[name] = Role("drop", "removed by the features file")
        else:
            roles[name] = infer_role(name, table[name], name in booleans, cells.legacy)
    return roles


def _weights_groups_times(
    cells: Cells, table: pd.DataFrame, settings: DataSettings
) -> tuple[Array | None, Array | None, Array | None]:
    """The weights, the groups and the order in time."""

    def column(stated: str, must_be: str, numeric: bool) -> pd.Series:
        name = require_name(stated, table.columns, must_be, cells.source)
        values = table[name]
        bad = values.isna() | (numeric and is_text(values))
        if stated == settings.weight and not is_text(values):
            bad |= (values < 0) | (values.sum() == 0)
        if bad.any():
            raise InputError(
                f"{cells.place(bad.idxmax(), name)}: every row needs {must_be}. Correct it, or remove the "
                "row."
            )
        return values

    weights = groups = times = None
    if settings.weight:
        weights = column(settings.weight, "a weight of 0 or more, not all 0", True).to_numpy(float)
    if settings.group:
        name = cells.find(settings.group)
        values = column(settings.group, "a group", False)
        # Long numeric ids lose digits as floats, so the cells themselves decide where they can.
        codes, distinct = pd.factorize(
            as_text(cells.frame[name] if name and not settings.features else values)
        )
        groups = pd.factorize(np.array([value_key(group) for group in distinct.tolist()], dtype=object))[0][
            codes
        ]
    if settings.time_column:
        times = pd.factorize(column(settings.time_column, "a date or a number", True), sort=True)[0]
    return weights, groups, times
