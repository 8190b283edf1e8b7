"""What an inspector who decides by one posterior achieves, where the secret follows another.

Arrays are [values, outcomes]. Ties are shared equally.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference import Posterior
from leakgauge.numerics import EPS, Floats, Ints, Mask, finite_or_zero

_DEEP = -400.0
"""Below this log, relative to the likeliest value's, plain numbers begin to fail."""

Losses = Callable[[Floats], Floats]
"""From weights to each action's mean loss [actions, outcomes]. No loss is negative."""


@dataclass(frozen=True)
class Decisions:
    true: Posterior
    believed: Posterior
    tie: float
    """Chances and losses that differ by less than this share are equal."""

    @cached_property
    def chances(self) -> Floats:
        return self.true.weights / self.true.total

    def chance(self) -> tuple[Floats, Floats]:
        """That of a right guess, and that of a value before the first of the best."""
        is_best = self.believed.logs > -self.tie
        is_before = np.arange(len(is_best))[:, None] < is_best.argmax(axis=0)
        right, before = (self.true.mean(x.astype(float)) for x in (is_best, is_before))
        return right / is_best.sum(axis=0), before

    def chance_within(
        self, distance: float, numbers: Floats, guesses: Floats
    ) -> tuple[Floats, Floats]:
        """The same. `numbers` are the values, rising, and `guesses` all that may be named."""
        slack = 8 * EPS * (np.abs(guesses) + distance)  # 0.1 + 0.2 is within 0.3
        reach = distance + np.minimum(slack, np.diff(guesses).min(initial=np.inf) / 4)
        first = numbers.searchsorted(guesses - reach)
        past = numbers.searchsorted(guesses + reach, side="right")
        first, past = first[first < past], past[first < past]

        def missed(weights: Floats) -> Floats:
            below, above = np.zeros((2, len(weights) + 1, weights.shape[1]))
            np.cumsum(weights, axis=0, out=below[1:])
            np.cumsum(weights[::-1], axis=0, out=above[1:])
            return np.asarray(below[first] + above[len(weights) - past])

        loss, best = self._loss(missed)
        is_before = np.arange(len(numbers))[:, None] < first[best]
        return 1 - loss, self.true.mean(is_before.astype(float))

    def gain(self, table: Floats) -> Floats:
        """From the gains [actions, values]."""
        regrets = (best := table.max(axis=0)) - table
        return self.true.mean(best) - self._loss(regrets.__matmul__)[0]

    def squared_error(self, numbers: Floats) -> Floats:
        numbers = numbers - numbers[len(numbers) // 2]
        gaps = numbers[:, None] - self.believed.mean(numbers)
        return self.true.mean(np.square(gaps, out=gaps))

    def guesses(self, values: int) -> Floats:
        """Of so many `values`, those that are left out or refuted are tried last."""
        size = len(self.believed.logs)
        places = np.arange(1.0, size + 1)
        if self.true is self.believed:  # then the order within a tie makes no difference
            return np.asarray(np.sort(self.true.weights.T) @ places[::-1] / self.true.total)
        surprises = np.negative(self.believed.logs.T, order="C")
        order = surprises.argsort() + size * np.arange(len(surprises))[:, None]
        surprises, weights = surprises.take(order), np.ascontiguousarray(self.true.weights.T)
        weights = weights.take(order)
        tries: Floats = weights @ places
        is_new = np.ones((len(order), size + 1), bool)
        np.greater(np.diff(surprises), self.tie, out=is_new[:, 1:-1])
        if len(tied := np.flatnonzero(~is_new.all(axis=1) | np.isinf(surprises[:, -1]))):
            first = np.maximum.accumulate(is_new[tied, :-1] * places, axis=1)
            last = np.where(is_new[tied, 1:], places, size)
            last = np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1]
            last[np.isinf(surprises[tied])] = values
            tries[tied] = np.vecdot(weights[tied], first + last) / 2
        return tries / self.true.total

    def _loss(self, losses_of: Losses) -> tuple[Floats, Ints]:
        """That of their best actions, and the first of those. Counting losses, not gains, keeps a
        tiny chance's digits."""
        losses = losses_of(self.chances)
        if self.true is self.believed:
            return losses.min(axis=0), np.zeros(len(self.true.total), int)
        is_best = self._best(losses_of)
        return np.einsum("ao,ao->o", losses, is_best) / is_best.sum(0), is_best.argmax(axis=0)

    def _best(self, losses_of: Losses) -> Mask:
        """Where some actions lose nothing on the likely values, the others decide between them."""
        logs, chances, columns = self.believed.logs, self.chances, np.arange(len(self.true.total))
        losses = losses_of(np.exp(logs, where=logs > 1.5 * _DEEP, out=np.zeros(logs.shape)))
        is_best = np.ones(losses.shape, bool)
        while True:
            least = losses.min(axis=0)
            is_open = least < np.exp(1.25 * _DEEP)
            if is_open.any():
                is_left = (logs < _DEEP) & (logs > -np.inf)
                is_open &= (chances * is_left).sum(axis=0) > 1e-14
            bar = np.where(is_open, np.exp(1.125 * _DEEP), least * (1 + self.tie))
            is_best[:, columns] = losses <= bar
            if not is_open.any():
                return is_best
            columns, chances = columns[is_open], chances[:, is_open]
            logs = np.where(is_left, logs, -np.inf)[:, is_open]
            logs -= finite_or_zero(logs.max(axis=0))
            losses = np.where(is_best[:, columns], losses_of(np.exp(logs)), np.inf)
