"""Sort secrets into those with continuous entries and those with few values."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.dense import DenseSecret
from leakgauge.inference.continuous.integrals import OwnSecret
from leakgauge.inference.continuous.listed import listed_secret, too_many_values
from leakgauge.inference.continuous.target import Part, Target
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.syntax import Expression, parse
from leakgauge.numerics import Ints, is_text


def secrets_of(scenario: Scenario, compiled: Compiled) -> Iterator[OwnSecret]:
    example = compiled.models[TRUTH].example
    for name, given in scenario.secrets.items():
        parts = [each for part in given for each in _unpacked(part)]
        if scenario.by_entry:
            entries = (entry for part in parts for entry in _entries(part, example))
            yield from (_secret(scenario, compiled, name, [entry]) for entry in entries)
        else:
            yield _secret(scenario, compiled, name, parts)


def _unpacked(part: Expression) -> list[Expression]:
    nodes = part.tree.elts if isinstance(part.tree, ast.List) else [part.tree]
    return [Expression(part.where, node) for node in nodes]


def _selected(part: Expression, example: Frame) -> tuple[str, Ints] | None:
    """The variable and its entries, if a part is no more than those."""
    tree = part.tree.value if isinstance(part.tree, ast.Subscript) else part.tree
    if not isinstance(tree, ast.Name) or part.names & example.columns.keys() != {tree.id}:
        return None
    if is_text(column := example.columns[tree.id]):
        return None
    places = np.arange(float(column.size)).reshape(column.shape)
    return tree.id, example.including(tree.id, places).value(part).ravel().astype(int)


def _entries(part: Expression, example: Frame) -> list[Expression]:
    if (value := example.raw(part)).ndim == 1:
        return [part]
    base, places = _selected(part, example) or (f"({part})", np.arange(value.shape[1]))
    return [parse(f"{base}[{place}]", part.where) for place in places]


def _secret(
    scenario: Scenario, compiled: Compiled, name: str, parts: Sequence[Expression]
) -> OwnSecret:
    example = compiled.models[TRUTH].example

    def held(part: Part) -> Part:
        own = _selected(part.expression, example)
        is_dense = own and any(model.has_density(model.source(own[0])) for model in compiled.models)
        return replace(part, variable=own[0], entries=own[1]) if own and is_dense else part

    values = [np.concatenate([f.spread(f.raw(part)) for f in compiled.probes]) for part in parts]
    target = Target(list(map(held, Target.of(parts, values).parts)))
    _check(name, target, compiled)
    if not any(part.variable for part in target.parts):
        return listed_secret(scenario, compiled, name, parts)
    entries = tuple(str(entry) for part in parts for entry in _entries(part, example))
    return DenseSecret(name=name, entries=entries, compiled=compiled, target=target)


def _check(name: str, target: Target, compiled: Compiled) -> None:
    for model, frame in zip(compiled.models, compiled.probes, strict=True):
        held = target.held_in(model)
        for shown in (each for each in model.revealed if model.source(each) in held):
            raise InputError(
                f"secrets.{name}",
                f"{shown} is continuous and is revealed, so the learning is infinite. Reveal it "
                "with noise or rounded, or protect something else.",
            )
        for part in target.parts:
            has_density = part.variable and model.has_density(model.source(part.variable))
            if not has_density and model.moves_smoothly(
                part.expression, frame, target.whole(model)
            ):
                raise _by_formula(name, part.variable) if part.variable else too_many_values(name)


def _by_formula(name: str, variable: str) -> InputError:
    return InputError(
        f"secrets.{name}",
        f"one world fixes {variable} by a formula of other continuous variables, so it cannot be "
        "held at a value there. Give it a density in both, and write the formula the other way "
        "round.",
    )
