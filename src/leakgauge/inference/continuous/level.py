"""The levels of an inspection: what is drawn at one time, and what of it is integrated out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.continuous.hidden import Hidden
from leakgauge.inference.continuous.model import Model, log_chances
from leakgauge.inference.continuous.target import Held, Target
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, Ints, Values

_ITEM, _COPY = 1, 2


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

    @property
    def fan(self) -> int:
        """Its rows for one of its parent's: each copy's choices."""
        return len(self.copies) * self.level.choices

    def rows(self, at: Ints, columns: Mapping[str, Values]) -> Rows:
        parents, place = np.divmod(np.arange(len(at) * self.fan), self.fan)
        copy, choice = np.divmod(place, self.level.choices)
        at = at[parents]
        at[:, self.axis] = self.copies.start + copy
        return Rows(at, choice, {name: column[parents] for name, column in columns.items()})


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
            below.append(Child(Level(hidden, of("measurement"), True), _COPY, range(copies)))
        item = Level(hidden, of("item", *joined), copies == 1, below)
        below = below + [Child(item, _ITEM, range(1, items))] * (items > 1)
        return Level(hidden, of("class", "item", *joined), copies == 1, below, target)

    @property
    def model(self) -> Model:
        return self.hidden.model

    @cached_property
    def held(self) -> Mapping[str, Held]:
        return self.target.held_in(self.model) if self.target else {}

    @cached_property
    def unconstrained(self) -> "Level":
        """With the secret's continuous entries alone held."""
        parts = self.target.parts if self.target else ()
        kept = [part for part in parts if part.variable]
        return self if len(kept) == len(parts) else replace(self, target=Target(kept))

    @cached_property
    def free(self) -> dict[str, tuple[Ints, slice]]:
        """For each variable with unknowns: its entries that are, and their places in the scores."""
        found, start = {}, 0
        for name in filter(self.model.is_unknown, self.laws):
            entries = np.arange(self.laws[name].size or 1)
            if name in self.held:
                others = np.delete(entries, self.held[name].entries)
                entries = others if self._is_used(name) else others[:0]
            found[name] = entries, slice(start, start := start + len(entries))
        return found

    def _is_used(self, name: str) -> bool:
        """If not, its entries that are not held integrate to 1."""
        parts = self.target.parts if self.target else ()
        formulas = (n for part in parts if not part.variable for n in part.expression.names)
        users = {*formulas, *self.model.laws.keys() - {name}}
        return bool(self.model.revealed) or name in self.model.world.ancestors(users)

    @cached_property
    def unknowns(self) -> int:
        return sum(len(entries) for entries, _ in self.free.values())

    @cached_property
    def reach(self) -> Floats:
        """The largest score that each unknown can have."""
        reaches = [self.model.density(name, self.model.example).reach for name in self.free]
        return np.repeat(reaches, [len(entries) for entries, _ in self.free.values()] or 0)

    @cached_property
    def all_unknowns(self) -> int:
        """With those of the levels below, whose scores follow its own."""
        return self.unknowns + sum(child.fan * child.level.all_unknowns for child in self.children)

    def parts(self, scores: Floats) -> Iterator[tuple[Child, Floats]]:
        """Each child's rows of the scores [rows, all unknowns]."""
        start = self.unknowns
        for child in self.children:
            own = scores[:, start : (start := start + child.fan * child.level.all_unknowns)]
            yield child, own.reshape(len(scores) * child.fan, child.level.all_unknowns)

    @cached_property
    def is_drawn(self) -> bool:
        """Whether its integral needs draws."""
        simulates = self.measures and self.hidden.is_simulated
        return simulates or self.unknowns > 0 or any(c.level.is_drawn for c in self.children)

    @cached_property
    def width(self) -> float:
        """About the numbers at one point, with those of the levels below."""
        own = self.model.width * self.hidden.branches if self.measures else 1
        tables = [_cells(law) for name, law in self.laws.items() if not self.model.is_root(name)]
        below = sum(child.fan * child.level.width for child in self.children)
        return own + max(tables, default=1) + self.unknowns + below

    @cached_property
    def places(self) -> dict[str, Ints]:
        """[choices, entries]: each hidden discrete variable's places among its values."""
        options, model = {}, self.model
        for name, law in self.laws.items():
            if not (isinstance(law, ContinuousLaw) or name in (*model.formulas, *model.revealed)):
                logs = log_chances(law, model.example)[0] if model.is_root(name) else 0.0
                allowed = np.broadcast_to(logs > -np.inf, (law.size or 1, len(law.points)))
                options[name] = list(map(np.flatnonzero, allowed))
        if (count := math.prod(len(x) for own in options.values() for x in own)) > limits.CHOICES:
            raise TooLargeError(
                max(map(self.laws.__getitem__, options), key=_cells).where.rpartition(".")[0],
                "beside continuous variables, the discrete ones may have at most "
                f"{limits.CHOICES:,} joint values. Give them fewer, make them continuous too, or "
                "give the continuous ones 'cells'.",
            )
        found, rest = (
            {name: np.empty((count, len(x)), int) for name, x in options.items()},
            np.arange(count),
        )
        for name, own in options.items():
            for entry, allowed_places in enumerate(own):
                rest, digit = np.divmod(rest, len(allowed_places))
                found[name][:, entry] = allowed_places[digit]
        return found

    @cached_property
    def choices(self) -> int:
        return max(map(len, self.places.values()), default=1)

    def rows(self, outcomes: int) -> Rows:
        """For the top level: each outcome's choices."""
        outcome, choice = np.divmod(np.arange(outcomes * self.choices), self.choices)
        return Rows(np.column_stack([outcome, 0 * choice, 0 * choice]), choice)


def _cells(law: VariableLaw) -> int:
    return len(law.points) * (law.size or 1)
