"""Bad input beside continuous variables gets the place, the cause and the fix."""

from math import inf

import pytest
from known_integrals import study, variable
from pytest import approx
from scipy import stats
from studies import assessed, only, says

import leakgauge as lg

NORMAL, UNIT, ABOVE_0 = "normal(0, 1)", {"from": 0, "to": 1}, {"from": 0, "to": inf}
NOISY = "normal(x, 1)"


@pytest.mark.parametrize(
    ("x", "output", "message"),
    [
        (
            variable(NORMAL, "uniform()"),
            NOISY,
            r"x.prior: uniform\(\) cannot be normalised.*finite",
        ),
        (variable("weights(1 / x)", values=ABOVE_0), NOISY, "x.truth: cannot be normalised"),
        (variable("weights(1 / x)", values=UNIT), NOISY, "as x nears 0. Narrow the range"),
        (variable("weights(x - 0.5)", values=UNIT), NOISY, "a weight is -.* at x ="),
        (variable("uniform(2, 3)", values=UNIT), NOISY, "no mass between 0 and 1"),
        (variable("poisson(3)"), NOISY, "x is continuous. Write a density"),
        (variable([0.5, 0.5]), NOISY, "x is continuous. Write a density"),
        (variable(stats.poisson(3)), NOISY, "x is continuous. Write a density"),
        (variable(3, "uniform()", UNIT), NOISY, "the value is 3.*Widen its range"),
        (variable("normal([1, 2], 1)"), NOISY, "give x a 'size'"),
        (variable(NORMAL, "uniform(-6, 6)"), NOISY, "the prior rules out values such as x ="),
        (variable(NORMAL, 0), NOISY, "the prior rules out all but single values"),
        (variable("uniform()", "weights(abs(x - 0.3) > 0.001)", UNIT), NOISY, "such as x = 0.[23]"),
        (variable("normal(6.5, 1)"), "poisson(x)", "outputs.y: rate is -.*truth gives.*1e-12"),
        (variable("normal(9, 1)", "normal(9, 2)"), "poisson(x)", "The prior gives that"),
        (variable(NORMAL, size=64), "poisson(52 + sum(x))", "rate is -"),
        (variable(NORMAL, size=64), "normal(sqrt(52 + sum(x)), 1)", "mean is nan"),
        (variable(NORMAL, size=257), NOISY, "257 continuous unknowns, and the limit is 256"),
        (variable(NORMAL), "poisson(abs(x - 0.7) - 0.001)", "rate is -.* at x = 0.[67]"),
        (variable("weights(1 / (x - 0.3) ** 2)", values=UNIT), NOISY, "as x nears 0.3. Leave"),
        (variable("beta(0.2, 0.2)", values=UNIT), NOISY, "floating point cannot tell apart"),
        (variable("normal(900, 1)", stats.expon(), ABOVE_0), NOISY, "x.prior: .* below 1e-280"),
        (variable(NORMAL), "2 * x", "outputs.y: shows a continuous quantity with no noise"),
        (variable(NORMAL), "max(x, 3)", "no noise"),
    ],
)
def test_a_fault_is_named(x, output, message):
    with pytest.raises(lg.InputError, match=message):
        lg.assess(study({"x": x}, output))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"from": 1, "to": 1}, "must be above"),
        ({"from": "0", "to": 1}, "without quotes"),
        ({"from": 0, "to": inf, "cells": 5}, "finite"),
    ],
)
def test_a_bad_range_is_named(values, message):
    with pytest.raises(lg.InputError, match=message):
        study({"x": variable(NORMAL, values=values)}, NOISY)


def test_what_cannot_be_computed_is_refused_with_a_way_round():
    x = variable(NORMAL, size=3)
    pixels = {"x": x, "v": variable("uniform()", values=[0, 1], size=13)}
    for found, options, message in [
        (study({"x": x}, NOISY, {"s": "x[0] + x[1]"}), {}, "secrets.s: .*Make it a variable"),
        (study({"x": x}, NOISY, reveal=["x"]), {}, "the learning is infinite"),
        (study({"x": x}, NOISY), {"method": "exact"}, "at most two continuous.*auto"),
        (study({"x": x}, NOISY), {"by_value": True}, "is continuous.*in steps"),
        (study({"x": x}, NOISY), {"by_bin": True}, "give it 'cells'"),
        (study({"x": x}, "laplace(x, 1)"), {"measurements": 10**7}, "Use fewer measurements"),
        (study(pixels, "normal(v + x[0], 1)"), {}, "variables.v: .*at most 4,096"),
    ]:
        with pytest.raises(lg.InputError, match=message):
            lg.assess(found, **options)


def test_a_hoax_may_not_make_a_rate_invalid():
    top = {"hoaxes": {"low": {"x": "normal(3, 1)"}}}
    with pytest.raises(lg.InputError, match=r"rate is -.*The hoax gives"):
        lg.compare(study({"x": variable("normal(20, 1)")}, "poisson(x)", top=top))


@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_an_invalid_region_rarer_than_1e_12_is_dropped(method):
    whole, cut = (
        study({"x": variable("normal(7.2, 1)", **more)}, "poisson(x)")
        for more in ({}, {"values": ABOVE_0})
    )
    row = assessed(whole, method=method)
    assert row.total == approx(assessed(cut).total, abs=4 * row.stderr["total"] + 1e-6)


def test_bounds_leave_null_what_needs_a_list_of_values():
    row = only(lg.bounds(study({"x": variable(NORMAL)}, NOISY)))
    assert (row.ceiling, row.least, row.capacity) == (approx(row.total), None, None)
    assert says(row, "x is continuous. Give it 'cells'")


def test_a_coarse_grid_points_to_a_continuous_variable():
    coarse = study({"x": variable("uniform()", values=UNIT | {"cells": 4})}, "normal(x, 0.01)")
    assert says(assessed(coarse), "Leave 'cells' out to make it continuous")
    assert says(assessed(coarse, refine=True), "leave 'cells' out for a continuous variable")
