"""Random streams. Each use has its own, so that no two share a draw."""

from enum import IntEnum

import numpy as np

from leakgauge.numerics import Rng

Seed = tuple[int, ...]
"""The user's seed, followed by the streams and counters that lead to one block of work."""


class Stream(IntEnum):
    """Stored results are repeated digit for digit only while these numbers stay."""

    CHANNEL = 1
    BOOTSTRAP = 2
    INSPECTIONS = 3
    TYPICAL_READINGS = 4
    EACH_WORLD = 5
    CASES = 6
    HORIZON = 7
    BOOTSTRAP_CASES = 8
    SHARPEST = 9
    APART = 10
    PILOT = 11
    INNER = 12
    PARTICLES = 13
    HALVES = 14
    BEST_FIXED = 15
    NODES = 16
    SCREENING = 17
    FITTING = 18
    SEARCH = 19
    RIVALS = 20


def generator(*seed: int) -> Rng:
    # The length goes in too, since NumPy pads a short seed with zeros.
    return Rng(np.random.SFC64([*seed, len(seed)]))


def probe() -> Rng:
    """For looking a study over in the same way, whatever the seed."""
    return generator(0)
