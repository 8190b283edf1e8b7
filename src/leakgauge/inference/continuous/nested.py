"""Nested sampling: tune the inner integrals, draw outcomes, and add the bias to the error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Backend, Plan, Query
from leakgauge.inference.continuous.care import LEAST_CARE, Care
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.integral import Check, bias_bound
from leakgauge.inference.continuous.integrals import Key, Over
from leakgauge.inference.continuous.sampler import FEWEST, Checked, Checks, ContinuousSampler
from leakgauge.inference.estimate import UNBOUNDED, UNTRUSTED, Refusal
from leakgauge.inference.mean import Mean
from leakgauge.inference.measure import Answer, Measure
from leakgauge.inference.monte_carlo import MonteCarlo
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats
from leakgauge.parallel.streams import Seed, Stream, probe

_PILOT = 64
"""Outcomes in each of a pilot's two tasks."""
_SHARE = 0.3
"""Of the tolerance, for the bias."""
_BIASED = (
    "The inner integrals reached their cap on work with a bias of up to {:.2g} nats, which the "
    "standard error includes."
)
_UNFOUND = (
    "No draw of the inspector's model explained some true outcome. It counts as impossible, and "
    "may only be very unlikely."
)
_UNSOUGHT = (
    "Readings past the ends of the inspector's densities were not sought out. If the truth can "
    "give one, however rarely, the result is infinite or 0/0."
)


def _tried(job: tuple[ContinuousSampler, Measure[Any, Any]], task: tuple[Seed, slice]) -> Checks:
    (sampler, measure), (seed, block) = job, task
    scores, weights = sampler.drawn(seed, 0, block)
    measure.drawn(scores, weights)
    return Checks.of(scores, weights.of_strata)


