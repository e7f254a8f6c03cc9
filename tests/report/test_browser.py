"""The reports in headless Chromium: `make test-browser`."""

import copy
import shutil

import numpy as np
import pytest

import daskcaus as dc

from .samples import MATHS, QUOTED, SCRIPT, awkward_bags, with_effects

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    installed = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed, args=["--disable-quic"])


def visit(browser, path):
    """The page with every section open, and all that happened besides loading the file itself."""
    page, events = browser.new_page(offline=True), []
    page.on("console", lambda message: events.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: events.append(f"error: {error}"))
    page.on("dialog", lambda dialog: (events.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    page.on(
        "request", lambda request: request.url == path.as_uri() or events.append(f"request: {request.url}")
    )
    page.goto(path.as_uri(), wait_until="networkidle")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page, events


def test_the_watch_notices_a_careless_page(browser, tmp_path):
    (path := tmp_path / "careless.html").write_text(f"{SCRIPT}<img src='gone.png'><script>oops</script>")
    kinds = {event.split(":")[0] for event in visit(browser, path)[1]}
    assert kinds == {"console", "error", "dialog", "request"}


@pytest.mark.parametrize("kind", ["model", "crosscat", "wide_crosscat"])
def test_a_report_opens_cleanly(browser, kind, request, tmp_path):
    path = tmp_path / "report.html"
    more = {"data": awkward_bags(60, seed=1), "draw": lambda row, ax: ax.imshow(row.reshape(2, 4))}
    dc.report(request.getfixturevalue(kind), path, title=SCRIPT, **more if kind == "model" else {})
    page, events = visit(browser, path)
    assert page.title() == page.inner_text("h1") == SCRIPT
    if kind != "wide_crosscat":
        assert all(name in page.inner_text("main") for name in [SCRIPT, MATHS, QUOTED])
    assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 0
    for width in 390, 1280:  # a phone and a laptop
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == []


def test_long_names_push_no_figure_out_of_its_table(browser, model, tmp_path):
    named = copy.deepcopy(model)
    named.name_kinds({kind: f"sustaining_proliferative_signalling_{kind}" for kind in model.kinds_.index})
    verdicts = np.resize(["cause", "bystander", "undecided"], len(model.kinds_))
    dc.report(with_effects(named, verdict=verdicts, companion=0), path := tmp_path / "report.html")
    page = visit(browser, path)[0]
    hidden = page.evaluate(
        "[...document.querySelectorAll('.scroll')].map(t => t.scrollWidth - t.clientWidth)"
    )
    assert set(hidden) == {0}
