"""Maximise a concave function over distributions, to a certified gap.

Channel capacity and the best mixture both have the form used here: with the mixed row m = r @ A,
the Hessian is -A diag(c) A.T, and max(g) - r @ g bounds the distance to the optimum.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leakgauge import limits
from leakgauge.numerics import Floats, Ints

GAP = 5e-8
"""In nats: under 1e-7 bits."""
_FIRST_ROWS = 500


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Floats
    weights: Floats

    def parts(self, r: Floats) -> tuple[float, Floats, Floats]:
        """The value, the gradient, and c."""
        raise NotImplementedError

    def boost(self, gradient: Floats) -> Floats:
        """What to multiply r by, in a step that never lowers the value."""
        raise NotImplementedError

    def on(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def mixed(self, r: Floats) -> Floats:
        return np.maximum(r @ self.rows, 1e-140)


def maximise(problem: Problem) -> tuple[float, float]:
    """The best value found, and a bound on how much higher the optimum is."""
    size = len(problem.rows)
    r, low, high = np.full(size, 1 / size), -np.inf, np.inf

    def settled(r: Floats) -> tuple[bool, Floats]:
        nonlocal low, high
        value, gradient, _ = problem.parts(r)
        low = max(low, value)
        high = min(high, value + gradient.max() - r @ gradient)
        return high - low <= GAP, gradient

    for _ in range(20 if size <= _FIRST_ROWS else 300):
        done, gradient = settled(r)
        if done:
            return low, max(high - low, 0)
        r = r * problem.boost(gradient)
        r /= r.sum()
    # Newton's method on a working set, which grows by the rows that would help most.
    active = np.argsort(-r)[:_FIRST_ROWS]
    if size > _FIRST_ROWS:
        spread = np.searchsorted(np.cumsum(r), (np.arange(_FIRST_ROWS) + 0.5) / _FIRST_ROWS)
        active = np.union1d(active[:50], spread)
    while len(active) <= limits.NEWTON_ROWS:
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


def _interior_point(problem: Problem) -> Floats:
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
        sides = np.column_stack([r * (gradient - r @ gradient) + barrier, r])
        push, level = np.linalg.solve(system, sides).T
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


def _within(values: Floats, step: Floats) -> float:
    """The longest step, up to 1, that keeps the values positive."""
    return float(1 / max(1, np.max(-step / values) / 0.99))
