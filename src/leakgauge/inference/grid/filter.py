"""The update of the posterior by more measurements, and by more items."""

from collections.abc import Sequence

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.mixture import Logs
from leakgauge.inference.grid.scores import Scores, Source
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, finite_or_zero


class Filter:
    """The log-likelihood of all that `count` inspections have shown so far, in some worlds.

    It is held by kernel for the item in hand, and in `finished` by class for the items before it.
    """

    def __init__(
        self, compiled: Compiled, count: int, roles: Sequence[Role] = (TRUTH, BELIEF)
    ) -> None:
        self.compiled, self.count = compiled, count
        self._populations = {role: compiled.populations[role] for role in roles}
        self._in_hand: dict[Role, Floats] = {}
        self.finished: dict[Role, Floats] = {}

    def update(self, source: Source, in_turn: bool = False) -> Scores:
        """Take in more measurements of the item in hand.

        If `in_turn`, the columns are the next measurements of one inspection, and each column of
        the result is that of all up to it.
        """
        found = {}
        for likelihood in {population.likelihood for population in self._populations.values()}:
            logs, before = source(likelihood), self._in_hand.get(likelihood)
            if in_turn:  # only differences between kernels matter: keep the sums small
                logs -= finite_or_zero(logs.max(axis=0))
                logs[:, :1] += 0 if before is None else before
                np.cumsum(logs, axis=1, out=logs)
                self._in_hand[likelihood] = logs[:, -1:] - finite_or_zero(logs[:, -1].max())
            else:
                self._in_hand[likelihood] = logs = logs if before is None else before + logs
            found[likelihood] = logs
        return Scores(self.compiled, logs.shape[1], found.__getitem__, self.finished)

    def add_items(self, scores: Scores) -> None:
        self.update(scores.source)
        self.finish_item()

    def finish_item(self) -> None:
        """Sum its own variables out. Columns past `count` are the inspections' next items."""
        logs = {likelihood: Logs(values) for likelihood, values in self._in_hand.items()}
        finished = {}
        for role, population in self._populations.items():
            each = population.within_class.apply(logs[population.likelihood])
            together = each.reshape(len(each), -1, self.count).sum(axis=1)
            finished[role] = self.finished.get(role, 0) + together
        self._in_hand, self.finished = {}, finished
