"""Run the manual's examples, each page from the top in an empty folder.

A block with title="NAME" is written as that file, a `console` block's commands are run, and a
`pycon` block is a doctest. With UPDATE_DOCS=1, shown output and figures are replaced instead.
"""

import doctest
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from studies import ROOT

from leakgauge import limits
from leakgauge.analysis.example import bundled
from leakgauge.cli.commands import app

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)
COMMAND = re.compile(r"^\$ leakgauge (.*)\n((?:(?!\$ ).*\n)*)", re.M)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)(?: ± ([\d.]+(?:e[-+]\d+)?))?")
UPDATE = os.environ.get("UPDATE_DOCS") == "1"


def agree(shown, printed):
    """The same words and digits. A sampled number may move within its error, as NumPy changes."""
    words = [re.sub(r"--+", "", NUMBER.sub("#", text)).split() for text in (shown, printed)]
    return words[0] == words[1] and all(
        abs(float(a) - float(b)) <= 4 * float(error or 0) + 1e-9
        for (a, error), (b, _) in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True)
    )


def test_a_changed_digit_or_word_is_noticed():
    assert agree("a  1.50 ± 0.02\n", "a 1.53 ± 0.03")
    assert not agree("a 1.50 ± 0.02", "a 1.60 ± 0.02")
    assert not agree("a 1.5001", "a 1.5002")
    assert not agree("a 1.5", "b 1.5")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(console|pycon)", p.read_text())],
    ids=lambda p: p.stem,
)
def test_examples_print_what_the_page_shows(page, command):
    names = {}

    def run_command(match):
        done, shown = command(*shlex.split(match[1])), match[2]
        printed = done.out + done.err
        if UPDATE and shown:
            return f"$ leakgauge {match[1]}\n{printed}"
        assert agree(shown, printed) if shown else done.code == 0, f"{match[1]}\n{printed}"
        return match[0]

    def run_block(match):
        language, title, body = match.groups()
        if title:
            Path(title).write_text(body)
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(body, names, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
            assert not runner.run(test, clear_globs=False).failed
            names.update(test.globs)
        return (
            COMMAND.sub(run_command, match[0][:-3]) + "```" if language == "console" else match[0]
        )

    text = BLOCK.sub(run_block, page.read_text())
    if UPDATE:
        page.write_text(text)
        for figure in Path().rglob("*.png"):
            if f"figures/{figure.name}" in text:
                shutil.copy(figure, ROOT / "docs" / "figures")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_command_and_example_has_its_place():
    commands, gallery = ((ROOT / f"docs/{n}.md").read_text() for n in ("commands", "gallery"))
    assert all(f"`{c.name}" in commands for c in app.registered_commands)
    assert all(f"leakgauge example {name}\n" in gallery for name in bundled())


def test_the_stated_limits_are_the_real_ones():
    rows = re.findall(r"\| ([\d,e.]+)[^|]*\| `([A-Z_]+)` \|", (ROOT / "docs/limits.md").read_text())
    stated = {name: float(value.replace(",", "")) for value, name in rows}
    real = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert stated == pytest.approx(real, rel=1e-3)
