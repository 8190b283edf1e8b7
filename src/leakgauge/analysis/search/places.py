"""The places that a search has tried, and how they rank."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize
from scipy.special import ndtri

from leakgauge.numerics import Floats

ROUNDING = 1e-12
Place = tuple[float, ...]
_Lookup = Callable[[Sequence[Place]], list[Floats]]
_Ranks = dict[Place, tuple[float, float]]
_T = TypeVar("_T")


@dataclass
class Places:
    """`rates` and `leaks` give [means, errors] at some places. Rates are of rejection: a genuine
    item's, then the hoaxes'. A sampled one must meet its requirement by two errors."""

    rates: _Lookup
    leaks: _Lookup
    detection: float
    false_alarm: float
    ranks: _Ranks = field(default_factory=dict)
    """For each place that was tried: its shortfall, and its leak if it has none."""

    def _doubted(self, place: Place) -> Floats:
        ((means, errors),) = self.rates([place])
        return np.append(means[0] + 2 * errors[0], means[1:] - 2 * errors[1:])

    def shortfalls(self, place: Place) -> Floats:
        rates = self._doubted(place)
        return np.append(rates[0] - self.false_alarm, self.detection - rates[1:])

    def margins(self, place: Place) -> Floats:
        """In Normal scores, in which a rule's rates are nearly straight lines."""
        rates = np.hstack([self.false_alarm, self.detection, self._doubted(place)])
        most, least, alarm, *caught = ndtri(rates.clip(0, 1)).clip(-7, 7)
        return np.append(most - alarm, caught - least)

    def leak(self, place: Place) -> float:
        return float(self.leaks([place])[0][0, 0])

    def tried(self, points: Sequence[Sequence[float]] | Floats) -> list[Place]:
        """A leak is computed only where the requirements are met."""
        places = [tuple(map(float, point)) for point in points]
        self.rates(places)  # all at once, so that workers can share them
        shortfalls = {place: float(self.shortfalls(place).max()) for place in places}
        self.ranks |= {place: (short, 0) for place, short in shortfalls.items()}
        met = [place for place, short in shortfalls.items() if short <= ROUNDING]
        self.ranks |= {x: (0, leak[0, 0]) for x, leak in zip(met, self.leaks(met), strict=True)}
        return places

    @property
    def best(self) -> Place:
        """The first, of those that tie."""
        short, leak = min(self.ranks.values())
        return next(x for x, (s, y) in self.ranks.items() if s == short and y <= leak + ROUNDING)

    @property
    def is_met(self) -> bool:
        return self.ranks[self.best][0] == 0


@dataclass
class Cube(Places):
    """Places whose coordinates run from 0 to 1."""

    spread: Callable[[Sequence["Errand[Any]"]], Iterable[Any]] | None = None
    """Runs each errand on a new cube, elsewhere."""

    def each(self, errands: Sequence["Errand[_T]"]) -> list[_T]:
        """None may depend on what the others try. Then it is all one where they are run."""
        if self.spread is None or len(errands) < 2:
            return [errand(self) for errand in errands]
        found = []
        for result, ranks in self.spread([partial(_from, dict(self.ranks), x) for x in errands]):
            self.ranks |= ranks
            found.append(result)
        return found

    def descents(
        self, starts: Iterable[Place], axes: Sequence[int], first: float, last: float
    ) -> list[Place]:
        steps = {"axes": axes, "first": first, "last": last}
        return self.each([methodcaller("descend", start, **steps) for start in starts])

    def at(self, point: Floats) -> Place:
        return self.tried(np.clip([point], 0, 1))[0]

    def moved(self, start: Place, axis: int, step: float) -> Place:
        return self.at(np.add(start, step * np.eye(len(start))[axis]))

    def apart(
        self,
        places: Iterable[Place],
        count: int,
        distance: float = 0.2,
        key: Callable[[Place], Any] | None = None,
    ) -> list[Place]:
        """The best so many of these that are not near each other."""
        found: list[Place] = []
        for place in sorted(places, key=key or self.ranks.__getitem__):
            if len(found) == count:
                break
            if all(np.abs(np.subtract(place, other)).max() > distance for other in found):
                found.append(place)
        return found

    def rivals(self, places: Iterable[Place], count: int) -> list[Place]:
        """Of those, the ones near enough to the best that finer steps might make them win."""
        short, leak = self.ranks[self.best]
        return [x for x in self.apart(places, count) if self.ranks[x] <= (1.5 * short, leak + 0.03)]

    def near_misses(self, places: Sequence[Place], count: int) -> list[Place]:
        """Of those that will not do, so many that come nearest."""
        missing = [place for place in places if self.ranks[place][0] > 0]
        found = sorted(missing, key=lambda place: -self.margins(place).min())[:count]
        self.leaks(found)
        return found

    def descend(self, start: Place, axes: Sequence[int], first: float, last: float) -> Place:
        """Along these axes, with steps that shrink from `first` to `last`. It aims a little inside
        the requirements, so as to end there. Gives the best place on its way."""
        met = [start]

        def at(x: Floats) -> Place:
            point = np.array(start)
            point[axes] = x
            met.append(self.at(point))
            return met[-1]

        minimize(
            lambda x: min(self.leak(at(x)), 1e6),
            np.array(start)[axes],
            method="COBYQA",
            bounds=[(0, 1)] * len(axes),
            constraints=NonlinearConstraint(lambda x: self.margins(at(x)), 2e-5, np.inf),
            options={"initial_tr_radius": first, "final_tr_radius": last, "maxfev": 60 * len(axes)},
        )
        return min(met, key=self.ranks.__getitem__)


Errand = Callable[[Cube], _T]


def _from(ranks: _Ranks, errand: Errand[_T], cube: Cube) -> tuple[_T, _Ranks]:
    cube.ranks = dict(ranks)
    return errand(cube), cube.ranks
