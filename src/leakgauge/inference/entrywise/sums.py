"""The joint distribution of a few sums over independent components: one convolution for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leakgauge import limits
from leakgauge.model.rounding import merge_close
from leakgauge.numerics import BLOCK, Floats, Ints, distinct, ranges, slices

FLOOR = -640.0
"""Convolved in plain numbers, a log chance is raised to this, and is right from well above it."""
_TAPS = 16


class _Step(NamedTuple):
    moves: list[Ints | slice]
    """For each of a component's values: where each partial sum goes."""
    size: int


@dataclass(frozen=True, eq=False)
class Sums:
    steps: list[_Step]
    ends: Floats
    """[ends, sums]: what they can come to."""
    terms: int

    @staticmethod
    def of(increments: Sequence[Floats], count: int) -> "Sums | None":
        """Each component adds one row of its increments to `count` sums. None if too many."""
        partial, steps, terms = np.zeros((1, count)), list[_Step](), 0
        slack = 1e-14 * sum((np.abs(x).max(axis=0) for x in increments), np.zeros(count))
        for added in increments:
            least = len(partial) * len(added) * max(len(increments) - len(steps), count)
            if terms + least > limits.SUM_STEPS:
                return None
            grown = (added[:, None] + partial).reshape(-1, count)
            for column in np.flatnonzero((added % 1).any(axis=0) | (partial % 1).any(axis=0)):
                errors = np.full(len(grown), slack[column])
                grown[:, column] = merge_close(grown[:, column], errors)
            first, moves = distinct(grown.T, len(grown))
            steps.append(_Step(list(map(_compact, moves.reshape(len(added), -1))), len(first)))
            partial, terms = grown[first], terms + len(grown)
        return Sums(steps, partial, terms)

    @property
    def work(self) -> float:
        """In terms, for one case."""
        return self.terms / (4 if self._shifts else 1)

    def end_of(self, values: Sequence[Ints]) -> Ints:
        """For each case, given each component's value."""
        places = np.zeros(1, int)
        for step, own in zip(self.steps, values, strict=True):
            moves = np.array([np.arange(step.size)[move] for move in step.moves])
            places = moves[own, places]
        return places

    def log_chances(self, logs: Sequence[Floats], in_logs: bool) -> Floats:
        """[ends, cases], from each component's [values, cases]. It is far slower `in_logs`."""
        count = max((x.shape[1] for x in logs), default=1)
        found = np.empty((len(self.ends), count))
        for cases in slices(count, max(BLOCK // 2 // len(self.ends), 32)):
            own = [x[:, cases] if x.shape[1] > 1 else x for x in logs]
            convolved = self._in_logs if in_logs else self._in_numbers
            found[:, cases] = convolved(own, cases.stop - cases.start)
        return found

    def _in_logs(self, logs: Sequence[Floats], count: int) -> Floats:
        partial = np.zeros((1, count))
        for step, own in zip(self.steps, logs, strict=True):
            grown = np.full((step.size, count), -np.inf)
            for move, added in zip(step.moves, own, strict=True):
                grown[move] = np.logaddexp(grown[move], partial + added)
            partial = grown
        return partial

    @cached_property
    def _shifts(self) -> list[list[int]] | None:
        """How far each value moves every partial sum, if that is all it does, and not far."""
        moves = [move for step in self.steps for move in step.moves]
        if not all(isinstance(move, slice) and move.start < _TAPS for move in moves):
            return None
        return [
            [move.start for move in step.moves if isinstance(move, slice)] for step in self.steps
        ]

    def _by_products(self, logs: Sequence[Floats], count: int) -> Floats:
        """As polynomials: short ones are multiplied in pairs, and then each onto the whole."""
        shifts = self._shifts or []
        terms = np.zeros((len(shifts), max(map(max, shifts)) + 1, count))
        chances = np.exp(
            np.vstack([x if x.shape[1] == count else x.repeat(count, 1) for x in logs])
        )
        steps, values = ranges(np.array(list(map(len, shifts))))
        moved = np.array([shift for own in shifts for shift in own])
        for rows in (values == value for value in range(values.max() + 1)):
            terms[steps[rows], moved[rows]] += chances[rows]
        while len(terms) > 1 and terms.shape[1] < _TAPS:
            if len(terms) % 2:
                terms = np.concatenate([terms, np.zeros_like(terms[:1])])
                terms[-1, 0] = 1
            terms = _product(terms[::2], terms[1::2])
        whole = terms[0]
        for term in terms[1:]:
            whole = _product(whole, term)[: len(self.ends)]
        return np.asarray(np.maximum(np.log(whole[: len(self.ends)]), FLOOR))

    def _in_numbers(self, logs: Sequence[Floats], count: int) -> Floats:
        if self._shifts:
            return self._by_products(logs, count)
        partial = np.ones((1, count))
        for place, (step, own) in enumerate(zip(self.steps, logs, strict=True)):
            grown = np.zeros((step.size, count))
            for move, chances in zip(step.moves, np.exp(own), strict=True):
                grown[move] += partial * chances
            if place % 8 == 7:  # denormal numbers are slow
                grown[grown < 1e-290] = 0
            partial = grown
        return np.asarray(np.maximum(np.log(partial), FLOOR))


def _product(a: Floats, b: Floats) -> Floats:
    """Of polynomials [..., coefficients, cases]."""
    taps, padded = (
        b.shape[-2],
        np.zeros((*a.shape[:-2], a.shape[-2] + 2 * b.shape[-2] - 2, a.shape[-1])),
    )
    padded[..., taps - 1 : taps - 1 + a.shape[-2], :] = a
    windows = sliding_window_view(padded, taps, axis=-2)
    return np.asarray(np.einsum("...sct,...tc->...sc", windows, b[..., ::-1, :]))


def _compact(places: Ints) -> Ints | slice:
    is_run = np.array_equal(places, places[0] + np.arange(len(places)))
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places
