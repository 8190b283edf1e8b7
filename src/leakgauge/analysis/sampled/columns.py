"""Which observed columns carry the leak: each one shown alone, and hidden alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from leakgauge import limits
from leakgauge.caller import option
from leakgauge.errors import listed
from leakgauge.learners.folds import FOLDS, mean_of
from leakgauge.learners.parts import Part, Parts, Share
from leakgauge.learners.screening import standouts
from leakgauge.numerics import NATS_PER, Floats
from leakgauge.parallel.workers import Workers
from leakgauge.results.digits import rounded

_GROUPS, _SINGLED_OUT, _DESCRIBED = 8, 5, 4
_ERRORS, _LEAST_SHARE = 2.0, 0.05
"""A column is named for more than so many standard errors, and this share of the estimate."""


@dataclass(frozen=True, eq=False)
class Traced:
    """In the `unit`, by column or group. `together` fits again, to several of those."""

    shown: dict[str, Share]
    hidden: dict[str, Share]
    estimate: float
    unit: str
    columns: int
    together: Callable[[list[str]], Share]

    def stderr(self) -> dict[str, float]:
        fields = {"shown_alone": self.shown, "hidden_alone": self.hidden}
        return {f"{f}.{key}": s.error for f, shares in fields.items() for key, s in shares.items()}

    def warnings(self, has_leak: bool) -> Iterator[str]:
        if has_leak and self.columns > 1:
            yield " ".join(self._findings())
        if len(self.shown) < self.columns:
            yield (
                f"To save time, shown_alone and hidden_alone take the {self.columns:,} observed "
                f"columns in {len(self.shown)} groups: FIRST:LAST stands for all from one to the "
                f"other. To look inside a group, name its columns with {option('observed')}."
            )

    def _findings(self) -> Iterator[str]:
        keys = [k for k in self.shown if self._shows(self.shown[k]) or self._lacks(self.hidden[k])]
        if not keys:
            yield "The leak could not be traced: no column measurably shows it alone or adds to it."
            return
        keys.sort(key=lambda key: (self.hidden[key].value - self.shown[key].value, key))
        named = f"column{'s' * (len(keys) > 1 or ':' in keys[0])} {listed(keys)}"
        if self._lacks(together := self.together(keys)):
            yield f"Only part of the leak, {self._told(together)}, could be traced, to {named}."
        else:
            yield f"The leak is in {named}."
        yield from map(self._finding, keys[:_DESCRIBED])
        if keys[_DESCRIBED:]:
            yield "shown_alone and hidden_alone have the figures for all."
        if self._counts(together.value - self.estimate, together.gap_error):
            yield (
                f"Without the other columns, which hinder the models, the estimate is larger: "
                f"{self._told(together)}. Leave them out with {option('observed')}."
            )

    def _finding(self, key: str) -> str:
        alone, left = self._told(self.shown[key]), self._told(self.hidden[key])
        if not self._shows(self.shown[key]):
            return f"{listed([key])} leaks together with others, and hiding it leaves {left}."
        if not self._lacks(self.hidden[key]):
            return f"Alone, {listed([key])} shows {alone}, but hiding it still leaves {left}."
        return f"Alone, {listed([key])} shows {alone}, and hiding it leaves {left}."

    def _counts(self, amount: float, error: float) -> bool:
        return amount > max(_ERRORS * error, _LEAST_SHARE * self.estimate)

    def _shows(self, share: Share) -> bool:
        return self._counts(share.value, share.error)

    def _lacks(self, share: Share) -> bool:
        return self._counts(self.estimate - share.value, share.gap_error)

    def _told(self, share: Share) -> str:
        if share.value <= _ERRORS * share.error:
            return "nothing measurable"
        return f"{rounded(share.value, share.error)} {self.unit}"


def by_column(
    parts: Parts, names: list[str], places: list[int], estimate: float, unit: str, workers: Workers
) -> Traced:
    """`places` gives each named column's place among those of `parts`."""
    is_grouped, nats, error = (
        len(names) > limits.TRACED_COLUMNS,
        NATS_PER[unit],
        mean_of(parts.whole)[1],
    )
    cuts = _cuts(parts.strengths()[places]) if is_grouped else range(len(names) + 1)
    spans = {_key(names, start, stop): (start, stop) for start, stop in pairwise(cuts)}
    alone = {key: frozenset(places[start:stop]) for key, (start, stop) in spans.items()}
    rest = {key: frozenset(places[:start] + places[stop:]) for key, (start, stop) in spans.items()}
    found = {frozenset(places): Share(estimate, error, 0.0), frozenset(): Share(0.0, 0.0, error)}

    def learnt(wanted: list[Part], folds: int) -> list[Share]:
        found.update(parts.learnt([part for part in wanted if part not in found], folds, workers))
        return [Share(*(number / nats for number in found[part])) for part in wanted]

    def together(keys: list[str]) -> Share:
        return learnt([frozenset(place for key in keys for place in alone[key])], 1)[0]

    shares = learnt([*alone.values(), *rest.values()], 1 if is_grouped else FOLDS)
    shown, hidden = (dict(zip(spans, shares[at:], strict=False)) for at in (0, len(spans)))
    return Traced(shown, hidden, estimate / nats, unit, len(names), together)


def _cuts(strengths: Floats) -> list[int]:
    """Where groups start and end: around the columns that stand out, then in the widest group."""
    strong = standouts(strengths, len(strengths))
    strong = strong[strengths[strong] > max(1, strengths.max() / 20)]
    if len(strong) <= _SINGLED_OUT:
        cuts = {0, len(strengths), *strong, *(strong + 1)}
    else:  # a stretch of a trace is cut out whole
        ordered = np.sort(strong)
        gaps = np.argsort(-np.diff(ordered), kind="stable")[: _SINGLED_OUT - 1]
        gaps = gaps[np.diff(ordered)[gaps] > 1 + len(strengths) / 50]
        cuts = {0, len(strengths), ordered[0], ordered[-1] + 1}
        cuts |= {*(ordered[gaps] + 1), *ordered[gaps + 1]}
    while len(cuts) <= _GROUPS:
        start, stop = max(pairwise(sorted(cuts)), key=lambda span: span[1] - span[0])
        cuts.add((start + stop) // 2)
    return sorted(map(int, cuts))


def _key(names: list[str], start: int, stop: int) -> str:
    key = names[start] if stop - start == 1 else f"{names[start]}:{names[stop - 1]}"
    while stop - start > 1 and key in names:
        key += "'"
    return key
