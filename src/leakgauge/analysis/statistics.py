"""Summaries, with standard errors, of cases drawn in stratified pairs. Undefined is NaN."""

import math

import numpy as np

from leakgauge.numerics import Floats
from leakgauge.results.arrays import Trajectories

FIELDS = (
    *("learning_mean", "learning_median", "entropy_drop_mean", "entropy_drop_median"),
    *("map_error_mean", "span_mean"),
    *("corr_learning_error", "corr_entropy_error", "corr_learning_span", "corr_entropy_span"),
)
_UNDEFINED = (math.nan, 0.0)


def _stderr(influence: Floats) -> float:
    """Of a mean, from the differences within the pairs."""
    gaps = influence[:-1:2] - influence[1::2]
    return math.sqrt(gaps @ gaps) / max(2 * len(gaps), 1)


class Sample:
    def __init__(self, values: Floats) -> None:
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


def summarised(found: Trajectories) -> Floats:
    """[steps, fields, 2]: the value and the standard error of each of the `FIELDS`."""
    rows, arrays = [], (found.learning, found.entropy_drop, found.map_error)
    for step in range(found.learning.shape[1]):
        learning, drop, error = (Sample(x[:, step]) for x in arrays)
        span = Sample(np.full(1, np.nan) if found.span is None else found.span[:, step])
        centres = [learning.mean(), learning.median(), drop.mean(), drop.median()]
        correlations = [a.correlation(b) for b in (error, span) for a in (learning, drop)]
        rows.append([*centres, error.mean(), span.mean(), *correlations])
    return np.array(rows)
