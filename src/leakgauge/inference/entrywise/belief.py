"""What the inspector believes of an unlisted pattern, after some readings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.listed import fixed
from leakgauge.inference.entrywise.prior import cross_entropy
from leakgauge.inference.entrywise.unlisted import UnlistedSecret, marginals
from leakgauge.inference.scored import PatternPosterior
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Ints, logsumexp


@dataclass
class UnlistedPosterior(PatternPosterior):
    secret: UnlistedSecret
    so_far: Filter

    def __post_init__(self) -> None:
        self.log_evidence = logsumexp(self.so_far.joint(), axis=-1)
        self._unknown = np.full(len(self.log_evidence), np.nan)

    @cached_property
    def _components(self) -> list[Floats] | None:
        return self.secret.components(self.so_far, BELIEF) if self.secret.has_entropy else None

    def chances(self) -> Floats:
        return np.exp(self.secret.by_entry(self.so_far, BELIEF)).transpose(1, 2, 0)

    def entropy(self) -> Floats:
        found = self._components
        return self._unknown if found is None else cross_entropy(found, found)

    def log_ratio(self, places: Ints) -> Floats:
        codes = self.secret.codes_at(places)
        is_known = np.all([(own >= 0).all(axis=1) for own in codes if own is not None], axis=0)
        codes = [None if own is None else np.maximum(own, 0) for own in codes]
        joint = logsumexp(self.so_far.joint(fixed(self.secret.codings, codes, BELIEF)), axis=-1)
        ratio = joint - self.log_evidence - self.secret.mixture.log_chance(codes, BELIEF)
        return np.where(is_known, ratio, np.nan)

    def mean_log_ratio(self) -> Floats:
        secret, priors = self.secret, self.secret.compiled.priors
        if (after := self._components) is None:
            return self._unknown
        codings = enumerate(secret.codings)
        true = [marginals(priors[TRUTH], place, x.codes[TRUTH]) for place, x in codings if x]
        before = secret.components(priors[BELIEF], BELIEF) or []
        pairs = zip(true, after, strict=True)
        refuted = np.any(
            [(np.isneginf(q) & (p > -np.inf)).any(axis=(0, 2)) for p, q in pairs], axis=0
        )
        return np.where(refuted, -np.inf, cross_entropy(true, before) - cross_entropy(true, after))
