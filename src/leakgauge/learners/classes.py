"""A secret with a list of values, learnt by the best of some classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.learners.candidates import LEARNERS
from leakgauge.learners.features import Features
from leakgauge.learners.folds import Choice, Marks, checks_of
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, slices

_SHARPNESS = (0.12, 0.25, 0.45, 0.7, 0.85, 1.0, 1.2, 1.6, 2.5)
_COMMON = 16
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Classes:
    """Each row's value, numbered from 0 to below `size`."""

    values: Ints
    size: int

    def __getitem__(self, rows: Mask | slice) -> "Classes":
        return Classes(self.values[rows], self.size)

    def targets(self) -> Floats:
        common = np.argsort(-np.bincount(self.values), kind="stable")[:-1][:_COMMON]
        return np.column_stack([self.values[:, None] == common, self.values]).astype(float)

    def learners(self, x: Features, is_quick: bool = False) -> list[str]:
        """Trees take most of the time, and on one column add little."""
        is_plain = is_quick and x.sources.min() == x.sources.max()
        return [name for name in LEARNERS if name != "trees" or not is_plain]

    def choose(self, x: Features, learners: Sequence[str]) -> Choice:
        return _choose(x, self.values, self.size, learners)

    def score(self, choice: Choice, x: Features, held: Features, truths: "Classes") -> Marks:
        return Marks(*_score(choice, x, self.values, self.size, held, truths.values))


def _prior(secrets: Ints, size: int) -> Floats:
    return (np.bincount(secrets, minlength=size) + 0.5) / (len(secrets) + size / 2)


def _sharpened(scores: Floats, prior: Floats, sharpness: float) -> Floats:
    logs = np.log(prior) + sharpness * (scores - np.log(prior))
    chances: Floats = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _choose(x: Features, secrets: Ints, size: int, learners: Sequence[str]) -> Choice:
    """The best on a quarter of the rows, less one standard error, if it beats the prior."""
    checks = checks_of(len(x), max(2000, 32 * BLOCK // size))
    count = int(np.sum(checks))
    truths, rows = secrets[:count], np.arange(count)
    prior = _prior(secrets if len(checks) > 1 else secrets[count:], size)
    cautions = np.geomspace(0.5 / count, 0.9, 12)[:, None]
    best, best_merit = Choice(), 0.0

    def merits(scores: Floats, sharpness: float) -> Floats:
        ratio = _sharpened(scores, prior, sharpness)[rows, truths] / prior[truths]
        gains = np.log((1 - cautions) * ratio + cautions)
        return np.asarray(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(count))

    for name in learners:
        turns = [LEARNERS[name](x[~check], secrets[~check], prior)(x[check]) for check in checks]
        variants = {
            variant: np.vstack([turn[variant] for turn in turns])
            for variant in turns[0]
            if all(variant in turn for turn in turns)
        }
        rough = {v: max(merits(s, 0.45).max(), merits(s, 1.0).max()) for v, s in variants.items()}
        for variant in sorted(rough, key=rough.__getitem__)[-2:]:
            for sharpness in _SHARPNESS:
                if (found := merits(variants[variant], sharpness)).max() > best_merit + 1e-9:
                    best_merit = found.max()
                    best = Choice(name, variant, sharpness, float(cautions[found.argmax(), 0]))
    return best


def _score(
    choice: Choice, x: Features, secrets: Ints, size: int, held: Features, truths: Ints
) -> Floats:
    prior = _prior(secrets, size)
    frequencies = np.bincount(truths, minlength=size) / len(truths)
    predict = LEARNERS[choice.learner](x, secrets, prior) if choice.learner in LEARNERS else None
    found = np.zeros((5, len(truths)))
    for part in slices(len(truths), min(4096, 4 * BLOCK // size)):
        ratios = np.ones((part.stop - part.start, size))
        if predict and (scores := predict(held[part]).get(choice.variant)) is not None:
            chances = _sharpened(scores, prior, choice.sharpness)
            ratios = (1 - choice.caution) * chances / prior + choice.caution
        learning = np.log(ratios[np.arange(len(ratios)), truths[part]])
        # Scaled to the held-out frequencies (InfoNCE), a wrong fitted prior cannot pass for a leak.
        bounded = learning - np.log(ratios @ frequencies / frequencies.sum())
        after, before = ratios * prior, np.broadcast_to(prior, ratios.shape)
        found[:3, part] = learning, bounded, after.argmax(axis=1) != truths[part]
        found[3:, part] = _tries(after, truths[part]), _tries(before, truths[part])
    return found


def _tries(chances: Floats, truths: Ints) -> Floats:
    """Up to and including the right one, the likeliest first and equal ones in random order."""
    own = chances[np.arange(len(chances)), truths][:, None]
    ahead, level = chances > own * (1 + _TIE), chances >= own * (1 - _TIE)
    return np.asarray((ahead.sum(axis=1) + level.sum(axis=1) + 1) / 2)
