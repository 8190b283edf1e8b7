"""Summaries of independent cases, each with its standard error. Undefined is NaN."""

import math

import numpy as np

from leakgauge.numerics import Array

_UNDEFINED = (math.nan, 0.0)


class Sample:
    def __init__(self, values: Array) -> None:
        self.values, self.centre = values, float(values.mean())
        centred = values - self.centre
        self.sd = math.sqrt(centred @ centred / len(values))
        self.varies = self.sd > 1e-11 * (abs(self.centre) + 1e-100)
        self.standard = centred / self.sd

    def mean(self) -> tuple[float, float]:
        return self.centre, self.sd / math.sqrt(len(self.values) - 1) if self.varies else 0.0

    def median(self) -> tuple[float, float]:
        """The error is a quarter of the distribution-free 95% interval."""
        if math.isnan(self.centre):
            return _UNDEFINED
        ordered, size = np.sort(self.values), len(self.values)
        reach = round(math.sqrt(size))
        width = ordered[min(size // 2 + reach, size - 1)] - ordered[max(size // 2 - reach, 0)]
        middle = (ordered[(size - 1) // 2] + ordered[size // 2]) / 2
        return float(middle), float(width / 4) if np.isfinite(width) else 0.0

    def correlation(self, other: "Sample") -> tuple[float, float]:
        """Pearson's r. Its error comes from its influence function, so no normality is assumed."""
        if not (self.varies and other.varies):
            return _UNDEFINED
        x, y = self.standard, other.standard
        r = float(np.clip(x @ y / len(x), -1, 1))
        influence = x * y - r / 2 * (x * x + y * y)
        return r, math.sqrt(influence @ influence) / len(x)
