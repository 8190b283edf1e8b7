"""Search on where exact figures move in steps, as they do with a threshold on a count.

A stepped setting changes nothing on each plateau. Along a smooth one the figures may still jump,
if a threshold moves with it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product

import numpy as np
from scipy.optimize import differential_evolution

from leakgauge.analysis.search.places import Cube, Place
from leakgauge.numerics import Floats

_NUDGE = 1e-7
_LATTICE = 2_000
_STATIONS = 10


@dataclass
class Steps:
    cube: Cube
    scan: Sequence[Place]

    def search(self) -> bool:
        """Gives whether the figures jump."""
        cube, size = self.cube, len(start := self.cube.best)
        plateaus = cube.each([partial(_plateau, start, axis) for axis in range(size)])
        widths = {axis: ends[1] - ends[0] for axis, ends in enumerate(plateaus) if ends}
        self.smooth = smooth = [axis for axis in range(size) if axis not in widths]
        if has_jumps := any(cube.each([partial(_jumps, start, axis) for axis in smooth])):
            self._over_teeth()
        if not smooth and math.prod(1.5 / width + 2 for width in widths.values()) <= _LATTICE:
            cube.tried([*product(*(np.linspace(0, 1, int(1.5 / x) + 2) for x in widths.values()))])
        places = [cube.best] if smooth else list(cube.ranks)
        for axis in widths if smooth and not has_jumps else ():
            ways = [partial(_along, cube.best, axis, way, smooth) for way in (-1, 1)]
            places += [cube.best, *chain.from_iterable(cube.each(ways))]
        rivals = cube.rivals(places, 3) if widths else []
        cube.each([partial(_walk, place, list(widths), smooth) for place in rivals])
        return has_jumps

    def _over_teeth(self) -> None:
        """A saw has a least on each tooth, and only a sliver of the best one may do."""
        cube = self.cube
        if len(cube.best) == 1:
            cube.tried(np.linspace(0, 1, 257)[:, None])
        else:
            self._evolve()
        least = cube.ranks[cube.best][1] if cube.is_met else math.inf
        misses = cube.near_misses(cube.apart(cube.ranks, 2_000, 0.002), 60)
        promising = [place for place in misses if cube.leak(place) < least + 0.003]
        starts = [*cube.apart(cube.ranks, 3, 0.004), *cube.apart(promising, 10, 0.004)]
        cube.descents(starts, self.smooth, 2e-3, 1e-5)

    def _evolve(self) -> None:
        cube, size = self.cube, len(self.cube.best)

        def costs(points: Floats) -> Floats:
            ranks = np.array([cube.ranks[place] for place in cube.tried(points.T)])
            return np.where(ranks[:, 0] > 0, 1e6 + ranks[:, 0], ranks[:, 1])

        differential_evolution(
            costs,
            [(0, 1)] * size,
            strategy="rand1bin",
            recombination=0.9,
            maxiter=15 + 10 * size,
            tol=0,
            atol=1e-5,
            seed=0,
            polish=False,
            init=np.array([cube.best, *cube.apart(self.scan, 12 + 6 * size, 0)]),
            updating="deferred",
            vectorized=True,
        )


def _jumps(start: Place, axis: int, cube: Cube) -> bool:
    """Whether the slopes fail to add up to the change, however closely one looks."""

    def figures(x: float) -> Floats:
        place = cube.moved(start, axis, x - start[axis])
        return np.append(cube.leak(place), cube.rates([place])[0][0])

    def unexplained(low: float, high: float) -> float:
        slopes = sum(figures(x + 1e-6) - figures(x) for x in (low, high)) / 1e-6
        change = (figures(high) - figures(low) - slopes * (high - low) / 2)[is_noisy:]
        return float(np.abs(change).max())

    is_noisy = int(cube.leaks([start])[0][1].any())
    ends = tuple(np.clip(start[axis], 0.06, 0.94) + np.array([-0.05, 0.05]))
    while (gap := unexplained(*ends)) > 1e-4 and ends[1] - ends[0] > 1e-4:
        middle = sum(ends) / 2
        ends = max((ends[0], middle), (middle, ends[1]), key=lambda half: unexplained(*half))
    return gap > 1e-4


def _plateau(start: Place, axis: int, cube: Cube) -> tuple[float, float] | None:
    """The stretch about this place on which the rates stay; None if it is nothing, or all."""
    ends = []

    def is_alike(step: float) -> bool:
        here, there = cube.rates([start, cube.moved(start, axis, step)])
        return bool((here == there).all())

    ways = [way for way in (-1, 1) if 0 <= start[axis] + way * _NUDGE <= 1]
    if not any(is_alike(way * _NUDGE) for way in ways):
        return None
    for way, room in ((-1, start[axis]), (1, 1 - start[axis])):
        near, far = 0.0, min(1e-4, room)
        while near < room and is_alike(way * far):
            near, far = far, min(8 * far, room)
        for _ in range(7 * (near < room)):
            middle = (near + far) / 2
            near, far = (middle, far) if is_alike(way * middle) else (near, middle)
        ends.append(start[axis] + way * (near + far) / 2)
    return (ends[0], ends[1]) if ends[1] - ends[0] < 1 else None


def _along(start: Place, axis: int, way: int, smooth: list[int], cube: Cube) -> list[Place]:
    """The best places at some values of a stepped axis, each found from those before it."""
    found, last, step = [], np.array(start), way * np.eye(len(start))[axis] / _STATIONS
    while 0 < last[axis] + way * _NUDGE < 1:
        found.append(place := cube.descend(cube.at(last + step), smooth, 0.05, 1e-3))
        last, step = np.array(place), place - last
        if cube.ranks[place][0] > 0.3:  # it has left all that might do behind
            break
    return found


def _walk(start: Place, axes: list[int], smooth: list[int], cube: Cube) -> None:
    """From plateau to plateau, with the smooth axes set anew on each."""
    ends = [_plateau(start, axis, cube) or (start[axis], start[axis]) for axis in axes]
    centre, widths = np.mean(ends, axis=1), np.diff(ends)[:, 0]
    best, stride, visited = start, 1, set[Place]()
    while stride:
        for move in _moves(len(axes), stride, is_costly=bool(smooth)):
            point = np.array(best)
            point[axes] = np.clip(centre + move * widths, 0, 1)
            if (key := tuple(point[axes].round(9))) in visited:
                continue
            visited.add(key)
            place, first = cube.at(point), np.clip(widths.max() * stride, 1e-3, 0.1)
            place = cube.descend(place, smooth, first, 3e-5) if smooth else place
            if cube.ranks[place] < cube.ranks[best]:
                best, centre, stride = place, point[axes], 4 * stride
                break
        stride //= 2


def _moves(axes: int, stride: int, is_costly: bool) -> Iterator[Floats]:
    """Nearest first. Single steps reach further, since a plateau that will not do may lie between
    two that will."""
    reach = 1 if stride > 1 else max(4 // axes, 1)
    moves = sorted(product(range(-reach, reach + 1), repeat=axes), key=lambda x: np.abs(x).sum())
    return (stride * np.array(move, float) for move in moves[: 13 if is_costly else 81])
