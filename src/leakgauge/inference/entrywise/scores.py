"""Score a block of outcomes: from each world's filter to the atoms of the secrets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakgauge.inference.entrywise.belief import UnlistedPosterior
from leakgauge.inference.entrywise.centring import Centres, noise_of
from leakgauge.inference.entrywise.filter import Filter
from leakgauge.inference.entrywise.listed import ListedSecret, codes_in, fixed
from leakgauge.inference.entrywise.prior import cross_entropy
from leakgauge.inference.entrywise.sums import FLOOR
from leakgauge.inference.entrywise.unlisted import UnlistedSecret
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import Batch, PatternPosterior, Readings, Scored
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Ints, finite_or_zero, logsumexp

OwnSecret = ListedSecret | UnlistedSecret
_FEW_STEPS = 4


def atoms_of(log_prior: Floats, log_joint: Floats) -> Atoms:
    """From log P(s, o) [values, outcomes]."""
    prior = log_prior.reshape(len(log_prior), -1)
    likelihood = np.where(prior > -np.inf, log_joint - prior, -np.inf)
    return Atoms(np.arange(len(log_prior)), log_prior, likelihood)


@dataclass(eq=False)
class Scores(Scored):
    """Without `cells`, the true states that were drawn, every chance is found in logarithms."""

    secrets: Sequence[OwnSecret]
    filters: Mapping[Role, Filter]
    count: int
    cells: Sequence[Ints] = ()
    lasting: Ints | None = None
    averages: Callable[[], Readings] = dict
    first: Ints | None = None
    """The true shared states of the first measurement, for the `centres` of each secret."""
    centres: Mapping[int, Centres] = field(default_factory=dict)
    _codes: dict[int, list[Ints | None]] = field(default_factory=dict)

    def means(self) -> Readings:
        return self.averages()

    def atoms(self, place: int, role: Role) -> Atoms:
        if isinstance(secret := self.secrets[place], UnlistedSecret):
            return self._drawn(place, secret, role)
        logs = self._joint(secret, role)
        if self._is_quick(secret) and self.lasting is not None:
            actual = secret.actual(codes_in(secret.codings, self.cells, TRUTH), self.lasting)
            if _is_doubtful(logs)[actual, np.arange(self.count)].any():
                logs = self._joint(secret, role, in_logs=True)
        return atoms_of(secret.logs[role], logs)

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        if isinstance(secret := self.secrets[place], UnlistedSecret) or not self._is_quick(secret):
            return super().both(place)
        true, believed = (self._joint(secret, role) for role in Role)
        if (np.exp(true - logsumexp(true)) * _is_doubtful(believed)).sum(axis=0).max() > 1e-15:
            true, believed = (self._joint(secret, role, in_logs=True) for role in Role)
        return atoms_of(secret.logs[TRUTH], true), atoms_of(secret.logs[BELIEF], believed)

    def _is_quick(self, secret: ListedSecret) -> bool:
        return self.lasting is not None and len(secret.sums.steps) > _FEW_STEPS

    def _joint(self, secret: ListedSecret, role: Role, in_logs: bool = False) -> Floats:
        logs = secret.log_joint(self.filters[role], role, in_logs or not self._is_quick(secret))
        return np.broadcast_to(logs, (secret.size, max(logs.shape[1], self.count)))

    def _drawn(self, place: int, secret: UnlistedSecret, role: Role) -> Atoms:
        if place not in self._codes:
            self._codes[place] = codes_in(secret.codings, self.cells, TRUTH)
        so_far, codes = self.filters[role], self._codes[place]
        joint = logsumexp(so_far.joint(fixed(secret.codings, codes, role)), axis=-1)
        prior, evidence = secret.mixture.log_chance(codes, role), logsumexp(so_far.joint(), axis=-1)
        entropy = None
        if role == BELIEF and secret.has_entropy and joint.ndim == 1:
            logs = secret.components(so_far, role) or []
            entropy = cross_entropy(logs, logs)
        scores = np.array(np.broadcast_arrays(joint, prior, evidence)).reshape(3, -1, self.count)
        if (centres := self.centres.get(place)) and self.first is not None:
            scores -= noise_of(centres, secret, so_far, role, codes, self.first)
        joint, prior, evidence = scores.reshape(3, -1)
        values = np.zeros((1, len(joint)), int)
        return Atoms(values, prior[None], (joint - prior)[None], evidence, entropy)

    def pattern_posterior(self, place: int) -> PatternPosterior:
        secret = self.secrets[place]
        assert isinstance(secret, UnlistedSecret)
        return UnlistedPosterior(secret, self.filters[BELIEF])


def _is_doubtful(joint: Floats) -> Floats:
    """Where a chance may have been too small for plain numbers."""
    return np.asarray(joint - logsumexp(joint) < FLOOR + 100)


class EntryScores(Scores):
    """Its secrets are the entries of the one that it is given."""

    @cached_property
    def _batch(self) -> Batch:
        (secret,), atoms = self.secrets, []
        assert isinstance(secret, UnlistedSecret)
        for role in Role:
            so_far, prior = (
                self.filters[role],
                np.repeat(secret.pattern.logs[role].T, self.count, 1),
            )
            logs = secret.by_entry(so_far, role) + logsumexp(so_far.joint(), axis=-1)[:, None]
            logs = np.broadcast_to(logs, (len(logs), self.count, logs.shape[2]))
            atoms.append(atoms_of(prior, logs.swapaxes(1, 2).reshape(len(logs), -1)))
        entropy = -(np.exp(prior) * finite_or_zero(prior)).sum(axis=0)
        return Batch(atoms[TRUTH], atoms[BELIEF], entropy)

    def batches(self) -> Iterator[Batch]:
        yield self._batch


@dataclass(eq=False)
class BinScores(Scored):
    """One secret, in views of the outcomes that come in runs. `order` puts them in their own."""

    runs: Sequence[Scores]
    order: Ints

    def __post_init__(self) -> None:
        self.count, self.secrets = self.runs[0].count, self.runs[0].secrets

    def means(self) -> Readings:
        return self.runs[0].means()

    def atoms(self, place: int, role: Role) -> Atoms:
        found = [run.atoms(place, role) for run in self.runs]

        def joined(arrays: Sequence[Floats]) -> Floats:
            logs = np.hstack([np.atleast_2d(x) for x in arrays])
            return logs.reshape(len(logs), -1, self.count)[:, self.order].reshape(len(logs), -1)

        first, likelihood = found[0], joined([atoms.log_likelihood for atoms in found])
        if not first.are_drawn:
            return Atoms(first.values, first.log_prior, likelihood)
        evidence = joined([x.log_evidence for x in found if x.log_evidence is not None])[0]
        prior = joined([atoms.log_prior for atoms in found])
        return Atoms(np.zeros(prior.shape, int), prior, likelihood, evidence)
