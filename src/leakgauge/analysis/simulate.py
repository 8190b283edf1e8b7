"""`simulate`: draw many inspections, and follow each one step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from leakgauge import limits
from leakgauge.analysis.request import Request, Spreading, StudyLike, checked_whole, opened
from leakgauge.analysis.statistics import FIELDS, summarised
from leakgauge.analysis.terms import IMPOSSIBLE, REFUTED
from leakgauge.engine.channel_error import horizon, perturbed
from leakgauge.engine.inspections import Inspections, Paths, stratified_states
from leakgauge.engine.model import Model, Secret
from leakgauge.engine.score import Skipping
from leakgauge.engine.tally import MONTE_CARLO
from leakgauge.engine.tilting import UNSEEN
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.numerics import Array, divergence, finite_or_zero, is_text, quiet
from leakgauge.parallel.streams import generator
from leakgauge.results.arrays import Trajectories
from leakgauge.results.details import Simulation
from leakgauge.results.result import defined
from leakgauge.results.rows import CaseRow, SimulateRow

_MAY_MISS_LOSSES = (
    "The inspector's model is not the true one, so a case too rare to be drawn could cost them "
    "without limit. For the mean over all cases, use assess."
)
_CHANNEL_COPIES = 12
_CHANNEL_CASES = 512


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
            model = request.for_inspections(protocol, request.model(protocol, secrets), n * items)
            run = _Run(request, model, n, items)
            rng = generator(*request.settings.seed, 6)
            states = stratified_states(model, cases, rng)
            shuffle = rng.permutation(cases)  # so that any part of the cases is a fair sample
            errors = run.channel_errors(cases) if model.simulated and not by_case else {}
            for secret, found in zip(model.secrets, run.followed(model, states), strict=True):
                trajectories[protocol, secret.name] = found
                keys = [
                    {
                        "protocol": protocol,
                        "secret": secret.name,
                        "measurements": counts[0],
                        "items": counts[1],
                        "method": MONTE_CARLO,
                        "warnings": (
                            *model.warnings_at(*counts),
                            *_warnings(learning, model, by_case),
                        ),
                    }
                    for counts, learning in zip(run.steps, found.learning.T, strict=True)
                ]
                if not by_case:
                    summaries = run.summaries(secret, found, errors.get(secret.name, 0.0))
                    rows += _summary_rows(summaries, keys, cases)
                _shuffle(found, shuffle)
                rows += _case_rows(found, keys) if by_case else []
        caption = f"{cases:,} simulated inspections; learning and entropy drop in {request.unit}."
        return Simulation(
            rows=tuple(rows), trajectories=trajectories, **request.result_fields(caption)
        )


@dataclass(frozen=True)
class _Run:
    request: Request
    model: Model
    n: int
    items: int

    @property
    def steps(self) -> list[tuple[int, int]]:
        """The measurements and items so far."""
        if self.items > 1:
            return [(self.n, step) for step in range(1, self.items + 1)]
        return [(step, 1) for step in range(1, self.n + 1)]

    def followed(self, model: Model, states: Array) -> Iterator[Trajectories]:
        settings = self.request.settings
        skipping = Skipping.of(model, settings.workers) if self.items == 1 else None
        inspections = Inspections(model, self.n, self.items, settings.seed, skipping, states)
        paths = inspections.run(settings.workers)
        for index, secret in enumerate(model.secrets):
            yield _trajectories(paths, index, secret, self.items, self.request.nats)

    @quiet
    def channel_errors(self, cases: int) -> dict[str, Array]:
        """[steps, fields] by secret: the change when the same draws meet perturbed channels."""
        seed = self.request.settings.seed
        states = stratified_states(self.model, min(cases, _CHANNEL_CASES), generator(*seed, 8))
        copies = (perturbed(self.model, (*seed, 2, copy)) for copy in range(_CHANNEL_COPIES))
        means = np.array(
            [
                [summarised(found)[:, :, 0] for found in self.followed(model, states)]
                for model in (self.model, *copies)
            ]
        )
        errors = finite_or_zero(np.sqrt(np.mean((means[1:] - means[0]) ** 2, axis=0)))
        return {secret.name: e for secret, e in zip(self.model.secrets, errors, strict=True)}

    @quiet
    def summaries(self, secret: Secret, found: Trajectories, channel_error: Array) -> Array:
        """Those of `summarised`, with the errors that the spread of the cases does not show."""
        summaries = summarised(found)
        values, errors = summaries[:, :, 0], summaries[:, :, 1]
        errors[:] = np.hypot(errors, channel_error)
        if self.model.has_surprises:  # a case that was not drawn might teach all or nothing
            unseen = UNSEEN * secret.prior_surprise / self.request.nats / len(found.actual)
            errors[:, 0] = np.maximum(errors[:, 0], unseen * np.isfinite(values[:, 0]))
        if self.model.simulated:
            early = max(sum(n * items <= horizon(self.model) for n, items in self.steps), 1)
            late = finite_or_zero(values[early:] - values[early - 1])
            errors[early:] = np.hypot(errors[early:], late)
        return summaries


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


def _warnings(learning: Array, model: Model, by_case: bool) -> tuple[str, ...]:
    found = {
        "The standard errors leave out that of the simulated chances.": (
            by_case and model.simulated
        ),
        _MAY_MISS_LOSSES: not (by_case or model.allows_truth),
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
    error[undefined], guess[undefined] = np.nan, "" if is_text(values) else np.nan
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


def _summary_rows(
    summaries: Array, keys: list[dict[str, Any]], cases: int
) -> Iterator[SimulateRow]:
    for key, (means, errors) in zip(keys, summaries.swapaxes(1, 2).tolist(), strict=True):
        values: dict[str, Any] = dict(zip(FIELDS, map(defined, means), strict=True))
        if cases < 30:
            key["warnings"] += ("With under 30 cases, the standard errors are rough. Draw more.",)
        yield SimulateRow(**key, **values, stderr=dict(zip(FIELDS, errors, strict=True)))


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
