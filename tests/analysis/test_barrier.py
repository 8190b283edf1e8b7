"""The least leaky light, against brute force, and the rule that is kept."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats
from studies import ROOT, only, pixels, says, study_of, within_error

import leakgauge as lg

pytestmark = pytest.mark.filterwarnings("ignore:Values in x were outside")  # SLSQP, in older SciPy


def total(passes, channel, truth, prior):
    """Of each light [..., outcomes]."""
    a = np.clip(passes @ channel.T, 0, 1)
    b = (a @ prior)[..., None].clip(0, 1)
    return (special.rel_entr(a, b) + special.rel_entr(1 - a, 1 - b))[..., truth > 0] @ truth[
        truth > 0
    ]


def least(channel, truth, prior, hoaxes, detection, rate):
    """By a general optimiser, over every outcome's chance."""
    rows = np.vstack([truth @ channel, -np.array(hoaxes)])
    ends = np.append(1 - rate, np.full(len(hoaxes), detection - 1))
    return optimize.minimize(
        total,
        np.full(channel.shape[1], 0.5),
        (channel, truth, prior),
        "SLSQP",
        bounds=[(1e-10, 1 - 1e-10)] * channel.shape[1],
        constraints=optimize.LinearConstraint(rows, ends),
        options={"ftol": 1e-13, "maxiter": 500},
    ).fun


def tabled(channel, truth, prior, hoaxes):
    """The hoaxes are further values, which neither world allows."""
    size, zeros = len(channel), [0] * len(hoaxes)
    return study_of(
        "categorical(t[s])",
        range(size + len(hoaxes)),
        [*truth, *zeros],
        [*prior, *zeros],
        constants={"t": np.vstack([channel, hoaxes])},
        hoaxes={"h": {"s": {"any": range(size, size + len(hoaxes))}}},
    )


@pytest.mark.parametrize("seed", range(25))
def test_no_rule_of_a_generated_study_beats_the_floor(seed):
    rng = np.random.default_rng(seed)
    outcomes, values = rng.integers(2, 6), rng.integers(2, 6)
    channel, hoaxes = (rng.dirichlet([0.4] * outcomes, k) for k in (values, rng.integers(1, 4)))
    truth, prior = rng.dirichlet([1] * values, 2)
    truth = truth * (np.arange(values) > seed % 2 - 1)
    truth, rate = truth / truth.sum(), rng.choice([0.02, 0.1, 0.3])
    study = tabled(channel, truth, prior, hoaxes)
    most = only(lg.compare(study, false_alarm=rate)).joint_detection
    wanted = rng.uniform(rate, most)
    result = lg.barrier(study, detection=[wanted, min(most + 1e-4, 1)], false_alarm=rate)
    row, beyond = result.rows
    assert (beyond.feasible, beyond.floor, beyond.detection) == (False, None, approx(most))

    lights = np.array([*itertools.product(np.linspace(0, 1, 9), repeat=outcomes)])
    meets = (lights @ (truth @ channel) >= 1 - rate) & (lights @ hoaxes.T <= 1 - wanted).all(axis=1)
    assert total(lights[meets], channel, truth, prior).min(initial=9) >= row.floor - row.gap - 1e-12
    assert row.floor == approx(least(channel, truth, prior, hoaxes, wanted, rate), abs=2e-6)
    assert row.gap < 1e-6

    met = lg.apply(study, result.lights[0], {"x": np.arange(outcomes)})
    passes = np.array([each.pass_chance for each in met.rows])
    assert total(passes, channel, truth, prior) == approx(row.floor, abs=1e-9)
    assert passes @ (truth @ channel) == approx(row.completeness)
    assert 1 - (hoaxes @ passes).max() == approx(row.detection)
    assert row.completeness >= 1 - rate - 1e-12
    assert row.detection >= wanted - 1e-12


LEVELS, COUNTS = np.arange(4, 13), np.arange(60)
CHANNEL = stats.poisson.pmf(COUNTS, LEVELS[:, None])
TRUTH, FLAT = stats.binom.pmf(range(9), 8, 0.4), np.full(9, 1 / 9)
HOAXES = stats.poisson.pmf(COUNTS, [[20], [25]])
RANGE = {"h": {"s": {"any": [20, 25]}}}


