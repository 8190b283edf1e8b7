"""E[log q(s | o) / q(s) | S = s]: the total for each value that the truth allows."""

from collections.abc import Sequence

import numpy as np

from leakgauge.inference import Atoms, Contribution, Mean, Posterior, Scored, Secret
from leakgauge.numerics import Floats, finite_or_zero


class LearningByValue(Mean):
    """Of the first secret."""

    splits_mass = True
    may_steer = False  # each value would have too few runs to give its error

    def contribution(self, scored: Scored) -> Contribution:
        p, q = scored.both(0)
        allowed = p.log_prior > -np.inf
        true = Posterior(Atoms(p.values[allowed], p.log_prior[allowed], p.log_likelihood[allowed]))
        learning = q.log_likelihood[allowed] - Posterior(q).log_evidence
        shares = true.weights / true.total
        values = np.where(true.logs > -np.inf, shares * learning, 0)
        return Contribution(true.log_evidence, values, shares)

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        log_p, log_q = secrets[0].logs
        return finite_or_zero(-log_q[log_p > -np.inf] - mean)
