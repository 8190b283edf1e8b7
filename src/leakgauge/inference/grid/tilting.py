"""Meet rare events by making one happen in a small share of the draws, and weighting back.

A tilted draw picks one part of the outcome, whether an output, an item or a hidden value. So the
ratio of its chance to the plain one is the mean of the parts' ratios, and the weights stay below
16/15 however many parts there are.
"""

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

import numpy as np

from leakgauge.model.scenario import Role
from leakgauge.numerics import Floats, Ints, Mask, Rng

TILTED = 1 / 16


class Order(NamedTuple):
    """What to draw: n measurements from each of the `inputs`."""

    likelihood: Role
    inputs: Ints
    n: int
    tilted: Mask | None = None
    mirrored: bool = False
    """Whether every second draw is the antithetic twin of the one before."""
    taken: Collection[str] = ()
    """The scopes whose readings are not taken again."""

    def one_tilted(self, rng: Rng) -> Mask | None:
        """Of the measurements of each draw in turn, one is marked where the draw is tilted."""
        if self.tilted is None:
            return None
        picked = np.equal(np.arange(self.n), rng.integers(self.n, size=(len(self.inputs), 1)))
        return np.ravel(picked & self.tilted[:, None])


def shared_out(rng: Rng, tilted: Mask | None, counts: list[int]) -> list[Mask | None]:
    """Give each tilted draw to one of the parts, of which these are the numbers of rare events."""
    eligible = np.flatnonzero(counts)
    if tilted is None or not len(eligible):
        return [None] * len(counts)
    picked = rng.choice(eligible, len(tilted)) if len(eligible) > 1 else eligible
    return [tilted & (picked == part) if count else None for part, count in enumerate(counts)]


def mean_ratio(ratios: list[Floats | None]) -> Floats:
    """None stands for a part that is never tilted."""
    found = [ratio for ratio in ratios if ratio is not None]
    return reduce(np.add, found) / len(found) if found else np.ones(1)


def events_among(counts: list[int]) -> int:
    """One over the least share of the tilted draws that goes to any rare event of these parts."""
    return int(np.count_nonzero(counts)) * max(counts, default=0)
