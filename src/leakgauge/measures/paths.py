"""The inspector's conclusions after each step of many drawn inspections."""

from typing import NamedTuple

import numpy as np

from leakgauge.inference import Inspections
from leakgauge.measures.inspection import Conclusion
from leakgauge.numerics import Floats, Ints, slices
from leakgauge.parallel.workers import Workers


class Paths(NamedTuple):
    """Each is [secrets, steps, cases]. A mode is a place among the secret's values."""

    learning: Floats
    entropy_drop: Floats
    mode: Ints
    span: Floats

    @staticmethod
    def blank(actual: Ints, steps: int) -> "Paths":
        shape = (len(actual), steps, actual.shape[1])
        return Paths(np.empty(shape), np.empty(shape), np.empty(shape, "int32"), np.empty(shape))


def paths_of(inspections: Inspections, steps: int, workers: Workers) -> Paths:
    paths = Paths.blank(inspections.actual, steps)
    blocks = list(slices(inspections.actual.shape[1], inspections.block))
    parts = workers.map(_followed, (inspections, steps), blocks, "simulating", inspections.held)
    for cases, part in zip(blocks, parts, strict=True):
        for whole, piece in zip(paths, part, strict=True):
            whole[..., cases] = piece
    return paths


def _followed(job: tuple[Inspections, int], block: slice) -> Paths:
    inspections, steps = job
    paths = Paths.blank(actual := inspections.actual[:, block], steps)
    for step, scored, cases, columns in inspections.steps(block):
        for place in range(len(actual)):
            conclusion, at = Conclusion(scored, place), (place, step, cases)
            paths.learning[at] = conclusion.learning(actual[place, cases], columns)
            summary = (values[columns] for values in conclusion.summary())
            paths.entropy_drop[at], paths.mode[at], paths.span[at] = summary
    return paths
