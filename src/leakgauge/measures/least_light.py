"""The pass-or-fail light that leaks least: a convex programme in each outcome's chance of a pass.

With a(s) the chance of a pass for each value and b its mean under the prior, the total is the true
mean of KL(a(s) ‖ b). Clarabel solves it on the cells of a `Partition`, and its dual both bounds
the least over all outcomes and says where to cut the cells.
"""

from dataclasses import dataclass
from typing import Any

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from leakgauge.measures.joint_test import GAP, Test, joint_test
from leakgauge.measures.partition import Partition, by_cell
from leakgauge.numerics import Floats, Ints, Mask, finite_or_zero

_CUTS = 80
_MOST_ENTRIES = 2_000_000
"""Values times cells."""


@dataclass(frozen=True, eq=False)
class Programme:
    """Its rows: the genuine item, the hoaxes, the prior's mixture, then the values."""

    detection: float
    false_alarm: float
    hoaxes: int
    truth: Floats
    """The chances of the values."""

    @property
    def prior_row(self) -> int:
        return 1 + self.hoaxes

    def total(self, passes: Floats) -> float:
        """In nats, from each row's chance of a pass."""
        passes = passes.clip(0, 1)
        b, a = np.clip(passes[self.prior_row], 1e-300, 1 - 2e-16), passes[self.prior_row + 1 :]
        return max(float(self.truth @ (rel_entr(a, b) + rel_entr(1 - a, 1 - b))), 0.0)


@dataclass(frozen=True, eq=False)
class Bound:
    """No light leaks less than `offset` + the sum of min(weights @ likelihoods, 0)."""

    weights: Floats
    offset: float

    def on(self, table: Floats) -> float:
        return self.offset + float(np.minimum(self.weights @ table, 0).sum())


@dataclass(frozen=True, eq=False)
class Fit:
    partition: Partition
    passes: Floats
    """The light's chance in each cell."""
    total: float
    bound: Bound
    least: float


