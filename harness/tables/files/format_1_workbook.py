"""Reads a workbook as format 1 did, hidden sheets included, so that its runs can go on."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from harness.base.errors import InputError, listing
from harness.base.settings import Dialect
from harness.tables.files import limits
from harness.tables.files.delimited import Record


def format_1_records(path: Path, dialect: Dialect, notes: list[str]) -> Iterator[Record]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.refuse_past(limits.WORKBOOK_BYTES, size, "bytes when unpacked", path)
    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # Programs often write a wrong size, which would cut rows off.
        name = _choose_sheet(sheets, dialect.sheet, path)
        if len(sheets) > 1:
            notes.append(
                f"{path.name} has the sheets {listing(sheets)}; {name!r} was read. "
                "To choose another, pass --sheet NAME or set `sheet` in a dataset file."
            )
        for number, row in enumerate(sheets[name].iter_rows(values_only=True), 1):
            fields = ["" if cell is None else str(cell) for cell in row]
            if "".join(fields).strip():
                yield number, fields


def _choose_sheet(sheets: dict[str, Any], wanted: str | None, path: Path) -> str:
    for name, sheet in sheets.items():
        if wanted is None:
            rows = islice(sheet.iter_rows(values_only=True), 50)
            if sum(sum(cell is not None for cell in row) > 1 for row in rows) > 1:
                return name
        elif name.casefold() == wanted.casefold():
            return name
    if wanted is not None and len(sheets) > 1:
        raise InputError(f"{path} has no sheet {wanted!r}. Choose from: {listing(sheets, 30)}.")
    return next(iter(sheets))
