"""What one measurement of a plate's components reveals, in one world."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.entrywise.branching import Branches, Parts, branched
from leakgauge.inference.entrywise.scalars import Slot
from leakgauge.model.families import Arguments, Family
from leakgauge.model.families.choices import Fixed
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.world import World
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, Values, is_text, same, slices

_DEPTHS = (700.0, 150.0, limits.DEPTH)
_LINEAR_COUNTS = 1e7


@dataclass(frozen=True, eq=False)
class Leaf:
    """A revealed slot. Its arguments are [hidden, class, item, types, shared] states."""

    slot: Slot
    family: Family
    args: Arguments

    @property
    def is_random(self) -> bool:
        return not isinstance(self.family, Fixed)

    @cached_property
    def common(self) -> Arguments | None:
        """For each type, the arguments that make a sum of readings sufficient, if states agree."""
        if self.family.common is None:
            return None
        args = [self.args[[*self.family.parameters].index(name)] for name in self.family.common]
        is_shared = all((arg == arg[:1, :1, :1, :, :1]).all() for arg in args)
        return tuple(arg[0, 0, 0, :, 0] for arg in args) if is_shared else None

    def sums_like(self, other: "Leaf") -> bool:
        """Whether the sum of the readings tells all, in both worlds and between them."""
        if self.family.name != other.family.name or self.common is None or other.common is None:
            return False
        return all(map(np.array_equal, self.common, other.common))

    def ends_like(self, other: "Leaf") -> bool:
        """Whether the two are of one family, and no support stops short of another."""
        family = self.family
        is_open = not family.discrete or family.corners(self.args).size <= family.non_negative
        return family.name == other.family.name and (is_open or self.sums_like(other))

    def allows_all(self, true: "Leaf") -> bool:
        """Whether each of its states can give every reading that the true leaf can."""
        if not (self.is_random and true.ends_like(self)):
            return False
        low, high = true.window(limits.DEPTH)
        return bool(self.log_mass(np.array([np.floor(low), np.ceil(high)])).min() > -np.inf)

    @cached_property
    def rare_types(self) -> Ints:
        """Those that can give a reading that draws might miss."""
        is_rare = ~np.isnan(self.family.rare_readings(self.args))
        return np.flatnonzero(is_rare.any(axis=(0, 1, 2, 3, 5)) if is_rare.any() else [])

    def movement(self) -> Floats:
        """For each type, about how far its states move the reading, beside its noise."""
        if is_text(self.args[0]):
            return np.zeros(1)
        noise = np.broadcast_to(self.family.smoothness(self.args), self.args[0].shape)
        centres = self.family.centre(self.args)
        moved, noise = np.ptp(centres, axis=(0, 1, 2, 4)), noise.max(axis=(0, 1, 2, 4))
        return np.asarray(moved / np.where(noise > 0, noise, 1))

    def summed(self, n: int) -> "Leaf":
        """For the sum of n readings."""
        family, args = self.family.summed(n, self.args) if n > 1 else (self.family, self.args)
        if n > 1 and family.non_negative and args[0].max() > limits.COUNT / 2:
            raise TooLargeError(
                self.slot.name,
                f"{n:,} measurements add up to more than 4.5e15 counts, which floating point "
                "cannot count. Use fewer, or a normal() output.",
            )
        return replace(self, family=family, args=tuple(map(np.array, np.broadcast_arrays(*args))))

    def of_types(self, types: Ints) -> "Leaf":
        return replace(self, args=tuple(arg.take(types, axis=3) for arg in self.args))

    def window(self, depth: float) -> tuple[Floats, Floats]:
        """For each type, where the readings of all its states fall."""
        low, high = self.family.window(depth, self.args) if self.is_random else self.args * 2
        return low.min(axis=(0, 1, 2, 4)), high.max(axis=(0, 1, 2, 4))

    def log_mass(self, readings: Values) -> Floats:
        """Of readings [outcomes, types or components], with an axis for outcomes before types."""
        x, args = readings[..., None], tuple(arg[:, :, :, None] for arg in self.args)
        if not self.is_random:
            return np.where(same(args[0], x), 0.0, -np.inf)
        if self._linear is None:
            return self.family.log_mass(x, args)
        reference, slopes, offsets = self._linear
        flat = tuple(np.broadcast_to(arg, x.shape).reshape(-1, 1) for arg in reference)
        features = self.family.features(x.reshape(-1, 1), 1, flat).T.reshape(-1, *x.shape)
        logs = self.family.log_mass(x, reference) - offsets
        for feature, slope in zip(np.maximum(features, 0), slopes, strict=True):
            term = feature * slope
            logs += term if np.isfinite(slope).all() else np.where(feature > 0, term, 0)
        return logs

    @cached_property
    def _linear(self) -> tuple[Arguments, Floats, Floats] | None:
        """The family's linear form, which is many times faster, where it keeps its digits."""
        shape, family = self.args[0].shape, self.family
        if self.common is None or not family.discrete or self.args[0].max() > _LINEAR_COUNTS:
            return None
        by_type = tuple(np.moveaxis(arg, 3, -1).reshape(-1, shape[3]) for arg in self.args)
        reference = tuple(arg.T for arg in family.reference(by_type))
        args, flat = (
            tuple(np.broadcast_to(arg, shape).reshape(-1, 1) for arg in each)
            for each in (self.args, reference)
        )
        slopes, offsets = family.slopes(args, flat)
        shape = (*shape[:3], 1, *shape[3:])
        return reference, slopes.T.reshape(-1, *shape), offsets.reshape(shape)

    def arguments(self, cells: Ints) -> Arguments:
        """Those of the states with these flat places."""
        return tuple(arg.ravel().take(cells) for arg in self.args)

    def draw(self, rng: Rng, cells: Ints) -> Values:
        drawn = self.family.draw(rng, self.arguments(cells))
        return drawn if is_text(drawn) else drawn.astype(float, copy=False)

    def extreme(self, rng: Rng, cells: Ints, depth: float) -> Values:
        high = rng.choice([0, 0.5, 1], len(cells))
        return self.family.ends(rng, self.arguments(cells), high, depth)


