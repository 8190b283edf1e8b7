"""Each family's draws against its distribution, over the whole range of its arguments."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, says, study_of, within_error

from leakgauge.model.families import FAMILIES
from leakgauge.model.families.inversion import inversion_for

COUNT = 200_000


def drawn(name, *args):
    spread = np.broadcast_arrays(*(np.tile(np.array(arg, float), (COUNT, 1)) for arg in args))
    return FAMILIES[name].draw(np.random.default_rng(1), tuple(spread))


def check_moments(x, mean, variance):
    z = (x - mean) / variance**0.5
    assert abs(z.mean()) < 4.5 / COUNT**0.5
    assert abs(np.mean(z**2) - 1) < 4.5 * np.std(z**2) / COUNT**0.5
    if variance > 1e8 and abs(stats.skew(z)) < 0.05:
        return stats.kstest(z, "norm").pvalue
    return 1


@pytest.mark.parametrize("rate", [1e-3, 7.3, 96, 1e4, 1e9, 1.1e9, 1e13, 1e15, 4.5e15])
def test_poisson(rate):
    assert check_moments(drawn("poisson", rate)[:, 0], rate, rate) > 1e-4


@pytest.mark.parametrize("trials", [30, 1e6, 1e9, 2e9, 1e13, 4.5e15])
@pytest.mark.parametrize("mean", [0.01, 3, 25, 1e5, 1e9, 1e12, "half", "nearly all"])
def test_binomial(trials, mean):
    p = {"half": 0.5, "nearly all": 1 - 2**-48 * (4.5e15 // trials // 8 + 1)}.get(mean) or min(
        mean / trials, 0.9
    )
    x = drawn("binomial", trials, p)[:, 0]
    rarer, chance = (x, p) if p < 0.5 else (trials - x, 1 - p)
    assert check_moments(rarer, trials * chance, trials * p * (1 - p)) > 1e-4


@pytest.mark.parametrize("mean", [2, 1e7, 1e12, 4e15])
@pytest.mark.parametrize("r", [1e-2, 3, 1e7, 1e15, 1e100])
def test_negative_binomial(mean, r):
    assert check_moments(drawn("negative_binomial", mean, r)[:, 0], mean, mean + mean**2 / r) > 1e-4


@pytest.mark.parametrize("trials", [50, 1e7, 4e15])
def test_multinomial(trials):
    p = np.array([0.3, 2 / trials, 0.1, 0.6 - 2 / trials, 0])
    x = drawn("multinomial", trials, p)
    assert (x.sum(axis=1) == trials).all()
    assert not x[:, -1].any()
    for column, chance in zip(x.T[:-1], p[:-1], strict=True):
        assert check_moments(column, trials * chance, trials * chance * (1 - chance)) > 1e-4


@pytest.mark.parametrize(("center", "epsilon"), [(0, 5), (4e15, 0.5), (-3, 1e-9), (0, 1e-60)])
def test_discrete_laplace(center, epsilon):
    x = drawn("discrete_laplace", center, epsilon)[:, 0]
    assert np.mean((x - center) ** 2) == approx(0.5 / np.sinh(epsilon / 2) ** 2, rel=0.1)


@pytest.mark.parametrize(
    "output",
    [
        "poisson(4e15 + s * 2 * sqrt(4e15))",
        "binomial(4e15, 0.5 + s / sqrt(4e15))",
        "negative_binomial(2e15 + s * 2 * sqrt(4e15), 2e15)",
        "multinomial(4e15, [0.5 + s / sqrt(4e15), 0.5 - s / sqrt(4e15)])",
        "normal(1e99 * (1 + 2 * s), 1e99)",
        "normal(2e-100 * s, 1e-100)",
    ],
)
def test_huge_counts_leak_as_two_normals_do(output):
    row = assessed(study_of(output), method="monte-carlo", tolerance=0.001)
    assert within_error(row, assessed(study_of("normal(2 * s, 1)")).total)


@pytest.mark.parametrize(
    ("output", "n"), [("normal(1e16 + 2 * s, 1)", 1), ("normal(1e13 + s / 4, 125)", 10**6)]
)
def test_noise_that_floating_point_blurs_is_in_the_error(output, n):
    row = assessed(study_of(output), measurements=n)
    assert within_error(row, assessed(study_of("normal(2 * s, 1)")).total)
    assert says(row, "Subtract a constant")


def test_a_reading_with_next_to_no_noise_is_no_fault():
    row = assessed(study_of("normal(1 + s, 1e-20)"))
    assert (row.total, row.warnings) == (approx(np.log(2)), ())
    assert row.stderr["total"] < 1e-3


@pytest.mark.parametrize(
    ("name", "args", "law"),
    [
        ("poisson", [[0, 1e-4, 3.3, 900]], stats.poisson),
        ("binomial", [[1, 40, 40, 5000], [0.3, 1, 0.999, 0.2]], stats.binom),
        ("negative_binomial", [[2, 50], [0.7, 9]], lambda m, r: stats.nbinom(r, r / (r + m))),
    ],
)
def test_draws_from_a_table(name, args, law):
    table = inversion_for(FAMILIES[name], tuple(np.array([arg], float) for arg in args), COUNT)
    for x, *own in zip(table.draw(np.random.default_rng(1), 5 * COUNT).T, *args, strict=True):
        counts = np.bincount(x.astype(int))
        expected = len(x) * law(*own).pmf(np.arange(len(counts)))
        assert stats.poisson.cdf(counts, expected).min() > 1e-6
        assert stats.poisson.sf(counts - 1, expected).min() > 1e-6
        assert law(*own).sf(x.max()) < 15 / len(x)


@pytest.mark.parametrize(
    ("name", "law", "one", "other"),
    [("poisson", stats.poisson.pmf, [3], [7.5]), ("normal", stats.norm.pdf, [40, 2], [43, 5])],
)
def test_bhattacharyyas_distance_is_that_of_a_sum(name, law, one, other):
    x = np.arange(100)
    found = FAMILIES[name].bhattacharyya(*(tuple(np.array(args, float)) for args in (one, other)))
    assert found == approx(-np.log(np.sqrt(law(x, *one) * law(x, *other)).sum()))
