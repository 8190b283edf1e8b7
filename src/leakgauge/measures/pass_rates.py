"""How often a rule passes an item in each row of a line-up, and figures made of those rates."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from leakgauge.inference import MONTE_CARLO, UNSEEN, Estimate, Refusal, Scored, Secret, Weights
from leakgauge.measures.cases import OverCases, Rows
from leakgauge.measures.rejection import Rejection
from leakgauge.numerics import Floats
from leakgauge.parallel.streams import probe

_HALVES = 64


class Rates(OverCases[Floats, Estimate]):
    """A part is [1 + halves, rows, 2 + scores]: the sums of the weights, of their squares, and of
    each score. A half keeps one draw of each stratum, at twice its weight."""

    rows: Rows

    @abstractmethod
    def scores(self, scored: Scored, table: Floats) -> Floats:
        """[scores, outcomes], each from 0 to 1."""

    @abstractmethod
    def figures(self, rates: Floats) -> Floats:
        """From each row's mean of each score."""

    def _sums(self, scored: Scored, table: Floats, kept: Floats) -> Floats:
        scores = np.vstack([np.ones(scored.count), self.scores(scored, table)])
        sums = np.stack([(kept * score) @ table.T for score in scores], axis=2)
        return np.insert(sums, 1, np.square(table).sum(axis=1), axis=2)

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        return self._sums(scored, self.rows.listed(scored, log_weights), np.ones((1, 1)))

    def drawn(self, scored: Scored, weights: Weights) -> Floats:
        first = probe().integers(2, size=(_HALVES, scored.count // (2 * weights.twins)))
        kept = 2.0 * np.stack([first, 1 - first], axis=2).reshape(_HALVES, -1)
        kept = np.vstack([np.ones(scored.count), kept.repeat(weights.twins, axis=1)])
        return self._sums(scored, self.rows.drawn(scored, weights), kept)

    def joined(self, parts: Iterable[Floats]) -> Floats:
        return reduce(np.add, parts)

    def summed(self, whole: Floats) -> Estimate | Refusal:
        masses = whole[0, :, 0]
        rates = (whole[0, :, 2:] / masses[:, None]).clip(0, 1)
        return self.unresolved(masses) or Estimate.exact(self.figures(rates))

    def sampled(self, wholes: Sequence[Floats], draws: int, run: int) -> Estimate:
        """The halves' mean square change holds the bias of a curved figure too."""
        masses, squares = np.maximum(wholes[0][..., :1], 1e-150), wholes[0][0, :, 1:2]
        rates = (wholes[0][..., 2:] / masses).clip(0, 1)
        # If all of a row's draws agree, the next may not. Its effective draws may be few.
        unseen = np.minimum(UNSEEN * np.where(squares > 0, squares / masses[0] ** 2, 1), 0.5)
        own = self.figures(rates[0])
        changes = np.array([self.figures(half) for half in rates[1:]]) - own
        surprise = self.figures(rates[0] + unseen * (1 - 2 * rates[0])) - own
        return Estimate(own, np.square(changes).mean(axis=0) + surprise**2, MONTE_CARLO)

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        return np.ones(len(mean))


class Rejections(Rates):
    """How often a protocol's own rule rejects an item of each row."""

    def __init__(self, rows: Rows, rejection: Rejection) -> None:
        self.rows, self.rejection, self.rule = rows, rejection, rejection.rule

    def scores(self, scored: Scored, table: Floats) -> Floats:
        return self.rejection.of(scored, table.max(axis=0) > 0)

    def figures(self, rates: Floats) -> Floats:
        return rates[:, 0]
