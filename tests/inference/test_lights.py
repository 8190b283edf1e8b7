"""What is shown of a hidden reading: in closed form, or simulated with an honest error."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from studies import assessed, learnt, only, says, study_of, within_error

import leakgauge as lg
from leakgauge import limits

MEANS = np.array([0.0, 1.0, 2.5])


def light(shown, hidden="normal(s, 1)", values=MEANS, protocol=None, **top):
    outputs = {**(hidden if isinstance(hidden, dict) else {"h": hidden}), "x": shown}
    return study_of(outputs, values, protocol={"reveal": "x", **(protocol or {})}, **top)


def between(low, high, family=stats.norm):
    return family.cdf(high - MEANS) - family.cdf(low - MEANS)


def binary(chances):
    return np.column_stack([chances, 1 - chances])


@pytest.mark.parametrize(
    ("shown", "green"),
    [
        ("h > 0.7", between(0.7, np.inf)),
        ("h > s / 2", between(MEANS / 2, np.inf)),
        ("0.2 < h <= 1.5", between(0.2, 1.5)),
        ("abs(h - 0.3) < 1e-4", between(0.2999, 0.3001)),
        ("(h - 1) ** 2 > 4", between(-1, 3)),
        ("h * h - h < 2", between(-1, 2)),
        ("1 / h > 2", between(0, 0.5)),
        ("h ** -2 > 4", between(-0.5, 0.5)),
        ("exp(-h ** 2) > exp(-1) or h > 3 or h < -9e9", between(-1, 1) + between(3, np.inf)),
        ("not (h < 0 or h > 1)", between(0, 1)),
        ("where(h > 0, log(h), 9) < 0", between(0, 1)),
        ("where(h > 1, 'red', 'green')", between(1, np.inf)),
        ("where(h > 1, 'red', 'green') == 'red' and h < 2", between(1, 2)),
        ("floor(h) == 1", between(1, 2)),
        ("h // 2 != 0", between(0, 2)),
        ("round(h) * 0.1 <= 0.3", between(-np.inf, 3.5)),
        ("clip(h, 0, 0.3) >= 0.1 * 3 and h < 2", between(0.3, 2)),
        ("max(h, -h, 0.5) < 1", between(-1, 1)),
        ("sum(h > [0, 1, 2]) == 2", between(1, 2)),
        ("floor(h) % 2", sum(between(k, k + 1) for k in range(-20, 20, 2))),
        ("bernoulli(where(h > 1, 0.9, 0.2))", 0.2 + 0.7 * between(1, np.inf)),
    ],
)
def test_a_light_on_one_continuous_reading_is_exact(shown, green):
    row = assessed(light(shown))
    assert (row.method, row.total) == ("exact", approx(learnt(binary(green)), rel=1e-9))


@given(st.lists(st.integers(-40, 60), min_size=2, max_size=6, unique=True), st.booleans())
def test_a_polynomial_changes_sign_at_its_roots(tenths, is_laplace):
    roots, family = np.sort(tenths) / 10, stats.laplace if is_laplace else stats.norm
    shown = " * ".join(f"(h - {root})" for root in roots) + " > 0"
    edges = [np.inf, *roots[::-1], -np.inf]
    green = sum(
        between(low, high, family) for high, low in zip(edges[::2], edges[1::2], strict=False)
    )
    row = assessed(light(shown, "laplace(s, 1)" if is_laplace else "normal(s, 1)"))
    assert (row.method, row.total) == ("exact", approx(learnt(binary(green)), abs=1e-11))


def test_a_rounded_reading_has_as_many_values_as_it_needs():
    edges = np.arange(-200, 200) / 20 + 1 / 40
    channel = np.diff(stats.norm.cdf(edges - MEANS[:, None]))
    assert assessed(light("round(20 * h)")).total == approx(learnt(channel), abs=1e-9)


def test_several_readings_and_a_drawn_threshold():
    hidden = {"h": "normal(s, 1)", "g": "laplace(s, 1)", "t": "binomial(2, 0.5)", "z": "2 * h"}
    first = sum(p * between(t / 2, np.inf) for t, p in enumerate([0.25, 0.5, 0.25]))
    row = assessed(light("z > t and g > 1", hidden))
    expected = learnt(binary(first * between(1, np.inf, stats.laplace)))
    assert (row.method, row.total) == ("exact", approx(expected))


def test_a_light_far_in_the_tail_keeps_its_digits():
    study = light("h > 30", values=[0, 0.1])
    logs = stats.norm.logsf([30, 29.9])
    seen = only(lg.observe(study, {"x": [1]}, actual={"s": 0}))
    assert seen.learning == approx(logs[0] - np.logaddexp(*logs) + math.log(2))
    assert only(lg.bounds(study)).epsilon == approx(logs[1] - logs[0])


def test_a_light_that_leaks_nothing_stays_at_zero():
    row = assessed(light("h > 0", "normal(0, 1 + s)"), measurements=10**6)
    assert (row.method, row.total) == ("exact", 0)


@pytest.mark.parametrize(
    ("hidden", "shown", "green"),
    [
        ("normal(s, 1)", "f(h) > 0", between(1, np.inf)),
        ("normal(s, 1)", "h % 4 < 2", sum(between(k, k + 2) for k in range(-12, 12, 4))),
        ({"h": "normal(s, 0.6)", "g": "normal(0, 0.8)"}, "h > g", between(0, np.inf)),
    ],
)
def test_a_light_whose_steps_cannot_be_found_is_simulated(hidden, shown, green):
    row = assessed(light(shown, hidden, functions={"f": lambda h: h - 1}))
    assert row.method == "monte-carlo"
    assert within_error(row, learnt(binary(green)))


def test_tails_that_no_draw_reaches_are_no_fault():
    row = assessed(light("log(h) > 4.6", "normal(100 + s, 1)"))
    assert row.total == approx(learnt(binary(between(math.exp(4.6) - 100, np.inf))))


@pytest.fixture
def little_work(monkeypatch):
    monkeypatch.setattr(limits, "SIMULATED_NUMBERS", 1e6)


def null_light(values=(0, 1), **top):
    return light("sum(h) > 0", "normal([0, 0], 1 + s)", values, **top)


@pytest.mark.usefixtures("little_work")
@pytest.mark.parametrize("values", [(0, 1), range(8)])
@pytest.mark.parametrize("n", [10**4, 10**7])
def test_the_noise_in_a_simulated_channel_does_not_pass_for_a_leak(n, values):
    row = assessed(null_light(values), measurements=n, tolerance=0.02)
    assert within_error(row, 0)
    assert row.total < 0.1 or says(row, "can pass for a leak")


@pytest.mark.usefixtures("little_work")
def test_nor_over_many_items():
    variable = lg.Variable(values=[0, 1], truth="uniform()", scope="class")
    study = lg.Study(variables={"s": variable}, protocols=null_light().protocols)
    assert within_error(assessed(study, measurements=10**5, items=30, tolerance=0.05), 0)


@pytest.mark.usefixtures("little_work")
def test_nor_for_a_way_to_catch_a_hoax():
    study = null_light(truth=0, prior="uniform()", hoaxes={"h": {"s": 1}})
    row = only(lg.compare(study, measurements=10**7, tolerance=0.05))
    assert within_error(row, 0.01, "best_detection")


@pytest.mark.usefixtures("little_work")
@pytest.mark.long
def test_nor_in_single_inspections():
    study = null_light(range(200))
    last = lg.simulate(study, cases=60, measurements=150).rows[-1]
    assert last.learning_mean > 0.1
    assert within_error(last, 0, "learning_mean")
    seen = lg.observe(study, {"x": [0, 1] * 1000}, actual={"s": 3}).rows[-1]
    assert within_error(seen, 0, "entropy_drop")
    assert says(seen, "can pass for a leak")


def test_a_simulated_leak_that_is_complete_early_stays_certain():
    study = light("sum(h) > 1", "normal([s, s], 1)", (0, 1))
    row = assessed(study, measurements=10**7)
    assert (row.total, row.stderr["total"]) == approx((math.log(2), 0), abs=0.005)


@pytest.mark.usefixtures("little_work")
def test_a_value_that_never_came_up_is_in_the_error():
    study = light("sum(h) > 9", "normal([s, s], 1)", (0, 1))
    red = stats.norm.sf(9, [0, 2], 2**0.5)
    channel = stats.poisson.pmf(np.arange(60), 10**7 * red[:, None])
    assert within_error(assessed(study, measurements=10**7), learnt(channel))
    seen = only(lg.observe(study, {"x": [1]}, actual={"s": 1}))
    assert within_error(seen, math.log(red[1] / red.mean()), "learning")


@pytest.mark.usefixtures("little_work")
def test_a_chance_that_never_came_up_in_one_state_may_be_tiny():
    study = light("sum(h) > 4.5", "normal([-50 * s, -50 * s], 1)", (0, 1), prior="normal(1, 0.05)")
    red = stats.norm.sf(4.5 / 2**0.5)
    assert within_error(assessed(study), (200 * red + math.log1p(-red)) / 2)
    study = light("sum(h) > 12", "normal([5 * s, 5 * s], 1)", (0, 1))
    seen = only(lg.observe(study, {"x": [1]}, actual={"s": 0}))
    red = stats.norm.sf(12, [0, 10], 2**0.5)
    assert within_error(seen, math.log(red[0] / red.mean()), "learning")
