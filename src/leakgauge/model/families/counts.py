"""Families on the whole numbers."""

from typing import ClassVar

import numpy as np
from scipy.special import betainc, digamma, gammainc, gammaincc

from leakgauge.model.families import large_draws
from leakgauge.model.families.base import (
    SELDOM,
    Arguments,
    Family,
    Sensitivity,
    if_seldom,
    is_count,
    pick_evenly,
)
from leakgauge.model.families.domains import POSITIVE, PROBABILITY, RATE, TRIALS, WHOLE
from leakgauge.model.families.masses import (
    FEW_TRIALS,
    binomial_log_mass,
    few_trials_log_mass,
    log_ratio,
    log_tail_ratio,
    poisson_log_mass,
)
from leakgauge.model.families.poisson_draws import draw_poisson, poisson_quantile
from leakgauge.model.families.tailed import FAINT
from leakgauge.numerics import Floats, Mask, Rng, Values, quiet


def _bernstein(depth: float, variance: Floats) -> Floats:
    return np.where(variance > 0, depth / 3 + np.sqrt(depth**2 / 9 + 2 * variance * depth), 0)


def _growth(sds: float, information: Floats) -> Floats:
    """The multiplier of a mean whose logarithm has this Fisher information."""
    return np.asarray((1 + abs(sds) / np.sqrt(np.maximum(information, 0.1))) ** np.sign(sds))


def _on_counts(valid: Mask, log_mass: Floats) -> Floats:
    return log_mass if valid.all() else np.where(valid, log_mass, -np.inf)


class Count(Family):
    """A family of counts whose tails have a closed form."""

    non_negative = True

    def _tails(self, k: Floats, args: Arguments) -> tuple[Floats, Floats]:
        """The chances of a count below k, and of k or more, for whole k from 1."""
        raise NotImplementedError

    def _log_far_tail(self, k: Floats, args: Arguments, is_upper: bool, depth: int) -> Floats:
        """The logarithm of one of those, several sds from the mean."""
        raise NotImplementedError

    def _is_unsure(self, upper: Floats, args: Arguments) -> Mask:
        return upper < FAINT

    def _log_tails(self, k: Floats, args: Arguments) -> Floats:
        below, above = self._tails(k, args)
        logs = np.log([below, above])
        for side, is_far in enumerate((below < FAINT, self._is_unsure(above, args))):
            if is_far.any():
                depth = 32 if logs[side, is_far].max() > np.log(FAINT) else 8
                own = tuple(arg[is_far] for arg in args)
                far = np.fmax(self._log_far_tail(k[is_far], own, bool(side), depth), -np.inf)
                logs[side, is_far], logs[1 - side, is_far] = far, np.log1p(-np.exp(far))
        return np.asarray(logs)

    @quiet
    def log_between(self, low: Floats, high: Floats, args: Arguments) -> Floats:
        below, above = [], []
        for k in (np.ceil(low), np.ceil(high)):
            is_inside, tails = (k > 0) & (k < 1e18), np.where([k > 0, k <= 0], 0, -np.inf)
            own = (np.broadcast_to(arg, k.shape)[is_inside] for arg in args)
            tails[:, is_inside] = self._log_tails(k[is_inside], tuple(own))
            below.append(tails[0])
            above.append(tails[1])
        more, less = np.where(below[1] < np.log(0.5), below[::-1], above)
        return np.where(less < more, more + np.log(-np.expm1(less - more)), -np.inf)


