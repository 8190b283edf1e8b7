"""The exact method: visit every outcome, and weight it by its true probability."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from leakgauge import limits
from leakgauge.engine.evidence import Alphabet, Evidence, Repeated
from leakgauge.engine.factors import TallySpace
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.nodes import Resolution, too_many
from leakgauge.engine.reduce import Question
from leakgauge.engine.score import Scores, Skipping, class_logs
from leakgauge.engine.spaces import digits_of, product_size
from leakgauge.engine.tally import Estimate, Tally
from leakgauge.errors import TooLargeError
from leakgauge.numerics import BLOCK, Array, finite_or_zero, quiet, slices
from leakgauge.parallel.workers import Workers

_SETTLED = 1e-9
_PROMISED = 5e-7
_LEVELS = 16


class Outcomes:
    """Everything that n measurements of each item can show, up to sufficient statistics."""

    def __init__(self, model: Model, n: int, items: int, resolution: Resolution) -> None:
        self.model = model
        self.spaces = [factor.space(n, resolution) for factor in model.factors]
        self.refinable = any(space.refinable for space in self.spaces)
        self.sizes = [space.size for space in self.spaces]
        self.others: TallySpace | None = None
        self.size, self.breadth = product_size(self.sizes), model.breadth(items)
        if n == 1:  # then large alphabets are scored without a table
            self.breadth = max(
                [self.breadth, *(c.breadth for f in model.factors for c in f.channels)]
            )
        if items > 1:
            self.others = TallySpace(self._item_alphabet(), items - 1)
            self.size = product_size([self.size, self.others.size])

    @property
    def terms(self) -> float:
        return float(self.size) * self.breadth

    def _item_alphabet(self) -> Alphabet:
        classes = max(world.classes for world in self.model.worlds)
        if (
            self.size * classes > limits.CHANNEL_CELLS
            or self.size * self.terms > limits.EXACT_TERMS
        ):
            raise too_many(np.log10(self.size * self.terms), "terms or more")
        tables: list[list[Array]] = [[], []]
        for scores, log_weights in map(self.scored, self.blocks()):
            for world in (TRUTH, BELIEF):
                logs = Logs(scores.logs(world).values + log_weights)
                tables[world].append(class_logs(self.model, logs, world))
        true, believed = map(np.hstack, tables)
        possible = true.max(axis=0) > -np.inf
        return Alphabet((true[:, possible], believed[:, possible]), {})

    def blocks(self) -> Iterator[slice]:
        return slices(
            self.size, min(max(BLOCK // 2 // self.breadth, 16), 2**23 // self.breadth, 2**14)
        )

    def scored(self, block: slice, skipping: Skipping | None = None) -> tuple[Scores, Array]:
        """A block's scores, and the log of how many outcomes each of its members stands for."""
        index, others = np.arange(block.start, block.stop), None
        log_weights = np.zeros(len(index))
        if self.others:
            index, rest = np.divmod(index, self.others.size)
            seen, log_weights = self.others.at(rest)
            others = [seen.score(world, False) for world in (TRUTH, BELIEF)]
        evidence: list[Evidence] = []
        for space, digits in zip(self.spaces, digits_of(index, self.sizes), strict=True):
            if space.size == self.size:
                found, added = space.at(digits)
            else:
                wanted, places = np.unique(digits, return_inverse=True)
                found, added = space.at(wanted)
                found, added = Repeated(found, places), added[places]
            evidence.append(found)
            log_weights = log_weights + added
        return Scores.of(self.model, evidence, len(index), others, skipping=skipping), log_weights


@dataclass(frozen=True)
class _Job:
    outcomes: Outcomes
    question: Question
    skipping: Skipping | None


@quiet
def _tally(job: _Job, block: slice) -> Tally:
    scores, log_weights = job.outcomes.scored(block, job.skipping)
    terms = job.question.ask(scores)
    return Tally.of(terms, np.exp(terms.log_mass + log_weights))


def summed(outcomes: Outcomes, question: Question, workers: Workers) -> Array:
    skipping = Skipping.of(outcomes.model, workers) if question.may_skip else None
    job, blocks = _Job(outcomes, question, skipping), list(outcomes.blocks())
    held = 8 * outcomes.breadth * blocks[0].stop
    spread = workers.summing(outcomes.model.functions)
    tally = reduce(operator.add, spread(_tally, job, blocks, "summing", held))
    covered = tally.shares.sum() if question.splits_mass else tally.shares[0]
    if abs(covered - 1) > 1e-5:
        raise TooLargeError(
            "", f"floating point cannot resolve these readings (their mass sums to {covered:.6g})."
        )
    return tally.mean


def converged(
    model: Model,
    n: int,
    items: int,
    compute: Callable[[Outcomes], Array],
    most_terms: float,
    resolution: Resolution,
) -> Estimate:
    """Compute on every outcome. Where steps are taken, halve them until the result is settled."""

    def outcomes_at(level: int) -> Outcomes:
        outcomes = Outcomes(model, n, items, replace(resolution, level=level))
        if outcomes.terms > most_terms:
            size = too_many(np.log10(outcomes.terms), "terms").message[:-1]
            raise TooLargeError("", f"{size}, and the limit is {most_terms:.2g}.")
        return outcomes

    coarse = outcomes_at(0)
    if not coarse.refinable:
        return Estimate.exact(compute(coarse))
    finer, result, change = outcomes_at(1), compute(coarse), np.inf
    for level in range(2, _LEVELS):
        previous, result, earlier = result, compute(finer), change
        with np.errstate(invalid="ignore"):
            change = np.max(
                np.abs(finite_or_zero(result - previous))
                / (1 + 1e-4 * np.abs(finite_or_zero(result)))
            )
        # Across a corner, two levels can agree by chance; three do not.
        settled = (
            change < _SETTLED if not resolution.literal else max(change, earlier) < _PROMISED / 2
        )
        if settled or not finer.refinable:
            return Estimate.exact(result)
        try:
            finer = outcomes_at(level)
        except TooLargeError:
            break
    if change > _PROMISED:
        raise TooLargeError(
            "", f"quadrature had not settled at its limit (last change {change:.1g})."
        )
    return Estimate.exact(result)
