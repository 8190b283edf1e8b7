"""Draw the levels below a point just once, from the Normal that fits them all at the mode.

Where the posterior is near that Normal, this takes the place of an integral for every copy.
"""

from dataclasses import dataclass

import numpy as np

from leakgauge.inference.continuous.curvature import Conditional, Quadratic
from leakgauge.inference.continuous.visit import Visit
from leakgauge.numerics import Floats, Rng


@dataclass(frozen=True, eq=False)
class Joint:
    """`summit` and `start` are [rows, all unknowns]. The first point is taken at the start."""

    normal: Conditional
    summit: Floats
    start: Floats

    @staticmethod
    def at(visit: Visit, summit: Floats, start: Floats) -> "Joint":
        near = Quadratic.at(visit.level, visit.cases, visit.rows, summit)
        return Joint(near.peak().normal, summit, start)

    def log_weights(self, visit: Visit, rng: Rng, above: Floats | None = None) -> Floats:
        """Those of the levels below the visit's points. `above` are the moves from the summit."""
        level, logs = visit.level, np.zeros(visit.shape)
        moves = visit.scores - self.summit[:, None, : level.unknowns]
        moves = moves if above is None else np.dstack([above, moves])
        parts = level.parts(self.summit), level.parts(self.start), self.normal.children
        for (child, summit), (_, start), (fan, normal) in zip(*parts, strict=True):
            joint, before = Joint(normal, summit, start), moves.repeat(fan, axis=0)
            scores, found = joint._drawn(before, rng)
            below = Visit(
                child.level, visit.cases, child.rows(visit.rows.at, visit.columns), scores
            )
            found += below.measured(rng).total() + joint.log_weights(below, rng, before)
            logs += found.reshape(len(logs), fan, -1).sum(axis=1)
        return logs

    def _drawn(self, above: Floats, rng: Rng) -> tuple[Floats, Floats]:
        """Its own scores, in mirrored pairs, and the log of their density over the Normal's."""
        normal, (rows, own) = self.normal, self.normal.best.shape
        mean = (self.summit[:, :own] + normal.best)[:, None] - above @ normal.follows.mT
        root, noise = np.linalg.cholesky(normal.precision), np.empty(mean.shape)
        noise[:, :1] = (self.start[:, None, :own] - mean[:, :1]) @ root
        noise[:, 1::2] = rng.standard_normal((rows, mean.shape[1] // 2, own))
        noise[:, 2::2] = -noise[:, 1::2]
        scores = mean + noise @ np.linalg.inv(root)
        height = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return scores, (np.vecdot(noise, noise) - np.vecdot(scores, scores)) / 2 - height
