"""Draw a world's variants in stratified pairs.

The variants lie along a line, each as long as its proposal probability. A round cuts the line into
equal strata and draws two points from each, so the pairs give an unbiased variance, and every
variant that spans a stratum is certain to be met.
"""

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.screen import Screen
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Ints, Rng, finite_or_zero


class Strata:
    def __init__(self, compiled: Compiled, role: Role, screen: Screen | None) -> None:
        population = compiled.populations[role]
        self.variants = np.arange(population.variants)
        if screen:  # it works best on a block of like spectra
            rank = np.argsort(screen.neighbourly_order())
            self.variants = np.argsort(rank[population.kernel_of_variant], kind="stable")
        self.chances = np.exp(population.log_variants[self.variants])
        edges = np.cumsum(_proposal(compiled, role)[self.variants])
        self.edges = edges / edges[-1]
        self._lines: dict[int, tuple[Floats, Floats]] = {}

    def draw(self, rng: Rng, draws: int, block: slice) -> tuple[Ints, Floats]:
        """The variants for one block of a round, and their importance weights."""
        ends, weights = self._line(draws // 2)
        points = np.arange(block.start, block.stop) // 2 + rng.random(block.stop - block.start)
        places = np.minimum(np.searchsorted(ends, points, side="right"), len(ends) - 1)
        return self.variants[places], weights[places]

    def missed(self, draws: int) -> tuple[int, float]:
        """The variants that a round of this size is not certain to meet, and their probability."""
        uncertain = np.diff(self.edges, prepend=0) * draws < 4
        return int(uncertain.sum()), float(self.chances[uncertain].sum())

    def _line(self, strata: int) -> tuple[Floats, Floats]:
        """The variants' far ends, counted in strata, and their importance weights.

        A long variant ends where a stratum does. Otherwise one pair of draws would have to measure
        the step between two variants, and would mostly miss it.
        """
        if strata not in self._lines:
            ends = self.edges * strata
            is_long = np.diff(ends, prepend=0) >= 2
            before, after = is_long, np.append(is_long[1:], False)
            rounded = [np.round(ends), np.floor(ends), np.ceil(ends)]
            ends = np.select([before & after, before, after], rounded, ends)
            self._lines[strata] = ends, self.chances * strata / np.diff(ends, prepend=0)
        return self._lines[strata]


def _proposal(compiled: Compiled, role: Role) -> Floats:
    """Mostly the world's own chances; the rest goes evenly to all, and to the most surprising."""
    population, belief = compiled.populations[role], compiled.populations[BELIEF]
    chances, surprise = np.exp(population.log_variants), 1 - population.log_variants
    if role == TRUTH:
        for secret in compiled.secrets:
            doubt = -finite_or_zero(secret.logs[BELIEF])[secret.of_state[TRUTH]]
            np.maximum.at(surprise, population.variant_of_state, doubt)
    if compiled.shares_likelihood:
        doubt = -finite_or_zero(belief.log_kernels)[population.kernel_of_variant]
        surprise = np.maximum(surprise, doubt)
    even = 1 / 32 if compiled.shares_likelihood else 1 / 8
    surprising = chances * surprise / (8 * chances @ surprise)
    return np.asarray((7 / 8 - even) * chances + surprising + even / len(chances))
