"""Revealed outputs that are computed from vector or continuous outputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.nodes import Unlistable
from leakgauge.inference.grid.tilting import events_among, mean_ratio, shared_out
from leakgauge.inference.scored import Readings
from leakgauge.model.families import Arguments, Family
from leakgauge.model.families.inversion import inversion_for
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law, labelled
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, Values, logsumexp_by, ranges, slices
from leakgauge.parallel.streams import probe

_TAIL_EVENTS = 32
_Source = Callable[[Rng, int], Values]


@dataclass(frozen=True, eq=False)
class Chain:
    """Outputs that are drawn in order from each state. `laws` ends with any plain ones."""

    names: tuple[str, ...]
    laws: Mapping[str, Law]
    frame: Frame
    lengths: Mapping[str, int | None]

    @property
    def width(self) -> int:
        return sum(self.lengths[name] or 1 for name in self.laws)

    def draw(
        self, rng: Rng, states: Ints, tilted: Mask | None = None
    ) -> tuple[Readings, Floats | None]:
        """Readings for each of these states, and the ratio of `Family.tilt`."""
        counts = [0] * len(self.laws) if tilted is None else self._rare_events
        shares, ratios = iter(shared_out(rng, tilted, counts)), list[Floats | None]()

        def read(law: Law, frame: Frame) -> Values:
            if (own := next(shares)) is None:
                return law.draw(rng, frame)
            drawn, ratio = law.draw_tilted(rng, frame, own)
            ratios.append(ratio)
            return drawn

        return self._along(states, read), None if tilted is None else mean_ratio(ratios)

    def draw_often(self, rng: Rng, state: int, draws: int) -> Iterator[Readings]:
        """So many readings of one state, in blocks. What only the state decides is done once."""
        one, sources = self.frame.take(slice(state, state + 1)), dict[Law, _Source]()
        for law in self.laws.values():
            if law.is_random and one.space.reached(law.names).isdisjoint(self.laws):
                sources[law] = _source(law, one, draws)

        def read(law: Law, frame: Frame) -> Values:
            return sources[law](rng, frame.size) if law in sources else law.draw(rng, frame)

        for part in slices(draws, 4 * BLOCK // self.width):
            yield self._from(one.repeated(part.stop - part.start), read)

    def extreme(self, rng: Rng, states: Ints, high: Floats, depth: float) -> Readings:
        return self._along(states, lambda law, frame: law.ends(rng, frame, high, depth))

    def _along(self, states: Ints, read: Callable[[Law, Frame], Values]) -> Readings:
        return self._from(self.frame.take(states), read)

    def _from(self, frame: Frame, read: Callable[[Law, Frame], Values]) -> Readings:
        """Read each law in turn, given the readings before it."""
        found = {}
        for name, law in self.laws.items():
            found[name] = read(law, frame)
            frame = self._including(frame, name, found[name])
        return {name: found[name] for name in self.names}

    @cached_property
    def _trial(self) -> list[tuple[Family, Arguments]]:
        """Each random law's arguments, in some measurements from all over the states."""
        rng, found = probe(), []

        def read(law: Law, frame: Frame) -> Values:
            found.append((law.family, law.arguments(frame)))
            return law.draw(rng, frame)

        self._along(rng.integers(self.frame.size, size=max(4, BLOCK // 128 // self.width)), read)
        return found

    @cached_property
    def _rare_events(self) -> list[int]:
        """Any tail of a reading may hold one, such as a threshold that a later output has."""
        return [
            family.rare_events(args) + _TAIL_EVENTS * (family.shifted(args, 1) is not None)
            for family, args in self._trial
        ]

    @property
    def rare_events(self) -> int:
        return events_among(self._rare_events)

    @property
    def blur(self) -> float:
        return max(
            (family.blur(a) for family, a in self._trial if not family.discrete), default=0.0
        )

    def _including(self, frame: Frame, name: str, readings: Values) -> Frame:
        return frame.including(name, readings if self.lengths[name] else readings[:, 0])


def _source(law: Law, one: Frame, draws: int) -> _Source:
    args, outcomes = tuple(np.broadcast_arrays(*law.arguments(one))), law.outcomes(one)
    if table := inversion_for(law.family, args, draws):
        return table.draw

    def draw(rng: Rng, count: int) -> Values:
        spread = tuple(np.broadcast_to(arg, (count, arg.shape[1])) for arg in args)
        return labelled(law.family.draw(rng, spread), outcomes)

    return draw


class Dependent(Chain):
    """Their sources are revealed too, so each pair of state and reading has its own arguments."""

    def log_density(self, readings: Readings, relative: bool = False) -> Floats:
        count = len(readings[self.names[0]])
        hidden = len(self.laws) > len(self.names)
        scores = np.empty((self.frame.size, count))
        for part in slices(self.frame.size, BLOCK // (count * self.width * (64 if hidden else 1))):
            states, outcomes = ranges(np.full(part.stop - part.start, count))
            frame = self.frame.take(states + part.start)
            pairs = np.arange(len(states))
            logs = np.zeros(len(pairs))
            for name, law in self.laws.items():
                if not len(pairs):
                    break
                if name in self.names:
                    seen = readings[name][outcomes[pairs]]
                    logs = logs + law.log_density(frame, seen)
                    rows = np.flatnonzero(logs > -np.inf)
                    frame = self._including(frame, name, seen)
                    frame, logs = frame.take(rows), logs[rows]
                else:
                    rows, values, added = law.branches(frame, 2 * limits.DEPTH, limits.STATES)
                    frame = frame.take(rows).including(name, values)
                    logs = logs[rows] + added
                pairs = pairs[rows]
            scores[part] = logsumexp_by(pairs, logs, len(states)).reshape(-1, count)
        return scores

    def windows(self, name: str, states: Ints, n: int, depth: float) -> Floats:
        raise Unlistable(Refusal(f"{name} is part of a chain of continuous or vector outputs."))
