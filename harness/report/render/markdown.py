"""Renders content as Markdown, and for the terminal."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import quote

from harness.report.render.content import Block, Box, Bullets, Code, Gallery, Heading, Table, unquoted
from harness.report.render.plots import Plot
from harness.report.render.text import isolated

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore between letters is not emphasis, and reads better bare.
_MARKUP = re.compile(r"[\\`*\[\]|$~<>&]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?!\d)|:(?=//)")


def markdown(blocks: Iterable[Block], root: str = "") -> str:
    """Return a page. `root` leads from its own folder to the run's."""

    def quotation(text: str, path: str | None) -> str:
        return f"[{_escaped(text)}]({quote(root + path)})" if path else isolated(_escaped(text))

    return _page(blocks, lambda sentence: unquoted(sentence, quotation))


def terminal(blocks: Iterable[Block]) -> str:
    """Return the same without bold, links or escapes."""

    def inline(sentence: str) -> str:
        # Hidden for a moment, so that stars in users' text are not taken for ours.
        hidden = unquoted(sentence, lambda text, _: isolated(text.replace("*", "\x01")))
        return hidden.replace("**", "").replace("\x01", "*")

    return _page(blocks, inline)


def pictures(blocks: Iterable[Block]) -> dict[str, Plot]:
    """Return the plots that a page shows, by their path in the run's folder."""
    found = {}
    for gallery in (block for block in blocks if isinstance(block, Gallery)):
        plots = [figure for figure in gallery.figures if isinstance(figure, Plot)]
        for number, plot in enumerate(plots, 1):
            found[f"pictures/{gallery.name}{f'-{number}' if len(plots) > 1 else ''}.svg"] = plot
    return found


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], "\\" + mark[0]), text)


def _page(blocks: Iterable[Block], inline: Callable[[str], str]) -> str:
    return "\n\n".join(part for block in blocks for part in _parts(block, inline) if part) + "\n"


def _parts(block: Block, inline: Callable[[str], str]) -> Iterator[str]:
    match block:
        case str():
            yield inline(block)
        case Heading(text, level):
            yield f"{'#' * level} {inline(text)}"
        case Bullets(items):
            yield "\n".join(f"- {inline(item)}" for item in items)
        case Code(text, language):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"{fence}{language}\n{text.rstrip()}\n{fence}"
        case Table(header, rows, left, title, caption) if rows:
            yield inline(f"**{title}.** {caption}".strip() if title else caption)
            yield _table([[inline(str(cell)) for cell in line] for line in (header, *rows)], left)
        case Gallery(_, figures):
            plots = pictures([block])
            yield "\n".join(f"![{_escaped(plot.title)}]({path})" for path, plot in plots.items())
            yield "\n".join(
                f"- **{isolated(_escaped(plot.title))}.** {inline(plot.caption)}" for plot in plots.values()
            )
            yield from (part for each in figures if isinstance(each, Table) for part in _parts(each, inline))
        case Box(_, title, blocks):
            yield title and inline(f"**{title}**")
            yield from (part for each in blocks for part in _parts(each, inline))


def _table(lines: list[list[str]], left: Sequence[int]) -> str:
    align = ["left" if column in left else "right" for column in range(len(lines[0]))]
    # Given as a row, the header gets no extra padding; the rule that comes first then moves below it.
    from tabulate import tabulate  # It is slow to load, and the search should not wait for it.

    rule, header, *rest = tabulate(lines, tablefmt="pipe", disable_numparse=True, colalign=align).split("\n")
    return "\n".join([header, rule, *rest])
