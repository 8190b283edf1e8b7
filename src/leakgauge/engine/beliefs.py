"""What the inspector believes after one particular outcome, for a block of outcomes."""

from dataclasses import dataclass

import numpy as np

from leakgauge.engine.model import BELIEF, TRUTH, Secret
from leakgauge.engine.reduce import Posterior
from leakgauge.engine.score import Scores
from leakgauge.numerics import Array, finite_or_zero, quiet

SPAN_MASS = 0.3
_TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Beliefs:
    """`rows` are the secret's values that the arrays [rows, outcomes] are over."""

    secret: Secret
    rows: Array
    likelihood: Array
    posterior: Posterior

    @staticmethod
    def of(scores: Scores, secret: Secret) -> "Beliefs":
        rows = np.arange(secret.size)[scores.rows(secret)]
        likelihood = scores.given(secret, BELIEF)
        return Beliefs(secret, rows, likelihood, Posterior(likelihood, secret.logs[BELIEF][rows]))

    @property
    def possible(self) -> Array:
        """Whether the inspector's model allows the outcome, so that there is a posterior."""
        return self.posterior.log_evidence > -np.inf

    @quiet
    def learning(self, actual: Array, outcomes: Array) -> Array:
        """k(s, o) of Eq. 12, for each pair of a value and an outcome."""
        places = np.minimum(np.searchsorted(self.rows, actual), len(self.rows) - 1)
        likelihood = np.where(
            self.rows[places] == actual, self.likelihood[places, outcomes], -np.inf
        )
        return likelihood - self.posterior.log_evidence[outcomes]

    @quiet
    def class_learning(self) -> Array:
        """The mean of k(s, o) over the true distribution of s (Eq. 9)."""
        log_p = self.secret.logs[TRUTH][self.rows]
        learning = self.likelihood[log_p > -np.inf] - self.posterior.log_evidence
        mean = np.exp(log_p[log_p > -np.inf]) @ finite_or_zero(learning)
        return np.where(np.isneginf(learning).any(axis=0), -np.inf, mean)

    def entropy_drop(self) -> Array:
        return np.where(self.possible, self.secret.prior_entropy - self.posterior.entropy(), np.nan)

    def summary(self) -> tuple[Array, Array, Array]:
        """The entropy drop, the first of the modes, and the span (NaN for labels)."""
        mode = (self.posterior.logs > -_TIE).argmax(axis=0)
        span = np.full(len(mode), np.nan)
        if (numbers := self.secret.numbers) is not None:
            left, right = (edges[self.rows] for edges in self.secret.cells)
            chances = self.posterior.weights / self.posterior.total
            span = np.where(
                self.possible, shortest_span(chances, mode, numbers[self.rows], left, right), np.nan
            )
        return self.entropy_drop(), self.rows[mode], span


@quiet
def shortest_span(chances: Array, mode: Array, values: Array, left: Array, right: Array) -> Array:
    """The width of the shortest interval that holds the mode and `SPAN_MASS` of each column.

    The density is constant within cells, so the best interval has an end on a cell's edge or on
    the mode. Intervals are indexed by the mass to their left.
    """
    widths, (size, count) = right - left, chances.shape
    peak = chances[mode, np.arange(count)]
    span = SPAN_MASS * widths[mode] / peak
    even = np.ptp(widths) <= 1e-9 * widths[0]  # then no cell is denser than the mode's
    if not len(hard := np.flatnonzero(peak < SPAN_MASS if even else peak > 0)):
        return span
    chances, mode, columns = chances.T[hard], mode[hard], np.arange(len(hard))
    above = np.cumsum(chances, axis=1)
    centre = values[mode]
    at_mode = above[columns, mode] - peak[hard] * (right[mode] - centre) / widths[mode]
    low = np.maximum(at_mode - SPAN_MASS, 0)
    high = np.minimum(at_mode, 1 - SPAN_MASS)
    owner, edge = np.nonzero(
        (above > low[:, None] + 1e-9) & (above < high[:, None] + SPAN_MASS - 1e-9)
    )
    at_edge = above[owner, edge]
    starts = np.concatenate(
        [low, high, np.where(at_edge <= high[owner], at_edge, at_edge - SPAN_MASS)]
    )
    owner = np.concatenate([columns, columns, owner])
    starts = np.clip(starts, low[owner], high[owner])
    line = (above + 2 * columns[:, None]).ravel()  # all the columns' distributions, end to end

    def position(mass: Array, nudge: float) -> Array:
        cell = np.searchsorted(line, mass + nudge + 2 * owner).clip(
            owner * size, owner * size + size - 1
        )
        short = np.clip((above.ravel()[cell] - mass) / chances.ravel()[cell], 0, 1)
        cell -= owner * size
        return right[cell] - short * widths[cell]

    lengths = np.maximum(position(starts + SPAN_MASS, -1e-11), centre[owner])
    lengths -= np.minimum(position(starts, 1e-11), centre[owner])
    best = np.full(len(hard), np.inf)
    np.minimum.at(best, owner, lengths)
    span[hard] = best
    return span
