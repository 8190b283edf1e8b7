"""Panel edges that close in on the peaks and troughs of a privacy loss along one reading."""

from collections.abc import Callable

import numpy as np

from leakgauge.numerics import EPS, Floats, finite_or_zero

_MOST = 16
_ZOOMS = 14
_FLAT = 1e-7


def edges_at_summits(score: Callable[[Floats], Floats], nodes: Floats) -> Floats:
    """From two log densities [2, readings]. At a small delta, epsilon is nearly the loss at a
    peak, which may be far narrower than either density."""
    logs = score(nodes)
    rounding = 256 * EPS * (1 + np.abs(finite_or_zero(logs)).sum(axis=0))
    edges = [np.empty(0)]
    for sign in (1, -1):
        losses = _losses(logs, sign)
        rises = np.diff(losses)
        moves = np.flatnonzero(np.abs(rises) > rounding[1:] + rounding[:-1])
        up, down = moves[:-1], moves[1:]
        peaks = np.flatnonzero((rises[up] > 0) & (rises[down] < 0) & (down - up <= 2))
        peaks = peaks[np.argsort(-losses[down[peaks]])[:_MOST]]
        ends = nodes[np.array([up[peaks], down[peaks] + 1])]
        for _ in range(_ZOOMS):
            if not ends.size:
                break
            points = np.linspace(ends[0], ends[1], 9)
            losses = _losses(score(points.ravel()), sign).reshape(points.shape)
            around = losses.argmax(axis=0).clip(1, 7) + np.arange(-1, 2)[:, None]
            is_steep = np.ptp(np.take_along_axis(losses, around, 0), axis=0) > _FLAT
            ends = np.take_along_axis(points, around[::2], 0)[:, is_steep]
            edges.append(ends.ravel())
    return np.concatenate(edges)


def _losses(logs: Floats, sign: int) -> Floats:
    """Where a density ends, the finite losses end too, as at a cliff."""
    return np.where(np.isfinite(logs).all(axis=0), sign * (logs[0] - logs[1]), -1e300)
