"""The grid, for a protocol in which the inspector picks the settings."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference.backend import Decision, Effort, Inspections, Plan, Query, Ratio, Step
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.grid import particles
from leakgauge.inference.grid.backend import GridBackend
from leakgauge.inference.grid.compile import compile_grid
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.inspections import stratified_states
from leakgauge.inference.grid.ledger import Ledger
from leakgauge.inference.grid.menu import Settings
from leakgauge.inference.grid.nodes import Resolution, Unlistable
from leakgauge.inference.grid.policy import TIE, TIE_OF_INTEGRALS, Policy
from leakgauge.inference.grid.sampler import GridSampler
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.tilting import TILTED
from leakgauge.inference.grid.tree import Leaves, Tree, decisions_in
from leakgauge.inference.grid.walk import Turn, Walk, turns_of
from leakgauge.inference.measure import Answer, Weights
from leakgauge.inference.monte_carlo import MonteCarlo
from leakgauge.inference.scored import Readings, Scored
from leakgauge.inference.summation import Summation
from leakgauge.model.scenario import TRUTH, Role, Scenario, Schedule
from leakgauge.model.stages import Stage
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, Values
from leakgauge.parallel.streams import Seed, Stream, generator

_EXAMPLES = 3
"""The inspections that are drawn to show a policy whose histories cannot be listed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveBackend(GridBackend):
    believed: Compiled
    """The chooser's own scenario."""

    @classmethod
    def _of(cls, scenario: Scenario, count: int, seed: Seed, **more: Any) -> Self:
        assert scenario.chooser is not None
        if scenario.looks_ahead and scenario.verdicts:
            raise InputError(
                scenario.where,
                "has a verdict on hidden readings, which looking ahead does not plan for. Look one "
                "step ahead, or reveal the readings of its rule.",
            )
        believed, _ = compile_grid(scenario.chooser, count, seed)
        found = super()._of(scenario, count, seed, believed=believed)
        drawn = count * bool(scenario.reused or scenario.chooser.reused)
        simulated = [*believed.simulated, *found.simulated]
        return replace(found, simulated=simulated, particles=drawn, has_classes=True)

    @cached_property
    def _policy(self) -> Policy:
        scenario = self.scenario
        assert scenario.chooser is not None
        belief, settings = scenario.chooser.worlds[TRUTH], dict[Stage, Settings]()
        for name in belief.settings:
            stage = scenario.worlds[TRUTH].stage_of(name)
            known = settings.get(stage, Settings({})).values
            settings[stage] = Settings({**known, name: belief.variables[name].points})
        is_on_nodes = any(law.log_widths is not None for law in belief.variables.values())
        tie, where = TIE_OF_INTEGRALS if is_on_nodes else TIE, f"{scenario.where}.choices"
        return Policy(self.believed, settings, scenario.looks_ahead, tie, where)

    def _turns(self, schedule: Schedule) -> list[Turn]:
        stages = {factor.stage for factor in self.compiled.factors}
        steps = schedule.items * sum(stage.count(schedule.measurements) for stage in stages)
        if steps > limits.CHOSEN_STEPS:
            raise TooLargeError(
                self.scenario.where,
                f"has {steps:,} steps, and with 'choices' the limit is {limits.CHOSEN_STEPS:,}. "
                "Use fewer measurements or items.",
            )
        return list(turns_of(self.compiled, schedule))

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        turns, measure = self._turns(query.schedule), query.measure
        picked = [turn for turn in turns if turn.stage in self._policy.settings]
        terms = sum(self._policy.terms(turn.steps, turn.place, turn.item > 0) for turn in picked)
        if method != EXACT:
            is_wary = not self.shares_likelihood and self.scenario.cover != "both"

            def sampler_of(role: Role) -> _Sampler:
                return _Sampler(
                    self.compiled, role, query.schedule, None, is_wary, self._policy, turns
                )

            cost = terms + len(turns) * _breadth(self.compiled, self._policy)
            return MonteCarlo(self, query, sampler_of, cost / 4).checked()
        names = measure.rule.accept.names if measure.rule else ()
        if any(kind.continuous and name in names for name, kind in self.kinds.items()):
            return Refusal("the rule has no exact sum over continuous readings.", is_of_size=False)
        covered = tuple(Role) if self.scenario.cover == "both" else (TRUTH,)

        def at_level(level: int) -> Leaves | Refusal:
            try:
                resolution = Resolution(level, depth=measure.depth)
                tree = Tree(self.compiled, self._policy, turns, resolution, covered)
                return tree.leaves(query.effort.most_terms)
            except Unlistable as error:
                return error.refusal

        return Summation(self, query, at_level).checked()

    def with_simulated(self, change: Callable[[Any], Any]) -> Self:
        believed, found = self.believed.with_simulated(change), super().with_simulated(change)
        return replace(found, believed=believed, simulated=[*believed.simulated, *found.simulated])

    def halved(self, rng: Rng) -> Self:
        return replace(super().halved(rng), believed=particles.halved(self.believed, rng))

    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        states = stratified_states(self.compiled, cases, rng, self.scenario.is_leg)
        turns = self._turns(schedule)
        return _Inspections(self.compiled, self._policy, schedule, turns, states, effort.seed)

    def decisions(self, schedule: Schedule, effort: Effort) -> list[Decision]:
        turns = self._turns(Schedule(schedule.measurements))
        with suppress(Unlistable):
            return list(Tree(self.compiled, self._policy, turns, Resolution()).decisions())
        rng, truth = generator(*effort.seed, Stream.CASES), self.compiled.populations[TRUTH]
        variants = truth.variant_of_state[stratified_states(self.compiled, _EXAMPLES, rng, False)]
        start, turns = (
            Walk.start(self.compiled, self._policy, _EXAMPLES),
            turns[: limits.HISTORIES // _EXAMPLES],
        )
        walks = [start, *(walk for walk, _ in start.through(rng, turns, TRUTH, variants))]
        found = [
            [*decisions_in(w, turn, w.picks(turn))] for w, turn in zip(walks, turns, strict=False)
        ]
        return [own[case] for case in range(_EXAMPLES) for own in found if own]

    def regrets(self) -> Floats:
        return np.hstack([*map(self._policy.regrets_at_start, self._policy.settings)])

    def replayed(self, items: Sequence[Readings], rounds: Sequence[int]) -> list[Readings]:
        policy, ledger, found = self._policy, Ledger.empty(self.believed, 1), list[Readings]()
        for number, (readings, n) in enumerate(zip(items, rounds, strict=True)):
            pending, picked = (
                {name: iter(x) for name, x in readings.items()},
                dict[str, list[Values]](),
            )
            for turn in self._turns(Schedule(n)):
                names = (
                    name for f in self.compiled.factors if f.stage == turn.stage for name in f.kinds
                )
                step = {name: next(pending[name])[None] for name in names if name in pending}
                if (settings := policy.settings_at(turn.stage)).values:
                    own = settings.readings(policy.picks(ledger, turn.steps, turn.place))
                    step |= {name: x for name, x in own.items() if name not in step}
                    for name in own.keys() - readings.keys():
                        picked.setdefault(name, []).append(own[name][0])
                if not (number and turn.stage.scope == "class"):
                    ledger = ledger.noting(turn.stage, step)
            ledger = ledger.with_item_finished()
            found.append({name: np.array(values) for name, values in picked.items()})
        return found

    def witnesses(self, schedule: Schedule) -> list[Scored]:
        return []

    def tails(self, depth: float) -> Scored:
        raise TooLargeError(self.scenario.where, "it has not settled in the tails of the readings.")

    def log_ratio(self, schedule: Schedule) -> Ratio:
        return Ratio.UNKNOWN

    def may_refute(self, schedule: Schedule) -> bool:
        return not self.allows_truth

    @property
    def _most_telling(self) -> int:
        return self.repeats * max(settings.size for settings in self._policy.settings.values())


def _breadth(compiled: Compiled, policy: Policy) -> int:
    """The numbers that a walk holds for one inspection, but for its readings."""
    return compiled.breadth(2) + policy.compiled.breadth(2)


def _block(compiled: Compiled, policy: Policy, turns: Sequence[Turn]) -> tuple[int, float]:
    """The inspections to take at a time, and the numbers that they hold."""
    width = sum(kind.length or 1 for kind in compiled.kinds.values())
    held = _breadth(compiled, policy) + len(turns[0].steps) * width
    block = 2 ** int(np.clip(math.log2(2 * BLOCK / held), 1 if held > 2**18 else 5, 11))
    return block, float(block * held)


@dataclass
class _Sampler(GridSampler):
    policy: Policy
    turns: Sequence[Turn]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.block, self.held = _block(self.compiled, self.policy, self.turns)

    def drawn(self, seed: Seed, draws: int, block: slice) -> tuple[Scores, Weights]:
        rng = generator(*seed, block.start)
        variants, of_strata = self.strata.draw(rng, draws, block)
        tilted = np.less(rng.random(len(variants)), TILTED) if self.is_wary else None
        start = Walk.start(self.compiled, self.policy, len(variants))
        ((walk, ratios),) = deque(start.through(rng, self.turns, self.role, variants, tilted), 1)
        of_tilts = np.ones(len(variants)) if tilted is None else 1 / (1 - TILTED + TILTED * ratios)
        return walk.judged.scores(), Weights(variants, of_strata, of_tilts, 1)


@dataclass
class _Inspections(Inspections):
    compiled: Compiled
    policy: Policy
    schedule: Schedule
    turns: Sequence[Turn]
    states: Ints
    seed: Seed

    def __post_init__(self) -> None:
        self.cases = len(self.states)
        self.block, self.held = _block(self.compiled, self.policy, self.turns)

    def actual(self, cases: slice) -> list[Ints]:
        return [secret.of_state[TRUTH][self.states[cases]] for secret in self.compiled.secrets]

    def steps(self, cases: slice) -> Iterator[Step]:
        rng = generator(*self.seed, Stream.INSPECTIONS, cases.start)
        variants = self.compiled.populations[TRUTH].variant_of_state[self.states[cases]]
        start, own = Walk.start(self.compiled, self.policy, len(variants)), np.arange(len(variants))
        per_round = (
            sum(stage.is_repeated for stage in self.turns[0].steps) // self.schedule.measurements
        )
        ends = [number for number, turn in enumerate(self.turns) if turn.is_last]
        if self.schedule.items == 1:
            ends = [ends[0] - per_round * later for later in reversed(range(self.schedule.length))]
        steps = {end: step for step, end in enumerate(ends)}
        for number, (walk, _) in enumerate(start.through(rng, self.turns, TRUTH, variants)):
            if number in steps:
                yield Step(steps[number], walk.judged.scores(), own, own)
