"""Running sums over blocks, and the estimate that they give."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.engine.reduce import Terms
from leakgauge.engine.tilting import rebalanced
from leakgauge.numerics import Array, finite_or_zero, quiet

EXACT, MONTE_CARLO = "exact", "monte-carlo"
_FULL_COVARIANCE = 384


@dataclass(frozen=True, eq=False)
class Estimate:
    """Averages in nats. `covariance` is a matrix where it is small, else its diagonal."""

    mean: Array
    covariance: Array
    method: str
    warnings: tuple[str, ...] = ()

    @staticmethod
    def exact(mean: Array) -> "Estimate":
        return Estimate(mean, np.zeros(len(mean)), EXACT)

    @property
    def stderr(self) -> Array:
        variance = self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)
        return np.where(np.isfinite(self.mean), np.sqrt(np.maximum(variance, 0)), 0)

    def stderr_of(self, gradient: Array) -> float:
        """The standard error of a function of the averages: a bound, without the full matrix."""
        if self.covariance.ndim == 1:
            return float(np.abs(gradient) @ self.stderr)
        return float(np.sqrt(max(gradient @ self.covariance @ gradient, 0)))

    def widened(self, errors: Array) -> "Estimate":
        """With further, independent errors in the averages."""
        added = np.broadcast_to(finite_or_zero(errors) ** 2, self.mean.shape)
        added = added if self.covariance.ndim == 1 else np.diag(added)
        return replace(self, covariance=self.covariance + added)

    def warn(self, *warnings: str) -> "Estimate":
        return replace(self, warnings=(*self.warnings, *warnings))


def pair_differences(values: Array, twins: int) -> Array:
    """For each row, the first draw of each stratum less the second."""
    draws = values if twins == 1 else values[:, ::2] + values[:, 1::2]
    return draws[:, ::2] - draws[:, 1::2]


def products(a: Array, b: Array) -> Array:
    """a @ b.T where that is small, else its diagonal."""
    return a @ b.T if len(a) <= _FULL_COVARIANCE else np.einsum("ij,ij->i", a, b)


@dataclass(frozen=True, eq=False)
class Tally:
    """Weighted sums of values and shares. Infinities are summed apart, whatever their weight.

    For draws, `spread` holds the products of the differences within each stratum's pair of draws.
    """

    values: Array
    shares: Array
    infinite: Array
    spread: Array = 0.0

    @staticmethod
    @quiet
    def of(terms: Terms, weights: Array, twins: int = 0, tilts: Array | None = None) -> "Tally":
        """`twins` is the number of outcomes in each draw; 0 where they are not drawn.

        `tilts` are further weights, from tilting.
        """
        values, shares = terms.values, terms.shares
        infinite = np.zeros(len(values))
        if not np.isfinite(values).all():
            possible = terms.log_mass > -np.inf
            infinite = np.where(np.isfinite(values), 0, values)[:, possible].sum(axis=1)
            values = finite_or_zero(values)
        values = values * weights
        shares = weights[None] if shares is None else shares * weights
        if tilts is not None and (tilts != 1).any():
            values, shares = (rebalanced(x, tilts, 2 * twins) for x in (values, shares))
        shares = np.broadcast_to(shares, values.shape)
        spread: Array = 0.0
        if twins:
            dv, ds = (pair_differences(x, twins) for x in (values, shares))
            spread = np.array([products(dv, dv), products(dv, ds), products(ds, ds)])
        return Tally(values.sum(axis=1), shares.sum(axis=1), infinite, spread)

    @quiet
    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.values + other.values,
            self.shares + other.shares,
            self.infinite + other.infinite,
            self.spread + other.spread,
        )

    @property
    @quiet
    def mean(self) -> Array:
        return self.values / self.shares + self.infinite

    @quiet
    def sampled(self) -> Estimate:
        """The ratio estimate, with its variance by the delta method."""
        mean, (vv, vs, ss) = finite_or_zero(self.mean), self.spread
        if vv.ndim == 1:
            covariance, scale = vv - 2 * vs * mean + ss * mean**2, self.shares**2
        else:
            covariance = vv - vs * mean - (vs * mean).T + ss * np.outer(mean, mean)
            scale = np.outer(self.shares, self.shares)
        covariance = np.where(np.abs(covariance) > 1e-13 * np.abs(vv), covariance, 0)
        return Estimate(self.mean, finite_or_zero(covariance / scale), MONTE_CARLO)
