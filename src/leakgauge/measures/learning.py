"""Eq. 27: total = natural + corrective - mismatch.

    total       = E log q(s | o) / q(s)          what the inspector learns
    natural     = E log p(s | o) / p(s)          the mutual information
    corrective  = E log p(o) / q(o)              how wrong they were about the outcomes
    mismatch    = E log p(o | s) / q(o | s)      how wrong their likelihood is

p is the truth and q the inspector's belief; E is over the truth. Each outcome's term is averaged
over the true posterior p(s | o), which removes most of Monte Carlo's variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from leakgauge.inference import (
    UNSEEN,
    Atoms,
    Contribution,
    Estimate,
    Mean,
    Posterior,
    Scored,
    Secret,
)
from leakgauge.numerics import Floats, Ints, finite_or_zero


class Term(IntEnum):
    """An estimate holds these for each secret in turn."""

    TOTAL = 0
    NATURAL = 1
    CORRECTIVE = 2
    MISMATCH = 3
    REMAINING = 4
    ENTROPY_DROP = 5

    @property
    def field(self) -> str:
        return self.name.lower()

    def places(self, secrets: int) -> Ints:
        return self + len(Term) * np.arange(secrets)


OF_WRONG_BELIEF = [Term.CORRECTIVE, Term.MISMATCH]
NEVER_NEGATIVE = [Term.NATURAL, Term.REMAINING, *OF_WRONG_BELIEF]
_FLOOR, _TRUSTED = -350.0, np.exp(-290.0)
"""Logs are floored, since denormals are slow. A sum that is near the floor is redone in logs."""


def outcome_terms(
    p: Atoms, q: Atoms, prior_entropy: Floats | float, log_widths: Floats | None = None
) -> Contribution:
    """log p(o), and each `Term` [terms, outcomes] in nats."""
    if p.log_likelihood is q.log_likelihood and not q.are_drawn and p.log_prior.ndim == 1:
        widths = 0.0 if log_widths is None else log_widths[q.values]
        if found := _with_one_likelihood(p, q.log_prior, prior_entropy, widths):
            return found
    true, believed = Posterior(p), Posterior(q)
    natural = -true.entropy() - true.mean(finite_or_zero(p.log_prior))
    corrective = true.log_evidence - believed.log_evidence
    surprise = -true.mean(finite_or_zero(q.log_prior))
    if p.log_likelihood is q.log_likelihood:
        total, mismatch = natural + corrective, np.zeros(len(natural))
        remaining = surprise - total
    else:
        remaining = true.cross_entropy(believed)
        total = surprise - remaining
        mismatch = natural + corrective - total
    if q.are_drawn:  # from the true posterior, so they cannot give the entropy of the inspector's
        drop = np.nan * total if q.entropy is None else prior_entropy - q.entropy
    else:
        drop = prior_entropy - believed.entropy()
        drop -= 0 if log_widths is None else believed.mean(log_widths[q.values])
    terms = np.stack([total, natural, corrective, mismatch, remaining, drop])
    if (impossible := np.isneginf(believed.log_evidence)).any():
        terms[:, impossible] = np.nan
        terms[Term.NATURAL] = natural
        terms[OF_WRONG_BELIEF] = np.where(impossible, np.inf, terms[OF_WRONG_BELIEF])
    return Contribution(true.log_evidence, terms)


def _with_one_likelihood(
    p: Atoms, log_q: Floats, prior_entropy: Floats | float, log_widths: Floats | float
) -> Contribution | None:
    """Both posteriors from one exponential. None where a prior all but rules an outcome out."""
    top = p.log_likelihood.max(axis=0)
    logs = p.log_likelihood - finite_or_zero(top)
    np.maximum(logs, _FLOOR, out=logs)
    true, believed = chances = np.exp(np.maximum([p.log_prior, log_q], _FLOOR))
    log_q, likelihood = finite_or_zero(log_q), np.exp(logs)
    sums = np.stack([true, believed, true * log_q, believed * (log_q - log_widths)]) @ likelihood
    if not (evidence := sums[:2]).min() > _TRUSTED:
        return None
    log_evidence, (prior_under_p, prior_under_q) = np.log(evidence), sums[2:] / evidence
    likelihood *= logs
    natural, gain = chances @ likelihood / evidence - log_evidence
    total = natural + (corrective := log_evidence[0] - log_evidence[1])
    remaining, drop = -prior_under_p - total, prior_entropy + gain + prior_under_q
    terms = np.stack([total, natural, corrective, np.zeros(len(total)), remaining, drop])
    return Contribution(top + log_evidence[0], terms)


@dataclass(frozen=True)
class Learning(Mean):
    """`copies` independent items add only their own corrective learning, to it and the mismatch."""

    copies: int = 1
    shares_likelihood: bool = False

    watched = slice(Term.TOTAL, None, len(Term))
    unsettled = slice(Term.REMAINING, None, len(Term))
    needs_every_value = False
    may_skip = adds_up = True

    def contribution(self, scored: Scored) -> Contribution:
        found, count = [outcome_terms(*batch) for batch in scored.batches()], scored.count
        for terms in (each.values for each in found if self.copies > 1):
            terms[OF_WRONG_BELIEF] += (self.copies - 1) * terms[Term.CORRECTIVE]
        by_secret = [each.values.reshape(len(Term), -1, count).swapaxes(0, 1) for each in found]
        return Contribution(found[-1].log_mass[:count], np.vstack(by_secret).reshape(-1, count))

    def of_scatter(self, nats: float) -> Floats:
        return np.where(np.isin(list(Term), OF_WRONG_BELIEF), self.copies * nats, 0.0)

    def least_error(self, secrets: Sequence[Secret], estimate: Estimate) -> Floats:
        most = np.repeat([max(secret.at_stake, 1) for secret in secrets], len(Term))
        least = super().least_error(secrets, estimate)
        return np.asarray(np.minimum(least, UNSEEN * self.copies * most))

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        """At most, it teaches all that remains to be learnt."""
        remaining = finite_or_zero(mean[Term.REMAINING.places(len(secrets))])
        stakes = np.outer(remaining, np.ones(len(Term)))
        stakes[:, OF_WRONG_BELIEF] *= [self.copies, self.copies * (not self.shares_likelihood)]
        for row, secret in zip(stakes, secrets, strict=True):
            row[Term.NATURAL] = min(row[Term.NATURAL], secret.true_entropy)
            row[Term.ENTROPY_DROP] = min(row[Term.ENTROPY_DROP], secret.log_size)
        return stakes.ravel()
