"""What could make a number wrong without its error showing it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.backend import BLUR_WORTH_SAYING, shallow
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.model.heavy_tails import heavy_tails
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Schedule

_MILD_PRIOR = np.log(1e-4)
_COMBINATIONS = (
    "What the prior of {} rules out depends on a shared variable. Combinations of its entries were "
    "only tried at random: if the prior rules out a rare one, the true result is infinite or 0/0."
)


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
        yield from heavy_tails(self.layout.scenario)
        if (depth := self.depths[BELIEF]) < 700:
            yield shallow(depth)
        if self.layout.scenario.cover != "both" and self._least_prior == -np.inf:
            yield from map(_COMBINATIONS.format, self._patchy())

    def _patchy(self) -> Iterator[str]:
        """The entries whose prior rules some value out in each shared state that was tried."""
        layout, trial = self.layout, self.layout.forms[BELIEF].trial
        for name, law in layout.scenario.worlds[BELIEF].variables.items():
            sources = trial.space.reached(law.names).intersection(layout.random)
            if name in layout.local and not sources.isdisjoint(layout.shared):
                states = (trial.take(slice(n, n + 1)) for n in range(trial.size))
                if all(law.log_weights(state)[0].min() == -np.inf for state in states):
                    yield name

    @cached_property
    def _least_prior(self) -> float:
        """A floor under the log weights of the priors that are not the truth."""
        truth, belief = self.layout.scenario.worlds
        trial, least = self.layout.forms[BELIEF].trial.take(slice(1)), 0.0
        for name, law in belief.variables.items():
            true, text = truth.variables[name], str(law.expression or law.given)
            is_true = law.given is true.given or text == str(true.expression or 0)
            if name in self.layout.needed and not is_true:
                if law.free or not law.names.isdisjoint(belief.variables):
                    return -np.inf
                least = min(least, float(law.log_weights(trial)[0].min()))
        return least

    @property
    def allows_truth(self) -> bool:
        """Surely so if each prior is the truth, or rules nothing out whatever came before it."""
        return self.shares_likelihood and self._least_prior > -np.inf

    @cached_property
    def may_refute(self) -> bool:
        pairs = zip(self._leaves(TRUTH), self._leaves(BELIEF), strict=True)
        return not (self.allows_truth or all(other.allows_all(true) for true, other in pairs))

    @cached_property
    def has_surprises(self) -> bool:
        choices = (choice for side in self.compiled.sides(TRUTH) for choice in side.choices)
        return any(
            not leaf.is_random or leaf.family.is_flat or len(leaf.rare_types)
            for leaf in self._leaves(TRUTH)
        ) or any(choice.rare for choice in choices)

    @property
    def is_wary(self) -> bool:
        """Whether the second world is a wrong inspector's, whom a rare draw may cost dearly."""
        is_mild = self.shares_likelihood and self._least_prior > _MILD_PRIOR
        return not is_mild and self.layout.scenario.cover != "both"

    def blur(self, schedule: Schedule) -> float:
        leaves = (leaf for leaf in self._leaves(TRUTH) if not leaf.family.discrete)
        gaps = [leaf.family.blur(leaf.args) for leaf in leaves]
        blur = float(max([0, *gaps])) * schedule.measurements**0.5
        return blur if blur > BLUR_WORTH_SAYING else 0.0
