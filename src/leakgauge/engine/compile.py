"""Turn two worlds, in words, into a `Model`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from leakgauge.engine.channel import Channel
from leakgauge.engine.factors import Factor
from leakgauge.engine.model import BELIEF, TRUTH, Model, Population, Secret
from leakgauge.engine.nodes import DEPTH
from leakgauge.engine.staging import build_channel, independent_groups, law_of
from leakgauge.engine.states import States, list_states
from leakgauge.errors import InputError
from leakgauge.model.frame import Frame
from leakgauge.model.syntax import Expression
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Array, distinct, is_text, locate, quiet

_DEEP = (30_000.0, 3000.0, 700.0, 150.0, DEPTH)

Cover = Literal["truth", "both", "anything"]
"""Whose outcomes must be summed or scored: the truth's, both worlds', or any reading at all."""


@quiet
def compile_model(
    where: str,
    worlds: tuple[World, World],
    revealed: Sequence[str],
    secrets: Mapping[str, Sequence[Expression]],
    cover: Cover = "truth",
    keep: Collection[str] = (),
) -> Model:
    """`keep` lists revealed names whose readings are wanted even if they add nothing."""
    names = [name for name in revealed if name in keep or not _is_echo(name, worlds, revealed)]
    wanted = [*names, *(n for parts in secrets.values() for part in parts for n in part.names)]
    shared = _share_likelihood(worlds, wanted)
    sides = [worlds] if shared else [worlds[:1], worlds[1:]]
    states = [list_states(side, _lasting(side, wanted)) for side in sides]
    groups = independent_groups(worlds, names)

    channels, units, populations, covered = [], [], [], []
    for index, (side, listed) in enumerate(zip(sides, states, strict=True)):
        depths = _depths(listed, index, cover)
        built = [build_channel(side[0], listed.frame, group, depths) for group in groups]
        first, kernels = distinct((unit for _, unit in built), listed.frame.size)
        channels.append([channel for channel, _ in built])
        units.append(tuple(unit[first] for _, unit in built))
        allowed = listed.logs > -np.inf
        for logs, rows in zip(listed.logs, map(np.flatnonzero, allowed), strict=True):
            arrays = logs[rows], listed.classes[rows], kernels[rows]
            populations.append(Population.of(index, listed.frame.take(rows), *arrays, len(first)))
        summed = allowed.any(axis=0) if cover == "both" else allowed[0] & (index == TRUTH)
        covered.append([np.bincount(unit[summed], minlength=c.size) > 0 for c, unit in built])

    pairs = zip(zip(*channels, strict=True), zip(*covered, strict=True), strict=True)
    factors = tuple(Factor(*pair, tests_hypotheses=cover == "both") for pair in pairs)
    for factor in factors:
        _check_kinds(factor.channels, worlds[BELIEF])
    pair = (populations[TRUTH], populations[BELIEF])
    compiled = tuple(_secret(name, parts, pair, worlds[TRUTH]) for name, parts in secrets.items())
    warnings = _shallow(channels[-1], states, cover)
    allows_truth = shared and pair[BELIEF].frame.size == states[0].frame.size
    return Model(where, factors, tuple(units), pair, compiled, warnings, allows_truth)


def _is_echo(name: str, worlds: tuple[World, World], revealed: Sequence[str]) -> bool:
    """Whether a plain output only repeats what the inspector can work out from the others."""
    used: set[str] = set()
    stack = [name]
    while stack:
        current = stack.pop()
        if current in used or current in worlds[0].base.constants or (used and current in revealed):
            continue
        used.add(current)
        true, assumed = (world.outputs.get(current) for world in worlds)
        if true is None or true.is_random or str(true) != str(assumed):
            return False
        stack.extend(true.names)
    return True


def _lasting(worlds: Sequence[World], names: Sequence[str]) -> set[str]:
    """The class- and item-scope variables that matter; the others sum out to 1."""
    needed = set(names)
    while (grown := needed.union(*(world.ancestors(needed) for world in worlds))) != needed:
        needed = grown
    return {name for name in needed if name not in worlds[0].redrawn}


def _share_likelihood(worlds: tuple[World, World], names: Sequence[str]) -> bool:
    def agree(a: VariableLaw, b: VariableLaw) -> bool:
        if a.scope != b.scope or a.free or b.free:
            return a is b
        return a.scope != "measurement" or a.given is b.given or a.given == b.given

    true, other = worlds
    needed = true.ancestors(names) | other.ancestors(names)
    return all(
        agree(v, other.variables[n]) for n, v in true.variables.items() if n in needed
    ) and all(str(law) == str(other.outputs[n]) for n, law in true.outputs.items() if n in needed)


def _depths(states: States, side: int, cover: Cover) -> tuple[float, ...]:
    """How far into their tails hidden counts must be followed, best first.

    With one likelihood, q(o) is at least p(o) times the least ratio of prior to truth, which says
    what depth is enough. With two, the truth's outcomes may lie anywhere in the inspector's tails.
    """
    if cover == "anything" or side == BELIEF:
        return _DEEP
    ratios = states.logs[TRUTH] - states.logs[-1]
    enough = DEPTH + max(0.0, np.nanmax(ratios))
    return (min(enough, _DEEP[0]), *(depth for depth in _DEEP[1:] if depth < enough / 2))


def _shallow(
    channels: Sequence[Channel], states: Sequence[States], cover: Cover
) -> tuple[str, ...]:
    wanted = min(700.0, _depths(states[-1], len(states) - 1, cover)[0])
    depth = min((channel.depth for channel in channels), default=np.inf)
    if depth >= wanted:
        return ()
    return (
        f"Hidden outputs were followed only to probabilities of exp(-{depth:.0f}). If the "
        "inspector finds the true data rarer than that, corrective and mismatch are overstated.",
    )


def _check_kinds(channels: Sequence[Channel], other: World) -> None:
    for name, kind in channels[TRUTH].kinds.items():
        if (assumed := channels[-1].kinds[name]) != kind:
            raise InputError(
                law_of(other, name).where,
                f"makes {name} {assumed}, and in truth it is {kind}. Make them the same kind.",
            )


def _secret(
    name: str, parts: Sequence[Expression], worlds: tuple[Population, Population], truth: World
) -> Secret:
    """Both worlds are evaluated together, so that they agree on which values are equal."""
    used = set().union(*(part.names for part in parts)) & set(worlds[TRUTH].frame.columns)
    columns = {
        n: np.concatenate([world.frame.columns[n] for world in worlds]) for n in sorted(used)
    }
    size = sum(world.frame.size for world in worlds)
    both = Frame(worlds[TRUTH].frame.space, columns, size)
    values: list[Array] = []
    for part in parts:
        if both.take(slice(1)).raw(part).ndim > 1:
            raise InputError(
                part.where, "is a vector. Write one number or label, or list the parts."
            )
        values.append(both.spread(both.merged(part)))
    grids = [truth.variables[n].points if (n := part.bare_name) in used else None for part in parts]
    keys = (  # labels keep their order
        locate(grid, value) if grid is not None and is_text(grid) else value
        for grid, value in zip(grids, values, strict=True)
    )
    first, index = distinct(keys, size)
    of_state = tuple(np.split(index, [worlds[TRUTH].frame.size]))
    found = tuple(value[first] for value in values)
    return Secret(name, found, found[0] if grids[0] is None else grids[0], of_state, worlds)
