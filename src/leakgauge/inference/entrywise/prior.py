"""The entropies of an unlisted pattern before any reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.drawing import Drawing
from leakgauge.inference.entrywise.listed import Codings, codes_in, fixed
from leakgauge.inference.estimate import UNSEEN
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
        """Whether the prior rules out a true pattern, among some in which nothing is rare."""
        compiled, rng = self.compiled, probe()
        drawing = Drawing(compiled.shared[TRUTH], compiled.sides(TRUTH), depth=0.0)
        lasting = drawing.lasting(rng, int(np.clip(_TERMS / 4 / self.terms, 16, 4096)))
        return bool(
            self.log_chance(self._codes(drawing, rng, lasting, TRUTH), BELIEF).min() == -np.inf
        )

    def prior(self) -> Prior:
        (true, other), weights = self._drawn(TRUTH, [TRUTH, BELIEF])
        (own,), own_weights = self._drawn(BELIEF, [BELIEF])
        gaps = (true - other - (mean := weights @ (true - other))) * weights
        error = np.hypot(
            np.linalg.norm(gaps[::2] - gaps[1::2]), UNSEEN * min(abs(mean), 1) / len(gaps)
        )
        return Prior(
            -float(weights @ true), -float(weights @ other), float(error), -float(own_weights @ own)
        )

    def _drawn(self, source: Role, roles: Sequence[Role]) -> tuple[Floats, Floats]:
        """Log chances [roles, draws] with less noise, and the draws' weights."""
        compiled, rng = self.compiled, probe()
        drawing = Drawing(compiled.shared[source], compiled.sides(source))
        chances = np.exp(logs := compiled.shared[source].log_lasting.ravel())
        possible = np.flatnonzero(logs > -np.inf)
        strata = Strata(chances, chances + 1 / len(possible), possible)
        wanted = min(8 * len(possible), 16 * _TERMS / self.terms)
        draws = 2 * int(np.clip(max(_TERMS / self.terms, wanted) / 2, 32, 2**16))
        found, weights = [], []
        for block in slices(draws, 8 * BLOCK // self.terms):
            lasting, own = strata.draw(rng, draws, block)
            codes = self._codes(drawing, rng, lasting, source)
            found.append(
                [self.log_chance(codes, r) - self._noise(codes, lasting, source, r) for r in roles]
            )
            weights.append(own)
        return finite_or_zero(np.hstack(found)), np.hstack(weights) / np.hstack(weights).sum()

    def _noise(
        self, codes: Sequence[Ints | None], lasting: Ints, source: Role, role: Role
    ) -> Floats:
        """The log chance given the shared state that was drawn, less its exact mean."""
        shared, noise = self.compiled.shared, np.zeros(len(lasting))
        states = lasting * shared[source].rows.shape[2]
        like = shared[source].like_states(shared[role])[states]
        for place, coding in self.plates:
            plate = self.compiled.plates[place]
            ours, theirs = (
                plate.sides[source].of_shared.take(states),
                plate.sides[role].of_shared.take(like),
            )
            pairs, index = np.unique([ours, theirs], axis=1, return_inverse=True)
            drawn, scored = (
                plate.sides[r].log_chances(coding.codes[r])[..., own]
                for r, own in zip((source, role), pairs, strict=True)
            )
            means = plate.counts @ np.where(drawn > -np.inf, np.exp(drawn) * scored, 0).sum(axis=0)
            totals = plate.sides[role].total((), coding.codes[role], codes[place])
            noise += finite_or_zero(totals[np.arange(len(lasting)), theirs] - means[index.ravel()])
        return noise
