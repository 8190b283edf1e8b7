"""The mean number of guesses at a pattern of independent parts, whose values cannot be listed.

It is 1/2 + the mean count of rivals t with q(t | o) > q(s | o), where s and any tie count half. The
log of that ratio adds up over the parts. Triples (s, o, t) are drawn with a tilt that makes such
rivals common, however rare they are among all patterns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge.inference import UNSEEN
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, finite_or_zero, logsumexp, slices

_TIE = 1e-9
_ROUND, _MOST_TRIPLES = 4096, 2e7


@dataclass(frozen=True, eq=False)
class Part:
    """log p(s, o), and log q(s, o) less a term in o, as [values, outcomes]."""

    count: int
    true: Floats
    believed: Floats

    @staticmethod
    def of(count: int, true: Floats, believed: Floats) -> "Part":
        seen = true.max(axis=0) > -np.inf
        believed = believed[:, seen]
        return Part(count, true[:, seen], believed - finite_or_zero(believed.max(axis=0)))

    @property
    def refutes(self) -> bool:
        return bool((np.isneginf(self.believed) & (self.true > -np.inf)).any())

    @property
    def only_ties(self) -> bool:
        return bool(finite_or_zero(self.believed).min() > -1e-12)

    def tilted(self, tilt: float) -> tuple[Floats, Floats]:
        """The log weights of the true value, and of a rival."""
        logs = tilt * finite_or_zero(self.believed)
        return self.true - logs, np.where(self.believed > -np.inf, logs, -np.inf)

    def log_mass(self, tilt: float) -> float:
        return float(logsumexp(sum(map(logsumexp, self.tilted(tilt)), np.zeros(1))))

    def log_ratios(self, tilt: float, draws: int, rng: Rng) -> Floats:
        """Each summed over all parts of this kind."""
        own, rivals = self.tilted(tilt)
        true, size = _Columns((own + logsumexp(rivals)).reshape(-1, 1)), own.shape[1]
        rival, found = _Columns(rivals), np.zeros(draws)
        for some in slices(draws, BLOCK // self.count):
            first = np.zeros((some.stop - some.start, self.count), int)
            values, outcomes = np.divmod(true.drawn(first, rng), size)
            ratios = self.believed[rival.drawn(outcomes, rng), outcomes]
            found[some] = (ratios - self.believed[values, outcomes]).sum(axis=1)
        return found


class _Columns:
    """Distributions over the rows, from log weights."""

    def __init__(self, logs: Floats) -> None:
        self.rows, edges = len(logs), np.cumsum(np.exp(logs - logs.max(axis=0)), axis=0)
        self.line = (edges / edges[-1] + 2 * np.arange(logs.shape[1])).T.ravel()

    def drawn(self, columns: Ints, rng: Rng) -> Ints:
        points = 2 * columns + rng.random(columns.shape) * (1 - 1e-9)
        return np.asarray(self.line.searchsorted(points, side="right") - self.rows * columns)


class Rank(NamedTuple):
    log_rivals: float
    error: float
    """As a share of the rivals."""


def mean_rank(parts: Sequence[Part], share: float, rng: Rng) -> Rank:
    """To a standard error of that share, if the work allows. No part `refutes`."""

    def log_mass(tilt: float) -> float:
        return sum(part.count * part.log_mass(tilt) for part in parts)

    if all(part.only_ties for part in parts):
        return Rank(log_mass(0) - math.log(2), 0.0)
    from scipy.optimize import minimize_scalar  # slow to import, and few guesses need it

    search = minimize_scalar(
        lambda x: log_mass(math.sinh(x)), bounds=(0, 12), options={"xatol": 2e-3}
    )
    tilt = math.sinh(search.x)
    most, draws = max(_MOST_TRIPLES / sum(part.count for part in parts), 64), _ROUND
    weights = np.zeros(0)
    while (draws := int(min(draws, most - len(weights)))) > 0:
        ratios = sum((part.log_ratios(tilt, draws, rng) for part in parts), np.zeros(1))
        counts = np.where(np.abs(ratios) <= _TIE, 0.5, ratios > 0)
        weights = np.append(weights, counts * np.exp(-tilt * np.maximum(ratios, 0)))
        mean = max(weights.mean(), 1e-300)
        error = math.hypot(weights.std() / len(weights) ** 0.5, UNSEEN / len(weights)) / mean
        growth = min(1.1 * (min(error, 1) / share) ** 2 - 1, 16) if error > share else 0
        draws = int(growth * len(weights))
    return Rank(log_mass(tilt) + math.log(mean), float(error))
