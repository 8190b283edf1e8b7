"""`budget`: find where the total first crosses a limit."""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Unpack

import numpy as np

from leakgauge import limits
from leakgauge.analysis.request import (
    Counts,
    Options,
    StudyLike,
    checked_number,
    checked_whole,
    opened,
)
from leakgauge.analysis.terms import infinity_warnings, measure
from leakgauge.engine.model import Model
from leakgauge.engine.settings import Settings
from leakgauge.engine.tally import EXACT, MONTE_CARLO, Estimate
from leakgauge.numerics import divergence, quiet
from leakgauge.parallel.progress import tracked
from leakgauge.results.details import Budget
from leakgauge.results.result import defined
from leakgauge.results.rows import BudgetRow

_SIGMAS = 3.0


def budget(
    study: StudyLike,
    *,
    limit: float,
    max: int = 10_000,
    items: Counts = None,
    **options: Unpack[Options],
) -> Budget:
    """The last count of measurements, up to `max`, before the total first exceeds `limit`.

    Options: protocol, secret, constants, unit, method, tolerance, seed, jobs, executor.
    """
    limit = checked_number("limit", limit, 0)
    most = checked_whole("max", max, 1, limits.MEASUREMENTS)
    rows, curves = [], {}
    with opened(study, options) as request:
        nats = request.nats
        for protocol, secret in product(request.protocols, request.secrets):
            model = request.model(protocol, [secret])
            for count in request.counts(protocol, "items", items):
                search = _Search(model, count, limit * nats, request.settings)
                first = search.first_excess(most)
                last = most if first is None else first - 1
                at_last = search.at(last) if last else Estimate.exact(np.zeros(1))
                exact = all(estimate.method == EXACT for estimate in search.tried.values())
                warnings = (
                    *model.warnings_at(first or most, count),
                    *at_last.warnings,
                    *search.at(first or most).warnings,
                    *infinity_warnings(at_last.mean[0]),
                    *search.doubts(),
                )
                rows.append(
                    BudgetRow(
                        protocol=protocol,
                        secret=secret,
                        items=count,
                        limit=limit,
                        max_measurements=None if first is None else last,
                        total=defined(at_last.mean[0] / nats),
                        method=EXACT if exact else MONTE_CARLO,
                        stderr={"total": float(at_last.stderr[0] / nats)},
                        warnings=tuple(dict.fromkeys(warnings)),
                    )
                )
                tried = sorted(search.tried)
                curves[protocol, secret, count] = (
                    np.array(tried),
                    np.array([search.tried[n].mean[0] / nats for n in tried]),
                )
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
    Without a mismatch this is bisection.
    """

    model: Model
    items: int
    limit: float
    settings: Settings
    tried: dict[int, Estimate] = field(default_factory=dict)

    def at(self, n: int) -> Estimate:
        """Sampled roughly at first, and to the tolerance only where the verdict is close."""
        if n not in self.tried:
            estimate = measure(
                self.model, n, self.items, replace(self.settings, tolerance=math.inf)
            )
            if estimate.stderr[0] > self.settings.tolerance and self._is_close(
                estimate, 2 * _SIGMAS
            ):
                estimate = measure(self.model, n, self.items, self.settings)
            self.tried[n] = estimate
        return self.tried[n]

    def _is_close(self, estimate: Estimate, sigmas: float) -> bool:
        return bool(abs(estimate.mean[0] - self.limit) < sigmas * estimate.stderr[0])

    def first_excess(self, most: int) -> int | None:
        ends = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        for low, high in tracked(zip([0, *ends], ends, strict=False), len(ends), "searching"):
            if not np.isfinite(self.at(low or 1).mean[0]):
                break  # one infinite or undefined total makes all later ones so
            if (found := self._first_within(low + 1, high)) is not None:
                return found
        return None

    @quiet
    def _first_within(self, low: int, high: int) -> int | None:
        top = self.at(high)
        if low == high:
            return low if top.mean[0] > self.limit + 1e-12 else None
        below = self.at(low - 1)
        total, natural, _, mismatch = top.mean[:4]
        error = math.hypot(top.stderr[3], below.stderr[3]) + (top.stderr[0] if mismatch else 0)
        by_terms = total + mismatch - below.mean[3] + _SIGMAS * error
        ceiling = natural + _SIGMAS * top.stderr[1] + divergence(*self.model.secrets[0].logs)
        if not total > self.limit + 1e-12 and np.fmin(by_terms, ceiling) <= self.limit + 1e-12:
            return None
        middle = (low + high) // 2
        return self._first_within(low, middle) or self._first_within(middle + 1, high)

    def doubts(self) -> list[str]:
        if not all(np.isfinite(estimate.mean[0]) for estimate in self.tried.values()):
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
