"""The same inspection, written for one schedule in ways that the backends can follow."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Kind
from leakgauge.inference.scored import Readings
from leakgauge.inference.staged.sums import has_sums, repeated_groups, sum_of, with_sums
from leakgauge.model.as_variable import as_variables
from leakgauge.model.families.choices import Categorical
from leakgauge.model.families.counts import Bernoulli
from leakgauge.model.law import Law
from leakgauge.model.scenario import TRUTH, Scenario, Schedule, check_rule
from leakgauge.model.stages import Stage
from leakgauge.model.states import length_of
from leakgauge.model.syntax import formula, is_condition, reference, renaming
from leakgauge.model.world import World
from leakgauge.numerics import Values

_DEEPER = 150.0
"""How far a count is listed if the two worlds measure differently, or any reading may come."""


class Source(NamedTuple):
    """One of the protocol's names: one `copy` of its readings in a step, or else all of them."""

    name: str
    copy: int | None = None
    is_sum: bool = False


@dataclass(frozen=True, eq=False)
class Form:
    """If it `is_whole`, one of its measurements is all those of an item."""

    scenario: Scenario
    is_whole: bool = False
    sources: Mapping[str, Source] = field(default_factory=dict)
    """Those of the revealed names that it has added."""
    depth: float = np.inf
    """Readings that became variables are listed down to probabilities of exp(-depth)."""
    hides_counts: bool = False
    """Whether one of those is hidden."""
    met: Mapping[str, Values] = field(default_factory=dict)
    """Values that their lists must have as well: a chooser meets those of other worlds."""

    @staticmethod
    def of(scenario: Scenario, met: Mapping[str, Values] = {}) -> "Form":
        form = Form(replace(scenario, revealed=scenario.informative, integrated=()), met=met)
        return form.holding(scenario.needed(scenario.worlds).intersection(scenario.integrated))

    def source(self, name: str) -> Source:
        return self.sources.get(name, Source(name))

    def schedule(self, schedule: Schedule) -> Schedule:
        return Schedule(1, schedule.items) if self.is_whole else schedule

    def folded(self, readings: Readings, kinds: Mapping[str, Kind]) -> Readings:
        """The protocol's readings, as those of its own names."""
        found = {}
        for name, kind in kinds.items():
            own, copy, is_sum = self.source(name)
            each = readings[own].reshape(len(readings[own]), -1, kind.length or 1)
            found[name] = (
                each.sum(axis=1) if is_sum else readings[own] if copy is None else each[:, copy]
            )
        return found

    def stage_of(self, name: str) -> Stage:
        return self.scenario.worlds[TRUTH].stage_of(name)

    def count(self, group: Collection[str]) -> int:
        return self.stage_of(min(group)).count(1)

    def _with(self, scenario: Scenario, sources: Mapping[str, Source] = {}) -> "Form":
        return replace(self, scenario=scenario, sources={**self.sources, **sources})

    def _restaged(self, changes: Mapping[str, Stage]) -> "Form":
        return self._with(self.scenario.with_each(partial(World.restaged, changes=changes)))

    def _summed(self, group: Collection[str], stage: Stage) -> "Form":
        sources = {sum_of(name): Source(name, is_sum=True) for name in group}
        return self._with(with_sums(self.scenario, group, self.count(group), stage), sources)

    def whole(self, measurements: int, keeps_order: bool = False) -> "Form":
        """With all of an item's measurements as one, and verdicts on sums wherever there are any.

        It `keeps_order` for an inspector whose settings depend on what they have seen so far.
        """
        if self.is_whole:
            return self
        stages = self.scenario.worlds[TRUTH].stages.items()
        rounds = {
            n: replace(stage, rounds=measurements) for n, stage in stages if stage.is_repeated
        }
        form, scenario = replace(self._restaged(rounds), is_whole=True), self.scenario
        outputs, stage = scenario.worlds[TRUTH].outputs, Stage("verdict" if keeps_order else "item")
        averaged = {name: outputs[name].names & rounds.keys() for name in scenario.verdicts}
        for name in averaged:
            check_rule(outputs[name].expressions[0], form.scenario.worlds[TRUTH], 1)
        groups = [
            group
            for group in repeated_groups(scenario)
            if not (keeps_order and group.intersection(scenario.informative))
            and not all(map(group.isdisjoint, averaged.values()))
            and (form.count(group) == 1 or has_sums(form.scenario, group))
        ]
        closed = {v: own for v, own in averaged.items() if own <= set().union(*groups)}
        for group in groups:  # one that meets repeated readings in a rule must outlast them
            own = Stage("item") if all(map(group.isdisjoint, closed.values())) else stage
            if form.count(group) == 1:
                form = form._restaged(dict.fromkeys(group, own))
            else:
                form = form._summed(group, own)
        return form._restaged(dict.fromkeys(closed, stage))

    def of_one_item(self) -> "Form":
        """Then what is taken once for the class is taken once for the item."""
        outputs = self.scenario.worlds[TRUTH].outputs
        of_class = (name for name in outputs if self.stage_of(name).scope == "class")
        return self._restaged(dict.fromkeys(of_class, Stage("item")))

    def holding(self, names: Collection[str]) -> "Form":
        """With these readings, and their sources, as variables."""
        scenario, (true, other) = self.scenario, self.scenario.worlds
        if not (names := true.sources(names) | other.sources(names)):
            return self
        is_alike = len(scenario.by_likelihood) == 1 and scenario.cover != "anything"
        depth = limits.DEPTH + 5 if is_alike else _DEEPER
        change = partial(as_variables, names=names, depth=depth, met=self.met)
        form = self._with(scenario.changed(change))
        cut = {n for n in names if _has_tails(true.outputs[n]) or _has_tails(other.outputs[n])}
        if not cut:
            return form
        hides_counts = self.hides_counts or not cut.issubset(scenario.revealed)
        return replace(form, depth=min(self.depth, depth), hides_counts=hides_counts)

    def vectors(self, names: Collection[str]) -> set[str]:
        """Those of these readings that are vectors, or are made from one."""
        worlds = self.scenario.worlds
        sources = set().union(*(world.sources(names) for world in worlds))
        found = {name for name in sources if length_of(worlds[TRUTH], reference(name, ""))}
        return {name for name in names if any(found & world.sources([name]) for world in worlds)}

    @property
    def copies(self) -> int:
        """The most that `unrolled` makes of any reading."""
        groups = repeated_groups(self.scenario)
        return max((self.count(g) for g in groups if not has_sums(self.scenario, g)), default=1)

    def unrolled(self, tallies: Collection[str] = ()) -> "Form":
        """With no stages: a round, or if it is whole an item, is one measurement with many outputs.

        Of the lights in `tallies`, only how often they were on is shown.
        """
        if (copies := self.copies) > limits.COPIES:
            raise TooLargeError(
                self.scenario.where,
                f"its {copies:,} readings of one kind have no sum that tells all, and the limit is "
                f"{limits.COPIES}. Use fewer.",
            )
        truth, lasts = (
            self.scenario.worlds[TRUTH],
            ("class",) if self.is_whole else ("class", "item"),
        )
        needed = self.scenario.needed(self.scenario.worlds)
        form = self.holding(
            [n for n in truth.outputs if n in needed and self.stage_of(n).scope in lasts]
        )
        for group in repeated_groups(form.scenario):
            if form.count(group) > 1:
                is_summed = has_sums(form.scenario, group)
                form = form._summed(group, Stage()) if is_summed else form._copied(group, tallies)
        scenario = form.scenario.with_each(partial(replace, stages={}))
        if scenario.by_bin and scenario.by_bin not in scenario.revealed:
            if sum_of(scenario.by_bin) not in scenario.revealed:
                raise TooLargeError(
                    scenario.where, f"no sum tells all of {scenario.by_bin}. Take it once a round."
                )
            scenario = replace(scenario, by_bin=sum_of(scenario.by_bin))
        return form._with(scenario)

    def as_one_stage(self) -> "Form":
        """The same, for a backend that takes only stages."""
        return self._restaged(dict.fromkeys(self.scenario.worlds[TRUTH].outputs, Stage("item")))

    def _copied(self, group: Collection[str], tallies: Collection[str]) -> "Form":
        scenario, count = self.scenario, self.count(group)
        copies = [{name: f"{name} ({copy + 1})" for name in group} for copy in range(count)]
        users = (
            law
            for n, law in scenario.worlds[TRUTH].outputs.items()
            if n not in group and n in scenario.informative
        )
        averaged = {*scenario.keep, *tallies}.union(*(law.names for law in users)) & {*group}
        revealed, sources = list[str](), {}
        for name in scenario.revealed:
            if name in tallies and name in group:
                sources[sum_of(name)] = Source(name, is_sum=True)
                revealed.append(sum_of(name))
            elif name in group:
                sources |= {own[name]: Source(name, copy) for copy, own in enumerate(copies)}
                revealed += [own[name] for own in copies]
            if name not in group or name in scenario.keep:
                revealed.append(name)
        changed = scenario.with_each(
            partial(_with_copies, copies=copies, averaged=averaged, kept=scenario.keep)
        )
        return self._with(replace(changed, revealed=revealed), sources)

    def is_light(self, name: str) -> bool:
        laws = (world.outputs.get(name) for world in self.scenario.worlds)
        return all(
            law is not None
            and (
                isinstance(law.family, Bernoulli)
                if law.is_random
                else is_condition(law.expressions[0].tree)
            )
            and not length_of(self.scenario.worlds[TRUTH], reference(name, law.where))
            for law in laws
        )


