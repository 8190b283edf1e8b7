"""Draw states in stratified pairs.

The states lie along a line, each as long as its proposal probability. A round cuts the line into
equal strata and draws two points from each, so the pairs give an unbiased variance, and every
state that spans a stratum is certain to be met.
"""

import numpy as np

from leakgauge.numerics import Floats, Ints, Rng

_SMOOTH, _MANY = 16, 64
"""Rounding a state of so many strata hardly changes its weight; and so many steps average out."""


def stratified(chances: Floats, cases: int, rng: Rng) -> Ints:
    """States, two from each of equally likely strata, so that rare ones get their share."""
    edges, case = np.cumsum(chances), np.arange(cases)
    start = np.minimum(case - case % 2, max(cases - 2 - cases % 2, 0))  # an odd case joins the last
    points = (start + rng.random(cases) * np.where(start == start[-1], cases - start, 2)) / cases
    places = np.searchsorted(edges, points * edges[-1], side="right")
    return np.asarray(np.minimum(places, np.flatnonzero(chances)[-1]))


class Strata:
    def __init__(
        self, chances: Floats, proposal: Floats, order: Ints, is_steered: bool = False
    ) -> None:
        self.is_steered = is_steered
        self.states, self.chances, edges = order, chances[order], np.cumsum(proposal[order])
        self.edges = edges / edges[-1]
        self._lines: dict[int, tuple[Floats, Floats]] = {}

    def draw(self, rng: Rng, draws: int, block: slice) -> tuple[Ints, Floats]:
        """The states for one block of a round, and their importance weights."""
        ends, weights = self._line(draws // 2)
        points = np.arange(block.start, block.stop) // 2 + rng.random(block.stop - block.start)
        places = np.minimum(np.searchsorted(ends, points, side="right"), len(ends) - 1)
        return self.states[places], weights[places]

    def missed(self, draws: float) -> tuple[int, float]:
        """The states that a round of this size is not certain to meet, and their probability."""
        uncertain = np.diff(self.edges, prepend=0) * draws < 4
        return int(uncertain.sum()), float(self.chances[uncertain].sum())

    def _line(self, strata: int) -> tuple[Floats, Floats]:
        """The states' far ends, counted in strata, and their importance weights.

        A long state ends where a stratum does. Otherwise one pair of draws would have to measure
        the step between two states, and would mostly miss it. But that makes the weights uneven,
        which spoils a lattice.
        """
        if strata not in self._lines:
            ends = self.edges * strata
            is_long = (lengths := np.diff(ends, prepend=0)) >= 2
            if self.is_steered and np.count_nonzero(is_long & (lengths < _SMOOTH)) >= _MANY:
                is_long = lengths >= _SMOOTH
            before, after = is_long, np.append(is_long[1:], False)
            rounded = [np.round(ends), np.floor(ends), np.ceil(ends)]
            ends = np.select([before & after, before, after], rounded, ends)
            self._lines[strata] = ends, self.chances * strata / np.diff(ends, prepend=0)
        return self._lines[strata]
