"""One schedule on one compiled scenario: how its readings are drawn, and how they are scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from leakgauge.inference.backend import Effort
from leakgauge.inference.entrywise.centring import Centres, centres_of
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.drawing import Drawing
from leakgauge.inference.entrywise.filter import Filter, log_histories
from leakgauge.inference.entrywise.held import Held, Swapped
from leakgauge.inference.entrywise.scores import BinScores, EntryScores, OwnSecret, Scores
from leakgauge.inference.entrywise.side import Code, Reading, Side
from leakgauge.inference.entrywise.tabled import Span, Tabled
from leakgauge.inference.entrywise.unlisted import UnlistedSecret
from leakgauge.inference.entrywise.views import Leaves, View
from leakgauge.inference.scored import Readings, Scored
from leakgauge.model.scenario import Role, Schedule
from leakgauge.numerics import Ints, Rng, Values, is_text
from leakgauge.parallel.workers import Workers

_LEAST_DRAWS = 4096


@dataclass(eq=False)
class Trial:
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    schedule: Schedule
    views: Sequence[View]
    by_entry: bool = False
    roles: Sequence[Role] = tuple(Role)
    """The worlds in which outcomes are scored; none if only their means are wanted."""
    may_sum: bool = True
    keeps_means: bool = False
    _sides: dict[tuple[int, Role, Leaves], Side] = field(default_factory=dict, init=False)
    _centres: dict[int, Centres] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        may_sum = self.may_sum and not self.compiled.echoes
        self._is_summed = [may_sum and plate.has_sums for plate in self.compiled.plates]

    def repeats(self, plate: int) -> int:
        """How many of a plate's readings are drawn: one sum may stand for all of an item's."""
        return self.schedule.items if self._is_summed[plate] else self.schedule.readings

    def _in_sum(self, plate: int) -> int:
        return self.schedule.readings // self.repeats(plate)

    def side(self, plate: int, role: Role, leaves: Leaves) -> Side:
        if (key := (plate, role, leaves)) not in self._sides:
            side, n = self.compiled.plates[plate].sides[role], self._in_sum(plate)
            self._sides[key] = side.changed([side.leaves[leaf].summed(n) for leaf in leaves])
        return self._sides[key]

    def codes(self, plate: int, role: Role) -> list[Code]:
        codings = [secret.codings[plate] for secret in self.secrets]
        if self.by_entry and isinstance(secret := self.secrets[0], UnlistedSecret):
            codings = [run.coding for run in secret.runs if run.plate == plate]
        return list(dict.fromkeys(coding.codes[role] for coding in codings if coding))

    def span(
        self, plate: int, leaves: Leaves, drawn: Sequence[Role], draws: int = _LEAST_DRAWS
    ) -> Span | None:
        """That of the tables for readings from these worlds, if they are worth making."""
        sides, readings = self.compiled.plates[plate].sides, draws * self.repeats(plate)
        if span := Span.of([self.side(plate, role, leaves).leaves for role in drawn]):
            pay = (span.pays(sides[role], self.codes(plate, role), readings) for role in self.roles)
            return span if all(pay) else None
        return None

    def _shown(self) -> list[tuple[int, Leaves]]:
        """Each plate with each set of leaves that it shows in some view."""
        usual = [pair for view in self.views for pair in enumerate(view.usual)]
        others = [(view.plate, view.other) for view in self.views if view.plate is not None]
        return list(dict.fromkeys(usual + others))

    def make_tables(
        self, drawn: Sequence[Role], workers: Workers, draws: int = _LEAST_DRAWS, steps: int = 1
    ) -> None:
        """For so many draws of the schedule, each of which is one of some steps."""
        for plate, leaves in self._shown():
            made: dict[object, Tabled] = {}
            for role in self.roles if (span := self.span(plate, leaves, drawn, draws)) else ():
                side, codes = self.side(plate, role, leaves), self.codes(plate, role)
                is_read = side.is_settled or len(side.readout.log_hidden) > 1
                if (
                    span
                    and (is_read or steps * self.repeats(plate) == 1)
                    and not isinstance(side, Tabled)
                ):
                    key = self.compiled.plates[plate].sides[role], *codes
                    made[key] = made.get(key) or Tabled.of(side, span, codes, workers)
                    self._sides[plate, role, leaves] = made[key]

    def centre(self, effort: Effort) -> None:
        """Find the means that take noise out of the scores of drawn patterns."""
        shown = {
            (plate, leaves): [self.side(plate, role, leaves) for role in Role]
            for plate, leaves in self._shown()
            if self.repeats(plate) == 1
        }
        for place, secret in enumerate(self.secrets):
            if isinstance(secret, UnlistedSecret) and not self.by_entry:
                self._centres[place] = centres_of(secret, shown, effort)

    def log_histories(self, role: Role) -> float:
        return log_histories(self.compiled.shared[role], self.compiled.sides(role), self.schedule)

    def width(self, plate: int, role: Role) -> float:
        """The shared states or histories in which each of a plate's components is scored."""
        side = self.compiled.plates[plate].sides[role]
        if (width := side.log_item.shape[3]) == 1 or side.is_settled:
            return float(width)
        return float(max(width, np.exp(self.log_histories(role))))

    @property
    def widest(self) -> float:
        """The most numbers that scoring one outcome holds, without tables."""
        return max([1.0, *map(self._held, self.roles)])

    def _held(self, role: Role) -> float:
        sides = enumerate(self.compiled.sides(role))
        each = (
            len(x.types) * x.states / x.log_item.shape[3] * self.width(n, role) for n, x in sides
        )
        return float(sum(each, np.exp(self.log_histories(role))))

    def drawing(self, role: Role, depth: float | None = None) -> Drawing:
        sides = [self.side(plate, role, leaves) for plate, leaves in enumerate(self.views[0].usual)]
        return Drawing(self.compiled.shared[role], sides, depth)

    def filter(self, role: Role, view: View) -> Filter:
        def held(plate: int, leaves: Leaves) -> Held:
            return Held.of(self.side(plate, role, leaves), leaves)

        plates: list[Held | Swapped] = [held(*pair) for pair in enumerate(view.usual)]
        if (plate := view.plate) is not None:
            plates[plate] = Swapped(held(plate, view.usual[plate]), held(plate, view.other))
        return Filter.of(self.compiled.shared[role], plates)

    def readings(
        self,
        rng: Rng,
        drawing: Drawing,
        items: Sequence[Ints],
        lasting: Ints,
        first: Ints | None = None,
    ) -> Iterator[list[Reading]]:
        """One item's, perhaps from given shared states at first. A sum comes once, at the start."""
        for step in range(1 if all(self._is_summed) else self.schedule.measurements):
            states = drawing.measurement(rng, lasting) if step or first is None else first
            yield [
                () if step and self._is_summed[plate] else drawing.reading(rng, plate, own, states)
                for plate, own in enumerate(items)
            ]

    def run(self, rng: Rng, drawing: Drawing, first: Ints) -> Scored:
        """From these shared states of the first measurement of the first item, which goes last."""
        own, count = first // drawing.shared.rows.shape[2], len(first)
        filters = [{role: self.filter(role, view) for role in self.roles} for view in self.views]
        classes, means = drawing.classes(rng, own), _Means(self, count)
        for item in reversed(range(self.schedule.items)):
            lasting = drawing.another_item(rng, own) if item else own
            items = drawing.items(rng, classes, lasting)
            for readings in self.readings(rng, drawing, items, lasting, None if item else first):
                filters = [{r: x.measured(readings) for r, x in each.items()} for each in filters]
                if self.keeps_means and not item:
                    means.add(readings)
            if item:
                filters = [{role: x.next_item() for role, x in each.items()} for each in filters]
        kind, states = EntryScores if self.by_entry else Scores, drawing.cells(items, own)
        typical = own if drawing.depth is None else None
        found = [
            kind(self.secrets, each, count, states, typical, means.found, first, self._centres)
            for each in filters
        ]
        order = np.argsort(np.hstack([view.places for view in self.views]))
        return found[0] if len(found) == 1 else BinScores(found, order)

    def averaged(self, readings: Sequence[Reading]) -> list[Reading]:
        """With a mean in place of each sum."""
        plates = enumerate(zip(readings, self.compiled.sides(Role.TRUTH), strict=True))
        return [
            [
                x / self._in_sum(n) if leaf.is_random else x
                for x, leaf in zip(own, side.leaves, strict=True)
            ]
            for n, (own, side) in plates
        ]


class _Means:
    """Of readings, one after another. A mean of equal values equals them."""

    def __init__(self, trial: Trial, cases: int) -> None:
        self.trial, self.cases, self.count = trial, cases, 0
        self._start: dict[str, Values] = {}
        self._sums: dict[str, Values] = {}
        self._is_steady: dict[str, Values] = {}

    def add(self, readings: Sequence[Reading]) -> None:
        if not self.count:
            readings = self._first = self.trial.averaged(readings)
        readings = [new or old for new, old in zip(readings, self._first, strict=True)]
        found = self.trial.compiled.by_name(readings, self.cases)
        self.count, self._start = self.count + 1, self._start or found
        for name, x in ((name, x) for name, x in found.items() if not is_text(x)):
            self._sums[name] = self._sums.get(name, 0) + x
            self._is_steady[name] = self._is_steady.get(name, True) & (x == self._start[name])

    def found(self) -> Readings:
        steady, start = self._is_steady, self._start
        return start | {
            n: np.where(steady[n], start[n], x / self.count) for n, x in self._sums.items()
        }