def counted(output="poisson(s)", **protocol):
    return study_of(output, LEVELS, TRUTH, "uniform()", protocol, hoaxes=RANGE)


def test_the_own_rule_stands_beside_the_floor_and_assumed_plays_no_part():
    result = lg.barrier(counted(accept="x < 16", assumed={"x": "poisson(2 * s)"}), detection=0.7)
    row, own = only(result), 1.0 * (COUNTS < 16)
    assert row.floor == approx(least(CHANNEL, TRUTH, FLAT, HOAXES, 0.7, 0.01), abs=2e-6)
    assert row.rule_leak == approx(total(own, CHANNEL, TRUTH, FLAT))
    assert (row.rule_completeness, row.rule_detection) == approx(
        (TRUTH @ CHANNEL @ own, 1 - HOAXES[0] @ own)
    )
    assert "can leak less than" in " ".join(str(result).split())
    assert len(result.plot().axes) == 2


@pytest.mark.parametrize(("detection", "rate"), [(0, 0), (0.01, 0.01), (1, 1), (0.3, 0.5)])
def test_a_coin_leaks_nothing(detection, rate):
    row = only(lg.barrier(counted(), detection=detection, false_alarm=rate))
    assert row.floor == approx(0, abs=1e-6)


def test_requirements_that_leave_no_room():
    study = study_of("s", [0, 1, 2], [0.5, 0.5, 0], "uniform()", hoaxes={"h": {"s": 2}})
    row = only(lg.barrier(study, detection=1, false_alarm=0))
    assert (row.floor, row.gap) == (approx(np.log(1.5)), approx(0, abs=1e-6))
    assert (row.completeness, row.detection) == (1, 1)
    assert says(row, "has one member")


def test_a_secret_that_is_a_formula_has_the_true_channel():
    study = study_of(
        "poisson(s)", LEVELS, TRUTH, "uniform()", hoaxes=RANGE, secrets={"high": "s > 6"}
    )
    joint = TRUTH * [LEVELS <= 6, LEVELS > 6]
    channel = joint @ CHANNEL / joint.sum(axis=1)[:, None]
    expected = least(channel, joint.sum(axis=1), np.array([1, 2]) / 3, HOAXES, 0.8, 0.01)
    assert only(lg.barrier(study, detection=0.8)).floor == approx(expected, abs=2e-6)


def test_values_without_a_row_are_said():
    truth = [0.5, 0.5, *[0] * 7]
    study = study_of("poisson(s)", LEVELS, truth, "uniform()", hoaxes=RANGE, secrets={"d": "2 * s"})
    assert says(only(lg.barrier(study, detection=0.8)), "77.8% of the prior")


def test_a_continuous_secret_is_the_limit_of_cells():
    def floor(values):
        study = study_of("poisson(s)", values, "normal(7, 1)", "uniform()", hoaxes=RANGE)
        return only(lg.barrier(study, detection=0.8))

    row = floor({"from": 1, "to": 16})
    coarse, fine = (floor({"from": 1, "to": 16, "cells": n}).floor for n in (150, 300))
    assert row.floor == approx((4 * fine - coarse) / 3, abs=3e-6)
    assert (row.gap < 1e-5, row.method) == (True, "exact")


def test_continuous_readings_have_a_closed_form():
    """With one true value, the light is the Neyman-Pearson test of the prior against the hoax."""
    study = study_of("normal(s, 1)", [0, 2], 0, "uniform()", hoaxes={"h": {"s": 2}})
    row = only(lg.barrier(study, detection=0.3))
    b = (0.99 + 0.7) / 2
    expected = special.rel_entr(0.99, b) + special.rel_entr(0.01, 1 - b)
    assert row.floor - row.gap <= expected <= row.floor + 1e-9
    assert row.gap < 1e-5


