"""A channel with no closed form, whose chances are estimated from draws in each state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leakgauge.numerics import Floats, Rng
from leakgauge.parallel.streams import Seed
from leakgauge.parallel.workers import Workers

DRAWS_PER_READING = 4
"""With fewer, the noise in the estimated chances tells states apart in every bootstrap copy."""


@dataclass(frozen=True, eq=False)
class SimulatedChannel(ABC):
    """`counts` and `chances` are [states, values], and are empty until it is `fitted`."""

    names: tuple[str, ...]
    numbers_per_draw: int
    """The work of one draw in every state."""
    counts: Floats
    chances: Floats
    unseen: Floats
    """Each state's chance of a value that no state gave."""
    added: float = field(default=0.5, kw_only=True)
    """To each count: a value that was never seen is rare, not impossible."""

    @abstractmethod
    def fitted(self, draws: int, seed: Seed, workers: Workers) -> Self: ...

    @property
    @abstractmethod
    def has_every_value(self) -> bool:
        """Whether it is known that no value failed to come up, as of a light that showed both."""

    @property
    def draws(self) -> int:
        return int(self.counts[0].sum())

    def counted(self, counts: Floats) -> Self:
        draws = counts[0].sum()
        chances = (counts + self.added) / (draws + counts.shape[1] * self.added)
        unseen = np.full((len(counts), 1), self.added / draws)
        return replace(self, counts=counts, chances=chances, unseen=unseen)

    def perturbed(self, rng: Rng) -> Self:
        """A channel that the same draws could have come from."""
        weights = np.maximum(rng.gamma(self.counts + self.added), 1e-300)
        unseen = rng.gamma(self.added, 1 / self.draws, self.unseen.shape) + 1e-300
        return replace(self, chances=weights / weights.sum(axis=1, keepdims=True), unseen=unseen)

    def at_its_sharpest(self) -> Self:
        """What never came up in a state all but never does. No perturbed copy goes so far."""
        return replace(self, chances=np.maximum(self.counts / self.draws, 1e-300))
