"""Control variates: take from some means the noise that they share with numbers whose mean is 0."""

from dataclasses import dataclass

import numpy as np

from leakgauge.numerics import Floats, finite_or_zero


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums of 1, the values and the controls, for each half of the draws.

    Each half's slopes are fitted on the other, so they add no bias, and a poor fit shows as error.
    """

    values: int
    sums: Floats
    products: Floats
    """With the weights squared."""

    @staticmethod
    def of(values: Floats, controls: Floats, weights: Floats) -> "Moments":
        rows = np.vstack([np.ones(len(weights)), finite_or_zero(values), controls]) * weights
        halves = np.array([rows[:, ::2], rows[:, 1::2]])
        return Moments(len(values), halves.sum(axis=2), halves @ halves.mT)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.values, self.sums + other.sums, self.products + other.products)

    def _residuals(self, half: int) -> Floats:
        """The matrix that gives the values less their fit."""
        products, split = self.products[half], 1 + self.values
        centred = products - np.outer(products[0], products[0]) / products[0, 0]
        sizes = np.sqrt(np.maximum(np.diag(centred)[split:], 1e-20 * products[0, 0]))
        among = centred[split:, split:] / np.outer(sizes, sizes) + 1e-9 * np.eye(len(sizes))
        slopes = np.linalg.solve(among, centred[split:, 1:split] / sizes[:, None]).T / sizes
        return np.hstack([np.zeros((self.values, 1)), np.eye(self.values), -slopes])

    def controlled(self) -> tuple[Floats, Floats]:
        """The means, and their covariance."""
        maps, weight = np.array([self._residuals(1), self._residuals(0)]), self.sums[:, 0].sum()
        mean = np.einsum("hvk,hk->v", maps, self.sums) / weight
        maps[:, :, 0] = -mean
        return mean, (maps @ self.products @ maps.mT).sum(axis=0) / weight**2