def test_a_sampled_light_has_honest_figures():
    study = counted(measurements=2)
    exact = only(lg.barrier(study, detection=0.95))
    result = lg.barrier(study, detection=[0.95, 0.99999], method="monte-carlo")
    row, beyond = result.rows
    assert row.floor - row.gap - 4 * row.stderr["gap"] <= exact.floor
    assert exact.floor <= row.floor + 4 * row.stderr["floor"] < exact.floor + 0.05
    assert not beyond.feasible

    sums = np.arange(90)
    data = {"item": sums.repeat(2), "x": np.c_[sums // 2, sums - sums // 2].ravel()}
    passes = np.array([each.pass_chance for each in lg.apply(study, result.lights[0], data).rows])
    channel = stats.poisson.pmf(sums, 2 * LEVELS[:, None])
    assert within_error(row, total(passes, channel, TRUTH, FLAT), "floor")
    assert within_error(row, TRUTH @ channel @ passes, "completeness")
    assert within_error(row, 1 - stats.poisson.pmf(sums, 40) @ passes, "detection")


def test_a_long_pattern_is_bracketed():
    """Its sum is all that matters, so a small study has the same floor."""
    hoaxes = {"h": {"v": {"any": ["bernoulli(0.65)", "bernoulli(0.8)"]}}}
    row = only(lg.barrier(pixels("v", 40, hoaxes=hoaxes), detection=0.9, tolerance=0.01))
    truth, prior, *others = stats.binom.pmf(range(41), 40, np.c_[[0.3, 0.5, 0.65, 0.8]])
    small = tabled(np.eye(41), truth, prior, others)
    expected = only(lg.barrier(small, detection=0.9)).floor
    assert (
        row.floor - row.gap - 4 * row.stderr["gap"] < expected < row.floor + 4 * row.stderr["floor"]
    )
    assert row.gap < 0.08
    assert says(row, "the most that each light can leak")


def test_a_short_pattern_is_listed():
    hoaxes = {"h": {"v": {"any": ["bernoulli(0.9)", 1]}}}
    row = only(lg.barrier(pixels("v", 6, hoaxes=hoaxes), detection=0.8, false_alarm=0.02))
    truth, prior, *others = stats.binom.pmf(range(7), 6, np.c_[[0.3, 0.5, 0.9, 1]])
    assert row.floor == approx(least(np.eye(7), truth, prior, others, 0.8, 0.02), abs=2e-6)


def test_a_slice_of_a_long_pattern_is_refused_with_a_way_round():
    study = pixels("poisson(1 + v)", 99, hoaxes={"h": {"v": 1}}, secrets={"top": "v[:50]"})
    with pytest.raises(lg.TooLargeError, match=r"secrets.top: barrier needs .* threshold"):
        lg.barrier(study, detection=0.9)


def test_a_light_after_stages():
    outputs = {"t": {"value": "poisson(8)", "scope": "class"}, "x": "poisson(s)"}
    result = lg.barrier(study := counted(outputs), detection=0.7)
    assert only(result).floor == approx(only(lg.barrier(counted(), detection=0.7)).floor, abs=1e-6)
    data = {"item": [1, 2], "t": [7, 7], "x": [6, 30]}
    good, bad = lg.apply(study, result.lights[0], data).rows
    assert good.pass_chance > 0.9 > 0.3 > bad.pass_chance


def test_a_light_is_saved_and_opens_again(tmp_path):
    study, path = counted(), tmp_path / "light.json"
    (light,) = lg.barrier(study, detection=0.8, output=path).lights
    assert lg.Light.load(path) == light
    starts, chances = np.transpose(light.by_reading)
    applied = [row.pass_chance for row in lg.apply(study, path, {"x": COUNTS[:40]}).rows]
    assert applied == approx(chances[starts.searchsorted(COUNTS[:40], "right") - 1], abs=1e-6)


def test_a_stored_light_gives_the_chances_that_it_lists():
    folder = ROOT / "tests" / "lights"
    starts, chances = np.transpose(lg.Light.load(folder / "light.json").by_reading)
    rows = lg.apply(folder / "study.toml", folder / "light.json", {"counts": starts}).rows
    assert [row.pass_chance for row in rows] == approx(chances, abs=1e-6)


def test_what_apply_refuses(tmp_path):
    study, path = counted(measurements=2), tmp_path / "light.json"
    (light,) = lg.barrier(study, detection=0.8, output=path).lights
    stored = json.loads(path.read_text())
    for words, arguments in {
        "another study": (counted("poisson(s + 1)"), light, {"x": [1, 2]}),
        "has 3 measurements, and the light is for 2": (study, light, {"x": [1, 2, 3]}),
        "no genuine item and no hoax": (study, light, {"x": [1.5, -2]}),
        "Give one of barrier's lights": (study, None, {"x": [1, 2]}),
        "does not fit": (study, replace(light, weights=((1.0,),)), {"x": [1, 2]}),
    }.items():
        with pytest.raises(lg.InputError, match=words):
            lg.apply(*arguments)
    for words, text in {
        "not a saved light": "[1",
        "cells do not fit": json.dumps(stored | {"chances": [1]}),
        "chances input should be a finite": json.dumps(stored | {"chances": [np.nan]}),
        "newer": json.dumps(stored | {"format": 2}),
    }.items():
        path.write_text(text)
        with pytest.raises(lg.InputError, match=words):
            lg.Light.load(path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"detection": 95}, "detection: is 95. Give a number from 0 to 1"),
        ({"detection": []}, "detection: is empty"),
        ({"detection": [0.5, 0.6], "output": "a.json"}, "holds one light, and there are 2"),
        ({"detection": 0.5, "output": "a.toml"}, "End it in .json"),
        ({"detection": 0.5, "study": study_of("s")}, r"hoaxes: .* Add \[hoaxes"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(lg.InputError, match=words):
        lg.barrier(**{"study": counted(), **arguments})


@pytest.mark.parametrize(("family", "n"), [("normal", 1), ("normal", 3), ("laplace", 1)])
def test_a_light_on_a_continuous_reading_has_the_figures_of_its_row(family, n):
    levels, truth = np.array([39, 40, 41]), np.array([0.3, 0.4, 0.3])
    hoaxes, protocol = {"h": {"s": {"any": [36, 44]}}}, {"measurements": n}
    study = study_of(f"{family}(s, 1)", levels, truth, "uniform()", protocol, hoaxes=hoaxes)
    result = lg.barrier(study, detection=0.7, false_alarm=0.05)
    row, (starts, chances) = only(result), np.transpose(result.lights[0].by_reading)
    law = stats.norm if family == "normal" else stats.laplace
    edges = np.hstack([-np.inf, starts[1:], np.inf])
    masses = np.diff(law.cdf(edges, np.c_[[*levels, 36, 44]], n**-0.5))
    assert total(chances, masses[:3], truth, np.full(3, 1 / 3)) == approx(row.floor, abs=3e-6)
    assert truth @ masses[:3] @ chances == approx(row.completeness, abs=3e-6)
    assert 1 - (masses[3:] @ chances).max() == approx(row.detection, abs=3e-6)
    data = {"item": np.repeat(range(len(starts)), n), "x": np.repeat(starts + 1e-9, n)}
    assert [x.pass_chance for x in lg.apply(study, result.lights[0], data).rows] == approx(chances)


def test_a_light_on_two_continuous_readings_is_judged_on_draws():
    study = counted({"x": "normal(s, 2)", "y": "poisson(s)"})
    assert only(lg.barrier(study, detection=0.9, tolerance=0.02)).method == "monte-carlo"


def test_a_narrow_truth_under_a_wide_continuous_prior():
    """The prior must be resolved where the hoaxes and the rule's edges lie, not only as a whole."""
    hoaxes, protocol = {"h": {"s": {"any": [36, 44]}}}, {"accept": "x > 760 and x < 840"}
    study = study_of(
        "poisson(20 * s)",
        {"from": 0, "to": 200},
        "normal(40, 0.3)",
        "uniform()",
        protocol,
        hoaxes=hoaxes,
    )
    row = only(lg.barrier(study, detection=0.6, false_alarm=0.05))
    s = np.linspace(0, 200, 40_001)
    passes, truth = (
        stats.poisson.cdf(839, 20 * s) - stats.poisson.cdf(760, 20 * s),
        stats.norm.pdf(s, 40, 0.3),
    )
    expected = total(np.ones(1), passes[:, None], truth / truth.sum(), np.full(len(s), 1 / 40_000))
    assert row.rule_leak == approx(expected, abs=1e-5)
    assert row.floor > 1e-5


def test_a_fault_is_told_in_the_words_of_the_study():
    study = study_of("poisson(k * s)", constants={"k": 1}, hoaxes={"h": {"k": {"any": [2, -1]}}})
    with pytest.raises(lg.InputError, match=r"outputs.x, under the hoax h: rate is -1 at s = 1\."):
        lg.barrier(study, detection=0.5)


def test_a_threshold_on_a_continuous_variable_as_the_secret():
    study = study_of(
        "poisson(s)",
        {"from": 1, "to": 16},
        "normal(7, 1)",
        "uniform()",
        hoaxes=RANGE,
        secrets={"high": "s > 8"},
    )
    s = np.linspace(1, 16, 30_001)[:-1] + 0.00025
    joint = stats.norm.pdf(s, 7, 1) / 2000 * [s < 8, s > 8]
    channel = joint @ stats.poisson.pmf(COUNTS, s[:, None]) / joint.sum(axis=1)[:, None]
    expected = least(channel, joint.sum(axis=1), np.array([7, 8]) / 15, HOAXES, 0.85, 0.01)
    assert only(lg.barrier(study, detection=0.85)).floor == approx(expected, abs=5e-6)


def test_many_values_beside_a_continuous_nuisance():
    def floor(values):
        nuisance = {"variables": {"b": {"values": values, "truth": "normal(3, 0.5)"}}}
        study = study_of(
            "poisson(s + b)",
            {"from": 1, "to": 9, "cells": 70},
            "normal(5, 1)",
            "uniform()",
            nuisance,
            hoaxes=RANGE,
        )
        return only(lg.barrier(study, detection=0.9)).floor

    ends = {"from": 0, "to": 6}
    assert floor(ends) == approx(floor(ends | {"cells": 40}), abs=1e-5)


def test_a_narrow_feature_of_a_continuous_secret_is_not_stepped_over():
    output = "poisson(where(7.05 < s < 7.15, 22, s))"
    study = study_of(output, {"from": 1, "to": 16}, "normal(7, 1)", "uniform()", hoaxes=RANGE)
    row = only(lg.barrier(study, detection=0.7))
    assert not row.feasible
    assert row.detection == approx(only(lg.compare(study)).joint_detection, abs=2e-6)


def test_a_light_for_a_continuous_secret_is_applied_as_it_was_judged(tmp_path):
    study = study_of("poisson(s)", {"from": 1, "to": 16}, "normal(7, 1)", "uniform()", hoaxes=RANGE)
    row = only(lg.barrier(study, detection=0.8, output=(path := tmp_path / "light.json")))
    passes = np.array([each.pass_chance for each in lg.apply(study, path, {"x": COUNTS}).rows])
    s = np.linspace(1, 16, 3001)[:-1] + 0.0025
    channel, truth = stats.poisson.pmf(COUNTS, s[:, None]), stats.norm.pdf(s, 7, 1) / 200
    assert truth @ channel @ passes == approx(row.completeness, abs=1e-6)
    assert total(passes, channel, truth, np.full(3000, 1 / 3000)) == approx(row.floor, abs=2e-6)
    with pytest.raises(lg.InputError, match="x is no count"):
        lg.apply(study, path, {"x": [3, 2.5]})


def test_a_threshold_on_a_continuous_secret_that_a_hoax_moves():
    hoaxes, protocol = {"h": {"cut": {"any": [0.1, 0.15]}}}, {"accept": "x < 35"}
    study = study_of(
        "poisson(20 + 30 * (s > cut))",
        {"from": 0, "to": 1},
        protocol=protocol,
        hoaxes=hoaxes,
        constants={"cut": 1},
    )
    row = only(lg.barrier(study, detection=0.855))
    assert not row.feasible
    assert row.rule_detection == approx(stats.poisson.sf(34, [50, 20]) @ [0.85, 0.15], abs=1e-6)


def test_members_of_several_families_beside_a_continuous_secret():
    hoaxes = {"h": {"s": {"any": ["normal(24, 1)", "lognormal(25, 0.05)", "uniform(22, 28)"]}}}

    def floor(values):
        study = study_of("poisson(s)", values, "normal(7, 1)", "uniform()", hoaxes=hoaxes)
        return only(lg.barrier(study, detection=0.9))

    row = floor(ends := {"from": 1, "to": 31})
    assert (row.method, row.floor) == (
        "exact",
        approx(floor(ends | {"cells": 900}).floor, abs=2e-5),
    )
