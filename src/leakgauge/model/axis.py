"""A range, stretched over the whole line so that even steps resolve its ends and its tails."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from scipy.special import expit

from leakgauge.numerics import Floats


@dataclass(frozen=True)
class Axis:
    """`centre` and `scale` matter only where neither end is finite."""

    low: float
    high: float
    centre: float = 0.0
    scale: float = 1.0

    def places(self, x: Floats) -> Floats:
        if not (isfinite(self.low) or isfinite(self.high)):
            return np.arcsinh((x - self.centre) / self.scale)
        gaps = (x - self.low, self.high - x)
        above, below = (np.log(np.where(np.isinf(gap), 1, np.maximum(gap, 0))) for gap in gaps)
        return np.asarray(above - below)

    def values(self, t: Floats) -> Floats:
        if isfinite(width := self.high - self.low):
            gap: Floats = width * expit(-np.abs(t))
            return np.where(t < 0, self.low + gap, self.high - gap)
        if isfinite(self.low) or isfinite(self.high):
            return np.asarray(
                self.low + np.exp(t) if isfinite(self.low) else self.high - np.exp(-t)
            )
        return self.centre + self.scale * np.sinh(t)

    def log_slopes(self, t: Floats) -> Floats:
        """Those of `values`."""
        if isfinite(width := self.high - self.low):
            return np.asarray(np.log(width) - np.logaddexp(0, t) - np.logaddexp(0, -t))
        if isfinite(self.low) or isfinite(self.high):
            return t if isfinite(self.low) else -t
        return np.asarray(np.log(self.scale / 2) + np.logaddexp(t, -t))
