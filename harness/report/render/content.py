"""What a page is made of, before it is rendered as Markdown, as HTML or for the terminal.

A sentence may use **bold** and `code`. Users' text enters it through `quoted`, so that it stays text.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.base.arrays import Array
from harness.report.render.plots import Bars, Plot
from harness.report.render.text import RIGHT_TO_LEFT, plain

# Users' text cannot hold these marks, since `plain` removes them.
_MARKED = re.compile("\x02([^\x03\x04]*)(?:\x04([^\x03]*))?\x03")


def quoted(text: object) -> str:
    # A message can hold a right-to-left name, which must not turn the words around it.
    parts = RIGHT_TO_LEFT.split(whole) if re.search("[A-Za-z]", whole := plain(text)) else [whole]
    return "".join(f"\x02{part}\x03" for part in parts if part)


def link(text: str, path: str) -> str:
    """Return a link to a file, given by its path in the run's folder."""
    return f"\x02{plain(text)}\x04{plain(path)}\x03"


def unquoted(sentence: str, render: Callable[[str, str | None], str]) -> str:
    """Return the sentence with each quotation and link replaced by `render(text, path)`."""
    return _MARKED.sub(lambda found: render(found[1], found[2]), sentence)


def as_plain(sentence: str) -> str:
    """Return it without its bold. Users' text keeps any asterisks of its own."""
    return re.sub(rf"{_MARKED.pattern}|\*\*", lambda found: found[1] or "", sentence)


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: Sequence[int] = (0,)  # The columns of text. The others hold numbers.
    title: str = ""
    caption: str = ""
    # These two only repeat the cells, and a renderer may leave them out.
    bars: Bars | None = None
    shades: Array | None = None  # From 0 to 1, (rows, columns after the first).


@dataclass(frozen=True)
class Gallery:
    """Pictures and small tables, side by side. Its name is that of the pictures' files."""

    name: str
    figures: Sequence[Plot | Table]


@dataclass(frozen=True)
class Box:
    kind: Literal["decision", "caution", "decided", "warnings"]
    title: str
    blocks: Sequence["Block"]


Block = str | Heading | Bullets | Code | Table | Gallery | Box  # A string is a paragraph.
