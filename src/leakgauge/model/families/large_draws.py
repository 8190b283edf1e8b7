"""Draws of counts that stay right up to 4.5e15.

NumPy's rejection tests subtract logarithms as large as the count, so they lose their digits, and
by 1e15 the variance is wrong. From `_LARGE` on, a Normal draw with the right skew takes over: its
probabilities are off by about 1 / variance.
"""

import numpy as np

from leakgauge.numerics import Floats, Rng, Values

_LARGE = 1e9


def _skewed(rng: Rng, mean: Floats, variance: Floats, third_over_second: Floats | float) -> Floats:
    """The Cornish-Fisher expansion, from the first three cumulants."""
    z, whole = rng.standard_normal(mean.shape), np.floor(mean)
    skew = third_over_second * (z * z - 1) / 6
    return whole + np.rint(mean - whole + np.sqrt(variance) * z + skew)


def poisson(rng: Rng, rates: Floats) -> Values:
    if not (large := rates > _LARGE).any():
        return rng.poisson(rates)
    return np.where(large, _skewed(rng, rates, rates, 1.0), rng.poisson(np.where(large, 0, rates)))


def binomial(rng: Rng, trials: Floats, p: Floats) -> Values:
    if not (large := trials > _LARGE).any():
        return rng.binomial(trials.astype(np.int64), p)
    # The rarer side, in two thinnings. The first leaves so many that it is nearly Normal.
    rarer = np.minimum(p, 1 - p)
    first = np.maximum(rarer, 0.1 * _LARGE / np.maximum(trials, _LARGE))
    left = _skewed(rng, trials * first, trials * first * (1 - first), 1 - 2 * first)
    whole = np.where(large, left, trials)
    drawn = rng.binomial(whole.astype(np.int64), np.where(large, rarer / first, rarer))
    return np.where(p > 0.5, trials - drawn, drawn)


def multinomial(rng: Rng, trials: Floats, p: Floats) -> Values:
    """`p` is [rows, entries]. NumPy would give the last entry all that rounding leaves over."""
    if trials.max() <= _LARGE / 1000:
        return rng.multinomial(trials.astype(np.int64), p)
    if p.shape[1] == 1:
        return trials[:, None]
    halves = np.array_split(p, 2, axis=1)
    left, right = (half.sum(axis=1) for half in halves)
    total = np.maximum(left + right, 1e-300)
    fewer = binomial(rng, trials, np.minimum(left, right) / total)
    counts = np.where(left < right, [fewer, trials - fewer], [trials - fewer, fewer])
    shares = (h / np.maximum(h.sum(axis=1, keepdims=True), 1e-300) for h in halves)
    return np.hstack([multinomial(rng, n, share) for n, share in zip(counts, shares, strict=True)])


def gamma(rng: Rng, shape: Floats, mean: Floats) -> Floats:
    """A large shape takes Wilson and Hilferty's cube of a Normal draw."""
    drawn = rng.gamma(shape, mean / shape)
    if not (large := shape > _LARGE).any():
        return drawn
    spread = 1 / (3 * np.sqrt(shape))
    root = 1 + spread * (rng.standard_normal(shape.shape) - spread)
    return np.where(large, mean * root**3, drawn)
