"""Monte Carlo: its errors, its shortcuts and its repeatability."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, stored, study_of

import leakgauge as lg
from leakgauge import limits

BINS = (np.arange(128) + 0.5) / 128


def close_to(row, value, field="total"):
    return getattr(row, field) == approx(value, abs=4 * row.stderr[field] + 1e-9)


@pytest.mark.parametrize(
    ("vector", "its_sum"),
    [
        ("poisson(s * v)", "poisson(s * sum(v))"),
        ("binomial(10 * v, s / 10)", "binomial(10 * sum(v), s / 10)"),
        ("normal(s * v, 9)", "normal(s, 9 / sqrt(sum(v * v)))"),
        ("bernoulli(s / 10 + 0 * v)", "binomial(12, s / 10)"),
        ("negative_binomial(s + 0 * v, 2)", "negative_binomial(12 * s, 24)"),
    ],
)
def test_a_vector_leaks_what_its_sufficient_statistic_leaks(vector, its_sum):
    sampled, exact = (
        assessed(
            study_of(
                output, range(1, 9), "normal(4, 1)", "uniform()", constants={"v": range(1, 13)}
            ),
            method=method,
            measurements=2,
        )
        for output, method in ((vector, "monte-carlo"), (its_sum, "exact"))
    )
    assert (sampled.method, exact.method) == ("monte-carlo", "exact")
    assert 0 < sampled.stderr["total"] <= 0.005
    assert close_to(sampled, exact.total)


def test_intervals_cover_the_exact_value():
    study = stored("barrier")
    options = {"protocol": "miscalibrated", "measurements": 2, "tolerance": 0.05, "jobs": 1}
    exact = assessed(study, **options).total
    rows = [assessed(study, method="monte-carlo", seed=seed, **options) for seed in range(40)]
    scores = [(row.total - exact) / row.stderr["total"] for row in rows]
    assert abs(np.mean(scores)) < 0.5
    assert 0.72 < np.std(scores) < 1.28


def test_a_rare_state_with_a_large_effect_is_not_missed():
    protocol = {"assumed": {"x": "normal(s, 1)"}}
    study = study_of(
        "normal(where(s == 2, -1e6, s), 1)", range(3), [0.5, 0.5, 1e-6], None, protocol
    )
    exact = assessed(study, method="exact").total
    assert exact < -1
    assert close_to(assessed(study, method="monte-carlo"), exact)


def test_no_leak_is_zero_and_not_noise():
    study = study_of("poisson(e * s + e * (9 - s))", range(9), constants={"e": BINS})
    row = assessed(study, method="monte-carlo")
    assert (row.total, row.stderr["total"]) == (0, 0)


def test_the_digits_depend_on_the_seed_alone():
    def run(**options):
        return lg.assess(stored("spectrum"), secret="line", tolerance=0.01, **options).to_json()

    with ThreadPoolExecutor(2) as threads:
        assert run(jobs=1) == run(jobs=3) == run(executor=threads) != run(seed=1)


def test_a_simulated_channel_carries_its_error():
    """Behind the light is a noncentral chi-squared, whose tail SciPy knows."""
    outputs, values = {"h": "normal(s + 0 * v, 1)", "x": "sum(h ** 2) < 9"}, np.arange(5) / 2
    study = study_of(outputs, values, protocol={"reveal": ["x"]}, constants={"v": [1] * 5})
    green = stats.ncx2.cdf(9, 5, 5 * values**2 + 1e-12)
    channel = stats.binom.pmf(np.arange(4), 3, green[:, None])
    row = assessed(study, measurements=3, tolerance=0.002)
    assert row.method == "monte-carlo"
    assert 0 < row.stderr["total"] <= 0.002
    assert close_to(row, lg.learning(channel, [0.2] * 5, unit="nats").total)


def test_at_the_cap_on_work_the_row_gives_the_error_reached(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_TERMS", 1e6)
    row = assessed(stored("counts"), measurements=1, method="monte-carlo", tolerance=1e-6)
    assert row.stderr["total"] > 1e-6
    assert "cap on work" in row.warnings[-1]
    assert close_to(row, assessed(stored("counts"), measurements=1).total)


@pytest.mark.parametrize(
    ("output", "assumed"),
    [
        ("poisson(1e-4 + 0 * s)", "poisson(where(s, 1e-4, 1e-100))"),
        ("bernoulli(1 - 1e-4 * s)", None),
        ("poisson([1e-5, 3, 1e-4] * (1 + s))", "poisson([1e-90, 3, 1e-4] * (1 + s) ** [9, 1, 1])"),
    ],
)
def test_a_rare_reading_is_not_missed(output, assumed):
    study = study_of(output, protocol={"assumed": {"x": assumed or output}})
    exact, row = assessed(study), assessed(study, method="monte-carlo")
    assert close_to(row, exact.total)
    assert row.mismatch == approx(exact.mismatch, rel=0.3)
    assert row.total == approx(exact.total, rel=0.3)


def test_a_rare_state_of_another_item_is_not_missed():
    variables = {
        "m": lg.Variable(values=[0, 1], truth="uniform()", scope="class"),
        "k": lg.Variable(values=[0, 1], truth=[1 - 1e-5, 1e-5], prior=0),
    }
    protocols = {"p": lg.Protocol(outputs={"x": "normal(m + 1e4 * k, 1)"}, items=2)}
    study = lg.Study(variables=variables, protocols=protocols, secrets={"m": "m"})
    assert close_to(assessed(study, method="monte-carlo"), assessed(study, method="exact").total)


@pytest.mark.parametrize("assumed", ["poisson(e * (1 + s) * (e > 0.01))", "binomial(30, e / 30)"])
def test_an_impossible_spectrum_is_found_however_rare(assumed):
    output, protocol = (
        "poisson(e * (1 + s) * where(e > 0.01, 1, 1e-9))",
        {"assumed": {"x": assumed}},
    )
    row = assessed(study_of(output, protocol=protocol, constants={"e": BINS}), tolerance=0.5)
    assert (row.total, row.mismatch) == (None, math.inf)
