"""Many continuous readings with no sufficient sum: interpolated, or drawn on a quadrature."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from studies import assessed, only, study_of

import leakgauge as lg
from leakgauge.inference.grid.evidence import Sequences
from leakgauge.inference.grid.factors import Factor

VALUES, KEYS = np.linspace(0, 3, 12), np.arange(24) / 4
TRUE_KEYS = special.softmax(-((KEYS - 3) ** 2))


def keyed(reading="normal(s + k, 0.5)", prior="uniform()", **top):
    key = lg.Variable(
        values=KEYS, truth="weights(exp(-(k - 3) ** 2))", prior=prior, scope="measurement"
    )
    return study_of(reading, VALUES, protocol={"variables": {"k": key}}, **top)


def logs_of(x, keys, family=stats.norm):
    """[secrets, readings]"""
    terms = family.logpdf(np.ravel(x), (VALUES[:, None] + KEYS)[..., None], 0.5)
    return special.logsumexp(terms, axis=1, b=keys[:, None])


@pytest.mark.parametrize(("name", "family"), [("normal", stats.norm), ("laplace", stats.laplace)])
def test_interpolated_scores_are_those_of_each_reading(monkeypatch, name, family):
    seen, plain = [], Sequences._interpolated
    monkeypatch.setattr(Sequences, "_interpolated", lambda *own: seen.append(own) or plain(*own))
    assessed(keyed(f"{name}(s + k, 0.5)"), measurements=30, tolerance=1, method="monte-carlo")
    x = np.random.default_rng(0).uniform(-3, 12, (7, 30, 1))
    x[[1, 1, 4], [0, 7, 3], 0] = -60, 90, 300  # in no panel
    for likelihood, keys in enumerate([TRUE_KEYS, np.full(24, 1 / 24)]):
        found = Sequences(seen[0][0].instruments, {"x": x}).score(likelihood, False)
        assert found == approx(logs_of(x, keys, family).reshape(12, 7, 30).sum(axis=2), abs=1e-7)


@pytest.mark.parametrize("n", [40, 3000])
def test_draws_on_nodes_agree_with_plain_ones(monkeypatch, n):
    used, plain = [], Factor.draw
    monkeypatch.setattr(Factor, "draw", lambda *own: used.append(own[0].nodes) or plain(*own))
    row = assessed(keyed(), measurements=n, tolerance=0.02)
    assert all(used)
    x = np.arange(-6, 15, 0.01)
    true, assumed = logs_of(x, TRUE_KEYS), logs_of(x, np.full(24, 1 / 24))
    each = 0.01 * (np.exp(true) * (true - assumed)).sum() / 12
    assert abs(row.mismatch - n * each) < 4 * row.stderr["mismatch"]
    rng, secrets = np.random.default_rng(1), np.arange(1200) % 12
    counts = rng.multinomial(n, special.softmax(true, axis=1)[secrets])
    gains = special.log_softmax(counts @ assumed.T, axis=1)[np.arange(1200), secrets] + np.log(12)
    assert abs(row.total - gains.mean()) < 4 * np.hypot(row.stderr["total"], stats.sem(gains))


def test_budget_skips_ranges_in_which_only_the_mismatch_grows():
    result = lg.budget(keyed(), limit=2.4, max=500)
    ((counts, totals),) = result.curves.values()
    assert only(result).max_measurements is None
    assert totals.max() < 2.4
    assert len(counts) < 16
    assert only(result).total == assessed(keyed(), measurements=500, tolerance=1).total
