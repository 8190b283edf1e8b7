"""Revealed outputs whose chances are counted in draws along a chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference.grid.chain import Chain
from leakgauge.inference.scored import Readings
from leakgauge.inference.simulated import SimulatedChannel
from leakgauge.model.syntax import is_condition
from leakgauge.numerics import (
    BLOCK,
    Floats,
    Ints,
    Mask,
    Rng,
    Values,
    distinct,
    ranges,
    same,
    slices,
)
from leakgauge.parallel.streams import Seed, generator
from leakgauge.parallel.workers import Workers

_WORTH_A_RUN = 2048
"""From so many draws on, each state is simulated by itself."""
_LABEL = "simulating a channel"
_Tally = tuple[int, Readings, Values]
"""A first state, some letters, and their counts [states, letters]."""


class _Run(NamedTuple):
    state: int
    first: int
    draws: int


@dataclass(frozen=True, eq=False)
class Simulated(SimulatedChannel):
    """Their sources are hidden, so the chance of each of the `letters` is estimated from draws."""

    chain: Chain
    letters: Readings
    seed: Seed = ()
    more: dict[_Run, _Tally] = field(default_factory=dict)
    """The runs that have topped it up, which serve the next question too."""

    rare_events = 0

    @staticmethod
    def pending(chain: Chain) -> "Simulated":
        nothing = np.empty((chain.frame.size, 0))
        numbers = chain.frame.size * (chain.width + 12)  # counting costs as much as a dozen
        return Simulated(chain.names, numbers, nothing, nothing, nothing, chain, {})

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def blur(self) -> float:
        return self.chain.blur

    @property
    def has_every_value(self) -> bool:
        definition = self.chain.frame.space.definitions.get(self.names[0])
        if self.width > 1 or self.chain.lengths[self.names[0]] or self.counts.shape[1] != 2:
            return False
        is_bit = self.chain.laws[self.names[0]].family.name == "bernoulli"
        return is_bit or (definition is not None and is_condition(definition.tree))

    def fitted(self, draws: int, seed: Seed, workers: Workers) -> "Simulated":
        size, chain = self.chain.frame.size, self.chain
        if draws < _WORTH_A_RUN:
            parts = slices(size * draws, 4 * BLOCK // chain.width)
            tallies = workers.map(_counted, (chain, draws, seed), parts, _LABEL)
        else:
            runs = [run for state in range(size) for run in self._runs(state, 0, draws)]
            tallies = workers.map(_counted_run, (chain, seed), runs, _LABEL)
        return replace(self, seed=seed, more={})._adding(tallies)

    def topped_up(self, rounds: Ints, workers: Workers) -> "Simulated":
        draws, job = self.draws, (self.chain, self.seed)
        each = zip(*(x.tolist() for x in ranges(rounds)), strict=True)
        runs = [run for state, done in each for run in self._runs(state, (done + 1) * draws, draws)]
        new = [run for run in runs if run not in self.more]
        self.more.update(zip(new, workers.map(_counted_run, job, new, _LABEL), strict=True))
        return self._adding([(0, self.letters, self.counts), *map(self.more.__getitem__, runs)])

    def _runs(self, state: int, done: int, draws: int) -> list[_Run]:
        parts = slices(draws, max(64 * BLOCK // self.chain.width, _WORTH_A_RUN))
        return [_Run(state, done + part.start, part.stop - part.start) for part in parts]

    def _adding(self, tallies: Iterable[_Tally]) -> "Simulated":
        size, found, examples = self.chain.frame.size, dict[tuple[object, ...], Floats](), []
        for first, letters, counts in tallies:
            for place in range(counts.shape[1]):
                example = {name: values[place] for name, values in letters.items()}
                key = tuple(_rounded(entry) for row in example.values() for entry in row.tolist())
                if key not in found:
                    found[key] = np.zeros(size)
                    examples.append(example)
                found[key][first : first + len(counts)] += counts[:, place]
            _check_few(self.chain, len(found))
        letters = {name: np.array([example[name] for example in examples]) for name in self.names}
        return replace(self, letters=letters).counted(np.column_stack(list(found.values())))

    def log_density(self, readings: Readings, relative: bool = False) -> Floats:
        fits = (same(known[:, None], readings[name][None]) for name, known in self.letters.items())
        matches = np.all([entries.all(axis=2) for entries in fits], axis=0)
        chances = self.chances[:, matches.argmax(axis=0)]
        return np.log(np.where(matches.any(axis=0), chances, self.unseen))

    def draw(
        self, rng: Rng, states: Ints, tilted: Mask | None = None
    ) -> tuple[Readings, Floats | None]:
        picked = rng.multinomial(1, self.chances[states]).argmax(axis=1)
        return {name: values[picked] for name, values in self.letters.items()}, None

    def extreme(self, rng: Rng, states: Ints, high: Floats, depth: float) -> Readings:
        return self.draw(rng, states)[0]

    def windows(self, name: str, states: Ints, n: int, depth: float) -> Floats:
        return self.letters[name]


def _rounded(entry: float | str) -> float | str:
    return entry if isinstance(entry, str) or entry % 1 == 0 else float(f"{entry:.13g}")


def _counted(job: tuple[Chain, int, Seed], part: slice) -> _Tally:
    chain, draws, seed = job
    states = np.arange(part.start, part.stop) // draws
    readings, _ = chain.draw(generator(*seed, part.start), states)
    first, letter = distinct((c for values in readings.values() for c in values.T), len(states))
    _check_few(chain, len(first))
    rows = states - states[0]
    counts = np.bincount(rows * len(first) + letter, minlength=(rows[-1] + 1) * len(first))
    letters = {name: values[first] for name, values in readings.items()}
    return int(states[0]), letters, counts.reshape(-1, len(first))


def _counted_run(job: tuple[Chain, Seed], run: _Run) -> _Tally:
    (chain, seed), found = job, []
    for readings in chain.draw_often(generator(*seed, run.state, run.first), run.state, run.draws):
        columns = [column for values in readings.values() for column in values.T]
        first, letter = _letters(columns)
        _check_few(chain, len(first))
        found.append(({name: x[first] for name, x in readings.items()}, np.bincount(letter)))
    letters = {name: np.concatenate([each[name] for each, _ in found]) for name in chain.names}
    return run.state, letters, np.concatenate([counts for _, counts in found])[None]


def _letters(columns: list[Values]) -> tuple[Ints, Ints]:
    """As `distinct`. A light needs no sorting."""
    first, *others = columns
    is_other = first != first[0]
    if others or not is_other.any() or (is_other & (first != first[is_other.argmax()])).any():
        return distinct(columns, len(first))
    return np.array([0, is_other.argmax()]), is_other.astype(np.intp)


def _check_few(chain: Chain, values: int) -> None:
    if values > limits.SIMULATED_VALUES:
        raise InputError(
            chain.laws[chain.names[-1]].where,
            "is computed from a hidden output that cannot be summed over (a vector, a continuous "
            f"reading or a huge count), so it must have few values, and it has more than "
            f"{limits.SIMULATED_VALUES}. Round it or compare it with a threshold, with clip() for "
            "heavy tails; reveal what it is computed from, or make that a measurement-scope "
            "variable. For Normal noise upon Normal noise, write one normal() with the combined "
            "sd.",
        )
