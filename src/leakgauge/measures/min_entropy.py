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
    may_pool = True

    def contribution(self, scored: Scored) -> Contribution:
        true = scored.atoms(0, TRUTH)
        log_mass = logsumexp(true.log_likelihood + true.log_prior[:, None])
        after = (true.log_likelihood + self.log_prior[:, None]).max(axis=0)
        before = self.log_prior[true.log_prior > -np.inf].max()
        return Contribution(log_mass, np.exp(after - before - log_mass)[None])

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        before = self.log_prior[secrets[0].logs[TRUTH] > -np.inf].max()
        return np.asarray(np.maximum(np.exp(-before) - mean, 0))
