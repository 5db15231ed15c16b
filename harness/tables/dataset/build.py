"""Builds the validated training table from a user's files and settings."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.settings import INPUT_ROLES, ColumnSetting, DataSettings, Settings
from harness.base.usercode import Code
from harness.question.constraints import Constraints
from harness.question.metrics import COST
from harness.question.objective import Classes, Mean
from harness.question.rows import RowMetadata
from harness.tables.dataset import schema
from harness.tables.dataset.asked import check_pairing, check_values, with_implied_metric
from harness.tables.dataset.costs import with_costs
from harness.tables.dataset.derive import check_row_by_row, first_derive
from harness.tables.dataset.metadata import read_metadata, weights_of
from harness.tables.dataset.own_types import OwnTypes, own_types
from harness.tables.dataset.restricting import constrained, protected_columns, without_protected
from harness.tables.dataset.roles import (
    DECLARED,
    MAX_CATEGORIES,
    NAMELESS,
    SAVED_INDEX,
    Role,
    cast,
    infer_ids,
    infer_role,
    named_like_id,
    unread_numbers,
)
from harness.tables.dataset.scoring import (
    implied_needs,
    is_quadratic_kappa,
    labels_of,
    stated_scorer,
    with_scorer,
)
from harness.tables.dataset.table_parser import TableParser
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
)
from harness.tables.files.formats import read_table
from harness.tables.files.rules import Rules
from harness.tables.typed.columns import Column, converted_column, infer_column
from harness.tables.typed.number_cells import holds_numbers, plain_number_columns

_PROTECTED = Role("protected", "named by --protected")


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
    first_cells: pd.DataFrame  # One row as it was written.
    numbers: Array | None = None  # Each row's place among those with a target, if some of those weigh 0.

    @property
    def y(self) -> Array:
        return np.asarray(self.target.values)


def load_dataset(
    settings: Settings,
    id_hints: list[str],
    wants_probabilities: bool,
    rules: Rules,
    cells: Cells | None = None,
) -> Dataset:
    """`id_hints` and `wants_probabilities` are what a sample submission tells about the id and the metric."""
    scorer = stated_scorer(settings := with_implied_metric(settings))
    if scorer and rules.fits_asked_loss and is_quadratic_kappa(scorer):
        settings = settings.model_copy(
            update={"metric": "quadratic_kappa", "order": settings.order or labels_of(scorer)}
        )
        scorer = None
    assert settings.train and settings.target
    cells = cells or read_table(settings.train, settings.dialect, Expected([settings.target], rules))
    warnings = list(cells.warnings)
    checks = Code.read(settings.checks) if settings.checks else None
    if checks:
        cells = _checked(cells, checks, settings, warnings)
    name = require_name(settings.target, cells.frame.columns, "the target", cells.source)
    if others := [
        require_name(each, cells.frame.columns, "a target", cells.source) for each in settings.other_targets
    ]:
        cells = replace(cells, frame=cells.frame.drop(columns=others))
    parse = partial(_parse, settings=settings, target=name, id_hints=id_hints, checks=checks)

    # Weights can come from the features file, so finding the rows of weight 0 takes a first reading.
    parsed, weightless, has_target = None, cells.frame.index[:0], cells.frame[name].notna()
    if settings.weight and rules.drops_weightless_rows and has_target.any():
        parsed = parse(replace(cells, frame=cells.frame[has_target]))
        weights = weights_of(settings.weight, parsed.parser, parsed.cells, parsed.derived)
        if weights is not None and 0 < (weights == 0).sum() < len(weights):
            weightless = weights.index[weights == 0]
            cells.notes.append(f"Left out {count(len(weightless), 'row')} of weight 0.")
            cells = replace(cells, frame=cells.frame.drop(index=weightless))
    needs = implied_needs(scorer) if scorer else None
    target = read_target(cells, name, settings, warnings, wants_probabilities, needs)
    if blank := len(cells.frame) - len(target.values):
        line = cells.frame.index.difference(target.values.index)[0]
        cell = cells.frame[name][line]
        first = f"{cells.unit} {line}" + ("" if pd.isna(cell) else f", {cell!r}")
        warnings.append(f"Left out {count(blank, 'row')} with a blank target (first: {first}).")
        cells = replace(cells, frame=cells.frame.loc[target.values.index])
    if parsed is None or len(parsed.raw) != len(cells.frame):
        parsed = parse(cells)
    cells.notes.extend(parsed.cells.notes)
    warnings += parsed.warnings

    data = _dataset(cells, parsed, target, settings, warnings)
    goal = replace(target.goal, weighted=bool(settings.weight))
    if settings.exposure and isinstance(goal.objective, Mean):
        exposure = find_name(settings.exposure, data.parser.roles)
        goal = replace(goal, objective=replace(goal.objective, exposure=exposure))
    if settings.cost is not None and isinstance(goal.objective, Classes):
        goal = replace(goal, objective=with_costs(goal.objective, settings.cost), metric_name=COST)
    elif scorer:
        stated_positive = settings.positive is not None if rules.shares_positive_class else None
        goal = with_scorer(
            goal, scorer, data.y, data.metadata.weights, warnings, stated_positive, rules.format
        )
        if not goal.scorer:
            cells.notes.append(
                f"The scorer gives the same values as {goal.metric_name}, and is computed as that."
            )
    check_pairing(goal, settings)
    if settings.monotone and len(goal.objective.labels) > 2:
        raise InputError(
            f"--monotone is for a number or two classes, and {name!r} has {len(goal.objective.labels)} "
            "classes. Merge them into two or, if they are grades, pass --task regression."
        )
    check_values(goal, target.values, cells, name)
    numbers = np.arange(len(data.y)) + weightless.searchsorted(cells.frame.index) if len(weightless) else None
    parser = replace(data.parser, other_targets=tuple(others))
    return replace(data, parser=parser, target=replace(target, goal=goal), numbers=numbers)


@dataclass(frozen=True)
class _Parsed:
    cells: Cells  # With the notes of this parsing alone.
    parser: TableParser
    fixed: dict[str, Role]
    raw: pd.DataFrame
    derived: pd.DataFrame
    warnings: list[str]


def _parse(
    cells: Cells, settings: DataSettings, target: str, id_hints: list[str], checks: Code | None
) -> _Parsed:
    """Learn how the columns are written, and run the features file."""
    cells, warnings = replace(cells, notes=[]), list[str]()
    fixed = _fixed_roles(cells, settings, target, id_hints)
    id_name = next((name for name, role in fixed.items() if role.name == "id"), None)
    features = Code.read(settings.features) if settings.features else None
    columns = _columns(cells, settings, fixed)
    ids = as_text(cells.frame[id_name]) if id_name and features else None
    id_is_number = ids is not None and bool(ids.str.fullmatch(r"(0|[1-9]\d{0,14})").all())
    parser = TableParser(
        target, id_name, columns, settings.dialect, cells.rules, features, checks, id_is_number
    )
    parser, raw = parser.fit(cells, warnings)
    derived = raw
    if features:
        features, derived = first_derive(features, raw, cells.notes)
        check_row_by_row(features, raw, derived)
        if target in derived:
            raise InputError(f"{features.path}: derive makes a column named as the target. Rename it.")
        parser = replace(parser, features=features, example_rows=raw.loc[raw.count(axis=1).nlargest(5).index])
    return _Parsed(cells, parser, fixed, raw, derived, warnings)


def _dataset(
    cells: Cells, parsed: _Parsed, target: Target, settings: DataSettings, warnings: list[str]
) -> Dataset:
    """Give each column its role, and select the features."""
    parser, table = _converted(parsed.parser, parsed.derived, cells, settings, parsed.fixed, warnings)
    roles = _all_roles(cells, table, parser, settings, parsed.fixed)
    parser = _with_protected(parser, roles)
    roles = without_protected(parser, parsed.raw, roles, warnings)
    parser, roles, constraints = constrained(parser, parsed.raw, roles, settings, cells.source, warnings)
    used = {name: roles[name].name for name in sorted(roles, key=name_key) if roles[name].name in INPUT_ROLES}
    if set(used.values()) <= {"exposure"}:
        reasons = listing(f"{name} ({role.reason})" for name, role in roles.items() if name != parser.target)
        raise InputError(
            f"{cells.source} has no column to predict from. Left out: {reasons or 'none'}. Add one."
        )
    parser = replace(parser, roles=used)
    parser.check_exposure(table, cells)
    own, features = own_types(cells, parser, table, roles), parser.select(table)
    parser = replace(
        parser,
        columns=[column for column in parser.columns if parser.features or column.name in used],
        converted=tuple(column for column in parser.converted if column.name in used),
        levels={
            str(n): frozenset(values.cat.categories)
            for n, values in features.select_dtypes("category").items()
        },
        target_column=target.column,
        weight_column=next((each for each in parser.columns if roles[each.name].name == "weight"), None),
    )
    warnings += unread_numbers(table, roles, cells.name)
    table = parsed.raw.assign(**table) if parser.features else table
    metadata = read_metadata(cells, table, settings)
    slices = _slices(cells, table, features, settings, parser.target)
    header = [name for name in cells.frame.columns if name not in cells.nameless]
    protected = protected_columns(parser, cells, table).reset_index(drop=True)
    parts = metadata, warnings, cells.notes, own, slices, protected, constraints, cells.frame.iloc[:1].copy()
    return Dataset(parser, target, header, parsed.raw, features, roles, *parts)


def _with_protected(parser: TableParser, roles: dict[str, Role]) -> TableParser:
    columns = {column.name: column for column in parser.columns}
    names = tuple(name for name, role in roles.items() if role.name == "protected")
    return replace(
        parser, protected=tuple(columns.get(name, Column(name, "text")) for name in names), optional=names
    )


def _columns(cells: Cells, settings: DataSettings, fixed: dict[str, Role]) -> list[Column]:
    """What is parsed: not the target, and no dropped column unless something else needs it."""
    declared = _declared(cells, settings, list(cells.frame.columns), None)
    needed = [cells.find(name) for name in (settings.time_column, settings.weight, settings.exposure) if name]
    sliced = [cells.find(name) for name in named(settings.slices, list(cells.frame.columns))]
    columns, plain = [], plain_number_columns(cells.frame)
    for name in cells.frame.columns.difference(list(cells.nameless), sort=False):
        role = fixed[name].name if name in fixed else declared[name].role if name in declared else ""
        if role == "id" and name not in needed:
            columns.append(Column(name, "verbatim"))
        elif role != "target" and (role != "drop" or settings.features or name in needed + sliced):
            if name in plain and name not in declared:
                columns.append(Column(name, "number"))
            else:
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
    """Return the parser and the table, with times and ordered categories as numbers."""
    declared = _declared(cells, settings, list(table.columns), None)
    columns = list[Column]()
    table = table.copy(deep=False)
    for name in sorted(set(map(str, table.select_dtypes(TEXT))) - fixed.keys()):
        role = declared[name].implied_role if name in declared else None
        if column := converted_column(cells, name, table[name], role):
            column, table[name] = column.fit(replace(cells, frame=table[[name]]), settings.decimal, warnings)
            columns.append(column)
    return replace(parser, converted=tuple(columns)), table


def _checked(cells: Cells, checks: Code, settings: Settings, warnings: list[str]) -> Cells:
    """Return the cells under the schema's spelling, once they have passed it."""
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
    mentioned = [
        settings.target,
        settings.id,
        settings.group,
        settings.weight,
        settings.time_column,
        settings.exposure,
        *settings.drop,
        *settings.other_targets,
        *named([*settings.slices, *settings.protected], list(cells.frame.columns)),
    ]
    kept = {cells.find(name) for name in [*mentioned, *settings.columns] if name}
    extra = [name for name in cells.frame.columns if name not in found and name not in kept]
    extra = extra if written.strict == "filter" or not cells.rules.applies_whole_schema else []
    if extra:
        cells.notes.append(
            f"Ignored {count(len(extra), 'extra column')}, not in the schema: {listing(extra)}."
        )
    frame = cells.frame.drop(columns=extra).rename(columns=found)
    categories = {found.get(name, name): levels for name, levels in cells.categories.items()}
    for name in found.values() if cells.rules.applies_whole_schema else ():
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
        fixed[name] = SAVED_INDEX if name == names[number] else NAMELESS
    if group := settings.group and cells.find(settings.group):
        fixed.setdefault(group, Role("group", "named by --group"))
    for name in filter(None, map(cells.find, named(settings.protected, names))):
        fixed.setdefault(name, _PROTECTED)
    taken = {
        cells.find(name)
        for name in (settings.weight, settings.time_column, settings.exposure, *settings.columns)
        if name
    }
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


