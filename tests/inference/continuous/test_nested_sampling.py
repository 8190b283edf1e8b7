"""Many unknowns, against closed forms; and few, against quadrature."""

from concurrent.futures import ProcessPoolExecutor

import known_integrals as known
import numpy as np
import pytest
from known_integrals import study, variable
from pytest import approx
from scipy import stats
from studies import assessed, only, says

import leakgauge as lg
from leakgauge import limits

SAMPLED = {"method": "monte-carlo", "tolerance": 0.05, "jobs": 1}
TERMS = ("total", "natural", "corrective", "mismatch", "entropy_drop", "initial_inaccuracy")
POSITIVE = {"from": 0.2, "to": 9}


def assert_close(row, terms):
    for term, value in terms.items():
        assert getattr(row, term) == approx(value, abs=4 * row.stderr[term] + 1e-5), term
    assert row.stderr["total"] <= 0.05


@pytest.mark.parametrize("name", [name for name in known.CASES if "ridge" not in name])
def test_the_terms_are_within_their_errors(name):
    found, terms = known.CASES[name]()
    assert_close(assessed(found, seed=1, **SAMPLED), terms)


@pytest.mark.long
def test_a_ridge_that_bends_beyond_the_truth_is_followed():
    found, terms = known.curved_ridge(0.2, 0.05)
    assert_close(assessed(found, **SAMPLED), terms)


