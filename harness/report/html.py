"""Renders report.html: one file that fetches nothing."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from harness.base.errors import listing
from harness.report import charts, diagnosis, notes, phrases, verdict
from harness.report.summary import Summary
from harness.report.text import plain, shortened

_BOLD = "\x01"  # Users' text cannot hold it, since `plain` removes it.
_OUR_CODE = re.compile(r"`((?:harness|predict |--)[^`<>]*|train|test|cv|columns)`")


def _marked(sentence: str) -> Markup:
    """Escapes a sentence, then sets its bold parts and the commands that it names."""
    text = re.sub(f"{_BOLD}(.*?){_BOLD}", r"<strong>\1</strong>", str(escape(sentence)), flags=re.DOTALL)
    return Markup(_OUR_CODE.sub(r"<code>\1</code>", text))


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"marked": _marked, "plain": plain, "shortened": shortened, "listing": listing}
    return environment.get_template("report.html")


def html(summary: Summary) -> str:
    modules = {
        "charts": charts,
        "diagnosis": diagnosis,
        "notes": notes,
        "phrases": phrases,
        "verdict": verdict,
    }
    return _template().render(summary=summary, text=plain, bold=_BOLD, **modules)
