"""Poisson draws for blocks of spectra, several times faster than NumPy's and as exact.

A rate is split into a multiple of 1/8 and a remainder. The first part is drawn by inverting a
tabulated distribution, mostly with one look-up. The remainder is a thinned Poisson process.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, ndtr

from leakgauge.model.families import large_draws
from leakgauge.model.families.masses import poisson_log_mass
from leakgauge.numerics import Floats, Rng, Values

_STEPS = 8
_TOP = 96
_COUNTS = 208
"""Under 1e-22 of the mass lies above this count, at any rate below `_TOP`."""
_BITS = 10
_SINGLE_RATES = 2048
"""Below this, the rounding of float32 leaves few counts in doubt."""


@cache
def _tables() -> tuple[Floats, NDArray[np.uint8]]:
    """The distributions end to end; and the count for each slice of chance, or 255 if several."""
    levels, slices = np.arange(_TOP * _STEPS), 2**_BITS
    masses = np.exp(poisson_log_mass(np.arange(float(_COUNTS)), levels[:, None] / _STEPS))
    cumulative = np.minimum(np.cumsum(masses, axis=1), 1)
    cumulative[:, -1] = 1
    ends = np.ceil(cumulative * slices).astype(int)
    counts = np.tile(np.arange(_COUNTS, dtype=np.uint8), len(levels))
    quick = np.repeat(counts, np.diff(ends, axis=1, prepend=0).ravel())
    level, count = np.nonzero((ends > cumulative * slices) & (cumulative < 1))
    quick[level * slices + ends[level, count] - 1] = 255
    return (cumulative + levels[:, None]).ravel(), quick


def draw_poisson(rng: Rng, rates: Floats) -> Values:
    if rates.size < 4096 or np.median(rates[0]) >= _TOP:
        return large_draws.poisson(rng, rates)
    cumulative, quick = _tables()
    scaled = rates.ravel() * _STEPS
    large = np.flatnonzero(scaled >= _TOP * _STEPS)
    scaled[large] = 0
    keys = scaled.astype(np.int32) << _BITS
    keys |= rng.integers(0, 2**16, len(keys), np.uint16) >> (16 - _BITS)
    counts = quick.take(keys)
    unsure = np.flatnonzero(counts == 255)
    points = (keys[unsure] + rng.random(len(unsure))) / 2**_BITS
    counts[unsure] = np.searchsorted(cumulative, points, side="right") % _COUNTS
    counts = counts.astype(float)
    events = rng.integers(0, len(keys), rng.poisson(len(keys) / _STEPS))
    kept = rng.random(len(events)) + (keys[events] >> _BITS) < scaled[events]
    np.add.at(counts, events, 1.0 * kept)
    counts[large] = large_draws.poisson(rng, rates.flat[large])
    return counts.reshape(rates.shape)


def poisson_quantile(z: Floats, rates: Floats) -> Floats:
    """The count at each standard Normal number, exactly.

    Three terms of the Cornish-Fisher series are off by under (3 + z^4) / (100 rate), and their
    rounding. Where a whole number lies so near, the distribution function decides.
    """
    shape, z, rates = z.shape, z.ravel(), rates.ravel()
    kind = np.float32 if (top := rates.max()) < _SINGLE_RATES else np.float64
    rough: Values = z.astype(kind)
    mean: Values = (rates + 1e-30).astype(kind)
    sd, square = np.sqrt(mean), rough * rough
    guess = rough * (sd - (2 + square) / (72 * sd)) + (mean + (2 + square) / 6)
    error = (3 + square * square) / (100 * mean) + float(4 * np.finfo(kind).eps * (top + 64))
    low, high = np.floor(guess - error), np.floor(guess + error)
    counts, unsure = np.maximum(low, 0, dtype=float), np.flatnonzero(low != high)
    chance, rates = ndtr(z[unsure]), np.maximum(rates[unsure], 1e-30)
    low, high = counts[unsure], np.minimum(high[unsure], 2 * rates + 63)
    while len(unsure):
        middle = np.ceil((low + high) / 2).clip(min=1)
        reaches = chance > gammaincc(middle, rates)
        low, high = np.where(reaches, middle, low), np.where(reaches, high, middle - 1)
        counts[unsure], left = low, low < high
        unsure, chance, rates, low, high = (x[left] for x in (unsure, chance, rates, low, high))
    return np.asarray(counts).reshape(shape)
