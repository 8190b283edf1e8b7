"""The update of one world's posterior by more measurements, and by more items.

A history is one value of each shared variable, for each time that it has been drawn. Given one,
the components are independent. A shared variable leaves the histories when it is redrawn, unless
it has met something that the components keep for longer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Code, Reading, Seen, Side, over_states, summed
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Floats, Ints, logsumexp, sums_of_others


def _picked(by_shared: Any, states: Ints, axes: int = 1) -> Any:
    """An array [..., shared] at states [outcomes or 1, histories]. `axes` follow the outcomes."""
    if by_shared.shape[-1] == 1:
        return by_shared
    if len(states) == 1:
        is_all = np.array_equal(states[0], np.arange(by_shared.shape[-1]))
        return by_shared if is_all else by_shared.take(states[0], axis=-1)
    shape = (*[1] * (by_shared.ndim - axes - 2), len(states), *[1] * axes, -1)
    return np.take_along_axis(by_shared, states.reshape(shape), axis=-1)


@dataclass(frozen=True, eq=False)
class Held:
    """What a plate's components have shown, in each history.

    A first `reading` is kept as it is, since the side may have a table for it. Otherwise `logs` is
    the log-likelihood [class, item, outcomes, components, histories].
    """

    side: Side
    states: Ints
    """The side's latest shared state in each history, [outcomes or 1, histories]."""
    leaves: Sequence[int]
    """Those of the plate's that the side has."""
    reading: Reading = ()
    logs: Floats | None = None
    _totals: dict[Code | None, tuple[Ints | None, Floats]] = field(default_factory=dict, init=False)

    @staticmethod
    def of(side: Side, leaves: Sequence[int]) -> "Held":
        return Held(side, np.zeros((1, len(side.of_shared)), int), leaves)

    def at(self, shared: Ints) -> Self:
        """Moved on to these flat shared states."""
        return replace(self.opened(), states=self.side.of_shared.ravel()[shared])

    def opened(self) -> Self:
        if not self.reading:
            return self
        logs = _picked(self.side.likelihood(self.reading), self.states)
        return replace(self, reading=(), logs=logs if self.logs is None else self.logs + logs)

    def measured(self, reading: Reading, shared: Ints) -> Self:
        held = replace(self.at(shared), reading=Seen(reading[leaf] for leaf in self.leaves))
        return held if held.logs is None else held.opened()

    def branched(self, parents: Ints) -> Self:
        """Each new history continues one of the old."""
        logs = None if self.logs is None else _picked(self.logs, parents[None])
        return replace(self, states=self.states[:, parents], logs=logs)

    def finished(self) -> Self:
        """With the item's own states summed out."""
        if (logs := self.opened().logs) is None:
            return self
        logs = logs + self._by_history(self.side.log_item)
        return replace(self, reading=(), logs=summed(logs.swapaxes(0, 1))[:, None])

    def cleared(self) -> Self:
        return replace(self, reading=(), logs=None)

    def _by_history(self, by_type: Any) -> Any:
        return _picked(self.side.spread(by_type), self.states)

    def each(self, code: Code | None = None, values: Ints | None = None) -> Floats:
        """Each component's evidence [outcomes, components, histories], with a secret's values."""
        if self.logs is None:
            return np.asarray(_picked(self.side.evidence(self.reading, code, values), self.states))
        logs = self.logs + self._by_history(self.side.log_prior)
        if code is None or values is None:
            return over_states(logs)
        return over_states(logs, self._by_history(code.of_states) == values[..., None])

    def by_value(self, code: Code) -> Floats:
        """The same for each of the secret's values, on a first axis."""
        if self.logs is None:
            return np.asarray(_picked(self.side.by_value(self.reading, code), self.states))
        logs = self.logs + self._by_history(self.side.log_prior)
        return code.by_value(logs, self._by_history(code.of_states))

    def total(self, code: Code | None = None, values: Ints | None = None) -> Floats:
        """`each`, summed over the components."""
        if self.logs is not None:
            return np.asarray(self.each(code, values).sum(axis=1))
        if not self.reading and code is None:
            return np.zeros((1, 1))
        return np.asarray(_picked(self.by_shared(code, values), self.states, 0))

    def by_shared(self, code: Code | None = None, values: Ints | None = None) -> Floats:
        """The total of a first reading in each of the side's shared states."""
        if not self.reading:
            return self.side.total((), code, values)
        if code not in self._totals or self._totals[code][0] is not values:
            self._totals[code] = values, self.side.total(self.reading, code, values)
        return self._totals[code][1]


@dataclass(frozen=True, eq=False)
class Swapped:
    """A plate in which each component in turn shows other leaves. Totals gain an axis for that."""

    usual: Held
    other: Held

    @property
    def side(self) -> Side:
        return self.usual.side

    def _both(self, change: Callable[[Held], Held]) -> Self:
        return replace(self, usual=change(self.usual), other=change(self.other))

    def at(self, shared: Ints) -> Self:
        return self._both(lambda held: held.at(shared))

    def measured(self, reading: Reading, shared: Ints) -> Self:
        return self._both(lambda held: held.measured(reading, shared))

    def branched(self, parents: Ints) -> Self:
        return self._both(lambda held: held.branched(parents))

    def finished(self) -> Self:
        return self._both(Held.finished)

    def cleared(self) -> Self:
        return self._both(Held.cleared)

    def total(self, code: Code | None = None, values: Ints | None = None) -> Floats:
        usual, other = (held.each(code, values).swapaxes(0, 1) for held in (self.usual, self.other))
        usual = np.broadcast_to(usual, (len(self.side.types), *usual.shape[1:]))
        return np.asarray(sums_of_others(usual) + other)


