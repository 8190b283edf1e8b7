"""Score many continuous readings at once, by polynomials through one reading's log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from leakgauge.numerics import BLOCK, Floats, Ints, Mask, quiet, slices

NODES = 10
"""In each panel."""
_POINTS = -np.cos(np.pi * np.arange(NODES) / (NODES - 1))
_HALVINGS = 6
_ERROR, _RELATIVE_ERROR = 1e-9, 1e-13

Scorer = Callable[[Floats], Floats]
"""From readings to their log-likelihoods [inputs, readings]."""


@dataclass(frozen=True, eq=False)
class Interpolation:
    """The sum over an outcome's readings is a product with the sums of Chebyshev's polynomials in
    each panel. A reading that falls in no panel is left to be scored by itself."""

    lows: Floats
    highs: Floats
    coefficients: Floats
    """[inputs, degrees x panels]"""

    @staticmethod
    @quiet
    def of(score: Scorer, cuts: Floats, most: int) -> "Interpolation | None":
        """Panels are halved until their last coefficients vanish, while they number at `most`."""
        lows, highs, found = cuts[:-1], cuts[1:], []
        fitting = np.linalg.inv(chebyshev.chebvander(_POINTS, NODES - 1)).T
        for _ in range(_HALVINGS):
            if not len(lows) or (most := most - len(lows)) < 0:
                break
            x = lows[:, None] + (highs - lows)[:, None] * (_POINTS + 1) / 2
            logs = score(x.ravel()).reshape(-1, *x.shape)
            own, is_finite = logs @ fitting, np.isfinite(logs).all(axis=(0, 2))
            allowed = _ERROR + _RELATIVE_ERROR * np.abs(own[..., :1])
            fits = is_finite & (np.abs(own[..., -2:]) <= allowed).all(axis=(0, 2))
            found.append((lows[fits], highs[fits], own[:, fits].transpose(0, 2, 1)))
            lows, highs = lows[is_finite & ~fits], highs[is_finite & ~fits]
            middles = (lows + highs) / 2
            lows, highs = np.append(lows, middles), np.append(middles, highs)
        if most < 0 or not any(len(part[0]) for part in found):
            return None
        lows, highs, own = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
        order = np.argsort(lows)
        return Interpolation(lows[order], highs[order], own[..., order].reshape(len(own), -1))

    def terms(self, n: int) -> float:
        """For one outcome of n readings. Most are in a matrix product."""
        return NODES / 2 * n + self.coefficients.size / 64 + NODES * len(self.lows) / 8

    def summed(self, x: Floats) -> tuple[Floats, Mask]:
        """[inputs, outcomes] from readings [outcomes, n]; and which of those were left out."""
        total, is_left = np.zeros((len(self.coefficients), len(x))), np.empty(x.shape, bool)
        step = BLOCK // 8
        for rows in slices(len(x), step // max(x.shape[1], len(self.lows))):
            for part in slices(x.shape[1], step):
                places = np.maximum(np.searchsorted(self.lows, x[rows, part]) - 1, 0)
                low, high = self.lows[places], self.highs[places]
                within = (2 * x[rows, part] - low - high) / (high - low)
                is_left[rows, part] = left = ~(np.abs(within) <= 1)
                total[:, rows] += self.coefficients @ self._moments(places, within, left)
        return total, is_left

    def _moments(self, places: Ints, within: Floats, is_left: Mask) -> Floats:
        """[degrees x panels, outcomes]"""
        count, size = len(places), len(places) * len(self.lows)
        keys = (places * count + np.arange(count)[:, None])[~is_left]
        own = within[~is_left]
        before, twice, found = np.ones(len(own)), 2 * own, np.empty((NODES, size))
        for row in found:
            row[:] = np.bincount(keys, before, size)
            before, own = own, twice * own - before
        return found.reshape(-1, count)
