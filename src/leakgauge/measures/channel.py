"""The whole channel from a secret to the outcomes, for the measures that need all of it at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.inference import Answer, Estimate, Measure, Readings, Refusal, Scored
from leakgauge.numerics import BLOCK, Floats, finite_or_zero, logsumexp, slices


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

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        """Of several readings, most combinations are too rare to add to any mean of a log ratio.
        Those that rule a value out stay, since they can make one infinite."""
        logs = self.log_likelihoods(scored) + log_weights
        top = logs.max(axis=(0, 1))
        matters = top + np.log1p(top - logs.min(axis=(0, 1))) > -limits.DEPTH
        return logs.compress(matters, axis=-1)

    def summed(self, whole: Floats) -> Channel:
        """The steps are fine enough once each row's divergence from two mixtures has settled."""
        true, believed = whole
        settling = np.zeros((2, len(true)))
        for part in in_cache(true):
            logs, chances = true[:, part], np.exp(true[:, part])
            mixtures = [logsumexp(logs), logsumexp(believed[:, part] + self.log_q[:, None])]
            settling += [(chances * finite_or_zero(logs - m)).sum(axis=1) for m in mixtures]
        return Channel.exact(settling.ravel(), true=true, believed=believed)


def in_cache(logs: Floats) -> Iterator[slice]:
    """Blocks of a channel's columns."""
    return slices(logs.shape[1], max(BLOCK // len(logs), 64))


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
