"""An estimate of an integral, with the signs of how far to trust it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, logsumexp, shares_of

_HEAVY = 5
"""A weight is heavy from so many times the mean."""
_LOST = 2.0
"""The excess of a witness where no draw has any weight."""


class Check(IntEnum):
    """Their means over the outcomes are what counts. The witness is the state that made the
    readings, and so a draw from the true posterior."""

    VARIANCE = 0
    """Of the logarithm, which falls short by half of that."""
    BIAS = 1
    """That half, and four times as much where some weights are heavy."""
    EXCESS = 2
    """How much heavier the witness is than the draws say that it should be."""
    MISSED = 3
    """What further modes may add."""
    VARIANCE_BELOW = 4
    MISSED_BELOW = 5
    BEYOND = 6
    """Whether the mode lies at the last score that floating point lets a density reach."""


def bias_bound(checks: Floats) -> float:
    """From the means of the checks."""
    missed = checks[Check.MISSED] + checks[Check.MISSED_BELOW]
    return float(checks[Check.BIAS] + 2 * max(checks[Check.EXCESS], 0) + missed)


@dataclass(frozen=True, eq=False)
class Integral:
    """Arrays are [rows, ...]."""

    logs: Floats
    """Of an estimate without bias."""
    checks: Floats
    """[rows, `Check`], without the witness's own excess."""
    excess: Floats
    has_witness: Mask
    draws: Mapping[str, Values]
    """[rows, draws, ...], from the posterior."""

    @staticmethod
    def of_weights(witness: Floats, logs: Floats, groups: int) -> "Integral":
        """From the log weights of the witness, -inf for none, and of the draws."""
        (rows, draws), total, shares = logs.shape, logsumexp(logs, axis=1), shares_of(logs)
        checks, usual = np.zeros((rows, len(Check))), np.log1p(_HEAVY / draws)
        variance = shares.reshape(rows, groups, -1).sum(axis=2).var(axis=1, ddof=1) * groups
        is_heavy = shares.max(axis=1) > min(_HEAVY / draws, 1 / 3)
        checks[:, Check.VARIANCE], checks[:, Check.BIAS] = (
            variance,
            variance * np.where(is_heavy, 2, 0.5),
        )
        checks[:, Check.EXCESS] = -np.vecdot(shares, np.maximum(np.log1p(shares) - usual, 0))
        is_lost = np.isneginf(total) & (witness > -np.inf)
        excess = np.where(is_lost, _LOST, np.fmax(np.logaddexp(0, witness - total) - usual, 0))
        mean = np.where(is_lost, witness, total) - np.log(draws)
        return Integral(mean, checks, excess, witness > -np.inf, {})

    @staticmethod
    def joined(parts: Sequence["Integral"]) -> "Integral":
        arrays = ((part.logs, part.checks, part.excess, part.has_witness) for part in parts)
        logs, checks, excess, has_witness = map(np.concatenate, zip(*arrays, strict=True))
        draws = {name: np.concatenate([p.draws[name] for p in parts]) for name in parts[0].draws}
        return Integral(logs, checks, excess, has_witness, draws)

    @property
    def corrected(self) -> Floats:
        return np.asarray(self.logs + self.checks[:, Check.VARIANCE] / 2)

    def summed(self, count: int, rng: Rng) -> "Integral":
        """Over runs of so many rows, which exclude each other."""
        if count == 1:
            return self
        shares = shares_of(logs := self.logs.reshape(-1, count))
        checks = np.einsum("rv,rvc->rc", shares, self.checks.reshape(*logs.shape, -1))
        kept = max((x.shape[1] for x in self.draws.values()), default=0)
        picks = resampled(shares, kept, rng) + count * np.arange(len(logs))[:, None]
        draws = {name: x[picks, np.arange(kept)] for name, x in self.draws.items()}
        excess, witnesses = (
            x.reshape(logs.shape).sum(axis=1) for x in (self.excess, self.has_witness)
        )
        return Integral(logsumexp(logs, axis=1), checks, excess, witnesses > 0, draws)

    def checks_of_runs(self, count: int, witness: float = 0, least: float = 0) -> Floats:
        """[runs, `Check`]. A row counts by its posterior, but by no less than these."""
        shares = shares_of(logs := self.logs.reshape(-1, count))
        floors = np.where(self.has_witness.reshape(logs.shape), witness, least)
        checks = self.checks.reshape(*logs.shape, -1)
        found: Floats = np.einsum("rv,rvc->rc", np.maximum(shares, floors), checks)
        found[:, Check.EXCESS] = np.vecdot(shares, checks[..., Check.EXCESS])
        found[:, Check.EXCESS] += self.excess.reshape(logs.shape).sum(axis=1)
        return found


def resampled(shares: Floats, count: int, rng: Rng) -> Ints:
    """[rows, count] columns, each as often as its share says, in no order."""
    rows = np.arange(len(shares))[:, None]
    if not count:
        return rows[:, :0]
    edges = np.cumsum(shares, axis=1)
    points = (np.arange(count) + rng.random(rows.shape)) / count * edges[:, -1:]
    picks = np.searchsorted((edges + 2 * rows).ravel(), points + 2 * rows, side="right")
    return rng.permuted(np.minimum(picks - shares.shape[1] * rows, shares.shape[1] - 1), axis=1)
