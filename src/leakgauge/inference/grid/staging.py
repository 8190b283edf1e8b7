"""Build an `Instrument`: sum out, in stages, what is redrawn for each measurement.

After each stage, the states that nothing later can tell apart are merged, so `theta + key` leaves
180 states and not 8,100.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.backend import Kind
from leakgauge.inference.grid.chain import Chain, Dependent
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.instrument import Instrument, Leaf
from leakgauge.inference.grid.mixture import Mixture
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.stages import Setting
from leakgauge.model.steps import Pieces, count_pieces, pieces_of, stepped_parts
from leakgauge.model.syntax import Expression
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Ints, is_text

_WORTH_CUTTING = 2**16
"""From so many values of a hidden count in all states, its tails are quicker than its masses."""
_TAILS_DEPTH = 700.0
"""The tails of a count underflow there."""


def kinds_of(world: World, states: Frame, names: tuple[str, ...]) -> dict[str, Kind]:
    """What these names are, and everything random that they need, from one trial measurement."""
    needed, frame, kinds = world.ancestors(names), states.take(slice(1)), {}
    rng = np.random.default_rng(0)
    for name in [*(n for n in world.redrawn if n in needed), *names]:
        if isinstance(part := world.redrawn.get(name), VariableLaw) and name not in frame.columns:
            frame = frame.including(name, part.branches(frame)[1][:1])
        law = world.law_of(name)
        length, value = law.length(frame), law.draw(rng, frame)
        kinds[name] = Kind(length, not law.family.discrete, is_text(value), law.family.non_negative)
        frame = frame.including(name, value if length else value[:, 0])
    return kinds


def build_instrument(
    world: World, states: Frame, names: tuple[str, ...], depths: tuple[float, ...]
) -> tuple[Instrument, Ints]:
    """The instrument, and each state's input. Hidden outputs go to the first affordable depth."""
    kinds = kinds_of(world, states, names)
    stepped = _stepped(world, states, names, kinds)
    for cut in [stepped, set()] if stepped else [stepped]:
        stages = _Stages.of(world, names, kinds, _uncountable(world, names, kinds) - cut)
        for depth in depths:
            most = limits.STATES // (1 if depth == depths[-1] else 8)
            try:
                if built := stages.build(states, depth, most):
                    return built
            except InputError as error:
                # A draw never goes so far into a reading's tails that an argument turns invalid.
                if not (cut or isinstance(error, TooLargeError)):
                    raise
    everything = _sources(world, names, kinds) & set(world.outputs)
    built = _Stages.of(world, names, kinds, everything).build(states, np.inf, limits.STATES)
    assert built is not None
    return built


def _sources(world: World, names: tuple[str, ...], kinds: Mapping[str, Kind]) -> set[str]:
    """What is random within a measurement, and goes into a revealed name other than itself."""
    random = (name for name in world.redrawn if name in kinds)
    return {r for r in random if any(r in world.ancestors([n]) for n in names if n != r)}


def _uncountable(world: World, names: tuple[str, ...], kinds: Mapping[str, Kind]) -> set[str]:
    sources = _sources(world, names, kinds) & set(world.outputs)
    return {name for name in sources if kinds[name].length or kinds[name].continuous}


def _stepped(
    world: World, states: Frame, names: tuple[str, ...], kinds: Mapping[str, Kind]
) -> set[str]:
    """The hidden continuous readings of which only steps are used, such as a threshold's."""
    uncountable = _uncountable(world, names, kinds)
    found = {name for name in uncountable if not kinds[name].length and name not in names}
    while found:
        if not (uncountable - found).issubset(names):
            return set()  # the channel is simulated anyway
        if any((uncountable - found) & world.ancestors([name]) for name in found):
            return set()
        stages, frame, kept = _Stages.of(world, names, kinds, uncountable - found), states, set()
        for name in stages.summed:
            if name in found and stepped_parts(frame, name, stages.after(name)):
                kept.add(name)
            frame = frame.including(name, np.empty(0))
        if kept == found:
            break
        found = kept
    return found


