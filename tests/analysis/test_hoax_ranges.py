"""Hoaxes with several members, and those that set constants."""

import numpy as np
import pytest
from oracle import neyman_pearson
from pytest import approx
from scipy import integrate, optimize, stats
from studies import only, pixels, says, study_of, within_error

import leakgauge as lg

COUNTS = np.arange(400)
RATES = {"values": [30, 40, 50], "truth": [0.2, 0.6, 0.2], "prior": "uniform()"}
GENUINE = np.dot(RATES["truth"], stats.poisson.pmf(COUNTS, np.c_[RATES["values"]]))


def joint(genuine, hoaxes, rate):
    """The linear programme over every outcome."""
    rows = np.vstack([np.append(genuine, 0), np.c_[-np.array(hoaxes), np.ones(len(hoaxes))]])
    limits = np.append(rate, np.zeros(len(hoaxes)))
    return -optimize.linprog(-np.eye(len(genuine) + 1)[-1], rows, limits, bounds=(0, 1)).fun


def counted(hoaxes, accept="25 < x < 60", output="poisson(gain * s)", **more):
    protocol = {"accept": accept} | more.pop("protocol", {})
    constants = {"gain": 1} | more.pop("constants", {})
    return study_of(output, **RATES, protocol=protocol, hoaxes=hoaxes, constants=constants, **more)


def test_each_field_is_the_least_over_the_members():
    study = counted({"off": {"s": {"any": [12, 18, 75, 90]}}, "far": {"s": 150}})
    off, far = lg.compare(study).rows
    hoaxes = [stats.poisson.pmf(COUNTS, rate) for rate in (12, 18, 75, 90, 150)]
    rejects = (COUNTS <= 25) | (COUNTS >= 60)
    best = [neyman_pearson(GENUINE, hoax, 0.01) for hoax in hoaxes[:4]]
    ceilings = [neyman_pearson(GENUINE, hoax, GENUINE @ rejects) for hoax in hoaxes[:4]]
    assert off.detection == approx(min(hoax @ rejects for hoax in hoaxes[:4]), abs=1e-10)
    assert (off.best_detection, off.rule_ceiling) == approx((min(best), min(ceilings)), abs=1e-9)
    assert (off.hardest, far.hardest) == (f"s = {(12, 18, 75, 90)[np.argmin(best)]}", None)
    assert off.joint_detection == far.joint_detection == approx(joint(GENUINE, hoaxes, 0.01))
    assert off.joint_detection < off.best_detection - 0.01


@pytest.mark.parametrize("rate", [0, 1e-9, 1e-4, 0.3, 1])
def test_the_joint_test_at_any_false_alarm_rate(rate):
    table = np.array([[0.7, 0.3, 0, 0], [0.1, 0.5, 0.4, 0], [0.6, 0.1, 0, 0.3]])
    hoaxes = {"h": {"s": {"any": [1, 2]}}}
    study = study_of(
        "categorical(t[s])", [0, 1, 2], 0, "uniform()", None, hoaxes=hoaxes, constants={"t": table}
    )
    row = only(lg.compare(study, false_alarm=rate))
    assert row.joint_detection == approx(joint(table[0], table[1:], rate), abs=1e-9)


def test_the_joint_test_of_many_outcomes_is_found_by_cutting_cells():
    study = study_of("normal(s, 1)", [0, 1], 0, "uniform()", hoaxes={"h": {"s": {"any": [-3, 3]}}})
    edge = stats.norm.isf(0.005)
    expected = stats.norm.sf(edge - 3) + stats.norm.sf(edge + 3)
    assert only(lg.compare(study)).joint_detection == approx(expected, abs=1e-6)


def test_several_any_give_all_combinations_and_the_first_of_a_tie_counts():
    hoax = {"s": {"any": {"from": 22, "to": 44, "step": 22}}, "gain": {"any": [3, 2, 1]}}
    result = lg.compare(counted({"h": hoax}))
    assert only(result).hardest == "s = 22, gain = 2"  # as is 44 * 1
    assert len(result.ranges["p", "h", 1].names) == 6
    assert len(result.plot().axes) == 3


def test_with_a_number_any_is_a_label():
    study = study_of(
        "s == 'any'", ["any", "other"], hoaxes={"h": {"s": {"any": 0.9, "other": 0.1}}}
    )
    row = only(lg.compare(study, false_alarm=0.5))
    assert (row.best_detection, row.hardest) == (approx(0.9), None)


def test_a_constant_changes_outputs_and_formulas_and_not_the_rule():
    outputs = {"rate": "2 * gain", "x": "poisson(rate * s / 2)", "green": "x < cut"}
    hoaxes = {"source": {"gain": 2}, "barrier": {"s": 80, "cut": 70}, "both": {"cut": "cut * 0"}}
    study = counted(hoaxes, "green > 0 and x < cut + 15", outputs, constants={"cut": 60})
    source, barrier, both = lg.compare(study).rows
    doubled = np.dot(RATES["truth"], stats.poisson.sf(59, 2 * np.array(RATES["values"])))
    assert source.detection == approx(doubled)
    assert barrier.detection == approx(stats.poisson.sf(69, 80))
    assert both.detection == approx(1)


