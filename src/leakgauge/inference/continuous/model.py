"""One world's names, sorted by what an integral does with each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from leakgauge.inference.backend import Kind
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.density import Density
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.law import Law
from leakgauge.model.syntax import Expression
from leakgauge.model.values import Range, position_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World, disjoint
from leakgauge.numerics import Floats, Mask, Values, is_text, logsumexp
from leakgauge.parallel.streams import probe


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
    def hidden_groups(self) -> list[tuple[list[str], list[str]]]:
        """Those two, in groups that can be summed apart."""
        laws = (self.hidden | self.behind_hidden).items()
        groups = disjoint(
            {name, *self.reached(law).intersection(self.hidden)} for name, law in laws
        )
        return [
            ([n for n in self.hidden if n in group], [n for n in self.behind_hidden if n in group])
            for group in groups
        ]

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

    def density(self, name: str, frame: Frame) -> Density:
        law = self.laws[name]
        assert isinstance(law, ContinuousLaw)
        return law.density(frame)

    def densities_behind(self, names: Collection[str]) -> list[str]:
        """The variables with a density among these names and their ancestors."""
        behind = self.world.ancestors(names)
        return [name for name in self.laws if name in behind and self.has_density(name)]

    def source(self, name: str) -> str:
        """The continuous variable that this one only copies, or else itself."""
        law = self.laws.get(name)
        if law is None or name not in self.formulas or name in self.revealed:
            return name
        other = self.laws.get(law.expressions[0].bare_name or "")
        is_copy = isinstance(other, ContinuousLaw) and other.size == law.size
        return self.source(other.name) if other and is_copy else name

    def changed(self, frame: Frame, columns: Mapping[str, Values]) -> Frame:
        """With other values for some names, and for the formulas that follow from them."""
        frame = Frame(frame.space, {**frame.columns, **columns}, frame.size)
        for name, law in self.laws.items():
            if name in self.formulas and name not in columns and name not in self.revealed:
                values = formula_values(law, frame)[0]
                frame = frame.including(name, as_column(values, frame.size, law.size))
        return frame

    def moves_smoothly(self, part: Expression, frame: Frame, known: Collection[str]) -> bool:
        """Whether, in some of these states, it follows a continuous number that is not known."""
        dense = {*self.world.space.continuous, *filter(self.has_density, self.laws)} - {*known}
        moving = ((name, x) for name, x in frame.columns.items() if name in dense)
        rng = probe()
        nudged = {name: x * (1 - 1e-9 * rng.uniform(1, 2, x.shape)) for name, x in moving}
        before = frame.raw(part)
        after = self.changed(frame, nudged).raw(part)
        if is_text(before):
            return False
        change = np.abs(after - before)
        return bool(((change > 0) & (change < 1e-4 * (1 + np.abs(before)))).sum() > 2)

    @property
    def is_noisy(self) -> bool:
        """Whether every reading has a distribution of its own, given the variables, not flat."""
        laws = self.readings.values()
        return not self.hidden and all(law.is_random and not law.family.is_flat for law in laws)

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

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        found = {}
        for name in self.revealed:
            law = self.world.law_of(name)
            length, outcomes = law.length(self.example), law.outcomes(self.example)
            is_dense = not law.family.discrete or self.has_density(name)
            text = is_text(law.arguments(self.example)[0] if outcomes is None else outcomes)
            found[name] = Kind(length, is_dense, text, law.family.non_negative)
        return found


def _uses_itself(law: VariableLaw | Law) -> bool:
    return isinstance(law, VariableLaw) and law.is_formula


def _as_variable(name: str, law: Law, size: int | None) -> ContinuousLaw:
    return ContinuousLaw(
        name, law.where, "measurement", Range(-inf, inf), np.zeros(1), law.call, size=size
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
        return values, in_every_entry(np.isfinite(values))
    places = position_of(law.values, law.points, values)
    return law.points[places], in_every_entry(places >= 0)


def log_chances(law: VariableLaw, frame: Frame) -> Floats:
    """A discrete variable's, [states or 1, entries or 1, values]. All -inf where it is invalid."""
    logs = law.unnormalised(Frame(frame.space, frame.columns, frame.size, is_lenient=True))[0]
    logs = logs.reshape(len(logs), -1, len(law.points))
    return np.fmax(logs - logsumexp(logs, axis=2)[..., None], -np.inf)
