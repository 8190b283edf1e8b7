"""The least and the most total, when a share of the inspector's prior may be anything."""

from typing import NamedTuple

import numpy as np

from leakgauge.measures.channel import Channel, chances_of
from leakgauge.measures.simplex import Problem, maximise
from leakgauge.numerics import Floats, Ints, finite_or_zero, logsumexp


class PriorRange(NamedTuple):
    least: float
    gap: float
    """How much lower the least may be."""
    most: float
    most_at: int | None
    """The value that the share in doubt goes to, for the most."""


class _BestMixture(Problem):
    """The mean log-likelihood of a mixture of the rows. `weights` are the outcomes' chances."""

    def parts(self, r: Floats) -> tuple[float, Floats, Floats]:
        mixed = self.mixed(r)
        ratio = self.weights / mixed
        return float(self.weights @ np.log(mixed)), self.rows @ ratio, ratio / mixed

    def boost(self, gradient: Floats) -> Floats:
        return gradient  # expectation-maximisation


def prior_range(
    channel: Channel, log_p: Floats, log_q: Floats, doubt: float, candidates: Ints
) -> PriorRange:
    """The total is convex in the prior, so it is most where one candidate gets all of the doubt."""
    joint = channel.true + log_p[:, None]
    log_mass = logsumexp(joint)
    seen = log_mass > -np.inf
    joint, mass = joint[:, seen], np.exp(log_mass[seen])
    ratios = channel.believed[:, seen] - log_mass[seen]
    if np.isneginf(ratios[joint > -np.inf]).any():
        refuted = np.nan if np.isneginf(ratios.max(axis=0)).any() else -np.inf
        return PriorRange(refuted, 0.0, refuted, None)
    fit = float((np.exp(joint) * finite_or_zero(ratios)).sum())
    kept = np.log1p(-doubt) + logsumexp(ratios + log_q[:, None])
    mixed = np.logaddexp(kept, np.log(doubt) + ratios[candidates])
    totals = np.where(np.isneginf(mixed).any(axis=1), np.inf, fit - finite_or_zero(mixed) @ mass)
    best = np.argmax(totals >= totals.max() - 1e-12)
    top, heavy = mixed.max(axis=0), mass > 1e-22
    value, gap = maximise(_BestMixture(chances_of(mixed[:, heavy] - top[heavy]), mass[heavy]))
    return PriorRange(fit - top @ mass - value, gap, float(totals[best]), int(candidates[best]))
