"""List the joint values of variables, with their weight in each world."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.model.frame import Frame
from leakgauge.model.parts import SCOPES
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Ints, Rng, Values, locate


@dataclass(frozen=True, eq=False)
class States:
    """The states that some world allows: their log weights [worlds, states], and their class."""

    frame: Frame
    logs: Floats
    classes: Ints


def _in_order(world: World, names: Collection[str]) -> list[str]:
    wanted = (name for name in world.variables if name in names)
    return sorted(wanted, key=lambda name: SCOPES.index(world.variables[name].scope))


def count_states(worlds: Sequence[World], names: Collection[str]) -> int | TooLargeError:
    """About how many states `list_states` gives; or its error, if that is sure without a list."""
    variables, nothing = worlds[0].variables, Frame(worlds[0].space, {})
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


def list_states(worlds: Sequence[World], names: Collection[str]) -> States:
    """The worlds must agree on these variables' values and scopes."""
    frame, logs = Frame(worlds[0].space, {}), np.zeros((len(worlds), 1))
    classes = np.zeros(1, int)
    for name in _in_order(worlds[0], names):
        laws = [world.variables[name] for world in worlds]
        if all(law is laws[0] for law in laws):
            states, values, added = laws[0].branches(frame)
        else:
            states, values, added = _joint_branches(laws, frame, logs)
        frame = frame.take(states).including(name, values)
        logs = logs[:, states] + added
        classes = np.arange(frame.size) if laws[0].scope == "class" else classes[states]
    return States(frame, logs, classes)


def _joint_branches(
    laws: list[VariableLaw], frame: Frame, logs: Floats
) -> tuple[Ints, Values, Floats]:
    laws[0].check_size(frame.size)
    added = np.full((len(laws), frame.size, len(laws[0].points)), -np.inf)
    for world, law in enumerate(laws):
        allowed = np.flatnonzero(logs[world] > -np.inf)
        added[world, allowed] = law.log_weights(frame.take(allowed))[0]
    states, places = np.nonzero((added > -np.inf).any(axis=0))
    return states, laws[0].points[places], added[:, states, places]


def cut_off(world: World, name: str) -> float:
    """The share of a variable's distribution that lies outside its values."""
    parents = list_states([world], world.ancestors([name]) - {name})
    return float(np.exp(parents.logs[0]) @ world.variables[name].log_weights(parents.frame)[1])


def root_log_weights(world: World, values: Mapping[str, Values]) -> Floats:
    """The log weight of joint values of variables that depend on no others."""
    frame, total = Frame(world.space, {}), np.zeros(1)
    for name, column in values.items():
        law = world.variables[name]
        total = total + law.log_weights(frame)[0][0, locate(law.points, column)]
    return total


def drawn_states(world: World, names: set[str], count: int, rng: Rng) -> Frame:
    """A Latin hypercube of these variables."""
    frame = Frame(world.space, {}, count)
    for name in filter(names.__contains__, world.variables):
        law, shares = world.variables[name], (rng.permutation(count) + 0.5) / count
        first, group = frame.equivalent(law.expressions)
        column = []
        for place, row in enumerate(first):  # one at a time, since a row may be long
            _, values, logs = law.branches(frame.take(slice(row, row + 1)))
            cumulative = np.cumsum(np.exp(logs))
            column.append(values[cumulative.searchsorted(shares[group == place] * cumulative[-1])])
        by_group = np.argsort(group, kind="stable")
        frame = frame.including(name, np.hstack(column)[np.argsort(by_group)])
    return frame
