"""Summaries, with standard errors, of cases drawn in stratified pairs. Undefined is NaN."""

import math

import numpy as np

from leakgauge.numerics import Array

_UNDEFINED = (math.nan, 0.0)


def _stderr(influence: Array) -> float:
    """Of a mean, from the differences within the pairs."""
    gaps = influence[:-1:2] - influence[1::2]
    return math.sqrt(gaps @ gaps) / max(2 * len(gaps), 1)


class Sample:
    def __init__(self, values: Array) -> None:
        self.values, self.centre = values, float(values.mean())
        centred = values - self.centre
        sd = math.sqrt(centred @ centred / len(values))
        self.varies = sd > 1e-11 * (abs(self.centre) + 1e-100)
        self.standard = centred / sd

    def mean(self) -> tuple[float, float]:
        return self.centre, _stderr(self.values) if self.varies else 0.0

    def median(self) -> tuple[float, float]:
        """The error is a quarter of the distribution-free 95% interval."""
        if math.isnan(self.centre):
            return _UNDEFINED
        ordered, size = np.sort(self.values), len(self.values)
        middle = (ordered[(size - 1) // 2] + ordered[size // 2]) / 2
        reach = math.ceil(2 * size * _stderr(1.0 * (self.values > middle)))
        width = ordered[min(size // 2 + reach, size - 1)] - ordered[max(size // 2 - reach, 0)]
        return float(middle), float(width / 4) if np.isfinite(width) else 0.0

    def correlation(self, other: "Sample") -> tuple[float, float]:
        """Pearson's r. Its error comes from its influence function, so no normality is assumed."""
        if not (self.varies and other.varies):
            return _UNDEFINED
        x, y = self.standard, other.standard
        r = float(np.clip(x @ y / len(x), -1, 1))
        return r, _stderr(x * y - r / 2 * (x * x + y * y))
