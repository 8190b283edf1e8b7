"""Follow inspections step by step: drawn ones, and one that really happened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.inference.backend import Inspections, Step
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.drawing import Drawing
from leakgauge.inference.entrywise.listed import ListedSecret, codes_in
from leakgauge.inference.entrywise.scores import OwnSecret, Scores
from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, logsumexp, same
from leakgauge.parallel.streams import Seed, Stream, generator

_TYPICAL = 64


@dataclass
class EntrywiseInspections(Inspections):
    """`trial` is that of one step."""

    trial: Trial
    schedule: Schedule
    lasting: Ints
    seed: Seed
    held: float

    def __post_init__(self) -> None:
        self.cases, self.drawing = len(self.lasting), self.trial.drawing(TRUTH)
        self.block = int(np.clip(4 * BLOCK / self.held, 1, 4096))
        self.held *= self.block

    def _start(self, cases: slice) -> tuple[Rng, list[Ints], list[Ints]]:
        rng, lasting = generator(*self.seed, Stream.INSPECTIONS, cases.start), self.lasting[cases]
        classes = self.drawing.classes(rng, lasting)
        return rng, classes, self.drawing.items(rng, classes, lasting)

    def actual(self, cases: slice) -> list[Ints]:
        lasting = self.lasting[cases]
        cells = self.drawing.cells(self._start(cases)[2], lasting)
        return [
            secret.actual(codes_in(secret.codings, cells, TRUTH), lasting)
            if isinstance(secret, ListedSecret)
            else secret.actual(cells)
            for secret in self.trial.secrets
        ]

    def steps(self, cases: slice) -> Iterator[Step]:
        trial, drawing, lasting = self.trial, self.drawing, self.lasting[cases]
        (rng, classes, items), everyone = self._start(cases), np.arange(len(lasting))
        so_far = trial.filter(BELIEF, trial.views[0])
        for step in range(self.schedule.length):
            if step and self.schedule.items > 1:
                so_far, lasting = so_far.next_item(), drawing.another_item(rng, lasting)
                items = drawing.items(rng, classes, lasting)
            for readings in trial.readings(rng, drawing, items, lasting):
                so_far = so_far.measured(readings)
            cells = drawing.cells(items, lasting)
            scores = Scores(trial.secrets, {BELIEF: so_far}, len(lasting), cells, lasting)
            yield Step(step, scores, everyone, everyone)


def history(
    compiled: Compiled, secrets: Sequence[OwnSecret], readings: Readings, items: Sequence[Ints]
) -> Iterator[Scores]:
    so_far = compiled.priors[BELIEF]
    for rows in items:
        for row in rows:
            seen = {name: x[row, None] for name, x in readings.items()}
            so_far = so_far.measured(compiled.by_plate(seen))
            if not all(same(seen[name], x).all() for name, x in compiled.echoed(seen, 1).items()):
                so_far = replace(so_far, logs=so_far.logs - np.inf)
            yield Scores(secrets, {BELIEF: so_far}, 1)
        so_far = so_far.next_item()


class Plausibility:
    """Whether an item's true log evidence falls far below that of all of some drawn items."""

    def __init__(self, compiled: Compiled, seed: Seed, held: float) -> None:
        self.compiled, self.rng = compiled, generator(*seed, Stream.TYPICAL_READINGS)
        self._typical = self._drawn(int(np.clip(2**24 / held, 8, _TYPICAL)))
        self._floors: list[float] = []

    def _drawn(self, count: int) -> Iterator[Floats]:
        drawing, so_far = (
            Drawing(self.compiled.shared[TRUTH], self.compiled.sides(TRUTH)),
            self.compiled.priors[TRUTH],
        )
        lasting = drawing.lasting(self.rng, count)
        items = drawing.items(self.rng, drawing.classes(self.rng, lasting), lasting)
        while True:
            so_far = so_far.measured(drawing.readings(self.rng, items, lasting))
            yield logsumexp(so_far.joint(), axis=-1)

    def worst_row(self, readings: Readings, rows: Ints) -> int | None:
        """The least likely row if the readings are implausible, else None."""
        while len(self._floors) < len(rows):
            logs = next(self._typical)
            self._floors.append(logs.min() - 10 - 4 * logs.std())
        so_far, found = self.compiled.priors[TRUTH], [0.0]
        for row in rows:
            seen = {name: x[row, None] for name, x in readings.items()}
            so_far = so_far.measured(self.compiled.by_plate(seen))
            found.append(float(logsumexp(so_far.joint(), axis=-1)[0]))
        if (found[1:] >= np.array(self._floors[: len(rows)])).all():
            return None
        return int(rows[np.nan_to_num(np.diff(found)).argmin()])
