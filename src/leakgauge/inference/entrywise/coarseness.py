"""Whether the readings can tell places within a cell apart.

A component's own variables are checked in a few components, by the backend that can take one alone.
A shared one is seen by all together: d squared is the curvature of its log-likelihood from cell to
cell, with the entries summed out and the other shared variables known.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.coarseness import Coarseness
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.scalars import scenario_of
from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.entrywise.views import whole_view
from leakgauge.model.densities import TOO_COARSE
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.numerics import Floats, Ints, locate, logsumexp
from leakgauge.parallel.streams import probe

_EXAMPLES = 3
_DRAWS = 16
_READINGS = 8
_TOO_SHARP = 4.0


@dataclass
class CellCheck:
    layout: Layout
    compiled: Compiled
    others: Compiler
    _squares: dict[tuple[str, Schedule], float] = field(default_factory=dict)

    def warnings_at(self, schedule: Schedule) -> list[str]:
        own = [w for part in self._examples for w in part.warnings_at(schedule) if TOO_COARSE in w]
        texts = [*own, *self._of_shared(schedule)]
        return list({text.partition(TOO_COARSE)[0]: text for text in texts}.values())

    @cached_property
    def _examples(self) -> list[Backend]:
        variables, found = self.layout.scenario.worlds[TRUTH].variables, []
        for plate in self.compiled.plates:
            names = plate.places.keys() & self.layout.local & variables.keys()
            if plate.shown and any(variables[name].cell_width for name in names):
                for places in plate.examples(_EXAMPLES):
                    with suppress(InputError):  # one component may be too much for the others
                        found.append(self.others(scenario_of(self.layout, places, plate.shown, ())))
        return found

    def _of_shared(self, schedule: Schedule) -> Iterator[str]:
        layout, belief = self.layout, self.layout.scenario.worlds[BELIEF]
        hidden = layout.shared & belief.ancestors(layout.shown) - set(layout.shown)
        for name, law in belief.variables.items():
            if name not in hidden or not law.cell_width or law.size or self.compiled.refusal:
                continue
            n = 1 if law.scope == "measurement" else schedule.measurements
            squared = self._squared(
                name, Schedule(n, schedule.items if law.scope == "class" else 1)
            )
            found = Coarseness(name, len(law.points), "item", "item", 0, squared, law.has_cells)
            if squared > _TOO_SHARP and (warning := found.warning(1, 1)):
                yield warning

    def _squared(self, name: str, wanted: Schedule) -> float:
        """Found for the next power of two, or for fewer readings, and scaled."""
        n, items = (2 ** (count - 1).bit_length() for count in wanted)
        n = n if all(plate.has_sums for plate in self.compiled.plates) else min(n, _READINGS)
        for few in (Schedule(n, min(items, _READINGS)), Schedule(1)):
            trial = Trial(self.compiled, [], few, [whole_view(self.compiled)], roles=[BELIEF])
            if trial.widest <= limits.NUMBERS_PER_DRAW / _DRAWS:
                break
        if (name, few) not in self._squares:
            count = int(np.clip(limits.NUMBERS_PER_DRAW / 4 / trial.widest, 1, _DRAWS))
            self._squares[name, few] = self._curvature(name, trial, count)
        return self._squares[name, few] * wanted.readings / few.readings

    def _curvature(self, name: str, trial: Trial, count: int) -> float:
        """In the inspector's world, which has the wider support."""
        world, shared = self.layout.scenario.worlds[BELIEF], self.compiled.shared[BELIEF]
        is_redrawn = name in world.redrawn
        joint, histories, states = _drawn(trial, count, is_redrawn)
        prior = shared.log_lasting[..., None] + (shared.log_measurement if is_redrawn else 0)
        prior = np.broadcast_to(prior, shared.rows.shape).ravel()[histories]
        columns = {n: x[shared.rows.ravel()] for n, x in shared.frame.columns.items()}
        is_known = np.ones(joint.shape, bool)
        for other, x in columns.items():
            is_apart = name not in world.ancestors([other]) and x.ndim == 1
            if is_apart and (is_redrawn or other not in world.redrawn):
                is_known &= x[histories] == x[states, None]
        cells = locate(np.sort(world.variables[name].points), columns[name])
        below, at, above = (
            logsumexp(np.where(near, joint, -np.inf), 1)
            - logsumexp(np.where(near, prior, -np.inf), 1)
            for step in (-1, 0, 1)
            for near in [is_known & (cells[histories] == cells[states, None] + step)]
        )
        curvatures = (found := 2 * at - below - above)[~np.isnan(found)]
        return float(curvatures.mean()) if len(curvatures) else 0.0


def _drawn(trial: Trial, count: int, keep: bool) -> tuple[Floats, Ints, Ints]:
    """The log joint [cases, histories], and the flat shared state of each history and each case."""
    rng, drawing, so_far = probe(), trial.drawing(BELIEF), trial.filter(BELIEF, trial.views[0])
    classes = drawing.classes(rng, lasting := drawing.lasting(rng, count))
    states = drawing.measurement(rng, lasting)
    for item in reversed(range(trial.schedule.items)):
        own = drawing.another_item(rng, lasting) if item else lasting
        items = drawing.items(rng, classes, own)
        for readings in trial.readings(rng, drawing, items, own, None if item else states):
            so_far = so_far.measured(readings, keep)
        so_far = so_far.next_item() if item else so_far
    rows = drawing.shared.rows
    histories = np.arange(rows.size) if keep else so_far.lasting * rows.shape[2]
    return np.broadcast_to(so_far.joint(), (count, len(histories))), histories, states
