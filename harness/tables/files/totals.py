"""Finds the totals and averages at the foot of a table, and the notes among them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import listing
from harness.tables.files.cells import GAP_WORDS, Cells, Expected

_FOOT_ROWS, _COMPARED_ROWS, _COMPARED_COLUMNS = 12, 100, 8
TOTAL_WORDS = (
    r"(grand |sub-?|overall )?totals?|totale|totaal|totalt|total général|total general|sum|summe|summa|somme"
    r"|suma|soma|gesamt(summe|ergebnis)?|insgesamt|razem|celkem|toplam|итого|всего|合計|合计|总计|総計|합계"
)
AVERAGE_WORDS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|среднее|平均"
_CERTAIN = re.compile(rf"({TOTAL_WORDS}|{AVERAGE_WORDS})[:.]?", re.IGNORECASE)
# Any of these can also be a name or a category, so the row's numbers must bear it out.
_OTHER_WORDS = r"m[eé]dia|median|(min|max)(imum)?|count|all|overall|st\.? ?d(ev)?|sd"
_POSSIBLE = re.compile(rf"\b({TOTAL_WORDS}|{AVERAGE_WORDS}|{_OTHER_WORDS})\b", re.IGNORECASE)


def without_totals(cells: Cells, expected: Expected, is_whole: bool) -> Cells:
    """`cells` end the table. Only if they are the whole table can a total be checked by adding up."""
    frame, id_name = cells.frame, expected.id and cells.find(expected.id)
    size, word_in = _foot(frame, is_whole)
    # Every new row needs its prediction, unless the word stands where no value could.
    is_kept = expected.new_rows and (
        not word_in or word_in not in (id_name, *map(cells.find, expected.numeric))
    )
    if not size or is_kept:
        return cells
    lines = listing(frame.index[-size:], _FOOT_ROWS)
    what = (
        f"{cells.unit} {lines} is a total, and was"
        if size == 1
        else f"{cells.unit}s {lines} are totals or notes, and were"
    )
    cells.notes.append(f"{cells.name}: {what} left out.")
    return replace(cells, frame=frame.iloc[:-size])


def _foot(frame: pd.DataFrame, is_whole: bool) -> tuple[int, str | None]:
    """Return how many rows the foot has, from its first summary on, and the column of that one's label."""
    first = max(3, len(frame) - _FOOT_ROWS)
    tail = frame.iloc[first:].to_numpy(object, na_value="").tolist()
    rows = [[cell for cell in row if cell and cell.lower() not in GAP_WORDS] for row in tail]
    start = len(rows)
    while start and (
        _is_note(rows[start - 1], frame.shape[1]) or any(map(_POSSIBLE.search, rows[start - 1]))
    ):
        start -= 1
    # The row above those may be a total without a label.
    for place in range(first + max(start - 1, 0), len(frame)):
        row, is_labelled = rows[place - first], place - first >= start
        if is_labelled and (word_in := _label_column(frame, place, _CERTAIN)):
            return len(frame) - place, word_in
        if is_whole and not _is_note(row, frame.shape[1]) and _summarises(frame, place, is_labelled):
            return len(frame) - place, _label_column(frame, place, re.compile(".*"))
    return 0, None


def _is_note(filled: list[str], width: int) -> bool:
    return len(filled) == 1 < width and bool(re.search(r"[^\W\d]{2}", filled[0]))


def _label_column(frame: pd.DataFrame, place: int, label: re.Pattern[str]) -> str | None:
    """Return the column in which the row has such a label, if no row above has it and the rest is numbers."""
    row, above = frame.iloc[place].dropna(), frame.iloc[max(0, place + 1 - _COMPARED_ROWS) : place]
    words: list[str] = [name for name in row.index if not re.search(r"\d", row[name])]
    words = words if len(words) == 1 else [name for name in words if row[name].lower() not in GAP_WORDS]
    if len(words) == 1 and label.fullmatch(row[words[0]]) and not (above[words[0]] == row[words[0]]).any():
        return words[0]
    return None


def _summarises(frame: pd.DataFrame, place: int, is_labelled: bool) -> bool:
    """Whether most of the row's numbers are their columns' sums or, with a label, another one statistic."""
    row, recent = frame.iloc[place].dropna(), frame.iloc[max(0, place - _COMPARED_ROWS) : place]
    numbers = row[row.str.fullmatch(r"\W*\d[\d., ']*\W*")].iloc[-_COMPARED_COLUMNS:]
    candidates = []
    for name, cell in numbers.items():
        mark = "," if re.search(r",(\d{1,2}|\d{4,})\W*$", cell) else "."
        value, decimals = _numbers([cell], mark)[0], len(re.sub(r"\D", "", cell.partition(mark)[2]))
        largest = np.abs(_numbers(recent[str(name)].dropna().tolist(), mark)).max(initial=0)
        if is_labelled or abs(value) > largest:
            candidates.append((str(name), mark, value, decimals))
    if len(candidates) <= len(numbers) / 2:  # A sum stands out, which spares ordinary tables the adding up.
        return False
    matches = []
    for name, mark, value, decimals in candidates:
        above = _numbers(frame[name].iloc[:place].dropna().tolist(), mark)
        found = _statistics(above[~np.isnan(above)], is_labelled)
        matches.append(np.abs(found - value) <= 0.501 * 10.0**-decimals)
    agreeing = int(np.sum(matches, axis=0).max())
    # One sum alone is enough only in a row that is otherwise blank or labelled.
    is_bare = len(numbers) == 1 and (is_labelled or len(row) == 1)
    return agreeing > len(numbers) / 2 and (agreeing > 1 or is_bare)


def _statistics(values: Array, is_labelled: bool) -> Array:
    if np.count_nonzero(values) < 3:
        return np.full(7 if is_labelled else 1, np.nan)
    others = [values.mean(), np.median(values), values.min(), values.max(), values.std(ddof=1), len(values)]
    return np.array([values.sum(), *(others if is_labelled else [])])


def _numbers(cells: list[str], mark: str) -> Array:
    digits = [re.sub(rf"[^\d{mark}-]", "", cell).replace(",", ".") for cell in cells]
    return np.asarray(pd.to_numeric(np.array(digits, object), errors="coerce"), float)