def _has_tails(law: Law) -> bool:
    """Whether it is a count, of which a list must leave some values out."""
    is_choice = isinstance(law.family, Categorical | Bernoulli)
    return law.is_random and law.family.discrete and not is_choice


def _with_copies(
    world: World, copies: list[dict[str, str]], averaged: Collection[str], kept: Collection[str]
) -> World:
    """To a verdict, and as a `kept` name, one that is `averaged` stands for the mean of its copies.

    Totals are added up copy by copy, so that states with the same total so far can merge.
    """
    group, variables, made = copies[0].keys(), dict(world.variables), dict[str, Law]()
    for own in copies:
        trees = renaming(own)
        for name, law in ((name, law) for name, law in world.variables.items() if name in group):
            is_redrawn = law.scope == "measurement"
            variables[own[name]] = law.renamed(own) if is_redrawn else law.copied_as(own[name])
        made |= {own[n]: law.replacing(trees) for n, law in world.outputs.items() if n in group}
    means = {}
    for name in sorted(averaged):
        where, total = world.law_of(name).where, copies[0][name]
        for number, own in enumerate(copies[1:], 2):
            key = sum_of(name) if number == len(copies) else f"{name} (the first {number})"
            made[key], total = Law.plain(formula("a + b", where, a=total, b=own[name])), key
        means[name] = formula("x / k", where, x=total, k=len(copies))
    made |= {name: Law.plain(mean) for name, mean in means.items() if name in kept}
    trees = {name: mean.tree for name, mean in means.items()}
    ahead = world.ancestors(group)
    before = {n: law for n, law in world.outputs.items() if n in ahead and n not in group}
    after = {n: law.replacing(trees) for n, law in world.outputs.items() if n not in ahead}
    stages = {
        **world.stages,
        **dict.fromkeys({*made, *variables} - world.stages.keys(), Stage("item")),
    }
    stages |= dict.fromkeys(group, Stage("item"))
    variables = {n: law for n, law in variables.items() if n not in made}
    return replace(world, variables=variables, outputs=before | made | after, stages=stages)
