"""A wide hidden count, summed in bands and strides, against the sum over all of its values."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from studies import assessed, learnt, study_of

from leakgauge.inference.grid.bands import Bands

RATES, H = np.array([2500.0, 2600, 2750, 5000, 5100]), np.arange(1900.0, 5900)
HIDDEN = stats.poisson.pmf(H, RATES[:, None])


@pytest.fixture
def banded(monkeypatch):
    """The bands that score readings."""
    found, plain = set(), Bands.log_density
    monkeypatch.setattr(Bands, "log_density", lambda *own: found.add(own[0]) or plain(*own))
    return found


def behind(shown, **protocol):
    outputs = {"h": "poisson(s)", "x": shown}
    return study_of(outputs, RATES, protocol={"reveal": "x", **protocol})


@pytest.mark.parametrize(
    ("shown", "law", "is_strided"),
    [
        ("binomial(h, 1 / (1 + h / 2e4))", stats.binom(H, 1 / (1 + H / 2e4)), True),
        ("binomial(h, exp(-h / 3000))", stats.binom(H, np.exp(-H / 3000)), True),
        ("binomial(h, 1 - min(h, 2620) / 2e4)", stats.binom(H, 1 - H.clip(0, 2620) / 2e4), True),
        (
            "binomial(h, 0.9999 - (h == 2601) / 50)",
            stats.binom(H, 0.9999 - (H == 2601) / 50),
            False,
        ),
        ("binomial(h, 0.98 - h % 2 / 100)", stats.binom(H, 0.98 - H % 2 / 100), False),
    ],
)
def test_a_count_behind_a_count(banded, shown, law, is_strided):
    x = np.arange(law.ppf(1e-13).min(), law.isf(1e-13).max() + 1)
    # Only the states near each reading are scored, to keep the test quick.
    rows, columns = np.nonzero(np.abs(x - law.mean()[:, None]) < 9 * law.std()[:, None] + 9)
    given = np.zeros((len(H), len(x)))
    given[rows, columns] = law.dist.pmf(x[columns], *(arg[rows] for arg in law.args))
    row = assessed(behind(shown), method="exact")
    assert row.total == approx(learnt(HIDDEN @ given), abs=1e-8)
    (bands,) = banded
    assert (np.median(bands._strides) > 1) == is_strided


@pytest.mark.parametrize("sd", [0.4, 30])
def test_a_normal_reading_behind_a_count(banded, sd):
    x = np.arange(1900, 5900, step := sd / 2)
    near = np.rint(x).astype(int) - 1900 + np.arange(-int(9 * sd) - 1, int(9 * sd) + 2)[:, None]
    near = near.clip(0, len(H) - 1)
    channel = (HIDDEN[:, near] * stats.norm.pdf(x, H[near], sd)).sum(axis=1) * step
    row = assessed(behind(f"normal(h, {sd})"), method="exact")
    assert banded
    assert row.total == approx(learnt(channel), abs=1e-7)


def test_a_reading_that_the_inspector_finds_very_rare(banded):
    rates, x = np.array([3e4, 3.02e4]), np.arange(2.88e4, 3.2e4, 40)
    h = np.arange(2e4, 4e4)

    def logs(shift):
        terms = stats.poisson.logpmf(h, rates[:, None, None])
        return special.logsumexp(terms + stats.norm.logpdf(x[:, None], h + shift, 20), axis=2)

    protocol = {"reveal": "x", "assumed": {"x": "normal(h + 5000, 20)"}}
    study = study_of({"h": "poisson(s)", "x": "normal(h, 20)"}, rates, protocol=protocol)
    true, assumed = logs(0), logs(5000)
    mismatch = (20 * np.exp(true) * (true - assumed)).sum()
    assert assessed(study, method="exact").mismatch == approx(mismatch, rel=1e-8)
    assert len(banded) == 2
