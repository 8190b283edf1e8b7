"""List what can follow each of some states, as rectangular arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.model.families.base import SELDOM
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.steps import pieces_of
from leakgauge.model.syntax import Expression
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Ints, Rng, distinct, finite_or_zero, logsumexp_by, ranges

Parts = Mapping[str, VariableLaw | Law]


class Branches(NamedTuple):
    """The new states. Each has a parent, in rising order, and a log weight given that parent."""

    frame: Frame
    parents: Ints
    logs: Floats
    depth: float = np.inf
    """Hidden outputs were followed down to probabilities of exp(-depth)."""

    def side_by_side(self, wanted: Ints) -> tuple[Ints, Floats]:
        """The states and their logs [children, ...] of these parents. The first fills any gap."""
        counts = np.bincount(self.parents)
        if (size := len(counts) * int(counts.max())) > 4 * limits.STATES:
            raise TooLargeError("", f"has {size:,} states, past the limit. Use fewer values.")
        rows = np.tile(np.cumsum(counts) - counts, (counts.max(), 1))
        logs, at = np.full(rows.shape, -np.inf), (ranges(counts)[1], self.parents)
        rows[at], logs[at] = np.arange(len(self.parents)), self.logs
        return rows.take(wanted, axis=1), logs.take(wanted, axis=1)


def of_scope(world: World, scope: str) -> dict[str, VariableLaw]:
    return {name: law for name, law in world.variables.items() if law.scope == scope}


def branched(
    frame: Frame,
    parts: Parts,
    later: Sequence[Expression] | None = None,
    depth: float = limits.DEPTH,
) -> Branches:
    """With `later`, the children that those expressions cannot tell apart are merged."""
    parents, logs, followed = np.arange(frame.size), np.zeros(frame.size), np.inf
    for place, (name, part) in enumerate(parts.items(), 1):
        after = [x for other in [*parts.values()][place:] for x in other.expressions]
        after += later or ()
        if isinstance(part, VariableLaw):
            rows, values, added = part.branches(frame)
        elif part.family.discrete:
            rows, values, added = part.branches(frame, depth, limits.STATES)
            followed = depth if added.min() < -depth / 2 else followed
        elif pieces := pieces_of(part, frame, name, after, depth, limits.STATES):
            rows, values, added, is_whole = pieces
            followed = followed if is_whole else depth
        else:
            raise TooLargeError(
                part.where,
                "is continuous, and another output is computed from it. Beside a pattern, that "
                "can only be a threshold on a hidden reading. Write the two as one output.",
            )
        frame, parents = frame.take(rows).including(name, values), parents[rows]
        logs = logs[rows] + added
        if later is not None:
            kept, group = distinct([parents, frame.equivalent(after)[1]], frame.size)
            frame, parents = frame.take(kept), parents[kept]
            logs = logsumexp_by(group, logs, len(kept))
    return Branches(frame, parents, logs, followed)


class Rare(NamedTuple):
    """An even choice among each row's rare options, if it has any."""

    choice: "Choice"
    ratios: Floats
    """[rows, options]: how much likelier each option is then."""
    counts: Ints


@dataclass(frozen=True, eq=False)
class Choice:
    """Draws among options whose weights differ from one row to another."""

    cumulative: Floats
    """[rows, options]. One row stands for all, if they agree."""

    @staticmethod
    def of(logs: Floats) -> "Choice":
        """From log weights [options, ...], whose other axes are numbered as rows."""
        cumulative = np.cumsum(np.exp(logs.reshape(len(logs), -1).T), axis=1)
        cumulative = finite_or_zero(cumulative / cumulative[:, -1:])
        return Choice(cumulative[:1] if (cumulative == cumulative[0]).all() else cumulative)

    @cached_property
    def rare(self) -> "Rare | None":
        chances = np.diff(self.cumulative, axis=1, prepend=0)
        is_rare = (chances > 0) & (chances < SELDOM)
        if not (counts := is_rare.sum(axis=1, keepdims=True)).any():
            return None
        evenly = np.where(counts > 0, is_rare / counts, chances)
        return Rare(Choice.of(np.log(evenly.T)), finite_or_zero(evenly / chances), counts[:, 0])

    def draw(self, rng: Rng, rows: Ints, shape: tuple[int, ...], in_step: bool = False) -> Ints:
        """An array that broadcasts to the shape. `in_step`: every other case chooses as one."""
        count, options = self.cumulative.shape
        if options == 1:
            return np.zeros((1,) * len(shape), int)
        shares, rows = rng.random(shape), rows if count > 1 else np.zeros(1, int)
        if in_step:
            shares[::2] = shares[::2, :1]
        if options > 24:
            line = (self.cumulative + np.arange(count)[:, None]).ravel()
            found = line.searchsorted(rows + shares * (1 - count * 2.0**-52), "right")
            return np.asarray(found - rows * options)
        passed = np.zeros(shape, np.uint8)
        for edges in self.cumulative.T[:-1]:
            passed += shares >= edges.take(rows)
        return passed.astype(int)
