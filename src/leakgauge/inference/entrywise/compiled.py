"""Two worlds as arrays: all that scoring and drawing need, and all that workers are sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.backend import Kind
from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.held import Held
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.plate import Plate
from leakgauge.inference.entrywise.shared import Shared
from leakgauge.inference.entrywise.side import Reading, Side
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.scored import Readings
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.model.syntax import reference
from leakgauge.numerics import Values


@dataclass(frozen=True, eq=False)
class Compiled:
    shared: tuple[Shared, ...]
    plates: tuple[Plate, ...]
    kinds: Mapping[str, Kind]
    echoes: Sequence[str]
    """Revealed names that only repeat what the others tell."""

    @staticmethod
    def of(layout: Layout) -> "Compiled":
        scenario = layout.scenario
        shared = tuple(Shared.of(world, layout.shared, layout.shown) for world in scenario.worlds)
        plates = tuple(Plate.of(layout, places, shared) for places in layout.plates())
        echoes = [name for name in layout.kinds if name not in layout.shown]
        return Compiled(shared, plates, layout.kinds, echoes)

    @property
    def is_additive(self) -> bool:
        """Whether the components are independent, with nothing uncertain that they share."""
        return all(shared.size == 1 for shared in self.shared)

    @property
    def has_classes(self) -> bool:
        of_plates = (side.log_class for plate in self.plates for side in plate.sides)
        return any(len(logs) > 1 for logs in (*of_plates, *(x.log_class for x in self.shared)))

    @property
    def refusal(self) -> Refusal | None:
        """Why readings cannot be scored here."""
        return next(filter(None, (plate.refusal for plate in self.plates)), None)

    def sides(self, role: Role) -> list[Side]:
        return [plate.sides[role] for plate in self.plates]

    @cached_property
    def priors(self) -> tuple[Filter, ...]:
        """Each world's filter before any reading."""
        return tuple(
            Filter.of(
                self.shared[role], [Held.of(s, range(len(s.leaves))) for s in self.sides(role)]
            )
            for role in Role
        )

    def by_plate(self, readings: Readings) -> list[Reading]:
        return [
            [readings[name][:, plate.places[name][number]] for name, number in plate.shown]
            for plate in self.plates
        ]

    def by_name(self, readings: Sequence[Reading], count: int) -> dict[str, Values]:
        pieces: dict[str, list[tuple[Values, Values]]] = {}
        for plate, reading in zip(self.plates, readings, strict=True):
            for (name, number), x in zip(plate.shown, reading, strict=True):
                pieces.setdefault(name, []).append((plate.places[name][number], x))
        found = {}
        for name, own in pieces.items():
            places, values = map(np.hstack, zip(*own, strict=True))
            found[name] = values[:, np.argsort(places)]
        return found | self.echoed(found, count)

    def echoed(self, readings: Readings, count: int) -> dict[str, Values]:
        names = (name for name in self.kinds if name not in self.echoes)
        columns = {n: readings[n] if self.kinds[n].length else readings[n][:, 0] for n in names}
        frame = Frame(self.shared[TRUTH].frame.space, columns, count)
        found = {name: frame.spread(frame.merged(reference(name, name))) for name in self.echoes}
        return {name: x.reshape(count, -1) for name, x in found.items()}
