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
    chernoff,
    largest,
    room_in,
)
from leakgauge.measures.screening import screened
from leakgauge.numerics import EPS, Floats, Ints, logsumexp, slices

SEARCH_TERMS = 3e8
_AIM = 2.4e-5
"""The nodes may err by so much either way, and the grid by twice that: under 1e-4 in all."""
_MANY_DRAWS = 64
_NODES = 8_000_000
_BATCH = 2048
_TABLE_TERMS = 30_000
"""What even the smallest table costs."""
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
    """What a whole loss gives cheaply. Both add up over independent losses."""

    cumulants: Floats
    log_finite: float


def worst_pair(parts: Sequence[Part], delta: float) -> Bracket:
    parts = [
        part._replace(strands=[*filter(part.neighbours.differ_in, part.strands)]) for part in parts
    ]
    if not (parts := [part for part in parts if part.strands]):
        return _NOTHING
    draws = sum(part.entries * strand.count for part in parts for strand in part.strands)
    search = _Search(delta, max(limits.DEPTH, math.log(draws) - math.log(delta) + 25), draws)
    if [part.entries for part in parts] == [1]:
        search.among_values(parts[0])
    else:
        search.among_patterns(parts)
    return search.found


@dataclass
class _Search:
    """Candidates are tried in the order of a cheap upper bound, until that is below the best."""

    delta: float
    depth: float
    draws: int
    found: Bracket = _NOTHING
    terms: float = 0.0
    _solved: list[tuple[_Outline, float]] = field(default_factory=list)
    _tables: dict[object, Chances] = field(default_factory=dict)

    def among_values(self, part: Part) -> None:
        pairs = self._pairs(part)
        bounds = np.full(len(pairs), np.inf)
        if len(pairs) > max(_BATCH // 16, *(4 * len(strand.rows) for strand in part.strands)):
            pairs, bounds = screened(part.strands, pairs, self.delta, self.depth)
        for batch in (slice(0, 2), *slices(len(pairs), _BATCH)) if len(pairs) > 2 else [slice(2)]:
            outlined = []
            for values, bound in zip(pairs[batch], bounds[batch], strict=True):
                if not self._is_worth(bound):
                    break
                outlined.append((pair := _Pair(part.strands, values), self._outline(pair), bound))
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
        sums = counts @ table
        bounds = chernoff(sums[:, :-1], room_in(self.delta, sums[:, -1])).min(axis=1)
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
        ways = list[tuple[_Pair, _Outline]]()
        for pair in (_Pair(part.strands, values) for values in pairs):
            outline = self._outline(pair)
            if all(self._distance(outline, other) * part.entries > 1e-8 for _, other in ways):
                ways.append((pair, outline))
        return ways

    def _raise(self, low: float, high: float) -> None:
        self.found = Bracket(max(self.found.low, low), max(self.found.high, high))

    def _is_worth(self, bound: float) -> bool:
        """If no work is left, the bound stands in for all that is not tried."""
        if self.terms > SEARCH_TERMS and self._solved:
            self._raise(0.0, bound)
        return bound > self.found.high

    def _bound(self, cumulants: Floats, log_finite: float) -> float:
        return float(chernoff(cumulants, room_in(self.delta, log_finite)).min())

    def _outline(self, pair: _Pair) -> _Outline:
        if isinstance(found := self._losses([pair], 0), Refusal):
            raise TooLargeError("", found.reason)
        losses = found[0]
        self.terms += sum(_TABLE_TERMS + len(x.values) * len(TILTS) / 4 for x in losses)
        return _outline_of(losses)

    def _best_tilt(self, outline: _Outline) -> int:
        room = room_in(self.delta, outline.log_finite)
        return int(np.argmin(chernoff(outline.cumulants, room))) if room > 0 else len(TILTS) - 1

    def _distance(self, one: _Outline, other: _Outline) -> float:
        """Between their Rényi divergences, at every order up to the one that bears on delta."""
        used = slice(self._best_tilt(one) + 1)
        gaps = np.abs(one.cumulants - other.cumulants)[used] - 64 * EPS * self.draws
        if not math.isclose(one.log_finite, other.log_finite, rel_tol=1e-12):
            return math.inf
        return float(np.fmax.reduce(gaps / TILTS[used], initial=0))

    def _try(self, pairs: Sequence[_Pair], outline: _Outline) -> None:
        """A loss that has been met before, but for the place of its nodes, is not solved again."""
        for other, high in self._solved[-16:]:
            if (distance := self._distance(outline, other)) < 1e-6:
                return self._raise(0.0, high + distance)
        low, high = self._refined(pairs, Composer(float(TILTS[self._best_tilt(outline)])))
        self._solved.append((outline, high))
        return self._raise(low, high)

    def _refined(self, pairs: Sequence[_Pair], composer: Composer) -> Bracket:
        """Nodes stand for the readings only once more of them change nothing. Across the corner
        of max(0, x) two levels can agree by chance, so three must, unless many draws smooth it."""
        found, aim, change = list[Bracket](), _AIM, math.inf
        for level in range(limits.HALVINGS + 1):
            if isinstance(listed := self._losses(pairs, level), Refusal):
                if len(found) < 3:
                    raise TooLargeError("", f"its nodes cannot be refined: {listed.reason}")
                break
            losses, refinable = listed
            found.append(last := self._solve(pairs, losses, composer, aim))
            if not refinable:
                return last
            aim = min(max(1e-3 * abs(last.high), 1e-8), _AIM)
            highs = [each.high for each in found[-3:]]
            change = 0.0 if max(highs) == min(highs) else max(highs) - min(highs)
            is_smooth = min(loss.count for loss in losses) >= _MANY_DRAWS
            enough = max(aim, (last.high - last.low) / 2, (self.found.high - last.high) / 4)
            if level and change < (enough if level > 1 else enough / 32 * is_smooth):
                break
        margin = change + aim / 16
        return Bracket(last.low - margin if margin < math.inf else 0.0, last.high + margin)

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
        """The first level's are asked for again, and in the other order."""
        order = np.argsort(rows)
        if not (found := self._tables.get(key := (strand, *rows[order].tolist(), level))):
            if isinstance(made := strand.chances(rows[order], level, self.depth, most), Refusal):
                return made
            found, self.terms = made, self.terms + made.terms + _TABLE_TERMS
            if not level and made.logs.size * len(self._tables) < _NODES:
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
