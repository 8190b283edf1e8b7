"""Measures that are means over the truth's outcomes, and their running sums."""

import operator
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from leakgauge.inference.estimate import MONTE_CARLO, UNSEEN, Estimate, Refusal, products
from leakgauge.inference.measure import Measure, Weights
from leakgauge.inference.pairs import allowance, pair_differences, run_sums
from leakgauge.inference.scored import Scored, Secret
from leakgauge.numerics import Floats, finite_or_zero


@dataclass(frozen=True)
class Contribution:
    """What a block adds to some means: sum(mass * values) / sum(mass * shares)."""

    log_mass: Floats
    values: Floats
    shares: Floats | None = None


@dataclass(frozen=True, eq=False)
class Tally:
    """Weighted sums of values and shares. Infinities are summed apart, whatever their weight.

    For draws, `spread` holds the products of the differences within each stratum's pair of draws.
    For steered ones, `of_runs` holds their `run_sums`.
    """

    values: Floats
    shares: Floats
    infinite: Floats
    spread: Floats
    of_runs: Floats | float = 0.0

    @staticmethod
    def of(block: Contribution, weights: Floats, drawn: Weights | None = None) -> "Tally":
        values, infinite, spread = block.values, np.zeros(len(block.values)), np.zeros(3)
        if not np.isfinite(values).all():
            possible = block.log_mass > -np.inf
            infinite = np.where(np.isfinite(values), 0, values)[:, possible].sum(axis=1)
            values = finite_or_zero(values)
        values = values * weights
        shares = weights[None] if block.shares is None else block.shares * weights
        if drawn and (drawn.of_tilts != 1).any():
            values, shares = (_rebalanced(x, drawn) for x in (values, shares))
        shares = np.broadcast_to(shares, values.shape)
        sums, masses, of_runs = values.sum(axis=1), shares.sum(axis=1), np.zeros(1)
        if drawn:
            dv, ds = (pair_differences(x, drawn.twins, drawn.run) for x in (values, shares))
            spread = np.array([products(dv, dv), products(dv, ds), products(ds, ds)])
        if drawn and drawn.run > 1:
            centred = values - finite_or_zero(sums / masses)[:, None] * shares
            of_runs = run_sums(centred, drawn.twins, drawn.run)
        return Tally(sums, masses, infinite, spread, of_runs)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def mean(self) -> Floats:
        return self.values / self.shares + self.infinite

    def covariance(self) -> Floats:
        """That of the mean, which is a ratio, by the delta method."""
        mean, (vv, vs, ss) = finite_or_zero(self.mean), self.spread
        if vv.ndim == 1:
            covariance, scale = vv - 2 * vs * mean + ss * mean**2, self.shares**2
        else:
            covariance = vv - vs * mean - (vs * mean).T + ss * np.outer(mean, mean)
            scale = np.outer(self.shares, self.shares)
        covariance = np.where(np.abs(covariance) > 1e-13 * np.abs(vv), covariance, 0)
        return finite_or_zero(covariance / scale)


def _rebalanced(values: Floats, drawn: Weights) -> Floats:
    """Values [means, outcomes] times the tilts' weights, with the weights' own noise taken out.

    A weight's mean is 1, so what it lacks of 1 can go to any value that does not depend on its own
    draw. That of the strata before it is close, and keeps the gain from stratifying. Where a state
    begins it is that of the strata after it: a step between states is noise that no pair shows.
    """
    weights, stratum = drawn.of_tilts, 2 * drawn.twins
    weighted, places = values * weights, np.arange(len(weights) // stratum)
    if len(places) < 4:
        return weighted
    states, last = drawn.states[::stratum], drawn.states[stratum - 1 :: stratum]
    looks_ahead = places < 2
    looks_ahead[2:-2] = (states[:-4] != states[2:-2]) & (states[2:-2] == last[4:])
    near = np.where(looks_ahead, [places + 1, places + 2], [places - 1, places - 2])
    sums = weighted.reshape(len(values), -1, stratum).sum(axis=2)[:, near].sum(axis=1)
    totals = weights.reshape(-1, stratum).sum(axis=1)[near].sum(axis=0)
    nearby = np.repeat(sums / np.maximum(totals, 0.5), stratum, axis=1)
    return np.asarray(weighted + (1 - weights) * nearby)


class Mean(Measure[Tally, Estimate]):
    """A subclass says what each outcome contributes."""

    may_steer = True
    splits_mass = False
    """Whether it gives `shares`, which divide each outcome's mass among the means."""

    @abstractmethod
    def contribution(self, scored: Scored) -> Contribution: ...

    def of_scatter(self, nats: float) -> Floats:
        """What `Backend.scatter` adds to the numbers of one secret."""
        return np.zeros(1)

    def of_block(self, scored: Scored, are_drawn: bool) -> Contribution:
        """For drawn outcomes, `log_mass` need only tell the possible from the impossible."""
        parts = list(map(self.contribution, scored.pieces()))
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Contribution(*(np.hstack(column) for column in columns if column[0] is not None))

    def listed(self, scored: Scored, log_weights: Floats) -> Tally:
        block = self.of_block(scored, are_drawn=False)
        return Tally.of(block, np.exp(block.log_mass + log_weights))

    def drawn(self, scored: Scored, weights: Weights) -> Tally:
        return Tally.of(self.of_block(scored, are_drawn=True), weights.of_strata, weights)

    def joined(self, parts: Iterable[Tally]) -> Tally:
        return reduce(operator.add, parts)

    def summed(self, whole: Tally) -> Estimate | Refusal:
        mass = whole.shares.sum() if self.splits_mass else whole.shares[0]
        if abs(mass - 1) > 1e-5:
            return Refusal.of_mass(mass)
        return Estimate.exact(whole.mean)

    def sampled(self, wholes: Sequence[Tally], draws: int, run: int) -> Estimate:
        estimate = Estimate(wholes[0].mean, wholes[0].covariance(), MONTE_CARLO)
        # Even if all draws agree, the next may not: its effect is taken to be the mean, up to 1.
        unseen = np.minimum(np.abs(estimate.mean), 1) / draws
        if run == 1:
            return estimate.widened(unseen)
        of_runs = wholes[0].of_runs / wholes[0].shares ** [[2], [4], [4]]
        return estimate.widened(np.sqrt(allowance(estimate.stderr**2, of_runs, unseen**2)))

    def least_error(self, secrets: Sequence[Secret], estimate: Estimate) -> Floats:
        size = np.abs(finite_or_zero(estimate.mean))
        varies = size + estimate.stderr > 1e-11  # the others are 0 by construction
        varies[self.watched] = True
        effects: Floats = np.maximum(self.stakes(secrets, estimate.mean) + size, 1) * varies
        return UNSEEN * effects * (len(size) if self.splits_mass else 1)
