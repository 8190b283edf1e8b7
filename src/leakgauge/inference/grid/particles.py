"""Stand for a hidden reading that is taken once, and cannot be listed, by some draws of it."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.factors import Factor
from leakgauge.inference.grid.nodes import Windows
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.model.as_variable import in_variables, moved
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.syntax import Expression, reference
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import Worlds
from leakgauge.numerics import Floats, Ints, Rng, Values
from leakgauge.parallel.streams import Seed, Stream, generator

NUMBERS = {"class": "class particle", "item": "item particle"}
"""For each scope, the variable that says which of the draws a state has."""
_LEFT_OUT = -200.0


@dataclass(frozen=True, eq=False, kw_only=True)
class _Drawn(VariableLaw):
    law: Law
    numbers: tuple[Expression, ...]
    seed: Seed

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.law.expressions, *self.numbers)

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(part.names for part in self.expressions))

    def branches(self, frame: Frame) -> tuple[Ints, Values, Floats]:
        first, group = frame.equivalent(self.expressions)
        length = self.law.length(frame)
        if (numbers := frame.size * (length or 1)) > limits.LISTED_ENTRIES:
            raise TooLargeError(self.where, f"takes {numbers:.2g} numbers to draw in every state.")
        values = self.law.draw(generator(*self.seed), frame.take(first))[group]
        return np.arange(frame.size), values if length else values[:, 0], np.zeros(frame.size)


def with_particles(scenario: Scenario, count: int, seed: Seed) -> Scenario:
    """Each reading that is reused takes so many drawn values, in each state before it."""
    truth = scenario.worlds[TRUTH]
    scopes = {name: truth.stage_of(name).scope for name in truth.outputs if name in scenario.reused}

    def change(worlds: Worlds) -> Worlds:
        numbers: list[Expression] = []
        for scope in (scope for scope in NUMBERS if scope in scopes.values()):
            points = np.arange(float(math.isqrt(count) if numbers else count))
            number = VariableLaw(NUMBERS[scope], scenario.where, scope, points, points, "uniform()")
            numbers.append(reference(number.name, scenario.where))
            worlds = moved(worlds[0], number), moved(worlds[1], number)
            for place, name in (pair for pair in enumerate(scopes) if scopes[pair[1]] == scope):
                laws = [in_variables(world, name) for world in worlds]
                drawn = partial(
                    _Drawn, numbers=tuple(numbers), seed=(*seed, Stream.PARTICLES, place)
                )
                true, other = (
                    drawn(name, law.where, scope, points[:1], points[:1], None, free=True, law=law)
                    for law in laws
                )
                other = true if str(laws[0]) == str(laws[1]) else other
                worlds = moved(worlds[0], true), moved(worlds[1], other)
        return worlds

    return scenario.changed(change)


def check_coarse(scenario: Scenario, compiled: Compiled) -> None:
    """A fine reading would tell the draws apart, and with them the states that made them."""
    truth = scenario.worlds[TRUTH]
    for factor in compiled.factors:
        behind = set().union(*(world.ancestors(factor.kinds) for world in scenario.worlds))
        if not (drawn := sorted(behind & scenario.reused)) or factor.stage.scope == "verdict":
            continue
        settings = (truth.variables[name] for name in truth.settings if name in factor.kinds)
        most = limits.SIMULATED_VALUES * math.prod(len(setting.points) for setting in settings)
        if _values(factor) > most or not scenario.reused.isdisjoint(factor.kinds):
            raise TooLargeError(
                truth.outputs[drawn[0]].where,
                "is taken once, has too many values to list, and later readings depend on it. "
                "It must then stay hidden, behind something coarse such as a light.",
            )


def _values(factor: Factor) -> float:
    """About those of one measurement. A simulated leaf checks its own, once it has them."""
    instrument, count = factor.instruments[TRUTH], 1.0
    for name, kind in factor.kinds.items():
        if isinstance(instrument.leaf(name), Simulated):
            continue
        if kind.continuous or kind.length or instrument.is_chained:
            return math.inf
        found = instrument.windows(name, np.ones(instrument.size, bool), 1, 10.0)
        count *= (
            found.high.max() - found.low.min() + 1 if isinstance(found, Windows) else len(found)
        )
    return count


def halved(compiled: Compiled, rng: Rng) -> Compiled:
    """With a random half of the draws, whose result is off by as much again as that of all."""
    columns = compiled.populations[TRUTH].frame.columns
    sizes = {name: int(columns[name].max()) + 1 for name in NUMBERS.values() if name in columns}
    logs = {
        name: np.where(rng.permutation(size) < size // 2, math.log(size / (size // 2)), _LEFT_OUT)
        for name, size in sizes.items()
    }

    def change(frame: Frame) -> Floats:
        return sum((x[frame.columns[name].astype(int)] for name, x in logs.items()), np.zeros(1))

    return compiled.reweighted(change)


def thinly_smoothed(compiled: Compiled, scenario: Scenario, count: int) -> Compiled:
    """The half count for a value that never came up is shared among the draws."""

    def change(leaf: Simulated) -> Simulated:
        is_drawn = not scenario.reused.isdisjoint(scenario.worlds[TRUTH].ancestors(leaf.names))
        return replace(leaf, added=0.5 / count) if is_drawn else leaf

    return compiled.with_simulated(change)
