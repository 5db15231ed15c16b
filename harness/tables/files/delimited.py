"""Turns delimited text into numbered records."""

import csv
import gzip
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from harness.base.errors import InputError, describe
from harness.base.settings import Dialect
from harness.tables.files import limits
from harness.tables.files.cells import Cells, Expected, File, name_key

Record = tuple[int, list[str]]
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# One Latin code page only: detection cannot tell them apart.
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5"]
_SEPARATORS = [",", ";", "\t", "|"]
_OTHER_CONTENT = {
    "an ARFF file": rb"(?i)(\s*%.*\n)*\s*@relation\s",
    "JSON": rb'\s*(\[\s*)?\{\s*"',
    "HTML or XML": rb"(?i)\s*<(\?xml|!doctype|html)",
    "a zip or a workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "gzip": rb"\x1f\x8b",
    "Parquet": rb"PAR1\x15",
}
_BLOCK = 1 << 23
HEAD_RECORDS = 200  # These come one by one, since the header is looked for among them.


@dataclass(frozen=True)
class ArrowRecords:
    """Many records at once, one on each line from `line` on."""

    line: int
    table: pa.Table
    padded: bool  # Whether any cell may need trimming.

    def records(self) -> Iterator[Record]:
        return ((line, list(row.values())) for line, row in enumerate(self.table.to_pylist(), self.line))


def is_blank(fields: list[str]) -> bool:
    return not "".join(fields).strip()


def text_records(
    path: File, dialect: Dialect, expected: Expected, start: Cells
) -> tuple[Iterator[Record | ArrowRecords], Cells]:
    """Return the records, each with the line it starts on, and `start` with the separator and encoding."""
    import chardet  # An exported model reads no file, and should not need it.

    sample = _scan(path)
    known = _UNICODE + ([expected.encoding] if expected.encoding else _CODE_PAGES)
    guess = chardet.detect(sample, include_encodings=known, no_match_encoding="utf-8")["encoding"]
    encoding = dialect.encoding or guess or "utf-8"
    if not encoding.lower().startswith("utf") and not sample.isascii():
        start.notes.append(f"{path.name} was read as {encoding}; if letters look wrong, set `encoding`.")
        start = replace(start, encoding=None if dialect.encoding else encoding)
    blocks = _blocks_of_lines(path, encoding)
    first = next(blocks, "")
    stated = re.match(r'"?sep=(.)"? *\n', first, re.IGNORECASE)
    if stated:
        first = first[stated.end() - 1 :]
    head = first.split("\n", 100)[:100]
    separator = dialect.separator or (stated and stated[1]) or _separator(head, expected, path)
    # The `csv` module skips a space after a separator, and pandas keeps it.
    start.written_names.extend(
        cell for line in head[:10] for cell in line.split(separator) if cell[:1] == " "
    )
    return _records(chain([first], blocks), separator, path), replace(start, separator=separator)


@contextmanager
def _open(path: File) -> Iterator[Any]:
    with path.open("rb") as stream:
        yield gzip.GzipFile(fileobj=stream) if path.suffix.lower() == ".gz" else stream


def _scan(path: File) -> bytes:
    """Check the limits without holding the file, and return the first lines that are not ASCII."""
    size = lines = 0
    sample = b""
    with _open(path) as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            for kind, start in _OTHER_CONTENT.items() if not size else ():
                if re.match(start, block):
                    raise InputError(f"{path} is {kind}, not delimited text. Save the table as CSV.")
            if not sample and (not block.isascii() or b"\0,\0" in block):
                early = re.search(rb"[\x00\x80-\xff]", block)
                sample = block[block.rfind(b"\n", 0, early.start() if early else 0) + 1 :]
            size, lines = size + len(block), lines + block.count(b"\n")
            limits.refuse_past(limits.BYTES, size, "bytes when unpacked", path)
            limits.refuse_past(limits.ROWS, lines - 1, "rows", path)
    return sample


def _blocks_of_lines(path: File, encoding: str) -> Iterator[str]:
    try:
        with _open(path) as stream, io.TextIOWrapper(stream, encoding=encoding, newline=None) as text:
            # The first block is split in Python, so it holds little more than the head.
            head = (text.readline(limits.LINE_CHARACTERS + 1) for _ in range(HEAD_RECORDS + 10))
            block = "".join(_within_limit(line, path) for line in head)
            size = min(max(_BLOCK, 2 * len(block)), 4 * _BLOCK)  # Each block costs time for each column.
            while block:
                yield block.replace("\0", "")
                block = text.read(size) + _within_limit(text.readline(limits.LINE_CHARACTERS + 1), path)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text ({describe(error)[:120]}). Save it as UTF-8 CSV, "
            "or set `encoding` in a dataset file."
        ) from None


