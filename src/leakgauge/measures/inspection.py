"""What the inspector concludes from particular outcomes: a block, or each step of drawn cases."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from leakgauge.inference import ContinuousSecret, Inspections, Posterior, Scored
from leakgauge.measures.density_conclusion import DensityConclusion
from leakgauge.measures.span import shortest_span
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Ints, Values, finite_or_zero, slices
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
        if (log_widths := self.secret.log_widths) is not None:
            drop -= posterior.mean(log_widths[values])
            mode = (posterior.logs - log_widths[values, None]).argmax(axis=0)
        if (numbers := self.secret.numbers) is not None:
            left, right = (edges[values] for edges in self.secret.cells)
            chances = posterior.weights / posterior.total
            span = shortest_span(chances, mode, numbers[values], left, right)
        drop, span = np.where(self.possible, [drop, span], np.nan)
        return drop, values[mode], span

    def last_posterior(self) -> Floats:
        return np.asarray(np.exp(self.posterior.logs[:, -1] - self.posterior.log_total[-1]))


class PatternConclusion(Conclusion):
    """About a pattern whose values are listed. Its mode and posterior are each entry's."""

    def _chances(self) -> Floats:
        pattern, posterior = self.secret.pattern, self.posterior
        assert pattern is not None
        places, chances = pattern.of_actual(self.atoms.values), posterior.weights / posterior.total
        each = [chances.T @ (places == place) for place in range(pattern.values.shape[1])]
        return np.stack(each, axis=2)

    def summary(self) -> tuple[Floats, Ints, Floats]:
        drop, _, span = super().summary()
        return drop, _modes(self._chances()), span

    def last_posterior(self) -> Floats:
        return np.asarray(self._chances()[-1])


class UnlistedConclusion:
    """The same about a pattern with too many values. An actual one is each entry's place."""

    def __init__(self, scored: Scored, place: int) -> None:
        self.secret, self.posterior = scored.secrets[place], scored.pattern_posterior(place)
        self.possible = self.posterior.log_evidence > -np.inf

    def learning(self, actual: Ints, outcomes: Ints) -> Floats:
        return self.posterior.log_ratio(actual[np.argsort(outcomes)])[outcomes]

    def class_learning(self) -> Floats:
        return self.posterior.mean_log_ratio()

    def summary(self) -> tuple[Floats, Ints, Floats]:
        drop = np.where(self.possible, self.secret.prior_entropy - self.posterior.entropy(), np.nan)
        return drop, _modes(self.posterior.chances()), np.full(len(drop), np.nan)

    def last_posterior(self) -> Floats:
        return np.asarray(self.posterior.chances()[-1])


def _modes(chances: Floats) -> Ints:
    return np.asarray((chances > chances.max(axis=2, keepdims=True) * (1 - _TIE)).argmax(axis=2))


def concluded(scored: Scored, place: int) -> Conclusion | UnlistedConclusion | DensityConclusion:
    if isinstance(secret := scored.secrets[place], ContinuousSecret):
        return DensityConclusion(scored, place)
    if not secret.is_listed:
        return UnlistedConclusion(scored, place)
    return (PatternConclusion if secret.is_pattern else Conclusion)(scored, place)


class Paths(NamedTuple):
    """One secret's. Each is [steps, cases], and `actual` has one step. A pattern's places, in
    `mode` and perhaps in `actual`, have an axis for its entries too. A continuous secret has
    its values there, in place of places."""

    actual: Values
    learning: Floats
    entropy_drop: Floats
    mode: Values
    span: Floats


def paths_of(inspections: Inspections, steps: int, workers: Workers) -> tuple[list[Paths], Floats]:
    """Each secret's; and for each step, the bound on the bias of the scores."""
    bias = np.zeros(steps)
    blocks, paths = list(slices(inspections.cases, inspections.block)), list[Paths]()
    parts = workers.map(_followed, (inspections, steps), blocks, "simulating", inspections.held)
    for cases, (part, biases) in zip(blocks, parts, strict=True):
        bias += biases * (cases.stop - cases.start) / inspections.cases
        paths = paths or [
            Paths(*(_blank(x, len(x), inspections.cases) for x in own)) for own in part
        ]
        for whole, piece in zip(chain(*paths), chain(*part), strict=True):
            whole[:, cases] = piece
    return paths, bias


def _blank(like: Values, steps: int, cases: int) -> Values:
    return np.empty((steps, cases, *like.shape[2:]), float if like.dtype.kind == "f" else "int32")


def _followed(job: tuple[Inspections, int], block: slice) -> tuple[list[Paths], Floats]:
    (inspections, steps), paths = job, list[Paths]()
    actual, bias = inspections.actual(block), np.zeros(steps)
    for step, scored, cases, columns in inspections.steps(block):
        for place, own in enumerate(actual):
            conclusion = concluded(scored, place)
            found: list[Values] = [conclusion.learning(own[cases], columns)]
            found += [values[columns] for values in conclusion.summary()]
            if place == len(paths):
                paths.append(Paths(own[None], *(_blank(x[None], steps, len(own)) for x in found)))
            for whole, piece in zip(paths[place][1:], found, strict=True):
                whole[step, cases] = piece
        bias[step] = scored.bias
    return paths, bias
