"""Applies --monotone, --protected and --max-columns to the table's columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.settings import FEATURE_ROLES, NUMBER_ROLES, DataSettings
from harness.question.constraints import Constraints
from harness.tables.dataset.lineage import dependents, directions, steps_of, swept
from harness.tables.files.cells import Cells, as_text, is_text, require_name, table_of
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import AGAINST_SIGN, Role, cast

_CHECKED_ROWS = 25


def without_protected(
    parser: TableParser, raw: pd.DataFrame, roles: dict[str, Role], warnings: list[str]
) -> dict[str, Role]:
    """Return the roles without the features that are made from a protected column."""
    roles = dict(roles)
    for name, made in dependents(
        parser.features, raw, [each.name for each in parser.protected if each.name in raw]
    ).items():
        if used := sorted(each for each in made if roles[each].name in FEATURE_ROLES):
            roles |= dict.fromkeys(used, Role("protected", f"made from {name}"))
            warnings.append(
                f"The features file makes {listing(map(repr, used))} from the protected column {name!r}, so "
                "that is left out too."
            )
    return roles


def protected_columns(parser: TableParser, cells: Cells, derived: pd.DataFrame) -> pd.DataFrame:
    """Return those that the rows have, as categories or numbers."""
    columns = {}
    for column in parser.protected:
        if found := cells.find(column.name):
            values = (
                as_text(cells.frame[found])
                if column.kind == "boolean"
                else column.parse(cells, parser.dialect.decimal, [])[0]
            )
        elif (values := derived.get(column.name, pd.Series())).empty:
            continue
        columns[column.name] = cast(values, "categorical", column.name) if is_text(values) else values
    return table_of(columns, cells.frame.index)


def constrained(
    parser: TableParser,
    raw: pd.DataFrame,
    roles: dict[str, Role],
    settings: DataSettings,
    source: str,
    warnings: list[str],
) -> tuple[TableParser, dict[str, Role], Constraints]:
    """A feature that is made from a monotone column is constrained too or, if it cannot be, left out."""
    stated = {
        require_name(name, roles, "a column for --monotone", source): 1 if sign == "+" else -1
        for name, sign in settings.monotone.items()
    }
    roles, wanted, bounds = dict(roles), dict[str, set[int]](), []
    made_from = dependents(parser.features, raw, [name for name in stated if name in raw])
    for name, sign in stated.items():
        _refuse_unordered(name, roles[name], raw)
        moves = dict.fromkeys(made_from.get(name, ()), 0) | {name: 1}
        if parser.features and name in raw and raw[name].dtype.kind == "f" and raw[name].count():
            moves |= directions(parser.features, raw, name) or {}
            bounds.append((name, float(raw[name].min()), float(raw[name].max())))
        for feature, direction in moves.items():
            wanted.setdefault(feature, set()).add(sign * direction)
        if not any(roles[feature].name in FEATURE_ROLES for feature in moves):
            warnings.append(f"--monotone names {name!r}, which no model reads ({roles[name].reason}).")
    signs = {}
    for feature in (name for name in roles if name in wanted and roles[name].name in FEATURE_ROLES):
        if roles[feature].name in NUMBER_ROLES and wanted[feature] in ({1}, {-1}):
            signs[feature] = wanted[feature].pop()
            continue
        roles[feature] = AGAINST_SIGN
    if unsafe := [repr(name) for name, role in roles.items() if role == AGAINST_SIGN]:
        warnings.append(
            f"Left out {listing(unsafe)}, which the features file makes from a column of --monotone. A model "
            "could use it to move against the constraint, since it does not move in one direction only."
        )
    limits = settings.model_dump(include={"readable", "max_columns", "max_size", "max_latency"})
    return replace(parser, bounds=tuple(bounds)), roles, Constraints(stated, signs, **limits)


def _refuse_unordered(name: str, role: Role, raw: pd.DataFrame) -> None:
    if role.name in NUMBER_ROLES or (
        role.name == "drop" and (name not in raw or raw[name].dtype.kind == "f")
    ):
        return
    remedy = "Leave it out of --monotone."
    if role.name in FEATURE_ROLES and role.name != "date":
        remedy = (
            'If its values have an order, declare it in `columns`, as in { ordered = ["low", "high"] } or '
            '"discrete".'
        )
    raise InputError(
        f"--monotone needs a feature of numbers, and {name!r} has the role {role.name}. {remedy}"
    )


@dataclass(frozen=True)
class Sweep:
    """Some rows' features as one column rises, from below its training range to above it."""

    column: str
    sign: int
    features: pd.DataFrame  # (rows * steps, features), a row's steps together.
    steps: int


def sweeps(
    parser: TableParser, raw: pd.DataFrame, features: pd.DataFrame, monotone: dict[str, int]
) -> list[Sweep]:
    rows, found = np.random.default_rng(1).permutation(len(raw))[:_CHECKED_ROWS], []
    for name, sign in monotone.items():
        is_derived = parser.features and name in raw and raw[name].dtype.kind == "f"
        table = raw if is_derived else features
        if name not in table or not table[name].count():
            continue
        steps = steps_of(table[name])
        steps = np.r_[steps[0] - np.ptp(steps), steps, steps[-1] + np.ptp(steps)]
        table = swept(table.iloc[rows], name, steps)
        if is_derived:
            table = parser.select(parser.derived(table, Cells(table, f"a sweep of {name!r}"))[0])
        found.append(Sweep(name, sign, table, len(steps)))
    return found


def sources_of(parser: TableParser, raw: pd.DataFrame) -> dict[str, frozenset[str]]:
    """Return, for each feature, the table's columns that it is made from."""
    made_from = dependents(parser.features, raw, map(str, raw.columns))
    found: dict[str, set[str]] = {feature: set() for feature in parser.roles}
    for name, made in made_from.items():
        for feature in made & found.keys():
            found[feature].add(name)
    return {feature: frozenset(names) for feature, names in found.items()}


def narrowed(parser: TableParser, chosen: list[str], sources: dict[str, frozenset[str]]) -> TableParser:
    """Return the parser that gives these features only, and needs only their columns."""
    needed = set[str]().union(*(sources[name] for name in chosen))
    return replace(
        parser,
        roles={name: role for name, role in parser.roles.items() if name in chosen},
        columns=[column for column in parser.columns if parser.features or column.name in needed],
        converted=tuple(column for column in parser.converted if column.name in chosen),
        levels={name: levels for name, levels in (parser.levels or {}).items() if name in chosen},
        optional=tuple(
            name for name in map(str, dict.fromkeys([*parser.optional, *parser.names])) if name not in needed
        ),
    )
