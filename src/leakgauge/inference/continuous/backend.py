"""The continuous side of the seam."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.backend import (
    Backend,
    Compiler,
    Effort,
    Inspections,
    Plan,
    Query,
    Solver,
    check_kinds,
)
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.inspections import ContinuousInspections, Observed
from leakgauge.inference.continuous.integrals import OwnSecret
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.listings import Listings
from leakgauge.inference.continuous.nested import NestedSampling
from leakgauge.inference.continuous.nodes import Nodes
from leakgauge.inference.continuous.quadrature import Quadrature
from leakgauge.inference.continuous.resolution import finer, least_order
from leakgauge.inference.continuous.sampled_nodes import SampledOnNodes, are_few
from leakgauge.inference.continuous.sampler import ContinuousSampler
from leakgauge.inference.continuous.secrets import secrets_of
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.measure import Answer
from leakgauge.inference.scored import Readings, Scored, Secret
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.numerics import Floats, Ints, Rng
from leakgauge.parallel.streams import Seed

_MANY_BRANCHES = 512
"""Nested sampling sums hidden outputs anew for each reading and each draw; nodes do it once."""
_RARE_READINGS = (
    "Rare readings are not sought out beside continuous variables. If the inspector's model is far "
    "worse at them, the standard error is too small."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ContinuousBackend(Backend):
    secrets: Sequence[OwnSecret]
    compiled: Compiled
    others: Compiler
    solve: Solver
    favoured: Floats | None = None
    """The log of how much more each value of the one secret counts than in truth."""
    seed: Seed = (0,)

    @classmethod
    def of(cls, scenario: Scenario, others: Compiler, solve: Solver) -> Self:
        compiled = Compiled.of(scenario)
        models = compiled.models
        true, assumed = (model.kinds for model in models)
        check_kinds(scenario, true, assumed)
        scopes = {law.scope for model in models for law in model.laws.values()}
        return cls(
            scenario=scenario,
            secrets=list(secrets_of(scenario, compiled)),
            kinds=true,
            warnings=tuple(dict.fromkeys(compiled.blurs())),
            shares_likelihood=compiled.measures_alike,
            allows_truth=compiled.allows_truth,
            has_classes="class" in scopes,
            depths=tuple(hidden.depth for hidden in compiled.hidden),
            left_out=3e-12,
            draws_inside=True,
            compiled=compiled,
            others=others,
            solve=solve,
        )

    def _unanswerable(self, query: Query[Answer]) -> Refusal | None:
        compiled, measure = self.compiled, query.measure
        if compiled.refusal and measure.needs_scores:
            return compiled.refusal
        if measure.needs_every_value and not all(secret.is_listed for secret in self.secrets):
            return Refusal("a continuous secret has no list of values.")
        if measure.depth > limits.DEPTH or not measure.settles:
            return Refusal("continuous variables are not followed so far into their tails.")
        return None

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        if refusal := self._unanswerable(query):
            return refusal
        compiled, measure = self.compiled, query.measure
        if method == EXACT and self._listings:
            return Quadrature(self._listings, query)
        if method == EXACT:
            reason = "quadrature takes at most two continuous variables, and no vector variable."
            return Refusal(reason, is_of_size=not measure.drawn_from)
        if self.scenario.later_items and query.schedule.items > 1:
            return Refusal("several items' channel is not sampled beside continuous variables.")
        notes = [_RARE_READINGS] * (self._has_rare_readings and not self.shares_likelihood)
        sampler = ContinuousSampler(compiled, self.secrets, query.schedule, self.favoured, notes)
        nested = NestedSampling(self, query, sampler).checked()
        branches = max(hidden.branches for hidden in compiled.hidden)
        is_costly = branches > 1 and branches * query.schedule.readings >= _MANY_BRANCHES
        if measure.jumps and measure.posterior_draws and self._listings:
            is_costly |= len(self._listings.nodes.names) == 1  # draws blur a peak, and nodes do not
        if measure.rule or not self._listings:
            return nested
        is_free = query.effort.method == "auto" and not query.effort.draws
        if not (is_costly or (is_free and are_few(self._listings, query.schedule))):
            return nested
        otherwise = None if isinstance(nested, Refusal) else nested
        return SampledOnNodes(self._listings, query, self.solve, otherwise)

    @cached_property
    def _listings(self) -> Listings | None:
        scenario, compiled = self.scenario, self.compiled
        parts = [part for own in scenario.secrets.values() for part in own]
        nodes = Nodes(compiled.models, scenario.needed(scenario.worlds), parts)
        # A secret's values must be the same nodes in both worlds.
        held = (part.variable for s in self.secrets for part in s.target.parts if part.variable)
        follows = any(
            n in m.formulas and m.densities_behind([n]) for n in held for m in nodes.models
        )
        if len(nodes.names) > 2 or scenario.has_vectors or scenario.by_entry or follows:
            return None
        return Listings(scenario, nodes, self.others, compiled, self.favoured is not None)

    @cached_property
    def _has_rare_readings(self) -> bool:
        model = self.compiled.models[TRUTH]
        laws = (law for law in model.readings.values() if law.is_random)
        return any(law.family.rare_events(law.where_valid(model.example)[0]) for law in laws)

    @property
    def has_surprises(self) -> bool:
        model = self.compiled.models[TRUTH]
        is_smooth = all(model.has_density(name) or name in model.formulas for name in model.laws)
        is_smooth &= model.is_noisy and not any(secret.is_listed for secret in self.secrets)
        return not is_smooth or self._has_rare_readings

    def on_nodes(self, schedule: Schedule) -> Iterator[Secret]:
        if listings := self._listings:
            least = max(4, listings.sees_steps)
            order = least_order(self.compiled, listings.nodes, schedule.measurements, least)
            while listings.nodes.count(order) <= limits.NODES:
                yield listings.at(order).secrets[0]
                order = finer(order)

    def listed(self, schedule: Schedule, level: int) -> Backend | Refusal:
        if not (listings := self._listings) or self.scenario.chooser:
            return Refusal(
                "it takes at most two continuous variables, and no vector variable or 'choices' "
                "beside them. Give them 'cells'."
            )
        least = max(16, listings.sees_steps)
        order = least_order(self.compiled, listings.nodes, schedule.measurements, least)
        for _ in range(level):
            order = finer(order)
        if listings.nodes.count(order) > limits.NODES:
            return Refusal("its continuous variables would need too many nodes.")
        return listings.at(order)

    def evened(self, place: int) -> Self:
        secret = self.secrets[place]
        assert isinstance(secret, ListedSecret)
        true, believed = secret.logs
        even = np.where(true > -np.inf, -np.log(np.isfinite(true).sum()), -np.inf)
        scenario = replace(self.scenario, secrets={secret.name: self.scenario.secrets[secret.name]})
        evened = replace(secret, logs=(even, believed))
        return replace(
            self, scenario=scenario, secrets=[evened], favoured=np.nan_to_num(even - true)
        )

    def tails(self, depth: float) -> Scored:
        raise TooLargeError(self.scenario.where, "it has not settled in the tails of the readings.")

    def witnesses(self, schedule: Schedule) -> list[Scored]:
        return []

    def reseeded(self, seed: Seed) -> Self:
        return replace(self, seed=seed)

    def _check_scorable(self) -> None:
        if refusal := self.compiled.refusal:
            raise InputError(refusal.where, refusal.reason)

    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        self._check_scorable()
        seed = (int(rng.integers(2**62)),)
        return ContinuousInspections(self.compiled, self.secrets, schedule, cases, seed, self.seed)

    def follow(self, readings: Readings, items: Sequence[Ints]) -> Iterator[Scored]:
        self._check_scorable()
        linked = [[rows, *items[: place * self.has_classes]] for place, rows in enumerate(items)]
        return Observed(self.compiled, readings, self.seed).history(self.secrets, linked)

    def implausible(self, readings: Readings, rows: Ints, seed: Seed) -> int | None:
        return Observed(self.compiled, readings, seed).worst_row(rows)
