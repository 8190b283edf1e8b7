"""A continuous secret, which is known through densities and draws in place of a list."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakgauge.inference.scored import Secret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import Role
from leakgauge.numerics import Floats, Values


@dataclass(frozen=True, eq=False, kw_only=True)
class ContinuousSecret(Secret, ABC):
    """Its values are points: rows of numbers, one for each of its `entries`."""

    entries: tuple[str, ...]
    parts: tuple[Values, ...] = ()
    grid: Values = field(default_factory=lambda: np.zeros(0))
    logs: tuple[Floats, ...] = ()

    @abstractmethod
    def coded(self, states: Frame) -> Floats:
        """Its point in each state."""

    @abstractmethod
    def decoded(self, points: Floats) -> list[Values]:
        """Each entry's values: a label, where the point has its number."""

    @abstractmethod
    def points(self, entries: Sequence[Values]) -> Floats:
        """The reverse."""

    @abstractmethod
    def drawn(self, role: Role, count: int) -> Floats:
        """Points spread evenly through a world's distribution, the same at each call."""

    @abstractmethod
    def log_density(self, role: Role, points: Floats) -> Floats | None:
        """None where the world has single values in place of a density."""

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The first entry's, under the prior."""

    @property
    def is_one_number(self) -> bool:
        return len(self.entries) == 1

    @property
    def log_size(self) -> float:
        return math.inf

    @cached_property
    def true_entropy(self) -> float:
        return math.inf

    @cached_property
    def prior_surprise(self) -> float:
        """A density's depends on the unit, so this only gives errors their scale."""
        return self.at_stake

    @cached_property
    def at_stake(self) -> float:
        return 4.0
