"""Choose, calibrate and fit a learner inside the training rows, then score the held-out ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leakgauge.learners.candidates import LEARNERS
from leakgauge.learners.features import Features
from leakgauge.numerics import BLOCK, Floats, Ints, slices

FOLDS = 5
PRIOR_ALONE = "prior alone"
SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
"""The parts of the training rows on which the learning curve is measured."""
_FEW_ROWS = 200
_SHARPNESS = (0.12, 0.25, 0.45, 0.7, 0.85, 1.0, 1.2, 1.6, 2.5)


class Choice(NamedTuple):
    """q(s | o) = (1 - caution) * the learner's answer, sharpened + caution * the prior."""

    learner: str = PRIOR_ALONE
    variant: object = None
    sharpness: float = 1.0
    caution: float = 1.0


class HeldOut(NamedTuple):
    """For each row: k at each of the `SHARES`, k made safe for a bound, and a wrong guess."""

    learner: str
    learning: Floats
    bounded: Floats
    wrong: Floats


def _prior(secrets: Ints, size: int) -> Floats:
    return (np.bincount(secrets, minlength=size) + 0.5) / (len(secrets) + size / 2)


def _sharpened(scores: Floats, prior: Floats, sharpness: float) -> Floats:
    logs = np.log(prior) + sharpness * (scores - np.log(prior))
    chances: Floats = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _choose(x: Features, secrets: Ints, size: int, learners: Sequence[str]) -> Choice:
    """The best on a quarter of the rows, less one standard error, if it beats the prior.

    A quarter of few rows would choose by luck, so there each quarter has its turn.
    """
    quarter = min(len(x) // 4, max(2000, 32 * BLOCK // size))
    count = quarter * (4 if len(x) < _FEW_ROWS else 1)
    checks = [np.arange(len(x)) // quarter == turn for turn in range(count // quarter)]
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
    found = np.zeros((3, len(truths)))
    for part in slices(len(truths), min(4096, 4 * BLOCK // size)):
        ratios = np.ones((part.stop - part.start, size))
        if predict and (scores := predict(held[part]).get(choice.variant)) is not None:
            chances = _sharpened(scores, prior, choice.sharpness)
            ratios = (1 - choice.caution) * chances / prior + choice.caution
        learning = np.log(ratios[np.arange(len(ratios)), truths[part]])
        # Scaled to the held-out frequencies (InfoNCE), a wrong fitted prior cannot pass for a leak.
        bounded = learning - np.log(ratios @ frequencies / frequencies.sum())
        found[:, part] = learning, bounded, (ratios * prior).argmax(axis=1) != truths[part]
    return found


def held_out(x: Features, secrets: Ints, fold: int) -> HeldOut:
    """The rows must be in random order."""
    size, is_held = int(secrets.max()) + 1, np.arange(len(x)) % FOLDS == fold
    train, labels = x[~is_held], secrets[~is_held]
    held, truths = x[is_held], secrets[is_held]
    choice = _choose(train, labels, size, list(LEARNERS))
    learning, bounded, wrong = _score(choice, train, labels, size, held, truths)
    curve = np.zeros((len(SHARES), len(truths)))
    curve[-1] = learning
    for place, share in enumerate(SHARES[:-1]):
        part = slice(round(share * len(train)))
        if choice.learner in LEARNERS and part.stop >= 16:
            smaller = _choose(train[part], labels[part], size, [choice.learner])
            curve[place] = _score(smaller, train[part], labels[part], size, held, truths)[0]
    return HeldOut(choice.learner, curve, bounded, wrong)
