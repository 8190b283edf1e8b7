"""The likelihood of readings that are made from hidden outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.continuous.model import Model, as_column
from leakgauge.model.families.counts import Count
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law, labelled, unlabelled
from leakgauge.model.steps import pieces_of
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, logsumexp_by

_MOST_BRANCHES = 20_000


@dataclass(frozen=True, eq=False)
class Hidden:
    """They are summed out, in about so many `branches`; or else simulated, once in each state."""

    model: Model
    is_simulated: bool = False
    branches: float = 1
    stepped: frozenset[str] = frozenset()
    """Those of which only the side of some thresholds matters."""

    @staticmethod
    def of(model: Model, probes: Frame) -> "Hidden":
        """`probes` are states far into the tails."""
        stepped, branches, plain = set(), 1.0, Hidden(model)
        for name, law in model.hidden.items():
            if law.length(probes):
                return Hidden(model, is_simulated=True)
            known = probes.columns.keys() - {*model.hidden} | {
                *list(model.hidden)[: list(model.hidden).index(name)]
            }
            frame = Frame(probes.space, {key: probes.columns[key] for key in known}, probes.size)
            pieces = None
            if isinstance(law.family, Count) or not law.family.discrete:
                pieces = plain._pieces(name, frame)
            if pieces and (pieces[3] or not law.family.discrete):
                stepped.add(name)
                branches *= np.bincount(pieces[0]).max()
            else:
                branches *= _widths(law, frame).max() if law.family.discrete else np.inf
        if branches > _MOST_BRANCHES:
            return Hidden(model, is_simulated=True)
        return Hidden(model, False, branches, frozenset(stepped))

    def _pieces(self, name: str, frame: Frame) -> tuple[Ints, Values, Floats, bool] | None:
        laws = self.model.hidden | self.model.behind_hidden
        later = [part for other, law in laws.items() if other != name for part in law.expressions]
        try:
            return pieces_of(laws[name], frame, name, later, limits.DEPTH, limits.STATES)
        except TooLargeError:
            return None

    def logs(
        self,
        frame: Frame,
        seen: Mapping[str, Values],
        rng: Rng | None,
        made: tuple[Mask, Mapping[str, Values]],
    ) -> Floats:
        """For each state. `made` gives the hidden values themselves, in some of the states."""
        size, owners, logs = frame.size, np.arange(frame.size), np.zeros(frame.size)
        for name, law in self.model.hidden.items():
            args, valid = law.where_valid(frame)
            if rng and self.is_simulated:
                drawn = law.family.draw(rng, tuple(np.broadcast_arrays(*map(frame.spread, args))))
                outcomes, length = law.outcomes(self.model.example), law.length(self.model.example)
                values = np.array(as_column(labelled(drawn, outcomes), size, length))
                if name in made[1]:
                    values[made[0]] = made[1][name]
                frame, logs = frame.including(name, values), np.where(valid, logs, -np.inf)
                continue
            if name not in self.stepped:  # a wider one is rarer than any state that was probed
                valid = valid & (_widths(law, frame) <= 4 * _MOST_BRANCHES)
            if not len(kept := np.flatnonzero(frame.spread(valid))):
                return np.full(size, -np.inf)
            rows, values, added = self._branches(name, frame.take(kept))
            frame = frame.take(rows := kept[rows]).including(name, values)
            owners, logs = owners[rows], logs[rows] + added
        for name, law in self.model.behind_hidden.items():
            args, valid = law.where_valid(frame)
            x = unlabelled(seen[name][owners], law.outcomes(self.model.example))
            logs = logs + np.where(valid, law.family.log_joint(x, args), -np.inf)
        return logsumexp_by(owners, logs, size)

    def _branches(self, name: str, frame: Frame) -> tuple[Ints, Values, Floats]:
        law = self.model.hidden[name]
        if name not in self.stepped:
            return law.branches(frame, limits.DEPTH, 4 * limits.STATES)
        if pieces := self._pieces(name, frame):
            return pieces[:3]
        raise TooLargeError(
            law.where, "has too many steps to sum over. Narrow the ranges behind it."
        )


def _widths(law: Law, frame: Frame) -> Floats:
    low, high = law.family.window(limits.DEPTH, law.where_valid(frame)[0])
    return np.asarray((high - low)[:, 0] + 2)