@dataclass(frozen=True)
class _Stages:
    """What is summed out, in order; and the three ways in which revealed names follow from it."""

    kinds: Mapping[str, Kind]
    names: tuple[str, ...]
    summed: dict[str, VariableLaw | Law]
    direct: dict[str, Law]
    dependent: dict[str, Law]
    simulated: dict[str, Law]

    @staticmethod
    def of(
        world: World, names: tuple[str, ...], kinds: Mapping[str, Kind], uncountable: set[str]
    ) -> "_Stages":
        random = {name: part for name, part in world.redrawn.items() if name in kinds}

        def after(roots: set[str]) -> dict[str, Law]:
            order = dict.fromkeys([*random, *names])
            return {n: world.law_of(n) for n in order if roots & world.ancestors([n])}

        simulated, dependent = after(uncountable - set(names)), after(uncountable & set(names))
        if both := [name for name in simulated if name in dependent]:
            raise InputError(
                simulated[both[-1]].where,
                "depends both on a hidden and on a revealed vector or continuous output. Reveal "
                "both, hide both, or make the hidden one a measurement-scope variable.",
            )
        chained, sources = simulated | dependent, _sources(world, names, kinds)
        # Continuous readings go last, so that the thresholds that they meet are known by then.
        order = sorted(random, key=lambda n: bool(world.ancestors([n]) & world.space.continuous))
        summed = {
            name: random[name]
            for name in order
            if name not in chained and (name in sources or isinstance(random[name], VariableLaw))
        }
        direct = {
            name: Law.copying(name, summed[name].where) if name in summed else world.law_of(name)
            for name in names
            if name not in chained
        }
        return _Stages(kinds, names, summed, direct, dependent, simulated)

    def after(self, name: str | None) -> list[Expression]:
        """The expressions that are left once this name is summed out; all of them for None."""
        start = 0 if name is None else list(self.summed).index(name) + 1
        leaves = self.direct | self.dependent | self.simulated
        parts = [*list(self.summed.values())[start:], *leaves.values()]
        return [expression for part in parts for expression in part.expressions]

    def build(self, states: Frame, depth: float, most: int) -> tuple[Instrument, Ints] | None:
        """None if a continuous reading could not be cut at its steps."""
        first, inputs = states.equivalent(self.after(None))
        frame, stages, followed, blur = states.take(first), list[Mixture](), np.inf, 0.0
        settings = {}
        for name, part in self.summed.items():
            if isinstance(part, VariableLaw):
                rows, values, logs = part.branches(frame)
            elif part.family.discrete and (pieces := self._cut_count(name, part, frame, depth)):
                (rows, values, logs, _), followed = pieces, min(followed, _TAILS_DEPTH)
            elif part.family.discrete:
                rows, values, logs = part.branches(frame, depth, most)
                if logs.min() < -depth / 2:  # else it has few values, and all were taken
                    followed = min(followed, depth)
            elif pieces := pieces_of(part, frame, name, self.after(name), depth, most):
                rows, values, logs, is_whole = pieces
                followed = followed if is_whole else min(followed, depth)
                blur = max(blur, part.family.blur(part.arguments(frame)))
            else:
                return None
            grown = frame.take(rows).including(name, values)
            kept, group = grown.equivalent(self.after(name))
            if isinstance(part, Setting):
                settings[len(stages)] = name, group.reshape(frame.size, -1)
            stages.append(Mixture.of(rows, group, logs, (frame.size, len(kept))))
            frame = grown.take(kept)
        own = {name: self.kinds[name] for name in self.names}
        leaves = self._leaves(frame)
        return Instrument(own, len(first), tuple(stages), leaves, followed, blur, settings), inputs

    def _cut_count(self, name: str, law: Law, frame: Frame, depth: float) -> Pieces | None:
        low, high = (frame.spread(x) for x in law.family.window(depth, law.arguments(frame)))
        is_worth = depth <= _TAILS_DEPTH and (high - low).sum() > _WORTH_CUTTING
        return count_pieces(law, frame, name, self.after(name)) if is_worth else None

    def _leaves(self, frame: Frame) -> tuple[Leaf, ...]:
        lengths = {name: kind.length for name, kind in self.kinds.items()}
        leaves: list[Leaf] = [Direct(name, law, frame) for name, law in self.direct.items()]
        if self.dependent:
            shown = tuple(name for name in self.names if name in self.dependent)
            leaves.append(Dependent(shown, self.dependent, frame, lengths))
        if self.simulated:
            shown = tuple(name for name in self.names if name in self.simulated)
            leaves.append(Simulated.pending(Chain(shown, self.simulated, frame, lengths)))
        return tuple(leaves)
