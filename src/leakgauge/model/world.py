"""One model of one protocol, in words: the truth, the inspector's belief, or a hoax."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from leakgauge.errors import InputError
from leakgauge.model.belief import Belief
from leakgauge.model.evaluate import Namespace
from leakgauge.model.families.counts import Poisson
from leakgauge.model.frame import Frame
from leakgauge.model.functions import ADD_RATES, CONSTANTS
from leakgauge.model.law import Law
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, descendants, parse
from leakgauge.model.values import points_of


@dataclass(frozen=True, eq=False)
class World:
    base: Namespace
    variables: Mapping[str, Belief]
    outputs: Mapping[str, Law]

    @cached_property
    def space(self) -> Namespace:
        plain = {
            name: law.expressions[0] for name, law in self.outputs.items() if not law.is_random
        }
        return replace(self.base, definitions=plain)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These names, and every name that they depend on."""
        found = set(names)
        parts: list[tuple[str, Belief | Law]] = [*self.variables.items(), *self.outputs.items()]
        for name, part in reversed(parts):
            if name in found:
                found |= part.names
        return found

    @cached_property
    def redrawn(self) -> dict[str, Belief | Law]:
        """What is random within one measurement, in the order of drawing."""
        variables = {n: v for n, v in self.variables.items() if v.scope == "measurement"}
        return {**variables, **{n: law for n, law in self.outputs.items() if law.is_random}}

    def believing(self, changes: Mapping[str, Belief]) -> "World":
        return replace(self, variables={**self.variables, **changes})


def namespace_of(study: Study, own_names: Collection[str]) -> Namespace:
    """The study's constants, and the built-in ones that no name hides."""
    built_in = {name: value for name, value in CONSTANTS.items() if name not in own_names}
    return Namespace(built_in | study.all_constants, study.functions)


def worlds_of(study: Study, name: str) -> tuple[World, World]:
    """The truth and the inspector's belief for one protocol."""
    protocol, own = study.protocols[name], frozenset(study.functions)
    base = namespace_of(study, [*study.variables, *protocol.variables, *protocol.outputs])
    truths: dict[str, Belief] = {}
    priors: dict[str, Belief] = {}
    for key, variable in (study.variables | protocol.variables).items():
        where = (
            f"variables.{key}" if key in study.variables else f"protocols.{name}.variables.{key}"
        )
        points = points_of(variable.values, base.constants, f"{where}.values")
        truth = Belief(
            key, f"{where}.truth", variable.scope, variable.values, points, variable.truth, own
        )
        prior = replace(truth, scope=variable.assumed_scope or variable.scope)
        if variable.prior is not None:
            prior = replace(prior, where=f"{where}.prior", given=variable.prior)
        elif (
            key in study.variables
            and truth.names.isdisjoint(truths)
            and truth.is_fixed(Frame(base, {}))
        ):
            raise InputError(
                f"{where}.prior",
                "is missing. The truth is one fixed value, and an inspector who knew it would "
                'have nothing to learn. Add a prior, such as prior = "uniform()".',
            )
        truths[key], priors[key] = truth, prior

    def laws(table: str, texts: Mapping[str, str]) -> dict[str, Law]:
        where = f"protocols.{name}.{table}"
        return {key: Law.of(parse(text, f"{where}.{key}"), own) for key, text in texts.items()}

    true = laws("outputs", protocol.outputs)
    assumed = true | laws("assumed", protocol.assumed)
    return (
        _add_poissons(World(base, truths, true), protocol.revealed),
        _add_poissons(World(base, priors, assumed), protocol.revealed),
    )


def hoax_of(study: Study, hoax: str, truth: World) -> World:
    return truth.believing(
        {
            name: replace(belief, where=f"hoaxes.{hoax}.{name}", given=given, free=True)
            for name, given in study.hoaxes[hoax].items()
            if (belief := truth.variables.get(name))
        }
    )


def _add_poissons(world: World, revealed: Iterable[str]) -> World:
    """A sum of hidden Poisson outputs is one Poisson output, which needs no convolution."""
    outputs = dict(world.outputs)
    probe = Frame(world.space, {name: v.points[:1] for name, v in world.variables.items()})
    uses = Counter(revealed) + Counter(
        node.id
        for law in outputs.values()
        for expression in law.expressions
        for node in descendants(expression.tree)
        if isinstance(node, ast.Name)
    )

    def is_term(name: str) -> bool:
        law = world.outputs.get(name)
        if law is None or uses[name] > 1 or not isinstance(law.family, Poisson):
            return False
        return all(n in world.variables for n in world.ancestors(law.names) & set(world.redrawn))

    for name, law in world.outputs.items():
        terms = [] if law.is_random else _terms(law.expressions[0].tree)
        if len(terms) > 1 and all(map(is_term, terms)):
            parts = [world.outputs[term] for term in terms]
            if len({part.length(probe) for part in parts}) == 1:
                rates = [part.expressions[0].tree for part in parts]
                total = Expression(law.where, ast.Call(ast.Name(ADD_RATES), rates, []))
                outputs[name] = Law(law.where, Poisson(), (total,))
    return replace(world, outputs=outputs)


def _terms(tree: ast.expr) -> list[str]:
    """The names in a plain sum of names; '' for any other term."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add):
        return _terms(tree.left) + _terms(tree.right)
    return [tree.id if isinstance(tree, ast.Name) else ""]
