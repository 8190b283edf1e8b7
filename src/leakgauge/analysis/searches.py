"""One search of `design`'s ranges, in a form that can go to a worker, whole or in errands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from leakgauge.analysis.search.places import Cube, Errand, Place
from leakgauge.analysis.search.ranges import search_ranges
from leakgauge.analysis.settings import Point
from leakgauge.analysis.trials import Task, Trials
from leakgauge.model.values import Range
from leakgauge.numerics import Floats

_T = TypeVar("_T")


@dataclass(frozen=True)
class Search:
    fixed: Point
    """The values of the lists."""
    protocol: str
    n: int
    ranges: Mapping[str, Range]
    detection: float
    false_alarm: float

    def __call__(self, trials: Trials) -> tuple[Point, bool]:
        """The best point, and whether the figures jump."""
        has_jumps = search_ranges(cube := self._cube(trials), len(self.ranges))
        return self._point(cube.best), has_jumps

    def _point(self, place: Place) -> Point:
        values = map(_between, self.ranges.values(), place)
        return (*self.fixed, *zip(self.ranges, values, strict=True))

    def _cube(self, trials: Trials) -> Cube:
        def look_up(kind: Literal["leak", "rates"], places: Sequence[Place]) -> list[Floats]:
            return trials.of([Task(kind, self.protocol, self.n, self._point(x)) for x in places])

        def spread(errands: Sequence[Errand[_T]]) -> Iterator[_T]:
            return trials.side_by_side([partial(self._on_a_cube, x) for x in errands])

        rates, leaks = partial(look_up, "rates"), partial(look_up, "leak")
        remotely = spread if trials.is_remote else None
        return Cube(rates, leaks, self.detection, self.false_alarm, spread=remotely)

    def _on_a_cube(self, errand: Errand[_T], trials: Trials) -> _T:
        return errand(self._cube(trials))


def _between(ends: Range, share: float) -> float:
    """A range that spans decades is searched evenly in its logarithm."""
    low, high = ends.low, ends.high
    if share in (0, 1):
        return high if share else low
    value = low * (high / low) ** share if 0 < 20 * low <= high else low + share * (high - low)
    return min(max(value, low), high)
