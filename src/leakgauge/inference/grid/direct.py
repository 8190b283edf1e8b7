"""A revealed output whose distribution is known in closed form in each state."""

import ast
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.mixture import walled
from leakgauge.inference.grid.multisets import Multisets
from leakgauge.inference.grid.nodes import Unlistable, Windows, too_many
from leakgauge.inference.scored import Readings
from leakgauge.model.families import Arguments, Family
from leakgauge.model.families.choices import Multinomial
from leakgauge.model.families.continuous import Normal
from leakgauge.model.families.positive import Lognormal
from leakgauge.model.families.tailed import FURTHEST, NEAREST
from leakgauge.model.frame import Frame
from leakgauge.model.functions import LOG
from leakgauge.model.law import Law, labelled, unlabelled
from leakgauge.model.syntax import Expression
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, Values, distinct, is_text, slices
from leakgauge.parallel.workers import Workers

_HELD = 1 << 24
"""The largest states-by-bins array that is kept; a larger one is computed again in blocks."""
_WIDE = 8
_LINEAR_COUNTS = 1e11
"""Up to this many counts in a reading or the reference, the linear form is good to 2e-5 nats."""
_MANY, _NEAR, _FAR = 48, 1e3, 1e5
"""Masses for one reading; and the nats and counts within which a line is tried."""
_TERMS = 1e6
"""Terms of so many nats are rounded by about 1e-10."""


