"""The chance of a range of counts keeps its digits at any rate, and however far out it lies."""

import mpmath
import numpy as np
import pytest
from scipy.special import logsumexp

import leakgauge as lg
from leakgauge.model.families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson

LAWS = [
    (Poisson(), (0.01,), 0.01, 0.1),
    (Poisson(), (900.0,), 900, 30),
    (Poisson(), (6e4,), 6e4, 245),
    (Poisson(), (1e8,), 1e8, 1e4),
    (Binomial(), (4000.0, 0.3), 1200, 29),
    (Binomial(), (1e8, 0.9), 9e7, 3000),
    (NegativeBinomial(), (50.0, 0.7), 50, 60),
    (NegativeBinomial(), (1e6, 1e5), 1e6, 3317),
]


def between(family, low, high, args):
    edges = (np.array([edge], float) for edge in (low, high))
    return family.log_between(*edges, tuple(np.array([arg]) for arg in args))[0]


@pytest.mark.parametrize(("family", "args", "mean", "sd"), LAWS)
@pytest.mark.parametrize("sds", [-200, -37, -20, -5, -1, 0, 3, 4.3, 4.6, 7, 30, 37, 90, 2000])
def test_tails_are_the_sums_of_their_masses(family, args, mean, sd, sds):
    edge = np.ceil(max(mean + sds * sd, 1))
    steps = np.arange(60 * sd + 100) // 1
    counts = edge + steps if sds >= 0 else (edge - 1 - steps)[steps < edge]
    logs = family.log_mass(counts, tuple(np.array([arg]) for arg in args))
    low, high = (edge, np.inf) if sds >= 0 else (0, edge)
    assert between(family, low, high, args) == pytest.approx(logsumexp(logs), rel=1e-11, abs=1e-10)
    low, high = (edge, edge + 3) if sds >= 0 else (edge - 3, edge)
    assert between(family, low, high, args) == pytest.approx(logsumexp(logs[:3]), 1e-11, 1e-8)


@pytest.mark.parametrize(
    ("family", "args", "only"),
    [
        (Poisson(), (0.0,), 0),
        (Binomial(), (5.0, 0.0), 0),
        (Binomial(), (5.0, 1.0), 5),
        (Bernoulli(), (1.0,), 1),
        (NegativeBinomial(), (0.0, 2.0), 0),
    ],
)
def test_a_certain_count_has_no_tails(family, args, only):
    found = [between(family, k, k + 1, args) for k in range(8)]
    assert found == [0 if k == only else -np.inf for k in range(8)]


def test_a_verdict_that_the_inspector_thinks_nearly_impossible_costs_them_a_finite_sum():
    protocol = {
        "outputs": {"counts": "poisson(rate)"},
        "assumed": {"counts": "poisson(2 * rate)"},
        "accept": "counts < 11",
        "reveal": "accept",
    }
    study = lg.Study(
        variables={"rate": {"values": [10, 12], "truth": "uniform()", "prior": "uniform()"}},
        protocols={"p": protocol},
    )
    (row,) = lg.assess(study, measurements=1000, unit="nats").rows
    low, high = (mpmath.gammainc(11_000, 2000 * rate, regularized=True) for rate in (10, 12))
    # An item of rate 10 passes and one of 12 fails, all but certainly.
    expected = (mpmath.log(2 * low / (low + high)) + mpmath.log(2 * (1 - high) / (2 - low))) / 2
    assert row.total == pytest.approx(float(expected), abs=1e-9)
    assert np.isfinite(row.mismatch)
