"""What every table's batches of rows go through, whatever their source."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.base.errors import InputError
from harness.base.settings import Dialect
from harness.tables.files import layout, limits
from harness.tables.files.cells import ERROR_CELLS, Cells, Expected, as_arrow, as_text, is_text, table_of
from harness.tables.files.totals import without_totals

# A spreadsheet writes an error in its user's language: #WERT!, #¡VALOR!, #NOM?. Only "not available" has no
# closing mark. A column that is too narrow gives ####.
_ERROR_CELL = (
    r"^#([¡¿]?\p{Lu}[\p{Lu}_/0. ]+[!?]|NV|N/[BD]|I/T|Н/Д|Δ/Υ|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|NEDOSTUPNÝ|###+)$"
)


def checked(batches: Iterable[Cells], dialect: Dialect, expected: Expected) -> Iterator[Cells]:
    """Yield them within the limits, without rows that hold no data, and with the declared gaps."""
    rows = 0
    for cells, following in pairwise(chain(batches, [None])):
        assert cells is not None
        is_first, rows = not rows, rows + len(cells.frame)
        limits.refuse_past(limits.ROWS, rows, "rows", cells.source)
        limits.refuse_past(limits.CELLS, rows * cells.frame.shape[1], "cells", cells.source)
        cells = layout.data_rows(_with_english_errors(cells), expected, is_first, following is None)
        yield _with_gaps(cells, dialect)


def whole(batches: list[Cells], expected: Expected) -> Cells:
    """Return the table of all its batches. Only now can a total without a label be found, by adding up."""
    cells = joined(batches)
    return without_totals(cells, expected, is_whole=True) if len(batches) > 1 and not cells.typed else cells


def joined(batches: list[Cells]) -> Cells:
    cells, frames = batches[0], [each.frame for each in batches]
    frame = pd.concat(frames) if len(frames) > 1 else cells.frame
    if not len(frame):
        raise InputError(f"{cells.source} has a header but no rows. Give a table with data in it.")
    blank = [name for name in cells.nameless if not frame[name].count()]
    nameless = tuple(name for name in cells.nameless if name not in blank)
    return replace(cells, frame=frame.drop(columns=blank) if blank else frame, nameless=nameless)


def _with_english_errors(cells: Cells) -> Cells:
    changed = {}
    for name, values in cells.frame.items():
        if is_text(values) and _has_hash(text := as_arrow(values)):
            is_error = pc.match_substring_regex(text, _ERROR_CELL).fill_null(False).to_numpy()
            changed[name] = values.mask(is_error & ~values.str.lower().isin(ERROR_CELLS), "#N/A")
    if not changed:
        return cells
    return replace(cells, frame=table_of(dict(cells.frame.items()) | changed, cells.frame.index))


def _has_hash(text: pa.ChunkedArray) -> bool:
    """Searching the bytes of all cells at once is far quicker than a test of each."""
    return any(b"#" in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)


def _with_gaps(cells: Cells, dialect: Dialect) -> Cells:
    if not dialect.missing:
        return cells
    numbers = dialect.missing_numbers
    texts = [*dialect.missing, *as_text(pd.Series(numbers, dtype=float))]
    texts += [f"{word}{mark}{zeros}" for word in texts for mark in ".," for zeros in ("0", "00")]
    words = pa.array(texts)  # pandas would convert them again for each column, one by one.
    columns = dict(cells.frame.items())
    for name, values in columns.items():
        gaps = pc.is_in(as_arrow(values), words).to_numpy() if is_text(values) else values.isin(numbers)
        if gaps.any():
            columns[name] = values.mask(gaps)
    return replace(cells, frame=table_of(columns, cells.frame.index))
