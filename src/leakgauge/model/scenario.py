"""What a question is about, in words. Nothing here is large."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Final, Literal, NamedTuple

from leakgauge.errors import InputError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.namespace import Namespace
from leakgauge.model.stages import Stage
from leakgauge.model.states import example_of
from leakgauge.model.syntax import Expression, literal, reference
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World, Worlds, ancestors_in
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
    worlds: Worlds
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
    later_items: Worlds | None = None
    """The worlds of the items after the first, where variables that depend on none differ."""
    prefers_listing: bool = False
    """Whether the question gains from every joint value of the secrets, where they are few."""
    by_entry: bool = False
    """Whether the one secret, a pattern, stands for each of its entries in turn."""
    by_bin: str | None = None
    """A vector output. The one secret is then judged with everything shown, with each bin alone
    shown, and with each bin alone hidden."""
    chooser: "Scenario | None" = None
    """The belief and the secret by which the settings are picked, whatever the `worlds` are."""
    looks_ahead: bool = False
    """Whether the chooser plans all of an item's measurements, and not only the next."""
    integrated: Collection[str] = ()
    """Hidden readings that must become variables, once it is known in which worlds."""
    is_leg: bool = False
    """Whether it is one of several, which must all draw the same secrets for the same cases."""

    @property
    def is_staged(self) -> bool:
        """Whether it is more than so many alike measurements."""
        return bool(self.worlds[TRUTH].stages)

    @property
    def verdicts(self) -> list[str]:
        """Those that can tell the inspector something, or are kept."""
        stage_of = self.worlds[TRUTH].stage_of
        return [name for name in self.informative if stage_of(name).scope == "verdict"]

    def is_nested(self, items: int) -> bool:
        """Whether more measurements show all that fewer would have."""
        return not (self.verdicts or (self.chooser and (items > 1 or self.looks_ahead)))

    @cached_property
    def reused(self) -> set[str]:
        """The random readings, taken once, on which readings of another stage depend."""
        if not self.is_staged:
            return set()
        stage_of = self.worlds[TRUTH].stage_of
        pairs = (
            (name, world.sources([name])) for name in self.informative for world in self.worlds
        )
        found = {
            source
            for name, sources in pairs
            for source in sources
            if not stage_of(source).is_repeated and stage_of(source) != stage_of(name)
        }
        behind = ancestors_in(self.worlds, found)
        return self.worlds[TRUTH].sources(behind) | self.worlds[BELIEF].sources(behind)

    @property
    def links_items(self) -> bool:
        """Whether one item may bear on what is seen of another."""
        needed, truth = self.needed(self.worlds), self.worlds[TRUTH]
        scopes: list[str] = [truth.stage_of(name).scope for name in truth.sources(needed)]
        scopes += [v.scope for w in self.worlds for n, v in w.variables.items() if n in needed]
        return "class" in scopes or self.chooser is not None

    def with_settings(self, values: Mapping[str, float | str]) -> "Scenario":
        """With every setting fixed, so that nothing is picked."""
        fixed = {name: Law.plain(literal(value, self.where)) for name, value in values.items()}

        def change(world: World) -> World:
            variables = {name: law for name, law in world.variables.items() if name not in fixed}
            world = replace(world, variables=variables, outputs={**fixed, **world.outputs})
            return world.restaged(dict.fromkeys(fixed, Stage("item")))

        return replace(self.with_each(change), chooser=None, looks_ahead=False)

    def about(self, secrets: Collection[str]) -> "Scenario":
        own = {name: self.secrets[name] for name in secrets}
        return replace(self, secrets=own, chooser=self.chooser and self.chooser.about(secrets))

    def blind(self) -> "Scenario":
        """With nothing measured."""
        true, other = (World(world.base, _lasting(world), {}) for world in self.worlds)
        return Scenario(self.where, (true, other), (), self.secrets, prefers_listing=True)

    def between(
        self, worlds: Worlds, cover: Cover, kept: Collection[str] | None = None
    ) -> "Scenario":
        """The same protocol in other worlds, with no secret. Given `kept`, it shows only those
        names, and any by which settings are picked."""
        seen = [n for n in self.revealed if kept is None or n in kept or self.chooser]
        keep = [name for name in seen if name in (kept or ())]
        more = {name: getattr(self, name) for name in ("chooser", "looks_ahead", "integrated")}
        return Scenario(self.where, worlds, seen, cover=cover, keep=keep, **more)

    def with_each(self, change: Callable[[World], World]) -> "Scenario":
        return self.changed(lambda worlds: (change(worlds[0]), change(worlds[1])))

    def changed(self, change: Callable[[Worlds], Worlds]) -> "Scenario":
        """With the same change to the worlds of the first item and of the later ones."""
        worlds = change(self.worlds)
        if not self.later_items:
            return replace(self, worlds=worlds)
        true, other = map(_changed_alike, worlds, self.worlds, self.later_items)
        return replace(self, worlds=worlds, later_items=(true, other))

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
        needed |= set(self.chooser.continuous if self.chooser else ())
        return [name for name, v in variables if name in needed and isinstance(v, ContinuousLaw)]

    @cached_property
    def has_vectors(self) -> bool:
        """Whether a variable with a size matters."""
        needed = self.needed(self.worlds)
        return any(v.size for name, v in self.worlds[TRUTH].variables.items() if name in needed)


def _lasting(world: World) -> dict[str, VariableLaw]:
    return {name: law for name, law in world.variables.items() if name not in world.settings}


def _agree(a: VariableLaw, b: VariableLaw) -> bool:
    if a.scope != b.scope or a.free or b.free:
        return a is b
    return a.scope != "measurement" or a.agrees_with(b)


def _changed_alike(changed: World, first: World, later: World) -> World:
    laws = later.variables.items()
    return changed.with_variables({n: law for n, law in laws if law is not first.variables[n]})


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
        _check_one_answer(self.accept, passed)
        return ~passed.astype(bool)


def _check_one_answer(accept: Expression, answers: Values) -> None:
    if answers.ndim > 1 or is_text(answers):
        raise InputError(accept.where, "must give one true or false. Use sum() on a vector.")


def check_rule(accept: Expression, world: World, measurements: int) -> None:
    """It must give one answer, and take no label's mean."""
    for name in sorted(accept.names):
        is_redrawn = world.stage_of(name).count(measurements) > 1
        is_redrawn &= not world.ancestors([name]).isdisjoint(world.redrawn)
        if is_redrawn and is_text(example_of(world, reference(name, accept.where))):
            raise InputError(
                accept.where,
                f"{name} is a label, which has no mean over several measurements. "
                f"Add an output such as \"{name} == 'LABEL'\", and use that.",
            )
    _check_one_answer(accept, example_of(world, accept))