def _crosses_measurements(side: Side) -> bool:
    return not side.is_settled and side.depends_on(2)


def _crosses_items(side: Side) -> bool:
    return len(side.log_class) > 1 and (side.depends_on(1) or side.depends_on(2))


def log_histories(shared: Shared, sides: Sequence[Side], schedule: Schedule) -> float:
    """The most that a filter holds on the way."""
    classes, items, _ = shared.rows.shape
    kept = schedule.measurements * any(map(_crosses_measurements, sides))
    of_item = np.log(items) + kept * np.log(shared.open_states)
    return float(
        np.log(classes) + of_item * (schedule.items if any(map(_crosses_items, sides)) else 1)
    )


@dataclass(frozen=True, eq=False)
class Filter:
    shared: Shared
    held: tuple[Held | Swapped, ...]
    logs: Floats
    """[..., outcomes, histories]: the weight of each history, with all that is summed out."""
    lasting: Ints
    """Each history's class and item state, as a place in `Shared.lasting`."""
    before: int
    """How many histories there were before the item in hand."""

    @staticmethod
    def of(shared: Shared, plates: Sequence[Held | Swapped]) -> "Filter":
        """With a first item in hand."""
        classes, items, _ = shared.rows.shape
        lasting = items * np.arange(classes)
        return Filter(shared, tuple(plates), shared.log_class[None], lasting, classes)._with_item()

    def _with_item(self) -> "Filter":
        (_, items, each), count = self.shared.rows.shape, len(self.lasting)
        parents = np.repeat(np.arange(count), items)
        lasting = (self.lasting[:, None] // items * items + np.arange(items)).ravel()
        logs = self.logs[..., parents] + self.shared.log_item.ravel()[lasting]
        held = tuple(x.branched(parents).at(each * lasting[None]) for x in self.held)
        return Filter(self.shared, held, logs, lasting, count)

    def measured(self, readings: Sequence[Reading | None], keep: bool = False) -> "Filter":
        """After one more measurement. With `keep`, its shared variables stay in the histories."""
        each, count = self.shared.rows.shape[2], len(self.lasting)
        every = (each * self.lasting[:, None] + np.arange(each)).reshape(1, -1)
        parents, held = np.repeat(np.arange(count), each), list(self.held)
        logs, crossing = self.shared.log_measurement.ravel()[every], []
        for place, (plate, reading) in enumerate(zip(self.held, readings, strict=True)):
            if not reading:
                continue
            if plate.side.is_settled:
                logs = logs + plate.branched(parents).measured(reading, every).total()
            elif _crosses_measurements(plate.side):
                crossing.append((place, reading))
            else:
                held[place] = plate.measured(reading, every[:, ::each])
        logs = logs.reshape(*logs.shape[:-1], count, each)
        if not (crossing or keep):
            added = logs[..., 0] if each == 1 else logsumexp(logs, axis=-1)
            return replace(self, held=tuple(held), logs=self.logs + added)
        is_open = (logs > -np.inf).reshape(-1, *logs.shape[-3:]).any(axis=0)
        if (most := each if keep else max(int(is_open.sum(axis=2).max()), 1)) < each:
            order = np.argsort(~is_open, axis=2, kind="stable")[..., :most]
            logs = np.take_along_axis(logs, np.broadcast_to(order, (*logs.shape[:-1], most)), -1)
            every = (each * self.lasting[:, None] + order).reshape(len(order), -1)
        parents = np.repeat(np.arange(count), most)
        held = [plate.branched(parents) for plate in held]
        for place, reading in crossing:
            held[place] = held[place].measured(reading, every)
        logs = self.logs[..., parents] + logs.reshape(*logs.shape[:-2], -1)
        return Filter(self.shared, tuple(held), logs, self.lasting[parents], self.before)

    def next_item(self) -> "Filter":
        logs, held = self.logs, []
        for plate in self.held:
            is_over = len(plate.side.log_class) == 1
            logs = logs + plate.total() if is_over else logs
            held.append(plate.cleared() if is_over else plate.finished())
        if any(_crosses_items(plate.side) for plate in self.held):
            return replace(self, held=tuple(held), logs=logs)._with_item()
        first = np.arange(self.before) * (len(self.lasting) // self.before)
        logs = logsumexp(logs.reshape(*logs.shape[:-1], self.before, -1), axis=-1)
        kept = tuple(plate.branched(first) for plate in held)
        return Filter(self.shared, kept, logs, self.lasting[first], self.before)._with_item()

    def joint(self, fixed: Sequence[tuple[Code, Ints] | None] = ()) -> Floats:
        """log P(history, readings), with the values of a secret in the plates that have one."""
        pairs = zip(self.held, fixed or [None] * len(self.held), strict=True)
        return sum((plate.total(*own or ()) for plate, own in pairs), self.logs)
