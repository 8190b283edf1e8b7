"""What a query gives: numbers with their error, method and warnings, or a reason for none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leakgauge.numerics import Floats, finite_or_zero

EXACT, MONTE_CARLO = "exact", "monte-carlo"
UNSEEN = 1.5
"""Over the draws: the standard error of a chance that never came up. Twice it is the 95% limit."""
UNTRUSTED = 0.05
"""A bound on a bias, in nats, from which the bound itself is in doubt."""
UNBOUNDED = (
    "The weights in the inner integrals cannot be trusted, so their bias may exceed the standard "
    "error. The posterior may have a sharp, curved ridge, many modes or steps. Write the model in "
    "variables that the readings tell more directly, or give a few variables 'cells'."
)
_FULL_COVARIANCE = 384


@dataclass(frozen=True, eq=False)
class Estimate:
    """Some numbers. `covariance` is a matrix where it is small, else its diagonal."""

    mean: Floats
    covariance: Floats
    method: str
    warnings: tuple[str, ...] = ()

    @classmethod
    def exact(cls, mean: Floats, **details: object) -> Self:
        return cls(mean, np.zeros(len(mean)), EXACT, (), **details)

    @property
    def stderr(self) -> Floats:
        variance = self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)
        return np.where(np.isfinite(self.mean), np.sqrt(np.maximum(variance, 0)), 0)

    def stderr_of(self, gradient: Floats) -> float:
        """The standard error of a function of the numbers: a bound, without the full matrix."""
        if self.covariance.ndim == 1:
            return float(np.abs(gradient) @ self.stderr)
        return float(np.sqrt(max(float(gradient @ self.covariance @ gradient), 0)))

    def widened(self, errors: Floats | float) -> Self:
        """With further, independent errors."""
        added = finite_or_zero(np.broadcast_to(errors, self.mean.shape)) ** 2
        added = added if self.covariance.ndim == 1 else np.diag(added)
        return replace(self, covariance=self.covariance + added)

    def floored(self, floors: Floats) -> Self:
        """With each number, and each error, that is below its floor set to 0."""
        noisy = self.stderr > floors
        kept = noisy if self.covariance.ndim == 1 else np.outer(noisy, noisy)
        mean = np.where(np.abs(self.mean) < floors, 0.0, self.mean)
        return replace(self, mean=mean, covariance=self.covariance * kept)

    def about(self, secret: int) -> "Estimate":
        """The part with the method and the warnings for the secret at this place."""
        return self

    def warn(self, *warnings: str) -> Self:
        return replace(self, warnings=(*self.warnings, *warnings))


@dataclass(frozen=True, eq=False, kw_only=True)
class Joined(Estimate):
    """Independent estimates, each for some of the secrets."""

    sources: Mapping[int, Estimate]

    @staticmethod
    def of(groups: Sequence[tuple[Sequence[int], Estimate]], each: int) -> "Joined":
        """From the secrets' places, and estimates with `each` numbers for every secret."""
        sources = {place: found for places, found in groups for place in places}
        mean, covariance = np.empty(size := each * len(sources)), np.zeros((size, size))
        for places, found in groups:
            at, own = (each * np.array(places)[:, None] + np.arange(each)).ravel(), found.covariance
            mean[at], covariance[np.ix_(at, at)] = (
                found.mean,
                own if own.ndim == 2 else np.diag(own),
            )
        warnings = dict.fromkeys(warning for _, found in groups for warning in found.warnings)
        method = method_of(found.method for _, found in groups)
        return Joined(mean, covariance, method, tuple(warnings), sources=sources)

    def about(self, secret: int) -> Estimate:
        return self.sources[secret]


@dataclass(frozen=True)
class Refusal:
    """Why there is no answer by some way. `where` is the protocol, unless it is given."""

    reason: str
    where: str = ""
    is_of_size: bool = True

    @staticmethod
    def of_sum(digits: float, what: str = "outcomes") -> "Refusal":
        """For a sum whose size has this many decimal digits."""
        size = f"{10**digits:.2g}" if digits < 300 else f"1e+{digits:.0f}"
        return Refusal(f"an exact sum would have about {size} {what}.")

    @staticmethod
    def of_mass(mass: float) -> "Refusal":
        """For a sum whose chances come to this, and not to 1."""
        return Refusal(
            f"floating point cannot resolve these readings (their mass sums to {mass:.6g})."
        )


def method_of(methods: Iterable[str | None]) -> str:
    """The method of a row whose parts were found by these."""
    return EXACT if set(methods) <= {EXACT} else MONTE_CARLO


def products(a: Floats, b: Floats) -> Floats:
    """a @ b.T where that is small, else its diagonal."""
    return a @ b.T if len(a) <= _FULL_COVARIANCE else np.einsum("ij,ij->i", a, b)
