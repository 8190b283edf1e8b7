"""What the inspector concludes about a continuous secret from particular outcomes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.inference import ContinuousSecret, Scored
from leakgauge.measures.span import SPAN_MASS
from leakgauge.numerics import Floats, Ints, finite_or_zero

_BETWEEN = 12
"""Points of a curve for each at which the density was found."""
_FLOOR = -40.0


class Belief(NamedTuple):
    """One posterior: draws [draws, entries], and for one number its values and their density."""

    draws: Floats
    curve: tuple[Floats, Floats] | None


class DensityConclusion:
    """An actual value is a point. A secret with several entries has no mode or span."""

    def __init__(self, scored: Scored, place: int) -> None:
        secret, self.posterior = scored.secrets[place], scored.density_posterior(place)
        assert isinstance(secret, ContinuousSecret)
        self.secret, self.possible = secret, self.posterior.log_evidence > -np.inf

    def learning(self, actual: Floats, outcomes: Ints) -> Floats:
        logs = self.posterior.log_ratio(actual[np.argsort(outcomes), None])
        return np.asarray(logs[outcomes, 0])

    def class_learning(self) -> Floats:
        points, weights = self.posterior.true_points()
        return self.posterior.log_ratio(np.tile(points, (len(self.possible), 1, 1))) @ weights

    def summary(self) -> tuple[Floats, Floats, Floats]:
        """The entropy drop, the mode and the span."""
        posterior, unknown = self.posterior, np.full(len(self.possible), np.nan)
        if len(self.secret.entries) > 1:
            logs = posterior.log_density(posterior.draws[:, : posterior.effort])
            entropy, mode, span = -finite_or_zero(logs).mean(axis=1), unknown, unknown
        else:
            x, density = self._curves
            entropy = -np.trapezoid(density * np.log(density), x)
            mode, span = _mode_and_span(x, density)
        drop, mode, span = np.where(
            self.possible, [self.secret.prior_entropy - entropy, mode, span], np.nan
        )
        return drop, mode, span

    def last_posterior(self) -> Belief:
        if len(self.secret.entries) > 1:
            return Belief(self.posterior.draws[-1], None)
        x, density = (each[-1, :: _BETWEEN // 2] for each in self._curves)
        return Belief(self.posterior.draws[-1], (x, density))

    @cached_property
    def _curves(self) -> tuple[Floats, Floats]:
        """Values and their density [outcomes, points], by cubics through its logarithm."""
        knots = _knots(
            self.posterior.draws[..., 0], self.secret.support, max(self.posterior.effort, 32)
        )
        logs = np.nan_to_num(self.posterior.log_density(knots[..., None]), nan=-np.inf)
        logs = np.maximum(logs - logs.max(axis=1, keepdims=True), _FLOOR)
        x, logs = _interpolated(knots, logs)
        return x, np.exp(logs) / np.trapezoid(np.exp(logs), x)[:, None]


def _rowwise(x: Floats, known: Floats, values: Floats) -> Floats:
    return np.array(list(map(np.interp, x, known, values)))


def _knots(draws: Floats, support: tuple[float, float], count: int) -> Floats:
    """Half as the draws lie, and half evenly over them and some way beyond."""
    draws = np.sort(draws, axis=1)
    reach = 0.45 * (draws[:, -1:] - draws[:, :1]) + 1e-9 * np.abs(draws[:, :1]) + 1e-300
    low, high = (
        np.maximum(draws[:, :1] - reach, support[0]),
        np.minimum(draws[:, -1:] + reach, support[1]),
    )
    hair = 1e-9 * (high - low)  # an end may be a pole
    x = np.hstack([low + hair, draws[:, 4:-4:8].clip(low + hair, high - hair), high - hair])
    shares = (np.linspace(0, 1, x.shape[1]) + (x - x[:, :1]) / (x[:, -1:] - x[:, :1])) / 2
    return _rowwise(np.tile(np.linspace(0, 1, count), (len(x), 1)), shares, x)


def _interpolated(knots: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """Lagrange's cubics; straight lines beside a place where the density has all but ended."""
    count = knots.shape[1]
    gap, share = np.divmod(np.arange((count - 1) * _BETWEEN + 1) / _BETWEEN, 1)
    left, right = gap.astype(int), np.minimum(gap.astype(int) + 1, count - 1)
    x, straight = (each[:, left] * (1 - share) + each[:, right] * share for each in (knots, logs))
    near = np.clip(left - 1, 0, count - 4) + np.arange(4)[:, None]
    cubic = np.zeros(x.shape)
    for own in range(4):
        others = knots[:, np.delete(near, own, axis=0)]
        basis = ((x[:, None] - others) / (knots[:, None, near[own]] - others)).prod(axis=1)
        cubic += logs[:, near[own]] * basis
    is_smooth = (logs[:, near].min(axis=1) > _FLOOR) & (np.abs(cubic - straight) < 1)
    return x, np.where(is_smooth, cubic, straight)


def _mode_and_span(x: Floats, density: Floats) -> tuple[Floats, Floats]:
    rows, peak = np.arange(len(x)), density.argmax(axis=1)
    masses = np.diff(x) * (density[:, 1:] + density[:, :-1]) / 2
    below = np.pad(np.cumsum(masses, axis=1), ((0, 0), (1, 0)))
    at_mode = below[rows, peak]
    starts = np.linspace(
        np.maximum(at_mode - SPAN_MASS, 0), np.minimum(at_mode, 1 - SPAN_MASS), 65
    ).T
    lengths = _rowwise(starts + SPAN_MASS, below, x) - _rowwise(starts, below, x)
    span = lengths.min(axis=1)
    digits = 10.0 ** (2 - np.floor(np.log10(span)))  # no more than are known
    return np.round(_vertex(x, density, peak) * digits) / digits, span


def _vertex(x: Floats, y: Floats, peak: Ints) -> Floats:
    """That of the parabola through each peak and its neighbours, unless the peak is at an end."""
    rows, middle = np.arange(len(x)), peak.clip(1, x.shape[1] - 2)
    (a, b, c), (p, q, r) = (each[rows, middle + np.arange(-1, 2)[:, None]] for each in (x, y))
    rise, fall = (q - p) / (b - a), (q - r) / (c - b)
    vertex = (a + b) / 2 + (c - a) / 2 * rise / (rise + fall)
    return np.where((peak == middle) & np.isfinite(vertex), vertex, x[rows, peak])
