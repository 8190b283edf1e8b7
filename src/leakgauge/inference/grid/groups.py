"""Sort the revealed names into groups that are independent, given the item's state."""

from collections.abc import Sequence
from typing import NamedTuple

from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.world import World, disjoint


class Verdict(NamedTuple):
    """One on repeated readings: those of its rule that are `hidden`, and the `shown` ones that are
    in its rule or tied to it. These are the group at the place `given`."""

    name: str
    hidden: tuple[str, ...]
    shown: tuple[str, ...]
    given: int | None


def independent_groups(worlds: Sequence[World], names: Sequence[str]) -> list[tuple[str, ...]]:
    """Names belong together if, in any world, they share something that is redrawn."""
    groups = disjoint(
        {name}.union(*(world.ancestors([name]) & set(world.redrawn) for world in worlds))
        for name in names
    )
    return [tuple(name for name in names if name in group) for group in groups]


def groups_of(scenario: Scenario) -> tuple[list[tuple[str, ...]], list[Verdict]]:
    worlds, truth = scenario.worlds, scenario.worlds[TRUTH]
    averaged = {
        verdict: sorted(
            n
            for n in truth.outputs[verdict].names & truth.stages.keys()
            if truth.stages[n].is_repeated
        )
        for verdict in scenario.verdicts
    }
    averaged = {verdict: names for verdict, names in averaged.items() if names}
    seen = [name for name in scenario.informative if name not in averaged]
    tied = {}
    for verdict, names in averaged.items():
        both = independent_groups(worlds, [*dict.fromkeys([*seen, *names])])
        near = {name for group in both if not set(group).isdisjoint(names) for name in group}
        tied[verdict] = tuple(filter(near.__contains__, seen))
    free = [name for name in seen if not any(name in shown for shown in tied.values())]
    groups = [*independent_groups(worlds, free), *filter(None, tied.values())]
    verdicts = []
    for verdict, shown in tied.items():
        hidden = tuple(name for name in averaged[verdict] if name not in shown)
        verdicts.append(Verdict(verdict, hidden, shown, groups.index(shown) if shown else None))
    return groups, verdicts
