"""Outcomes sorted into cells by thresholds on combinations of their likelihoods.

The best tests and lights are such thresholds. So a programme over a few cells, whose dual says
where to cut them next, reaches the optimum over all outcomes, and extends to those not yet met.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leakgauge.numerics import Floats, Ints

_TIE = 1e-9
"""A dual puts some outcomes right on its threshold. Rounding must not send them either way."""


@dataclass(frozen=True, eq=False)
class Partition:
    weights: tuple[Floats, ...] = ()
    """Each cut's, for the rows."""
    branches: tuple[Ints, ...] = ()
    """Each cut's [cells before it, 2]: the next cell, if the sum is not negative, and if it is."""

    def cells_of(self, table: Floats) -> Ints:
        """`table` [rows, outcomes] may have any factor for each outcome."""
        cells = np.zeros(table.shape[1], int)
        for weights, branches in zip(self.weights, self.branches, strict=True):
            cells = branches[cells, (weights @ table < 0).astype(int)]
        return cells

    def cut(self, weights: Floats, table: Floats, cells: Ints) -> tuple["Partition", Ints]:
        """With one more cut, and the new cells of these outcomes. An empty side joins the other."""
        weights = weights + _TIE * np.abs(weights)
        sides = 2 * cells + (weights @ table < 0)
        is_met = np.bincount(sides, minlength=2 * cells.max() + 2).reshape(-1, 2) > 0
        numbers = is_met.cumsum().reshape(-1, 2) - 1
        branches = np.where(is_met, numbers, numbers[:, ::-1])
        found = Partition((*self.weights, weights), (*self.branches, branches))
        return found, branches.ravel()[sides]


def by_cell(table: Floats, cells: Ints) -> Floats:
    """[rows, cells]"""
    members = sparse.csr_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)))
    return np.asarray(table @ members)
