"""Where to start a climb that may lead to a mode that is not yet known."""

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.visit import Visit
from leakgauge.numerics import BLOCK, Floats, Rng, slices

LEAPS = 64
_APART = 50
"""Nats down a known mode's Normal, from where a point counts as being elsewhere."""


def further_starts(
    level: Level, cases: Cases, rows: Rows, known: Floats, precision: Floats, rng: Rng
) -> Floats:
    """Half are from the prior, and half are leaps from a known mode [rows, all unknowns].

    Where the readings lie far out in the prior, so may their other explanations.
    """
    far = np.sqrt(np.vecdot(known, known) / known.shape[1])[:, None]
    starts = np.maximum(far, 1) ** rng.integers(2, size=far.shape) * rng.standard_normal(
        known.shape
    )
    leaping = np.flatnonzero(rng.random(len(rows)) < 0.5 * bool(level.unknowns))
    for part in slices(len(leaping), int(BLOCK // (LEAPS * level.width))):
        some = leaping[part]
        starts[some] = _leap(level, cases, rows.take(some), known[some], precision[some], rng)
    return np.asarray(starts)


def _leap(
    level: Level, cases: Cases, rows: Rows, known: Floats, precision: Floats, rng: Rng
) -> Floats:
    """The best of many points, most of which move one score alone. A climb from a place where the
    likelihood is flat goes nowhere, so a narrow basin must be hit."""
    own, every = known[:, None, : level.unknowns], np.arange(len(rows))
    reach = np.hypot(own, 4) * rng.uniform(-1, 1, (len(rows), LEAPS, 1))
    is_moved = rng.integers(level.unknowns, size=(len(rows), LEAPS, 1)) == np.arange(level.unknowns)
    points = np.where(is_moved, reach, own)
    points[:, ::4] = rng.standard_normal(points[:, ::4].shape)
    logs = Visit(level, cases, rows, points).measured().joint_total(known)
    down = np.vecdot((points - own) @ precision, points - own) / 2
    best = np.fmax(logs + np.minimum(down, _APART), -np.inf).argmax(axis=1)
    return np.hstack([points[every, best], known[:, level.unknowns :]])
