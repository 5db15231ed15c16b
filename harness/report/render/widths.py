"""Estimates how much room a table needs, so that a page without a script can lay it out for less.

Widths are in CSS's `ch`, the width of a digit, and so hold for any size of type.
"""

import math
import re
from dataclasses import dataclass

from harness.report.render.content import Table, as_plain
from harness.report.render.text import text_width

_PADDING = 1.5  # Of a cell, as in report.css.
_BARS = 18  # Their column, as in report.css.
_BOLD = 1.1
_SHORTEST_LINE = 12  # Text that must wrap sooner is hard to read.
_STEP = 2  # Each distinct width costs the page a few rules.


@dataclass(frozen=True)
class Widths:
    cells: int
    with_bars: int


def widths_of(table: Table) -> Widths:
    cells = 0.0
    for place, name in enumerate(table.header):
        own = [_least_width(str(row[place]), place in table.left) for row in table.rows]
        cells += max([_BOLD * _least_width(name, False), *own]) + _PADDING
    rounded = _STEP * math.ceil(cells / _STEP)
    return Widths(rounded, rounded + _BARS if table.bars else rounded)


def _least_width(cell: str, is_text: bool) -> float:
    """Return the width of the longest word. An interval in brackets counts as one."""
    text = as_plain(cell)
    least = max(map(_width, re.findall(r"\(\S+ to \S+\)|[^ ]+", text)), default=0)
    if is_text:
        least = max(least, min(_width(text), _SHORTEST_LINE))
    return least * _BOLD if "**" in cell else least


def _width(text: str) -> float:
    wide = len(re.findall("[mw]", text))
    narrow = len(re.findall(r"[fijlrt.,() -]", text))
    round_letters = len(re.findall("[bdghnopqu]", text))
    return text_width(text) + 0.65 * wide - 0.35 * narrow + 0.1 * round_letters
