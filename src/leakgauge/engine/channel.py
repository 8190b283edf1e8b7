"""One measurement, in one world: from the item's state to a group of revealed names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator

from leakgauge.engine.direct import Direct
from leakgauge.engine.indirect import Dependent, Readings, Simulated
from leakgauge.engine.mixture import Logs, Mixture
from leakgauge.engine.tilting import events_among, mean_ratio, shared_out
from leakgauge.numerics import BLOCK, Array, locate, slices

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
    """Hidden outputs were followed down to probabilities of exp(-depth)."""
    hidden_blur: float = 0.0

    @property
    def blur(self) -> float:
        """The largest gap between floating-point numbers near a reading, over its noise."""
        return max(self.hidden_blur, *(leaf.blur for leaf in self.leaves))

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

    @cached_property
    def _rare_events(self) -> list[int]:
        """Those of the hidden values, and then of each leaf."""
        hidden = max((stage.rare_entries for stage in self.stages), default=0)
        return [hidden, *(leaf.rare_events for leaf in self.leaves)]

    @property
    def rare_events(self) -> int:
        return events_among(self._rare_events)

    def draw(
        self, rng: Generator, units: Array, tilted: Array | None = None
    ) -> tuple[Readings, Array]:
        """A reading for each unit, and how much likelier it is in a tilted draw."""
        counts = [0] * (1 + len(self.leaves)) if tilted is None else self._rare_events
        hidden, *shown = shared_out(rng, tilted, counts)
        log_ratio, readings = np.zeros(len(units)), dict[str, Array]()
        for stage in self.stages:
            units, step = stage.draw(rng.random(len(units)), units, hidden)
            log_ratio += step
        ratios = [None if hidden is None else np.exp(log_ratio)]
        for leaf, own in zip(self.leaves, shown, strict=True):
            drawn, ratio = leaf.draw(rng, units, own)
            readings |= drawn
            ratios.append(ratio)
        return readings, mean_ratio(ratios)

    def extreme(self, rng: Generator, units: Array, high: Array, depth: float) -> Readings:
        """Readings as `Family.ends` makes them, from hidden values that are picked evenly."""
        for stage in self.stages:
            units, _ = stage.draw(rng.random(len(units)), units, np.ones(len(units), bool))
        found = (leaf.extreme(rng, units, high, depth) for leaf in self.leaves)
        return {name: x for readings in found for name, x in readings.items()}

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
