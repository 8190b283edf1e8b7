"""Grids that cannot stand for the continuous quantity that they were meant for."""

import math
import re

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, only, says, study_of

import leakgauge as lg


def cells(count, low=-3, high=3):
    return {"from": low, "to": high, "cells": count}


def grid_warnings(row):
    return [warning for warning in row.warnings if "cells" in warning]


def advised(row):
    return int(re.search(r"cells = (\d+)", grid_warnings(row)[0])[1])


@pytest.mark.parametrize(("sd", "n"), [(0.005, 1), (0.5, 10_000), (0.04, 1)])
def test_the_advised_cells_give_the_closed_form(sd, n):
    def row(count):
        return assessed(
            study_of(f"normal(s, {sd})", cells(count), "normal(0, 0.5)"), measurements=n
        )

    mended = row(advised(row(50)))
    assert mended.total == approx(math.log1p(n * 0.25 / sd**2) / 2, abs=1e-4)
    assert not mended.warnings


@pytest.mark.parametrize("width", [0.5, 1, 1.6, 2.6, 4, 30])
def test_the_warning_comes_when_the_grid_starts_to_matter(width):
    sd = 0.12 / width
    row = assessed(study_of(f"normal(s, {sd})", cells(50), "normal(0, 0.5)"))
    is_off = abs(row.total - math.log1p(0.25 / sd**2) / 2) > 1e-3
    assert bool(grid_warnings(row)) == is_off


def keyed(scope, output="normal(s + key, 0.01)", **protocol):
    key = lg.Variable(values=cells(12), truth="normal(0, 0.8)", prior="normal(0, 0.8)", scope=scope)
    return study_of(output, (0, 0.1), protocol={"variables": {"key": key}, **protocol})


def simulated_light():
    outputs = {"h": "normal([s, s], 0.5)", "x": "sum(h) > 1"}
    return study_of(outputs, cells(20, 0, 1), protocol={"reveal": "x"})


def derived(truth):
    parent = lg.Variable(values=cells(20), truth="uniform()", prior="uniform()", scope="class")
    child = lg.Variable(values={"from": -9, "to": 9, "step": 0.05}, truth=truth, prior=truth)
    protocols = {"p": lg.Protocol(outputs={"x": "normal(t, 0.02)"})}
    return lg.Study(variables={"s": parent, "t": child}, protocols=protocols, secrets={"s": "s"})


@pytest.mark.parametrize(
    ("study", "counts", "is_coarse"),
    [
        (keyed("item"), {}, True),
        (keyed("measurement"), {}, True),
        (keyed("measurement", "normal(s + key, 1)"), {"measurements": 3}, False),
        (derived("s"), {}, True),
        (derived("normal(s, 0.5)"), {}, False),
        (derived("normal(s, 0.5)"), {"items": 40, "tolerance": 0.5}, True),
        (study_of("s", cells(10)), {}, True),
        (study_of("s > 0.6", cells(10)), {}, False),
        (study_of("s > 0.98", cells(20, 0, 1)), {}, True),
        (study_of("floor(40 * s)", cells(20, 0, 1)), {}, True),
        (study_of("normal(floor(s), 0.01)", cells(50, 0, 100)), {}, True),
        (study_of("poisson(200 * exp(-((s - 0.51) / 0.004) ** 2))", cells(20, 0, 1)), {}, True),
        (keyed("measurement", "key + s / 10 > 0.5"), {"measurements": 1000}, True),
        (keyed("item", reveal=["x", "key"]), {}, False),
        (study_of("normal(s, 0.001)", np.linspace(0, 1, 20), stats.norm(0.5, 0.1)), {}, True),
        (study_of("normal(s, 0.1)", np.linspace(0, 1, 20), stats.norm(0.5, 0.1)), {}, False),
        (study_of("normal(s, 0.001)", range(20), "normal(9, 2)"), {}, False),
        (simulated_light(), {"measurements": 3000, "tolerance": 0.5}, True),
        (simulated_light(), {"measurements": 3, "tolerance": 0.5}, False),
        (study_of("normal(s, 0.005)", cells(50), 0.1, "uniform()"), {}, True),
        (study_of("poisson(0.01 * exp(s))", cells(20)), {"measurements": 10**6}, True),
        (study_of("poisson([1e4, 2e4, 3e4] * exp(s))", cells(20)), {}, True),
        (
            study_of("normal(s, 1)", cells(50), protocol={"assumed": {"x": "normal(s, 0.01)"}}),
            {},
            True,
        ),
        (
            study_of(
                {"h": "normal(s, 0.01)", "x": "h > 0.12"}, cells(50), protocol={"reveal": "x"}
            ),
            {},
            False,
        ),
        (study_of("normal(s, 0.005)", {"from": 0, "to": 3, "step": 0.5}), {}, False),
    ],
)
def test_any_variable_that_the_readings_resolve(study, counts, is_coarse):
    warnings = [w for w in assessed(study, **counts).warnings if "values of t" not in w]
    assert any("too coarse" in warning for warning in warnings) == is_coarse


