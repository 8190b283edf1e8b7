"""Put each secret of a backend to the measure that can say how well it is guessed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.inference import (
    EXACT,
    Backend,
    ContinuousSecret,
    Effort,
    Estimate,
    Mean,
    Query,
    Refusal,
    answer,
    backend_for,
    method_of,
)
from leakgauge.measures.closeness import Closeness, Nearness
from leakgauge.measures.guessing import Aim, Guessing, Skill
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.numerics import Floats

_TIE_ON_NODES = 1e-6
_ROUGH = "Guesses jump with the readings, so this sum is only as near as its standard error says."


class Figures(NamedTuple):
    fields: Mapping[str, tuple[float, float]] = {}
    """Each one's value and standard error."""
    method: str = EXACT
    warnings: tuple[str, ...] = ()

    @staticmethod
    def of(fields: Mapping[str, tuple[float, float]], source: Estimate) -> "Figures":
        own = {name: (float(value), float(error)) for name, (value, error) in fields.items()}
        is_rough = source.method == EXACT and any(error for _, error in own.values())
        return Figures(own, source.method, (*source.warnings, *[_ROUGH] * is_rough))


def _root(square: float, error: float) -> tuple[float, float]:
    """Its error stays true near 0, where two errors of the square reach further up than down."""
    root = math.sqrt(square := max(square, 0.0)) if square == square else math.nan
    return root, (math.sqrt(square + 2 * error) - root) / 2 if error else 0.0


@dataclass
class _Group(ABC):
    """Some secrets of one backend, which are judged on the same outcomes."""

    backend: Backend
    aims: Sequence[Aim]
    effort: Effort

    @property
    @abstractmethod
    def before(self) -> list[Figures]: ...

    @abstractmethod
    def after(self, schedule: Schedule) -> list[Figures]: ...

    def _answer(self, measure: Mean, schedule: Schedule) -> Estimate:
        return answer(self.backend, Query(measure, self.backend.linked(schedule), self.effort))

    def _blind(self, measure: Mean) -> Estimate:
        """With nothing shown, for a prior that takes an integral."""
        blind = backend_for(self.backend.scenario.blind())
        effort = self.effort if self.effort.method == EXACT else replace(self.effort, method="auto")
        return answer(blind, Query(measure, Schedule(1), effort))


class _Listed(_Group):
    @cached_property
    def _measure(self) -> Guessing:
        """Its scales come from the prior's own chances, which need not be exact for that."""
        plain = Guessing(self.aims, _TIE_ON_NODES if self.backend.scenario.continuous else 1e-10)
        before = plain.before(self.backend.secrets).reshape(len(self.aims), -1)
        secrets = (self.backend.secrets[aim.place] for aim in self.aims)
        return replace(plain, aims=list(map(Aim.scaled, self.aims, secrets, before)))

    @cached_property
    def before(self) -> list[Figures]:
        if self.backend.scenario.continuous:
            return [*self._figures(self._blind(self._measure))]
        return [*self._figures(Estimate.exact(self._measure.before(self.backend.secrets)))]

    def after(self, schedule: Schedule) -> list[Figures]:
        found = self._answer(self._measure, schedule)
        if found.mean[Skill.MISLED :: len(Skill)].max() > 1e-10:
            found = self._answer(replace(self._measure, may_skip=False), schedule)
        return [*self._figures(found)]

    def _figures(self, found: Estimate) -> Iterator[Figures]:
        mean = np.where(np.abs(found.mean) < 1e-200, 0, found.mean)  # a posterior has a floor
        pairs = np.transpose([mean, found.stderr]).reshape(len(self.aims), -1, 2)
        for aim, own in zip(self._measure.aims, pairs, strict=True):
            chance, squared, guesses, gain = (own * aim.scales[:, None])[: Skill.OVERLAP]
            fields = {
                "chance": (np.clip(chance[0], 0, 1), chance[1]),
                "guesses": (np.maximum(guesses[0], 1), guesses[1]),
            }
            if self.backend.secrets[aim.place].numbers is not None:
                fields["error"] = _root(*squared)
            yield Figures.of(fields | ({"gain": tuple(gain)} if aim.gains else {}), found)


