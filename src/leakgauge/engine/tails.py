"""Readings from far out in the tails, where no draw goes, as witnesses of infinities."""

import numpy as np

from leakgauge.engine.direct import Direct
from leakgauge.engine.evidence import Sequences
from leakgauge.engine.model import TRUTH, Model
from leakgauge.engine.score import Scores
from leakgauge.engine.workers import generator
from leakgauge.numerics import Array, quiet

_TERMS = 1e7


@quiet
def tail_scores(model: Model, depth: float) -> Scores:
    """One measurement in each of some true kernels, at both ends of what it can give."""
    rng, kernels = generator(0), np.unique(model.worlds[TRUTH].kernel_of_cell)
    terms = model.breadth(1) + sum(factor.cost(1)[1] for factor in model.factors)
    kernels = np.resize(rng.permutation(kernels), int(np.clip(_TERMS / terms, 1, 128)))
    evidence = []
    for factor, units in zip(model.factors, model.units[TRUTH], strict=True):
        channel, states = factor.channels[TRUTH], units[kernels]
        readings: dict[str, Array] = {}
        for stage in channel.stages:
            states, _ = stage.draw(rng.random(len(states)), states, np.ones(len(states), bool))
        for leaf in channel.leaves:
            low, high = (
                leaf.extreme(rng, states, side, depth)
                if isinstance(leaf, Direct)
                else leaf.draw(rng, states)
                for side in (0, 1)
            )
            readings |= {name: np.concatenate([low[name], high[name]])[:, None] for name in low}
        evidence.append(Sequences(factor.channels, readings))
    return Scores.of(model, evidence, 2 * len(kernels))
