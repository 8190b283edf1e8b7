"""Meet rare events by making one happen in a small share of the draws, and weighting back.

A tilted draw picks one part of the outcome, whether an output, an item or a hidden value. So the
ratio of its chance to the plain one is the mean of the parts' ratios, and the weights stay below
16/15 however many parts there are.
"""

import numpy as np
from numpy.random import Generator

from leakgauge.numerics import Array

TILTED = 1 / 16
UNSEEN = 1.5
"""Over the draws: the standard error of a chance that never came up. Twice it is the 95% limit."""


def some_tilted(rng: Generator, count: int) -> Array:
    return rng.random(count) < TILTED


def shared_out(rng: Generator, tilted: Array | None, counts: list[int]) -> list[Array | None]:
    """Give each tilted draw to one of the parts, of which these are the numbers of rare events."""
    eligible = np.flatnonzero(counts)
    if tilted is None or not len(eligible):
        return [None] * len(counts)
    picked = rng.choice(eligible, len(tilted)) if len(eligible) > 1 else eligible
    return [tilted & (picked == part) if count else None for part, count in enumerate(counts)]


def mean_ratio(ratios: list[Array | None]) -> Array:
    """None stands for a part that is never tilted."""
    found = [ratio for ratio in ratios if ratio is not None]
    return sum(found) / len(found) if found else np.ones(1)


def events_among(counts: list[int]) -> int:
    """One over the least share of the tilted draws that goes to any rare event of these parts."""
    return int(np.count_nonzero(counts)) * max(counts, default=0)


def weight_of(ratio: Array) -> Array:
    """The importance weight of an outcome that is `ratio` times likelier in a tilted draw."""
    return 1 / (1 - TILTED + TILTED * ratio)


def rebalanced(values: Array, weights: Array, stratum: int) -> Array:
    """Values [averages, outcomes] times their weights, with the noise of the weights taken out.

    A weight's mean is 1, so what it lacks of 1 can go to any value that does not depend on its own
    draw. That of the strata before it is close, and keeps the gain from stratifying.
    """
    weighted, places = values * weights, np.arange(len(weights) // stratum)
    if len(places) < 4:
        return weighted
    near = np.where(places < 2, [places + 1, places + 2], [places - 1, places - 2])
    sums = weighted.reshape(len(values), -1, stratum).sum(axis=2)[:, near].sum(axis=1)
    totals = weights.reshape(-1, stratum).sum(axis=1)[near].sum(axis=0)
    return weighted + (1 - weights) * np.repeat(sums / np.maximum(totals, 0.5), stratum, axis=1)
