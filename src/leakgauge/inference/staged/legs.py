"""Follow single inspections through the backends that took a protocol's forms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Backend, Decision, Effort, Inspections, Step
from leakgauge.inference.scored import Readings, Scored
from leakgauge.inference.simulated import SimulatedChannel
from leakgauge.inference.staged.forms import Form
from leakgauge.model.scenario import Schedule
from leakgauge.numerics import Ints, Rng, Values
from leakgauge.parallel.streams import Seed


class Leg(NamedTuple):
    form: Form
    backend: Backend


def _ask_a_follower(*_: Any) -> NoReturn:
    raise NotImplementedError("ask the backend that `following` or `stepwise` gives")


_NOT_OURS: Any = _ask_a_follower


class Delegating(Backend):
    """One that only finds the backends which answer."""

    plan = evened = tails = witnesses = inspections = follow = implausible = _NOT_OURS


@dataclass(frozen=True, eq=False, kw_only=True)
class Legs(Delegating):
    legs: Mapping[int, Leg]
    """By their measurements, in order. The last serves any other count."""

    @classmethod
    def of(cls, legs: Mapping[int, Leg], **own: Any) -> Self:
        first, *_ = backends = [backend for _, backend in legs.values()]
        return cls(
            legs=legs,
            secrets=first.secrets,
            allows_truth=all(backend.allows_truth for backend in backends),
            simulated=[channel for backend in backends for channel in backend.simulated],
            particles=max(backend.particles for backend in backends),
            depths=tuple(map(min, zip(*(backend.depths for backend in backends), strict=True))),
            repeats=first.repeats,
            draws_inside=first.draws_inside,
            **own,
        )

    def _each(self, change: Callable[[Backend], Backend]) -> Self:
        legs = {n: Leg(form, change(backend)) for n, (form, backend) in self.legs.items()}
        return self.of(legs, scenario=self.scenario, kinds=self.kinds, warnings=self.warnings)

    def reseeded(self, seed: Seed) -> Self:
        return self._each(lambda backend: backend.reseeded(seed))

    def with_simulated(self, change: Callable[[SimulatedChannel], SimulatedChannel]) -> Self:
        return self._each(lambda own: own.with_simulated(change) if own.simulated else own)

    def with_particles(self, count: int, seed: Seed) -> Self:
        return self._each(lambda own: own.with_particles(count, seed) if own.particles else own)

    def halved(self, rng: Rng) -> Self:
        return self._each(lambda backend: backend.halved(rng))

    @property
    def _last(self) -> Leg:
        return self.legs[max(self.legs)]

    @property
    def has_surprises(self) -> bool:
        return self._last.backend.has_surprises

    def warnings_at(self, schedule: Schedule) -> tuple[str, ...]:
        form, backend = self.legs.get(schedule.measurements, self._last)
        return tuple(dict.fromkeys([*self.warnings, *backend.warnings_at(form.schedule(schedule))]))

    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        found = [
            backend.inspections(form.schedule(schedule), cases, deepcopy(rng), effort)
            for form, backend in self.legs.values()
        ]
        rng.random(cases)  # the caller's next draws must not be those of the cases
        return found[0] if len(found) == 1 else _InTurn(found, self.scenario.where)

    def follow(self, readings: Readings, items: Sequence[Ints]) -> Iterator[Scored]:
        form, backend = self._last
        return backend.follow(form.folded(readings, backend.kinds), items)

    def implausible(self, readings: Readings, rows: Ints, seed: Seed) -> int | None:
        form, backend = self._last
        own = form.folded({name: x[rows] for name, x in readings.items()}, backend.kinds)
        worst = backend.implausible(own, np.arange(len(rows)), seed)
        return None if worst is None else int(rows[worst])

    def decisions(self, schedule: Schedule, effort: Effort) -> list[Decision]:
        form, backend = self._last
        return backend.decisions(form.schedule(schedule), effort)

    def replayed(self, items: Sequence[Readings], rounds: Sequence[int]) -> list[Readings]:
        form, backend = self._last
        return backend.replayed(items, [form.schedule(Schedule(n)).measurements for n in rounds])


@dataclass
class _InTurn(Inspections):
    """The same items under each leg, whose one step is that of its count of measurements."""

    legs: Sequence[Inspections]
    where: str

    def __post_init__(self) -> None:
        self.cases, self.block = self.legs[0].cases, min(leg.block for leg in self.legs)
        self.held = max(leg.held for leg in self.legs)

    def actual(self, cases: slice) -> list[Values]:
        first, *others = (leg.actual(cases) for leg in self.legs)
        if not all(all(map(np.array_equal, first, other)) for other in others):
            raise TooLargeError(
                self.where,
                "the same items cannot be followed to its verdict at each count of measurements. "
                "For the mean at each count, use assess.",
            )
        return first

    def steps(self, cases: slice) -> Iterator[Step]:
        for number, leg in enumerate(self.legs):
            yield from (step._replace(number=number) for step in leg.steps(cases))