class Direct:
    _held_slopes: tuple[Floats, Floats, Floats | None] | None = None

    def __init__(self, name: str, law: Law, frame: Frame) -> None:
        self.name, self.names, self.law, self.frame = name, (name,), law, frame
        self.width = law.length(frame) or 1
        self.outcomes = law.outcomes(frame)
        columns = self.width if self.outcomes is None else len(self.outcomes)
        self.is_held = frame.size * columns <= _HELD
        self._held = law.arguments(frame) if self.is_held else None

    def arguments(self, rows: Ints | slice) -> Arguments:
        if self._held is None:
            return self.law.arguments(self.frame.take(rows))
        return tuple(arg if len(arg) == 1 else arg[rows] for arg in self._held)

    def _spread_arguments(self, rows: Ints | slice, count: int) -> Arguments:
        return tuple(np.broadcast_to(a, (count, a.shape[1])) for a in self.arguments(rows))

    @cached_property
    def common(self) -> Arguments | None:
        """The arguments that make the sum of readings sufficient, if all states share them."""
        family, found = self.law.family, []
        if family.common is None:
            return None
        for place in map(list(family.parameters).index, family.common):
            used = self.frame.space.reached(self.law.expressions[place].names)
            if self._held is None and not used.isdisjoint(self.frame.columns):
                return None
            arg = (self._held or self.arguments(slice(1)))[place]
            if (arg != arg[:1]).any():
                return None
            found.append(arg[:1])
        return tuple(found)

    def in_logs(self) -> "Direct | None":
        """The logarithm of a lognormal reading."""
        if not isinstance(self.law.family, Lognormal):
            return None
        (median, sigma), where = self.law.expressions, self.law.where
        mean = Expression(where, ast.Call(ast.Name(LOG), [median.tree], []))
        return Direct(f"log({self.name})", Law(where, Normal(), (mean, sigma)), self.frame)

    def _summed(self, n: int, args: Arguments) -> tuple[Family, Arguments]:
        if n == 1:
            return self.law.family, args
        family, args = self.law.family.summed(n, args)
        if family.non_negative and args[0].max() > limits.COUNT / 2:
            raise TooLargeError(
                self.law.where,
                f"{n:,} measurements add up to more than 4.5e15 counts, which floating point "
                "cannot count. Use fewer, or a normal() output.",
            )
        return family, args

    def log_density(self, readings: Readings, relative: bool = False) -> Floats:
        return self.score(readings[self.name], 1, relative)

    def score(self, x: Values, n: int, relative: bool, rows: Ints | None = None) -> Floats:
        """The log density [states, outcomes] of sums of n readings.

        If `relative`, a term that is the same in every state may be left out.
        """
        count = self.frame.size if rows is None else len(rows)
        if self.outcomes is None and self.law.is_random and is_text(x):
            return np.full((count, len(x)), -np.inf)
        by_slopes = self.is_linear or (relative and self._has_slopes)
        if by_slopes and (features := self.features(x, n)) is not None:
            scores = np.empty((count, len(x)))
            for part in slices(count, 2 * BLOCK // self.width):
                slopes, offsets, walls = self.slopes(part if rows is None else rows[part])
                np.matmul(slopes, features.T, out=scores[part])
                scores[part] -= n * offsets[:, None]
                if walls is not None:
                    scores[part][walls @ (features > 0).T.astype(walls.dtype) > 0] = -np.inf
            if not relative:
                family, args = self._summed(n, self.reference)
                scores += family.log_joint(x, args)
            return scores
        x = unlabelled(x, self.outcomes)
        if rows is None and len(x) >= _WIDE and self.has_products and not self.is_linear:
            return self._near_one(x, n)
        return self._by_masses(x, n, rows)

    def _near_one(self, x: Values, n: int) -> Floats:
        """The linear form about the middle reading and its likeliest state, which keeps the digits
        of readings that lie near it. The others, such as impossible ones, go by their masses, as
        do the states in which its terms would cancel."""
        slopes, _, walls = self.slopes(slice(None))
        if walls is not None:
            return self._by_masses(x, n, None)
        features = self.law.family.features(x, n, self.reference)
        moves = features - features[len(x) // 2]
        middle = self._by_masses(x[None, len(x) // 2], n, None)
        best = middle.argmax(axis=0)
        gains = self._by_masses(x, n, best) - middle[best]
        is_near = (np.abs(gains[0]) < _NEAR) & (np.abs(moves).max(axis=1) < _FAR)
        left = np.hstack([slopes - slopes[best], middle, np.ones(middle.shape)])
        scores = left @ np.where(is_near, np.vstack([moves.T, np.ones(len(x)), gains]), 0)
        if not is_near.all():
            scores[:, ~is_near] = self._by_masses(x[~is_near], n, None)
        if is_near.any() and len(rows := self._cancelling(features[is_near], middle, best)):
            scores[rows] = self._by_masses(x, n, rows)
        return np.asarray(scores)

    def _cancelling(self, features: Floats, middle: Floats, best: Ints) -> Ints:
        """The states whose terms in that form are large beside how far they fall behind."""
        slopes, spans = self.slopes(slice(None))[0], np.ptp(features, axis=0)
        apart, gaps = np.abs(slopes - slopes[best]), (middle[best] - middle)[:, 0]
        terms = gaps + (np.abs(slopes) + np.abs(slopes[best])) @ spans
        if not self.law.family.discrete:  # then the features were rounded too
            terms += apart @ np.abs(features).max(axis=0)
        return np.flatnonzero(~(terms <= _TERMS * np.maximum((gaps - apart @ spans) / _NEAR, 1)))

    def _by_masses(self, x: Values, n: int, rows: Ints | None) -> Floats:
        scores = np.empty((count := self.frame.size if rows is None else len(rows), len(x)))
        for part in slices(count, BLOCK // 4 // x.size):
            family, args = self._summed(n, self.arguments(part if rows is None else rows[part]))
            scores[part] = family.log_joint(x[None], tuple(arg[:, None] for arg in args))
        return scores

    @property
    def _has_slopes(self) -> bool:
        return self.law.is_random and self.common is not None

    @property
    def has_products(self) -> bool:
        """Whether a matrix product scores most blocks of its readings."""
        is_worth = self.is_held and self.frame.size * self.width >= _MANY
        return self._has_slopes and (is_worth or self.is_linear)

    @property
    def is_linear(self) -> bool:
        """Whether readings are wide enough that a matrix product always pays."""
        return self.width >= _WIDE and self._has_slopes

    @cached_property
    def typical(self) -> Ints:
        """States from all over the grid. Even strides could all share one value of a variable."""
        return np.unique(np.random.default_rng(0).integers(self.frame.size, size=384))

    @property
    def some(self) -> Ints | slice:
        """All states, if their arguments are held."""
        return slice(None) if self.is_held else self.typical

    @cached_property
    def reference(self) -> Arguments:
        return self.law.family.reference(self._spread_arguments(self.typical, len(self.typical)))

    def features(self, x: Values, n: int) -> Floats | None:
        """The readings for the linear form, or None where it would lose too many digits."""
        features = self.law.family.features(x, n, self.reference)
        if self.law.family.discrete:
            size = features.sum(axis=1).max() if features.min() >= 0 else np.inf
            size = max(size, n * self.reference[0].sum())  # a few huge states can set that
        else:
            size = np.square(features).sum(axis=1).max() / n
        return features if size <= _LINEAR_COUNTS else None

    def slopes(self, rows: Ints | slice) -> tuple[Floats, Floats, Floats | None]:
        """The linear form's finite slopes and offsets, and where a slope was -inf."""
        if not self.is_held:
            return self._slopes(rows)
        if self._held_slopes is None:
            self._held_slopes = self._slopes(slice(None))
        slopes, offsets, walls = self._held_slopes
        return slopes[rows], offsets[rows], None if walls is None else walls[rows]

    def hold_slopes(self, workers: Workers) -> None:
        """Work them out now, on all threads."""
        if self.is_held and self._held_slopes is None:
            parts = workers.here(self._unwalled, slices(self.frame.size, BLOCK // self.width))
            slopes, offsets = map(np.concatenate, zip(*parts, strict=True))
            finite, walls = walled(slopes)
            self._held_slopes = finite, offsets, walls

    def _slopes(self, rows: Ints | slice) -> tuple[Floats, Floats, Floats | None]:
        slopes, offsets = self._unwalled(rows)
        finite, walls = walled(slopes)
        return finite, offsets, walls

    def _unwalled(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        count = self.frame.take(rows).size
        args = (np.broadcast_to(arg, (count, self.width)) for arg in self.arguments(rows))
        return self.law.family.slopes(tuple(args), self.reference)

    def drawing(self, states: Ints, n: int) -> tuple[Family, Arguments]:
        if self.is_held:
            args = self._spread_arguments(states, len(states))
        else:
            rows, index = np.unique(states, return_inverse=True)
            args = tuple(arg[index] for arg in self._spread_arguments(rows, len(rows)))
        family, args = self._summed(n, args)
        return family, tuple(np.broadcast_arrays(*args))

    def draw(
        self, rng: Rng, states: Ints, tilted: Mask | None = None, n: int = 1
    ) -> tuple[Readings, Floats | None]:
        """For each of these states, the sum of n readings; and the ratio of `Family.tilt`."""
        family, args = self.drawing(states, n)
        drawn, ratio = family.draw(rng, args), None
        if tilted is not None:
            drawn, ratio = family.tilt(rng, drawn, args, tilted)
        return {self.name: labelled(drawn, self.outcomes)}, ratio

    @cached_property
    def rare_events(self) -> int:
        return self.law.family.rare_events(self.arguments(self.some))

    def extreme(self, rng: Rng, states: Ints, high: Floats, depth: float) -> Readings:
        family, args = self.drawing(states, 1)
        return {self.name: labelled(family.ends(rng, args, high, depth), self.outcomes)}

    @cached_property
    def blur(self) -> float:
        """That of `Family.blur`, but 0 if the noise could not mix up two states anyway."""
        if (family := self.law.family).discrete:
            return 0.0
        args = self.arguments(self.some)
        gaps, noise = np.diff(np.sort(family.centre(args)[:, 0])), family.smoothness(args).max()
        is_apart = len(gaps) == self.frame.size - 1 > 0 and gaps.min() > 1e4 * noise
        return 0.0 if is_apart else family.blur(args)

    def corners(self, states: Ints) -> Floats:
        return self.law.family.corners(self.arguments(states)) if self._held else np.empty(0)

    def windows(self, name: str, states: Ints, n: int, depth: float) -> Windows | Values:
        """Where the sum of n readings can fall in these states: limits, or a list of values."""
        if self.outcomes is not None:
            return self.outcomes[:, None]
        hopeless = self.law.is_random and self.width > 64  # one state is enough to give its size
        some = states if self.is_held and not hopeless else states[:1]
        family, args = self._summed(n, self.arguments(some))
        if not self.law.is_random:
            values = args[0] if self.is_held else self.arguments(states)[0]
            return values[distinct(values.T, len(values))[0]]
        if isinstance(family, Multinomial) and self.is_held and len(np.unique(args[0])) == 1:
            return _compositions(self.width, int(args[0][0, 0]))
        low, high, scale = np.broadcast_arrays(*family.window(depth, args), family.smoothness(args))
        counts = (high - low).max(axis=0) + 1 if family.discrete else np.full(self.width, 100)
        sizes = np.log10(counts)
        if self.width > 1 and (hopeless or not self.is_held or np.minimum(sizes, 2).sum() > 11):
            raise too_many(max(sizes.sum(), 11))
        if family.discrete:
            return Windows(low, high, scale, True)
        if depth > limits.DEPTH:
            _check_reach(family, args, low, high)
        entries = zip(*(arg.T for arg in np.broadcast_arrays(*args)), strict=True)
        edges = [x for own in entries if (x := family.panel_edges(depth, own)) is not None]
        return Windows(low, high, scale, False, edges, family.is_flat)


def _check_reach(family: Family, args: Arguments, low: Floats, high: Floats) -> None:
    """Where floating point ends a tail early, the ratios between states must have levelled off."""
    is_cut = (low == NEAREST).any() or low.min() <= -FURTHEST, high.max() >= FURTHEST
    for is_short, keys in zip(is_cut, family.tail_orders(args), strict=False):
        if is_short and any(np.ptp(key, axis=0).any() for key in keys):
            raise Unlistable(Refusal("its readings' tails go further than floating point does."))


def _compositions(length: int, total: int) -> Floats:
    ways = Multisets(length, total)
    if ways.size * length > limits.AXIS_NODES:
        raise too_many(np.log10(ways.size))
    found = ways.at(np.arange(ways.size))[0]
    counts = (found[:, :, None] == np.arange(length)).sum(axis=1) if ways.lists_letters else found
    return counts.astype(float)