def least_light(table: Floats, programme: Programme, gap: float) -> Fit | Test:
    """To this gap, in nats. Where no light will do, the test that comes nearest."""
    items, nothing = slice(programme.prior_row), Bound(np.zeros(len(table)), 0.0)
    if programme.detection <= programme.false_alarm:  # a coin will do
        return Fit(Partition(), np.array([1 - programme.detection]), 0.0, nothing, 0.0)
    test = joint_test(table[items], programme.false_alarm, enough=(1 + 3 * programme.detection) / 4)
    if test.most < programme.detection - 1e-12 or test.detection < programme.detection - 2 * GAP:
        return test
    weights = (np.pad(own, (0, len(table) - len(own))) for own in test.partition.weights)
    partition, cells = Partition(tuple(weights), test.partition.branches), test.cells
    safe, bound, least = 1 - test.rejects[cells], nothing, 0.0
    best = partition, 1 - test.rejects, programme.total(table @ safe)
    binding = test.dual[1:] > 0  # most hoaxes are caught along with the hardest
    for _ in range(_CUTS):
        sums = by_cell(table, cells)
        passes, found = _on_cells(sums, programme, binding)
        missed = np.where(binding, 0, sums[items][1:] @ passes - (1 - programme.detection))
        added = np.argsort(-missed)[: min((missed > 0).sum(), 1 + binding.sum() // 2)]
        binding[added] = True
        first = np.unique(cells, return_index=True)[1]
        passes = _within(passes, safe[first], sums[items], programme)
        if (total := programme.total(sums @ passes)) < best[2]:
            best = partition, passes, total
        if (value := found.on(table)) > least:
            bound, least = found, value
        partition, cells = partition.cut(found.weights, table, cells)
        is_stuck = cells.max() + 1 == len(passes) and not len(added)
        if best[2] - least <= gap or is_stuck or len(passes) * len(programme.truth) > _MOST_ENTRIES:
            break
    return Fit(*best, bound, min(least, best[2]))


def _within(passes: Floats, safe: Floats, items: Floats, programme: Programme) -> Floats:
    """A solver meets its conditions only nearly. A little of a `safe` light meets them fully."""
    rejects, most = 1 - passes, programme.false_alarm * (1 - 1e-12)
    rejects[items[0] > 0] *= min(1, most / max(items[0] @ rejects, 1e-300))
    own, of_safe = items[1:] @ rejects, items[1:] @ (1 - safe)
    short = np.maximum(programme.detection + 1e-13 - own, 0)
    share = min((short / np.maximum(of_safe - own, 1e-300)).max(), 1)
    return np.asarray((1 - share) * (1 - rejects) + share * safe)


def _on_cells(table: Floats, programme: Programme, binding: Mask) -> tuple[Floats, Bound]:
    """Each cell's chance is `start` + `step` times an unknown from 0 to 1. Those and the
    requirements are scaled by the errors that are allowed, which may be tiny."""
    rows, values = np.flatnonzero(np.append(True, binding)), table[programme.prior_row :]
    allowed = np.where(rows, 1 - programme.detection, programme.false_alarm)
    errors = table[rows] / (units := np.maximum(allowed, 1e-13))[:, None]
    start = 1.0 * (errors[0] > errors[1:].max(axis=0))
    # Twice the room that the errors leave, so that the dual prices them and not the unknown's end.
    step = (1 - 2 * start) / np.maximum(errors.max(axis=0) / 2, 1)
    signs = np.where(rows, 1, -1)
    at_start = np.append(errors[0] @ (1 - start), errors[1:] @ start)
    unknowns, slopes, prices = _solved(
        (values * step, values @ start),
        (signs[:, None] * errors * step, 1 - at_start),
        programme.truth,
    )
    weights = np.append(np.zeros(programme.prior_row), slopes)
    weights[rows] = signs * (prices := prices / units)
    offset = _conjugate(slopes, programme.truth) + prices[0] - prices @ allowed
    return start + step * unknowns, Bound(weights, offset)


def _solved(
    chances: tuple[Floats, Floats], limits: tuple[Floats, Floats], truth: Floats
) -> tuple[Floats, Floats, Floats]:
    """The x from 0 to 1 with the least total, where b and the a(s) are chances[0] @ x + chances[1],
    and limits[0] @ x <= limits[1]. Then the duals of the chances, and of the limits.

    The unknowns are x, the chances, and a bound on each of the two terms of each KL.
    """
    linear, count = np.vstack([chances[0], limits[0]]), len(truth)
    (at, across), (box, cells) = np.nonzero(np.abs(linear) > 1e-15), linear.shape
    eye, term, side = np.arange(cells), np.arange(2 * count), np.repeat([-1.0, 1.0], count)
    cones = box + 2 * cells + 3 * term
    entries: list[tuple[Any, Ints, Any]] = [
        (linear[at, across], at, across),
        (-1, np.arange(count + 1), cells + np.arange(count + 1)),
        (1, box + eye, eye),
        (-1, box + cells + eye, eye),
        (1, cones, cells + count + 1 + term),  # (-bound, a, b) is in the exponential cone
        (side, cones + 1, cells + 1 + term % count),
        (side, cones + 2, cells),
    ]
    data, rows, columns = np.hstack([np.broadcast_arrays(*each) for each in entries])
    ends = np.repeat([[0, 0, 0], [0, 1, 1]], count, axis=0).ravel()
    costs = np.hstack([np.zeros(cells + count + 1), truth, truth])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, "qdldl"  # one thread, the same digits
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix((len(costs), len(costs))),
        costs,
        sparse.csc_matrix((data, (rows.astype(int), columns.astype(int)))),
        np.hstack([-chances[1], limits[1], np.ones(cells), np.zeros(cells), ends]),
        [clarabel.ZeroConeT(count + 1), clarabel.NonnegativeConeT(box - count - 1 + 2 * cells)]
        + [clarabel.ExponentialConeT()] * (2 * count),
        settings,
    ).solve()
    x, dual = (finite_or_zero(np.array(found)) for found in (solution.x, solution.z))
    return x[:cells].clip(0, 1), dual[: count + 1], np.maximum(dual[count + 1 : box], 0)


def _conjugate(slopes: Floats, truth: Floats) -> float:
    """The least of total - slopes @ (b, a) over all chances. Given b, each a has a closed form."""

    def given(b: float) -> float:
        each = np.logaddexp(np.log1p(-b), np.log(b) + slopes[1:] / truth)
        return float(-truth @ each - slopes[0] * b)

    found = minimize_scalar(given, bounds=(0, 1), method="bounded", options={"xatol": 1e-13})
    return min(float(found.fun), given(0.0), given(1.0))
