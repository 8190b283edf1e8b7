"""How well some secrets of one backend are guessed, before and after."""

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
    Effort,
    Estimate,
    Mean,
    Query,
    answer,
    backend_for,
)
from leakgauge.measures.closeness import Closeness, Nearness, Number
from leakgauge.measures.guessing import Aim, Guessing, Skill
from leakgauge.model.scenario import Schedule

_TIE_ON_NODES = 1e-6
_LOST_IN_TAILS = 0.05
"""The share of a squared error in the last nodes, from which the rest cannot be bounded."""
_HEAVY = (
    "the secret's far tails weigh heavily in a mean square. Give it a narrower range, or make its "
    "logarithm the variable."
)
_ROUGH = "Nothing was drawn, but a quadrature is only as near as the standard error says."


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


class Group(ABC):
    """Its lists have the figures of each of its secrets."""

    @property
    @abstractmethod
    def before(self) -> list[Figures]: ...

    @abstractmethod
    def after(self, schedule: Schedule) -> list[Figures]: ...


@dataclass
class _Together(Group):
    """Secrets that are judged on the same outcomes."""

    backend: Backend
    aims: Sequence[Aim]
    effort: Effort

    def _answer(self, measure: Mean, schedule: Schedule) -> Estimate:
        return answer(self.backend, Query(measure, self.backend.linked(schedule), self.effort))

    def _blind(self, measure: Mean) -> Estimate:
        """With nothing shown, for a prior that takes an integral."""
        blind = backend_for(self.backend.scenario.blind())
        effort = self.effort if self.effort.method == EXACT else replace(self.effort, method="auto")
        return answer(blind, Query(measure, Schedule(1), effort))


class ListedGroup(_Together):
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


class ContinuousGroup(_Together):
    @cached_property
    def _measure(self) -> Closeness:
        numbers = [Number.of(aim.place, self.backend.secrets[aim.place]) for aim in self.aims]
        return Closeness(numbers, self.aims[0].within, self.effort.tolerance)

    @cached_property
    def before(self) -> list[Figures]:
        return [*self._figures(self._blind(self._measure), "_before")]

    def after(self, schedule: Schedule) -> list[Figures]:
        return [*self._figures(self._answer(self._measure, schedule), "")]

    def _figures(self, found: Estimate, suffix: str) -> Iterator[Figures]:
        means, errors = (x.reshape(len(self.aims), -1) for x in (found.mean, found.stderr))
        for number, mean, error in zip(self._measure.numbers, means, errors, strict=True):
            chance, squared, chance_bias, bias, _, least, most = mean
            fields, notes, is_sampled = {}, [], found.method != EXACT
            if number.heaviness > 1 and (
                abs(bias) > _LOST_IN_TAILS * squared or (is_sampled and number.heaviness > 4)
            ):
                notes.append(f"error{suffix} is null, and may be infinite: {_HEAVY}")
            else:
                own = math.hypot(error[Nearness.SQUARED_ERROR], bias)
                own *= is_sampled or own > 1e-6 * squared
                fields["error"] = _root(
                    squared * (squared > 1e-26) * number.scale, own * number.scale
                )
                too_small = f"The standard error of error{suffix} may be too small: {_HEAVY}"
                notes += [too_small] * (is_sampled and number.heaviness > 1)
            if self._measure.within is not None:
                own = math.hypot(error[Nearness.CHANCE], chance_bias)
                if own > 1e-9:  # two orders of nodes can agree better than they are
                    own = max(own, min(self._measure.accuracy, chance / 50, (1 - chance) / 50))
                fields["chance"] = np.clip(chance, 0, 1), own * (own > 1e-9)
            if most - least > 2 * error[Nearness.CHANCE]:
                notes.append(
                    f"For chance{suffix}, the best window was picked from draws of the posterior. "
                    f"Those that the draws cannot tell from it give {least:.2f} to {most:.2f}, so "
                    "where the posterior is flat or has rival peaks, the error may be too small."
                )
            figures = Figures.of(fields, found)
            yield figures._replace(warnings=(*figures.warnings, *notes))
