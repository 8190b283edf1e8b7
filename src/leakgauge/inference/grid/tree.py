"""Every history of an inspector who picks the settings, with those that tell the same merged."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Decision
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.ledger import Ledger
from leakgauge.inference.grid.menu import Menu
from leakgauge.inference.grid.nodes import Resolution, Unlistable, too_many
from leakgauge.inference.grid.policy import Policy
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.walk import Turn, Walk
from leakgauge.inference.summation import Outcomes
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.model.stages import Stage
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, distinct, logsumexp, logsumexp_by


class Leaves(Outcomes):
    def __init__(self, ledger: Ledger, log_weights: Floats, refinable: bool) -> None:
        self.ledger, self.log_weights, self.refinable = ledger, log_weights, refinable
        self.size, self.breadth = ledger.count, ledger.compiled.breadth(1 + bool(ledger.others))
        self.block = int(np.clip(BLOCK // 2 // self.breadth, 16, 2**14))

    def scored(self, block: slice) -> tuple[Scores, Floats]:
        return self.ledger.take(block).scores(), self.log_weights[block]


@dataclass(frozen=True, eq=False)
class _Nodes:
    """`earlier` numbers the histories up to the item in hand, and `letters` hold that item's."""

    walk: Walk
    log_weights: Floats
    earlier: Ints
    letters: Ints

    def take(self, kept: Ints) -> "_Nodes":
        walk = self.walk.take(kept)
        return _Nodes(walk, self.log_weights[kept], self.earlier[kept], self.letters[kept])


