"""Number the histograms of n letters, so that any of them can be made without the rest."""

import math

import numpy as np
from scipy.special import gammaln

from leakgauge import limits
from leakgauge.inference.grid.nodes import too_many
from leakgauge.numerics import Floats, Ints


class Multisets:
    """The ways to see n letters of an alphabet, ignoring their order.

    Each is a choice of places for n stars or for the bars between letters, whichever are fewer,
    and is found from its rank through the combinatorial number system.
    """

    def __init__(self, letters: int, n: int) -> None:
        self.letters, self.n = letters, n
        digits = (gammaln(n + letters) - gammaln(n + 1) - gammaln(letters)) / math.log(10)
        if digits > math.log10(limits.EXACT_TERMS) or (letters > 1 and n > limits.AXIS_NODES):
            raise too_many(digits)
        self.size = math.comb(n + letters - 1, n)
        self.lists_letters = n < letters
        self._ranks: list[Ints] = []
        for _ in range(min(n, letters - 1)):
            ranks = np.cumsum(self._ranks[-1]) if self._ranks else np.arange(max(letters, n + 1))
            self._ranks.append(ranks)

    def at(self, index: Ints) -> tuple[Ints, Floats]:
        """Sorted letters [outcomes, n] or counts [outcomes, letters], and their log orderings."""
        chosen = np.empty((len(index), len(self._ranks)), np.int64)
        for place in reversed(range(len(self._ranks))):
            chosen[:, place] = np.searchsorted(self._ranks[place], index, side="right") - 1
            index = index - self._ranks[place][chosen[:, place]]
        if not self.lists_letters:
            counts = np.diff(chosen, axis=1, prepend=0, append=self.n)
            return counts, gammaln(self.n + 1) - gammaln(counts + 1).sum(axis=1)
        run = np.ones(len(chosen))
        log_orders = np.full(len(chosen), gammaln(self.n + 1))
        for place in range(1, self.n):
            run = np.where(chosen[:, place] == chosen[:, place - 1], run + 1, 1)
            log_orders -= np.log(run)
        return chosen, log_orders
