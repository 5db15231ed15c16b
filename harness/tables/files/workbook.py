"""Turns a workbook's sheet into numbered records."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from harness.base.errors import InputError, count, listing
from harness.base.settings import Dialect
from harness.tables.files import limits
from harness.tables.files.cells import Cells, File
from harness.tables.files.delimited import Record, is_blank

# calamine gives a blank for these cells, so they are looked for in the sheet's XML.
_CELL = rb'c r="([A-Z]+\d+)"'
_ERROR = re.compile(_CELL + rb'[^>]* t="e"')
_NO_VALUE = re.compile(
    _CELL + rb'(?![^>]* t="str")[^>]*><[\w:]*f\b[^>]*?(?:/>|>[^<]*</[\w:]*f>)(?!\s*<[\w:]*v>[^<])'
)


def workbook_records(path: File, dialect: Dialect, start: Cells) -> Iterator[Record]:
    content = io.BytesIO(path.read_bytes())
    archive = zipfile.ZipFile(content) if content.read(2) == b"PK" else None  # An .xls file is no zip.
    size = sum(member.file_size for member in archive.infolist()) if archive else 0
    limits.refuse_past(limits.WORKBOOK_BYTES, size, "bytes when unpacked", path)
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    for name in _candidates(book, dialect.sheet, path):
        xml = _sheet_xml(archive, name) if archive else b""
        limits.refuse_past(limits.WORKBOOK_CELLS, _area(xml), f"cells up to the last one of {name!r}", path)
        sheet = book.get_sheet_by_name(name)
        rows = islice(sheet.iter_rows(), 50) if sheet.start else ()
        if sum(sum(cell != "" for cell in row) > 1 for row in rows) > 1:
            break
    if len(book.sheet_names) > 1:
        start.notes.append(
            f"{path.name} has the sheets {listing(book.sheet_names)}; {name!r} was read. "
            "To choose another, pass --sheet NAME or set `sheet` in a dataset file."
        )
    remedy = "Open it in a spreadsheet program, and save it again."
    for pattern, noun, end in (
        (_ERROR, "error cell", ""),
        (_NO_VALUE, "formula", f" No value is stored. {remedy}"),
    ):
        if found := pattern.findall(xml):
            first = found[0].decode()
            start.warnings.append(
                f"{start.name}: {count(len(found), noun)} read as missing (first: {first}).{end}"
            )
    for number, row in enumerate(_rows(sheet, start), 1):
        yield number, [_text(cell) for cell in row]


def _candidates(book: CalamineWorkbook, wanted: str | None, path: File) -> list[str]:
    """Return the sheets to try in turn. The last is read if none holds a table."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None or len(sheets) == 1:
        found = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    else:
        found = [name for name in names if name.casefold() == wanted.casefold()]
    if not found:
        raise InputError(f"{path} has no sheet {wanted or 'of cells'!r}. Choose from: {listing(names, 30)}.")
    return found + found[:1] * (len(found) > 1)


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))


def _area(xml: bytes) -> int:
    """Return about how many cells calamine would allocate: one far-off cell can exhaust the memory."""
    last_value = max(xml.rfind(end) for end in (b"v></", b"is></"))
    row = re.match(rb'c r="[A-Z]+(\d+)', xml[xml.rfind(b'c r="', 0, last_value) :][:20])
    columns = set(re.findall(rb'c r="([A-Z]{2,3})\d+"[^>/]*>', xml))
    widths = [sum((letter - 64) * 26**n for n, letter in enumerate(column[::-1])) for column in columns]
    return int(row[1]) * max([26, *widths]) if row else 0


def _rows(sheet: CalamineSheet, start: Cells) -> list[list[Any]]:
    """Return the rows from A1 on. Cells that are merged downwards all get the value."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    merged = sheet.merged_cell_ranges or []
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if not is_blank(list(map(str, row))):
                row[left : left + 1] = rows[top][left : left + 1]
    if merged:
        start.notes.append(
            f"{start.name} has merged cells (first: row {min(merged)[0][0] + 1}). Each value is read "
            "for all its rows, in its first column."
        )
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return f"{cell} 00:00:00" if type(cell) is datetime.date else str(cell)
