"""Builds the validated training table from a user's files and settings, a step at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.settings import FEATURE_ROLES, INPUT_ROLES, DataSettings, Settings
from harness.base.usercode import Code
from harness.question.scorers import Scorer
from harness.question.truth import Goal, Truth
from harness.tables.dataset.assigning import all_roles, fixed_roles
from harness.tables.dataset.checked import checked_cells
from harness.tables.dataset.choosing import choose, implied, is_forecast
from harness.tables.dataset.dataset import Dataset, Settled
from harness.tables.dataset.fitting_parser import Parsed, converted, parse
from harness.tables.dataset.restricting import constrained, protected_columns, without_protected
from harness.tables.dataset.target import Asked, Hints, Target, reader_of
from harness.tables.files.cells import Cells, is_text, name_key, named, require_name
from harness.tables.files.subtotals import find_subtotals
from harness.tables.parsing.example import CANDIDATES
from harness.tables.parsing.metadata import read_metadata, weights_of
from harness.tables.parsing.own_types import own_types
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import Role, cast, named_like_id, unread_numbers
from harness.tables.parsing.withholding import sendable_parser
from harness.tables.typed.columns import Column

_PART, _NOTHING = Role("target", "a part of the target"), Settled()


def load_dataset(cells: Cells, settings: Settings, hints: Hints, settled: Settled = _NOTHING) -> Dataset:
    """The notes and warnings about `settled` columns are not given again."""
    settings, scorer = implied(settings)
    assert settings.target
    cells = replace(cells, notes=list(cells.notes))
    warnings = list(cells.warnings)
    if settings.subtotals and cells.find(settings.target):
        lines = find_subtotals(cells.frame, cells.find(settings.target) or "")[0]
        cells = replace(cells, frame=cells.frame.drop(index=lines))
    checks = Code.read(settings.checks) if settings.checks else None
    if checks:
        cells = checked_cells(cells, checks, settings, warnings)
    name = require_name(settings.target, cells.frame.columns, "the target", cells.source)
    others = [
        require_name(each, cells.frame.columns, "a target", cells.source) for each in settings.other_targets
    ]
    if others:
        cells = replace(cells, frame=cells.frame.drop(columns=others))

    def parsed_rows(rows: Cells, parts: Sequence[str] = ()) -> Parsed:
        known = settled.for_rows(rows.frame.index)
        fixed = fixed_roles(rows, settings, name, hints.ids, known.roles) | dict.fromkeys(parts, _PART)
        return parse(rows, settings, name, fixed, checks, known)

    # Weights can come from the features file, so finding the rows of weight 0 takes a first parsing.
    parsed, weightless = None, cells.frame.index[:0]
    if settings.weight and cells.frame[name].count():
        parsed = parsed_rows(replace(cells, frame=cells.frame[cells.frame[name].notna()]))
        weights = weights_of(settings.weight, parsed.parser, parsed.cells, parsed.derived)
        if weights is not None and 0 < (weights == 0).sum() < len(weights):
            weightless = weights.index[weights == 0]
            cells.notes.append(f"Left out {count(len(weightless), 'row')} of weight 0.")
            cells = replace(cells, frame=cells.frame.drop(index=weightless))
    asked, target = choose(cells, name, settings, scorer, hints, warnings)
    cells = _with_a_target(cells, name, target, cells.notes if is_forecast(settings) else warnings)
    parts = target.goal.objective.outcome_columns
    if parsed is None or parts or len(parsed.raw) != len(cells.frame):
        parsed = parsed_rows(cells, parts)
    cells.notes.extend(parsed.cells.notes)
    warnings += parsed.warnings
    data = _dataset(
        replace(parsed, cells=cells), target, settings, warnings, settled.for_rows(cells.frame.index)
    )
    return replace(
        data,
        parser=replace(
            sendable_parser(data.parser, data.roles),
            other_targets=tuple(others),
            has_subtotals=bool(settings.subtotals),
        ),
        target=replace(target, goal=_final_goal(data, asked, scorer)),
        numbers=np.arange(len(data.y)) + weightless.searchsorted(cells.frame.index)
        if len(weightless)
        else None,
    )


def _with_a_target(cells: Cells, name: str, target: Target, warnings: list[str]) -> Cells:
    blank = cells.frame.index.difference(target.values.index)
    if not len(blank):
        return cells
    cell = cells.frame[name][blank[0]]
    first = cells.line(blank[0]) + ("" if pd.isna(cell) else f", {str(cell)!r}")
    warnings.append(f"Left out {count(len(blank), 'row')} with a blank target (first: {first}).")
    return replace(cells, frame=cells.frame.loc[target.values.index])


def _final_goal(data: Dataset, asked: Asked, scorer: Scorer | None) -> Goal:
    """A scorer is tried with the rows' weights, and an exposure may come from the features file."""
    goal = replace(data.target.goal, weighted=bool(asked.settings.weight))
    if scorer:
        goal = reader_of(goal).under_scorer(scorer, Truth.plain(goal, data.y, data.metadata.weights), asked)
        if not goal.scorer:
            data.notes.append(
                f"The scorer gives the same values as {goal.metric_name}, and is computed as that."
            )
    return reader_of(goal).completed(asked, data.target.values, data.parser.roles)


