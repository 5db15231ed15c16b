import re
import signal

import pytest

from harness.base.resources import bundled
from tests.manual import PAGES, examples, run_examples
from tests.support import ROOT

MODELS = "|".join(file.stem for file in bundled("search_spaces").glob("*.toml"))


def wording(text):
    """Figures, and the order of models that are nearly level, can differ from one machine to the next."""
    text = re.sub(r"<g .*?</g>|<line class=.grid.*?</text>", "", text, flags=re.DOTALL)
    text = re.sub(r"- \S+ is tied and far .*?--model\.", "", text, flags=re.DOTALL)  # It depends on timings.
    return re.sub(rf"\b({MODELS}|ensemble)\b|[-+]?\d[\d.,]*(e-?\d+)?|-{{3,}}", "_", text).split()


@pytest.mark.in_full
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
@pytest.mark.slow(one_in=5)
def test_a_pages_examples_run_and_give_what_it_shows(inline, monkeypatch, page):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for block, real in run_examples(page):
        shown = (page.parent / block["image"]).read_text("utf-8") if block["image"] else block["text"]
        assert real and wording(shown) == wording(real), "To renew it, run: make docs-output"


def test_the_readmes_links_lead_somewhere():
    """`make docs` checks those of the manual."""
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)#?([^)"]*)', (ROOT / "README.md").read_text("utf-8"))
    assert links and [link for link, _ in links if not (ROOT / link).exists()] == []
    for link, anchor in links:
        assert not anchor or f"# {anchor.replace('-', ' ')}" in (ROOT / link).read_text("utf-8").lower()
