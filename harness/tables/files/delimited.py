"""Turns delimited text into numbered records."""

import csv
import gzip
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import chardet
import pyarrow as pa
from pyarrow import csv as arrow_csv

from harness.errors import InputError, describe
from harness.settings import Dialect
from harness.tables.files import limits

Record = tuple[int, list[str]]
# One Latin code page only: detection cannot tell them apart, and might read two files of a run differently.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251"]
_ENCODINGS += ["gb18030", "cp932", "cp949", "big5"]
_BLOCK = 1 << 21
HEAD_RECORDS = 200  # These come one by one, since the header is looked for among them.


@dataclass(frozen=True)
class ArrowRecords:
    """Many records at once, one on each line from `line` on."""

    line: int
    table: pa.Table
    padded: bool  # Whether any cell may need trimming.

    def records(self) -> Iterator[Record]:
        for line, row in enumerate(self.table.to_pylist(), self.line):
            if "".join(row.values()).strip():
                yield line, list(row.values())


def text_records(
    path: Path, dialect: Dialect, notes: list[str]
) -> tuple[Iterator[Record | ArrowRecords], str]:
    """The file's records that are not blank, each with the line it starts on, and its separator."""
    sample = _scan(path)
    guess = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    encoding = dialect.encoding or guess or "utf-8"
    if not encoding.lower().startswith("utf") and not sample.isascii():
        notes.append(f"{path.name} was read as {encoding}; if letters look wrong, set `encoding`.")
    blocks = _blocks_of_lines(path, encoding)
    first = next(blocks, "")
    stated = re.match(r'"?sep=(.)"? *\n', first, re.IGNORECASE)
    if stated:
        first = first[stated.end() - 1 :]
    separator = dialect.separator or (stated and stated[1]) or _separator(first.split("\n", 100)[:100])
    return _records(chain([first], blocks), separator, path), separator


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _scan(path: Path) -> bytes:
    """Checks the limits without holding the file, and returns the first lines that are not ASCII."""
    limits.refuse_past(limits.BYTES, path.stat().st_size, "bytes", path)
    size = lines = 0
    sample = b""
    with _open(path) as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            if not sample and (not block.isascii() or b"\0,\0" in block):
                early = re.search(rb"[\x00\x80-\xff]", block)
                sample = block[block.rfind(b"\n", 0, early.start() if early else 0) + 1 :]
            size, lines = size + len(block), lines + block.count(b"\n")
            limits.refuse_past(limits.BYTES, size, "bytes when unpacked", path)
            limits.refuse_past(limits.ROWS, lines - 1, "rows", path)
    return sample


def _blocks_of_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with io.TextIOWrapper(_open(path), encoding=encoding, newline=None) as text:
            while block := text.read(min(_BLOCK, limits.LINE_CHARACTERS)):
                rest = text.readline(limits.LINE_CHARACTERS + 1)
                limits.refuse_past(limits.LINE_CHARACTERS, len(rest), "characters on a line", path)
                yield (block + rest).replace("\0", "")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text ({describe(error)[:120]}). Save it as UTF-8 CSV, "
            "or set `encoding` in a dataset file."
        ) from None


def _separator(head: list[str]) -> str:
    import clevercsv  # Slow to load, and a report has no use for it.

    sample = "\n".join(head[: max(5, 20_000 // max(1, *map(len, head)))])[:200_000]
    found = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
    return (found and found.delimiter) or ","


def _records(blocks: Iterator[str], separator: str, path: Path) -> Iterator[Record | ArrowRecords]:
    pending: deque[str] = deque()

    def lines() -> Iterator[str]:
        # Past the end comes a sentinel: a quote that is never closed swallows it, which reveals it.
        while True:
            if not pending:
                pending.extend(io.StringIO(next(blocks, "\0") or "\n"))
            yield (text := pending.popleft())
            if text == "\0":
                return

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ")
    line, records, width = 1, 0, 0
    for block in blocks:
        if records >= HEAD_RECORDS and (table := _split_with_arrow(block, separator, width)):
            yield ArrowRecords(line, table, " " in block or "\t" in block or not block.isascii())
            line += table.num_rows
            continue
        pending.extend(io.StringIO(block))
        while pending:
            before = reader.line_num
            try:
                fields = next(reader)
                if fields and fields[-1][-1:] == "\0":
                    raise csv.Error("a quote is opened and never closed")
            except csv.Error as error:
                raise InputError(f"{path}, line {line}: {error}. Check the quotes on that line.") from None
            if "".join(fields).strip():
                yield line, fields
                records, width = records + 1, len(fields)
            line += reader.line_num - before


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
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 19),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    is_whole = table.num_rows == block.count("\n") > 0 and "\n" not in table[-1][-1].as_py()
    return table if is_whole and block.endswith("\n") else None