@dataclass
class NestedSampling(Plan[Answer]):
    backend: Backend
    query: Query[Answer]
    sampler: ContinuousSampler
    cost: float = 1
    _cares: dict[Key, Care] = field(default_factory=dict)

    is_foreseeable = False  # only tuning shows what the integrals need, often ten times the least

    def checked(self) -> "NestedSampling[Answer] | Refusal":
        compiled, schedule = self.sampler.compiled, self.query.schedule
        if draws := self.query.measure.posterior_draws:
            self._cares = {Key(Over.EVIDENCE, r): replace(LEAST_CARE, draws=draws) for r in Role}
        self.cost, most = self._drawing, limits.SAMPLED_TERMS / FEWEST
        if self.cost <= most and self.query.measure.needs_scores:
            cases = compiled.drawers[TRUTH].drawn(schedule, 2, probe()).cases
            each = sum(LEAST_CARE.terms(compiled.level(role, cases)) for role in Role)
            self.cost += each * (1 + len(self.sampler.secrets))
        if self.cost <= most:
            return self
        return Refusal(
            f"one draw of {schedule.readings:,} readings takes {self.cost:.2g} terms, and the "
            f"limit is {most:.2g}. Use fewer measurements, items or variables."
        )

    def run(self) -> Answer:
        query, attempts = self.query, count()
        while True:
            while self._raise(pilot := self._pilot(attempt := next(attempts)), pilot.means):
                pass
            bias, wanted = max(self._bounds(pilot).values(), default=0), query.effort.tolerance
            tolerance = 0.97 * math.sqrt(max(wanted**2 - bias**2, bias**2 / 4))
            effort = replace(query.effort, tolerance=tolerance, seed=(*query.effort.seed, attempt))
            checked = Checked(query.measure)
            drawing = Query(checked, query.schedule, effort)
            found = MonteCarlo(self.backend, drawing, self._sampler, self.cost).run()
            means = checked.checks.means.items()
            failed = {key: x for key, x in means if self._care(key).falls_short(x, self._allowed)}
            if not self._raise(checked.checks, failed):
                return self._warned(self._widened(found, checked.checks), checked.checks)

    @property
    def _drawing(self) -> float:
        return 20 + 16 * self.sampler.compiled.drawers[TRUTH].numbers(self.query.schedule)

    @property
    def _allowed(self) -> float:
        """The bias, which need not be below the noise that the cap on work would leave."""
        noise = 0.15 * math.sqrt(self.cost / limits.SAMPLED_TERMS)
        return max(_SHARE * min(self.query.effort.tolerance, 0.1), noise)

    def _care(self, key: Key) -> Care:
        return self._cares.get(key, LEAST_CARE)

    def _sampler(self, role: Role) -> ContinuousSampler:
        return replace(self.sampler, role=role, cares=dict(self._cares), terms=self.cost)

    def _pilot(self, attempt: int) -> Checks:
        effort, measure, found = self.query.effort, self.query.measure, Checks()
        half = 2 * int(np.clip(limits.SAMPLED_TERMS / 128 / self.cost, 4, _PILOT / 2))
        for sampler in map(self._sampler, measure.drawn_from):
            seed, size = (
                (*effort.seed, Stream.PILOT, attempt, sampler.role),
                min(sampler.block, half),
            )
            tasks = [(seed, slice(start, start + size)) for start in range(0, 2 * half, size)]
            job = sampler, measure
            found = sum(effort.workers.map(_tried, job, tasks, "tuning", sampler.held), found)
        return found

    def _raise(self, checks: Checks, means: Mapping[Key, Floats]) -> bool:
        """Whether these means called for more care, and it could be afforded."""

        def terms(cares: Mapping[Key, Care]) -> float:
            each = (
                x.times * cares.get(k, LEAST_CARE).terms(x.level) for k, x in checks.sums.items()
            )
            return (sum(each) + self._drawing) * len(self.query.measure.drawn_from)

        before = self._cares
        for key in sorted(means, key=lambda key: -bias_bound(means[key])):
            more = self._care(key).raised(means[key], self._allowed)
            cares = self._cares | {key: more}
            if more != self._care(key) and terms(cares) * FEWEST <= limits.SAMPLED_TERMS:
                self._cares = cares
        self.cost = terms(self._cares)
        return self._cares is not before

    def _bounds(self, checks: Checks) -> dict[Key, float]:
        return {key: self._care(key).bias(means) for key, means in checks.means.items()}

    def _widened(self, found: Answer, checks: Checks) -> Answer:
        """Each log falls short, and a term is a difference of logs: the worst one bounds it."""
        measure, secrets, bounds = self.query.measure, self.sampler.secrets, self._bounds(checks)
        shared = max((x for key, x in bounds.items() if key.over == Over.EVIDENCE), default=0)
        each = np.full(len(secrets), float(shared))
        np.maximum.at(each, np.array([key.place for key in bounds], int), list(bounds.values()))
        each = np.hypot(each, [secret.is_listed and secret.initial_error for secret in secrets])
        if not (isinstance(measure, Mean) and measure.adds_up):
            return found.widened(each.max() * np.maximum(np.abs(found.mean), 1))
        of_copies = np.resize(measure.of_scatter(shared), len(found.mean))
        errors = np.maximum(each.repeat(len(found.mean) // len(each)), of_copies)
        return found.widened(errors * (found.stderr > 1e-11))  # the others are 0 by construction

    def _warned(self, found: Answer, checks: Checks) -> Answer:
        worst = max(self._bounds(checks).values(), default=0)
        excess = max((means[Check.EXCESS] for means in checks.means.values()), default=0)
        if worst > max(UNTRUSTED, 2 * self._allowed) or excess > UNTRUSTED / 4:
            found = found.warn(UNBOUNDED)
        elif worst > 0.7 * self.query.effort.tolerance:
            found = found.warn(_BIASED.format(worst))
        compiled = self.sampler.compiled
        if (
            self.query.measure.needs_scores
            and np.isfinite(found.mean).all()
            and _may_leave_support(compiled)
        ):
            found = found.warn(_UNSOUGHT)
        has_gaps = not all(model.is_noisy for model in compiled.models)
        return found.warn(*[_UNFOUND] * (has_gaps and not np.isfinite(found.mean).all()))


def _may_leave_support(compiled: Compiled) -> bool:
    """Whether a true reading might lie past an end of the inspector's density for it."""
    if compiled.allows_truth or compiled.drawers[BELIEF].world == "hoax":
        return False
    true, assumed = (model.readings for model in compiled.models)
    return any(
        law.family.is_flat or true[name].family.is_flat or not true[name].family.has_ends
        for name, law in assumed.items()
        if law.family.has_ends
    )
