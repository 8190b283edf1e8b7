"""`compare`, `bounds` and `budget`."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
import qif
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import cases
from pytest import approx
from scipy import optimize, stats
from studies import EXAMPLES, assessed, only, says, stored, study_of

import leakgauge as lg
from leakgauge import limits

SEEDS = st.integers(0, 2**32)


def channel_study(channel, truth, prior, assumed=None):
    constants = {"t": channel, "q": channel if assumed is None else assumed}
    protocol = {"assumed": {"x": "categorical(q[s])"}}
    values = range(len(channel))
    return study_of("categorical(t[s])", values, truth, list(prior), protocol, constants=constants)


@given(cases(), st.integers(1, 3), st.integers(0, 2), st.floats(0, 1), st.sampled_from("<>"))
def test_soundness_against_a_linear_programme(case, n, hoax, rate, side):
    study = case.study({"s": hoax}, f"o {side} 0.4")
    row = only(lg.compare(study, measurements=n, false_alarm=rate))
    cheat = replace(case, truth=replace(case.truth, s=np.eye(3)[[hoax, hoax]]))
    costs, gains = (each.joints([n])[0].sum(axis=0) for each in (case, cheat))
    passes = (np.mean(case.records(n), axis=1)[:, 0] < 0.4) == (side == "<")

    def best(rate):
        return -optimize.linprog(np.negative(gains), [costs], [rate], bounds=(0, 1)).fun

    assert (row.completeness, row.detection) == approx((passes @ costs, ~passes @ gains))
    assert row.best_detection == approx(best(rate), abs=1e-5)
    assert row.rule_ceiling == approx(best(~passes @ costs), abs=1e-5)
    assert row.detection <= row.rule_ceiling + 1e-9
    terms = case.terms(n)
    assert row.leak == approx(max(terms["total"], terms["natural"]), abs=1e-10)


@pytest.mark.parametrize(("method", "slack"), [("exact", 1e-6), ("monte-carlo", 0)])
def test_a_shifted_normal_has_the_textbook_power(method, slack):
    protocol, hoaxes = {"accept": "x < 1"}, {"off the grid": {"s": 1.25}}
    study = study_of("normal(s, 2)", truth=0, prior="uniform()", protocol=protocol, hoaxes=hoaxes)
    row = only(lg.compare(study, measurements=16, false_alarm=0.05, method=method))
    expected = {
        "completeness": stats.norm.cdf(2),
        "detection": stats.norm.cdf(0.5),
        "rule_ceiling": stats.norm.cdf(0.5),
        "best_detection": stats.norm.cdf(2.5 - stats.norm.ppf(0.95)),
    }
    for field, value in expected.items():
        assert getattr(row, field) == approx(value, abs=slack + 4 * row.stderr[field]), field


def test_the_pareto_front_is_what_nothing_beats():
    rows = lg.compare(EXAMPLES / "tradeoff.toml").rows
    for row in rows:
        points = {
            (round(o.leak, 8), -round(o.best_detection, 9)) for o in rows if o.hoax == row.hoax
        }
        own = (round(row.leak, 8), -round(row.best_detection, 9))
        assert row.pareto == all(a > own[0] or b > own[1] for a, b in points - {own})
    assert 2 < sum(row.pareto for row in rows) < len(rows)


@settings(max_examples=10)
@given(SEEDS, st.floats(0, 1), st.booleans())
def test_every_prior_within_the_doubt_lies_within_the_bounds(seed, doubt, wrong):
    rng = np.random.default_rng(seed)
    (channel, assumed), (truth, prior) = rng.dirichlet([1] * 5, (2, 4)), rng.dirichlet([1] * 4, 2)
    assumed = assumed if wrong else channel
    row = only(lg.bounds(channel_study(channel, truth, prior, assumed), doubt=doubt))

    def total(other):
        mixed = (1 - doubt) * prior + doubt * other + 1e-100
        return lg.learning(channel, truth, mixed, assumed, unit="nats").total

    for other in rng.dirichlet([0.3] * 4, 10):
        assert row.least - 1e-7 <= total(other) <= row.most + 1e-9
    corners = list(map(total, np.eye(4)))
    assert row.most == approx(max(corners), abs=1e-9)
    lowest = optimize.minimize(lambda z: total(z**2 / (z @ z)), np.ones(4), tol=1e-9)
    assert row.least == approx(lowest.fun, abs=1e-5)


@given(cases(), st.integers(1, 3))
def test_natural_is_under_capacity_and_total_under_the_ceiling(case, n):
    row, terms = only(lg.bounds(case.study(), measurements=n)), case.terms(n)
    assert terms["natural"] <= row.capacity + 1e-7
    assert row.least - 1e-7 <= terms["total"] <= min(row.most, row.ceiling) + 1e-9


def test_only_the_first_items_secret_is_the_channels_input():
    """A second item tells of the shared gain, by the stated truth of its own s."""
    study = lg.Study(
        unit="nats",
        variables={
            "gain": lg.Variable(values=[0.5, 1], truth="uniform()", scope="class"),
            "s": lg.Variable(values=[0.3, 0.8], truth=[0.95, 0.05], prior=[0.6, 0.4]),
        },
        protocols={"p": lg.Protocol(outputs={"x": "bernoulli(gain * s)"}, items=2)},
    )
    one = stats.bernoulli.pmf([0, 1], np.outer([0.5, 1], [0.3, 0.8])[..., None])
    channel = np.einsum("gsx,gty,t->sxy", one, one, [0.95, 0.05]).reshape(2, 4)
    row = only(lg.bounds(study, secret="s", doubt=0))
    assert (row.least, row.most) == approx((row.total, row.total))
    assert row.epsilon == approx(np.abs(np.log(channel[0] / channel[1])).max())


@pytest.mark.parametrize("seed", range(4))
def test_neighbouring_measures_against_qif(seed):
    rng = np.random.default_rng(seed)
    channel, prior = np.asfortranarray(rng.dirichlet([1] * 6, 5)), rng.dirichlet([1] * 5)
    row = only(lg.bounds(channel_study(channel, [0.5, 0.5, 0, 0, 0], prior), unit="bits"))
    capacity = qif.measure.shannon.add_capacity(channel, md=1e-8, mrd=0)[0]
    assert row.capacity == approx(capacity, abs=2e-7)
    leakage = qif.measure.bayes_vuln.min_entropy_leakage(prior, channel)
    assert row.min_entropy_leakage == approx(leakage)
    assert row.epsilon == approx(np.log(channel.max(axis=0) / channel.min(axis=0)).max())


def test_a_bound_that_cannot_be_computed_is_null_with_the_reason():
    row = only(lg.bounds(stored("template"), measurements=1))
    assert (row.capacity, row.epsilon) == (None, None)
    assert row.ceiling > row.total
    assert any("only by simulation" in warning for warning in row.warnings)


@given(cases(), st.floats(0.05, 1.1))
def test_budget_is_what_trying_every_count_finds(case, share):
    totals = np.array(
        [row.total for row in lg.assess(case.study(), measurements=range(1, 13)).rows]
    )
    limit = max(share * totals.max(), 1e-6) * (1 + 1e-6)
    over = np.flatnonzero(totals > limit)
    row = only(lg.budget(case.study(), limit=limit, max=12))
    assert row.max_measurements == (over[0] if len(over) else None)


def test_budget_finds_a_peak_between_powers_of_two():
    protocol = {"assumed": {"x": "normal(s + 0.62, 3)"}}
    study = study_of("normal(s, 3)", range(9), 4, "uniform()", protocol)
    totals = [assessed(study, measurements=n).total for n in range(1, 33)]
    peak = int(np.argmax(totals))
    assert math.log2(peak + 1) % 1
    assert only(lg.budget(study, limit=totals[peak] - 1e-7)).max_measurements == peak
    assert only(lg.budget(study, limit=totals[peak] + 1e-7)).max_measurements is None


def test_a_mean_that_falls_on_the_rules_threshold():
    outputs, protocol = {"c": "poisson(s)", "x": "c / 10"}, {"reveal": "x", "accept": "x <= 1.2"}
    study = study_of(outputs, [10, 12], protocol=protocol, hoaxes={"h": {"s": 12}})
    row = only(lg.compare(study, measurements=2))
    assert row.completeness == approx(stats.poisson.cdf(24, [20, 24]).mean())


@pytest.mark.parametrize(
    ("outputs", "epsilon"),
    [
        ({"k": "bernoulli(0.2 + s / 2)", "x": "normal(k, 1)"}, approx(math.log(3.5), abs=1e-6)),
        ({"k": "bernoulli(0.2 + s / 2)", "x": "normal(k, 50)"}, None),
        ({"k": "bernoulli(0.2)", "x": "normal(k + s, 50)"}, math.inf),
        ({"k": "bernoulli(0.2)", "x": "poisson(1 + k + s)"}, math.inf),
        ({"x": "laplace(s, 4)"}, approx(0.25)),
    ],
)
def test_epsilon_is_infinite_only_if_the_ratio_has_no_bound(outputs, epsilon):
    assert only(lg.bounds(study_of(outputs, protocol={"reveal": "x"}))).epsilon == epsilon


def test_an_undefined_total_sets_no_budget():
    study = study_of("poisson(1 + s)", protocol={"assumed": {"x": "binomial(9, (1 + s) / 9)"}})
    result = lg.budget(study, limit=0.1)
    assert "sets no budget" in only(result).warnings[-1]
    assert "not reached" not in repr(result)


def test_a_hidden_count_that_is_cut_off_does_not_settle_epsilon():
    def bounded(thinned):
        outputs = {"c": "poisson(1 + s)", "x": thinned}
        return only(lg.bounds(study_of(outputs, protocol={"reveal": ["x"]}, unit="bits")))

    merged, summed = bounded("binomial(c, 0.3)"), bounded("binomial(round(c), 0.3)")
    assert summed.capacity == approx(merged.capacity, abs=1e-7)
    assert (merged.epsilon, summed.epsilon) == (math.inf, None)
    assert re.search(r"it is \d.* or more", summed.warnings[-1])


@pytest.mark.parametrize(
    ("accept", "warned"), [("x", True), ("x < 2 and not x", True), ("x < 2 and not x > 1", False)]
)
def test_a_number_that_stands_for_a_condition_is_pointed_out(accept, warned):
    study = study_of("s", protocol={"accept": accept}, hoaxes={"h": {"s": 0}})
    (row,) = lg.compare(study).rows
    assert any("any mean but 0" in warning for warning in row.warnings) == warned


def test_bounds_keeps_the_warnings_of_its_min_entropy_step(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_TERMS", 1e6)
    row = only(lg.bounds(study_of("poisson(1 + s)"), method="monte-carlo", tolerance=1e-6))
    assert says(row, "For min_entropy_leakage: Sampling stopped")
