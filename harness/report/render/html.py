"""Renders content as HTML that fetches nothing, and a plot as SVG."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from harness.report.render.content import Block, Box, Heading, unquoted
from harness.report.render.plots import Plot
from harness.report.render.text import isolated
from harness.report.render.widths import widths_of

_COMMAND = re.compile(r"`((?:harness|predict |--)[^`<>]*|test|columns)`")  # As a warning names it.
_HYPHENATED = re.compile(r"(?<![^\s>])[^\s<>]*-[^\s<>]+")  # Our tags have no hyphen.
_SHORT_WORD = 24  # So many letters fit on a phone's line.
_FEW_SECTIONS = 4  # So many need no list of contents.


def html(blocks: Iterable[Block], title: str) -> str:
    groups = _kept_together(blocks)
    # An anchor is made of the group's place, since headings hold users' text and can repeat.
    sections = {
        place: first.text
        for place, (first, *_) in enumerate(groups)
        if isinstance(first, Heading) and first.level == 2
    }
    contents_at = _after_the_verdict(groups[: min(sections)]) if len(sections) > _FEW_SECTIONS else None
    template = _templates().get_template("report.html")
    return template.render(groups=groups, title=title, sections=sections, contents_at=contents_at)


def _after_the_verdict(opening: list[list[Block]]) -> int:
    """Return the place after the boxes with which a page opens or, if it has none, after its opening."""
    boxes = [place for place, group in enumerate(opening) if isinstance(group[-1], Box)]
    return boxes[-1] + 1 if boxes else len(opening)


def _kept_together(blocks: Iterable[Block]) -> list[list[Block]]:
    """Group each heading with the block after it, so that no printed page ends in a heading."""
    groups: list[list[Block]] = []
    for block in blocks:
        is_section = isinstance(block, Heading) and block.level == 2
        if groups and isinstance(groups[-1][-1], Heading) and not is_section:
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def svg(plot: Plot) -> str:
    return _templates().get_template("plot.svg").render(plot=plot, is_file=True)


def inline(sentence: object) -> Markup:
    """Return a sentence as HTML. The page is sent alone, so a link is only its text."""

    def quotation(text: str, _: str | None) -> str:
        text = _COMMAND.sub(r"<code>\1</code>", text)
        return f"<bdi>{text.replace('*', '&#42;').replace('`', '&#96;')}</bdi>"

    text = re.sub(r"\*\*(.*?)\*\*", r"<strong>\1</strong>", unquoted(str(escape(sentence)), quotation))
    return _whole_words(Markup(re.sub("`(.*?)`", r"<code>\1</code>", text)))


def _whole_words(text: str) -> Markup:
    """Mark the words that a browser would break at a hyphen, such as --time-column."""

    def marked(word: re.Match[str]) -> str:
        return f'<span class="{"word" if len(word[0]) <= _SHORT_WORD else "long"}">{word[0]}</span>'

    return Markup(_HYPHENATED.sub(marked, str(escape(text))))


def _figure(cell: object) -> Markup:
    """Return a cell in which "value (low to high)" wraps before the bracket, if it must wrap."""
    value, bracket, interval = str(cell).partition(" (")
    if not bracket or not re.fullmatch(r"[-+\d.,e%]+", value):
        return inline(cell)
    return Markup('{} <span class="long">({}</span>').format(inline(value), inline(interval))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "inline": inline,
        "figure": _figure,
        "whole_words": _whole_words,
        "widths": widths_of,
        "isolated": isolated,
        "bare": lambda sentence: unquoted(str(sentence), lambda text, _: text),
        "kind": lambda block: type(block).__name__,
    }
    return environment
