"""How closely the inspector guesses continuous secrets that are one number each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from leakgauge.inference import ContinuousSecret, Contribution, Mean, Posterior, Scored, Secret
from leakgauge.measures.decisions import Decisions
from leakgauge.measures.windows import chance_from_draws, chance_on_nodes
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, finite_or_zero

_DRAWS = 2**13
_HEAVY = 0.06
"""A share of a moment that no Normal or exponential has in the outer thousandth of its mass."""
_FAR = 1e-9
"""A tail's probability. Nodes reach about a thousand times further."""


class Nearness(IntEnum):
    """An estimate holds these for each secret in turn. Squared errors are over its scale."""

    CHANCE = 0
    SQUARED_ERROR = 1
    CHANCE_BIAS = 2
    """This and the next bound what is lost with the nodes' spacing and their ends, or else by
    deciding from draws: then they are the change with only a quarter of those."""
    SQUARED_ERROR_BIAS = 3
    BELOW = 4
    """As in `Skill`."""
    LEAST_CHANCE = 5
    """This and the next: over the windows that the draws cannot tell from the best."""
    MOST_CHANCE = 6


class Number(NamedTuple):
    """The secret at a `place`."""

    place: int
    scale: float
    heaviness: float
    """Above 1, its tails may matter to a squared error beyond the reach of nodes and draws."""

    @staticmethod
    def of(place: int, secret: Secret) -> "Number":
        assert isinstance(secret, ContinuousSecret)
        true, believed = (secret.drawn(role, _DRAWS)[:, 0] for role in (TRUTH, BELIEF))
        low, middle, high = np.quantile(believed, [0.25, 0.5, 0.75])
        scale = 2 * np.median((true - middle) ** 2) + (high - low) ** 2 / 32
        heaviness = max(_outer_share(true, 2), 2.5 * _outer_share(believed, 1)) / _HEAVY
        return Number(place, float(scale), heaviness)


def _outer_share(draws: Floats, power: int) -> float:
    sizes = np.sort(np.abs(draws - np.median(draws))) ** power
    return float(finite_or_zero(sizes[-len(sizes) // 1000 :].sum() / sizes.sum()))


@dataclass(eq=False)
class Closeness(Mean):
    numbers: Sequence[Number]
    within: float | None
    tolerance: float

    needs_every_value = False
    unsettled = slice(Nearness.BELOW, None, len(Nearness))

    def __post_init__(self) -> None:
        self.watched = np.delete(np.arange(len(Nearness) * len(self.numbers)), self.unsettled)
        self.posterior_draws = 256 if self.tolerance > 0.002 else 2048
        if self.within is not None:  # the best window is far noisier than a mean
            self.posterior_draws *= 2
            self.jumps, self.is_smooth, self.accuracy = True, False, min(self.tolerance, 0.005) / 25

    def allowances(self, mean: Floats) -> Floats:
        """Heavy tails would keep a squared error from ever settling."""
        each = [
            [1, 4 * max(x.heaviness, 1) ** 2, 1, np.inf, 4, np.inf, np.inf] for x in self.numbers
        ]
        return np.asarray(np.fmax(np.abs(mean), 1) * np.ravel(each))

    def contribution(self, scored: Scored) -> Contribution:
        is_on_nodes = scored.secrets[self.numbers[0].place].is_listed
        way = self._on_nodes if is_on_nodes else self._from_draws
        found = [way(scored, number) for number in self.numbers]
        for each, number in zip(found, self.numbers, strict=True):
            each.values[[Nearness.SQUARED_ERROR, Nearness.SQUARED_ERROR_BIAS]] /= number.scale
        return Contribution(found[0].log_mass, np.vstack([each.values for each in found]))

    def _on_nodes(self, scored: Scored, number: Number) -> Contribution:
        secret, found = scored.secrets[number.place], np.zeros((len(Nearness), scored.count))
        nodes = secret.numbers
        assert nodes is not None
        assert secret.log_widths is not None
        true, believed = map(Posterior, scored.both(number.place))
        squares = found[Nearness.SQUARED_ERROR] = Decisions(true, believed, 0).squared_error(nodes)
        for order in (slice(None), slice(None, None, -1)) if number.heaviness > 1 else ():
            kept = 1.0 * (np.exp(secret.logs)[:, order].cumsum(axis=1).max(axis=0) > _FAR)[order]
            gaps = nodes[:, None] - believed.mean(nodes * kept) / believed.mean(kept)
            trimmed = true.mean(kept[:, None] * gaps**2)
            found[Nearness.SQUARED_ERROR_BIAS] += np.abs(squares - finite_or_zero(trimmed))
        if self.within is not None:
            chances = chance_on_nodes(true, believed, nodes, secret.log_widths, self.within)
            found[[Nearness.CHANCE, Nearness.CHANCE_BIAS, Nearness.BELOW]] = chances
        found[:, np.isneginf(believed.log_evidence)] = np.nan
        return Contribution(true.log_evidence, found)

    def _from_draws(self, scored: Scored, number: Number) -> Contribution:
        count, found = self.posterior_draws, np.zeros((len(Nearness), scored.count))
        true, believed = (
            scored.posterior_draws(number.place, role, count)[..., 0] for role in (TRUTH, BELIEF)
        )
        few = believed[:, : count // 4]
        whole, rough = (((true.T - x.mean(axis=1)) ** 2).mean(axis=0) for x in (believed, few))
        found[[Nearness.SQUARED_ERROR, Nearness.SQUARED_ERROR_BIAS]] = whole, (whole - rough) / 2
        if self.within is not None:
            chance, *ends = chance_from_draws(true, believed, self.within)
            found[Nearness.CHANCE], found[Nearness.LEAST_CHANCE :] = chance, ends
            found[Nearness.CHANCE_BIAS] = chance - chance_from_draws(true, few, self.within)[0]
        found[:, np.isnan(whole)] = np.nan
        return Contribution(np.zeros(scored.count), found)
