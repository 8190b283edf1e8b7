"""Search continuous ranges: a scan, then local steps from its most promising places."""

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize
from scipy.stats import qmc

from leakgauge.analysis.search.places import Cube
from leakgauge.analysis.search.steps import Steps
from leakgauge.numerics import Floats


def search_ranges(cube: Cube, size: int) -> bool:
    """The result is the cube's `best`. Gives whether the figures jump along a smooth setting."""
    first, _ = cube.tried([[0] * size, [1] * size])
    is_exact, axes = not cube.rates([first])[0][1].any(), list(range(size))
    scan = cube.tried(qmc.Sobol(size, scramble=False).random_base2(min(4 + size, 7)))
    if not cube.is_met:
        _cross_over(cube, 3 * size, 24 if is_exact else 8)
    count, has_jumps = 1 if not is_exact else 3 if size < 4 else 2, False
    starts = cube.apart(cube.ranks, count)
    if is_exact:
        # The best often lies where the requirements pinch, too narrow for the scan to meet.
        # Those descents tend to be the longest, so workers get them first.
        misses = cube.apart(cube.near_misses(scan, len(scan) // 4), count, key=cube.leak)
        starts = [*reversed(misses), *starts]
    ends = cube.descents(starts, axes, 0.1, 1e-3)
    if is_exact:
        cube.descents(cube.rivals(ends, 2), axes, 3e-3, 3e-6)
        has_jumps = Steps(cube, scan).search()
    if not cube.is_met:
        _least_shortfall(cube, (60 if is_exact else 15) * size)
    return has_jumps


def _cross_over(cube: Cube, pairs: int, halvings: int) -> None:
    """A narrow stretch may do, between a rule that is too strict and one that is too lax."""
    places = np.array(list(cube.ranks))
    is_strict = np.array([cube.shortfalls(x).argmax() == 0 for x in cube.ranks])
    strict, lax = places[is_strict], places[~is_strict]
    distances = np.linalg.norm(strict[:, None] - lax, axis=2)
    for pair in np.argsort(distances, axis=None, kind="stable")[:pairs]:
        ends = [lax[pair % len(lax)], strict[pair // len(lax)]]
        for _ in range(halvings):
            middle = cube.at((ends[0] + ends[1]) / 2)
            if cube.ranks[middle][0] == 0:
                return
            ends[int(cube.shortfalls(middle).argmax() == 0)] = np.array(middle)


def _least_shortfall(cube: Cube, trials: int) -> None:
    """The last unknown is a bound on every shortfall."""

    def slack(x: Floats) -> Floats:
        return np.asarray(x[-1] - cube.shortfalls(cube.at(x[:-1])))

    minimize(
        lambda x: x[-1],
        start := np.append(cube.best, cube.ranks[cube.best][0]),
        method="COBYQA",
        bounds=[(0, 1)] * len(start),
        constraints=NonlinearConstraint(slack, 0, np.inf),
        options={"initial_tr_radius": 0.05, "maxfev": trials},
    )
