"""Score readings that really happened, one after another."""

from collections.abc import Iterator, Mapping

import numpy as np

from leakgauge.engine.evidence import Sequences
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.score import Scores, class_logs, kernel_logs
from leakgauge.numerics import BLOCK, Array, distinct, finite_or_zero, logsumexp, quiet, slices
from leakgauge.parallel.streams import generator

Readings = Mapping[str, Array]


@quiet
def reading_logs(model: Model, readings: Readings, rows: Array, side: int) -> Array:
    """The log density [kernels, rows] of each of these rows on its own."""
    first = index = np.arange(len(rows))
    if readings and all(x.shape[1] == 1 for x in readings.values()):
        first, index = distinct((x[rows, 0] for x in readings.values()), len(rows))
    evidence = [
        Sequences(
            f.channels, {name: readings[name][rows[first], None] for name in f.channels[0].kinds}
        )
        for f in model.factors
    ]
    return kernel_logs(model, evidence, len(first), False, side).take(index, axis=1)


def blocks_of(model: Model, readings: Readings, count: int) -> Iterator[slice]:
    breadth = model.breadth(2) + sum(x.shape[1] for x in readings.values())
    return slices(count, max(BLOCK // breadth, min(16, 2**24 // breadth)))


class History:
    """The inspector's scores after each reading, one item after another."""

    def __init__(self, model: Model, readings: Readings) -> None:
        self.model, self.readings = model, readings
        self._earlier_items = np.zeros((model.worlds[BELIEF].classes, 1))

    def add_item(self, rows: Array) -> Iterator[tuple[slice, Scores]]:
        """Blocks of the item's rows. Each row's score is that of all readings up to it."""
        model, carried = self.model, np.zeros(1)
        for part in blocks_of(model, self.readings, len(rows)):
            logs = reading_logs(model, self.readings, rows[part], model.worlds[BELIEF].side)
            logs -= finite_or_zero(logs.max(axis=0))
            logs[:, 0] += carried
            logs = np.cumsum(logs, axis=1, out=logs)
            carried = logs[:, -1] - finite_or_zero(logs[:, -1].max())
            yield (
                part,
                Scores.from_logs(model, logs, self._earlier_items if model.has_classes else None),
            )
        self._earlier_items = self._earlier_items + class_logs(model, Logs(logs[:, -1:]), BELIEF)


class Plausibility:
    """Whether an item's readings are wildly unlikely under the truth.

    At the true kernel that fits them best, their log density is held against that of readings
    drawn there, and the kernel's own rarity is added. Real data fail about once in 50,000 items.
    """

    def __init__(self, model: Model, seed: tuple[int, ...]) -> None:
        self.model, self.seed = model, seed
        self._typical: dict[int, tuple[float, float]] = {}

    @quiet
    def worst_row(self, readings: Readings, rows: Array) -> int | None:
        """The least likely row if the readings are implausible, else None."""
        model, weights = self.model, self.model.worlds[TRUTH].log_kernels
        blocks = [rows[part] for part in blocks_of(model, readings, len(rows))]
        fit = weights + sum(reading_logs(model, readings, b, TRUTH).sum(axis=1) for b in blocks)
        kernel = int(fit.argmax() if fit.max() > -np.inf else weights.argmax())
        logs = np.concatenate([reading_logs(model, readings, b, TRUTH)[kernel] for b in blocks])
        (mean, sd), n = self._typical_at(kernel), len(rows)
        rarity = -logsumexp(weights[weights <= weights[kernel] + 1e-9])
        together = rarity + n * mean - logs.sum() > 10 + sd * (4 * n**0.5 + 0.15 * n)
        alone = mean - logs.min() > 10 + np.log(n) + 6 * sd
        return int(rows[logs.argmin()]) if together or alone else None

    def _typical_at(self, kernel: int) -> tuple[float, float]:
        if kernel not in self._typical:
            rng, mean, variance = generator(*self.seed, 4, kernel), 0.0, 0.0
            for factor, units in zip(self.model.factors, self.model.units[TRUTH], strict=True):
                logs = factor.channels[TRUTH].typical_logs(rng, int(units[kernel]), 1000)
                mean, variance = mean + logs.mean(), variance + logs.var()
            self._typical[kernel] = mean, variance**0.5
        return self._typical[kernel]
