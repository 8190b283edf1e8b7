"""Control variates: take from some means the noise that they share with numbers whose mean is 0."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import Quadratic
from leakgauge.inference.continuous.integrals import Integrals, Over
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.visit import start_of
from leakgauge.model.scenario import BELIEF
from leakgauge.numerics import BLOCK, Floats, finite_or_zero, slices

_SHIFTS = 12


def noise_controls(integrals: Integrals) -> Iterator[Floats]:
    """For the integrals so far, what the readings' noise adds to each one's log."""
    for (over, role, place), done in integrals.done.items():
        if not (done.level.all_unknowns and integrals.compiled.keeps_noise(role)):
            continue
        if over == Over.EVIDENCE:
            is_alone = not integrals.compiled.keeps_noise(BELIEF)
            yield _noise(done.level, integrals.cases, min(done.level.unknowns, _SHIFTS) * is_alone)
        elif over == Over.JOINT and not integrals.secrets[place].is_listed:
            yield _noise(done.level, integrals.held(place), 0)


def _noise(level: Level, cases: Cases, shifts: int) -> Floats:
    """With how far the noise shifts the mode in so many scores, alone and times each score. They
    stand in for the noise of a wrong likelihood, whose mean is not known."""
    start, is_as_made = start_of(level, cases, rows := level.rows(len(cases)))
    found, made = np.zeros((1 + 2 * shifts, len(cases))), np.flatnonzero(is_as_made)
    size = (level.unknowns + 1) * (level.width + level.unknowns)
    for some in map(made.__getitem__, slices(len(made), int(2 * BLOCK // size))):
        near = Quadratic.at(level, cases, rows.take(some), start[some])
        if near.has_known_noise:
            added, shift = near.noise()
            own = added[:, None], shift[:, :shifts], shift[:, :shifts] * start[some, :shifts]
            found[:, rows.at[some, 0]] = finite_or_zero(np.hstack(own).T)
    return found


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
