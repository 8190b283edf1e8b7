"""The joint values of what all components share, in one world."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.entrywise.branching import branched, of_scope
from leakgauge.model.frame import Frame
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Ints, distinct


@dataclass(frozen=True, eq=False)
class Shared:
    """Arrays are [class states, item states, measurement states], or the first of those axes."""

    frame: Frame
    rows: Ints
    log_class: Floats
    log_item: Floats
    log_measurement: Floats
    depth: float
    open_states: int
    """The most measurement states that are left once the revealed variables are known."""

    @staticmethod
    def of(world: World, names: Collection[str], revealed: Collection[str]) -> "Shared":
        frame, rows, logs = Frame(world.space, {}), np.array(0), list[Floats]()
        for parts in (of_scope(world, "class"), of_scope(world, "item"), world.redrawn):
            found = branched(frame, {name: part for name, part in parts.items() if name in names})
            children, added = found.side_by_side(rows)
            frame, rows = found.frame, np.moveaxis(children, 0, -1)
            logs.append(np.moveaxis(added, 0, -1))
        known = (frame.columns[n] for n in revealed if n in names and n in world.variables)
        alike = np.bincount(distinct([found.parents, *known], frame.size)[1])
        return Shared(frame, rows, logs[0], logs[1], logs[2], found.depth, int(alike.max()))

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def log_lasting(self) -> Floats:
        return self.log_class[:, None] + self.log_item

    def like_states(self, other: "Shared") -> Ints:
        """For each flat state, the other world's that has its values; any, if there is none."""
        ours, theirs = (x.frame.take(x.rows.ravel()).columns for x in (self, other))
        columns = (
            np.concatenate([ours[name], theirs[name]]) for name in ours.keys() & theirs.keys()
        )
        first, groups = distinct(columns, self.size + other.size)
        places = np.full(len(first), other.size // 2)
        places[groups[self.size :]] = np.arange(other.size)
        return np.asarray(places[groups[: self.size]])

    @property
    def lasting(self) -> Frame:
        """A row for each of the class and item states, in order."""
        return self.frame.take(self.rows[:, :, 0].ravel())
