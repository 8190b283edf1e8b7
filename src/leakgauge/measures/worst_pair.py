"""Epsilon at a delta: search the pairs of values, and hold the worst one's between two ends."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference import Chances, Refusal, Strand
from leakgauge.measures.composition import Composer
from leakgauge.measures.neighbours import Neighbours
from leakgauge.measures.privacy_loss import (
    TILTS,
    Bracket,
    Loss,
    by_sorting,
    ceilings,
    chernoff,
    largest,
    room_in,
)
from leakgauge.measures.screening import screened
from leakgauge.numerics import EPS, Floats, Ints, finite_or_zero, logsumexp, slices

SEARCH_TERMS = 3e8
_AIM = 2.4e-5
"""The nodes may err by so much either way, and the grid by twice that: under 1e-4 in all."""
_MANY_DRAWS = 64
_NODES = 8_000_000
_BATCH = 2048
_TABLE_TERMS = 30_000
"""What even the smallest table costs."""
_RARE = 1e-3
"""The share of delta that a bound from nodes sets aside for the largest losses."""
_NOTHING = Bracket(0.0, 0.0)


class Part(NamedTuple):
    """So many independent entries of a secret, each of which shows these strands."""

    entries: int
    strands: Sequence[Strand]
    neighbours: Neighbours


class _Pair(NamedTuple):
    """Two values, for so many entries."""

    strands: Sequence[Strand]
    values: Ints
    entries: int = 1


class _Outline(NamedTuple):
    """What bounds the epsilon of a whole loss cheaply. Both add up over independent losses."""

    cumulants: Floats
    log_finite: float


def worst_pair(parts: Sequence[Part], delta: float) -> Bracket:
    parts = [
        part._replace(strands=[*filter(part.neighbours.differ_in, part.strands)]) for part in parts
    ]
    if not (parts := [part for part in parts if part.strands]):
        return _NOTHING
    draws = sum(part.entries * strand.count for part in parts for strand in part.strands)
    depth = max(limits.DEPTH, math.log(draws) - math.log(delta) + 25)
    cut = sum(p.entries * s.count * math.exp(-s.hidden_depth) for p in parts for s in p.strands)
    search = _Search(delta, max(delta - cut, 0.0), depth, draws)
    if [part.entries for part in parts] == [1]:
        search.among_values(parts[0])
    else:
        search.among_patterns(parts)
    return search.found


@dataclass
class _Search:
    """Candidates are tried in the order of a cheap upper bound, until that is below the best."""

    delta: float
    sure_delta: float
    """Less what was cut off from hidden values."""
    depth: float
    draws: int
    found: Bracket = _NOTHING
    terms: float = 0.0
    _solved: list[tuple[Sequence[Loss], float]] = field(default_factory=list)
    _last: tuple[Sequence[Loss], _Outline] | None = None
    _tables: dict[object, Chances] = field(default_factory=dict)

    def among_values(self, part: Part) -> None:
        pairs = self._pairs(part)
        bounds = np.full(len(pairs), np.inf)
        if len(pairs) > max(_BATCH // 16, *(4 * len(strand.rows) for strand in part.strands)):
            pairs, bounds = screened(part.strands, pairs, self.sure_delta, self.depth)
        for batch in (slice(0, 2), *slices(len(pairs), _BATCH)) if len(pairs) > 2 else [slice(2)]:
            outlined = []
            for values, bound in zip(pairs[batch], bounds[batch], strict=True):
                if not self._is_worth(bound):
                    break
                if not self._is_met([pair := _Pair(part.strands, values)]):
                    outlined.append((pair, self._outline(pair), bound))
            own = [min(self._bound(*outline), bound) for _, outline, bound in outlined]
            for place in np.argsort(own)[::-1]:
                if self._is_worth(own[place]):
                    self._try([outlined[place][0]], outlined[place][1])

    def among_patterns(self, parts: Sequence[Part]) -> None:
        """Each entry may differ in its own way, and the worst pattern may mix those ways."""
        ways = [self._ways(part) for part in parts]
        pairs, outlines = zip(*(way for own in ways for way in own), strict=True)
        table = np.array([[*outline.cumulants, outline.log_finite] for outline in outlines])
        sizes = [(part.entries, len(own)) for part, own in zip(parts, ways, strict=True)]
        if np.isneginf(table[:, -1]).any():
            self.found = Bracket(math.inf, math.inf)
            return
        is_listed = math.prod(math.comb(n + k - 1, n) for n, k in sizes) <= limits.MIXTURES
        counts = _every_mixture(sizes) if is_listed else _steepest_mixtures(sizes, table)
        sums = np.where(counts @ np.isinf(table), np.inf, counts @ finite_or_zero(table))
        bounds = chernoff(sums[:, :-1], room_in(self.sure_delta, sums[:, -1])).min(axis=1)
        for place in np.argsort(-bounds)[: None if is_listed else 4]:
            if not self._is_worth(bounds[place]):
                break
            own = [
                p._replace(entries=n) for p, n in zip(pairs, counts[place].tolist(), strict=True)
            ]
            self._try([p for p in own if p.entries], _Outline(sums[place, :-1], sums[place, -1]))
        if not is_listed:  # each tilt's cumulant is largest in one of the mixtures
            self._raise(0.0, self._bound(sums[:, :-1].max(axis=0), sums[:, -1].min()))

    def _pairs(self, part: Part) -> Ints:
        if isinstance(pairs := part.neighbours.pairs(part.strands, self.depth), Refusal):
            raise TooLargeError("", pairs.reason)
        return pairs

    def _ways(self, part: Part) -> list[tuple[_Pair, _Outline]]:
        """The pairs of one entry's values that have different losses."""
        if len(pairs := self._pairs(part)) > _BATCH // 4:
            raise TooLargeError("", f"an entry has {len(pairs):,} pairs of values to mix.")
        ways = list[tuple[_Pair, list[Loss]]]()
        for pair in (_Pair(part.strands, values) for values in pairs):
            losses, _ = self._listed([pair], 0)
            if all(self._distance(losses, other) * part.entries > 1e-8 for _, other in ways):
                ways.append((pair, losses))
        return [(pair, self._outline(pair)) for pair, _ in ways]

    def _raise(self, low: float, high: float) -> None:
        self.found = Bracket(max(self.found.low, low), max(self.found.high, high))

    def _is_worth(self, bound: float) -> bool:
        """If no work is left, the bound stands in for all that is not tried."""
        if self.terms > SEARCH_TERMS and self._solved:
            self._raise(0.0, bound)
        return bound > self.found.high

    def _bound(self, cumulants: Floats, log_finite: float) -> float:
        return float(chernoff(cumulants, room_in(self.sure_delta, log_finite)).min())

    def _outline(self, pair: _Pair) -> _Outline:
        """It is often that of the pair before, which may be this one's mirror image."""
        losses, refinable = self._listed([pair], 0)
        if self._last and (distance := self._distance(losses, self._last[0])) < 1e-9:
            cumulants, log_finite = self._last[1]
            return _Outline(cumulants + distance * TILTS, log_finite)
        outline = self._between(losses, self._listed([pair], 1)[0] if refinable else losses)
        self._last = losses, outline
        return outline

    def _between(self, coarse: Sequence[Loss], fine: Sequence[Loss]) -> _Outline:
        """From two levels, which are the same where there are no nodes."""
        self.terms += sum(_TABLE_TERMS + len(x.values) * len(TILTS) / 4 for x in fine)
        if coarse is fine:
            return _outline_of(fine)
        rare, both = _RARE * self.delta / self.draws, zip(coarse, fine, strict=True)
        cumulants = np.sum([b.count * ceilings(a, b, rare) for a, b in both], axis=0)
        return _Outline(cumulants, sum(x.log_finite - x.count * rare for x in fine))

    def _best_tilt(self, outline: _Outline) -> int:
        room = room_in(self.delta, outline.log_finite)
        return int(np.argmin(chernoff(outline.cumulants, room))) if room > 0 else len(TILTS) - 1

    def _is_resolved(self, outline: _Outline) -> bool:
        """Whether the nodes follow the losses that bear on delta."""
        return bool(outline.cumulants[: self._best_tilt(outline) + 2].max() < np.inf)

    def _distance(self, ones: Sequence[Loss], others: Sequence[Loss]) -> float:
        """A bound on the difference of their epsilons. It is inf unless they are much alike."""
        if len(ones) != len(others):
            return math.inf
        both = [*zip(*(sorted(x, key=_likeness) for x in (ones, others)), strict=True)]
        if any(a.count != b.count or abs(a.mean - b.mean) > 1e-6 for a, b in both):
            return math.inf
        tiny = math.exp(-self.depth)
        return sum(a.count * max(a.lead_over(b, tiny), b.lead_over(a, tiny)) for a, b in both)

    def _is_met(self, pairs: Sequence[_Pair]) -> bool:
        """A loss that has been solved before, in whatever order of outcomes, counts as that one."""
        if not self._solved:
            return False
        losses, _ = self._listed(pairs, 0)
        for others, high in self._solved:
            if (distance := self._distance(losses, others)) < 1e-6:
                self._raise(0.0, high + distance)
                return True
        return False

    def _try(self, pairs: Sequence[_Pair], outline: _Outline) -> None:
        if not self._is_met(pairs):
            losses, refinable = self._listed(pairs, 0)
            plain = _outline_of(losses) if refinable else outline
            composer = Composer(float(TILTS[self._best_tilt(plain)]))
            low, high = self._refined(pairs, outline, composer)
            self._solved = [(losses, high), *self._solved[:15]]
            self._raise(low, high)

    def _refined(self, pairs: Sequence[_Pair], outline: _Outline, composer: Composer) -> Bracket:
        """Nodes stand for the readings only once more of them change nothing. Across the corner
        of max(0, x) two levels can agree by chance, so three must, unless many draws smooth it.
        Even three can miss the same peak, so they must also resolve it, or give way to a bound."""
        found, aim, change, losses = list[Bracket](), _AIM, math.inf, list[Loss]()
        for level in range(limits.HALVINGS + 1):
            if isinstance(listed := self._losses(pairs, level), Refusal):
                if len(found) < 3:
                    raise TooLargeError("", f"its nodes cannot be refined: {listed.reason}")
                break
            coarse, (losses, refinable) = losses, listed
            found.append(last := self._solve(pairs, losses, composer, aim))
            if not refinable:
                return last
            if level > 1 and not self._is_resolved(outline):
                outline = self._between(coarse, losses)
            aim = min(max(1e-3 * abs(last.high), 1e-8), _AIM)
            highs = [each.high for each in found[-3:]]
            change = 0.0 if max(highs) == min(highs) else max(highs) - min(highs)
            is_smooth = min(loss.count for loss in losses) >= _MANY_DRAWS
            enough = max(aim, (last.high - last.low) / 2, (self.found.high - last.high) / 4)
            is_settled = change < (enough if level > 1 else enough / 32 * is_smooth)
            is_bounded = self._bound(*outline) <= max(self.found.high, last.high + aim)
            if level and is_settled and (is_bounded or self._is_resolved(outline)):
                break
        margin = change + aim / 16
        ceiling = -math.inf if self._is_resolved(outline) else self._bound(*outline)
        low = last.low - margin if margin < math.inf else 0.0
        return Bracket(low, max(last.high + margin, ceiling))

    def _listed(self, pairs: Sequence[_Pair], level: int) -> tuple[list[Loss], bool]:
        if isinstance(found := self._losses(pairs, level), Refusal):
            raise TooLargeError("", "its nodes cannot be refined: " * level + found.reason)
        return found

    def _losses(self, pairs: Sequence[_Pair], level: int) -> tuple[list[Loss], bool] | Refusal:
        """Those of the strands, and whether any is on nodes."""
        losses, refinable, room = [], False, float(_NODES if level > 2 else limits.CHANNEL_CELLS)
        for strand, rows, count in _differing(pairs):
            if not isinstance(table := self._chances(strand, rows, level, room), Chances):
                return table
            if abs((mass := float(np.exp(logsumexp(table.logs[0])))) - 1) > 1e-3:
                return Refusal.of_mass(mass)
            losses.append(Loss.of(table.logs[0], table.logs[1], count, self.depth))
            refinable, room = refinable or table.refinable, room - table.logs.size
        return losses, refinable

    def _chances(self, strand: Strand, rows: Ints, level: int, most: float) -> Chances | Refusal:
        """The first two levels' are asked for again, and in the other order."""
        order = np.argsort(rows)
        if not (found := self._tables.get(key := (strand, *rows[order].tolist(), level))):
            if isinstance(made := strand.chances(rows[order], level, self.depth, most), Refusal):
                return made
            found, self.terms = made, self.terms + made.terms + _TABLE_TERMS
            if level < 2 and made.logs.size * len(self._tables) < _NODES:
                self._tables[key] = made
        return found._replace(logs=found.logs[order])

    def _solve(
        self, pairs: Sequence[_Pair], losses: Sequence[Loss], composer: Composer, aim: float
    ) -> Bracket:
        """What was cut off from hidden values may belong to any outcome, under either value."""
        log_cuts = np.array([math.log(n) - own.hidden_depth for own, _, n in _differing(pairs)])
        low, high = self._at(losses, self.delta, composer, aim)
        if low == math.inf:
            return Bracket(low, high)
        if (cut := float(np.exp(log_cuts).sum())) > 1e-10 * self.delta:
            high = self._at(losses, self.delta - cut, composer, aim).high
        sure = min(low, math.log(self.delta) - log_cuts.max())
        tops = [sure if x.infinite else min(sure, x.values.max(initial=0)) for x in losses]
        if (missed := float(np.exp(log_cuts + tops).sum())) > 1e-10 * self.delta:
            low = self._at(losses, self.delta + missed, composer, aim).low
        return Bracket(min(low, sure) if sure in tops else low, high)

    def _at(self, losses: Sequence[Loss], delta: float, composer: Composer, aim: float) -> Bracket:
        if (room := float(room_in(delta, sum(loss.log_finite for loss in losses)))) < 0:
            return Bracket(math.inf, math.inf)
        if room == 0:
            return largest(losses)
        if [loss.count for loss in losses] == [1]:
            self.terms += 8 * len(losses[0].values)
            return Bracket(exact := by_sorting(losses[0], room), exact)
        before = composer.terms
        low, high = composer.bracket(losses, room, 2 * aim, self.found.high)
        self.terms += composer.terms - before
        if high - low > max(4 * aim, 1e-3 * high) and high > self.found.high:
            other = self._beside_rare_losses(losses, delta, room, aim)
            low, high = max(low, other.low), min(high, other.high)
        rounding = EPS * (4 * self.draws + 16 * abs(high))
        return Bracket(low - rounding, high + rounding)

    def _beside_rare_losses(
        self, losses: Sequence[Loss], delta: float, room: float, aim: float
    ) -> Bracket:
        """A huge loss that is rarer than delta spoils every tilt, but is as good as infinite."""
        common, log_qs = zip(
            *(x.without_rarest(0.99 * room / len(losses)) for x in losses), strict=True
        )
        outline = _outline_of(common)
        composer = Composer(float(TILTS[self._best_tilt(outline)]))
        room = float(room_in(delta, outline.log_finite))
        high = composer.bracket(common, room, 2 * aim, 0.0).high
        missed = float(np.exp(high + np.array(log_qs)).sum())
        low = composer.bracket(common, room + missed, 2 * aim, 0.0).low if missed < room else 0.0
        self.terms += composer.terms
        return Bracket(low, high)


