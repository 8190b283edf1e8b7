"""Monte Carlo: draw in rounds until the standard error is small enough."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Foresight, Plan, Query
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.measure import Answer, Measure, Part, Weights
from leakgauge.inference.scored import Scored
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.numerics import slices
from leakgauge.parallel.streams import Seed, Stream

ROUND, FIRST_ROUND = 256, 2048
_TERMS_PER_TASK = 5e5
_STEERED_POWER = 1.6
"""Their error falls faster than with the root of the draws, as runs get more and narrower."""
_STEERED_SAVING = 10
_PILOTS, _FINE_STRATA = (64, 256), 8192


class Sampler(ABC):
    """Draws one world's outcomes. It alone decides the blocks, so no digit depends on workers."""

    first_round = FIRST_ROUND
    block: int
    """The draws to make at a time, which then hold `held` numbers."""
    held: float
    run = 1
    """That of its `Weights`. Above 1, it needs rounds that are multiples of `ROUND`."""

    @abstractmethod
    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scored, Weights]:
        """One block of a round of so many draws."""

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        """What rounds of these sizes may have missed."""
        yield from ()


def _drawn(job: tuple[Sampler, Measure[Part, Any]], task: tuple[Seed, int, list[slice]]) -> Part:
    (sampler, measure), (seed, draws, blocks) = job, task
    return measure.joined(measure.drawn(*sampler.drawn(seed, draws, block)) for block in blocks)


@dataclass
class MonteCarlo(Plan[Answer]):
    backend: Backend
    query: Query[Answer]
    sampler_of: Callable[[Role], Sampler]
    cost: float
    preparation: float = 0.0
    """The seconds that it takes to make a sampler."""

    @property
    def _affordable(self) -> int:
        return int(min(self.query.measure.most_draws, limits.SAMPLED_TERMS / self.cost)) // 2 * 2

    def checked(self) -> "MonteCarlo[Answer] | Refusal":
        if self._affordable >= 16:
            return self
        return Refusal(
            f"one draw takes {self.cost:.2g} terms, and the limit for all of them is "
            f"{limits.SAMPLED_TERMS:.2g}. Use fewer measurements, items or values."
        )

    def seconds(self, method: str, foresight: Foresight) -> float:
        """The draws depend on how the outcomes vary, which a quick pilot shows."""
        effort, measure = self.query.effort, self.query.measure
        terms, draws = self.cost * len(measure.drawn_from), timing.usual_draws(effort.tolerance)
        pilots = self.preparation + timing.sampling(terms, sum(_PILOTS))
        if not effort.draws and foresight.affords(pilots):
            draws = max(self._draws_by_pilots(), self._first_round(self.sampler_of(TRUTH)))
        draws = min(effort.draws or max(draws, FIRST_ROUND), self._affordable)
        return self.preparation + timing.sampling(terms, draws)

    def _draws_by_pilots(self) -> float:
        query, tolerance = self.query, self.query.effort.tolerance
        few, more = (
            replace(self, query=replace(query, effort=replace(query.effort, draws=draws))).run()
            for draws in _PILOTS
        )
        surprises = query.measure.least_error(self.backend.secrets, more)
        errors = (few.stderr, more.stderr, surprises * self.backend.has_surprises)
        before, after, least = (float(x[query.measure.watched].max()) for x in errors)
        if after <= 1.01 * least / _PILOTS[1]:  # which then hides the noise
            return max(least / tolerance, timing.usual_draws(tolerance))
        return max(least / tolerance, _extrapolated(before, after, tolerance))

    def run(self) -> Answer:
        measure, effort, backend = self.query.measure, self.query.effort, self.backend
        samplers = {role: self.sampler_of(role) for role in measure.drawn_from}
        jobs = {role: (sampler, measure) for role, sampler in samplers.items()}
        parts: dict[Role, list[Any]] = {role: [] for role in samplers}
        first, rounds = samplers[measure.drawn_from[0]], list[int]()
        wanted = effort.draws or self._first_round(first)
        most = max(self._affordable // ROUND, 1) * ROUND
        while (draws := min(wanted, most - sum(rounds))) > 0:
            for role, job in jobs.items():
                own = (Stream.EACH_WORLD, role) if len(jobs) > 1 else ()
                parts[role].append(self._round(job, (*effort.seed, *own, len(rounds)), draws))
            rounds.append(draws)
            done = sum(rounds)
            wholes = [measure.joined(own) for own in parts.values()]
            estimate = measure.sampled(wholes, done, first.run)
            least = measure.least_error(backend.secrets, estimate) * backend.has_surprises / done
            noise, unseen = (measure.worst(x, estimate.mean) for x in (estimate.stderr, least))
            power = 2 if first.run == 1 else _STEERED_POWER
            further = _further_draws(done, effort.tolerance, noise, unseen, power)
            wanted = 0 if effort.draws else further
        estimate = estimate.widened(np.sqrt(np.maximum(least**2 - estimate.stderr**2, 0)))
        estimate = estimate.warn(*first.caveats(rounds))
        if not wanted:
            return estimate
        return estimate.warn(
            f"Sampling stopped at its cap on work, after {done:,} draws, before it met the "
            "tolerance. The standard error is the one that was reached."
        )

    def _first_round(self, sampler: Sampler) -> int:
        """Steered draws do more in one large round than in two small ones."""
        if sampler.run == 1:
            return sampler.first_round
        usual = timing.usual_draws(max(self.query.effort.tolerance, 1e-9)) / _STEERED_SAVING
        return ROUND * math.ceil(min(max(usual, FIRST_ROUND), 4 * FIRST_ROUND) / ROUND)

    def _round(self, job: tuple[Sampler, Measure[Part, Any]], seed: Seed, draws: int) -> Part:
        sampler, measure = job
        blocks = list(slices(draws, sampler.block))
        together = int(_TERMS_PER_TASK / (self.cost * sampler.block))
        tasks = [(seed, draws, blocks[some]) for some in slices(len(blocks), together)]
        workers = self.query.effort.workers
        return measure.joined(workers.map(_drawn, job, tasks, "sampling", sampler.held))


def _extrapolated(before: float, after: float, tolerance: float) -> float:
    """The draws that are needed, from the errors of the pilots. Until the strata are fine, the
    error may fall faster than with the root of the draws."""
    if not min(before, after) > tolerance:
        return 0.0
    power = min(max(math.log(before / after) / math.log(_PILOTS[1] / _PILOTS[0]), 0.5), 1.0)
    when_fine = after * math.pow(_PILOTS[1] / _FINE_STRATA, power)
    return _FINE_STRATA * math.pow(when_fine / tolerance, 2 if when_fine > tolerance else 1 / power)


def _further_draws(done: int, tolerance: float, stderr: float, least: float, power: float) -> int:
    """The stopping rule. Draws grow with a `power` of `stderr`, and in proportion to `least`."""
    if not max(stderr, least) > tolerance:
        return 0
    growth = max((stderr / tolerance) ** power, least / tolerance) if tolerance > 1e-100 else 48
    return ROUND * math.ceil(done * max(min(1.03 * growth - 1, 48), 1 / 16) / ROUND)
