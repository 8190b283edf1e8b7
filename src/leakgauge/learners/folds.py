"""Choose, calibrate and fit a learner inside the training rows, then score the held-out ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from leakgauge.learners.features import Features
from leakgauge.numerics import Floats, Mask

FOLDS = 5
PRIOR_ALONE = "prior alone"
SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
"""The parts of the training rows on which the learning curve is measured."""
OVERLAP = math.sqrt(2)
"""Each of two rows trains the learner that scores the other, which can double the variance."""
_FEW_ROWS = 200


class Choice(NamedTuple):
    """q(s | o) = (1 - caution) * the learner's answer, sharpened + caution * the prior."""

    learner: str = PRIOR_ALONE
    variant: object = None
    sharpness: float = 1.0
    caution: float = 1.0


class Marks(NamedTuple):
    """For each held-out row: k, k made safe for a bound, and how guessing went, if it can."""

    learning: Floats
    bounded: Floats
    wrong: Floats | None = None
    tries: Floats | None = None
    tries_before: Floats | None = None


class Secrets(Protocol):
    """The secrets of some rows, with the learners that suit their kind."""

    def __getitem__(self, rows: Mask | slice) -> Self: ...

    def targets(self) -> Floats:
        """Some functions of the secret [rows, targets], which a column that leaks would move."""

    def learners(self, x: Features, is_quick: bool = False) -> list[str]:
        """Those that are worth trying on these features."""

    def choose(self, x: Features, learners: Sequence[str]) -> Choice: ...

    def score(self, choice: Choice, x: Features, held: Features, truths: Self) -> Marks:
        """Fitted to `x` and these secrets."""


class HeldOut(NamedTuple):
    """`curve` has each row's k at each of the `SHARES`."""

    learner: str
    curve: Floats
    marks: Marks


def mean_of(values: Floats) -> tuple[float, float]:
    """Over held-out rows, with its standard error."""
    return float(values.mean()), float(OVERLAP * values.std() / math.sqrt(len(values)))


def checks_of(rows: int, most: int) -> list[Mask]:
    """The rows on which learners compete: the first quarter, up to `most`.

    A quarter of few rows would choose by luck, so there each quarter has its turn.
    """
    quarters = np.arange(rows) // min(rows // 4, most)
    return [quarters == turn for turn in range(4 if rows < _FEW_ROWS else 1)]


def is_held(rows: int, fold: int) -> Mask:
    return np.asarray(np.arange(rows) % FOLDS == fold)


class Fold:
    """The rows must be in random order."""

    def __init__(self, x: Features, secrets: Secrets, fold: int) -> None:
        out = is_held(len(x), fold)
        self.train, self.known = x[~out], secrets[~out]
        self.held, self.truths = x[out], secrets[out]

    def marked(self, learners: Sequence[str], rows: int | None = None) -> tuple[str, Marks]:
        """The best of the learners on the first training rows, and how it does on the held."""
        train, known = self.train[:rows], self.known[:rows]
        choice = known.choose(train, learners)
        return choice.learner, known.score(choice, train, self.held, self.truths)


def held_out(x: Features, secrets: Secrets, number: int) -> HeldOut:
    fold = Fold(x, secrets, number)
    learner, marks = fold.marked(secrets.learners(x))
    curve = np.zeros((len(SHARES), len(fold.held)))
    curve[-1] = marks.learning
    for place, share in enumerate(SHARES[:-1]):
        if learner != PRIOR_ALONE and (rows := round(share * len(fold.train))) >= 16:
            curve[place] = fold.marked([learner], rows)[1].learning
    return HeldOut(learner, curve, marks)