@dataclass
class Tree:
    """It raises `Unlistable`. `covered` are the worlds whose histories are wanted."""

    compiled: Compiled
    policy: Policy
    turns: Sequence[Turn]
    resolution: Resolution
    covered: Sequence[Role] = (TRUTH,)
    _menus: dict[Stage, tuple[int, Menu]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for stage in dict.fromkeys(turn.stage for turn in self.turns):
            offset = sum(menu.is_real.size for _, menu in self._menus.values())
            settings = self.policy.settings_at(stage)
            self._menus[stage] = offset, Menu.of(self.compiled, stage, settings, self.resolution)
        is_picked = [self.policy.settings_at(turn.stage).size > 1 for turn in self.turns]
        self._last_pick = int(max(np.flatnonzero(is_picked), default=0))
        if any(self._menus[turn.stage][1].refinable for turn in self.turns[: self._last_pick]):
            raise Unlistable(
                Refusal("a setting jumps with a continuous reading.", is_of_size=False)
            )
        populations = (*self.compiled.populations, self.policy.compiled.populations[TRUTH])
        self._breadth = sum(population.kernels for population in populations)

    def _root(self) -> _Nodes:
        walk = Walk.start(self.compiled, self.policy, 1)
        return _Nodes(walk, np.zeros(1), np.zeros(1, int), np.zeros((1, 0), int))

    def leaves(self, most_terms: float) -> Leaves:
        nodes, spent = self._root(), 0.0
        for number, turn in enumerate(self.turns):
            each = float(self._breadth * self._menus[turn.stage][1].is_real.shape[1])
            if self.policy.settings_at(turn.stage).size > 1:
                each += self.policy.terms(turn.steps, turn.place, turn.item > 0)
            terms = 4 * each * nodes.walk.count
            to_come = 1 if self.policy.looks_ahead else len(self.turns) - number
            if (least := spent + terms * to_come) > most_terms:  # a tree seldom narrows
                raise too_many(math.log10(least), "terms or more")
            nodes, spent = self._grown(nodes, turn, nodes.walk.picks(turn)), spent + terms
            nodes = nodes.take(np.flatnonzero(self._matters(nodes)))
        refinable = any(menu.refinable for _, menu in self._menus.values())
        return Leaves(nodes.walk.judged, nodes.log_weights, refinable)

    def _grown(self, nodes: _Nodes, turn: Turn, picks: Ints, merges: bool = True) -> _Nodes:
        offset, menu = self._menus[turn.stage]
        if (
            size := menu.is_real.sum(axis=1)[picks].sum() * (turn.place + 1)
        ) > limits.CHANNEL_CELLS:
            raise too_many(math.log10(size), "readings in its histories")
        parents, joint = np.nonzero(menu.is_real[picks])
        readings, logs = menu.readings(picks[parents], joint)
        new = offset + picks[parents] * menu.is_real.shape[1] + joint
        letters = np.sort(np.column_stack([nodes.letters[parents], new]), axis=1)
        first = group = np.arange(len(parents))
        if merges:
            first, group = distinct([nodes.earlier[parents], letters], len(parents))
        if (size := len(first) * self._breadth) > 2 * limits.CHANNEL_CELLS:
            raise too_many(math.log10(size), "numbers to hold")
        log_weights = logsumexp_by(group, nodes.log_weights[parents] + logs, len(first))
        walk = nodes.walk.take(parents[first]).after(
            turn, {n: x[first] for n, x in readings.items()}
        )
        if turn.is_last:
            return _Nodes(walk, log_weights, np.arange(len(first)), letters[first, :0])
        return _Nodes(walk, log_weights, nodes.earlier[parents[first]], letters[first])

    def _matters(self, nodes: _Nodes) -> Mask:
        """Those that are not too rare in every state. One that refutes a state always matters."""
        ledger, reach, refutes = nodes.walk.judged, [], np.zeros(nodes.walk.count, bool)
        for role, population in zip(Role, self.compiled.populations, strict=True):
            own = np.isfinite(population.log_kernels)
            parts = [
                item.logs[population.likelihood][own]
                for item in (ledger.first, ledger.in_hand)
                if item
            ]
            parts += [ledger.others[role]] if ledger.others else []
            refutes |= np.any([np.isneginf(x.min(axis=0)) for x in parts], axis=0)
            reach += [sum(x.max(axis=0) for x in parts)] if role in self.covered else []
        logs = np.max(reach, axis=0) + nodes.log_weights
        return np.asarray((logs > -self.resolution.depth) | (refutes & (logs > -np.inf)))

    def decisions(self) -> Iterator[Decision]:
        """Those of the likeliest histories of the first item, in the order of the steps."""
        nodes, found = self._root(), list[Decision]()
        truth = self.compiled.populations[TRUTH]
        for turn in self.turns[: self._last_pick + 1]:
            logs = logsumexp(nodes.walk.judged.in_hand.logs[TRUTH] + truth.log_kernels[:, None])
            chances = np.exp(logs + nodes.log_weights)
            rivals = sorted((each.probability or 0 for each in found), reverse=True)
            least = rivals[limits.HISTORIES - 1] if len(rivals) >= limits.HISTORIES else 1e-15
            kept = np.argsort(-chances, kind="stable")[: limits.HISTORIES]
            if not len(kept := kept[chances[kept] > least * (1 + 1e-9)]):
                break
            picks = (nodes := nodes.take(kept)).walk.picks(turn)
            found += decisions_in(nodes.walk, turn, picks, chances[kept])
            if turn is not self.turns[self._last_pick]:
                nodes = self._grown(nodes, turn, picks, merges=False)
        order = np.argsort([-round(each.probability or 0, 12) for each in found], kind="stable")
        return (found[place] for place in np.sort(order[: limits.HISTORIES]))


def decisions_in(
    walk: Walk, turn: Turn, picks: Ints, chances: Floats | None = None
) -> Iterator[Decision]:
    """Each inspection's at this turn of the first item, if it has one."""
    settings, seen = walk.policy.settings_at(turn.stage), walk.judged.in_hand.seen
    if not settings.values:
        return
    picked, history, factors = settings.readings(picks), [], walk.judged.compiled.factors
    pending = {name: iter(own) for name, own in seen.items()}
    for stage in turn.steps[: turn.place]:
        names = (name for factor in factors if factor.stage == stage for name in factor.kinds)
        history.append({name: next(pending[name]) for name in names})
    for case in range(walk.count):
        steps = [{name: x[case] for name, x in step.items()} for step in history]
        setting = {name: x[case] for name, x in picked.items()}
        yield Decision(steps, setting, None if chances is None else float(chances[case]))
