"""The best guess from several continuous readings, whose corners no panel can follow."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats
from studies import only, study_of

import leakgauge as lg
from leakgauge import limits


def leakage(study):
    row = only(lg.bounds(study, measurements=2))
    assert row.method == "exact"
    return row.min_entropy_leakage


@pytest.fixture(autouse=True)
def few_terms(monkeypatch):
    """Halving every panel would need ten times as many."""
    monkeypatch.setattr(limits, "AUTO_TERMS", 3e7)


@pytest.mark.parametrize("scale", [0.3, 2, 50])
def test_two_laplace_readings_have_the_closed_form(scale):
    missed = math.exp(-1 / scale) * (1 + 0.5 / scale)
    assert leakage(study_of(f"laplace(s, {scale})")) == approx(math.log(2 - missed), abs=2e-7)


@pytest.mark.parametrize("prior", [[1 / 3] * 3, [0.7, 0.2, 0.1], [0.002, 0.003, 0.995]])
def test_readings_that_differ_in_spread_go_by_their_sum_of_squares(prior):
    spreads = np.array([1, 1.7, 3.2])
    squares = np.linspace(0, 700, 400_001)
    joint = stats.expon.pdf(squares[:, None], scale=2 * spreads**2) * prior
    expected = math.log(integrate.trapezoid(joint.max(axis=1), squares) / max(prior))
    assert leakage(study_of("normal(0, s)", spreads.tolist(), prior)) == approx(expected, abs=3e-7)


def test_a_guess_that_changes_only_near_the_peak_of_the_ratio_is_found():
    """The ratio of two readings is at most 3.479, and the prior's odds are 3.4."""
    y = np.linspace(2.5, 6.5, 801)
    low, high = (stats.t.pdf(y, 4, s, 2) for s in (0, 1))
    gains = np.maximum(np.outer(high, high) / 3.4 - np.outer(low, low), 0)
    assert not gains[[0, -1]].any()
    gain = integrate.trapezoid(integrate.trapezoid(gains, y), y)
    study = study_of("student_t(4, s, 2)", truth=[3.4 / 4.4, 1 / 4.4])
    assert gain > 1e-5
    assert leakage(study) == approx(math.log1p(gain), abs=1e-7)


def test_readings_are_pooled_by_what_they_tell_of_a_hidden_variable_too():
    bit = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")
    protocol = lg.Protocol(outputs={"x": "normal(0, 1 + s * (1 + k))"})
    study = lg.Study(
        variables={"s": bit, "k": bit}, secrets={"s": "s"}, protocols={"p": protocol}, unit="nats"
    )
    squares = np.linspace(0, 700, 400_001)
    one, two, three = (stats.expon.pdf(squares, scale=2 * sd**2) for sd in (1, 2, 3))
    expected = math.log(integrate.trapezoid(np.maximum(one, (two + three) / 2), squares))
    assert leakage(study) == approx(expected, abs=3e-7)


def test_the_sums_of_two_outputs_are_pooled_each_on_its_own():
    distance = math.sqrt(2 / 9 + 2 / 16)
    study = study_of({"y": "normal(s, 3)", "z": "normal(s, 4)"})
    assert leakage(study) == approx(math.log(2 * stats.norm.cdf(distance / 2)), abs=3e-7)
