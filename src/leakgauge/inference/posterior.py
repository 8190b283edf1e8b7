"""Bayes' rule, on a block of outcomes."""

from dataclasses import dataclass

import numpy as np

from leakgauge.numerics import Floats, Ints, finite_or_zero

_FLOOR = -600.0
"""Relative weights are floored here: they add nothing to a sum, and denormals are slow."""


@dataclass(frozen=True, eq=False)
class Atoms:
    """The values of a secret that stand for it in a block, with their chances in one world.

    Either they are all the values that matter, the same for each outcome. Or they are drawn from
    each outcome's true posterior: then `values` and `log_prior` are [atoms, outcomes], and
    `log_evidence` is given, since they do not add up to it.
    """

    values: Ints
    log_prior: Floats
    log_likelihood: Floats
    """[atoms, outcomes]. It may be shared, as by two worlds that agree on it: do not write."""
    log_evidence: Floats | None = None
    entropy: Floats | None = None
    """That of the whole posterior, for drawn atoms, where it is known."""

    @property
    def are_drawn(self) -> bool:
        return self.log_evidence is not None


class Posterior:
    """`logs - log_total` is log P(s | o). `weights / total` is each atom's share in a mean."""

    def __init__(self, atoms: Atoms) -> None:
        self.logs = atoms.log_likelihood + atoms.log_prior.reshape(len(atoms.values), -1)
        if atoms.log_evidence is None:
            top = self.logs.max(axis=0)
            self.logs -= finite_or_zero(top)
            self.floored = self.logs if self.logs.min() > _FLOOR else np.maximum(self.logs, _FLOOR)
            self.weights: Floats = np.exp(self.floored)
            self.total: Floats = self.weights.sum(axis=0)
            self.log_total: Floats = np.log(self.total)
            self.log_evidence: Floats = top + self.log_total
        else:
            self.floored, self.weights = finite_or_zero(self.logs), np.ones(self.logs.shape)
            self.total = self.weights.sum(axis=0)
            self.log_total = self.log_evidence = atoms.log_evidence

    def mean(self, values: Floats) -> Floats:
        """The posterior mean of finite values, given as [atoms] or [atoms, outcomes]."""
        if values.ndim == 1:
            return values @ self.weights / self.total
        return np.asarray(np.divide(np.einsum("so,so->o", self.weights, values), self.total))

    def entropy(self) -> Floats:
        return self.log_total - self.mean(self.floored)

    def cross_entropy(self, other: "Posterior") -> Floats:
        """The mean of -log P(s | o) in the other world: inf if it refutes a value allowed here."""
        if other.logs is other.floored or other.logs.min() > -np.inf:
            return other.log_total - self.mean(other.logs)
        refuted = (np.isneginf(other.logs) & (self.logs > -np.inf)).any(axis=0)
        return np.where(refuted, np.inf, other.log_total - self.mean(finite_or_zero(other.logs)))
