"""The entropies of an unlisted pattern before any reading."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.drawing import Drawing
from leakgauge.inference.entrywise.listed import Codings, codes_in, fixed
from leakgauge.inference.entrywise.plate import Plate
from leakgauge.inference.entrywise.tilt import Tilt
from leakgauge.inference.estimate import MONTE_CARLO, UNSEEN, Estimate
from leakgauge.inference.mean import Contribution, Tally
from leakgauge.inference.measure import Weights
from leakgauge.inference.strata import Strata
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, finite_or_zero, logsumexp, slices
from leakgauge.parallel.streams import probe

_TERMS = 2e7


class Prior(NamedTuple):
    """The true means of -log p(s) and -log q(s), the error of their gap, and the entropy of q."""

    true_entropy: float
    surprise: float
    error: float
    entropy: float


class _Paired(NamedTuple):
    """A plate in some shared states of the world that is drawn, and the like ones of another."""

    plate: Plate
    theirs: Ints
    pair: Ints
    """Each state's place among the pairs of states that differ."""
    drawn: Floats
    scored: Floats
    """Log chances [values, types, pairs], as are those that are `drawn`."""


def cross_entropy(first: Sequence[Floats], second: Sequence[Floats]) -> Floats:
    """For each outcome, over independent components; without what the second rules out."""
    pairs = zip(first, second, strict=True)
    return -sum(((np.exp(p) * finite_or_zero(q)).sum(axis=(0, 2)) for p, q in pairs), np.zeros(1))


@dataclass
class Mixture:
    """A pattern whose components are independent only given what they share."""

    compiled: Compiled
    codings: Codings

    def __post_init__(self) -> None:
        self.plates = [(n, coding) for n, coding in enumerate(self.codings) if coding]
        components = sum(len(self.compiled.plates[n].types) for n, _ in self.plates)
        self.terms = components * (16 + max(x.log_item.size for x in self.compiled.shared))

    def log_chance(self, codes: Sequence[Ints | None], role: Role) -> Floats:
        joint = self.compiled.priors[role].joint(fixed(self.codings, codes, role))
        return logsumexp(joint, axis=-1)

    def _codes(self, drawing: Drawing, rng: Rng, lasting: Ints, role: Role) -> list[Ints | None]:
        items = drawing.items(rng, drawing.classes(rng, lasting), lasting)
        return codes_in(self.codings, drawing.cells(items, lasting), role)

    def has_ruled_out(self) -> bool:
        """Whether the prior rules out a true pattern, among typical and evenly drawn ones."""
        compiled, rng = self.compiled, probe()
        drawing = Drawing(compiled.shared[TRUTH], compiled.sides(TRUTH), depth=0.0)
        lasting = drawing.lasting(rng, int(np.clip(_TERMS / 4 / self.terms, 16, 4096)))
        least = self.log_chance(self._codes(drawing, rng, lasting, TRUTH), BELIEF).min()
        return bool(least == -np.inf or not np.isfinite(self._true.mean).all())

    @cached_property
    def _true(self) -> Estimate:
        """The true patterns' mean log chance in the truth and in the prior, and the gap."""
        return self._drawn(TRUTH, np.array([[1.0, 0], [0, 1], [1, -1]]))

    def prior(self) -> Prior:
        true, other, _ = map(float, self._true.mean)
        (own,) = map(float, self._drawn(BELIEF, np.array([[0, 1.0]])).mean)
        return Prior(-true, -other, float(self._true.stderr[-1]), -own)

    def _drawn(self, source: Role, factors: Floats) -> Estimate:
        """Means of the worlds' log chances, each combined by a row of `factors`."""
        compiled, rng = self.compiled, probe()
        roles = [role for role in Role if factors[:, role].any()]
        drawing = Drawing(compiled.shared[source], compiled.sides(source))
        chances = np.exp(logs := compiled.shared[source].log_lasting.ravel())
        possible = np.flatnonzero(logs > -np.inf)
        strata = Strata(chances, proposal := chances + 1 / len(possible), possible)
        wanted = min(8 * len(possible), 16 * _TERMS / self.terms)
        draws = 2 * int(np.clip(max(_TERMS / self.terms, wanted) / 2, 32, 2**16))
        self._codes(drawing.tilted(counting := Tilt(rng, 1, 0)), rng, possible[:1], source)
        found, states, weights = [], [], []
        for block in slices(draws, 8 * BLOCK // self.terms):
            lasting, of_strata = strata.draw(rng, draws, block)
            tilt = Tilt(rng, len(lasting), counting.met)
            codes = self._codes(drawing.tilted(tilt), rng, lasting, source)
            found.append(
                [self.log_chance(codes, r) - self._noise(codes, lasting, source, r) for r in roles]
            )
            states.append(lasting)
            weights.append([of_strata, tilt.weights])
        of_strata, of_tilts = np.hstack(weights)
        values = Contribution(np.zeros(draws), factors[:, roles] @ np.hstack(found))
        tally = Tally.of(values, of_strata, Weights(np.hstack(states), of_strata, of_tilts, 1))
        estimate = Estimate(tally.mean, tally.covariance(), MONTE_CARLO)
        if source != TRUTH:
            return estimate
        unmet = self._unmet(possible, chances, draws * proposal / 2, counting.rarity or np.inf)
        return estimate.widened(unmet).widened(UNSEEN * min(abs(tally.mean[-1]), 1) / draws)

    def _unmet(self, lasting: Ints, chances: Floats, draws: Floats, rarity: float) -> float:
        """The part of the inaccuracy in values that each true state's draws may not have met."""
        squares = 0.0
        for plate, _, index, true, believed in self._paired(lasting, TRUTH, BELIEF):
            chance, met = (np.bincount(index, x[lasting]) for x in (chances, draws))
            expected = plate.counts[:, None] * np.exp(true)
            parts = chance * expected * finite_or_zero(true - believed)
            squares += (parts**2 * np.exp(-met * (expected + 1 / rarity))).sum()
        return float(np.sqrt(squares))

    def _paired(self, lasting: Ints, source: Role, role: Role) -> Iterator[_Paired]:
        shared = self.compiled.shared
        states = lasting * shared[source].rows.shape[2]
        like = shared[source].like_states(shared[role])[states]
        for place, coding in self.plates:
            plate = self.compiled.plates[place]
            ours = plate.sides[source].of_shared.take(states)
            theirs = plate.sides[role].of_shared.take(like)
            pairs, index = np.unique([ours, theirs], axis=1, return_inverse=True)
            drawn, scored = (
                plate.sides[r].log_chances(coding.codes[r])[..., own]
                for r, own in zip((source, role), pairs, strict=True)
            )
            yield _Paired(plate, theirs, index.ravel(), drawn, scored)

    def _noise(
        self, codes: Sequence[Ints | None], lasting: Ints, source: Role, role: Role
    ) -> Floats:
        """The log chance given the shared state that was drawn, less its exact mean."""
        noise, paired = np.zeros(len(lasting)), self._paired(lasting, source, role)
        for (place, coding), (plate, theirs, index, drawn, scored) in zip(
            self.plates, paired, strict=True
        ):
            means = plate.counts @ np.where(drawn > -np.inf, np.exp(drawn) * scored, 0).sum(axis=0)
            totals = plate.sides[role].total((), coding.codes[role], codes[place])
            noise += finite_or_zero(totals[np.arange(len(lasting)), theirs] - means[index])
        return noise
