"""`simulate`: draw many inspections, and follow each one step by step."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from leakgauge import limits
from leakgauge.analysis.request import Request, Spreading, StudyLike, checked_whole, opened
from leakgauge.analysis.statistics import Sample
from leakgauge.analysis.terms import IMPOSSIBLE, REFUTED
from leakgauge.engine.inspections import Inspections, Paths, stratified_states
from leakgauge.engine.method import fixed_channel
from leakgauge.engine.model import Secret
from leakgauge.engine.score import Skipping
from leakgauge.engine.tally import MONTE_CARLO
from leakgauge.engine.workers import generator
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.numerics import Array, divergence, quiet
from leakgauge.results.details import Simulation, Trajectories
from leakgauge.results.result import defined
from leakgauge.results.rows import CaseRow, SimulateRow


def simulate(
    study: StudyLike,
    *,
    cases: int = 1000,
    measurements: int | None = None,
    items: int = 1,
    by_case: bool = False,
    **options: Unpack[Spreading],
) -> Simulation:
    """Learning, entropy drop, MAP error and span after each measurement of drawn inspections.

    With several `items`, a class-scope secret is followed item by item, each item measured
    `measurements` times. The result's `trajectories` hold every case as arrays.
    Options: protocol, secret, constants, unit, seed, jobs, executor.
    """
    cases = checked_whole("cases", cases, 1)
    items = checked_whole("items", items, 1, limits.ITEMS)
    if measurements is not None:
        checked_whole("measurements", measurements, 1, limits.MEASUREMENTS)
    rows: list[SimulateRow | CaseRow] = []
    trajectories = {}
    with opened(study, options, Spreading) as request:
        for protocol in request.protocols:
            n = max(request.counts(protocol, "measurements", measurements))
            secrets = _followed(request, protocol, items, bool(options.get("secret")))
            _check_size(cases * (items if items > 1 else n) * len(secrets), by_case)
            settings = request.settings
            model = fixed_channel(request.model(protocol, secrets), settings)
            skipping = Skipping.of(model, settings.workers) if items == 1 else None
            rng = generator(*settings.seed, 6)
            states = stratified_states(model, cases, rng)
            paths = Inspections(model, n, items, settings.seed, skipping, states).run(
                settings.workers
            )
            shuffle = rng.permutation(cases)  # so that any part of the cases is a fair sample
            for index, secret in enumerate(model.secrets):
                found = _trajectories(paths, index, secret, items, request.nats)
                trajectories[protocol, secret.name] = found
                keys = [
                    {
                        "protocol": protocol,
                        "secret": secret.name,
                        "measurements": n if items > 1 else step,
                        "items": step if items > 1 else 1,
                        "method": MONTE_CARLO,
                        "warnings": (*model.warnings, *_warnings(learning, bool(model.simulated))),
                    }
                    for step, learning in enumerate(found.learning.T, 1)
                ]
                rows += [] if by_case else _summary_rows(found, keys)
                _shuffle(found, shuffle)
                rows += _case_rows(found, keys) if by_case else []
        caption = f"{cases:,} simulated inspections; learning and entropy drop in {request.unit}."
        return Simulation(
            rows=tuple(rows), trajectories=trajectories, **request.result_fields(caption)
        )


def _followed(request: Request, protocol: str, items: int, chosen: bool) -> list[str]:
    """Over several items, only a secret of the class has one value to follow."""
    if items == 1:
        return request.secrets
    fitting = request.class_secrets(protocol)
    if not fitting or (chosen and fitting != request.secrets):
        unfit = next(secret for secret in request.secrets if secret not in fitting)
        raise InputError(
            "items",
            f"follows a class-scope secret item by item, and {shown(unfit)} has item scope. "
            'Choose a secret made of variables with scope = "class", or leave items at 1.',
        )
    return fitting


def _check_size(points: int, by_case: bool) -> None:
    most = limits.TRAJECTORY_POINTS // (4 if by_case else 1)
    if points > most:
        raise TooLargeError(
            "cases",
            f"cases x steps x secrets is {points:,}, and the limit is {most:,}. "
            "Use fewer cases or measurements, or one secret.",
        )


def _warnings(learning: Array, simulated: bool) -> tuple[str, ...]:
    found = {
        "The standard errors leave out that of the simulated chances.": simulated,
        IMPOSSIBLE: np.isnan(learning).any(),
        REFUTED: np.isneginf(learning).any(),
    }
    return tuple(warning for warning, applies in found.items() if applies)


def _trajectories(
    paths: Paths, index: int, secret: Secret, items: int, nats: float
) -> Trajectories:
    values = np.array(secret.values)
    mode = paths.mode[index]
    actual = paths.actual[index]
    numeric = secret.numbers is not None
    undefined = np.isnan(paths.entropy_drop[index])
    guess = values[mode]
    error = np.empty(mode.shape)
    learning = paths.learning[index]
    drop = paths.entropy_drop[index]
    for step in range(len(mode)):
        error[step] = np.abs(guess[step] - values[actual]) if numeric else mode[step] != actual
        for measure in (learning[step], drop[step]):
            measure[:] = np.where(np.abs(measure) < 1e-12, 0, measure / nats)
    error[undefined], guess[undefined] = np.nan, np.nan if numeric else ""
    return Trajectories(
        step_name="items" if items > 1 else "measurements",
        actual=values[actual],
        learning=learning.T,
        entropy_drop=drop.T,
        map=guess.T,
        map_error=error.T,
        span=paths.span[index].T if numeric else None,
        initial_inaccuracy=divergence(*secret.logs) / nats,
        prior_entropy=secret.prior_entropy / nats,
    )


def _shuffle(found: Trajectories, order: Array) -> None:
    """In place, since the arrays are large."""
    for array in vars(found).values():
        if isinstance(array, np.ndarray):
            for step in np.atleast_2d(array.T):
                step[:] = step[order]


@quiet
def _summary_rows(found: Trajectories, keys: list[dict[str, Any]]) -> list[SimulateRow]:
    rows = []
    for step, key in enumerate(keys):
        learning, drop, error = (
            Sample(x[:, step]) for x in (found.learning, found.entropy_drop, found.map_error)
        )
        span = Sample(np.full(1, np.nan) if found.span is None else found.span[:, step])
        pairs = {
            "learning_mean": learning.mean(),
            "learning_median": learning.median(),
            "entropy_drop_mean": drop.mean(),
            "entropy_drop_median": drop.median(),
            "map_error_mean": error.mean(),
            "span_mean": span.mean(),
            "corr_learning_error": learning.correlation(error),
            "corr_entropy_error": drop.correlation(error),
            "corr_learning_span": learning.correlation(span),
            "corr_entropy_span": drop.correlation(span),
        }
        values: dict[str, Any] = {name: defined(value) for name, (value, _) in pairs.items()}
        if len(found.actual) < 30:
            key["warnings"] += ("With under 30 cases, the standard errors are rough. Draw more.",)
        rows.append(
            SimulateRow(**key, **values, stderr={name: e for name, (_, e) in pairs.items()})
        )
    return rows


def _case_rows(found: Trajectories, keys: list[dict[str, Any]]) -> Iterator[CaseRow]:
    stderr = dict.fromkeys(("learning", "entropy_drop", "span"), 0.0)
    spans = np.full(found.learning.shape, np.nan) if found.span is None else found.span
    for case, actual in enumerate(found.actual.tolist()):
        arrays = (found.learning, found.entropy_drop, found.map, spans)
        for key, learning, drop, guess, span in zip(
            keys, *(x[case].tolist() for x in arrays), strict=True
        ):
            yield CaseRow(
                **key,
                case=case + 1,
                actual=actual,
                learning=defined(learning),
                entropy_drop=defined(drop),
                map=None if defined(drop) is None else guess,
                span=defined(span),
                stderr=stderr,
            )
