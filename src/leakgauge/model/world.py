"""One world of one protocol, in words: the truth, the inspector's belief, or a hoax."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from leakgauge.errors import InputError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.families.counts import Poisson
from leakgauge.model.frame import Frame
from leakgauge.model.functions import ADD_RATES, CONSTANTS, THIN_RATE
from leakgauge.model.law import Law
from leakgauge.model.namespace import Namespace
from leakgauge.model.own_functions import OwnFunction
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, descendants, parse
from leakgauge.model.values import Range, points_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.vector_law import VectorLaw


@dataclass(frozen=True, eq=False)
class World:
    base: Namespace
    variables: Mapping[str, VariableLaw]
    outputs: Mapping[str, Law]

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

    def with_variables(self, changes: Mapping[str, VariableLaw]) -> "World":
        return replace(self, variables={**self.variables, **changes})


def ancestors_in(worlds: Iterable[World], names: Iterable[str]) -> set[str]:
    """These names, and all that they depend on through any mixture of the worlds."""
    found, worlds = set(names), list(worlds)
    while (grown := found.union(*(world.ancestors(found) for world in worlds))) != found:
        found = grown
    return found


def namespace_of(study: Study, own_names: Collection[str]) -> Namespace:
    """The study's constants, and the built-in ones that no name hides."""
    built_in = {name: value for name, value in CONSTANTS.items() if name not in own_names}
    own = {name: OwnFunction(name, function) for name, function in study.functions.items()}
    return Namespace(built_in | study.all_constants, own)


def worlds_of(study: Study, name: str) -> tuple[World, World]:
    """The truth and the inspector's belief for one protocol."""
    protocol, own = study.protocols[name], frozenset(study.functions)
    base = namespace_of(study, [*study.variables, *protocol.variables, *protocol.outputs])
    truths: dict[str, VariableLaw] = {}
    priors: dict[str, VariableLaw] = {}
    for key, variable in (study.variables | protocol.variables).items():
        is_shared = key in study.variables
        where = f"variables.{key}" if is_shared else f"protocols.{name}.variables.{key}"
        points = points_of(variable.values, base.constants, f"{where}.values")
        kind = VectorLaw if variable.size else VariableLaw
        is_continuous = isinstance(variable.values, Range)
        made = partial(ContinuousLaw if is_continuous else kind, size=variable.size)
        truth = made(
            key, f"{where}.truth", variable.scope, variable.values, points, variable.truth, own
        )
        prior = replace(truth, scope=variable.assumed_scope or variable.scope)
        if variable.prior is not None:
            prior = replace(prior, where=f"{where}.prior", given=variable.prior)
        elif is_shared and truth.names.isdisjoint(truths) and truth.is_fixed(Frame(base, {})):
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
    worlds = World(base, truths, true), World(base, priors, assumed)
    for output in protocol.assumed:
        _check_entries(worlds, output)
    actual, believed = (_merge_poissons(world, protocol.revealed) for world in worlds)
    return actual, believed


def _check_entries(worlds: tuple[World, World], output: str) -> None:
    """A vector's entries are matched by position, so both worlds must label them alike."""
    found = {
        tuple(labels.tolist())
        for world in worlds
        if (law := world.outputs[output]).family.name != "categorical"
        for part in law.expressions
        if (labels := world.space.vector_labels(part.tree, law.where)) is not None
    }
    if len(found) > 1:
        raise InputError(
            worlds[1].outputs[output].where,
            "has other labels than the true output. Give both the same labels, in one order.",
        )


def hoax_of(study: Study, hoax: str, truth: World) -> World:
    laws = {}
    for name, law in truth.variables.items():
        laws[name] = replace(law, where=f"{law.where}, under the hoax {hoax}")
        if (given := study.hoaxes[hoax].get(name)) is not None:
            laws[name] = replace(law, where=f"hoaxes.{hoax}.{name}", given=given, free=True)
    return truth.with_variables(laws)


def _merge_poissons(world: World, revealed: Iterable[str]) -> World:
    """A sum of hidden Poisson outputs, or a binomial share of one, is itself a Poisson output."""
    outputs = dict(world.outputs)
    probe = Frame(world.space, {name: v.example for name, v in world.variables.items()})
    uses = Counter(revealed) + Counter(
        node.id
        for law in outputs.values()
        for expression in law.expressions
        for node in descendants(expression.tree)
        if isinstance(node, ast.Name)
    )

    def is_settled(names: Iterable[str]) -> bool:
        """Whether the variables alone decide these."""
        found = replace(world, outputs=outputs).ancestors(names)
        return not any(outputs[name].is_random for name in found & outputs.keys())

    def is_source(name: str) -> bool:
        law = outputs.get(name)
        if law is None or uses[name] > 1 or not isinstance(law.family, Poisson):
            return False
        return is_settled(law.names)

    for name, law in world.outputs.items():
        first, *rest = law.expressions
        sources = _terms(first.tree)
        is_sum = not law.is_random and len(sources) > 1
        is_share = law.family.name == "binomial" and is_settled(rest[0].names)
        if not ((is_sum or is_share) and all(map(is_source, sources))):
            continue
        rates = [outputs[source].expressions[0] for source in sources]
        shapes = [probe.raw(part).shape for part in (*rates, *rest)]
        # One count that is spread over a vector would tie its entries together.
        if len(set(shapes[: len(rates)])) == 1 and shapes[-1] in (shapes[0], (1,)):
            rate = ast.Call(ast.Name(ADD_RATES), [part.tree for part in rates], [])
            if is_share:
                rate = ast.Call(ast.Name(THIN_RATE), [rate, rest[0].tree], [])
            outputs[name] = Law(law.where, Poisson(), (Expression(law.where, rate),))
    return replace(world, outputs=outputs)


def _terms(tree: ast.expr) -> list[str]:
    """The names in a plain sum of names; '' for any other term."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add):
        return _terms(tree.left) + _terms(tree.right)
    return [tree.id if isinstance(tree, ast.Name) else ""]
