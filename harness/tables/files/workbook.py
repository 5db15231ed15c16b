"""Turns a workbook's sheet into numbered records."""

import datetime
import html
import io
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from harness.base.errors import InputError, count, listing
from harness.base.settings import Dialect
from harness.tables.files import limits
from harness.tables.files.cells import Cells, File
from harness.tables.files.delimited import Record, is_blank

# calamine gives a blank for these cells, so they are looked for in the sheet's XML.
_CELL = rb'[<:]c\b(?=(?:[^>]* r="([A-Z]+\d+)")?)'  # A cell need not give its place.
_ERROR = re.compile(_CELL + rb'[^>]* t="e"')
_NO_VALUE = re.compile(
    _CELL + rb'(?![^>]* t="str")[^>]*><[\w:]*f\b[^>]*?(?:/>|>[^<]*</[\w:]*f>)(?!\s*<[\w:]*v>[^<])'
)
_FORMAT_CODE = re.compile(rb'(?<=formatCode=")[^"]*')
# A FORMAT record: its type, then its size, its number, its length in letters and whether those are wide.
_XLS_FORMAT = re.compile(rb"\x1e\x04(.[\x00-\x02]...\x00[\x00\x01])", re.DOTALL)
_DAY_ZERO = datetime.datetime(1899, 12, 31)


def workbook_records(path: File, dialect: Dialect, start: Cells) -> Iterator[Record]:
    content = io.BytesIO(path.read_bytes())
    archive = zipfile.ZipFile(content) if content.read(2) == b"PK" else None  # An .xls file is no zip.
    size = sum(member.file_size for member in archive.infolist()) if archive else 0
    limits.refuse_past(limits.WORKBOOK_BYTES, size, "bytes when unpacked", path)
    if archive:
        content = _with_plain_numbers(archive) or content
    else:
        content = _xls_with_plain_numbers(content.getvalue())
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    for name in _candidates(book, dialect.sheet, path):
        xml = _sheet_xml(archive, name) if archive else b""
        limits.refuse_past(limits.WORKBOOK_CELLS, _area(xml), f"cells up to the last one of {name!r}", path)
        sheet = book.get_sheet_by_name(name)
        head = islice(sheet.iter_rows(), 50) if sheet.start else ()
        if sum(sum(cell != "" for cell in row) > 1 for row in head) > 1:
            break
    if len(book.sheet_names) > 1:
        start.notes.append(
            f"{path.name} has the sheets {listing(book.sheet_names)}; {name!r} was read. "
            "To choose another, pass --sheet NAME or set `sheet` in a dataset file."
        )
    remedy = "Open it in a spreadsheet program, and save it again."
    for pattern, sign, noun, end in (
        (_ERROR, rb' t="e"', "error cell", ""),
        (_NO_VALUE, rb"f[ >/]", "formula", f" No value is stored. {remedy}"),
    ):
        if found := re.search(sign, xml) and pattern.findall(xml):  # The first search is far quicker.
            first = f" (first: {found[0].decode()})" if found[0] else ""
            start.warnings.append(f"{start.name}: {count(len(found), noun)} read as missing{first}.{end}")
    rows = _rows(sheet, start)
    _restore_durations(rows)
    for number, row in enumerate(rows, 1):
        yield number, [_text(cell) for cell in row]


def sheet_names(path: Path) -> list[str]:
    """Return none for a file that cannot be opened, which reading it then reports."""
    with suppress(OSError, CalamineError), CalamineWorkbook.from_path(path) as book:
        return book.sheet_names
    return []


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


def _part(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo | None:
    """Some programs write a part's name in another case, or with backslashes."""
    parts = {each.filename.lower().replace("\\", "/"): each for each in archive.infolist()}
    return parts.get("xl/" + name.lower().replace("\\", "/").removeprefix("/").removeprefix("xl/"))


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    def read(part: str) -> bytes:
        return archive.read(_part(archive, part) or part)

    book, links = (ElementTree.fromstring(read(part)) for part in ("workbook.xml", "_rels/workbook.xml.rels"))
    sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    return read(next(each.attrib["Target"] for each in links if each.get("Id") == link))


def _with_plain_numbers(archive: zipfile.ZipFile) -> io.BytesIO | None:
    """Return the workbook without formats such as `0.0 kg`, which calamine takes for dates, if it has any."""

    def plain(code: re.Match[bytes]) -> bytes:
        return b"General" if _has_unit(html.unescape(code[0].decode(errors="replace"))) else code[0]

    part = _part(archive, "styles.xml")
    if not part or (styles := _FORMAT_CODE.sub(plain, archive.read(part))) == archive.read(part):
        return None
    with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        for each in archive.infolist():
            copy.writestr(each.filename, styles if each is part else archive.read(each))
    return content


def _xls_with_plain_numbers(content: bytes) -> io.BytesIO:
    """The same for an .xls file, whose format codes are overwritten in place, so that no record moves."""
    patched = io.BytesIO(content)
    for record in _XLS_FORMAT.finditer(content):
        size, letters, is_wide = struct.unpack("<H2xHB", record[1])
        encoding = "utf-16-le" if is_wide else "latin-1"
        code = content[record.end() : record.end() + size - 5]
        if len(code) == letters * (1 + is_wide) and _has_unit(code.decode(encoding, "replace")):
            patched.seek(record.end())
            patched.write(("0" * letters).encode(encoding))
    return patched


def _has_unit(code: str) -> bool:
    """Whether a number format has digits, and letters outside quotes."""
    bare = re.sub(r'".*?"|\[.*?\]|[\\_*].|(?<=[sS])[.,]0+|[eE][-+]', "", code)
    return bool(re.search(r"[0#]", bare) and re.search(r"[A-Za-z]", bare))


def _restore_durations(rows: list[list[Any]]) -> None:
    """calamine gives a date in 1900 for a time of 24:00 or more. Among times, it is a duration."""
    for place, column in enumerate(zip(*rows, strict=True)):
        kinds = set(map(type, column))
        if datetime.time in kinds and kinds & {datetime.date, datetime.datetime}:
            dates = {n: cell for n, cell in enumerate(column) if isinstance(cell, datetime.date)}
            for n, date in dates.items() if all(each.year == 1900 for each in dates.values()) else ():
                # A spreadsheet counts a 29 February 1900.
                leap = datetime.timedelta(days=date.month > 2)
                rows[n][place] = datetime.datetime.fromisoformat(str(date)) - _DAY_ZERO + leap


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
