"""When a reading is taken: once for the class or the item, in every round, or at the end."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from leakgauge.model.parts import Scope
from leakgauge.model.variable_law import VariableLaw

LATER_ITEM, LATER_ROUND = ("class",), ("class", "item")
"""The scopes whose readings have been taken by then."""


@dataclass(frozen=True)
class Stage:
    """A verdict is given once for each item, on the means of its readings."""

    scope: Scope | Literal["verdict"] = "measurement"
    turn: int = 0
    """Its part's place in a round."""
    repeats: int = 1
    """Its measurements in each round."""
    rounds: int = 1
    """Those that one measurement of a schedule stands for."""

    @property
    def is_repeated(self) -> bool:
        return self.scope == "measurement"

    def count(self, measurements: int, taken: Collection[str] = ()) -> int:
        """An item's readings, where those of the scopes in `taken` have been taken before."""
        if self.is_repeated:
            return measurements * self.rounds * self.repeats
        return int(self.scope not in taken)


@dataclass(frozen=True, eq=False)
class Setting(VariableLaw):
    """What the inspector picks before a measurement.

    They know how they pick, so the likelihood of a history is that of settings drawn at random
    and shown. Only the chance of meeting the history depends on their policy.
    """
