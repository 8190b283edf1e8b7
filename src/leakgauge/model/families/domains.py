"""The values that a family's arguments may take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.numerics import Floats, Mask


@dataclass(frozen=True)
class Domain:
    """The values that an argument may take, and how to say so."""

    holds: Callable[[Floats], Mask]
    description: str
    whole: bool = False


def is_whole(x: Floats) -> Mask:
    distance: Floats = np.abs(x - np.rint(x))
    return distance <= 1e-9


def between(low: float, high: float, why: str) -> Domain:
    ends = f"from {low:g} to {high:g}".replace("e+0", "e").replace("e+", "e")
    return Domain(lambda x: (x >= low) & (x <= high), f"{ends}; {why}")


REAL = Domain(lambda x: np.abs(x) <= limits.MAGNITUDE, "between -1e100 and 1e100")
POSITIVE = Domain(
    lambda x: (x >= 1 / limits.MAGNITUDE) & (x <= limits.MAGNITUDE), "above 0 (1e-100 to 1e100)"
)
NON_NEGATIVE = Domain(lambda x: x >= 0, "0 or more")
RATE = Domain(lambda x: (x >= 0) & (x <= limits.COUNT / 2), "0 or more, and at most 4.5e15")
PROBABILITY = Domain(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")
WHOLE = Domain(lambda x: is_whole(x) & RATE.holds(np.abs(x)), "a whole number; use round()", True)
TRIALS = Domain(lambda x: is_whole(x) & RATE.holds(x), "a whole number from 0 to 4.5e15", True)
