"""`budget`: find where the total first crosses a limit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, product
from typing import Unpack

import numpy as np

from leakgauge import limits
from leakgauge.analysis.request import Counts, Options, StudyLike, opened
from leakgauge.analysis.terms import infinity_warnings, terms_of
from leakgauge.caller import checked_number, checked_whole, option
from leakgauge.errors import TooLargeError
from leakgauge.inference import EXACT, Backend, Effort, Estimate, method_of
from leakgauge.measures.learning import Term
from leakgauge.model.scenario import BELIEF, Schedule
from leakgauge.parallel.progress import in_turn
from leakgauge.results.details import Budget
from leakgauge.results.result import defined
from leakgauge.results.rows import BudgetRow

_SIGMAS = 3.0
_GLANCE = 2048
_TOTAL, _NATURAL, _MISMATCH, _DROP = Term.TOTAL, Term.NATURAL, Term.MISMATCH, Term.ENTROPY_DROP
_GUESSES = 5
"""The cuts of a range that go by interpolation. Later ones halve it, which never stalls."""


def budget(
    study: StudyLike,
    *,
    limit: float,
    max: int = 10_000,
    items: Counts = None,
    **options: Unpack[Options],
) -> Budget:
    """The last count of measurements, up to `max`, before the total first exceeds `limit`."""
    limit = checked_number("limit", limit, 0)
    most = checked_whole("max", max, 1, limits.MEASUREMENTS)
    rows, curves = [], {}
    with opened(study, options, items=items) as request:
        nats = request.nats
        for protocol, secret in product(request.protocols, request.secrets):
            backend = request.backend(protocol, [secret])
            for count in request.counts(protocol, "items"):
                search = _Search(backend, count, limit * nats, request.effort)
                try:
                    rows.append(search.row(protocol, limit, most, nats))
                except TooLargeError as error:
                    raise search.explained(error) from None
                tried = sorted(search.tried)
                totals = [search.tried[n].mean[_TOTAL] / nats for n in tried]
                curves[protocol, secret, count] = np.array(tried), np.array(totals)
        caption = (
            f"The most measurements, up to {most:,}, "
            f"that keep the total within {limit:g} {request.unit}."
        )
        return Budget(rows=tuple(rows), curves=curves, **request.result_fields(caption))


@dataclass
class _Search:
    """Branch and bound, since the total need not rise steadily.

    Natural, corrective and mismatch each do. So from a to b measurements, the total is at most
    total(b) + mismatch(b) - mismatch(a), and never above natural(b) + the initial inaccuracy.
    Without a mismatch this is bisection. Where more measurements do not show all that fewer would
    have, as behind a verdict, nothing need rise, and the counts are tried in turn.
    """

    backend: Backend
    items: int
    limit: float
    effort: Effort
    tried: dict[int, Estimate] = field(default_factory=dict)
    glanced: set[int] = field(default_factory=set)
    """Those of the counts that had too few draws to meet every rare reading."""

    def row(self, protocol: str, limit: float, most: int, nats: float) -> BudgetRow:
        is_nested = self.backend.scenario.is_nested(self.items)
        first = self.first_excess(most) if is_nested else self._first_in_turn(most)
        last = most if first is None else first - 1
        if last in self.glanced or (last and last not in self.tried):
            self._look_again(last)
        at_last = self.at(last) if last else Estimate.exact(np.zeros(1))
        warnings = [*self.backend.warnings_at(Schedule(first or most, self.items))]
        warnings += [*at_last.warnings, *self.at(first or most).warnings]
        warnings += [*infinity_warnings(at_last.mean[_TOTAL]), *self.doubts()]
        warnings += [] if is_nested else self._not_rising(first, most)
        return BudgetRow(
            protocol=protocol,
            secret=self.backend.secrets[0].name,
            items=self.items,
            limit=limit,
            max_measurements=None if first is None else last,
            total=defined(at_last.mean[_TOTAL] / nats),
            method=method_of(each.method for each in self.tried.values()),
            stderr={"total": float(at_last.stderr[_TOTAL] / nats)},
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def explained(self, error: TooLargeError) -> TooLargeError:
        """The refusal of some count, with the most that could be tried."""
        if not self.tried:
            return error
        advice = f" The search can stop sooner, with {option('max', max(self.tried))}."
        return TooLargeError(error.where, error.message + advice)

    def at(self, n: int) -> Estimate:
        if n not in self.tried:
            self.tried[n] = self._glance(n) or self._judged(n)
        return self.tried[n]

    def _glance(self, n: int) -> Estimate | None:
        """A few draws, if they put the total well within the limit. A rare reading that they miss
        may cost a wrong inspector dearly, but can add no more to the total than its error says."""
        backend, effort = self.backend, replace(self.effort.rough, draws=_GLANCE)
        if backend.shares_likelihood or not backend.seems_independent(self.items):
            return None
        estimate = terms_of(backend, Schedule(n, self.items), effort)
        if estimate.method == EXACT:
            return estimate
        if not estimate.mean[_TOTAL] + 2 * _SIGMAS * estimate.stderr[_TOTAL] < self.limit:
            return None
        self.glanced.add(n)
        return estimate

    def _look_again(self, n: int) -> None:
        self.glanced.discard(n)
        self.tried[n] = self._judged(n)

    def _judged(self, n: int) -> Estimate:
        """Sampled roughly at first, and to the tolerance only where the verdict is close."""
        schedule = Schedule(n, self.items)
        estimate = terms_of(self.backend, schedule, self.effort.rough)
        is_rough = estimate.stderr[_TOTAL] > self.effort.tolerance
        if is_rough and self._is_close(estimate, 2 * _SIGMAS):
            return terms_of(self.backend, schedule, self.effort)
        return estimate

    def _is_close(self, estimate: Estimate, sigmas: float) -> bool:
        return bool(abs(estimate.mean[_TOTAL] - self.limit) < sigmas * estimate.stderr[_TOTAL])

    def first_excess(self, most: int) -> int | None:
        ends = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        for low, high in in_turn([*pairwise([0, *ends])], "searching"):
            if not np.isfinite(self.at(low or 1).mean[_TOTAL]):
                break  # one infinite or undefined total makes all later ones so
            if (found := self._first_within(low + 1, high)) is not None:
                return found
        return None

    def _first_in_turn(self, most: int) -> int | None:
        """Past `EVERY_COUNT` they are 1% apart, until one exceeds the limit."""
        counts = [*range(1, min(most, limits.EVERY_COUNT) + 1)]
        while counts[-1] < most:
            counts.append(min(counts[-1] + counts[-1] // 100, most))
        for low, high in in_turn([*pairwise([0, *counts])], "searching"):
            if self._exceeds(high):
                return next(filter(self._exceeds, range(low + 1, high + 1)))
        return None

    def _exceeds(self, n: int) -> bool:
        return bool(self.at(n).mean[_TOTAL] > self.limit + 1e-12)

    def _not_rising(self, first: int | None, most: int) -> Iterator[str]:
        if first is not None:
            yield (
                "Here the total need not rise with the measurements, so a count past the first "
                "that exceeds the limit may be within it again."
            )
        if (first or most) > limits.EVERY_COUNT + 1:
            yield (
                f"Every count up to {limits.EVERY_COUNT:,} was tried, and then counts 1% apart. "
                "The total need not rise steadily, so one between those may exceed the limit."
            )

    def _first_within(self, low: int, high: int, guesses: int = _GUESSES) -> int | None:
        top = self.at(high)
        if low == high:
            return low if self._exceeds(low) else None
        below = self.at(low - 1)
        total, natural, mismatch = top.mean[[_TOTAL, _NATURAL, _MISMATCH]]
        error = math.hypot(top.stderr[_MISMATCH], below.stderr[_MISMATCH])
        error += top.stderr[_TOTAL] if mismatch else 0
        by_terms = total + mismatch - below.mean[_MISMATCH] + _SIGMAS * error
        (secret,) = self.backend.secrets
        ceiling = natural + _SIGMAS * top.stderr[_NATURAL] + secret.initial_inaccuracy
        if not self._exceeds(high):
            if np.fmin(ceiling, self._by_share(low / high, top)) <= self.limit + 1e-12:
                return None
            if by_terms <= self.limit + 1e-12 and high not in self.glanced:
                return None
            if by_terms <= self.limit + 1e-12:  # a glance may fall short of the mismatch
                self._look_again(high)
                return self._first_within(low, high, guesses)
        middle, ends = (low + high) // 2, [below.mean[_TOTAL], total]
        if guesses > 0 and -math.inf < ends[0] < self.limit < ends[1] < math.inf:
            crossing = math.exp(np.interp(self.limit, ends, np.log([low - 1, high])))
            middle = min(max(int(crossing), low), high - 1)
        within = partial(self._first_within, guesses=guesses - 1)
        return within(low, middle) or within(middle + 1, high)

    def _by_share(self, share: float, top: Estimate) -> float:
        """The most that the total can be, from this share of the measurements up to all of them.

        Given all the readings, the log-likelihood of some is on average that share of the whole. So
        by Jensen's inequality, the total lies below the line from what the inspector believes to
        have gained, at none, to the total at all. That holds however fast the mismatch grows.
        """
        if not self.backend.seems_independent(self.items):
            return math.inf
        (secret,), (total, drop) = self.backend.secrets, top.mean[[_TOTAL, _DROP]]
        prior, widths = secret.logs[BELIEF], 0 if secret.log_widths is None else secret.log_widths
        unevenness = (widths - prior)[prior > -np.inf].max() - secret.prior_entropy
        gain = drop + unevenness + _SIGMAS * top.stderr[[_TOTAL, _DROP]].sum()
        return float(total + (1 - share) * np.maximum(gain - total, 0))

    def doubts(self) -> list[str]:
        if not all(np.isfinite(estimate.mean[_TOTAL]) for estimate in self.tried.values()):
            return [
                "A total that is not finite never exceeds the limit, so this sets no budget. "
                "Run it again with the inspector's model mended."
            ]
        close = [n for n, estimate in self.tried.items() if self._is_close(estimate, 2)]
        if not close:
            return []
        return [
            f"Between {min(close):,} and {max(close):,} measurements, the total is within two "
            "standard errors of the limit, so the count is uncertain. "
            "Lower the tolerance to settle it."
        ]
