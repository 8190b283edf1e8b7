"""Numbers that break naive formulas, against mpmath and closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from studies import assessed, stored, study_of

import leakgauge as lg
from leakgauge.model.families.masses import binomial_log_mass, poisson_log_mass
from leakgauge.model.families.poisson_draws import draw_poisson


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(40):
        yield


@given(st.floats(-3, 15), st.floats(-8, 8))
def test_poisson_mass_keeps_its_digits(exponent, sigmas):
    rate = 10.0**exponent
    count = float(max(0, round(rate + sigmas * rate**0.5)))
    exact = count * mp.log(rate) - rate - mp.loggamma(count + 1)
    assert poisson_log_mass(np.array(count), np.array(rate)) == approx(float(exact), abs=1e-11)


def test_masses_from_public_bug_reports():
    assert poisson_log_mass(np.array(1e14), np.array(1e14)) == approx(-17.0370341842, abs=1e-10)
    mass = binomial_log_mass(*map(np.array, (1.0, 1e15 - 1, 2e-15, 1 - 2e-15)))
    assert mass == approx(-1.30685281944, abs=1e-10)


@pytest.mark.parametrize(
    ("values", "truth", "prior", "divergence"),
    [
        ([0, 1, 2], [0, 0.25, 0.75], [0.2, 0.3, 0.5], 0.258518441883),
        ([0, 1], [0.5, 0.5], [1e-310, 1], 356.207542234),
        (["a", "b"], {"a": 0.8, "b": 0.2}, {"b": 0.3, "a": 0.7}, 0.025732092478),
    ],
)
def test_divergences_from_public_bug_reports(values, truth, prior, divergence):
    row = assessed(study_of("poisson(1)", values, truth, prior))
    assert row.initial_inaccuracy == approx(divergence, rel=1e-11, abs=1e-12)
    assert (row.total, row.natural) == (0, 0)


def test_information_from_public_bug_reports():
    counts = np.array([[60000, 20000], [20000, 60000]], np.int32)
    assert lg.learning(counts / 80000, [0.5, 0.5], unit="nats").natural == approx(0.130812035941)
    assert lg.learning(np.tile([0.1, 0.2, 0.7], (3, 1)), [0.3, 0.3, 0.4]).natural == 0


def test_posterior_after_400_counts():
    result = lg.observe(study_of("poisson(s)", [40, 41]), {"x": [40] * 400})
    assert result.rows[-1].posterior["40"] == approx(0.992740789775, abs=1e-11)


def two_state_terms(p, q, total):
    """Natural learning and the total for an even bit. `total` sums or integrates over readings."""

    def term(model):
        def density(x):
            mixed = (model(0, x) + model(1, x)) / 2
            return sum(p(s, x) * mp.log(model(s, x) / mixed) for s in (0, 1) if p(s, x)) / 2

        return float(total(density))

    return term(p), term(q)


@pytest.mark.parametrize(
    ("output", "peer"),
    [
        ("poisson(rate=3 + 4 * s)", lambda s: stats.poisson(3 + 4 * s)),
        ("binomial(9, 0.2 + 0.5 * s)", lambda s: stats.binom(9, 0.2 + 0.5 * s)),
        ("binomial(5 + 3 * s, 0.5)", lambda s: stats.binom(5 + 3 * s, 0.5)),
        ("bernoulli(0.5 * s)", lambda s: stats.bernoulli(0.5 * s)),
        ("negative_binomial(2 + 3 * s, 4)", lambda s: stats.nbinom(4, 4 / (6 + 3 * s))),
        (
            "negative_binomial(3, 2 + 9 * s)",
            lambda s: stats.nbinom(2 + 9 * s, (2 + 9 * s) / (5 + 9 * s)),
        ),
        ("discrete_laplace(3 * s, 0.7)", lambda s: stats.dlaplace(0.7, 3 * s)),
    ],
)
@pytest.mark.parametrize("n", [1, 2])
def test_discrete_families_against_scipy(output, peer, n):
    masses = np.array([peer(s).pmf(np.arange(-60, 120)) for s in (0, 1)])
    masses = masses if n == 1 else np.einsum("si,sj->sij", masses, masses).reshape(2, -1)
    expected = np.mean([stats.entropy(row, masses.mean(axis=0)) for row in masses])
    study = study_of(output)
    assert assessed(study, measurements=n).natural == approx(expected, abs=1e-10)
    drawn = assessed(study, measurements=n, method="monte-carlo")
    assert drawn.natural == approx(expected, abs=5 * drawn.stderr["natural"] + 1e-9)


def normal(mean, sd):
    return lambda s, x: mp.npdf(x, mean(s), sd(s))


def laplace(s, x):
    return mp.exp(-abs(x - s) / 0.8) / 1.6


@pytest.mark.parametrize(
    ("output", "p", "assumed", "q"),
    [
        ("normal(2 * s, 1)", normal(lambda s: 2 * s, lambda s: 1), None, None),
        ("normal(0, 0.1 + s)", normal(lambda s: 0, lambda s: 0.1 + s), None, None),
        ("laplace(s, 0.8)", laplace, None, None),
        ("laplace(s, 0.8)", laplace, "normal(s, 2)", normal(lambda s: s, lambda s: 2)),
    ],
)
def test_quadrature_against_mpmath(output, p, assumed, q):
    with mp.workdps(15):
        cuts = [-30, -8, -2, -0.5, 0, 0.5, 1, 3, 8, 30]
        expected = two_state_terms(p, q or p, lambda f: mp.quad(f, cuts))
    row = assessed(study_of(output, protocol=assumed and {"assumed": {"x": assumed}}))
    assert row.method == "exact"
    assert (row.natural, row.total) == approx(expected, abs=1e-7)


def test_gaussian_channel_has_its_closed_form():
    for row in lg.assess(stored("gaussian")).rows:
        assert row.natural == approx(0.5 * math.log1p(row.measurements * 0.25 / 4), abs=1e-7)


def test_a_wrong_noise_level_costs_its_divergence_in_every_measurement():
    study = study_of("normal(s, 1)", protocol={"assumed": {"x": "normal(s, 2)"}})
    assert assessed(study, measurements=50).mismatch == approx(50 * (math.log(2) - 3 / 8), abs=1e-7)


def test_a_tiny_leak_is_an_eighth_of_the_squared_distance():
    assert assessed(study_of("poisson(1e9 + 3 * s)")).natural == approx(9 / 8e9, rel=1e-4)


def test_huge_counts_are_a_normal_channel():
    counted, gauged = (
        assessed(study_of(x)) for x in ("poisson(1e12 + 2e6 * s)", "normal(2 * s, 1)")
    )
    assert counted.natural == approx(gauged.natural, abs=1e-6)


def test_a_prior_that_underflows_is_not_zero():
    def mass(s, x):
        return mp.exp(x * mp.log(s) - s - mp.loggamma(x + 1))

    prior = {s: mp.npdf(s, 20, 1) for s in (20, 40, 80)}
    evidence = [sum(prior[s] * mass(s, x) for s in prior) / sum(prior.values()) for x in range(250)]
    total = sum(mass(80, x) * mp.log(mass(80, x) / evidence[x]) for x in range(250))
    row = assessed(study_of("poisson(s)", [20, 40, 80], 80, "normal(20, 1)"))
    assert (row.total, row.initial_inaccuracy) == approx((float(total), 1800), abs=1e-9)


def test_multinomial_is_repeated_categorical():
    tables = {"t": [[0.2, 0.3, 0.5], [0.5, 0.5, 0]]}
    together = assessed(study_of("multinomial(3, t[s])", constants=tables), measurements=2)
    one_by_one = assessed(study_of("categorical(t[s])", constants=tables), measurements=6)
    assert together.natural == approx(one_by_one.natural, abs=1e-12)


@pytest.mark.parametrize("rate", [0.01, 0.9, 7.3, 41.06, 95.99, 130.0])
def test_the_fast_poisson_sampler_has_the_poisson_distribution(rate):
    rates = np.tile([rate, 1.0, 0.0], (300_000, 1))
    drawn = draw_poisson(np.random.default_rng(0), rates)
    edges = np.unique(stats.poisson.ppf([1e-4, *np.linspace(0.02, 0.98, 25), 0.9999], rate))
    seen = np.bincount(np.searchsorted(edges, drawn[:, 0]), minlength=len(edges) + 1)
    expected = len(rates) * np.diff(stats.poisson.cdf(edges, rate), prepend=0, append=1)
    assert stats.chisquare(seen, expected).pvalue > 1e-3
    assert not drawn[:, 2].any()
