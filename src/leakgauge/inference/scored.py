"""The seam: all that a measure sees of a block of outcomes, however they were found."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.posterior import Atoms
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.model.values import cell_edges
from leakgauge.numerics import Floats, Values, divergence, entropy, is_text, label_of

Readings = Mapping[str, Values]
"""[readings, length] for each revealed name."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Secret:
    """A secret's values, in `parts` where it is joint, and their chances before any reading."""

    name: str
    parts: tuple[Values, ...]
    grid: Values
    """All values of the first part, with those that neither world allows."""
    logs: tuple[Floats, ...]
    """log p(s) and log q(s)."""
    is_row_number: bool = False

    @property
    def size(self) -> int:
        return len(self.parts[0])

    @property
    def numbers(self) -> Floats | None:
        """The values, in rising order, if the secret is one quantity."""
        is_quantity = len(self.parts) == 1 and not (is_text(self.parts[0]) or self.is_row_number)
        return self.parts[0] if is_quantity else None

    @cached_property
    def values(self) -> list[float | str]:
        """The values as users see them: a joint one is its parts with commas between."""
        if len(self.parts) == 1:
            return list(self.parts[0].tolist())
        rows = zip(*(part.tolist() for part in self.parts), strict=True)
        return [", ".join(map(label_of, row)) for row in rows]

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """The left and right edges of each number's cell."""
        grid = np.sort(self.grid)
        edges, places = cell_edges(grid), np.searchsorted(grid, self.parts[0])
        return edges[places], edges[places + 1]

    @property
    def initial_inaccuracy(self) -> float:
        return divergence(*self.logs)

    @property
    def prior_surprise(self) -> float:
        """The mean of -log q(s) under the truth, without the values that the belief rules out."""
        return entropy(*self.logs)

    @cached_property
    def prior_entropy(self) -> float:
        return entropy(self.logs[BELIEF])


class Scored(ABC):
    """A block of `count` outcomes. `place` is a secret's among the `secrets`."""

    count: int
    secrets: Sequence[Secret]

    @abstractmethod
    def atoms(self, place: int, role: Role) -> Atoms:
        """For drawn outcomes, a term that is the same in both worlds may be left out."""

    @abstractmethod
    def means(self) -> Readings:
        """Each revealed name's mean over the first item's measurements."""

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        """The same atoms in the two worlds."""
        return self.atoms(place, TRUTH), self.atoms(place, BELIEF)

    def pieces(self) -> Iterator["Scored"]:
        """The block in pieces whose atoms take little memory."""
        yield self
