"""A share of the outcome that is independent of the rest, given the secret's value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.inference.estimate import Refusal
from leakgauge.numerics import Floats, Ints


class Chances(NamedTuple):
    """The truth's log p(o | s) as [rows, outcomes], with the weights of any nodes."""

    logs: Floats
    refinable: bool
    """Whether the outcomes are nodes, so that the next level would differ."""
    terms: float
    """The work that it took."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Strand(ABC):
    """It is drawn `count` times, independently."""

    count: int
    row_of: Ints
    """For each value of the secret. Values that share a row give the strand alike."""
    hidden_depth: float = np.inf
    """Hidden values were followed to probabilities of exp(-hidden_depth), and no further."""
    tails: Floats | None = None
    """Keys [rows, keys]. The likelihood ratio of two rows whose keys differ has no bound."""

    @property
    def rows(self) -> Ints:
        return np.arange(self.row_of.max() + 1)

    @abstractmethod
    def chances(
        self, rows: Ints, level: int, depth: float, most: float = limits.CHANNEL_CELLS
    ) -> Chances | Refusal:
        """In `most` entries. They leave out about exp(-depth) of each row, and each `level`
        halves the steps between nodes."""

    def outline(self, depth: float) -> Floats | None:
        """Every row's logs, at enough outcomes to show the shape of their ratios."""
        found = self.chances(self.rows, 0, depth)
        return None if isinstance(found, Refusal) else found.logs


def too_many_chances(entries: float, most: float) -> Refusal | None:
    return None if entries <= most else Refusal.of_sum(np.log10(entries), "entries in its channel")
