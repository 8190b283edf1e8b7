"""Draw the states and readings of one world, from the widest scope to the narrowest."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.entrywise.branching import Choice
from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Reading, Side
from leakgauge.inference.entrywise.tilt import Tilt
from leakgauge.numerics import Ints, Rng, Values


@dataclass(eq=False)
class Drawing:
    """Shared states are flat places, one for each case; `lasting` ones have no measurement axis.

    With a `depth`, all that is possible is equally likely, and readings lie so deep in their tails.
    In half of the cases the components then choose alike, which chance would never bring about.
    """

    shared: Shared
    sides: Sequence[Side]
    depth: float | None = None
    tilt: Tilt | None = None

    def __post_init__(self) -> None:
        logs = [self.shared.log_lasting, self.shared.log_item, self.shared.log_measurement]
        if self.depth is not None:
            logs = [np.where(x > -np.inf, 0.0, x) for x in logs]
            self.sides = [side.evened() for side in self.sides]
        self._first = Choice.of(logs[0].reshape(-1, 1))
        self._item, self._measurement = (Choice.of(np.moveaxis(x, -1, 0)) for x in logs[1:])
        self._items, self._each = map(int, self.shared.rows.shape[1:])

    def tilted(self, tilt: Tilt) -> "Drawing":
        found = copy(self)
        found.tilt = tilt
        return found

    def _chosen(
        self, rng: Rng, choice: Choice, rows: Ints, cases: int, side: Side | None = None
    ) -> Ints:
        """[cases, components], or an array that broadcasts to that."""
        types = np.zeros(1, int) if side is None else side.types
        drawn = choice.draw(rng, rows, shape := (cases, len(types)), self.depth is not None)
        if self.tilt is None or (rare := choice.rare) is None:
            return drawn
        counts = np.bincount(types)
        if len(rare.counts) == 1 or side is None:
            options = np.full(len(counts), rare.counts.max())
        else:
            options = rare.counts.reshape(-1, *side.log_item.shape[2:]).max(axis=(0, 2))
        if len(columns := np.flatnonzero(options[types])):
            # Each type has a like share, so that an odd component is not lost among the rest.
            shares = options[types[columns]] / counts[types[columns]]
            tilted = self.tilt.cases(sites := round(shares.sum()))
            rows, shares = np.broadcast_to(rows * (len(rare.counts) > 1), shape), shares / sites
            at = tilted, rng.choice(columns, len(tilted), p=shares)
            drawn[at] = rare.choice.draw(rng, rows[at], tilted.shape)
            self.tilt.add((rare.ratios[rows[:, columns], drawn[:, columns]] * shares).sum(axis=1))
        return drawn

    def lasting(self, rng: Rng, count: int) -> Ints:
        return self._first.draw(rng, np.zeros(1, int), (count,)) + np.zeros(count, int)

    def another_item(self, rng: Rng, lasting: Ints) -> Ints:
        classes = lasting // self._items
        drawn = self._chosen(rng, self._item, classes[:, None], len(classes))
        return classes * self._items + drawn[:, 0]

    def measurement(self, rng: Rng, lasting: Ints) -> Ints:
        drawn = self._chosen(rng, self._measurement, lasting[:, None], len(lasting))
        return lasting * self._each + drawn[:, 0]

    def _rows(self, side: Side, before: Ints, states: Ints) -> Ints:
        """Flat places in an array whose last axis is the side's shared states."""
        count = side.log_item.shape[3]
        return before if count == 1 else before * count + side.of_shared.take(states)[:, None]

    def classes(self, rng: Rng, lasting: Ints) -> list[Ints]:
        """For each plate, its components' class states."""
        return [
            self._chosen(rng, side.choices[0], rows, len(lasting), side)
            for side in self.sides
            for rows in [self._rows(side, side.types, lasting * self._each)]
        ]

    def items(self, rng: Rng, classes: Sequence[Ints], lasting: Ints) -> list[Ints]:
        """For each plate, flat places [cases, components] among its [class, item, types]."""
        found = []
        for side, own in zip(self.sides, classes, strict=True):
            (_, items, types, _), shape = side.log_item.shape, (len(lasting), len(side.types))
            cells = own * (items * types) + side.types
            if items > 1:
                rows = self._rows(side, own * types + side.types, lasting * self._each)
                cells = cells + types * self._chosen(rng, side.choices[1], rows, len(lasting), side)
            found.append(np.broadcast_to(cells, shape))
        return found

    def cells(self, items: Sequence[Ints], lasting: Ints) -> list[Ints]:
        """The same among its [class, item, types, shared]."""
        pairs = zip(self.sides, items, strict=True)
        return [self._rows(side, own, lasting * self._each) for side, own in pairs]

    def reading(self, rng: Rng, plate: int, items: Ints, states: Ints) -> Reading:
        side = self.sides[plate]
        cells = self._rows(side, items, states)
        if len(side.readout.log_hidden) > 1:
            cells = cells + side.log_item.size * self._chosen(
                rng, side.choices[2], cells, len(cells), side
            )
        if self.depth is not None:
            return [leaf.extreme(rng, cells, self.depth) for leaf in side.leaves]
        return [self._read(rng, leaf, cells, side.types) for leaf in side.leaves]

    def _read(self, rng: Rng, leaf: Leaf, cells: Ints, types: Ints) -> Values:
        drawn = leaf.draw(rng, cells)
        if self.tilt is not None and len(leaf.rare_types):
            counts = np.bincount(types[np.isin(types, leaf.rare_types)])
            sites = int(counts.sum() // counts[counts > 0].min(initial=len(types)))
            is_tilted = np.isin(np.arange(len(cells)), self.tilt.cases(sites))
            drawn, ratios = leaf.family.tilt(rng, drawn, leaf.arguments(cells), is_tilted)
            self.tilt.add(ratios)
        return drawn

    def readings(self, rng: Rng, items: Sequence[Ints], lasting: Ints) -> list[Reading]:
        states = self.measurement(rng, lasting)
        return [self.reading(rng, plate, own, states) for plate, own in enumerate(items)]
