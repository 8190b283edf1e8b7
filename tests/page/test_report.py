"""The report's page: what it holds, and how it behaves in a browser."""

import base64
import hashlib
import re
import shutil
import subprocess
import sys
import tomllib
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright
from studies import EXAMPLES, FORMAT1, study_of

import leakgauge as lg
from leakgauge.page.chosen import with_only

MARKUP = "<script>alert(1)</script> $\\frac{$ " + "long" * 40
BOXES = "[...document.querySelectorAll('text')].map(text => text.getBoundingClientRect().toJSON())"


def pictures(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]*)', page)]


def test_the_answer_is_made_from_the_results_and_the_page_can_be_repeated():
    path = FORMAT1 / "channel.toml"
    page, study = lg.report(path, seed=7), lg.load(path)
    assert page.index("as sensitive as") < page.index("Recommendation")
    assert "Detection of each hoax" not in page
    assert hashlib.sha256((FORMAT1 / "channel.csv").read_bytes()).hexdigest() in page
    assert "<dt>seed</dt><dd>7</dd>" in page
    assert f"{lg.assess(study).rows[-1].total:#.3g} {study.unit}" in page


def test_the_page_is_small_in_order_and_needs_no_matplotlib(tmp_path):
    """Importing Matplotlib and drawing with it would triple the time."""
    code = (
        "import sys, leakgauge; leakgauge.report(*sys.argv[1:]); print('matplotlib' in sys.modules)"
    )
    arguments = [sys.executable, "-c", code, EXAMPLES / "tradeoff.toml", tmp_path / "r.html"]
    assert subprocess.run(arguments, capture_output=True, check=True).stdout.strip() == b"False"
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert len(page.encode()) < 300_000
    headings = ["Recommendation", "The protocols compared", "Assumptions", "Warnings", "Details"]
    assert re.findall(r"<h2[^>]*>(.*?)</h2>", page) == headings
    assert page.index("<details") > page.index('id="warnings"')
    assert '"headline">No protocol qualifies.<' in page
    assert "The nearest is “open” with 5 measurements" in page


def test_excluded_protocols_are_nowhere_on_the_page():
    page = lg.report(EXAMPLES / "tradeoff.toml", protocol="window", measurements=1)
    shown = re.sub(r"<style>.*</style>|base64,[^\"]*", "", page, flags=re.S) + "".join(
        pictures(page)
    )
    for trace in ("background", "keyed", "protocols.open", "protocols.light", "theta + 300"):
        assert trace not in shown
    assert "[protocols.window]" in page
    assert hashlib.sha256((EXAMPLES / "tradeoff.toml").read_bytes()).hexdigest() in page


def test_the_parts_of_a_combination_stay():
    study = lg.load(EXAMPLES / "together.toml")
    assert with_only(study, ["both"]) is study
    assert list(tomllib.loads(with_only(study, ["audit"]).text)["protocols"]) == ["audit"]


@pytest.mark.parametrize(
    ("protocols", "kept"),
    [
        (
            "# on b\n[protocols.b]\noutputs.x = 's'\n[protocols.b.assumed]\nx = 's'\n"
            "# on a\n[protocols.a]\nreveal = [\n'x']\noutputs.x = 's'\n",
            "# on a\n[protocols.a]\nreveal = [\n'x']\noutputs.x = 's'\n",
        ),
        ("[protocols]\na.outputs.x = 's'\nb.outputs.x = 's'\n", None),
    ],
)
def test_a_text_is_cut_cleanly_or_not_shown(tmp_path, protocols, kept):
    top = "format = 1\n[variables.s]\nvalues = [0, 1]\ntruth = 'uniform()'\nprior = 'uniform()'\n"
    (tmp_path / "s.toml").write_text(top + protocols)
    assert with_only(lg.load(tmp_path / "s.toml"), ["a"]).text == (top + kept if kept else "")


def overlap(one, other):
    sides = (("left", "right"), ("top", "bottom"))
    return all(one[low] + 1 < other[high] and other[low] + 1 < one[high] for low, high in sides)


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH to open the report")
def test_in_a_narrow_browser_it_loads_nothing_keeps_text_as_text_and_prints_whole(tmp_path):
    output, hoaxes = "poisson(where(s == 'b', 3, 9))", {MARKUP: {"s": "b"}}
    top = {"title": MARKUP, "secrets": {MARKUP: "s"}, "hoaxes": hoaxes}
    study = study_of(output, [MARKUP, "b"], protocol={"measurements": [1, 30, 40]}, **top)
    text = lg.report(study, tmp_path / "report.html")
    requests, faults = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 375, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == MARKUP
        assert page.locator("script").count() == 0
        last = page.locator("details pre, details dl").last
        assert not last.is_visible()
        page.emulate_media(media="print")
        assert last.evaluate("element => element.checkVisibility()")
        page.emulate_media(media="screen")
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page = browser.new_page()
        page.set_content("<br>".join(pictures(text)))
        assert page.locator("script").count() == 0
        assert not [pair for pair in combinations(page.evaluate(BOXES), 2) if overlap(*pair)]
        browser.close()
    assert len(widths) >= 6
    assert all(widths)
    assert [url for url in requests if not url.startswith("data:")] == [
        (tmp_path / "report.html").as_uri()
    ]
    assert faults == []
