"""report.html in Chromium, on a phone, a tablet, a desktop and paper."""

import io
import re
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import harness
from harness.report.sections.printed import points_text
from tests.cohort import make_cohort
from tests.constraints.test_tariff import QUICK, policies
from tests.report.awkward import CASES, printed_classes, protected_groups, run_of, wide_grid
from tests.results.test_scoring import loans
from tests.support import make_table

LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
A4 = 718  # In pixels, less margins of a centimetre.


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


def opened(browser, width):
    page = browser.new_page(viewport={"width": width, "height": 740})
    page.goto(Path("run/report.html").resolve().as_uri())
    return page


def assert_legible(browser, file, plots):
    address = Path(file).resolve().as_uri()
    for width, media in [(360, "screen"), (768, "screen"), (1280, "screen"), (A4, "print")]:
        page, requests = browser.new_page(viewport={"width": width, "height": 740}), []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.emulate_media(media=media)
        page.goto(address)
        assert page.evaluate(LAYOUT_FAULTS) == [] and requests == [address], width
        assert page.locator(".plot").count() >= plots
        page.close()


@pytest.mark.parametrize("case", CASES)
def test_every_label_is_distinct_readable_and_in_reach_and_nothing_is_fetched(browser, inline, case):
    run_of(case)
    assert_legible(browser, "run/report.html", 4)


def test_so_it_is_on_the_page_of_score_and_in_a_tariff(browser, inline):
    harness.score(loans(), "y", "p,decile,rule", threshold={"decile": 5}, protected="race,sex", to="audit")
    assert_legible(browser, "audit/score.html", 2)
    harness.compare(policies(), models="glm", **QUICK)
    assert_legible(browser, "run/report.html", 4)


def test_so_it_is_for_a_time_to_an_event_and_a_forecast(browser, inline):
    quick = {"models": "ridge", "trials": 1, "folds": 2}
    harness.compare(make_cohort(), "y", event="died", out="cohort", **quick)
    assert_legible(browser, "cohort/report.html", 3)
    days = pd.date_range("2024-01-01", periods=200)
    sales = pd.DataFrame({"day": days, "y": 20 + 3 * days.day_of_week + make_table(200).a.to_numpy()})
    harness.compare(sales, "y", time_column="day", horizon=7, out="sales", **quick)
    assert_legible(browser, "sales/report.html", 2)


@pytest.mark.parametrize(
    ("case", "style", "fault"),
    [
        (CASES[0], ".plot { font-size: 30px }", "overlaps"),
        (CASES[0], ".frame { overflow: hidden !important }", "out of reach"),
        (CASES[0], "td.figure { display: none }", "hidden"),
        (CASES[0], ".hint { display: none !important }", "is cut"),
        (protected_groups, ".table { container-type: normal }", "is cut"),
        (protected_groups, "td::before { display: none !important }", "has no header"),
        (protected_groups, "td { padding: 0 } tr { gap: 0 }", "run together"),
        (protected_groups, "p { word-break: break-all }", "breaks in the middle"),
    ],
)
def test_the_checks_notice_a_spoilt_page(browser, inline, case, style, fault):
    run_of(case)
    page = opened(browser, 360)
    page.add_style_tag(content=style)
    assert any(fault in each for each in page.evaluate(LAYOUT_FAULTS))


def test_each_link_of_the_contents_leads_to_its_heading(browser, inline):
    run_of(protected_groups)
    page = opened(browser, 360)
    links = page.locator("nav a").all()
    assert len(links) > 5
    for link in links:
        link.click()
        heading = page.locator("h2:target")
        assert heading.inner_text() == link.inner_text() and -1 < heading.bounding_box()["y"] < 740


@pytest.mark.parametrize("case", [wide_grid, printed_classes])
def test_the_printed_page_holds_every_value_of_the_models_table(browser, inline, case):
    run_of(case)
    lines = pd.read_csv("run/model_table.csv")
    assert max(lines.second_value.nunique(), lines.output.nunique()) >= 7
    sheets = PdfReader(io.BytesIO(opened(browser, 1280).pdf(format="A4"))).pages
    text = "\n".join(sheet.extract_text() for sheet in sheets)
    tables = text[text.rindex("The whole model") : text.index("A worked example")]
    printed = Counter(re.findall(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?", tables))
    assert not Counter(map(points_text, lines.points.dropna())) - printed
    levels = {*lines.value[lines.term != "then"].dropna(), *lines.second_value.dropna()}
    assert all("".join(level.split()) in "".join(tables.split()) for level in levels)
