"""A group of revealed names that is independent of the others, given the item's state.

A factor lists or draws the evidence of n measurements. It has one channel for each likelihood:
one where the worlds agree on it, else two.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from leakgauge import limits
from leakgauge.engine.channel import Channel
from leakgauge.engine.direct import Direct
from leakgauge.engine.evidence import Alphabet, Evidence, Histograms, Letters, Sequences, Sums
from leakgauge.engine.indirect import Dependent
from leakgauge.engine.nodes import DEPTH, Nodes, Resolution, Windows, axes_covering, too_many
from leakgauge.engine.spaces import Multisets, Space, digits_of, product_size
from leakgauge.errors import InputError, TooLargeError
from leakgauge.numerics import BLOCK, Array, logsumexp, quiet, slices
from leakgauge.parallel.streams import probe

_SMALL_ALPHABET = 64


@dataclass(frozen=True, eq=False)
class Factor:
    channels: tuple[Channel, ...]
    covered: tuple[Array, ...]
    """For each channel, the units whose outcomes a sum must cover, as a mask."""
    tests_hypotheses: bool = False
    """Then the likelihood ratio itself matters, and a sum may not leave a scatter out."""
    _alphabets: dict[tuple[int, float], Alphabet] = field(default_factory=dict, init=False)

    @cached_property
    def sufficient(self) -> tuple[tuple[Direct, ...], float] | None:
        """Where the sum of the readings is sufficient: the leaves, and their scatter divergence."""
        leaves = tuple(leaf for c in self.channels for leaf in c.leaves if isinstance(leaf, Direct))
        plain = all(not c.stages and len(c.leaves) == 1 for c in self.channels)
        if not plain or len(leaves) < len(self.channels):
            return None
        true, assumed = leaves[0], leaves[-1]
        if type(true.law.family) is not type(assumed.law.family):
            return None
        if true.common is None or assumed.common is None:
            return None
        common = [
            tuple(np.broadcast_to(a, (1, true.width)) for a in c)
            for c in (true.common, assumed.common)
        ]
        scatter = true.law.family.scatter_divergence(*common)
        return None if scatter is None or (scatter and self.tests_hypotheses) else (leaves, scatter)

    def scatter(self, n: int) -> float:
        """What `corrective` and `mismatch` gain from the scatter that a sum leaves out."""
        return (n - 1) * self.sufficient[1] if self.sufficient else 0.0

    def space(self, n: int, resolution: Resolution) -> Space[Evidence]:
        if self.sufficient:
            return _SumSpace(self.sufficient[0], self._product(n, resolution), n)
        product = self._product(1, replace(resolution, literal=True))
        if n == 1 and product.size * self.channels[-1].breadth > BLOCK * 32:
            return _ReadingSpace(self.channels, product)
        Multisets(max(1, product.size // 64), n)  # refuse a hopeless sum before making its table
        return TallySpace(self._alphabet(product, resolution), n)

    def _product(self, n: int, resolution: Resolution) -> "_Product":
        axes, depth = {}, resolution.depth
        for name in self.channels[0].kinds:
            found = [
                channel.leaf(name).windows(name, channel.reached(units, depth), n, depth)
                for channel, units in zip(self.channels, self.covered, strict=True)
                if units.any()
            ]
            extra = [n * resolution.breaks.get(name, np.empty(0))]
            if self.channels[0].kinds[name].continuous or not self.sufficient:
                extra += [channel.corners(name, depth) for channel in self.channels]
            features = self._features(name, n, depth)
            axes[name] = axes_covering(found, features, np.concatenate(extra), resolution)
        return _Product(axes)

    def _features(self, name: str, n: int, depth: float) -> list[Windows | Array]:
        """Where states that need no covering have their mass: a density may spike there."""
        if not self.channels[0].kinds[name].continuous:
            return []
        return [
            channel.leaf(name).windows(name, channel.reached(~units, depth), n, depth)
            for channel, units in zip(self.channels, self.covered, strict=True)
            if not units.all()
        ]

    def _alphabet(self, product: "_Product", resolution: Resolution) -> Alphabet:
        key = (resolution.level if product.refinable else 0, resolution.depth)
        if key in self._alphabets and not resolution.breaks:
            return self._alphabets[key]
        if product.size * max(c.size for c in self.channels) > limits.CHANNEL_CELLS:
            raise too_many(np.log10(product.size), "outcomes in each measurement")
        readings, log_weights = product.at(np.arange(product.size))
        tables = []
        for channel in self.channels:
            parts = slices(product.size, max(64, 2 * BLOCK // channel.breadth))
            blocks = [channel.log_density({n: x[p] for n, x in readings.items()}) for p in parts]
            tables.append(np.hstack(blocks) + log_weights)
        best = np.max(
            [t[u].max(axis=0) for t, u in zip(tables, self.covered, strict=True) if u.any()], axis=0
        )
        telling = np.isneginf(tables[-1]).any(axis=0) & (len(tables) > 1)
        kept = (best > -np.inf) & (
            (best > -resolution.depth) | telling | (product.size <= _SMALL_ALPHABET)
        )
        alphabet = Alphabet(
            tuple(table[:, kept] for table in tables),
            {name: x[kept] for name, x in readings.items()},
            product.refinable,
        )
        if not resolution.breaks:
            self._alphabets[key] = alphabet
        return alphabet

    @cached_property
    def table(self) -> Alphabet | None:
        """The letters of one measurement, where they are few enough to draw from."""
        if self.sufficient or any(kind.continuous for kind in self.channels[0].kinds.values()):
            return None
        try:
            product = self._product(1, Resolution(literal=True))
            small = product.size * max(c.breadth for c in self.channels) <= 5 * limits.CHANNEL_CELLS
            return self._alphabet(product, Resolution()) if small else None
        except TooLargeError:
            return None

    def cost(self, n: int) -> tuple[float, float]:
        """The numbers held for one drawn outcome, and the terms computed in scoring it."""
        states = sum(channel.breadth for channel in self.channels)
        if self.table:
            letters = min(n, 4 * self.table.size)
            return min(24 * n, self.table.size), 8 * letters + states * (1 + letters / 64)
        width = sum(leaf.width for leaf in self.channels[0].leaves)
        linear = all(
            isinstance(leaf, Direct) and leaf.is_linear for leaf in self.channels[0].leaves
        )
        terms = 8 * width + states * (1 + width / 128 if linear else width)
        return (width, terms) if self.sufficient else (n * width, n * terms)

    @cached_property
    @quiet
    def tails_are_valid(self) -> bool:
        """Not so for poisson(y) of a Normal y, which only holds as far as draws ever go."""
        rng = probe()
        try:
            for channel in self.channels:
                if any(isinstance(leaf, Dependent) for leaf in channel.leaves):
                    units = rng.integers(channel.size, size=12)
                    readings = channel.extreme(rng, units, np.arange(12) % 3 / 2, 2 * DEPTH)
                    for scoring in self.channels:
                        scoring.log_density(readings)
        except InputError:
            return False
        return True

    def rare_events(self, side: int) -> int:
        """The smooth tails of a count are none: nothing sudden happens in them."""
        own = self.channels[side].rare_events * self.tails_are_valid
        is_sudden = own or any(leaf.rare_events for c in self.channels for leaf in c.leaves)
        if self.table and (is_sudden or self.table.size <= _SMALL_ALPHABET):
            return self.table.mixtures[side].rare_entries
        return own

    @quiet
    def draw(
        self,
        rng: Generator,
        side: int,
        units: Array,
        n: int,
        tilted: Array | None = None,
        mirrored: bool = False,
    ) -> tuple[Evidence, Array | None]:
        """Evidence from each of these units, and how much likelier it is in a tilted draw.

        If `mirrored`, every second draw is the antithetic twin of the one before.
        """
        if self.sufficient:
            leaves, leaf = self.sufficient[0], self.sufficient[0][side]
            sums, ratio = leaf.draw(rng, units, tilted, n)
            return Sums(leaves, sums[leaf.name], n), ratio
        count, listed = len(units), n if self.table is None or self.lists_letters(n) else 1
        one_tilted = None
        if tilted is not None:
            one_tilted = np.zeros((count, listed), bool)
            one_tilted[np.arange(count), rng.integers(listed, size=count)] = tilted
        evidence: Evidence
        if self.table:
            evidence, ratios = self._letters(rng, side, units, n, one_tilted, mirrored)
        else:
            flags = None if one_tilted is None else one_tilted.ravel()
            readings, ratios = self.channels[side].draw(rng, np.repeat(units, n), flags)
            evidence = Sequences(
                self.channels, {name: x.reshape(count, n, -1) for name, x in readings.items()}
            )
        return evidence, None if tilted is None else ratios.reshape(count, -1).sum(axis=1) / n

    def _letters(
        self, rng: Generator, side: int, units: Array, n: int, flat: Array | None, mirrored: bool
    ) -> tuple[Evidence, Array]:
        """Letters from the table, those marked `flat` evenly, and the parts of their ratio."""
        assert self.table is not None
        shares = np.sort(rng.random((len(units), n if self.lists_letters(n) else 1)))
        if mirrored:
            shares[1::2] = 1 - shares[::2]
        letters, log_ratios = self.table.mixtures[side].draw(shares, units[:, None], flat)
        evidence = Letters(self.table, letters)
        if self.lists_letters(n):
            return evidence, np.exp(log_ratios)
        logs = self.table.logs[side][units]
        chances = np.exp(logs - logsumexp(logs, axis=1)[:, None])
        counts = evidence.counts() + _multinomial(rng, n - 1, chances)
        even = counts / np.isfinite(logs).sum(axis=1, keepdims=True)
        return Histograms(self.table, counts), np.where(counts > 0, even * np.exp(-logs), 0)

    def lists_letters(self, n: int) -> bool:
        """Whether letters are drawn one by one, rather than as one multinomial."""
        return self.table is not None and n <= 4 * self.table.size


def _multinomial(rng: Generator, n: int, chances: Array) -> Array:
    """NumPy gives the last letter whatever rounding leaves over, so the likeliest goes last."""
    rows, likeliest = np.arange(len(chances)), chances.argmax(axis=1)
    padded = np.pad(chances, ((0, 0), (0, 1)))
    padded[rows, likeliest] = 0
    counts = rng.multinomial(n, padded)
    counts[rows, likeliest] = counts[:, -1]
    return counts[:, :-1]


class _Product:
    """Every combination of the nodes on each axis of each name."""

    def __init__(self, axes: Mapping[str, Sequence[Nodes]]) -> None:
        self.axes = axes
        self.sizes = [len(axis.values) for group in axes.values() for axis in group]
        self.size = product_size(self.sizes)
        self.refinable = any(axis.refinable for group in axes.values() for axis in group)

    def at(self, index: Array) -> tuple[Mapping[str, Array], Array]:
        digits = iter(digits_of(index, self.sizes))
        readings, log_weights = {}, np.zeros(len(index))
        for name, group in self.axes.items():
            picks = [(axis, next(digits)) for axis in group]
            readings[name] = np.hstack([axis.values[pick] for axis, pick in picks])
            log_weights += sum(axis.log_weights[pick] for axis, pick in picks)
        return readings, log_weights


class _SumSpace:
    def __init__(self, leaves: tuple[Direct, ...], product: _Product, n: int) -> None:
        self.leaves, self.product, self.n = leaves, product, n
        self.size, self.refinable = product.size, product.refinable

    def at(self, index: Array) -> tuple[Evidence, Array]:
        readings, log_weights = self.product.at(index)
        return Sums(self.leaves, readings[self.leaves[0].name], self.n), log_weights


class _ReadingSpace:
    def __init__(self, channels: tuple[Channel, ...], product: _Product) -> None:
        self.channels, self.product = channels, product
        self.size, self.refinable = product.size, product.refinable

    def at(self, index: Array) -> tuple[Evidence, Array]:
        readings, log_weights = self.product.at(index)
        return Sequences(self.channels, {n: x[:, None] for n, x in readings.items()}), log_weights


class TallySpace:
    """Every histogram of n letters."""

    def __init__(self, alphabet: Alphabet, n: int) -> None:
        self.alphabet, self.multisets = alphabet, Multisets(alphabet.size, n)
        self.size, self.refinable = self.multisets.size, alphabet.refinable

    def at(self, index: Array) -> tuple[Evidence, Array]:
        found, log_orders = self.multisets.at(index)
        form = Letters if self.multisets.lists_letters else Histograms
        return form(self.alphabet, found), log_orders