def _within_limit(line: str, path: File) -> str:
    limits.refuse_past(limits.LINE_CHARACTERS, len(line), "characters on a line", path)
    return line


def _separator(head: list[str], expected: Expected, path: File) -> str:
    """Return the one that shows most of the expected names: of equals, training's or the detected one."""
    names = set(map(name_key, expected.names))

    def shown(separator: str) -> int:
        lines = (name_key(line.replace(separator, "\0")).replace('"', "") for line in head[:50])
        return max(len(names.intersection(line.split("\0"))) for line in lines)

    if expected.separator and shown(expected.separator) == len(names):
        return expected.separator
    showing_all = [each for each in _SEPARATORS if shown(each) == len(names)]
    if len(showing_all) == 1:
        return showing_all[0]
    detected = _detected_separator(head)
    if detected in showing_all:
        return detected
    best = max([detected, *_SEPARATORS], key=shown)
    if not shown(best) and detected not in head[0] and shown(" "):
        raise InputError(
            f"{path} has columns parted by spaces, which are not read: a cell may hold spaces too. "
            "Save it with commas or tabs or, if that never happens, pass --separator ' '."
        )
    return best


def _detected_separator(head: list[str]) -> str:
    import clevercsv  # Slow to load, and a report has no use for it.

    sample = "\n".join(head[: max(5, 20_000 // max(1, *map(len, head)))])[:200_000]
    found = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS) if sample.strip() else None
    return (found and found.delimiter) or ","


def _records(blocks: Iterator[str], separator: str, path: File) -> Iterator[Record | ArrowRecords]:
    pending: deque[str] = deque()
    taken: list[str] = []  # The lines of the record being read.

    def lines() -> Iterator[str]:
        # Past the end comes a sentinel: a quote that is never closed swallows it, which reveals it.
        while taken[-1:] != ["\0"]:
            if not pending:
                pending.extend(io.StringIO(next(blocks, "\0") or "\n"))
            taken.append(pending.popleft())
            yield taken[-1]

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ")
    line, records, width = 1, 0, 0
    for block in blocks:
        if records >= HEAD_RECORDS and (table := _split_with_arrow(block, separator, width)):
            yield ArrowRecords(line, table, " " in block or "\t" in block or not block.isascii())
            line += table.num_rows
            continue
        pending.extend(io.StringIO(block))
        while pending:
            taken.clear()
            try:
                fields = next(reader)
                if taken[-1] == "\0":
                    raise csv.Error("a quote is opened and never closed")
                if len(taken) > 1 and _swallows_rows(taken, separator, width):
                    raise csv.Error(f"a stray quote joins the rows up to line {line + len(taken) - 1}")
            except csv.Error as error:
                if len(taken) == 1:
                    what = f"characters in a cell (line {line})"
                    limits.refuse_past(csv.field_size_limit(), len(taken[0]), what, path)
                raise InputError(f"{path}, line {line}: {error}. Check the quotes on that line.") from None
            if not is_blank(fields):
                yield line, fields
                records, width = records + 1, len(fields)
            elif records and taken[0].strip(" \n"):  # A row of gaps, unlike an empty line.
                yield line, fields
            line += len(taken)


def _swallows_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether a record of several lines has a quote that ends inside a cell, or lines that are rows."""
    try:
        tidied = (re.sub('" +', '"', line) if separator != " " else line for line in lines)
        next(csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    rows = [line.rstrip("\n").split(separator) for line in lines if line.strip()]
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return False
    # Prose can have the right number of commas on a few lines by chance, but not a column of numbers too.
    numeric = (all(re.fullmatch(r"-?[\d.]+", cell) for cell in column) for column in zip(*rows, strict=True))
    return separator != "," or len(rows) >= 8 or any(numeric)


def _split_with_arrow(block: str, separator: str, width: int) -> pa.Table | None:
    """The block's cells, split much faster by Arrow, if each line is plainly one record of this width."""
    if (
        not separator.isascii()
        or separator == " "
        or (' "' in block and re.search(rf'(^|[\n{re.escape(separator)}]) +"', block))
    ):
        return None
    names = [str(number) for number in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(block.encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 22),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    is_whole = table.num_rows == block.count("\n") > 0 and "\n" not in table[-1][-1].as_py()
    return table if is_whole and block.endswith("\n") else None
