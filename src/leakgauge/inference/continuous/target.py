"""A secret as a row of numbers, at which an integral can hold it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from leakgauge.model.frame import Frame
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Floats, Ints, Mask, Values, is_text, locate, same


@dataclass(frozen=True, eq=False)
class Part:
    """Some `entries` of a continuous `variable`, or else an expression with few values."""

    expression: Expression
    columns: slice
    variable: str | None = None
    entries: Ints | None = None
    labels: Values | None = None
    """A label is coded as its place among these."""

    def coded(self, frame: Frame) -> Floats:
        values = frame.spread(frame.at_once(self.expression)).reshape(frame.size, -1)
        return values if self.labels is None else locate(self.labels, values).astype(float)


@dataclass(frozen=True, eq=False)
class Target:
    parts: Sequence[Part]

    @property
    def width(self) -> int:
        return self.parts[-1].columns.stop

    @property
    def names(self) -> set[str]:
        return {name for part in self.parts for name in part.expression.names}

    @property
    def held(self) -> Mapping[str, tuple[Ints, Ints]]:
        """For each continuous variable: its entries in the secret, and their columns."""
        found: dict[str, dict[int, int]] = {}
        for part in self.parts:
            if part.variable and part.entries is not None:
                pairs = zip(part.entries.tolist(), count(part.columns.start))
                found.setdefault(part.variable, {}).update(pairs)
        return {name: (np.array([*own]), np.array([*own.values()])) for name, own in found.items()}

    def coded(self, frame: Frame) -> Floats:
        return np.hstack([part.coded(frame) for part in self.parts])

    def decoded(self, points: Floats) -> Iterator[Values]:
        """Each entry's column."""
        for part in self.parts:
            for x in points[:, part.columns].T:
                yield x if part.labels is None else part.labels[x.astype(int)]

    def holds(self, frame: Frame, points: Floats) -> Mask:
        """Whether the parts with few values have these."""
        found = np.ones(frame.size, bool)
        for part in (part for part in self.parts if part.variable is None):
            wanted, values = points[:, part.columns], part.coded(frame)
            found &= (
                same(wanted, values) | (np.abs(values - wanted) < 1e-12 * np.abs(wanted).max())
            ).all(axis=1)
        return found


def selected(part: Expression, example: Frame) -> tuple[str, Ints] | None:
    """The variable and its entries, if a part is no more than those."""
    tree = part.tree.value if isinstance(part.tree, ast.Subscript) else part.tree
    if not isinstance(tree, ast.Name) or part.names & example.columns.keys() != {tree.id}:
        return None
    if is_text(column := example.columns[tree.id]):
        return None
    places = np.arange(float(column.size)).reshape(column.shape)
    return tree.id, example.including(tree.id, places).value(part).ravel().astype(int)
