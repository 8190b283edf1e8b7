"""Scores from a line through one reading keep the digits of the masses themselves."""

from itertools import product

import mpmath
import numpy as np
import pytest
from pytest import approx
from studies import assessed, only, study_of

import leakgauge as lg
from leakgauge.analysis.request import opened

RATES = {"from": 1, "to": 2, "cells": 200}


def leaf_of(output):
    with opened(study_of(output, values=RATES), {}) as request:
        return request.backend("p").compiled.factors[0].sums.true


@pytest.mark.parametrize("scale", [0.3, 1e3, 1e9])
def test_poisson_against_mpmath(scale):
    leaf, steps = leaf_of(f"poisson({scale} * s)"), np.arange(16.0) * np.ceil(scale**0.5 / 2)
    counts = np.floor(4.5 * scale) + steps[:, None]
    scores, rates = leaf.score(counts, 3, relative=False), 3 * leaf.arguments(slice(None))[0][:, 0]
    with mpmath.workdps(40):
        for state in (0, 99, 100, 199):
            rate = mpmath.mpf(rates[state])
            exact = [k * mpmath.log(rate) - rate - mpmath.loggamma(k + 1) for k in counts[:, 0]]
            assert scores[state] == approx(np.array(exact, float), rel=1e-11, abs=1e-11)


@pytest.mark.parametrize(
    "output", ["binomial(40, s / 3)", "normal(s * [1, 2], 0.5)", "poisson((s > 1.5) * s * [2, 3])"]
)
def test_a_block_scores_as_its_readings_do_alone(output):
    leaf = leaf_of(output)
    for place, odd in product((6, 12), (7.0, 0.5, -1.0, 1e7)):
        x = np.insert(np.arange(12.0), place, odd)[:, None].repeat(leaf.width, axis=1)
        with np.errstate(all="ignore"):
            alone = np.hstack([leaf.score(row[None], 2, False) for row in x])
            assert leaf.score(x, 2, False) == approx(alone, rel=1e-12, abs=1e-11)


def test_a_secret_that_no_rate_tells_of_stays_at_zero():
    other = lg.Variable(values=RATES, truth="normal(1.5, 0.1)", prior="normal(1.5, 0.1)")
    study = study_of("poisson(300 * k)", protocol={"variables": {"k": other}})
    assert (assessed(study).total, only(lg.bounds(study)).epsilon) == (0, 0)


@pytest.mark.parametrize(
    "output",
    [
        "exponential(s * 10 ** (-16 * (s < 1.2)))",
        "exponential(10 ** (30 * (s - 1.5)))",
        "normal(s + 1e14 * (s > 1.9), 0.5)",
        "poisson(10 ** (14 * (s > 1.9)) * s * [2, 3])",
        "poisson(10 ** (14 * (s > 1.9)) * s * (1 + range(9)))",
    ],
)
@pytest.mark.parametrize("relative", [False, True])
def test_states_of_very_different_scales_keep_their_digits(output, relative):
    leaf = leaf_of(output)
    with np.errstate(all="ignore"):
        for states in (np.arange(0, 170, 10), np.arange(0, leaf.frame.size, 9)):
            x = leaf.draw(np.random.default_rng(0), states)[0]["x"]
            found, true = leaf.score(x, 1, relative), leaf._by_masses(x, 1, None)
            assert found - found.max(0) == approx(true - true.max(0), rel=1e-10, abs=1e-9)


def test_a_sparse_vector_is_summed_though_its_box_is_huge():
    outputs = {"y": "bernoulli(s / 3)", "x": f"multinomial(y, {[0.1] * 10})"}
    study = study_of(outputs, RATES, protocol={"reveal": "x"})
    same = study_of("bernoulli(s / 3)", RATES)
    totals = [assessed(each, measurements=3, method="exact").total for each in (study, same)]
    assert totals[0] == approx(totals[1])
