"""Renders content as HTML that fetches nothing, and a plot as SVG."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from harness.report.render.content import Block, Heading, unquoted
from harness.report.render.plots import Plot
from harness.report.render.text import isolated

_COMMAND = re.compile(r"`((?:harness|predict |--)[^`<>]*|test|columns)`")  # As a warning names it.


def html(blocks: Iterable[Block], title: str) -> str:
    return _templates().get_template("report.html").render(groups=_kept_together(blocks), title=title)


def _kept_together(blocks: Iterable[Block]) -> list[list[Block]]:
    """Group each heading with the block after it, so that no printed page ends in a heading."""
    groups: list[list[Block]] = []
    for block in blocks:
        if groups and isinstance(groups[-1][-1], Heading):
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
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", text))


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
        "isolated": isolated,
        "bare": lambda sentence: unquoted(str(sentence), lambda text, _: text),
        "kind": lambda block: type(block).__name__,
    }
    return environment
