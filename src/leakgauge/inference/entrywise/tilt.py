"""Meet rare states and readings more often than their chance, and weight the draws back.

An occasion is one step of the drawing at which something rare can come up. In a tilted case, one
occasion is picked, and there one component is given one of its rare values.
"""

import numpy as np

from leakgauge.numerics import Floats, Ints, Rng

TILTED = 1 / 16


class Tilt:
    """For a block of cases. With no `occasions`, it only counts them."""

    def __init__(self, rng: Rng, cases: int, occasions: int) -> None:
        self.occasions, self.met, self.sites = occasions, 0, 0
        is_tilted = rng.random(cases) < TILTED * bool(occasions)
        self._picks = np.where(is_tilted, rng.integers(occasions or 1, size=cases), -1)
        self._ratios = np.zeros(cases)

    def cases(self, sites: int) -> Ints:
        """Those to tilt at the next occasion, where each rare thing gets one in `sites` of them."""
        self.met, self.sites = self.met + 1, max(self.sites, sites)
        return np.flatnonzero(self._picks == self.met - 1)

    @property
    def rarity(self) -> float:
        """After counting: the draws for each time that the least favoured rare thing is met."""
        return self.sites * min(self.met, 4) / TILTED

    def add(self, ratios: Floats) -> None:
        """How much likelier what was drawn there is in a tilted case."""
        self._ratios += ratios

    @property
    def weights(self) -> Floats:
        if not self.occasions:
            return np.ones(len(self._ratios))
        return 1 / (1 - TILTED + TILTED * self._ratios / self.occasions)
