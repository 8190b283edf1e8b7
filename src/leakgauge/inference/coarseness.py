"""What to say of cells that the readings can see into.

d is a cell's width in standard deviations of what the data say about the variable.
"""

import math
from dataclasses import dataclass

from leakgauge.caller import option
from leakgauge.model.densities import TOO_COARSE, UNCHECKED
from leakgauge.numerics import round_up


@dataclass(frozen=True)
class Coarseness:
    name: str
    cells: int
    scope: str
    """The variable's, which says how many readings share one value of it."""
    source: str
    """The scope of what tells of it: "measurement" for readings, else a variable's."""
    onset: float
    """The number of repeats from which the cells are too coarse."""
    squared: float | None
    """d squared for one repeat, where it is large; None if a simulation's noise hides it."""
    has_cells: bool

    def warning(self, n: int, items: int) -> str | None:
        draws = {"class": 1, "item": items, "measurement": n * items}
        repeats = draws[self.source] / draws[self.scope]
        if self.scope == "measurement":  # the ripple, exp(-2 pi^2 / d^2), adds up over readings
            repeats = 1 + math.log(n * items) / 10
        if repeats < self.onset:
            return None
        grid = f"{self.cells:,} {'cells' if self.has_cells else 'values'} of {self.name}"
        check = f"with assess and {option('refine', True)}"
        if self.squared is None:
            return (
                f"The channel is simulated, so {UNCHECKED} the {grid} {TOO_COARSE} "
                f"this many readings. Check {check}."
            )
        start = f"The {grid} {TOO_COARSE} this protocol"
        if self.squared == math.inf and self.has_cells:
            return (
                f"{start}, which has a step or no noise within a cell, so the numbers depend on "
                "the cells. Put their edges on the thresholds, or use many more; write 'step' if "
                "the values really are discrete."
            )
        growth = math.sqrt(repeats * self.squared) / 1.5 if self.squared < math.inf else 10
        enough = round_up(self.cells * max(growth, 2))
        if not self.has_cells:
            return (
                f"{start}, if they stand for a continuous quantity: the numbers may be those of "
                f"the grid. If so, write {{ from, to }} alone, or with cells = {enough}."
            )
        return (
            f"{start}, which can tell places within one cell apart, so the numbers may be those of "
            f"the grid. Leave 'cells' out to make it continuous, write cells = {enough}, or check "
            f"{check}."
        )
