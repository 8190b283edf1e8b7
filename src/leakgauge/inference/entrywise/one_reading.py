"""A measure for each type of a plate's components, where one number tells all that one shows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from leakgauge.inference.backend import Query
from leakgauge.inference.entrywise.lattice import lattice_sums, lattice_terms
from leakgauge.inference.entrywise.plate import Coding, Plate
from leakgauge.inference.entrywise.scores import atoms_of
from leakgauge.inference.entrywise.side import Code, Side
from leakgauge.inference.entrywise.views import Leaves
from leakgauge.inference.mean import Mean
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import Batch, Readings, Scored
from leakgauge.model.scenario import BELIEF, Role, Schedule
from leakgauge.numerics import Floats, finite_or_zero


def by_type(
    plate: Plate, leaves: Leaves, coding: Coding | None, query: Query[Any]
) -> Floats | None:
    """[types, numbers], or None if one number will not do."""
    if (sides := _summed(plate, leaves, query.schedule)) is None:
        return None
    measure = query.measure
    assert isinstance(measure, Mean)
    codes = coding.codes if coding else [Code(np.zeros(x.log_item.shape, int), 1) for x in sides]
    return lattice_sums(partial(_terms, measure), sides, codes, query.effort)


def terms_by_type(plate: Plate, leaves: Leaves, schedule: Schedule) -> float:
    """The least work in `by_type`; infinite if one number will not do."""
    return np.inf if (sides := _summed(plate, leaves, schedule)) is None else lattice_terms(sides)


def _summed(plate: Plate, leaves: Leaves, schedule: Schedule) -> list[Side] | None:
    n = schedule.readings
    has_items = schedule.items > 1 and any(x.log_item.shape[1] > 1 for x in plate.sides)
    if plate.refusal or (leaves and n > 1 and (has_items or not plate.has_sums)):
        return None
    return [side.changed([side.leaves[leaf].summed(n) for leaf in leaves]) for side in plate.sides]


def _terms(measure: Mean, sides: Sequence[Side], codes: Sequence[Code], readings: Floats) -> Floats:
    """An infinity counts at any outcome that is possible, however rare."""
    block = measure.of_block(_Nodes(sides, codes, readings), are_drawn=False)
    values = np.vstack([np.ones(readings.size), block.values])
    terms = np.where(np.isfinite(values), values * np.exp(block.log_mass), values)
    return np.where(block.log_mass > -np.inf, terms, 0.0).reshape(-1, *readings.shape)


class _Nodes(Scored):
    """Readings [nodes, types], each of them an outcome of its own type."""

    def __init__(self, sides: Sequence[Side], codes: Sequence[Code], readings: Floats) -> None:
        self.sides, self.codes, self.readings, self.count = sides, codes, readings, readings.size

    def atoms(self, place: int, role: Role) -> Atoms:
        side, code = self.sides[role], self.codes[role]
        joint = side.by_value([self.readings] * len(side.leaves), code)[..., 0]
        joint, prior = np.broadcast_arrays(joint, side.log_chances(code)[:, None, :, 0])
        return atoms_of(prior.reshape(code.size, -1), joint.reshape(code.size, -1))

    def batches(self) -> Iterator[Batch]:
        logs = self.sides[BELIEF].log_chances(self.codes[BELIEF])[..., 0]
        entropy = -(np.exp(logs) * finite_or_zero(logs)).sum(axis=0)
        yield Batch(*self.both(0), np.tile(entropy, len(self.readings)))

    def means(self) -> Readings:
        return {}
