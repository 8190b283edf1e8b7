"""List the joint values of variables, with their weight in each world."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.parts import SCOPES
from leakgauge.model.syntax import Expression
from leakgauge.model.variable_law import CASE, VariableLaw
from leakgauge.model.vector_law import VectorLaw
from leakgauge.model.world import World
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, Values, locate


@dataclass(frozen=True, eq=False)
class States:
    """The states that some world allows: their log weights [worlds, states], and their class."""

    frame: Frame
    logs: Floats
    classes: Ints


def _in_order(world: World, names: Collection[str]) -> list[str]:
    wanted = (name for name in world.variables if name in names)
    return sorted(wanted, key=lambda name: SCOPES.index(world.variables[name].scope))


def multiplying(world: World, names: Collection[str]) -> list[str]:
    """Those variables whose values multiply the states. A line-up's cases only add to them, so the
    first case stands for all."""
    laws = ((name, law) for name, law in world.variables.items() if name in names and name != CASE)
    return [name for name, law in laws if law.cases is None or 0 in law.cases]


def count_states(worlds: Sequence[World], names: Collection[str]) -> int | TooLargeError:
    """About how many states `list_states` gives; or its error, if that is sure without a list."""
    variables, nothing = worlds[0].variables, Frame(worlds[0].space, {})
    names = multiplying(worlds[0], names)
    if any(variables[n].size for n in variables if n in names):
        return _typical_count(worlds, names)
    most = math.prod(len(variables[n].points) for n in variables if n in names)
    if most <= limits.STATES:
        return most
    least = np.ones(len(worlds), int)
    for name in _in_order(worlds[0], names):
        laws = [world.variables[name] for world in worlds]
        if error := laws[0].too_many_states(int(least.max())):
            return error
        if all(law.names.isdisjoint(variables) for law in laws):
            least *= [len(law.branches(nothing)[0]) for law in laws]
    return int(least.max())


def _typical_count(worlds: Sequence[World], names: Collection[str]) -> int | TooLargeError:
    """With vectors: the product of the variables' choices, in some drawn states."""
    most = 1
    for world in worlds:
        laws, count = [world.variables[name] for name in _in_order(world, names)], 1.0
        parents = world.ancestors(name for law in laws for name in law.names)
        frame = drawn_states(world, parents, few_states(world), default_rng(0))
        for law in laws:
            count *= np.prod(law.choices(frame), axis=1, dtype=float).clip(max=1e200).mean()
            if error := law.past_limit(count):
                return error
        most = max(most, round(count))
    return most


def list_states(worlds: Sequence[World], names: Collection[str]) -> States:
    """The worlds must agree on these variables' values and scopes."""
    frame, logs = Frame(worlds[0].space, {}), np.zeros((len(worlds), 1))
    classes = np.zeros(1, int)
    for name in _in_order(worlds[0], names):
        laws = [world.variables[name] for world in worlds]
        if all(law is laws[0] for law in laws):
            states, values, added = _branches(laws[0], frame)
        else:
            states, values, added = laws[0].branches_with(laws[1:], frame, logs > -np.inf)
        frame = frame.take(states).including(name, values)
        logs = logs[:, states] + added
        classes = np.arange(frame.size) if laws[0].scope == "class" else classes[states]
    return States(frame, logs, classes)


def _branches(law: VariableLaw, frame: Frame) -> tuple[Ints, Values, Floats]:
    """In the cases of a line-up that do not use it, any one value will do."""
    if not law.cases or CASE not in frame.columns:
        return law.branches(frame)
    is_used = np.isin(frame.columns[CASE], law.cases)
    used, idle = np.flatnonzero(is_used), np.flatnonzero(~is_used)
    if not len(used):
        return law.branches(frame)
    states, values, added = law.branches(frame.take(used))
    states, places = np.append(used[states], idle), np.append(range(len(added)), 0 * idle)
    order = np.argsort(states, kind="stable")
    return states[order], values[places[order]], np.append(added, 0.0 * idle)[order]


def few_states(world: World) -> int:
    """How many to try things in: long vectors hold variety enough."""
    return 1 if any((law.size or 1) > 4096 for law in world.variables.values()) else 4


def is_unlisted(world: World, names: Iterable[str]) -> bool:
    """Whether these names rest on a vector or on a continuous variable."""
    laws = (world.variables[name] for name in world.ancestors(names) if name in world.variables)
    return any(law.size or isinstance(law, ContinuousLaw) for law in laws)


def typical_states(world: World, names: set[str]) -> Frame:
    """Drawn states, to stand for those that are too many to list."""
    cells = max((law.size or 1) * len(law.points) for law in world.variables.values())
    return drawn_states(world, names, int(np.clip(8 * BLOCK // cells, 2, 256)), default_rng(0))


def cut_off(world: World, name: str) -> float:
    """The share of a variable's distribution that lies outside its values."""
    if is_unlisted(world, [name]):
        drawn = typical_states(world, world.ancestors([name]) - {name})
        return float(world.variables[name].outside(drawn).mean())
    parents = list_states([world], world.ancestors([name]) - {name})
    return float(np.exp(parents.logs[0]) @ world.variables[name].outside(parents.frame))


def root_log_weights(world: World, values: Mapping[str, Values]) -> Floats:
    """The log weight of joint values of variables that depend on no others."""
    frame, total = Frame(world.space, {}), np.zeros(1)
    for name, column in values.items():
        law = world.variables[name]
        logs, places = law.log_weights(frame)[0][0], locate(law.points, column)
        total = total + (
            logs[np.arange(law.size), places].sum(axis=1) if law.size else logs[places]
        )
    return total


def drawn_measurement(world: World, names: set[str], count: int, rng: Rng) -> Frame:
    """These variables and random outputs, with which any expression in them can be tried."""
    frame = drawn_states(world, names, count, rng)
    for name, law in world.outputs.items():
        if name in names and law.is_random:
            drawn = law.draw(rng, frame)
            frame = frame.including(name, drawn if law.length(frame) else drawn[:, 0])
    return frame


def example_of(world: World, expression: Expression) -> Values:
    frame = drawn_measurement(world, world.ancestors(expression.names), 1, default_rng(0))
    return frame.raw(expression)


def length_of(world: World, expression: Expression) -> int | None:
    """None for a scalar."""
    return value.shape[1] if (value := example_of(world, expression)).ndim == 2 else None


def drawn_states(world: World, names: set[str], count: int, rng: Rng) -> Frame:
    """A Latin hypercube of these variables."""
    frame = Frame(world.space, {}, count)
    for name in filter(names.__contains__, world.variables):
        law, shares = world.variables[name], (rng.permutation(count) + 0.5) / count
        if isinstance(law, VectorLaw | ContinuousLaw):
            frame = frame.including(name, law.draw(rng, frame))
            continue
        if law.cases == ():  # one value in each state
            frame = frame.including(name, law.branches(frame)[1])
            continue
        first, group = frame.equivalent(law.expressions)
        column = []
        for place, row in enumerate(first):  # one at a time, since a row may be long
            _, values, logs = law.branches(frame.take(slice(row, row + 1)))
            cumulative = np.cumsum(np.exp(logs))
            column.append(values[cumulative.searchsorted(shares[group == place] * cumulative[-1])])
        by_group = np.argsort(group, kind="stable")
        frame = frame.including(name, np.hstack(column)[np.argsort(by_group)])
    return frame
