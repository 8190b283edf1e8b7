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
from leakgauge.numerics import Floats, Ints, finite_or_zero

_CUTS = 80
_MOST_ENTRIES = 2_000_000
"""In the table of the cells."""


@dataclass(frozen=True, eq=False)
class Requirements:
    """They are put to rows: the genuine item, the hoaxes, the prior's mixture, then the values."""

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


def least_light(table: Floats, asked: Requirements, gap: float) -> Fit | Test:
    """To this gap, in nats. Where no light will do, the test that comes nearest."""
    items = slice(asked.prior_row)
    test = joint_test(table[items], asked.false_alarm, enough=(1 + 3 * asked.detection) / 4)
    if test.detection < asked.detection - GAP:
        return test
    weights = (np.pad(own, (0, len(table) - len(own))) for own in test.partition.weights)
    partition, cells = Partition(tuple(weights), test.partition.branches), test.cells
    safe, bound, least = 1 - test.rejects[cells], Bound(np.zeros(len(table)), 0.0), 0.0
    best = partition, 1 - test.rejects, asked.total(table @ safe)
    for _ in range(_CUTS):
        sums = by_cell(table, cells)
        passes, found = _on_cells(sums, asked)
        first = np.unique(cells, return_index=True)[1]
        passes = _within(passes, safe[first], sums[items], asked)
        if (total := asked.total(sums @ passes)) < best[2]:
            best = partition, passes, total
        if (value := found.on(table)) > least:
            bound, least = found, value
        partition, cells = partition.cut(found.weights, table, cells)
        if best[2] - least <= gap or cells.max() + 1 == len(passes) or sums.size > _MOST_ENTRIES:
            break
    return Fit(*best, bound, min(least, best[2]))


def _within(passes: Floats, safe: Floats, items: Floats, asked: Requirements) -> Floats:
    """A solver meets its conditions only nearly. A little of a `safe` light meets them fully."""
    rejects, most = 1 - passes, asked.false_alarm * (1 - 1e-12)
    rejects[items[0] > 0] *= min(1, most / max(items[0] @ rejects, 1e-300))
    own, of_safe = items[1:] @ rejects, items[1:] @ (1 - safe)
    short = np.maximum(asked.detection + 1e-13 - own, 0)
    share = min((short / np.maximum(of_safe - own, 1e-300)).max(), 1)
    return np.asarray((1 - share) * (1 - rejects) + share * safe)


def _on_cells(table: Floats, asked: Requirements) -> tuple[Floats, Bound]:
    """The unknowns: each cell's chance, b, each a(s), and bounds on the two terms of each KL."""
    items, values = table[: asked.prior_row], table[asked.prior_row :]
    cells, count, p = table.shape[1], len(asked.truth), asked.truth
    signs = np.append(-1, np.ones(asked.hoaxes))
    limits = np.append(asked.false_alarm - 1, np.full(asked.hoaxes, 1 - asked.detection))
    linear = np.vstack([values, items * signs[:, None]])
    linear[np.abs(linear) < 1e-15] = 0
    eye, term, side = np.arange(cells), np.arange(2 * count), np.repeat([-1.0, 1.0], count)
    (at, across), box, cones = linear.nonzero(), len(linear), len(linear) + 2 * cells + 3 * term
    entries: list[tuple[Any, Ints, Ints]] = [
        (linear[at, across], at, across),
        (-1, np.arange(count + 1), cells + np.arange(count + 1)),
        (1, box + eye, eye),
        (-1, box + cells + eye, eye),
        (1, cones, cells + count + 1 + term),  # (-bound, a, b) is in the exponential cone
        (side, cones + 1, cells + 1 + term % count),
        (side, cones + 2, cells),
    ]
    data, rows, columns = np.hstack([np.broadcast_arrays(*each) for each in entries])
    matrix = sparse.csc_matrix((data, (rows.astype(int), columns.astype(int))))
    ends = np.repeat([[0, 0, 0], [0, 1, 1]], count, axis=0).ravel()
    solution = _solved(
        np.hstack([np.zeros(cells + count + 1), p, p]),
        matrix,
        np.hstack([np.zeros(count + 1), limits, np.ones(cells), np.zeros(cells), ends]),
        [clarabel.ZeroConeT(count + 1), clarabel.NonnegativeConeT(len(items) + 2 * cells)]
        + [clarabel.ExponentialConeT()] * (2 * count),
    )
    dual = finite_or_zero(np.array(solution.z))
    slopes, prices = dual[: count + 1], np.maximum(dual[count + 1 : box], 0)
    bound = Bound(np.append(prices * signs, slopes), _conjugate(slopes, p) - prices @ limits)
    return np.clip(finite_or_zero(np.array(solution.x[:cells])), 0, 1), bound


def _solved(costs: Floats, matrix: Any, limits: Floats, cones: list[Any]) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, "qdldl"  # one thread, the same digits
    no_squares = sparse.csc_matrix((len(costs), len(costs)))
    return clarabel.DefaultSolver(no_squares, costs, matrix, limits, cones, settings).solve()


def _conjugate(slopes: Floats, truth: Floats) -> float:
    """The least of total - slopes @ (b, a) over all chances. Given b, each a has a closed form."""

    def given(b: float) -> float:
        each = np.logaddexp(np.log1p(-b), np.log(b) + slopes[1:] / truth)
        return float(-truth @ each - slopes[0] * b)

    found = minimize_scalar(given, bounds=(0, 1), method="bounded", options={"xatol": 1e-13})
    return min(float(found.fun), given(0.0), given(1.0))
