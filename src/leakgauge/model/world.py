"""One world of one protocol, in words: the truth, the inspector's belief, or a hoax."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from leakgauge.model.law import Law
from leakgauge.model.namespace import Namespace
from leakgauge.model.stages import Setting, Stage
from leakgauge.model.variable_law import VariableLaw


@dataclass(frozen=True, eq=False)
class World:
    base: Namespace
    variables: Mapping[str, VariableLaw]
    outputs: Mapping[str, Law]
    stages: Mapping[str, Stage] = field(default_factory=dict)
    """Each name's; empty if the protocol is so many alike measurements."""

    def stage_of(self, name: str) -> Stage:
        return self.stages.get(name, Stage())

    @property
    def settings(self) -> list[str]:
        return [name for name, law in self.variables.items() if isinstance(law, Setting)]

    @cached_property
    def space(self) -> Namespace:
        outputs = self.outputs.items()
        plain = {name: law.expressions[0] for name, law in outputs if not law.is_random}
        continuous = (name for name, law in outputs if not law.family.discrete)
        return replace(self.base, definitions=plain, continuous=frozenset(continuous))

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These names, and every name that they depend on."""
        found = set(names)
        parts: dict[str, VariableLaw | Law] = {**self.variables, **self.outputs}
        for name, part in reversed(parts.items()):
            if name in found:
                found |= part.names
        return found

    @cached_property
    def redrawn(self) -> dict[str, VariableLaw | Law]:
        """What is random within one measurement, in the order of drawing."""
        variables = {n: v for n, v in self.variables.items() if v.scope == "measurement"}
        return {**variables, **{n: law for n, law in self.outputs.items() if law.is_random}}

    def law_of(self, name: str) -> Law:
        """A random output's distribution; for anything else, a copy of its value."""
        part = self.outputs.get(name) or self.variables[name]
        return part if isinstance(part, Law) and part.is_random else Law.copying(name, part.where)

    def sources(self, names: Iterable[str]) -> set[str]:
        """The random outputs among these names and their ancestors."""
        found = self.ancestors(names)
        return {name for name, law in self.outputs.items() if name in found and law.is_random}

    def restaged(self, changes: Mapping[str, Stage]) -> "World":
        return replace(self, stages={**self.stages, **changes})

    def with_variables(self, changes: Mapping[str, VariableLaw]) -> "World":
        return replace(self, variables={**self.variables, **changes})


Worlds: TypeAlias = tuple[World, World]


def ancestors_in(worlds: Iterable[World], names: Iterable[str]) -> set[str]:
    """These names, and all that they depend on through any mixture of the worlds."""
    found, worlds = set(names), list(worlds)
    while (grown := found.union(*(world.ancestors(found) for world in worlds))) != found:
        found = grown
    return found


def disjoint(sets: Iterable[set[str]]) -> list[set[str]]:
    """With those that overlap joined into one."""
    groups = list[set[str]]()
    for own in sets:
        joined = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), joined]
    return groups
