import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from harness.report.render.content import Box, Heading, Table, quoted
from harness.report.render.html import html
from harness.report.render.plots import axis
from tests.support import make_table, save

NASTY = "<img src=x>\"'&amp;{{7*7}}`b`"


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path("run/report.html").read_text("utf-8"))
        self.text = " ".join(self.text[self.text.rindex("Which model predicts") :].split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("task", "flags", "pictures"),
    [
        (
            "binary",
            ["--cost", "fn=3,fp=1"],
            ["Precision and recall", "Cost by", "Gain", "Calibration", "Confusion"],
        ),
        ("multiclass", [], ["Precision by class", "Recall by class", "Gain", "Calibration", "Confusion"]),
        ("regression", [], ["Predicted against actual", "Residuals", "Interval coverage"]),
    ],
)
def test_the_page_stands_alone_and_users_text_stays_text(cli, task, flags, pictures):
    rows = make_table(300, task).replace({"yes": NASTY, "top": NASTY, "red": NASTY})
    save("t.csv", rows.rename(columns={"a": f"a{NASTY}", "y": NASTY}))
    cli(["all", "--target", NASTY, *flags, *"--train t.csv --models ridge --trials 1 --out run".split()])  # noqa: SIM905
    page, verdict = Page(), json.loads(Path("run/summary.json").read_text())
    assert page.text.startswith(f"Which model predicts {NASTY}? Use ridge. Expect")
    assert float(re.search(r"([\d.]+) on new rows", page.text)[1]) == pytest.approx(
        verdict["estimate"], abs=1e-3
    )
    for words in (*pictures, "Importance", "Effects", "Where it fails", "How the data was read", f"a{NASTY}"):
        assert words in page.text
    assert not [tag for tag, keys in page.tags if tag in ("img", "script", "link") or "src" in keys]
    anchors = [f"#{keys['id']}" for _, keys in page.tags if "id" in keys]
    assert anchors and [keys["href"] for _, keys in page.tags if "href" in keys] == anchors
    drawn = [keys for tag, keys in page.tags if tag == "svg" and "aria-hidden" not in keys]
    assert len(drawn) > 10 and all(each["role"] == "img" and each["aria-label"] for each in drawn)
    assert not re.search(r"\bnan\b|url\(|@import|Kaggle", Path("run/report.html").read_text("utf-8"))


def test_warnings_come_before_the_leaderboard_and_noise_gets_no_recommendation(cli):
    save("t.csv", make_table(120).assign(y=make_table(120, seed=2).y))
    cli("all --train t.csv --target y --models ridge --trials 1 --out run")
    text = Page().text
    assert text.index("NOTHING BEATS THE BASELINE") < text.index("Warnings") < text.index("Leaderboard")
    assert "since the baseline uses no column" in text


def test_a_long_page_lists_its_sections_after_the_verdict_even_if_their_names_repeat():
    opening = [Heading("Title", 1), Box("decision", "", ["The verdict."]), "A fact."]
    sections = [Heading(quoted(NASTY))] * 5
    page = html([*opening, *sections], "Title")
    links = re.findall(r'href="#([^"]*)"', page)
    assert len(set(links)) == 5 and links == re.findall(r'<h2 id="([^"]*)"', page)
    assert page.index("The verdict.") < page.index("<nav") < page.index("A fact.") and "<img" not in page
    assert "<nav" not in html([*opening, *sections[1:]], "Title")


def test_a_cell_carries_its_header_as_text_for_narrow_screens():
    save("run/report.html", html([Table([quoted(NASTY)], [["--a-flag"]])], "Which model predicts"))
    page = Page()
    assert [keys for tag, keys in page.tags if tag == "td"] == [{"data-label": NASTY}]
    assert ("span", {"class": "word"}) in page.tags


def test_a_users_own_file_of_that_name_is_kept_when_an_older_run_gains_the_page(cli, mine):
    cli(f"search {mine} --models ridge --trials 1")
    save("run/report.html", "mine")
    for _ in range(2):
        cli("report --out run")
    assert Path("run/report.yours.html").read_text() == "mine" and "Leaderboard" in Page().text


@pytest.mark.parametrize(
    "values",
    [[0, 1], [0.6, 0.9], [5, 5], [0, 0], [np.nan], [-3e-9, 2e-9], [1e6, 1e6 + 3], [2e4, 3e7], [-1e80, 1e80]],
)
def test_an_axis_holds_its_values_and_has_distinct_short_ticks(values):
    found = axis(values, "")
    texts = [text for _, text in found.ticks]
    assert 2 <= len(texts) == len(set(texts)) <= 6 and max(map(len, texts)) <= 9
    assert not any(place <= 0 or place >= 100 for place in found.place(values))
