"""The manual's site in Chromium: its search, its dark mode, and the Python reference on a phone."""

import inspect
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

import harness
from tests.support import ROOT
from tests.test_site import build, flags


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its address. The search does not work from a file."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("docs", "harness"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    built = build(folder)
    assert built.returncode == 0, built.stderr
    handler = partial(SimpleHTTPRequestHandler, directory=folder / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(site):
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=found).new_page(base_url=site), []
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert [each for each in requests if not each.startswith(site)] == []


def search(page, wanted):
    """Types each query, and expects its address as the first result."""
    page.goto("index.html")
    page.locator(".md-search__button").click()
    box = page.get_by_role("combobox")
    # Without a graphics card, the dialog's blur and motion take seconds for each query.
    plain = "<style>* { backdrop-filter: none !important; transition: none !important }</style>"
    box.evaluate("(box, style) => box.insertAdjacentHTML('afterend', style)", plain)
    for query, address in wanted.items():
        box.fill(query)
        path, mark, anchor = map(re.escape, address.partition("#"))
        link = re.compile(rf"/{path}(\?[^#]*)?{mark}{anchor}$")
        expect(page.locator("ol a:has(h2)").first, query).to_have_attribute("href", link)


def test_the_search_finds_every_flag_as_it_is_typed(page):
    search(page, {flag: f"reference/flags.html#{flag[1:]}" for flag in flags()})


def test_the_search_finds_what_a_newcomer_asks_for(page):
    wanted = {
        "harness.compare": "reference/python.html#harness.api.compare",
        "installation": "install.html",
        "SMOTE": "reference/questions.html#one-class-is-rare-should-i-use-smote-or-other-resampling",
        "overfitting": "reference/questions.html#how-does-harness-guard-against-overfitting",
        "multi-label": "how-to/kinds-of-target.html#several-targets-and-multi-label-tables",
    }
    search(page, wanted)


def test_dark_mode_follows_the_system_until_the_toggle_is_used(page):
    body = page.locator("body")
    for system, scheme in (("light", "default"), ("dark", "slate")):
        page.emulate_media(color_scheme=system)
        page.goto("cases/churn.html")
        expect(body).to_have_attribute("data-md-color-scheme", scheme)
    for scheme in ("default", "slate"):
        page.locator("[data-md-component=palette] label:visible").click()
        expect(body).to_have_attribute("data-md-color-scheme", scheme)
    page.emulate_media(color_scheme="light")
    page.reload()
    expect(body).to_have_attribute("data-md-color-scheme", "slate")


def test_a_phone_shows_the_description_of_every_parameter(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("reference/python.html")
    descriptions = page.locator(".doc-md-description")
    assert descriptions.count() >= len(inspect.signature(harness.compare).parameters)
    outside = """all => all.filter(each => {
        const box = each.getBoundingClientRect();
        return !box.width || box.left < 0 || box.right > 360 || each.scrollWidth > each.clientWidth + 1;
    }).map(each => each.textContent)"""
    assert descriptions.evaluate_all(outside) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
