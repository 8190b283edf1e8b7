"""What could make a number wrong without its error showing it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.backend import BLUR_WORTH_SAYING, shallow
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Schedule


@dataclass
class Safeguards:
    layout: Layout
    compiled: Compiled

    def _leaves(self, role: Role) -> list[Leaf]:
        return [leaf for side in self.compiled.sides(role) for leaf in side.leaves]

    @property
    def shares_likelihood(self) -> bool:
        return len(self.layout.scenario.by_likelihood) == 1

    @property
    def depths(self) -> tuple[float, ...]:
        sides, shared = self.compiled.sides, self.compiled.shared
        return tuple(min([shared[r].depth, *(x.readout.depth for x in sides(r))]) for r in Role)

    def caveats(self) -> Iterator[str]:
        if (depth := self.depths[BELIEF]) < 700:
            yield shallow(depth)

    @cached_property
    def allows_truth(self) -> bool:
        """Surely so if each prior is the truth, or rules nothing out whatever came before it."""
        truth, belief = self.layout.scenario.worlds
        trial = self.layout.forms[BELIEF].trial.take(slice(1))
        return self.shares_likelihood and all(
            law.given is truth.variables[name].given
            or str(law.expression or law.given) == str(truth.variables[name].expression or 0)
            or (
                law.names.isdisjoint(belief.variables) and law.log_weights(trial)[0].min() > -np.inf
            )
            for name, law in belief.variables.items()
            if name in self.layout.needed
        )

    @cached_property
    def may_refute(self) -> bool:
        pairs = zip(self._leaves(TRUTH), self._leaves(BELIEF), strict=True)
        return not (self.allows_truth or all(other.allows_all(true) for true, other in pairs))

    @cached_property
    def has_surprises(self) -> bool:
        return any(not leaf.is_random or leaf.rare_types for leaf in self._leaves(TRUTH))

    @property
    def is_wary(self) -> bool:
        """Whether the second world is a wrong inspector's, whom a rare draw may cost dearly."""
        return not self.allows_truth and self.layout.scenario.cover != "both"

    def blur(self, schedule: Schedule) -> float:
        leaves = (leaf for leaf in self._leaves(TRUTH) if not leaf.family.discrete)
        gaps = [(np.spacing(np.abs(leaf.args[0])) / leaf.args[1]).max() for leaf in leaves]
        blur = float(max([0, *gaps])) * schedule.measurements**0.5
        return blur if blur > BLUR_WORTH_SAYING else 0.0
