"""The flat density between two ends."""

from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from leakgauge.model.families.base import Arguments, Family, Sensitivity
from leakgauge.model.families.continuous import Normal, from_tails
from leakgauge.model.families.domains import REAL
from leakgauge.numerics import EPS, Floats, Mask, Rng, quiet, same


class Uniform(Family):
    name = "uniform"
    parameters: ClassVar = {"low": REAL, "high": REAL}
    discrete = False
    is_flat = has_ends = True

    def for_variable(self) -> Family:
        return _EvenWeights()

    def has_width(self, args: Arguments) -> Mask:
        return args[1] > args[0]

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        """Ends that differ only by rounding must not leave a sliver in which one state is alone."""
        low, high = args
        slack = 4 * EPS * np.maximum(-low, high) + 1e-13 * (high - low)
        return np.where((x >= low - slack) & (x <= high + slack), -np.log(high - low), -np.inf)

    def log_density(self, x: Floats, args: Arguments) -> Floats:
        return np.where((x >= args[0]) & (x <= args[1]), -np.log(args[1] - args[0]), -np.inf)

    def log_guide(self, x: Floats, args: Arguments) -> Floats:
        return Normal().log_joint(x, (self.centre(args), self.smoothness(args)))

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        """Those of the guide. Together, the two ends have the information of its mean."""
        sd, width = self.smoothness(args), args[1] - args[0]
        z = (x - self.centre(args)) / sd
        shift, stretch, information = z / (2 * sd), (z * z - 1) / width, 0.5 / sd**2
        scores = shift - stretch, shift + stretch
        return {at: Sensitivity(x, information, is_exact=False) for at, x in enumerate(scores)}

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        return rng.uniform(args[0], args[1])

    def ends(self, rng: Rng, args: Arguments, high: Floats, depth: float) -> Floats:
        """Just inside: an end itself has no chance, so it refutes nothing."""
        margin = 1e-12 * (args[1] - args[0])
        return super().ends(rng, (args[0] + margin, args[1] - margin), high, depth)

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        return args[0], args[1]

    def centre(self, args: Arguments) -> Floats:
        return np.asarray((args[0] + args[1]) / 2)

    def smoothness(self, args: Arguments) -> Floats:
        return np.asarray((args[1] - args[0]) / np.sqrt(12))

    def corners(self, args: Arguments) -> Floats:
        return np.union1d(args[0], args[1])

    def panel_edges(self, depth: float, args: Arguments) -> Floats:
        return self.corners(args)

    def tail_orders(self, args: Arguments) -> tuple[Arguments, ...]:
        return (-args[0],), (args[1],)

    def cdf(self, x: Floats, args: Arguments) -> Floats:
        low, high = args
        return np.where(high > low, np.clip((x - low) / (high - low), 0, 1), x >= low)

    @quiet
    def log_between(self, low: Floats, high: Floats, args: Arguments) -> Floats:
        overlap = np.minimum(high, args[1]) - np.maximum(low, args[0])
        is_rounding = overlap <= 4 * EPS * np.maximum(-args[0], args[1])
        return np.where(is_rounding, -np.inf, np.log(overlap / (args[1] - args[0])))

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        low, high = args
        below, above = (np.clip(gap / (high - low), 0, 1) for gap in (x - low, high - x))
        return from_tails(below, above)

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        gap: Floats = (args[1] - args[0]) * ndtr(-np.abs(z))
        return np.where(z < 0, args[0] + gap, args[1] - gap)


class _EvenWeights(Uniform):
    """On a variable's values both ends count, and they may be one value."""

    def has_width(self, args: Arguments) -> Mask:
        return np.ones((1, 1), bool)

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        low, high = args
        inside = ((x >= low) | same(x, low)) & ((x <= high) | same(x, high))
        return np.where(inside, 0.0, -np.inf)
