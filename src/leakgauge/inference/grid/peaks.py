"""Where the likelihood ratio between a secret's values peaks, which may be between two nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import (
    Evidence,
    Histograms,
    Letters,
    Repeated,
    Sequences,
    Sums,
)
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import Floats, Ints

_STARTS, _STEPS, _KEPT = 64, 64, 4


def curved_names(compiled: Compiled) -> dict[str, float]:
    """The readings whose ratios may have such peaks, each with its least noise."""
    found = {}
    for factor in compiled.factors:
        for leaf in () if factor.sums else factor.instruments[TRUTH].leaves:
            if isinstance(leaf, Direct) and leaf.name in factor.kinds and leaf.law.family.is_curved:
                found[leaf.name] = leaf.law.family.smoothness(leaf.arguments(leaf.some)).min()
    return found


def peaks_of(compiled: Compiled, blocks: Iterable[Scores]) -> dict[str, Floats]:
    """The readings at the highest peaks, climbed to from the best of these listed outcomes."""
    best: _Points | None = None
    for scores in blocks:
        heights = _widest(scores)
        rows = np.argsort(-heights)[:_STARTS]
        parts = [_readings(evidence, rows) for evidence in scores.evidence]
        found = _Points(compiled, scores.evidence, parts, heights[rows])
        best = (best.beside(found) if best else found).highest(_STARTS)
    if best is None:
        return {}
    noises = curved_names(compiled)
    top = best.climbed(noises).highest(_KEPT)
    return {name: np.unique(x) for part in top.parts for name, x in part.items() if name in noises}


def _widest(scores: Scores) -> Floats:
    true = scores.atoms(0, TRUTH)
    logs = true.log_likelihood[true.log_prior > -np.inf]
    return np.asarray(np.fmax(np.ptp(logs, axis=0), -np.inf))


def _readings(evidence: Evidence, rows: Ints) -> Readings:
    """Those of these outcomes: sums, or else [outcomes, n, length]."""
    match evidence:
        case Repeated():
            return _readings(evidence.distinct, evidence.index[rows])
        case Sums():
            return {evidence.leaves[0].name: evidence.values[rows]}
        case Sequences():
            return {name: x[rows] for name, x in evidence.values.items()}
        case Letters():
            letters = evidence.letters[rows]
        case Histograms():
            every = np.arange(evidence.alphabet.size)
            letters = np.array([every.repeat(counts) for counts in evidence.counts[rows]])
        case _:
            return {name: x[rows, None] for name, x in evidence.means().items()}
    return {name: x[letters] for name, x in evidence.alphabet.readings.items()}


@dataclass(frozen=True)
class _Points:
    """Some outcomes, with each factor's readings. `forms` are examples of its evidence."""

    compiled: Compiled
    forms: Sequence[Evidence]
    parts: Sequence[Readings]
    heights: Floats

    def beside(self, other: "_Points") -> "_Points":
        pairs = zip(self.parts, other.parts, strict=True)
        parts = [{name: np.concatenate([a[name], b[name]]) for name in a} for a, b in pairs]
        return replace(self, parts=parts, heights=np.append(self.heights, other.heights))

    def highest(self, count: int) -> "_Points":
        rows = np.argsort(-self.heights)[:count]
        parts = [{name: x[rows] for name, x in part.items()} for part in self.parts]
        return replace(self, parts=parts, heights=self.heights[rows])

    def _measured(self) -> Floats:
        evidence = list[Evidence]()
        for factor, form, part in zip(self.compiled.factors, self.forms, self.parts, strict=True):
            form = form.distinct if isinstance(form, Repeated) else form
            if isinstance(form, Sums):
                evidence.append(replace(form, values=part[form.leaves[0].name]))
            else:
                evidence.append(factor.read(part, evidence))
        return _widest(Scores.of(self.compiled, evidence, len(self.heights)))

    def climbed(self, noises: Mapping[str, float]) -> "_Points":
        """A compass search in place: a step doubles where it gains, and else shrinks."""
        named = (
            (x, noises[name]) for own in self.parts for name, x in own.items() if name in noises
        )
        axes = [(x[:, *at], noise) for x, noise in named for at in np.ndindex(x.shape[1:])]
        steps = [noise / 4 + np.abs(x) / 16 for x, noise in axes]
        for _ in range(_STEPS):
            for (x, _), step in zip(axes, steps, strict=True):
                has_gained = np.zeros(len(x), bool)
                for side in (1, -1):
                    before = x.copy()
                    x += side * step
                    is_higher = (heights := self._measured()) > self.heights + 1e-13
                    np.copyto(x, before, where=~is_higher)
                    np.copyto(self.heights, heights, where=is_higher)
                    has_gained |= is_higher
                step *= np.where(has_gained, 2, 0.25)
        return self
