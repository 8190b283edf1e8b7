"""The whole channel from a secret to the outcomes, for the measures that need all of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.inference import Answer, Estimate, Measure, Readings, Refusal, Scored
from leakgauge.numerics import Floats, finite_or_zero, logsumexp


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Channel(Estimate):
    """log p(o | s) and log q(o | s) [values, outcomes]."""

    true: Floats
    believed: Floats


@dataclass(frozen=True, eq=False)
class WholeChannel(OverChannel[Channel]):
    log_q: Floats

    drawn_from = ()

    def too_many(self, outcomes: int) -> Refusal | None:
        return too_many_entries(outcomes * len(self.log_q))

    def summed(self, whole: Floats) -> Channel:
        """The steps are fine enough once each row's divergence from two mixtures has settled."""
        true, believed = whole
        mixtures = [logsumexp(true), logsumexp(believed + self.log_q[:, None])]
        settling = [(np.exp(true) * finite_or_zero(true - m)).sum(axis=1) for m in mixtures]
        return Channel.exact(np.hstack(settling), true=true, believed=believed)


def too_many_entries(entries: int) -> Refusal | None:
    fits = entries <= limits.CHANNEL_CELLS
    return None if fits else Refusal.of_sum(np.log10(entries), "entries in its channel")


def chances_of(logs: Floats) -> Floats:
    """With the tiniest set to 0, since denormal products are slow."""
    return np.exp(logs, where=logs > -150, out=np.zeros(logs.shape))


class _Columns(NamedTuple):
    logs: Floats
    statistics: Readings


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledChannel(Channel):
    statistics: Readings
    """What tells the outcomes apart."""


@dataclass(frozen=True, eq=False)
class EveryOutcome(Measure[_Columns, LabelledChannel]):
    """The same channel, with no outcome standing for its neighbours, and with their names."""

    whole: WholeChannel

    drawn_from = ()
    is_smooth = False

    def too_many(self, outcomes: int) -> Refusal | None:
        return self.whole.too_many(outcomes)

    def listed(self, scored: Scored, log_weights: Floats) -> _Columns:
        logs = OverChannel.log_likelihoods(scored) + log_weights
        kept = logs.max(axis=(0, 1)) > -np.inf
        return _Columns(logs[..., kept], {n: x[kept] for n, x in scored.statistics().items()})

    def joined(self, parts: Iterable[_Columns]) -> _Columns:
        logs, each = zip(*parts, strict=True)
        statistics = {name: np.concatenate([part[name] for part in each]) for name in each[0]}
        return _Columns(self.whole.joined(logs), statistics)

    def summed(self, whole: _Columns) -> LabelledChannel:
        return LabelledChannel(**vars(self.whole.summed(whole.logs)), statistics=whole.statistics)
