"""List the joint values of variables, with their weight in each world."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.model.frame import Frame
from leakgauge.model.parts import SCOPES
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Array


@dataclass(frozen=True, eq=False)
class States:
    """The states that some world allows: their log weights [worlds, states], and their class."""

    frame: Frame
    logs: Array
    classes: Array


def list_states(worlds: Sequence[World], names: Collection[str]) -> States:
    """The worlds must agree on these variables' values and scopes."""
    variables = worlds[0].variables
    ordered = sorted(
        (name for name in variables if name in names),
        key=lambda name: SCOPES.index(variables[name].scope),
    )
    frame, logs = Frame(worlds[0].space, {}), np.zeros((len(worlds), 1))
    classes = np.zeros(1, int)
    for name in ordered:
        beliefs = [world.variables[name] for world in worlds]
        if all(belief is beliefs[0] for belief in beliefs):
            states, values, added = beliefs[0].branches(frame)
        else:
            states, values, added = _joint_branches(beliefs, frame, logs)
        frame = frame.take(states).including(name, values)
        logs = logs[:, states] + added
        classes = np.arange(frame.size) if beliefs[0].scope == "class" else classes[states]
    return States(frame, logs, classes)


def _joint_branches(
    beliefs: list[VariableLaw], frame: Frame, logs: Array
) -> tuple[Array, Array, Array]:
    beliefs[0].check_size(frame.size)
    added = np.full((len(beliefs), frame.size, len(beliefs[0].points)), -np.inf)
    for world, belief in enumerate(beliefs):
        allowed = np.flatnonzero(logs[world] > -np.inf)
        added[world, allowed] = belief.log_weights(frame.take(allowed))[0]
    states, places = np.nonzero((added > -np.inf).any(axis=0))
    return states, beliefs[0].points[places], added[:, states, places]


def cut_off(world: World, name: str) -> float:
    """The share of a variable's distribution that lies outside its values."""
    parents = list_states([world], world.ancestors([name]) - {name})
    return float(np.exp(parents.logs[0]) @ world.variables[name].log_weights(parents.frame)[1])
