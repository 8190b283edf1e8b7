"""A secret as a row of numbers, at which an integral can hold it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.model import Model
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Floats, Ints, Mask, Values, is_text, locate


@dataclass(frozen=True, eq=False)
class Part:
    """Some `entries` of a continuous `variable`, or else an expression with few values."""

    expression: Expression
    columns: slice
    labels: Values | None
    """A label is coded as its place among these."""
    variable: str | None = None
    entries: Ints | None = None

    def code(self, values: Values) -> Floats:
        values = values.reshape(len(values), -1)
        return values if self.labels is None else locate(self.labels, values).astype(float)

    def coded(self, frame: Frame) -> Floats:
        return self.code(frame.spread(frame.at_once(self.expression)))


class Held(NamedTuple):
    """A variable's entries in a secret, and their columns."""

    entries: Ints
    columns: Ints


@dataclass(frozen=True, eq=False)
class Target:
    parts: Sequence[Part]

    @staticmethod
    def of(parts: Sequence[Expression], values: Sequence[Values]) -> "Target":
        found, start = [], 0
        for part, x in zip(parts, values, strict=True):
            columns = slice(start, start := start + x[0].size)
            found.append(Part(part, columns, np.unique(x) if is_text(x) else None))
        return Target(found)

    @property
    def width(self) -> int:
        return int(self.parts[-1].columns.stop)

    @property
    def names(self) -> set[str]:
        return {name for part in self.parts for name in part.expression.names}

    def held_in(self, model: Model) -> dict[str, Held]:
        """A variable that only copies another is held through that one."""
        found: dict[str, dict[int, int]] = {}
        for part in self.parts:
            if part.variable and part.entries is not None:
                source = model.source(part.variable)
                name = part.variable if source in self.names else source
                pairs = zip(part.entries.tolist(), count(part.columns.start))
                found.setdefault(name, {}).update(pairs)
        return {name: Held(np.array([*x]), np.array([*x.values()])) for name, x in found.items()}

    def whole(self, model: Model) -> list[str]:
        """The variables of which it fixes every entry."""
        held = self.held_in(model).items()
        full = (name for name, own in held if len(own.entries) == (model.laws[name].size or 1))
        return [*full, *filter(None, (part.expression.bare_name for part in self.parts))]

    def coded(self, frame: Frame) -> Floats:
        return np.hstack([part.coded(frame) for part in self.parts])

    def decoded(self, points: Floats) -> Iterator[Values]:
        """Each entry's column."""
        for part in self.parts:
            for x in points[:, part.columns].T:
                yield x if part.labels is None else part.labels[x.astype(int)]

    def holds(self, frame: Frame, points: Floats) -> Mask:
        """Whether the parts with few values have these, but for rounding."""
        found = np.ones(frame.size, bool)
        for part in (part for part in self.parts if part.variable is None):
            wanted = points[:, part.columns]
            slack = np.minimum(1e-13 * np.abs(wanted), 0.25)
            found &= in_every_entry(np.abs(part.coded(frame) - wanted) <= slack)
        return found
