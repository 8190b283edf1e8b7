"""A plate in one world: its components' states, and the likelihood of their readings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np

from leakgauge.inference.entrywise.branching import Choice
from leakgauge.inference.entrywise.leaves import Leaf, Readout
from leakgauge.numerics import Floats, Ints, Values

_T = TypeVar("_T")
Reading = Sequence[Values]
"""[outcomes, components] for each leaf."""


class Seen(list[Values]):
    """A reading that keeps what one side has worked out of it."""

    found: Any = None


def once(reading: Reading, work: Callable[[Reading], _T]) -> _T:
    if not isinstance(reading, Seen):
        return work(reading)
    if reading.found is None:
        reading.found = work(reading)
    return cast(_T, reading.found)


@dataclass(frozen=True, eq=False)
class Code:
    """Which of `size` values a secret has in each state [class, item, types, shared]."""

    of_states: Ints
    size: int

    @cached_property
    def _groups(self) -> list[Ints] | None:
        """Each value's states, where these are the same for all types and shared states."""
        codes = self.of_states.reshape(len(self.of_states) * self.of_states.shape[1], -1)
        if (codes != codes[:, :1]).any():
            return None
        return [np.flatnonzero(codes[:, 0] == value) for value in range(self.size)]

    def by_value(self, logs: Floats, codes: Ints) -> Floats:
        """Sum logs [class, item, ...] within each value, where `codes` broadcast against them."""
        flat = logs.reshape(-1, *logs.shape[2:])
        if self._groups is not None:
            nothing = np.full(flat.shape[1:], -np.inf)
            return np.array([summed(flat[own]) if len(own) else nothing for own in self._groups])
        return np.array([over_states(logs, codes == value) for value in range(self.size)])


def summed(logs: Floats) -> Floats:
    """logsumexp over the first axis, with few arrays made on the way."""
    if len(logs) == 1:
        return np.asarray(logs[0])
    top = np.maximum(logs.max(axis=0), -1e300)
    scaled = logs - top
    total = np.exp(scaled, out=scaled).sum(axis=0)
    return np.asarray(np.log(total) + top)


def over_states(logs: Floats, wanted: Any = None) -> Floats:
    """Sum the class and item states out, or those of them that are wanted."""
    logs = logs if wanted is None else np.where(wanted, logs, -np.inf)
    return summed(logs.reshape(-1, *logs.shape[2:]))


