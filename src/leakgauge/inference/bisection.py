"""An integral over one continuous reading, of a mean that jumps wherever a decision changes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge.inference.backend import Plan, Query
from leakgauge.inference.estimate import Estimate, Refusal
from leakgauge.inference.mean import Mean, Tally
from leakgauge.inference.scored import Scored
from leakgauge.numerics import Floats, finite_or_zero, slices

_CUT = 0.5**0.5 - 0.29
"""Where a panel is split. At even steps, a staircase of jumps would look like a straight line."""
_PLACES = np.array([0, _CUT**2, _CUT, _CUT * (2 - _CUT), 1])
_POWERS = np.vander(_PLACES, increasing=True).T
_WEIGHTS = np.linalg.solve(_POWERS, 1 / np.arange(1, 6))
_DOUBT = np.linalg.solve(_POWERS, [0, 0, 0, 0, 1 / 96])
"""The fourth difference, which for one jump is about twice the error of the `_WEIGHTS`."""
_SHARE, _MOST_TERMS = 1 / 4, 1e8
"""Of the terms that a sum may have, and at most: those spent in closing in on jumps."""
_ROUNDS = 80


class Line(ABC):
    """Outcomes with one continuous reading, beside `others` of the discrete ones."""

    points: Floats
    """In rising order, and close enough that no feature of a density hides between two."""
    others: int
    breadth: int
    block: int

    @abstractmethod
    def scored(self, readings: Floats) -> tuple[Scored, Floats]:
        """Each reading with all the others in turn, and the log of how many each stands for."""


@dataclass
class Bisection(Plan[Any]):
    """Splits the panels whose error is largest. What error is left goes with the answer."""

    query: Query[Any]
    line: Line

    def checked(self) -> "Bisection | Refusal":
        self.cost = 4.0 * len(self.line.points) * self.line.others * self.line.breadth
        if self.cost > (most := self.query.effort.most_terms):
            return Refusal.of_sum(np.log10(self.cost), f"terms, and the limit is {most:.2g}")
        return self

    def run(self) -> Estimate | Refusal:
        measure, line = self.query.measure, self.line
        self._infinite, wanted = np.zeros(1), measure.accuracy / 8
        cuts = np.pad(line.points, 1, mode="reflect", reflect_type="odd")  # a range may end nearby
        starts, widths = cuts[:-1], np.diff(cuts)
        found = self._at(np.append(starts[:, None] + widths[:, None] * _PLACES[:-1], cuts[-1]))
        values = np.lib.stride_tricks.sliding_window_view(found, 5, axis=0)[::4]
        room = min(self.query.effort.most_terms * _SHARE, _MOST_TERMS) / (
            4 * line.others * line.breadth
        )
        for last in range(_ROUNDS, -1, -1):
            mass, *sums = widths @ (values @ _WEIGHTS)
            allowed = np.append(1, measure.allowances(np.array(sums)))
            doubts = values @ _DOUBT * widths[:, None] / allowed
            error = np.maximum(np.linalg.norm(doubts, axis=0), np.abs(doubts.sum(axis=0)))
            if error.max() <= wanted or room < 1 or not last:
                break
            sizes = np.abs(doubts[:, error > wanted]).max(axis=1)
            worst = np.argsort(-sizes)[: int(min((sizes > sizes.max() / 8).sum(), room))]
            rest = np.delete(np.arange(len(widths)), worst)
            own = np.hstack([starts[worst], starts[worst] + _CUT * widths[worst]])
            spans = np.hstack([_CUT * widths[worst], (1 - _CUT) * widths[worst]])
            split = np.empty((len(own), *values.shape[1:]))
            split[..., ::2] = np.concatenate([values[worst, :, :3], values[worst, :, 2:]])
            between = self._at(own[:, None] + spans[:, None] * _PLACES[1::2])
            split[..., 1::2] = between.reshape(len(own), 2, -1).swapaxes(1, 2)
            values, room = np.concatenate([values[rest], split]), room - len(worst)
            starts, widths = np.hstack([starts[rest], own]), np.hstack([widths[rest], spans])
        tally = Tally(np.array(sums), np.full(len(sums), mass), self._infinite, np.zeros(3))
        answer: Estimate | Refusal = measure.summed(tally)
        if isinstance(answer, Refusal):
            return answer
        if error.max() > self.query.effort.tolerance / 4:
            return Refusal(f"quadrature had not settled at its limit (error {error.max():.1g}).")
        return answer.widened(np.where(error[1:] > measure.accuracy, (error * allowed)[1:], 0))

    def _at(self, readings: Floats) -> Floats:
        """[readings, 1 + numbers]: the true density, and its product with each number."""
        measure, line, found = self.query.measure, self.line, []
        assert isinstance(measure, Mean)
        for part in slices(readings.size, line.block // line.others):
            scored, log_weights = line.scored(readings.ravel()[part])
            block = measure.of_block(scored, are_drawn=False)
            self._infinite = self._infinite + Tally.of(block, np.zeros(1)).infinite
            values = np.vstack([np.ones(scored.count), block.values])
            values = finite_or_zero(values * np.exp(block.log_mass + log_weights))
            found.append(values.reshape(len(values), -1, line.others).sum(axis=2))
        return np.hstack(found).T
