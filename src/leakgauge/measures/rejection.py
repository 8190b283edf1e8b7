"""How often a protocol's own rule rejects an item of the first world."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from leakgauge.inference import EXACT, Contribution, Estimate, Kind, Mean, Scored
from leakgauge.model.scenario import TRUTH, Rule
from leakgauge.numerics import Floats, Mask


class Rejection(Mean):
    rule: Rule
    is_smooth = needs_every_value = needs_scores = False

    def __init__(self, rule: Rule, kinds: Mapping[str, Kind], depth: float) -> None:
        self.rule, self.kinds, self.depth = rule, kinds, depth

    def contribution(self, scored: Scored) -> Contribution:
        return self.of_block(scored, are_drawn=False)

    def of_block(self, scored: Scored, are_drawn: bool) -> Contribution:
        """The rule sees only readings that can happen, and draws need no scoring."""
        log_mass = np.zeros(scored.count) if are_drawn else scored.atoms(0, TRUTH).log_likelihood[0]
        return Contribution(log_mass, self.of(scored, log_mass > -np.inf))

    def of(self, scored: Scored, can_happen: Mask) -> Floats:
        """[1, outcomes]: whether it rejects each."""
        rejected = np.zeros((1, scored.count))
        if len(possible := np.flatnonzero(can_happen)):
            means = {
                name: x[possible] if self.kinds[name].length else x[possible, 0]
                for name, x in scored.means().items()
                if name in self.rule.accept.names
            }
            rejected[0, possible] = self.rule.rejects(means, len(possible))
        return rejected


def with_least_error(rate: Estimate, tolerance: float) -> Estimate:
    """If every draw had the same verdict, the other one is rare, not impossible."""
    least = 0 if rate.method == EXACT else min(tolerance, 1 / 2048) ** 2
    return replace(rate, covariance=np.maximum(rate.covariance, least))
