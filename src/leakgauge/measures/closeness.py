"""How closely the inspector guesses continuous secrets that are one number each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from leakgauge.inference import Contribution, Mean, Posterior, Scored
from leakgauge.measures.decisions import Decisions
from leakgauge.measures.windows import chance_from_draws, chance_on_nodes
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats


class Nearness(IntEnum):
    """An estimate holds these for each secret in turn. Squared errors are over its scale."""

    CHANCE = 0
    SQUARED_ERROR = 1
    CHANCE_BIAS = 2
    """This and the next: the change if they decide from a quarter of the posterior's draws, which
    bounds what they lose by having only draws."""
    SQUARED_ERROR_BIAS = 3


@dataclass(eq=False)
class Closeness(Mean):
    places: Sequence[int]
    scales: Sequence[float]
    within: float | None
    tolerance: float

    needs_every_value = False

    def __post_init__(self) -> None:
        self.posterior_draws = 256 if self.tolerance > 0.002 else 2048
        if self.within is not None:  # the best window is far noisier than a mean
            self.posterior_draws *= 2
            self.jumps, self.is_smooth, self.accuracy = True, False, min(self.tolerance, 0.005) / 25

    def allowances(self, mean: Floats) -> Floats:
        return np.asarray(np.fmax(np.abs(mean), 1) * np.resize([1, 4, np.inf, np.inf], len(mean)))

    def contribution(self, scored: Scored) -> Contribution:
        way = self._on_nodes if scored.secrets[self.places[0]].is_listed else self._from_draws
        found = [way(scored, place) for place in self.places]
        for each, scale in zip(found, self.scales, strict=True):
            each.values[[Nearness.SQUARED_ERROR, Nearness.SQUARED_ERROR_BIAS]] /= scale
        return Contribution(found[0].log_mass, np.vstack([each.values for each in found]))

    def _on_nodes(self, scored: Scored, place: int) -> Contribution:
        secret, found = scored.secrets[place], np.zeros((len(Nearness), scored.count))
        assert secret.numbers is not None
        assert secret.log_widths is not None
        true, believed = map(Posterior, scored.both(place))
        found[Nearness.SQUARED_ERROR] = Decisions(true, believed, 0).squared_error(secret.numbers)
        if self.within is not None:
            nodes = secret.numbers, secret.log_widths
            found[Nearness.CHANCE] = chance_on_nodes(true, believed, *nodes, self.within)
        found[:, np.isneginf(believed.log_evidence)] = np.nan
        return Contribution(true.log_evidence, found)

    def _from_draws(self, scored: Scored, place: int) -> Contribution:
        count = self.posterior_draws
        true, believed = (scored.posterior_draws(place, role, count) for role in (TRUTH, BELIEF))
        whole, few = (self._of(true[..., 0], believed[:, :n, 0]) for n in (count, count // 4))
        return Contribution(np.zeros(scored.count), np.vstack([whole, whole - few]))

    def _of(self, true: Floats, believed: Floats) -> Floats:
        squares = np.square(true - believed.mean(axis=1, keepdims=True)).mean(axis=1)
        chance = 0 if self.within is None else chance_from_draws(true, believed, self.within)
        return np.array([chance + 0 * squares, squares])
