"""A hoax's members, and the world in which an item is one of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

from leakgauge.errors import InputError, shown
from leakgauge.model.any_of import AnyOf, options_of
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.lineup import Case
from leakgauge.model.procedure import namespace_of, procedure_of, tampered
from leakgauge.model.stage_checks import scopes_of
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, parse
from leakgauge.model.table import Constant, Table, as_constant
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import label_of


@dataclass(frozen=True, eq=False)
class Member(Case):
    """One way to cheat."""

    hoax: str = ""
    picks: Sequence[tuple[str, Any]] = ()
    """What it has for each `any`."""

    @property
    def name(self) -> str | None:
        """None for a plain hoax."""
        texts = ((key, label_of(x) if isinstance(x, float | str) else x) for key, x in self.picks)
        return ", ".join(f"{key} = {text}" for key, text in texts) or None


@dataclass(frozen=True, eq=False)
class Hoaxes:
    """A study's, under one protocol whose true world is `truth`."""

    study: Study
    protocol: str
    truth: World

    @cached_property
    def open_to_tampering(self) -> World:
        """The truth, in which an item's outputs know a hoax's constants by other names."""
        constants = self.study.all_constants
        names = {name for changes in self.study.hoaxes.values() for name in changes} & {*constants}
        if not names:
            return self.truth
        own = procedure_of(self.study, self.protocol, names).worlds[0]
        return replace(self.truth, base=own.base, outputs=own.outputs)

    @cached_property
    def members(self) -> list[Member]:
        """Of every hoax in turn. The first name changes slowest."""
        return [member for hoax in self.study.hoaxes for member in self._members(hoax)]

    def places(self, hoax: str) -> list[int]:
        return [place for place, member in enumerate(self.members) if member.hoax == hoax]

    def _members(self, hoax: str) -> Iterator[Member]:
        changes, keys = self.study.hoaxes[hoax], self.variables_of(hoax)
        for values in product(*map(options_of, changes.values())):
            own = dict(zip(changes, values, strict=True))
            laws = {name: self._law(hoax, name, key, own[key]) for name, key in keys.items()}
            constants = {
                tampered(key): constant_of(self.study, hoax, key, own[key])
                for key in own
                if key in self.study.all_constants
            }
            picks = [(key, x) for key, x in own.items() if isinstance(changes[key], AnyOf)]
            yield Member(laws, constants, hoax, picks)

    def variables_of(self, hoax: str) -> dict[str, str]:
        """Those that it changes, each with its name in the hoax."""
        keys = {name: name.rpartition(".")[2] for name in self.truth.variables}
        return {
            name: key
            for name, key in keys.items()
            if key in self.study.hoaxes[hoax] and (key == name or key not in self.study.variables)
        }

    def _law(self, hoax: str, name: str, key: str, given: Any) -> VariableLaw:
        variables, prefix = self.truth.variables, name.removesuffix(key)
        of_part = {n.removeprefix(prefix): n for n in variables if prefix and n.startswith(prefix)}
        law = replace(variables[name], where=f"hoaxes.{hoax}.{key}", given=given, free=True)
        return law.renamed(of_part) if of_part else law

    def worlds_of(self, member: Member) -> tuple[World, World]:
        """The truth and the member's world, with the same constants."""
        variables = self.truth.variables.items()
        laws = {
            n: replace(x, where=f"{x.where}, under the hoax {member.hoax}") for n, x in variables
        }
        if not member.constants:
            return self.truth, self.truth.with_variables({**laws, **member.laws})
        world = self.open_to_tampering
        base = replace(world.base, constants={**world.base.constants, **member.constants})
        outputs = {n: _under(member.hoax, law) for n, law in world.outputs.items()}
        cheat = replace(world, base=base, outputs=outputs).with_variables({**laws, **member.laws})
        return replace(self.truth, base=base), cheat

    @property
    def names(self) -> set[str]:
        """All that the hoaxes' own formulas use."""
        laws = (law for member in self.members for law in member.laws.values())
        names = {name for law in laws for name in law.names}
        for changes in self.study.hoaxes.values():
            for key in changes.keys() & self.study.all_constants.keys():
                texts = (x for x in options_of(changes[key]) if isinstance(x, str))
                names.update(*(parse(text, "").names for text in texts))
        return names

    def warnings_about(self, hoax: str) -> Iterator[str]:
        """For what it sets in vain."""
        study, outputs = self.study, self.open_to_tampering.outputs.values()
        constants = [name for name in study.hoaxes[hoax] if name in study.all_constants]
        used = [name for name in constants if any(tampered(name) in x.names for x in outputs)]
        if not (constants or self.variables_of(hoax)):
            yield f"The hoax {hoax} changes no variable that {self.protocol} has."
        for name in (name for name in constants if name not in used):
            yield (
                f"The hoax {hoax} sets {name} in vain under {self.protocol}: a hoax's constant "
                "changes only outputs of item or measurement scope, and none uses it."
            )
        if not constants:
            return
        for part in study.protocols[self.protocol].combine or [self.protocol]:
            own = study.protocols[part]
            scopes = scopes_of(study, "", own)
            for name, text in own.formulas.items():
                law = Law.of(parse(text, ""), frozenset(study.functions))
                is_implied = name not in own.scopes and not law.names.isdisjoint(scopes)
                if scopes[name] == "class" and is_implied and law.names & {*constants}:
                    yield (
                        f"{name} has class scope, so the hoax {hoax} leaves it as it is. To have "
                        'it changed, give it scope = "item".'
                    )


def _under(hoax: str, law: Law) -> Law:
    where = f"{law.where}, under the hoax {hoax}"
    return Law(where, law.family, tuple(Expression(where, x.tree) for x in law.expressions))


def constant_of(study: Study, hoax: str, name: str, given: Any) -> Constant:
    """What a hoax sets a constant to. It keeps the shape and the labels of the study's."""
    where, old = f"hoaxes.{hoax}.{name}", study.all_constants[name]
    if isinstance(given, float) and not isinstance(old, Table):
        return given
    if isinstance(given, str):
        given = study.all_constants.get((formula := parse(given, where)).bare_name or "")
        if given is None:
            value = Frame(namespace_of(study, ()), {}).value(formula)
            given = value[0]
    try:
        new = as_constant(given)
    except InputError as error:
        raise InputError(where, error.message) from None
    if not (isinstance(old, Table) or isinstance(new, Table)):
        return new
    if isinstance(old, Table) and isinstance(new, Table) and old.values.shape == new.values.shape:
        pairs = ((old.rows, new.rows), (old.columns, new.columns))
        if all(b is None or (a is not None and a.tolist() == b.tolist()) for a, b in pairs):
            return replace(old, values=new.values)
    raise InputError(
        where,
        f"is {shown(new)}, and {name} is {shown(old)}. Give it the same shape, and any labels in "
        "the same order. For several values, write { any = [...] }.",
    )


def picked_numbers(members: Sequence[Member]) -> Mapping[str, list[float]]:
    """For each `any` of one hoax whose options are numbers, what each member has."""
    columns = zip(*(member.picks for member in members), strict=True)
    found = {column[0][0]: [value for _, value in column] for column in columns}
    return {key: x for key, x in found.items() if all(isinstance(each, float) for each in x)}
