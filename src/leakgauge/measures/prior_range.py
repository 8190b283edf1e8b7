"""The least and the most total, when a share of the inspector's prior may be anything."""

from typing import NamedTuple

import numpy as np

from leakgauge.measures.channel import Channel, chances_of, in_cache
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
    fit, best_fit, fits = 0.0, 0.0, np.zeros(len(candidates))
    rows, masses, refuted = list[Floats](), list[Floats](), 0.0
    for part in in_cache(channel.true):
        joint = channel.true[:, part] + log_p[:, None]
        log_mass = logsumexp(joint)
        seen = log_mass > -np.inf
        joint, mass = joint.compress(seen, axis=1), np.exp(log_mass[seen])
        ratios = channel.believed[:, part].compress(seen, axis=1) - log_mass[seen]
        if (np.isneginf(ratios) & (joint > -np.inf)).any():
            refuted += np.nan if np.isneginf(ratios.max(axis=0)).any() else -np.inf
        fit += float((np.exp(joint) * finite_or_zero(ratios)).sum())
        kept = np.log1p(-doubt) + logsumexp(ratios + log_q[:, None])
        mixed = np.logaddexp(kept, np.log(doubt) + ratios[candidates])
        fits += np.where(np.isneginf(mixed).any(axis=1), -np.inf, finite_or_zero(mixed) @ mass)
        top, heavy = mixed.max(axis=0), mass > 1e-22
        best_fit += top @ mass
        rows.append(chances_of(mixed.compress(heavy, axis=1) - top[heavy]))
        masses.append(mass[heavy])
    if refuted:
        return PriorRange(refuted, 0.0, refuted, None)
    totals = fit - fits
    best = np.argmax(totals >= totals.max() - 1e-12)
    value, gap = maximise(_BestMixture(np.hstack(rows), np.hstack(masses)))
    return PriorRange(fit - best_fit - value, gap, float(totals[best]), int(candidates[best]))
