"""Score readings that really happened, one after another."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Evidence, Unread
from leakgauge.inference.grid.filter import Filter
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.model.stages import LATER_ITEM, LATER_ROUND
from leakgauge.numerics import BLOCK, Floats, Ints, distinct, logsumexp, slices
from leakgauge.parallel.streams import Seed, Stream, generator


def _each_row(
    compiled: Compiled,
    readings: Readings,
    rows: Ints,
    likelihood: Role,
    taken: Collection[str] = (*LATER_ROUND, "verdict"),
) -> Floats:
    """The log density [kernels, rows] of each of these rows on its own."""
    counts = {name: f.stage.count(1) for f in compiled.factors for name in f.kinds}
    shaped = {name: x.reshape(len(x), counts[name], -1) for name, x in readings.items()}
    first = index = np.arange(len(rows))
    if shaped and all(x.shape[1:] == (1, 1) for x in shaped.values()):
        first, index = distinct((x[rows, 0, 0] for x in shaped.values()), len(rows))
    own, evidence = {name: x[rows[first]] for name, x in shaped.items()}, list[Evidence]()
    for factor, count in compiled.counts(1, taken):
        evidence.append(factor.read(own, evidence) if count else Unread(factor.sizes, len(first)))
    return Scores.of(compiled, evidence, len(first)).source(likelihood).take(index, axis=1)


def _blocks(compiled: Compiled, readings: Readings, rows: Ints) -> list[Ints]:
    breadth = compiled.breadth(2) + sum(x.shape[1] for x in readings.values())
    step = max(BLOCK // breadth, min(16, 2**24 // breadth))
    return [rows[part] for part in slices(len(rows), step)]


def history(compiled: Compiled, readings: Readings, items: Sequence[Ints]) -> Iterator[Scores]:
    so_far = Filter(compiled, 1, [BELIEF])
    opening = int(not all(factor.stage.is_repeated for factor in compiled.factors))
    for place, rows in enumerate(items):
        if opening:
            source = partial(
                _each_row, compiled, readings, rows[:1], taken=LATER_ITEM if place else ()
            )
            yield so_far.update(source, in_turn=True)
        for block in _blocks(compiled, readings, rows[opening:]):
            yield so_far.update(partial(_each_row, compiled, readings, block), in_turn=True)
        if compiled.has_classes:
            so_far.finish_item()
        else:
            so_far = Filter(compiled, 1, [BELIEF])


class Plausibility:
    """Whether an item's readings are wildly unlikely under the truth.

    At the true kernel that fits them best, their log density is held against that of readings
    drawn there, and the kernel's own rarity is added. Real data fail about once in 50,000 items.
    What is taken only once is not judged.
    """

    def __init__(self, compiled: Compiled, seed: Seed) -> None:
        self.compiled, self.seed = compiled, seed
        self._typical: dict[int, tuple[float, float]] = {}

    def worst_row(self, readings: Readings, rows: Ints) -> int | None:
        """The least likely row if the readings are implausible, else None."""
        weights = self.compiled.populations[TRUTH].log_kernels
        blocks = _blocks(self.compiled, readings, rows)
        scored = partial(_each_row, self.compiled, readings, likelihood=TRUTH)
        fit = weights + sum(scored(block).sum(axis=1) for block in blocks)
        kernel = int(fit.argmax() if fit.max() > -np.inf else weights.argmax())
        logs = np.concatenate([scored(block)[kernel].copy() for block in blocks])
        (mean, sd), n = self._typical_at(kernel), len(rows)
        rarity = -logsumexp(weights[weights <= weights[kernel] + 1e-9])
        together = rarity + n * mean - logs.sum() > 10 + sd * (4 * n**0.5 + 0.15 * n)
        alone = mean - logs.min() > 10 + np.log(n) + 6 * sd
        return int(rows[logs.argmin()]) if together or alone else None

    def _typical_at(self, kernel: int) -> tuple[float, float]:
        if kernel not in self._typical:
            rng, mean, variance = generator(*self.seed, Stream.TYPICAL_READINGS, kernel), 0.0, 0.0
            factors, of_kernels = self.compiled.factors, self.compiled.inputs[TRUTH]
            for factor, inputs in zip(factors, of_kernels, strict=True):
                if factor.stage.is_repeated:
                    logs = factor.instruments[TRUTH].typical_logs(rng, int(inputs[kernel]), 1000)
                    mean += factor.repeats * logs.mean()
                    variance += factor.repeats * logs.var()
            self._typical[kernel] = mean, variance**0.5
        return self._typical[kernel]