@dataclass(frozen=True, eq=False)
class Readout:
    """What is redrawn in a component is summed out, over the first axis of `log_hidden`."""

    log_hidden: Floats
    leaves: tuple[Leaf, ...]
    depth: float

    @staticmethod
    def of(world: World, frame: Frame, rows: Ints, shown: dict[str, Slot]) -> "Readout":
        """`rows` [class, item, types, shared] are those of the frame's lasting states."""
        used = set().union(*(law.names for law in world.outputs.values()))
        direct = {
            name: law
            for name, law in world.outputs.items()
            if name in shown and law.is_random and not (name in used or law.family.probabilities)
        }
        laws = {n: direct.get(n) or Law.copying(n, shown[n].name) for n in shown}
        hidden = [name for name in world.redrawn if name not in direct]
        # Continuous readings go last, so that the thresholds that they meet are known by then.
        hidden.sort(key=lambda name: bool(world.ancestors([name]) & world.space.continuous))
        found, args = _summed_out(frame, {n: world.redrawn[n] for n in hidden}, [*laws.values()])
        children, logs = found.side_by_side(rows)
        leaves = (
            Leaf(shown[name], law.family, tuple(np.ascontiguousarray(x[children]) for x in own))
            for (name, law), own in zip(laws.items(), args, strict=True)
        )
        return Readout(logs, tuple(leaves), found.depth)

    def with_leaves(self, leaves: Sequence[Leaf]) -> "Readout":
        return replace(self, leaves=tuple(leaves))


def _summed_out(frame: Frame, hidden: Parts, laws: list[Law]) -> tuple[Branches, list[Arguments]]:
    """The hidden states, and each law's arguments in them. A few states are opened at a time."""
    later = [expression for law in laws for expression in law.expressions]
    depth, step = _affordable(frame, hidden)
    parents, logs, args, followed = [], [], [], np.inf
    for rows in slices(frame.size, step):
        found = branched(frame.take(rows), hidden, later, depth)
        parents.append(found.parents + rows.start)
        logs.append(found.logs)
        args.append([[found.frame.spread(a)[:, 0] for a in x.arguments(found.frame)] for x in laws])
        followed = min(followed, found.depth)
    joined = [tuple(map(np.hstack, zip(*own, strict=True))) for own in zip(*args, strict=True)]
    return Branches(frame, np.hstack(parents), np.hstack(logs), followed), joined


def _affordable(frame: Frame, hidden: Parts) -> tuple[float, int]:
    """How deep to follow hidden outputs, and how many states to open at a time."""
    some = frame.take(np.unique(np.linspace(0, frame.size - 1, 8).astype(int)))
    counts = {name: p for name, p in hidden.items() if not isinstance(p, Law) or p.family.discrete}
    for depth in _DEPTHS:
        width, opened = 1, some
        for name, part in counts.items():
            if not part.names.isdisjoint(hidden.keys() - counts.keys()):
                break
            found = branched(opened, {name: part}, depth=depth)
            width *= int(np.bincount(found.parents).max())
            opened = found.frame.take(np.linspace(0, found.frame.size - 1, 8).astype(int))
        if width * frame.size <= limits.STATES // 4:
            break
    if width * frame.size > 10 * limits.STATES:
        raise TooLargeError(
            [*counts.values()][-1].where,
            f"summing this out of every entry takes {width * frame.size:.2g} states, and the limit "
            f"is {10 * limits.STATES:.2g}. Use fewer values or lower rates, or reveal it.",
        )
    return depth, 8 * BLOCK // width
