"""What the inspector concludes about a continuous secret from particular outcomes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.inference import ContinuousSecret, Scored, Secret
from leakgauge.measures.span import SPAN_MASS
from leakgauge.numerics import Floats, Ints, finite_or_zero
from leakgauge.parallel.streams import probe

_DRAWS = 1024
_BETWEEN = 12
"""Points of a curve for each at which the density was found."""
_FLOOR = -60.0
_REFINEMENTS, _SETTLED = 24, 2e-3


class Belief(NamedTuple):
    """One posterior: draws [draws, entries], and for one number its values and their density."""

    draws: Floats
    curve: tuple[Floats, Floats] | None

    @staticmethod
    def on_nodes(nodes: Secret, points: Floats, chances: Floats) -> "Belief":
        """From the chances of the nodes, which lie at these points."""
        draws = probe().choice(points, _DRAWS, p=chances)
        if points.shape[1] > 1 or nodes.log_widths is None:
            return Belief(draws, None)
        return Belief(draws, _trimmed(points[:, 0], chances / np.exp(nodes.log_widths)))


def _trimmed(x: Floats, density: Floats) -> tuple[Floats, Floats]:
    first, last = np.flatnonzero(density > 1e-7 * density.max())[[0, -1]]
    return x[first : last + 1], density[first : last + 1]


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
        x, density = (each[-1, :: _BETWEEN // 3] for each in self._curves)
        return Belief(self.posterior.draws[-1], _trimmed(x, density))

    @cached_property
    def _curves(self) -> tuple[Floats, Floats]:
        """Values and their density [outcomes, points], by cubics through its logarithm."""
        count = max(self.posterior.effort // 2, 20)
        knots = _knots(self.posterior.draws[..., 0], self.secret.support, count)
        logs = self._logs(knots)
        for _ in range(_REFINEMENTS):
            doubts = _doubts(knots, logs)
            if not doubts.sum(axis=1).mean() > _SETTLED * 20 / count:
                break
            worst = np.argsort(doubts, axis=1)[:, -(count // 4) :]
            middles = np.take_along_axis((knots[:, 1:] + knots[:, :-1]) / 2, worst, axis=1)
            knots, logs = np.hstack([knots, middles]), np.hstack([logs, self._logs(middles)])
            order = np.argsort(knots, axis=1)
            knots, logs = (np.take_along_axis(each, order, axis=1) for each in (knots, logs))
        x, logs, _ = _interpolated(knots, logs)
        return x, np.exp(logs) / np.trapezoid(np.exp(logs), x)[:, None]

    def _logs(self, knots: Floats) -> Floats:
        return np.fmax(self.posterior.log_density(knots[..., None]), -np.inf)


def _doubts(knots: Floats, logs: Floats) -> Floats:
    """For each gap, about the probability that its interpolation may have wrong."""
    _, curve, bends = _interpolated(knots, logs)
    heights = curve[:, :-1].reshape(len(knots), -1, _BETWEEN).max(axis=2)
    masses = np.diff(knots) * np.exp(np.maximum(heights, curve[:, _BETWEEN::_BETWEEN]))
    masses /= np.trapezoid(np.exp(curve[:, ::_BETWEEN]), knots)[:, None]
    return finite_or_zero(masses * bends[:, _BETWEEN // 2 :: _BETWEEN] ** 2)


def _rowwise(x: Floats, known: Floats, values: Floats) -> Floats:
    return np.array(list(map(np.interp, x, known, values)))


def _knots(draws: Floats, support: tuple[float, float], count: int) -> Floats:
    """Half as the draws lie, and half evenly over them and beyond; and one far out on each side."""
    draws = np.sort(draws, axis=1)
    reach = 0.45 * (draws[:, -1:] - draws[:, :1]) + 1e-9 * np.abs(draws[:, :1]) + 1e-300
    low, high = (
        np.maximum(draws[:, :1] - reach, support[0]),
        np.minimum(draws[:, -1:] + reach, support[1]),
    )
    hair = 1e-9 * (high - low)  # an end may be a pole
    x = np.hstack([low + hair, draws[:, 4:-4:8].clip(low + hair, high - hair), high - hair])
    shares = (np.linspace(0, 1, x.shape[1]) + (x - x[:, :1]) / (x[:, -1:] - x[:, :1])) / 2
    knots = _rowwise(np.tile(np.linspace(0, 1, count), (len(x), 1)), shares, x)
    far = np.clip(np.hstack([low - 20 * reach, high + 20 * reach]), *support) + hair * [0.5, -0.5]
    return np.hstack([far[:, :1], knots, far[:, 1:]])


def _interpolated(knots: Floats, logs: Floats) -> tuple[Floats, Floats, Floats]:
    """Lagrange's cubics, and how far they bend. Where that is 1, straight lines are taken."""
    count, logs = knots.shape[1], np.fmax(logs - logs.max(axis=1, keepdims=True), _FLOOR)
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
    return x, np.where(is_smooth, cubic, straight), np.where(is_smooth, np.abs(cubic - straight), 1)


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
    return rounded(_vertex(x, density, peak), span), span


def rounded(modes: Floats, spans: Floats) -> Floats:
    """To no more digits than are known."""
    digits = 10.0 ** (2 - np.floor(np.log10(spans)))
    return np.asarray(np.round(modes * digits) / digits)


def _vertex(x: Floats, y: Floats, peak: Ints) -> Floats:
    """That of the parabola through each peak and its neighbours, unless the peak is at an end."""
    rows, middle = np.arange(len(x)), peak.clip(1, x.shape[1] - 2)
    (a, b, c), (p, q, r) = (each[rows, middle + np.arange(-1, 2)[:, None]] for each in (x, y))
    rise, fall = (q - p) / (b - a), (q - r) / (c - b)
    vertex = (a + b) / 2 + (c - a) / 2 * rise / (rise + fall)
    return np.where((peak == middle) & np.isfinite(vertex), vertex, x[rows, peak])
