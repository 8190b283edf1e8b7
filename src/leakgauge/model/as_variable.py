"""Turn random outputs into variables, which every backend can keep for an item or a class."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from math import inf

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.families.choices import Categorical, Multinomial
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.states import count_states, is_unlisted, length_of, list_states
from leakgauge.model.syntax import Expression, formula, reference
from leakgauge.model.values import Range
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.vector_law import VectorLaw
from leakgauge.model.world import World, Worlds
from leakgauge.numerics import BLOCK, Rng, Values

_FURTHEST_SCORE = 7.1
"""A Normal has under 1e-12 of its mass beyond it."""


def as_variables(
    worlds: Worlds,
    names: Collection[str],
    depth: float = limits.DEPTH,
    met: Mapping[str, Values] = {},
) -> Worlds:
    """They must include their own sources. A count takes the values that some state of either
    world gives with more than exp(-depth), and those that are `met` elsewhere."""
    for name in filter(names.__contains__, list(worlds[0].outputs)):
        laws = [in_variables(world, name) for world in worlds]
        size, *others = {length_of(world, reference(name, laws[-1].where)) for world in worlds}
        if others or len({law.family.discrete for law in laws if law.is_random}) > 1:
            raise InputError(
                laws[-1].where, "is another kind of reading than the true one. Make them alike."
            )
        kind: type[VariableLaw] = VectorLaw if size else VariableLaw
        values: Range | Values
        if all(law.family.discrete for law in laws):
            values = points = _points(worlds, laws, depth, met.get(name))
        else:
            kind, values, points = ContinuousLaw, Range(-inf, inf), np.zeros(1)
        scope = worlds[0].stage_of(name).scope.replace("verdict", "item")
        true, other = (
            kind(name, x.where, scope, values, points, _given(x), free=not x.is_random, size=size)
            for x in laws
        )
        other = true if true.agrees_with(other) else other
        worlds = moved(worlds[0], true), moved(worlds[1], other)
    return worlds


def moved(world: World, variable: VariableLaw) -> World:
    """With this in place of the output of the same name."""
    outputs = {name: law for name, law in world.outputs.items() if name != variable.name}
    return replace(world.with_variables({variable.name: variable}), outputs=outputs)


def in_variables(world: World, name: str) -> Law:
    """An output's law, with the formulas that it uses written out."""
    law, definitions = world.outputs[name], world.space.definitions
    while formulas := law.names & definitions.keys():
        law = law.replacing({each: definitions[each].tree for each in formulas})
        if sum(len(str(part)) for part in law.expressions) > 10 * limits.EXPRESSION_LENGTH:
            raise TooLargeError(law.where, "rests on formulas that are too long. Use fewer.")
    return law


def _given(law: Law) -> Expression:
    if isinstance(law.family, Categorical):
        return formula("weights(p)", law.where, p=law.expressions[0])
    return law.call if law.is_random else law.expressions[0]


def _points(worlds: Worlds, laws: list[Law], depth: float, met: Values | None) -> Values:
    found, ends = list[Values](), list[float]()
    for world, law in (pair for pair in zip(worlds, laws, strict=True) if pair[1].is_random):
        if isinstance(law.family, Multinomial):
            raise TooLargeError(
                law.where, "ties its bins together. Write poisson() of their means."
            )
        states = extreme_states(world, law.names)
        if (outcomes := law.outcomes(states)) is not None:
            law.arguments(states)  # weights() would take probabilities that do not sum to 1
            found.append(outcomes)
        else:
            low, high = law.family.window(depth, law.where_valid(states)[0])
            ends += [np.floor(low.min()), np.ceil(high.max())]
    if ends and met is not None:
        ends += [met.min(), met.max()]
    if ends and (count := max(ends) - min(ends) + 1) > limits.STATES:
        raise TooLargeError(laws[0].where, f"can take {count:.2g} values. Write a normal() of it.")
    return np.unique(np.hstack([*found, *([np.arange(min(ends), max(ends) + 1)] if ends else [])]))


def extreme_states(world: World, names: Iterable[str]) -> Frame:
    """All states of the variables behind these names; or if those cannot be listed, some from
    the corners of what they allow, and some from all over it."""
    names = world.ancestors(names) & world.variables.keys()
    count = None if is_unlisted(world, names) else count_states([world], names)
    if isinstance(count, int) and count <= 8 * BLOCK:
        return list_states([world], names).frame
    laws = [law for name, law in world.variables.items() if name in names]
    cells = max((law.size or 1) * len(law.points) for law in laws)
    frame = Frame(world.space, {}, int(np.clip(32 * BLOCK // cells, 16, 2048)))
    rng = np.random.default_rng(0)
    for law in laws:
        frame = _including_extremes(frame, law, rng)
    return frame


def _including_extremes(frame: Frame, law: VariableLaw, rng: Rng) -> Frame:
    side = rng.integers(-1, 2, (frame.size, 1))
    valid = np.ones(frame.size, bool)
    if law.is_fixed(frame) and (law.free or isinstance(law, ContinuousLaw)):
        values = frame.spread(frame.raw(law.expressions[0])).reshape(frame.size, -1)
    elif isinstance(law, ContinuousLaw):
        between = 2 * rng.standard_normal((frame.size, law.size or 1)).clip(-3, 3)
        density = law.density(frame)
        values = density.at(np.where(side, side * _FURTHEST_SCORE, between))
        valid = valid & density.is_valid
    else:
        logs = law.log_weights(frame)[0].reshape(frame.size, -1, len(law.points))
        ranks = np.argsort(np.argsort(law.points))
        keys = np.where(side[..., None], side[..., None] * ranks, rng.random(logs.shape))
        values = law.points[np.where(logs > -np.inf, keys, -np.inf).argmax(axis=2)]
    values = np.broadcast_to(values, (frame.size, law.size or 1))
    return frame.including(law.name, values if law.size else values[:, 0]).take(
        np.flatnonzero(valid)
    )
