"""What n measurements showed, for a block of outcomes, in the smallest form that loses nothing.

`score(likelihood, relative)` gives the log-likelihood [inputs, outcomes].
If `relative`, it may leave out a term that is the same in every input.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.mixture import Mixture, walled
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import Role
from leakgauge.numerics import BLOCK, Floats, Ints, Values, is_text, same, slices


@dataclass(frozen=True, eq=False)
class Sums:
    """The sum [outcomes, length] of each outcome's readings."""

    leaves: tuple[Direct, ...]
    values: Values
    n: int

    def score(self, likelihood: Role, relative: bool) -> Floats:
        return self.leaves[likelihood].score(self.values, self.n, relative)

    def means(self) -> Readings:
        leaf = self.leaves[0]
        return {leaf.name: self.values / self.n if leaf.law.is_random else self.values}


@dataclass(frozen=True, eq=False)
class Sequences:
    """Every reading, as [outcomes, n, length] for each name."""

    instruments: tuple[Instrument, ...]
    values: Readings

    @staticmethod
    def of(instruments: tuple[Instrument, ...], n: int, readings: Readings) -> "Sequences":
        """From the n readings of each outcome in turn."""
        shaped = {name: x.reshape(-1, n, x.shape[1]) for name, x in readings.items()}
        return Sequences(instruments, shaped)

    def score(self, likelihood: Role, relative: bool) -> Floats:
        instrument = self.instruments[likelihood]
        count, n, _ = next(iter(self.values.values())).shape
        total = np.zeros((instrument.size, count))
        for part in slices(n, 2 * BLOCK // (count * instrument.breadth)):
            block = {name: x[:, part].reshape(-1, x.shape[2]) for name, x in self.values.items()}
            logs = instrument.log_density(block, relative)
            total += logs.reshape(*total.shape, -1).sum(axis=2) if logs.shape[1] > count else logs
        return total

    def means(self) -> Readings:
        return {name: _mean(x) for name, x in self.values.items()}


def _mean(readings: Values) -> Values:
    if is_text(readings):
        return readings[:, 0]
    steady = (readings == readings[:, :1]).all(axis=1)  # a mean of equal values must equal them
    return np.where(steady, readings[:, 0], readings.mean(axis=1))


@dataclass(frozen=True, eq=False)
class Alphabet:
    """A finite set of letters, with their log mass [inputs, letters] under each likelihood."""

    logs: tuple[Floats, ...]
    readings: Readings
    refinable: bool = False

    @property
    def size(self) -> int:
        return int(self.logs[0].shape[1])

    @cached_property
    def split(self) -> tuple[tuple[Floats, Floats | None], ...]:
        return tuple(map(walled, self.logs))

    @cached_property
    def mixtures(self) -> tuple[Mixture, ...]:
        return tuple(map(Mixture.from_dense, self.logs))


@dataclass(frozen=True, eq=False)
class Letters:
    """The letters [outcomes, n] that were seen, in any order."""

    alphabet: Alphabet
    letters: Ints

    def score(self, likelihood: Role, relative: bool) -> Floats:
        if self.alphabet.size <= 24 * self.letters.shape[1]:  # a matrix product beats look-ups
            return Histograms(self.alphabet, self.counts()).score(likelihood, relative)
        logs = self.alphabet.logs[likelihood]
        total = logs.take(self.letters[:, 0], axis=1)
        for letters in self.letters.T[1:]:
            total += logs.take(letters, axis=1)
        return total

    def counts(self) -> Ints:
        count, size = len(self.letters), self.alphabet.size
        keys = self.letters + size * np.arange(count)[:, None]
        return np.bincount(keys.ravel(), minlength=count * size).reshape(count, size)

    def means(self) -> Readings:
        return {name: _mean(x[self.letters]) for name, x in self.alphabet.readings.items()}


@dataclass(frozen=True, eq=False)
class Histograms:
    """How often [outcomes, letters] each letter was seen."""

    alphabet: Alphabet
    counts: Ints

    def score(self, likelihood: Role, relative: bool) -> Floats:
        logs, walls = self.alphabet.split[likelihood]
        total = logs @ self.counts.T.astype(float)
        if walls is not None:
            total[walls @ self.counts.T.astype(np.float32) > 0] = -np.inf
        return np.asarray(total)

    def means(self) -> Readings:
        n, commonest = self.counts[0].sum(), self.counts.argmax(axis=1)
        found = {name: x[commonest] for name, x in self.alphabet.readings.items()}
        for name, x in self.alphabet.readings.items():
            if not is_text(x):
                mean = self.counts @ x / n
                found[name] = np.where(same(found[name], mean), found[name], mean)
        return found


@dataclass(frozen=True, eq=False)
class Repeated:
    """Outcomes that repeat within a block, each scored once."""

    distinct: "Evidence"
    index: Ints

    def score(self, likelihood: Role, relative: bool) -> Floats:
        return self.distinct.score(likelihood, relative).take(self.index, axis=1)

    def means(self) -> Readings:
        return {name: x[self.index] for name, x in self.distinct.means().items()}


Evidence = Sums | Sequences | Letters | Histograms | Repeated
