"""Many draws of counts from one state: their distributions are tabled, and most take a look-up."""

from functools import lru_cache

import numpy as np

from leakgauge.model.families.base import Arguments, Family
from leakgauge.numerics import Floats, Rng, ranges

_DEPTH = 40.0
"""Less is left out than a random number in floating point could land on."""
_MOST_SLICES = 2**18
"""In all entries, so that the table stays in the cache."""


class Inversion:
    """Each entry's chances are cut into equal slices, and most slices lie within one count."""

    def __init__(
        self, family: Family, args: Arguments, low: Floats, sizes: Floats, slices: int
    ) -> None:
        entries, steps = ranges(sizes.astype(np.int64))
        self._counts, self._slices = low[entries] + steps, slices
        masses = np.zeros((len(low), steps.max() + 1))
        own = tuple(arg[0, entries] for arg in args)
        masses[entries, steps] = np.exp(family.log_mass(self._counts, own))
        cumulative = masses.cumsum(axis=1)
        # The entries' distributions lie end to end, in units of a slice.
        self._ends = ((cumulative / cumulative[:, -1:])[entries, steps] + entries) * slices
        lengths = np.diff(np.ceil(self._ends), prepend=0).astype(np.int64)
        self._quick = np.repeat(self._counts.astype(np.int32), lengths)
        self._quick[self._ends[self._ends % 1 > 0].astype(np.int64)] = -1
        self._starts = slices * np.arange(len(low))[:, None]

    def draw(self, rng: Rng, count: int) -> Floats:
        """[count, entries]"""
        keys = rng.integers(0, 2**16, (len(self._starts), count), np.uint16)
        keys &= self._slices - 1
        quick = self._quick.take(places := keys + self._starts)
        unsure, drawn = np.flatnonzero(quick < 0), quick.astype(float)
        starts = places.ravel()[unsure]
        points = np.minimum(starts + rng.random(len(unsure)), np.nextafter(starts + 1.0, 0))
        drawn.ravel()[unsure] = self._counts[np.searchsorted(self._ends, points, side="right")]
        return np.asarray(drawn.T)


def inversion_for(family: Family, args: Arguments, draws: int) -> Inversion | None:
    """For arguments [1, entries]. None where so many draws would not repay the table."""
    if not (family.discrete and family.non_negative) or family.probabilities:
        return None
    return _tabled(family, tuple(tuple(arg[0].tolist()) for arg in args), draws)


@lru_cache(maxsize=8)  # a state's runs follow each other, and outputs often share their law
def _tabled(family: Family, numbers: tuple[tuple[float, ...], ...], draws: int) -> Inversion | None:
    args = tuple(np.array([arg]) for arg in numbers)
    low, high = (end[0] for end in family.window(_DEPTH, args))
    low, sizes = np.floor(low), np.ceil(high) - np.floor(low) + 1
    slices = 2 ** min(_MOST_SLICES // len(low), 64 * int(sizes.mean()), 2**15).bit_length() // 2
    if not 2 * sizes.mean() <= min(draws, slices) or high.max() >= 2**31 - 1:
        return None
    return Inversion(family, args, low, sizes, slices)
