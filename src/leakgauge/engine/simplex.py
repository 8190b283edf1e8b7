"""Maximise a concave function over distributions, to a certified gap.

Channel capacity and the best mixture both have the form used here: with the mixed row m = r @ A,
the Hessian is -A diag(c) A.T, and max(g) - r @ g bounds the distance to the optimum.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from leakgauge.numerics import Array, quiet

GAP = 5e-8
"""In nats: under 1e-7 bits."""
_NEWTON_ROWS = 500
_MOST_ROWS = 2500


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Array
    weights: Array

    def parts(self, r: Array) -> tuple[float, Array, Array]:
        """The value, the gradient, and c."""
        raise NotImplementedError

    def boost(self, gradient: Array) -> Array:
        """The factor of a multiplicative step, which never lowers the value."""
        raise NotImplementedError

    def on(self, rows: Array) -> Self:
        return replace(self, rows=self.rows[rows])

    def mixed(self, r: Array) -> Array:
        return np.maximum(r @ self.rows, 1e-140)


class Capacity(Problem):
    """Mutual information. `weights` holds each row's negative entropy."""

    @staticmethod
    def of(channel: Array) -> "Capacity":
        return Capacity(channel, xlogy(channel, channel).sum(axis=1))

    def parts(self, r: Array) -> tuple[float, Array, Array]:
        mixed = self.mixed(r)
        gradient = self.weights - self.rows @ np.log(mixed)
        return float(r @ gradient), gradient, 1 / mixed

    def boost(self, gradient: Array) -> Array:
        return np.exp(gradient - gradient.max())  # Blahut-Arimoto

    def on(self, rows: Array) -> Self:
        return replace(self, rows=self.rows[rows], weights=self.weights[rows])


class BestMixture(Problem):
    """The mean log-likelihood of a mixture of the rows. `weights` are the outcomes' chances."""

    def parts(self, r: Array) -> tuple[float, Array, Array]:
        mixed = self.mixed(r)
        ratio = self.weights / mixed
        return float(self.weights @ np.log(mixed)), self.rows @ ratio, ratio / mixed

    def boost(self, gradient: Array) -> Array:
        return gradient  # expectation-maximisation


@quiet
def maximise(problem: Problem) -> tuple[float, float]:
    """The best value found, and a bound on how much higher the optimum is."""
    size = len(problem.rows)
    r, low, high = np.full(size, 1 / size), -np.inf, np.inf

    def settled(r: Array) -> tuple[bool, Array]:
        nonlocal low, high
        value, gradient, _ = problem.parts(r)
        low = max(low, value)
        high = min(high, value + gradient.max() - r @ gradient)
        return high - low <= GAP, gradient

    for _ in range(20 if size <= _NEWTON_ROWS else 300):
        done, gradient = settled(r)
        if done:
            return low, max(high - low, 0)
        r = r * problem.boost(gradient)
        r /= r.sum()
    # Newton's method on a working set, which grows by the rows that would help most.
    active = np.argsort(-r)[:_NEWTON_ROWS]
    if size > _NEWTON_ROWS:
        spread = np.searchsorted(np.cumsum(r), (np.arange(_NEWTON_ROWS) + 0.5) / _NEWTON_ROWS)
        active = np.union1d(active[:50], spread)
    while len(active) <= _MOST_ROWS:
        r = np.zeros(size)
        r[active] = _interior_point(problem.on(active))
        done, gradient = settled(r)
        gradient[active] = -np.inf
        helpful = np.flatnonzero(gradient > r[active] @ problem.on(active).parts(r[active])[1])
        if done or not len(helpful):
            break
        count = max(50, len(active) // 4)
        ranked = helpful[np.argsort(-gradient[helpful])]
        active = np.union1d(active, [*ranked[:count], *helpful[:: 1 + len(helpful) // count]])
    return low, max(high - low, 0)


def _interior_point(problem: Problem) -> Array:
    size = len(problem.rows)
    r = np.full(size, 1 / size)
    value, gradient, curvature = problem.parts(r)
    slack = gradient.max() - gradient + 0.1
    for _ in range(200):
        gap = gradient.max() - r @ gradient
        if gap <= GAP / 100:
            break
        barrier = 0.1 * max(r @ slack, min(gap, 1) / 10) / size
        scaled = problem.rows * np.sqrt(curvature) * r[:, None]  # in units of r, for conditioning
        system = scaled @ scaled.T + np.diag(r * slack)
        push, level = np.linalg.solve(
            system, np.column_stack([r * (gradient - r @ gradient) + barrier, r])
        ).T
        step = r * (push - level * (r @ push) / (r @ level))
        change = (barrier - slack * step) / r - slack
        length, merit = _within(r, step), value + barrier * np.log(r).sum()
        for _ in range(30):
            trial = (r + length * step) / (r + length * step).sum()
            value, gradient, curvature = problem.parts(trial)
            if value + barrier * np.log(trial).sum() >= merit - 1e-14:
                break
            length /= 2
        r, slack = trial, slack + _within(slack, change) * change
    return r


def _within(values: Array, step: Array) -> float:
    """The longest step, up to 1, that keeps the values positive."""
    return float(1 / max(1, np.max(-step / values) / 0.99))
