"""One world's names, sorted by what an integral does with each."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from leakgauge.inference.backend import Kind
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.syntax import Expression
from leakgauge.model.values import Range, position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Mask, Values, is_text, logsumexp


@dataclass(frozen=True, eq=False)
class Model:
    world: World
    revealed: Sequence[str]
    needed: Collection[str]
    example: Frame
    """One valid state, with every random output."""
    misjudged: Collection[str] = ()
    """The readings whose terms in the reading alone do not cancel between the worlds."""

    @cached_property
    def readings(self) -> dict[str, Law]:
        return {name: law for name, law in self.world.outputs.items() if name in self.revealed}

    @cached_property
    def laws(self) -> dict[str, VariableLaw]:
        """The variables, and the hidden continuous outputs that are unknowns like them."""
        found = {name: law for name, law in self.world.variables.items() if name in self.needed}
        plain = (law for law in self.readings.values() if not law.is_random)
        pinned = self.reached(*plain)
        for name, law in self._unseen.items():
            follows_hidden = not self.reached(law).isdisjoint(self._unseen.keys() - found.keys())
            if not (law.family.discrete or name in pinned or follows_hidden):
                found[name] = _as_variable(name, law, law.length(self.example))
        return found

    @cached_property
    def _unseen(self) -> dict[str, Law]:
        random = ((name, law) for name, law in self.world.outputs.items() if law.is_random)
        return {n: law for n, law in random if n in self.needed and n not in self.revealed}

    @cached_property
    def hidden(self) -> dict[str, Law]:
        """The other hidden outputs, which are summed out or simulated."""
        return {name: law for name, law in self._unseen.items() if name not in self.laws}

    @cached_property
    def behind_hidden(self) -> dict[str, Law]:
        readings = self.readings.items()
        return {n: law for n, law in readings if not self.reached(law).isdisjoint(self.hidden)}

    @cached_property
    def formulas(self) -> set[str]:
        return {name for name, law in self.laws.items() if law.is_fixed(self.example)}

    @cached_property
    def chained(self) -> list[str]:
        """The random readings from which other outputs are made."""
        used = self.reached(*self.readings.values(), *self._unseen.values())
        return [name for name, law in self.readings.items() if law.is_random and name in used]

    def reached(self, *laws: Law | VariableLaw) -> set[str]:
        """The names that these use, themselves or through plain outputs."""
        return self.world.space.reached(name for law in laws for name in law.names)

    def is_root(self, name: str) -> bool:
        return self.laws[name].names <= self.world.space.constants.keys()

    def has_density(self, name: str) -> bool:
        return isinstance(self.laws.get(name), ContinuousLaw) and name not in self.formulas

    def is_unknown(self, name: str) -> bool:
        return self.has_density(name) and name not in self.revealed

    def densities_behind(self, names: Collection[str]) -> list[str]:
        """The variables with a density among these names and their ancestors."""
        return list(
            filter(self.has_density, filter(self.world.ancestors(names).__contains__, self.laws))
        )

    @cached_property
    def redraws(self) -> bool:
        """Whether each measurement has hidden variables of its own."""
        own = (name for name, law in self.laws.items() if law.scope == "measurement")
        return any(name not in self.revealed and name not in self.formulas for name in own)

    @cached_property
    def width(self) -> int:
        """About the numbers in the longest vector of one measurement."""
        parts = (self.laws | self.readings | self.hidden).values()
        expressions = (part for law in parts if not _uses_itself(law) for part in law.expressions)
        return max([1, *(self.example.first(part).width(part) for part in expressions)])

    def kind(self, name: str) -> Kind:
        law = self.world.law_of(name)
        length, outcomes = law.length(self.example), law.outcomes(self.example)
        is_dense = not law.family.discrete or self.has_density(name)
        text = is_text(law.arguments(self.example)[0] if outcomes is None else outcomes)
        return Kind(length, is_dense, text, law.family.non_negative)


def _uses_itself(law: VariableLaw | Law) -> bool:
    return isinstance(law, VariableLaw) and law.is_formula


def _as_variable(name: str, law: Law, size: int | None) -> ContinuousLaw:
    call = ast.Call(ast.Name(law.family.name), [part.tree for part in law.expressions], [])
    given = Expression(law.where, call)
    return ContinuousLaw(
        name, law.where, "measurement", Range(-inf, inf), np.zeros(1), given, size=size
    )


def as_column(values: Values, rows: int, size: int | None) -> Values:
    """From [rows or 1, entries or 1]."""
    values = np.broadcast_to(values, (rows, size or 1))
    return values if size else values[:, 0]


def formula_values(law: VariableLaw, frame: Frame) -> tuple[Values, Mask]:
    """[states or 1, entries or 1], and the states in which they are among the variable's."""
    if isinstance(law, ContinuousLaw):
        return law.fixed(frame)
    values = frame.at_once(law.expressions[0])
    values = values.reshape(len(values), -1)
    if law.free and not (is_text(values) or is_text(law.points)):
        return values, np.isfinite(values).all(axis=1)
    places = position_of(law.values, law.points, values)
    return law.points[places], (places >= 0).all(axis=1)


def log_chances(law: VariableLaw, frame: Frame) -> Floats:
    """A discrete variable's, [states or 1, entries or 1, values]. All -inf where it is invalid."""
    logs = law.unnormalised(Frame(frame.space, frame.columns, frame.size, is_lenient=True))[0]
    logs = logs.reshape(len(logs), -1, len(law.points))
    return np.fmax(logs - logsumexp(logs, axis=2)[..., None], -np.inf)
