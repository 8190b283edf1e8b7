"""`estimate` with a continuous secret, or one of several columns."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from studies import only

import leakgauge as lg
from leakgauge.learners.mixture import Mixture


def estimated(secret="s", bins=None, **columns):
    return only(lg.estimate(columns, secret=secret, bins=bins, unit="nats", jobs=1))


def normals(rho, shape, seed=0):
    s, noise = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape)))
    return s, rho * s + math.sqrt(1 - rho**2) * noise


def is_near(row, truth):
    error = row.stderr["estimate"]
    return abs(row.estimate - truth) < 2.5 * error and truth - 6 * error < row.lower_bound < truth


@pytest.mark.parametrize(("rho", "truth"), [(0.75, 0.413339), (-0.99, 1.958518)])
def test_normals_share_their_closed_form(rho, truth):
    s, x = normals(rho, 3000)
    row = estimated(s=s, x=x)
    assert is_near(row, truth)
    assert row.stderr["estimate"] < 0.03
    assert (row.bayes_risk, row.guess_risk, row.guesses, row.guesses_before) == (None,) * 4
    assert "null" in row.warnings[-1]
    assert "wide" not in " ".join(row.warnings)


def test_no_unit_rescaling_or_order_changes_a_digit():
    (s, x), (t, _), rows = normals(0.75, 300), normals(0, 300, 1), np.arange(300)[::-1]
    first = estimated(["s", "t"], s=s, t=t, x=x)
    second = estimated("t,s", s=1e-200 * s[rows], t=t[rows] ** 3, x=np.exp(20 * x[rows]))
    assert 0.2 < first.estimate == second.estimate
    assert (first.secret, second.secret) == ("s, t", "t, s")


def test_a_leak_with_no_correlation_and_two_likely_secrets():
    s, x = normals(0.9, 1500)
    truth = -math.log(0.19) / 2
    # |s| and its sign are independent, so x with a random sign teaches what it does about |s|.
    grid = np.linspace(-8, 8, 1601)
    odds = 2 * 0.9 * np.outer(grid, grid) / 0.19
    joint = stats.multivariate_normal(cov=[[1, 0.9], [0.9, 1]]).pdf(
        np.dstack(np.meshgrid(grid, grid))
    )
    of_sign = math.log(2) - (joint * np.logaddexp(0, -odds)).sum() * 1e-4
    assert is_near(estimated(s=s, x=np.abs(x)), truth - of_sign)


def test_an_atom_keeps_its_leak():
    s, _ = normals(0, 3000)
    row = estimated(s=np.where(np.abs(s) < 0.6745, 0, s), x=np.abs(s) < 0.6745)
    assert row.estimate == approx(math.log(2), abs=0.02)


def test_rounding_loses_nothing_in_any_units():
    s, x = normals(0.75, 700)
    fine, codes = estimated(s=s.round(2), x=x), estimated(s=(100 * s).round(), x=x)
    assert is_near(fine, 0.413339)
    assert fine.guesses == codes.guesses < fine.guesses_before
    assert codes.estimate == approx(fine.estimate)


def test_a_vector_adds_its_entries_up():
    s, x = normals(0.75, (1500, 2))
    row = estimated(s=s, x=x)
    assert row.secret == "s[0], s[1]"
    assert is_near(row, 2 * 0.413339)
    for key in ("x[0]", "x[1]"):
        error = row.stderr[f"shown_alone.{key}"]
        assert row.shown_alone[key] == row.hidden_alone["x[1]" if key == "x[0]" else "x[0]"]
        assert row.shown_alone[key] == approx(0.413339, abs=3 * error)


def test_a_label_and_a_number_that_leak_only_together():
    (s, x), signs = normals(0.75, 1500), np.sign(normals(0, 1500, 1)[0])
    columns = {"s": s, "side": np.where(signs > 0, "up", "down"), "x": signs * x}
    assert is_near(estimated(["s", "side"], **columns), 0.413339)
    cut = estimated("s:side", bins=2, **columns)
    agree = 0.5 + math.asin(0.75) / math.pi
    assert cut.bayes_risk == approx(1 - agree / 2, abs=0.04)
    assert cut.guesses_before == approx(2.5, abs=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_columns_of_the_secret_that_go_together_invent_no_leak(seed):
    (s, t), (x, _) = normals(0.99, 300, seed), normals(0, 300, seed + 10)
    row = estimated("s,t", s=s, t=np.sin(3 * t), x=x)
    assert (row.lower_bound, row.estimate) == (0, approx(0, abs=0.02))


def test_a_secret_that_is_shown_outright_meets_the_ceiling():
    s, _ = normals(0, 200)
    row = estimated(s=s, x=-s)
    assert 3 < row.estimate <= math.log(200)
    assert "can pass 5.30 nats" in " ".join(row.warnings)


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        ("s,same", "'same': has a single value"),
        ("s,name", "'name': has 40 values in 40 rows"),
        ("gappy", "row 40, column 'gappy': 'NA' is no number"),
        ("same:s", "secret: 'same:s' runs backwards"),
        ("many", "65 columns"),
        ([], "is missing"),
    ],
)
def test_secrets_that_cannot_be_learnt_are_refused(secret, words):
    s, x = normals(0, 40)
    columns = {"s": s, "same": 0 * s, "name": [f"run{n}" for n in range(40)], "x": x}
    columns |= {"gappy": [*s[1:], "NA"], "many": normals(0, (40, 65))[0]}
    with pytest.raises(lg.InputError, match=words):
        lg.estimate(columns, secret=secret, observed="x")


def test_a_name_with_a_comma_is_one_column():
    bits = np.arange(40) % 2
    assert estimated("a,b:c", **{"a,b:c": bits, "a": bits}).guess_risk == 0.5


def test_one_component_is_the_regression_of_the_observation_on_the_secret():
    points = np.transpose(normals(0.6, 50))
    own, every, _ = Mixture.fitted(points, 1).likelihoods(points[:, 1:], points[:, :1])
    line = stats.linregress(*points.T)
    means = line.intercept + line.slope * points[:, 0]
    wanted = stats.norm.pdf(points[:, 1:], means, (points[:, 1] - means).std())
    assert own / every == approx(wanted.diagonal() / wanted.sum(axis=1), rel=1e-4)
