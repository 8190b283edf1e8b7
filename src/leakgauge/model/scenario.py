"""What a question is about, in words. Nothing here is large."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Final, Literal, NamedTuple

from leakgauge.errors import InputError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import Expression, literal
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World, ancestors_in
from leakgauge.numerics import Mask, Values, is_text


class Role(IntEnum):
    """A world's place in a scenario. A hoax takes the place of the inspector's belief."""

    TRUTH = 0
    BELIEF = HOAX = 1


TRUTH: Final = Role.TRUTH
BELIEF: Final = Role.BELIEF
HOAX: Final = Role.HOAX

Cover = Literal["truth", "both", "anything"]
"""Whose outcomes must be summed or scored: the truth's, both worlds', or any reading at all."""


@dataclass(frozen=True, eq=False)
class Scenario:
    """Two worlds, what the inspector sees of them, and what is to be protected."""

    where: str
    worlds: tuple[World, World]
    revealed: Sequence[str]
    secrets: Mapping[str, Sequence[Expression]] = field(
        default_factory=lambda: {"": [literal(0, "")]}
    )
    """By default a constant, whose likelihood is the evidence."""
    cover: Cover = "truth"
    keep: Collection[str] = ()
    """Revealed names whose readings are wanted even if the others tell them."""
    row_numbers: Collection[str] = ()
    """The secrets whose values only pick a table's row."""
    later_items: tuple[World, World] | None = None
    """The worlds of the items after the first, where variables that depend on none differ."""
    prefers_listing: bool = False
    """Whether the question gains from every joint value of the secrets, where they are few."""
    by_entry: bool = False
    """Whether the one secret, a pattern, stands for each of its entries in turn."""
    by_bin: str | None = None
    """A vector output. The one secret is then judged with everything shown, with each bin alone
    shown, and with each bin alone hidden."""

    @property
    def is_split(self) -> bool:
        return self.by_entry or self.by_bin is not None

    @property
    def secret_names(self) -> list[str]:
        """The names that the secrets are made of."""
        return [name for parts in self.secrets.values() for part in parts for name in part.names]

    @cached_property
    def informative(self) -> list[str]:
        """The revealed names that are kept, or that can tell the inspector something."""
        return [name for name in self.revealed if name in self.keep or not self._is_echo(name)]

    def _is_echo(self, name: str) -> bool:
        """Whether a plain output only repeats what the inspector can work out from the others."""
        used, stack, constants = set[str](), [name], self.worlds[TRUTH].base.constants
        while stack:
            current = stack.pop()
            if current in used or current in constants or (used and current in self.revealed):
                continue
            used.add(current)
            true, assumed = (world.outputs.get(current) for world in self.worlds)
            if true is None or true.is_random or str(true) != str(assumed):
                return False
            stack.extend(true.names)
        return True

    @cached_property
    def by_likelihood(self) -> dict[Role, Sequence[World]]:
        """The worlds. They are together under the truth if they measure alike in every state."""
        true, other = self.worlds
        names = [*self.informative, *self.secret_names]
        needed = true.ancestors(names) | other.ancestors(names)
        variables = (
            _agree(v, other.variables[n]) for n, v in true.variables.items() if n in needed
        )
        outputs = (str(true.outputs.get(n)) == str(other.outputs.get(n)) for n in needed)
        if all(variables) and all(outputs):
            return {TRUTH: self.worlds}
        return {TRUTH: [true], BELIEF: [other]}

    def needed(self, worlds: Sequence[World]) -> set[str]:
        """The names that matter; the others sum out to 1."""
        return ancestors_in(worlds, [*self.informative, *self.secret_names])

    def lasting(self, worlds: Sequence[World]) -> set[str]:
        """Those of them that outlast a measurement."""
        return self.needed(worlds) - set(worlds[0].redrawn)

    @cached_property
    def continuous(self) -> list[str]:
        """The continuous variables that matter."""
        needed, variables = self.needed(self.worlds), self.worlds[TRUTH].variables.items()
        return [name for name, v in variables if name in needed and isinstance(v, ContinuousLaw)]

    @cached_property
    def has_vectors(self) -> bool:
        """Whether a variable with a size matters."""
        needed = self.needed(self.worlds)
        return any(v.size for name, v in self.worlds[TRUTH].variables.items() if name in needed)


def _agree(a: VariableLaw, b: VariableLaw) -> bool:
    if a.scope != b.scope or a.free or b.free:
        return a is b
    return a.scope != "measurement" or a.given is b.given or a.given == b.given


class Schedule(NamedTuple):
    """What is drawn, and how often: so many measurements of each of so many items."""

    measurements: int
    items: int = 1

    @property
    def readings(self) -> int:
        return self.measurements * self.items

    @property
    def length(self) -> int:
        """An inspection is followed through the measurements of one item, or else item by item."""
        return self.items if self.items > 1 else self.measurements

    @property
    def steps(self) -> list["Schedule"]:
        if self.items > 1:
            return [Schedule(self.measurements, step + 1) for step in range(self.items)]
        return [Schedule(step + 1) for step in range(self.measurements)]

    def at_most(self, count: int) -> "Schedule":
        return Schedule(min(self.measurements, count), min(self.items, count))


@dataclass(frozen=True, eq=False)
class Rule:
    """A protocol's `accept`, on the means of its readings."""

    accept: Expression
    space: Namespace

    def rejects(self, means: dict[str, Values], count: int) -> Mask:
        frame = Frame(self.space, means, count)
        passed = frame.spread(frame.value(self.accept))
        if passed.ndim > 1 or is_text(passed):
            raise InputError(
                self.accept.where, "must give one true or false. Use sum() on a vector."
            )
        return ~passed.astype(bool)
