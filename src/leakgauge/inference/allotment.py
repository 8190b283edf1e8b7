"""Give the further draws of simulated channels to the states whose noise moves the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Backend
from leakgauge.numerics import Floats, Ints, Rng, Values
from leakgauge.parallel.workers import Workers

_MOST_GROUPS = 64
_STRAYED = 2.5
"""About the standard errors by which the furthest copy is off."""


@dataclass(frozen=True, eq=False)
class Allotment:
    """The states of all channels lie end to end, and neighbours form a group if they are many."""

    first: Backend
    """With one round of draws in every state."""
    rounds: Ints

    @staticmethod
    def even(first: Backend) -> "Allotment":
        return Allotment(first, np.ones(sum(len(x.counts) for x in first.simulated), np.intp))

    def _by_channel(self, values: Values) -> list[Values]:
        return np.split(values, np.cumsum([len(x.counts) for x in self.first.simulated])[:-1])

    def fitted(self, workers: Workers) -> Backend:
        if self.rounds.max() == 1:
            return self.first
        more = iter(self._by_channel(self.rounds - 1))
        return self.first.with_simulated(lambda own: own.topped_up(next(more), workers))

    def variances(
        self, fit: Backend, copy: Backend, change: Callable[[Backend], float], rng: Rng
    ) -> Floats:
        """Each state's share, from the `change` in the result of a perturbed copy. A nudge to its
        group shows a slope, and putting the group back as it is in the fit shows a jump."""
        size = len(self.rounds)
        groups = np.arange(size) * min(size, _MOST_GROUPS) // size

        def effect(group: int) -> float:
            masks = self._by_channel(groups == group)
            states, both = iter(masks), zip(masks, fit.simulated, strict=True)
            nudged = copy.with_simulated(lambda own: own.nudged(next(states), rng))
            restored = copy.with_simulated(lambda own: own.restored(*next(both)))
            return max(change(nudged), change(restored) / _STRAYED)

        effects = np.array([*map(effect, range(groups[-1] + 1))])
        return np.asarray((effects**2 / np.bincount(groups))[groups])

    def reducing(self, variances: Floats, factor: float) -> "Allotment | None":
        """The cheapest that divides their sum by this factor, or else the best within the cap on
        work. None if there is no such one. Neyman's rule: draws go as the spread over the root of
        their cost."""
        channels = self.first.simulated
        each = [
            np.full(len(x.counts), x.draws * x.numbers_per_draw / len(x.counts)) for x in channels
        ]
        costs, of_one = np.concatenate(each), variances * self.rounds
        if not 0 < variances.sum() < np.inf:
            return None
        # Noisy shares must not starve a state.
        shares = np.sqrt((of_one + 1e-4 * of_one.mean()) / costs)
        wanted, found = variances.sum() / factor, None
        for scale in 1.05 ** np.arange(500) / shares.max():
            rounds = np.maximum(np.rint(scale * shares), self.rounds)
            if rounds @ costs > limits.SIMULATED_NUMBERS:
                break
            if (rounds > self.rounds).any():
                found = replace(self, rounds=rounds.astype(np.intp))
            if (of_one / rounds).sum() <= wanted:
                break
        return found
