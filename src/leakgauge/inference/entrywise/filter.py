"""The update of one world's posterior by more measurements, and by more items.

A history is one value of each shared variable, for each time that it has been drawn. Given one,
the components are independent. A shared variable leaves the histories when it is redrawn, unless
it has met something that the components keep for longer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.inference.entrywise.held import Held, Swapped
from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Code, Reading, Side
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Floats, Ints, logsumexp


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
