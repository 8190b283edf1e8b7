"""The Normal, Laplace and beta densities."""

from typing import ClassVar

import numpy as np
from scipy.special import (
    betainc,
    betaincinv,
    betaln,
    log_ndtr,
    ndtr,
    ndtri,
    ndtri_exp,
    xlog1py,
    xlogy,
)

from leakgauge.model.families.base import Arguments, Family, Sensitivity
from leakgauge.model.families.domains import POSITIVE, REAL
from leakgauge.numerics import Floats, Rng


class _Symmetric(Family):
    """Its arguments are a centre and a scale."""

    discrete = False

    def _log_below(self, z: Floats) -> Floats:
        raise NotImplementedError

    def cdf(self, x: Floats, args: Arguments) -> Floats:
        return np.exp(self._log_below((x - args[0]) / args[1]))

    def smoothness(self, args: Arguments) -> Floats:
        return args[1]

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        return args[0] + sds * args[1], args[1]

    def log_between(self, low: Floats, high: Floats, args: Arguments) -> Floats:
        # A reading is rounded to the nearest number, so each edge lies half a gap lower.
        a, b = ((x - args[0] - (x - np.nextafter(x, -np.inf)) / 2) / args[1] for x in (low, high))
        a, b = np.where(a + b > 0, [-b, -a], [a, b])  # the lower tail keeps its digits
        upper = self._log_below(b)
        wide = upper + np.log(-np.expm1(self._log_below(a) - upper))
        narrow = self.log_mass((a + b) / 2, (np.zeros(1), np.ones(1)))
        narrow += np.log((high - low) / args[1])
        return np.where((b - a) * (1 - a) < 1e-5, narrow, np.where(upper > -np.inf, wide, upper))


class Normal(_Symmetric):
    name = "normal"
    parameters: ClassVar = {"mean": REAL, "sd": POSITIVE}
    unbounded = is_steered = True
    common = ("sd",)
    tail_power = 2

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        mean, sd = args
        return np.asarray(-0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)))

    def bhattacharyya(self, args: Arguments, others: Arguments) -> Floats:
        (mean, sd), (other_mean, other_sd) = args, others
        of_spread = np.log1p((sd - other_sd) ** 2 / (2 * sd * other_sd)) / 2
        return np.asarray(((mean - other_mean) / np.hypot(sd, other_sd)) ** 2 / 4 + of_spread)

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        return args[0] + args[1] * rng.standard_normal(args[0].shape)

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        reach = np.sqrt(2 * depth) * args[1]
        return args[0] - reach, args[0] + reach

    def _log_below(self, z: Floats) -> Floats:
        return np.asarray(log_ndtr(z))

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        return np.asarray((x - args[0]) / args[1])

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        return args[0] + args[1] * z

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        z, sd = self.to_normal(x, args), args[1]
        return {0: Sensitivity(z / sd, sd**-2), 1: Sensitivity((z * z - 1) / sd, 2 * sd**-2)}

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        return self, (n * args[0], np.sqrt(n) * args[1])

    def scatter_divergence(self, true: Arguments, assumed: Arguments) -> float:
        ratio = true[0] / assumed[0]
        return float(np.sum((ratio**2 - 1) / 2 - np.log(ratio)))

    def reference(self, args: Arguments) -> Arguments:
        return args[0].mean(axis=0, keepdims=True), args[1][:1]

    def features(self, x: Floats, n: int, reference: Arguments) -> Floats:
        return np.asarray((x - n * reference[0]) / reference[1])

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        shift = (args[0] - reference[0]) / reference[1]
        return shift, 0.5 * (shift**2).sum(axis=1)


class Laplace(_Symmetric):
    name = "laplace"
    parameters: ClassVar = {"mean": REAL, "scale": POSITIVE}
    tail_power = 1

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        mean, scale = args
        return np.asarray(-np.abs(x - mean) / scale - np.log(2 * scale))

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        return rng.laplace(args[0], args[1])

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        return args[0] - depth * args[1], args[0] + depth * args[1]

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        return super().shifted(args, 2 * sds)  # its tails are longer

    def corners(self, args: Arguments) -> Floats:
        return np.unique(args[0])

    def _log_below(self, z: Floats) -> Floats:
        return np.where(z < 0, z - np.log(2), np.log1p(-0.5 * np.exp(-np.abs(z))))

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        z = (x - args[0]) / args[1]
        return np.asarray(np.copysign(ndtri_exp(-np.abs(z) - np.log(2)), z))

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        return np.asarray(args[0] + args[1] * np.copysign(log_ndtr(-np.abs(z)) + np.log(2), z))

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        z, scale = (x - args[0]) / args[1], args[1]
        scores = np.sign(z) / scale, (np.abs(z) - 1) / scale
        return {place: Sensitivity(score, scale**-2) for place, score in enumerate(scores)}


class Beta(Family):
    name = "beta"
    parameters: ClassVar = {"a": POSITIVE, "b": POSITIVE}
    discrete = False
    for_outputs = False
    reach = 36.0

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        a, b = args
        inside = xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)
        return np.where((x >= 0) & (x <= 1), inside, -np.inf)

    def cdf(self, x: Floats, args: Arguments) -> Floats:
        return np.asarray(betainc(args[0], args[1], np.clip(x, 0, 1)))

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        return from_tails(self.cdf(x, args), self.cdf(1 - x, args[::-1]))

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        near, far = np.where(z < 0, *args), np.where(z < 0, *args[::-1])
        gap: Floats = betaincinv(near, far, ndtr(-np.abs(z)))
        return np.where(z < 0, gap, 1 - gap)


def from_tails(below: Floats, above: Floats) -> Floats:
    """The smaller one keeps its digits."""
    return np.asarray(np.copysign(ndtri(np.minimum(below, above)), below - above))