class Poisson(Count):
    name = "poisson"
    parameters: ClassVar = {"rate": RATE}
    unbounded = is_steered = True
    common = ()

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        return _on_counts(is_count(x), poisson_log_mass(x, args[0]))

    def log_likelihood(self, x: Values, args: Arguments) -> Floats:
        """Half the deviance, in few passes."""
        if x.max() > 1e9 or not is_count(x).all():
            return self.log_joint(x, args) - self.log_joint(x, (x,))
        ratios = args[0] * (1 / np.maximum(x, 1))
        np.log(ratios if x.all() else np.add(ratios, x == 0, out=ratios), out=ratios)
        rates = np.broadcast_to(args[0], ratios.shape)
        return np.asarray(np.vecdot(ratios, x) + (x.sum(axis=-1) - rates.sum(axis=-1)))

    def _tails(self, k: Floats, args: Arguments) -> tuple[Floats, Floats]:
        return gammaincc(k, args[0]), gammainc(k, args[0])

    def _is_unsure(self, upper: Floats, args: Arguments) -> Mask:
        """Past 4.5 sds, SciPy's `gammainc` sums 2,000 terms, which is too few at high rates."""
        return upper < np.where(args[0] > 5e4, 1e-5, FAINT)

    def _log_far_tail(self, k: Floats, args: Arguments, is_upper: bool, depth: int) -> Floats:
        (rate,) = args
        if is_upper:
            return self.log_mass(k, args) + log_tail_ratio(rate, 0, k + 1, 1, depth)
        return self.log_mass(k - 1, args) + log_tail_ratio(k - 1, -1, rate, 0, depth)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        return {0: Sensitivity(x / args[0] - 1, 1 / args[0])}

    def bhattacharyya(self, args: Arguments, others: Arguments) -> Floats:
        return np.asarray(np.square(np.sqrt(args[0]) - np.sqrt(others[0])) / 2)

    def draw(self, rng: Rng, args: Arguments) -> Values:
        return draw_poisson(rng, args[0])

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        return poisson_quantile(z, args[0])

    def rare_readings(self, args: Arguments) -> Floats:
        return if_seldom(args[0], 1.0)[None]

    def rare_events(self, args: Arguments) -> int:
        return 0 if args[0].min() >= SELDOM else super().rare_events(args)

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        (rate,) = args
        return np.maximum(rate - np.sqrt(2 * rate * depth), 0), rate + _bernstein(depth, rate)

    def smoothness(self, args: Arguments) -> Floats:
        return np.sqrt(args[0])

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        return (args[0] * _growth(sds, args[0]),)

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        return self, (n * args[0],)

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        return log_ratio(args[0], reference[0]), (args[0] - reference[0]).sum(axis=1)


class Binomial(Count):
    name = "binomial"
    parameters: ClassVar = {"trials": TRIALS, "p": PROBABILITY}
    common: ClassVar[tuple[str, ...]] = ("trials",)

    def _both(self, args: Arguments) -> Arguments:
        return args

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        trials, p = self._both(args)
        if np.all(trials <= FEW_TRIALS):
            logs = few_trials_log_mass(x, trials - x, p)
        else:
            logs = binomial_log_mass(x, trials - x, p, 1 - p)
        return _on_counts(is_count(x) & (x <= trials), logs)

    def _tails(self, k: Floats, args: Arguments) -> tuple[Floats, Floats]:
        trials, p = self._both(args)
        rest, can = trials - k + 1, k <= trials
        return np.where(can, betainc(rest, k, 1 - p), 1), np.where(can, betainc(k, rest, p), 0)

    def _log_far_tail(self, k: Floats, args: Arguments, is_upper: bool, depth: int) -> Floats:
        trials, p = self._both(args)
        first, hits, hit, miss = (k, k, p, 1 - p) if is_upper else (k - 1, trials - k + 1, 1 - p, p)
        ratio = log_tail_ratio((trials + 1) * hit, hit, hits + 1, 1, depth)
        return np.asarray(self.log_mass(first, args) + np.log(miss) + ratio)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        trials, p = self._both(args)
        return {len(args) - 1: Sensitivity((x - trials * p) / (p - p * p), trials / (p - p * p))}

    def draw(self, rng: Rng, args: Arguments) -> Values:
        trials, p = self._both(args)
        return large_draws.binomial(rng, trials, p)

    def rare_readings(self, args: Arguments) -> Floats:
        trials, p = self._both(args)
        return if_seldom(trials * p, 1.0, if_seldom(trials * (1 - p), trials - 1))[None]

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        trials, p = self._both(args)
        reach = _bernstein(depth, trials * p * (1 - p))
        return np.maximum(trials * p - reach, 0), np.minimum(trials * p + reach, trials)

    def smoothness(self, args: Arguments) -> Floats:
        trials, p = self._both(args)
        variance: Floats = trials * p * (1 - p)
        return np.sqrt(variance)

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        trials, p = self._both(args)
        grown = p * _growth(sds, trials * p * (1 - p))
        return *args[:-1], grown / (grown + (1 - p))

    def corners(self, args: Arguments) -> Floats:
        return np.append(np.unique(self._both(args)[0]) + 1, -1)

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        trials, p = self._both(args)
        return Binomial(), (n * trials, p)

    def reference(self, args: Arguments) -> Arguments:
        p = np.clip(args[-1].mean(axis=0, keepdims=True), 1e-9, 1 - 1e-9)
        return (*(trials[:1] for trials in args[:-1]), p)

    def features(self, x: Floats, n: int, reference: Arguments) -> Floats:
        return np.concatenate([x, n * self._both(reference)[0] - x], axis=1)

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        p, typical = args[-1], reference[-1]
        slopes = [log_ratio(p, typical), np.log1p(-p) - np.log1p(-typical)]
        return np.concatenate(slopes, axis=1), np.zeros(len(p))


class Bernoulli(Binomial):
    name = "bernoulli"
    parameters: ClassVar = {"p": PROBABILITY}
    common = ()

    def _both(self, args: Arguments) -> Arguments:
        return np.ones((1,) * args[0].ndim), args[0]


