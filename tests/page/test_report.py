"""The report: what it says, and how it behaves in a browser."""

import hashlib
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from studies import EXAMPLES, FORMAT1, assessed, study_of

import leakgauge as lg

MARKUP = "<script>alert(1)</script> $\\frac{$ " + "long" * 40


def headings(page):
    return re.findall(r"<h2[^>]*>(.*?)</h2>", page)


def test_the_answer_is_made_from_the_results_and_the_page_can_be_repeated():
    path = FORMAT1 / "channel.toml"
    page, study = lg.report(path, seed=7), lg.load(path)
    assert page.index("as sensitive as") < page.index("The answer")
    assert "Detection against leak" not in headings(page)
    assert headings(page)[-1] == "To repeat this"
    assert hashlib.sha256((FORMAT1 / "channel.csv").read_bytes()).hexdigest() in page
    assert "<dt>seed</dt><dd>7</dd>" in page
    assert f"{lg.assess(study).rows[-1].total:.4f} {study.unit}" in page


def test_it_names_the_protocol_that_leaks_least_and_what_it_detects():
    options = {"protocol": ["open", "window"], "measurements": 5}
    page = lg.report(EXAMPLES / "tradeoff.toml", **options)
    row = assessed(EXAMPLES / "tradeoff.toml", protocol="window", measurements=5)
    best = lg.compare(EXAMPLES / "tradeoff.toml", **options).rows[-1].best_detection
    assert f"“window” leaks least about theta: {row.total:.4f} bits" in page
    assert f"“window” can catch the hoax “strong” at best {100 * best:.1f}%" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH to open the report")
def test_in_a_narrow_browser_it_loads_nothing_and_users_text_stays_text(tmp_path):
    output, hoaxes = "poisson(where(s == 'b', 3, 9))", {MARKUP: {"s": "b"}}
    study = study_of(output, [MARKUP, "b"], title=MARKUP, secrets={MARKUP: "s"}, hoaxes=hoaxes)
    lg.report(study, tmp_path / "report.html")
    requests, faults = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == MARKUP
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        browser.close()
    assert len(widths) >= 6
    assert all(widths)
    assert [url for url in requests if not url.startswith("data:")] == [
        (tmp_path / "report.html").as_uri()
    ]
    assert faults == []


def test_a_protocol_does_not_win_by_misleading_the_inspector():
    options = {"protocol": ["kept_key", "misjudged_key"], "measurements": 10, "tolerance": 0.05}
    page = lg.report(EXAMPLES / "keyed.toml", **options)
    kept, misjudged = lg.assess(EXAMPLES / "keyed.toml", **options).rows
    assert misjudged.natural < kept.total
    assert "“misjudged_key” leaks least" not in page
    assert f"“kept_key” leaks least about theta: {kept.total:.4f} bits" in page
    counted = re.search(r"Its leak is counted as ([\d.]+)", page)
    assert float(counted[1]) == pytest.approx(misjudged.natural, abs=1e-3)


def test_the_answer_follows_the_utility_and_the_assumptions_are_whole():
    coin = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")
    study = lg.Study(
        constants={"cut": 0.25},
        variables={"a": coin, "b": coin},
        utility="a + 9 * b",
        hoaxes={"flat": {"a": 0}},
        protocols={
            "shows_a": lg.Protocol(outputs={"x": "a"}, accept="x > cut"),
            "shows_b": lg.Protocol(outputs={"x": "b"}, measurements=2),
        },
    )
    page = lg.report(study)
    assert "Under “shows_a”, it grows by a factor of 2.00" in page
    assert "do not all measure equally often" in page
    for line in ("cut</dt><dd>0.25", "hoax flat</dt><dd>a = 0", "accepts if x &gt; cut"):
        assert line in page
