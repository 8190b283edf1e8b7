"""The truth or prior of a variable with a `size`, whose entries are independent in each state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, Values, is_text, slices


@dataclass(frozen=True, eq=False)
class VectorLaw(VariableLaw):
    """Its weights are [states, entries, values]. Unnormalised, one entry may stand for all."""

    size: int = 1

    @property
    def example(self) -> Values:
        return np.broadcast_to(self.points[0], (1, self.size))

    @property
    def is_by_entry(self) -> bool:
        """Whether a vector among its `expressions` runs over the entries, and not the values."""
        return self._call != "weights" or self.is_formula

    def is_fixed(self, frame: Frame) -> bool:
        return self._law is not None and not self._law.is_random

    def too_many_states(self, before: int) -> TooLargeError | None:
        return None  # most of its joint values may be impossible, so they are counted as they come

    def log_weights(self, frame: Frame) -> tuple[Floats, Floats]:
        logs, outside = self._normalised(frame)
        return np.broadcast_to(logs, (frame.size, self.size, len(self.points))), outside

    def unnormalised(self, frame: Frame) -> tuple[Floats, Floats]:
        if self._law is not None and not self._law.is_random:
            self._check_length(frame)
            logs, outside = self._fixed(frame, self.expressions[0]), np.zeros(1)
        else:
            logs, outside = super().unnormalised(frame)
        if self.is_formula:
            self._check_length(frame.including(self.name, frame.spread(self.points[:1])))
        return logs if logs.ndim == 3 else logs[:, None], outside

    def _from_law(self, frame: Frame, law: Law) -> tuple[Floats, Floats]:
        ends, args = self._ends(), np.broadcast_arrays(*law.arguments(frame))
        self._check_length(frame)
        logs, outside = self._on_values(law, tuple(arg.reshape(-1, 1) for arg in args), ends)
        return logs.reshape(*args[0].shape, -1), outside

    def draw(self, rng: Rng, frame: Frame) -> Values:
        if self._is_free:
            return self._free(frame)
        places = []
        for rows in slices(frame.size, 8 * BLOCK // (self.size * len(self.points))):
            cumulative = np.cumsum(np.exp(self._normalised(frame.take(rows))[0]), axis=2)
            shares = rng.random((rows.stop - rows.start, self.size, 1)) * cumulative[..., -1:]
            places.append((cumulative <= shares).sum(axis=2))
        return np.asarray(self.points[np.vstack(places)])

    def _normalised(self, frame: Frame) -> tuple[Floats, Floats]:
        if self._is_free:
            return np.where(np.arange(len(self.points)), -np.inf, 0.0)[None, None], np.zeros(1)
        return super()._normalised(frame)

    @property
    def _is_free(self) -> bool:
        is_fixed = self._law is not None and not self._law.is_random
        return self.free and is_fixed and not is_text(self.points)

    def _free(self, frame: Frame) -> Values:
        self._check_length(frame)
        if is_text(value := frame.merged(self.expressions[0])):
            self._fixed(frame, self.expressions[0])  # which says that it is none of the values
        return np.broadcast_to(value.reshape(len(value), -1), (frame.size, self.size))

    def branches(self, frame: Frame) -> tuple[Ints, Values, Floats]:
        if self._is_free:
            return np.arange(frame.size), self._free(frame), np.zeros(frame.size)
        states, values, logs = self.branches_with([], frame, np.ones((1, frame.size), bool))
        return states, values, logs[0]

    def branches_with(
        self, others: Sequence[VariableLaw], frame: Frame, allowed: Mask
    ) -> tuple[Ints, Values, Floats]:
        laws = [self, *others]
        first, group = frame.equivalent([part for law in laws for part in law.expressions])
        self._check_cells(len(first) * len(self.points))
        logs = np.full((len(laws), len(first), self.size, len(self.points)), -np.inf)
        for world, law in enumerate(laws):
            used = np.unique(group[allowed[world]])
            logs[world, used] = law.log_weights(frame.take(first[used]))[0]
        possible = logs > -np.inf
        counts = np.prod(possible.sum(axis=3), axis=2, dtype=float)[:, group] * allowed
        if error := self.past_limit(counts.sum(axis=1).max()):
            raise error
        self._check_cells(counts.sum(axis=1).max())
        anywhere = possible.any(axis=0)
        is_open, only = (anywhere.sum(axis=2) > 1).any(axis=0), anywhere.argmax(axis=2)
        settled = np.take_along_axis(logs, only[None, ..., None], 3)[..., ~is_open, 0].sum(axis=2)
        states, total = np.arange(frame.size), np.where(allowed, settled[:, group], -np.inf)
        places = only.astype(np.min_scalar_type(len(self.points)))[group]
        for entry in np.flatnonzero(is_open):
            added = total[..., None] + logs[:, group[states], entry]
            rows, chosen = np.nonzero((added > -np.inf).any(axis=0))
            states, total, places = states[rows], added[:, rows, chosen], places[rows]
            places[:, entry] = chosen
        return states, self.points[places], total

    def _check_cells(self, rows: float) -> None:
        if rows * self.size > limits.LISTED_ENTRIES:
            raise TooLargeError(
                self.where.rpartition(".")[0],
                f"listing its values takes {rows * self.size:.2g} numbers, and the limit is "
                f"{limits.LISTED_ENTRIES:.2g}. Give the variables fewer values or entries.",
            )
