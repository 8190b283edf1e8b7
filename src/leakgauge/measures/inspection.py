"""What the inspector concludes from one particular outcome, for a block of outcomes."""

import numpy as np

from leakgauge.inference import Posterior, Scored
from leakgauge.measures.span import shortest_span
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Ints, finite_or_zero

_TIE = 1e-10


class Conclusion:
    """About one secret. `possible` tells whether their model allows the outcome at all."""

    def __init__(self, scored: Scored, place: int) -> None:
        self.secret, self.atoms = scored.secrets[place], scored.atoms(place, BELIEF)
        self.posterior = Posterior(self.atoms)
        self.possible = self.posterior.log_evidence > -np.inf

    def learning(self, actual: Ints, outcomes: Ints) -> Floats:
        """k(s, o) of Eq. 12, for each pair of a value and an outcome."""
        values = self.atoms.values
        places = np.minimum(np.searchsorted(values, actual), len(values) - 1)
        logs = np.where(
            values[places] == actual, self.atoms.log_likelihood[places, outcomes], -np.inf
        )
        return logs - self.posterior.log_evidence[outcomes]

    def class_learning(self) -> Floats:
        """The mean of k(s, o) over the true distribution of s (Eq. 9)."""
        log_p = self.secret.logs[TRUTH][self.atoms.values]
        learning = self.atoms.log_likelihood[log_p > -np.inf] - self.posterior.log_evidence
        mean = np.exp(log_p[log_p > -np.inf]) @ finite_or_zero(learning)
        return np.where(np.isneginf(learning).any(axis=0), -np.inf, mean)

    def summary(self) -> tuple[Floats, Ints, Floats]:
        """The entropy drop, the first of the modes, and the span (NaN for labels)."""
        values, posterior = self.atoms.values, self.posterior
        mode = (posterior.logs > -_TIE).argmax(axis=0)
        drop, span = self.secret.prior_entropy - posterior.entropy(), np.full(len(mode), np.nan)
        if (numbers := self.secret.numbers) is not None:
            left, right = (edges[values] for edges in self.secret.cells)
            chances = posterior.weights / posterior.total
            span = shortest_span(chances, mode, numbers[values], left, right)
        drop, span = np.where(self.possible, [drop, span], np.nan)
        return drop, values[mode], span

    def last_posterior(self) -> Floats:
        return np.asarray(np.exp(self.posterior.logs[:, -1] - self.posterior.log_total[-1]))
