"""Monte Carlo over outcomes: tune the inner integrals, draw, and add their bias to the error."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Backend, Plan, Query
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.controls import Moments
from leakgauge.inference.continuous.integral import Check, bias_bound
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.proposal import Care
from leakgauge.inference.continuous.scores import Key, Over, OwnSecret, Scores
from leakgauge.inference.continuous.tuning import LEAST_CARE, needs_rerun, raised, terms_of
from leakgauge.inference.estimate import UNBOUNDED, UNTRUSTED, Refusal
from leakgauge.inference.mean import Mean, Tally
from leakgauge.inference.measure import Answer, Measure, Weights
from leakgauge.inference.monte_carlo import MonteCarlo, Sampler
from leakgauge.inference.scored import Scored, Secret
from leakgauge.model.scenario import TRUTH, Role, Schedule
from leakgauge.numerics import BLOCK, Floats
from leakgauge.parallel.streams import Seed, Stream, generator

_PILOT = 128
_FEWEST = 256
"""Outcomes, for which the cap on work must leave room."""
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


@dataclass(eq=False)
class DrawnScores(Scores):
    state_controls: Floats = field(default_factory=lambda: np.zeros((0, 0)))


@dataclass
class ContinuousSampler(Sampler):
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    schedule: Schedule
    role: Role
    cares: dict[Key, Care]
    favoured: Floats | None
    """The log of how much more each value of the one secret counts than in truth."""
    notes: Sequence[str]
    terms: float = 1

    def __post_init__(self) -> None:
        numbers = self.compiled.drawers[self.role].numbers(self.schedule)
        most = min(8 * BLOCK / numbers, 4e7 / self.terms, 512)
        self.block, self.held = 2 ** max(int(math.log2(max(most, 1))), 1), 16 * BLOCK
        self.first_round = 1024 if self.terms < 1e5 else 512 if self.terms < 1e6 else _FEWEST

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[DrawnScores, Weights]:
        seed, count = (*seed, block.start), block.stop - block.start
        drawer = self.compiled.drawers[self.role]
        cases, weights, controls = drawer.drawn(
            self.schedule, count, generator(*seed), is_tilted=True
        )
        scores = DrawnScores(
            self.compiled, self.secrets, cases, self.cares, seed, state_controls=controls
        )
        if self.favoured is not None and isinstance(secret := self.secrets[0], ListedSecret):
            weights = weights * np.exp(self.favoured)[secret.places(scores.first_item())]
        return scores, Weights(np.zeros(count, int), weights, np.ones(count), 1)

    def caveats(self, rounds: list[int]) -> Iterator[str]:
        return iter(self.notes)


class _Part(NamedTuple):
    own: Any
    weight: float
    checks: dict[Key, Floats]
    moments: Moments | None


class _Checked(Measure[_Part, Answer]):
    """A measure that keeps the inner integrals' checks, and whose means use control variates."""

    def __init__(self, measure: Measure[Any, Answer]) -> None:
        self.measure, self.checks = measure, dict[Key, Floats]()
        self.drawn_from, self.watched = measure.drawn_from, measure.watched
        self.most_draws = measure.most_draws

    def listed(self, scored: Scored, log_weights: Floats) -> _Part:
        return _Part(self.measure.listed(scored, log_weights), 1, {}, None)

    def summed(self, whole: _Part) -> Answer | Refusal:
        return self.measure.summed(whole.own)

    def drawn(self, scored: Scored, weights: Weights) -> _Part:
        assert isinstance(scored, DrawnScores)
        own: Any
        moments, shares = None, weights.of_strata
        if isinstance(self.measure, Mean) and self.measure.adds_up:
            block = self.measure.of_block(scored, are_drawn=True)
            own = Tally.of(replace(block, log_mass=np.log(shares)), shares, weights)
            moments = Moments.of(
                block.values, np.hstack([scored.state_controls, scored.controls()]).T, shares
            )
        else:
            own = self.measure.drawn(scored, weights)
        return _Part(
            own, shares.sum(), {key: x @ shares for key, x in scored.checks.items()}, moments
        )

    def joined(self, parts: Iterable[_Part]) -> _Part:
        own, weights, checks, moments = zip(*parts, strict=True)
        total = None if moments[0] is None else sum(moments[1:], moments[0])
        return _Part(self.measure.joined(own), sum(weights), _added(checks), total)

    def sampled(self, wholes: Sequence[_Part], draws: int) -> Answer:
        weight = sum(whole.weight for whole in wholes)
        self.checks = {key: x / weight for key, x in _added([w.checks for w in wholes]).items()}
        found = self.measure.sampled([whole.own for whole in wholes], draws)
        if (moments := wholes[0].moments) is None:
            return found
        mean, covariance = moments.controlled()
        found = replace(
            found, mean=np.where(np.isfinite(found.mean), mean, found.mean), covariance=covariance
        )
        return found.widened(np.minimum(np.abs(mean), 1) / draws)

    def least_error(self, secrets: Sequence[Secret], estimate: Answer) -> Floats:
        return self.measure.least_error(secrets, estimate)


