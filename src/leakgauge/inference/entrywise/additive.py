"""The exact method where nothing uncertain is shared: each type of component is summed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Compiler, Foresight, Plan, Query
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.layout import Layout, Places
from leakgauge.inference.entrywise.one_reading import by_type, terms_by_type
from leakgauge.inference.entrywise.plate import Coding
from leakgauge.inference.entrywise.scalars import Slot, scenario_of
from leakgauge.inference.entrywise.scores import OwnSecret
from leakgauge.inference.entrywise.unlisted import UnlistedSecret
from leakgauge.inference.entrywise.views import Leaves, View
from leakgauge.inference.estimate import EXACT, Estimate, Refusal
from leakgauge.inference.mean import Mean
from leakgauge.numerics import Floats, sums_of_others
from leakgauge.parallel.progress import in_turn

_ROUNDING = 3e-14
_Share = tuple[int, Leaves, Coding | None]
"""A plate, the leaves that it shows, and the secret's part in it."""


@dataclass
class Additive(Plan[Any]):
    layout: Layout
    compiled: Compiled
    secrets: Sequence[OwnSecret]
    views: Sequence[View]
    query: Query[Any]
    others: Compiler
    cost: float = 0.0
    _found: dict[_Share, Floats] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)

    def _wanted(self) -> list[_Share]:
        wanted: list[_Share] = []

        def noted(share: _Share) -> Floats:
            wanted.append(share)
            return np.zeros((len(self.compiled.plates[share[0]].counts), 1))

        self._assembled(noted)
        return list(dict.fromkeys(wanted))

    def seconds(self, method: str, foresight: Foresight) -> float | Refusal:
        """Where types go one by one, the first stands for all."""
        plates, effort, total, slow = self.compiled.plates, self.query.effort, 0.0, []
        for share in self._wanted():
            terms = terms_by_type(plates[share[0]], share[1], self.query.schedule)
            slow += [share] * (terms > effort.most_terms)
            total += 0 if terms > effort.most_terms else timing.summing(2 * terms)
        if isinstance(query := self._query_of_each(slow), Refusal):
            return query
        for share in slow:
            found = self._plan(share, next(iter(plates[share[0]].examples())), query)
            each = found if isinstance(found, Refusal) else found[1].seconds(method, foresight)
            if isinstance(each, Refusal):
                return each
            total += len(plates[share[0]].counts) * (timing.compiling(0) + each)
        return total

    def run(self) -> Estimate | Refusal:
        wanted = self._wanted()
        for share in wanted:
            plate, leaves, coding = share
            own = by_type(self.compiled.plates[plate], leaves, coding, self.query)
            if own is not None:
                self._found[share] = own
        if refusal := self._one_by_one([share for share in wanted if share not in self._found]):
            return refusal
        found = self._assembled(lambda share: _denoised(self._found[share]))
        return Estimate.exact(found.ravel()).warn(*dict.fromkeys(self._warnings))

    def _assembled(self, numbers_of: Callable[[_Share], Floats]) -> Floats:
        """[results, numbers], from the [types, numbers] of each share."""
        plates, whole = self.compiled.plates, self.views[0].usual

        def each(usual: Sequence[Leaves], codings: Sequence[Coding | None]) -> list[Floats]:
            shares = zip(range(len(plates)), usual, codings, strict=True)
            return [numbers_of(share)[plates[share[0]].types] for share in shares]

        def swapped(usual: list[Floats], share: _Share) -> Floats:
            """With each component of one plate in turn changed."""
            rest = sum(x.sum(axis=0) for place, x in enumerate(usual) if place != share[0])
            changed = numbers_of(share)[plates[share[0]].types]
            return np.asarray(rest + sums_of_others(usual[share[0]]) + changed)

        if self.layout.scenario.by_entry:
            (secret,) = self.secrets
            assert isinstance(secret, UnlistedSecret)
            usual = each(whole, [None] * len(plates))
            runs = [
                (r.entries, swapped(usual, (r.plate, whole[r.plate], r.coding)))
                for r in secret.runs
            ]
        else:
            runs = []
            for first, own in enumerate(self.secrets):
                for view in self.views:
                    usual, places = each(view.usual, own.codings), view.places + first
                    if view.plate is None:
                        runs.append((places, np.vstack(usual).sum(axis=0, keepdims=True)))
                    else:
                        share = view.plate, view.other, own.codings[view.plate]
                        runs.append((places, swapped(usual, share)))
        return np.vstack([x for _, x in runs])[np.argsort(np.hstack([x for x, _ in runs]))]

    def _query_of_each(self, shares: Sequence[_Share]) -> Query[Any] | Refusal:
        """The types share the limit on terms."""
        plates = self.compiled.plates
        counts = {share[0]: len(plates[share[0]].counts) for share in shares}
        if (count := sum(counts.values())) > limits.PARTS:
            return Refusal(
                f"an exact sum would take {count:,} kinds of entry one by one, and the limit is "
                f"{limits.PARTS:,}."
            )
        effort = self.query.effort.summing(self.query.effort.most_terms / max(count, 1))
        return replace(self.query, effort=effort)

    def _plan(
        self, share: _Share, places: Places, query: Query[Any]
    ) -> tuple[Backend, Plan[Any]] | Refusal:
        shown: list[Slot] = [self.compiled.plates[share[0]].shown[leaf] for leaf in share[1]]
        secret = share[2].slots if share[2] else ()
        part = self.others(scenario_of(self.layout, places, shown, secret))
        if part.simulated:
            return Refusal("an entry's channel is known only by simulation.")
        return plan if isinstance(plan := part.plan(query, EXACT), Refusal) else (part, plan)

    def _one_by_one(self, shares: Sequence[_Share]) -> Refusal | None:
        """Hand one component of each type to another backend."""
        plates, measure, schedule = self.compiled.plates, self.query.measure, self.query.schedule
        if isinstance(query := self._query_of_each(shares), Refusal):
            return query
        assert isinstance(measure, Mean)
        for share in in_turn(shares, "summing"):
            found = []
            for places in plates[share[0]].examples():
                if isinstance(planned := self._plan(share, places, query), Refusal):
                    return planned
                part, plan = planned
                if isinstance(answer := plan.run(), Refusal):
                    return answer
                found.append(answer.mean + measure.of_scatter(part.scatter(schedule)))
                self._warnings += [*answer.warnings, *part.warnings]
            self._found[share] = np.array(found)
        return None


def _denoised(values: Floats) -> Floats:
    """Thousands of components would make a number out of their rounding."""
    return np.where(np.abs(values) < _ROUNDING, 0.0, values)
