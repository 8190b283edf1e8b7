"""Draw the levels below a point just once, from the Normal that fits them all at the mode.

Where the posterior is near that Normal, this takes the place of an integral for every copy.
"""

from dataclasses import dataclass

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import Conditional, Quadratic
from leakgauge.inference.continuous.level import Level, Rows, Visit
from leakgauge.numerics import Floats, Ints, Rng


def can_draw_jointly(level: Level) -> bool:
    def is_plain(level: Level) -> bool:
        return all(child.level.choices == 1 and is_plain(child.level) for child in level.children)

    return level.all_unknowns > level.unknowns and not level.hidden.is_simulated and is_plain(level)


@dataclass(frozen=True, eq=False)
class Joint:
    """`summit` and `start` are [rows, all unknowns]. The first point is taken at the start."""

    level: Level
    normal: Conditional
    summit: Floats
    start: Floats

    @staticmethod
    def at(level: Level, cases: Cases, rows: Rows, summit: Floats, start: Floats) -> "Joint":
        return Joint(level, Quadratic.at(level, cases, rows, summit).peak().normal, summit, start)

    def log_weights(
        self, cases: Cases, at: Ints, visit: Visit, rng: Rng, above: Floats | None = None
    ) -> Floats:
        """Those of the levels below the visit's points. `above` are the moves from the summit."""
        level, logs = self.level, np.zeros(visit.logs.shape)
        moves = visit.scores - self.summit[:, None, : level.unknowns]
        moves = moves if above is None else np.dstack([above, moves])
        parts = zip(
            level.parts(self.summit), level.parts(self.start), self.normal.children, strict=True
        )
        for (child, summit), (_, start), (fan, normal) in parts:
            own, before, root = (
                child.level.unknowns,
                moves.repeat(fan, axis=0),
                np.linalg.cholesky(normal.precision),
            )
            mean = (summit[:, :own] + normal.best)[:, None] - before @ normal.follows.mT
            noise = rng.standard_normal((len(mean), mean.shape[1] // 2, own))
            first = (start[:, None, :own] - mean[:, :1]) @ root
            noise = np.hstack([first, np.stack([noise, -noise], axis=2).reshape(mean[:, 1:].shape)])
            scores, rows = mean + noise @ np.linalg.inv(root), child.rows(at, visit.columns)
            below = child.level.visit(cases, rows, scores, rng)
            found = below.total() + (np.vecdot(noise, noise) - np.vecdot(scores, scores)) / 2
            found -= np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
            found += Joint(child.level, normal, summit, start).log_weights(
                cases, rows.at, below, rng, before
            )
            logs += found.reshape(len(logs), fan, -1).sum(axis=1)
        return logs