class NegativeBinomial(Count):
    name = "negative_binomial"
    parameters: ClassVar = {"mean": RATE, "dispersion": POSITIVE}
    unbounded = True
    common = ("dispersion",)

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        mean, r = args
        binomial = binomial_log_mass(x, r, mean / (mean + r), r / (mean + r))
        return _on_counts(is_count(x), binomial - np.log1p(x / r))

    def _tails(self, k: Floats, args: Arguments) -> tuple[Floats, Floats]:
        mean, r = args
        return betainc(r, k, r / (mean + r)), betainc(k, r, mean / (mean + r))

    def _log_far_tail(self, k: Floats, args: Arguments, is_upper: bool, depth: int) -> Floats:
        mean, r = args
        shape, x = (k, mean / (mean + r)) if is_upper else (r, r / (mean + r))
        ratio = log_tail_ratio((k + r) * x, x, shape + 1, 1, depth)
        return np.asarray(self.log_mass(k, args) + np.log(k / shape) + ratio)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        mean, r = args
        variance, share = mean + mean**2 / r, mean / (mean + r)
        of_r = digamma(x + r) - digamma(r) - np.log1p(mean / r) + (mean - x) / (mean + r)
        return {
            0: Sensitivity((x - mean) / variance, 1 / variance),
            1: Sensitivity(of_r, share**2 / (2 * r * (r + 1)), is_exact=False),
        }

    def draw(self, rng: Rng, args: Arguments) -> Values:
        mean, r = args
        return large_draws.poisson(rng, large_draws.gamma(rng, r, mean))

    def rare_readings(self, args: Arguments) -> Floats:
        mean, r = args
        return if_seldom(r * np.log1p(mean / r), 1.0)[None]

    def tilt(self, rng: Rng, x: Values, args: Arguments, tilted: Mask) -> tuple[Values, Floats]:
        """A rare count may be huge, so half of them are drawn in proportion to their size."""
        (mean, r), rare = args, ~np.isnan(self.rare_readings(args)[0])
        counts, by_size = rare.sum(axis=1), rng.random(len(x)) < 0.5
        rows, x = np.flatnonzero(tilted & by_size & (counts > 0)), x.astype(float)
        at = rows, pick_evenly(rng, rare[rows])
        x[at] = 1 + self.draw(rng, (mean[at] * (1 + 1 / r[at]), r[at] + 1))
        x, ratio = super().tilt(rng, x, args, tilted & ~by_size)
        sized = np.where(counts > 0, np.where(rare, x / mean, 0).sum(axis=1) / counts, 1.0)
        return x, (ratio + sized) / 2

    def shifted(self, args: Arguments, sds: float) -> Arguments:
        mean, r = args
        return mean * _growth(sds, mean * r / (mean + r)), r

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        mean, r = args
        variance = mean + mean**2 / r
        high = mean + _bernstein(depth, mean)
        # Chernoff's bound on the upper tail is the likelihood ratio at the best-fitting mean.
        for _ in range(5000):
            count = np.ceil(high)
            short = self.log_mass(count, args) - self.log_mass(count, (count, r)) > -depth
            if not (short := short & (mean > 0)).any():
                break
            high = np.where(short, mean + 1.1 * (high - mean), high)
        return np.maximum(mean - np.sqrt(2 * variance * depth), 0), high

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        return self, (n * args[0], n * args[1])

    def reference(self, args: Arguments) -> Arguments:
        return *super().reference(args[:1]), args[1][:1]

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        (mean, r), typical = args, reference[0]
        spread = np.log1p((mean - typical) / (typical + r))
        return log_ratio(mean, typical) - spread, (r * spread).sum(axis=1)


class DiscreteLaplace(Family):
    name = "discrete_laplace"
    parameters: ClassVar = {"center": WHOLE, "epsilon": POSITIVE}

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        center, epsilon = args
        log_mass = np.log(np.tanh(epsilon / 2)) - epsilon * np.abs(x - center)
        return _on_counts(x == np.rint(x), log_mass)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        distance = 1 / np.sinh(args[1])
        return {1: Sensitivity(distance - np.abs(x - args[0]), distance / np.tanh(args[1]))}

    def draw(self, rng: Rng, args: Arguments) -> Values:
        center, epsilon = args
        up, down = np.floor(rng.standard_exponential((2, *center.shape)) / epsilon)
        steps: Floats = up - down
        return center + steps

    def rare_readings(self, args: Arguments) -> Floats:
        center, epsilon = args
        return np.array([if_seldom(np.exp(-epsilon), center + side) for side in (-1, 1)])

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        center, epsilon = args
        return center - depth / epsilon, center + depth / epsilon
