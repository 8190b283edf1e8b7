"""`observe`, `simulate` and the report on continuous secrets, against conjugate posteriors."""

import json

import numpy as np
import pytest
from known_integrals import study, variable
from pytest import approx
from scipy import stats
from studies import says

import leakgauge as lg

SPAN = 2 * stats.norm.ppf(0.65)


def near(row, **values):
    for field, value in values.items():
        assert getattr(row, field) == approx(value, abs=5 * row.stderr[field] + 2e-4), field


def test_a_rate_has_its_gamma_posterior(tmp_path):
    x = variable("normal(8, 1)", stats.gamma(2, scale=5), {"from": 0, "to": np.inf})
    found = study({"x": x}, "poisson(x)", {"x": "x", "high": "x > 10"})
    result = lg.observe(found, {"y": [12, 7]}, actual={"x": 8.5})
    prior, posterior = stats.gamma(2, scale=5), stats.gamma(21, scale=1 / 2.2)
    _, row, _, high = result.rows
    near(
        row,
        learning=posterior.logpdf(8.5) - prior.logpdf(8.5),
        class_learning=stats.norm(8, 1).expect(
            lambda x: posterior.logpdf(x) - prior.logpdf(x), lb=1, ub=15
        ),
        entropy_drop=prior.entropy() - posterior.entropy(),
    )
    assert row.map == approx(20 / 2.2, abs=0.011)
    values, density = row.posterior_density.values()
    assert density == approx(posterior.pdf(values), abs=1e-4)
    near(high, learning=posterior.logcdf(10) - prior.logcdf(10))
    assert high.posterior["1"] == approx(posterior.sf(10), abs=2e-3)
    assert "posterior_density" in result.to_csv()
    assert len(result.plot(tmp_path / "x.png").axes) == 4


def test_a_class_is_learnt_from_items_with_different_counts():
    variables = {"c": variable("normal(0, 1)", scope="class"), "x": variable("normal(c, 1)")}
    found = study(variables, "normal(x, 1)", {"c": "c"})
    row = lg.observe(found, {"item": [1, 1, 2], "y": [2.0, 1.0, -0.5]}, actual={"c": 0.3}).rows[-1]
    precision = 1 + 1 / 1.5 + 1 / 2
    posterior = stats.norm((1.5 / 1.5 - 0.5 / 2) / precision, precision**-0.5)
    learning = posterior.logpdf(0.3) - stats.norm.logpdf(0.3)
    near(row, learning=learning, entropy_drop=np.log(precision) / 2, span=SPAN * posterior.std())
    assert row.map == approx(posterior.mean(), abs=0.03)


def test_a_vector_has_draws_and_no_mode(tmp_path):
    found = study({"x": variable("normal(0, 1)", size=3)}, "normal(x, 1)")
    result = lg.observe(found, {"y": [[2.0, 0.0, -2.0]]}, actual={"x": [1, 0, 0]})
    (row,) = result.rows
    near(row, learning=1.5 * np.log(2) - 1 + 0.5, entropy_drop=1.5 * np.log(2))
    assert (row.map, row.span, row.posterior) == (None, None, None)
    assert says(row, "map and span are null")
    draws = json.loads(result.to_json())["results"][0]["posterior_draws"]
    assert list(draws) == ["x[0]", "x[1]", "x[2]"]
    assert np.mean([*draws.values()], axis=1) == approx([1, 0, -1], abs=0.1)
    assert result.plot(tmp_path / "x.png").axes[0].get_xticklabels()[2].get_text() == "x[2]"


@pytest.mark.parametrize(
    ("data", "actual", "words"),
    [
        ([2.5], {}, "cannot be fractional"),
        ([2], {"x": 11}, "any number from 1 to 10"),
        ([2], {"x": 9}, "the prior rules out x = 9"),
    ],
)
def test_impossible_data_and_values_are_named(data, actual, words):
    found = study({"x": variable("uniform(1, 5)", values={"from": 1, "to": 10})}, "poisson(x)")
    with pytest.raises(lg.InputError, match=words):
        lg.observe(found, {"y": data}, actual=actual)


def test_data_that_the_truth_could_not_give_get_a_warning():
    found = study({"x": variable("normal(0, 1)", "normal(0, 50)")}, "normal(x, 1)")
    flags = [says(lg.observe(found, {"y": [y]}).rows[0], "wildly unlikely") for y in (1.0, 40.0)]
    assert flags == [False, True]


def test_simulated_cases_have_the_normal_posterior():
    variables = {
        "x": variable("normal(0, 1)"),
        "drift": variable("normal(0, 1)", scope="measurement"),
    }
    found = study(variables, "normal(x + drift, 1)", {"x": "x"})
    result = lg.simulate(found, cases=64, measurements=2)
    for row, precision in zip(result.rows, (1.5, 2), strict=True):
        gain, sd = np.log(precision) / 2, precision**-0.5
        near(
            row, learning_mean=gain, entropy_drop_mean=gain, map_error_mean=sd * (2 / np.pi) ** 0.5
        )
        assert row.span_mean == approx(SPAN * sd, rel=0.01)
    case = lg.simulate(found, cases=8, measurements=1, by_case=True).rows[0]
    right = stats.norm(case.map, 1.5**-0.5).logpdf(case.actual) - stats.norm.logpdf(case.actual)
    assert case.learning == approx(right, abs=0.15)
    assert 0 < case.stderr["learning"] < 0.1


def test_the_report_shows_a_continuous_secret():
    found = study({"x": variable(1.5, "normal(0, 2)")}, "normal(x, 1)")
    page = lg.report(found)
    assert "any number from -inf to inf" in page
    assert "x: the truth and the prior" in page
    assert "left out" not in page


@pytest.mark.parametrize("reading", [50.0, 1000.0])
def test_a_reading_far_in_the_tail_of_weights(reading):
    """Under an exponential prior, the posterior is Normal about the reading less 1."""
    x = variable(f"normal({reading}, 1)", "weights(exp(-x))", {"from": 0, "to": np.inf})
    (row,) = lg.observe(
        study({"x": x}, "normal(x, 1)"), {"y": [reading]}, actual={"x": reading}
    ).rows
    near(row, learning=stats.norm.logpdf(1) + reading)


def test_two_narrow_modes_have_their_entropy():
    x = variable("normal(5, 0.01)", "normal(0, 10)")
    (row,) = lg.observe(study({"x": x}, "normal(x ** 2, 0.1)"), {"y": [25.0]}).rows
    near(row, entropy_drop=np.log(10 / 0.01 / 2))


def test_a_pattern_is_followed_beside_a_gain_whose_mode_has_an_error():
    variables = {
        "bits": variable("uniform()", values=[0, 1], size=2),
        "gain": variable("normal(0, 1)"),
    }
    found = study(variables, "normal(gain + 20 * bits, 1)")
    bits, gain = lg.observe(found, {"y": [[1.0, 22.0]]}, actual={"bits": "[0, 1]"}).rows
    near(bits, learning=np.log(4))
    assert (bits.map, "map" in bits.stderr) == ("0, 1", False)
    near(gain, map=1.0)