def test_every_command_passes_the_warning_on():
    study = study_of("normal(s, g)", cells(20), constants={"g": 0.3}, hoaxes={"h": {"s": 1}})
    results = [
        lg.assess(study, measurements=[1, 9], by_value=True),
        lg.compare(study, measurements=[1, 9]),
        lg.bounds(study, measurements=[1, 9], tolerance=0.1),
        lg.sweep(study, vary={"g": [0.3, 0.01]}),
        lg.simulate(study, measurements=9, cases=50),
        lg.observe(study, {"x": [0.1] * 9}),
    ]
    for result in results:
        assert [says(result.rows[end], "too coarse") for end in (0, -1)] == [False, True]
    assert says(only(lg.budget(study, limit=2.9)), "too coarse")


@pytest.mark.parametrize(
    ("truth", "is_resolved"),
    [
        ("beta(0.1, 0.1)", False),
        ("beta(0.5, 2)", False),
        (stats.beta(0.1, 0.1), False),
        ("weights(s ** -0.9)", False),
        ("normal(0.5, 0.001)", False),
        ("normal(0.5025, 0.0001)", False),
        ("uniform(0.501, 0.522)", False),
        ("beta(2, 5)", True),
        ("normal(0.5, 0.005)", True),
        ("uniform(0.25, 0.5)", True),
        ("weights(exp(-3 * s))", True),
        (0.3, True),
    ],
)
def test_a_density_that_its_cells_do_not_resolve(truth, is_resolved):
    row = assessed(study_of("bernoulli(s)", cells(200, 0, 1), truth, "uniform()"))
    assert says(row, "do not resolve") != is_resolved


def test_the_advice_for_a_narrow_density_mends_it():
    def row(count):
        return assessed(study_of("normal(s, 1)", cells(count), "normal(0.01, 0.02)"))

    assert row(advised(row(50))).total == approx(math.log1p(0.02**2) / 2, rel=1e-3)


def test_a_hoax_and_a_prior_are_checked_too():
    study = study_of(
        "bernoulli(s)", cells(50, 0, 1), 0.5, "beta(0.2, 1)", hoaxes={"h": {"s": "beta(1, 0.2)"}}
    )
    row = only(lg.compare(study))
    assert says(row, "variables.s.prior")
    assert says(row, "hoaxes.h.s")


@pytest.mark.parametrize(
    ("values", "truth", "is_uneven"),
    [
        (np.geomspace(1e-3, 1e3, 25), "lognormal(1, 1)", True),
        ([5, 1, 2, 3], stats.norm(3, 2), True),
        (np.linspace(0.1, 9, 25), "normal(4, 1)", False),
        (np.geomspace(1e-3, 1e3, 25), "uniform()", False),
        ([0, 1, 2, 5], "poisson(2)", False),
    ],
)
def test_a_density_on_an_uneven_list(values, truth, is_uneven):
    assert says(assessed(study_of("poisson(s)", values, truth)), "unevenly spaced") == is_uneven


@pytest.mark.parametrize(
    ("study", "is_settled"),
    [
        (study_of("bernoulli(s)", cells(200, 0, 1), "beta(0.1, 0.1)"), False),
        (study_of("bernoulli(s)", cells(200, 0, 1), "beta(0.02, 30)"), False),
        (study_of("normal(s, 0.005)", cells(50), "normal(0, 0.5)"), False),
        (keyed("measurement", "key + s / 100 > 0.5"), False),
        (study_of("normal(s, 0.5)", cells(50), "normal(0, 0.5)"), True),
    ],
)
def test_refine_says_when_doubling_has_not_settled_the_answer(study, is_settled):
    assert says(assessed(study, refine=True), "has not settled") != is_settled


def test_refine_without_cells_says_that_it_did_nothing():
    assert says(assessed(study_of("normal(s, 1)"), refine=True), "nothing to double")
