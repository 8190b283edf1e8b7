"""The chance of guessing the secret in one try, over that chance under the prior alone.

Min-entropy leakage is its logarithm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.inference import Contribution, Mean, Scored, Secret
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import Floats, logsumexp


@dataclass(frozen=True, eq=False)
class BestGuess(Mean):
    log_prior: Floats

    is_smooth = False
    may_pool = may_skip = True

    def contribution(self, scored: Scored) -> Contribution:
        true = scored.atoms(0, TRUTH)
        log_mass = logsumexp(true.log_likelihood + true.log_prior[:, None])
        after = (true.log_likelihood + self.log_prior[true.values, None]).max(axis=0)
        return Contribution(log_mass, np.exp(after - self._before(scored.secrets) - log_mass)[None])

    def _before(self, secrets: Sequence[Secret]) -> float:
        return float(self.log_prior[secrets[0].logs[TRUTH] > -np.inf].max())

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        return np.asarray(np.maximum(np.exp(-self._before(secrets)) - mean, 0))
