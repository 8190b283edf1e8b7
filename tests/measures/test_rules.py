"""`compare` at its edges: rules with rare false alarms, ties, and keys."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import only, says, study_of, within_error

import leakgauge as lg


def compared(output, accept, hoax=1, options=None, **top):
    study = study_of(
        output, (0, 1), 0, "uniform()", {"accept": accept}, hoaxes={"h": {"s": hoax}}, **top
    )
    return only(lg.compare(study, **(options or {})))


def test_the_ceiling_of_a_sampled_rule_is_not_below_it():
    shape = {"shape": [400, 300, 200, 500, 350, 250]}
    row = compared(
        "poisson(shape + 300 * s)", "sum((x - shape) ** 2 / shape) < 48", constants=shape
    )
    assert (row.detection, row.rule_ceiling) == approx((1, 1))
    assert row.stderr["rule_ceiling"] < 0.005


@pytest.mark.parametrize("cut", [6, 12, 25])
@pytest.mark.parametrize("method", ["auto", "monte-carlo"])
def test_the_ceiling_at_a_tiny_false_alarm_rate(cut, method):
    row = compared("normal(s, 1)", f"abs(x) < {cut}", cut, {"method": method})
    ceiling = stats.norm.sf(stats.norm.isf(2 * stats.norm.sf(cut)) - cut)
    assert row.rule_ceiling >= row.detection
    assert row.rule_ceiling == approx(ceiling, abs=4 * row.stderr["rule_ceiling"] + 2e-6)
    assert (row.stderr["rule_ceiling"] == 0) == (method == "auto")


def test_a_false_alarm_rate_that_underflows_leaves_the_ceiling_open():
    row = compared("normal(s, 1)", "x < 50", 50)
    assert row.rule_ceiling == approx(0.5)
    assert says(row, "too rare to measure")


def test_a_rule_that_never_rejects_has_a_ceiling_of_zero():
    row = compared("bernoulli(0.2 + s / 2)", "x < 2")
    assert (row.rule_ceiling, row.stderr["rule_ceiling"], row.warnings) == (0, 0, ())


@pytest.mark.parametrize(
    "accept",
    [
        "x < 1e9 + 2 ** -10",
        "x <= 1e9 + 2 ** -10",
        "x - 1e9 - 2 ** -10 < 0",
        "max(x, 0) < 1e9 + 2 ** -10",
        "floor(x * 1024) <= 1024e9",
    ],
)
def test_a_threshold_far_from_zero_stays_where_it_is(accept):
    row = compared("normal(1e9 + s / 512, 2 ** -10)", accept)
    assert (row.completeness, row.detection) == approx((stats.norm.cdf(1),) * 2, abs=1e-4)


def test_so_does_that_of_a_light():
    outputs = {"h": "normal(1e9 + s / 512, 2 ** -10)", "x": "h < 1e9 + 2 ** -10"}
    study = study_of(outputs, protocol={"reveal": "x"})
    seen = only(lg.observe(study, {"x": [1]}, actual={"s": 0}))
    assert seen.learning == approx(math.log(2 * stats.norm.cdf(1)), abs=1e-4)


def test_a_narrow_window_in_a_rule():
    row = compared("normal(s, where(s, 1, 1e3))", "abs(x - 0.3) > 1e-5")
    assert row.detection == approx(2e-5 * stats.norm.pdf(0.7))


def test_a_rule_through_the_users_function_says_how_its_flips_were_found():
    row = compared("normal(s, 1)", "f(x) < 0", functions={"f": lambda x: x - 1})
    assert (row.method, row.completeness) == ("exact", approx(stats.norm.cdf(1)))
    assert says(row, "trying a million")


@pytest.mark.parametrize("method", ["exact", "monte-carlo"])
def test_a_row_that_ties_on_one_count_and_loses_on_the_other_is_off_the_front(method):
    outputs = {
        "best": [0.3, "normal(t, 0.5)"],
        "rescaled": [0.3, "normal(3 * t + 1, 1.5)"],
        "detects less": [0.3, "normal(t, 1)"],
        "leaks more": [0.5, "normal(t, 0.5)"],
    }
    study = lg.Study(
        variables={
            "s": lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()"),
            "t": lg.Variable(values=[0], truth=0, prior=0),
        },
        secrets={"s": "s"},
        hoaxes={"h": {"t": 1}},
        protocols={
            name: lg.Protocol(outputs={"a": f"bernoulli(0.2 + {a} * s)", "b": b})
            for name, (a, b) in outputs.items()
        },
    )
    assert [row.pareto for row in lg.compare(study, method=method).rows] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("truth", "is_fixed"), [(3, True), ("uniform()", False)])
def test_a_fixed_key_shows_both_numbers_and_the_reason(truth, is_fixed):
    key = lg.Variable(values=range(8), truth=truth, prior="uniform()")
    study = study_of("(s + key) % 8", protocol={"variables": {"key": key}}, hoaxes={"h": {"s": 1}})
    result = lg.compare(study)
    row = only(result)
    assert (row.leak, row.total) == approx((math.log(2) * is_fixed, 0))
    assert says(row, "give its distribution as 'truth'") == is_fixed
    assert ("total" in repr(result).splitlines()[2]) == is_fixed


def test_a_sampled_power_of_one_is_not_certain():
    row = compared("normal(s * v, 1)", None, 1, constants={"v": np.full(20, 1.4)})
    assert within_error(row, stats.norm.sf(stats.norm.isf(0.01) - 1.4 * 20**0.5), "best_detection")