def test_a_verdict_keeps_the_constant_and_a_class_reading_stays():
    outputs = {"t": {"value": "poisson(40 * gain)", "scope": "class"}, "x": "poisson(gain * s)"}
    protocol = {"reveal": ["accept"]}
    study = counted(
        {"h": {"s": 40, "gain": {"any": [1.5, 2]}}}, "x - t < 10 * gain", outputs, protocol=protocol
    )
    assert only(lg.compare(study)).detection == approx(stats.skellam.sf(9, 60, 40))


def test_a_constant_that_is_set_in_vain_is_said():
    study = counted({"h": {"cut": 5}}, "x < cut", constants={"cut": 60})
    row = only(lg.compare(study))
    assert row.detection == approx(1 - row.completeness)
    assert says(row, "sets cut in vain")


def test_a_formula_of_class_scope_stays_and_the_row_says_so():
    variables = {"c": {"values": [1, 2], "truth": "uniform()", "scope": "class"}}
    outputs = {"rate": "gain * c", "x": "poisson(rate * s)"}
    study = counted({"h": {"gain": 3}}, "x < 99", outputs, protocol={"variables": variables})
    row = only(lg.compare(study))
    assert row.best_detection == approx(0.01)
    assert says(row, 'give it scope = "item"')


LABEL = {"values": ["a", "b", "c"], "truth": [0.8, 0.2, 0], "prior": "uniform()"}
LEVEL = {"values": {"from": 0, "to": 9}, "truth": "normal(4, 0.5)", "prior": "uniform()"}
BITS = {"size": 30, "values": [0, 1], "truth": "bernoulli(0.2)", "prior": "uniform()"}
ONE = {"outputs": {"x": "poisson(k * s)"}, "accept": "x < 55"}
KINDS = {
    "laws": (RATES, ONE, {"s": ["normal(50, 5)", 70, [0, 0.1, 0.9], "30 + 31"]}),
    "labels": (
        LABEL,
        {"outputs": {"x": "poisson(rate[s])"}, "accept": "x < 9"},
        {"s": ["c", "b", [0.1, 0.1, 0.8]]},
    ),
    "tables": (
        LABEL,
        {"outputs": {"x": "poisson(rate[s])"}, "accept": "x < 9"},
        {"rate": [[12, 9, 2], {"a": 9, "b": 20, "c": 1}, "2 * rate"]},
    ),
    "continuous": (
        LEVEL,
        {"outputs": {"x": "poisson(4 * s)"}, "accept": "x < 25"},
        {"s": [7, "normal(6.5, 0.3)"]},
    ),
    "verdict": (RATES, ONE | {"reveal": ["accept"], "measurements": 3}, {"k": [1.2, 1.5]}),
    "chooser": (
        RATES,
        {
            "choices": {"cut": [35, 45]},
            "outputs": {"c": "poisson(s)", "x": "c > cut"},
            "reveal": ["x"],
            "measurements": 3,
            "accept": "x < 0.9",
        },
        {"s": [52, 60]},
    ),
    "pattern": (
        BITS,
        {"outputs": {"x": "poisson(2 + 3 * s)"}, "accept": "sum(x) < 100"},
        {"s": ["bernoulli(0.5)", "range(30) < 12", 1]},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_range_agrees_with_its_members_as_hoaxes_of_their_own(kind):
    variable, protocol, options = KINDS[kind]
    ((name, members),) = options.items()

    def compared(hoaxes):
        study = lg.Study(
            constants={"k": 1, "rate": {"a": 3, "b": 6, "c": 14}},
            variables={"s": variable},
            protocols={"p": protocol},
            hoaxes=hoaxes,
        )
        return lg.compare(study, tolerance=0.01).rows

    (row,) = compared({"h": {name: {"any": members}}})
    each = [compared({"h": {name: member}})[0] for member in members]
    for field in ("detection", "best_detection", "rule_ceiling"):
        least = min(each, key=lambda own: getattr(own, field))
        noise = 4 * np.hypot(row.stderr[field], least.stderr[field])
        assert getattr(row, field) == approx(getattr(least, field), abs=noise + 2e-6)
    assert 0.01 <= row.joint_detection <= row.best_detection
    assert row.method == each[0].method


def test_sampled_figures_are_within_their_errors():
    study = counted({"h": {"s": {"any": [*range(8, 20), *range(72, 84)]}}})
    exact, drawn = (only(lg.compare(study, method=m)) for m in ("exact", "monte-carlo"))
    for field in ("detection", "best_detection", "rule_ceiling", "joint_detection"):
        assert within_error(drawn, getattr(exact, field), field)
        assert 0 < drawn.stderr[field] < 0.02


def test_a_range_that_cannot_be_lined_up_is_judged_member_by_member():
    hoaxes = {"h": {"bins": {"any": [2, 3]}}}
    study = counted(hoaxes, "x < 55", "poisson(s * sum(range(bins) + 1))", constants={"bins": 1})
    row = only(lg.compare(study))
    assert (row.hardest, row.joint_detection) == ("bins = 2", None)
    assert row.detection == approx(np.dot(RATES["truth"], stats.poisson.sf(54, [90, 120, 150])))
    assert says(row, "joint_detection could not be computed")


@pytest.mark.parametrize(
    ("hoax", "words"),
    [
        ({"s": {"any": []}}, r"hoaxes.h.s.any: is empty. List"),
        ({"s": {"any": "1:2"}}, r"hoaxes.h.s.any: is '1:2'. Write a list"),
        ({"s": {"any": {"from": 9, "to": 1, "step": 1}}}, r"hoaxes.h.s.any.to: must be above"),
        ({"s": {"any": {"from": 1, "to": 9}}}, r"Write \{ from, to, step \}"),
        ({"s": {"from": 1, "to": 9, "step": 1}}, r"Write \{ any = "),
        ({"s": {"any": [1], "x": 1}}, r"other keys beside 'any'"),
        ({"s": {"any": {"from": 0, "to": 1, "step": 1e-6}}}, r"1,000,001 members.* larger step"),
        ({"s": {"any": range(200)}, "gain": {"any": range(200)}}, r"hoaxes.h: gives 40,000"),
        ({"s": {"any": [1, "norml(1, 2)"]}}, r"Did you mean 'normal'"),
        ({"gian": 2}, r"not a variable or a constant. Did you mean 'gain'"),
        ({"gain": "2 * s"}, r"'s' is a variable, and gain is a constant"),
        ({"gain": [1, 2]}, r"same shape.* \{ any = "),
        ({"gain": "'a'"}, r"hoaxes.h.gain: .* Write a number"),
        ({"gain": {"any": [2, -1]}}, r"protocols.p.outputs.x, under the hoax h: rate is -30"),
    ],
)
def test_bad_hoaxes(hoax, words):
    with pytest.raises(lg.InputError, match=words):
        lg.compare(counted({"h": hoax}))


@pytest.mark.parametrize("output", ["bernoulli(0.1 + 0.8 * v)", "poisson(0.1 + 0.8 * v)"])
def test_the_rule_against_many_members_of_a_pattern(output):
    hoaxes = {"h": {"v": {"any": [f"bernoulli({p})" for p in np.linspace(0.6, 0.9, 10)]}}}
    result = lg.compare(
        pixels(output, 40, {"accept": "sum(x) < 20"}, hoaxes=hoaxes), tolerance=0.02
    )
    ones = stats.binom.pmf(range(41), 40, 0.6)
    tails = stats.poisson.sf(19, 4 + 0.8 * np.arange(41)) @ ones
    expected = tails if "poisson" in output else stats.binom.sf(19, 40, 0.58)
    assert within_error(only(result), expected, "detection")
    assert result.ranges["p", "h", 1].detection[0] == approx(expected, abs=0.06)


def test_densities_of_one_family_are_one_integral():
    hoaxes = {"low": {"s": "normal(3, 0.5)"}, "high": {"s": "normal(7, 0.5)"}}
    study = study_of("normal(s, 0.5)", {"from": -9, "to": 19}, "normal(5, 0.5)", hoaxes=hoaxes)
    row, edge, shift = lg.compare(study).rows[0], stats.norm.isf(0.005), 8**0.5
    assert row.method == "exact"
    expected = stats.norm.sf(edge - shift) + stats.norm.sf(edge + shift)
    assert row.joint_detection == approx(expected, abs=2e-6)


def test_a_hoax_gives_a_matrix():
    hoaxes = {"h": {"t": {"any": [[[0, 1], [0, 1]], [[0.3, 0.7], [0.1, 0.9]]]}}}
    study = study_of(
        "categorical(t[s])",
        protocol={"accept": "x == 0"},
        hoaxes=hoaxes,
        constants={"t": [[0.9, 0.1], [0.7, 0.3]]},
    )
    assert only(lg.compare(study)).detection == approx(0.8)
    with pytest.raises(lg.InputError, match=r"hoaxes.h.s: holds lists"):
        counted({"h": {"s": [[1, 0], [0, 1]]}})


def test_a_step_in_a_continuous_variable_that_a_hoax_changes():
    hoaxes, output = {"h": {"s": {"any": [9, 12]}}}, "poisson(where(s > 5.3, 20 + s, 10))"
    study = study_of(
        output,
        {"from": -9, "to": 19},
        "normal(4, 1)",
        protocol={"accept": "x < 22"},
        hoaxes=hoaxes,
        constants={"k": 1},
    )
    row = only(lg.design(study, vary={"k": [1]}, detection=0.5))
    above = integrate.quad(lambda s: stats.norm.pdf(s, 4) * stats.poisson.cdf(21, 20 + s), 5.3, 19)
    assert row.completeness == approx(
        stats.norm.cdf(1.3) * stats.poisson.cdf(21, 10) + above[0], abs=1e-7
    )
    assert row.method == "exact"
