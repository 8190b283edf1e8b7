"""The exact method: visit every outcome, and halve any steps until the answer stays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Foresight, Plan, Query
from leakgauge.inference.bisection import Bisection, Line
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.measure import Answer, Measure, Part
from leakgauge.inference.scored import Scored
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import Floats, finite_or_zero, slices

_SETTLED = 1e-9
_PROMISED = 5e-7
_JUMPS = Refusal(
    "guesses jump with the readings, and several of those are continuous.", is_of_size=False
)


class Outcomes(ABC):
    """All `size` outcomes, numbered, of which a block can be made without the rest."""

    size: int
    breadth: int
    """The terms for each."""
    block: int
    refinable: bool = False
    """Whether they are taken in steps, so that the next level would differ."""
    warnings: tuple[str, ...] = ()

    @abstractmethod
    def scored(self, block: slice) -> tuple[Scored, Floats]:
        """A block, and the log of how many outcomes each of its members stands for."""

    def line(self) -> Line | None:
        """The same outcomes at any values of their one continuous reading, if they have one."""
        return None

    @property
    def terms(self) -> float:
        return float(self.size) * self.breadth

    @property
    def masses(self) -> float:
        """The log masses of single entries that scoring them takes, or as much other work."""
        return 0.0


def _listed(job: tuple[Outcomes, Measure[Part, Any]], block: slice) -> Part:
    outcomes, measure = job
    return measure.listed(*outcomes.scored(block))


@dataclass
class Summation(Plan[Answer]):
    """`at_level` gives the outcomes with every step halved so many times."""

    backend: Backend
    query: Query[Answer]
    at_level: Callable[[int], Outcomes | Refusal]

    def checked(self) -> Plan[Answer] | Refusal:
        """Where steps are taken, it needs two levels at least, and costs what the finer does."""
        self._first = [self._affordable(0)]
        if isinstance(coarse := self._first[0], Outcomes) and self._is_refined(coarse):
            if self.query.measure.jumps:
                return Bisection(self.query, line).checked() if (line := coarse.line()) else _JUMPS
            self._first.append(self._affordable(1))
        if isinstance(finer := self._first[-1], Refusal):
            return finer
        self.cost = finer.terms
        return self.query.measure.too_many(finer.size) or self

    def _is_refined(self, outcomes: Outcomes) -> bool:
        return outcomes.refinable and self.query.measure.settles

    def affordable(self, level: int) -> Outcomes | Refusal:
        """For a caller who refines the sum by a rule of their own."""
        return self._affordable(level) if level else self._first[0]

    def _affordable(self, level: int) -> Outcomes | Refusal:
        if isinstance(outcomes := self.at_level(level), Refusal):
            return outcomes
        if outcomes.terms > (most := self.query.effort.most_terms):
            return Refusal.of_sum(np.log10(outcomes.terms), f"terms, and the limit is {most:.2g}")
        return outcomes

    def seconds(self, method: str, foresight: Foresight) -> float:
        """Most sums settle at their second level."""
        levels, secrets = (x for x in self._first if isinstance(x, Outcomes)), self.backend.secrets
        return sum(timing.summing(level.terms, len(secrets), level.masses) for level in levels)

    def run(self) -> Answer | Refusal:
        measure, answers, changes = self.query.measure, list[Answer](), [np.inf]
        for outcomes in chain(self._first, map(self._affordable, range(2, limits.HALVINGS + 1))):
            if isinstance(outcomes, Refusal):
                break
            found = measure.too_many(outcomes.size) or self._over(outcomes)
            if isinstance(found, Refusal) or not self._is_refined(outcomes):
                return found
            changes += [_change(coarser.mean, found.mean) for coarser in answers]
            # Across a corner, two levels can agree by chance; three do not.
            if changes[-1] < _SETTLED if measure.is_smooth else max(changes[-2:]) < _PROMISED / 2:
                return found
            answers = [found]
        if changes[-1] <= _PROMISED:
            return answers[0]
        return Refusal(f"quadrature had not settled at its limit (last change {changes[-1]:.1g}).")

    def _over(self, outcomes: Outcomes) -> Answer | Refusal:
        measure, workers = self.query.measure, self.query.effort.workers
        functions = self.backend.scenario.worlds[TRUTH].space.functions
        job, blocks = (outcomes, measure), slices(outcomes.size, outcomes.block)
        held = 8 * outcomes.breadth * max(1, min(outcomes.block, outcomes.size))
        if measure.drawn_from and workers.can_send(functions):
            parts = workers.map(_listed, job, blocks, "summing", held)
        else:
            parts = workers.here(partial(_listed, job), blocks, "summing", held)
        found = measure.summed(measure.joined(parts))
        return found if isinstance(found, Refusal) else found.warn(*outcomes.warnings)


def _change(before: Floats, after: Floats) -> float:
    change = np.abs(finite_or_zero(after - before)) / (1 + 1e-4 * np.abs(finite_or_zero(after)))
    return float(change.max())