@dataclass(frozen=True, eq=False)
class Side:
    """Log weights are [class, item, types, shared] states.

    Shared states that the plate cannot tell apart count as one, and `of_shared` finds it.
    """

    types: Ints
    of_shared: Ints
    log_class: Floats
    log_item: Floats
    readout: Readout

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return self.readout.leaves

    @cached_property
    def log_prior(self) -> Floats:
        return self.log_class + self.log_item

    @property
    def is_settled(self) -> bool:
        """Whether the shared state leaves nothing open that outlasts a measurement."""
        return self.log_item.shape[:2] == (1, 1)

    def depends_on(self, axis: int) -> bool:
        """Whether it changes with the shared class (0), item (1) or measurement (2) state."""
        return bool(np.ptp(self.of_shared, axis=axis).any())

    @property
    def states(self) -> int:
        """For one component."""
        return int(self.readout.log_hidden.size // self.log_item.shape[2])

    def changed(self, leaves: Sequence[Leaf]) -> "Side":
        readout = self.readout.with_leaves(leaves)
        return Side(self.types, self.of_shared, self.log_class, self.log_item, readout)

    def of_types(self, types: Ints) -> "Side":
        """With one component of each of these types."""
        of_class, of_item = (x.take(types, axis=-2) for x in (self.log_class, self.log_item))
        hidden = self.readout.log_hidden.take(types, axis=-2)
        readout = Readout(hidden, tuple(x.of_types(types) for x in self.leaves), self.readout.depth)
        return Side(np.arange(len(types)), self.of_shared, of_class, of_item, readout)

    def equals(self, other: Self) -> bool:
        return np.array_equal(self.of_shared, other.of_shared) and bool(self.agrees(other).all())

    def agrees(self, other: Self) -> Any:
        """For each type, whether the two have the same states and likelihoods."""
        ours, theirs = (
            [x.log_class, x.log_item, x.readout.log_hidden, *(a for y in x.leaves for a in y.args)]
            for x in (self, other)
        )
        forms = [[y.family.name for y in x.leaves] for x in (self, other)]
        if forms[0] != forms[1] or [a.shape for a in ours] != [b.shape for b in theirs]:
            return np.zeros(self.log_item.shape[2], bool)
        equal = (np.moveaxis(a == b, -2, 0) for a, b in zip(ours, theirs, strict=True))
        return np.all([x.reshape(len(x), -1).all(axis=1) for x in equal], axis=0)

    def spread(self, by_type: Any) -> Any:
        """An array [..., types, shared] as [..., outcomes, components, shared], or to broadcast."""
        own = by_type if by_type.shape[-2] == 1 else by_type.take(self.types, axis=-2)
        return own[..., None, :, :]

    @cached_property
    def _leaves_by_component(self) -> list[Leaf]:
        is_alike = self.log_item.shape[2] == 1
        return [leaf if is_alike else leaf.of_types(self.types) for leaf in self.leaves]

    def likelihood(self, reading: Reading) -> Floats:
        """[class, item, outcomes, components, shared]"""
        hidden = self.readout.log_hidden
        terms = [x.log_mass(y) for x, y in zip(self._leaves_by_component, reading, strict=True)]
        if len(hidden) == 1 and terms:
            return sum(terms[1:], terms[0])[0]  # type: ignore[no-any-return]
        return summed(sum(terms, self.spread(hidden)))

    def evidence(self, reading: Reading, code: Code | None, values: Ints | None) -> Floats:
        """[outcomes, components, shared]: that of one reading, jointly with a secret's values."""
        if code is None or values is None:
            return over_states(self._joint(reading))
        return over_states(self._joint(reading), self.spread(code.of_states) == values[..., None])

    def _joint(self, reading: Reading) -> Floats:
        prior: Floats = self.spread(self.log_prior)
        return once(reading, lambda own: self.likelihood(own) + prior) if reading else prior

    def by_value(self, reading: Reading, code: Code) -> Floats:
        """The same for each of the secret's values, on a first axis."""
        return code.by_value(self._joint(reading), self.spread(code.of_states))

    def total(
        self, reading: Reading, code: Code | None = None, values: Ints | None = None
    ) -> Floats:
        """The same, summed over the components."""
        if not reading and code is not None and values is not None:
            rows = self.types + self.log_item.shape[2] * values
            logs = self.log_chances(code)
            if (logs != logs[..., :1]).any():
                return sum_of_rows(logs, rows)
            return np.broadcast_to(sum_of_rows(logs[..., :1], rows), (len(rows), logs.shape[-1]))
        each = self.evidence(reading, code, values)
        return np.asarray(each.sum(axis=-2) * (len(self.types) // each.shape[-2]))

    def log_chances(self, code: Code) -> Floats:
        """Those of a secret's values before any reading, [values, types, shared]."""
        if code not in self._chances:
            self._chances[code] = code.by_value(self.log_prior, code.of_states)
        return self._chances[code]

    @cached_property
    def _chances(self) -> dict[Code, Floats]:
        return {}

    @cached_property
    def choices(self) -> tuple[Choice, Choice, Choice]:
        """Among the class, item and hidden states, given those before them."""
        item = Choice.of(self.log_item.swapaxes(0, 1))
        return Choice.of(self.log_class), item, Choice.of(self.readout.log_hidden)

    def evened(self) -> "Side":
        """With all possible states equally likely."""
        logs = (self.log_class, self.log_item, self.readout.log_hidden)
        of_class, of_item, hidden = (np.where(x > -np.inf, 0.0, x) for x in logs)
        readout = replace(self.readout, log_hidden=hidden)
        return Side(self.types, self.of_shared, of_class, of_item, readout)


def sum_of_rows(table: Floats, rows: Ints) -> Floats:
    """For each outcome, the sum of its rows [outcomes, components] of a table [..., columns]."""
    table, (count, each) = table.reshape(-1, table.shape[-1]), rows.shape
    if table.shape[1] == 1:
        return np.asarray(table[:, 0].take(rows).sum(axis=1, keepdims=True))
    if len(table) <= each and table.min() > -np.inf:  # the same rows come up again and again
        keys = rows + len(table) * np.arange(count)[:, None]
        return np.bincount(keys.ravel(), minlength=count * len(table)).reshape(count, -1) @ table
    from scipy.sparse import csr_array  # slow to import, and exact sums never need it

    picks = (np.ones(rows.size), rows.ravel(), each * np.arange(count + 1))
    return np.asarray(csr_array(picks, shape=(count, len(table))) @ table)
