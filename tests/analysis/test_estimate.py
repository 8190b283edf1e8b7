"""`estimate`, on samples from channels whose leak is known."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import assessed, only, study_of

import leakgauge as lg


def estimated(secrets, observed, **options):
    columns = observed if isinstance(observed, dict) else {"x": observed}
    return only(lg.estimate({"s": secrets, **columns}, secret="s", unit="nats", **options))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_normal_channel_gives_its_leak_and_its_bayes_risk(rng):
    secrets = rng.integers(2, size=2000)
    row = estimated(secrets, rng.normal(2 * secrets, 1))
    exact = assessed(study_of("normal(2 * s, 1)")).natural
    assert row.estimate == approx(exact, abs=3 * row.stderr["estimate"])
    assert 0.8 * exact < row.lower_bound < exact
    assert (row.bayes_risk, row.guess_risk) == approx((stats.norm.cdf(-1), 0.5), abs=0.03)
    assert row.p_value < 1e-6


def test_no_leak_is_invented_from_many_distinct_readings(rng):
    row = estimated(rng.integers(2, size=600), rng.integers(10**6, size=600))
    assert (row.lower_bound, row.estimate) == approx((0, 0), abs=0.01)
    assert row.p_value > 0.05
    assert "does not prove" in row.warnings[0]


def test_a_leak_that_no_single_column_shows(rng):
    label, number = rng.choice(["up", "down"], 800), rng.normal(size=800)
    row = estimated((label == "up") ^ (number > 0), {"label": label, "number": number})
    assert row.lower_bound > 0.8 * np.log(2)
    assert row.model != "linear"


def test_units_and_the_order_of_the_rows_do_not_matter(rng):
    secrets, order = rng.integers(3, size=300), rng.permutation(300)
    readings = rng.normal(secrets[:, None], 1, (300, 2))
    first = estimated(secrets, readings)
    second = estimated(secrets[order], readings[order] * [1e-9, 1000] + [0, 273], jobs=1)
    assert second.estimate == approx(first.estimate, abs=1e-4)


def test_a_numeric_secret_in_bins_and_a_plot(rng):
    secrets = rng.random(600)
    result = lg.estimate({"s": secrets, "x": np.exp(secrets)}, secret="s", bins=4)
    assert only(result).estimate == approx(2, abs=0.05)
    assert "bits" in result.plot().axes[0].get_ylabel()


def test_secrets_seen_once_do_not_break_it(rng):
    secrets = np.r_[rng.integers(2, size=300), 2:12]
    row = estimated(secrets, secrets + rng.normal(0, 0.1, 310))
    assert 0.4 < row.lower_bound < stats.entropy(np.bincount(secrets))
    assert "10 values" in row.warnings[-1]


@pytest.mark.parametrize(
    ("secrets", "words"),
    [
        ([0, 1] * 5, "too few rows"),
        ([7] * 50, "single value"),
        ([f"k{n}" for n in range(50)], "Group"),
    ],
)
def test_samples_that_cannot_show_a_leak_are_refused(secrets, words):
    with pytest.raises(lg.InputError, match=words):
        estimated(secrets, range(len(secrets)))


def test_copied_rows_and_row_numbers_get_a_warning(rng):
    secrets, readings = np.repeat([0, 1], 20), rng.random(40)
    assert "2 times" in estimated(np.tile(secrets, 2), np.tile(readings, 2)).warnings[0]
    assert "row number" in estimated(secrets, np.arange(40)).warnings[0]


def test_time_stamps_too_long_for_a_float_keep_their_leak(rng):
    secrets = rng.integers(2, size=200)
    assert (
        estimated(secrets, 17 * 10**17 + 20 * secrets + rng.integers(10, size=200)).estimate > 0.6
    )


def tables(rng):
    secrets = np.arange(64) % 2
    yield secrets, [rng.normal(secrets * gap, 1) for gap in (1, 0, 0.5, 0, 0, 0, 1, 0)]
    yield secrets, [rng.choice(["a", "b", "c"], 64), secrets + rng.poisson(1, 64), 0 * secrets]
    # Columns that hold the same values for each secret differ only in how they go together.
    shares = [rng.permutation(np.arange(32) % 3) for _ in range(3)]
    yield np.repeat([0, 1], 32), [np.r_[s, rng.permutation(s)] for s in (*shares, shares[0])]
    yield secrets, [reading := rng.normal(secrets, 1), np.exp(reading), reading]


@pytest.mark.long
def test_no_order_or_name_of_the_columns_changes_a_digit(rng):
    for secrets, columns in tables(rng):
        found = []
        for _ in range(3):
            rows, names = rng.permutation(64), rng.permutation(list("abcdefgh"))
            moved = {names[c]: columns[c][rows] for c in rng.permutation(len(columns))}
            row = estimated(secrets[rows], moved, jobs=1)
            by_column = [(row.shown_alone[n], row.hidden_alone[n]) for n in names[: len(columns)]]
            numbers = row.estimate, row.lower_bound, row.p_value, row.bayes_risk, row.guesses
            found.append((numbers, by_column, row.model, row.stderr["estimate"]))
        assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("counts", "noise_columns"), [((30, 30), 1), ((15, 15), 0), ((52, 8), 5), ((15,) * 4, 30)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_clear_gap_is_found_in_few_rows(counts, noise_columns, seed):
    rng = np.random.default_rng(seed)
    secrets = rng.permutation(np.repeat(range(len(counts)), counts))
    readings = rng.normal(size=(len(secrets), 1 + noise_columns))
    readings[:, 0] += 3 * (secrets % 2)
    row = estimated(secrets, readings, seed=seed, jobs=1)
    assert row.p_value < 1e-3
    assert 0 < row.lower_bound <= row.estimate
    assert "This is a lower bound" in row.warnings[0]


def test_the_p_value_the_bound_and_the_warnings_agree(rng):
    secrets, noise, verdicts = rng.permutation(40) % 2, rng.normal(size=40), set()
    for gap in np.linspace(0.4, 1.8, 6):
        row = estimated(secrets, noise + gap * secrets, jobs=1)
        verdicts.add(found := row.p_value < 0.05)
        assert found == (0 < row.lower_bound <= row.estimate) == ("No leak" not in row.warnings[0])
    assert verdicts == {True, False}


def test_sorted_rows_get_a_warning_for_labels_and_for_bins(rng):
    drift = np.linspace(0, 5, 40) + rng.normal(size=40)
    assert "sorted" in estimated(np.repeat(["z", "a"], 20), drift).warnings[0]
    assert "sorted" in " ".join(estimated(np.linspace(9, 1, 40), drift, bins=3).warnings)
