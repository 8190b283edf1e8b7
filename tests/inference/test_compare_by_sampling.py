"""`compare` where no exact sum exists: on spectra, and behind a simulated channel."""

from functools import reduce

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from studies import learnt, only, study_of

import leakgauge as lg

TOLERANCE = 0.002
FALSE_ALARM = 0.05
TRUTH, PRIOR = np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.3, 0.5])
GENUINE, HOAX = np.array([1.0, 1.5, 2.0]), 2.6
ENERGIES = np.linspace(0, 1, 24)


def compared(outputs, n, protocol, **top):
    hoaxes = {"off the grid": {"s": HOAX}}
    study = study_of(outputs, GENUINE, TRUTH, list(PRIOR), protocol, hoaxes=hoaxes, **top)
    if "reveal" in protocol:  # the light must be simulated, and not merely sampled
        with pytest.raises(lg.InputError, match="its channel must be simulated"):
            lg.compare(study, measurements=n, method="exact")
    return only(lg.compare(study, measurements=n, false_alarm=FALSE_ALARM, tolerance=TOLERANCE))


def check(row, expected, own_error=0.0):
    """The rule's own false-alarm rate is 1 - completeness."""
    assert (row.method, row.false_alarm) == ("monte-carlo", FALSE_ALARM)
    for field, value in expected.items():
        assert 0 < row.stderr[field] <= (3 if field == "rule_ceiling" else 1) * TOLERANCE, field
        error = np.hypot(row.stderr[field], own_error)
        assert getattr(row, field) == approx(value, abs=4 * error), field


def from_one_count(channel, hoax, passes):
    """The fields, if all that the data tell is a count, and a higher one is more suspicious."""
    genuine = TRUTH @ channel
    assert (np.diff(np.log(hoax / genuine)) > 0).all()
    alarms, detections = (np.append(0, np.cumsum(x[::-1])) for x in (genuine, hoax))
    return {
        "leak": learnt(channel, TRUTH, PRIOR),
        "completeness": genuine[passes].sum(),
        "detection": hoax[~passes].sum(),
        "best_detection": np.interp(FALSE_ALARM, alarms, detections),
        "rule_ceiling": np.interp(genuine[~passes].sum(), alarms, detections),
    }


def test_a_spectrum_of_fixed_shape_tells_what_its_total_tells():
    n, shape, totals = 2, np.exp(-2 * np.linspace(0, 1, 64)) / 2.5, np.arange(150)
    row = compared("poisson(s * v)", n, {"accept": "sum(x) < 19.9"}, constants={"v": shape})
    rate = n * shape.sum()
    channel, hoax = (stats.poisson.pmf(totals, rate * s) for s in (GENUINE[:, None], HOAX))
    check(row, from_one_count(channel, hoax, totals / n < 19.9))


def test_spectra_of_differing_shapes_against_a_simulated_likelihood_ratio():
    """A line moves with s, and each item has a hidden gain. The total count tells nothing."""
    n, gains, draws, rng = 2, np.array([0.7, 1.3]), 400_000, np.random.default_rng(0)
    protocol = {
        "variables": {"gain": lg.Variable(values=gains, truth="uniform()", prior="uniform()")},
        "accept": "sum(x[14:24]) < 0.45 * sum(x) + 0.01",
    }
    output = "poisson(gain * (0.3 + 8 * normalize(exp(-((e - s / 4) / 0.2) ** 2))))"
    row = compared(output, n, protocol, constants={"e": ENERGIES})

    lines = np.exp(-(((ENERGIES - np.append(GENUINE, HOAX)[:, None] / 4) / 0.2) ** 2))
    rates = n * gains[:, None, None] * (0.3 + 8 * lines / lines.sum(axis=1, keepdims=True))

    def inspected(s):
        """The likelihoods [values and then the hoax, draws], and whether the rule passes."""
        counts = rng.poisson(rates[rng.integers(2, size=draws), s])
        logs = np.log(rates) @ counts.T - rates.sum(axis=2, keepdims=True)
        passes = counts[:, 14:].sum(axis=1) / n < 0.45 * counts.sum(axis=1) / n + 0.01
        return special.softmax(np.logaddexp(*logs), axis=0), passes

    s = rng.choice(3, draws, p=TRUTH)
    (genuine, passed), (fake, slipped) = inspected(s), inspected(3)
    usual, suspect = (x[3] / (TRUTH @ x[:3]) for x in (genuine, fake))
    learning = np.log(genuine[s, np.arange(draws)] / (PRIOR @ genuine[:3]))
    expected = {
        "leak": learning.mean(),
        "completeness": passed.mean(),
        "detection": 1 - slipped.mean(),
        "best_detection": np.mean(suspect > np.quantile(usual, 1 - FALSE_ALARM)),
    }
    check(row, expected, own_error=1 / draws**0.5)


@pytest.mark.parametrize("n", [1, 6])
def test_a_light_on_a_hidden_vector_against_the_noncentral_chi_square(n):
    shape, reds = np.array([0.3, 0.6, 0.9, 0.5]), np.arange(n + 1)
    outputs = {"h": "normal(s * v, 1)", "x": "sum(h ** 2) > 10"}
    row = compared(outputs, n, {"reveal": "x", "accept": "x < 0.4"}, constants={"v": shape})
    channel, hoax = (
        stats.binom.pmf(reds, n, stats.ncx2.sf(10, len(shape), s**2 * (shape @ shape)))
        for s in (GENUINE[:, None], HOAX)
    )
    check(row, from_one_count(channel, hoax, reds / n < 0.4))


def test_a_template_test_on_a_hidden_spectrum_against_a_convolution():
    template, counts, n = np.array([2, 5, 3, 1, 4, 2, 1, 1]), np.arange(80), 3
    outputs = {"h": "poisson(s * v)", "x": "sum(abs(h - v)) > 27"}
    row = compared(outputs, n, {"reveal": "x", "accept": "x < 0.4"}, constants={"v": template})

    def lights(s):
        gaps = (np.bincount(abs(counts - v), stats.poisson.pmf(counts, s * v)) for v in template)
        return stats.binom.pmf(np.arange(n + 1), n, reduce(np.convolve, gaps)[28:].sum())

    channel = np.array([lights(s) for s in GENUINE])
    check(row, from_one_count(channel, lights(HOAX), np.arange(n + 1) / n < 0.4))
