"""`estimate`: a leak from pairs of a secret and an observation, with a lower bound."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from leakgauge.analysis.request import checked_choice, checked_whole
from leakgauge.caller import option
from leakgauge.engine.learners.features import Features
from leakgauge.engine.learners.folds import FOLDS, SHARES, held_out
from leakgauge.engine.tally import MONTE_CARLO
from leakgauge.engine.workers import Workers, generator
from leakgauge.errors import InputError, shown
from leakgauge.files.layout import Layout
from leakgauge.files.samples import Column, Samples, SampleSource, read_samples
from leakgauge.numerics import NATS_PER, Array, distinct, is_text
from leakgauge.results.details import Estimation
from leakgauge.results.rows import EstimateRow

FEWEST_ROWS = 30
MOST_SECRETS = 1000
_LEAST_P = 1e-12
"""A normal approximation says nothing further out in its tail."""
_OVERLAP = math.sqrt(2)
"""Each of two rows trains the model that scores the other, which can double the variance."""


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
    secrets, features = _secrets(data, bins), Features.of(data.observed)
    order = np.lexsort((secrets, features.identity))  # so that the order of the rows is forgotten
    order = order[generator(seed).permutation(len(order))]
    with Workers(jobs if jobs is None else checked_whole("jobs", jobs, 1, 1024)) as workers:
        folds = list(
            workers.here(held_out, (features[order], secrets[order]), range(FOLDS), "fitting")
        )
    curve, bounded, wrong = (
        np.hstack([getattr(f, name) for f in folds]) for name in ("learning", "bounded", "wrong")
    )
    count, (value, error) = len(secrets), _mean(curve[-1])
    safe, safe_error = _mean(bounded)
    safe = min(safe, value) - 2 * math.log(count) / count  # for rare, costly rows not drawn
    p_value = ndtr(-safe / safe_error) if safe_error else safe <= 0
    lower = max(0.0, safe - ndtri(0.95) * safe_error)
    rise, rise_error = _mean(curve[-1] - curve[-2])
    rising = rise > max(rise_error, 0.01 * value) and lower > 0
    guess = 1 - np.bincount(secrets).max() / count
    row = EstimateRow(
        secret=data.name,
        samples=count,
        estimate=value / nats,
        lower_bound=float(lower / nats),
        p_value=max(float(p_value), _LEAST_P),
        bayes_risk=float(wrong.mean()),
        guess_risk=float(guess),
        model=Counter(fold.learner for fold in folds).most_common(1)[0][0],
        still_rising=bool(rising),
        method=MONTE_CARLO,
        stderr={
            "estimate": error / nats,
            "bayes_risk": _mean(wrong)[1] / _OVERLAP,
            "guess_risk": math.sqrt(guess * (1 - guess) / count),
        },
        warnings=(
            *data.warnings,
            *_dependence(data, secrets, features),
            *_warnings(secrets, lower > 0, bool(rising)),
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


def _mean(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(_OVERLAP * values.std() / math.sqrt(len(values)))


def _secrets(data: Samples, bins: int | None) -> Array:
    """Each row's secret, numbered from 0."""
    values, where = data.secret, f"{data.where}, secret {shown(data.name)}"
    if len(values) < FEWEST_ROWS:
        raise InputError(
            data.where,
            f"has too few rows: {len(values)}. Give at least {FEWEST_ROWS}; thousands are better.",
        )
    if bins is not None:
        if is_text(values):
            raise InputError(
                where, f"holds labels, which cannot be cut into bins. Drop {option('bins')}."
            )
        shares = np.arange(1, checked_whole("bins", bins, 2, MOST_SECRETS)) / bins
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
    if len(levels) > min(MOST_SECRETS, 0.6 * len(values)):
        advice = "Group its labels" if is_text(values) else f"Cut it, as with {option('bins', 8)}"
        raise InputError(
            where,
            f"has {len(levels):,} values in {len(values):,} rows, too many to learn. {advice}.",
        )
    return secrets


def _dependence(data: Samples, secrets: Array, features: Features) -> Iterator[str]:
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


def _warnings(secrets: Array, found: bool, rising: bool) -> tuple[str, ...]:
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
    if rare := int((np.bincount(secrets) < FOLDS).sum()):
        warnings.append(
            f"{rare:,} values of the secret have under {FOLDS} rows, "
            "so little can be learnt of them."
        )
    return tuple(warnings)
