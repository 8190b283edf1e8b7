"""Find which entries depend on each other.

Every entry of every name has a number. Following an expression gives, for each entry of its value,
the number of one entry that it uses, or -1; any others that it uses are tied to that one. A single
number stands for all the entries of a value.
"""

import ast
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from functools import reduce
from typing import NamedTuple

import numpy as np

from leakgauge.inference.entrywise.forms import Entrywise, Forms, Linear, Moved
from leakgauge.model.syntax import Expression, operands
from leakgauge.numerics import Ints

_NONE = np.array(-1)


class Tie(NamedTuple):
    ours: Ints
    theirs: Ints
    source: Expression


class Ties:
    """`local` are the variables and random outputs that are not shared."""

    def __init__(self, lengths: Mapping[str, int | None], local: Collection[str]) -> None:
        self.local, self.count = local, 0
        self.numbers: dict[str, Ints] = {}
        self.found: list[Tie] = []
        self.irregular: list[Ints] = []
        """Entries that a list picks out, so that their components have no form in common."""
        self._definitions: dict[Expression, Ints] = {}
        for name, length in lengths.items():
            self.add(name, length)

    def add(self, name: str, length: int | None) -> None:
        self.numbers[name] = self.count + (np.arange(length) if length else np.array(0))
        self.count += length or 1

    def follow(self, forms: Forms, name: str, parts: Iterable[Expression], by_entry: bool) -> None:
        """Tie a name to the expressions that it is drawn from."""
        for part in parts:
            used = self.used(forms, part)
            self._tie(self.numbers[name], used if by_entry else self._all([used], part), part)

    def used(self, forms: Forms, source: Expression) -> Ints:
        node, definitions = source.tree, forms.trial.space.definitions
        if not (names := sorted(name for name in forms.sources(node) if name in self.local)):
            return _NONE

        def inner(part: ast.expr) -> Ints:
            return self.used(forms, Expression(source.where, part))

        if isinstance(node, ast.Name):
            if node.id not in definitions:
                return self.numbers[node.id]
            reached = (
                forms.trial.space.reached([node.id]) if self._is_new(definitions[node.id]) else ()
            )
            for name, definition in definitions.items():  # in order, so that no recursion piles up
                if name in reached and self._is_new(definition):
                    self._definitions[definition] = self.used(forms, definition)
            return self._definitions[definitions[node.id]]
        if isinstance(node, ast.List):
            entries = np.array([inner(part) for part in node.elts])
            entries[entries < 0] = self.count + np.arange(unused := int((entries < 0).sum()))
            self.count += unused
            self.irregular.append(entries)
            return entries
        has_entries = any(forms.kinds[name].length for name in names)
        is_vector = forms.length(node, source.where) is not None
        match forms.form(node, self.local) if has_entries or is_vector else None:
            case Entrywise(parts):
                return reduce(lambda a, b: self._tie(a, b, source), map(inner, parts))
            case Moved(operand, places):
                return used[places] if (used := inner(operand)).ndim else used
            case Linear(operand, places, weights) if has_entries:
                used = inner(operand)
                terms = np.where(weights != 0, used[places] if used.ndim else used, -1)
                sums = self._tie(terms.max(axis=1, keepdims=True), terms, source).max(axis=1)
                return np.asarray(sums if is_vector else sums[0])
        if has_entries:
            return self._all([inner(part) for part in operands(node)], source)
        return self._all([self.numbers[name] for name in names], source)

    def _is_new(self, definition: Expression) -> bool:
        return definition not in self._definitions

    def _all(self, groups: list[Ints], source: Expression) -> Ints:
        entries = np.hstack(groups)
        self._tie(one := np.array(entries.max()), entries, source)
        return one

    def _tie(self, a: Ints, b: Ints, source: Expression) -> Ints:
        ours, theirs = np.broadcast_arrays(*((b, a) if b.size > a.size else (a, b)))
        if (new := (ours != theirs) & (ours >= 0) & (theirs >= 0)).any():
            self.found.append(Tie(ours[new], theirs[new], source))
        return np.where(ours >= 0, ours, theirs)

    def ends(self) -> tuple[Ints, Ints]:
        pairs = [np.empty((2, 0), int), *(np.array([tie.ours, tie.theirs]) for tie in self.found)]
        ours, theirs = np.hstack(pairs)
        return ours, theirs

    def components(self) -> Ints:
        """For each entry, the number of the first that it is tied to, however indirectly."""
        labels, (ours, theirs) = np.arange(self.count), self.ends()
        while (apart := labels[ours] != labels[theirs]).any():
            ours, theirs = ours[apart], theirs[apart]
            a, b = labels[ours], labels[theirs]
            np.minimum.at(labels, np.maximum(a, b), np.minimum(a, b))
            while ((further := labels[labels]) != labels).any():
                labels = further
        return labels

    def culprit(self, name: str, labels: Ints, component: int) -> Expression:
        """The first expression with which a component holds two entries of this name."""
        own = self.numbers[name][labels[self.numbers[name]] == component]
        within = [tie for tie in self.found if (labels[tie.ours] == component).any()]

        def has_two(last: int) -> bool:
            earlier = copy(self)
            earlier.found = within[: last + 1]
            return bool(np.bincount(earlier.components()[own]).max() > 1)

        first = within[0]
        if (
            np.isin(first.ours, own, kind="table") & np.isin(first.theirs, own, kind="table")
        ).any():
            return first.source
        return within[bisect_left(range(len(within) - 1), True, key=has_two)].source
