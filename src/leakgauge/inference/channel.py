"""Measures that need the whole channel of one secret at once."""

from collections.abc import Iterable

import numpy as np

from leakgauge.inference.measure import Answer, Measure
from leakgauge.inference.scored import Scored
from leakgauge.numerics import Floats


class OverChannel(Measure[Floats, Answer]):
    """`summed` is given log P(o | s) as [worlds, values, outcomes]."""

    @staticmethod
    def log_likelihoods(scored: Scored) -> Floats:
        pieces = [[atoms.log_likelihood for atoms in piece.both(0)] for piece in scored.pieces()]
        return np.concatenate(pieces, axis=-1)

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        logs = self.log_likelihoods(scored) + log_weights
        return logs.compress(logs.max(axis=(0, 1)) > -np.inf, axis=-1)

    def joined(self, parts: Iterable[Floats]) -> Floats:
        return np.concatenate(list(parts), axis=-1)
