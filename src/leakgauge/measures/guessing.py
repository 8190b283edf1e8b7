"""How well the inspector guesses secrets whose values are listed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from leakgauge.inference import Atoms, Contribution, Mean, Posterior, Scored, Secret
from leakgauge.measures.decisions import Decisions
from leakgauge.model.scenario import BELIEF, TRUTH
from leakgauge.numerics import Floats, Values

_MISLED = 1e5
"""The true chance of a value over the inspector's, from which skipped values may outrank it."""


class Skill(IntEnum):
    """An estimate holds these for each aim in turn, over the aim's `scales`."""

    CHANCE = 0
    SQUARED_ERROR = 1
    GUESSES = 2
    GAIN = 3
    OVERLAP = 4
    """The mean of q(s | o). It is smooth, so nodes that settle it can tell a tie."""
    MISLED = 5
    """The chance of a value that may be misplaced, because others were skipped."""
    BELOW = 6
    """The chance that the truth is below the guess. Its step leads a quadrature to the readings for
    which a sharp truth is guessed, which may be too few for any node to meet."""


_ALLOWANCES = (1, 4, 2, 2, 1, np.inf, 4)
"""Each `Skill`'s. The root of the squared error then has that of the others."""


@dataclass(frozen=True, eq=False)
class Aim:
    """What the inspector tries to do with the secret at a `place`."""

    place: int
    values: Values
    """All that may be named, in order, with those that neither world allows."""
    within: float | None = None
    gains: Mapping[float | str, Floats] | None = None
    """For each value, that of each action."""
    scales: Floats = field(default_factory=lambda: np.ones(len(Skill)))
    """The tolerance is a share of these."""

    def scaled(self, secret: Secret, before: Floats) -> Self:
        """By how well the prior alone does, or by the least that a guess can be off."""
        sizes = np.ones(len(Skill))
        sizes[Skill.SQUARED_ERROR : Skill.GAIN] = before[Skill.SQUARED_ERROR : Skill.GAIN]
        if (numbers := secret.numbers) is not None and len(numbers) > 1:
            sizes[Skill.SQUARED_ERROR] += np.diff(numbers).min() ** 2
        sizes[Skill.GAIN] = np.abs([*self.gains.values()]).max() if self.gains else 1
        return replace(self, scales=np.where(sizes > 0, sizes, 1))


@dataclass(eq=False)
class Guessing(Mean):
    aims: Sequence[Aim]
    tie: float = 1e-10
    may_skip: bool = True

    needs_every_value = is_smooth = False
    jumps = True
    unsettled = slice(Skill.BELOW, None, len(Skill))

    def __post_init__(self) -> None:
        self.watched = np.delete(np.arange(len(Skill) * len(self.aims)), self.unsettled)

    def allowances(self, mean: Floats) -> Floats:
        return np.asarray(np.fmax(np.abs(mean), 1) * np.resize(_ALLOWANCES, len(mean)))

    def contribution(self, scored: Scored) -> Contribution:
        judge, found = scored.again(), []
        for aim in self.aims:
            if judge is scored:
                p, q = scored.both(aim.place)
            else:  # or the noise that made a guess the best would also make it look right
                p, q = judge.atoms(aim.place, TRUTH), scored.atoms(aim.place, BELIEF)
            found.append(self._skills(aim, scored.secrets[aim.place], p, q))
        return Contribution(found[0].log_mass, np.vstack([each.values for each in found]))

    def before(self, secrets: Sequence[Secret]) -> Floats:
        """The numbers for a decision by the prior alone."""
        found = []
        for aim in self.aims:
            secret = secrets[aim.place]
            values, nothing = np.arange(secret.size), np.zeros((secret.size, 1))
            atoms = (Atoms(values, logs, nothing) for logs in secret.logs)
            found.append(self._skills(aim, secret, *atoms).values[:, 0])
        return np.hstack(found)

    def _skills(self, aim: Aim, secret: Secret, p: Atoms, q: Atoms) -> Contribution:
        assert not q.are_drawn, "a listed secret has an atom for each value"
        agree = p.log_likelihood is q.log_likelihood and np.array_equal(p.log_prior, q.log_prior)
        true = Posterior(p)
        decisions = Decisions(true, believed := true if agree else Posterior(q), self.tie)
        found = np.zeros((len(Skill), len(true.total)))
        if (numbers := secret.numbers) is not None:
            found[Skill.SQUARED_ERROR] = decisions.squared_error(numbers[q.values])
        if numbers is None or aim.within is None:
            found[[Skill.CHANCE, Skill.BELOW]] = decisions.chance()
        else:
            guesses = np.union1d(aim.values, numbers)
            chances = decisions.chance_within(aim.within, numbers[q.values], guesses)
            found[[Skill.CHANCE, Skill.BELOW]] = chances
        found[Skill.GUESSES] = decisions.guesses(max(secret.size, len(aim.values)))
        if aim.gains:
            columns = [aim.gains[secret.values[value]] for value in q.values]
            found[Skill.GAIN] = decisions.gain(np.transpose(columns))
        found[Skill.OVERLAP] = true.mean(believed.weights) / believed.total
        if len(q.values) < secret.size and not agree:
            is_misled = true.weights > believed.weights * (_MISLED * true.total / believed.total)
            found[Skill.MISLED] = true.mean(is_misled.astype(float))
        found[:, np.isneginf(believed.log_evidence)] = np.nan
        return Contribution(true.log_evidence, found / aim.scales[:, None])
