"""Where the secret fixes the kernel, each factor is a strand, or each entry of its one output."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.factors import Factor
from leakgauge.inference.grid.nodes import Resolution, Unlistable
from leakgauge.inference.grid.summits import edges_at_summits
from leakgauge.inference.grid.verdicts import VerdictFactor
from leakgauge.inference.strand import Chances, Strand, too_many_chances
from leakgauge.model.families.continuous import Laplace, Normal
from leakgauge.model.families.counts import DiscreteLaplace
from leakgauge.model.families.positive import Gamma, Lognormal
from leakgauge.model.families.student import StudentT
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import BLOCK, Floats, Ints, distinct, slices

_OUTLINE = 4_000_000
"""Its entries."""
_LOCATION = {Normal: 0, Laplace: 0, DiscreteLaplace: 0, StudentT: 1}
_SCALE: dict[type, int] = {Lognormal: 0, Gamma: 1}
"""The places of the arguments that only shift or stretch a family's readings."""


def grid_strands(compiled: Compiled, schedule: Schedule) -> list[Strand]:
    """None, if a hidden variable, another item or a verdict ties the readings together."""
    secret = compiled.secrets[0]
    mixture = secret.over_kernels[TRUTH]
    verdicts = (factor for factor in compiled.factors if isinstance(factor, VerdictFactor))
    is_judged = any(verdict.given is not None for verdict in verdicts)
    if schedule.items > 1 or is_judged or not np.diff(mixture.rows).all():
        return []
    kernels = np.full(secret.size, mixture.columns[0])  # nobody asks for an impossible value's
    kernels[mixture.rows] = mixture.columns
    pairs = zip(compiled.counts(schedule.measurements), compiled.inputs[TRUTH], strict=True)
    return [s for (factor, n), inputs in pairs for s in _strands(factor, n, inputs[kernels])]


def _strands(factor: Factor, n: int, inputs: Ints) -> Iterator[Strand]:
    leaf = None if isinstance(factor, VerdictFactor) else factor.instruments[TRUTH].only_leaf
    if not (leaf and leaf.is_held):
        used, row_of = np.unique(inputs, return_inverse=True)
        yield _OfFactor(factor, used, count=n, row_of=row_of)
    elif not leaf.law.is_random or leaf.law.family.probabilities:
        used, row_of = np.unique(inputs, return_inverse=True)
        count = n if leaf.law.is_random else 1
        yield _OfLeaf(factor, used, leaf=leaf, count=count, row_of=row_of)
    else:
        yield from _entries(factor, leaf, n, inputs)


def _entries(factor: Factor, leaf: Direct, n: int, inputs: Ints) -> Iterator[Strand]:
    """Those that are alike are one strand. Where the sum of n readings tells all, it is listed."""
    shape = len(inputs), leaf.width
    args = np.stack([np.broadcast_to(arg, shape).T for arg in leaf.arguments(inputs)], axis=1)
    entries, kinds = distinct([args.reshape(leaf.width, -1)], leaf.width)
    family, has_sum = leaf.law.family, leaf.common is not None
    for entry, alike in zip(entries.tolist(), np.bincount(kinds).tolist(), strict=True):
        first, row_of = distinct(args[entry], len(inputs))
        keys = [key for side in family.tail_orders(tuple(args[entry][:, first])) for key in side]
        keys += [np.arange(len(first))] * (has_sum and family.unbounded)
        yield _OfLeaf(
            factor,
            inputs[first],
            n if has_sum else 1,
            leaf=leaf,
            entry=entry,
            count=alike if has_sum else alike * n,
            row_of=row_of,
            tails=np.column_stack(np.broadcast_arrays(*keys)) if keys else None,
        )


