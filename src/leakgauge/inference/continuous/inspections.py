"""Follow inspections step by step: drawn ones, or one that has happened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Inspections, Step
from leakgauge.inference.continuous.cases import Cases, Form
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.proposal import Care
from leakgauge.inference.continuous.scores import Key, Over, OwnSecret, Scores, Tuned
from leakgauge.inference.continuous.tuning import LEAST_CARE, terms_of
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.numerics import BLOCK, Floats, Ints, Values, slices
from leakgauge.parallel.streams import Seed, Stream, generator

_KEPT = 256
_POINTS = 64
"""About the integrals that it takes to draw one outcome's conclusion about one secret."""


def _check_cost(compiled: Compiled, last: Cases, outcomes: float, where: str, fewer: str) -> float:
    """The terms that each outcome may take."""
    terms = outcomes * terms_of(compiled.level(BELIEF, last), LEAST_CARE) * _POINTS / 4
    if terms > 4 * limits.SAMPLED_TERMS:
        raise TooLargeError(
            where,
            f"following the continuous variables step by step takes {terms:.2g} terms, and the "
            f"limit is {4 * limits.SAMPLED_TERMS:.2g}. Use fewer {fewer}.",
        )
    return limits.SAMPLED_TERMS / 4 / outcomes


def _first_care(terms: float, key: Key, level: Level, times: float) -> Care:
    """As much as so many terms buy. The evidence is also what the posterior is drawn from."""
    care = replace(LEAST_CARE, draws=_KEPT) if key.over == Over.EVIDENCE else LEAST_CARE
    times = max(times, _POINTS) if level.target and level.target.held else times
    while care.draws < 2**15:
        more = replace(care, draws=2 * care.draws, starts=min(2 * care.starts, 64), groups=4)
        if terms_of(level, more) * times > terms:
            break
        care = more
    return care


@dataclass
class ContinuousInspections(Inspections):
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    schedule: Schedule
    cases: int
    seed: Seed
    inner_seed: Seed
    where: str

    def __post_init__(self) -> None:
        numbers = self.schedule.readings * self.compiled.models[TRUTH].width
        if numbers > limits.NUMBERS_PER_DRAW:
            raise TooLargeError(self.where, f"one case has {numbers:.2g} readings. Use fewer.")
        self.block, self.held = int(np.clip(BLOCK // numbers, 1, 64)), 16 * BLOCK
        last = self._drawn(slice(0, 1)).compressed(
            self.compiled.models[TRUTH], self.compiled.drawers[TRUTH].form
        )
        outcomes = self.cases * self.schedule.length
        self.terms = _check_cost(
            self.compiled, last, outcomes, self.where, "cases, measurements or items"
        )

    def _drawn(self, cases: slice) -> Cases:
        rng, drawer = (
            generator(*self.seed, Stream.INSPECTIONS, cases.start),
            self.compiled.drawers[TRUTH],
        )
        return drawer.drawn(self.schedule, cases.stop - cases.start, rng, is_whole=True).cases

    def actual(self, cases: slice) -> list[Values]:
        frame = Scores(self.compiled, self.secrets, self._drawn(cases), {}, self.seed).first_item()
        return [
            s.places(frame) if isinstance(s, ListedSecret) else s.target.coded(frame)
            for s in self.secrets
        ]

    def steps(self, cases: slice) -> Iterator[Step]:
        whole, drawer, cares = self._drawn(cases), self.compiled.drawers[TRUTH], dict[Key, Care]()
        tuned, every = Tuned(0.01, self.terms, partial(_first_care, 0)), np.arange(len(whole))
        for step, (n, items) in enumerate(self.schedule.steps):
            values = {name: x[:, :items, :n] for name, x in whole.values.items()}
            so_far = Cases(values, whole.counts[:, :items, :n]).compressed(
                drawer.model, drawer.form
            )
            seed = (*self.inner_seed, cases.start, step)
            yield Step(
                step,
                Scores(self.compiled, self.secrets, so_far, cares, seed, _KEPT, tuned),
                every,
                every,
            )


def _observed(compiled: Compiled, readings: Readings, items: Sequence[Ints], counts: Ints) -> Cases:
    """The first item after each of these counts of its rows, with all rows of the others."""
    model, lengths = (
        compiled.models[BELIEF],
        np.tile([len(rows) for rows in items], (len(counts), 1)),
    )
    lengths[:, 0] = counts
    copies = np.arange(lengths.max())
    rows = np.array([own[np.minimum(copies, len(own) - 1)] for own in items])
    taken = copies < lengths[..., None]
    rows = np.where(taken, rows, rows[:, :1])  # a copy that does not count must still be possible
    values = {
        name: x[rows] if model.kind(name).length else x[rows, 0] for name, x in readings.items()
    }
    cases = Cases(values, taken.astype(float), has_witness=False)
    return cases.compressed(model, compiled.drawers[BELIEF].form)


def history(
    compiled: Compiled,
    secrets: Sequence[OwnSecret],
    readings: Readings,
    items: Sequence[Sequence[Ints]],
    seed: Seed,
    where: str,
) -> Iterator[Scores]:
    """Each item comes with the earlier ones that tell of it."""
    total, cares = sum(len(own[0]) for own in items), dict[Key, Care]()
    last = _observed(compiled, readings, items[-1], np.array([len(items[-1][0])]))
    terms = _check_cost(compiled, last, 8 * total, where, "rows")
    tuned = Tuned(0.002, terms, partial(_first_care, min(terms / 16, 2e6)))
    for number, own in enumerate(items):
        numbers = len(own) * max(map(len, own)) * sum(x.shape[1] for x in readings.values())
        for part in slices(len(own[0]), min(8 * BLOCK // max(numbers, 1), 64)):
            cases = _observed(compiled, readings, own, 1 + np.arange(part.start, part.stop))
            kept = 4 * _KEPT if total <= 100 else _KEPT
            yield Scores(compiled, secrets, cases, cares, (*seed, number, part.start), kept, tuned)


def worst_row(compiled: Compiled, readings: Readings, rows: Ints, seed: Seed) -> int | None:
    """That of `Backend.implausible`. Single rows are tried, and then all together."""
    drawer, rng = compiled.drawers[TRUTH], generator(*seed, Stream.TYPICAL_READINGS)

    def evidence(cases: Cases) -> Floats:
        cares = {
            Key(Over.EVIDENCE, role): replace(LEAST_CARE, draws=256, starts=4)
            for role in (TRUTH, BELIEF)
        }
        return Scores(compiled, (), cases, cares, seed).evidence(TRUTH).logs

    def is_wild(logs: Floats, n: int) -> bool:
        typical = evidence(drawer.drawn(Schedule(n), 32, rng).cases)
        return bool(logs.min() < typical.min() - 10 - 6 * typical.std())

    some = rows[np.linspace(0, len(rows) - 1, min(len(rows), 256)).astype(int)]
    model = compiled.models[TRUTH]
    values = {
        n: (x[some] if model.kind(n).length else x[some, 0])[:, None, None]
        for n, x in readings.items()
    }
    alone = evidence(Cases(values, np.ones((len(some), 1, 1)), has_witness=False))
    some = some if drawer.form is not Form.LIST else some[:16]
    together = evidence(_observed(compiled, readings, [some], np.array([len(some)])))
    is_far = is_wild(alone, 1) or is_wild(together, len(some))
    return (
        int(rows[np.linspace(0, len(rows) - 1, len(alone)).astype(int)][alone.argmin()])
        if is_far
        else None
    )
