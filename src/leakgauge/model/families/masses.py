"""The log masses of counts, in forms that keep their digits."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, xlogy

from leakgauge.numerics import Floats, Values, quiet

FEW_TRIALS = 8
_STIRLING = (-1 / 1188, 1 / 1680, -1 / 1260, 1 / 360, -1 / 12)
_DEVIANCE = tuple(2 / odd for odd in range(17, 1, -2))


def log_ratio(a: Floats, b: Floats) -> Floats:
    """log(a / b), with all its digits when the two are close."""
    change = (a - b) / b
    logs = np.log1p(change)
    return logs if change.min() > -0.999 else np.where(change > -0.999, logs, np.log(a) - np.log(b))


def _horner(x: Floats, coefficients: Sequence[float]) -> Floats:
    """From the highest power down, in one array."""
    total = np.asarray(x * coefficients[0] + coefficients[1])
    for coefficient in coefficients[2:]:
        total *= x
        total += coefficient
    return total


def _log_mass_at_mean(x: Values) -> Floats:
    """log Poisson(x; x), by Stirling's series where the plain form would cancel."""
    inverse = 1 / x
    logs = _horner(inverse * inverse, _STIRLING)
    logs *= inverse
    logs -= 0.5 * np.log(2 * np.pi * x)
    if np.any(is_small := x < 16):
        small = np.asarray(x)[is_small]
        logs[is_small] = xlogy(small, small) - small - gammaln(small + 1)
    return logs


@quiet
def poisson_log_mass(x: Values, rate: Floats) -> Floats:
    """Loader's saddle-point form, which keeps its digits at any rate. `x` is real and >= 0."""
    gap = np.asarray(x - rate)
    v = np.asarray(gap / (x + rate))
    if (near := np.abs(v) < 0.1).all():
        return _log_mass_at_mean(x) - _near_deviance(x, gap, v)
    deviance: Floats = np.asarray(x * (np.log(x) - np.log(rate)) - gap)
    if not np.all(x):
        np.copyto(deviance, rate, where=x == 0)
    deviance[near] = _near_deviance(np.broadcast_to(x, near.shape)[near], gap[near], v[near])
    return _log_mass_at_mean(x) - deviance


def _near_deviance(x: Values, gap: Floats, v: Floats) -> Floats:
    square = v * v
    total = _horner(square, _DEVIANCE)
    total *= square
    total *= x
    total += gap
    total *= v
    return total


@quiet
def binomial_log_mass(hits: Values, misses: Floats, p: Floats, not_p: Floats) -> Floats:
    """Two Poisson counts given their sum. Taking `not_p` keeps its digits when p is near 1."""
    trials = hits + misses
    both = poisson_log_mass(hits, trials * p) + poisson_log_mass(misses, trials * not_p)
    return both - _log_mass_at_mean(trials)


@quiet
def few_trials_log_mass(hits: Values, misses: Floats, p: Floats) -> Floats:
    """The plain form is several times quicker, and loses nothing up to `FEW_TRIALS`."""
    orders = gammaln(hits + misses + 1) - gammaln(hits + 1) - gammaln(misses + 1)
    of_hits = np.where(hits > 0, hits * np.log(p), 0)
    return np.asarray(of_hits + np.where(misses > 0, misses * np.log1p(-p), 0) + orders)


@quiet
def log_tail_ratio(a: Floats, b: Floats | float, c: Floats, d: float, depth: int) -> Floats:
    """A tail over its first mass: log(1 + r(0) + r(0) r(1) + ...), for r(j) = (a + bj) / (c + dj).

    By Gauss's continued fraction, which takes few steps far from the mean, however large that is.
    """
    rest = np.ones(np.shape(c))
    for m in range(depth, 0, -1):
        low, middle = c + d * (m - 1), c + d * (2 * m - 1)
        rest = 1 - low / middle * (a + b * m) / (middle + d) / rest
        rest = 1 + m * (a * d - b * low) / (middle - d) / middle / rest
    return np.asarray(-np.log1p(-a / c / rest))
