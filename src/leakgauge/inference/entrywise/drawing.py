"""Draw the states and readings of one world, from the widest scope to the narrowest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.entrywise.branching import Choice
from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Reading, Side
from leakgauge.numerics import Ints, Rng


@dataclass(eq=False)
class Drawing:
    """Shared states are flat places, one for each case; `lasting` ones have no measurement axis.

    With a `depth`, all that is possible is equally likely, and readings lie so deep in their tails.
    """

    shared: Shared
    sides: Sequence[Side]
    depth: float | None = None

    def __post_init__(self) -> None:
        logs = [self.shared.log_lasting, self.shared.log_item, self.shared.log_measurement]
        if self.depth is not None:
            logs = [np.where(x > -np.inf, 0.0, x) for x in logs]
            self.sides = [side.evened() for side in self.sides]
        self._first = Choice.of(logs[0].reshape(-1, 1))
        self._item, self._measurement = (Choice.of(np.moveaxis(x, -1, 0)) for x in logs[1:])
        self._items, self._each = map(int, self.shared.rows.shape[1:])

    def lasting(self, rng: Rng, count: int) -> Ints:
        return self._first.draw(rng, np.zeros(1, int), (count,)) + np.zeros(count, int)

    def another_item(self, rng: Rng, lasting: Ints) -> Ints:
        classes = lasting // self._items
        return classes * self._items + self._item.draw(rng, classes, classes.shape)

    def measurement(self, rng: Rng, lasting: Ints) -> Ints:
        return lasting * self._each + self._measurement.draw(rng, lasting, lasting.shape)

    def _rows(self, side: Side, before: Ints, states: Ints) -> Ints:
        """Flat places in an array whose last axis is the side's shared states."""
        count = side.log_item.shape[3]
        return before if count == 1 else before * count + side.of_shared.take(states)[:, None]

    def classes(self, rng: Rng, lasting: Ints) -> list[Ints]:
        """For each plate, its components' class states."""
        return [
            side.choices[0].draw(rng, rows, (len(lasting), len(side.types)))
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
                cells = cells + types * side.choices[1].draw(rng, rows, shape)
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
            cells = cells + side.log_item.size * side.choices[2].draw(rng, cells, cells.shape)
        if self.depth is not None:
            return [leaf.extreme(rng, cells, self.depth) for leaf in side.leaves]
        return [leaf.draw(rng, cells) for leaf in side.leaves]

    def readings(self, rng: Rng, items: Sequence[Ints], lasting: Ints) -> list[Reading]:
        states = self.measurement(rng, lasting)
        return [self.reading(rng, plate, own, states) for plate, own in enumerate(items)]
