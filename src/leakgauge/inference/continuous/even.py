"""Standard Normal points that are spread more evenly than random ones."""

import numpy as np
from scipy.special import ndtri

from leakgauge.numerics import Floats, Rng

_MOST_FOR_ROBERTS = 8
"""With more unknowns its steps are too alike, and a Latin hypercube does better."""


def even_scores(rng: Rng, sets: int, count: int, unknowns: int) -> Floats:
    """[sets, count, unknowns]: Roberts' sequence, which is even in every stretch, with a random
    shift for each set. `scipy.stats.qmc` would add half a second to the start."""
    steps = np.arange(count)[:, None]
    if unknowns > _MOST_FOR_ROBERTS:
        points = rng.permuted(np.tile(steps / count, (sets, 1, unknowns)), axis=1)
    else:
        ratio = 2.0
        for _ in range(60):
            ratio = (1 + ratio) ** (1 / (unknowns + 1))
        points = steps * ratio ** -np.arange(1.0, unknowns + 1)
    return np.asarray(ndtri(((points + rng.random((sets, 1, unknowns))) % 1).clip(1e-16)))
