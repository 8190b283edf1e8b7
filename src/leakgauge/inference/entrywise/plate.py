"""A plate as arrays, in both worlds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.entrywise.branching import branched, of_scope
from leakgauge.inference.entrywise.layout import Layout, Places
from leakgauge.inference.entrywise.leaves import Leaf, Readout
from leakgauge.inference.entrywise.scalars import Scalars, Slot
from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Code, Side
from leakgauge.inference.estimate import Refusal
from leakgauge.model.frame import Frame
from leakgauge.model.rounding import merge_close
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import EPS, Ints, Values, distinct, is_text, ranges, same


@dataclass(frozen=True, eq=False)
class Coding:
    """The joint values that some slots take within one component."""

    slots: Sequence[Slot]
    codes: tuple[Code, ...]
    """For each world."""
    values: list[Values]
    """[types, values] for each slot. A type with fewer values repeats its first."""

    def find(self, types: Ints, wanted: Sequence[Values]) -> Ints:
        """The code of each slot's values [outcomes, components] together, or -1."""
        pairs = zip(self.values, wanted, strict=True)
        fits = np.all([same(own[types], x[..., None]) for own, x in pairs], axis=0)
        return np.where(fits.any(axis=2), fits.argmax(axis=2), -1)


@dataclass(frozen=True, eq=False)
class Plate:
    places: Places
    shown: list[Slot]
    """One for each leaf."""
    sides: tuple[Side, ...]
    """One object for both worlds, if they agree."""
    probes: tuple[dict[Slot, Values], ...]
    """In each world, the values [class, item, types, shared] that the secrets are made of."""
    refusal: Refusal | None
    """Why its readings cannot be scored here. The sides then have no leaves."""

    @staticmethod
    def of(layout: Layout, places: Places, shared: Sequence[Shared]) -> "Plate":
        scalars = [Scalars(layout, role, places) for role in Role]
        starts = list(map(_Start.of, scalars, shared))
        count = next(iter(places.values())).shape[1]
        first, types = distinct((x for start in starts for x in start.columns.values()), count)
        pairs = zip(scalars, starts, strict=True)
        shown = [Slot(name, n) for name in layout.shown for n in range(len(places.get(name, ())))]
        found = (_side(*pair, shown, first, types) for pair in pairs)
        sides, probes, refusals = zip(*found, strict=True)
        if refusal := next(filter(None, refusals), None):
            sides = tuple(side.changed([]) for side in sides)
        if sides[TRUTH].equals(sides[BELIEF]):
            sides = (sides[TRUTH],) * 2
        return Plate(places, shown, sides, probes, refusal)

    @property
    def types(self) -> Ints:
        return self.sides[TRUTH].types

    @cached_property
    def counts(self) -> Ints:
        """The components of each type."""
        return np.bincount(self.types, minlength=self.sides[TRUTH].log_item.shape[2])

    @cached_property
    def has_sums(self) -> bool:
        """Whether the sum of an item's readings tells all that they do, in both worlds."""
        if any(len(side.readout.log_hidden) > 1 or side.depends_on(2) for side in self.sides):
            return False
        return all(map(Leaf.sums_like, *(side.leaves for side in self.sides)))

    def examples(self, most: int | None = None) -> list[Places]:
        """A component of each type; or of so many, from the one whose readings move most."""
        first = np.unique(self.types, return_index=True)[1]
        if most is not None and len(first) > most:
            moves = sum(
                (leaf.movement() for leaf in self.sides[TRUTH].leaves), np.zeros(len(first))
            )
            first = first[np.argsort(-moves)[np.linspace(0, len(first) - 1, most).astype(int)]]
        return [{name: x[:, [one]] for name, x in self.places.items()} for one in first]

    def where_worlds_differ(self) -> "Plate":
        """With nothing shared, the other components cannot tell the worlds apart."""
        differs = ~self.sides[TRUTH].agrees(self.sides[BELIEF])[self.types] | bool(self.refusal)
        kept = np.flatnonzero(differs) if differs.any() else np.zeros(1, int)
        sides = tuple(replace(side, types=side.types[kept]) for side in self.sides)
        return replace(self, places={n: x[:, kept] for n, x in self.places.items()}, sides=sides)

    def slots(self, names: Sequence[str]) -> list[Slot]:
        return [Slot(name, n) for name in names for n in range(len(self.places.get(name, ())))]

    def coding(self, slots: Sequence[Slot]) -> Coding:
        if (key := tuple(slots)) not in self._codings:
            self._codings[key] = self._coded(key)
        return self._codings[key]

    @cached_property
    def _codings(self) -> dict[tuple[Slot, ...], Coding]:
        return {}

    def _coded(self, slots: Sequence[Slot]) -> Coding:
        shapes, count = [side.log_item.shape for side in self.sides], len(self.counts)
        types = np.hstack([np.broadcast_to(np.arange(count)[:, None], s).ravel() for s in shapes])
        columns = [np.hstack([own[slot].ravel() for own in self.probes]) for slot in slots]
        columns = [x if is_text(x) else merge_close(x, 2 * EPS * np.abs(x)) for x in columns]
        first, index = distinct([types, *columns], len(types))
        sizes = np.bincount(types[first])
        rows = np.tile((np.cumsum(sizes) - sizes)[:, None], sizes.max())
        rows[types[first], ranks := ranges(sizes)[1]] = np.arange(len(first))
        flat = np.split(ranks[index], [int(np.prod(shapes[TRUTH]))])
        codes = [Code(x.reshape(s), int(sizes.max())) for x, s in zip(flat, shapes, strict=True)]
        if np.array_equal(codes[TRUTH].of_states, codes[BELIEF].of_states):
            codes = codes[:1] * 2
        return Coding(slots, tuple(codes), [x[first][rows] for x in columns])


