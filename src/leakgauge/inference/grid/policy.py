"""The inspector's choice of a setting: that which, as they believe, tells most of the secret."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.ledger import Ledger
from leakgauge.inference.grid.menu import Menu, Settings
from leakgauge.inference.grid.mixture import Logs, Mixture
from leakgauge.inference.grid.nodes import Resolution, Unlistable, too_many
from leakgauge.model.scenario import TRUTH
from leakgauge.model.stages import Stage
from leakgauge.numerics import (
    BLOCK,
    Floats,
    Ints,
    distinct,
    finite_or_zero,
    logsumexp_by,
    ranges,
    slices,
)

TIE, TIE_OF_INTEGRALS = 1e-12, 1e-8
"""In nats. Where quadrature gives the gains, two that are equal can differ by more."""


def _times_log(chances: Floats) -> Floats:
    return chances * np.log(np.maximum(chances, 1e-300))


@dataclass(frozen=True, eq=False)
class _Hypotheses:
    """Each is a value of the secret together with a kernel of the item in hand. Sorted by value."""

    values: Ints
    kernels: Ints

    @cached_property
    def by_value(self) -> Ints:
        """[values, most]: the places of each value's, filled up with -1."""
        counts = np.unique(self.values, return_counts=True)[1]
        table = np.full((len(counts), counts.max()), -1)
        table[ranges(counts)] = np.arange(len(self.values))
        return table

    def regrets(self, logs: Floats, future: "_Future") -> Floats:
        """[inspections, settings], from the log posterior [hypotheses, inspections]."""
        weights = np.exp(np.maximum(logs - finite_or_zero(logs.max(axis=0)), -150))
        weights /= weights.sum(axis=0)
        return future.regrets(self._certainty(weights, future))

    def _certainty(self, weights: Floats, future: "_Future") -> Floats:
        """[inspections, futures]: the sum over s of q(s, future) log q(s | future), but for terms
        that add up to the same under every strategy."""
        chances, places = future.chances, self.by_value
        if places.shape[1] == 1:  # then the logarithm of a product splits, and matrices do the rest
            is_each = np.array_equal(self.kernels, np.arange(len(chances)))
            own = slice(None) if is_each else self.kernels
            return weights.T @ future.weighted_logs[own] - _times_log(weights.T @ chances[own])
        padded = np.where(places[..., None] >= 0, weights[places], 0).swapaxes(1, 2)
        total, joint = np.zeros((2, weights.shape[1], chances.shape[1]))
        for some in slices(len(places), 4 * BLOCK // (chances.shape[1] * max(padded.shape[1:]))):
            each = padded[some] @ chances[self.kernels[places[some]]]
            total += each.sum(axis=0)
            joint += _times_log(each).sum(axis=0)
        return np.asarray(joint - _times_log(total))


@dataclass(frozen=True, eq=False)
class _Future:
    """What some steps can show. Those that differ only in their order are one.

    `chances` are [kernels, futures]. For each step, `children` [nodes, settings, readings] give the
    node after it, or -1; the last step's are the futures.
    """

    chances: Floats
    children: Sequence[Ints]
    tie: float

    @staticmethod
    def of(menus: Sequence[Menu], tie: float) -> "_Future":
        kernels, offsets = len(menus[0].chances), dict[Menu, int]()
        sizes = {menu: int(menu.is_real.sum()) for menu in menus}
        futures = math.prod(math.comb(sizes[m] + k - 1, k) for m, k in Counter(menus).items())
        if (size := futures * max(kernels, len(menus) ** 2)) > limits.CHANNEL_CELLS:
            raise too_many(math.log10(size), "numbers in its tree")
        chances, keys, children = np.ones((kernels, 1)), np.zeros((1, 0), int), []
        for menu in menus:
            offset = offsets.setdefault(menu, sum(other.is_real.size for other in offsets))
            real = np.flatnonzero(menu.is_real)
            parents, places = ranges(np.full(len(keys), len(real)))
            grown = np.sort(np.column_stack([keys[parents], offset + real[places]]), axis=1)
            first, nodes = distinct([grown], len(grown))
            children.append(np.full((len(keys), *menu.is_real.shape), -1))
            children[-1][:, menu.is_real] = nodes.reshape(len(keys), -1)
            step = menu.chances.reshape(kernels, -1)[:, real[places[first]]]
            chances, keys = chances[:, parents[first]] * step, grown[first]
            chances[chances < 1e-100] = 0
        return _Future(
            chances, children, TIE_OF_INTEGRALS if any(m.refinable for m in menus) else tie
        )

    @cached_property
    def weighted_logs(self) -> Floats:
        return _times_log(self.chances)

    def regrets(self, values: Floats) -> Floats:
        """From [inspections, futures]: how much less than the best each setting of the first step
        gains, if the later ones are the best."""
        for children in reversed(self.children):
            by_setting = np.pad(values, ((0, 0), (0, 1)))[:, children].sum(axis=3)
            values = by_setting.max(axis=2)
        return np.asarray(values - by_setting[:, 0])


@dataclass(frozen=True, eq=False)
class Policy:
    """Both worlds of `compiled` are the inspector's belief, and it has the one secret."""

    compiled: Compiled
    settings: Mapping[Stage, Settings]
    looks_ahead: bool
    tie: float
    where: str
    _menus: dict[Stage, Menu] = field(default_factory=dict, init=False)
    _futures: dict[tuple[Stage, ...], _Future] = field(default_factory=dict, init=False)

    def settings_at(self, stage: Stage) -> Settings:
        return self.settings.get(stage, Settings({}))

    def _menu(self, stage: Stage) -> Menu:
        if stage not in self._menus:
            self._menus[stage] = Menu.of(
                self.compiled, stage, self.settings_at(stage), Resolution()
            )
        return self._menus[stage]

    def future(self, steps: Sequence[Stage], place: int) -> _Future:
        """What the inspector weighs before this one of an item's steps."""
        ahead = tuple(steps[place:] if self.looks_ahead else steps[place : place + 1])
        if ahead not in self._futures:
            try:
                self._futures[ahead] = _Future.of([*map(self._menu, ahead)], self.tie)
            except Unlistable as error:
                raise self._too_large(error.refusal.reason, len(ahead)) from None
        return self._futures[ahead]

    def _too_large(self, reason: str, steps: int) -> TooLargeError:
        if steps > 1:
            cause, advice = f"to plan {steps:,} steps", "Look one step ahead, or use fewer steps"
        else:
            cause, advice = "to pick a setting", "Reveal something coarser, or use fewer values"
        return TooLargeError(
            self.where,
            f"{cause}, the inspector must weigh all that could be shown, and {reason} {advice} or "
            "settings.",
        )

    def terms(self, steps: Sequence[Stage], place: int, is_later_item: bool) -> float:
        """For one inspection. Those of a matrix product count for little."""
        hypotheses = self._later[0] if is_later_item else self._first
        places, futures = hypotheses.by_value, self.future(steps, place).chances.shape[1]
        logs = 1 if places.shape[1] == 1 else len(places)
        return float(places.size * (1 + futures / 32) + logs * futures)

    def picks(self, ledger: Ledger, steps: Sequence[Stage], place: int) -> Ints:
        """Each inspection's. If its data are impossible to the inspector, that is the first."""
        future, picks = self.future(steps, place), []
        hypotheses = self._later[0] if ledger.first else self._first
        breadth = max(hypotheses.by_value.size, *(children.size for children in future.children))
        for some in slices(ledger.count, max(8, 2 * BLOCK // breadth)):
            logs = self._posterior(ledger, some)
            best = (hypotheses.regrets(logs, future) <= future.tie).argmax(axis=1)
            picks.append(np.where(logs.max(axis=0) > -np.inf, best, 0))
        return np.concatenate(picks)

    def regrets_at_start(self, stage: Stage) -> Floats:
        """Those of a stage's settings, for one step before anything is shown."""
        logs = self._posterior(Ledger.empty(self.compiled, 1), slice(None))
        return np.ravel(self._first.regrets(logs, self.future([stage], 0)))

    def _posterior(self, ledger: Ledger, some: slice) -> Floats:
        """[hypotheses, inspections], in logs and not normalised."""
        in_hand = ledger.in_hand.logs[TRUTH][:, some]
        if ledger.first is None:
            secret = self.compiled.secrets[0]
            given = secret.over_kernels[TRUTH]
            return in_hand[given.columns] + (given.logs + secret.logs[TRUTH][given.rows])[:, None]
        hypotheses, of_first, pairs, classes, logs = self._later
        known = of_first.apply(Logs(ledger.first.logs[TRUTH][:, some]))[pairs] + logs[:, None]
        known += ledger.others[TRUTH][:, some][classes] if ledger.others else 0
        return np.asarray(known + in_hand[hypotheses.kernels])

    @cached_property
    def _first(self) -> _Hypotheses:
        given = self.compiled.secrets[0].over_kernels[TRUTH]
        return _Hypotheses(given.rows, given.columns)

    @cached_property
    def _later(self) -> tuple[_Hypotheses, Mixture, Ints, Ints, Floats]:
        """A later item tells of the secret through the class. Gives the hypotheses; the mixture
        from each pair of value and class to the first item's kernel; and each hypothesis's pair,
        class and log prior."""
        population, values = (
            self.compiled.populations[TRUTH],
            self.compiled.secrets[0].of_state[TRUTH],
        )
        variants, within = population.variant_of_state, population.within_class
        classes, kernels = (
            population.class_of_variant[variants],
            population.kernel_of_variant[variants],
        )
        first, pairs = distinct([values, classes], len(values))
        of_first = Mixture.of(pairs, kernels, population.logs, (len(first), population.kernels))
        starts = np.searchsorted(within.rows, np.arange(population.classes + 1))
        if (size := (counts := np.diff(starts)[classes[first]]).sum()) > limits.STATES:
            raise self._too_large(f"two items have {size:.2g} joint states.", 1)
        owners, places = ranges(counts)
        entries = starts[classes[first]][owners] + places
        logs = logsumexp_by(pairs, population.logs, len(first))[owners] + within.logs[entries]
        hypotheses = _Hypotheses(values[first][owners], within.columns[entries])
        return hypotheses, of_first, owners, within.rows[entries], logs
