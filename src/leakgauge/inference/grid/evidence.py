"""What n measurements showed, for a block of outcomes, in the smallest form that loses nothing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.interpolation import Interpolation
from leakgauge.inference.grid.mixture import Mixture, walled
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import Role
from leakgauge.numerics import (
    BLOCK,
    Floats,
    Ints,
    Mask,
    Values,
    distinct,
    finite_or_zero,
    is_text,
    same,
    slices,
)


class Evidence(ABC):
    @abstractmethod
    def score(self, likelihood: Role, relative: bool) -> Floats:
        """The log-likelihood [inputs, outcomes]. If `relative`, it may leave out a term that is
        the same in every input."""

    @abstractmethod
    def means(self) -> Readings: ...

    def tally(self) -> tuple[Readings, Ints]:
        """Some readings, and how often [outcomes, readings] each was seen. A sum cannot say."""
        raise NotImplementedError

    def log_widths(self) -> Floats | float:
        return 0.0


@dataclass(frozen=True, eq=False)
class Unread(Evidence):
    """No reading: it was taken before, once and for all."""

    inputs: tuple[int, ...]
    count: int

    def score(self, likelihood: Role, relative: bool) -> Floats:
        return np.zeros((self.inputs[likelihood], self.count))

    def means(self) -> Readings:
        return {}


@dataclass(frozen=True, eq=False)
class Sums(Evidence):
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
class Sequences(Evidence):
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
        if table := instrument.interpolation(n):
            return self._interpolated(instrument, table)
        total = np.zeros((instrument.size, count))
        for part in slices(n, 2 * BLOCK // (count * instrument.breadth)):
            block = {name: x[:, part].reshape(-1, x.shape[2]) for name, x in self.values.items()}
            logs = instrument.log_density(block, relative)
            total += logs.reshape(*total.shape, -1).sum(axis=2) if logs.shape[1] > count else logs
        return total

    def _interpolated(self, instrument: Instrument, table: Interpolation) -> Floats:
        (name,) = instrument.kinds
        total, is_left = table.summed(self.values[name][:, :, 0])
        outcomes, left = np.nonzero(is_left)[0], {name: self.values[name][is_left]}
        for part, logs in instrument.in_blocks(left, max(64, BLOCK // instrument.breadth)):
            own, starts = np.unique(outcomes[part], return_index=True)
            total[:, own] += np.add.reduceat(logs, starts, axis=1)
        return total

    def means(self) -> Readings:
        return {name: _mean(x) for name, x in self.values.items()}

    def tally(self) -> tuple[Readings, Ints]:
        count, n, _ = next(iter(self.values.values())).shape
        each = {name: x.reshape(count * n, -1) for name, x in self.values.items()}
        first, letters = distinct(each.values(), count * n)
        return {name: x[first] for name, x in each.items()}, _counts(
            letters.reshape(count, n), len(first)
        )


def _counts(letters: Ints, size: int) -> Ints:
    keys = letters + size * np.arange(len(letters))[:, None]
    return np.bincount(keys.ravel(), minlength=len(letters) * size).reshape(-1, size)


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
    log_widths: Floats | float = 0.0
    """The part of the `logs` that is the weight of a node."""
    depth: float = np.inf
    """No input draws a letter that it finds rarer than exp(-depth), even when tilted."""

    def __post_init__(self) -> None:
        # In any other order, `take` would copy the whole table for each block.
        object.__setattr__(self, "logs", tuple(map(np.ascontiguousarray, self.logs)))

    @property
    def size(self) -> int:
        return int(self.logs[0].shape[1])

    @property
    def log_width_of_each(self) -> Floats:
        return np.broadcast_to(self.log_widths, self.size)

    def places(self, readings: Readings) -> Ints:
        """Which letter each of these readings is, or -1."""
        both = [np.concatenate([x, readings[name]]) for name, x in self.readings.items()]
        first, group = distinct(both, len(both[0]))
        return np.where(first < self.size, first, -1)[group[self.size :]]

    def mean_logs(self, covered: tuple[Mask, ...]) -> Floats:
        """[some covered inputs, inputs]: the mean of each finite log density, in one reading."""
        sources = np.vstack([logs[own] for logs, own in zip(self.logs, covered, strict=True)])
        densities = finite_or_zero(np.vstack(self.logs) - self.log_widths)
        return np.asarray(np.exp(sources[:: 1 + len(sources) // 128]) @ densities.T)

    @cached_property
    def split(self) -> tuple[tuple[Floats, Floats | None], ...]:
        return tuple(map(walled, self.logs))

    @cached_property
    def mixtures(self) -> tuple[Mixture, ...]:
        return tuple(map(Mixture.from_dense, self.drawn_logs))

    @cached_property
    def drawn_logs(self) -> tuple[Floats, ...]:
        if self.depth == np.inf:
            return self.logs
        return tuple(np.where(logs > -self.depth, logs, -np.inf) for logs in self.logs)


@dataclass(frozen=True, eq=False)
class Letters(Evidence):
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

    def log_widths(self) -> Floats:
        return np.asarray(self.alphabet.log_width_of_each[self.letters].sum(axis=1))

    def counts(self) -> Ints:
        return _counts(self.letters, self.alphabet.size)

    def tally(self) -> tuple[Readings, Ints]:
        return self.alphabet.readings, self.counts()

    def means(self) -> Readings:
        return {name: _mean(x[self.letters]) for name, x in self.alphabet.readings.items()}


@dataclass(frozen=True, eq=False)
class Histograms(Evidence):
    """How often [outcomes, letters] each letter was seen."""

    alphabet: Alphabet
    counts: Ints

    def score(self, likelihood: Role, relative: bool) -> Floats:
        logs, walls = self.alphabet.split[likelihood]
        total = logs @ self.counts.T.astype(float)
        if walls is not None:
            total[walls @ self.counts.T.astype(np.float32) > 0] = -np.inf
        return np.asarray(total)

    def tally(self) -> tuple[Readings, Ints]:
        return self.alphabet.readings, self.counts

    def log_widths(self) -> Floats:
        return np.asarray(self.counts @ self.alphabet.log_width_of_each)

    def means(self) -> Readings:
        n, commonest = self.counts[0].sum(), self.counts.argmax(axis=1)
        found = {name: x[commonest] for name, x in self.alphabet.readings.items()}
        for name, x in self.alphabet.readings.items():
            if not is_text(x):
                mean = self.counts @ x / n
                found[name] = np.where(same(found[name], mean), found[name], mean)
        return found


@dataclass(frozen=True, eq=False)
class Repeated(Evidence):
    """Outcomes that repeat within a block, each scored once."""

    distinct: Evidence
    index: Ints

    def score(self, likelihood: Role, relative: bool) -> Floats:
        return self.distinct.score(likelihood, relative).take(self.index, axis=1)

    def means(self) -> Readings:
        return {name: x[self.index] for name, x in self.distinct.means().items()}

    def tally(self) -> tuple[Readings, Ints]:
        readings, counts = self.distinct.tally()
        return readings, counts[self.index]
