"""Follow inspections step by step: drawn ones, or one that has happened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Inspections, Step
from leakgauge.inference.continuous.care import LEAST_CARE, MOST_DRAWS, Care
from leakgauge.inference.continuous.cases import Cases, Form
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.integrals import Integrals, Key, Over, OwnSecret, Tuning
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.scores import Scores
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Schedule
from leakgauge.numerics import BLOCK, Floats, Ints, Values, slices
from leakgauge.parallel.streams import Seed, Stream, generator

_KEPT = 256
_POINTS = 64
"""About the integrals that it takes to draw one outcome's conclusion about a continuous secret."""
_PASSES = 8
"""About how often an observed inspection is followed, for its errors too."""


def _terms_for_each(compiled: Compiled, last: Cases, outcomes: float, fewer: str) -> float:
    """The terms that one integral of each outcome may take."""
    terms = outcomes * LEAST_CARE.terms(compiled.level(BELIEF, last)) * _POINTS / 4
    if terms > (most := 4 * limits.SAMPLED_TERMS):
        raise TooLargeError(
            compiled.where,
            f"following the continuous variables step by step takes {terms:.2g} terms, and the "
            f"limit is {most:.2g}. Use fewer {fewer}.",
        )
    return limits.SAMPLED_TERMS / 4 / outcomes


def _first_care(terms: float, key: Key, level: Level, times: float) -> Care:
    """As much as so many terms buy. The evidence is also what the posterior is drawn from."""
    care = replace(LEAST_CARE, draws=_KEPT) if key.over == Over.EVIDENCE else LEAST_CARE
    times = max(times, _POINTS) if level.held else times
    while care.draws < MOST_DRAWS:
        more = replace(care, draws=2 * care.draws, starts=min(2 * care.starts, 16), groups=4)
        if more.terms(level) * times > terms:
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

    def __post_init__(self) -> None:
        self.drawer, schedule = self.compiled.drawers[TRUTH], self.schedule
        if (numbers := schedule.readings * self.drawer.model.width) > limits.NUMBERS_PER_DRAW:
            raise TooLargeError(
                self.compiled.where,
                f"one case has {numbers:.2g} numbers, and the limit is "
                f"{limits.NUMBERS_PER_DRAW:.2g}. Use fewer measurements or items.",
            )
        self.block, self.held = int(np.clip(BLOCK // numbers, 1, 64)), 16 * BLOCK
        last, fewer = self._so_far(self._drawn(slice(0, 1)), schedule), "cases or measurements"
        terms = _terms_for_each(self.compiled, last, self.cases * schedule.length, fewer)
        self.tuning = Tuning(0.01, terms, partial(_first_care, 0))

    def _drawn(self, cases: slice) -> Cases:
        rng = generator(*self.seed, Stream.INSPECTIONS, cases.start)
        return self.drawer.drawn(self.schedule, cases.stop - cases.start, rng, is_whole=True).cases

    def _so_far(self, whole: Cases, step: Schedule) -> Cases:
        taken = np.s_[:, : step.items, : step.measurements]
        cases = Cases({name: x[taken] for name, x in whole.values.items()}, whole.counts[taken])
        return cases.compressed(self.drawer.model, self.drawer.form)

    def actual(self, cases: slice) -> list[Values]:
        made = self._drawn(cases).first_item(self.drawer.model)
        return [
            s.places(made) if isinstance(s, ListedSecret) else s.coded(made) for s in self.secrets
        ]

    def steps(self, cases: slice) -> Iterator[Step]:
        whole, rng = self._drawn(cases), generator(*self.inner_seed, Stream.INNER, cases.start)
        cares, every = dict[Key, Care](), np.arange(len(whole))
        for number, step in enumerate(self.schedule.steps):
            so_far = self._so_far(whole, step)
            found = Integrals(self.compiled, self.secrets, so_far, cares, rng, _KEPT, self.tuning)
            yield Step(number, Scores(found), every, every)


@dataclass(frozen=True)
class Observed:
    compiled: Compiled
    readings: Readings
    seed: Seed

    def history(
        self, secrets: Sequence[OwnSecret], items: Sequence[Sequence[Ints]]
    ) -> Iterator[Scores]:
        """Each item's rows come with those of the earlier items that tell of it."""
        total, rng = sum(len(own[0]) for own in items), generator(*self.seed, Stream.INNER)
        last = self._after(items[-1], np.array([len(items[-1][0])]))
        terms = _terms_for_each(self.compiled, last, _PASSES * total, "rows")
        tuning = Tuning(0.002, terms, partial(_first_care, min(terms / 16, 2e6)))
        cares, kept = dict[Key, Care](), 4 * _KEPT if total <= 100 else _KEPT
        width = max(sum(x.shape[1] for x in self.readings.values()), 1)
        for own in items:
            numbers = len(own) * max(map(len, own)) * width
            for part in slices(len(own[0]), min(8 * BLOCK // numbers, 64)):
                cases = self._after(own, 1 + np.arange(part.start, part.stop))
                yield Scores(Integrals(self.compiled, secrets, cases, cares, rng, kept, tuning))

    def worst_row(self, rows: Ints) -> int | None:
        """That of `Backend.implausible`. Some rows are tried alone, and then together."""
        drawer, rng = self.compiled.drawers[TRUTH], generator(*self.seed, Stream.TYPICAL_READINGS)
        cares = {Key(Over.EVIDENCE, r): replace(LEAST_CARE, draws=256, starts=4) for r in Role}

        def evidence(cases: Cases) -> Floats:
            return Integrals(self.compiled, (), cases, cares, rng).evidence(TRUTH).logs

        def is_wild(logs: Floats, n: int) -> bool:
            typical = evidence(drawer.drawn(Schedule(n), 32, rng).cases)
            return bool(logs.min() < typical.min() - 10 - 6 * typical.std())

        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 256)).astype(int)]
        alone = evidence(self._cases(rows[:, None, None], np.ones((len(rows), 1, 1))))
        some = rows[:16] if drawer.form is Form.LIST else rows
        together = evidence(self._after([some], np.array([len(some)])))
        is_far = is_wild(alone, 1) or is_wild(together, len(some))
        return int(rows[alone.argmin()]) if is_far else None

    def _after(self, items: Sequence[Ints], counts: Ints) -> Cases:
        """The first item after each of these counts of its rows, with all rows of the others."""
        lengths = np.tile([len(rows) for rows in items], (len(counts), 1))
        lengths[:, 0] = counts
        copies = np.arange(lengths.max())
        rows = np.array([own[np.minimum(copies, len(own) - 1)] for own in items])
        is_taken = copies < lengths[..., None]
        # A copy that does not count must still be possible.
        return self._cases(np.where(is_taken, rows, rows[:, :1]), is_taken.astype(float))

    def _cases(self, rows: Ints, counts: Floats) -> Cases:
        drawer = self.compiled.drawers[BELIEF]
        values = {
            name: x[rows] if drawer.model.kinds[name].length else x[rows, 0]
            for name, x in self.readings.items()
        }
        return Cases(values, counts, has_witness=False).compressed(drawer.model, drawer.form)
