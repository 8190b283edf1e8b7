"""A channel with no closed form, whose chances are estimated from draws in each state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leakgauge.numerics import Floats, Ints, Mask, Rng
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

    @abstractmethod
    def topped_up(self, rounds: Ints, workers: Workers) -> Self:
        """One that is just `fitted`, with so many more rounds of as many draws in each state."""

    @property
    @abstractmethod
    def has_every_value(self) -> bool:
        """Whether it is known that no value failed to come up, as of a light that showed both."""

    @property
    def draws(self) -> int:
        """The fewest in any state."""
        return int(self._draws.min())

    @property
    def _draws(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1, keepdims=True))

    def counted(self, counts: Floats) -> Self:
        draws = counts.sum(axis=1, keepdims=True)
        chances = (counts + self.added) / (draws + counts.shape[1] * self.added)
        return replace(self, counts=counts, chances=chances, unseen=self.added / draws)

    def perturbed(self, rng: Rng, spread: float = 1.0) -> Self:
        """A channel that the same draws could have come from, or `spread` times as far off."""
        weights = np.maximum(rng.gamma(self.counts / spread**2 + self.added), 1e-300)
        unseen = rng.gamma(self.added, 1 / self._draws) + 1e-300
        return replace(self, chances=weights / weights.sum(axis=1, keepdims=True), unseen=unseen)

    def nudged(self, states: Mask, rng: Rng) -> Self:
        """With the chances of these states moved by one standard error, in a random direction."""
        if not states.any():
            return self
        roots, steps = np.sqrt(self.chances), rng.standard_normal(self.chances.shape)
        steps -= roots * (roots * steps).sum(axis=1, keepdims=True)
        squares = np.maximum(np.square(steps).sum(axis=1, keepdims=True), 1e-300)
        lengths = np.sqrt((steps.shape[1] - 1) / (4 * self._draws * squares))
        weights = np.maximum(np.square(roots + steps * lengths * states[:, None]), 1e-300)
        return replace(self, chances=weights / weights.sum(axis=1, keepdims=True))

    def restored(self, states: Mask, fit: "SimulatedChannel") -> Self:
        return replace(self, chances=np.where(states[:, None], fit.chances, self.chances))

    def at_its_sharpest(self) -> Self:
        """What never came up in a state all but never does. No perturbed copy goes so far."""
        return replace(self, chances=np.maximum(self.counts / self._draws, 1e-300))
