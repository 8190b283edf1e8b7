"""Steered draws: spread the noise evenly along the few directions that matter.

The noise of a reading is a vector of standard Normal numbers. Its coordinates along some
orthonormal directions are taken from a randomly shifted lattice, and the rest in mirrored pairs. So
each weighted draw has the law of a plain one, whatever the directions. Only the mean is steadier.
"""

import numpy as np
from scipy.special import ndtri

from leakgauge.numerics import Floats, Rng

RUN = 32
"""The strata in a row whose first draws share one lattice, and whose second draws another."""
_GENERATOR = np.array([13, 7, 3, 11, 5, 15])
DIRECTIONS = len(_GENERATOR)
_NEW = 1e-3
"""The share of a direction's length that must be left by those before it."""


def lattice_scores(rng: Rng, count: int) -> Floats:
    """Standard Normal numbers [draws, directions], for whole pairs of runs."""
    shifts = rng.random((count // (2 * RUN), 1, 2, DIRECTIONS))
    points = (np.outer(np.arange(RUN), _GENERATOR)[:, None] / RUN + shifts) % 1
    # A lattice wants a function that is alike at both ends, as confusion with two neighbours is.
    # The later directions mostly give slopes, which folding makes so.
    points[..., 1:] = np.abs(2 * points[..., 1:] - 1)
    return np.asarray(ndtri(points.clip(2.0**-54, 1 - 2.0**-53))).reshape(count, DIRECTIONS)


def orthonormal(directions: Floats) -> Floats:
    """Gram-Schmidt on [directions, cases, entries], in place. One that adds nothing becomes 0."""
    for place, own in enumerate(directions):
        before = np.vecdot(own, own)
        for earlier in directions[:place]:
            own -= np.vecdot(own, earlier)[:, None] * earlier
        left = np.vecdot(own, own)
        is_new = left > np.maximum(_NEW**2 * before, 1e-200)
        own *= (is_new / np.sqrt(np.where(is_new, left, 1)))[:, None]
    return directions


def steered_noise(rng: Rng, basis: Floats, stretch: float) -> tuple[Floats, Floats]:
    """Noise [draws, entries] for an orthonormal [draws, directions, entries], and the importance
    weights under which it is standard Normal. The first direction is spread so much wider."""
    count, directions, entries = basis.shape
    widths = np.ones((count, directions))
    if stretch != 1:
        widths[:, :1] = np.where(basis[:, :1].any(axis=2), stretch, 1)
    scores = lattice_scores(rng, count)[:, :directions]
    weights = (widths * np.exp(scores**2 * (1 - widths**2) / 2)).prod(axis=1)
    half = rng.standard_normal((count // 4, 2, entries))
    noise = np.concatenate([half, -half], axis=1).reshape(count, entries)  # within each run
    change = widths * scores - np.vecdot(basis, noise[:, None])
    noise += (change[:, None] @ basis)[:, 0]
    return noise, weights
