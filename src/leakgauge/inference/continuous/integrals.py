"""The integrals that score a block of outcomes. Each is done when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference.continuous.care import LEAST_CARE, Care
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.dense import DenseSecret
from leakgauge.inference.continuous.integral import Check, Integral
from leakgauge.inference.continuous.integrator import Integrator
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Rng

OwnSecret = DenseSecret | ListedSecret


class Over(IntEnum):
    """What an integral gives."""

    EVIDENCE = 0
    JOINT = 1
    """The density of the outcome together with the secret's value."""
    ELSEWHERE = 2
    """The same, at other values of a continuous secret."""
    PRIOR = 3


class Key(NamedTuple):
    over: Over
    role: Role
    place: int = 0


class Done(NamedTuple):
    level: Level
    times: float
    """For each outcome."""
    checks: Floats
    """[outcomes, `Check`]"""


@dataclass(frozen=True)
class Tuning:
    """Each integral finds its own care, as far as so many terms for an outcome allow."""

    allowed: float
    terms: float
    first: Callable[[Key, Level, float], Care]
    """The care to begin with, given how often the integral is done for an outcome."""


@dataclass(eq=False)
class Integrals:
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    cases: Cases
    cares: dict[Key, Care]
    rng: Rng
    kept: int = 1
    """Draws from the inspector's posterior."""
    tuning: Tuning | None = None
    done: dict[Key, Done] = field(default_factory=dict, init=False)
    _by_choice: dict[Role, Integral] = field(default_factory=dict, init=False)

    @property
    def bias(self) -> float:
        """The worst bound so far."""
        means = {key: done.checks.mean(axis=0) for key, done in self.done.items()}
        return max((self.cares.get(k, LEAST_CARE).bias(x) for k, x in means.items()), default=0.0)

    def first_item(self) -> Frame:
        return self.cases.first_item(self.compiled.models[TRUTH])

    def held(self, place: int) -> Cases:
        """With a secret at its values in those states."""
        return replace(self.cases, secret=self.secrets[place].target.coded(self.first_item()))

    def by_choice(self, role: Role) -> Integral:
        role = BELIEF if self.compiled.agree_given((), self.cases.items) else role
        if role not in self._by_choice:
            is_kept = role == BELIEF and not all(secret.is_listed for secret in self.secrets)
            key = Key(Over.EVIDENCE, role)
            self._by_choice[role] = self._integral(key, self.cases, kept=self.kept * is_kept)
        return self._by_choice[role]

    def evidence(self, role: Role) -> Integral:
        return self.by_choice(role).summed(self.compiled.level(role, self.cases).choices, self.rng)

    def of(self, key: Key, cases: Cases, runs: int = 1, kept: int = 0) -> Integral:
        """With the secret held. So many `runs` of cases exclude each other."""
        return self._integral(key, cases, runs, kept).summed(self.done[key].level.choices, self.rng)

    def _level(self, key: Key, cases: Cases) -> Level:
        if key.over == Over.EVIDENCE:
            return self.compiled.level(key.role, cases)
        if key.over == Over.PRIOR:
            return self.compiled.before_readings(key.role, self.secrets[key.place].target)
        return self.compiled.level(key.role, cases, self.secrets[key.place].target)

    def _integral(self, key: Key, cases: Cases, runs: int = 1, kept: int = 0) -> Integral:
        level, times, tuning = self._level(key, cases), len(cases) / len(self.cases), self.tuning
        if tuning and key not in self.cares:
            self.cares[key] = tuning.first(key, level, times)
        # A measure asks about the true value, however unlikely it looks. In real data, any may be.
        count, is_real = level.choices * runs, not np.any(self.cases.has_witness)
        while True:
            care = self.cares.get(key, LEAST_CARE)
            found = Integrator(level, cases, care, self.rng, kept).over(level.rows(len(cases)))
            checks = found.checks_of_runs(count, witness=1, least=is_real / count)
            if checks[:, Check.BEYOND].max() > 0.5:
                raise _too_far(level)
            more = care.raised(checks.mean(axis=0), tuning.allowed) if tuning else care
            if not tuning or more == care or more.terms(level) * times > tuning.terms:
                break
            self.cares[key] = more
        checks = checks.reshape(len(self.cases), -1, len(Check)).mean(axis=1)
        if before := self.done.get(key):
            times, checks = times + before.times, (checks + before.checks) / 2
        self.done[key] = Done(level, times, checks)
        return found


def _too_far(level: Level) -> InputError:
    name = next(name for name, (_, own) in level.free.items() if (level.reach[own] < np.inf).any())
    return InputError(
        level.laws[name].where,
        "the readings can lie where its tail is below 1e-280, and floating point cannot follow it "
        "there. Widen it, or write it with normal, lognormal, laplace or weights.",
    )
