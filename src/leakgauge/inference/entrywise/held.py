"""What a plate's components have shown so far, in each history of a filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from leakgauge.inference.entrywise.side import Code, Reading, Seen, Side, over_states, summed
from leakgauge.numerics import Floats, Ints, sums_of_others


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
