"""Reduce log p(o | s) and log q(o | s) to each outcome's share of the measures.

Each term is averaged over the true posterior p(s | o), not taken at one drawn s. The exact sum
needs that anyway, and it removes most of Monte Carlo's variance.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.score import Scores
from leakgauge.numerics import Array, entropy, finite_or_zero, quiet

TERMS = ("total", "natural", "corrective", "mismatch", "remaining", "entropy_drop")
_FLOOR = -600.0
"""Relative weights are floored here: they add nothing to a sum, and denormals are slow."""


class Posterior:
    """Bayes' rule on a block. `weights / total` is P(s | o), and `logs` are their logarithms."""

    @quiet
    def __init__(self, log_likelihood: Array, log_prior: Array) -> None:
        self.logs = log_likelihood + log_prior[:, None]
        top = self.logs.max(axis=0)
        self.logs -= finite_or_zero(top)
        self.floored = self.logs if self.logs.min() > _FLOOR else np.maximum(self.logs, _FLOOR)
        self.weights = np.exp(self.floored)
        self.total = self.weights.sum(axis=0)
        self.log_total = np.log(self.total)
        self.log_evidence = top + self.log_total

    def mean(self, values: Array) -> Array:
        """The posterior mean of finite values, given as [values] or [values, outcomes]."""
        if values.ndim == 1:
            return values @ self.weights / self.total
        return np.einsum("so,so->o", self.weights, values) / self.total

    def entropy(self) -> Array:
        return self.log_total - self.mean(self.floored)


@quiet
def outcome_terms(
    log_p_given: Array, log_q_given: Array, log_p: Array, log_q: Array, prior_entropy: float
) -> tuple[Array, Array]:
    """log p(o), and the `TERMS` [6, outcomes] in nats."""
    true, believed = Posterior(log_p_given, log_p), Posterior(log_q_given, log_q)
    natural = -true.entropy() - true.mean(finite_or_zero(log_p))
    corrective = true.log_evidence - believed.log_evidence
    surprise = -true.mean(finite_or_zero(log_q))
    if log_p_given is log_q_given:
        total, mismatch = natural + corrective, np.zeros(len(natural))
        remaining = surprise - total
    else:
        logs, refuted = believed.logs, False
        if logs is not believed.floored and logs.min() == -np.inf:
            refuted = (np.isneginf(logs) & (true.logs > -np.inf)).any(axis=0)
            logs = finite_or_zero(logs)
        remaining = np.where(refuted, np.inf, believed.log_total - true.mean(logs))
        total = surprise - remaining
        mismatch = natural + corrective - total
    drop = prior_entropy - believed.entropy()
    terms = np.stack([total, natural, corrective, mismatch, remaining, drop])
    impossible = np.isneginf(believed.log_evidence)
    terms[2:4, impossible] = np.inf
    terms[np.ix_([0, 4, 5], impossible)] = np.nan
    return true.log_evidence, terms


@dataclass(frozen=True)
class Terms:
    """What a block adds to some averages: sum(mass * values) / sum(mass * shares)."""

    log_mass: Array
    values: Array
    shares: Array | None = None


class Question:
    """Something to average over the outcomes."""

    may_skip: ClassVar[bool] = False
    """Whether kernels of negligible posterior mass may be skipped."""
    splits_mass: ClassVar[bool] = False
    """Whether it gives `shares`, which divide each outcome's mass among the averages."""

    def watched(self, size: int) -> Array:
        """The averages that the tolerance applies to."""
        return slice(None)

    def stakes(self, model: Model, mean: Array) -> Array:
        """How far each average would move, if an outcome that was never met came every time."""
        return np.zeros(len(mean))

    def __call__(self, scores: Scores) -> Terms:
        raise NotImplementedError

    def ask(self, scores: Scores, drawn: bool = False) -> Terms:
        """For `drawn` outcomes, `log_mass` only tells the possible from the impossible."""
        parts = [self(piece) for piece in scores.pieces()]
        if len(parts) == 1:
            return parts[0]
        log_mass = np.hstack([part.log_mass for part in parts])
        values = np.hstack([part.values for part in parts])
        shares = [part.shares for part in parts if part.shares is not None]
        return Terms(log_mass, values, np.hstack(shares) if shares else None)


@dataclass(frozen=True)
class Learning(Question):
    """The `TERMS` of each secret in turn.

    `copies` independent items add only their own corrective learning, to it and to the mismatch.
    """

    copies: int = 1
    may_skip = True

    def watched(self, size: int) -> Array:
        return slice(0, size, len(TERMS))

    def stakes(self, model: Model, mean: Array) -> Array:
        """At most, it teaches all that remains to be learnt."""
        remaining = finite_or_zero(mean[TERMS.index("remaining") :: len(TERMS)])
        mismatch = self.copies * (not model.shares_likelihood)
        stakes = np.outer(remaining, [1, 1, self.copies, mismatch, 1, 1])
        for row, secret in zip(stakes, model.secrets, strict=True):
            row[1] = min(row[1], entropy(secret.logs[TRUTH]))
            row[5] = min(row[5], np.log(secret.size))
        return stakes.ravel()

    @quiet
    def __call__(self, scores: Scores) -> Terms:
        found = []
        for secret in scores.model.secrets:
            log_p, log_q = (logs[scores.rows(secret)] for logs in secret.logs)
            log_mass, terms = outcome_terms(
                *scores.both(secret), log_p, log_q, secret.prior_entropy
            )
            if self.copies > 1:
                terms[2:4] += (self.copies - 1) * terms[2]
            found.append(terms)
        return Terms(log_mass, np.vstack(found))


class LearningByValue(Question):
    """E[k | S = s] for each value that the truth allows, in a model with one secret."""

    splits_mass = True

    def stakes(self, model: Model, mean: Array) -> Array:
        log_p, log_q = model.secrets[0].logs
        return finite_or_zero(-log_q[log_p > -np.inf] - mean)

    @quiet
    def __call__(self, scores: Scores) -> Terms:
        (secret,) = scores.model.secrets
        log_p_given, log_q_given = scores.both(secret)
        allowed = secret.logs[TRUTH] > -np.inf
        true = Posterior(log_p_given[allowed], secret.logs[TRUTH][allowed])
        learning = log_q_given[allowed] - Posterior(log_q_given, secret.logs[BELIEF]).log_evidence
        shares = true.weights / true.total
        return Terms(true.log_evidence, np.where(true.logs > -np.inf, shares * learning, 0), shares)
