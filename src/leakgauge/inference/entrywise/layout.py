"""Sort the components into plates, and find where each secret lies among them."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError, shown
from leakgauge.inference.entrywise.sharing import Sharing
from leakgauge.inference.entrywise.statistics import Formula, formula_of
from leakgauge.model.scenario import TRUTH, Scenario
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Ints, distinct

Places = dict[str, Ints]
"""A plate: for each name in it, the entries [slots, components] that each component holds."""


class Footprint(NamedTuple):
    """Where a secret lies. `probes` name expressions of the layout."""

    probes: list[str] | None
    """One for each part, if every entry of each lies within a component."""
    formulas: list[Formula] | None
    """One for each part, otherwise; and if the secret rests on what is shared alone."""


class Layout(Sharing):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.probes: dict[str, Expression] = {}
        self.footprints = {name: self._footprint(name) for name in scenario.secrets}

    def _footprint(self, secret: str) -> Footprint:
        parts, forms, local = self.scenario.secrets[secret], self.forms[TRUTH], self.local
        is_shared = all(forms.sources(part.tree).isdisjoint(local) for part in parts)
        is_shared &= not self.scenario.by_entry
        is_scalar = [forms.length(part.tree) is None for part in parts]
        if is_shared and not any(forms.sources(part.tree) for part in parts) and all(is_scalar):
            return Footprint([], [Formula(part, {}) for part in parts])
        if is_shared and self.shared_states > 1:
            return Footprint(None, [Formula(part, {}) for part in parts])
        scalars = (part for part, scalar in zip(parts, is_scalar, strict=True) if scalar)
        if self.scenario.is_split or all(map(self._lies_within_one, scalars)):
            return Footprint(
                [self._probe(f"{secret} {n}", part) for n, part in enumerate(parts)], None
            )
        formulas = [formula_of(part, forms, local) for part in parts]
        for name, statistic in (
            pair for formula in formulas for pair in formula.statistics.items()
        ):
            self._probe(name, statistic)
        return Footprint(None, formulas)

    def _lies_within_one(self, part: Expression) -> bool:
        """Whether one component holds all that it uses. Asking must not tie anything."""
        trial = copy(self.ties)
        trial.found, trial.irregular = list(trial.found), []
        trial.used(self.forms[TRUTH], part)
        return np.array_equal(trial.components()[: len(self.labels)], self.labels)

    def _probe(self, name: str, expression: Expression) -> str:
        if name not in self.probes:
            self.probes[name] = expression
            self.ties.add(name, self.forms[TRUTH].length(expression.tree))
            self.ties.follow(self.forms[TRUTH], name, [expression], by_entry=True)
            self.labels = self.ties.components()
        return name

    def length(self, name: str) -> int | None:
        return len(numbers) if (numbers := self.ties.numbers[name]).ndim else None

    @cached_property
    def _components(self) -> Ints:
        """Those that are seen, or are part of a secret."""
        used = [self.ties.numbers[name] for name in (*self.shown, *self.probes)]
        return np.flatnonzero(np.bincount(self.labels[np.hstack([*used, np.empty(0, int)])]))

    @property
    def terms(self) -> float:
        """About those in scoring one outcome."""
        logs = self.log_states()[self._components].clip(max=100)
        return float(self.shared_states * np.exp(logs).sum())

    @property
    def falls_apart(self) -> bool:
        return len(self._components) > 1

    @property
    def has_hidden_vectors(self) -> bool:
        hidden = self.local - set(self.shown) - set(self.scenario.worlds[TRUTH].variables)
        return any(self.length(name) for name in hidden)

    @property
    def has_ties(self) -> bool:
        """Whether entries of one variable are listed jointly."""
        vectors = [name for name, v in self.scenario.worlds[TRUTH].variables.items() if v.size]
        tied = (self.counts(name).max() > 1 for name in vectors if name in self.local)
        return not self.shared.isdisjoint(vectors) or any(tied)

    def plates(self) -> Iterator[Places]:
        numbers, labels, components = self.ties.numbers, self.labels, self._components
        counts = [self.counts(name)[components] for name in numbers]
        picked = np.hstack([*self.ties.irregular, np.empty(0, int)])
        is_odd = np.isin(components, labels[picked])
        is_odd |= np.any([np.zeros(len(components), bool), *(c > 1 for c in counts)], axis=0)
        if is_odd.sum() > limits.TIED_GROUPS:
            name = max(numbers, key=lambda name: int((self.counts(name) > 1).sum()))
            culprit = self.ties.culprit(name, labels, components[is_odd][0])
            raise TooLargeError(
                culprit.where,
                f"{shown(culprit)} ties entries together in {is_odd.sum():,} groups, and the limit "
                f"is {limits.TIED_GROUPS:,}. Use them entry by entry, or use fewer.",
            )
        first, forms = distinct([np.where(is_odd, components, -1), *counts], len(components))
        plate_of, plates = np.full(len(labels), -1), [Places() for _ in first]
        plate_of[components] = forms
        for (name, entries), count in zip(numbers.items(), counts, strict=True):
            own = labels[entries.ravel()]
            order = np.lexsort((own, plate_of[own]))
            found, starts = np.unique(plate_of[own][order], return_index=True)
            for plate, places in zip(found, np.split(order, starts[1:]), strict=True):
                if plate >= 0:
                    plates[plate][name] = places.reshape(-1, count[first[plate]]).T
        yield from plates
