"""Put one sum in the place of repeated readings, where that loses nothing."""

import ast
from collections.abc import Collection
from dataclasses import replace

from leakgauge.model.law import Law
from leakgauge.model.namespace import Namespace
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.stages import Stage
from leakgauge.model.syntax import descendants, formula, operands
from leakgauge.model.world import World, Worlds, ancestors_in, disjoint

_LINEAR_FUNCTIONS = ("sum", "mean", "rebin", "roll")


def sum_of(name: str) -> str:
    return f"{name} (summed)"


def repeated_groups(scenario: Scenario) -> list[set[str]]:
    """The repeated names that matter, in groups that are independent given all that lasts."""
    worlds = scenario.worlds
    repeated = {name for name, stage in worlds[TRUTH].stages.items() if stage.is_repeated}
    names = sorted(ancestors_in(worlds, scenario.informative) & repeated)
    return disjoint(ancestors_in(worlds, [name]) & repeated for name in names)


def has_sums(scenario: Scenario, group: Collection[str]) -> bool:
    """Whether the sums of its random outputs give every mean, and all that the shown ones tell."""
    for world in scenario.worlds:
        for law in map(world.outputs.get, group):
            if law is None or not (
                law.family.common is not None and law.names.isdisjoint(group)
                if law.is_random
                else _is_linear(law.expressions[0].tree, group, world.space)
            ):
                return False
    shown = (name for name in scenario.informative if name in group)
    return all(_is_sufficient(scenario.worlds, name) for name in shown)


def _is_sufficient(worlds: Worlds, name: str) -> bool:
    found = set()
    for world in worlds:
        law = world.outputs[name]
        named = dict(zip(law.family.parameters, law.expressions, strict=True))
        common = [named[key] for key in law.family.common or ()]
        if not law.is_random or any(part.names - world.base.constants.keys() for part in common):
            return False
        found.add((law.family.name, *map(str, common)))
    return len(found) == 1


def _is_linear(node: ast.expr, names: Collection[str], space: Namespace) -> bool:
    """Whether its mean over some readings is its value at their means."""
    moving = [
        part
        for part in operands(node)
        if any(isinstance(each, ast.Name) and each.id in names for each in descendants(part))
    ]
    is_first = moving == [*operands(node)][:1]
    match node:
        case _ if not moving:
            return True
        case (
            ast.List()
            | ast.UnaryOp(op=ast.USub() | ast.UAdd())
            | ast.BinOp(op=ast.Add() | ast.Sub())
        ):
            holds = True
        case ast.BinOp(op=ast.Mult() | ast.MatMult()):
            holds = len(moving) == 1
        case ast.BinOp(op=ast.Div()) | ast.Subscript():
            holds = is_first
        case _:
            is_plain = isinstance(node, ast.Call) and bool(node.args)
            holds = is_plain and is_first and space.built_in(node) in _LINEAR_FUNCTIONS
    return holds and all(_is_linear(part, names, space) for part in moving)


def with_sums(scenario: Scenario, group: Collection[str], count: int, stage: Stage) -> Scenario:
    """Each name of the group now stands for its mean over so many readings, taken in one."""
    random = {name for world in scenario.worlds for name in group if world.outputs[name].is_random}

    def change(world: World) -> World:
        outputs = {}
        for name, law in world.outputs.items():
            if name in random:
                scaled = formula("k * x", law.where, k=count, x=law.expressions[0])
                outputs[sum_of(name)] = law.summed(count) if law.is_random else Law.plain(scaled)
                law = Law.plain(formula("x / k", law.where, x=sum_of(name), k=count))
            outputs[name] = law
        return replace(world, outputs=outputs).restaged(
            dict.fromkeys([*group, *map(sum_of, random)], stage)
        )

    revealed = [sum_of(name) if name in random else name for name in scenario.revealed]
    revealed += [name for name in scenario.keep if name in random]
    return replace(scenario.with_each(change), revealed=revealed)
