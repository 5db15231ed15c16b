"""report.html in Chromium, on a phone and on a desktop."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.report.awkward import CASES, run_of

LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.mark.parametrize("case", CASES)
def test_every_label_is_distinct_readable_and_in_reach_and_nothing_is_fetched(browser, inline, case):
    run_of(case)
    address = Path("run/report.html").resolve().as_uri()
    for width in (360, 1280):
        page, requests = browser.new_page(viewport={"width": width, "height": 740}), []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.goto(address)
        assert page.evaluate(LAYOUT_FAULTS) == [] and requests == [address]
        assert page.locator(".plot").count() > 3
        page.close()


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        (".plot { font-size: 30px }", "overlaps"),
        (".scrolls { overflow: hidden !important } td { min-width: 200px !important }", "out of reach"),
        ("td.figure { display: none }", "hidden"),
    ],
)
def test_the_checks_notice_a_spoilt_page(browser, inline, style, fault):
    run_of(CASES[0])
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(Path("run/report.html").resolve().as_uri())
    page.add_style_tag(content=style)
    assert any(fault in each for each in page.evaluate(LAYOUT_FAULTS))