class _Continuous(_Group):
    @cached_property
    def _measure(self) -> Closeness:
        places, scales = [aim.place for aim in self.aims], []
        for secret in (self.backend.secrets[place] for place in places):
            assert isinstance(secret, ContinuousSecret)
            true, believed = (secret.drawn(role, 256) for role in (TRUTH, BELIEF))
            scales.append(float(np.square(true - believed.mean()).mean() + believed.var() / 16))
        return Closeness(places, scales, self.aims[0].within, self.effort.tolerance)

    @cached_property
    def before(self) -> list[Figures]:
        return [*self._figures(self._blind(self._measure))]

    def after(self, schedule: Schedule) -> list[Figures]:
        return [*self._figures(self._answer(self._measure, schedule))]

    def _figures(self, found: Estimate) -> Iterator[Figures]:
        means, errors = (x.reshape(len(self.aims), -1) for x in (found.mean, found.stderr))
        for scale, mean, error in zip(self._measure.scales, means, errors, strict=True):
            biased, bias = slice(Nearness.CHANCE_BIAS), slice(Nearness.CHANCE_BIAS, None)
            chance, squared = np.transpose([mean[biased], np.hypot(error[biased], mean[bias] / 2)])
            fields = {"error": _root(*(squared * scale))}
            if self._measure.within is not None:
                fields["chance"] = np.clip(chance[0], 0, 1), chance[1]
            yield Figures.of(fields, found)


@dataclass
class _Product:
    """A pattern of independent parts is guessed right if each of them is."""

    parts: Sequence[tuple[int, _Listed]]

    @property
    def before(self) -> list[Figures]:
        return [self._of([part.before[0] for _, part in self.parts])]

    def after(self, schedule: Schedule) -> list[Figures]:
        return [self._of([part.after(schedule)[0] for _, part in self.parts])]

    def _of(self, found: Sequence[Figures]) -> Figures:
        counts = np.array([count for count, _ in self.parts])
        chances, errors = np.transpose([each.fields["chance"] for each in found])
        log_chance = counts @ np.log(chances)
        warnings = [warning for each in found for warning in each.warnings]
        if -np.inf < log_chance < -700:
            warnings.append(f"chance is 10 to the power {log_chance / np.log(10):,.1f}, not 0.")
        # The parts are drawn from one seed, so their errors may all go one way.
        error = np.exp(counts @ np.log(np.minimum(chances + 2 * errors, 1))) - np.exp(log_chance)
        fields = {"chance": (float(np.exp(log_chance)), float(error / 2))}
        return Figures(fields, method_of(each.method for each in found), tuple(warnings))


class Guessers:
    """Its lists have the figures of each secret. Those that cannot be had are left out."""

    def __init__(
        self,
        backend: Backend,
        within: float | None,
        gains: Sequence[Mapping[float | str, Floats] | None],
        effort: Effort,
    ) -> None:
        self._count, self._groups = (
            len(backend.secrets),
            list[tuple[list[int], _Group | _Product]](),
        )
        for places, own in backend.apart():
            shared: dict[type[_Listed | _Continuous], list[Aim]] = {_Listed: [], _Continuous: []}
            for at, (place, secret) in enumerate(zip(places, own.secrets, strict=True)):
                aim, parts = Aim(at, within, gains[place]), own.parts(at)
                parts = [] if isinstance(parts, Refusal) else parts
                if secret.is_listed and [count for count, _ in parts] != [1]:
                    shared[_Listed].append(aim)
                elif isinstance(secret, ContinuousSecret):
                    shared[_Continuous] += [aim] * (len(secret.entries) == 1)
                elif parts:  # the other entries tell nothing of these
                    each = [
                        (count, _Listed(backend_for(part), [replace(aim, place=0)], effort))
                        for count, part in parts
                    ]
                    self._groups.append(
                        ([place], each[0][1] if secret.is_listed else _Product(each))
                    )
            for kind, aims in shared.items():
                self._groups += [([places[x.place] for x in aims], kind(own, aims, effort))] * bool(
                    aims
                )

    @cached_property
    def before(self) -> list[Figures]:
        return self._in_order([group.before for _, group in self._groups])

    def after(self, schedule: Schedule) -> list[Figures]:
        return self._in_order([group.after(schedule) for _, group in self._groups])

    def _in_order(self, found: Sequence[Sequence[Figures]]) -> list[Figures]:
        pairs = (
            zip(places, own, strict=True)
            for (places, _), own in zip(self._groups, found, strict=True)
        )
        by_place = dict(pair for group in pairs for pair in group)
        return [by_place.get(place, Figures()) for place in range(self._count)]
