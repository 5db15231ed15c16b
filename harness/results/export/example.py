"""One training row, which an export gives as its example of a request."""

from contextlib import closing
from typing import Any

import pandas as pd
from pydantic import BaseModel

from harness.results.stored import StoredRun
from harness.tables.dataset.table_parser import TableParser
from harness.tables.files.cells import Cells, as_text
from harness.tables.files.formats import read_batches

EXAMPLE_FILE = "store/example.json"  # A packed run has it in place of its training table.


class Example(BaseModel):
    cells: dict[str, Any]
    written_names: list[str]  # The table's headers, before they were tidied.


def example_of(run: StoredRun) -> Example:
    if (file := run.folder.path / EXAMPLE_FILE).is_file():
        return Example.model_validate_json(file.read_bytes())
    parser, copy = run.parser(), run.folder.path / run.manifest.copies["train"]
    with closing(read_batches(copy, parser.dialect, parser.expected)) as batches:
        cells = next(batches)
    return Example(cells=_example(cells, list(run.manifest.roles), parser), written_names=cells.written_names)


def _example(cells: Cells, names: list[str], parser: TableParser) -> dict[str, Any]:
    """Return the fullest of the first training rows, without its target. Plain numbers are numbers."""
    rows = cells.frame.iloc[:100]
    best, example = int(rows.count(axis=1).argmax()), dict[str, Any]()
    columns = {column.name: column for column in parser.columns}
    for name in names:
        is_read = ((name in columns or parser.checks) and name not in parser.optional) or name == parser.id
        if name == parser.target or not is_read or not (found := cells.find(name)):
            continue
        cell: Any = as_text(rows[found]).iloc[best]
        column = columns.get(name)
        if column and column.kind == "number" and not (column.written and column.written.units - {""}):
            cell = float(column.parse(cells, parser.dialect.decimal, [])[0].iloc[best])
            cell = int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        example[name] = None if pd.isna(cell) else cell
    return example
