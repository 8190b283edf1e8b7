"""What is drawn at one time, and its share of the joint density."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.hidden import Hidden
from leakgauge.inference.continuous.model import Model, as_column, formula_values, log_chances
from leakgauge.inference.continuous.target import Target
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.families import Arguments, Family
from leakgauge.model.frame import Frame
from leakgauge.model.law import unlabelled
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, locate, same

ITEM, COPY = 1, 2


@dataclass(frozen=True, eq=False)
class Rows:
    """Places in the cases, each with a choice and with the values of the levels above."""

    at: Ints
    choice: Ints
    columns: Mapping[str, Values] = field(default_factory=dict)
    """[rows, points, ...]"""

    def __len__(self) -> int:
        return len(self.at)

    def take(self, rows: Ints | slice) -> "Rows":
        return Rows(self.at[rows], self.choice[rows], {n: c[rows] for n, c in self.columns.items()})


class Child(NamedTuple):
    level: "Level"
    axis: int
    copies: range

    def rows(self, at: Ints, columns: Mapping[str, Values]) -> Rows:
        """Each row's copies, and each copy's choices."""
        count = self.level.choices
        rows = Rows(at, at[:, 0], columns).take(np.arange(len(at)).repeat(len(self.copies) * count))
        rows.at[:, self.axis] = np.tile(np.repeat(self.copies, count), len(at))
        return Rows(rows.at, np.arange(len(rows)) % count, rows.columns)

    @property
    def fan(self) -> int:
        return len(self.copies) * self.level.choices


class Reading(NamedTuple):
    """Arrays are [rows or 1, points or 1, entries or 1]."""

    family: Family
    x: Values
    args: Arguments
    is_whole: bool


@dataclass
class Visit:
    """A level's terms at some points. Arrays are [rows, points, ...]."""

    frame: Frame
    counts: Floats
    """[rows, 1]: how many readings each row stands for."""
    logs: Floats
    """Those of held densities; -inf where the state is invalid, or is not the one that is held."""
    scores: Floats
    is_as_made: Mask
    residuals: list[Floats] = field(default_factory=list)
    """The scores of held values, which tell of the unknowns above them."""
    chances: list[tuple[Floats, Floats | float]] = field(default_factory=list)
    """Other log terms, each with how often it counts."""
    readings: list[Reading] = field(default_factory=list)

    def shaped(self, x: Values) -> Values:
        return x.reshape(*self.logs.shape, *x.shape[1:]) if len(x) > 1 else x[None]

    def flat(self, x: Values) -> Values:
        """From one value for each row."""
        return np.repeat(x, self.logs.shape[1], axis=0)

    def require(self, valid: Mask) -> None:
        if not valid.all():
            self.logs = np.where(self.shaped(valid), self.logs, -np.inf)

    @property
    def columns(self) -> dict[str, Values]:
        return {name: self.shaped(column) for name, column in self.frame.columns.items()}

    def total(self, points: slice = slice(None)) -> Floats:
        total = self.logs[:, points]
        for logs, count in self.chances:
            total = total + _times(count, logs[:, points])
        for family, x, args, is_whole in self.readings:
            of = family.log_joint if is_whole else family.log_likelihood
            total = total + _times(self.counts, of(x, tuple(arg[:, points] for arg in args)))
        return np.fmax(total, -np.inf)


def _times(count: Floats | float, logs: Floats) -> Floats:
    return np.where(count > 0, count * logs, 0.0)


