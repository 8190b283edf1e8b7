"""Draw blocks of outcomes, and keep the inner integrals' checks beside a measure's own sums."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from leakgauge.inference.continuous.care import Care
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.controls import Moments, noise_controls
from leakgauge.inference.continuous.integrals import Done, Integrals, Key, OwnSecret
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.scores import Scores
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.mean import Mean, Tally
from leakgauge.inference.measure import Answer, Measure, Weights
from leakgauge.inference.monte_carlo import Sampler
from leakgauge.inference.scored import Scored, Secret
from leakgauge.model.scenario import TRUTH, Role, Schedule
from leakgauge.numerics import BLOCK, Floats
from leakgauge.parallel.streams import Seed, generator

FEWEST = 256
"""Outcomes, for which the cap on work must leave room."""


@dataclass
class ContinuousSampler(Sampler):
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    schedule: Schedule
    favoured: Floats | None
    """The log of how much more each value of the one secret counts than in truth."""
    notes: Sequence[str]
    role: Role = TRUTH
    cares: dict[Key, Care] = field(default_factory=dict)
    terms: float = 1

    def __post_init__(self) -> None:
        numbers = self.compiled.drawers[self.role].numbers(self.schedule)
        most = min(8 * BLOCK / numbers, 4e7 / self.terms, 512)
        self.block, self.held = 2 ** int(math.log2(max(most, 2))), 16 * BLOCK
        self.first_round = 1024 if self.terms < 1e5 else 512 if self.terms < 1e6 else FEWEST
        self.first_round *= 1 if self.favoured is None else 8  # for the rare values

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scores, Weights]:
        rng, count = generator(*seed, block.start), block.stop - block.start
        drawer = self.compiled.drawers[self.role]
        cases, weights, controls = drawer.drawn(self.schedule, count, rng, is_tilted=True)
        integrals = Integrals(self.compiled, self.secrets, cases, self.cares, rng)
        if self.favoured is not None and isinstance(secret := self.secrets[0], ListedSecret):
            weights = weights * np.exp(self.favoured)[secret.places(integrals.first_item())]
        return Scores(integrals, controls), Weights(
            np.zeros(count, int), weights, np.ones(count), 1
        )

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        return iter(self.notes)


@dataclass(frozen=True, eq=False)
class Checks:
    """The integrals that were done, with the weighted sums of their checks."""

    weight: float = 0.0
    sums: dict[Key, Done] = field(default_factory=dict)

    @staticmethod
    def of(scores: Scores, weights: Floats) -> "Checks":
        done = scores.integrals.done.items()
        return Checks(weights.sum(), {k: x._replace(checks=weights @ x.checks) for k, x in done})

    def __add__(self, other: "Checks") -> "Checks":
        both = {
            k: x._replace(checks=x.checks + other.sums[k].checks)
            for k, x in self.sums.items()
            if k in other.sums
        }
        return Checks(self.weight + other.weight, self.sums | other.sums | both)

    @property
    def means(self) -> dict[Key, Floats]:
        return {key: done.checks / self.weight for key, done in self.sums.items()}


class _Part(NamedTuple):
    own: Any
    checks: Checks
    moments: Moments | None = None


class Checked(Measure[_Part, Answer]):
    """A measure that keeps the `checks` of its last answer, and has control variates."""

    def __init__(self, measure: Measure[Any, Answer]) -> None:
        self.measure, self.checks = measure, Checks()
        self.drawn_from, self.watched = measure.drawn_from, measure.watched
        self.most_draws = measure.most_draws

    def listed(self, scored: Scored, log_weights: Floats) -> _Part:
        return _Part(self.measure.listed(scored, log_weights), Checks())

    def summed(self, whole: _Part) -> Answer | Refusal:
        return self.measure.summed(whole.own)

    def drawn(self, scored: Scored, weights: Weights) -> _Part:
        assert isinstance(scored, Scores)
        assert scored.controls is not None
        shares = weights.of_strata
        if not (isinstance(self.measure, Mean) and self.measure.adds_up):
            return _Part(self.measure.drawn(scored, weights), Checks.of(scored, shares))
        block = self.measure.of_block(scored, are_drawn=True)
        tally = Tally.of(replace(block, log_mass=np.log(shares)), shares, weights)
        controls = np.vstack([scored.controls.T, *noise_controls(scored.integrals)])
        return _Part(tally, Checks.of(scored, shares), Moments.of(block.values, controls, shares))

    def joined(self, parts: Iterable[_Part]) -> _Part:
        own, checks, moments = zip(*parts, strict=True)
        total = None if moments[0] is None else sum(moments[1:], moments[0])
        return _Part(self.measure.joined(own), sum(checks, Checks()), total)

    def sampled(self, wholes: Sequence[_Part], draws: int, run: int) -> Answer:
        self.checks = sum((whole.checks for whole in wholes), Checks())
        found = self.measure.sampled([whole.own for whole in wholes], draws, run)
        if (moments := wholes[0].moments) is None:
            return found
        mean, covariance = moments.controlled()
        mean = np.where(np.isfinite(found.mean), mean, found.mean)
        found = replace(found, mean=mean, covariance=covariance)
        return found.widened(np.minimum(np.abs(mean), 1) / draws)  # as for any `Mean`

    def allowances(self, mean: Floats) -> Floats:
        return self.measure.allowances(mean)

    def least_error(self, secrets: Sequence[Secret], estimate: Answer) -> Floats:
        return self.measure.least_error(secrets, estimate)
