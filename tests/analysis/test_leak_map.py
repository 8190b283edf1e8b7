"""Patterns in the commands: where the leak is, and what is drawn of them."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import PATTERNS, learnt, only, pixels, says, study_of, within_error

import leakgauge as lg

IMAGE = """
format = 1
constants.flux = 3
data.map = "map.csv"
hoaxes.blank.v = 0
protocols.p.outputs.x = "poisson(1 + flux * flatten(map) * v)"

[variables.v]
size = 24
shape = [4, 6]
values = [0, 1]
truth = "bernoulli(0.3)"
prior = "uniform()"
"""


@pytest.fixture
def image(command):
    np.savetxt("map.csv", np.arange(24).reshape(4, 6) / 10, fmt="%.1f", delimiter=",")
    Path("image.toml").write_text(IMAGE)
    return lg.load("image.toml")


def test_a_shape_makes_images_and_changes_no_number(image, command):
    found = lg.assess(image, by_entry=True)
    totals = np.reshape([row.total for row in found.rows], (4, 6))
    assert found.plot().axes[0].images[0].get_array().data == approx(totals)
    shown, hidden = (
        axes.images[0].get_array()
        for axes in lg.assess(image, by_bin=True).plot().axes
        if axes.images
    )
    assert (shown.data, hidden.data) == (approx(totals), approx(totals.sum() - totals))
    Path("line.toml").write_text(IMAGE.replace("shape = [4, 6]", ""))
    printed = command("assess", "line.toml", "--by-entry", "--json", "--plot", "line.png").out
    assert json.loads(printed)["results"] == json.loads(found.to_json())["results"]


def test_the_bins_of_a_spectrum_without_any_pattern():
    rates = np.array([[1, 2, 4], [3, 2, 1]])
    outputs = {"x": "poisson(rates[s])", "total": "sum(x)"}
    rows = lg.assess(study_of(outputs, constants={"rates": rates}), by_bin=True).rows
    a, _, c = stats.poisson.pmf(np.arange(25), rates.T[..., None])
    assert within_error(rows[0], learnt(a), "shown_alone")
    assert within_error(rows[0], learnt(c), "hidden_alone")
    assert (rows[1].shown_alone, rows[1].hidden_alone) == (0, approx(rows[1].total))
    assert says(rows[0], "total is computed from x")


@pytest.mark.parametrize(
    ("study", "options", "words"),
    [
        (study_of("poisson(1 + s)"), {"by_entry": True}, "several entries"),
        (study_of("poisson(1 + s)"), {"by_bin": True}, "output that is a vector"),
        (study_of("multinomial(5, [0.2 + s / 2, 0.8 - s / 2])"), {"by_bin": True}, "ties its bins"),
        (pixels("v", 40, secrets={"s": "sum(v)"}), {"by_bin": True}, "cannot be taken bin by bin"),
        (pixels("v", 40), {"by_value": True}, "Use by_entry=True"),
        (pixels("v", 40), {"by_bin": True, "by_entry": True}, "Drop one"),
        (pixels("v", 40, secrets={"s": "sum(v)"}), {"method": "exact"}, "do not add up"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_way_round(study, options, words):
    with pytest.raises(lg.InputError, match=words):
        lg.assess(study, **options)


def test_sweep_budget_and_the_report_take_a_pattern(image):
    rows = lg.sweep(image, vary={"flux": [0, 3]}).rows
    assert [row.total for row in rows] == [0, only(lg.assess(image)).total]
    most = only(lg.budget(image, limit=20)).max_measurements
    below, above = lg.assess(image, measurements=[most, most + 1]).rows
    assert below.total <= 20 < above.total
    page = lg.report(image)
    assert "24 entries" in page
    assert "is left out" not in page


def test_budget_says_how_far_it_can_go():
    g = lg.Variable(values=range(3000), truth="uniform()", prior="uniform()", scope="measurement")
    study = pixels("bernoulli(0.2 + 0.6 * v * (g > 0))", 30, {"variables": {"g": g}})
    with pytest.raises(lg.TooLargeError, match=r"share g.*with max=1\."):
        lg.budget(study, limit=100, tolerance=10)


def test_observe_reads_and_draws_an_image(image, command):
    header = ",".join(f"{name}[{entry}]" for name in "xv" for entry in range(24))
    Path("seen.csv").write_text(f"{header}\n{','.join(['1'] * 23 + ['12'] + ['0'] * 23 + ['1'])}\n")
    found = lg.observe(image, "seen.csv")
    assert only(found).learning > 0
    assert found.plot().axes[0].images[0].get_array()[3, 5] == approx(1, abs=1e-6)
    assert "0, ..." in command("observe", "image.toml", "seen.csv", "--plot", "seen.svg").out
    assert json.loads(found.to_pandas().posterior_by_entry[0])[0] == approx({"0": 0.5, "1": 0.5})
    assert (
        "2 for the 24 entries of v"
        in command("observe", "image.toml", "seen.csv", "--actual", "v=0,1").err
    )


def test_other_processes_give_the_same_digits():
    study = lg.load(PATTERNS / "radiograph.toml")
    options = {"protocol": "source", "secret": ["pattern", "corner"]}
    with ProcessPoolExecutor(1) as executor:
        for ask, own in ((lg.assess, {"tolerance": 1}), (lg.simulate, {"cases": 20})):
            here, there = (ask(study, executor=x, **options, **own) for x in (None, executor))
            assert here.to_json() == there.to_json()
