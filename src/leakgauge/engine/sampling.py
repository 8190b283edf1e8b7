"""Monte Carlo: draw in rounds until the standard error is small enough."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from leakgauge import limits
from leakgauge.engine.draws import Sampler
from leakgauge.engine.model import Model
from leakgauge.engine.reduce import Question
from leakgauge.engine.tally import Estimate, Tally
from leakgauge.engine.tilting import TILTED, UNSEEN
from leakgauge.errors import TooLargeError
from leakgauge.numerics import Array, finite_or_zero, quiet, slices
from leakgauge.parallel.workers import Workers

_FIRST_ROUND = 2048
_TERMS_PER_TASK = 1e6


@dataclass(frozen=True)
class Batch:
    """Whole blocks of one round. The model alone decides the cuts, never the workers."""

    round_number: int
    draws: int
    blocks: tuple[slice, ...]


def batches(sampler: Sampler, round_number: int, draws: int) -> list[Batch]:
    blocks = list(slices(draws, sampler.block))
    together = int(_TERMS_PER_TASK / (sampler.terms * sampler.block))
    return [
        Batch(round_number, draws, tuple(blocks[part])) for part in slices(len(blocks), together)
    ]


class Rounds:
    """How many draws each round takes, within the cap on work."""

    def __init__(self, sampler: Sampler, most: int = limits.DRAWS, rare_events: int = 0) -> None:
        self.done, self.largest = 0, 0
        self.most = int(min(most, limits.SAMPLED_TERMS / (sampler.terms * sampler.twins))) // 2 * 2
        if self.most < 16:
            raise TooLargeError(
                sampler.model.where,
                f"one draw takes {sampler.terms:.2g} terms, and the limit for all of them is "
                f"{limits.SAMPLED_TERMS:.2g}. Use fewer measurements, items or values.",
            )
        self.most = max(self.most, 256)
        self.wanted = _FIRST_ROUND
        if not sampler.model.shares_likelihood:  # anything may hide a large effect: meet it all
            everything = max(32 * len(sampler.cells), int(16 * rare_events / TILTED))
            self.wanted = int(np.clip(everything, 2 * _FIRST_ROUND, 2**17))

    def __iter__(self) -> Iterator[tuple[int, int]]:
        number = 0
        while (draws := min(self.wanted, self.most - self.done)) > 0:
            self.done = self.done + draws
            self.largest = max(self.largest, draws)
            self.wanted = 0
            yield number, draws
            number += 1

    def reached(self, stderr: float, tolerance: float, least: float = 0.0) -> None:
        """`stderr` falls with the root of the draws, and `least` in proportion to them."""
        if max(stderr, least) > tolerance:
            growth = max((stderr / tolerance) ** 2, least / tolerance) if tolerance > 1e-100 else 48
            more = min(1.03 * growth - 1, 48)
            self.wanted = 256 * math.ceil(self.done * max(more, 1 / 16) / 256)

    def shortfall(self) -> tuple[str, ...]:
        if not self.wanted:
            return ()
        return (
            f"Sampling stopped at its cap on work, after {self.done:,} draws, before it met the "
            "tolerance. The standard error is the one that was reached.",
        )


@quiet
def _tally(job: tuple[Sampler, Question], batch: Batch) -> Tally:
    sampler, question = job
    drawn = (sampler.scored(batch.round_number, batch.draws, block) for block in batch.blocks)
    tallies = (
        Tally.of(question.ask(scores, drawn=True), weights, sampler.twins, tilts)
        for scores, weights, tilts in drawn
    )
    return reduce(operator.add, tallies)


def _least_error(estimate: Estimate, question: Question, model: Model) -> Array:
    """Times the draws. Where outcomes can surprise, one not yet drawn may teach all or nothing."""
    size = np.abs(finite_or_zero(estimate.mean))
    varies = size + estimate.stderr > 1e-11  # the others are terms that the model makes 0
    varies[question.watched(len(size))] = True
    effects = np.maximum(question.stakes(model, estimate.mean) + size, 1) * varies
    return UNSEEN * effects * (len(size) if question.splits_mass else 1) * model.has_surprises


def sampled(sampler: Sampler, question: Question, tolerance: float, workers: Workers) -> Estimate:
    job, rounds, tallies = (sampler, question), Rounds(sampler, rare_events=sampler.rare_events), []
    for number, draws in rounds:
        tasks = batches(sampler, number, draws)
        tallies.append(
            reduce(operator.add, workers.map(_tally, job, tasks, "sampling", sampler.held))
        )
        estimate = reduce(operator.add, tallies).sampled()
        # Even if all draws agree, the next may not: its effect is taken to be the mean, up to 1.
        estimate = estimate.widened(np.minimum(np.abs(estimate.mean), 1) / rounds.done)
        least = _least_error(estimate, question, sampler.model) / rounds.done
        watched = question.watched(len(least))
        rounds.reached(estimate.stderr[watched].max(), tolerance, least[watched].max())
    estimate = estimate.widened(np.sqrt(np.maximum(least**2 - estimate.stderr**2, 0)))
    count, probability = sampler.missed(rounds.largest)
    if probability > 1e-9 and not sampler.model.shares_likelihood:
        estimate = estimate.warn(
            f"{count:,} true states, of probability {probability:.2g} together, were not certain "
            "to be drawn. If the inspector's model is far worse in a few of them, the standard "
            "error is too small. A lower tolerance draws more."
        )
    if TILTED * rounds.done < 4 * sampler.rare_events and not sampler.model.shares_likelihood:
        estimate = estimate.warn(
            "There are too many rare readings for each to be drawn. If the inspector's model is "
            "far worse at a few of them, the standard error is too small. A lower tolerance draws "
            "more."
        )
    if not (
        sampler.model.shares_likelihood or all(f.tails_are_valid for f in sampler.model.factors)
    ):
        estimate = estimate.warn(
            "An argument turns invalid far in the tail of an earlier output, so rare readings were "
            "not sought out. If the inspector's model is far worse at some, the standard error is "
            "too small. Keep the argument in range with max() or clip()."
        )
    return estimate.warn(*rounds.shortfall())
