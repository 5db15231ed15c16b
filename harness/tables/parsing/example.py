"""An export's example of a request: a typical cell of each column, from no one row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import BaseModel

from harness.tables.files.cells import Cells, as_text

if TYPE_CHECKING:
    from harness.tables.parsing.parser import TableParser

CANDIDATES = 100  # It is made from so many first rows.


class Example(BaseModel):
    cells: dict[str, Any]
    written_names: list[str]  # The table's headers, before they were tidied.

    @classmethod
    def of(cls, cells: Cells, raw: pd.DataFrame, names: Iterable[str], parser: "TableParser") -> "Example":
        """`raw` has the typed columns of the `cells`. The target is left out."""

        columns = {column.name: column for column in parser.columns}
        example = {}
        for name in names:
            is_read = (
                (name in columns or parser.checks) and name not in parser.optional
            ) or name == parser.id
            if name == parser.target or not is_read or not cells.find(name):
                continue
            column = columns.get(name)
            if column and column.kind == "number" and not (column.written and column.written.units - {""}):
                cell: Any = float(raw[name].iloc[:CANDIDATES].quantile(0.5, "lower"))
                cell = int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
            else:
                cell = next(iter(as_text(cells.frame[cells.find(name)]).mode()), None)
            example[name] = None if pd.isna(cell) else cell
        return cls(cells=example, written_names=cells.written_names)
