"""Which observed columns carry the leak: each one shown alone, and hidden alone."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leakgauge.caller import option
from leakgauge.errors import listed
from leakgauge.learners.folds import FOLDS, mean_of
from leakgauge.learners.parts import Parts, Share
from leakgauge.learners.screening import standouts
from leakgauge.numerics import NATS_PER, Floats
from leakgauge.parallel.workers import Workers
from leakgauge.results.digits import rounded

TRACED_COLUMNS = 12
"""More are taken in this many groups, or fewer."""
_GROUPS, _SINGLED_OUT = 8, 5
_ERRORS, _LEAST_SHARE = 2.0, 0.05
"""A column is named for more than so many standard errors, and this share of the estimate."""


class Traced(NamedTuple):
    """The fields for the row. The `findings` are for when there is a leak."""

    shown_alone: dict[str, float]
    hidden_alone: dict[str, float]
    stderr: dict[str, float]
    findings: list[str]
    warnings: list[str]


def by_column(
    parts: Parts, names: list[str], places: list[int], estimate: float, unit: str, workers: Workers
) -> Traced:
    """`places` gives each named column's place among those of `parts`."""
    is_grouped, nats = len(names) > TRACED_COLUMNS, NATS_PER[unit]
    cuts = _cuts(parts.strengths()[places]) if is_grouped else range(len(names) + 1)
    groups = {_key(names, start, stop): (start, stop) for start, stop in pairwise(cuts)}
    alone = {key: frozenset(places[start:stop]) for key, (start, stop) in groups.items()}
    rest = {key: frozenset(places[:start] + places[stop:]) for key, (start, stop) in groups.items()}
    found = parts.learnt([*alone.values(), *rest.values()], 1 if is_grouped else FOLDS, workers)
    error = mean_of(parts.whole)[1]
    found |= {frozenset(places): Share(estimate, error, 0), frozenset(): Share(0.0, 0.0, error)}
    shown, hidden = (
        {key: Share(*(number / nats for number in found[part])) for key, part in sets.items()}
        for sets in (alone, rest)
    )
    return Traced(
        {key: share.value for key, share in shown.items()},
        {key: share.value for key, share in hidden.items()},
        {f"shown_alone.{key}": share.error for key, share in shown.items()}
        | {f"hidden_alone.{key}": share.error for key, share in hidden.items()},
        [" ".join(_findings(shown, hidden, estimate / nats, unit))] if names[1:] else [],
        [
            f"To save time, shown_alone and hidden_alone take the {len(names):,} observed columns "
            f"in {len(groups)} groups: FIRST:LAST stands for all from one to the other. To look "
            f"inside a group, name its columns with {option('observed')}."
        ]
        if is_grouped
        else [],
    )


def _cuts(strengths: Floats) -> list[int]:
    """Where groups start and end: around the columns that stand out, then in the widest group."""
    strong = standouts(strengths, len(strengths))
    strong = strong[strengths[strong] > max(1, strengths.max() / 20)]
    if len(strong) <= _SINGLED_OUT:
        cuts = {0, len(strengths), *strong, *(strong + 1)}
    else:  # a stretch of a trace is cut out whole
        ordered = np.sort(strong)
        gaps = np.argsort(-np.diff(ordered), kind="stable")[: _SINGLED_OUT - 1]
        gaps = gaps[np.diff(ordered)[gaps] > 1]
        cuts = {0, len(strengths), ordered[0], ordered[-1] + 1}
        cuts |= {*(ordered[gaps] + 1), *ordered[gaps + 1]}
    while len(cuts) <= _GROUPS:
        # Halve what holds the most that stand out, or else the most columns.
        spans = [span for span in pairwise(sorted(cuts)) if span[1] - span[0] > 1]
        start, stop = max(spans, key=lambda s: (np.isin(strong, range(*s)).sum(), s[1] - s[0]))
        cuts.add((start + stop) // 2)
    return sorted(map(int, cuts))


def _key(names: list[str], start: int, stop: int) -> str:
    key = names[start] if stop - start == 1 else f"{names[start]}:{names[stop - 1]}"
    while stop - start > 1 and key in names:
        key += "'"
    return key


def _findings(
    shown: dict[str, Share], hidden: dict[str, Share], estimate: float, unit: str
) -> Iterator[str]:
    def counts(amount: float, error: float) -> bool:
        return amount > max(_ERRORS * error, _LEAST_SHARE * estimate)

    def told(share: Share) -> str:
        return rounded(share.value, share.error)

    tells = {key for key, share in shown.items() if counts(share.value, share.error)}
    adds = {k for k, share in hidden.items() if counts(estimate - share.value, share.gap_error)}
    keys = sorted(tells | adds, key=lambda key: (hidden[key].value - shown[key].value, key))
    if not keys:
        yield "The leak could not be traced: no column measurably shows it alone, or adds to it."
        return
    yield f"The leak is in {'columns' if keys[1:] or ':' in keys[0] else 'column'} {listed(keys)}."
    for key in keys:
        alone = f"{told(shown[key])} {unit}" if key in tells else "nothing measurable"
        left = told(hidden[key]) if counts(*hidden[key][:2]) else "nothing measurable"
        rest = f"hiding it leaves {left}" if key in adds else "it adds little to the others"
        joint = "and" if key in tells & adds else "but"
        yield f"Alone, {listed([key])} shows {alone}, {joint} {rest}."
    if len(keys) < len(shown):
        yield "No other column measurably shows or adds to it."
