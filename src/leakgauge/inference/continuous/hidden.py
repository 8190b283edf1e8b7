"""The likelihood of readings that are made from hidden outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.continuous.model import Model, as_column
from leakgauge.model.families.counts import Count
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law, labelled, unlabelled
from leakgauge.model.steps import Pieces, pieces_of, stepped_parts, steps_of, whole_edges
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, logsumexp_by

_MOST_BRANCHES = 20_000
_MOST_STEPS = 512
_FAR = np.array([1e150])


@dataclass(frozen=True, eq=False)
class Hidden:
    """They are summed out, in about so many `branches`; or else simulated, once in each state."""

    model: Model
    is_simulated: bool = False
    branches: float = 1
    edges: Mapping[str, Floats] = field(default_factory=dict)
    """For those of which only the side of a few fixed thresholds matters."""

    @staticmethod
    def of(model: Model, probes: Frame) -> "Hidden":
        """`probes` are states far into the tails."""
        edges, each, columns = {}, dict[str, float](), dict(probes.columns)
        for name, law in reversed(model.hidden.items()):
            is_vector, _ = law.length(probes), columns.pop(name)
            frame = Frame(probes.space, dict(columns), probes.size)
            if is_vector:
                each[name] = np.inf
            elif (own := _edges(model, name, frame)) is not None:
                edges[name], each[name] = own, len(own)
            elif law.family.discrete:
                each[name] = _widths(law, frame).max()
            else:
                pieces = _pieces(model, name, frame)
                each[name] = 16 * np.bincount(pieces.states).max() if pieces else np.inf
        branches = sum(math.prod(each[n] for n in own) for own, _ in model.hidden_groups) or 1
        return (
            Hidden(model, True)
            if branches > _MOST_BRANCHES
            else Hidden(model, False, branches, edges)
        )

    @property
    def depth(self) -> float:
        """They are followed down to probabilities of exp(-depth)."""
        is_cut = not self.is_simulated and self.model.hidden.keys() - self.edges.keys()
        return limits.DEPTH if is_cut else np.inf

    def simulated(
        self, frame: Frame, rng: Rng, made: Mask, values: Mapping[str, Values]
    ) -> tuple[Frame, Mask]:
        """The states with drawn outputs, and which are valid. Those that are `made` get these."""
        valid, example = np.ones(frame.size, bool), self.model.example
        for name, law in self.model.hidden.items():
            args, holds = law.where_valid(frame)
            drawn = law.family.draw(rng, tuple(np.broadcast_arrays(*map(frame.spread, args))))
            column = np.array(
                as_column(labelled(drawn, law.outcomes(example)), frame.size, law.length(example))
            )
            if name in values:
                column[made] = values[name]
            frame, valid = frame.including(name, column), valid & holds
        return frame, valid

    def logs(self, frame: Frame, seen: Mapping[str, Values]) -> Floats:
        """For each state, with the hidden outputs that it lacks summed out."""
        groups = (
            [((), [*self.model.behind_hidden])] if self.is_simulated else self.model.hidden_groups
        )
        return np.asarray(sum(self._logs(frame, seen, *group) for group in groups))

    def _logs(
        self, frame: Frame, seen: Mapping[str, Values], hidden: Sequence[str], shown: Sequence[str]
    ) -> Floats:
        size, owners, logs = frame.size, np.arange(frame.size), np.zeros(frame.size)
        for name in hidden:
            rows, values, added = self._branches(name, frame)
            if not len(rows):
                return np.full(size, -np.inf)
            frame = frame.take(rows).including(name, values)
            owners, logs = owners[rows], logs[rows] + added
        for name, law in ((name, self.model.readings[name]) for name in shown):
            args, valid = law.where_valid(frame)
            x = unlabelled(seen[name][owners], law.outcomes(self.model.example))
            logs = logs + np.where(valid, law.family.log_joint(x, args), -np.inf)
        return logsumexp_by(owners, logs, size)

    def _branches(self, name: str, frame: Frame) -> tuple[Ints, Values, Floats]:
        """Those of the valid states."""
        law = self.model.hidden[name]
        args, valid = law.where_valid(frame)
        if name not in self.edges:  # a wider one is rarer than any state that was probed
            valid = valid & (not law.family.discrete or _widths(law, frame) <= 4 * _MOST_BRANCHES)
        if not len(kept := np.flatnonzero(frame.spread(valid))):
            return kept, np.zeros(0), np.zeros(0)
        if (edges := self.edges.get(name)) is not None:
            rows, own = kept.repeat(len(edges) - 1), np.tile(np.arange(len(edges) - 1), len(kept))
            args = tuple(frame.spread(arg)[rows, 0] for arg in args)
            values = np.append(
                edges[1] - 1 if law.family.discrete else np.nextafter(edges[1], -np.inf),
                edges[1:-1],
            )
            return rows, values[own], law.family.log_between(edges[own], edges[own + 1], args)
        if law.family.discrete:
            rows, values, logs = law.branches(frame.take(kept), limits.DEPTH, 4 * limits.STATES)
        elif pieces := _pieces(self.model, name, frame.take(kept)):
            rows, values, logs, _ = pieces
        else:
            raise TooLargeError(
                law.where, "has too many steps to sum. Narrow the ranges behind it."
            )
        return kept[rows], values, logs


def _users(model: Model, name: str) -> list[Expression]:
    laws = (model.hidden | model.behind_hidden).items()
    return [part for other, law in laws if other != name for part in law.expressions]


def _edges(model: Model, name: str, frame: Frame) -> Floats | None:
    family, space = model.hidden[name].family, frame.space
    has_tails = isinstance(family, Count) or not family.discrete
    if not (has_tails and (parts := stepped_parts(frame, name, _users(model, name)))):
        return None
    if not all(space.reached(part.names).isdisjoint(frame.columns) for part in parts):
        return None
    steps = steps_of(Frame(space, {}), name, parts, -_FAR, _FAR, _MOST_STEPS)
    if steps is None or not len(steps[1]):
        return None
    found = np.unique(whole_edges(steps[1])) if family.discrete else steps[1]
    return np.hstack([-_FAR, found, _FAR])


def _pieces(model: Model, name: str, frame: Frame) -> Pieces | None:
    try:
        return pieces_of(
            model.hidden[name], frame, name, _users(model, name), limits.DEPTH, limits.STATES
        )
    except TooLargeError:
        return None


def _widths(law: Law, frame: Frame) -> Floats:
    low, high = law.family.window(limits.DEPTH, law.where_valid(frame)[0])
    return np.asarray((high - low)[:, 0] + 2)
