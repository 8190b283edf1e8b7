"""A secret with too many values to list, learnt as a point in space.

A learner gives q(o | s), and Bayes' rule over the secrets of other rows turns that into k. No
density of the secret is needed, so ties, labels and dependent columns are nothing special.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from leakgauge import limits
from leakgauge.learners.features import Features
from leakgauge.learners.folds import Choice, Marks, checks_of
from leakgauge.learners.mixture import Mixture
from leakgauge.learners.screening import whitened
from leakgauge.learners.summaries import (
    DIMENSIONS,
    SUMMARIES,
    UNCHANGED,
    Summary,
    Training,
    summaries_for,
)
from leakgauge.numerics import Floats, Ints, Mask, Values, is_text

_FEWEST_RIVALS, _RIVALS_PER_VALUE = 384, 200
_ATOM = 0.04
"""A value with this share of the rows gets a coordinate of its own."""
_SIZES = (1, 2, 4, 8, 16, 32, 64)
_CHECKED_ROWS, _CHOOSING_ROWS, _FITTED_ROWS = 3000, 15_000, 40_000


class _Variant(NamedTuple):
    components: int
    gain: float
    """On the rows that chose it. A large one calls for many rivals."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`points` is [rows, coordinates]; `squares` holds those of the Normal scores among them."""

    points: Floats
    squares: Floats

    @staticmethod
    def of(columns: list[Values]) -> "Coordinates":
        scores, flags = [], []
        for column in columns:
            _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            common = np.argsort(-counts, kind="stable")[: limits.OBSERVED_LABELS]
            if not is_text(column):
                common = common[counts[common] >= max(_ATOM * len(column), 3)]
            if len(common) < len(counts) and not is_text(column):
                scores.append(ndtri((np.cumsum(counts) - counts / 2) / len(column))[codes])
            flags += [codes == value for value in common[: len(counts) - 1]]
        points = np.array([*scores, *flags], float).T
        points = (points - points.mean(axis=0)) / points.std(axis=0)
        return Coordinates(points, points[:, : min(len(scores), DIMENSIONS)] ** 2)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Coordinates":
        return Coordinates(self.points[rows], self.squares[rows])

    def targets(self) -> Floats:
        return np.hstack([self.points, self.squares])

    def learners(self, x: Features, is_quick: bool = False) -> list[str]:
        return summaries_for(x.ranks.shape[1])

    def choose(self, x: Features, learners: Sequence[str]) -> Choice:
        """The best on a quarter of the rows, less one standard error, if it beats the prior."""
        x, secrets = x[:_CHOOSING_ROWS], self[:_CHOOSING_ROWS]
        checks = checks_of(len(x), _CHECKED_ROWS)
        trainings = [Training(x[~check], secrets[~check].targets()) for check in checks]
        if not all(training.aims.size for training in trainings):
            return Choice()
        trials = []
        for name in learners:
            turns = [
                _Pairs.of(SUMMARIES[name](training), secrets[~check], x[check], secrets[check])
                for training, check in zip(trainings, checks, strict=True)
            ]
            trials.append(_Trial(name, turns))
        for trial in trials:
            trial.grow(2)
        leader = max(trials, key=lambda trial: trial.merit)
        for trial in trials:
            if trial is leader or trial.name in UNCHANGED:
                trial.grow(len(_SIZES))
        return max(trials, key=lambda trial: trial.merit).best

    def score(self, choice: Choice, x: Features, held: Features, truths: "Coordinates") -> Marks:
        if not isinstance(choice.variant, _Variant):
            return Marks(np.zeros(len(held)), np.zeros(len(held)))
        known = self[:_FITTED_ROWS]
        summary = SUMMARIES[choice.learner](Training(x[:_FITTED_ROWS], known.targets()))
        wanted = _RIVALS_PER_VALUE * math.exp(choice.variant.gain)
        rivals = int(np.clip(wanted, _FEWEST_RIVALS, limits.RIVALS))
        ratios = _Pairs.of(summary, known, held, truths).ratios(choice.variant.components, rivals)
        return Marks(*np.log((1 - choice.caution) * ratios + choice.caution))


def ceiling(rows: int) -> float:
    """The nats that no estimate from so many rows can pass."""
    return math.log(min(rows, limits.RIVALS))


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Secrets beside their summaries, to fit and to score. The first `width` are the secret's."""

    known: Floats
    held: Floats
    width: int

    @staticmethod
    def of(summary: Summary, known: Coordinates, x: Features, truths: Coordinates) -> "_Pairs":
        centre, spread = summary.seen.mean(axis=0), np.maximum(summary.seen.std(axis=0), 1e-6)
        seen, held = ((part - centre) / spread for part in (summary.seen, summary.of(x)))
        view = _view(known.points, seen)
        return _Pairs(
            np.hstack([known.points @ view, seen]),
            np.hstack([truths.points @ view, held]),
            view.shape[1],
        )

    def ratios(self, components: int, rivals: int) -> Floats:
        """[2, held rows]: the true secret's likelihood over the mean among so many rivals.

        The second keeps to rivals that were held out too. That is InfoNCE: whatever the learner,
        the mean of its log is at most the leak.
        """
        mixture, found = Mixture.fitted(self.known, components), []
        for block in np.array_split(self.held, math.ceil(len(self.held) / rivals)):
            spare = self.known[: rivals - len(block)]
            secrets = np.vstack([block, spare])[:, : self.width]
            own, beside, others = mixture.likelihoods(block[:, self.width :], secrets)
            found.append([own * len(secrets) / (beside + others), own * len(block) / beside])
        return np.hstack(found)


def _view(points: Floats, summary: Floats) -> Floats:
    """The map to all of a secret's coordinates or, of many, to those that move the summary most."""
    if points.shape[1] <= DIMENSIONS:
        return np.eye(points.shape[1])
    whitening = whitened(points)
    cross = ((points - points.mean(axis=0)) @ whitening).T @ np.hstack([summary, summary**2])
    directions, sizes, _ = np.linalg.svd(cross, full_matrices=False)
    beyond_luck = sizes**2 > 4 * len(points) * sum(cross.shape)
    return np.asarray(whitening @ directions[:, : np.clip(beyond_luck.sum(), 1, DIMENSIONS)])


class _Trial:
    """One summary, with ever more components until they twice fail to help."""

    def __init__(self, name: str, turns: list[_Pairs]) -> None:
        self.name, self.best, self.merit = name, Choice(), 0.0
        self._steps = self._tried(turns)

    def grow(self, steps: int) -> None:
        for _ in zip(range(steps), self._steps, strict=False):
            pass

    def _tried(self, turns: list[_Pairs]) -> Iterator[None]:
        count, failures = sum(len(turn.held) for turn in turns), -1
        cautions = np.geomspace(0.5 / count, 0.9, 12)[:, None]
        rows, width = turns[0].known.shape
        for size in _SIZES:
            if failures >= 2 or (size > 1 and size * width * (width + 3) > rows):
                return
            ratios = np.hstack([turn.ratios(size, _FEWEST_RIVALS)[0] for turn in turns])
            gains = np.log((1 - cautions) * ratios + cautions)
            merits = gains.mean(axis=1) - gains.std(axis=1) / math.sqrt(count)
            failures += 1
            # A larger mixture must win by more than its luck among so many tries.
            if (merit := merits.max() - 2 * math.log2(size) / count) > self.merit:
                variant, caution = _Variant(size, merits.max()), cautions[merits.argmax(), 0]
                self.best = Choice(self.name, variant, caution=float(caution))
                self.merit, failures = merit, 0
            yield
