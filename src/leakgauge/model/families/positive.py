"""Densities on the numbers above 0."""

from typing import ClassVar

import numpy as np
from scipy.special import (
    digamma,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    gammaln,
    log_ndtr,
    ndtr,
    polygamma,
    xlogy,
)

from leakgauge.model.families import large_draws
from leakgauge.model.families.base import MOMENT_DEPTH, Arguments, Family, Sensitivity
from leakgauge.model.families.continuous import Normal
from leakgauge.model.families.domains import POSITIVE, Domain, between
from leakgauge.model.families.masses import log_ratio, log_tail_ratio, poisson_log_mass
from leakgauge.model.families.tailed import FAINT, FURTHEST, NEAREST, Tailed
from leakgauge.numerics import Floats, Rng, quiet, ranges

_PLAIN_SHAPE = 1e4
"""Up to here, the textbook form of the gamma density is good to 1e-10."""
_OCTAVES = 60
"""Panels go so far down towards 0, where another world may have mass and a logarithm has a pole."""


class _Positive(Tailed):
    unbounded = has_ends = True

    def corners(self, args: Arguments) -> Floats:
        return np.zeros(1)

    def panel_edges(self, depth: float, args: Arguments) -> Floats:
        """Evenly spaced in the logarithm: an octave at most, and about two standard deviations."""
        low, high = map(np.log2, self.window(depth, args))
        steps = 2 ** np.floor(np.log2(np.minimum(2 * self.smoothness(args) / self.centre(args), 1)))
        found = [np.arange(np.ceil(max(low.min() - _OCTAVES, np.log2(NEAREST))), high.max())]
        for step in np.unique(steps):  # powers of two, so that states share their edges
            spans = np.floor(low / step)[steps == step], np.ceil(high / step)[steps == step]
            first, last = np.unique(spans, axis=1)
            first[1:] = np.maximum(first[1:], np.maximum.accumulate(last)[:-1])
            owner, index = ranges(np.maximum(last - first + 1, 0).astype(np.int64))
            found.append(step * (first[owner] + index))
        return np.asarray(np.exp2(np.concatenate(found)))


class Gamma(_Positive):
    name = "gamma"
    parameters: ClassVar[dict[str, Domain]] = {
        "shape": between(0.05, 1e15, "below that, readings are too near 0 for floating point"),
        "scale": POSITIVE,
    }
    common: ClassVar[tuple[str, ...]] = ("shape",)
    tail_power = 1

    def for_variable(self) -> Family:
        return _AnyGamma()

    def _both(self, args: Arguments) -> Arguments:
        return args

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        """A recorded 0 is a reading that was too small to write."""
        return self.log_density(np.where(x == 0, NEAREST, x), args)

    @quiet
    def log_density(self, x: Floats, args: Arguments) -> Floats:
        shape, scale = self._both(args)
        logs = xlogy(shape - 1, x) - x / scale - (shape * np.log(scale) + gammaln(shape))
        if (shape > _PLAIN_SHAPE).any():
            saddle = poisson_log_mass(shape, x / scale) + np.log(shape) - np.log(x)
            logs = np.where((shape > _PLAIN_SHAPE) & (saddle > -np.inf), saddle, logs)
        return np.where(x >= 0, logs, -np.inf)

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        shape, scale = self._both(args)
        found = {len(args) - 1: Sensitivity((x / scale - shape) / scale, shape / scale**2)}
        if len(args) > 1:  # the two are correlated, so their informations do not add up
            score = np.log(x / scale) - digamma(shape)
            found[0] = Sensitivity(score, polygamma(1, shape), is_exact=False)
        return found

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        shape, scale = np.broadcast_arrays(*self._both(args))
        return np.maximum(large_draws.gamma(rng, shape, shape * scale), NEAREST)

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        """From Chernoff's bound."""
        each, mean = depth / self._both(args)[0], self.centre(args)
        low = mean * np.maximum(np.exp(-1 - each), 1 - np.sqrt(2 * each))
        return np.maximum(low, NEAREST), mean * (1 + each + np.sqrt(2 * each))

    def centre(self, args: Arguments) -> Floats:
        shape, scale = self._both(args)
        return shape * scale

    def smoothness(self, args: Arguments) -> Floats:
        shape, scale = self._both(args)
        return np.asarray(np.sqrt(shape) * scale)

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        shape, scale = self._both(args)
        spread = abs(sds) / np.sqrt(shape)
        growth = 1 + spread + spread**2 / 3 if sds > 0 else np.exp(-spread)
        return *args[:-1], scale * growth

    def tail_orders(self, args: Arguments) -> tuple[Arguments, ...]:
        shape, scale = self._both(args)
        return (-shape,), (scale, shape)

    def _log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        shape, scale = np.broadcast_arrays(*self._both(args))
        y = np.clip(x / scale, 0, FURTHEST)
        below, above = gammainc(shape, y), gammaincc(shape, y)
        logs = np.log([below, above])
        # Past 4.5 sds, SciPy's `gammainc` sums too few terms for a large shape.
        is_low = (below < np.where(shape > 5e4, 1e-5, FAINT)) & (y > 0)
        for side, is_far in enumerate((is_low, above < FAINT)):
            if is_far.any():
                k, rate = shape[is_far], y[is_far]
                terms = (k - 1, -1, rate, 0) if side else (rate, 0, k + 1, 1)
                far = poisson_log_mass(k, rate) + log_tail_ratio(*terms, 32)
                far += np.log(k / rate) if side else 0
                logs[side, is_far], logs[1 - side, is_far] = far, np.log1p(-np.exp(far))
        return logs[0], logs[1]

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        z, shape, scale = np.broadcast_arrays(z, *self._both(args))
        y, tails, is_low = np.empty(z.shape), ndtr(-np.abs(z)), z < 0
        y[is_low] = gammaincinv(shape[is_low], tails[is_low])
        y[~is_low] = gammainccinv(shape[~is_low], tails[~is_low])
        return np.asarray(y * scale)

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        shape, scale = self._both(args)
        return Gamma(), (n * shape, scale)

    def reference(self, args: Arguments) -> Arguments:
        return *(shape[:1] for shape in args[:-1]), args[-1].mean(axis=0, keepdims=True)

    def features(self, x: Floats, n: int, reference: Arguments) -> Floats:
        """Not centred, which would lose the readings of a far smaller scale."""
        return np.where(x >= 0, x / reference[-1], np.inf)

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        (shape, scale), typical = self._both(args), reference[-1]
        return (scale - typical) / scale, (shape * log_ratio(scale, typical)).sum(axis=1)


