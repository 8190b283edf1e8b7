"""A group of revealed names that is independent of the others, given the item's state.

A factor lists or draws the evidence of n measurements. It has one instrument for each likelihood:
one where the worlds agree on it, else two.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference.backend import Kind
from leakgauge.inference.grid import pooling
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import Alphabet, Evidence, Sequences, Sums, Unread
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.letters import draw_histograms, draw_letters
from leakgauge.inference.grid.multisets import Multisets
from leakgauge.inference.grid.nodes import (
    Nodes,
    Resolution,
    Unlistable,
    Windows,
    axes_covering,
    too_many,
)
from leakgauge.inference.grid.spaces import HistogramSpace, ProductSpace, Space
from leakgauge.inference.grid.tilting import Order
from leakgauge.inference.scored import Readings
from leakgauge.model.heavy_tails import DEEPEST
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.model.stages import Stage
from leakgauge.numerics import BLOCK, Floats, Mask, Rng, Values
from leakgauge.parallel.streams import probe

_SMALL_ALPHABET = 64
_MANY_READINGS, _LEVELS = 32, 3
_MOST_NODES, _TERMS_ON_NODES = 4096, 1e7
_QUADRATURE_ERROR = 1e-6
"""In nats, over all readings."""


class Sufficient(NamedTuple):
    """The sum of the readings loses nothing about the state, under either likelihood."""

    leaves: tuple[Direct, ...]
    scatter: float
    """What `corrective` and `mismatch` gain, for each further reading, from the spread about it."""

    @property
    def true(self) -> Direct:
        return self.leaves[TRUTH]


class Cost(NamedTuple):
    """The numbers held for one drawn outcome, and the terms computed in scoring it."""

    numbers: float
    terms: float


@dataclass(frozen=True, eq=False)
class Factor:
    instruments: tuple[Instrument, ...]
    covered: tuple[Mask, ...]
    """For each instrument, the inputs whose outcomes a sum must cover."""
    tests_hypotheses: bool = False
    """Then the likelihood ratio itself matters, and a sum may not leave a scatter out."""
    stage: Stage = field(default_factory=Stage)
    is_tallied: bool = False
    """Whether the chance of a verdict depends on each of its readings, so that no sum will do."""
    is_judged: bool = False
    """Whether a verdict depends on its readings at all."""
    nodes: Alphabet | None = None
    """Those of a quadrature, if they are drawn in place of continuous readings."""
    _alphabets: dict[tuple[int, float], Alphabet] = field(default_factory=dict, init=False)
    _quadratures: dict[int, tuple["Factor", float] | None] = field(default_factory=dict, init=False)

    @property
    def kinds(self) -> Mapping[str, Kind]:
        return self.instruments[TRUTH].kinds

    @property
    def sizes(self) -> tuple[int, ...]:
        """The inputs under each likelihood."""
        return tuple(map(len, self.covered))

    @property
    def repeats(self) -> int:
        """The readings, seen or not, that one measurement of a schedule stands for."""
        return self.stage.count(1)

    @property
    def terms(self) -> int:
        """Those in scoring an outcome, where they are more than its inputs."""
        return 0

    @cached_property
    def sums(self) -> Sufficient | None:
        leaves = tuple(filter(None, (instrument.only_leaf for instrument in self.instruments)))
        if len(leaves) < len(self.instruments) or self.is_tallied:
            return None
        true, assumed = leaves[0], leaves[-1]
        if type(true.law.family) is not type(assumed.law.family):
            return None
        if true.common is None or assumed.common is None:
            return None
        spread = partial(np.broadcast_to, shape=(1, true.width))
        common = (tuple(map(spread, args)) for args in (true.common, assumed.common))
        scatter = true.law.family.scatter_divergence(*common)
        if scatter is None or (scatter and self.tests_hypotheses):
            return None
        return Sufficient(leaves, scatter)

    def blur(self, n: int) -> float:
        """The largest gap between floating-point numbers near a reading or sum, over its noise."""
        return self.instruments[TRUTH].blur * (math.sqrt(n) if self.sums else 1)

    def space(self, n: int, resolution: Resolution) -> Space:
        if not n:
            nothing = {"": [Nodes.plain(np.zeros(1))]}
            return ProductSpace(nothing, self._unread)
        if n > 1 and not self.sums and self._in_logs:
            return self._in_logs.space(n, resolution)
        if resolution.pooled and self.to_pool(n):
            return self._pooled(n, resolution)
        if self.sums:
            return self._product(n, resolution)
        resolution = self._deepened(resolution)
        if n == 1 and self._is_banded:
            return self._product(1, resolution)
        product = self._product(1, replace(resolution, literal=True))
        if n == 1 and product.size * self.instruments[-1].breadth > BLOCK * 32:
            return product
        # Refuse a hopeless sum before making its table. Nearly all nodes along one reading matter.
        is_line = product.refinable and len(product.sizes) == 1
        least = Multisets(max(1, product.size // (8 if is_line else 64)), n).size * max(self.sizes)
        if is_line and least > (most := resolution.most_terms):
            raise too_many(np.log10(least), f"terms or more, and the limit is {most:.2g}")
        return HistogramSpace(self._alphabet(product, resolution), n)

    @property
    def _is_banded(self) -> bool:
        """Then one reading is as smooth as the hidden count behind it, and may take strides."""
        return not self.is_judged and all(instrument.bands for instrument in self.instruments)

    def to_pool(self, n: int) -> int:
        """How many continuous numbers it shows, if they are alike and their table is small."""
        if self.is_judged or not n or not any(kind.continuous for kind in self.kinds.values()):
            return 0
        if n > 1 and not self.sums and self._in_logs:
            return self._in_logs.to_pool(n)
        product = self._product(n if self.sums else 1, Resolution(literal=True))
        entries = product.size * sum(each.breadth for each in self.instruments)
        is_small = entries * 2**pooling.FIRST_LEVEL <= pooling.MOST_ENTRIES
        is_line = len(product.sizes) == 1 and product.refinable
        return (1 if self.sums else n) if is_small and is_line else 0

    def _pooled(self, n: int, resolution: Resolution) -> HistogramSpace:
        fine = replace(resolution, level=pooling.level_of_nodes(resolution.level))
        if not self.sums:
            nodes = self.letters(self._deepened(fine))
            return HistogramSpace(pooling.pooled(nodes, resolution.level), n)
        product = self._product(n, fine)
        if product.size * max(self.sizes) > limits.CHANNEL_CELLS:
            raise too_many(np.log10(product.size), "sums to pool")
        sums, widths = product.readings(np.arange(product.size))
        evidence, roles = self.evidence_of(n, sums), [*Role][: len(self.instruments)]
        logs = tuple(evidence.score(role, False) + widths for role in roles)
        nodes = Alphabet(logs, evidence.means(), True, widths)
        return HistogramSpace(pooling.pooled(nodes, resolution.level), 1)

    @cached_property
    def _in_logs(self) -> "Factor | None":
        """Lognormal readings as their logarithms, if the sum of those loses nothing."""
        instruments = []
        for instrument in self.instruments:
            if self.is_judged or not ((x := instrument.only_leaf) and (logs := x.in_logs())):
                return None
            kinds = {logs.name: instrument.kinds[x.name]}
            instruments.append(replace(instrument, kinds=kinds, leaves=(logs,)))
        factor = replace(self, instruments=tuple(instruments))
        return factor if factor.sums and not factor.sums.scatter else None

    def _deepened(self, resolution: Resolution) -> Resolution:
        """A light tail charges a power of the reading, whose mean lies far out in a heavy one."""
        depths, assumed = [resolution.depth], self.instruments[-1]
        for true in self.instruments[TRUTH].leaves:
            other = assumed.leaf(true.names[0])
            if isinstance(true, Direct) and isinstance(other, Direct) and true.law.family.is_curved:
                power = other.law.family.tail_power
                depths += [true.law.family.moment_depth(power, true.arguments(true.some))]
        return replace(resolution, depth=min(max(depths), max(resolution.depth, DEEPEST)))

    def _unread(self, nothing: Readings) -> Unread:
        return Unread(self.sizes, len(nothing[""]))

    def after(self, own: Evidence, earlier: Sequence[Evidence]) -> Evidence:
        """Its evidence, beside that of the factors before it."""
        return own

    def read(self, readings: Readings, earlier: Sequence[Evidence] = ()) -> Evidence:
        """From readings [outcomes, n, length]."""
        return Sequences(self.instruments, {name: readings[name] for name in self.kinds})

    def line(self, resolution: Resolution) -> tuple[str, Floats] | None:
        """The name and the nodes of its reading, if that is one number and is not listed whole."""
        product = self._product(1, replace(resolution, literal=True))
        if len(product.sizes) > 1 or not product.refinable:
            return None
        ((name, (axis,)),) = product.axes.items()
        return name, np.sort(axis.values[:, 0])

    def letters(self, resolution: Resolution) -> Alphabet:
        """All that one measurement can show."""
        return self._alphabet(self._product(1, replace(resolution, literal=True)), resolution)

    def _product(self, n: int, resolution: Resolution) -> ProductSpace:
        axes, depth = {}, resolution.depth
        for name in self.kinds:
            found = [
                instrument.windows(name, inputs, n, depth)
                for instrument, inputs in zip(self.instruments, self.covered, strict=True)
                if inputs.any()
            ]
            extra = [n * resolution.breaks.get(name, np.empty(0))]
            extra += [resolution.peaks[name]] if name in resolution.peaks else []
            if self.kinds[name].continuous or not self.sums:
                extra += [instrument.corners(name, depth) for instrument in self.instruments]
            features = self._features(name, n, depth)
            points, needs = np.concatenate(extra), (self.is_judged, self.tests_hypotheses)
            axes[name] = axes_covering(found, features, points, resolution, *needs)
        return ProductSpace(axes, partial(self.evidence_of, n))

    def evidence_of(self, n: int, readings: Readings) -> Evidence:
        """From each outcome's sum, or else from its n readings in turn."""
        if self.sums:
            return Sums(self.sums.leaves, readings[self.sums.true.name], n)
        return Sequences.of(self.instruments, n, readings)

    def _features(self, name: str, n: int, depth: float) -> list[Windows | Values]:
        """Where states that need no covering have their mass: a density may spike there."""
        if not (self.kinds[name].continuous or self._is_banded):
            return []
        return [
            instrument.windows(name, ~inputs, n, depth)
            for instrument, inputs in zip(self.instruments, self.covered, strict=True)
            if not inputs.all()
        ]

    def _alphabet(self, product: ProductSpace, resolution: Resolution) -> Alphabet:
        if resolution.thinned:  # another key: its nodes must not serve a sum over every count
            resolution = replace(resolution, level=-1 - resolution.level)
        key = (resolution.level if product.refinable else 0, resolution.depth)
        is_plain = not (resolution.breaks or resolution.peaks)
        if key in self._alphabets and is_plain:
            return self._alphabets[key]
        if product.size * max(c.size for c in self.instruments) > limits.CHANNEL_CELLS:
            raise too_many(np.log10(product.size), "outcomes in each measurement")
        readings, log_weights = product.readings(np.arange(product.size))
        tables = []
        for instrument in self.instruments:
            blocks = instrument.in_blocks(readings, max(64, 2 * BLOCK // instrument.breadth))
            tables.append(np.hstack([logs for _, logs in blocks]) + log_weights)
        covered = zip(tables, self.covered, strict=True)
        best = np.max([table[rows].max(axis=0) for table, rows in covered if rows.any()], axis=0)
        telling = np.isneginf(tables[-1]).any(axis=0) & (len(tables) > 1)
        matters = (best > -resolution.depth) | telling | (product.size <= _SMALL_ALPHABET)
        kept = matters & (best > -np.inf)
        letters = {name: x[kept] for name, x in readings.items()}
        logs = tuple(table.compress(kept, axis=1) for table in tables)
        alphabet = Alphabet(logs, letters, product.refinable, log_weights[kept])
        if is_plain:
            self._alphabets[key] = alphabet
        return alphabet

    @cached_property
    def table(self) -> Alphabet | None:
        """The letters of one measurement, where they are few enough to draw from."""
        if self.sums or any(kind.continuous for kind in self.kinds.values()):
            return self.nodes
        try:
            product = self._product(1, Resolution(literal=True))
            if product.size * max(i.breadth for i in self.instruments) > 5 * limits.CHANNEL_CELLS:
                return None
            return self._alphabet(product, Resolution())
        except Unlistable:
            return None

    def on_nodes(self, n: int) -> "Factor":
        """For a measure that is smooth in the readings, whose mean is then that of the quadrature.
        A histogram of the nodes costs the same however many readings there are."""
        is_continuous = any(kind.continuous for kind in self.kinds.values())
        if n < _MANY_READINGS or not is_continuous or self.sums or self.is_judged:
            return self
        for level in range(_LEVELS):
            if (found := self._quadrature(level)) is None:
                break
            factor, error = found
            if n * error <= _QUADRATURE_ERROR:
                return min(self, factor, key=lambda each: each.cost(n).terms)
        return self

    def _quadrature(self, level: int) -> tuple["Factor", float] | None:
        """On the nodes of a level; and the most that the next one moves a mean log-likelihood."""
        if level not in self._quadratures:
            self._quadratures[level] = None
            with suppress(Unlistable):
                plain = self._deepened(Resolution(literal=True))
                own, finer = (replace(plain, level=level + step) for step in (0, 1))
                product, breadth = self._product(1, own), max(x.breadth for x in self.instruments)
                if product.size <= min(_MOST_NODES, _TERMS_ON_NODES / breadth):
                    nodes = self._alphabet(product, own)
                    means = (x.mean_logs(self.covered) for x in (nodes, self.letters(finer)))
                    error = float(np.abs(np.subtract(*means)).max())
                    drawn = replace(nodes, depth=own.depth)
                    self._quadratures[level] = replace(self, nodes=drawn), error
        return self._quadratures[level]

    def cost(self, n: int) -> Cost:
        states = sum(instrument.breadth for instrument in self.instruments)
        if self.table:
            letters = min(n, self._most_listed)
            return Cost(min(24 * n, self.table.size), 8 * letters + states * (1 + letters / 64))
        leaves = self.instruments[TRUTH].leaves
        width = sum(leaf.width for leaf in leaves)
        linear = all(isinstance(leaf, Direct) and leaf.is_linear for leaf in leaves)
        tables = [] if self.sums else [x.interpolation(n) for x in self.instruments]
        if tables and all(tables):
            return Cost(n, 8 * n + states + sum(table.terms(n) for table in tables if table))
        terms = 8 * width + states * (1 + width / 128 if linear else width)
        return Cost(width, terms) if self.sums else Cost(n * width, n * terms)

    @cached_property
    def tails_are_valid(self) -> bool:
        """Not so for poisson(y) of a Normal y, which only holds as far as draws ever go."""
        rng, high = probe(), np.arange(12) % 3 / 2
        try:
            for instrument in (each for each in self.instruments if each.is_chained):
                inputs = rng.integers(instrument.size, size=len(high))
                readings = instrument.extreme(rng, inputs, high, 2 * limits.DEPTH)
                for scoring in self.instruments:
                    scoring.log_density(readings)
        except InputError:
            return False
        return True

    def rare_events(self, likelihood: Role) -> int:
        """The smooth tails of a count are none: nothing sudden happens in them."""
        own = self.instruments[likelihood].rare_events * self.tails_are_valid
        is_sudden = own or any(leaf.rare_events for c in self.instruments for leaf in c.leaves)
        if self.table and not self.nodes and (is_sudden or self.table.size <= _SMALL_ALPHABET):
            return self.table.mixtures[likelihood].rare_entries
        return own

    @property
    def _most_listed(self) -> int:
        """Most nodes lie where no reading falls, and cost a multinomial little."""
        assert self.table
        return self.table.size // 2 if self.nodes else 4 * self.table.size

    def lists_letters(self, n: int) -> bool:
        """Whether letters are drawn one by one, rather than as one multinomial."""
        return self.table is not None and n <= self._most_listed

    def draw(
        self, rng: Rng, order: Order, earlier: Sequence[Evidence] = ()
    ) -> tuple[Evidence, Floats | None]:
        """Evidence from each input, in its smallest form; and how much likelier it is if tilted."""
        likelihood, inputs, n, tilted, *_ = order
        if not n:
            return Unread(self.sizes, len(inputs)), None
        if self.sums:
            sums, ratio = self.sums.leaves[likelihood].draw(rng, inputs, tilted, n)
            return self.evidence_of(n, sums), ratio
        evidence: Evidence
        if self.table:
            draw = draw_letters if self.lists_letters(n) else draw_histograms
            evidence, ratios = draw(rng, self.table, order)
        else:
            instrument, marks = self.instruments[likelihood], order.one_tilted(rng)
            readings, ratios = instrument.draw(rng, np.repeat(inputs, n), marks)
            evidence = Sequences.of(self.instruments, n, readings)
        return evidence, None if tilted is None else ratios.reshape(len(inputs), -1).sum(axis=1) / n
