"""uniform, exponential, gamma, lognormal and student_t, against SciPy and mpmath."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from leakgauge.model.families import FAMILIES
from leakgauge.numerics import quiet

PEERS = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "exponential": lambda mean: stats.expon(scale=mean),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "lognormal": lambda median, sigma: stats.lognorm(sigma, scale=median),
    "student_t": stats.t,
}
CASES = [
    ("uniform", (-2.0, 5.0)),
    ("exponential", (3e-7,)),
    ("gamma", (0.2, 40.0)),
    ("gamma", (7.5, 0.1)),
    ("gamma", (2e4, 3.0)),
    ("lognormal", (20.0, 1.5)),
    ("student_t", (0.3, -1.0, 2.0)),
    ("student_t", (4.0, 10.0, 0.5)),
    ("student_t", (3e3, 0.0, 1.0)),
]
each_case = pytest.mark.parametrize(("name", "given"), CASES)


def prepared(name, given, count=1):
    return FAMILIES[name], tuple(np.full((count, 1), x) for x in given), PEERS[name](*given)


@each_case
@quiet
def test_densities_tails_and_quantiles_are_scipys(name, given):
    family, args, peer = prepared(name, given)
    z = np.linspace(-5, 5, 41)[:, None]
    x = np.where(z < 0, peer.ppf(special.ndtr(z)), peer.isf(special.ndtr(-z)))
    assert family.log_mass(x, args) == approx(peer.logpdf(x), abs=1e-9)
    assert family.from_normal(z, args) == approx(x, rel=1e-7, abs=1e-14 * (name == "student_t"))
    assert family.to_normal(x, args) == approx(z, abs=1e-7)
    assert np.exp(family.log_between(x[:-1], x[1:], args)) == approx(
        np.diff(special.ndtr(z), axis=0)
    )
    low, high = family.window(20.0, args)
    assert max(peer.cdf(low), peer.sf(high)) <= np.exp(-20)


@each_case
def test_draws_follow_the_density(name, given):
    family, args, peer = prepared(name, given, 4000)
    assert stats.kstest(family.draw(np.random.default_rng(1), args)[:, 0], peer.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("name", "given"), CASES[1:])
@quiet
def test_the_score_is_the_slope_and_the_information_its_variance(name, given):
    family, args, _ = prepared(name, given)
    z = np.linspace(-8, 8, 641)[:, None]
    x, chances = family.from_normal(z, args), stats.norm.pdf(z) / 40
    for place, (score, information, _) in family.sensitivities(x, args).items():
        step = 1e-4 * min(information.item() ** -0.5, abs(given[place]) or 1)
        moved = [tuple(a + h * (at == place) for at, a in enumerate(args)) for h in (step, -step)]
        slope = np.subtract(*(family.log_mass(x, a) for a in moved)) / (2 * step)
        assert (chances * (score - slope) ** 2).sum() < 1e-6 * information.item()
        assert information.item() == approx((chances * score**2).sum(), rel=1e-2)


def log_between(name, given, low, high):
    ends = np.full((1, 1), low), np.full((1, 1), high)
    return FAMILIES[name].log_between(*ends, prepared(name, given)[1]).item()


@pytest.mark.parametrize(
    ("shape", "low", "high"), [(0.4, 900, 1e150), (300.5, -1, 2), (40, 2e3, 2001), (3, 1, 1 + 1e-9)]
)
def test_gammas_stretches_keep_their_digits(shape, low, high):
    with mpmath.workdps(40):
        exact = mpmath.log(mpmath.gammainc(shape, max(low, 0), min(high, 1e5), regularized=True))
    assert log_between("gamma", (shape, 1.0), low, high) == approx(float(exact), rel=1e-10)


@pytest.mark.parametrize(("df", "x"), [(0.1, 1e200), (3, 1e120), (400, 300), (1e4, 45)])
def test_student_tails_go_past_underflow(df, x):
    with mpmath.workdps(40):
        share = df / (df + mpmath.mpf(x) ** 2)
        exact = mpmath.log(mpmath.betainc(df / 2, 0.5, 0, share, regularized=True) / 2)
    assert log_between("student_t", (df, 0.0, 1.0), x, np.inf) == approx(float(exact), rel=1e-10)


@pytest.mark.parametrize("name", PEERS)
def test_stretches_that_cover_the_line_add_up_to_one(name):
    rng = np.random.default_rng(3)
    for _ in range(20):
        given = np.sort(10 ** rng.uniform(-1, 1.4, len(FAMILIES[name].parameters)))
        edges = [-1e150, *np.sort(rng.standard_cauchy(4) * 5), 1e150]
        logs = [log_between(name, given, *pair) for pair in pairwise(edges)]
        assert np.exp(logs).sum() == approx(1, abs=1e-12)
