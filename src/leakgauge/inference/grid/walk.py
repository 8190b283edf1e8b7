"""Take some inspections through their steps, with an inspector who picks the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.ledger import Ledger
from leakgauge.inference.grid.policy import Policy
from leakgauge.inference.grid.tilting import Order, mean_ratio, shared_out
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import Role, Schedule
from leakgauge.model.stages import LATER_ITEM, Stage
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values


class Turn(NamedTuple):
    """The step at this `place` among an item's `steps`."""

    item: int
    steps: Sequence[Stage]
    place: int

    @property
    def stage(self) -> Stage:
        return self.steps[self.place]

    @property
    def is_last(self) -> bool:
        return self.place == len(self.steps) - 1


def turns_of(compiled: Compiled, schedule: Schedule) -> Iterator[Turn]:
    """Readings that are taken once come first, then the rounds, and any verdicts last."""
    stages = {factor.stage for factor in compiled.factors}
    parts = sorted((stage for stage in stages if stage.is_repeated), key=lambda stage: stage.turn)
    one_round = [stage for stage in parts for _ in range(stage.repeats)]
    rounds = one_round * schedule.measurements * parts[0].rounds
    for item in range(schedule.items):
        once = [Stage(scope) for scope in ("class", "item") if not (item and scope in LATER_ITEM)]
        steps = [stage for stage in (*once, *rounds, Stage("verdict")) if stage in stages]
        yield from (Turn(item, steps, place) for place in range(len(steps)))


@dataclass(frozen=True, eq=False)
class Walk:
    """`judged` is the ledger of the two worlds in question, and `believed` the inspector's own."""

    policy: Policy
    judged: Ledger
    believed: Ledger

    @staticmethod
    def start(compiled: Compiled, policy: Policy, count: int) -> "Walk":
        return Walk(policy, Ledger.empty(compiled, count), Ledger.empty(policy.compiled, count))

    @property
    def count(self) -> int:
        return self.judged.count

    def take(self, columns: Ints) -> "Walk":
        return Walk(self.policy, self.judged.take(columns), self.believed.take(columns))

    def picks(self, turn: Turn) -> Ints:
        if self.policy.settings_at(turn.stage).size == 1:
            return np.zeros(self.count, int)
        return self.policy.picks(self.believed, turn.steps, turn.place)

    def after(self, turn: Turn, readings: Readings) -> "Walk":
        ledgers = (ledger.noting(turn.stage, readings) for ledger in (self.judged, self.believed))
        return Walk(self.policy, *(x.with_item_finished() if turn.is_last else x for x in ledgers))

    def drawn(self, rng: Rng, turn: Turn, order: Order) -> tuple[Readings, Floats]:
        """A step's readings, where the order's inputs are kernels; and the ratio of the tilt."""
        compiled, stage, (likelihood, kernels, _, tilted, *_) = (
            self.judged.compiled,
            turn.stage,
            order,
        )
        picked = self.policy.settings_at(stage).places(self.picks(turn))
        own = [
            (f, x)
            for f, x in zip(compiled.factors, compiled.inputs[likelihood], strict=True)
            if f.stage == stage
        ]
        events = [0 if tilted is None else factor.rare_events(likelihood) for factor, _ in own]
        readings, ratios = dict[str, Values](), list[Floats | None]()
        for (factor, inputs), marks in zip(own, shared_out(rng, tilted, events), strict=True):
            if stage.scope == "verdict":
                one = Order(likelihood, inputs[kernels], 1, marks)
                evidence, ratio = factor.draw(rng, one, self.judged.evidence())
                readings |= evidence.means()
            else:
                found, ratio = factor.instruments[likelihood].draw(
                    rng, inputs[kernels], marks, picked
                )
                readings |= found
            ratios.append(None if marks is None else ratio)
        return readings, mean_ratio(ratios)

    def through(
        self,
        rng: Rng,
        turns: Sequence[Turn],
        role: Role,
        variants: Ints,
        tilted: Mask | None = None,
    ) -> Iterator[tuple["Walk", Floats]]:
        """Draw the turns in one world, from the first item's variants. After each come the
        inspections, and the ratio of a tilt that goes to one of all the turns."""
        walk, population = self, self.judged.compiled.populations[role]
        kernels, classes = (
            population.kernel_of_variant[variants],
            population.class_of_variant[variants],
        )
        chosen, ratios = rng.integers(len(turns), size=self.count), np.zeros(self.count)
        for number, turn in enumerate(turns):
            if turn.item and not turn.place:
                kernels, _ = population.within_class.draw(rng.random(self.count), classes)
            marks = None if tilted is None else tilted & (chosen == number)
            readings, ratio = walk.drawn(rng, turn, Order(population.likelihood, kernels, 1, marks))
            walk, ratios = walk.after(turn, readings), ratios + ratio / len(turns)
            yield walk, ratios
