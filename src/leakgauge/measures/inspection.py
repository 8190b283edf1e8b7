"""What the inspector concludes from particular outcomes: a block, or each step of drawn cases."""

from typing import NamedTuple

import numpy as np

from leakgauge.inference import Inspections, Posterior, Scored
from leakgauge.measures.span import shortest_span
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Ints, finite_or_zero, slices
from leakgauge.parallel.workers import Workers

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
        logs, is_kept = self.atoms.log_likelihood[places, outcomes], values[places] == actual
        return np.where(is_kept, logs, -np.inf) - self.posterior.log_evidence[outcomes]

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


class Paths(NamedTuple):
    """Each is [secrets, steps, cases]. A mode is a place among the secret's values."""

    learning: Floats
    entropy_drop: Floats
    mode: Ints
    span: Floats

    @staticmethod
    def blank(actual: Ints, steps: int) -> "Paths":
        shape = (len(actual), steps, actual.shape[1])
        return Paths(np.empty(shape), np.empty(shape), np.empty(shape, "int32"), np.empty(shape))


def paths_of(inspections: Inspections, steps: int, workers: Workers) -> Paths:
    paths = Paths.blank(inspections.actual, steps)
    blocks = list(slices(inspections.actual.shape[1], inspections.block))
    parts = workers.map(_followed, (inspections, steps), blocks, "simulating", inspections.held)
    for cases, part in zip(blocks, parts, strict=True):
        for whole, piece in zip(paths, part, strict=True):
            whole[..., cases] = piece
    return paths


def _followed(job: tuple[Inspections, int], block: slice) -> Paths:
    inspections, steps = job
    paths = Paths.blank(actual := inspections.actual[:, block], steps)
    for step, scored, cases, columns in inspections.steps(block):
        for place in range(len(actual)):
            conclusion, at = Conclusion(scored, place), (place, step, cases)
            paths.learning[at] = conclusion.learning(actual[place, cases], columns)
            summary = (values[columns] for values in conclusion.summary())
            paths.entropy_drop[at], paths.mode[at], paths.span[at] = summary
    return paths
