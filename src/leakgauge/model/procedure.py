"""A protocol, ready to be asked about: its two worlds, what it shows, and its rules."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from leakgauge.errors import InputError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.functions import CONSTANTS
from leakgauge.model.law import Law
from leakgauge.model.merging import with_closed_forms
from leakgauge.model.namespace import Namespace
from leakgauge.model.own_functions import OwnFunction
from leakgauge.model.parts import VERDICT, Variable, check_settings
from leakgauge.model.stage_checks import scopes_of
from leakgauge.model.stages import Setting, Stage
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, formula, is_condition, parse, renaming
from leakgauge.model.values import Range, points_of
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.vector_law import VectorLaw
from leakgauge.model.world import World, Worlds


@dataclass(frozen=True, eq=False)
class Procedure:
    """Where protocols are combined, a part's own names are written `part.name`."""

    worlds: Worlds
    revealed: tuple[str, ...]
    variables: Mapping[str, Variable]
    """As the study has them."""
    rules: Mapping[str, Expression]
    """Each part's `accept`, by the name that its verdict has if it is shown."""

    @property
    def accept(self) -> Expression | None:
        """Whether the item passes every rule, in terms of what is revealed."""
        hidden = self.worlds[0].outputs.keys() - self.revealed
        seen = [
            rule if hidden.isdisjoint(rule.names) else formula("x > 0", rule.where, x=verdict)
            for verdict, rule in self.rules.items()
        ]
        if len(seen) < 2:
            return next(iter(seen), None)
        return Expression(seen[0].where, ast.BoolOp(ast.And(), [rule.tree for rule in seen]))


def namespace_of(study: Study, own_names: Collection[str]) -> Namespace:
    """The study's constants, and the built-in ones that no name hides."""
    built_in = {name: value for name, value in CONSTANTS.items() if name not in own_names}
    own = {name: OwnFunction(name, function) for name, function in study.functions.items()}
    return Namespace(built_in | study.all_constants, own)


def tampered(constant: str) -> str:
    """Its name where a hoax may change it."""
    return f"{constant} (tampered)"


def procedure_of(study: Study, name: str, settable: Collection[str] = ()) -> Procedure:
    """An item's true outputs know the `settable` constants by their `tampered` names."""
    if settable:
        copies = {tampered(key): study.all_constants[key] for key in settable}
        study = study.model_copy(update={"constants": study.constants | copies})
    if parts := study.protocols[name].combine:
        return _combined(study, parts, settable)
    return _single(study, name, settable, is_part=False)


def _single(study: Study, name: str, settable: Collection[str], is_part: bool) -> Procedure:
    protocol, own, where = study.protocols[name], frozenset(study.functions), f"protocols.{name}"
    scopes = scopes_of(study, where, protocol)
    base = namespace_of(study, scopes)
    truths, priors = _variables(study, name, base)
    settings = _settings(study, name, base)

    def laws(table: str, texts: Mapping[str, str]) -> dict[str, Law]:
        return {key: Law.of(parse(x, f"{where}.{table}.{key}"), own) for key, x in texts.items()}

    true, rules, verdicts = laws("outputs", protocol.formulas), {}, {}
    if settable:
        true = _open_to_tampering(true, scopes, protocol.scopes, settable)
    if protocol.accept is not None:
        rules[VERDICT] = rule = parse(protocol.accept, f"{where}.accept")
        if VERDICT in protocol.revealed and VERDICT not in scopes:
            passes = rule if is_condition(rule.tree) else formula("x != 0", rule.where, x=rule)
            true[VERDICT], verdicts[VERDICT] = Law.plain(passes), Stage("verdict")
    assumed, stages = true | laws("assumed", protocol.assumed), {}
    if is_part or verdicts or settings or set(protocol.scopes.values()) - {"measurement"}:
        stages = {key: Stage(scope) for key, scope in scopes.items()} | verdicts
    worlds = (
        World(base, truths | settings, true, stages),
        World(base, priors | settings, assumed, stages),
    )
    for output in protocol.assumed:
        _check_entries(worlds, output)
    revealed = tuple(dict.fromkeys([*settings, *protocol.revealed]))
    variables = study.variables | protocol.variables
    return Procedure(with_closed_forms(worlds, revealed), revealed, variables, rules)


def _open_to_tampering(
    outputs: Mapping[str, Law],
    scopes: Mapping[str, str],
    stated: Collection[str],
    settable: Collection[str],
) -> dict[str, Law]:
    """A formula of constants alone is only a name for them, so an item's outputs spell it out."""
    trees, found = renaming({name: tampered(name) for name in settable}), dict(outputs)
    varying = set(scopes)
    for name, law in outputs.items():
        if scopes[name] != "class":
            found[name] = law.replacing(trees)
        elif name not in stated and law.names.isdisjoint(varying):
            varying.remove(name)
            if not law.names.isdisjoint(trees):
                trees[name] = law.replacing(trees).expressions[0].tree
    return found


def _variables(
    study: Study, name: str, base: Namespace
) -> tuple[dict[str, VariableLaw], dict[str, VariableLaw]]:
    """Their truths and their priors."""
    protocol, own = study.protocols[name], frozenset(study.functions)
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
    return truths, priors


def _settings(study: Study, name: str, base: Namespace) -> dict[str, VariableLaw]:
    where, found = f"protocols.{name}.choices", dict[str, VariableLaw]()
    for key, values in study.protocols[name].choices.items():
        points = points_of(values, base.constants, place := f"{where}.{key}")
        found[key] = Setting(key, place, "measurement", points, points, "uniform()")
    check_settings(prod(len(setting.points) for setting in found.values()), where)
    return found


def _check_entries(worlds: Worlds, output: str) -> None:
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


def _combined(study: Study, parts: Mapping[str, int], settable: Collection[str]) -> Procedure:
    laws: list[tuple[dict[str, VariableLaw], dict[str, Law]]] = [({}, {}), ({}, {})]
    stages, revealed = dict[str, Stage](), list[str]()
    rules, variables = dict[str, Expression](), dict[str, Variable]()
    for turn, (part, repeats) in enumerate(parts.items()):
        own = _single(study, part, settable, is_part=True)
        first = own.worlds[0]
        shared = {name for name in study.variables if not first.stage_of(name).is_repeated}
        names = {name: f"{part}.{name}" for name in first.stages.keys() - shared}
        trees = renaming(names)
        for world, (of_variables, of_outputs) in zip(own.worlds, laws, strict=True):
            for name, law in world.variables.items():
                if name in study.variables:
                    of_variables.setdefault(name, law)
                if name in study.variables and name in names and law.scope != "measurement":
                    # Only the other world redraws it, so here all parts have one value.
                    of_variables[names[name]] = law.copied_as(names[name])
                elif name in names:
                    of_variables[names[name]] = law.renamed(names)
            of_outputs |= {names[name]: law.replacing(trees) for name, law in world.outputs.items()}
        for name, stage in first.stages.items():
            own_stage = replace(stage, turn=turn, repeats=repeats) if stage.is_repeated else stage
            stages[names.get(name, name)] = own_stage
        revealed += [names.get(name, name) for name in own.revealed]
        rules |= {f"{part}.{name}": rule.replacing(trees) for name, rule in own.rules.items()}
        variables |= {names.get(name, name): variable for name, variable in own.variables.items()}
    base = namespace_of(study, study.variables)
    truth, belief = (World(base, *own, stages) for own in laws)
    return Procedure((truth, belief), tuple(dict.fromkeys(revealed)), variables, rules)
