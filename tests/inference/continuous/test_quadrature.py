"""One or two continuous variables, against plain sums and against the same studies on a grid."""

from math import inf, log
from unittest.mock import patch

import numpy as np
import pytest
from known_integrals import LINE, gaussian_terms, on_a_line, study, variable
from pytest import approx
from scipy import stats
from studies import assessed, only, says, study_of

import leakgauge as lg
from leakgauge.inference.continuous.nested import NestedSampling

TERMS = ("total", "natural", "corrective", "mismatch", "entropy_drop", "initial_inaccuracy")
OUTPUTS = [
    "poisson(3 * f)",
    "normal(f, 0.6)",
    "laplace(f, 0.8)",
    "binomial(6, 1 / (1 + f))",
    "negative_binomial(5, f)",
    "discrete_laplace(0, f)",
    "categorical(normalize([1, f, 2]))",
    "multinomial(3, normalize([1, f, 2]))",
]


def generated(seed, cells=None):
    """A study with one or two variables, continuous or on so many cells."""
    rng = np.random.default_rng(seed)
    values = {"from": 0.5, "to": 4.5} | ({"cells": cells} if cells else {})

    def drawn():
        laws = [f"{name}({rng.uniform(1, 3):.2f}, 0.5)" for name in ("normal", "lognormal")]
        return variable(str(rng.choice(laws)), str(rng.choice([*laws, "uniform()"])), values)

    second = [
        variable([0.7, 0.3], "uniform()", [1, 2]),
        drawn(),
        drawn() | {"scope": "measurement"},
    ][seed % 3]
    outputs = {"f": str(rng.choice(["a + b", "a * b / 2"])), "y": OUTPUTS[seed % len(OUTPUTS)]}
    return study({"a": drawn(), "b": second}, outputs, {"a": "a", "big": "a > 2.5"}, reveal="y")


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 6, 7, 18])
def test_generated_studies_agree_with_a_fine_grid(seed):
    method = "exact" if seed == 18 else "auto"  # that sum is slow enough to be sampled
    coarse, fine = (lg.assess(generated(seed, cells), method="exact").rows for cells in (40, 80))
    for row, *grids in zip(
        lg.assess(generated(seed), method=method).rows, coarse, fine, strict=True
    ):
        assert row.method == "exact"
        for term in TERMS:  # a grid's error falls with the square of its cells
            limit = (4 * getattr(grids[1], term) - getattr(grids[0], term)) / 3
            assert getattr(row, term) == approx(limit, abs=2e-5)


@pytest.mark.parametrize(
    ("prior", "shift", "n"), [((1, 2), 0, 1), ((30, 1), 0, 4), ((0, 1), 12, 1)]
)
def test_a_normal_behind_normal_noise_has_its_closed_form(prior, shift, n):
    """Also where the prior is far from the truth, or a wrong offset takes the posterior there."""
    true, believed = (
        np.array([[sd, 0, mean], [sd, n**-0.5, mean + offset]])
        for (mean, sd), offset in (((0, 0.5), 0), (prior, shift))
    )
    x, assumed = variable("normal(0, 0.5)", f"normal{prior}"), {"y": f"normal(x + {shift}, 1)"}
    row = assessed(study({"x": x}, "normal(x, 1)", assumed=assumed, measurements=n))
    assert (row.method, row.remaining) == ("exact", None)
    assert says(row, "remaining is null")
    for term, value in gaussian_terms(true, believed, [0], [1]).items():
        assert getattr(row, term) == approx(value, abs=1e-6)


def test_a_fixed_truth_has_an_infinite_inaccuracy_and_a_finite_total():
    row = assessed(study({"x": variable(1.5, "normal(0, 2)")}, "normal(x, 1)"))
    assert (row.initial_inaccuracy, row.natural) == (inf, 0)
    assert row.total == approx(log(5) / 2 + (1 + 1.5**2) / 10 - 0.5, abs=1e-6)


