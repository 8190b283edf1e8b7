"""The likelihood of all that some inspections have shown, kept up one reading at a time."""

from dataclasses import dataclass, field, replace

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Evidence, Sequences, Unread
from leakgauge.inference.grid.mixture import Logs
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import Role
from leakgauge.model.stages import Stage
from leakgauge.numerics import Floats, Ints, Values, distinct


@dataclass(frozen=True, eq=False)
class Item:
    """What one item has shown: `logs` [kernels, inspections] for each likelihood, and each name's
    readings [inspections, length] in turn."""

    logs: dict[Role, Floats]
    seen: dict[str, tuple[Values, ...]] = field(default_factory=dict)

    def take(self, columns: Ints | slice) -> "Item":
        seen = {name: tuple(x[columns] for x in own) for name, own in self.seen.items()}
        return Item({role: x[:, columns] for role, x in self.logs.items()}, seen)

    @property
    def readings(self) -> Readings:
        """[inspections, readings, length]"""
        return {name: np.stack(own, axis=1) for name, own in self.seen.items()}


@dataclass(frozen=True, eq=False)
class Ledger:
    """The `first` item has the secret. The `others` that are finished tell only of the class."""

    compiled: Compiled
    count: int
    in_hand: Item
    first: Item | None = None
    others: dict[Role, Floats] = field(default_factory=dict)

    @staticmethod
    def empty(compiled: Compiled, count: int) -> "Ledger":
        logs = {p.likelihood: np.zeros((p.kernels, count)) for p in compiled.populations}
        return Ledger(compiled, count, Item(logs))

    def take(self, columns: Ints | slice) -> "Ledger":
        others = {role: x[:, columns] for role, x in self.others.items()}
        count, first = len(np.arange(self.count)[columns]), self.first and self.first.take(columns)
        return Ledger(self.compiled, count, self.in_hand.take(columns), first, others)

    def evidence(self) -> list[Evidence]:
        """That of each factor's repeated readings of the item in hand, as a verdict needs it."""
        readings = self.in_hand.readings
        return [
            factor.read(readings) if factor.stage.is_repeated else Unread(factor.sizes, self.count)
            for factor in self.compiled.factors
        ]

    def noting(self, stage: Stage, readings: Readings) -> "Ledger":
        """With one more step's readings [inspections, length]."""
        logs, seen = dict(self.in_hand.logs), dict(self.in_hand.seen)
        for place, factor in enumerate(self.compiled.factors):
            if factor.stage == stage:
                own = {name: readings[name] for name in factor.kinds}
                logs = {role: x + self._logs(place, role, own) for role, x in logs.items()}
                seen |= {name: (*seen.get(name, ()), x) for name, x in own.items()}
        return replace(self, in_hand=Item(logs, seen))

    def _logs(self, place: int, likelihood: Role, readings: Readings) -> Floats:
        factor, inputs = self.compiled.factors[place], self.compiled.inputs[likelihood][place]
        if factor.stage.scope == "verdict":
            verdicts = factor.read(
                {name: x[:, None] for name, x in readings.items()}, self.evidence()
            )
            return verdicts.score(likelihood, False)[inputs]
        first, index = distinct(readings.values(), self.count)
        few = {name: x[first] for name, x in readings.items()}
        if (table := factor.table) and (letters := table.places(few)).min() >= 0:
            logs = table.logs[likelihood][inputs[:, None], letters]
        else:
            instrument = factor.instruments[likelihood]
            blocks = instrument.in_blocks(few, max(16, 2**20 // instrument.breadth))
            logs = np.hstack([x[inputs] for _, x in blocks])
        return logs.take(index, axis=1)

    def with_item_finished(self) -> "Ledger":
        fresh = Ledger.empty(self.compiled, self.count)
        if self.first is None:
            return replace(fresh, first=self.in_hand)
        others = {
            role: self.others.get(role, 0)
            + p.within_class.apply(Logs(self.in_hand.logs[p.likelihood]))
            for role, p in zip(Role, self.compiled.populations, strict=True)
        }
        return replace(fresh, first=self.first, others=others)

    def scores(self) -> Scores:
        """Of the items that are finished; or if there is none, of the one in hand."""
        first = self.first or self.in_hand
        evidence = [Sequences((), first.readings)] if first.seen else []
        return Scores(
            self.compiled, self.count, first.logs.__getitem__, self.others, None, evidence
        )
