"""Readings from far out in the tails, where no draw goes, as witnesses of infinities."""

import numpy as np
from numpy.random import Generator

from leakgauge.engine.evidence import Sequences
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.nodes import DEPTH
from leakgauge.engine.score import Scores, class_logs, kernel_logs
from leakgauge.numerics import Array, quiet
from leakgauge.parallel.streams import probe

_TERMS = 1e7
MOST_STEPS = 16


def _affordable(model: Model, items: int) -> float:
    """The readings that may be scored."""
    return _TERMS / (model.breadth(items) + sum(factor.cost(1)[1] for factor in model.factors))


def _extremes(
    model: Model, rng: Generator, kernels: Array, depth: float, high: Array
) -> list[Sequences]:
    """`high` [factors, outcomes, n] is the chance that an entry is at its top, not its bottom."""
    evidence, (_, count, n) = [], high.shape
    for factor, units, own in zip(model.factors, model.units[TRUTH], high, strict=True):
        reach = depth if factor.tails_are_valid else 0.0
        states = np.repeat(units[kernels], n)
        readings = factor.channels[TRUTH].extreme(rng, states, own.ravel(), reach)
        shaped = {name: x.reshape(count, n, -1) for name, x in readings.items()}
        evidence.append(Sequences(factor.channels, shaped))
    return evidence


@quiet
def tail_scores(model: Model, depth: float) -> Scores:
    """One measurement in each of some true kernels, at both ends of what it can give."""
    rng, kernels = probe(), np.unique(model.worlds[TRUTH].kernel_of_cell)
    count = int(np.clip(_affordable(model, 1), 1, 128))
    kernels = np.tile(np.resize(rng.permutation(kernels), count), 2)
    high = np.broadcast_to(np.repeat([0, 1], count)[:, None], (len(model.factors), 2 * count, 1))
    return Scores.of(model, _extremes(model, rng, kernels, depth, high), 2 * count)


@quiet
def contradiction_scores(model: Model, n: int, items: int) -> Scores:
    """Inspections made of rare states and rare readings, which may be impossible only together."""
    rng, truth, room = probe(), model.worlds[TRUTH], _affordable(model, items)
    steps = int(np.clip(np.sqrt(room / 256), 2, MOST_STEPS))
    n, items = min(n, steps), min(items, steps)
    count = int(np.clip(room / (n * items), 4, 2048))
    cells = np.resize(rng.permutation(len(truth.kernel_of_cell)), count)

    def measured(kernels: Array) -> list[Sequences]:
        high = rng.choice([0, 0.5, 1], (len(model.factors), count, n))
        return _extremes(model, rng, kernels, DEPTH, high)

    others = [np.zeros((world.classes, count)) for world in model.worlds]
    for _ in range(items - 1):
        classes, evenly = truth.class_of_cell[cells], np.ones(count, bool)
        evidence = measured(truth.within_class.draw(rng.random(count), classes, evenly)[0])
        for index, world in enumerate(model.worlds):
            logs = Logs(kernel_logs(model, evidence, count, False, world.side))
            others[index] += class_logs(model, logs, index)
    first = measured(truth.kernel_of_cell[cells])
    return Scores.of(model, first, count, others if items > 1 else None)
