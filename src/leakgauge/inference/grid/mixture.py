"""Sum a hidden variable out: the one way in which likelihoods are ever combined."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leakgauge.model.families.base import SELDOM
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, finite_or_zero, logsumexp_by, slices

# Linear terms are floored, since denormals are slow. A sum near the floor is redone in logs.
_FLOOR = -350.0
_TRUSTED = np.exp(-290.0)


@dataclass(eq=False)
class Logs:
    """Log-likelihoods [states, outcomes], with a linear copy that several mixtures can share."""

    values: Floats
    _linear: tuple[Floats, Floats] | None = None

    def linear(self) -> tuple[Floats, Floats]:
        if self._linear is None:  # before Python 3.12, cached_property has one lock for all threads
            top = finite_or_zero(self.values.max(axis=0))
            scaled = np.maximum(self.values - top, _FLOOR)
            self._linear = np.exp(scaled, out=scaled), top
        return self._linear


@dataclass(frozen=True, eq=False)
class Mixture:
    """A sparse matrix of log weights, sorted by row and then column."""

    rows: Ints
    columns: Ints
    logs: Floats
    shape: tuple[int, int]

    @staticmethod
    def of(rows: Ints, columns: Ints, logs: Floats, shape: tuple[int, int]) -> "Mixture":
        """Add up repeated entries, and normalise each row."""
        keys, index = np.unique(rows * shape[1] + columns, return_inverse=True)
        logs = logsumexp_by(index, logs, len(keys))
        rows, columns = np.divmod(keys, shape[1])
        return Mixture(rows, columns, logs - logsumexp_by(rows, logs, shape[0])[rows], shape)

    @staticmethod
    def from_dense(logs: Floats) -> "Mixture":
        rows, columns = np.nonzero(logs > -np.inf)
        return Mixture(rows, columns, logs[rows, columns], logs.shape)

    def equals(self, other: "Mixture") -> bool:
        return (
            np.array_equal(self.rows, other.rows)
            and np.array_equal(self.columns, other.columns)
            and np.allclose(self.logs, other.logs, rtol=1e-15, atol=1e-13)
        )

    def find(self, other: "Mixture") -> Ints:
        """Where each of the other's entries stands among ours, or -1."""
        ours, theirs = (m.rows * self.shape[1] + m.columns for m in (self, other))
        places = np.minimum(np.searchsorted(ours, theirs), len(ours) - 1)
        return np.where(ours[places] == theirs, places, -1)

    def reached(self, rows: Mask, depth: float) -> Mask:
        """Which columns these rows lead to with more than exp(-depth)."""
        entries = rows[self.rows] & (self.logs > -depth)
        return np.bincount(self.columns[entries], minlength=self.shape[1]) > 0

    def rows_using(self, columns: Ints) -> Ints:
        return np.unique(self.rows[_places(columns, self.shape[1])[self.columns] >= 0])

    def restricted(self, rows: Ints, columns: Ints) -> "Mixture":
        """The sub-matrix on these sorted rows and columns. Its rows are not normalised again."""
        at_column = _places(columns, self.shape[1])[self.columns]
        kept = np.flatnonzero(at_column >= 0)
        at_row = _places(rows, self.shape[0])[self.rows[kept]]
        kept, at_row = kept[at_row >= 0], at_row[at_row >= 0]
        return Mixture(at_row, at_column[kept], self.logs[kept], (len(rows), len(columns)))

    def at(self, columns: Ints) -> Floats:
        """These columns as a dense array; -1 gives a column of -inf."""
        wanted, index = np.unique(columns, return_inverse=True)
        part = self.restricted(np.arange(self.shape[0]), wanted[wanted >= 0])
        dense = np.full((self.shape[0], len(wanted)), -np.inf)
        dense[part.rows, part.columns + (wanted[0] < 0)] = part.logs
        return dense[:, index]

    def apply(self, logs: Logs) -> Floats:
        """log(weights @ exp(logs)), without underflow. The result may be `logs.values` itself."""
        if len(self.rows) <= self.shape[0] and np.diff(self.rows).all():
            return self._pick(logs.values)
        linear, top = logs.linear()
        total = self._linear @ linear
        doubtful = total < _TRUSTED if total.min() < _TRUSTED else None
        total = np.log(total, out=total)
        total += top
        if doubtful is not None:
            total[doubtful] = -np.inf
            self._redo(total, doubtful, logs.values)
        return np.asarray(total)

    def _pick(self, values: Floats) -> Floats:
        """Each row has at most one entry, so there is nothing to sum."""
        if len(self.rows) == self.shape[0] and not self.logs.any():
            same_order = self.shape[0] == self.shape[1] and np.array_equal(self.columns, self.rows)
            return values if same_order else values[self.columns]
        picked = np.full((self.shape[0], values.shape[1]), -np.inf)
        picked[self.rows] = values[self.columns] + self.logs[:, None]
        return picked

    def _redo(self, total: Floats, doubtful: Mask, values: Floats) -> None:
        if np.isneginf(values.min()):  # sums of nothing but impossible terms are already right
            possible = np.isfinite(values).astype(float)
            doubtful &= self._matrix(np.ones(len(self.rows))) @ possible > 0
        rows = np.flatnonzero(doubtful.any(axis=1))
        outcomes = np.flatnonzero(doubtful.any(axis=0))
        entries = np.flatnonzero(_places(rows, self.shape[0])[self.rows] >= 0)
        if not len(entries):
            return
        rows, starts, owner = np.unique(self.rows[entries], return_index=True, return_inverse=True)
        columns, logs = self.columns[entries], self.logs[entries]
        for part in slices(len(outcomes), BLOCK // len(entries)):
            terms = values[:, outcomes[part]].T[:, columns] + logs
            top = np.maximum.reduceat(terms, starts, axis=1)
            terms -= finite_or_zero(top)[:, owner]
            sums = np.add.reduceat(np.exp(np.maximum(terms, _FLOOR)), starts, axis=1)
            total[np.ix_(rows, outcomes[part])] = (np.log(sums) + top).T

    @cached_property
    def _linear(self) -> Any:
        return self._matrix(np.exp(np.maximum(self.logs, _FLOOR)))

    def _matrix(self, weights: Floats) -> Any:
        if self.shape[0] * self.shape[1] > max(BLOCK, 12 * len(weights)):
            from scipy.sparse import csr_array  # slow to import, and small studies never need it

            return csr_array((weights, self.columns, self._starts), shape=self.shape)
        dense = np.zeros(self.shape)
        dense[self.rows, self.columns] = weights
        return dense

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))

    @cached_property
    def _cumulative(self) -> Floats:
        return np.append(0, np.cumsum(np.exp(self.logs)))

    @cached_property
    def rare_entries(self) -> int:
        """The most entries of any row that draws might miss."""
        return int(np.bincount(self.rows[self.logs < np.log(SELDOM)], minlength=1).max())

    def draw(self, share: Floats, rows: Ints, flat: Mask | None = None) -> tuple[Ints, Floats]:
        """The column at a random `share` of each row: by weight, or evenly where `flat` is set.

        With `flat`, also gives the log of how much likelier that column is when drawn evenly.
        """
        first, end = self._starts[rows], self._starts[rows + 1]
        low, high = self._cumulative[first], self._cumulative[end]
        entries = np.searchsorted(self._cumulative, low + share * (high - low), side="right") - 1
        if flat is not None:
            entries = np.where(flat, first + (share * (end - first)).astype(int), entries)
        entries = np.clip(entries, first, end - 1)
        ratio = np.zeros(1) if flat is None else -np.log(end - first) - self.logs[entries]
        return self.columns[entries], ratio


def _places(chosen: Ints, size: int) -> Ints:
    places = np.full(size, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def walled(logs: Floats) -> tuple[Floats, Floats | None]:
    """Finite logs, and where they were -inf: in a matrix product, 0 * -inf would be NaN."""
    if logs.min() > -np.inf:
        return logs, None
    return finite_or_zero(logs), np.isneginf(logs).astype(np.float32)