@dataclass(frozen=True, eq=False)
class Level:
    hidden: Hidden
    laws: Mapping[str, VariableLaw]
    measures: bool
    """Whether the readings are taken here."""
    children: Sequence[Child] = ()
    target: Target | None = None

    @staticmethod
    def top(hidden: Hidden, items: int, copies: int, target: Target | None = None) -> "Level":
        """The first item with its class. A measurement joins its item if it is the only one."""

        def of(*scopes: str) -> dict[str, VariableLaw]:
            return {name: law for name, law in hidden.model.laws.items() if law.scope in scopes}

        joined, below = ["measurement"] * (copies == 1), list[Child]()
        if copies > 1:
            below.append(Child(Level(hidden, of("measurement"), True), COPY, range(copies)))
        item = Level(hidden, of("item", *joined), copies == 1, below)
        below = below + [Child(item, ITEM, range(1, items))] * (items > 1)
        return Level(hidden, of("class", "item", *joined), copies == 1, below, target)

    @property
    def model(self) -> Model:
        return self.hidden.model

    @cached_property
    def _held(self) -> Mapping[str, tuple[Ints, Ints]]:
        return self.target.held if self.target else {}

    @cached_property
    def _free(self) -> dict[str, tuple[Ints, slice]]:
        """For each variable with unknowns: its entries that are, and their places in the scores."""
        found, start = {}, 0
        for name in filter(self.model.is_unknown, self.laws):
            held = self._held[name][0] if name in self._held else []
            entries = np.setdiff1d(np.arange(self.laws[name].size or 1), held)
            found[name] = entries, slice(start, start := start + len(entries))
        return found

    @cached_property
    def unknowns(self) -> int:
        return sum(len(entries) for entries, _ in self._free.values())

    @cached_property
    def all_unknowns(self) -> int:
        return self.unknowns + sum(child.fan * child.level.all_unknowns for child in self.children)

    @cached_property
    def is_drawn(self) -> bool:
        """Whether its integral needs draws."""
        simulates = self.measures and self.hidden.is_simulated
        return simulates or self.all_unknowns > 0 or any(c.level.is_drawn for c in self.children)

    @cached_property
    def width(self) -> float:
        """About the numbers at one point, with those of the levels below."""
        own = self.model.width * self.hidden.branches if self.measures else 1
        widest = max(
            [
                1,
                *(
                    len(law.points) * (law.size or 1)
                    for n, law in self.laws.items()
                    if not self.model.is_root(n)
                ),
            ]
        )
        return own + widest + self.unknowns + sum(c.fan * c.level.width for c in self.children)

    @cached_property
    def _choices(self) -> dict[str, Ints]:
        """[choices, entries]: the places among each discrete variable's values."""
        options, model = {}, self.model
        for name, law in self.laws.items():
            if not (isinstance(law, ContinuousLaw) or name in (*model.formulas, *model.revealed)):
                logs = log_chances(law, model.example)[0] if model.is_root(name) else 0.0
                allowed = np.broadcast_to(logs > -np.inf, (law.size or 1, len(law.points)))
                options[name] = list(map(np.flatnonzero, allowed))
        sizes = [len(each) for own in options.values() for each in own]
        if math.prod(sizes) > limits.CHOICES:
            raise TooLargeError(
                max(
                    (self.laws[n] for n in options),
                    key=lambda law: len(law.points) * (law.size or 1),
                ).where.rpartition(".")[0],
                "beside continuous variables, the discrete ones may have at most "
                f"{limits.CHOICES:,} joint values. Give them fewer, make them continuous too, or "
                "give the continuous ones 'cells'.",
            )
        found, stride, choices = {}, 1, np.arange(math.prod(sizes))
        for name, own in options.items():
            found[name] = np.empty((len(choices), len(own)), int)
            for entry, each in enumerate(own):
                found[name][:, entry], stride = (
                    each[choices // stride % len(each)],
                    stride * len(each),
                )
        return found

    @cached_property
    def choices(self) -> int:
        return max([1, *map(len, self._choices.values())])

    @cached_property
    def unconstrained(self) -> "Level":
        """With the secret's continuous entries alone held."""
        parts = self.target.parts if self.target else ()
        kept = [part for part in parts if part.variable]
        return self if len(kept) == len(parts) else replace(self, target=Target(kept))

    def rows(self, outcomes: int) -> Rows:
        """For the top level: each outcome's choices."""
        outcome, choice = np.divmod(np.arange(outcomes * self.choices), self.choices)
        return Rows(np.column_stack([outcome, 0 * choice, 0 * choice]), choice)

    def parts(self, scores: Floats) -> Iterator[tuple[Child, Floats]]:
        """Each child's rows of the scores [rows, all unknowns]."""
        start = self.unknowns
        for child in self.children:
            own = scores[:, start : (start := start + child.fan * child.level.all_unknowns)]
            yield child, own.reshape(len(scores) * child.fan, child.level.all_unknowns)

    def start(self, cases: Cases, rows: Rows) -> tuple[Floats, Mask]:
        """The scores [rows, all unknowns] of the cases' states, and the rows that have them."""
        visit = self._drawn(cases, rows, None)
        found, is_as_made = [visit.scores[:, 0]], visit.is_as_made
        for child in (child for child in self.children if child.level.all_unknowns):
            scores, below = child.level.start(cases, child.rows(rows.at, visit.columns))
            is_as_made &= below.reshape(len(rows), len(child.copies), -1).any(axis=2).all(axis=1)
            found.append(scores.reshape(len(rows), -1))
        return np.hstack(found), is_as_made

    def visit(
        self,
        cases: Cases,
        rows: Rows,
        scores: Floats,
        rng: Rng | None = None,
        made: Mask | None = None,
    ) -> Visit:
        """Without `rng`, simulated outputs are left out. At the first point of the rows that are
        `made`, they take the cases' own values."""
        visit = self._drawn(cases, rows, scores)
        if self.target:
            visit.require(self.target.holds(visit.frame, visit.flat(self._secret(cases, rows))))
        if not self.measures:
            return visit
        model, frame = self.model, visit.frame
        for name, law in model.readings.items():
            if name not in model.behind_hidden:
                args, valid = law.where_valid(frame)
                visit.require(valid | visit.flat(visit.counts[:, 0] == 0))
                x = cases.get(name, rows.at).reshape(len(rows), 1, -1)
                x = unlabelled(x, law.outcomes(model.example))
                family, args = law.family, tuple(map(visit.shaped, args))
                if cases.are_sums:
                    family, args = family.summed(
                        cases.counts[tuple(rows.at.T)][:, None, None], args
                    )
                visit.readings.append(Reading(family, x, args, name in model.misjudged))
        if model.hidden and (rng or not self.hidden.is_simulated):
            if rng and self.hidden.is_simulated:
                given = np.zeros(visit.logs.shape, bool)
                given[:, 0] = False if made is None else made
                at, names = rows.at[given[:, 0]], model.hidden.keys() & cases.values.keys()
                own = {name: cases.get(name, at) for name in names}
                frame, valid = self.hidden.simulated(frame, rng, given.ravel(), own)
                visit.require(valid)
            seen = {name: cases.get(name, visit.flat(rows.at)) for name in model.behind_hidden}
            logs = self.hidden.logs(frame, {n: x.reshape(len(x), -1) for n, x in seen.items()})
            visit.chances.append((logs.reshape(visit.logs.shape), visit.counts))
        return visit

    def _secret(self, cases: Cases, rows: Rows) -> Floats:
        return cases.secret[np.minimum(rows.at[:, 0], len(cases.secret) - 1)]

    def _drawn(self, cases: Cases, rows: Rows, scores: Floats | None) -> Visit:
        """The variables at these scores [rows, points, unknowns], or else at the cases' values."""
        shape = len(rows), 1 if scores is None else scores.shape[1]
        size, model = math.prod(shape), self.model
        columns = {
            name: np.broadcast_to(x, (*shape, *x.shape[2:])).reshape(size, *x.shape[2:])
            for name, x in rows.columns.items()
        }
        counts = (
            np.ones((len(rows), 1)) if cases.are_sums else cases.counts[tuple(rows.at.T)][:, None]
        )
        own = np.zeros((*shape, self.unknowns)) if scores is None else scores
        is_as_made = np.broadcast_to(cases.has_witness, len(cases))[rows.at[:, 0]]
        visit = Visit(
            Frame(model.world.space, columns, size), counts, np.zeros(shape), own, is_as_made
        )
        for name in model.chained * self.measures:
            columns[name] = visit.flat(cases.get(name, rows.at))
        for name, law in self.laws.items():
            given = (
                cases.get(name, rows.at).reshape(len(rows), -1) if name in cases.values else None
            )
            if name in model.formulas:
                values = self._formula(law, visit, given, cases, rows)
            elif not isinstance(law, ContinuousLaw):
                values = self._discrete(law, visit, given, rows)
            else:
                values = self._continuous(
                    law, visit, given, self._secret(cases, rows), scores is None
                )
            columns[name] = as_column(values, size, law.size)
        return visit

    def _formula(
        self, law: VariableLaw, visit: Visit, given: Values | None, cases: Cases, rows: Rows
    ) -> Values:
        values, valid = formula_values(law, visit.frame)
        visit.require(valid)
        if law.name in self.model.revealed and given is not None:
            visit.require(same(visit.flat(given), values).all(axis=1))
        if law.name in self._held:
            entries, columns = self._held[law.name]
            own = np.broadcast_to(values, (len(values), law.size or 1))[:, entries]
            visit.require(same(visit.flat(self._secret(cases, rows)[:, columns]), own).all(axis=1))
        return values

    def _discrete(self, law: VariableLaw, visit: Visit, given: Values | None, rows: Rows) -> Values:
        count: Floats | float = 1.0
        if law.name in self._choices:
            places = self._choices[law.name][rows.choice]
            visit.is_as_made &= given is not None and same(given, law.points[places]).all(axis=1)
        else:
            assert given is not None
            places, count = locate(law.points, given), self._count(law, visit)
        chances, places = log_chances(law, visit.frame), visit.flat(places)
        logs = np.take_along_axis(chances, places[..., None], axis=2)[..., 0]
        logs = np.where(places >= 0, logs, -np.inf).sum(axis=1)
        visit.chances.append((logs.reshape(visit.logs.shape), count))
        return law.points[places]

    @staticmethod
    def _count(law: VariableLaw, visit: Visit) -> Floats | float:
        return visit.counts if law.scope == "measurement" else 1.0

    def _continuous(
        self, law: ContinuousLaw, visit: Visit, given: Values | None, secret: Floats, is_start: bool
    ) -> Floats:
        density, shape = law.density(visit.frame), (visit.frame.size, law.size or 1)
        visit.require(density.is_valid)
        entries, places = self._free.get(law.name, (np.arange(0), slice(0)))
        if is_start and len(entries):
            scores = np.nan if given is None else density.scores(given)[:, entries]
            visit.is_as_made &= np.all(np.isfinite(scores), axis=-1)
            visit.scores[:, 0, places] = np.nan_to_num(scores, posinf=3, neginf=-3)
        scores = visit.scores[..., places].reshape(shape[0], len(entries))
        if len(entries) == shape[1]:
            return density.at(scores)
        values = np.zeros(shape)
        if len(entries):
            values[:, entries] = scores
            values = density.at(values)
        if law.name in self._free:
            held, columns = self._held[law.name]
            values[:, held] = visit.flat(secret[:, columns])
        else:
            assert given is not None
            held, values[:] = np.arange(shape[1]), visit.flat(given)
        logs = density.log(values)[:, held].sum(axis=1).reshape(visit.logs.shape)
        visit.logs = visit.logs + _times(self._count(law, visit), logs)
        if not self.model.is_root(law.name):
            visit.residuals.append(visit.shaped(density.scores(values)[:, held]))
        return values
