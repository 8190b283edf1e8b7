"""Rounding, the user's own functions, and advice on what expressions lack."""

import math
import random
from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, learnt, only, says, study_of

import leakgauge as lg


@pytest.mark.parametrize(
    "rate",
    [
        "0.3 - 0.1 * s",
        "100.3 - 100 - 0.1 * s",
        "-0.1 * s + 0.3",
        "sqrt(0.3 - 0.1 * s) ** 2",
        "abs(0.1 * s - 0.3)",
    ],
)
def test_a_rate_that_rounding_moved_off_zero_is_zero(rate):
    study = study_of(f"poisson({rate})", range(4))
    channel = stats.poisson.pmf(np.arange(30), np.array([[0.3], [0.2], [0.1], [0]]))
    assert assessed(study).total == approx(learnt(channel))
    assert only(lg.observe(study, {"x": [1]}, actual={"s": 3})).learning == -math.inf


@pytest.mark.parametrize(
    ("output", "same_as"),
    [
        ("categorical([0.3 - 0.1 * s, 0.7 + 0.1 * s])", "bernoulli((3 - s) / 10)"),
        ("bernoulli(1 - sum([0.1, 0.2, 0.4] + s / 30))", "bernoulli((3 - s) / 10)"),
        ("poisson(-log(0.1 * (s + 1) * 3 / 1.2))", "poisson(log(4 / (s + 1)))"),
        ("0.3 - 0.1 * s >= 0 and 0.1 * s - 0.3 != 0", "s < 3"),
        ("4e15 + s - 4e15", "s"),
        ("1 + 1e-13 * s - 1 > 0", "s > 0"),
    ],
)
def test_other_residues_and_real_differences(output, same_as):
    totals = [assessed(study_of(text, range(4))).total for text in (output, same_as)]
    assert totals[0] == approx(totals[1])


def test_a_rate_that_is_really_negative_is_refused():
    with pytest.raises(lg.InputError, match="must be 0 or more"):
        lg.assess(study_of("poisson(0.3 - 0.100000001 * s)", range(4)))


def flipped(rng, chance, x):
    return np.where(rng.random(x.shape) < chance, 1 - x, x)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "make",
    [
        lambda rng: partial(flipped, rng, 0.1),
        lambda rng: partial(flipped, rng, 1e-4),
        lambda rng: lambda x: 1 - x if rng.random() < 0.1 else x,
        lambda rng: lambda x: np.where(x > 0, flipped(rng, 0.1, x), x),
        lambda rng: lambda x: 1e7 + flipped(rng, 0.1, x),
        lambda rng: lambda x: 1e-14 * flipped(rng, 0.1, x),
        lambda rng: lambda x: flipped(np.random.default_rng(0), 0.1, x),
    ],
)
def test_a_function_that_draws_noise_is_refused(make, seed):
    with pytest.raises(lg.InputError, match="Noise belongs in an output"):
        lg.assess(study_of("f(s)", functions={"f": make(np.random.default_rng(seed))}))


@pytest.mark.parametrize("rng", [np.random.default_rng(0), np.random, random.Random(0), random])
def test_noise_that_is_too_rare_to_see_is_pointed_out(rng):
    study = study_of("f(s)", functions={"f": lambda x: 1 - x if rng.random() < 1e-12 else x})
    assert says(assessed(study), "f() draws random numbers")


def test_a_function_that_keeps_random_constants_is_fine():
    rng = np.random.default_rng(0)
    table = rng.random(2)
    assert not assessed(study_of("f(s)", functions={"f": lambda x: table[x.astype(int)]})).warnings


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("tan(s)", "There are", "Did you mean"),
        ("weibull(s)", "There are", "Did you mean"),
        ("log10(s)", "log(x) / log(10)", "Did you mean"),
        ("Poisson(s)", "Did you mean 'poisson'", "There are"),
        ("sqtr(s)", "Did you mean 'sqrt'", "There are"),
        ("s & 1", "x % 2", "'and'"),
        ("(s & 1) == 1", "x % 2", "'and'"),
        ("s | 1", "max(a, b)", "'or'"),
        ("(s > 0) & (s < 2)", "'and'", "bit"),
        ("s > 0 | s < 2", "'or'", "bit"),
        ("s >> 1", "x // 2 ** k", "only arithmetic"),
        ("s ^ 1", "(a + b) % 2", "only arithmetic"),
    ],
)
def test_the_advice_fits_what_was_meant(text, wanted, unwanted):
    with pytest.raises(lg.InputError) as caught:
        study_of(text)
    assert wanted in caught.value.message
    assert unwanted not in caught.value.message


@pytest.mark.skipif(not hasattr(stats, "truncate"), reason="needs SciPy 1.15")
def test_a_transformed_scipy_distribution():
    values = np.linspace(0.1, 3, 30)
    pairs = [
        (stats.truncate(stats.Normal(), 0, 2.05), stats.truncnorm(0, 2.05)),
        (stats.exp(stats.Normal()), stats.lognorm(1)),
    ]
    for pair in pairs:
        new, old = (assessed(study_of("poisson(s)", values, truth)).total for truth in pair)
        assert new == approx(old)


def row_study(constant, output="poisson(t[s])", values=None, truth="uniform()"):
    return study_of(output, values or {"rows": "t"}, truth, "uniform()", constants={"t": constant})


@pytest.mark.parametrize("values", [None, [0, 1, 2]])
def test_a_row_number_is_a_label_and_no_distance(values):
    numbered = lg.simulate(row_study([1, 9, 3], values=values), cases=200)
    labelled = lg.simulate(row_study({"a": 1, "b": 9, "c": 3}), cases=200)
    row = only(numbered)
    assert (row.map_error_mean, row.span_mean) == (only(labelled).map_error_mean, None)
    assert says(row, "is a row number")
    seen = only(lg.observe(row_study([1, 9, 3], values=values), {"x": [9]}))
    assert (seen.map, seen.span) == (1, None)


@pytest.mark.parametrize(
    ("study", "is_doubtful"),
    [
        (row_study({10: 1, 20: 9, 50: 3}), False),
        (row_study([1, 9, 3], "poisson(t[s] + s)"), False),
        (row_study({1: 1, 2: 9, 3: 3}), True),
        (row_study([1, 9, 3], truth="binomial(2, 0.5)"), True),
    ],
)
def test_a_number_that_may_be_a_quantity_keeps_its_span(study, is_doubtful):
    row = only(lg.simulate(study, cases=50))
    assert row.span_mean > 0
    assert says(row, "only picks a row") == is_doubtful


def test_a_row_number_under_another_name():
    study = row_study([1, 9, 3], {"i": "s", "x": "poisson(t[i])"})
    assert only(lg.simulate(study, cases=50)).span_mean is None
