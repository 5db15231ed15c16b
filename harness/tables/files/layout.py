"""Finds the table among a file's records: its header, its rows, and what is neither."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.tables.files import limits
from harness.tables.files.cells import GAP_WORDS, TEXT, Cells, Expected, name_key
from harness.tables.files.delimited import HEAD_RECORDS, ArrowRecords, Record, is_blank
from harness.tables.files.totals import without_totals

BATCH_CELLS = 1_200_000
_NUMBER_STARTS = "-0123456789"
_NUMBER = r"[-+]?[\d.,]*\d([eE][-+]?\d+)?"


def name_columns(header: list[str], source: str) -> tuple[list[str], tuple[str, ...]]:
    """A name for every column, and the names that had to be made up."""
    limits.refuse_past(limits.COLUMNS, len(header), "columns", source)
    names = [
        ""
        if re.fullmatch(r"Unnamed: \d+|\(column \d+\)", name)
        else name.replace("\n", " ").strip("\ufeff").strip()
        for name in header
    ]
    filled = [name or f"(column {position})" for position, name in enumerate(names, 1)]
    return filled, tuple(new for new, old in zip(filled, names, strict=True) if not old)


def repeated(names: list[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def repeated_name(name: str, names: list[str], source: str, detail: str = "") -> InputError:
    times = names.count(name)
    return InputError(f"{source}: {times} columns have the header {name!r}{detail}. Rename or remove one.")


def batches(records: Iterator[Record | ArrowRecords], start: Cells, expected: Expected) -> Iterator[Cells]:
    """Yield the rows below the header, a batch at a time."""
    head, filled = _head(records)
    if not filled:
        raise InputError(f"{start.source} is empty. Give a table with a header and rows.")
    position = _header_position([fields for _, fields in filled], set(map(name_key, expected.names)))
    header_line, header = filled[position]
    body = [record for record in head if record[0] > header_line]
    if not body:
        raise InputError(f"{start.source} has a header but no rows. Give a table with data in it.")
    if position:
        start.notes.append(f"{start.name}: the text above {start.unit} {header_line} was skipped as a title.")
    named = max(number for number, name in enumerate(header, 1) if name.strip())
    is_sheet = start.is_sheet  # A sheet's cells cannot shift, so its rows may end anywhere.
    lengths = Counter(len(fields) for _, fields in filled[position + 1 :] or body)
    width = max(named, *lengths) if is_sheet else _width(lengths, named, len(header))
    names, nameless = name_columns((header + [""] * width)[:width], start.source)
    start = replace(start, nameless=nameless, written_names=[*header, *start.written_names])

    for name in repeated(names):
        start.notes.append(f"{start.name}: the column {name!r} is repeated, and was read once.")

    def is_row(line: int, fields: list[str]) -> bool:
        if is_blank(fields):
            return expected.new_rows and len(fields) == width
        if not is_sheet and (len(fields) != width or "".join(fields[len(header) :]).strip()):
            raise InputError(
                f"{start.source}, line {line}: {count(len(fields), 'field')}, where the header on line "
                f"{header_line} has {len(header)}. Quote any cell that holds {start.separator!r}, and give "
                f"every row the same number of fields. The row starts {fields[0][:40]!r}."
            )
        if fields == header:
            start.notes.append(f"{start.name}: {start.unit} {line} repeats the header, and was skipped.")
        return fields != header

    waiting: list[Record] = []
    for item in chain(body, records):
        is_arrow = (
            isinstance(item, ArrowRecords)
            and width == len(header)
            and not pc.any(pc.equal(item.table[0], header[0])).as_py()
        )
        if waiting and (is_arrow or len(waiting) * width >= BATCH_CELLS):
            yield _of_records(start, waiting, names)
            waiting = []
        if not isinstance(item, ArrowRecords):
            waiting += [item] if is_row(*item) else []
        elif is_arrow:
            columns = [_tidied(cells, item.padded) for cells in item.table.columns]
            yield _filled(start, columns, item.line + np.arange(item.table.num_rows), names)
        else:
            waiting += [record for record in item.records() if is_row(*record)]
    if waiting or not is_arrow:
        yield _of_records(start, waiting, names)


def _head(records: Iterator[Record | ArrowRecords]) -> tuple[list[Record], list[Record]]:
    """Return the first records, and those of them that are not blank."""
    head, filled = [], list[Record]()
    while len(filled) < HEAD_RECORDS and (record := next(records, None)):
        assert not isinstance(record, ArrowRecords)
        head.append(record)
        filled += [] if is_blank(record[1]) else [record]
    return head, filled


def _width(lengths: Counter[int], named: int, header: int) -> int:
    """Rows may all have a trailing separator that the header lacks, or the reverse."""
    usual = lengths.most_common(1)[0][0]
    return usual if usual >= named and header not in lengths else header


def _header_position(rows: list[list[str]], expected: set[str]) -> int:
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    may_be_number = any(name[:1] in _NUMBER_STARTS for name in expected)  # If not, most cells need no look.
    known = [
        len(expected & {name_key(cell) for cell in cells if may_be_number or cell[0] not in _NUMBER_STARTS})
        for cells in filled[:50]
    ]
    usual = float(np.median([len(cells) for cells in filled[len(rows) // 2 :]]))
    wide = [number for number, cells in enumerate(filled[:50]) if len(cells) > usual / 2] or [0]
    # The last of equals, because export details such as "Target: price" come above the header.
    best = max(wide, key=lambda number: (known[number], len(filled[number]), -number))
    if known[best]:
        return best
    return next((number for number in wide if len(filled[number]) >= usual - 1), wide[0])


def _of_records(start: Cells, records: list[Record], names: list[str]) -> Cells:
    width, lines = len(names), np.array([line for line, _ in records], dtype=int)
    rows = (fields if len(fields) == width else (fields + [""] * width)[:width] for _, fields in records)
    cells = _tidied(pa.array(list(chain.from_iterable(rows)), pa.large_string()), padded=True)
    columns = [cells.take(np.arange(first, len(cells), width)) for first in range(width)]
    return _filled(start, columns, lines, names)


def _tidied(cells: pa.Array, padded: bool) -> pa.Array:
    """Return the cells trimmed, with gaps for blank ones."""
    cells = pc.utf8_trim_whitespace(cells) if padded else cells
    blank = pc.binary_length(cells).to_numpy() == 0
    return pc.if_else(blank, None, cells) if blank.any() else cells


def _filled(start: Cells, columns: list[pa.Array], lines: Array, names: list[str]) -> Cells:
    """The export of a join often has a column twice. That is ambiguous only if the two differ."""
    by_name: dict[str, pa.Array] = {}
    for name, cells in zip(names, columns, strict=True):
        first = by_name.setdefault(name, cells)
        if first is not cells and not first.equals(cells):
            place = pc.index(pc.equal(first.fill_null(""), cells.fill_null("")), False).as_py()
            raise repeated_name(name, names, start.source, f", and differ on {start.unit} {lines[place]}")
    arrays = {name: TEXT.__from_arrow__(cells) for name, cells in by_name.items()}
    return replace(start, frame=pd.DataFrame(arrays, index=pd.Index(lines), copy=False))


def data_rows(cells: Cells, expected: Expected, is_first: bool, is_last: bool) -> Cells:
    """Leave out rows that hold no data, and refuse a row of units."""
    if cells.typed:  # Every row of it is meant.
        return cells
    frame, id_name = cells.frame, expected.id and cells.find(expected.id)
    empty = _rows_of_gaps(frame, cells.nameless)
    blank = empty[frame.iloc[empty].isna().all(axis=1)] if len(empty) else empty
    if expected.new_rows and not id_name:
        # With no id, predictions are matched to rows by position. Only a spreadsheet's blank end is left out.
        at_end = blank == np.arange(len(frame) - len(blank), len(frame))
        empty = named = blank[at_end & is_last & (len(blank) < len(frame) or not is_first)]
    elif frame.shape[1] == 1:
        empty, named = blank, blank[:0]
    else:
        named = np.setdiff1d(empty, blank)
    if len(named):
        first = f"{cells.unit} {frame.index[named[0]]}"
        cells.notes.append(f"{cells.name}: left out {count(len(named), 'row')} with no values ({first}).")
    frame = frame.drop(index=frame.index[empty]) if len(empty) else frame
    if len(frame) < 4:
        return replace(cells, frame=frame)
    if is_first:
        _refuse_units(replace(cells, frame=frame.iloc[:100]), expected.new_rows)
    cells = replace(cells, frame=frame)
    return without_totals(cells, expected, is_whole=is_first) if is_last else cells


def _rows_of_gaps(frame: pd.DataFrame, nameless: tuple[str, ...]) -> Array:
    rows = np.arange(len(frame))
    for name in (name for name in frame.columns if name not in nameless):
        values = frame[name].iloc[rows] if len(rows) < len(frame) else frame[name]
        rows = rows[values.isna() | values.str.lower().isin(GAP_WORDS)]
        if not len(rows):
            break
    return rows


def _number_columns(frame: pd.DataFrame) -> list[str]:
    def holds_numbers(values: list[str]) -> bool:
        filled = [value for value in values if isinstance(value, str) and value.lower() not in GAP_WORDS]
        return bool(filled) and all(re.fullmatch(_NUMBER, value) for value in filled)

    return [name for name in frame.columns[:200] if holds_numbers(frame[name].tolist())]


def _refuse_units(cells: Cells, new_rows: bool) -> None:
    numbers = _number_columns(cells.frame.iloc[1:])
    row = cells.frame.iloc[0].dropna()
    words = [name for name in numbers if name in row and row[name].lower() not in GAP_WORDS]
    if not words or any(re.search(r"^\W*\d", row[name]) for name in words):
        return
    if len(words) > 1 or len(row) <= cells.frame.shape[1] / 2 or (len(numbers) > 1 and not new_rows):
        raise InputError(
            f"{cells.place(cells.frame.index[0], words[0])}: {row[words[0]]!r} is above numbers, so this "
            f"looks like a row of units or a second header. Delete that {cells.unit}, leaving one header row."
        )
