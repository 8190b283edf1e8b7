"""One measurement, in one world: from the item's state to a group of revealed names.

What is redrawn for each measurement is summed out in stages. After each stage, the states that
nothing later can tell apart are merged, so `theta + key` leaves 180 states and not 8,100.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from leakgauge import limits
from leakgauge.engine.direct import Direct
from leakgauge.engine.indirect import Chain, Dependent, Readings, Simulated
from leakgauge.engine.mixture import Logs, Mixture
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.belief import Belief
from leakgauge.model.families.choices import Fixed
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.syntax import reference
from leakgauge.model.world import World
from leakgauge.numerics import BLOCK, Array, is_text, locate, slices

Leaf = Direct | Dependent | Simulated


@dataclass(frozen=True)
class Kind:
    """What a reading is. `length` is None for a scalar."""

    length: int | None
    continuous: bool
    text: bool
    counts: bool = field(compare=False)

    def __str__(self) -> str:
        kind = (
            "label" if self.text else "continuous reading" if self.continuous else "discrete number"
        )
        return f"a vector of {self.length} {kind}s" if self.length else f"a {kind}"


@dataclass(frozen=True, eq=False)
class Channel:
    """States that measure alike share a unit; `stages` lead from units to the leaves' states."""

    kinds: Mapping[str, Kind]
    size: int
    stages: tuple[Mixture, ...]
    leaves: tuple[Leaf, ...]
    depth: float = np.inf
    """Hidden counts were followed down to probabilities of exp(-depth)."""

    @property
    def breadth(self) -> int:
        """The most states in any stage."""
        return max([self.size, *(stage.shape[1] for stage in self.stages)])

    def leaf(self, name: str) -> Leaf:
        return next(leaf for leaf in self.leaves if name in leaf.names)

    def reached(self, units: Array, depth: float) -> Array:
        """The leaves' states that matter to outcomes from these units, given as a mask.

        Hidden counts are followed far deeper for scoring than a sum over outcomes needs.
        """
        for stage in self.stages:
            units = stage.reached(units, 2 * depth if self.depth < np.inf else np.inf)
        return np.flatnonzero(units)

    def corners(self, name: str, depth: float) -> Array:
        """Kinks, and the first values past a support, in the states that any unit reaches."""
        return self.leaf(name).corners(name, self.reached(np.ones(self.size, bool), depth))

    def log_density(self, readings: Readings, relative: bool = False) -> Array:
        """[units, readings]"""
        stages, leaf = list(self.stages), self.leaves[0]
        if stages and len(self.leaves) == 1 and (values := _distinct_values(leaf)) is not None:
            logs = stages.pop().at(locate(values, readings[leaf.names[0]][:, 0]))
        else:
            logs = leaf.log_density(readings, relative)
            for leaf in self.leaves[1:]:
                logs += leaf.log_density(readings, relative)
        for stage in reversed(stages):
            logs = stage.apply(Logs(logs))
        return logs

    def draw(
        self, rng: Generator, units: Array, flat: Array | None = None
    ) -> tuple[Readings, Array]:
        """A reading for each unit, and the log ratio that `Mixture.draw` describes."""
        log_ratio = np.zeros(len(units))
        for stage in self.stages:
            units, step = stage.draw(rng.random(len(units)), units, flat)
            log_ratio += step
        return {n: x for leaf in self.leaves for n, x in leaf.draw(rng, units).items()}, log_ratio

    def typical_logs(self, rng: Generator, unit: int, count: int) -> Array:
        """The log density, in one unit, of readings drawn from it."""
        readings, _ = self.draw(rng, np.full(count, unit))
        if not self.stages and isinstance(leaf := self.leaves[0], Direct) and len(self.leaves) == 1:
            return leaf.score(readings[leaf.name], 1, False, np.array([unit]))[0]
        parts = slices(count, 8 * BLOCK // self.breadth)
        return np.hstack(
            [self.log_density({n: x[p] for n, x in readings.items()})[unit] for p in parts]
        )


def _distinct_values(leaf: Leaf) -> Array | None:
    """A plain scalar's value in each state, if it names the state: a look-up then scores it."""
    if isinstance(leaf, Direct) and not leaf.law.is_random and leaf.width == 1:
        values = leaf.frame.spread(leaf.arguments(slice(None))[0])[:, 0]
        if len(np.unique(values)) == len(values):
            return values
    return None


def law_of(world: World, name: str) -> Law:
    """A random output's distribution; for anything else, a copy of its value."""
    part = world.outputs.get(name) or world.variables[name]
    if isinstance(part, Law) and part.is_random:
        return part
    return _copy(name, part.where)


def _copy(name: str, where: str) -> Law:
    return Law(where, Fixed(), (reference(name, where),))


def kinds_of(world: World, states: Frame, names: tuple[str, ...]) -> dict[str, Kind]:
    """What these names are, and everything random that they need, from one trial measurement."""
    needed, frame, kinds = world.ancestors(names), states.take(slice(1)), {}
    rng = np.random.default_rng(0)
    for name in [*(n for n in world.redrawn if n in needed), *names]:
        if isinstance(part := world.redrawn.get(name), Belief) and name not in frame.columns:
            frame = frame.including(name, part.branches(frame)[1][:1])
        law = law_of(world, name)
        length, value = law.length(frame), law.draw(rng, frame)
        kinds[name] = Kind(length, not law.family.discrete, is_text(value), law.family.non_negative)
        frame = frame.including(name, value if length else value[:, 0])
    return kinds


def build_channel(
    world: World, states: Frame, names: tuple[str, ...], depths: tuple[float, ...]
) -> tuple[Channel, Array]:
    """The channel, and each state's unit. Hidden counts go to the first affordable depth."""
    kinds = kinds_of(world, states, names)
    for depth in depths[:-1]:
        try:
            return _build(world, states, names, kinds, depth, limits.STATES // 8)
        except TooLargeError:
            continue
    try:
        return _build(world, states, names, kinds, depths[-1], limits.STATES)
    except TooLargeError:
        return _build(world, states, names, kinds, None, limits.STATES)


def _build(
    world: World,
    states: Frame,
    names: tuple[str, ...],
    kinds: Mapping[str, Kind],
    depth: float | None,
    most: int,
) -> tuple[Channel, Array]:
    random = {name: part for name, part in world.redrawn.items() if name in kinds}
    sources = {
        name for name in random if any(name in world.ancestors([n]) for n in names if n != name)
    }
    uncountable = {
        name
        for name in sources
        if name in world.outputs and (depth is None or kinds[name].length or kinds[name].continuous)
    }

    def after(roots: set[str]) -> dict[str, Law]:
        order = dict.fromkeys([*random, *names])
        return {n: law_of(world, n) for n in order if not roots.isdisjoint(world.ancestors([n]))}

    simulated = after(uncountable - set(names))
    dependent = after(uncountable & set(names))
    if both := [name for name in simulated if name in dependent]:
        raise InputError(
            simulated[both[-1]].where,
            "depends both on a hidden and on a revealed vector or continuous output. Reveal both, "
            "hide both, or make the hidden one a measurement-scope variable.",
        )
    chained = simulated | dependent
    summed = {
        name: part
        for name, part in random.items()
        if name not in chained and (name in sources or isinstance(part, Belief))
    }
    direct = {
        name: _copy(name, summed[name].where) if name in summed else law_of(world, name)
        for name in names
        if name not in chained
    }

    def merged(frame: Frame, later: list[Belief | Law]) -> tuple[Frame, Array]:
        parts = [*later, *direct.values(), *chained.values()]
        first, group = frame.equivalent(e for part in parts for e in part.expressions)
        return frame.take(first), group

    later = list(summed.values())
    frame, units = merged(states, later)
    size, stages, followed = frame.size, [], np.inf
    for name, part in summed.items():
        later.pop(0)
        if isinstance(part, Belief):
            rows, values, logs = part.branches(frame)
        else:
            assert depth is not None
            rows, values, logs = part.branches(frame, depth, most)
            if logs.min() < -depth / 2:  # else it has few values, and all were taken
                followed = depth
        grown, group = merged(frame.take(rows).including(name, values), later)
        stages.append(Mixture.of(rows, group, logs, (frame.size, grown.size)))
        frame = grown

    lengths = {name: kind.length for name, kind in kinds.items()}
    leaves: list[Leaf] = [Direct(name, law, frame) for name, law in direct.items()]
    if dependent:
        leaves.append(
            Dependent(tuple(n for n in names if n in dependent), dependent, frame, lengths)
        )
    if simulated:
        chain = Chain(tuple(n for n in names if n in simulated), simulated, frame, lengths)
        leaves.append(Simulated.pending(chain))
    own = {name: kinds[name] for name in names}
    return Channel(own, size, tuple(stages), tuple(leaves), followed), units