def _dataset(
    parsed: Parsed, target: Target, settings: Settings, warnings: list[str], settled: Settled
) -> Dataset:
    """Give each column its role, and select the features."""
    cells = parsed.cells
    parser, table = converted(parsed, settings, warnings)
    roles = all_roles(cells, table, parser, settings, parsed.fixed)
    parser = _with_protected(parser, roles)
    roles = without_protected(parser, parsed.raw, roles, warnings)
    parser, roles, constraints = constrained(parser, parsed.raw, roles, settings, cells.source, warnings)
    used = {name: roles[name].name for name in sorted(roles, key=name_key) if roles[name].name in INPUT_ROLES}
    if set(used.values()).isdisjoint(FEATURE_ROLES):
        reasons = listing(f"{name} ({role.reason})" for name, role in roles.items() if name != parser.target)
        raise InputError(
            f"{cells.source} has no column to predict from. Left out: {reasons or 'none'}. Add one."
        )
    parser = replace(parser, roles=used)
    parser.check_exposure(table, cells)
    types = own_types(cells, parser, table, roles, settled.own_types)
    features = parser.select(table, settled.features)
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
    return Dataset(
        parser=parser,
        target=target,
        header=[name for name in cells.frame.columns if name not in (*cells.nameless, *cells.summaries)],
        raw=parsed.raw,
        features=features,
        roles=roles,
        metadata=read_metadata(cells, table, features, settings),
        warnings=warnings,
        notes=cells.notes,
        own_types=types,
        slices=_slices(cells, table, features, settings, parser.target),
        protected=protected_columns(parser, cells, table).reset_index(drop=True),
        constraints=constraints,
        first_cells=replace(cells, frame=cells.frame.take(np.arange(min(CANDIDATES, len(cells.frame))))),
        candidates=_candidates(cells, used, settings),
        opened_files=parsed.opened_files,
    )


def _candidates(cells: Cells, used: dict[str, str], settings: DataSettings) -> list[str]:
    """A summary that the user names is a feature in any case."""
    stated = [
        *settings.keep,
        *settings.slices,
        *settings.monotone,
        *settings.columns,
        settings.exposure or "",
    ]
    kept = set(map(cells.find, named(stated, list(cells.summaries))))
    return [name for name in cells.summaries if name in used and name not in kept]


def _with_protected(parser: TableParser, roles: dict[str, Role]) -> TableParser:
    columns = {column.name: column for column in parser.columns}
    names = tuple(name for name, role in roles.items() if role.name == "protected")
    return replace(
        parser, protected=tuple(columns.get(name, Column(name, "text")) for name in names), optional=names
    )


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
