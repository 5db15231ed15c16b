"""What may leave a run. A page, an export or a pickled model holds no cell of a column that is no feature.

A cell that the user's own features file or schema spells out is an exception, since that file goes along.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from harness.base.errors import InputError
from harness.base.usercode import whole_text
from harness.tables.files.cells import GAP_WORDS, as_text
from harness.tables.parsing.derive import derive
from harness.tables.parsing.example import Example
from harness.tables.parsing.roles import MAX_CATEGORIES, NOT_CHOSEN, Role
from harness.tables.typed.columns import Column

if TYPE_CHECKING:
    from harness.tables.parsing.parser import TableParser

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")  # As `repr` writes text.
_WITHHELD = ("id", "drop", "group", "protected")  # Roles.
_EXACT_BELOW = 1_000  # A smaller whole number may be a code, and tells no one apart.


def withheld(roles: Mapping[str, Role]) -> set[str]:
    return {name for name, role in roles.items() if role.name in _WITHHELD and role != NOT_CHOSEN}


def redacted(messages: Iterable[str], roles: Mapping[str, Role]) -> list[str]:
    """Return them without the cells that they quote, if they are about a withheld column."""
    private, names = set(map(repr, withheld(roles))), set(map(repr, roles))

    def without_cells(message: str) -> str:
        if private.isdisjoint(_QUOTED.findall(message)):
            return message
        return _QUOTED.sub(lambda found: found[0] if found[0] in names else "(not shown)", message)

    return list(map(without_cells, messages))


def sendable_parser(parser: "TableParser", roles: Mapping[str, Role]) -> "TableParser":
    """Return it without withheld cells or whole free texts, and with a made-up row for the features file."""
    private = withheld(roles) | {name for name, role in roles.items() if role.name == "text"}
    code = _code_of(parser)

    def bare(column: Column) -> Column:
        if column.name not in private or column.kind == "ordered":
            return column
        names_groups = roles[column.name].name == "protected" and len(column.levels) <= MAX_CATEGORIES
        levels = {
            key: level
            for key, level in column.levels.items()
            if names_groups or key in GAP_WORDS or level.encode(errors="replace") in code
        }
        return replace(column, levels=levels, strays=frozenset())

    parser = replace(
        parser, columns=list(map(bare, parser.columns)), protected=tuple(map(bare, parser.protected))
    )
    if not parser.features or parser.example_rows is None or not len(parser.example_rows):
        return parser
    rows = parser.example_rows
    row = {
        name: pd.Series([_made_up(_typical(values), str(name), roles, code)], dtype=values.dtype)
        for name, values in rows.items()
    }
    with suppress(InputError):  # The file may insist on real cells, and must then do without.
        derive(parser.features, pd.DataFrame(row))
        return replace(parser, example_rows=pd.DataFrame(row))
    return replace(parser, example_rows=rows.iloc[:0])


def sendable_example(example: Example, parser: "TableParser", roles: Mapping[str, Role]) -> Example:
    code, kinds = _code_of(parser), {column.name: column.kind for column in parser.columns}
    cells = {}
    for name, cell in example.cells.items():
        if kinds.get(name) == "date" and cell is not None:
            style = next(column.date_style for column in parser.columns if column.name == name)
            cells[name] = f"{style.middle_year if style else 2000}-01-15"
        elif kinds.get(name) in ("boolean", "ordered"):
            cells[name] = cell
        else:
            cells[name] = _made_up(cell, name, roles, code)
    return example.model_copy(update={"cells": cells})


def _code_of(parser: "TableParser") -> bytes:
    return b"\n".join(whole_text(code) for code in (parser.features, parser.checks) if code)


def _typical(values: pd.Series) -> Any:
    """Of text, the commonest or else the longest, which shows the features file the most parts."""
    filled = values.dropna()
    if not len(filled):
        return None
    if filled.dtype.kind in "fiM":
        return filled.sort_values().iloc[len(filled) // 2]
    return max(as_text(filled).mode(), key=len)


def _made_up(cell: Any, name: str, roles: Mapping[str, Role], code: bytes) -> Any:
    """Return a cell of the same shape. A feature's category stays, since the model holds those anyway."""
    if cell is None:
        return None
    if isinstance(cell, pd.Timestamp):
        return pd.Timestamp(cell.year, 1, 15)
    if not isinstance(cell, str):
        is_small = cell % 1 == 0 and abs(cell) < _EXACT_BELOW
        return cell if is_small else type(cell)(float(f"{cell:.2g}"))
    role = roles[name].name if name in roles else "drop"
    if role == "categorical" or cell.encode(errors="replace") in code:
        return cell
    if role not in ("text", "high_cardinality", *_WITHHELD):  # A number with its unit.
        return re.sub(r"(?<=\d)\d", "0", cell)
    return "".join(
        "1" if each.isdigit() else "X" if each.isupper() else "x" if each.isalpha() else each for each in cell
    )
