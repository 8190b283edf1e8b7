"""Densities on a range, and what the families give for integrals, against SciPy."""

from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_integrals import study, variable
from pytest import approx
from scipy import stats

from leakgauge.model.families import FAMILIES
from leakgauge.model.frame import Frame
from leakgauge.model.procedure import procedure_of
from leakgauge.numerics import quiet


def density_of(law, low, high):
    truth, _ = procedure_of(
        study({"x": variable(law, values={"from": low, "to": high})}, "x > 0"), "p"
    ).worlds
    return truth.variables["x"].density(Frame(truth.space, {}))


@pytest.mark.parametrize(
    ("law", "low", "high", "peer", "accuracy"),
    [
        ("normal(2, 3)", -inf, inf, stats.norm(2, 3), 1e-9),
        ("normal(2, 3)", 1, 4, stats.norm(2, 3), 1e-9),
        ("laplace(1, 2)", 0, inf, stats.laplace(1, 2), 1e-9),
        ("lognormal(2, 0.5)", -inf, 3, stats.lognorm(0.5, scale=2), 1e-9),
        ("beta(0.5, 3)", 0, 5, stats.beta(0.5, 3), 1e-9),
        ("uniform()", -1, 4, stats.uniform(-1, 5), 1e-9),
        ("uniform(0, 10)", 7, inf, stats.uniform(0, 10), 1e-9),
        (stats.gamma(3), 1, inf, stats.gamma(3), 1e-9),
        ("weights(x ** 2 * exp(-x))", 0, inf, stats.gamma(3), 1e-5),
        ("weights(1 / (1 + x ** 2))", -inf, inf, stats.cauchy(), 1e-5),
        ("weights(exp(-(x - 1000) ** 2 / 2))", -inf, inf, stats.norm(1000), 1e-5),
        ("weights(x > 2)", 0, 3, stats.uniform(2, 1), 3e-5),
    ],
)
@quiet
def test_a_density_is_cut_to_its_range_and_normalised(law, low, high, peer, accuracy):
    density, scores = density_of(law, low, high), np.linspace(-3, 3, 13)[:, None]
    inside, x = peer.cdf(high) - peer.cdf(low), density.at(scores)
    assert (peer.cdf(x) - peer.cdf(low)) / inside == approx(stats.norm.cdf(scores), abs=accuracy)
    assert density.log(x) == approx(peer.logpdf(x) - np.log(inside), abs=accuracy)
    assert density.scores(x) == approx(scores, abs=1e-7)


@given(st.floats(-40, 40), st.floats(0.01, 50), st.floats(-6, 6))
@quiet
def test_a_normal_keeps_its_digits_when_cut_far_in_its_tail(low, width, score):
    x = density_of("normal(0, 1)", low, low + width).at(np.array([[score]])).item()
    assert x == approx(stats.truncnorm(low, low + width).ppf(stats.norm.cdf(score)), abs=1e-6)


ARGUMENTS = {
    "normal": (1.0, 2.0),
    "laplace": (1.0, 2.0),
    "poisson": (3.5,),
    "binomial": (9.0, 0.3),
    "bernoulli": (0.3,),
    "negative_binomial": (4.0, 2.5),
    "discrete_laplace": (2.0, 0.7),
}


@pytest.mark.parametrize("name", ARGUMENTS)
@quiet
def test_the_score_is_the_slope_and_the_information_its_variance(name):
    family, args = FAMILIES[name], tuple(np.full((1, 1), x) for x in ARGUMENTS[name])
    step = 1 if family.discrete else 1e-3
    x = np.arange(-60, 120, step)[:, None] + step / 2 * (not family.discrete)
    x = x[family.log_mass(x, args)[:, 0] > -np.inf]
    chances, found = step * np.exp(family.log_mass(x, args)), family.sensitivities(x, args)
    assert found
    for place, (score, information, is_exact) in found.items():
        moved = [tuple(a + h * (at == place) for at, a in enumerate(args)) for h in (1e-6, -1e-6)]
        assert score == approx(
            np.subtract(*(family.log_mass(x, a) for a in moved)) / 2e-6, abs=1e-5
        )
        variance = (chances * score**2).sum()
        assert np.ravel(information)[0] == approx(variance, rel=1e-5 if is_exact else 0.5)


@pytest.mark.parametrize("name", ["poisson", "binomial", "bernoulli", "negative_binomial"])
@quiet
def test_the_chance_of_a_stretch_of_counts_is_their_sum(name):
    family, args = FAMILIES[name], tuple(np.full(1, x) for x in ARGUMENTS[name])
    edges, counts = np.array([-1e150, 0.5, 1, 3, 7.2, 40, 1e150]), np.arange(400.0)
    masses = np.exp(family.log_mass(counts, args))
    sums = np.bincount(np.searchsorted(edges, counts, side="right") - 1, masses)
    assert np.exp(family.log_between(edges[:-1], edges[1:], args)) == approx(sums, rel=1e-9)
