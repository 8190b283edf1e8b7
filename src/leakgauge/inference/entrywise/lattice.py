"""Sum a measure over the one reading of each type of component, for all types together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Query
from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.inference.entrywise.plate import Coding, Plate
from leakgauge.inference.entrywise.scores import atoms_of
from leakgauge.inference.entrywise.side import Code, Side
from leakgauge.inference.entrywise.views import Leaves
from leakgauge.inference.mean import Mean
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import Batch, Readings, Scored
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Schedule
from leakgauge.numerics import BLOCK, Floats, Ints, finite_or_zero, is_text, slices

_SMOOTH = 8.0
_SETTLED = 1e-11


def lattice_sums(
    plate: Plate, leaves: Leaves, coding: Coding | None, query: Query[Any]
) -> Floats | None:
    """[types, numbers], or None unless one number tells all that a component shows."""
    if plate.refusal or (n := _readings_in_sum(plate, leaves, query.schedule)) is None:
        return None
    sides = [side.changed([side.leaves[leaf].summed(n) for leaf in leaves]) for side in plate.sides]
    codes = coding.codes if coding else [Code(np.zeros(x.log_item.shape, int), 1) for x in sides]
    low, high, step, least = _axis([x for side in sides for x in side.leaves], len(plate.counts))
    states = sum(side.states for side in sides)
    if not 2 * states * ((high - low) / step + 1).sum() <= query.effort.most_terms:
        return None
    measure = query.measure
    assert isinstance(measure, Mean)
    order = np.argsort((high - low) / step, kind="stable")

    def summed(types: Ints) -> Floats | None:
        return _Lattice(measure, sides, codes, low, high).settled(types, step[types], least)

    nodes = ((high - low) / step + 1)[order] * states
    ends = np.flatnonzero(np.diff(np.cumsum(nodes) // (BLOCK // 2))) + 1
    found = list(query.effort.workers.here(summed, np.split(order, ends), "summing", BLOCK))
    sums = [own for own in found if own is not None]
    return np.vstack(sums)[np.argsort(order)] if len(sums) == len(found) else None


def _readings_in_sum(plate: Plate, leaves: Leaves, schedule: Schedule) -> int | None:
    if not leaves:
        return 1
    true, other = (side.leaves[leaves[0]] for side in plate.sides)
    if len(leaves) > 1 or is_text(true.args[0]):
        return None
    if true.family.discrete:
        is_plain = true.is_random or not any((leaf.args[0] % 1).any() for leaf in (true, other))
    else:
        is_plain = not true.family.corners(true.args).size
    if not (is_plain and true.ends_like(other)):
        return None
    return schedule.readings if schedule.readings == 1 or _repeats(plate, schedule) else None


def _repeats(plate: Plate, schedule: Schedule) -> bool:
    """Whether all readings of a component come from one state, and can be summed."""
    has_items = any(side.log_item.shape[1] > 1 for side in plate.sides)
    return plate.has_sums and not (has_items and schedule.items > 1)


def _axis(leaves: list[Leaf], count: int) -> tuple[Floats, Floats, Floats, float]:
    """For each type, the truth's lowest and highest reading and a first step; and the least."""
    if not leaves:
        return np.zeros(count), np.zeros(count), np.ones(count), 1.0
    true, (low, high) = leaves[TRUTH], leaves[TRUTH].window(limits.DEPTH)
    scales = (np.broadcast_to(x.family.smoothness(x.args), x.args[0].shape) for x in leaves)
    scale = np.min([x.min(axis=(0, 1, 2, 4)) for x in scales], axis=0)
    step = 2 ** np.floor(np.log2(scale / 1.5))
    if true.family.discrete:
        return np.floor(low), np.ceil(high), np.where(scale >= _SMOOTH, step, 1.0), 1.0
    return low, high, step, 0.0


@dataclass
class _Lattice:
    """The trapezoid rule, which converges exponentially on a smooth bell."""

    measure: Mean
    sides: list[Side]
    codes: Any
    low: Floats
    high: Floats

    def settled(self, types: Ints, step: Floats, least: float) -> Floats | None:
        """Each halving of the step adds the readings between those that there are."""
        sums, step = self._sums(types, self.low[types], step) * step[:, None], step.copy()
        active = np.flatnonzero(step > least)
        for _ in range(limits.HALVINGS // 2):
            if not len(active):
                break
            own, half = types[active], step[active] / 2
            finer = (
                sums[active] / 2 + self._sums(own, self.low[own] + half, 2 * half) * half[:, None]
            )
            change = np.abs(finite_or_zero(finer - sums[active])) / (
                1 + np.abs(finite_or_zero(finer))
            )
            sums[active], step[active] = finer, half
            active = active[(change.max(axis=1) > _SETTLED) & (half > least)]
        if len(active) or np.abs(sums[:, 0] - 1).max() > 1e-9:
            return None
        return sums[:, 1:] / sums[:, :1]

    def _sums(self, types: Ints, start: Floats, step: Floats) -> Floats:
        """[types, 1 + numbers]: the mass, and the measure's sums."""
        sides, total = [side.of_types(types) for side in self.sides], np.zeros((1, 1))
        codes = [Code(code.of_states.take(types, axis=2), code.size) for code in self.codes]
        count = max(int(((self.high[types] - start) / step).max()) + 1, 1)
        for nodes in slices(count, BLOCK // (len(types) * sum(side.states for side in sides))):
            readings = start + step * np.arange(nodes.start, nodes.stop)[:, None]
            block = self.measure.of_block(_Nodes(sides, codes, readings), are_drawn=False)
            values = np.vstack([np.ones(readings.size), block.values])
            terms = np.where(np.isfinite(values), values * np.exp(block.log_mass), values)
            terms = np.where(block.log_mass > -np.inf, terms, 0.0)
            total = total + terms.reshape(-1, *readings.shape).sum(axis=1).T
        return total


class _Nodes(Scored):
    """Readings [nodes, types], each of them an outcome of its own type."""

    def __init__(self, sides: list[Side], codes: list[Code], readings: Floats) -> None:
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
