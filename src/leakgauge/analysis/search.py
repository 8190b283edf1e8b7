"""Find the point of a unit cube that meets the requirements and leaks least."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import NonlinearConstraint, differential_evolution, minimize
from scipy.special import ndtri
from scipy.stats import qmc

from leakgauge.numerics import Floats

ROUNDING = 1e-12
_Place = tuple[float, ...]
_Lookup = Callable[[Sequence[_Place]], list[Floats]]
_STARTS = 3
_NUDGE = 1e-7
_LATTICE = 2_000
_STATIONS = 10


@dataclass
class Search:
    """`rates` and `leaks` give [means, errors] at some places. Rates are of rejection: a genuine
    item's, then the hoaxes'. A sampled one must meet its requirement by two errors."""

    rates: _Lookup
    leaks: _Lookup
    detection: float
    false_alarm: float
    ranks: dict[_Place, tuple[float, float]] = field(default_factory=dict)
    """For each place that was tried: its shortfall, and its leak if it has none."""
    has_jumps: bool = False

    def _doubted(self, rates: Floats) -> Floats:
        return np.append(rates[0, 0] + 2 * rates[1, 0], rates[0, 1:] - 2 * rates[1, 1:])

    def _shortfalls(self, place: _Place) -> Floats:
        alarm, *caught = self._doubted(self.rates([place])[0])
        return np.append(alarm - self.false_alarm, self.detection - np.array(caught))

    def tried(self, points: Sequence[Sequence[float]] | Floats) -> list[_Place]:
        places = [tuple(map(float, point)) for point in points]
        self.rates(places)
        shortfalls = {place: float(self._shortfalls(place).max()) for place in places}
        self.ranks |= {place: (short, 0) for place, short in shortfalls.items()}
        met = [place for place, short in shortfalls.items() if short <= ROUNDING]
        self.ranks |= {x: (0, leak[0, 0]) for x, leak in zip(met, self.leaks(met), strict=True)}
        return places

    @property
    def best(self) -> _Place:
        """The first, of those that tie."""
        short, leak = min(self.ranks.values())
        return next(x for x, (s, y) in self.ranks.items() if s == short and y <= leak + ROUNDING)

    @property
    def is_met(self) -> bool:
        return self.ranks[self.best][0] == 0


@dataclass
class RangeSearch(Search):
    """A scan, local steps from its best places, and more where the figures jump."""

    size: int = 1

    def run(self) -> _Place:
        first, _ = self.tried([[0] * self.size, [1] * self.size])
        self.is_exact = not self.rates([first])[0][1].any()
        points = qmc.Sobol(self.size, scramble=False).random_base2(min(4 + self.size, 8))
        self._scanned = self.tried(points)
        self._cross_over()
        everything = list(range(self.size))
        ends = [self._descend(start, everything, 0.1, 1e-2) for start in self._apart(self.ranks)]
        if self.is_exact:
            ends += [self._descend(start, everything, 0.1, 1e-2) for start in self._near_misses()]
            for end in self._apart(ends)[:2]:
                if self.ranks[end] <= (self.ranks[self.best][0], self.ranks[self.best][1] + 0.05):
                    self._descend(end, everything, 0.003, 1e-3)
            self._through_steps()
        if not self.is_met:
            self._least_shortfall()
        return self.best

    def _one(self, point: Floats) -> _Place:
        return self.tried(np.clip([point], 0, 1))[0]

    def _cross_over(self) -> None:
        """A narrow stretch may do, between a rule that is too strict and one that is too lax."""
        if self.is_met:
            return
        places = np.array(list(self.ranks))
        is_strict = np.array([self._shortfalls(x).argmax() == 0 for x in self.ranks])
        strict, lax = places[is_strict], places[~is_strict]
        distances = np.linalg.norm(strict[:, None] - lax, axis=2)
        for pair in np.argsort(distances, axis=None, kind="stable")[: _STARTS * self.size]:
            ends = [lax[pair % len(lax)], strict[pair // len(lax)]]
            for _ in range(24 if self.is_exact else 8):
                middle = self._one((ends[0] + ends[1]) / 2)
                if self.ranks[middle][0] == 0:
                    return
                ends[int(self._shortfalls(middle).argmax() == 0)] = np.array(middle)

    def _apart(
        self, places: Iterable[_Place], key: Callable[[_Place], Any] | None = None
    ) -> list[_Place]:
        """The best few of these that are not near each other."""
        found: list[_Place] = []
        for place in sorted(places, key=key or self.ranks.__getitem__):
            if len(found) == (_STARTS if self.is_exact else 1):
                break
            if all(np.abs(np.subtract(place, other)).max() > 0.2 for other in found):
                found.append(place)
        return found

    def _near_misses(self) -> list[_Place]:
        """The best often lies where the requirements pinch, too narrow for the scan to meet."""
        places = [x for x in self._scanned if self.ranks[x][0] > 0]
        places = sorted(places, key=lambda x: -self._margins(x).min())[: len(self._scanned) // 4]
        leaks = dict(zip(places, self.leaks(places), strict=True))
        return self._apart(places, lambda place: leaks[place][0, 0])

    def _margins(self, place: _Place) -> Floats:
        alarm, *caught = _scores(self._doubted(self.rates([place])[0]))
        most, least = _scores(np.array([self.false_alarm, self.detection]))
        return np.append(most - alarm, caught - least)

    def _descend(self, start: _Place, axes: list[int], radius: float, to: float) -> _Place:
        """Along these axes, until its steps have shrunk `to` a share of the first. It aims a
        little inside the requirements, so as to end there. Gives the best place on its way."""
        met = [start]

        def at(x: Floats) -> _Place:
            point = np.array(start)
            point[axes] = x
            met.append(self._one(point))
            return met[-1]

        minimize(
            lambda x: min(self.leaks([at(x)])[0][0, 0], 1e6),
            np.array(start)[axes],
            method="COBYQA",
            bounds=[(0, 1)] * len(axes),
            constraints=NonlinearConstraint(lambda x: self._margins(at(x)), 2e-5, np.inf),
            options={
                "initial_tr_radius": radius,
                "final_tr_radius": radius * to,
                "maxfev": (100 if self.is_exact else 25) * len(axes),
            },
        )
        return min(met, key=self.ranks.__getitem__)

    def _least_shortfall(self) -> None:
        def slack(x: Floats) -> Floats:
            return np.asarray(x[-1] - self._shortfalls(self._one(x[:-1])))

        minimize(
            lambda x: x[-1],
            np.append(self.best, self.ranks[self.best][0]),
            method="COBYQA",
            bounds=[(0, 1)] * (self.size + 1),
            constraints=NonlinearConstraint(slack, 0, np.inf),
            options={
                "initial_tr_radius": 0.05,
                "maxfev": (60 if self.is_exact else 15) * self.size,
            },
        )

    def _moved(self, axis: int, step: float, start: _Place) -> _Place:
        return self._one(np.add(start, step * np.eye(self.size)[axis]))

    def _through_steps(self) -> None:
        """A threshold on a count changes nothing between two whole numbers, and then jumps."""
        plateaus = [self._plateau(axis, self.best) for axis in range(self.size)]
        smooth = [axis for axis, ends in enumerate(plateaus) if ends is None]
        if any(self._jumps(axis, self.best) for axis in smooth):
            self.has_jumps = True
            self._evolve()
            self._descend(self.best, smooth, 1e-3, 1e-3)
        widths = {axis: ends[1] - ends[0] for axis, ends in enumerate(plateaus) if ends}
        if not widths:
            return
        if not smooth and math.prod(1.5 / x + 1 for x in widths.values()) <= _LATTICE:
            counts = (int(1.5 / width) + 2 for width in widths.values())
            self.tried(list(product(*(np.linspace(0, 1, count) for count in counts))))
        places = [self.best] if smooth else list(self.ranks)
        for axis in widths if smooth and not self.has_jumps else ():
            places += self._along(axis, smooth)
        for start in self._apart(places):
            self._walk(start, list(widths), smooth)

    def _along(self, axis: int, smooth: list[int]) -> list[_Place]:
        """The best places at some values of a stepped axis, each found from those before it."""
        found = [start := self.best]
        for way in (-1, 1):
            last, step = np.array(start), way * np.eye(self.size)[axis] / _STATIONS
            while 0 < last[axis] + way * _NUDGE < 1:
                found.append(place := self._descend(self._one(last + step), smooth, 0.05, 1e-2))
                last, step = np.array(place), place - last
                if self.ranks[place][0] > 0.3:  # it has left all that might do behind
                    break
        return found

    def _plateau(self, axis: int, start: _Place) -> tuple[float, float] | None:
        """The stretch about this place on which nothing changes; None if something does."""
        figures, ends = self.rates([start])[0], []

        def is_alike(step: float) -> bool:
            return bool((self.rates([self._moved(axis, step, start)])[0] == figures).all())

        ways = [way for way in (-1, 1) if 0 <= start[axis] + way * _NUDGE <= 1]
        if not any(is_alike(way * _NUDGE) for way in ways):
            return None
        for way, room in ((-1, start[axis]), (1, 1 - start[axis])):
            near, far = 0.0, min(1e-5, room)
            while near < room and is_alike(way * far):
                near, far = far, min(4 * far, room)
            for _ in range(8 * (near < room)):
                near, far = (
                    ((near + far) / 2, far)
                    if is_alike(way * (near + far) / 2)
                    else (near, (near + far) / 2)
                )
            ends.append(start[axis] + way * (near + far) / 2)
        return (ends[0], ends[1]) if ends[1] - ends[0] < 1 else None

    def _jumps(self, axis: int, start: _Place) -> bool:
        """Whether the slopes fail to add up to the change, however closely one looks."""

        def figures(x: float) -> Floats:
            place = self._moved(axis, x - start[axis], start)
            return np.append(self.leaks([place])[0][0], self.rates([place])[0][0])

        def unexplained(low: float, high: float) -> float:
            slopes = sum(figures(x + 1e-6) - figures(x) for x in (low, high)) / 1e-6
            return float(np.abs(figures(high) - figures(low) - slopes * (high - low) / 2).max())

        ends = tuple(np.clip(start[axis], 0.06, 0.94) + np.array([-0.05, 0.05]))
        while (gap := unexplained(*ends)) > 1e-4 and ends[1] - ends[0] > 1e-4:
            middle = sum(ends) / 2
            ends = max((ends[0], middle), (middle, ends[1]), key=lambda half: unexplained(*half))
        return gap > 1e-4

    def _walk(self, start: _Place, axes: list[int], smooth: list[int]) -> None:
        """From plateau to plateau, with the smooth axes set anew on each."""
        ends = [self._plateau(axis, start) or (start[axis], start[axis]) for axis in axes]
        centre, widths = np.mean(ends, axis=1), np.diff(ends)[:, 0]
        best, stride, visited = start, 1, set[_Place]()
        while stride:
            for move in _moves(len(axes), stride):
                point = np.array(best)
                point[axes] = np.clip(centre + move * widths, 0, 1)
                if (key := tuple(point[axes].round(9))) in visited:
                    continue
                visited.add(key)
                place, radius = self._one(point), np.clip(widths.max() * stride, 1e-3, 0.1)
                place = self._descend(place, smooth, radius, 1e-3) if smooth else place
                if self.ranks[place] < self.ranks[best]:
                    best, centre, stride = place, point[axes], 4 * stride
                    break
            stride //= 2

    def _evolve(self) -> None:
        def costs(points: Floats) -> Floats:
            ranks = np.array([self.ranks[place] for place in self.tried(points.T)])
            return np.where(ranks[:, 0] > 0, 1e6 + ranks[:, 0], ranks[:, 1])

        count = 16 + 8 * self.size
        first = [self.best, *sorted(self._scanned, key=self.ranks.__getitem__)[:count]]
        differential_evolution(
            costs,
            [(0, 1)] * self.size,
            strategy="rand1bin",
            recombination=0.9,
            maxiter=40 + 10 * self.size,
            tol=0,
            atol=1e-5,
            seed=0,
            polish=False,
            init=np.array(first),
            updating="deferred",
            vectorized=True,
        )


def _scores(rates: Floats) -> Floats:
    """Normal scores, in which a rule's rates are nearly straight lines."""
    return np.asarray(ndtri(rates.clip(0, 1)).clip(-7, 7))


def _moves(axes: int, stride: int) -> Iterator[Floats]:
    """Nearest first. Single steps reach further, since a plateau that will not do may lie between
    two that will."""
    reach = 1 if stride > 1 else max(4 // axes, 1)
    moves = sorted(product(range(-reach, reach + 1), repeat=axes), key=lambda x: np.abs(x).sum())
    return (stride * np.array(move, float) for move in moves[:80])
