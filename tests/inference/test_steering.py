"""Steered draws have the law of plain ones, less variance, and an honest error."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import special, stats
from studies import assessed, only, study_of, within_error

import leakgauge as lg
from leakgauge.inference.grid.backend import GridBackend
from leakgauge.inference.steering import RUN, orthonormal, steered_noise
from leakgauge.model.families.poisson_draws import poisson_quantile

SHAPE = np.linspace(0.5, 3, 12)
RATES = {
    "values": {"from": 1, "to": 3, "cells": 12},
    "truth": "normal(2, 0.4)",
    "prior": "uniform()",
}
SAMPLED = {"method": "monte-carlo", "tolerance": 1}


def plainly():
    return patch.object(GridBackend, "_is_steered", return_value=False)


@pytest.mark.parametrize("decades", [1, 3.3, 4.6])
def test_the_poisson_quantile_is_exact(decades):
    rng = np.random.default_rng(0)
    rates, z = 10 ** rng.uniform(-6, decades, 100_000), rng.uniform(-7, 7, 100_000)
    rates[:100] = 0
    counts, chance = poisson_quantile(z, rates), special.ndtr(z)
    assert (stats.poisson.cdf(counts - 1, rates) < chance).all()
    assert (stats.poisson.cdf(counts, rates) >= chance).all()


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 8), st.sampled_from([0, 1e-9, 1e-3]))
def test_directions_become_orthonormal_or_zero(seed, count, entries, difference):
    rng = np.random.default_rng(seed)
    given = rng.normal(size=(count, 3, entries)) * 10.0 ** rng.integers(-30, 30, (count, 1, 1))
    given[-1] = given[0] * (1 + difference * rng.normal(size=entries))
    basis = orthonormal(given.copy()).swapaxes(0, 1)
    products = basis @ basis.mT
    assert products == approx(np.eye(count) * np.rint(products), abs=1e-8)
    assert (products[:, 0, 0] > 0.5).all()


def test_each_weighted_draw_is_standard_normal_and_the_two_of_a_stratum_are_independent():
    rng, runs = np.random.default_rng(0), 3000
    basis = orthonormal(rng.normal(size=(2, 1, 3))).swapaxes(0, 1).repeat(2 * RUN * runs, axis=0)
    noise, weights = (x.reshape(runs, RUN, 2, -1) for x in steered_noise(rng, basis, 1.25))
    for place in (0, 7):
        own, shares = noise[:, place].reshape(runs, 6), weights[:, place].prod(axis=(1, 2)) / runs
        below = shares @ (own[:, :3] @ [[0.6], [0], [0.8]] < [-1.5, 0, 0.7, np.inf])
        assert below == approx(stats.norm.cdf([-1.5, 0, 0.7, np.inf]), abs=0.03)
        assert own.T * shares @ own == approx(np.eye(6), abs=0.09)
    sums = np.square(noise).sum(axis=(1, 3))
    assert abs(np.corrcoef(sums.T)[0, 1]) < 0.06


@pytest.mark.parametrize(
    ("outputs", "statistic"),
    [
        ("poisson(s * w)", "poisson(s * sum(w))"),
        ("normal(s * w, 3)", "normal(s * sum(w * w) ** 0.5, 3)"),
        ({"x": "poisson(s * w)", "y": "poisson(9 * s)"}, "poisson(s * (9 + sum(w)))"),
    ],
)
def test_errors_are_smaller_and_cover_the_sum_over_the_sufficient_statistic(outputs, statistic):
    study, same = (study_of(x, **RATES, constants={"w": list(SHAPE)}) for x in (outputs, statistic))
    exact = assessed(same, method="exact", measurements=2).total
    rows = [assessed(study, measurements=2, seed=seed, **SAMPLED) for seed in range(20)]
    scores = np.array([(row.total - exact) / row.stderr["total"] for row in rows])
    assert 0.2 < np.sqrt(np.mean(scores**2)) < 1.5
    with plainly():
        plain = assessed(study, measurements=2, **SAMPLED)
    assert np.median([row.stderr["total"] for row in rows]) < plain.stderr["total"] / 2


def test_the_best_test_between_two_spectra_is_steered():
    study = study_of("normal(s * w, 2)", truth=0, constants={"w": list(SHAPE)})
    study = lg.Study(**{**dict(study), "hoaxes": {"h": {"s": 1}}})
    exact = stats.norm.cdf(np.linalg.norm(SHAPE) / 2 - stats.norm.isf(0.01))
    row = only(lg.compare(study, **SAMPLED))
    with plainly():
        plain = only(lg.compare(study, **SAMPLED))
    assert within_error(row, exact, "best_detection")
    assert row.stderr["best_detection"] < plain.stderr["best_detection"] / 2


def test_a_spectrum_that_no_state_changes_teaches_nothing():
    study = study_of("poisson(w + 0 * s)", **RATES, constants={"w": [0, *SHAPE]})
    assert assessed(study, **SAMPLED).total == 0


def test_errors_hold_where_one_run_carries_the_variance():
    """Only the two rare states can be confused, and one run holds all of their draws."""
    study = study_of("normal(s * [1, 1, 1, 1], 2)", [0, 20, 21], truth=[0.97, 0.015, 0.015])
    exact = 0.03 * stats.norm.expect(lambda z: np.logaddexp(0, z - 0.5))
    rows = [assessed(study, seed=seed, **SAMPLED) for seed in range(40)]
    assert all(within_error(row, exact, "remaining") for row in rows)
