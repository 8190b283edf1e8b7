"""What a reader of an estimate must be told."""

from collections.abc import Iterator

import numpy as np

from leakgauge.analysis.sampled.bound import Bound
from leakgauge.analysis.sampled.secret import Secret
from leakgauge.caller import option
from leakgauge.files.samples import Samples
from leakgauge.learners.features import Features
from leakgauge.learners.folds import FOLDS
from leakgauge.learners.order import comes_in_blocks
from leakgauge.numerics import Ints, distinct, is_text


def of_dependence(data: Samples, secrets: Ints, features: Features) -> Iterator[str]:
    """Two usual ways in which rows are not independent runs, and so invent a leak."""
    repeats = np.bincount(distinct([secrets, features.identity], len(secrets))[1])
    if len(repeats) >= 20 and np.gcd.reduce(repeats) > 1:
        yield (
            f"Every row comes {np.gcd.reduce(repeats)} times, or a multiple of that. Copies of one "
            "run invent a leak: keep one of each."
        )
    if any(not is_text(column) and (np.diff(column) > 0).all() for column in data.observed):
        yield (
            "An observed column rises with every row, like a row number. If the inspector does "
            f"not see it, leave it out with {option('observed')}: in sorted rows it invents a leak."
        )


def of_order(data: Samples, secret: Secret) -> Iterator[str]:
    if data.in_order and any(map(comes_in_blocks, secret.groupings)):
        yield (
            "The rows are sorted by the secret, wholly or in blocks. If they were measured in this "
            "order, any drift over time passes for a leak: measure the values in random order."
        )


def of_bound(bound: Bound, is_rising: bool) -> Iterator[str]:
    yield (
        "This is a lower bound: a better model or more data may learn more, "
        "and finding no leak does not prove that there is none."
        if bound.lower
        else "No leak was found. That does not prove that there is none: "
        "a better model or more data may find one."
    )
    yield (
        "The estimate was still rising with more data, so the leak is probably larger."
        if is_rising
        else "The estimate was not measurably rising with more data."
    )
    if bound.lower and not bound.is_measured:
        yield (
            "A test of ranks shows the leak, but the rows are too few to be sure of its size, "
            "which may be far above the bound. Give more rows."
        )


def of_values(secret: Secret) -> Iterator[str]:
    if not secret.is_listed:
        fewer = "name fewer columns or " * (len(secret.columns) > 1)
        yield (
            "The secret is continuous, or has too many values to guess among, so bayes_risk, "
            f"guess_risk and guesses are null. To have them, {fewer}cut its numbers into a few "
            f"bins, as with {option('bins', 8)}."
        )
    elif rare := int((np.bincount(secret.values) < FOLDS).sum()):
        yield (
            f"{rare:,} values of the secret have under {FOLDS} rows, "
            "so little can be learnt of them."
        )
