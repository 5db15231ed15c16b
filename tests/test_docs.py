"""Runs the manual's examples, but for those marked as needing a download or a cluster."""

import re
import shlex
import shutil
import textwrap

import pytest

from tests.support import ROOT, TITANIC, save

BLOCK = re.compile(r"(<!-- needs [^>]*-->\s*)?```(sh|toml|python)\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return [(kind, textwrap.dedent(code)) for mark, kind, code in BLOCK.findall(page.read_text()) if not mark]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(cli, page):
    shutil.copytree(TITANIC, "data/titanic")
    ran = 0
    for kind, code in examples(page):
        if file := re.match(r"# (\S+\.(toml|py))\n", code):
            save(file[1], code)
        elif kind == "python":
            exec(code.replace("trials=", "folds=2, trials="), {"__name__": "example"})
            ran += 1
        else:
            for line in re.findall(r"^harness (.*)", code, re.MULTILINE):
                quicker = ["--folds", "2"] if line.startswith("all") else []
                ran += bool(cli(shlex.split(line, comments=True) + quicker).out)
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
