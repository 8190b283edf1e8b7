"""`estimate`: a leak from pairs of a secret and an observation, with a lower bound."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.analysis.sampled import cautions
from leakgauge.analysis.sampled.bound import bound_of
from leakgauge.analysis.sampled.columns import by_column
from leakgauge.analysis.sampled.secret import Secret, secret_of
from leakgauge.caller import checked_choice, checked_whole
from leakgauge.files.layout import Layout
from leakgauge.files.samples import Column, SampleSource, read_samples
from leakgauge.inference import MONTE_CARLO
from leakgauge.learners.classes import Classes
from leakgauge.learners.coordinates import Coordinates, ceiling
from leakgauge.learners.features import Features
from leakgauge.learners.folds import FOLDS, OVERLAP, SHARES, Marks, Secrets, held_out, mean_of
from leakgauge.learners.order import in_own_order
from leakgauge.learners.parts import Parts
from leakgauge.learners.ranks import no_leak_p
from leakgauge.numerics import NATS_PER, Floats, Ints
from leakgauge.parallel.streams import generator
from leakgauge.parallel.workers import Workers
from leakgauge.results.details import Estimation
from leakgauge.results.digits import rounded
from leakgauge.results.rows import EstimateRow

_HEADROOM = 4.0
"""Within so many nats of its ceiling, an estimate falls measurably short."""


class _Learnt(NamedTuple):
    """All folds, one after the other."""

    secrets: Secrets
    model: str
    curve: Floats
    marks: Marks


def estimate(
    samples: SampleSource,
    *,
    secret: Column | Sequence[Column] | None = None,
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
    `secret` names one column or several, of labels or of numbers, which may be continuous.
    With `wide`, each column holds the readings of one class, and there is no `secret` column.
    `header`, `skip`, `separator` and `decimal` say how a file is laid out, as in [data].
    The estimate is a lower bound on `natural`: a leak may exist that it does not find.
    """
    nats = NATS_PER[checked_choice("unit", unit, NATS_PER)]
    seed = checked_whole("seed", seed, 0)
    layout = Layout(header, skip, separator, decimal)
    data = read_samples(samples, secret, observed, layout, wide, binned=bins is not None)
    hidden = secret_of(data, bins)
    columns, places, order = in_own_order(data.observed, hidden.values)
    order = order[generator(seed).permutation(len(order))]
    columns, count = [column[order] for column in columns], len(order)
    features = Features.of(columns)
    jobs = None if jobs is None else checked_whole("jobs", jobs, 1, limits.JOBS)
    with Workers(jobs) as workers:
        learnt, passed_over = _learnt(hidden, order, features, workers, unit)
        rank_p = no_leak_p(features, hidden.groupings[:, order], generator(seed, 1))
        parts = Parts(features, columns, learnt.secrets, learnt.marks.learning, learnt.model)
        bound, (value, error) = bound_of(learnt.marks, rank_p), mean_of(learnt.marks.learning)
        value = max(value, bound.lower) if bound.lower else value
        traced = by_column(parts, data.observed_names, places, value, unit, workers)
        where = list(traced.warnings(has_leak=bound.lower > 0))
    rise, rise_error = mean_of(learnt.curve[-1] - learnt.curve[-2])
    rising = rise > max(rise_error, 0.01 * value) and bound.lower > 0
    guessing = _guessing(learnt.marks, hidden)
    guessed = {name: mean for name, (mean, _) in guessing.items()}
    row = EstimateRow(
        secret=data.name,
        samples=count,
        estimate=value / nats,
        lower_bound=bound.lower / nats,
        p_value=bound.p_value,
        bayes_risk=guessed.get("bayes_risk"),
        guess_risk=guessed.get("guess_risk"),
        guesses=guessed.get("guesses"),
        guesses_before=guessed.get("guesses_before"),
        model=learnt.model,
        still_rising=rising,
        shown_alone={key: share.value for key, share in traced.shown.items()},
        hidden_alone={key: share.value for key, share in traced.hidden.items()},
        method=MONTE_CARLO,
        stderr={"estimate": error / nats}
        | {name: spread for name, (_, spread) in guessing.items()}
        | traced.stderr(),
        warnings=(
            *data.warnings,
            *(() if bound.lower else data.if_no_leak),
            *cautions.of_dependence(data, hidden.values[order], features),
            *cautions.of_order(data, hidden),
            *cautions.of_bound(bound, rising),
            *_of_ceiling(learnt, unit),
            *where,
            *passed_over,
            *cautions.of_values(hidden),
        ),
    )
    means, errors = np.transpose([mean_of(values) for values in learnt.curve]) / nats
    return Estimation(
        rows=(row,),
        unit=unit,
        seed=seed,
        curve=(np.array(SHARES) * count * (1 - 1 / FOLDS), means, errors),
        caption=f"Held-out learning in {unit}, with a 95% lower bound and a p-value for no leak.",
    )


def _fitted(x: Features, secrets: Secrets, workers: Workers) -> _Learnt:
    folds = workers.here(partial(held_out, x, secrets), range(FOLDS), "fitting")
    learners, curves, marks = zip(*folds, strict=True)
    joined = [np.hstack(field) for field in zip(*marks, strict=True) if field[0] is not None]
    return _Learnt(
        secrets, Counter(learners).most_common(1)[0][0], np.hstack(curves), Marks(*joined)
    )


def _learnt(
    secret: Secret, order: Ints, x: Features, workers: Workers, unit: str
) -> tuple[_Learnt, list[str]]:
    """By classifiers, as a point in space, or both ways. Any warning is about the choice."""
    if not secret.is_listed:
        return _fitted(x, Coordinates.of(secret.columns)[order], workers), []
    listed = _fitted(x, Classes(secret.values[order], int(secret.values.max()) + 1), workers)
    if not secret.is_thin:
        return listed, []
    smooth = _fitted(x, Coordinates.of(secret.columns)[order], workers)
    gain, error = mean_of(smooth.marks.learning - listed.marks.learning)
    if gain <= 3 * error:
        return listed, []
    low = f"{rounded(*np.divide(mean_of(listed.marks.learning), NATS_PER[unit]))} {unit}"
    marks = listed.marks._replace(learning=smooth.marks.learning, bounded=smooth.marks.bounded)
    return smooth._replace(marks=marks), [
        "The secret has few rows for each value, and was learnt as continuous. The guesses come "
        f"from a model that takes each value as a class, which learns only {low}."
    ]


def _guessing(marks: Marks, secret: Secret) -> dict[str, tuple[float, float]]:
    """Each field about guesses, with its standard error."""
    if marks.wrong is None or marks.tries is None or marks.tries_before is None:
        return {}
    (risk, error), count = mean_of(marks.wrong), len(marks.wrong)
    blind = float(1 - np.bincount(secret.values).max() / count)
    return {
        "bayes_risk": (risk, error / OVERLAP),
        "guess_risk": (blind, math.sqrt(blind * (1 - blind) / count)),
        "guesses": mean_of(marks.tries),
        "guesses_before": mean_of(marks.tries_before),
    }


def _of_ceiling(learnt: _Learnt, unit: str) -> list[str]:
    value, most = learnt.marks.learning.mean(), ceiling(len(learnt.marks.learning))
    if isinstance(learnt.secrets, Classes) or value < max(most - _HEADROOM, most / 2):
        return []
    return [
        f"No estimate from this many rows can pass {rounded(most / NATS_PER[unit])} {unit}, and "
        "this one is near enough to be held down. The leak may be far larger, or infinite."
    ]
