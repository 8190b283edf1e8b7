"""What the densities share whose two tails are known in logarithms."""

import numpy as np
from scipy.special import ndtri_exp

from leakgauge.model.families.base import Arguments, Family
from leakgauge.numerics import Floats, quiet

NEAREST, FURTHEST = 1e-300, 1e290
"""No reading is nearer to a pole at 0, or further out in a tail."""
FAINT = 1e-280
"""A smaller tail is about to underflow."""


def score_between(log_below: Floats, log_above: Floats) -> Floats:
    """The Normal number with these tails, from the smaller, which keeps its digits."""
    size: Floats = ndtri_exp(np.minimum(log_below, log_above))
    return np.where(log_below < log_above, size, -size)


class Tailed(Family):
    discrete = False
    is_curved = True

    def _log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        """The log chances of less than x, and of more. All arrays have one shape."""
        raise NotImplementedError

    @quiet
    def log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        x, *spread = np.broadcast_arrays(x, *args)
        return self._log_tails(x, tuple(spread))

    def cdf(self, x: Floats, args: Arguments) -> Floats:
        return np.exp(self.log_tails(x, args)[0])

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        return score_between(*self.log_tails(x, args))

    @quiet
    def log_between(self, low: Floats, high: Floats, args: Arguments) -> Floats:
        below, above = zip(self.log_tails(low, args), self.log_tails(high, args), strict=True)
        more, less = np.where(below[1] < np.log(0.5), below[::-1], above)
        wide = more + np.log(-np.expm1(less - more))
        narrow = self.log_mass(low + (high - low) / 2, args) + np.log(high - low)
        return np.where(more > -np.inf, np.where(more - less < 1e-6, narrow, wide), more)