def _outline_of(losses: Sequence[Loss]) -> _Outline:
    cumulants = np.sum([loss.count * loss.cumulants(TILTS) for loss in losses], axis=0)
    return _Outline(cumulants, sum(loss.log_finite for loss in losses))


def _likeness(loss: Loss) -> tuple[int, float]:
    return loss.count, loss.mean


def _differing(pairs: Sequence[_Pair]) -> Iterator[tuple[Strand, Ints, int]]:
    """Each strand that tells a pair apart, with the pair's rows and the strand's draws."""
    for strands, values, count in pairs:
        for strand in strands:
            if (rows := strand.row_of[values])[0] != rows[1]:
                yield strand, rows, count * strand.count


def _every_mixture(sizes: Sequence[tuple[int, int]]) -> Ints:
    """[mixtures, ways]: how many entries of each part differ in each of its ways."""
    found = np.zeros((1, 0), np.intp)
    for entries, ways in sizes:
        bars = np.array([*combinations(range(entries + ways - 1), ways - 1)], np.intp)
        own = np.diff(bars, prepend=-1, append=entries + ways - 1) - 1
        found = np.hstack([np.repeat(found, len(own), axis=0), np.tile(own, (len(found), 1))])
    return found


def _steepest_mixtures(sizes: Sequence[tuple[int, int]], table: Floats) -> Ints:
    """Those with the largest cumulant at some tilt, or the most infinite loss."""
    owns = np.split(table * [*[1] * len(TILTS), -1], np.cumsum([ways for _, ways in sizes])[:-1])
    picks = [
        n * np.eye(k, dtype=np.intp)[x.argmax(axis=0)]
        for (n, k), x in zip(sizes, owns, strict=True)
    ]
    return np.unique(np.hstack(picks), axis=0)