@pytest.mark.parametrize(
    ("truth", "prior", "formula", "mean", "sd"),
    [
        ((5, 0.01), (0, 2), "x ** 2", np.square, 0.05),
        (
            (0, 1),
            (0, 1),
            "9 * exp(-(300 * (x - 0.7)) ** 2)",
            lambda x: 9 * np.exp(-((300 * (x - 0.7)) ** 2)),
            1,
        ),
    ],
    ids=["a mirror image", "a narrow line"],
)
def test_what_lies_between_the_first_nodes_is_found(truth, prior, formula, mean, sd):
    x = np.union1d(
        np.linspace(-7, 7, 701), np.add.outer([-5, 0.7, 5], np.linspace(-0.1, 0.1, 1001))
    )
    near = mean(x[np.abs(x - truth[0]) < 7 * truth[1]])
    y = np.arange(near.min() - 8 * sd, near.max() + 8 * sd, sd / 3)
    channel = stats.norm(mean(x)[:, None], sd).logpdf(y)
    channel = np.hstack([channel, np.where(channel.max(axis=1, keepdims=True) < -4, 0, -1e4)])
    logs = (stats.norm(*law).logpdf(x) for law in (truth, prior))
    terms = on_a_line(x, *logs, channel, np.gradient(x))
    row = assessed(
        study({"x": variable(f"normal{truth}", f"normal{prior}")}, f"normal({formula}, {sd})")
    )
    assert abs(row.total - terms["total"]) < 1e-3 + 4 * row.stderr["total"]


@pytest.mark.parametrize(
    ("truth", "prior", "y", "method"),
    [
        ((80, 0.5), "normal(20, 10)", "max(x - 70, 0) + 12 * exp(-((x - 50) / 0.2) ** 2)", "auto"),
        ((80, 0.5), "normal(20, 10)", "max(x - 70, 0) + 12 * exp(-(x - 50) ** 2)", "monte-carlo"),
        ((10, 1), "weights(exp(-x / 20) + 40 * exp(-((x - 66.2) / 0.05) ** 2))", "x", "auto"),
    ],
    ids=["a narrow basin far from the truth", "that basin, sampled", "a line in the prior"],
)
def test_what_the_prior_holds_far_from_the_truth_counts(truth, prior, y, method):
    def made(**cells):
        x = variable(f"normal{truth}", prior, {"from": 0, "to": 100, **cells})
        return study({"x": x}, f"normal({y}, 1)")

    row, grid = assessed(made(), method=method, tolerance=0.1), assessed(made(cells=20_000))
    assert row.total == approx(
        grid.total, abs=4 * (row.stderr["total"] + grid.stderr["total"]) + 1e-4
    )


def test_a_narrow_window_is_not_stepped_over():
    def made(**cells):
        x, outputs = (
            variable("uniform()", values={"from": 0, "to": 10, **cells}),
            {"r": "normal(x, 0.01)"},
        )
        return study({"x": x}, outputs | {"y": "abs(r - 3.3) < 0.03"}, reveal="y")

    assert assessed(made()).total == approx(assessed(made(cells=5000)).total, abs=1e-5)


def test_a_light_and_its_rule_have_their_closed_forms():
    outputs = {"h": "normal(x, 1)", "green": "h > 0"}
    top, x = {"hoaxes": {"low": {"x": "normal(-2, 1)"}}}, variable("normal(2, 1)", "normal(0, 3)")
    light = study({"x": x}, outputs, top=top, reveal="green", accept="green > 0.5")
    row, passes = only(lg.compare(light, false_alarm=0.5)), stats.norm.cdf(2**0.5)
    assert (row.method, row.completeness, row.detection) == (
        "exact",
        approx(passes),
        approx(passes),
    )
    assert row.best_detection == approx(passes + (0.5 - (1 - passes)) / passes * (1 - passes))


