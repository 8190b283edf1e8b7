"""One measurement, in one world: from the item's state to a group of revealed names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Kind
from leakgauge.inference.grid.bands import Bands
from leakgauge.inference.grid.chain import Dependent
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.interpolation import NODES, Interpolation
from leakgauge.inference.grid.mixture import Logs, Mixture
from leakgauge.inference.grid.nodes import Unlistable, Windows, panel_cuts
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.inference.grid.tilting import events_among, mean_ratio, shared_out
from leakgauge.inference.scored import Readings
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, Values, distinct, locate, slices

Leaf = Direct | Dependent | Simulated
_TABLED_NODES, _TABLED_TERMS = 2**15, 50_000_000


@dataclass(frozen=True, eq=False)
class Instrument:
    """States that measure alike share an input; `stages` lead from inputs to the leaves' states."""

    kinds: Mapping[str, Kind]
    size: int
    stages: tuple[Mixture, ...]
    leaves: tuple[Leaf, ...]
    depth: float = np.inf
    """Hidden outputs were followed down to probabilities of exp(-depth)."""
    hidden_blur: float = 0.0
    settings: Mapping[int, tuple[str, Ints]] = field(default_factory=dict)
    """For the stages of the inspector's settings: the name, and where [inputs, values] lead."""

    @cached_property
    def blur(self) -> float:
        """The largest gap between floating-point numbers near a reading, over its noise."""
        return max(self.hidden_blur, *(leaf.blur for leaf in self.leaves))

    @property
    def breadth(self) -> int:
        """The most terms that a reading takes in any stage."""
        sizes = [self.size, *(stage.shape[1] for stage in self.stages)]
        return max(*sizes[:-1], self.bands.terms) if self.bands else max(sizes)

    @cached_property
    def bands(self) -> Bands | None:
        leaf, *others = self.leaves
        if others or not self.stages or not isinstance(leaf, Direct):
            return None
        return Bands.of(self.stages[-1], leaf, self.depth)

    @property
    def only_leaf(self) -> Direct | None:
        """Where nothing is hidden, and one output has a closed form."""
        first, *others = self.leaves
        return first if isinstance(first, Direct) and not (others or self.stages) else None

    @property
    def is_chained(self) -> bool:
        return any(isinstance(leaf, Dependent) for leaf in self.leaves)

    def leaf(self, name: str) -> Leaf:
        return next(leaf for leaf in self.leaves if name in leaf.names)

    def with_simulated(self, change: Callable[[Simulated], Simulated]) -> "Instrument":
        leaves = (change(leaf) if isinstance(leaf, Simulated) else leaf for leaf in self.leaves)
        return replace(self, leaves=tuple(leaves))

    def windows(self, name: str, inputs: Mask, n: int, depth: float) -> Windows | Values:
        found = self.leaf(name).windows(name, states := self._reached(inputs, depth), n, depth)
        if self.bands and isinstance(found, Windows):
            return self.bands.smoothed(found, states)
        return found

    def _reached(self, inputs: Mask, depth: float) -> Ints:
        """The leaves' states that matter to outcomes from these inputs.

        Hidden counts are followed far deeper for scoring than a sum over outcomes needs.
        """
        for stage in self.stages:
            inputs = stage.reached(inputs, 2 * depth if self.depth < np.inf else np.inf)
        return np.flatnonzero(inputs)

    def corners(self, name: str, depth: float) -> Floats:
        """Kinks, and the first values past a support, in the states that any input reaches."""
        if not isinstance(leaf := self.leaf(name), Direct):
            return np.empty(0)
        if self.bands:
            return leaf.corners(self.bands.outermost)
        return leaf.corners(self._reached(np.ones(self.size, bool), depth))

    def log_density(self, readings: Readings, relative: bool = False) -> Floats:
        """[inputs, readings]"""
        stages, leaf = list(self.stages), self.leaves[0]
        if stages and len(self.leaves) == 1 and (values := _distinct_values(leaf)) is not None:
            logs = stages.pop().at(locate(values, readings[leaf.names[0]][:, 0]))
        elif self.bands:
            stages.pop()
            logs = self.bands.log_density(readings[leaf.names[0]], relative)
        else:
            logs = leaf.log_density(readings, relative)
            for leaf in self.leaves[1:]:
                logs += leaf.log_density(readings, relative)
        for stage in reversed(stages):
            logs = stage.apply(Logs(logs))
        return logs

    def interpolation(self, n: int) -> Interpolation | None:
        """If it is the quicker way to score an outcome of n readings."""
        found = self._interpolation if n > 1 else None
        return found if found and found.terms(n) < 4 * n * self.breadth else None

    @cached_property
    def _interpolation(self) -> Interpolation | None:
        (name, kind), *others = self.kinds.items()
        if others or kind.length or not kind.continuous or self.is_chained or self.bands:
            return None

        def score(x: Floats) -> Floats:
            blocks = self.in_blocks({name: x[:, None]}, max(64, BLOCK // self.breadth))
            return np.hstack([logs for _, logs in blocks])

        with suppress(Unlistable):
            windows = self.windows(name, np.ones(self.size, bool), 1, limits.DEPTH)
            if isinstance(windows, Windows) and not windows.is_flat:
                cuts = panel_cuts(windows, self.corners(name, limits.DEPTH))
                most = min(_TABLED_TERMS // self.breadth, limits.CHANNEL_CELLS // 4 // self.size)
                return Interpolation.of(score, cuts, min(most, _TABLED_NODES) // NODES)
        return None

    def in_blocks(
        self, readings: Readings, step: int, relative: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        for part in slices(len(readings[self.leaves[0].names[0]]), step):
            yield part, self.log_density({name: x[part] for name, x in readings.items()}, relative)

    @cached_property
    def _rare_events(self) -> list[int]:
        """Those of the hidden values, and then of each leaf."""
        hidden = max((stage.rare_entries for stage in self.stages), default=0)
        return [hidden, *(leaf.rare_events for leaf in self.leaves)]

    @property
    def rare_events(self) -> int:
        return events_among(self._rare_events)

    def draw(
        self, rng: Rng, inputs: Ints, tilted: Mask | None = None, picked: Mapping[str, Ints] = {}
    ) -> tuple[Readings, Floats]:
        """A reading for each input, and how much likelier it is in a tilted draw. `picked` gives
        the places of settings among their values."""
        counts = [0] * (1 + len(self.leaves)) if tilted is None else self._rare_events
        hidden, *shown = shared_out(rng, tilted, counts)
        log_ratio, readings = np.zeros(len(inputs)), dict[str, Values]()
        for place, stage in enumerate(self.stages):
            if picked and place in self.settings:
                name, targets = self.settings[place]
                inputs = targets[inputs, picked[name]]
                continue
            inputs, step = stage.draw(rng.random(len(inputs)), inputs, hidden)
            log_ratio += step
        ratios = [None if hidden is None else np.exp(log_ratio)]
        for leaf, own in zip(self.leaves, shown, strict=True):
            drawn, ratio = leaf.draw(rng, inputs, own)
            readings |= drawn
            ratios.append(ratio)
        return readings, mean_ratio(ratios)

    def extreme(self, rng: Rng, inputs: Ints, high: Floats, depth: float) -> Readings:
        """Readings as `Family.ends` makes them, from hidden values that are picked evenly."""
        for stage in self.stages:
            inputs, _ = stage.draw(rng.random(len(inputs)), inputs, np.ones(len(inputs), bool))
        found = (leaf.extreme(rng, inputs, high, depth) for leaf in self.leaves)
        return {name: x for readings in found for name, x in readings.items()}

    def typical_logs(self, rng: Rng, origin: int, count: int) -> Floats:
        """The log density, in one input, of readings drawn from it."""
        readings, _ = self.draw(rng, np.full(count, origin))
        if leaf := self.only_leaf:
            return np.asarray(leaf.score(readings[leaf.name], 1, False, np.array([origin]))[0])
        first, index = distinct(readings.values(), count)
        blocks = self.in_blocks(
            {n: x[first] for n, x in readings.items()}, 8 * BLOCK // self.breadth
        )
        return np.hstack([logs[origin] for _, logs in blocks])[index]


def _distinct_values(leaf: Leaf) -> Values | None:
    """A plain scalar's value in each state, if it names the state: a look-up then scores it."""
    if isinstance(leaf, Direct) and not leaf.law.is_random and leaf.width == 1:
        values = leaf.frame.spread(leaf.arguments(slice(None))[0])[:, 0]
        if len(np.unique(values)) == len(values):
            return values
    return None