class _AnyGamma(Gamma):
    """A variable's range or values can keep it away from the pole."""

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    reach = 36.0

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        return self.log_density(x, args)


class Exponential(Gamma):
    name = "exponential"
    parameters: ClassVar = {"mean": POSITIVE}
    common = ()

    def for_variable(self) -> Family:
        return self

    def _both(self, args: Arguments) -> Arguments:
        return np.ones((1,) * args[0].ndim), args[0]

    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        return np.where(x >= 0, -x / args[0] - np.log(args[0]), -np.inf)

    def _log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        above = -np.maximum(x, 0) / args[0]
        return np.log(-np.expm1(above)), above

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        return np.asarray(-args[0] * log_ndtr(-z))


class Lognormal(_Positive):
    name = "lognormal"
    parameters: ClassVar[dict[str, Domain]] = {
        "median": POSITIVE,
        "sigma": between(1e-100, 30, "above that, readings are too large for floating point"),
    }
    has_heavy_tail = True

    def for_variable(self) -> Family:
        return _AnyLognormal()

    @quiet
    def log_mass(self, x: Floats, args: Arguments) -> Floats:
        in_logs = Normal().log_mass(np.log(x), (np.log(args[0]), args[1]))
        return np.where(x > 0, in_logs - np.log(x), -np.inf)

    def sensitivities(self, x: Floats, args: Arguments) -> dict[int, Sensitivity]:
        z, (median, sigma) = self.to_normal(x, args), args
        return {
            0: Sensitivity(z / (sigma * median), (sigma * median) ** -2),
            1: Sensitivity((z * z - 1) / sigma, 2 * sigma**-2),
        }

    def draw(self, rng: Rng, args: Arguments) -> Floats:
        return self.from_normal(rng.standard_normal(args[0].shape), args)

    @quiet
    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        low, high = (self.from_normal(side * np.sqrt(2 * depth), args) for side in (-1, 1))
        return np.maximum(low, NEAREST), np.minimum(high, FURTHEST)

    def smoothness(self, args: Arguments) -> Floats:
        return args[0] * args[1]

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        return args[0] * np.exp(sds * args[1]), args[1]

    def tail_orders(self, args: Arguments) -> tuple[Arguments, ...]:
        return (args[1], -args[0]), (args[1], args[0])

    def moment_depth(self, power: float, args: Arguments) -> float:
        return float(np.sqrt(2 * MOMENT_DEPTH) + power * args[1].max()) ** 2 / 2

    def _log_tails(self, x: Floats, args: Arguments) -> tuple[Floats, Floats]:
        z = self.to_normal(x, args)
        return log_ndtr(z), log_ndtr(-z)

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        return np.asarray(np.log(np.maximum(x, 0) / args[0]) / args[1])

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        return np.asarray(args[0] * np.exp(args[1] * z))


class _AnyLognormal(Lognormal):
    """A variable's range or values can cut its tail off."""

    parameters: ClassVar = {"median": POSITIVE, "sigma": POSITIVE}
