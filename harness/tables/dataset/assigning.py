"""Gives each column its role: by the flags, by the dataset file, or else by its cells."""

from collections.abc import Sequence

import pandas as pd

from harness.base.errors import InputError
from harness.base.settings import ColumnSetting, DataSettings, Settings
from harness.tables.files.cells import Cells, find_name, is_text, named, require_name
from harness.tables.parsing.names import is_id
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import (
    DECLARED,
    EVENT_KEY,
    FEW_DATES,
    MAX_CATEGORIES,
    NAMELESS,
    OWN_CODES,
    SAVED_INDEX,
    Role,
    infer_ids,
    infer_role,
)

_ENOUGH_DATES = 24  # Two years of months.
_PROTECTED = Role("protected", "named by --protected")


def fixed_roles(
    cells: Cells, settings: DataSettings, target: str, id_hints: Sequence[str], settled: dict[str, Role]
) -> dict[str, Role]:
    """The roles that are settled before any feature column is parsed."""
    names = list(cells.frame.columns)
    kept = named(settings.keep, names)
    _refuse_contradictions(settings, kept, names)
    fixed = settled | {target: Role("target", "named as the target")}
    for number, name in enumerate(cells.nameless):
        fixed[name] = SAVED_INDEX if name == names[number] else NAMELESS
    if group := settings.group and cells.find(settings.group):
        fixed.setdefault(group, Role("group", "named by --group"))
    for name in filter(None, map(cells.find, named(settings.protected, names))):
        fixed.setdefault(name, _PROTECTED)
    taken = {
        cells.find(name)
        for name in (settings.weight, settings.time_column, settings.exposure, *settings.columns, *kept)
        if name
    }
    taken |= cells.generated.keys()
    ids = infer_ids(cells, [name for name in names if name not in fixed and name not in taken])
    hinted = [name for name in map(cells.find, id_hints) if name and name != target]
    if settings.id or hinted:
        first = require_name(settings.id or hinted[0], names, "the id", cells.source)
        ids.pop(first, None)
        ids = {first: "named as the id" if settings.id else "the sample submission's id"} | ids
    dropped = set(map(cells.find, named(settings.drop, names)))
    for key in (
        key for key in map(cells.find, cells.event_keys) if key and key not in {*fixed, *taken, *dropped}
    ):
        # It repeats, but says whose prediction a row is.
        if not ids and is_id(key) and cells.frame[key].nunique() > MAX_CATEGORIES:
            ids[key] = EVENT_KEY.reason
    if target in ids:
        raise InputError(f"{target!r} is named as both the target and the id. Name another --id.")
    for number, (name, reason) in enumerate(ids.items()):
        fixed[name] = Role("drop" if number else "id", reason)
    return fixed


def _refuse_contradictions(settings: DataSettings, kept: list[str], names: list[str]) -> None:
    for key in ("group", "time_column", "together"):
        if settings.shuffle and getattr(settings, key):
            raise InputError(
                f"--shuffle holds rows out at random, and `{key}` does not. Leave out one of them."
            )
    for key, others in {"drop": named(settings.drop, names), "group": [settings.group or ""]}.items():
        if both := next((name for name in kept if find_name(name, others)), None):
            raise InputError(f"--keep and --{key} both name {both!r}. Leave it out of one of them.")


def declared_columns(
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


def all_roles(
    cells: Cells, table: pd.DataFrame, parser: TableParser, settings: Settings, fixed: dict[str, Role]
) -> dict[str, Role]:
    names = list(dict.fromkeys([*cells.frame.columns, *table.columns]))
    declared = declared_columns(cells, settings, names, cells.source)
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
        elif name in cells.summaries:
            role = "categorical" if is_text(table[name]) else "continuous"
            roles[name] = Role(role, f"a summary of {cells.summaries[name]}")
        else:
            role_by_cells = infer_role(name, table[name], name in booleans)
            roles[name] = _in_its_place(name, table[name], role_by_cells, cells, settings)
    for stated in named(settings.keep, [*names, *settings.other_targets]):
        name = require_name(stated, [*names, *settings.other_targets], "a column to keep", cells.source)
        if roles.get(name) in (OWN_CODES, EVENT_KEY):
            roles[name] = Role("high_cardinality", "named by --keep")
        elif roles.get(name) == FEW_DATES:
            roles[name] = Role("date", "named by --keep")
    return roles


def _in_its_place(name: str, values: pd.Series, role: Role, cells: Cells, settings: DataSettings) -> Role:
    """Return the role that the cells suggest, unless the column is the time or a key to events."""
    if values.dtype.kind == "f" and role.name in ("categorical", "high_cardinality"):  # Named as an id is.
        role = Role("continuous", "the time") if find_name(name, [settings.time_column or ""]) else role
    # A model would fit each date's mean, and carry that on to dates far beyond them.
    if name == cells.row_time and values.dtype.kind == "M" and values.nunique() < _ENOUGH_DATES:
        return FEW_DATES
    if name in cells.event_keys and role.name not in ("categorical", "discrete", "date"):
        return EVENT_KEY
    return role
