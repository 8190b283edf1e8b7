"""The privacy loss log p(o | s) - log p(o | s') under s, and its epsilon at a delta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.numerics import Floats, logsumexp, slices

TILTS = 2.0 ** np.arange(-24, 17.1, 0.5)
_CACHED = 2**14
_TIE = 1e-11
"""Chances that differ by less than this share are equal but for rounding."""


class Bracket(NamedTuple):
    """Epsilon lies between these. They may be negative, where delta alone covers the pair."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Loss:
    """Its finite `values` and their log chances, for a strand that is drawn `count` times."""

    values: Floats
    logs: Floats
    infinite: float
    """The chance of the outcomes that s' cannot give."""
    count: int

    @staticmethod
    def of(log_p: Floats, log_q: Floats, count: int, depth: float) -> "Loss":
        """Its chances are made to sum to 1, since a power would magnify their rounding."""
        logs = log_p - logsumexp(log_p)
        kept = (logs > -depth - 10) & (log_q > -np.inf)
        infinite = float(np.exp(logs[np.isneginf(log_q)]).sum())
        return Loss((log_p - log_q)[kept], logs[kept], min(infinite, 1.0), count)

    @property
    def log_finite(self) -> float:
        """The log chance that no draw gives an infinite loss."""
        return self.count * float(np.log1p(-self.infinite)) if len(self.values) else -math.inf

    @cached_property
    def mean(self) -> float:
        """That of one draw, with an infinite loss as 0."""
        return float(np.exp(self.logs) @ self.values)

    @cached_property
    def _tail(self) -> tuple[Floats, Floats]:
        """The values from inf down to -inf, each with the chance of it or a larger one."""
        order = np.argsort(-self.values)
        chances = np.concatenate([[self.infinite], np.exp(self.logs[order]), [np.inf]])
        return np.concatenate([[np.inf], self.values[order], [-np.inf]]), np.cumsum(chances)

    def exceeded_with(self, chance: float) -> float:
        """The least value that the finite ones exceed with no more than this chance."""
        values, tail = self._tail
        return float(values[np.searchsorted(tail, self.infinite + chance, "right")])

    def lead_over(self, other: "Loss", negligible: float) -> float:
        """The least shift that makes the other as likely as this one to reach any value.

        Delta is the mean of a rising function of the loss. So this one's epsilon exceeds the
        other's by at most the shift for each draw, whatever else both are composed with.
        """
        (values, tail), (others, other_tail) = self._tail, other._tail
        wanted = tail[:-1] * (1 - _TIE) - negligible
        leads = values[:-1] - others[np.searchsorted(other_tail, wanted)]
        return float(np.fmax.reduce(leads, initial=0))

    def capped(self, top: float) -> "Loss":
        return replace(self, values=np.minimum(self.values, top))

    def without_rarest(self, chance: float) -> tuple["Loss", float]:
        """With its largest values, up to this chance in all draws, counted as infinite; and the
        log of their chance under s'."""
        order = np.argsort(-self.values)
        is_rare = log_cumsum(self.logs[order]) < math.log(chance / self.count)
        rare, kept = order[is_rare], order[~is_rare]
        infinite = self.infinite + float(np.exp(self.logs[rare]).sum())
        log_q = np.logaddexp.reduce((self.logs - self.values)[rare]) + math.log(self.count)
        return Loss(self.values[kept], self.logs[kept], infinite, self.count), float(log_q)

    def cumulants(self, tilts: Floats) -> Floats:
        """For each tilt t, the log of the mean of exp(t * loss) over one draw's finite losses."""
        if not len(self.values):
            return np.full(len(tilts), -np.inf)
        found = np.empty(len(tilts))
        for part in slices(len(tilts), _CACHED // len(self.values)):
            terms = np.outer(tilts[part], self.values) + self.logs
            terms -= (tops := terms.max(axis=1, keepdims=True))
            np.exp(np.maximum(terms, -100, out=terms), out=terms)  # underflow is slow
            found[part] = np.log(terms.sum(axis=1)) + tops[:, 0]
        return found


def ceilings(coarse: Loss, fine: Loss, rare: float) -> Floats:
    """Upper bounds on one draw's cumulants at TILTS, from two levels of nodes. They hold but for
    the largest losses, with a chance of `rare` in all.

    A tilt that picks out a few nodes hides what lies between them. The levels then disagree, as
    each halves the weights, and there is no bound from that tilt on.
    """
    top = max(coarse.exceeded_with(rare), fine.exceeded_with(rare))
    before, after = (loss.capped(top).cumulants(TILTS) for loss in (coarse, fine))
    raised = with_doubt(before, after, TILTS)
    return np.where(np.logical_and.accumulate(raised < np.inf), raised, np.inf)


def with_doubt(coarse: Floats, fine: Floats, tilts: Floats | float) -> Floats:
    """Cumulants from nodes, raised by their last change. They are inf where that is large."""
    change = np.where(fine == coarse, 0.0, np.abs(fine - coarse))
    return np.where(change < 0.05 + 1e-6 * tilts, fine + change, np.inf)


def room_in(delta: float, log_finite: Floats | float) -> Floats:
    """What the infinite losses leave of delta. It is negative if they overrun it."""
    room = delta + np.expm1(log_finite)
    return np.where(np.abs(room) < _TIE * delta, 0.0, room)


def log_peak(tilts: Floats | float) -> Floats:
    """That of max(0, 1 - exp(-x)) * exp(-t * x), over x."""
    return np.asarray(-np.log1p(tilts) - tilts * np.log1p(1 / tilts))


def chernoff(cumulants: Floats, room: Floats | float, tilts: Floats = TILTS) -> Floats:
    """Upper bounds [..., tilts] on epsilon, from the cumulants of the whole loss."""
    found = (cumulants + log_peak(tilts) - np.log(room)[..., None]) / tilts
    return np.where(np.isnan(found), np.inf, found)


def best_threshold(log_p: Floats, log_q: Floats, room: float) -> float:
    """The largest log (P(A) - room) / Q(A), from the log chances of some sets A.

    Epsilon is that over all sets, and the best one holds the outcomes above some loss.
    """
    over = log_p > math.log(room)
    ratios = log_p[over] + np.log(-np.expm1(math.log(room) - log_p[over])) - log_q[over]
    return float(ratios.max(initial=-np.inf))


def log_cumsum(logs: Floats) -> Floats:
    """A plain sum is quicker and rounds less, if it can hold the smallest term that begins it."""
    top = logs.max()
    if not top - logs[np.argmax(logs > -np.inf)] < 700:
        return np.asarray(np.logaddexp.accumulate(logs))
    return np.asarray(np.log(np.cumsum(np.exp(logs - top))) + top)


def by_sorting(loss: Loss, room: float) -> float:
    """For one draw."""
    order = np.argsort(-loss.values, kind="stable")
    log_p, log_q = loss.logs[order], (loss.logs - loss.values)[order]
    return best_threshold(log_cumsum(log_p), log_cumsum(log_q), room)


def largest(losses: Sequence[Loss]) -> Bracket:
    """The largest finite loss. If it lies where the tails were cut off, there may be none."""
    tops = [int(np.argmax(loss.values)) for loss in losses]
    top = sum(loss.count * float(loss.values[i]) for loss, i in zip(losses, tops, strict=True))
    is_open = any(loss.logs[loss.values > loss.values.max() - 1e-9].max() < -20 for loss in losses)
    return Bracket(top, math.inf if is_open else top)
