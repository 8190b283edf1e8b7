"""The tests of ranks, and the check for rows that come in blocks."""

from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from leakgauge.learners.features import Features
from leakgauge.learners.order import comes_in_blocks
from leakgauge.learners.ranks import least_rank_p, least_split_p, no_leak_p


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rank_p(secrets, columns, rng):
    return no_leak_p(Features.of(list(columns)), secrets, rng)


def test_ranks_show_a_gap_in_spread_or_across_columns(rng):
    secrets, common = rng.permutation(60) % 2, rng.normal(0, 50, 60)
    assert rank_p(secrets, [rng.normal(0, 1 + 9 * secrets)], rng) < 1e-4
    assert rank_p(secrets, [common, common + rng.normal(3 * secrets, 1)], rng) < 1e-6


def test_the_test_of_ranks_is_the_f_test_on_normal_draws(rng):
    secrets, readings = np.arange(40) % 3, rng.random(40)
    draws = np.sort(np.random.default_rng(1).standard_normal(40))[readings.argsort().argsort()]
    wanted = stats.f_oneway(*(draws[secrets == s] for s in range(3))).pvalue
    assert least_rank_p(readings[None], secrets, np.random.default_rng(1)) == approx(wanted)


@pytest.mark.parametrize("rows", [(13, 14, 15), (11, 14, 15), (0, 1, 4), (2, 9, 12)])
def test_the_test_of_one_value_never_undercuts_a_count_of_all_splits(rows):
    sums = np.sum(list(combinations(range(16), 3)), axis=1)
    exact = 2 * min(np.mean(sums >= sum(rows)), np.mean(sums <= sum(rows)))
    found = least_split_p(np.arange(16.0)[None], np.isin(range(16), rows).astype(int))
    assert exact <= found <= (1.01 if rows == (13, 14, 15) else 20) * exact


@pytest.mark.parametrize("rate", [0.05, 1e6])
def test_the_test_of_ranks_is_valid_with_rare_secrets_and_ties(rng, rate):
    secrets = np.repeat([0, 1, 2], [27, 2, 1])
    found = [rank_p(rng.permutation(secrets), rng.poisson(rate, (2, 30)), rng) for _ in range(300)]
    for level in (0.01, 0.1):
        assert np.less(found, level).sum() <= stats.binom.ppf(0.999, 300, level)


@pytest.mark.parametrize(
    "secrets",
    [
        np.repeat([1, 0], 15),
        np.repeat([0, 1, 0, 1], 10),
        np.repeat([0, 1, 1, 0], 50),
        np.repeat([2, 0, 3, 1], [50, 5, 20, 9]),
        np.repeat([0, 1], [57, 3]),
        np.arange(2000) // 10 % 2,
        np.arange(60) // 2,
        np.r_[[0] * 100, np.arange(200) % 2],
    ],
)
def test_blocks_are_noticed_and_shuffled_rows_pass(secrets, rng):
    assert comes_in_blocks(secrets)
    assert sum(comes_in_blocks(rng.permutation(secrets)) for _ in range(300)) <= 2


@pytest.mark.parametrize("turns", [[0, 1], [0, 1, 1, 0], range(20), [0] * 9 + [1]])
@pytest.mark.parametrize("rows", [40, 10_000])
def test_values_that_take_turns_are_not_blocks(turns, rows):
    assert not comes_in_blocks(np.resize(turns, rows))