def named(items: list[str], names: list[str]) -> list[str]:
    """A comma separates names, unless the whole is a column's name."""
    parts = (part for item in items for part in ([item] if find_name(item, names) else item.split(",")))
    return [part for part in parts if part.strip()]


def _slices(
    cells: Cells, table: pd.DataFrame, features: pd.DataFrame, settings: DataSettings, target: str
) -> pd.DataFrame:
    columns, names = {}, [*map(str, table), target]
    for stated in named(settings.slices, names):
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
        *((name, None) for name in named(settings.drop, names)),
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
    for flag in ("exposure", "group", "weight", "time_column"):
        if stated := getattr(settings, flag):
            name = require_name(stated, names, f"the {flag.replace('_', ' ')}", cells.source)
            if name == parser.target:
                raise InputError(
                    f"The target {name!r} cannot also be the {flag.replace('_', ' ')}. Name another."
                )
            if flag != "time_column":
                fixed.setdefault(name, Role(flag, f"named by --{flag}"))
    for stated in named(settings.protected, names):
        if (name := require_name(stated, names, "a protected column", cells.source)) == parser.target:
            raise InputError(f"The target {name!r} cannot also be protected. Name another column.")
        fixed[name] = _PROTECTED
    booleans = {column.name for column in parser.columns if column.kind == "boolean"}
    converted = {column.name: column.kind for column in parser.converted}
    roles = {}
    for name in names:
        if name in fixed:
            roles[name] = fixed[name]
        elif name in declared and (name in table or declared[name].role == "drop"):
            role = declared[name].implied_role
            roles[name] = Role(role, "declared in order" if declared[name].ordered else DECLARED)
        elif converted.get(name) == "ordered":
            roles[name] = Role("discrete", "declared in order")
        elif converted.get(name) == "duration" and table[name].nunique() > 1:
            roles[name] = Role("continuous", "times, in days")
        elif name not in table:
            roles[name] = Role("drop", "removed by the features file")
        else:
            roles[name] = infer_role(name, table[name], name in booleans, cells.rules)
    return roles
