"""The points where the paper needs care, in the order of docs/theory.md."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, only, stored, study_of

import leakgauge as lg

RATES = range(1, 101)


def test_learning_about_the_class_is_not_learning_about_the_item():
    study = study_of("poisson(s)", RATES, "normal(40, 7)")
    truth = stats.norm.pdf(RATES, 40, 7)
    chances = stats.poisson.pmf(np.arange(130)[:, None], RATES) @ truth / truth.sum()
    rows = lg.observe(study, {"item": range(130), "x": range(130)}).rows
    assert chances @ [row.class_learning for row in rows] == approx(-0.861, abs=5e-4)
    assert assessed(study).total == approx(0.406, abs=5e-4)


def test_final_inaccuracy_can_be_negative():
    row = assessed(stored("counts"), measurements=1)
    assert row.final_inaccuracy == approx(1.789 - 1.951, abs=1e-3)
    assert row.remaining > 0


def test_a_wrong_prior_on_a_summed_out_variable_is_a_mismatch():
    row = assessed(stored("population"), secret="theta", items=2)
    assert (row.total, row.natural) == approx((0.582, 0.586), abs=5e-4)
    assert row.mismatch > 0


def test_returns_need_not_diminish():
    one, two = lg.assess(stored("preload"), protocol="noiseless_preload").rows
    assert (one.total, two.total) == approx((0.0278, 0.0596), abs=5e-5)


def test_only_a_misjudged_key_misleads():
    options = {"measurements": 100, "tolerance": 0.3}
    for protocol, total in (("fresh_key", 4.09), ("misjudged_key", -43.8)):
        row = assessed(stored("keyed"), protocol=protocol, **options)
        assert row.total == approx(total, abs=4 * row.stderr["total"] + 0.05)


def test_seven_is_a_standard_deviation():
    expected = math.log2(100) - 0.5 * math.log2(2 * math.pi * math.e * 7**2)
    assert assessed(stored("counts"), measurements=1).initial_inaccuracy == approx(expected, 1e-5)


def test_entropy_drop_is_the_left_side_of_equation_40():
    truth, prior = np.array([0.3, 0.7]), np.array([0.01, 0.99])
    channel = np.array([[0.9, 0.1], [0.09, 0.91]])
    posteriors, chances = (prior[:, None] * channel).T, truth @ channel
    left = stats.entropy(prior) - chances @ stats.entropy(posteriors, axis=1)
    right = chances @ stats.entropy(posteriors, prior[None], axis=1)
    assert lg.learning(channel, truth, prior, unit="nats").entropy_drop == approx(left)
    assert abs(left - right) > 0.05


def test_the_figures_and_their_numbers(tmp_path):
    rows = lg.paper(tmp_path, cases=2000).rows
    assert [path.name for path in sorted(tmp_path.iterdir())] == [f"figure{n}.png" for n in "1234"]
    assert rows[0].corr_learning_error == approx(-0.93, abs=0.02)
    assert rows[0].corr_entropy_error == approx(-0.07, abs=0.08)
    assert rows[-1].map_error_mean == approx(10.3, abs=0.5)
    assert rows[-1].learning_mean < rows[-3].learning_mean
    assert rows[-1].entropy_drop_mean > rows[-3].entropy_drop_mean


@pytest.mark.parametrize("method", ["exact", "monte-carlo"])
def test_infinite_and_undefined_results_say_why(method):
    def with_belief(assumed):
        study = study_of("bernoulli(1e-7 + 0.5 * s)", protocol={"assumed": {"x": assumed}})
        return only(lg.assess(study, measurements=3, method=method))

    refuted, impossible = with_belief("bernoulli(0.5 * s)"), with_belief("bernoulli(0)")
    assert (refuted.total, refuted.mismatch) == (-math.inf, math.inf)
    assert "refute" in refuted.warnings[-1]
    assert (impossible.total, impossible.corrective) == (None, math.inf)
    assert "impossible" in impossible.warnings[-1]
