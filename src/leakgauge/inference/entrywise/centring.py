"""Take out of a drawn pattern's scores the noise whose mean is known.

Given the true shared state, each score is a sum over independent components, and its mean is an
exact sum. That sum less its mean is taken away, which changes no mean. What is left comes from not
knowing the shared state, and does not grow with the number of entries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leakgauge.inference.backend import Effort
from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.held import Held
from leakgauge.inference.entrywise.lattice import lattice_sums
from leakgauge.inference.entrywise.listed import fixed
from leakgauge.inference.entrywise.side import Code, Side
from leakgauge.inference.entrywise.unlisted import UnlistedSecret
from leakgauge.inference.entrywise.views import Leaves
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Ints, logsumexp, sums_of_others


@dataclass(frozen=True, eq=False)
class Centre:
    """For one secret, and one plate that shows some of its leaves, by true shared states."""

    columns: tuple[Ints, Ints]
    """The like shared state in each world's side."""
    means: Floats
    """[worlds, 3, states, types] of a component's log P(s, o), log P(s) and log P(o)."""
    totals: Floats
    """The same, summed over the components."""


Centres = Mapping[tuple[int, Leaves], Centre]


def centres_of(
    secret: UnlistedSecret, shown: Mapping[tuple[int, Leaves], Sequence[Side]], effort: Effort
) -> Centres:
    """For those of these plates, which show one reading, whose means are finite and affordable."""
    found, like = {}, secret.compiled.shared[TRUTH].like_states(secret.compiled.shared[BELIEF])
    for (place, leaves), sides in shown.items():
        if (coding := secret.codings[place]) is None or any(side.is_settled for side in sides):
            continue
        own, first = np.unique(sides[TRUTH].of_shared, return_index=True)
        columns = own, sides[BELIEF].of_shared.take(like[first])
        sums = lattice_sums(partial(_terms, columns), sides, coding.codes, effort)
        if sums is not None and np.isfinite(sums).all():
            means = sums.T.reshape(len(Role), 3, len(own), -1)
            found[place, leaves] = Centre(
                columns, means, means @ secret.compiled.plates[place].counts
            )
    return found


def _terms(
    columns: tuple[Ints, Ints], sides: Sequence[Side], codes: Sequence[Code], readings: Floats
) -> Floats:
    scores = []
    for side, code, own in zip(sides, codes, columns, strict=True):
        joint = side.by_value([readings] * len(side.leaves), code)[..., own]
        scores += [joint, side.log_chances(code)[:, None][..., own], logsumexp(joint)]
    chances, is_possible = np.exp(scores[0]), scores[0] > -np.inf
    terms = [np.where(is_possible, chances * score, 0).sum(axis=0) for score in scores]
    mass = chances.sum(axis=0).mean(axis=-1, keepdims=True)
    return np.moveaxis(np.concatenate([mass, *terms], axis=-1), -1, 0)


def noise_of(
    centres: Centres,
    secret: UnlistedSecret,
    so_far: Filter,
    role: Role,
    codes: Sequence[Ints | None],
    states: Ints,
) -> Floats:
    """[3, swaps or 1, outcomes], for outcomes that were drawn in these true shared states."""
    noise, cases = np.zeros((3, 1, len(states))), np.arange(len(states))

    def of_plate(place: int, held: Held, is_summed: bool) -> Floats:
        """[3, components or 1, outcomes]"""
        if (centre := centres.get((place, tuple(held.leaves)))) is None:
            return np.zeros((3, 1, len(states)))
        own = secret.compiled.plates[place].sides[TRUTH].of_shared.take(states)
        side, (code, values) = held.side, fixed(secret.codings, codes, role)[place] or (None, None)
        if is_summed:
            totals = held.by_shared(code, values), side.total((), code, values), held.by_shared()
            scores, means = [x[:, None] for x in totals], centre.totals[role][..., None]
        else:
            asked = (held.reading, code, values), ((), code, values), (held.reading, None, None)
            scores, means = [side.evidence(*x) for x in asked], centre.means[role][..., side.types]
        picked = [x[cases % len(x), :, centre.columns[role][own]] for x in scores]
        return np.asarray(np.broadcast_arrays(*picked) - means[:, own]).swapaxes(1, 2)

    for place, held in enumerate(so_far.held):
        if isinstance(held, Held):
            noise = noise + of_plate(place, held, True)
            continue
        usual, other = (of_plate(place, each, False) for each in (held.usual, held.other))
        noise = noise + sums_of_others(usual.swapaxes(0, 1)).swapaxes(0, 1) + other
    return noise
