"""The shape of `weights(...)` on a range: a formula, whose integral is tabulated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr, roots_legendre

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.model.axis import Axis
from leakgauge.model.families import Arguments
from leakgauge.model.families.tailed import score_between
from leakgauge.model.frame import Frame
from leakgauge.model.syntax import Expression
from leakgauge.numerics import EPS, Floats, Ints, Mask, is_text, logsumexp

_KNOTS = 2**13
_DEPTHS = (750, 750, 750, 40, 12)
"""Each table zooms in on where the last was within so many nats of its peak."""
_JUMP = 0.01
_ORDER, _UNSEEN = 32, 1e-7


class _Table(NamedTuple):
    parents: Frame
    places: Floats
    scores: Floats
    log_total: float


@dataclass(eq=False)
class Tabulated:
    """Its one argument is the number of each state's table."""

    name: str
    formula: Expression
    axis: Axis
    _tables: dict[int, _Table] = field(default_factory=dict)

    def numbers(self, frame: Frame) -> Ints:
        names = sorted(self.formula.names & frame.columns.keys() - {self.name})
        parents = Frame(frame.space, {name: frame.columns[name] for name in names}, frame.size)
        if not names:
            return np.array([self._number(parents.take(slice(1)))])
        first, group = parents.equivalent([self.formula])
        return np.array([self._number(parents.take(slice(row, row + 1))) for row in first])[group]

    def _number(self, parents: Frame) -> int:
        number = hash(repr([column.tolist() for column in parents.columns.values()]))
        if number not in self._tables:
            self._tables[number] = self._tabulated(parents)
        return number

    def _log_weights(self, parents: Frame, x: Floats) -> Floats:
        """NaN where the formula has no value, or a negative one."""
        frame = parents.take(np.zeros(len(x), int)).including(self.name, x)
        weights = frame.spread(frame.raw(self.formula))
        if weights.ndim > 1 or is_text(weights):
            raise InputError(self.formula.where, "weights must be one number for each value.")
        logs = np.log(weights)
        is_extreme = (weights >= 0) & ~(np.abs(logs) < 690)
        return np.where(is_extreme, frame.spread(frame.logarithm(self.formula)), logs)

    def _log_masses(self, parents: Frame, places: Floats) -> Floats:
        return self._log_weights(parents, self.axis.values(places)) + self.axis.log_slopes(places)

    def _finite(self, parents: Frame, places: Floats) -> Floats:
        logs = self._log_masses(parents, places)
        return np.where(logs < np.inf, logs, -np.inf)

    def _unbounded(self, at: float, advice: str) -> InputError:
        return InputError(
            self.formula.where,
            f"cannot be normalised: its integral does not settle as {self.name} nears {at:g}. "
            f"{advice}, or write weights that fall faster.",
        )

    def _reach(self) -> Floats:
        """The places as near to the ends as floating point resolves."""
        ends = np.array([self.axis.low, self.axis.high])
        near = ends + [1, -1] * np.maximum(4 * EPS * np.abs(ends), 1 / limits.MAGNITUDE)
        return self.axis.places(np.where(np.isinf(ends), np.sign(ends) * limits.MAGNITUDE, near))

    def _tabulated(self, parents: Frame) -> _Table:
        low, high = self._reach()
        places = knots = np.linspace(low, high, _KNOTS)
        for depth in _DEPTHS:
            logs = self._finite(parents, knots)
            kept = np.flatnonzero(logs >= logs.max() - depth)
            knots = np.linspace(knots[max(kept[0] - 1, 0)], knots[: kept[-1] + 2][-1], _KNOTS)
            places = np.union1d(places, knots)
        totals = []
        for _ in range(10):  # close in on jumps and poles
            logs = self._finite(parents, places)
            jumps = (np.abs(np.diff(np.exp(logs - logs.max()))) > _JUMP) | np.diff(logs > -np.inf)
            finer = np.linspace(places[:-1][jumps][:512], places[1:][jumps][:512], 9)
            totals.append(logsumexp(_log_cells(places, logs)))
            places = np.union1d(places, finer)
        masses = _log_cells(places, self._checked(parents, places))
        if np.ptp([*totals[-3:], logsumexp(masses)]) > 1e-4:
            at = self.axis.values(places)[self._finite(parents, places).argmax()]
            raise self._unbounded(at, "Leave that value out of the range")
        masses += self._curving(parents, places, masses)
        below = np.append(-np.inf, np.logaddexp.accumulate(masses))
        above = np.append(np.logaddexp.accumulate(masses[::-1])[::-1], -np.inf)
        scores = score_between(below - below[-1], above - below[-1]).clip(-1e6, 1e6)
        allowed = np.flatnonzero(masses > -np.inf)
        kept = np.arange(allowed[0], allowed[-1] + 2)
        return _Table(parents, places[kept], np.maximum.accumulate(scores[kept]), below[-1])

    def _curving(self, parents: Frame, places: Floats, masses: Floats) -> Floats:
        """What the log masses of smooth cells lack: the error falls with the square of a cell."""
        finer = np.interp(np.arange(2 * len(places) - 1) / 2, np.arange(len(places)), places)
        halves = _log_cells(finer, self._finite(parents, finer)).reshape(-1, 2)
        gains = logsumexp(halves, axis=1) - masses
        return np.where(np.abs(gains) < 0.1, 4 / 3 * gains, 0)

    def _checked(self, parents: Frame, places: Floats) -> Floats:
        """The log masses. A formula may overflow far beyond where its weight has died away."""
        where, logs = self.formula.where, self._log_masses(parents, places)
        is_bad, values = np.isnan(logs), self.axis.values(places)
        logs = np.where(logs < np.inf, logs, -np.inf)
        frame = parents.take(np.zeros(len(places), int)).including(self.name, values)
        weights = frame.spread(frame.raw(self.formula))
        is_bad &= (weights < 0) | (np.abs(values) < 100) | ~_has_died(logs)
        order = np.argsort(np.abs(places))
        advice = "It must be 0 or more throughout the range."
        frame.take(order).require(~is_bad[order], weights[order], self.formula, "a weight", advice)
        if not np.isfinite(logs[:-1] + logs[1:]).any():
            raise InputError(where, f"gives no weight to any stretch of {self.name}. Give some.")
        if max(logs[0], logs[-1]) >= logs.max() - 12:
            end = self.axis.low if logs[0] > logs[-1] else self.axis.high
            raise self._unbounded(end, "Narrow the range")
        return logs

    def _by_table(self, apply: Callable[[_Table, Floats], Floats], x: Floats, at: Ints) -> Floats:
        x, at = np.broadcast_arrays(x, at)
        found = np.empty(x.shape)
        for number in np.unique(at[:, 0]):
            found[at == number] = apply(self._tables[number], x[at == number])
        return found

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        def scores(table: _Table, x: Floats) -> Floats:
            return np.interp(self.axis.places(x), table.places, table.scores, -np.inf, np.inf)

        return self._by_table(scores, x, *args)

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        places = self._by_table(lambda t, z: np.interp(z, t.scores, t.places), z, *args)
        return self.axis.values(places)

    def log_density(self, x: Floats, args: Arguments) -> Floats:
        logs = self._by_table(lambda t, x: self._log_weights(t.parents, x) - t.log_total, x, *args)
        return np.fmax(logs, -np.inf)

    def corners(self, args: Arguments) -> Floats:
        """The ends of stretches in each of which one rule of quadrature finds all the mass."""
        tables = (self._tables[number] for number in np.unique(args[0]))
        return self.axis.values(np.hstack([self._edges(table) for table in tables]))

    def _edges(self, table: _Table) -> Floats:
        (roots, weights), below = roots_legendre(_ORDER), ndtr(table.scores)

        def is_found(first: int, last: int) -> bool:
            low, high = table.places[[first, last]]
            logs = self._finite(table.parents, low + (high - low) * (1 + roots) / 2)
            mass = np.exp(logs - table.log_total) @ weights * (high - low) / 2
            return bool(abs(mass - (below[last] - below[first])) < _UNSEEN)

        edges, end = [max(int(below.searchsorted(1e-12)) - 1, 0)], below.searchsorted(1 - 1e-12)
        while (first := edges[-1]) < end:
            reach = int(end) - first
            while reach > 1 and not is_found(first, first + reach):
                reach = 2 * reach // 3
            edges.append(first + reach)
        return np.asarray(table.places[edges[1:-1]])

    def log_misfit(self, x: Floats, args: Arguments) -> Floats:
        def tabled(table: _Table, x: Floats) -> Floats:
            places, scores = self.axis.places(x), table.scores
            cells = table.places.searchsorted(places).clip(1, len(scores) - 1)
            slopes = np.log(np.diff(scores) / np.diff(table.places))[cells - 1]
            normal = -(np.interp(places, table.places, scores) ** 2 + np.log(2 * np.pi)) / 2
            return np.asarray(normal + slopes - self.axis.log_slopes(places))

        misfit = self.log_density(x, args) - self._by_table(tabled, x, *args)
        return np.where(misfit < 30, misfit, -np.inf)  # in an end cell, it has no meaning


def _log_cells(places: Floats, logs: Floats) -> Floats:
    """The masses between the places: exact for an exponential, or a triangle beside a zero."""
    top, drop = np.maximum(logs[:-1], logs[1:]), np.abs(np.diff(logs))
    shape = np.where(np.isfinite(drop), exprel(-drop), 0.5)
    return np.asarray(top + np.log(shape * np.diff(places)))


def _has_died(logs: Floats) -> Mask:
    """Where the weight is negligible from there on to an end, and a valid stretch shows it."""
    alive = np.flatnonzero(logs >= logs.max() - 40)
    places, ends = np.arange(len(logs)), logs[alive[[0, -1]]] < logs.max() - 20
    return np.asarray(((places < alive[0]) & ends[0]) | ((places > alive[-1]) & ends[1]))