def test_a_ridge_that_cannot_be_afforded_is_owned_up_to(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_TERMS", 2e7)
    found, terms = known.curved_ridge(0.01, 0.05)
    row = assessed(found, **SAMPLED)
    assert says(row, "cannot be trusted")
    assert row.stderr["total"] > abs(row.total - terms["total"]) / 2 > 0.05


@pytest.mark.parametrize("options", [(2, 3, "item", 0), (1, 2, "measurement", 25)])
@pytest.mark.long
def test_a_misjudged_scope_and_a_far_prior(options):
    found, terms = known.three_scopes(*options)
    for row in lg.assess(found, **SAMPLED | {"tolerance": 0.3}).rows:
        for term, value in terms[row.secret].items():
            assert getattr(row, term) == approx(value, abs=4 * row.stderr[term] + 1e-5)


A = variable("normal(2, 0.6)", "lognormal(2, 0.6)", POSITIVE)
KEY = variable("uniform()", [0.6, 0.4], [0, 2], scope="measurement")
FEW = {
    "categorical": ({}, "categorical(normalize([1, a, 2]))", {"measurements": 3}),
    "multinomial": ({}, "multinomial(4, normalize([1, a, 2]))", {"measurements": 2}),
    "a dispersion": ({}, "negative_binomial(3, a)", {}),
    "an unknown sd": ({}, "normal(1, a)", {"assumed": {"y": "normal(1.2, a)"}}),
    "another family": ({}, "binomial(5, a / 10)", {"assumed": {"y": "poisson(a / 2)"}}),
    "steps": ({}, "poisson(3 * floor(a) + 1)", {}),
    "a light": ({}, {"h": "poisson(4 * a)", "y": "h > 7"}, {"reveal": "y", "measurements": 5}),
    "a hidden count": ({}, {"h": "binomial(4, a / 9)", "y": "poisson(2 * h)"}, {"reveal": "y"}),
    "a chain": ({}, {"h": "binomial(2, a / 9)", "y": "poisson(a * h + 1)"}, {}),
    "a redrawn key": ({"b": KEY}, "poisson(2 * (a + b))", {"measurements": 2}),
    "a public key": ({"b": KEY}, "poisson(a * b)", {"reveal": ["y", "b"], "measurements": 2}),
    "a rare state": ({"b": variable([0.999, 0.001], [1, 1e-30], [0, 9])}, "normal(a + b, 1)", {}),
    "a formula": ({"b": variable("a * a", "a + 2")}, "poisson(b)", {}),
    "a child": ({"b": variable("bernoulli(a / 9)", values=[0, 1])}, "poisson(a + 3 * b)", {}),
}


@pytest.mark.parametrize("name", FEW)
def test_sampling_agrees_with_quadrature(name):
    more, outputs, protocol = FEW[name]
    found = study({"a": A, **more}, outputs, {"a": "a", "big": "a > 2.2"}, **protocol)
    exact = lg.assess(found, method="exact").rows
    for row, right in zip(lg.assess(found, **SAMPLED).rows, exact, strict=True):
        assert_close(row, {term: getattr(right, term) for term in TERMS})


def test_a_threshold_far_in_the_priors_tail():
    a = variable("uniform()", "normal(1.5, 0.3)", {"from": 0.5, "to": 4})
    found = study({"a": a}, "poisson(a)", {"big": "a > 3"})
    assert_close(assessed(found, **SAMPLED), {"total": assessed(found).total})


def test_sums_stand_for_a_billion_measurements():
    x = variable("normal(0, 1)", size=3)
    row = assessed(study({"x": x}, "normal(x, 2)", measurements=10**9), **SAMPLED)
    assert_close(row, {"total": 1.5 * np.log1p(1e9 / 4)})


def test_a_light_on_a_hidden_vector_is_simulated():
    outputs = {"h": "normal(x, 1)", "y": "sum(h) > 0"}
    vector = study({"x": variable("normal(0.2, 1)", size=3)}, outputs, reveal="y")
    one = study(
        {"x": variable("normal(0.6, 3 ** 0.5)")},
        {"h": "normal(x, 3 ** 0.5)", "y": "h > 0"},
        reveal="y",
    )
    assert_close(assessed(vector, **SAMPLED), {"total": assessed(one).total})


def test_an_own_function_a_copy_and_entries():
    variables = {"x": variable("normal(0, 1)", size=3), "copy": variable("x", size=3)}
    top = {"functions": {"gained": lambda v: v * [1, 2, 3]}}
    found = study(variables, "normal(gained(copy), 1)", {"copy": "copy"}, top)
    rows = lg.assess(found, by_entry=True, **SAMPLED).rows
    for gain, row in zip((1, 2, 3), rows, strict=True):
        assert_close(row, {"total": np.log1p(gain**2) / 2})


def test_a_hoax_behind_nuisances_is_caught_as_the_best_linear_test_would():
    variables = {
        "s": variable([0.5, 0.5], values=[0, 1]),
        "d": variable(0, 0, [0]),
        "x": variable("normal(0, 1)", size=4),
    }
    top = {"hoaxes": {"far": {"d": 1}}}
    found = study(variables, "normal(x + d, 1)", {"s": "s"}, top, accept="sum(y) < 3")
    row = only(lg.compare(found, tolerance=0.01, false_alarm=0.1))
    right = {
        "best_detection": stats.norm.sf(stats.norm.isf(0.1) - 2**0.5),
        "completeness": stats.norm.cdf(3 / 8**0.5),
        "detection": stats.norm.sf(-1 / 8**0.5),
        "leak": 0,
    }
    assert_close(row, right)


def test_the_digits_do_not_depend_on_the_workers():
    found, _ = known.low_counts()
    with ProcessPoolExecutor(1) as pool:
        ways = [{"jobs": 1}, {"jobs": 2}, {"executor": pool}]
        assert len({lg.assess(found, tolerance=0.05, **way).to_json() for way in ways}) == 1


def test_noise_alone_does_not_call_an_inspector_misled():
    variables = {
        "s": variable("normal(0, 1)"),
        "x": variable("normal(0, 1)", "normal(1, 2)", size=3),
    }
    found = study(variables, "normal(x, 1)", {"s": "s"}, {"hoaxes": {"far": {"x": 2}}})
    rows = [only(lg.compare(found, tolerance=0.1, seed=seed)) for seed in range(3)]
    assert any(row.total < row.leak for row in rows)
    assert not any(says(row, "misled") for row in rows)
