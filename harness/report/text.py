"""Numbers and users' text, made fit for Markdown, a terminal and a spreadsheet."""

import math
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from tabulate import tabulate

from harness.base.console import stderr

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore between letters is not emphasis, and reads better bare.
_MARKUP = re.compile(r"[\\`*\[\]|$~<>&]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?!\d)|:(?=//)")


def plain(text: object) -> str:
    """On one line, with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", str(text))


def shortened(name: object, most: int) -> str:
    """A long name loses its middle, since similar names often differ only at the end."""
    name, half = plain(name), most // 2
    return name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}"


def say(message: str) -> None:
    stderr.write(plain(message) + "\n")


def escape(text: object) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], "\\" + mark[0]), plain(text))


def spreadsheet_safe(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + cell if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell


def link(text: str, path: str) -> str:
    return f"[{escape(text)}]({quote(path)})"


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def number(value: float | None, unbounded: bool = False) -> str:
    """Three decimals; or, for a score in the target's own unit, four significant digits."""
    if value is None or not math.isfinite(value):
        return ""
    if abs(value) >= 1e9 or (unbounded and 0 < abs(value) < 1e-4):
        return f"{value:.3e}"
    digits = max(0, 3 - math.floor(math.log10(abs(value)))) if unbounded and value else 3
    return f"{round(value, digits) + 0.0:.{digits}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> str:
    """A Markdown table of cells that are already escaped. `left` lists the columns of text."""
    align = ["left" if column in left else "right" for column in range(len(header))]
    # Given as a row, the header gets no extra padding; the rule that comes first then moves below it.
    text = tabulate([header, *rows], tablefmt="pipe", disable_numparse=True, colalign=align)
    rule, first, *rest = text.split("\n")
    return "\n".join([first, rule, *rest])


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def page(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