def test_a_threshold_secret_has_values_bounds_and_a_budget():
    def made(values):
        x = variable("normal(8, 7)", "uniform()", values)
        return study({"x": x}, "poisson(x)", {"high": "x > 10"})

    pair = made({"from": 1, "to": 28}), made({"from": 1, "to": 28, "cells": 1350})
    ours, grid = (lg.assess(each, by_value=True).rows for each in pair)
    assert [(r.probability, r.total) for r in ours] == [
        approx((r.probability, r.total), abs=1e-5) for r in grid
    ]
    ours, grid = (only(lg.bounds(each)) for each in pair)
    for field in ("least", "most", "capacity", "min_entropy_leakage"):
        assert getattr(ours, field) == approx(getattr(grid, field), abs=1e-5)
    assert ours.epsilon is None
    ours, grid = (only(lg.budget(each, limit=0.6)).max_measurements for each in pair)
    assert ours == grid > 1


def test_a_sweep_over_a_continuous_study_resumes(tmp_path):
    def made(values):
        return study(
            {"x": variable("normal(0, 1)", values=values)},
            "normal(x, s)",
            top={"constants": {"s": 1}},
        )

    first, again = (
        lg.sweep(made(LINE), vary={"s": [1, 2]}, output=tmp_path / "s.json") for _ in "12"
    )
    assert [row.total for row in again.rows] == approx([log(2) / 2, log(1.25) / 2], abs=1e-6)
    assert first.to_json() == again.to_json()
    with pytest.raises(lg.InputError, match="another study"):
        lg.sweep(made({"from": 0, "to": inf}), vary={"s": [1, 2]}, output=tmp_path / "s.json")


@pytest.mark.parametrize("items", [1, 2])
def test_bounds_on_a_label_behind_a_class_and_its_items(items):
    def made(**cells):
        variables = {
            "c": variable("uniform()", values={"from": 0, "to": 1, **cells}, scope="class"),
            "x": variable("normal(c, 1)", values={"from": 0, "to": 1, **cells}),
            "s": variable([0.8, 0.2], "uniform()", [0, 1]),
        }
        return study(variables, "bernoulli((x + s) / 2)", {"s": "s"}, items=items)

    ours, grid = only(lg.bounds(made())), only(lg.bounds(made(cells=100)))
    for field in ("total", "least", "most", "capacity"):
        assert getattr(ours, field) == approx(getattr(grid, field), abs=1e-5)


def test_one_variable_is_sampled_on_nodes_and_agrees_with_nested_sampling():
    rate = {"from": 1, "to": 3}
    study = study_of("student_t(4, s, 0.3)", rate, "normal(2, 0.3)", "uniform()")
    nested = assessed(study, measurements=8, method="monte-carlo", tolerance=0.03)
    with patch.object(NestedSampling, "run", side_effect=AssertionError):
        row = assessed(study, measurements=8, tolerance=0.03)
    assert row.method == "monte-carlo"
    assert abs(row.total - nested.total) < 4 * np.hypot(row.stderr["total"], nested.stderr["total"])


def test_a_best_test_behind_a_redrawn_offset_is_summed():
    """The widths of a table's nodes must not count as surprise, or no two levels would agree."""
    offset = variable("uniform()", "uniform()", [0, 0.5]) | {"scope": "measurement"}
    variables = {"x": variable("normal(2, 0.3)", "normal(2, 0.3)"), "o": offset}
    given = study(variables, {"y": "normal(x + o, 0.2)"}, {"x": "x"})
    row = only(lg.compare(lg.Study(**{**dict(given), "hoaxes": {"low": {"x": 1.1}}})))
    y = np.linspace(-2, 6, 800_001)
    genuine, hoax = (
        sum(stats.norm.pdf(y, mean + o, sd) for o in (0, 0.5)) / 2e5
        for mean, sd in ((2, 0.13**0.5), (1.1, 0.2))
    )
    order = np.argsort(genuine / hoax)
    assert row.method == "exact"
    power = np.interp(0.01, genuine[order].cumsum(), hoax[order].cumsum())
    assert row.best_detection == approx(power, abs=2e-6)
