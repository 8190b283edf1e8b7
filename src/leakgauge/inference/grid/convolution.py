"""The totals of many independent readings on a lattice, by the fast Fourier transform."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from leakgauge import limits
from leakgauge.numerics import Floats, Ints, logsumexp

_RATES = 2.0 ** np.arange(-24, 7)
"""Those at which Chernoff's bound is tried."""


class Lattice(NamedTuple):
    """Some values, as `(low + step * places) / scale`."""

    low: float
    step: float
    scale: float
    places: Ints

    @staticmethod
    def of(values: Floats) -> "Lattice | None":
        for scale in 10.0 ** np.arange(7):
            whole = np.rint(values * scale)
            if (
                np.allclose(values * scale, whole, 1e-14, 1e-9)
                and np.abs(whole).max() < limits.COUNT
            ):
                gaps = (whole - whole.min()).astype(int)
                step = int(np.gcd.reduce(gaps)) or 1
                return Lattice(float(whole.min()), step, float(scale), gaps // step)
        return None

    @property
    def span(self) -> int:
        return int(self.places.max())


@dataclass
class Totals:
    """`logs` [states, kinds, values] are a reading's chances, for each of its kinds, and `counts`
    [outcomes, kinds] say how many of each kind are added. A value has a place on each lattice."""

    lattices: Sequence[Lattice]
    logs: Floats
    counts: Ints

    @staticmethod
    def noise(readings: int) -> float:
        """About the rounding error in a chance."""
        return 2e-14 + 2e-15 * readings

    def __post_init__(self) -> None:
        """The transform wraps round, so it need only be as long as the likely totals are apart."""
        ends = [(-self._most(-x.places), self._most(x.places)) for x in self.lattices]
        self.starts = [low for low, _ in ends]
        self.shape = [fft.next_fast_len(int((high - low).max()) + 1) for low, high in ends]
        self.size = len(self.logs) * math.prod(self.shape)
        self.axes = tuple(range(2, 2 + len(self.shape)))
        places = np.ravel_multi_index([x.places for x in self.lattices], self.shape, "wrap")
        chances = np.zeros((math.prod(self.shape), *self.logs.shape[:2]))
        np.add.at(chances, places, np.exp(self.logs).transpose(2, 0, 1))
        chances = chances.transpose(1, 2, 0).reshape(*self.logs.shape[:2], *self.shape)
        waves = fft.rfftn(chances, axes=self.axes)
        self.log_waves = np.log(np.where(waves == 0, 1e-300, waves))

    def _most(self, places: Ints) -> Ints:
        """[states, outcomes]: a total that is passed with under exp(-DEPTH)."""
        bounds = [np.where(self.logs > -np.inf, places, places.min()).max(axis=2) @ self.counts.T]
        for rate in _RATES:
            growth = logsumexp(self.logs + rate * places, axis=2)
            bounds.append(np.ceil((growth @ self.counts.T + limits.DEPTH) / rate))
        return np.asarray(np.min(bounds, axis=0), int)

    def at(self, outcomes: slice) -> tuple[tuple[Ints, Ints], Floats, list[Floats]]:
        """For each total above the noise: its state and outcome, its chance, and its values."""
        counts, (states, kinds, *waves) = self.counts[outcomes], self.log_waves.shape
        logs = counts @ self.log_waves.reshape(states, kinds, -1)
        chances = fft.irfftn(np.exp(logs).reshape(states, -1, *waves), self.shape, self.axes)
        readings = int(counts[0].sum())
        state, case, *wrapped = found = np.nonzero(
            chances > self.noise(readings) / 64 * chances.max()
        )
        values = []
        for x, start, size, place in zip(
            self.lattices, self.starts, self.shape, wrapped, strict=True
        ):
            least = start[:, outcomes][state, case]
            values.append((readings * x.low + x.step * (least + (place - least) % size)) / x.scale)
        return (state, case), chances[found], values