@dataclass(frozen=True, eq=False)
class _OfFactor(Strand):
    factor: Factor
    inputs: Ints
    """Each row's."""
    readings: int = 1
    _peaks: dict[tuple[float, ...], dict[str, Floats]] = field(default_factory=dict, init=False)
    """Those of the last pair of rows, for its finer levels."""

    def _narrowed(self, rows: Ints) -> tuple[Factor, Ints]:
        """The factor in truth, with no outcomes but those of these rows; and their inputs."""
        true, inputs = self.factor.instruments[TRUTH], self.inputs[rows]
        covered = np.bincount(inputs, minlength=self.factor.sizes[TRUTH]) > 0
        if isinstance(self.factor, VerdictFactor):
            return self.factor, inputs
        return Factor((true,), (covered,)), inputs

    def chances(
        self, rows: Ints, level: int, depth: float, most: float = limits.CHANNEL_CELLS
    ) -> Chances | Refusal:
        factor, inputs = self._narrowed(rows)
        try:
            if (key := (depth, *rows.tolist())) not in self._peaks:
                self._peaks.clear()
                self._peaks[key] = _peaks_between(factor, inputs, depth)
            resolution = Resolution(level, depth=depth, thinned=True, peaks=self._peaks[key])
            space = factor.space(self.readings, resolution)
        except Unlistable as error:
            return error.refusal
        breadth = factor.instruments[TRUTH].breadth
        if space.size * breadth > limits.AUTO_TERMS:
            return Refusal.of_sum(np.log10(space.size * breadth), "terms")
        if refusal := too_many_chances(space.size * len(rows), most):
            return refusal
        logs = np.empty((len(rows), space.size))
        for block in slices(space.size, max(64, BLOCK // breadth)):
            evidence, log_weights = space.at(np.arange(block.start, block.stop))
            logs[:, block] = evidence.score(TRUTH, False)[inputs] + log_weights
        return Chances(logs, space.refinable, space.size * breadth)


def _peaks_between(factor: Factor, inputs: Ints, depth: float) -> dict[str, Floats]:
    """Where a sum tells all, the loss is a straight line."""
    if len(inputs) != 2 or isinstance(factor, VerdictFactor) or factor.sums:
        return {}
    if not (line := factor.line(Resolution(depth=depth, thinned=True))):
        return {}
    (name, nodes), breadth = line, factor.instruments[TRUTH].breadth
    if len(nodes) * breadth > limits.AUTO_TERMS:
        return {}
    placed = np.asarray if factor.kinds[name].continuous else np.rint

    def score(x: Floats) -> Floats:
        blocks = (placed(x[b, None]) for b in slices(len(x), max(64, BLOCK // breadth)))
        found = (factor.evidence_of(1, {name: block}) for block in blocks)
        return np.hstack([evidence.score(TRUTH, False)[inputs] for evidence in found])

    edges = placed(edges_at_summits(score, nodes))
    return {name: edges} if len(edges) else {}


@dataclass(frozen=True, eq=False, kw_only=True)
class _OfLeaf(_OfFactor):
    """In closed form, so that a row costs nothing unless it is asked for."""

    leaf: Direct
    entry: int | None = None

    def _narrowed(self, rows: Ints) -> tuple[Factor, Ints]:
        true, leaf = (
            self.factor.instruments[TRUTH],
            _Cutting(self.leaf, self.inputs[rows], self.entry),
        )
        instrument = replace(true, size=len(rows), leaves=(leaf,))
        return Factor((instrument,), (np.ones(len(rows), bool),)), np.arange(len(rows))

    def outline(self, depth: float) -> Floats | None:
        """A family's ratios are smooth between its corners, so readings may be left out."""
        if self.entry is None:
            return super().outline(depth)
        leaf = _Cutting(self.leaf, self.inputs, self.entry)
        family, args = leaf.law.family, leaf.arguments(slice(None))
        family, args = family.summed(self.readings, args) if self.readings > 1 else (family, args)
        # A ratio that turns back anywhere short of the last ends has a point on either side.
        depths = depth - 5, *depth / 2 ** np.arange(8 if self.leaf.common is None else 1)
        ends = [end for each in depths for end in family.window(each, args)]
        points = np.concatenate([np.ravel(x) for x in (*ends, family.corners(args))])
        points = np.unique(points)
        points = np.append(points, (points[1:] + points[:-1]) / 2)
        points = np.unique(np.rint(points) if family.discrete else points)
        # Where a sum tells all, the log ratios are straight lines.
        most = 8 if self.leaf.common is not None else max(_OUTLINE // len(self.inputs), 64)
        points = points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(int)]
        return leaf.score(points[:, None], self.readings, False)


class _Cutting(Direct):
    """Some states of a leaf, with all its entries or one. It is moved to a standard place, so
    that pairs of states which differ only by a shift or a stretch get the same nodes."""

    def __init__(self, leaf: Direct, states: Ints, entry: int | None) -> None:
        self.name, self.names, self.law = leaf.name, leaf.names, leaf.law
        self.frame, self.outcomes, self.is_held = leaf.frame.take(states), leaf.outcomes, True
        self.width, args = leaf.width if entry is None else 1, leaf.arguments(states)
        held = [x if entry is None or x.shape[1] == 1 else x[:, [entry]] for x in args]
        if (place := _LOCATION.get(type(family := self.law.family))) is not None:
            middle = held[place].mean(axis=0)
            held[place] = held[place] - (np.floor(middle) if family.discrete else middle)
        elif (place := _SCALE.get(type(family))) is not None:
            held[place] = held[place] / np.exp(np.log(held[place]).mean(axis=0))
        self._held = tuple(held)
