"""Numbered sets of one factor's outcomes, of which any block can be made without the rest."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from leakgauge import limits
from leakgauge.inference.grid.evidence import Alphabet, Evidence, Histograms, Letters
from leakgauge.inference.grid.multisets import Multisets
from leakgauge.inference.grid.nodes import Nodes, too_many
from leakgauge.inference.scored import Readings
from leakgauge.numerics import Floats, Ints


def product_size(sizes: Sequence[int]) -> int:
    digits = sum(map(math.log10, sizes))
    if digits > math.log10(limits.EXACT_TERMS):
        raise too_many(digits)
    return math.prod(sizes)


def digits_of(index: Ints, sizes: Sequence[int]) -> list[Ints]:
    """The index into each part of a product; the last part changes fastest."""
    found = []
    for size in reversed(sizes):
        index, digit = np.divmod(index, size)
        found.append(digit)
    return found[::-1]


class ProductSpace:
    """Every combination of the nodes on each axis of each name, in some `form` of evidence."""

    def __init__(
        self, axes: Mapping[str, Sequence[Nodes]], form: Callable[[Readings], Evidence]
    ) -> None:
        self.axes, self.form = axes, form
        self.sizes = [len(axis.values) for group in axes.values() for axis in group]
        self.size = product_size(self.sizes)
        self.refinable = any(axis.refinable for group in axes.values() for axis in group)

    def readings(self, index: Ints) -> tuple[Readings, Floats]:
        digits = iter(digits_of(index, self.sizes))
        readings, log_weights = {}, np.zeros(len(index))
        for name, group in self.axes.items():
            picks = [(axis, next(digits)) for axis in group]
            readings[name] = np.hstack([axis.values[pick] for axis, pick in picks])
            log_weights += sum(axis.log_weights[pick] for axis, pick in picks)
        return readings, log_weights

    def at(self, index: Ints) -> tuple[Evidence, Floats]:
        """These outcomes, and the log of how many each stands for."""
        readings, log_weights = self.readings(index)
        return self.form(readings), log_weights


class HistogramSpace:
    """Every histogram of n letters."""

    def __init__(self, alphabet: Alphabet, n: int) -> None:
        self.alphabet, self.multisets = alphabet, Multisets(alphabet.size, n)
        self.size, self.refinable = self.multisets.size, alphabet.refinable

    def at(self, index: Ints) -> tuple[Evidence, Floats]:
        found, log_orders = self.multisets.at(index)
        form = Letters if self.multisets.lists_letters else Histograms
        return form(self.alphabet, found), log_orders


Space = ProductSpace | HistogramSpace
