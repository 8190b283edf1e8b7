"""`guess` for secrets with a list of values."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import qif
import stage_oracle
from guess_oracle import agrees, expected
from hypothesis import given
from hypothesis import strategies as st
from oracle import generated
from pytest import approx
from scipy import stats
from studies import only, pixels, says, study_of

import leakgauge as lg


def guessed(study, **options):
    return only(lg.guess(study, **options))


@pytest.mark.parametrize("method", ["exact", "monte-carlo"])
@pytest.mark.parametrize("seed", range(24))
def test_generated_studies(seed, method):
    case, n, items = generated(seed, zeros=seed % 2), 1 + seed % 3 // 2, 1 + (seed % 3 == 1)
    p, q = case.joints([n] * items)
    if not case.prior_allows_truth:
        with pytest.raises(lg.InputError, match="rules out"):
            lg.guess(case.study())
        return
    kept = q.any(axis=1) | (case.secret in ("s", "c"))  # a variable has all of its values
    numbers = None if case.secret == "joint" else np.array(case.values, float)[kept]
    aim = {"within": 1 if numbers is not None and seed % 4 > 1 else None}
    gains = np.random.default_rng(seed).integers(-2, 3, (3, kept.sum()))
    row = guessed(case.study(), measurements=n, items=items, method=method, gain=gains, **aim)
    assert agrees(row, expected(p[kept], q[kept], numbers, gains=gains, **aim))
    assert row.method == method
    assert says(row, "no posterior") == (row.chance is None)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", stage_oracle.KINDS)
def test_stages(kind, seed):
    keys = stage_oracle.generated(seed, (kind,))
    inspection = stage_oracle.brute(keys, 2)
    row = guessed(lg.Study(**keys), protocol="p", measurements=2)
    assert agrees(row, expected(inspection.joint(1), inspection.joint(0)))


@given(st.integers(0, 999), st.integers(2, 7), st.integers(1, 6))
def test_with_a_true_prior_it_is_the_vulnerability_of_qif(seed, values, outcomes):
    rng = np.random.default_rng(seed)
    channel, prior = rng.dirichlet(np.ones(outcomes), values), rng.dirichlet(np.ones(values))
    gains = rng.random((4, values))
    study = study_of(
        "categorical(c[s])", range(values), prior, constants={"c": channel, "g": gains}
    )
    row, (channel, gains) = guessed(study, gain="g"), map(np.asfortranarray, (channel, gains))
    measure = qif.measure
    assert row.chance == approx(measure.bayes_vuln.posterior(prior, channel))
    assert row.chance_before == approx(measure.bayes_vuln.prior(prior))
    assert row.gain == approx(measure.g_vuln.posterior(gains, prior, channel))
    assert row.gain_before == approx(measure.g_vuln.prior(gains, prior))
    assert row.guesses == approx(measure.guessing.posterior(prior, channel))
    assert row.chance >= row.chance_before - 1e-12
    assert row.error <= row.error_before + 1e-12


def test_a_key_whose_hamming_weight_is_shown():
    row = guessed(pixels("sum(v)", 4, truth="uniform()"))
    assert (row.guesses, row.guesses_before, row.chance) == approx((2.6875, 8.5, 5 / 16))
    assert row.error is None
    assert says(row, "one number")


def test_a_wrong_prior_moves_the_threshold_on_a_continuous_reading():
    study = study_of("normal(s, 2)", truth=[0.3, 0.7], prior=[0.8, 0.2])
    for row in lg.guess(study, measurements=[1, 50]).rows:
        sd = 2 / row.measurements**0.5
        cut = 0.5 + sd**2 * np.log(4)
        right = 0.3 * stats.norm.cdf(cut, 0, sd) + 0.7 * stats.norm.sf(cut, 1, sd)
        assert (row.chance, row.guesses) == approx((right, 2 - right), abs=2e-7)
        assert (row.method, row.warnings, row.stderr["chance"]) == ("exact", (), 0)


def test_many_jumps_leave_an_error_that_is_stated():
    values = np.arange(600.0)
    study = study_of("normal(s, 50)", values, "normal(140, 10)", "normal(170.3, 40)")
    p, q = (x / x.sum() for x in (stats.norm.pdf(values, *x) for x in [(140, 10), (170.3, 40)]))
    # t beats s on one side of a cut, so the mean rank is a sum over pairs.
    s, t = values[:, None], values
    with np.errstate(all="ignore"):
        cuts = (s + t) / 2 + 2500 * np.log(q[:, None] / q) / (t - s)
    ahead = np.where(s == t, 1, stats.norm.sf(np.sign(t - s) * (cuts - s) / 50))
    row = guessed(study)
    assert agrees(row, {"guesses": p @ ahead.sum(axis=1)}, slack=0)
    assert 0 < row.stderr["guesses"] < 0.01
    assert says(row, "only as near")


@pytest.mark.parametrize(
    ("output", "n", "sum_of"),
    [
        ("exponential(1 + s)", 3, lambda s: stats.gamma(3, scale=1 + s)),
        ("gamma(0.3, 1 + s)", 1, lambda s: stats.gamma(0.3, scale=1 + s)),
        ("lognormal(1 + s, 2)", 4, lambda s: stats.norm(4 * np.log(1 + s), 4)),
        ("uniform(s / 4, 1 + s)", 1, lambda s: stats.uniform(s / 4, 1 + 0.75 * s)),
        ("student_t(1, s, 1)", 1, lambda s: stats.cauchy(s)),
    ],
)
def test_other_families(output, n, sum_of):
    row = guessed(study_of(output, truth=[0.3, 0.7], prior=[0.55, 0.45]), measurements=n)
    shares, laws = (np.arange(200_000) + 0.5) / 200_000, [sum_of(0), sum_of(1)]
    says_one = [
        0.45 * laws[1].pdf(x) > 0.55 * laws[0].pdf(x) for x in (law.ppf(shares) for law in laws)
    ]
    assert row.chance == approx(0.3 * (1 - says_one[0].mean()) + 0.7 * says_one[1].mean(), abs=1e-5)
    assert row.method == "exact"


def test_a_continuous_reading_beside_a_light_is_summed_and_two_are_sampled():
    study = study_of({"x": "laplace(s, 1)", "y": "bernoulli(0.2 + 0.5 * s)"}, prior=[0.6, 0.4])
    x = np.arange(-20, 20, 0.004) + 0.002
    channel = np.hstack(
        [stats.laplace.pdf(x, [[0], [1]]) * 0.004 * y for y in ([[0.2], [0.7]], [[0.8], [0.3]])]
    )
    row = guessed(study)
    assert row.method == "exact"
    assert row.chance == approx(
        (channel[(channel * [[0.6], [0.4]]).argmax(0), range(20_000)]).sum() / 2, abs=2e-4
    )
    row = guessed(study_of({"x": "normal(s, 1)", "y": "normal(2 * s, 1)"}))
    assert row.method == "monte-carlo"
    assert agrees(row, {"chance": stats.norm.cdf(5**0.5 / 2)})


@pytest.mark.parametrize("noise", [0.2, 0.02, 0.001])
def test_a_confident_misled_inspector_centres_their_window(noise):
    """Windows that hold the likeliest value differ only in chances too small for plain numbers."""
    outputs = {"x": "s + 2"}
    assumed = {"assumed": {"x": f"discrete_laplace(s, {1 / noise})"}}
    study = study_of(outputs, range(20), "uniform(5, 9)", "uniform()", protocol=assumed)
    assert guessed(study, within=2).chance == approx(1)
    assert guessed(study, within=1).chance == 0


def test_a_guess_may_be_a_value_that_neither_world_allows():
    study = study_of("1", [0.1, 0.2, 0.3, 0.4, 0.5], [0.5, 0, 0, 0, 0.5])
    assert guessed(study, within=0.2).chance == 1
    assert guessed(study, within=0.19).chance == approx(0.5)


def test_values_that_a_sum_skips_still_count_as_guesses():
    truth = np.isin(np.arange(100), [0, 99]) / 2
    study = study_of("bernoulli(0.5 + s / 1e4)", range(100), truth, "normal(0, 2)")
    assert guessed(study).guesses == approx(50.5)


def test_a_long_pattern_is_right_if_every_entry_is():
    study = pixels("bernoulli(0.1 + 0.8 * v)", 400, secrets={"all": "v", "one": "v[3]"})
    whole, one = result = lg.guess(study)
    assert "e+80 ± " in repr(result)
    assert result.plot().axes[0].get_ylabel() == "chance, power of 10"
    assert (whole.chance, whole.chance_before) == approx((0.9**400, 0.5**400), rel=1e-9, abs=0)
    patterns = np.array([float(math.comb(400, wrong)) for wrong in range(401)])
    ranks = np.cumsum(patterns) - (patterns - 1) / 2
    assert agrees(whole, {"guesses": stats.binom.pmf(range(401), 400, 0.1) @ ranks})
    assert whole.stderr["guesses"] < 0.05 * whole.guesses
    assert (whole.guesses_before, whole.method) == (approx(2.0**399), "monte-carlo")
    assert (one.chance, one.guesses, one.method) == (approx(0.9), approx(1.1), "exact")
    longer = guessed(pixels("bernoulli(0.1 + 0.8 * v)", 10_000), method="exact")
    assert says(longer, "10 to the power -457.6")
    assert says(longer, "guesses_before is null: it is about 10 to the power 3,010.0")


@pytest.mark.parametrize("prior", ["bernoulli(0.3)", "bernoulli(0.5 + range(11) / 30)"])
@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_sampled_ranks_are_those_of_the_listed_pattern(prior, noise, monkeypatch):
    study = pixels(f"bernoulli({noise} + 0.6 * v)", 11, prior=prior)
    listed = guessed(study, method="exact")
    monkeypatch.setattr("leakgauge.inference.entrywise.candidate._WORTH_LISTING", 0)
    row = guessed(study)
    assert (listed.stderr["guesses"], row.method) == (0, "monte-carlo")
    names = ("chance", "guesses", "guesses_before")
    assert agrees(row, {name: getattr(listed, name) for name in names})


def test_a_key_whose_bytes_show_their_weights():
    key = lg.Variable(values=range(256), size=16, truth="uniform()")
    constants = {"weight": [byte.bit_count() for byte in range(256)]}
    protocols = {"p": lg.Protocol(outputs={"x": "weight[key]"})}
    row = guessed(lg.Study(constants=constants, variables={"key": key}, protocols=protocols))
    assert row.guesses == approx((math.comb(16, 8) / 256) ** 16 / 2)
    assert (row.chance, row.method) == (approx((9 / 256) ** 16), "exact")


def test_the_sum_of_a_long_pattern():
    study = pixels("bernoulli(0.1 + 0.8 * v)", 60, secrets={"total": "sum(v)"})
    counts = np.arange(61)
    lit = [stats.binom.pmf(counts, k, 0.9) for k in counts]
    channel = [np.convolve(x, stats.binom.pmf(counts, 60 - k, 0.1))[:61] for k, x in enumerate(lit)]
    p, q = (stats.binom.pmf(counts, 60, x)[:, None] * channel for x in (0.3, 0.5))
    assert agrees(guessed(study, within=1), expected(p, q, 1.0 * counts, within=1))


def test_a_pattern_that_shares_a_variable_has_only_nulls():
    flux = lg.Variable(values=[1, 2], truth="uniform()")
    study = pixels("poisson(flux * (1 + v))", 50, protocol={"variables": {"flux": flux}})
    row = guessed(study)
    assert (row.chance, row.guesses) == (None, None)
    assert says(row, "chance and guesses are null")


def test_a_simulated_channel_that_tells_nothing():
    outputs = {"h": "normal(s * [1, -1, 0], 1)", "x": "sum((h - s * [1, -1, 0]) ** 2) > 2"}
    row = guessed(study_of(outputs, range(4), protocol={"reveal": ["x"]}), measurements=5)
    assert row.method == "monte-carlo"
    assert agrees(row, {"chance": 0.25, "guesses": 2.5})


LABELS = study_of("s == 'low'", ["low", "high", "mid"], [0.5, 0.2, 0.3])
STAKES = pd.DataFrame({"High": [9, 0, 0], "mid": [0, 4, 0], "low": [0, 0, 1]})


def test_gains_go_by_label_or_else_in_the_order_of_values(tmp_path):
    STAKES.set_axis(["a", "b", "c"]).to_csv(tmp_path / "stakes.csv")
    study = study_of(
        "s == 'low'", ["low", "high", "mid"], [0.5, 0.2, 0.3], data={"t": tmp_path / "stakes.csv"}
    )
    for gain in ("t", STAKES, [[0, 9, 0], [0, 0, 4], [1, 0, 0]]):
        row = guessed(study, gain=gain)
        assert (row.gain_before, row.gain) == approx((1.8, 2.3))
    numbers = study_of("s > 1", [2, 1], [0.25, 0.75])
    assert guessed(numbers, gain=[[8, 0]]).gain == approx(6)
    assert guessed(numbers, gain=pd.DataFrame({2: [8], 1: [0]})).gain == approx(2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"within": 1}, "one number, and s is a label. Drop it"),
        ({"within": -1}, "0 or more"),
        ({"gain": "stake"}, "no constant or data table 'stake'"),
        ({"gain": [1, 2, 3]}, "is a single list. Give a row for each action"),
        ({"gain": [[1, 2]] * 3}, "has 2 columns, and s has 3 values.*Swap its rows"),
        ({"gain": STAKES.T}, "Missing: 'low', 'high', 'mid'.*Swap its rows"),
        ({"gain": STAKES.rename(columns={"mid": "med"})}, "Missing: 'mid'. Extra: 'med'"),
        ({"gain": [[1, np.nan, 2]]}, "finite"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(lg.InputError, match=words):
        lg.guess(LABELS, **options)


def test_the_command_says_it_in_a_sentence(command):
    command("example", "counts")
    done = command(
        "guess", "counts.toml", "--within", "2", "--measurements", "10", "--plot", "a.png"
    )
    sentence = "Before, their best guess is within 2 of the truth 5.21% of the time; after 10"
    assert sentence in " ".join(done.out.split())
    (row,) = json.loads(command("guess", "counts.toml", "--measurements", "1", "--json").out)[
        "results"
    ]
    assert (row["gain"], row["within"]) == (None, None)


def test_cells_say_how_wide_a_window_really_is():
    row = guessed(study_of("1", {"from": 0, "to": 1, "cells": 100}), within=0.02)
    assert row.chance == approx(0.05)
    assert says(row, "5 of them are near enough: ±0.025")


def test_a_saved_guess_prints_and_plots_again(tmp_path):
    result = lg.guess(LABELS, gain=STAKES, measurements=[1, 2])
    result.to_json(tmp_path / "guess.json")
    assert repr(loaded := lg.Result.load(tmp_path / "guess.json")) == repr(result)
    assert len(loaded.plot().axes) == 3


def test_an_entry_has_the_values_of_its_variable():
    def entry(values, truth):
        v = lg.Variable(size=3, values=values, truth=truth)
        protocols = {"p": lg.Protocol(outputs={"x": "1"})}
        return lg.Study(variables={"v": v}, secrets={"e": "v[0]"}, protocols=protocols)

    assert guessed(entry(["z", "a"], [0.9, 0.1]), gain=[[1, 0]]).gain == approx(0.9)
    row = guessed(entry([0, 1, 2], [0.5, 0, 0.5]), within=1, gain=[[4, 9, 2]])
    assert (row.chance, row.gain) == approx((1, 3))


def test_a_header_of_numbers_is_not_taken_for_an_action(tmp_path):
    (file := tmp_path / "gains.csv").write_text("10,2,1\n3,0,0\n0,1,0\n")

    def study(**layout):
        return study_of("s", [10, 2, 1], data={"g": {"file": file, **layout}})

    with pytest.raises(lg.InputError, match="header = true"):
        lg.guess(study(), gain="g")
    assert guessed(study(header=False), gain="g").gain == approx(13 / 3)
    file.write_text("action,10,2,1\na,3,0,0\nb,0,1,0\n")
    assert guessed(study(header=True), gain="g").gain == approx(4 / 3)


def test_large_whole_numbers_are_not_near_each_other():
    assert guessed(study_of("1", 10**15 + np.arange(4)), within=0).chance == approx(0.25)


def test_a_truth_far_likelier_than_the_prior_thinks_needs_a_steep_tilt():
    row = guessed(pixels("1", 200, truth="bernoulli(0.001)", prior="bernoulli(0.3)"))
    patterns = np.array([float(math.comb(200, ones)) for ones in range(201)])
    ranks = np.cumsum(patterns) - (patterns - 1) / 2
    assert agrees(row, {"guesses": stats.binom.pmf(range(201), 200, 0.001) @ ranks})
    assert row.stderr["guesses"] < row.guesses / 10


def test_a_long_pattern_that_is_read_once():
    once = {"x": {"value": "bernoulli(0.1 + 0.8 * v)", "scope": "item"}}
    row = guessed(pixels(once, 30), measurements=2)
    assert (row.chance, row.chance_before) == approx((0.9**30, 0.5**30))


@pytest.mark.parametrize("within", [None, 1])
@pytest.mark.parametrize("noise", [60, 333])
def test_a_fixed_truth_that_few_readings_point_to(noise, within):
    row = guessed(study_of(f"normal(s, {noise})", range(2000), 987, "uniform()"), within=within)
    assert agrees(row, {"chance": 2 * stats.norm.cdf((0.5 + (within or 0)) / noise) - 1}, 1e-6)
    assert row.stderr["chance"] < row.chance / 10
