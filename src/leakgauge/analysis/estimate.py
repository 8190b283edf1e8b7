"""`estimate`: a leak from pairs of a secret and an observation, with a lower bound."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri, rel_entr

from leakgauge import limits
from leakgauge.caller import checked_choice, checked_whole, option
from leakgauge.errors import InputError, shown
from leakgauge.files.layout import Layout
from leakgauge.files.samples import Column, Samples, SampleSource, are_learnable, read_samples
from leakgauge.inference import MONTE_CARLO
from leakgauge.learners.features import Features
from leakgauge.learners.folds import FOLDS, SHARES, held_out
from leakgauge.learners.order import comes_in_blocks, in_own_order
from leakgauge.learners.ranks import no_leak_p
from leakgauge.numerics import NATS_PER, Floats, Ints, distinct, is_text
from leakgauge.parallel.streams import generator
from leakgauge.parallel.workers import Workers
from leakgauge.results.details import Estimation
from leakgauge.results.rows import EstimateRow

_LEAST_P = 1e-12
"""A normal approximation says nothing further out in its tail."""
_OVERLAP = math.sqrt(2)
"""Each of two rows trains the learner that scores the other, which can double the variance."""
_LEARNER_RISK, _RANK_RISK = 0.04, 0.01
"""How the learners and the test of ranks share the 5% chance of a bound that is too high."""


def estimate(
    samples: SampleSource,
    *,
    secret: Column | None = None,
    observed: Column | Sequence[Column] | None = None,
    bins: int | None = None,
    unit: str = "bits",
    seed: int = 0,
    jobs: int | None = None,
    wide: bool = False,
    header: bool | None = None,
    skip: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> Estimation:
    """What an inspector who learns the likelihood from these samples learns from one more.

    `samples` is a file, a DataFrame or a dict of columns, with one independent run in each row.
    With `wide`, each column holds the readings of one class, and there is no `secret` column.
    `header`, `skip`, `separator` and `decimal` say how a file is laid out, as in [data].
    The estimate is a lower bound on `natural`: a leak may exist that it does not find.
    """
    nats = NATS_PER[checked_choice("unit", unit, NATS_PER)]
    seed = checked_whole("seed", seed, 0)
    layout = Layout(header, skip, separator, decimal)
    data = read_samples(samples, secret, observed, layout, wide, binned=bins is not None)
    secrets = _secrets(data, bins)
    columns, order = in_own_order(data.observed, secrets)
    order = order[generator(seed).permutation(len(order))]
    features, shuffled = Features.of([column[order] for column in columns]), secrets[order]
    jobs = None if jobs is None else checked_whole("jobs", jobs, 1, limits.JOBS)
    with Workers(jobs) as workers:
        folds = list(workers.here(partial(held_out, features, shuffled), range(FOLDS), "fitting"))
        rank_p = no_leak_p(features, shuffled, generator(seed, 1))
    learners, *scores = zip(*folds, strict=True)
    curve, bounded, wrong = map(np.hstack, scores)
    count, (value, error) = len(secrets), _mean(curve[-1])
    safe, safe_error = _mean(bounded)
    safe = min(safe, value) - 2 * math.log(count) / count  # for rare, costly rows not drawn
    learner_p = ndtr(-safe / safe_error) if safe_error else safe <= 0
    p_value = min(1.0, 0.05 * min(learner_p / _LEARNER_RISK, rank_p / _RANK_RISK))
    measured = safe + ndtri(_LEARNER_RISK) * safe_error
    lower = max(measured, _least_leak(rank_p, count))
    rise, rise_error = _mean(curve[-1] - curve[-2])
    rising = rise > max(rise_error, 0.01 * value) and lower > 0
    guess = 1 - np.bincount(secrets).max() / count
    row = EstimateRow(
        secret=data.name,
        samples=count,
        estimate=float(max(value, lower) if lower else value) / nats,
        lower_bound=float(lower / nats),
        p_value=max(float(p_value), _LEAST_P),
        bayes_risk=float(wrong.mean()),
        guess_risk=float(guess),
        model=Counter(learners).most_common(1)[0][0],
        still_rising=bool(rising),
        method=MONTE_CARLO,
        stderr={
            "estimate": error / nats,
            "bayes_risk": _mean(wrong)[1] / _OVERLAP,
            "guess_risk": math.sqrt(guess * (1 - guess) / count),
        },
        warnings=(
            *data.warnings,
            *_dependence(data, shuffled, features),
            *(_sorted_rows(secrets) if data.in_order else ()),
            *_warnings(secrets, lower > 0, measured > 0, bool(rising)),
        ),
    )
    means, errors = np.transpose([_mean(values) for values in curve]) / nats
    return Estimation(
        rows=(row,),
        unit=unit,
        seed=seed,
        curve=(np.array(SHARES) * count * (1 - 1 / FOLDS), means, errors),
        caption=f"Held-out learning in {unit}, with a 95% lower bound and a p-value for no leak.",
    )


def _mean(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(_OVERLAP * values.std() / math.sqrt(len(values)))


def _least_leak(p: float, count: int) -> float:
    """The nats below which a p so small has less than `_RANK_RISK` of a chance.

    By data processing, count * leak >= KL(an event's chance || its chance with no leak).
    """
    p = min(max(p, _LEAST_P**2), _RANK_RISK)
    return float(rel_entr([_RANK_RISK, 1 - _RANK_RISK], [p, 1 - p]).sum() / count)


def _secrets(data: Samples, bins: int | None) -> Ints:
    """Each row's secret, numbered from 0."""
    values, where = data.secret, f"{data.where}, secret {shown(data.name)}"
    if len(values) < limits.FEWEST_SAMPLES:
        raise InputError(
            data.where,
            f"has too few rows: {len(values)}. Give at least {limits.FEWEST_SAMPLES}; "
            "thousands are better.",
        )
    if bins is not None:
        if is_text(values):
            raise InputError(
                where, f"holds labels, which cannot be cut into bins. Drop {option('bins')}."
            )
        shares = np.arange(1, checked_whole("bins", bins, 2, limits.SECRET_VALUES)) / bins
        edges = np.unique(np.quantile(values, shares, method="inverted_cdf"))
        cut = np.searchsorted(edges, values, side="left" if edges[0] < values.max() else "right")
        values = cut if np.ptp(values) else values
    levels, secrets = np.unique(values, return_inverse=True)
    if len(levels) == 1:
        raise InputError(
            where,
            f"has a single value, {shown(levels[0].item())}, so nothing can leak. "
            "Give runs with two or more.",
        )
    if not are_learnable(len(levels), len(values)):
        advice = "Group its labels" if is_text(values) else f"Cut it, as with {option('bins', 8)}"
        raise InputError(
            where,
            f"has {len(levels):,} values in {len(values):,} rows, too many to learn. {advice}.",
        )
    return secrets


def _dependence(data: Samples, secrets: Ints, features: Features) -> Iterator[str]:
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


def _sorted_rows(secrets: Ints) -> Iterator[str]:
    if comes_in_blocks(secrets):
        yield (
            "The rows are sorted by the secret, wholly or in blocks. If they were measured in this "
            "order, any drift over time passes for a leak: measure the values in random order."
        )


def _warnings(secrets: Ints, found: bool, measured: bool, rising: bool) -> tuple[str, ...]:
    warnings = [
        "This is a lower bound: a better model or more data may learn more, "
        "and finding no leak does not prove that there is none."
        if found
        else (
            "No leak was found. That does not prove that there is none: "
            "a better model or more data may find one."
        ),
        "The estimate was still rising with more data, so the leak is probably larger."
        if rising
        else "The estimate was not measurably rising with more data.",
    ]
    if found and not measured:
        warnings.append(
            "A test of ranks shows the leak, but the rows are too few to be sure of its size, "
            "which may be far above the bound. Give more rows."
        )
    if rare := int((np.bincount(secrets) < FOLDS).sum()):
        warnings.append(
            f"{rare:,} values of the secret have under {FOLDS} rows, "
            "so little can be learnt of them."
        )
    return tuple(warnings)
