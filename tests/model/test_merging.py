"""A hidden reading that is shown as a number, against plain quadrature."""

import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats
from studies import assessed, learnt, only, study_of

import leakgauge as lg
from leakgauge.analysis.request import opened
from leakgauge.analysis.rule import Verdicts
from leakgauge.model.hoaxes import Hoaxes

X = np.linspace(-40, 40, 16001)
STEP = X[1] - X[0]
COUNTS = np.arange(30)[:, None]


def blurred(density, noise):
    return signal.fftconvolve(density, noise, "same").clip(0) * STEP


def noisy_count(s):
    return (stats.poisson.pmf(COUNTS, 2 + 2 * s) * stats.norm.pdf(X, COUNTS, 0.7)).sum(axis=0)


CASES = {
    "Normal upon Normal": (
        {"h": "normal(s, 0.6)", "x": "normal(2 * h + 1, 1.6)"},
        lambda s: stats.norm.pdf(X, 2 * s, 2),
    ),
    "a difference of Normals, through a formula": (
        {"h": "normal(s, 0.6)", "g": "normal(0, 1.6)", "half": "g / 2", "x": "h - half"},
        lambda s: stats.norm.pdf(X, s, 1),
    ),
    "a count plus noise": (
        {"h": "poisson(2 + 2 * s)", "e": "normal(0, 0.7)", "x": "h + e"},
        noisy_count,
    ),
    "noise around a count": ({"h": "poisson(2 + 2 * s)", "x": "normal(h, 0.7)"}, noisy_count),
    "a scaled Laplace reading": (
        {"h": "laplace(s, 1)", "x": "3 - h / 2"},
        lambda s: stats.laplace.pdf(X, s, 1),
    ),
    "Normal noise upon a Laplace reading": (
        {"h": "laplace(s, 1)", "e": "normal(0, 1)", "x": "h + e"},
        lambda s: blurred(stats.laplace.pdf(X, s, 1), stats.norm.pdf(X)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_hidden_reading_shown_as_a_number(name):
    outputs, density = CASES[name]
    row = assessed(study_of(outputs, protocol={"reveal": "x"}))
    expected = learnt([density(s) * STEP + 1e-30 for s in (0, 1)])
    assert (row.method, row.total) == ("exact", approx(expected, abs=3e-6))


def test_a_rounded_laplace_reading():
    row = assessed(study_of({"h": "laplace(s, 2)", "x": "round(h)"}, protocol={"reveal": "x"}))
    channel = np.diff(stats.laplace.cdf(np.arange(-60.5, 61), [[0], [1]], 2))
    assert (row.method, row.total) == ("exact", approx(learnt(channel), abs=1e-9))


def test_noise_that_two_readings_share_stays_shared():
    outputs = {"h": "normal(s, 1)", "x": "normal(h, 1)", "y": "normal(h, 1)"}
    row = assessed(study_of(outputs, protocol={"reveal": ["x", "y"]}))
    expected = learnt([stats.norm.pdf(X, s, 1.5**0.5) * STEP + 1e-30 for s in (0, 1)])
    assert row.total == approx(expected, abs=1e-6 + 4 * row.stderr["total"])


def test_one_noise_on_a_whole_vector_is_not_spread_over_its_entries():
    outputs = {"h": "normal(s, 1)", "x": "normal(h + [0, 0], 1)"}
    row = assessed(study_of(outputs, protocol={"reveal": "x"}))
    expected = learnt([stats.norm.pdf(X, s, 1.5**0.5) * STEP + 1e-30 for s in (0, 1)])
    assert row.total == approx(expected, abs=1e-6 + 4 * row.stderr["total"])


def test_a_spectrum_plus_noise():
    outputs = {"h": "poisson([2 + 2 * s, 3])", "x": "normal(h, 0.7)"}
    row = assessed(study_of(outputs, protocol={"reveal": "x"}))
    expected = learnt([noisy_count(s) * STEP + 1e-30 for s in (0, 1)])
    assert row.total == approx(expected, abs=1e-6 + 4 * row.stderr["total"])


def test_a_verdict_on_a_hidden_reading_that_is_integrated():
    outputs = {"h": "normal(s, 1)", "x": "laplace(h, 1)"}
    protocol = {"reveal": ["x", "accept"], "accept": "h < 1"}
    row = only(lg.compare(study_of(outputs, protocol=protocol, hoaxes={"h": {"s": 3}})))
    assert row.detection == approx(stats.norm.sf(1, 3), abs=1e-6)


def test_a_hoax_takes_a_hidden_count_far_beyond_the_truth():
    outputs = {"c": "poisson(1 + s)", "h": "normal(c, 4)", "x": "normal(h + 1e-9 * h ** 2, 3)"}
    protocol = {"reveal": "x", "accept": "x < 42"}
    study = study_of(outputs, protocol=protocol, hoaxes={"h": {"s": 39}})
    with opened(study, {}) as asked:  # the best test, which compare adds, takes minutes here
        rule = Verdicts(asked.scenario("p"), asked.procedure("p").accept, asked.effort)
        hoaxes = Hoaxes(study, "p", asked.worlds("p")[0])
        (caught,) = rule.rejections(hoaxes.worlds_of(*hoaxes.members)[1], [1])
    counts = np.arange(120)
    expected = stats.poisson.pmf(counts, 40) @ stats.norm.sf(42, counts, 5)
    assert caught.mean[0] == approx(expected, abs=1e-5)
