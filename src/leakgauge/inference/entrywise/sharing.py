"""Choose the variables to share, so that all the rest falls into small components."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError, shown
from leakgauge.inference.backend import check_kinds
from leakgauge.inference.entrywise.forms import Forms
from leakgauge.inference.entrywise.statistics import formula_of
from leakgauge.inference.entrywise.ties import Ties
from leakgauge.model.scenario import BELIEF, TRUTH, Scenario
from leakgauge.model.states import count_states
from leakgauge.model.syntax import Expression
from leakgauge.model.vector_law import VectorLaw
from leakgauge.model.world import ancestors_in
from leakgauge.numerics import Floats, Ints

_LOCAL_STATES = 2**18
_LOCAL_ENTRIES = 256
_HIDDEN_VALUES = 50
_LIST_SUMS = " A secret may list a few sums, as in ['sum(v[:20])', 'sum(v[20:])']."


class Sharing:
    """It raises `TooLargeError` for a scenario that does not fall apart."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, worlds = scenario, scenario.worlds
        self.needed = scenario.needed(worlds)
        self.forms = tuple(Forms.of(world, self.needed) for world in worlds)
        self.kinds = {name: self.forms[TRUTH].kinds[name] for name in scenario.informative}
        check_kinds(scenario, self.kinds, self.forms[BELIEF].kinds)
        self.shown = replace(scenario, keep=()).informative
        self.random = [
            name
            for name in self.forms[TRUTH].kinds
            if any(name in forms.trial.columns for forms in self.forms)
        ]
        self._check_outputs()
        for part in (part for parts in scenario.secrets.values() for part in parts):
            self.forms[TRUTH].trial.value(part)
        self.shared, self.shared_states = set[str](), 1
        self._trace()
        while self._share_more():
            self._trace()

    def _check_outputs(self) -> None:
        for name in self.random:
            laws = [world.law_of(name) for world in self.scenario.worlds]
            if len({forms.kinds[name].length for forms in self.forms}) > 1:
                raise TooLargeError(laws[-1].where, "has another length than the true output.")
            for law in (law for law in laws if law.family.name == "multinomial"):
                raise TooLargeError(
                    law.where,
                    "multinomial() ties its bins together, so they cannot be summed out one at a "
                    "time. Write poisson() of the mean counts, if their total is not fixed.",
                )

    @property
    def local(self) -> set[str]:
        return set(self.random) - self.shared

    def _trace(self) -> None:
        local, kinds = self.local, self.forms[TRUTH].kinds
        names = [name for name in kinds if name in local or name in self.shown]
        self.ties = Ties({name: kinds[name].length for name in names}, local)
        for forms in self.forms:
            for name in (name for name in names if name not in self.shared):
                if (variable := forms.world.variables.get(name)) is not None:
                    by_entry = isinstance(variable, VectorLaw) and variable.is_by_entry
                    self.ties.follow(forms, name, variable.arguments, by_entry)
                elif (law := forms.world.outputs[name]).is_random or name in self.shown:
                    self.ties.follow(forms, name, law.expressions, not law.family.probabilities)
        for part in (part for parts in self.scenario.secrets.values() for part in parts):
            if self.forms[TRUTH].length(part.tree, part.where) or self.scenario.is_split:
                self.ties.used(self.forms[TRUTH], part)
                continue
            for each in formula_of(part, self.forms[TRUTH], local).statistics.values():
                self.ties.used(self.forms[TRUTH], each)
        self.labels = self.ties.components()

    @cached_property
    def _log_choices(self) -> dict[str, float]:
        """For one entry of each name that would have to be summed out."""
        found = dict.fromkeys(self.random, 0.0)
        for forms in self.forms:
            laws = (law for name, law in forms.world.outputs.items() if name in self.needed)
            used = set().union(*(law.names for law in laws))
            for name in (name for name in self.random if name in forms.trial.columns):
                if (variable := forms.world.variables.get(name)) is not None:
                    count = float(variable.choices(forms.trial.take(slice(1))).mean())
                else:
                    count = _HIDDEN_VALUES if name in used and name not in self.shown else 1
                found[name] = max(found[name], math.log(count))
        return found

    def counts(self, name: str) -> Ints:
        """How many entries of a name each component holds."""
        return np.bincount(self.labels[self.ties.numbers[name].ravel()], minlength=len(self.labels))

    def log_states(self) -> Floats:
        logs = np.zeros(len(self.labels))
        for name in self.local:
            logs[self.ties.numbers[name]] = self._log_choices[name]
        return np.asarray(np.bincount(self.labels, logs, len(logs)))

    def _share_more(self) -> bool:
        """Share what holds the worst components together: a scalar if there is one."""
        numbers, labels = self.ties.numbers, self.labels
        variables = self.scenario.worlds[TRUTH].variables
        summed = [
            n for n in self.random if n in self.local and (n in variables or self._log_choices[n])
        ]
        repeated = {name: self.counts(name) > 1 for name in summed if numbers[name].ndim}
        is_large = self.log_states() > math.log(_LOCAL_STATES)
        is_large |= np.bincount(labels, minlength=len(labels)) > _LOCAL_ENTRIES
        if (output := self.scenario.by_bin) is not None:
            is_large |= self.counts(output) > 1
        is_tied = np.any([is_large, *repeated.values()], axis=0)
        degrees = np.bincount(np.hstack(self.ties.ends()), minlength=len(labels))
        if scalars := [n for n in summed if n not in repeated and is_tied[labels[numbers[n]]]]:
            self._share(max(scalars, key=lambda name: int(degrees[numbers[name]])), None)
            return True
        if output is not None and self.counts(output).max() > 1:
            repeated = {name: self.counts(name) > 0 for name in repeated}
            is_large = self.counts(output) > 1
        for name in sorted(repeated, key=lambda name: (name not in variables, len(numbers[name]))):
            if len(components := np.flatnonzero(is_large & repeated[name])):
                self._share(name, self.ties.culprit(name, labels, components[0]))
                return True
        return False

    def _share(self, name: str, culprit: Expression | None) -> None:
        worlds = self.scenario.worlds
        self.shared |= ancestors_in(worlds, [name]) & set(self.random)
        counts = [count_states([world], self.shared) for world in worlds]
        errors = [count for count in counts if isinstance(count, TooLargeError)]
        outputs = [(n, f.kinds[n]) for f in self.forms for n in f.world.outputs if n in self.shared]
        if culprit is not None and (errors or any(kind.length for _, kind in outputs)):
            raise TooLargeError(
                culprit.where,
                f"{shown(culprit)} ties the entries of {name} together, and their joint values "
                f"are more than the limit of {limits.STATES:,} states. Use {name} entry by entry, "
                "or give it fewer entries." + _LIST_SUMS * culprit.where.startswith("secrets."),
            )
        for error in errors:
            raise error
        for output in (output for output, kind in outputs if kind.length or kind.continuous):
            raise TooLargeError(
                worlds[TRUTH].outputs[output].where,
                f"many entries depend on this one reading, whose values cannot be listed. Make "
                f'{output} a variable with scope = "measurement".',
            )
        self.shared_states = max(count for count in counts if isinstance(count, int))
