"""Meet rare events by making one happen in a small share of the draws, and weighting back.

A tilted draw picks one part of the outcome, whether an output, an item or a hidden value. So the
ratio of its chance to the plain one is the mean of the parts' ratios, and the weights stay below
16/15 however many parts there are.
"""

from functools import reduce

import numpy as np
from numpy.random import Generator

from leakgauge.numerics import Floats, Mask

TILTED = 1 / 16


def shared_out(rng: Generator, tilted: Mask | None, counts: list[int]) -> list[Mask | None]:
    """Give each tilted draw to one of the parts, of which these are the numbers of rare events."""
    eligible = np.flatnonzero(counts)
    if tilted is None or not len(eligible):
        return [None] * len(counts)
    picked = rng.choice(eligible, len(tilted)) if len(eligible) > 1 else eligible
    return [tilted & (picked == part) if count else None for part, count in enumerate(counts)]


def one_tilted(rng: Generator, tilted: Mask | None, n: int) -> Mask | None:
    """Of the n measurements of each draw in turn, mark one where the draw is tilted."""
    if tilted is None:
        return None
    return np.asarray(
        ((np.arange(n) == rng.integers(n, size=(len(tilted), 1))) & tilted[:, None]).ravel()
    )


def mean_ratio(ratios: list[Floats | None]) -> Floats:
    """None stands for a part that is never tilted."""
    found = [ratio for ratio in ratios if ratio is not None]
    return reduce(np.add, found) / len(found) if found else np.ones(1)


def events_among(counts: list[int]) -> int:
    """One over the least share of the tilted draws that goes to any rare event of these parts."""
    return int(np.count_nonzero(counts)) * max(counts, default=0)


def weight_of(ratio: Floats) -> Floats:
    """The importance weight of an outcome that is `ratio` times likelier in a tilted draw."""
    return 1 / (1 - TILTED + TILTED * ratio)