def _added(checks: Sequence[Mapping[Key, Floats]]) -> dict[Key, Floats]:
    keys = dict.fromkeys(key for own in checks for key in own)
    return {key: np.sum([own[key] for own in checks if key in own], axis=0) for key in keys}


@dataclass
class NestedSampling(Plan[Answer]):
    backend: Backend
    query: Query[Answer]
    sampler: ContinuousSampler
    cost: float = 1
    _levels: dict[Key, tuple[Level, float]] = field(default_factory=dict)

    def _sampler(self, role: Role) -> ContinuousSampler:
        return replace(self.sampler, role=role, cares=dict(self.sampler.cares), terms=self.cost)

    def _terms(self, cares: Mapping[Key, Care]) -> float:
        inner = (
            n * terms_of(level, cares.get(key, LEAST_CARE))
            for key, (level, n) in self._levels.items()
        )
        drawing = 3 * self.sampler.compiled.drawers[TRUTH].numbers(self.query.schedule)
        return float(sum(inner) + drawing + 20) * len(self.query.measure.drawn_from)

    @property
    def _allowed(self) -> float:
        """No less than the noise that the cap on work would leave."""
        noise = 0.15 * math.sqrt(self.cost / limits.SAMPLED_TERMS)
        return max(_SHARE * min(self.query.effort.tolerance, 0.1), noise)

    def _raise(self, checks: Mapping[Key, Floats]) -> bool:
        """Whether more care was called for, and could be afforded."""
        cares, is_raised = self.sampler.cares, False
        for key in sorted(checks, key=lambda key: -float(bias_bound(checks[key]))):
            more = raised(care := cares.get(key, LEAST_CARE), checks[key], self._allowed)
            if more != care and self._terms(cares | {key: more}) * _FEWEST <= limits.SAMPLED_TERMS:
                cares[key], is_raised = more, True
        self.cost = self._terms(cares)
        return is_raised

    def _pilot(self, attempt: int) -> dict[Key, Floats]:
        effort, checked = self.query.effort, _Checked(self.query.measure)
        count, parts = int(np.clip(limits.SAMPLED_TERMS / 32 / self.cost, 16, _PILOT)) // 4 * 2, []
        for role in checked.drawn_from:
            sampler = self._sampler(role)
            seed, block = (*effort.seed, Stream.PILOT, attempt, role), min(sampler.block, count)
            tasks = [(seed, slice(start, start + block)) for start in range(0, 2 * count, block)]
            parts += effort.workers.map(
                _tried, (sampler, checked.measure), tasks, "tuning", sampler.held
            )
        self._levels = parts[0][2]
        weight = sum(part[0] for part in parts)
        return {key: x / weight for key, x in _added([part[1] for part in parts]).items()}

    def checked(self) -> "NestedSampling[Answer] | Refusal":
        compiled, schedule = self.sampler.compiled, self.query.schedule
        numbers = compiled.drawers[TRUTH].numbers(schedule)
        if numbers <= limits.NUMBERS_PER_DRAW / 8 and self.query.measure.rule is None:
            cases = compiled.drawers[TRUTH].drawn(schedule, 2, generator(0)).cases
            levels = [compiled.level(role, cases) for role in Role]
            self.cost = sum(terms_of(level, LEAST_CARE) for level in levels) * (
                1 + len(self.sampler.secrets)
            )
        self.cost += 3 * numbers
        if numbers <= limits.NUMBERS_PER_DRAW / 8 and self.cost * _FEWEST <= limits.SAMPLED_TERMS:
            return self
        return Refusal(
            f"one draw of {schedule.readings:,} readings takes {self.cost:.2g} terms, and the limit "
            f"is {limits.SAMPLED_TERMS / _FEWEST:.2g}. Use fewer measurements, items or variables."
        )

    def run(self) -> Answer:
        query, attempt = self.query, 0
        while True:
            while self._raise(checks := self._pilot(attempt := attempt + 1)):
                pass
            bias = max([0.0, *map(self._bound, checks, checks.values())])
            tolerance = math.sqrt(max(query.effort.tolerance**2 - bias**2, bias**2 / 4))
            effort = replace(
                query.effort, tolerance=0.97 * tolerance, seed=(*query.effort.seed, attempt)
            )
            checked = _Checked(query.measure)
            found = MonteCarlo(
                self.backend, Query(checked, query.schedule, effort), self._sampler, self.cost
            ).run()
            cares, checks = self.sampler.cares, checked.checks
            failed = {
                k: x
                for k, x in checks.items()
                if needs_rerun(cares.get(k, LEAST_CARE), x, self._allowed)
            }
            if not self._raise(failed):
                return self._with_bias(found, checks)

    def _bound(self, key: Key, checks: Floats) -> float:
        """Twice as wide along a ridge, whose far arms the draws may not have met."""
        return float(bias_bound(checks)) * (
            2 if self.sampler.cares.get(key, LEAST_CARE).kernels else 1
        )

    def _with_bias(self, found: Answer, checks: Mapping[Key, Floats]) -> Answer:
        """Each log falls short, and a term is a difference of logs: the worst one bounds it."""
        measure, secrets = self.query.measure, self.sampler.secrets
        bounds = {key: self._bound(key, own) for key, own in checks.items()}
        of_evidence = max([0.0, *(x for key, x in bounds.items() if key.over == Over.EVIDENCE)])
        each = np.array(
            [
                max([of_evidence, *(x for key, x in bounds.items() if key.place == place)])
                for place in range(len(secrets))
            ]
        )
        worst, varies = float(each.max()), found.stderr > 1e-11
        each = np.hypot(
            each, [secret.error if isinstance(secret, ListedSecret) else 0 for secret in secrets]
        )
        if isinstance(measure, Mean) and measure.adds_up:
            copied = np.resize(measure.of_scatter(of_evidence), len(found.mean))
            found = found.widened(
                np.maximum(each.repeat(len(found.mean) // len(each)), copied) * varies
            )
        else:
            found = found.widened(each.max() * np.maximum(np.abs(found.mean), 1))
        is_lost = not np.isfinite(found.mean).all() and any(
            m.hidden or not all(law.is_random for law in m.readings.values())
            for m in self.sampler.compiled.models
        )
        if (
            worst > UNTRUSTED
            and worst > 2 * self._allowed
            or any(x[Check.EXCESS] > UNTRUSTED / 4 for x in checks.values())
        ):
            found = found.warn(UNBOUNDED)
        elif worst > 0.7 * self.query.effort.tolerance:
            found = found.warn(_BIASED.format(worst))
        return found.warn(*[_UNFOUND] * is_lost)


def _tried(
    job: tuple[ContinuousSampler, Measure[Any, Any]], task: tuple[Seed, slice]
) -> tuple[float, dict[Key, Floats], dict[Key, tuple[Level, float]]]:
    (sampler, measure), (seed, block) = job, task
    scores, weights = sampler.drawn(seed, 0, block)
    measure.drawn(scores, weights)
    shares = weights.of_strata
    return shares.sum(), {key: x @ shares for key, x in scores.checks.items()}, scores.levels