class _Start(NamedTuple):
    """What is given: the shared states that matter, and columns [components, those states or 1]."""

    frame: Frame
    of_shared: Ints
    columns: dict[str, Values]

    @staticmethod
    def of(scalars: Scalars, shared: Shared) -> "_Start":
        world, known = scalars.world, shared.frame.columns
        names = world.ancestors([*scalars.places, *world.variables, *world.outputs])
        names = names.union(*(probe.names for probe in scalars.probes.values()))
        names |= shared.frame.space.reached(n for x in scalars.lookups.values() for n in x[0].names)
        used = {name: column for name, column in known.items() if name in names}
        first, group = distinct(used.values(), shared.frame.size)
        frame = Frame(shared.frame.space, used, shared.frame.size).take(first)
        columns = {name: values[:, None] for name, values in scalars.columns.items()}
        for name, (vector, places) in scalars.lookups.items():
            _check_size(frame.size * len(places), vector.where)
            columns[name] = frame.raw(vector)[:, places].T
        return _Start(frame, group[shared.rows], columns)


def _check_size(states: int, where: str) -> None:
    if states > limits.STATES:
        raise TooLargeError(
            where,
            f"the entries that differ and the values of what they share make {states:,} states, "
            f"and the limit is {limits.STATES:,}. Use fewer entries or values.",
        )


def _side(
    scalars: Scalars, start: _Start, shown: list[Slot], first: Ints, types: Ints
) -> tuple[Side, dict[Slot, Values], Refusal | None]:
    world, shape, layout = scalars.world, (len(first), start.frame.size), scalars.layout
    _check_size(shape[0] * shape[1], layout.scenario.where)
    columns = {n: np.broadcast_to(x[first], shape).ravel() for n, x in start.columns.items()}
    columns |= start.frame.take(np.tile(np.arange(shape[1]), shape[0])).columns
    classes = branched(Frame(world.space, columns, shape[0] * shape[1]), of_scope(world, "class"))
    items = branched(classes.frame, of_scope(world, "item"))
    of_class, log_class = classes.side_by_side(np.arange(shape[0] * shape[1]).reshape(shape))
    children, logs = items.side_by_side(of_class)
    rows, log_item = children.swapaxes(0, 1).copy(), logs.swapaxes(0, 1).copy()
    frame, refusal = items.frame, None
    probes = {slot: frame.spread(frame.merged(x))[rows] for slot, x in scalars.probes.items()}
    try:
        readout = Readout.of(world, frame, rows, {scalars.name_of(slot): slot for slot in shown})
    except TooLargeError as error:
        readout = Readout(np.zeros((1, *rows.shape)), (), np.inf)
        refusal = Refusal(error.message, error.where)
    return Side(types, start.of_shared, log_class[:, None], log_item, readout), probes, refusal
