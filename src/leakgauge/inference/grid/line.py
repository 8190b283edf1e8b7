"""One item's outcomes along their one continuous reading, at any values of it."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from leakgauge.inference.bisection import Line
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Evidence, Repeated
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.spaces import HistogramSpace, ProductSpace, Space, digits_of
from leakgauge.numerics import Floats


class GridLine(Line):
    def __init__(
        self,
        compiled: Compiled,
        spaces: Sequence[Space],
        n: int,
        skipping: Skipping | None,
        breadth: int,
        block: int,
    ) -> None:
        self.compiled, self.spaces, self.n, self.skipping = compiled, spaces, n, skipping
        self.sizes = [1 if space.refinable else space.size for space in spaces]
        self.others = math.prod(self.sizes)
        self.breadth, self.block = breadth, block
        (axis,) = filter(None, (_axis(space) for space in spaces if space.refinable))
        self.name, self.points = axis[0], np.unique(axis[1])

    @staticmethod
    def fits(spaces: Sequence[Space]) -> bool:
        """Whether all that is taken in steps is one number."""
        first, *others = (space for space in spaces if space.refinable)
        return not others and _axis(first) is not None

    def scored(self, readings: Floats) -> tuple[Scores, Floats]:
        along, index = np.divmod(np.arange(len(readings) * self.others), self.others)
        evidence, log_weights = list[Evidence](), np.zeros(len(index))
        parts = zip(
            self.compiled.counts(self.n), self.spaces, digits_of(index, self.sizes), strict=True
        )
        for (factor, _), space, digits in parts:
            if space.refinable:
                form = (
                    space.form
                    if isinstance(space, ProductSpace)
                    else partial(factor.evidence_of, 1)
                )
                found = form({self.name: readings[:, None]})
                found = Repeated(found, along) if self.others > 1 else found
            else:
                found, added = space.at(np.arange(space.size))
                found, log_weights = Repeated(found, digits), log_weights + added[digits]
            evidence.append(factor.after(found, evidence))
        return Scores.of(self.compiled, evidence, len(index)).after(self.skipping), log_weights


def _axis(space: Space) -> tuple[str, Floats] | None:
    """The name and the nodes of a space that is one number."""
    if isinstance(space, HistogramSpace):
        axes = [*space.alphabet.readings.items()] * (space.size == space.alphabet.size)
    else:
        axes = [(name, axis.values) for name, group in space.axes.items() for axis in group]
    return axes[0] if len(axes) == 1 and axes[0][1].shape[1] == 1 else None
