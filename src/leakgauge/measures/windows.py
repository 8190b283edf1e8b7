"""The true chance that a continuous secret is in the window which the inspector finds likeliest."""

import math
from typing import NamedTuple

import numpy as np

from leakgauge.inference import Posterior
from leakgauge.numerics import Floats, Ints, finite_or_zero

_FLAT = 1e-7
_DEEP = -300.0
_RANKED = 4
"""It weighs that doubt so that nodes are added until peaks 0.1% apart are told apart."""
_EDGE = 0.78
"""Past the last node, in its widths, where a density has fallen to 0. Its range ends halfway."""


class _Density:
    """Straight between its `heights` [knots, outcomes], and 0 beyond the first and last."""

    def __init__(self, knots: Floats, heights: Floats) -> None:
        self.knots, self.heights, self.gaps = knots, heights, np.diff(knots)
        masses = self.gaps[:, None] * (heights[1:] + heights[:-1]) / 2
        self._below, self._above = np.zeros((2, *heights.shape))
        np.cumsum(masses, axis=0, out=self._below[1:])
        np.cumsum(masses[::-1], axis=0, out=self._above[-2::-1])
        self.mass: Floats = self._below[-1]

    def beyond(self, x: Floats, outcomes: Ints | None, is_above: bool) -> tuple[Floats, Floats]:
        """The mass on one side of each x, and the height there: in all outcomes, or its own."""
        x = x.clip(self.knots[0], self.knots[-1])
        gap = self.knots[1:-1].searchsorted(x)
        before, after = x - self.knots[gap], self.knots[gap + 1] - x
        if outcomes is None:
            before, after = before[:, None], after[:, None]
        left, right = ((at, slice(None) if outcomes is None else outcomes) for at in (gap, gap + 1))
        low, high = self.heights[left], self.heights[right]
        height = (low * after + high * before) / (before + after)
        if is_above:
            return self._above[right] + after * (height + high) / 2, height
        return self._below[left] + before * (low + height) / 2, height

    def missed(
        self, centres: Floats, distance: float, outcomes: Ints | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The mass outside each window, and the heights at its two ends."""
        below, left = self.beyond(centres - distance, outcomes, False)
        above, right = self.beyond(centres + distance, outcomes, True)
        return below + above, left, right

    def summits(self, near: Floats, outcomes: Ints) -> tuple[Floats, Floats, Floats]:
        """Straight lines peak only at knots. A parabola through the logs gives the peak near each
        point, or NaN; about how far off that is; and the knots' distance there."""
        right = self.knots.searchsorted(near).clip(2, len(self.knots) - 2)
        top = right - (self.heights[right - 1, outcomes] > self.heights[right, outcomes])
        three = top + np.arange(-1, 2)[:, None]
        (a, b, c), (p, q, r) = self.knots[three], np.log(self.heights[three, outcomes])
        rise, fall = (q - p) / (b - a), (q - r) / (c - b)
        summits = (a + b + (c - a) * rise / (rise + fall)) / 2
        blurs = (b - a) * (c - b) * np.sqrt(2 * (rise + fall) / (c - a)) / 8
        return np.where((rise > 0) & (fall > 0), summits, np.nan), blurs, (c - a) / 2

    def slopes(self) -> Floats:
        return np.asarray(np.diff(self.heights, axis=0) / self.gaps[:, None])

    def sharpened(self) -> "_Density":
        """Straight lines between the knots widen a peak. This takes that back."""
        before, after, heights = self.gaps[:-1], self.gaps[1:], self.heights.copy()
        shares = (before**3 + after**3) / (before + after) ** 2 / 6
        shares = np.minimum(shares, np.minimum(before, after) / 4)
        heights[1:-1] -= shares[:, None] * np.diff(self.slopes(), axis=0)
        return _Density(self.knots, heights)


def chance_on_nodes(
    true: Posterior, believed: Posterior, nodes: Floats, log_widths: Floats, distance: float
) -> tuple[Floats, Floats, Floats]:
    """From the chances of a quadrature's nodes; one of next to no width is a fixed truth. Also
    gives the doubt from peaks that the nodes cannot rank or place, which falls as they are added,
    and the chance that the truth is below the window."""
    widths, gaps = np.exp(log_widths), np.diff(nodes, prepend=nodes[0], append=nodes[-1])
    is_atom = widths < 1e-15 * np.maximum(gaps[:-1], gaps[1:])
    inner, widths, count = nodes[~is_atom], widths[~is_atom], len(true.total)
    knots = np.hstack([inner[0] - _EDGE * widths[0], inner, inner[-1] + _EDGE * widths[-1]])
    knots[[0, -1]] = np.nextafter(knots[[0, -1]], [-np.inf, np.inf])

    def density(posterior: Posterior) -> _Density:
        """Far tails are squeezed, not cut off: they decide where a wide window lies."""
        logs = (posterior.logs - log_widths[:, None])[~is_atom]
        logs -= finite_or_zero(logs.max(axis=0))
        logs = np.where(logs > _DEEP, logs, _DEEP - 8 * np.log1p((_DEEP - logs) / 8))
        return _Density(knots, np.pad(np.exp(logs), ((1, 1), (0, 0))))

    ends, fixed = (knots[[0, -1]] + inner[[0, -1]]) / 2, nodes[is_atom].clip(*inner[[0, -1]])
    bends = np.hstack([knots, fixed]) + np.array([[-distance], [distance]])
    best = _best(density(believed), np.unique(bends.clip(*ends)), distance)
    smooth, atoms = density(true).sharpened(), (true.weights[is_atom] / true.total)
    sides = [
        smooth.beyond(best.guesses + way * distance, best.outcomes, way > 0)[0] for way in (-1, 1)
    ]
    below, above = sides / (smooth.mass[best.outcomes] + 1e-300)
    atoms, offsets = atoms[:, best.outcomes], fixed[:, None] - best.guesses
    beyond, rest = np.abs(offsets) - distance * (1 + 1e-12), 1 - atoms.sum(axis=0)
    caught = (1 - below - above) * rest + (atoms * (beyond <= 0)).sum(axis=0)
    below = below * rest + (atoms * ((beyond > 0) & (offsets < 0))).sum(axis=0)
    on_edge = (atoms * (np.abs(beyond) < best.blurs)).sum(axis=0)
    on_edge *= 1 + np.log1p(best.blurs / (distance + 1e-300)) / 50  # so that it does not settle

    def mean(values: Floats) -> Floats:
        sums = (np.bincount(best.outcomes, x * best.shares, count) for x in (values, 1))
        return np.asarray(np.divide(*sums))

    chances = mean(caught)
    unranked = _RANKED * mean(np.abs(caught - chances[best.outcomes])) * mean(best.doubts)
    return chances, unranked + mean(on_edge), mean(below)


class _Best(NamedTuple):
    guesses: Floats
    outcomes: Ints
    shares: Floats
    doubts: Floats
    """The share of each window's mass that the straight lines may have wrong."""
    blurs: Floats
    """How far off the centre of a window between two knots may be."""


def _best(density: _Density, centres: Floats, distance: float) -> _Best:
    """Between two `centres`, the mass that a window misses is a parabola. Peaks that differ by
    less than their doubt tie, as mirror images must."""
    _, left, right = density.missed(centres, distance)
    slopes, gaps = left - right, np.diff(centres)
    shares = np.clip(distance / density.gaps[density.knots[1:-1].searchsorted(centres)], 1e-7, 1)
    is_level = np.abs(slopes) <= _FLAT * shares[:, None] * np.maximum(left, right)
    is_flat = is_level[:-1] & is_level[1:]
    slopes[0], slopes[-1] = np.minimum(slopes[0], -1e-300), np.maximum(slopes[-1], 1e-300)
    gap, outcomes = np.nonzero(is_flat | ((slopes[:-1] < 0) & (slopes[1:] >= 0)))
    before, after = slopes[gap, outcomes], slopes[gap + 1, outcomes]
    is_flat = is_flat[gap, outcomes]
    guesses = centres[gap] + gaps[gap] * np.where(is_flat, 0.5, before / (before - after))
    plain, sharp = (
        1 - own.missed(guesses, distance, outcomes)[0] / own.mass[outcomes]
        for own in (density, density.sharpened())
    )
    sharp = np.where(is_flat, plain, sharp)  # sharpening overshoots beside a step
    doubts = 1.5 * np.abs(sharp - plain)
    slack = doubts + _FLAT * sharp + 1e-14
    np.maximum.at(surest := np.full(len(density.mass), -np.inf), outcomes, sharp - slack)
    kept = np.flatnonzero(sharp + slack >= surest[outcomes])
    shares = np.where(is_flat, gaps[gap], 1e-9 * distance + 1e-300)
    guesses, outcomes = guesses[kept], outcomes[kept]
    summits, blurs, gaps = density.summits(guesses, outcomes)
    is_narrow = (distance < gaps) & np.isfinite(summits + blurs) & ~is_flat[kept]
    guesses, blurs = np.where(is_narrow, summits, guesses), np.where(is_narrow, blurs, 0)
    return _Best(guesses, outcomes, shares[kept], finite_or_zero(doubts / sharp)[kept], blurs)


def chance_from_draws(true: Floats, believed: Floats, distance: float) -> Floats:
    """From independent draws [outcomes, draws] of the two posteriors. Also gives the least and the
    most chance of the windows whose count is within the noise of the best."""
    found = np.zeros((3, len(true)))
    for outcome, (actual, draws) in enumerate(zip(np.sort(true), np.sort(believed), strict=True)):
        past = draws.searchsorted(draws + 2 * distance, side="right")
        counts = past - np.arange(len(draws))
        most = counts.max()
        rivals = np.flatnonzero(counts >= most - 2 * math.sqrt(most * (1 - most / len(draws))))
        guesses = (draws[rivals] + draws[past[rivals] - 1]) / 2
        inside = actual.searchsorted(guesses + distance) - actual.searchsorted(guesses - distance)
        found[:, outcome] = inside[counts[rivals] == most].mean(), inside.min(), inside.max()
    return np.asarray(found / true.shape[1])
